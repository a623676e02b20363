# Puts back what somebody deletes or edits by hand.
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata:
  name: shop
spec:
  repoName: shop
  release: v1.0.0
  serviceAccountName: shop-installer
  parameters: parameters.yaml
  values:
    greeting: Welcome to the shop
  manifests:
    path: manifests
    drift: Correct
