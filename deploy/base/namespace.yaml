apiVersion: v1
kind: Namespace
metadata:
  name: itz-deployer
  labels: {pod-security.kubernetes.io/enforce: restricted}
