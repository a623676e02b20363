# Made by tools/tower-crds.lua from scripts/reconcile/tower/kinds.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: itz-deployer
  name: schedules.tower.ansible.com
spec:
  group: tower.ansible.com
  names:
    categories:
    - tower
    kind: Schedule
    listKind: ScheduleList
    plural: schedules
    singular: schedule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.name
      name: AWX name
      type: string
    - jsonPath: .status.id
      name: ID
      type: integer
    - jsonPath: .spec.config.unified_job_template
      name: Template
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
        description: Launches an AWX template, project sync or inventory import at set times.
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
                  credentials:
                    description: 'The credentials of a job: one of each type. A list of names.'
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  description:
                    description: A description, which AWX shows.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  diff_mode:
                    description: Whether tasks show what they change. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  enabled:
                    description: Whether it launches anything. A boolean, or a word such as yes or off.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  execution_environment:
                    description: The execution environment of a job. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  extra_data:
                    description: 'Extra vars, which the template must prompt for. A value in it may be {secretKeyRef: {name, key}}.'
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  forks:
                    description: How many hosts are worked on at once. A whole number.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  instance_groups:
                    description: Where jobs run, in order of preference. A list of names.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  inventory:
                    description: The inventory to run against. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  job_slice_count:
                    description: Into how many jobs a launch is split. A whole number.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  job_tags:
                    description: The tags to run, separated by commas.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  job_type:
                    description: run or check.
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
                  organization:
                    description: The organization in which names are looked up. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  rrule:
                    description: When, such as `DTSTART:20300101T000000Z RRULE:FREQ=DAILY;INTERVAL=1`.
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
                  timeout:
                    description: After how many seconds a job is cancelled. A whole number.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  unified_job_template:
                    description: What is launched. By name. Required.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  verbosity:
                    description: From 0 to 5. A whole number.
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
