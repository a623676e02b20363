# A project, and what runs from it.
apiVersion: tower.ansible.com/v1alpha1
kind: Project
metadata: {name: playbooks}
spec:
  secret: awx
  config:
    name: Shop playbooks
    organization: Shop
    scm_type: git
    scm_url: https://github.com/ansible/ansible-tower-samples
---
apiVersion: tower.ansible.com/v1alpha1
kind: JobTemplate
metadata: {name: install}
spec:
  secret: awx
  config:
    name: Shop install
    organization: Shop
    project: Shop playbooks
    playbook: hello_world.yml
    inventory: Shop staging
    credentials: [Shop machine, Shop registry]
    ask_limit_on_launch: true
    survey_enabled: true
    survey_spec:
      name: Install
      description: What to install
      spec:
        - {type: text, variable: version, question_name: Version, required: false, default: latest}
---
apiVersion: tower.ansible.com/v1alpha1
kind: Schedule
metadata: {name: nightly}
spec:
  secret: awx
  config:
    name: Shop nightly
    unified_job_template: Shop install
    rrule: DTSTART:20300101T020000Z RRULE:FREQ=DAILY;INTERVAL=1
    limit: web
---
apiVersion: tower.ansible.com/v1alpha1
kind: WorkflowJobTemplate
metadata: {name: release}
spec:
  secret: awx
  config:
    name: Shop release
    organization: Shop
---
apiVersion: tower.ansible.com/v1alpha1
kind: WorkflowJobTemplateNode
metadata: {name: release-approve}
spec:
  secret: awx
  config:
    identifier: approve
    workflow_job_template: Shop release
    approval_node: {name: Release the shop, timeout: 3600}
    success_nodes: [install]
---
apiVersion: tower.ansible.com/v1alpha1
kind: WorkflowJobTemplateNode
metadata: {name: release-install}
spec:
  secret: awx
  config:
    identifier: install
    workflow_job_template: Shop release
    unified_job_template: Shop install
---
apiVersion: tower.ansible.com/v1alpha1
kind: WorkflowTemplate
metadata: {name: refresh}
spec:
  secret: awx
  config:
    name: Shop refresh
    organization: Shop
    workflow_nodes:
      - identifier: sync
        unified_job_template: {name: Shop playbooks, type: project}
        related:
          success_nodes: [{identifier: install}]
      - identifier: install
        unified_job_template: {name: Shop install, type: job_template}
