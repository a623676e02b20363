---What the soak deploys with each engine. Every run carries the name of its Deployment.
local Site = require("spec.support.site")
local tables = require("scripts.lib.tables")

local content = {
  ENGINES = { "tekton", "ansible", "manifests", "awx" },
  PASSWORD = "soak-password-6b1f",
  OF = "spec.example.test/of",
  DEPLOYMENT_LABEL = "techzone.ibm.com/deployment",
  RUNS_PODS = tables.set("helm kustomize"),
  APPLIES_OBJECTS = tables.set("manifests helm kustomize"),
  FAILURE_OF = {
    tekton = "StepFailed",
    ansible = "JobFailed",
    manifests = "RolloutFailed",
    awx = "JobFailed",
    helm = "RolloutFailed",
    kustomize = "RolloutFailed",
  },
}

-- No node fits its pod, so the soak decides how it ends.
content.JOB_SPEC = [[
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {spec.example.test/node: none}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: migrate
          image: localhost/none
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
]]

-- The Job is the attempt's run: the rollout waits for it, and a retry makes it again.
content.FILES = {
  ["k8s/all.yaml"] = [[
apiVersion: v1
kind: Secret
metadata: {name: "${name}"}
stringData: {password: "${password}"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ${name}
  annotations: {spec.example.test/of: "${name}"}
]] .. content.JOB_SPEC,
}

local FIELDS = {
  tekton = {},
  ansible = { ansible = { ansiblePlaybook = "playbook.yml" }, podTemplate = Site.UNSCHEDULED },
  manifests = { manifests = { path = "k8s" } },
  awx = { awx = { secret = "awx", jobTemplate = "install" } },
  helm = { helm = { path = "chart" } },
  kustomize = { manifests = { path = "overlay" } },
}

---The release is a branch, so that every start has to ask the Git host.
function content.spec(engine, name, repository)
  local spec = { repoName = repository or "app", release = "main", values = { name = name } }
  spec.valuesFrom = { { name = "password", secretKeyRef = { name = "db", key = "password" } } }
  return tables.merge(spec, FIELDS[engine])
end

return content
