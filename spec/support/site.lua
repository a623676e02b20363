---A site: the CRDs, a Git host, IBM Cloud, the operator with its settings, and a namespace for Deployments.
local Git = require("spec.support.standins.git")
local Ibm = require("spec.support.standins.ibm")
local Operator = require("spec.support.operator")
local Relay = require("spec.support.standins.relay")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local crds = require("spec.support.crds")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local rights = require("spec.support.rights")
local tables = require("scripts.lib.tables")

---@class spec.SiteOptions
---@field settings? table<string, string|false> changes to the working defaults; false leaves a key out
---@field operator? spec.OperatorOptions|false false starts none
---@field crds? string[] besides ours; default: "tekton" and "openshift"
---@field shipped_rights? boolean the operator has only the rights in deploy/, and no relay
---@field relay? boolean put the relay between the operator and the API server

---@class spec.Site
---@field namespace string for Deployments; it enforces `restricted` and is in pipelineNamespaces
---@field operator_namespace string
---@field git spec.GitHost
---@field ibm spec.Ibm
---@field relay? spec.Relay
---@field app spec.Repository `app`, whose tag v1 has FILES
---@field operator spec.Operator the latest one
---@field private operators spec.Operator[]
---@field private operator_options spec.OperatorOptions
---@field private namespaces string[]
local Site = {
  API_KEY = "site-api-key-5f1c",
  GIT_TOKEN = "site-git-token-9d2e",
  SECRET_ID = "11111111-1111-1111-1111-111111111111",
  SETTINGS = "itz-deployer-config",
  ---A podTemplate that no node fits, so that a Job waits for `finish`.
  UNSCHEDULED = { nodeSelector = { ["spec.example.test/node"] = "none" } },
  FILES = {
    ["pipeline.yaml"] = [[
apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: install}
spec:
  tasks:
    - name: say
      taskSpec:
        steps: [{name: say, image: localhost/none, script: echo hello}]
]],
    ["pipelinerun.yaml"] = [[
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {generateName: install-}
spec:
  pipelineRef: {name: install}
]],
    ["playbook.yml"] = [[
- hosts: localhost
  gather_facts: false
  tasks:
    - debug: {msg: hello}
]],
  },
}
Site.__index = Site

---A merge in which false leaves a key out.
local function with(...)
  local merged = tables.merge(...)
  for key, value in pairs(merged) do
    merged[key] = value or nil
  end
  return merged
end

local function new_namespace(prefix, labels)
  local name = ("%s-%06x"):format(prefix, math.random(0, 0xffffff))
  api.create("Namespace", name, { metadata = { labels = json.object(labels) } })
  return name
end

---@param options? spec.SiteOptions
---@return spec.Site
function Site.start(options)
  options = options or {}
  local self = setmetatable({ operators = {}, namespaces = {}, operator_options = options.operator or {} }, Site)
  crds.install("deploy/crds", table.unpack(options.crds or { "tekton", "openshift" }))
  self.git = Git.start({ token = Site.GIT_TOKEN })
  self.ibm = Ibm.start({ api_key = Site.API_KEY, secrets = { [Site.SECRET_ID] = Site.GIT_TOKEN } })
  self.relay = options.relay and Relay.start() or nil
  self.app = self:release("app", Site.FILES)
  self.operator_namespace = new_namespace("operator")
  self.namespace = self:add_namespace("tenant")

  api.delete("Secret", "ibm-secret", "kube-system")
  api.create("Secret", "ibm-secret", { stringData = { apiKey = Site.API_KEY } }, "kube-system")
  local settings = with({
    gitBaseURL = self.git.url,
    iamURL = self.ibm.url,
    secretsManagerURL = self.ibm.url,
    secretsManagerSecretID = Site.SECRET_ID,
    caBundle = files.read(self.git.ca_file),
    ansibleRunnerImage = cluster.RUNNER_IMAGE,
    pipelineNamespaces = self.namespace,
    credentialNamespaces = "*",
  }, options.settings)
  api.create("ConfigMap", Site.SETTINGS, { data = settings }, self.operator_namespace)
  if options.shipped_rights then
    local kubeconfig = cluster.kubeconfig({ user = { token = rights.token(self.operator_namespace) } })
    self.operator_options = with(self.operator_options, { kubeconfig = kubeconfig })
  end
  if options.operator ~= false then
    self:start_operator()
  end
  return self
end

---@param options? spec.OperatorOptions changes to those that the site was started with
---@return spec.Operator
function Site:start_operator(options)
  local defaults = { namespace = self.operator_namespace, kubeconfig = self.relay and self.relay:kubeconfig() }
  self.operator = Operator.start(with(defaults, self.operator_options, options))
  table.insert(self.operators, self.operator)
  return self.operator
end

