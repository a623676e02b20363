-- How far a PipelineRun has got, and what it has handed back.
local Output = require("engines.common.output")
local conditions = require("lib.conditions")
local names = require("lib.names")
local pods = require("engines.common.pods")
local snapshots = require("services.snapshots")
local tables = require("lib.tables")

local progress = {}

---@type Watch[]
progress.watches = {
  pods.watch,
  {
    apiVersion = "tekton.dev/v1",
    kind = "TaskRun",
    labelSelector = names.DEPLOYMENT_LABEL,
    keep = { "status.conditions", "status.podName" },
    wake = pods.wake_deployment,
  },
}

-- A TaskRun's reasons for having no pod, or one that will not start.
local HINDRANCES = tables.set("CreateContainerConfigError ExceededNodeResources ExceededResourceQuota PullImageFailed")

---@param run Object
---@return string
function progress.account(run)
  return tables.dig(run, "spec", "taskRunTemplate", "serviceAccountName") or "default"
end

---Tekton's own count. The other source, the Pipeline's copy in status, is too large to cache.
---@param run Object
---@return string?
function progress.count(run)
  local message = tables.dig(conditions.find(run, "Succeeded"), "message") or ""
  local completed = tonumber(message:match("^Tasks Completed: (%d+)"))
  local done = completed and completed + (tonumber(message:match("Skipped: (%d+)")) or 0)
  return done and ("%d/%d"):format(done, done + (tonumber(message:match("Incomplete: (%d+)")) or 0))
end

---@param rt Runtime
---@param task_run Object
---@return string? cause
---@return number? after
local function why_stuck(rt, task_run)
  local condition, name = conditions.find(task_run, "Succeeded") or {}, tables.dig(task_run, "status", "podName")
  local ref = { apiVersion = "v1", kind = "Pod", namespace = task_run.metadata.namespace, name = name }
  local pod = name and name ~= "" and rt.kube.cached(ref)
  if pod then
    return pods.why_stuck(rt, pod)
  end
  return HINDRANCES[condition.reason] and (condition.message or condition.reason)
end

---@param rt Runtime
---@param attempt Attempt
---@param run Object
---@return Observation
function progress.observe(rt, attempt, run)
  local at_work, stage, cause, after = {}, {}, nil, nil
  for _, child in ipairs(tables.dig(run, "status", "childReferences") or {}) do
    local ref = { apiVersion = run.apiVersion, kind = "TaskRun", namespace = attempt.namespace, name = child.name }
    local task_run = child.kind == "TaskRun" and rt.kube.cached(ref)
    if task_run and (tables.dig(conditions.find(task_run, "Succeeded"), "status") or "Unknown") == "Unknown" then
      at_work[child.pipelineTaskName] = true
      local reason = tables.dig(conditions.find(task_run, "Succeeded"), "reason") -- Running, once its steps have started
      table.insert(stage, ("%s %s"):format(tables.dig(task_run, "status", "podName"), reason))
      local own_cause, own_after = why_stuck(rt, task_run)
      cause, after =
        cause or (own_cause and ("task %s: %s"):format(child.pipelineTaskName, own_cause)), after or own_after
    end
  end
  snapshots.retake(rt, run, progress.account(run), Output.sources_of(rt, run), table.concat(stage, " "))
  local tasks = next(at_work) and table.concat(tables.sorted_keys(at_work), ", ")
  return tables.merge(pods.observation(run, cause, tasks), { progress = progress.count(run), after = after })
end

return progress
