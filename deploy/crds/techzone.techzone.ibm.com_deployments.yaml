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
        - {name: Progress, type: string, jsonPath: .status.progress}
        - {name: Repo, type: string, jsonPath: ".spec['repoURL','repoName']"}
        - {name: Release, type: string, jsonPath: ".status['installedRelease','release']"}
        - {name: Ready, type: string, jsonPath: ".status.conditions[?(@.type=='Ready')].status"}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
        - {name: Wanted, type: string, jsonPath: .spec.release, priority: 1}
      schema:
        openAPIV3Schema:
          description: Runs one release of a Git repository once, with Tekton, Ansible or another engine.
          type: object
          required: [spec]
          # The Go operator's CRD let any text into its fields, and a stored value must never block a status write or
          # the removal of a finalizer, even where the API server does not ratchet (before 1.30). So those fields have
          # no rule of their own. Each is checked here on creation, the only write that has no status, and under `spec`
          # when an edit changes it. scripts/lib/validation.lua repeats the rules for `render`.
          x-kubernetes-validations:
            - rule: >-
                has(self.status) || has(self.spec.engine) && self.spec.engine != '' || has(self.spec.awx) ||
                has(self.spec.operators) && size(self.spec.operators) > 0 &&
                !has(self.spec.repoURL) && (!has(self.spec.repoName) || self.spec.repoName == '') && (!has(self.spec.release) || self.spec.release == '') ||
                (has(self.spec.repoURL) || has(self.spec.repoName) && self.spec.repoName != '')
              fieldPath: .spec.repoName
              message: is required unless repoURL, engine or awx is set, or operators alone
            - rule: >-
                has(self.status) || has(self.spec.engine) && self.spec.engine != '' || has(self.spec.awx) ||
                has(self.spec.operators) && size(self.spec.operators) > 0 &&
                !has(self.spec.repoURL) && (!has(self.spec.repoName) || self.spec.repoName == '') && (!has(self.spec.release) || self.spec.release == '') ||
                has(self.spec.release) && self.spec.release != ''
              fieldPath: .spec.release
              message: is required unless engine or awx is set, or operators alone
            - rule: >-
                has(self.status) || !has(self.spec.postDeployment) ||
                has(self.spec.postDeployment.engine) && self.spec.postDeployment.engine != '' || has(self.spec.postDeployment.awx) ||
                has(self.spec.postDeployment.operators) && size(self.spec.postDeployment.operators) > 0 &&
                !has(self.spec.postDeployment.repoURL) && (!has(self.spec.postDeployment.repoName) || self.spec.postDeployment.repoName == '') && (!has(self.spec.postDeployment.release) || self.spec.postDeployment.release == '') ||
                (has(self.spec.postDeployment.repoURL) || has(self.spec.postDeployment.repoName) && self.spec.postDeployment.repoName != '') &&
                has(self.spec.postDeployment.release) && self.spec.postDeployment.release != '' ||
                !has(self.spec.postDeployment.repoURL) && (!has(self.spec.postDeployment.repoName) || self.spec.postDeployment.repoName == '') &&
                (!has(self.spec.postDeployment.release) || self.spec.postDeployment.release == '') &&
                (!has(self.spec.postDeployment.parameters) || self.spec.postDeployment.parameters == '') &&
                (!has(self.spec.postDeployment.ansible) || !has(self.spec.postDeployment.ansible.ansiblePlaybook) ||
                self.spec.postDeployment.ansible.ansiblePlaybook == '') &&
                (!has(self.spec.postDeployment.ansible) || !has(self.spec.postDeployment.ansible.image) &&
                (!has(self.spec.postDeployment.ansible.requirements) || self.spec.postDeployment.ansible.requirements == '')) &&
                !has(self.spec.postDeployment.serviceAccountName) && !has(self.spec.postDeployment.podTemplate) && !has(self.spec.postDeployment.manifests) &&
                !has(self.spec.postDeployment.gitSecret) && !has(self.spec.postDeployment.tekton) && !has(self.spec.postDeployment.values) && !has(self.spec.postDeployment.valuesFrom)
              fieldPath: .spec.postDeployment
              message: &incomplete needs repoName or repoURL and release, or engine, awx or operators, or must be left out
            - rule: >-
                has(self.status) || !has(self.spec.repoName) || self.spec.repoName == '' ||
                size(self.spec.repoName) <= 255 &&
                !self.spec.repoName.matches(r'[^\w./-]|(^|/)\.{0,2}(/|$)')
              fieldPath: .spec.repoName
              message: &repoMessage must be a name or owner/name, of at most 255 letters, digits, dots, dashes and underscores
            - rule: >-
                has(self.status) || !has(self.spec.release) || self.spec.release == '' ||
                size(self.spec.release) <= 255 &&
                !self.spec.release.matches(r'[\x00- \x7f~^:?*[\\]|\.\.|@\{|(^|/)(\.|/|$)|\.(lock(/|$)|$)|^@$')
              fieldPath: .spec.release
              message: &refMessage must be a Git tag, branch, ref or commit id of at most 255 characters
            - rule: >-
                has(self.status) || !has(self.spec.parameters) ||
                size(self.spec.parameters) <= 1024 &&
                !self.spec.parameters.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
              fieldPath: .spec.parameters
              message: &pathMessage must be a path in the repository of at most 1024 characters, with no .. step or control character
            - rule: >-
                has(self.status) || !has(self.spec.ansible) || !has(self.spec.ansible.ansiblePlaybook) ||
                size(self.spec.ansible.ansiblePlaybook) <= 1024 &&
                !self.spec.ansible.ansiblePlaybook.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
              fieldPath: .spec.ansible.ansiblePlaybook
              message: *pathMessage
            - rule: >-
                has(self.status) || !has(self.spec.ansible) || !has(self.spec.ansible.requirements) ||
                size(self.spec.ansible.requirements) <= 1024 &&
                !self.spec.ansible.requirements.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
              fieldPath: .spec.ansible.requirements
              message: *pathMessage
            - rule: >-
                has(self.status) || !has(self.spec.postDeployment) || !has(self.spec.postDeployment.repoName) || self.spec.postDeployment.repoName == '' ||
                size(self.spec.postDeployment.repoName) <= 255 &&
                !self.spec.postDeployment.repoName.matches(r'[^\w./-]|(^|/)\.{0,2}(/|$)')
              fieldPath: .spec.postDeployment.repoName
              message: *repoMessage
            - rule: >-
                has(self.status) || !has(self.spec.postDeployment) || !has(self.spec.postDeployment.release) || self.spec.postDeployment.release == '' ||
                size(self.spec.postDeployment.release) <= 255 &&
                !self.spec.postDeployment.release.matches(r'[\x00- \x7f~^:?*[\\]|\.\.|@\{|(^|/)(\.|/|$)|\.(lock(/|$)|$)|^@$')
              fieldPath: .spec.postDeployment.release
              message: *refMessage
            - rule: >-
                has(self.status) || !has(self.spec.postDeployment) || !has(self.spec.postDeployment.parameters) ||
                size(self.spec.postDeployment.parameters) <= 1024 &&
                !self.spec.postDeployment.parameters.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
              fieldPath: .spec.postDeployment.parameters
              message: *pathMessage
            - rule: >-
                has(self.status) || !has(self.spec.postDeployment) || !has(self.spec.postDeployment.ansible) || !has(self.spec.postDeployment.ansible.ansiblePlaybook) ||
                size(self.spec.postDeployment.ansible.ansiblePlaybook) <= 1024 &&
                !self.spec.postDeployment.ansible.ansiblePlaybook.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
              fieldPath: .spec.postDeployment.ansible.ansiblePlaybook
              message: *pathMessage
            - rule: >-
                has(self.status) || !has(self.spec.postDeployment) || !has(self.spec.postDeployment.ansible) || !has(self.spec.postDeployment.ansible.requirements) ||
                size(self.spec.postDeployment.ansible.requirements) <= 1024 &&
                !self.spec.postDeployment.ansible.requirements.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
              fieldPath: .spec.postDeployment.ansible.requirements
              message: *pathMessage
          properties:
            apiVersion: {description: The group and version of this resource., type: string}
            kind: {description: The kind of this resource., type: string}
            metadata: {type: object}
            spec:
              description: What to run.
              type: object
              default: {} # the Go operator's CRD did not require one
              x-kubernetes-validations:
                - &oneEngine
                  rule: >-
                    has(self.engine) && self.engine != '' ||
                    (has(self.tekton) && (has(self.tekton.pipeline) || has(self.tekton.pipelineRun)) ? 1 : 0) +
                    (has(self.ansible) && has(self.ansible.ansiblePlaybook) && self.ansible.ansiblePlaybook != '' ? 1 : 0) +
                    (has(self.manifests) ? 1 : 0) + (has(self.awx) ? 1 : 0) <= 1
                  message: selects more than one engine; set engine, or only one of tekton, ansible.ansiblePlaybook, manifests and awx
                - &oneRepository
                  rule: "!has(self.repoURL) || !has(self.repoName) || self.repoName == ''"
                  message: may have only one of repoName and repoURL
                - rule: >-
                    (has(self.repoURL) ? self.repoURL : '') == (has(oldSelf.repoURL) ? oldSelf.repoURL : '')
                  fieldPath: .repoURL
                  message: is immutable; create another Deployment
                - rule: >-
                    (has(self.repoName) ? self.repoName : '') == (has(oldSelf.repoName) ? oldSelf.repoName : '')
                  fieldPath: .repoName
                  message: is immutable; create another Deployment
                - rule: >-
                    (has(self.release) ? self.release : '') == (has(oldSelf.release) ? oldSelf.release : '') ||
                    has(self.upgradePolicy) && self.upgradePolicy != 'Never'
                  fieldPath: .release
                  message: is immutable unless upgradePolicy is Semver or Any
                - rule: >-
                    (has(self.release) ? self.release : '') == (has(oldSelf.release) ? oldSelf.release : '') ||
                    has(self.release) && size(self.release) <= 255 &&
                    !self.release.matches(r'[\x00- \x7f~^:?*[\\]|\.\.|@\{|(^|/)(\.|/|$)|\.(lock(/|$)|$)|^@$')
                  fieldPath: .release
                  message: *refMessage
                - rule: >-
                    has(self.engine) && self.engine != '' || has(self.awx) ||
                    has(self.operators) && size(self.operators) > 0 &&
                    !has(self.repoURL) && (!has(self.repoName) || self.repoName == '') && (!has(self.release) || self.release == '') ||
                    (!has(oldSelf.engine) || oldSelf.engine == '') && !has(oldSelf.awx) && !has(oldSelf.operators) ||
                    (has(self.repoURL) || has(self.repoName) && self.repoName != '') && has(self.release) && self.release != ''
                  fieldPath: .engine
                  message: is required unless repoName or repoURL and release are set, or awx, or operators alone
                - rule: >-
                    !has(self.postDeployment) || has(oldSelf.postDeployment) && self.postDeployment == oldSelf.postDeployment ||
                    has(self.postDeployment.engine) && self.postDeployment.engine != '' || has(self.postDeployment.awx) ||
                    has(self.postDeployment.operators) && size(self.postDeployment.operators) > 0 &&
                    !has(self.postDeployment.repoURL) && (!has(self.postDeployment.repoName) || self.postDeployment.repoName == '') && (!has(self.postDeployment.release) || self.postDeployment.release == '') ||
                    (has(self.postDeployment.repoURL) || has(self.postDeployment.repoName) && self.postDeployment.repoName != '') &&
                    has(self.postDeployment.release) && self.postDeployment.release != '' ||
                    !has(self.postDeployment.repoURL) && (!has(self.postDeployment.repoName) || self.postDeployment.repoName == '') &&
                    (!has(self.postDeployment.release) || self.postDeployment.release == '') &&
                    (!has(self.postDeployment.parameters) || self.postDeployment.parameters == '') &&
                    (!has(self.postDeployment.ansible) || !has(self.postDeployment.ansible.ansiblePlaybook) ||
                    self.postDeployment.ansible.ansiblePlaybook == '') &&
                    (!has(self.postDeployment.ansible) || !has(self.postDeployment.ansible.image) &&
                    (!has(self.postDeployment.ansible.requirements) || self.postDeployment.ansible.requirements == '')) &&
                    !has(self.postDeployment.serviceAccountName) && !has(self.postDeployment.podTemplate) && !has(self.postDeployment.manifests) &&
                    !has(self.postDeployment.gitSecret) && !has(self.postDeployment.tekton) && !has(self.postDeployment.values) && !has(self.postDeployment.valuesFrom)
                  fieldPath: .postDeployment
                  message: *incomplete
                - rule: >-
                    !has(self.parameters) ||
                    has(oldSelf.parameters) &&
                    self.parameters == oldSelf.parameters || size(self.parameters) <= 1024 &&
                    !self.parameters.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
                  fieldPath: .parameters
                  message: *pathMessage
                - rule: >-
                    !has(self.ansible) || !has(self.ansible.ansiblePlaybook) ||
                    has(oldSelf.ansible) && has(oldSelf.ansible.ansiblePlaybook) &&
                    self.ansible.ansiblePlaybook == oldSelf.ansible.ansiblePlaybook || size(self.ansible.ansiblePlaybook) <= 1024 &&
                    !self.ansible.ansiblePlaybook.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
                  fieldPath: .ansible.ansiblePlaybook
                  message: *pathMessage
                - rule: >-
                    !has(self.ansible) || !has(self.ansible.requirements) ||
                    has(oldSelf.ansible) && has(oldSelf.ansible.requirements) &&
                    self.ansible.requirements == oldSelf.ansible.requirements || size(self.ansible.requirements) <= 1024 &&
                    !self.ansible.requirements.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
                  fieldPath: .ansible.requirements
                  message: *pathMessage
                - rule: >-
                    !has(self.postDeployment) || !has(self.postDeployment.repoName) || self.postDeployment.repoName == '' ||
                    has(oldSelf.postDeployment) && has(oldSelf.postDeployment.repoName) &&
                    self.postDeployment.repoName == oldSelf.postDeployment.repoName || size(self.postDeployment.repoName) <= 255 &&
                    !self.postDeployment.repoName.matches(r'[^\w./-]|(^|/)\.{0,2}(/|$)')
                  fieldPath: .postDeployment.repoName
                  message: *repoMessage
                - rule: >-
                    !has(self.postDeployment) || !has(self.postDeployment.release) || self.postDeployment.release == '' ||
                    has(oldSelf.postDeployment) && has(oldSelf.postDeployment.release) &&
                    self.postDeployment.release == oldSelf.postDeployment.release || size(self.postDeployment.release) <= 255 &&
                    !self.postDeployment.release.matches(r'[\x00- \x7f~^:?*[\\]|\.\.|@\{|(^|/)(\.|/|$)|\.(lock(/|$)|$)|^@$')
                  fieldPath: .postDeployment.release
                  message: *refMessage
                - rule: >-
                    !has(self.postDeployment) || !has(self.postDeployment.parameters) ||
                    has(oldSelf.postDeployment) && has(oldSelf.postDeployment.parameters) &&
                    self.postDeployment.parameters == oldSelf.postDeployment.parameters || size(self.postDeployment.parameters) <= 1024 &&
                    !self.postDeployment.parameters.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
                  fieldPath: .postDeployment.parameters
                  message: *pathMessage
                - rule: >-
                    !has(self.postDeployment) || !has(self.postDeployment.ansible) || !has(self.postDeployment.ansible.ansiblePlaybook) ||
                    has(oldSelf.postDeployment) && has(oldSelf.postDeployment.ansible) && has(oldSelf.postDeployment.ansible.ansiblePlaybook) &&
                    self.postDeployment.ansible.ansiblePlaybook == oldSelf.postDeployment.ansible.ansiblePlaybook || size(self.postDeployment.ansible.ansiblePlaybook) <= 1024 &&
                    !self.postDeployment.ansible.ansiblePlaybook.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
                  fieldPath: .postDeployment.ansible.ansiblePlaybook
                  message: *pathMessage
                - rule: >-
                    !has(self.postDeployment) || !has(self.postDeployment.ansible) || !has(self.postDeployment.ansible.requirements) ||
                    has(oldSelf.postDeployment) && has(oldSelf.postDeployment.ansible) && has(oldSelf.postDeployment.ansible.requirements) &&
                    self.postDeployment.ansible.requirements == oldSelf.postDeployment.ansible.requirements || size(self.postDeployment.ansible.requirements) <= 1024 &&
                    !self.postDeployment.ansible.requirements.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
                  fieldPath: .postDeployment.ansible.requirements
                  message: *pathMessage
              properties:
                repoName: &repoName
                  description: The repository <gitBaseURL>/<repoName>.git. It may be owner/name.
                  type: string
                repoURL: &repoURL
                  description: The whole HTTP(S) URL of the repository, in place of repoName. Its host must be in the setting gitHosts.
                  type: string
                  maxLength: 1024
                  x-kubernetes-validations:
                    - rule: >-
                        self.matches(r'^https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/([\w.~+@-]|%[0-9a-fA-F]{2})+)+/?$') &&
                        !self.matches(r'(?i)/\.\.?(/|$)|%([01].|2[5ef]|5c|7f)')
                      message: must be an https:// or http:// URL with a path, and with no user, query, space or .. step
                gitSecret: &gitSecret
                  description: >-
                    A Secret in the same namespace with token or password, and optionally username and ca.crt, to read the
                    repository with. It is read as serviceAccountName, else as pipeline.
                  type: string
                  maxLength: 253
                  x-kubernetes-validations: &secretName
                    - rule: self.matches(r'^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                      message: must be the name of a Secret in the same namespace
                release: &release
                  description: A tag, branch, full ref or commit id. A tag wins over a branch of the same name.
                  type: string
                parameters: &parameters
                  description: Path of a YAML or JSON map in the repository, which gives Tekton params, Ansible extra vars or the placeholders of manifests.
                  type: string
                values: &values
                  description: Params or extra vars that win over the parameters file.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                valuesFrom: &valuesFrom
                  description: Values from Secrets and ConfigMaps, read as the service account. They win over values.
                  type: array
                  maxItems: 256
                  items:
                    type: object
                    required: [name]
                    x-kubernetes-validations:
                      - rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                        message: needs one of secretKeyRef and configMapKeyRef
                    properties:
                      name:
                        description: The name of the param or extra var.
                        type: string
                        maxLength: 253
                      plainText:
                        description: Let a Secret's value go where others can read it, as a Tekton param or an AWX extra var that no survey hides.
                        type: boolean
                      secretKeyRef:
                        description: A key of a Secret in the same namespace.
                        type: object
                        required: [name, key]
                        properties:
                          name: {description: The Secret., type: string, maxLength: 253}
                          key: {description: The key in it., type: string, maxLength: 253}
                          optional: {description: Go on without the value if it is missing., type: boolean}
                      configMapKeyRef:
                        description: A key of a ConfigMap in the same namespace.
                        type: object
                        required: [name, key]
                        properties:
                          name: {description: The ConfigMap., type: string, maxLength: 253}
                          key: {description: The key in it., type: string, maxLength: 253}
                          optional: {description: Go on without the value if it is missing., type: boolean}
                engine: &engine
                  description: Names the engine outright. By default a playbook, manifests or awx selects it, and otherwise tekton runs.
                  type: string
                  maxLength: 63
                serviceAccountName: &serviceAccountName
                  description: The account that does the work. By default it is the one in the PipelineRun file, else pipeline.
                  type: string
                  maxLength: 253
                tekton: &tekton
                  description: Where the Tekton files are.
                  type: object
                  properties:
                    pipeline:
                      description: Path of the file with the Pipeline and its Tasks (pipeline.yaml).
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations: &insideRepository
                        - rule: >-
                            !self.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
                          message: *pathMessage
                    pipelineRun:
                      description: Path of the file with the PipelineRun (pipelinerun.yaml).
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations: *insideRepository
                ansible: &ansible
                  description: The playbook to run. Paths start at the top of the repository.
                  type: object
                  properties:
                    ansiblePlaybook: {description: Path of the playbook. It selects the Ansible engine., type: string}
                    requirements: {description: Path of a Galaxy requirements file with roles and collections., type: string}
                    inventory:
                      description: Path of an inventory file or folder.
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations: *insideRepository
                    directory:
                      description: The folder to run in.
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations: *insideRepository
                    image: {description: Another runner image than the setting ansibleRunnerImage., type: string, maxLength: 512}
                    sshSecret:
                      description: >-
                        A Secret in the same namespace with ssh-privatekey and known_hosts, for the playbook's SSH. It is
                        read as the run's service account.
                      type: string
                      maxLength: 253
                      x-kubernetes-validations: *secretName
                    env:
                      description: Environment variables, as in a container.
                      type: array
                      maxItems: 256
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {description: The variable., type: string, maxLength: 253}
                          value: {description: Its value., type: string}
                          valueFrom:
                            description: Where its value comes from, as in a container.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                    envFrom:
                      description: Secrets and ConfigMaps that fill the environment, as in a container.
                      type: array
                      maxItems: 64
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                manifests: &manifests
                  description: YAML to apply in phases, as the service account. It selects the manifests engine.
                  type: object
                  required: [path]
                  properties:
                    path:
                      description: The folder with the YAML, subfolders included, or one file. The top of the repository is ".".
                      type: string
                      minLength: 1
                      maxLength: 1024
                      x-kubernetes-validations: *insideRepository
                    collisionProtection:
                      description: >-
                        What to do about an object that exists and is not this Deployment's. Prevent (the default) refuses,
                        IfNoController adopts one that has no owner, and None takes any.
                      type: string
                      enum: [Prevent, IfNoController, None]
                awx: &awx
                  description: A template to launch on AWX, Tower or Ansible Automation Platform. It selects the AWX engine.
                  type: object
                  required: [secret]
                  x-kubernetes-validations:
                    - rule: has(self.jobTemplate) != has(self.workflowTemplate)
                      message: needs one of jobTemplate and workflowTemplate
                  properties:
                    secret: {description: "The Secret with host, token and verify_ssl, read as the service account.", type: string, minLength: 1, maxLength: 253}
                    jobTemplate: {description: The name of a job template., type: string, minLength: 1, maxLength: 512}
                    workflowTemplate: {description: The name of a workflow job template., type: string, minLength: 1, maxLength: 512}
                    organization: {description: "The template's organization, where its name is not unique.", type: string, minLength: 1, maxLength: 512}
                    inventory: {description: The name of an inventory to run against. The template must prompt for one., type: string, minLength: 1, maxLength: 512}
                    limit: {description: A pattern of hosts. The template must prompt for one., type: string, minLength: 1, maxLength: 1024}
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
                      maxItems: 64
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    affinity:
                      description: Affinity, as in a pod.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                timeout: &timeout
                  description: How long one attempt's run may take, as a Go duration such as 90m or 1h30m.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations: &duration
                    - rule: self.matches(r'^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+$')
                      message: must be a duration such as 90m or 1h30m
                operators: &operators
                  description: Operators that OLM must have installed, and that must be healthy, before the engine starts.
                  type: array
                  maxItems: 32
                  items:
                    type: object
                    required: [package]
                    x-kubernetes-validations:
                      - rule: "!has(self.desiredCSV) || self.desiredCSV == '' || !has(self.version) || self.version == ''"
                        message: may have only one of desiredCSV and version
                      - rule: "!has(self.catalogImage) || self.catalogImage == '' || !has(self.olm) || self.olm != 'v0'"
                        message: has a catalogImage, which needs OLM v1
                    properties:
                      package:
                        description: The package's name in its catalog.
                        type: string
                        minLength: 1
                        maxLength: 253
                        x-kubernetes-validations: &dottedName
                          - rule: self.matches(r'^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            message: &nameMessage must be a name in lower case, such as cert-manager
                      namespace:
                        description: Where to install it, created if need be. By default the package's name, or with mode self the Deployment's namespace.
                        type: string
                        maxLength: 63
                        x-kubernetes-validations: &plainName
                          - rule: self.matches(r'^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                            message: *nameMessage
                      mode: {description: "What it watches: all namespaces (the default), or its own.", type: string, enum: [all, self]}
                      channel: {description: "By default the package's default channel, or with OLM v1 any.", type: string, maxLength: 253}
                      catalog:
                        description: The CatalogSource or ClusterCatalog. By default the one that has the package.
                        type: string
                        maxLength: 63
                        x-kubernetes-validations: *dottedName
                      catalogNamespace:
                        description: The CatalogSource's namespace, where its name is not enough.
                        type: string
                        maxLength: 63
                        x-kubernetes-validations: *plainName
                      catalogImage: {description: An image to make a ClusterCatalog of. It selects OLM v1., type: string, maxLength: 1000}
                      desiredCSV: {description: The exact ClusterServiceVersion., type: string, maxLength: 253}
                      version: {description: 'A version or a range, such as 1.2.3, 1.2.x, ^1.2 or ">=1.2 <2".', type: string, maxLength: 64}
                      force: {description: Allow an upgrade that is not a safe semver step., type: boolean}
                      olm: {description: Which OLM installs it. By default v0 where that is served., type: string, enum: [v0, v1]}
                      installerServiceAccount:
                        description: The account in its namespace that OLM v1 installs with, up to v1.10. By default it has the name of the Deployment's.
                        type: string
                        maxLength: 253
                        x-kubernetes-validations: *dottedName
                      timeout:
                        description: How long it may take to become healthy. By default spec.timeout, else 10m.
                        type: string
                        maxLength: 32
                        x-kubernetes-validations: *duration
                      config:
                        description: Changes to the operator's pods.
                        type: object
                        properties:
                          env: &objects
                            description: As in a pod or its containers.
                            type: array
                            maxItems: 256
                            items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                          envFrom: *objects
                          volumes: *objects
                          volumeMounts: *objects
                          tolerations: *objects
                          resources: {description: "Requests and limits, as in a container.", type: object, x-kubernetes-preserve-unknown-fields: true}
                          affinity: {description: "Affinity, as in a pod.", type: object, x-kubernetes-preserve-unknown-fields: true}
                          nodeSelector: {description: Labels that the node must have., type: object, additionalProperties: {type: string}}
                          annotations: {description: For its Deployments and pods., type: object, additionalProperties: {type: string}}
                retries: &retries
                  description: Further attempts after a run that fails. By default it is the setting defaultRetries.
                  type: integer
                  minimum: 0
                  maximum: 100
                upgradePolicy: &upgradePolicy
                  description: Whether release may change, which starts a new attempt. Never (the default), Semver for safe steps only, or Any.
                  type: string
                  enum: [Never, Semver, Any]
                rerunOnChange:
                  description: An edit to a finished Deployment starts a new attempt. Otherwise it only sets the condition SpecChanged.
                  type: boolean
                suspend:
                  description: Start nothing new. A run that is at work goes on.
                  type: boolean
                dependsOn: &dependsOn
                  description: Deployments in the same namespace that must have Succeeded before an attempt starts.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {description: The Deployment., type: string, minLength: 1, maxLength: 253}
                postDeployment:
                  description: What to run after a success, as the child Deployment <name>-post-deploy.
                  type: object
                  x-kubernetes-validations: [*oneEngine, *oneRepository]
                  properties:
                    repoName: *repoName
                    repoURL: *repoURL
                    gitSecret: *gitSecret
                    release: *release
                    parameters: *parameters
                    values: *values
                    valuesFrom: *valuesFrom
                    engine: *engine
                    serviceAccountName: *serviceAccountName
                    tekton: *tekton
                    ansible: *ansible
                    manifests: *manifests
                    awx: *awx
                    podTemplate: *podTemplate
                    timeout: *timeout
                    operators: *operators
                    retries: *retries
                    upgradePolicy: *upgradePolicy
                    dependsOn: *dependsOn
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
                progress: {description: "Tasks done of all, such as 7/12.", type: string}
                progressedAt: {description: When progress was last written., type: string, format: date-time}
                results:
                  description: What the run handed back, without secrets. A child gets these as values.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                trigger: {description: "What began an attempt after the first: Retry, Rerun, Upgrade or SpecChanged.", type: string}
                release: {description: The release of the attempt., type: string}
                installedRelease: {description: The last release that succeeded. Upgrades are measured from it., type: string}
                specDigest: {description: A digest of the spec that the attempt was given., type: string}
                retries: {description: How many retries have been used., type: integer}
                notBefore: {description: When the retry may start., type: string, format: date-time}
                deadline: {description: When the run times out., type: string, format: date-time}
                admission: {description: "Queued or Admitted, under a limit on how many run at once.", type: string}
                operators:
                  description: How each entry of spec.operators stood when the attempt last looked.
                  type: array
                  items:
                    type: object
                    properties:
                      package: {description: Its package., type: string}
                      namespace: {description: Where it is installed., type: string}
                      state: {description: "Installing, Ready, Failed, or Abandoned if the attempt ended first.", type: string}
                      olm: {description: v0 or v1., type: string}
                      installed: {description: The name of its CSV or bundle., type: string}
                      version: {description: The installed version., type: string}
                      reason: {description: "Why it is not ready, in one word.", type: string}
                      message: {description: "Why it is not ready, in a sentence.", type: string}
                      warnings: {description: What is not as the entry asks., type: array, items: {type: string}}
                      startedAt: {description: When the wait for it began., type: string, format: date-time}
                      since: {description: When the reason began., type: string, format: date-time}
                      digest: {description: A digest of its entry., type: string}
                stopping:
                  description: Why the run is being stopped.
                  type: object
                  properties:
                    category: {description: Cancelled or Timeout., type: string}
                    message: {description: The cause in a sentence., type: string}
                handled:
                  description: The values of the rerun and cancel annotations that ask for nothing more.
                  type: object
                  additionalProperties: {type: array, items: {type: string}}
                history:
                  description: The last 10 attempts that have ended, oldest first.
                  type: array
                  items:
                    type: object
                    properties:
                      attempt: {description: Its number., type: integer}
                      outcome: {description: Succeeded or Failed., type: string}
                      trigger: {description: What began it., type: string}
                      release: {description: Its release., type: string}
                      commit: {description: Its commit., type: string}
                      failureCategory: {description: The kind of cause of a failure., type: string}
                      message: {description: The cause of a failure., type: string}
                      diagnostics:
                        description: Its status.diagnostics, if it is the latest failure that another attempt has followed.
                        type: array
                        items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      engine: {description: Its engine., type: string}
                      run: {description: The engine's handle on its run., type: object, x-kubernetes-preserve-unknown-fields: true}
                      startedAt: {description: When its run started., type: string, format: date-time}
                      completedAt: {description: When it ended., type: string, format: date-time}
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
                    - OperatorInstallFailed
                    - RolloutFailed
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
                warnings:
                  description: What the attempt was warned of, up to 10. Each is an Event too.
                  type: array
                  items:
                    type: object
                    properties:
                      reason: {description: The cause in one word., type: string}
                      message: {description: The cause in a sentence., type: string}
                conditions:
                  description: Ready, Progressing and Degraded; Stalled once Failed; PostDeployment once there is a child; Deferred, Removing, Restored, SpecChanged and UpgradeRefused while they hold.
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
