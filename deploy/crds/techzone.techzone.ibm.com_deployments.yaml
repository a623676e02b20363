apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deployments.techzone.techzone.ibm.com
spec:
  group: techzone.techzone.ibm.com
  scope: Namespaced
  names:
    kind: Deployment
    listKind: DeploymentList
    plural: deployments
    singular: deployer
    shortNames: [deployer]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Repo, type: string, jsonPath: .spec.repoName}
        - {name: Release, type: string, jsonPath: .spec.release}
        - {name: Ready, type: string, jsonPath: ".status.conditions[?(@.type=='Ready')].status"}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: Runs one release of a Git repository once, with Tekton, Ansible or another engine.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What to run.
              type: object
              properties:
                repoName: &repoName
                  description: The repository <gitBaseURL>/<repoName>.git. It may be owner/name.
                  type: string
                release: &release
                  description: A tag, branch, full ref or commit id. A tag wins over a branch of the same name.
                  type: string
                parameters: &parameters
                  description: Path of a YAML or JSON map in the repository, which gives Tekton params or Ansible extra vars.
                  type: string
                values: &values
                  description: Params or extra vars that win over the parameters file.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                valuesFrom: &valuesFrom
                  description: Values from Secrets and ConfigMaps, read as the service account. They win over values.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: The name of the param or extra var.
                        type: string
                      secretKeyRef:
                        description: A key of a Secret in the same namespace.
                        type: object
                        required: [name, key]
                        properties:
                          name: {description: The Secret., type: string}
                          key: {description: The key in it., type: string}
                          optional: {description: Go on without the value if it is missing., type: boolean}
                      configMapKeyRef:
                        description: A key of a ConfigMap in the same namespace.
                        type: object
                        required: [name, key]
                        properties:
                          name: {description: The ConfigMap., type: string}
                          key: {description: The key in it., type: string}
                          optional: {description: Go on without the value if it is missing., type: boolean}
                engine: &engine
                  description: Names the engine outright. By default a playbook selects ansible, and otherwise tekton runs.
                  type: string
                serviceAccountName: &serviceAccountName
                  description: The account that does the work. By default it is the one in the PipelineRun file, else pipeline.
                  type: string
                tekton: &tekton
                  description: Where the Tekton files are.
                  type: object
                  properties:
                    pipeline: {description: Path of the file with the Pipeline and its Tasks (pipeline.yaml)., type: string}
                    pipelineRun: {description: Path of the file with the PipelineRun (pipelinerun.yaml)., type: string}
                ansible: &ansible
                  description: The playbook to run. Paths start at the top of the repository.
                  type: object
                  properties:
                    ansiblePlaybook: {description: Path of the playbook. It selects the Ansible engine., type: string}
                    requirements: {description: Path of a Galaxy requirements file with roles and collections., type: string}
                    inventory: {description: Path of an inventory file or folder., type: string}
                    directory: {description: The folder to run in., type: string}
                    image: {description: Another runner image than the setting ansibleRunnerImage., type: string}
                    env:
                      description: Environment variables, as in a container.
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {description: The variable., type: string}
                          value: {description: Its value., type: string}
                          valueFrom:
                            description: Where its value comes from, as in a container.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                    envFrom:
                      description: Secrets and ConfigMaps that fill the environment, as in a container.
                      type: array
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                podTemplate: &podTemplate
                  description: Where the run's pods go and what they may use.
                  type: object
                  properties:
                    resources:
                      description: Requests and limits, as in a container.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nodeSelector:
                      description: Labels that the node must have.
                      type: object
                      additionalProperties: {type: string}
                    tolerations:
                      description: Tolerations, as in a pod.
                      type: array
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    affinity:
                      description: Affinity, as in a pod.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                postDeployment:
                  description: What to run after a success, as the child Deployment <name>-post-deploy.
                  type: object
                  properties:
                    repoName: *repoName
                    release: *release
                    parameters: *parameters
                    values: *values
                    valuesFrom: *valuesFrom
                    engine: *engine
                    serviceAccountName: *serviceAccountName
                    tekton: *tekton
                    ansible: *ansible
                    podTemplate: *podTemplate
            status:
              description: What has happened.
              type: object
              # A new Deployment reads as Pending, and as not yet seen, before the operator writes anything.
              default: {phase: Pending, observedGeneration: -1}
              properties:
                phase: {description: "Pending, Running, Succeeded or Failed.", type: string}
                message: {description: What is happening or has gone wrong., type: string}
                observedGeneration: {description: The generation that the operator last saw., type: integer, format: int64}
                attempt: {description: "The number of the attempt, from 1.", type: integer}
                engine: {description: The engine that runs the attempt., type: string}
                commit: {description: The commit that the release stood for., type: string}
                run:
                  description: The engine's handle on the run, such as its kind, name and uid.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                pipelineRunName: {description: The name of the PipelineRun or Job., type: string}
                startedAt: {description: When the run started., type: string, format: date-time}
                completedAt: {description: When the attempt ended., type: string, format: date-time}
                retryingSince: {description: When the fault began that is being retried., type: string, format: date-time}
                chainedAttempt: {description: The attempt whose children have been created., type: integer}
                children:
                  description: The names of the child Deployments.
                  type: array
                  items: {type: string}
                failureCategory:
                  description: The kind of cause, when the phase is Failed.
                  type: string
                  enum:
                    - CredentialError
                    - CloneError
                    - StepFailed
                    - JobFailed
                    - ConfigError
                    - PolicyDenied
                    - Timeout
                    - Cancelled
                    - RunLost
                    - Unknown
                diagnostics:
                  description: What failed and why, kept after the pods have gone.
                  type: array
                  items:
                    type: object
                    required: [component]
                    properties:
                      component: {description: "Tekton, AnsibleJob, Operator, or another engine's name.", type: string}
                      taskName: {description: The pipeline task or Ansible task., type: string}
                      stepName: {description: The step or container., type: string}
                      exitCode: {description: Its exit code., type: integer, format: int32}
                      reason: {description: The cause in one word., type: string}
                      message: {description: The cause in a sentence., type: string}
                      logTail: {description: "The last 50 lines of its log, without secrets.", type: string}
                      remediationHint: {description: What to do about it., type: string}
                conditions:
                  description: Ready, Progressing and Degraded; Stalled once Failed; PostDeployment once there is a child.
                  type: array
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {description: The name of the condition., type: string}
                      status: {description: Whether it holds., type: string, enum: ["True", "False", Unknown]}
                      reason: {description: The cause in one word., type: string}
                      message: {description: The cause in a sentence., type: string}
                      lastTransitionTime: {description: When its status last changed., type: string, format: date-time}
                      observedGeneration: {description: The generation that it is about., type: integer, format: int64}
