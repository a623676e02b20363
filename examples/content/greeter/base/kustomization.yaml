resources:
  - web.yaml
configMapGenerator:
  - name: pages
    literals:
      - index.html=<h1>Hello</h1>
