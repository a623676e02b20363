# Made by tools/tower-crds.lua from scripts/reconcile/tower/kinds.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: itz-deployer
  name: credentialinputsources.tower.ansible.com
spec:
  group: tower.ansible.com
  names:
    categories:
    - tower
    kind: CredentialInputSource
    listKind: CredentialInputSourceList
    plural: credentialinputsources
    singular: credentialinputsource
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.name
      name: AWX name
      type: string
    - jsonPath: .status.id
      name: ID
      type: integer
    - jsonPath: .spec.config.target_credential
      name: Credential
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
        description: Has AWX fetch one input of a credential from a secret store.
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
                  description:
                    description: A description, which AWX shows.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  input_field_name:
                    description: The input that is fetched. Required.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  metadata:
                    description: Where in the store the value is.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  organization:
                    description: The organization in which names are looked up. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  source_credential:
                    description: The credential for the secret store. By name.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  state:
                    description: One of present, absent, exists.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  target_credential:
                    description: The credential that has the input. By name. Required.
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
