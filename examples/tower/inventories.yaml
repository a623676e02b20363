# One inventory that is written out, and one that AWX imports.
apiVersion: tower.ansible.com/v1alpha1
kind: Inventory
metadata: {name: staging}
spec:
  secret: awx
  config:
    name: Shop staging
    organization: Shop
    variables: {stage: staging}
---
apiVersion: tower.ansible.com/v1alpha1
kind: Host
metadata: {name: web-1}
spec:
  secret: awx
  config:
    name: web-1.example.com
    inventory: Shop staging
    variables: {port: 8080}
---
apiVersion: tower.ansible.com/v1alpha1
kind: Module
metadata: {name: web-2}
spec:
  secret: awx
  name: tower_host
  parameters:
    name: web-2.example.com
    inventory: Shop staging
    enabled: "no"
---
apiVersion: tower.ansible.com/v1alpha1
kind: Group
metadata: {name: web}
spec:
  secret: awx
  config:
    name: web
    inventory: Shop staging
    hosts: [web-1.example.com, web-2.example.com]
---
apiVersion: tower.ansible.com/v1alpha1
kind: Group
metadata: {name: servers}
spec:
  secret: awx
  config:
    name: servers
    inventory: Shop staging
    children: [web]
---
apiVersion: tower.ansible.com/v1alpha1
kind: Inventory
metadata: {name: production}
spec:
  secret: awx
  config:
    name: Shop production
    organization: Shop
---
apiVersion: tower.ansible.com/v1alpha1
kind: InventorySource
metadata: {name: production}
spec:
  secret: awx
  config:
    name: Shop hosts
    inventory: Shop production
    source: scm
    source_project: Shop playbooks
    source_path: inventories/production
    overwrite: true
