# Rolls out a CRD, RBAC, a web server and a custom resource, as an account that may do just that.
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata:
  name: shop
spec:
  repoName: shop
  release: v1.0.0
  upgradePolicy: Semver
  serviceAccountName: shop-installer
  parameters: parameters.yaml
  values:
    greeting: Welcome to the shop
  manifests:
    path: manifests
