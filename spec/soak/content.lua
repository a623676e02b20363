---What the soak deploys with each engine. Every run carries the name of its Deployment.
local Site = require("spec.support.site")
local merge = require("scripts.lib.tables").merge

local content = {
  ENGINES = { "tekton", "ansible", "manifests", "awx" },
  PASSWORD = "soak-password-6b1f",
  OF = "spec.example.test/of",
}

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
]],
}

local FIELDS = {
  tekton = {},
  ansible = { ansible = { ansiblePlaybook = "playbook.yml" }, podTemplate = Site.UNSCHEDULED },
  manifests = { manifests = { path = "k8s" } },
  awx = { awx = { secret = "awx", jobTemplate = "install" } },
}

---The release is a branch, so that every start has to ask the Git host.
function content.spec(engine, name, repository)
  local spec = { repoName = repository or "app", release = "main", values = { name = name } }
  spec.valuesFrom = { { name = "password", secretKeyRef = { name = "db", key = "password" } } }
  return merge(spec, FIELDS[engine])
end

return content
