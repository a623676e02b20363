# docs/reference/rights.md says what each right is for.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: itz-deployer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: itz-deployer
rules:
  - apiGroups: [techzone.techzone.ibm.com]
    resources: [deployments]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [techzone.techzone.ibm.com]
    resources: [deployments/status]
    verbs: [patch]
  # OpenShift asks for this of whoever sets blockOwnerDeletion.
  - apiGroups: [techzone.techzone.ibm.com]
    resources: [deployments/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create, patch]
  # Runs, and why they failed.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, delete]
  # With a ConfigMap, it tells a foreground deletion from --cascade=orphan.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, create, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [tekton.dev]
    resources: [pipelineruns]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [tekton.dev]
    resources: [pipelines, tasks, stepactions]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [tekton.dev]
    resources: [taskruns]
    verbs: [get, list, watch]
  # Why a custom task waits or failed.
  - apiGroups: [tekton.dev]
    resources: [customruns]
    verbs: [get]
  # valuesFrom, manifests and prerequisite operators are handled as the Deployment's account.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, impersonate]
  # What runs are given. Only a server-side apply can create under a right that is limited to a name.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [pipeline]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [github-ibm-pat, itz-deployer-proxy]
    verbs: [get, list, watch, create, patch, delete]
  # Banners.
  - apiGroups: [console.openshift.io]
    resources: [consolenotifications]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [route.openshift.io]
    resources: [routes]
    resourceNames: [console]
    verbs: [get, list, watch]
  # Whether the tower.ansible.com kinds are installed. Their own rights come with them.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [organizations.tower.ansible.com]
    verbs: [list, watch]
  # Whether a Deployment goes only because its CRD does. Its application then stays.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [deployments.techzone.techzone.ibm.com]
    verbs: [get]
  # Metrics.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: itz-deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: itz-deployer}
subjects:
  - {kind: ServiceAccount, name: itz-deployer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: itz-deployer
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [itz-cluster-capacity-peak]
    verbs: [patch]
  # The Git token, the revisions of the manifests engine, and snapshots of the Secrets that runs are given.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  # The last good policy.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [itz-deployer-policies-last-good, itz-deployer-policy-dir-last-good]
    verbs: [update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [20eb548c.techzone.ibm.com]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: itz-deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: itz-deployer}
subjects:
  - {kind: ServiceAccount, name: itz-deployer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: itz-deployer-api-key
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [ibm-secret]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: itz-deployer-api-key
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: itz-deployer-api-key}
subjects:
  - {kind: ServiceAccount, name: itz-deployer}
---
# Empty, until a site labels a ClusterRole with what its own policies need.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: itz-deployer-site
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {techzone.ibm.com/aggregate-to-itz-deployer: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: itz-deployer-site
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: itz-deployer-site}
subjects:
  - {kind: ServiceAccount, name: itz-deployer}
