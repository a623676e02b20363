-- What became of a PipelineRun, and why.
local Output = require("engines.common.output")
local conditions = require("lib.conditions")
local progress = require("engines.tekton.progress")
local secret_env = require("engines.tekton.secret_env")
local tables = require("lib.tables")

local diagnose = {}

local MOST_DIAGNOSTICS = 5

local ABOUT_PARAMS = tables.set([[
  ParameterMissing ParameterTypeMismatch ObjectParameterMissKeys ParamArrayIndexingInvalid
  InvalidMatrixParameterTypes InvalidParamValue
]])
local ABOUT_DEFINITIONS = tables.set([[
  CouldntGetPipeline CouldntGetTask PipelineValidationFailed PipelineInvalidGraph InvalidWorkspaceBindings
  RequiredWorkspaceMarkedOptional InvalidTaskRunSpecs InvalidTaskResultReference InvalidPipelineResultReference
  ResourceVerificationFailed InvalidPipelineResourceBindings
]])
local CATEGORY_BY_REASON = {
  Failed = "StepFailed",
  Cancelled = "Cancelled",
  PipelineRunCancelled = "Cancelled",
  PipelineRunTimeout = "Timeout",
}
local OUT_OF_MEMORY = "The step ran out of memory: raise its computeResources, or spec.podTemplate.resources."
local HINT_BY_REASON = {
  Cancelled = "Someone cancelled the PipelineRun.",
  PipelineRunTimeout = "Raise spec.timeouts.pipeline in the PipelineRun file. Tekton's default is one hour.",
  TaskRunTimeout = "Raise the task's timeout. Each task gets one hour by default, whatever the Pipeline gets.",
  CouldntGetTask = "Add the Task to the pipeline file, or install it in the namespace first.",
  CouldntGetPipeline = "Add the Pipeline to the release, or install it in the namespace first.",
  OOMKilled = OUT_OF_MEMORY,
  StepOOM = OUT_OF_MEMORY,
  PodEvicted = "The node evicted the pod: give the task requests that match what it uses.",
  TaskRunImagePullFailed = "Check the image's name, and the service account's pull secrets.",
  CreateContainerConfigError = "A Secret or ConfigMap that the step uses is missing.",
  PodCreationFailed = "Check the service account, the quota and the pod security rules of the namespace.",
}

---@param reason string?
---@return string?
local function hint_for(reason)
  return HINT_BY_REASON[reason]
    or (ABOUT_PARAMS[reason] and "Set the param in spec.parameters, spec.values or the PipelineRun file.")
    or (ABOUT_DEFINITIONS[reason] and "Mend the Pipeline or the PipelineRun, and release it again.")
    or nil
end

---The status decides and the reason only explains, because releases add reasons.
---@param run Object
---@return Observation?
function diagnose.outcome(run)
  local condition = conditions.find(run, "Succeeded")
  if condition and condition.status == "True" then
    local message = ("PipelineRun %s succeeded."):format(run.metadata.name)
    return { phase = "Succeeded", message = message, progress = progress.count(run) }
  elseif condition and condition.status == "False" then
    local reason = condition.reason
    return {
      phase = "Failed",
      category = CATEGORY_BY_REASON[reason]
        or ((ABOUT_PARAMS[reason] or ABOUT_DEFINITIONS[reason]) and "ConfigError")
        or "Unknown",
      message = ("PipelineRun %s failed (%s)."):format(run.metadata.name, reason or "no reason given"),
    }
  end
end

---The step that failed, else the one that was at work. Those after a failure exit 1 too, and some may fail.
---@param task_run Object
---@return table
local function culprit_step(task_run)
  local steps = tables.dig(task_run, "status", "steps") or {}
  for _, step in ipairs(steps) do
    local excused = step.terminationReason == "Skipped" or step.terminationReason == "Continued"
    if step.running or ((tables.dig(step, "terminated", "exitCode") or 0) ~= 0 and not excused) then
      return step
    end
  end
  return {}
end

---@param output Output
---@param task string
---@param task_run Object
---@param run_condition Condition
---@return Diagnostic?
local function diagnose_task(output, task, task_run, run_condition)
  local condition = conditions.find(task_run, "Succeeded") or {}
  if condition.status == "True" or condition.reason == "FailureIgnored" then
    return nil
  end
  local step, pod = culprit_step(task_run), tables.dig(task_run, "status", "podName")
  -- A run that is cancelled or timed out ends before its tasks do, and is the cause of their ends.
  local interrupted = condition.status ~= "False" or condition.reason == "TaskRunCancelled"
  local cause = interrupted and run_condition or condition
  local own_exit = not interrupted and (cause.reason == "Failed" or cause.reason == "StepFailed")
  local reason = own_exit and tables.dig(step, "terminated", "reason") or cause.reason
  return {
    component = "Tekton",
    taskName = task,
    stepName = step.name,
    exitCode = not interrupted and tables.dig(step, "terminated", "exitCode") or nil,
    reason = reason,
    message = output:clean(cause.message),
    logTail = output:log_tail(pod, step.container),
    remediationHint = hint_for(reason)
      or (pod and step.container and ("Read `kubectl logs %s -c %s`."):format(pod, step.container))
      or ("See `kubectl describe taskrun %s`."):format(task_run.metadata.name),
  }
end

---@param rt Runtime
---@param attempt Attempt
---@param run Object
---@return Observation? diagnosis
---@return Failure? failure
function diagnose.run(rt, attempt, run)
  local condition = attempt:cause_of_stop() or assert(conditions.find(run, "Succeeded"))
  local output, failure = Output.of(rt, run, progress.account(run))
  if not output then
    return nil, failure
  end
  local diagnostics = {}
  for _, child in ipairs(tables.dig(run, "status", "childReferences") or {}) do
    if child.kind == "TaskRun" and #diagnostics < MOST_DIAGNOSTICS then
      local task_run
      task_run, failure =
        rt.kube.get({ apiVersion = run.apiVersion, kind = "TaskRun", namespace = attempt.namespace, name = child.name })
      if failure and failure.retryable then
        return nil, failure
      end
      diagnostics[#diagnostics + 1] = task_run and diagnose_task(output, child.pipelineTaskName, task_run, condition)
    end
  end

  local first = diagnostics[1]
  if first and condition.reason == "Failed" then
    local category = first.reason == "TaskRunTimeout" and "Timeout" or nil
    local message = ("Task %s failed: %s"):format(first.taskName, first.message or first.reason)
    return { category = category, message = message, diagnostics = diagnostics }
  end
  local message = output:clean(condition.message)
  diagnostics[1] = first
    or {
      component = "Tekton",
      reason = condition.reason,
      message = message,
      remediationHint = (condition.reason == "ParameterTypeMismatch" and secret_env.hint(run, condition.message or ""))
        or hint_for(condition.reason)
        or ("See `kubectl describe pipelinerun %s`."):format(run.metadata.name),
    }
  return { message = message, diagnostics = diagnostics }
end

return diagnose
