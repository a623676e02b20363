apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: itz-deployer
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: itz-deployer}
  endpoints:
    - port: https
      scheme: https
      # The certificate is self-signed, so the token is not Prometheus's own but one that can only read metrics.
      tlsConfig: {insecureSkipVerify: true}
      authorization:
        credentials: {name: itz-deployer-scraper, key: token}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: itz-deployer-scraper
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: itz-deployer-scraper
  annotations: {kubernetes.io/service-account.name: itz-deployer-scraper}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: itz-deployer-scraping
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: itz-deployer-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: itz-deployer-scraper}
