apiVersion: v1
kind: Namespace
metadata:
  name: itz-deployer-east
  labels: {pod-security.kubernetes.io/enforce: restricted}
