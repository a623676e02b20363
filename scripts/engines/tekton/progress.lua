-- How far a PipelineRun has got, how it ended, and whether any of it is still at work.
local Output = require("engines.common.output")
local blockers = require("engines.tekton.blockers")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local last_logs = require("engines.tekton.last_logs")
local lazy = require("lib.lazy")
local names = require("lib.names")
local pods = require("engines.common.pods")
local results = require("engines.common.results")
local snapshots = require("services.snapshots")
local tables = require("lib.tables")
local text = require("lib.text")

local causes = lazy("engines.tekton.causes") ---@module "engines.tekton.causes"

---A TaskRun, CustomRun or PipelineRun that does one of a run's tasks.
---@class TektonChild
---@field task string its name in the Pipeline
---@field kind string
---@field name string
---@field object? Object nil if it cannot be read
---@field condition table its condition Succeeded; empty until its controller has seen it
---@field has_ended boolean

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

---@param run Object
---@param read fun(ref: ObjectRef): Object?, Failure?
---@return TektonChild[] children
---@return Failure? failure a transient one, by which some could not be read
function progress.children(run, read)
  local found, transient = {}, nil
  for index, reference in ipairs(tables.dig(run, "status", "childReferences") or {}) do
    local object, failure = read({
      apiVersion = reference.kind == "CustomRun" and "tekton.dev/v1beta1" or run.apiVersion,
      kind = reference.kind,
      namespace = run.metadata.namespace,
      name = reference.name,
    })
    local condition = object and conditions.find(object, "Succeeded") or {}
    found[index] = {
      task = reference.pipelineTaskName,
      kind = reference.kind,
      name = reference.name,
      object = object,
      condition = condition,
      has_ended = condition.status == "True" or condition.status == "False",
    }
    transient = transient or (failure and failure.retryable and failure.kind ~= "NoSuchKind" and failure) or nil
  end
  return found, transient
end

---Whether it has failed by itself, in a way that fails the run.
---@param child TektonChild
---@return boolean
function progress.has_failed(child)
  local condition = child.condition
  return condition.status == "False"
    and condition.reason ~= "FailureIgnored"
    and not (condition.reason or ""):find("RunCancelled$")
end

---How many tasks are done, and of how many, as Tekton's message says. The only other source is the copy of the Pipeline
---in status, which is too large to cache.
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
local function count(run)
  local done, total = counted_by_tekton(run)
  return done and ("%d/%d"):format(done, total)
end

---The count of a failed run. Where an error has replaced Tekton's count, a task is done if it ended without a cancel.
---@param run Object the whole of one that has failed
---@param all TektonChild[]
---@return string?
function progress.final_count(run, all)
  local pipeline = tables.dig(run, "status", "pipelineSpec")
  if not pipeline then
    return count(run)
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

---The condition's status decides the outcome. Its reason only explains, because new versions of Tekton add reasons.
---@param run Object
---@return Observation?
function progress.outcome(run)
  local condition = conditions.find(run, "Succeeded")
  if condition and condition.status == "True" then
    local message = ("PipelineRun %s succeeded."):format(run.metadata.name)
    return { phase = "Succeeded", message = message, progress = count(run) }
  elseif condition and condition.status == "False" then
    local cause = causes.of(condition.reason, condition.message)
    return {
      phase = "Failed",
      category = cause and cause.category or "Unknown",
      message = ("PipelineRun %s failed (%s)."):format(run.metadata.name, condition.reason or "no reason given"),
      progress = count(run),
    }
  end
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
  local cause, after = blockers.of_run(rt, attempt, run)
  for _, child in ipairs((progress.children(run, rt.kube.cached))) do
    failed[child.task] = progress.has_failed(child) or failed[child.task] or nil
    if not child.has_ended and (child.object or child.kind == "CustomRun") then
      at_work[title_of(child)] = true
      after = duration.soonest(after, child.kind == "CustomRun" and pods.POLL or nil) -- nothing watches those
    end
    if child.object and not child.has_ended then
      -- A TaskRun's reason becomes Running once its steps have started. So `stage` changes whenever a pod reads the
      -- Secrets, and they are then copied again.
      table.insert(stage, ("%s %s"):format(tables.dig(child.object, "status", "podName"), child.condition.reason))
      local own_cause, own_after = blockers.of_child(rt, child)
      local log_after = child.kind == "TaskRun" and last_logs.save_if_due(rt, run, child.object)
      cause = cause or (own_cause and ("task %s: %s"):format(child.task, own_cause))
      after = duration.soonest(after, own_after, log_after or nil)
    end
  end
  local retry = snapshots.retake(rt, run, progress.account(run), Output.sources_of(rt, run), table.concat(stage, " "))

  local observation = pods.observation(run, cause, text.given(table.concat(tables.sorted_keys(at_work), ", ")))
  if next(failed) then
    local so_far = observation.message or ("PipelineRun %s is running"):format(run.metadata.name)
    observation.message = ("%s Failed so far: %s."):format(
      so_far:find("[.?]$") and so_far or so_far .. ".",
      text.listing(tables.sorted_keys(failed), 5)
    )
  end
  return tables.merge(observation, { progress = count(run), after = duration.soonest(after, retry) })
end

---@param rt Runtime
---@param attempt Attempt
---@param run Object
---@return table<string, any>?
function progress.results(rt, attempt, run)
  local values = {}
  for _, result in ipairs(tables.dig(run, "status", "results") or {}) do
    values[result.name] = result.value
  end
  return next(values) and results.presentable(rt, attempt, Output.of(rt, run, progress.account(run)), values)
end

---Whether a step of the pod is still at work. Sidecars and the affinity assistant do not count. Nor does a pod whose
---TaskRun ended before it started: its steps wait for a signal that never comes.
---@param rt Runtime
---@param pod Object
---@return boolean
local function runs_a_step(rt, pod)
  local name = pod.metadata.labels["tekton.dev/taskRun"]
  local ref = { apiVersion = "tekton.dev/v1", kind = "TaskRun", namespace = pod.metadata.namespace, name = name }
  local task_run = name and rt.kube.cached(ref)
  local has_ended = task_run
    and (tables.dig(conditions.find(task_run, "Succeeded"), "status") or "Unknown") ~= "Unknown"
  if not name or (has_ended and not pod.metadata.deletionTimestamp) then
    return false
  end
  for _, container in ipairs(pods.containers(pod)) do
    if container.name:find("^step%-") and not tables.dig(container, "state", "terminated") then
      return true
    end
  end
  return false
end

---Whether any step is still at work. Tekton marks a cancelled or timed-out run as ended within a second, but its steps
---go on for their grace period.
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
