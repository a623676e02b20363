-- From Pending to Running: finds the run that an earlier try left, or has the engine start one.
local engines = require("engines")
local settings = require("services.settings")
local tables = require("lib.tables")
local text = require("lib.text")

local launch = {}

---A run that exists is the attempt, whatever the spec says by now.
---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
function launch.find(rt, attempt)
  for _, name in ipairs(engines.names) do
    local find = engines.by_name[name].find
    local found, failure
    if find then
      found, failure = find(rt, attempt)
    end
    if found or failure then
      return found and tables.merge(found, { engine = name }), failure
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
---@return Observation? observation
---@return Failure? failure
local function start(rt, attempt)
  if attempt.settings.problem then
    return nil, settings.fault(rt, attempt.settings.problem)
  end
  local name, failure = engines.select(attempt.spec)
  if not name then
    return nil, failure
  end
  local observation
  observation, failure = engines.by_name[name].advance(rt, attempt)
  return observation and tables.merge({ commit = attempt:commit() }, observation, { engine = name }), failure
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
local function start_with_retries(rt, attempt)
  local metadata, since = attempt.deployment.metadata, tables.dig(attempt.deployment, "status", "retryingSince")
  -- An edit to the Deployment or the settings may be the cure, so it is tried at once.
  local streak = ("launch %s %s %s"):format(metadata.uid, metadata.generation, attempt.settings.version)
  return rt.backoff.retry(streak, function()
    local observation, failure = start(rt, attempt)
    if failure then
      failure.message = rt.secret.scrub(failure.message, attempt.secret_values)
    end
    return observation, failure
  end, {
    limit = attempt.settings.retryPeriod,
    elapsed = since and math.max(rt.time.now() - rt.time.parse(since), 0),
  })
end

---@param attempt Attempt
---@param failure Failure
---@return Observation
local function observe_failure(attempt, failure)
  local message = failure.message:gsub("^%l", string.upper)
  if failure.kind == "InProgress" then -- a retry that is slow does not hide why it is one
    local is_retry = tables.dig(attempt.deployment, "status", "retryingSince") ~= nil
    return is_retry and {}
      or { phase = "Pending", reason = "Fetching", message = "Fetching credentials and the release." }
  elseif failure.kind == "Waiting" then
    return { phase = "Pending", reason = failure.reason or "Waiting", message = message }
  elseif failure.retryable and not failure.exhausted then
    return { phase = "Pending", reason = "Retrying", retrying = true, message = "Will retry: " .. failure.message }
  end
  if failure.exhausted then
    message = ("Gave up after %g s: %s"):format(attempt.settings.retryPeriod, failure.message)
  end
  local hint = failure.hint or "Mend what the message names, then delete the Deployment and apply it again."
  return { phase = "Failed", category = failure.category, reason = failure.kind, message = message, hint = hint }
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure with an observation, it is why the Deployment is still Pending
function launch.step(rt, attempt)
  local observation, failure = launch.find(rt, attempt)
  if observation or failure then
    return observation, failure
  end
  observation, failure = start_with_retries(rt, attempt)
  observation = observation or observe_failure(attempt, assert(failure, "the engine returned nothing"))
  if observation.phase == "Running" or observation.phase == "Failed" then
    for _, warning in ipairs(attempt.warnings) do
      local message = rt.secret.scrub(warning.message, attempt.secret_values)
      rt.kube.event(attempt.deployment, { reason = warning.reason, message = message, warning = true })
    end
    return observation
  end
  return observation, failure
end

return launch
