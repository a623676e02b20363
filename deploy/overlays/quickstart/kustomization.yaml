# For kind or CRC: public repositories on GitHub, as `repoName: owner/name`, and runs that may edit `default`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - pipeline-role.yaml
patches:
  - patch: |-
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: itz-deployer-defaults}
      data:
        gitBaseURL: https://github.com
        credentialProvider: none
    target: {kind: ConfigMap, name: itz-deployer-defaults}
