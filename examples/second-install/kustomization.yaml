# One more operator beside a first, for the namespaces east-*. Follow docs/guides/several-installs.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../../deploy/operator
patches:
  - target: {kind: Deployment, name: itz-deployer}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --watch-namespaces=east-*}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --controllers=-cluster-wide}
transformers:
  - |-
    apiVersion: builtin
    kind: NamespaceTransformer
    metadata: {name: namespace, namespace: itz-deployer-east}
    unsetOnly: true
    setRoleBindingSubjects: allServiceAccounts
    fieldSpecs: [{path: metadata/namespace, create: true}]
  # Rights of its own, so that neither install overwrites or removes the other's.
  - |-
    apiVersion: builtin
    kind: SuffixTransformer
    metadata: {name: rights}
    suffix: -east
    fieldSpecs:
      - {kind: ClusterRole, path: metadata/name}
      - {kind: ClusterRoleBinding, path: metadata/name}
      - {kind: Role, path: metadata/name}
      - {kind: RoleBinding, path: metadata/name}
