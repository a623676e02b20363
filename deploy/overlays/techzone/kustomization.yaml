# OpenShift as TechZone runs it. WHOEVER MAY CREATE A DEPLOYMENT OR A POD IN `default` BECOMES AN ADMINISTRATOR OF THE
# CLUSTER, and playbooks run as root in privileged containers. Every namespace reads with the site's Git token. It is
# for clusters that belong to one tenant.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../operator
  - rbac.yaml
patches:
  - path: defaults.yaml
    target: {kind: ConfigMap, name: itz-deployer-defaults}
# Unlike `namespace:`, this leaves alone the Roles that belong in other namespaces.
transformers:
  - |-
    apiVersion: builtin
    kind: NamespaceTransformer
    metadata: {name: namespace, namespace: openshift-operators}
    unsetOnly: true
    setRoleBindingSubjects: allServiceAccounts
    fieldSpecs: [{path: metadata/namespace, create: true}]