---Edits the settings. A running operator sees that a moment later.
---@param changes table<string, string|false> false removes a key
function Site:configure(changes)
  local data = json.object()
  for key, value in pairs(changes) do
    data[key] = value or json.null
  end
  api.patch("ConfigMap", Site.SETTINGS, { data = data }, self.operator_namespace)
end

---A new namespace that enforces `restricted`, and whose Deployments `clean` removes.
---@param prefix string
---@return string name
function Site:add_namespace(prefix)
  local name = new_namespace(prefix, { ["pod-security.kubernetes.io/enforce"] = "restricted" })
  table.insert(self.namespaces, name)
  return name
end

---The same site, with another namespace for its calls.
---@param namespace string
---@return spec.Site
function Site:within(namespace)
  if not tables.index_of(self.namespaces, namespace) then
    table.insert(self.namespaces, namespace)
  end
  return setmetatable({ namespace = namespace }, { __index = self, __newindex = self })
end

---A new repository with the tag v1.
---@param name string
---@param contents spec.Changes
---@return spec.Repository
function Site:release(name, contents)
  local repository = self.git:repository(name, contents)
  repository:tag("v1")
  return repository
end

---@param name string
---@param spec? table changes to `{ repoName = "app", release = "v1" }`; false leaves a field out
---@param metadata? table
---@return table deployment
function Site:deploy(name, spec, metadata)
  spec = json.object(with({ repoName = "app", release = "v1" }, spec))
  return api.create("Deployment", name, { metadata = metadata, spec = spec }, self.namespace)
end

---@param name string
---@return table? deployment
function Site:get(name)
  return api.get("Deployment", name, self.namespace)
end

---@param name string
---@param spec table a merge patch
---@return table deployment
function Site:edit(name, spec)
  return api.patch("Deployment", name, { spec = spec }, self.namespace)
end

---@param name string
---@param request "rerun"|"cancel"
---@param value any `json.null` removes the annotation
function Site:ask(name, request, value)
  local annotations = { ["techzone.ibm.com/" .. request] = value }
  api.patch("Deployment", name, { metadata = { annotations = annotations } }, self.namespace)
end

local function describe(self, deployment)
  local log = self.operator and self.operator:log():sub(-3000) or ""
  local status = deployment and deployment.status or {}
  local summary = ("%s: %s %s"):format(status.phase, status.message, json.encode(status.diagnostics or {}))
  return ("%s\nThe operator's log ends:\n%s"):format(summary, log)
end

---@param name string
---@param what string for the failure's message
---@param check fun(status: table, deployment: table): any
---@param timeout? number default 60
---@return table status
---@return table deployment
function Site:wait_until(name, what, check, timeout)
  local deployment = eventually(("%s: %s"):format(name, what), function()
    local current = self:get(name)
    return current and check(current.status, current) and current, describe(self, current)
  end, timeout or 60)
  return deployment.status, deployment
end

---Waits for the operator to write a phase. It raises at once if the Deployment ends in another.
---@param name string
---@param phase string
---@param words? string plain text that the message must come to hold
---@param timeout? number default 60
---@return table status
---@return table deployment
function Site:wait(name, phase, words, timeout)
  local function is_reached(status)
    return status.phase == phase and status.message ~= nil and status.message:find(words or "", 1, true)
  end
  local what = phase .. (words and (" with %q"):format(words) or "")
  local status, deployment = self:wait_until(name, what, function(status)
    return is_reached(status) or status.phase == "Failed" or (status.phase == "Succeeded" and phase ~= "Succeeded")
  end, timeout)
  if not is_reached(status) then
    error(("%s should be %s, and is %s"):format(name, what, describe(self, deployment)), 2)
  end
  return status, deployment
end

---Waits until that attempt is in that phase, whatever comes before.
---@param name string
---@param attempt integer
---@param phase string
---@return table status
---@return table deployment
function Site:wait_for_attempt(name, attempt, phase)
  return self:wait_until(name, ("attempt %d to be %s"):format(attempt, phase), function(status)
    return status.attempt == attempt and status.phase == phase
  end)
end

---Waits until a condition has that reason.
---@param name string
---@param condition string its type
---@param reason string
---@return table status
---@return table deployment
function Site:wait_for_reason(name, condition, reason)
  return self:wait_until(name, ("%s for the reason %s"):format(condition, reason), function(status)
    return Site.condition(status, condition).reason == reason
  end)
end

---The status's condition of that type.
---@param status table
---@param name string
---@return table?
function Site.condition(status, name)
  return (tables.find(status.conditions, "type", name))
end

---Waits until the Deployment is Running and its PipelineRun or Job is released.
---@param name string
---@return table run
function Site:run(name)
  local handle = self:wait(name, "Running").run
  return eventually(("%s %s to be released"):format(handle.kind, handle.name), function()
    local run = assert(api.get(handle.kind, handle.name, self.namespace))
    return not run.spec.suspend and run.spec.status ~= "PipelineRunPending" and run
  end)
end

