# Two operators and nothing else. With repoName and release, that release would run once they are healthy.
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata:
  name: platform
  namespace: default
spec:
  serviceAccountName: operator-installer
  operators:
    - package: cert-manager
      version: ^1.14
    - package: strimzi-kafka-operator
      namespace: kafka
      channel: stable
      timeout: 15m
      config:
        env:
          - {name: STRIMZI_LOG_LEVEL, value: WARN}
        resources:
          requests: {cpu: 100m, memory: 384Mi}
