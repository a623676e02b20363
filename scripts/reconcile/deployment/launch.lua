-- From Pending to Running: finds the run that an earlier try left, or has the engine start one.
local duration = require("lib.duration")
local engines = require("engines")
local failures = require("lib.failures")
local gates = require("reconcile.deployment.gates")
local hooks = require("services.hooks")
local observations = require("reconcile.deployment.observations")
local operators = require("reconcile.deployment.operators")
local settings = require("services.settings")
local tables = require("lib.tables")
local text = require("lib.text")
local validation = require("lib.validation")

local launch = {}

---A run that exists is the attempt, whatever the spec says by now.
---@param rt Runtime
---@param attempt Attempt
---@return Progress? progress
---@return Failure? failure
function launch.find(rt, attempt)
  for _, name in ipairs(engines.names) do
    local find = engines.by_name[name].find
    local found, failure
    if find then
      found, failure = find(rt, attempt)
    end
    if found or failure then
      return found and tables.merge(observations.check(rt, found, name, "Pending"), { adopted = true }), failure
    end
  end
  local status = attempt.deployment.status or {}
  if status.phase == "Running" or text.given(status.pipelineRunName) then
    local message = ("The run %s is gone, and its outcome is not known."):format(status.pipelineRunName or "")
    return { phase = "Failed", category = "RunLost", message = message, hint = "Check what it installed." }
  end
end

---@param rt Runtime
---@param attempt Attempt
---@return string? engine
---@return Failure? failure
function launch.choose_engine(rt, attempt)
  if attempt.settings.problem then
    return nil, settings.refusal(rt, attempt.settings)
  end
  local fault = validation.beyond_schema(attempt.spec)
  if fault then
    return nil, failures.config(fault)
  end
  local routed, failure = hooks.route(rt, attempt.deployment, engines.names)
  if routed or failure then
    return routed, failure
  end
  return engines.select(attempt.spec)
end

---@param rt Runtime
---@param attempt Attempt
---@return Progress? progress
---@return Failure? failure
local function start(rt, attempt)
  local name, failure = nil, gates.check(rt, attempt)
  if not failure then
    name, failure = launch.choose_engine(rt, attempt)
  end
  if not name then
    return nil, failure
  end
  local installing, observation
  installing, failure = operators.step(rt, attempt)
  if installing or failure then
    return installing, failure
  end
  observation, failure = engines.by_name[name].advance(rt, attempt)
  if failure then
    return nil, failure
  end
  local progress = observations.check(rt, observation, name, "Pending")
  progress.commit = progress.commit or attempt:commit()
  return progress
end

---@param rt Runtime
---@param attempt Attempt
---@return Progress? progress
---@return Failure? failure
local function start_with_retries(rt, attempt)
  local metadata, since = attempt.deployment.metadata, tables.dig(attempt.deployment, "status", "retryingSince")
  -- An edit to the Deployment, the settings or the policy may be the cure, so it is tried at once.
  local streak = ("launch %s %s %s %s"):format(
    metadata.uid,
    metadata.generation,
    attempt.settings.version,
    rt.policy.version
  )
  return rt.backoff.retry(streak, function()
    local progress, failure = hooks.guard(rt, function()
      return start(rt, attempt)
    end)
    return progress,
      failure and tables.merge(failure, { message = rt.secret.scrub(failure.message, attempt.secret_values) })
  end, {
    limit = attempt.settings.retryPeriod,
    elapsed = since and math.max(duration.since(rt, since), 0),
  })
end

---@param attempt Attempt
---@param failure Failure
---@return Progress
local function progress_after(attempt, failure)
  local message = failure.message:gsub("^%l+ ", function(word) -- a file's name keeps its case
    return word:sub(1, 1):upper() .. word:sub(2)
  end)
  if failure.kind == "InProgress" then -- a retry that is slow does not hide why it is one
    local is_retry = tables.dig(attempt.deployment, "status", "retryingSince") ~= nil
    return is_retry and {}
      or { phase = "Pending", reason = "Fetching", message = "Fetching credentials and the release." }
  elseif failure.kind == "PolicyError" then -- it is not the Deployment's fault, so there is no deadline
    return {
      phase = "Pending",
      reason = "PolicyError",
      message = "Held by an error in policy: " .. failure.message,
      admission = tables.dig(failure, "admission"),
    }
  elseif failure.kind == "Waiting" then
    return {
      phase = "Pending",
      reason = failure.reason or "Waiting",
      message = message,
      admission = tables.dig(failure, "admission"),
    }
  elseif failure.retryable and not failure.exhausted then
    return { phase = "Pending", reason = "Retrying", retrying = true, message = "Will retry: " .. failure.message }
  end
  if failure.exhausted then
    message = ("Gave up after %g s: %s"):format(attempt.settings.retryPeriod, failure.message)
  end
  local hint = failure.hint or failures.MEND_AND_RERUN
  local category = observations.category(failure.category)
  return { phase = "Failed", category = category, reason = failure.kind, message = message, hint = hint }
end

---@param rt Runtime
---@param attempt Attempt
---@return Progress? progress
---@return Failure? failure with progress, it is why the Deployment is still Pending
function launch.step(rt, attempt)
  local progress, failure = hooks.guard(rt, function()
    return launch.find(rt, attempt)
  end)
  -- A run that is still held has done nothing, so it passes today's gates like a new one.
  attempt.held_commit = progress and progress.commit
  local closed_gate = progress and progress.held and gates.check(rt, attempt)
  if progress and closed_gate then
    local engine = progress.engine
    progress, failure = progress_after(attempt, closed_gate), closed_gate
    progress.engine = progress.phase == "Failed" and engine or nil -- its `tidy` deletes the run
  elseif progress or (failure and failure.kind ~= "PolicyError") then
    return progress, failure
  elseif not failure then
    progress, failure = start_with_retries(rt, attempt)
  end
  progress = progress or progress_after(attempt, assert(failure))
  return progress, progress.phase ~= "Running" and progress.phase ~= "Failed" and failure or nil
end

return launch
