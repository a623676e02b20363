# An organization, its people and its credentials. Passwords come from the Secret `passwords`.
apiVersion: tower.ansible.com/v1alpha1
kind: Organization
metadata: {name: shop}
spec:
  secret: awx
  strict: Report
  config:
    name: Shop
    description: The web shop
    galaxy_credentials: [Shop Galaxy]
    notification_templates_error: [Shop chat]
---
apiVersion: tower.ansible.com/v1alpha1
kind: User
metadata: {name: shop-deployer}
spec:
  secret: awx
  config:
    username: "{{ ansible_operator_meta.name }}"
    organization: Shop
    email: deployer@example.com
    password:
      secretKeyRef: {name: passwords, key: deployer}
---
apiVersion: tower.ansible.com/v1alpha1
kind: Team
metadata: {name: operations}
spec:
  secret: awx
  config:
    name: Shop operations
    organization: Shop
---
apiVersion: tower.ansible.com/v1alpha1
kind: Role
metadata: {name: operations-members}
spec:
  secret: awx
  config:
    role: member
    user: shop-deployer
    target_team: Shop operations
---
apiVersion: tower.ansible.com/v1alpha1
kind: Role
metadata: {name: operations-launch}
spec:
  secret: awx
  config:
    role: execute
    team: Shop operations
    job_templates: [Shop install]
    workflows: [Shop release]
    lookup_organization: Shop
---
apiVersion: tower.ansible.com/v1alpha1
kind: CredentialType
metadata: {name: registry}
spec:
  secret: awx
  config:
    name: Shop registry
    kind: cloud
    inputs:
      fields:
        - {id: token, label: Token, type: string, secret: true}
    injectors:
      env:
        REGISTRY_TOKEN: "{%raw%}{{ token }}{%endraw%}"
---
apiVersion: tower.ansible.com/v1alpha1
kind: Credential
metadata: {name: registry}
spec:
  secret: awx
  config:
    name: Shop registry
    organization: Shop
    credential_type: Shop registry
---
apiVersion: tower.ansible.com/v1alpha1
kind: Credential
metadata: {name: machine}
spec:
  secret: awx
  config:
    name: Shop machine
    organization: Shop
    credential_type: Machine
    inputs:
      username: shop
      password:
        secretKeyRef: {name: passwords, key: machine}
---
apiVersion: tower.ansible.com/v1alpha1
kind: Credential
metadata: {name: galaxy}
spec:
  secret: awx
  config:
    name: Shop Galaxy
    organization: Shop
    credential_type: Ansible Galaxy/Automation Hub API Token
    inputs: {url: "https://galaxy.example.com/"}
---
apiVersion: tower.ansible.com/v1alpha1
kind: Credential
metadata: {name: vault}
spec:
  secret: awx
  config:
    name: Shop Vault
    organization: Shop
    credential_type: HashiCorp Vault Secret Lookup
    inputs:
      url: https://vault.example.com
      api_version: v2
      token:
        secretKeyRef: {name: passwords, key: vault}
---
apiVersion: tower.ansible.com/v1alpha1
kind: CredentialInputSource
metadata: {name: registry-token}
spec:
  secret: awx
  config:
    target_credential: Shop registry
    input_field_name: token
    source_credential: Shop Vault
    metadata: {secret_path: /kv/registry, secret_key: token}
---
apiVersion: tower.ansible.com/v1alpha1
kind: Notification
metadata: {name: chat}
spec:
  secret: awx
  config:
    name: Shop chat
    organization: Shop
    notification_type: slack
    notification_configuration:
      channels: ["#shop"]
      token:
        secretKeyRef: {name: passwords, key: chat}
