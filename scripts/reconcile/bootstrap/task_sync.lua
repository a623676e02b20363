-- What the settings say about the shared Tasks: who applies them, from where, and to where.
local git_url = require("lib.git_url")
local objects = require("reconcile.bootstrap.objects")
local parts = require("reconcile.bootstrap.parts")
local run_access = require("services.run_access")
local settings = require("services.settings")
local text = require("lib.text")

local task_sync = {}

task_sync.BRANCH = "main"
task_sync.FOLDER = "tasks"
task_sync.ARGO_NAMESPACE = "openshift-gitops"
task_sync.WAITING = "WaitingForTask"

-- What is referred to comes before what refers to it.
task_sync.KINDS = {
  { apiVersion = "tekton.dev/v1beta1", kind = "StepAction" },
  { apiVersion = "tekton.dev/v1", kind = "Task" },
  { apiVersion = "tekton.dev/v1", kind = "Pipeline" },
}

---@type Watch
task_sync.APPLICATION = {
  apiVersion = "argoproj.io/v1alpha1",
  kind = "Application",
  optional = true,
  namespace = task_sync.ARGO_NAMESPACE,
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
  wake = "all",
}

---@param rt Runtime
---@return Object? application
---@return Failure? failure none if it is absent, or hidden from the operator
function task_sync.application(rt)
  local application, failure = rt.kube.cached(task_sync.APPLICATION --[[@as ObjectRef]])
  return application, objects.unless_unused(failure)
end

---@param rt Runtime
---@param current Settings
---@return "argocd"|"direct"|"off"|nil mode
---@return Failure? failure
function task_sync.mode(rt, current)
  local is_wanted = current.taskSync or text.given(text.trim(current.raw.argoCDRepoURL or ""))
  local problem = settings.access_problem(current, "argoCDRepoURL", "taskSync", "taskWait")
  if current.taskSync == "off" or not is_wanted then
    return "off"
  elseif problem or not current.argoCDRepoURL then
    return nil, parts.bad_settings(rt, problem or "taskSync needs argoCDRepoURL")
  elseif current.taskSync then
    return current.taskSync
  end
  local application, failure = task_sync.application(rt)
  if failure then
    return nil, failure
  end
  return application and "argocd" or "direct"
end

---The token is for the server of gitBaseURL, and no other gets to see it.
---@param current Settings
---@return boolean
function task_sync.may_send_token(current)
  local base, tasks = git_url.split(current.gitBaseURL or ""), git_url.split(assert(current.argoCDRepoURL))
  return base ~= nil and tasks ~= nil and base.server == tasks.server
end

---The one namespace that the Application fills.
---@param current Settings
---@return string
function task_sync.destination(current)
  for _, name in ipairs(run_access.covers(current, "default") and {} or current.pipelineNamespaces) do
    if not name:find("[*?]") then
      return name
    end
  end
  return "default"
end

return task_sync
