-- Why a PipelineRun failed. Its own reason is often only a consequence, so its tasks are examined first.
local Output = require("engines.common.output")
local causes = require("engines.tekton.causes")
local conditions = require("lib.conditions")
local last_logs = require("engines.tekton.last_logs")
local progress = require("engines.tekton.progress")
local run_secrets = require("engines.tekton.run_secrets")
local tables = require("lib.tables")

local need = require("lib.step").need

---@class TektonFinding
---@field child? TektonChild nil for the run itself
---@field reason? string
---@field message? string with its secrets
---@field step? table
---@field exit_code? integer
---@field is_interrupted? boolean the end of the run stopped it
---@field hint? string

local diagnose = {}

local MOST_DIAGNOSTICS = 5
local STEP_EXITED = tables.set("Failed FailureIgnored StepFailed StepOOM")

---The step that could not start, else the first that failed or was at work. The exit code alone does not tell: the
---steps after a failed one exit with 1 too, and all of them do when one image cannot be pulled.
---@param child TektonChild
---@return table step
local function culprit_step(child)
  local steps = tables.dig(child.object, "status", "steps") or {}
  local role, name = (child.condition.message or ""):match('^the (%a+) "([^"]+)" in TaskRun')
  if name then
    return { name = role == "step" and name or role .. "-" .. name }
  end
  for _, step in ipairs(steps) do
    if step.waiting and step.waiting.reason == child.condition.reason then
      return step
    end
  end
  for _, step in ipairs(steps) do
    local excused = step.terminationReason == "Skipped" or step.terminationReason == "Continued"
    if step.running or ((tables.dig(step, "terminated", "exitCode") or 0) ~= 0 and not excused) then
      return step
    end
  end
  return {}
end

---@param child TektonChild one that has failed by itself
---@return TektonFinding
local function own_failure(child)
  local condition, step = child.condition, culprit_step(child)
  local finding = { child = child, step = step, reason = condition.reason, message = condition.message }
  if step.waiting then
    finding.message = step.waiting.message or finding.message
  elseif step.terminationReason == "TimeoutExceeded" then
    finding.reason = step.terminationReason
  elseif STEP_EXITED[condition.reason] and step.terminated then
    finding.reason, finding.exit_code = step.terminated.reason, step.terminated.exitCode
    finding.hint = ("Read `kubectl logs %s -c %s`."):format(child.object.status.podName, step.container)
  end
  return finding
end

---The finding for a task that the run stopped. Tekton cancels a task at any of the run's time-outs. For
---`timeouts.finally`, only the task's message says that a time-out was the cause.
---@param child TektonChild one that was stopped, or has yet to be
---@param run Object
---@param condition Condition why the run ends
---@return TektonFinding
local function interruption(child, run, condition)
  local finding = { child = child, step = culprit_step(child), reason = condition.reason, message = condition.message }
  local is_only_a_count = (condition.message or ""):find("^Tasks Completed") ~= nil
  if is_only_a_count and (child.condition.message or ""):find("timed out") then
    local is_finally = tables.find(tables.dig(run, "status", "pipelineSpec", "finally"), "name", child.task)
    finding.reason = "PipelineRunTimeout"
    finding.message = is_finally and "it ran past spec.timeouts.finally" or "the run timed out due to tasks"
  elseif is_only_a_count then
    finding.reason, finding.message = child.condition.reason, child.condition.message
  end
  finding.is_interrupted = not is_only_a_count
  return finding
end

---A task that was allowed to fail is to blame if the run then missed its result.
---@param child TektonChild
---@param condition Condition the run's
---@return boolean
local function withheld_a_result(child, condition)
  local needed = (condition.message or ""):match("Could not find result with name %S+ for [%a ]*task ([%w-]+)")
  return child.condition.reason == "FailureIgnored"
    and (needed == child.task or condition.reason == "CouldntGetPipelineResult")
end

---@param all TektonChild[]
---@param run Object
---@param condition Condition why the run ends
---@return TektonFinding[] findings those that failed by themselves come first, the earliest at the top
local function findings_among(all, run, condition)
  local own, stopped, unread = {}, {}, {}
  for _, child in ipairs(all) do
    if progress.has_failed(child) or withheld_a_result(child, condition) then
      table.insert(own, own_failure(child))
    elseif child.object and child.condition.status ~= "True" and child.condition.reason ~= "FailureIgnored" then
      table.insert(stopped, interruption(child, run, condition))
    elseif not child.object and child.kind == "CustomRun" and condition.reason == "Failed" then
      table.insert(unread, { child = child, reason = "Failed", message = "its CustomRun cannot be read" })
    end
  end
  table.sort(own, function(a, b)
    return (a.child.condition.lastTransitionTime or "") .. a.child.name
      < (b.child.condition.lastTransitionTime or "") .. b.child.name
  end)
  return (own[1] or stopped[1]) and tables.concat(own, stopped) or unread
end

---@param rt Runtime
---@param output Output
---@param run Object
---@param finding TektonFinding
---@return Diagnostic
local function present(rt, output, run, finding)
  local child, step, cause = finding.child, finding.step or {}, causes.of(finding.reason, finding.message)
  local answer = causes.resolver_answer(finding.message or "")
  local about = child or { kind = run.kind, name = run.metadata.name }
  return {
    component = "Tekton",
    taskName = child and child.task,
    stepName = step.name,
    exitCode = finding.exit_code,
    reason = finding.reason,
    message = output:clean(answer and "A resolver failed: " .. answer or finding.message),
    logTail = child and child.object and output:tail(last_logs.read(rt, child.object, step.container)),
    remediationHint = (finding.reason == "ParameterTypeMismatch" and run_secrets.hint(run, finding.message or ""))
      or (cause and cause.hint)
      or finding.hint
      or ("See `kubectl describe %s %s`."):format(about.kind:lower(), about.name),
  }
end

---The first finding's category, unless any is a ConfigError or a cancel: then a retry would not help.
---@param findings TektonFinding[]
---@return FailureCategory
local function category_of(findings)
  local first
  for _, finding in ipairs(findings) do
    local cause = causes.of(finding.reason, finding.message)
    local category = cause and cause.category or (finding.child and "StepFailed" or "Unknown")
    if category == "ConfigError" or category == "Cancelled" then
      return category
    end
    first = first or category
  end
  return first
end

---@param rt Runtime
---@param attempt Attempt
---@param run Object
---@return Observation
function diagnose.run(rt, attempt, run)
  local own = conditions.find(run, "Succeeded")
  local condition = assert(own and own.status == "False" and own or attempt:cause_of_stop() or own)
  local output, all = Output.of(rt, run, progress.account(run)), need(progress.children(run, rt.kube.get))
  local findings, diagnostics = findings_among(all, run, condition), {}
  findings[1] = findings[1] or { reason = condition.reason, message = condition.message }
  for index = 1, math.min(#findings, MOST_DIAGNOSTICS) do
    diagnostics[index] = present(rt, output, run, findings[index])
  end
  local first = diagnostics[1]
  local is_about_a_task = first.taskName and not findings[1].is_interrupted
  return {
    category = category_of(findings),
    message = is_about_a_task and ("Task %s failed: %s"):format(first.taskName, first.message or first.reason)
      or first.message,
    diagnostics = diagnostics,
    progress = progress.final_count(run, all),
  }
end

return diagnose
