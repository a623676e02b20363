# Made by tools/tower-crds.lua from scripts/reconcile/tower/kinds.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: itz-deployer
  name: inventorysources.tower.ansible.com
spec:
  group: tower.ansible.com
  names:
    categories:
    - tower
    kind: InventorySource
    listKind: InventorySourceList
    plural: inventorysources
    singular: inventorysource
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.name
      name: AWX name
      type: string
    - jsonPath: .status.id
      name: ID
      type: integer
    - jsonPath: .spec.config.inventory
      name: Inventory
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
        description: A place from which AWX imports the hosts of an inventory.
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
                  credential:
                    description: The credential for the source. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  description:
                    description: A description, which AWX shows.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  enabled_value:
                    description: Its value for a host that is.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  enabled_var:
                    description: The host variable that says whether a host is enabled.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  execution_environment:
                    description: The execution environment of an import. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  host_filter:
                    description: A regular expression for the names of the hosts to import.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  inventory:
                    description: Its inventory. By name. Required.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  limit:
                    description: A host pattern, for a constructed inventory.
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
                    description: The organization in which names are looked up. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  overwrite:
                    description: Whether hosts and groups that have left the source are removed. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  overwrite_vars:
                    description: Whether variables are replaced, and not merged. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  scm_branch:
                    description: Another branch than the project's.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  source:
                    description: Such as scm, ec2, gce, azure_rm, vmware or controller.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  source_path:
                    description: The inventory file in that project.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  source_project:
                    description: The project of an scm source. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  source_vars:
                    description: The settings of the inventory plugin. A map, or one in JSON or YAML.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  state:
                    description: One of present, absent, exists.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  timeout:
                    description: After how many seconds an import is cancelled. A whole number.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  update_cache_timeout:
                    description: For how many seconds an import counts as current. A whole number.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  update_on_launch:
                    description: Whether it is imported before each job. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  verbosity:
                    description: From 0 to 2. A whole number.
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
