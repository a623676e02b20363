---The three releases of a story. In every form a release has the ConfigMap `settings`, a ConfigMap that no other
---release has, the Secret `login`, and a hook. The hook is the attempt's run, which the soak ends as planned.
local Site = require("spec.support.site")
local content = require("spec.soak.content")
local merge = require("scripts.lib.tables").merge

local releases = { TAGS = { "v1", "v2", "v3" } }

local OBJECTS = [[
apiVersion: v1
kind: ConfigMap
metadata: {name: "<prefix>settings", labels: {<of>}}
data: {release: <tag>}
---
apiVersion: v1
kind: Secret
metadata: {name: "<prefix>login", labels: {<of>}}
stringData: {password: "<password>"}
]]

local ONLY_AND_HOOK = [[
apiVersion: v1
kind: ConfigMap
metadata: {name: "<prefix>only-<tag>", labels: {<of>}}
data: {release: <tag>}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: "<prefix>migrate"
  labels: {<of>}
  annotations: {<of>, <hook>}
]] .. content.JOB_SPEC

local OVERLAY = [[
resources: [../base]
namePrefix: "${name}-"
generatorOptions: {labels: {<of>}}
configMapGenerator: [{name: settings, literals: [release=<tag>]}]
secretGenerator: [{name: login, literals: ["password=${password}"]}]
]]

local PLAIN = {
  prefix = "${name}-",
  of = content.OF .. ': "${name}"',
  password = "${password}",
  hook = "argocd.argoproj.io/hook: PostSync",
}

local CHART = {
  prefix = "{{ .Release.Name }}-",
  of = content.OF .. ': "{{ .Release.Name }}"',
  password = "{{ .Values.password }}",
  hook = 'helm.sh/hook: "post-install,post-upgrade,post-rollback", '
    .. 'helm.sh/hook-delete-policy: "hook-succeeded,hook-failed"',
}

---@return table<string, string> contents by path
function releases.files(tag)
  local function fill(template, ...)
    return (template:gsub("<(%l+)>", merge({ tag = tag }, ...)))
  end
  local all = OBJECTS .. "---\n" .. ONLY_AND_HOOK
  return merge(Site.FILES, {
    ["k8s/all.yaml"] = fill(all, PLAIN),
    ["chart/Chart.yaml"] = "{apiVersion: v2, name: shop, version: 1.0.0}",
    ["chart/templates/all.yaml"] = fill(all, CHART),
    ["base/kustomization.yaml"] = "resources: [all.yaml]",
    ["base/all.yaml"] = fill(ONLY_AND_HOOK, PLAIN, { prefix = "" }),
    ["overlay/kustomization.yaml"] = fill(OVERLAY, PLAIN),
  })
end

---@param host spec.GitHost
---@return { url: string, commits: table<string, string> } repository with the commit of each tag
function releases.publish(host)
  local repository, commits = host:repository("shop"), {}
  for _, tag in ipairs(releases.TAGS) do
    commits[tag] = repository:commit(releases.files(tag))
    repository:tag(tag)
  end
  return { url = repository.url, commits = commits }
end

---What `application.describe` has to say of a release that is installed.
function releases.planned(tag)
  return ("ConfigMap only-%s of %s, ConfigMap settings of %s, Secret login with the password"):format(tag, tag, tag)
end

return releases
