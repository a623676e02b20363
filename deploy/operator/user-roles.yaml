apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: itz-deployer-viewer
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - apiGroups: [techzone.techzone.ibm.com]
    resources: [deployments]
    verbs: [get, list, watch]
  - apiGroups: [techzone.techzone.ibm.com]
    resources: [deployments/status]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: itz-deployer-editor
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - apiGroups: [techzone.techzone.ibm.com]
    resources: [deployments]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [techzone.techzone.ibm.com]
    resources: [deployments/status]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: itz-deployer-admin
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
  - apiGroups: [techzone.techzone.ibm.com]
    resources: [deployments]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [techzone.techzone.ibm.com]
    resources: [deployments/status]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: itz-deployer-policy-reader # for a RoleBinding in the operator's namespace
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [itz-deployer-config, itz-deployer-defaults, itz-deployer-policies]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: itz-deployer-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
