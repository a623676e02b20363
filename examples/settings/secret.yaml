# The Git token is in a Secret in the operator's namespace:
#   kubectl create secret generic git-token --from-file=token=FILE
apiVersion: v1
kind: ConfigMap
metadata:
  name: itz-deployer-config
data:
  gitBaseURL: https://git.example.com/my-org
  credentialProvider: secret
  gitSecret: git-token
  ansibleRunnerImage: registry.example.com/ansible-runner:1
