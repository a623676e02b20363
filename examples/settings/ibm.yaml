# The Git token comes from IBM Secrets Manager. The API key that may read it goes into a Secret:
#   kubectl -n kube-system create secret generic ibm-secret --from-file=apiKey=FILE
apiVersion: v1
kind: ConfigMap
metadata:
  name: itz-deployer-config
data:
  gitBaseURL: https://git.example.com/my-org
  credentialProvider: ibm
  secretsManagerURL: https://secrets-manager.example.com
  secretsManagerSecretID: 00000000-0000-0000-0000-000000000000
  ansibleRunnerImage: registry.example.com/ansible-runner:1
