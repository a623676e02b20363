# The operator gains this through the ClusterRole itz-deployer-site, in whichever namespace it runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: itz-deployer-tower
  labels: {techzone.ibm.com/aggregate-to-itz-deployer: "true"}
rules:
  # An Organization deletes the resources that belong to it.
  - apiGroups: [tower.ansible.com]
    resources: ["*"]
    verbs: [get, list, watch, patch, delete]
  # Each resource owns two empty ones, which tell whether it was deleted with --cascade=orphan.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, create, delete]
  # Whether a resource goes only because its CRD does. Its object then stays.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - credentialinputsources.tower.ansible.com
      - credentials.tower.ansible.com
      - credentialtypes.tower.ansible.com
      - groups.tower.ansible.com
      - hosts.tower.ansible.com
      - inventories.tower.ansible.com
      - inventorysources.tower.ansible.com
      - jobtemplates.tower.ansible.com
      - licenses.tower.ansible.com
      - modules.tower.ansible.com
      - notifications.tower.ansible.com
      - organizations.tower.ansible.com
      - projects.tower.ansible.com
      - roles.tower.ansible.com
      - schedules.tower.ansible.com
      - settings.tower.ansible.com
      - teams.tower.ansible.com
      - users.tower.ansible.com
      - workflowjobtemplatenodes.tower.ansible.com
      - workflowjobtemplates.tower.ansible.com
      - workflowtemplates.tower.ansible.com
    verbs: [get]
---
# Bound to nobody. Bind it to the operator's account in each namespace that has such resources, or everywhere.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: itz-deployer-tower-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
# Not for `view`, because a resource may hold a password.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: itz-deployer-tower-editor
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - apiGroups: [tower.ansible.com]
    resources:
      - credentialinputsources
      - credentials
      - credentialtypes
      - groups
      - hosts
      - inventories
      - inventorysources
      - jobtemplates
      - licenses
      - modules
      - notifications
      - organizations
      - projects
      - roles
      - schedules
      - settings
      - teams
      - users
      - workflowjobtemplatenodes
      - workflowjobtemplates
      - workflowtemplates
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
