# OpenShift's kinds without their schemas, for plain Kubernetes.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: consolenotifications.console.openshift.io
spec:
  group: console.openshift.io
  scope: Cluster
  names: { kind: ConsoleNotification, plural: consolenotifications }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true }
      additionalPrinterColumns:
        - { name: Text, type: string, jsonPath: .spec.text }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routes.route.openshift.io
spec:
  group: route.openshift.io
  scope: Namespaced
  names: { kind: Route, plural: routes }
  versions:
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true }
