# All that the examples need of the account `pipeline`, which the operator creates without any rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hello
rules:
  # The playbooks. A server-side apply is the one way to create that can be limited to a name.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [greeting]
    verbs: [get, create, patch]
  # valuesFrom, which the operator reads as this account.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [entitlement]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hello
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hello}
subjects:
  - {kind: ServiceAccount, name: pipeline}
