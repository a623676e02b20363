# Public repositories need no token.
apiVersion: v1
kind: ConfigMap
metadata:
  name: itz-deployer-config
data:
  gitBaseURL: https://git.example.com/my-org
  credentialProvider: none
  ansibleRunnerImage: registry.example.com/ansible-runner:1
