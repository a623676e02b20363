apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: itz-deployer-pipeline
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {kind: ServiceAccount, name: pipeline, namespace: default}
