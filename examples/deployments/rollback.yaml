# Returns to the last success if an upgrade fails, or is not ready within five minutes.
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata:
  name: shop
spec:
  repoName: shop
  release: v1.0.0
  upgradePolicy: Semver
  timeout: 5m
  rollbackOnFailure: true
  serviceAccountName: shop-installer
  parameters: parameters.yaml
  values:
    greeting: Welcome to the shop
  manifests:
    path: manifests
