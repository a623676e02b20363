# Builds an overlay with Kustomize and rolls it out, as an account that may do just that.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: greeter-installer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: greeter-installer
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: greeter-installer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: greeter-installer}
subjects:
  - {kind: ServiceAccount, name: greeter-installer}
---
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata:
  name: greeter
spec:
  repoName: greeter
  release: v1.0.0
  upgradePolicy: Semver
  serviceAccountName: greeter-installer
  values:
    image: docker.io/library/python:3.13-alpine
  manifests:
    path: overlays/prod
