apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - network-policy.yaml
# Into whichever namespace the operator is in.
replacements:
  - source: {kind: ServiceAccount, name: itz-deployer, fieldPath: metadata.namespace}
    targets:
      - select: {kind: NetworkPolicy, name: itz-deployer}
        fieldPaths: [metadata.namespace]
        options: {create: true}
