# Runs each new 1.x tag, and returns to the one before if it fails.
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata:
  name: shop
spec:
  repoName: shop
  release: v1.0.0
  upgradePolicy: Semver
  rollbackOnFailure: true
  updates:
    semver: 1.x
  serviceAccountName: shop-installer
  parameters: parameters.yaml
  values:
    greeting: Welcome to the shop
  manifests:
    path: manifests
---
# Runs a playbook for each new commit of a branch.
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata:
  name: hello-main
spec:
  repoName: hello
  release: main
  parameters: parameters.yaml
  updates:
    interval: 1m
  ansible:
    ansiblePlaybook: install.yml
