-- How far a PipelineRun has got, and whether any of it is still at work.
local Output = require("engines.common.output")
local children = require("engines.tekton.children")
local conditions = require("lib.conditions")
local last_logs = require("engines.tekton.last_logs")
local names = require("lib.names")
local pods = require("engines.common.pods")
local snapshots = require("services.snapshots")
local tables = require("lib.tables")
local text = require("lib.text")
local waits = require("engines.tekton.waits")

local progress = {}

---@type Watch[]
progress.watches = {
  pods.watch,
  {
    apiVersion = "tekton.dev/v1",
    kind = "TaskRun",
    labelSelector = names.DEPLOYMENT_LABEL,
    keep = { "spec.timeout", "status.conditions", "status.podName", "status.startTime" },
    wake = pods.wake_deployment,
  },
}

---@param run Object
---@return string
function progress.account(run)
  return tables.dig(run, "spec", "taskRunTemplate", "serviceAccountName") or "default"
end

---Tekton's own count. The other source, the Pipeline's copy in status, is too large to cache.
---@param run Object
---@return integer? done
---@return integer? total
local function counted_by_tekton(run)
  local message = tables.dig(conditions.find(run, "Succeeded"), "message") or ""
  local completed = tonumber(message:match("^Tasks Completed: (%d+)"))
  local done = completed and completed + (tonumber(message:match("Skipped: (%d+)")) or 0)
  return done, done and done + (tonumber(message:match("Incomplete: (%d+)")) or 0)
end

---@param run Object
---@return string?
function progress.count(run)
  local done, total = counted_by_tekton(run)
  return done and ("%d/%d"):format(done, total)
end

---Many failures replace Tekton's count with other words. Then a task is done if it ended by itself.
---@param run Object the whole of one that has failed
---@param all TektonChild[]
---@return string?
function progress.final_count(run, all)
  local pipeline = tables.dig(run, "status", "pipelineSpec")
  if not pipeline then
    return progress.count(run)
  end
  local done = counted_by_tekton(run)
  if not done then
    local is_done = {} -- a matrix has several children for one task
    for _, child in ipairs(all) do
      is_done[child.task] = is_done[child.task] ~= false
        and child.has_ended
        and child.condition.reason ~= "TaskRunCancelled"
    end
    done = #(run.status.skippedTasks or {})
    for _, ended in pairs(is_done) do
      done = done + (ended and 1 or 0)
    end
  end
  return ("%d/%d"):format(done, #(pipeline.tasks or {}) + #(pipeline.finally or {}))
end

---A custom task's controller says in its own words what it waits for, such as an approval.
---@param child TektonChild
---@return string
local function title_of(child)
  if child.kind ~= "CustomRun" then
    return child.task
  end
  return ("%s (a custom task%s)"):format(child.task, child.condition.message and ": " .. child.condition.message or "")
end

---@param rt Runtime
---@param attempt Attempt
---@param run Object
---@return Observation
function progress.observe(rt, attempt, run)
  local at_work, failed, stage = {}, {}, {}
  local cause, after = waits.of_run(rt, attempt, run)
  for _, child in ipairs((children.of(run, rt.kube.cached))) do
    failed[child.task] = children.has_failed(child) or failed[child.task] or nil
    if not child.has_ended and (child.object or child.kind == "CustomRun") then
      at_work[title_of(child)] = true
    end
    if child.object and not child.has_ended then
      -- The reason is Running once its steps have started.
      table.insert(stage, ("%s %s"):format(tables.dig(child.object, "status", "podName"), child.condition.reason))
      local own_cause, own_after = waits.of_child(rt, child)
      local log_after = child.kind == "TaskRun" and last_logs.save_if_due(rt, run, child.object)
      cause = cause or (own_cause and ("task %s: %s"):format(child.task, own_cause))
      after = math.min(after or math.huge, own_after or math.huge, log_after or math.huge)
    end
  end
  snapshots.retake(rt, run, progress.account(run), Output.sources_of(rt, run), table.concat(stage, " "))

  local observation = pods.observation(run, cause, text.given(table.concat(tables.sorted_keys(at_work), ", ")))
  if next(failed) then
    local so_far = observation.message or ("PipelineRun %s is running"):format(run.metadata.name)
    observation.message = ("%s Failed so far: %s."):format(
      so_far:find("[.?]$") and so_far or so_far .. ".",
      text.listing(tables.sorted_keys(failed), 5)
    )
  end
  return tables.merge(observation, { progress = progress.count(run), after = after ~= math.huge and after or nil })
end

---A sidecar does not count, nor the affinity assistant. Nor does a pod that Tekton gave up on before it started: its
---steps wait for a signal that never comes.
---@param rt Runtime
---@param pod Object
---@return boolean
local function runs_a_step(rt, pod)
  local name = pod.metadata.labels["tekton.dev/taskRun"]
  local ref = { apiVersion = "tekton.dev/v1", kind = "TaskRun", namespace = pod.metadata.namespace, name = name }
  local task_run = name and rt.kube.cached(ref)
  local has_ended = task_run
    and (tables.dig(conditions.find(task_run, "Succeeded"), "status") or "Unknown") ~= "Unknown"
  for _, container in ipairs(name and (pod.metadata.deletionTimestamp or not has_ended) and pods.containers(pod) or {}) do
    if container.name:find("^step%-") and not tables.dig(container, "state", "terminated") then
      return true
    end
  end
  return false
end

---A run that is cancelled or timed out ends within a second, while its steps take their grace period.
---@param rt Runtime
---@param attempt Attempt one that has ended
---@return boolean
function progress.is_active(rt, attempt)
  local name = attempt.run.name
  local run =
    rt.kube.cached({ apiVersion = "tekton.dev/v1", kind = "PipelineRun", namespace = attempt.namespace, name = name })
  if run and tables.dig(conditions.find(run, "Succeeded"), "status") == "Unknown" then
    return true
  end
  for _, pod in ipairs(rt.kube.cached_list({ apiVersion = "v1", kind = "Pod", namespace = attempt.namespace }) or {}) do
    if tables.dig(pod, "metadata", "labels", "tekton.dev/pipelineRun") == name and runs_a_step(rt, pod) then
      return true
    end
  end
  return false
end

return progress
