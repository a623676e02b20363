-- The real helm, in a pod, under the shipped rights. The cases are one story, in order.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local LICENCE = "licence-7d1f,a=b $(x)"

-- Kills the one child of masked.py, so that the container ends with no notice to Helm.
local KILL_SCRIPT =
  "grep -q masked.py /proc/1/cmdline && kill -KILL $(grep -l '^PPid:.1$' /proc/*/status | cut -d/ -f3)"

local CHART = {
  ["chart/Chart.yaml"] = [[
{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: part, version: 1.0.0, repository: "file://../part"}]}
]],
  ["part/Chart.yaml"] = "{apiVersion: v2, name: part, version: 1.0.0}",
  ["part/templates/part.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: part}}",
  ["values.yaml"] = "\239\187\191web:\r\n  port: 80\r\n  ratio: 0.5\r\n  title: file\r\n",
  ["chart/templates/objects.yaml"] = [[
{{- $old := lookup "v1" "Secret" .Release.Namespace "database" }}
apiVersion: v1
kind: Secret
metadata: {name: database}
data:
  password: {{ $old | dig "data" "password" (randAlphaNum 20 | b64enc) }}
  licence: {{ .Values.web.licence | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {web: {{ omit .Values.web "licence" | toJson | b64enc | quote }}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: {{ .Release.Namespace }}}
spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /none}}
{{- range .Values.extra }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ . }} }}
{{- end }}
]],
  ["chart/templates/hook.yaml"] = [[
{{- if .Values.hook }}
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: "post-install,post-upgrade"}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: true, runAsUser: 1001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: migrate
          image: ]] .. cluster.RUNNER_IMAGE .. [[

          command: [sh, -c, {{ .Values.hook | quote }}]
          envFrom: [{secretRef: {name: database}}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
{{- end }}
]],
}

local function decoded(base64)
  return shell.run({ "base64", "-d" }, { stdin = base64 })
end

needs.describe({ "cluster", "node" }, "a Helm release", function()
  local site, password

  local function get(kind, name)
    return api.get(kind, name, site.namespace)
  end

  local function statuses()
    local found = {}
    for _, record in ipairs(api.list("Secret", site.namespace, "labelSelector=owner=helm")) do
      found[tonumber(record.metadata.labels.version)] = record.metadata.labels.status
    end
    return found
  end

  local function web()
    return json.decode(decoded(get("ConfigMap", "web").data.web))
  end

  local function restart_operator()
    site.operator:kill()
    site:start_operator()
  end

  lazy_setup(function()
    site = Site.start({ shipped_rights = true })
    site:release("shop", CHART)
    api.create("ServiceAccount", "installer", {}, site.namespace)
    api.create("ClusterRoleBinding", site.namespace, {
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
      subjects = { { kind = "ServiceAccount", name = "installer", namespace = site.namespace } },
    })
    api.create("Secret", "licence", { stringData = { key = LICENCE } }, site.namespace)
  end)
  lazy_teardown(function()
    site:stop()
    api.delete("ClusterRoleBinding", site.namespace)
    kubectl.delete("PersistentVolume", site.namespace)
  end)

  it("installs, with its dependency, its hook and its values", function()
    site:deploy("shop", {
      repoName = "shop",
      helm = { path = "chart" },
      serviceAccountName = "installer",
      parameters = "values.yaml",
      values = { web = { title = "{{ 1 }}\u{85}", open = "true", licence = "x" }, hook = "true", extra = { "a", "b" } },
      valuesFrom = { { name = "web.licence", secretKeyRef = { name = "licence", key = "key" } } },
      rerunOnChange = true,
      rollbackOnFailure = true,
    })
    site:run("shop")
    restart_operator()
    site:wait("shop", "Succeeded", nil, 120)
    assert.same({ port = 80, ratio = 0.5, title = "{{ 1 }}\u{85}", open = "true" }, web())
    assert.same({ 1, "part" }, { get("Job", "migrate").status.succeeded, get("ConfigMap", "part").metadata.name })
    local data = get("Secret", "database").data
    assert.equal(LICENCE, decoded(data.licence))
    password = data.password
  end)

  it("recovers from an upgrade whose pod was killed, keeps the password, and prunes what has no mark", function()
    site:edit("shop", { rollbackOnFailure = false, values = { hook = "sleep 600", extra = { "a", "b", "c" } } })
    eventually("the hook of the upgrade", function()
      local hook = get("Job", "migrate")
      return hook and hook.spec.template.spec.containers[1].command[3] == "sleep 600"
    end, 60)
    local pod = Site.pods(site:run("shop"))[1].metadata.name
    kubectl.try({ "exec", "-n", site.namespace, pod, "-c", "helm", "--", "sh", "-c", KILL_SCRIPT })
    site:wait_for_attempt("shop", 2, "Failed")
    assert.same({ "deployed", "pending-upgrade" }, statuses())

    local mark = { metadata = { annotations = { ["argocd.argoproj.io/sync-options"] = "Prune=false" } } }
    api.patch("ConfigMap", "b", mark, site.namespace)
    site:edit("shop", { values = { hook = json.null, extra = json.null, web = { title = "two" } } })
    site:wait_for_attempt("shop", 3, "Succeeded")
    assert.same({ "superseded", "failed", "deployed" }, statuses())
    assert.same({ "two", password }, { web().title, get("Secret", "database").data.password })
    assert.same(
      { false, true, false },
      { get("ConfigMap", "a") ~= nil, get("ConfigMap", "b") ~= nil, get("ConfigMap", "c") ~= nil }
    )
  end)

  it("names the hook that fails, with its log and no secret, and rolls back", function()
    local hook = 'echo "no table for $password and $licence"; exit 3'
    site:edit("shop", { rollbackOnFailure = true, values = { hook = hook, web = { title = "three" } } })
    site:wait_for_attempt("shop", 5, "Running")
    restart_operator()
    local failed = site:wait_for_attempt("shop", 5, "Succeeded").history[4]
    local diagnostic = failed.diagnostics[1]
    assert.equal("RolloutFailed", failed.failureCategory)
    assert.matches("The hook Job %S+/migrate: container migrate .* exited with code 3", diagnostic.message)
    assert.matches("no table for <redacted> and <redacted>", diagnostic.logTail, 1, true)
    assert.same({ "two", "deployed" }, { web().title, statuses()[5] })
    local shown = kubectl.run({ "get", "deployer,jobs,pods,configmaps,events", "-n", site.namespace, "-o", "json" })
    local logs = { "logs", "-n", site.namespace, "--all-containers", "--tail=-1", "-l", "techzone.ibm.com/deployment" }
    assert.not_matches("licence-7d1f", shown .. kubectl.run(logs) .. site:log(), 1, true)
  end)

  it("is uninstalled with its Deployment, but for its volume and what has a mark", function()
    local mark = { metadata = { annotations = { ["techzone.ibm.com/removal"] = "Keep" } } }
    api.patch("Secret", "database", mark, site.namespace)
    api.delete("Deployment", "shop", site.namespace)
    site:wait_for_reason("shop", "Removing", "Waiting")
    restart_operator()
    site:delete("shop")
    assert.same({ {} }, { statuses(), get("ConfigMap", "web"), get("ConfigMap", "part") })
    assert.equal(password, get("Secret", "database").data.password)
    assert.is_nil(kubectl.get("PersistentVolume", site.namespace).metadata.deletionTimestamp)
  end)
end)
