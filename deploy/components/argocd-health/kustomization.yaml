# For the kustomization that installs Argo CD itself, and so holds argocd-cm.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: argocd-cm
    behavior: merge
    files: [resource.customizations.health.techzone.techzone.ibm.com_Deployment=health.lua]
    options: {disableNameSuffixHash: true}
