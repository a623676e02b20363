# The account that rolls out the shop in the namespace `default`, and all the rights that it needs.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop-installer
  namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shop-installer
  namespace: default
rules:
  - apiGroups: ["", apps, rbac.authorization.k8s.io, shop.example.com]
    resources: [configmaps, services, serviceaccounts, deployments, roles, rolebindings, products]
    verbs: [get, create, patch, delete]
  # Optional: with these, status says why a pod does not start.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shop-installer
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shop-installer}
subjects:
  - {kind: ServiceAccount, name: shop-installer, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shop-installer
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [products.shop.example.com]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shop-installer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shop-installer}
subjects:
  - {kind: ServiceAccount, name: shop-installer, namespace: default}