---@param job table
---@return table[] pods
function Site.pods(job)
  local selector = "labelSelector=batch.kubernetes.io/controller-uid=" .. job.metadata.uid
  return api.list("Pod", job.metadata.namespace, selector)
end

---Ends the run as Tekton would, or as a node would end the pod of an UNSCHEDULED Job.
---@param name string
---@param outcome? "Succeeded"|"Failed" default Succeeded
---@return table run
function Site:finish(name, outcome)
  outcome = outcome or "Succeeded"
  local run = self:run(name)
  if run.kind == "Job" then
    local pod = eventually("the pod of " .. run.metadata.name, function()
      return Site.pods(run)[1]
    end)
    api.patch_status("Pod", pod.metadata.name, { phase = outcome }, self.namespace)
  else
    local condition = { type = "Succeeded", status = outcome == "Succeeded" and "True" or "False", reason = outcome }
    api.patch_status("PipelineRun", run.metadata.name, { conditions = { condition } }, self.namespace)
  end
  return run
end

---The objects of a kind that a Deployment of that name owns.
---@param name string
---@param kind string
---@return table[]
function Site:owned(name, kind)
  local owned = {}
  for _, object in ipairs(api.list(kind, self.namespace)) do
    local owner = (object.metadata.ownerReferences or {})[1]
    owned[#owned + 1] = owner and owner.kind == "Deployment" and owner.name == name and object or nil
  end
  return owned
end

---@param name string
---@return table[] events
function Site:events(name)
  return api.list("Event", self.namespace, "fieldSelector=involvedObject.kind=Deployment,involvedObject.name=" .. name)
end

---Waits for an Event.
---@param name string
---@param reason string
---@return table event
function Site:event(name, reason)
  return eventually(("an Event %s about %s"):format(reason, name), function()
    local seen = {}
    for index, event in ipairs(self:events(name)) do
      if event.reason == reason then
        return event
      end
      seen[index] = event.reason
    end
    return nil, table.concat(seen, ", ")
  end)
end

---Deletes a Deployment, and waits until it is gone.
---@param name string
function Site:delete(name)
  api.delete("Deployment", name, self.namespace)
  eventually(name .. " to go", function()
    local deployment = self:get(name)
    return not deployment, describe(self, deployment)
  end)
end

---Lets a service account of the namespace get the Secrets and ConfigMaps there.
---@param account string
function Site:allow_reading(account)
  local name, rule = account .. "-reads", { apiGroups = { "" }, resources = { "secrets", "configmaps" } }
  rule.verbs = { "get" }
  api.create("Role", name, { rules = { rule } }, self.namespace)
  api.create("RoleBinding", name, {
    roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "Role", name = name },
    subjects = { { kind = "ServiceAccount", name = account, namespace = self.namespace } },
  }, self.namespace)
end

---Clears the faults and removes the Deployments. Their finalizers need an operator, so it starts one if none runs.
function Site:clean()
  for _, standin in ipairs({ self.git, self.ibm, self.relay }) do
    standin:clear_faults()
  end
  eventually("the Deployments to go", function()
    local by_namespace, left = {}, nil
    for _, deployment in ipairs(api.list("Deployment")) do
      by_namespace[deployment.metadata.namespace] = deployment
    end
    for _, namespace in ipairs(self.namespaces) do
      if by_namespace[namespace] then
        left = by_namespace[namespace]
        api.delete("Deployment", nil, namespace)
      end
    end
    if left and not (self.operator and self.operator:is_running()) then
      self:start_operator()
    end
    return not left, describe(self, left)
  end, 60)
end

---What all of the site's operators have logged.
---@return string
function Site:log()
  local logs = {}
  for index, operator in ipairs(self.operators) do
    logs[index] = operator:log()
  end
  return table.concat(logs)
end

---Cleans, and stops everything. It raises if an operator crashed, or logged a credential or a Lua error.
---@param options? { lua_errors: boolean } true if the spec caused some on purpose
function Site:stop(options)
  local cleaned, problem = pcall(self.clean, self)
  for _, operator in ipairs(self.operators) do
    if not operator.ended then
      operator:stop()
    end
  end
  for _, standin in ipairs({ self.git, self.ibm, self.relay }) do
    standin:stop()
  end
  for _, namespace in ipairs(self.namespaces) do -- or the next site's operator would have to
    api.delete("Secret", "github-ibm-pat", namespace)
    api.delete("Pipeline", "itz-deployer-smoke-test", namespace)
  end
  assert(cleaned, problem)
  local log, unwanted = self:log(), { Site.API_KEY, Site.GIT_TOKEN }
  unwanted[3] = not (options and options.lua_errors) and "stack traceback" or nil
  for _, words in ipairs(unwanted) do
    local at = log:find(words, 1, true)
    assert(not at, at and ("the operator logged %q:\n%s"):format(words, log:sub(math.max(at - 500, 1), at + 1500)))
  end
end

return Site
