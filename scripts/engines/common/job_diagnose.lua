-- Why a Job failed: its pod was disrupted, never started, or had a container fail.
local Output = require("engines.common.output")
local checkout = require("engines.common.checkout")
local conditions = require("lib.conditions")
local job_disruption = require("engines.common.job_disruption")
local job_progress = require("engines.common.job_progress")
local pods = require("engines.common.pods")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local need = step.need

local job_diagnose = {}

-- The stages that checkout.sh leaves in the termination message, each followed by the path that it was working on.
local CHECKOUT_STAGES = {
  submodule = {
    message = "The pod could not check out the submodule %s.",
    hint = "Check that its commit was pushed, and that pods can reach its host.",
    category = "CloneError",
  },
  ["submodule-url"] = {
    message = "The submodule %s has no URL in .gitmodules.",
    hint = "Add it with `git submodule add`, or remove it with `git rm --cached`.",
    category = "ConfigError",
  },
  lfs = {
    message = "The pod could not fetch %s from Git LFS.",
    hint = "Check that the file was pushed, and that pods can reach the LFS server and its storage.",
    category = "CloneError",
  },
  ["lfs-url"] = {
    message = "%s is on a Git LFS server that may not be used.",
    hint = "Correct the URL in .lfsconfig, or ask the cluster's administrator to add its host to gitHosts.",
    category = "ConfigError",
  },
  ["no-git-lfs"] = {
    message = "%s is in Git LFS, and the image has no git-lfs.",
    hint = "Add git-lfs to the runner's image, or to the one in the setting gitImage.",
    category = "ConfigError",
  },
}
local CLONE = {
  message = "The pod could not check out the commit.",
  hint = "Check that pods can reach the Git host, and that the image has git and sh.",
  category = "CloneError",
}

---@param found Object[]
---@return Object? pod
---@return table? container the status of the one that failed, else of the one at work
local function culprit(found)
  for _, pod in ipairs(found) do
    for _, container in ipairs(pods.containers(pod)) do
      if
        tables.dig(container, "state", "running")
        or (tables.dig(container, "state", "terminated", "exitCode") or 0) ~= 0
      then
        return pod, container
      end
    end
  end
  return found[1]
end

---@param diagnosis Observation edited in place
---@param diagnostic Diagnostic edited in place
---@param report string the checkout's termination message
local function explain_checkout(diagnosis, diagnostic, report)
  local name, path = report:match("^(%a[%a-]*) ?(.*)$")
  local stage, log = CHECKOUT_STAGES[name] or CLONE, diagnostic.logTail or ""
  diagnosis.category, diagnostic.remediationHint = stage.category, stage.hint
  diagnostic.message = stage.message:format(text.head(text.trim(path or ""), 200))
  if log:find("Authentication failed", 1, true) or log:find("could not read Username", 1, true) then
    diagnosis.category = "CredentialError"
    diagnostic.remediationHint = stage == CLONE
        and "Check that the token is still valid: that of spec.gitSecret, or the site's in pipelineNamespaces."
      or "Check that the token may read it. Only the server of the Deployment's repository gets the token."
  end
end

---An engine may have a container of its own by the same name, and then explains it by itself.
---@param run Object
---@param name string? a container's
---@return boolean
local function is_shared_checkout(run, name)
  local container = tables.find(run.spec.template.spec.initContainers, "name", name)
  return name == checkout.CONTAINER and tables.dig(container, "command", 2) == "/deployer/clone.sh"
end

---@param engine JobEngine
---@param rt Runtime
---@param attempt Attempt
---@param run Object
---@return Observation
function job_diagnose.run(engine, rt, attempt, run)
  local pod, container = culprit(need(job_progress.list_pods(rt, run)))
  local output = Output.of(rt, run, run.spec.template.spec.serviceAccountName or "default")
  local pod_name, step_name = tables.dig(pod, "metadata", "name"), container and container.name
  local disruption = not attempt.stopping and job_disruption.explain(rt, run, pod)
  local diagnostic = { component = engine.component, stepName = step_name }
  if not (disruption and disruption.reason == job_disruption.LOST) then -- a request to a lost node would hang
    diagnostic.logTail = output:log_tail(pod_name, step_name)
  end
  if disruption then
    return { message = disruption.message, diagnostics = { tables.merge(diagnostic, disruption) } }
  end

  local diagnosis, ended = { diagnostics = { diagnostic } }, tables.dig(container, "state", "terminated")
  if not ended then
    local failed = attempt:cause_of_stop() or conditions.find(run, "Failed") or {}
    local hint = "Its pod was stopped or never started: see `kubectl describe job %s`."
    diagnostic.reason = tables.dig(pod, "status", "reason") or failed.reason
    diagnostic.message = tables.dig(pod, "status", "message") or failed.message
    diagnostic.remediationHint = hint:format(run.metadata.name)
    return diagnosis
  end

  diagnostic.exitCode, diagnostic.reason = ended.exitCode, ended.reason
  diagnostic.message = ("Container %s exited with code %d."):format(step_name, ended.exitCode)
  diagnostic.remediationHint = ("Read `kubectl logs %s -c %s`."):format(pod_name, step_name)
  local explain = is_shared_checkout(run, step_name) and explain_checkout or engine.explain
  if ended.reason == "OOMKilled" then
    diagnostic.remediationHint = "It ran out of memory: raise spec.podTemplate.resources.limits.memory."
  elseif explain then
    explain(diagnosis, diagnostic, output:scrub(ended.message or ""))
  end
  diagnosis.message = diagnostic.message
  return diagnosis
end

return job_diagnose
