-- From Running to an end: asks the engine that started the run.
local conditions = require("lib.conditions")
local engines = require("engines")
local hooks = require("services.hooks")
local launch = require("reconcile.deployment.launch")
local observations = require("reconcile.deployment.observations")
local tables = require("lib.tables")

local track = {}

local PACE = 3 -- seconds between two writes of progress, of which the first is stamped to the second

---@param rt Runtime
---@param attempt Attempt
---@param name string
---@return Progress? progress
---@return Failure? failure
local function observe(rt, attempt, name)
  local observation, failure = engines.by_name[name].advance(rt, attempt)
  if failure then
    return nil, failure
  end
  return observations.check(rt, observation, name, "Running")
end

---@param rt Runtime
---@param attempt Attempt
---@param progress Progress that of a run which has failed
---@return Progress? progress
---@return Failure? failure
function track.diagnose(rt, attempt, progress)
  local name = assert(attempt.deployment.status.engine)
  if not engines.by_name[name].diagnose then
    return progress
  end
  local diagnosed, failure = hooks.guard(rt, function()
    local diagnosis, problem = engines.by_name[name].diagnose(rt, attempt)
    return observations.check(rt, tables.merge(progress, diagnosis, { phase = "Failed" }), name, "Running"), problem
  end)
  if failure and failure.retryable and failure.kind ~= "NoSuchKind" and failure.kind ~= "PolicyError" then
    return nil, failure -- there is one chance to record the cause
  elseif failure then
    rt.log.warn("cannot diagnose the run", { error = failure.message })
  end
  return diagnosed or progress
end

---Holds back mere progress that comes soon after the last. The next look brings whatever is current then.
---@param rt Runtime
---@param deployment Deployment
---@param progress Progress
---@return Progress
local function pace(rt, deployment, progress)
  local status, ready = deployment.status, conditions.find(deployment, "Ready") or {}
  local early_by = status.progressedAt and rt.time.parse(status.progressedAt) + PACE - rt.time.now() or 0
  local is_mere_progress = progress.phase == "Running"
    and progress.reason == ready.reason
    and tables.equal(progress.run or status.run, status.run)
  if is_mere_progress and early_by > 0 then
    return { phase = "Running", reason = ready.reason, message = status.message, after = early_by }
  elseif progress.phase == "Succeeded" and status.progress and not progress.progress then
    progress.progress = status.progress:gsub("^%d+/(%d+)$", "%1/%1")
  end
  return progress
end

---@param rt Runtime
---@param attempt Attempt
---@return Progress? progress
---@return Failure? failure
function track.step(rt, attempt)
  local name = attempt.deployment.status.engine
  if not name then
    return launch.find(rt, attempt)
  elseif not engines.by_name[name] then
    local message = ("The policy no longer has the engine %s, so this run is not followed until it is back."):format(
      name
    )
    return { phase = "Running", reason = "EngineMissing", message = message }
  end

  local progress, failure = hooks.guard(rt, function()
    return observe(rt, attempt, name)
  end)
  if failure and (failure.kind == "PolicyError" or not failure.retryable) then -- a passing fault is not worth a write
    return { phase = "Running", reason = "Blocked", message = "Will retry: " .. failure.message }, failure
  elseif progress and progress.phase == "Failed" then
    return track.diagnose(rt, attempt, progress)
  end
  return progress and pace(rt, attempt.deployment, progress), failure
end

return track
