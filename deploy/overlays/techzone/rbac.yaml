# With this the operator can make anyone an administrator of the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: itz-deployer-pipeline-binder
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [pipeline-clusteradmin-crb]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [cluster-admin]
    verbs: [bind]
  # Lets Argo CD's controller write the shared Tasks in its destination.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    resourceNames: [itz-deployer-argocd-tasks]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: itz-deployer-pipeline-binder
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: itz-deployer-pipeline-binder}
subjects:
  - {kind: ServiceAccount, name: itz-deployer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: itz-deployer-argocd
  namespace: openshift-gitops
rules:
  - apiGroups: [argoproj.io]
    resources: [argocds]
    verbs: [create]
  - apiGroups: [argoproj.io]
    resources: [argocds]
    resourceNames: [openshift-gitops]
    verbs: [get, list, watch, patch]
  - apiGroups: [argoproj.io]
    resources: [applications]
    resourceNames: [deployer-tekton-tasks]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [ibm-connection-auth]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: itz-deployer-argocd
  namespace: openshift-gitops
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: itz-deployer-argocd}
subjects:
  - {kind: ServiceAccount, name: itz-deployer}
