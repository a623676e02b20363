# The operator, in no namespace yet. Install ../base or an overlay, which give it one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - rbac.yaml
  - user-roles.yaml
  - defaults.yaml
  - workload.yaml
configurations:
  - image-fields.yaml
