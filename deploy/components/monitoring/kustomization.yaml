# For the Prometheus operator, and a Grafana that loads dashboards from labelled ConfigMaps.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scrape.yaml
  - rules.yaml
configMapGenerator:
  - name: itz-deployer-dashboard
    files: [itz-deployer.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
# Into whichever namespace the operator is in.
replacements:
  - source: {kind: ServiceAccount, name: itz-deployer, fieldPath: metadata.namespace}
    targets:
      - select: {group: monitoring.coreos.com, name: itz-deployer}
        fieldPaths: [metadata.namespace]
        options: {create: true}
      - select: {kind: ConfigMap, name: itz-deployer-dashboard}
        fieldPaths: [metadata.namespace]
        options: {create: true}
      - select: {version: v1, name: itz-deployer-scraper}
        fieldPaths: [metadata.namespace]
        options: {create: true}
      - select: {kind: ClusterRoleBinding, name: itz-deployer-scraping}
        fieldPaths: [subjects.0.namespace]
        options: {create: true}
  # An install whose rights have names of their own gets such a name for this binding too.
  - source: {kind: ClusterRoleBinding, name: itz-deployer, fieldPath: metadata.name}
    targets:
      - select: {kind: ClusterRoleBinding, name: itz-deployer-scraping}
        fieldPaths: [metadata.name]
        options: {delimiter: -scraping, index: 0}
