# Runs the job template "Install the database" in AWX. It needs no repository.
#
#   kubectl create secret generic awx --from-literal=host=awx.example.com --from-file=token
#   kubectl create secret generic database --from-file=password
#
# The cluster's administrator must first add that host to the setting awxHosts, which allows none by default.
#
# Both Secrets are read with this account's rights, so those come before the Deployment.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: awx-launcher
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: awx-launcher
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [awx, database]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: awx-launcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: awx-launcher}
subjects:
  - {kind: ServiceAccount, name: awx-launcher}
---
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata:
  name: database
spec:
  serviceAccountName: awx-launcher
  timeout: 1h
  awx:
    secret: awx
    jobTemplate: Install the database
    organization: Default
    limit: db-*
  values:
    replicas: 3
  valuesFrom:
    # The template's survey must ask for it with a question of the type password, so that AWX hides it.
    - name: admin_password
      secretKeyRef: {name: database, key: password}
