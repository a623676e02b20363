# An account that may install operators. Whoever may use it can run any operator of the cluster's catalogs, with the
# rights that this asks for, so treat it like a cluster administrator.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator-installer
  namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: operator-installer
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, create]
  # OLM v0
  - apiGroups: [packages.operators.coreos.com]
    resources: [packagemanifests]
    verbs: [list]
  - apiGroups: [operators.coreos.com]
    resources: [catalogsources]
    verbs: [list]
  - apiGroups: [operators.coreos.com]
    resources: [operatorgroups]
    verbs: [list, create]
  - apiGroups: [operators.coreos.com]
    resources: [subscriptions]
    verbs: [list, create, patch, delete]
  - apiGroups: [operators.coreos.com]
    resources: [installplans]
    verbs: [get, list, patch, delete]
  - apiGroups: [operators.coreos.com]
    resources: [clusterserviceversions]
    verbs: [get, list]
  # OLM v1
  - apiGroups: [olm.operatorframework.io]
    resources: [clustercatalogs, clusterextensions]
    verbs: [list, create, patch]
  # OLM v1 does not wait for an operator's pods, so the Deployment does. A pod tells why it does not start.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: operator-installer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: operator-installer}
subjects:
  - {kind: ServiceAccount, name: operator-installer, namespace: default}
