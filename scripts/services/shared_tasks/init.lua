-- The shared Tasks are Tekton objects in a repository of the site's, which any Pipeline may refer to. The mode says who
-- applies them: Argo CD (`argocd`), the operator (`direct`) or nobody (`off`).
--
-- This file reads the settings: the mode, the source and the destination. catalog.lua reads the repository.
local failures = require("lib.failures")
local git_url = require("lib.git_url")
local labels = require("services.bootstrap_labels")
local run_access = require("services.run_access")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local shared_tasks = {
  COMPONENT = "tasks",
  BRANCH = "main",
  FOLDER = "tasks",
  ARGO_NAMESPACE = "openshift-gitops",
  WAITING = "WaitingForTask",
}

shared_tasks.SELECTOR = labels.selector(shared_tasks.COMPONENT)

-- In the order of writing: each kind may refer to those before it.
shared_tasks.KINDS = {
  { apiVersion = "tekton.dev/v1beta1", kind = "StepAction" },
  { apiVersion = "tekton.dev/v1", kind = "Task" },
  { apiVersion = "tekton.dev/v1", kind = "Pipeline" },
}

---The copies that the operator has applied.
---@type Watch[]
shared_tasks.WATCHES = {}
for index, kind in ipairs(shared_tasks.KINDS) do
  shared_tasks.WATCHES[index] = tables.merge(kind, { labelSelector = shared_tasks.SELECTOR, keep = {} })
end

---@type Watch
shared_tasks.APPLICATION = {
  apiVersion = "argoproj.io/v1alpha1",
  kind = "Application",
  optional = true,
  namespace = shared_tasks.ARGO_NAMESPACE,
  name = "deployer-tekton-tasks",
  keep = {
    "spec",
    "status.conditions",
    "status.health.status",
    "status.operationState.message",
    "status.operationState.phase",
    "status.resources",
    "status.sync.comparedTo.destination.namespace",
    "status.sync.status",
  },
}

---@param rt Runtime
---@param options? { wake: boolean? }
---@return Object? application
---@return Failure? failure none if the Application is absent, or the operator may not read it
function shared_tasks.application(rt, options)
  local application, failure = rt.kube.cached(shared_tasks.APPLICATION --[[@as ObjectRef]], options)
  return application, failure and failure.kind ~= "Forbidden" and failures.unless_absent(failure) or nil
end

---Without `taskSync`, Argo CD keeps the job if its Application exists.
---@param rt Runtime
---@param current Settings
---@return "argocd"|"direct"|"off"
local function mode(rt, current)
  if current.taskSync == "off" or not (current.taskSync or text.given(text.trim(current.raw.argoCDRepoURL or ""))) then
    return "off"
  end
  local problem = settings.access_problem(current, "argoCDRepoURL", "taskSync", "taskWait")
  if problem or not current.argoCDRepoURL then
    step.fail(tables.merge(settings.fault(rt, problem or "taskSync needs argoCDRepoURL"), { retryable = false }))
  end
  return current.taskSync or (step.need(shared_tasks.application(rt)) and "argocd" or "direct")
end

---@type fun(rt: Runtime, current: Settings): string?, Failure?
shared_tasks.mode = step.public(mode)

---The site's token goes to the server of gitBaseURL and to no other.
---@param current Settings
---@return boolean
function shared_tasks.may_send_token(current)
  local base, tasks = git_url.split(current.gitBaseURL or ""), git_url.split(assert(current.argoCDRepoURL))
  return base ~= nil and tasks ~= nil and base.server == tasks.server
end

---The one namespace that Argo CD applies them to.
---@param current Settings
---@return string
function shared_tasks.destination(current)
  for _, name in ipairs(run_access.covers(current, "default") and {} or current.pipelineNamespaces) do
    if not name:find("[*?]") then
      return name
    end
  end
  return "default"
end

return shared_tasks
