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
      selectableFields:
        - jsonPath: .status.phase
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Progress, type: string, jsonPath: .status.progress}
        - {name: Repo, type: string, jsonPath: ".spec['repoURL','repoName']"}
        - {name: Release, type: string, jsonPath: ".status['installedRelease','release']"}
        - {name: Ready, type: string, jsonPath: ".status.conditions[?(@.type=='Ready')].status"}
        - {name: Drifted, type: string, jsonPath: ".status.conditions[?(@.type=='Drifted')].status"}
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
                has(self.spec.helm) && has(self.spec.helm.chart) ||
                (has(self.spec.repoURL) || has(self.spec.repoName) && self.spec.repoName != '')
              fieldPath: .spec.repoName
              message: is required unless repoURL, helm.chart, engine or awx is set, or operators alone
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
                (has(self.spec.postDeployment.repoURL) || has(self.spec.postDeployment.repoName) && self.spec.postDeployment.repoName != '' ||
                has(self.spec.postDeployment.helm) && has(self.spec.postDeployment.helm.chart)) &&
                has(self.spec.postDeployment.release) && self.spec.postDeployment.release != '' ||
                !has(self.spec.postDeployment.repoURL) && (!has(self.spec.postDeployment.repoName) || self.spec.postDeployment.repoName == '') &&
                (!has(self.spec.postDeployment.release) || self.spec.postDeployment.release == '') &&
                (!has(self.spec.postDeployment.parameters) || self.spec.postDeployment.parameters == '') &&
                (!has(self.spec.postDeployment.ansible) || !has(self.spec.postDeployment.ansible.ansiblePlaybook) ||
                self.spec.postDeployment.ansible.ansiblePlaybook == '') &&
                (!has(self.spec.postDeployment.ansible) || !has(self.spec.postDeployment.ansible.image) &&
                (!has(self.spec.postDeployment.ansible.requirements) || self.spec.postDeployment.ansible.requirements == '')) &&
                !has(self.spec.postDeployment.serviceAccountName) && !has(self.spec.postDeployment.podTemplate) && !has(self.spec.postDeployment.manifests) &&
                !has(self.spec.postDeployment.helm) &&
                !has(self.spec.postDeployment.gitSecret) && !has(self.spec.postDeployment.tekton) && !has(self.spec.postDeployment.values) && !has(self.spec.postDeployment.valuesFrom)
              fieldPath: .spec.postDeployment
              message: &incomplete needs repoName, repoURL or helm.chart and release, or engine, awx or operators, or must be left out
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
              description: >-
                What to run. Paths start at the top of the repository, have at most 1024 characters, and may not contain a .. step or a
                control character. An edit never changes a run that exists.
              type: object
              default: {} # the Go operator's CRD did not require one
              x-kubernetes-validations:
                - &oneEngine
                  rule: >-
                    has(self.engine) && self.engine != '' ||
                    (has(self.tekton) && (has(self.tekton.pipeline) || has(self.tekton.pipelineRun)) ? 1 : 0) +
                    (has(self.ansible) && has(self.ansible.ansiblePlaybook) && self.ansible.ansiblePlaybook != '' ? 1 : 0) +
                    (has(self.manifests) ? 1 : 0) + (has(self.helm) ? 1 : 0) + (has(self.awx) ? 1 : 0) <= 1
                  message: selects more than one engine; set engine, or only one of tekton, ansible.ansiblePlaybook, manifests, helm and awx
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
                    (!has(oldSelf.engine) || oldSelf.engine == '') && !has(oldSelf.awx) && !has(oldSelf.operators) && !has(oldSelf.helm) ||
                    (has(self.repoURL) || has(self.repoName) && self.repoName != '' || has(self.helm) && has(self.helm.chart)) &&
                    has(self.release) && self.release != ''
                  fieldPath: .engine
                  message: is required unless repoName, repoURL or helm.chart and release are set, or awx, or operators alone
                - rule: >-
                    !has(self.postDeployment) || has(oldSelf.postDeployment) && self.postDeployment == oldSelf.postDeployment ||
                    has(self.postDeployment.engine) && self.postDeployment.engine != '' || has(self.postDeployment.awx) ||
                    has(self.postDeployment.operators) && size(self.postDeployment.operators) > 0 &&
                    !has(self.postDeployment.repoURL) && (!has(self.postDeployment.repoName) || self.postDeployment.repoName == '') && (!has(self.postDeployment.release) || self.postDeployment.release == '') ||
                    (has(self.postDeployment.repoURL) || has(self.postDeployment.repoName) && self.postDeployment.repoName != '' ||
                    has(self.postDeployment.helm) && has(self.postDeployment.helm.chart)) &&
                    has(self.postDeployment.release) && self.postDeployment.release != '' ||
                    !has(self.postDeployment.repoURL) && (!has(self.postDeployment.repoName) || self.postDeployment.repoName == '') &&
                    (!has(self.postDeployment.release) || self.postDeployment.release == '') &&
                    (!has(self.postDeployment.parameters) || self.postDeployment.parameters == '') &&
                    (!has(self.postDeployment.ansible) || !has(self.postDeployment.ansible.ansiblePlaybook) ||
                    self.postDeployment.ansible.ansiblePlaybook == '') &&
                    (!has(self.postDeployment.ansible) || !has(self.postDeployment.ansible.image) &&
                    (!has(self.postDeployment.ansible.requirements) || self.postDeployment.ansible.requirements == '')) &&
                    !has(self.postDeployment.serviceAccountName) && !has(self.postDeployment.podTemplate) && !has(self.postDeployment.manifests) &&
                    !has(self.postDeployment.helm) &&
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
                  description: >-
                    The repository <gitBaseURL>/<repoName>.git, as name or owner/name, in at most 255 letters, digits, dots, dashes and
                    underscores. Immutable. A repository and a release are required unless engine or awx is set, or operators stands alone.
                    With helm.chart, only the release is.
                  type: string
                repoURL: &repoURL
                  description: >-
                    The whole HTTP(S) URL of the repository, in place of repoName, with no user, query or .. step. Its host must be in the
                    setting gitHosts. Immutable.
                  type: string
                  maxLength: 1024
                  x-kubernetes-validations:
                    - rule: >-
                        self.matches(r'^https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/([\w.~+@-]|%[0-9a-fA-F]{2})+)+/?$') &&
                        !self.matches(r'(?i)/\.\.?(/|$)|%([01].|2[5ef]|5c|7f)')
                      message: must be an https:// or http:// URL with a path, and with no user, query, space or .. step
                gitSecret: &gitSecret
                  description: >-
                    A Secret in the same namespace to read and clone the repository with. Its keys are token or password (which wins), and
                    optionally username (x-oauth-basic by default) and ca.crt (more roots to trust, and the only key that a public
                    repository needs). It is read for each attempt as serviceAccountName, or else as pipeline. If it has tekton.dev/git-*
                    annotations, it is used only for those servers.
                  type: string
                  maxLength: 253
                  x-kubernetes-validations: &secretName
                    - rule: self.matches(r'^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                      message: must be the name of a Secret in the same namespace
                release: &release
                  description: >-
                    A tag, branch, full ref or commit id, of at most 255 characters. A tag wins over a branch of the same name, and may be
                    resolved from a listing up to 60 s old. It can be edited only as upgradePolicy allows.
                  type: string
                parameters: &parameters
                  description: Path of a YAML or JSON map in the repository, which gives Tekton params, Ansible extra vars, a chart's values or the placeholders of manifests.
                  type: string
                values: &values
                  description: Inline values, which win over the parameters file.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                valuesFrom: &valuesFrom
                  description: >-
                    Values from Secrets and ConfigMaps, which win over values. The run's service account needs the right to get each object.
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
                        description: The name of the param or extra var. For Helm it is a path as --set takes it, such as auth.password.
                        type: string
                        maxLength: 253
                      plainText:
                        description: >-
                          Lets a Secret's value go where others can read it, as a Tekton param or as an AWX extra var that no survey hides.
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
                  description: >-
                    The engine to run: tekton, ansible, manifests, helm, awx, operators or a site's own. By default ansible.ansiblePlaybook,
                    manifests, helm, awx, or operators with no repository selects it, and otherwise it is tekton. Required if the spec selects
                    more than one.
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
                      description: Path of the file with the Pipeline and its Tasks, which may be absent. The default is pipeline.yaml.
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations: &insideRepository
                        - rule: >-
                            !self.matches(r'(^|/)\.\.(/|$)|[[:cntrl:]]')
                          message: *pathMessage
                    pipelineRun:
                      description: Path of the file with the PipelineRun. The default is pipelinerun.yaml.
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations: *insideRepository
                ansible: &ansible
                  description: The playbook to run, in a Job.
                  type: object
                  properties:
                    ansiblePlaybook: {description: Path of the playbook. It selects the Ansible engine., type: string}
                    requirements: {description: Path of a Galaxy requirements file with roles and collections., type: string}
                    inventory:
                      description: Path of an inventory file or folder. The run fails if Ansible cannot parse it.
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations: *insideRepository
                    directory:
                      description: >-
                        The folder to run in, by default the top of the repository. Its ansible.cfg is used, or else the one at the top. The
                        other paths still start at the top.
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations: *insideRepository
                    image: {description: The runner image. The default is the setting ansibleRunnerImage., type: string, maxLength: 512}
                    sshSecret:
                      description: >-
                        A Secret in the same namespace for SSH, read as the run's service account. Its key ssh-privatekey, a private key of
                        any type with no passphrase, becomes ~/.ssh/id_rsa. Its key known_hosts is added to ~/.ssh/known_hosts, and a host
                        that is not in there is refused. Either may be left out. Requirements with SSH URLs use them too.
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
                      description: The folder with the YAML, subfolders included, or one file. A folder with a kustomization is built by Kustomize. The top of the repository is ".".
                      type: string
                      minLength: 1
                      maxLength: 1024
                      x-kubernetes-validations: *insideRepository
                    collisionProtection:
                      description: >-
                        What to do about an object that exists and is not this Deployment's. Prevent (the default) takes only one that is
                        handed over. IfNoController takes one that belongs to no controller and no other Deployment. None takes any, and
                        removes its controller's owner reference. An object that is taken is later pruned and deleted like the others.
                      type: string
                      enum: [Prevent, IfNoController, None]
                    drift:
                      description: >-
                        What to do about objects of the release that are missing or changed after a success. Report (the default) sets the
                        condition Drifted. Correct puts them back, as the service account. Off does not look.
                      type: string
                      enum: [Report, Correct, "Off"]
                awx: &awx
                  description: A template to launch on AWX, Tower or Ansible Automation Platform. It selects the AWX engine.
                  type: object
                  required: [secret]
                  x-kubernetes-validations:
                    - rule: has(self.jobTemplate) != has(self.workflowTemplate)
                      message: needs one of jobTemplate and workflowTemplate
                  properties:
                    secret:
                      description: >-
                        A Secret in the same namespace with AWX's host and credentials. It is read as the service account at each poll, so a
                        token can be rotated while a job runs.
                      type: string
                      minLength: 1
                      maxLength: 253
                    jobTemplate:
                      description: >-
                        A job template: its name, its id in quotes, or name++organization. Set this or workflowTemplate.
                      type: string
                      minLength: 1
                      maxLength: 512
                    workflowTemplate:
                      description: >-
                        A workflow job template, written like jobTemplate. It passes inventory and limit only to the nodes whose templates
                        prompt for them.
                      type: string
                      minLength: 1
                      maxLength: 512
                    organization:
                      description: The organization of the template and the inventory, where a name is not unique.
                      type: string
                      minLength: 1
                      maxLength: 512
                    inventory:
                      description: The name or id of an inventory, in place of the template's. The template must prompt for one.
                      type: string
                      minLength: 1
                      maxLength: 512
                    limit: {description: A pattern of hosts. The template must prompt for one., type: string, minLength: 1, maxLength: 1024}
                podTemplate: &podTemplate
                  description: >-
                    Where the run's pods go and what they may use. For Tekton, nodeSelector and tolerations are added to those in the
                    PipelineRun file, affinity replaces the file's, and resources becomes the computeResources of each pipeline task that
                    has no stepSpecs.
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
                  description: >-
                    How long one attempt may be Running, as a Go duration such as 90m or 1h30m. Without it, a Job has 24 hours. With it, the
                    deadline of a Job, or of a PipelineRun whose file sets none, is at least five minutes later. Tekton's limit of one hour
                    for each task still applies.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations: &duration
                    - rule: self.matches(r'^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+$')
                      message: must be a duration such as 90m or 1h30m
                operators: &operators
                  description: >-
                    Operators that OLM installs side by side, and that must be healthy before the engine starts. With no repository and
                    release, they are the whole Deployment.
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
                      mode:
                        description: >-
                          What the operator watches: all namespaces (all, the default), or only its own (self).
                        type: string
                        enum: [all, self]
                      channel:
                        description: The channel. By default it is the package's default channel, or any with OLM v1.
                        type: string
                        maxLength: 253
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
                      catalogImage:
                        description: >-
                          An image to make a ClusterCatalog of, which is named catalog or else after the package. It selects OLM v1.
                        type: string
                        maxLength: 1000
                      desiredCSV: {description: "One ClusterServiceVersion by name, in place of version.", type: string, maxLength: 253}
                      version:
                        description: >-
                          A version, or a range such as "1.2", 1.2.x, ~1.2.3, ^1.2.3, "!=1.3.0", ">=1.2 <2" or "1.x || 3.x". By default
                          whatever is installed, or else the newest. Under OLM v0, 2.5.0-0 counts as 2.5.0 unless the range has a suffix
                          too.
                        type: string
                        maxLength: 64
                      force:
                        description: >-
                          Allows an upgrade that is not a safe semver step, a change to an installation or a config that no Deployment made,
                          and other CRDs than an installation in another namespace has. It also skips the check of install modes for an
                          older version. With no version, a new Subscription becomes Automatic once it is installed, and follows its channel
                          with no further checks.
                        type: boolean
                      olm: {description: Which OLM installs it. By default v0 where that is served., type: string, enum: [v0, v1]}
                      installerServiceAccount:
                        description: >-
                          The account that OLM v1 installs with, up to v1.10. It must exist in the operator's namespace, with every right
                          that the bundle needs. By default it has the name of the Deployment's account.
                        type: string
                        maxLength: 253
                        x-kubernetes-validations: *dottedName
                      timeout:
                        description: How long it may take to become healthy. By default spec.timeout, else 10m.
                        type: string
                        maxLength: 32
                        x-kubernetes-validations: *duration
                      config:
                        description: >-
                          Changes to the operator's pods. Under OLM v1 this and mode self need the experimental CRD, with the gates
                          DeploymentConfig and SingleOwnNamespaceInstallSupport.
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
                helm: &helm
                  description: A chart to install as a Helm release, in a Job. It selects the Helm engine.
                  type: object
                  x-kubernetes-validations:
                    - rule: has(self.path) != has(self.chart)
                      message: needs one of path and chart
                    - rule: "!has(self.chart) || self.chart.startsWith('oci://') != has(self.repository)"
                      message: needs a repository for a chart's name, and none for an oci:// reference
                    - rule: has(self.chart) || !has(self.version)
                      message: has a version, which needs chart
                    - rule: "(has(self.releaseName) ? self.releaseName : '') == (has(oldSelf.releaseName) ? oldSelf.releaseName : '')"
                      fieldPath: .releaseName
                      message: is immutable; create another Deployment
                    - rule: "(has(self.__namespace__) ? self.__namespace__ : '') == (has(oldSelf.__namespace__) ? oldSelf.__namespace__ : '')"
                      fieldPath: .namespace
                      message: is immutable; create another Deployment
                  properties:
                    path:
                      description: The folder of a chart in the repository, or a packaged chart there. The top of the repository is ".".
                      type: string
                      minLength: 1
                      maxLength: 1024
                      x-kubernetes-validations: *insideRepository
                    chart:
                      description: >-
                        A published chart, in place of path: an oci:// reference, or a name in repository. Its version is release. A Git
                        repository is then needed only for parameters.
                      type: string
                      maxLength: 512
                      x-kubernetes-validations:
                        - rule: self.matches(r'^(oci://\w[\w.:/-]*|\w[\w.-]*)$')
                          message: must be a chart's name or an oci:// reference
                    repository:
                      description: >-
                        The https://, http:// or oci:// URL of the repository that has chart. With path, it names the host of dependencies
                        that gets the username and password of secret.
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations:
                        - rule: self.matches(r'^(https?|oci)://[\w[][\w.:/~%+[\]-]*$')
                          message: must be an https://, http:// or oci:// URL with no user, query or space
                    version:
                      description: The version of chart, where release is a Git revision with the parameters file and not the version too.
                      type: string
                      minLength: 1
                      maxLength: 128
                    releaseName:
                      description: The name of the Helm release. By default it is the Deployment's, shortened if need be. Immutable.
                      type: string
                      maxLength: 53
                      x-kubernetes-validations: *dottedName
                    namespace:
                      description: The namespace of the Helm release, created if need be. By default it is the Deployment's. Immutable.
                      type: string
                      maxLength: 63
                      x-kubernetes-validations: *plainName
                    secret:
                      description: >-
                        A Secret in the same namespace for the chart's host, read as the service account. Its keys are username and password
                        (or token), .dockerconfigjson for any number of hosts, and ca.crt (more roots to trust). Any may be left out.
                      type: string
                      maxLength: 253
                      x-kubernetes-validations: *secretName
                    takeOver:
                      description: >-
                        Lets the Deployment upgrade, and later uninstall, a release that it did not install. The release's values are replaced
                        by the Deployment's. A release that another Deployment has is taken only once that one is deleted.
                      type: boolean
                    image:
                      description: >-
                        An image with sh, Helm 4, kubectl and python3. It needs git too for path or parameters, unless the setting gitImage is
                        set. The default is the setting ansibleRunnerImage.
                      type: string
                      maxLength: 512
                retries: &retries
                  description: >-
                    The number of further attempts after a run that fails. The default is the setting defaultRetries. The waits between them
                    start at 5 s and double up to 5 minutes. A rerun or an upgrade starts the count again.
                  type: integer
                  minimum: 0
                  maximum: 100
                upgradePolicy: &upgradePolicy
                  description: >-
                    Whether release may change, which starts a new attempt. Under Never (the default) the API server refuses the edit. Any
                    allows every change. Semver allows a safe step from status.installedRelease: both are versions such as v1.2.3, and it is
                    no downgrade, no new major version, no new minor version within 0.y and no new patch within 0.0.z.
                  type: string
                  enum: [Never, Semver, Any]
                rollbackOnFailure: &rollbackOnFailure
                  description: >-
                    When a run has failed and its retries are used, return to the last attempt that succeeded. What failed is not tried
                    again until the spec changes, a rerun asks or an update comes. A cancelled or lost run is not rolled back.
                  type: boolean
                updates: &updates
                  description: >-
                    Follow the repository. Each new commit of the branch that release names starts an attempt, unless upgradePolicy is set
                    to Never. With semver, tags are followed instead.
                  type: object
                  properties:
                    interval:
                      description: How often to look, as a Go duration. The default is 5m, and less than 5s counts as 5s.
                      type: string
                      maxLength: 32
                      x-kubernetes-validations: *duration
                    semver:
                      description: >-
                        A range such as 1.x, ^1.2.0 or ">=1.2 <2". After release has run, the highest tag in the range that upgradePolicy
                        allows takes its place. A pre-release counts only if the range names one.
                      type: string
                      minLength: 1
                      maxLength: 64
                rerunOnChange:
                  description: >-
                    Makes an edit to a finished Deployment start a new attempt. Otherwise the edit only sets the condition SpecChanged.
                    Changes to suspend, rerunOnChange, upgradePolicy, rollbackOnFailure, updates and manifests.drift do not count as edits.
                  type: boolean
                suspend:
                  description: >-
                    While it is true, no run and no child starts. A run that is under way goes on, and a rerun or an upgrade waits.
                  type: boolean
                dependsOn: &dependsOn
                  description: >-
                    Deployments in the same namespace that must be Ready before an attempt starts. The wait has no deadline. It does not
                    include their children: name NAME-post-deploy for that.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {description: The Deployment., type: string, minLength: 1, maxLength: 253}
                postDeployment:
                  description: >-
                    What to run after a success, as the child Deployment <name>-post-deploy. The child inherits only upgradePolicy and the
                    parent's results. It needs a repository and a release, or engine, awx or operators; one that names nothing to run counts
                    as absent.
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
                    helm: *helm
                    awx: *awx
                    podTemplate: *podTemplate
                    timeout: *timeout
                    operators: *operators
                    retries: *retries
                    upgradePolicy: *upgradePolicy
                    rollbackOnFailure: *rollbackOnFailure
                    updates: *updates
                    dependsOn: *dependsOn
            status:
              description: What has happened.
              type: object
              # A new Deployment reads as Pending, and as not yet seen, before the operator writes anything.
              default: {phase: Pending, observedGeneration: -1}
              properties:
                phase:
                  description: >-
                    Pending, then Running, then Succeeded or Failed. Each attempt begins at Pending, and a retry goes back there, so Failed
                    is final until you ask for more.
                  type: string
                message: {description: What is happening or has gone wrong., type: string}
                observedGeneration: {description: "The generation that the operator last saw, or -1 before that.", type: integer, format: int64}
                attempt: {description: "The number of the attempt, from 1.", type: integer}
                engine: {description: The engine that runs the attempt., type: string}
                commit: {description: The commit that the release stood for., type: string}
                run:
                  description: >-
                    The kind, name and uid of the Job or PipelineRun, the type and id of an AWX job, or the revision of a rollout.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                pipelineRunName: {description: "The name of the run, for any engine.", type: string}
                startedAt: {description: When the run started., type: string, format: date-time}
                completedAt: {description: When the attempt ended., type: string, format: date-time}
                retryingSince: {description: When the fault began that is being retried., type: string, format: date-time}
                chainedAttempt: {description: The attempt whose children have been created., type: integer}
                progress:
                  description: >-
                    How much is done, such as 7/12. It counts a Pipeline's tasks, a Job's containers, a rollout's healthy objects, an AWX
                    workflow's nodes, or the prerequisite operators. A playbook has no known total, so it gives the tasks that have
                    started, such as "7 tasks". It is written at most every two seconds or so.
                  type: string
                progressedAt: {description: When progress was last written., type: string, format: date-time}
                results:
                  description: >-
                    A Pipeline's results, or what a playbook gave to set_stats without per_host, with secrets removed. Each is a scalar, or
                    a list or map of scalars; null and anything deeper become JSON text. What does not fit in 16 KiB is left out with a
                    warning.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                trigger: {description: "What began an attempt after the first: Retry, Rerun, Upgrade, SpecChanged, Rollback or Update.", type: string}
                release: {description: The release of the attempt., type: string}
                installedRelease: {description: The last release that succeeded. Upgrades are measured from it., type: string}
                specDigest: {description: "The hash of the spec that the attempt was given, apart from release.", type: string}
                retries: {description: How many retries have been used., type: integer}
                notBefore: {description: When the retry may start., type: string, format: date-time}
                deadline: {description: When the run times out., type: string, format: date-time}
                admission: {description: "Queued or Admitted, under a limit on how many run at once.", type: string}
                operators:
                  description: The state of each entry of spec.operators at the last poll.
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
                      warnings:
                        description: What differs from the entry, such as a deprecation or another channel.
                        type: array
                        items: {type: string}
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
                  description: The values of the rerun, cancel and rollback annotations that have been handled. They start and stop nothing more.
                  type: object
                  additionalProperties: {type: array, items: {type: string}}
                earlierSuccess: &success
                  description: The last attempt before this one that succeeded, which a rollback returns to.
                  type: object
                  required: [attempt]
                  properties:
                    attempt: {description: Its number., type: integer}
                    release: {description: Its release., type: string}
                    commit: {description: Its commit., type: string}
                    engine: {description: Its engine., type: string}
                    run: {description: The engine's handle on its run., type: object, x-kubernetes-preserve-unknown-fields: true}
                    specDigest: {description: The hash of its spec., type: string}
                rollback:
                  description: Present while the latest attempt is a rollback, or a retry of one.
                  type: object
                  required: [to]
                  properties:
                    to: *success
                    from:
                      description: What it has gone back from. That is not tried again while the spec asks for it.
                      type: object
                      required: [attempt]
                      properties:
                        attempt: {description: Its number., type: integer}
                        release: {description: Its release., type: string}
                        commit: {description: Its commit., type: string}
                        specDigest: {description: The hash of the spec at the time of the rollback., type: string}
                update:
                  description: The last commit or tag that spec.updates has found and tried.
                  type: object
                  required: [of, release, commit]
                  properties:
                    of: {description: What spec.release was when it was found., type: string}
                    release: {description: The branch or the tag., type: string}
                    commit: {description: Its commit., type: string}
                notifications:
                  description: The last 10 changes of phase that the site's notify hook has failed to take. Each is tried for an hour.
                  type: array
                  items:
                    type: object
                    required: [from, to, at]
                    properties:
                      from: {description: The phase before., type: string}
                      to: {description: The phase after., type: string}
                      at: {description: When it changed., type: string, format: date-time}
                      message: {description: The message at that time., type: string}
                      failureCategory: {description: The kind of cause of a failure., type: string}
                history:
                  description: The last 10 attempts that have ended, oldest first. The run of an older one is deleted.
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
                    - Superseded
                    - Unknown
                diagnostics:
                  description: What failed and why, in up to five entries that stay after the pods have gone.
                  type: array
                  items:
                    type: object
                    required: [component]
                    properties:
                      component:
                        description: Tekton, AnsibleJob, Manifests, AwxJob, OLM, a site's engine, or Operator for this operator itself.
                        type: string
                      taskName: {description: "The pipeline task, the Ansible task, or the phase of a rollout.", type: string}
                      stepName: {description: "The step, the container, the workflow node, or the object of a rollout.", type: string}
                      exitCode: {description: Its exit code., type: integer, format: int32}
                      reason: {description: The cause in one word., type: string}
                      message: {description: The cause in a sentence., type: string}
                      logTail: {description: "The last 50 lines of its log, at most 8 KiB, with secrets removed.", type: string}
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
                  description: |-
                    Ready: the spec as it stands has succeeded, whatever becomes of a child. After an edit that has not run, it is False with the reason SpecChanged or UpgradeRefused, and after a rollback with RolledBack.
                    Progressing: the phase is Pending or Running.
                    Degraded: the phase is Failed.
                    PostDeployment: the child has succeeded. It is Unknown until the child ends or while the parent has an edit that has not run, and False if the child failed, was deleted, refused its upgrade or cannot be created.
                    Removing: the Deployment has been deleted. It is False while the removal is held or forbidden.
                    The others are present only while they are True.
                    Stalled: the phase is Failed, or an edit will not run by itself.
                    Deferred: a rerun or a rollback waits for the run, or suspend holds back an attempt or a child.
                    Restored: it came back from a backup, and has had no attempt since.
                    SpecChanged: the spec is not the one that the finished attempt ran.
                    UpgradeRefused: release is not a step that upgradePolicy allows.
                    UpdateAvailable: spec.updates has found what upgradePolicy does not allow. It is Unknown while the repository cannot be followed.
                    Drifted: objects of the release are missing or changed. It is Unknown while they cannot be read.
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
