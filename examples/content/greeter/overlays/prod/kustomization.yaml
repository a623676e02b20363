# A new page gets a ConfigMap with a new name, so the pods are replaced. The old ConfigMap is pruned after that.
namePrefix: prod-
resources:
  - ../../base
replicas:
  - {name: greeter, count: 2}
configMapGenerator:
  - name: pages
    behavior: replace
    literals:
      - index.html=<h1>Welcome</h1>
