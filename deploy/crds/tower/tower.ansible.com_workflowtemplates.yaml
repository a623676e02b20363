# Made by tools/tower-crds.lua from scripts/reconcile/tower/kinds.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: itz-deployer
  name: workflowtemplates.tower.ansible.com
spec:
  group: tower.ansible.com
  names:
    categories:
    - tower
    kind: WorkflowTemplate
    listKind: WorkflowTemplateList
    plural: workflowtemplates
    singular: workflowtemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.name
      name: AWX name
      type: string
    - jsonPath: .status.id
      name: ID
      type: integer
    - jsonPath: .spec.config.organization
      name: Organization
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .status.host
      name: Host
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An AWX workflow, under the older name of WorkflowJobTemplate.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The AWX to use, and what it should have.
            nullable: true
            properties:
              collection:
                description: Has no effect.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              config:
                description: What AWX should have. A key that is left out is left alone, and one that neither this list nor AWX knows is refused.
                nullable: true
                properties:
                  allow_simultaneous:
                    description: Whether it may run several times at once. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_extra_vars:
                    description: Another name for `ask_variables_on_launch`.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_inventory:
                    description: Another name for `ask_inventory_on_launch`.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_inventory_on_launch:
                    description: Whether a launch may set the inventory. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_labels:
                    description: Another name for `ask_labels_on_launch`.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_labels_on_launch:
                    description: Whether a launch may set the labels. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_limit:
                    description: Another name for `ask_limit_on_launch`.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_limit_on_launch:
                    description: Whether a launch may set the limit. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_scm_branch:
                    description: Another name for `ask_scm_branch_on_launch`.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_scm_branch_on_launch:
                    description: Whether a launch may set the scm branch. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_skip_tags:
                    description: Another name for `ask_skip_tags_on_launch`.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_skip_tags_on_launch:
                    description: Whether a launch may set the skip tags. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_tags:
                    description: Another name for `ask_tags_on_launch`.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_tags_on_launch:
                    description: Whether a launch may set the tags. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_variables:
                    description: Another name for `ask_variables_on_launch`.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  ask_variables_on_launch:
                    description: Whether a launch may set the variables. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  copy_from:
                    description: The name of an object of this kind to start from, when this one is created.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  description:
                    description: A description, which AWX shows.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  destroy_current_nodes:
                    description: Whether nodes that `workflow_nodes` does not list are removed. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  destroy_current_schema:
                    description: Another name for `destroy_current_nodes`.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  extra_vars:
                    description: Extra vars. A map, or one in JSON or YAML.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  inventory:
                    description: The inventory to run against. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  job_tags:
                    description: The tags to run, separated by commas.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  labels:
                    description: Labels, which must exist in AWX. A list of names.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  limit:
                    description: A host pattern that narrows the inventory.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  name:
                    description: Its name in AWX. A change renames the object. Required.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  new_name:
                    description: Its name from now on, where `name` is the one that it had.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  notification_templates_approvals:
                    description: Who is told when an approval is due. A list of names.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  notification_templates_error:
                    description: Who is told when a job fails. A list of names.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  notification_templates_started:
                    description: Who is told when a job starts. A list of names.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  notification_templates_success:
                    description: Who is told when a job succeeds. A list of names.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  organization:
                    description: Its organization. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  schema:
                    description: Another name for `workflow_nodes`.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  scm_branch:
                    description: Another branch than the project's, which must allow that.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  skip_tags:
                    description: The tags to skip, separated by commas.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  state:
                    description: One of present, absent, exists.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  survey:
                    description: Another name for `survey_spec`.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  survey_enabled:
                    description: Whether a launch asks the survey's questions. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  survey_spec:
                    description: 'The survey: `name`, `description` and `spec`. {} removes it. A value in it may be {secretKeyRef: {name, key}}.'
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  webhook_credential:
                    description: The token with which status is reported to that service. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  webhook_service:
                    description: github, gitlab or bitbucket_dc.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  workflow_nodes:
                    description: 'Nodes, each with `identifier`, `unified_job_template` and `related`; or a tree as tower-cli wrote it. A value in `extra_data` may be {secretKeyRef: {name, key}}.'
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              secret:
                description: The Secret in this namespace with AWX's `host`, `token` and `verify_ssl`. Required.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What the operator last found.
            nullable: true
            properties:
              conditions:
                description: Ready, whose message says what is wrong or awaited; and Strict, on an Organization in strict mode.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              created:
                description: When AWX made the object.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              creator:
                description: This resource's uid, if it created the object. Otherwise the object is adopted, and outlives it.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              endpoint:
                description: The endpoint of AWX's API that holds the object.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              host:
                description: The AWX that the rest of the status speaks of.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              id:
                description: The object's id in AWX.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              name:
                description: The object's name in AWX.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              observedGeneration:
                description: The generation that the conditions speak of.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              organizationId:
                description: The id of the organization that it belongs to.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              sent:
                description: Digests of the values that AWX hides or rewrites, by which a change to them is noticed.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              uid:
                description: The uid of the resource that this status was written for, by which a restore is noticed.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              uses:
                description: The ids and dates of the objects that it refers to, which strict mode spares.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
