apiVersion: v1
kind: ConfigMap
metadata:
  name: itz-deployer-defaults
data:
  credentialNamespaces: "*"
  pipelineClusterRole: cluster-admin
  ansiblePrivileged: "true"
  taskSync: argocd
