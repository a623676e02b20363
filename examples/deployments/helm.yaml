# Installs a published chart as the Helm release podinfo, with a value from a Secret. A failed upgrade is rolled back.
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata:
  name: podinfo
spec:
  release: 6.9.0
  upgradePolicy: Semver
  rollbackOnFailure: true
  serviceAccountName: chart-installer
  helm:
    chart: oci://registry.example.com/charts/podinfo
  values:
    replicaCount: 2
  valuesFrom:
    - name: ui.message
      secretKeyRef: {name: podinfo, key: message, optional: true}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: chart-installer
---
# Enough for Helm's own Secrets, and for a chart that stays in this namespace and has no RBAC.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: chart-installer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {kind: ServiceAccount, name: chart-installer}
