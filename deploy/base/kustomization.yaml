apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../operator
# Unlike `namespace:`, this leaves alone the Roles that belong in other namespaces.
transformers:
  - |-
    apiVersion: builtin
    kind: NamespaceTransformer
    metadata: {name: namespace, namespace: itz-deployer}
    unsetOnly: true
    setRoleBindingSubjects: allServiceAccounts
    fieldSpecs: [{path: metadata/namespace, create: true}]
