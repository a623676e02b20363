-- From Running to an end: asks the engine that started the run.
local engines = require("engines")
local launch = require("reconcile.deployment.launch")
local tables = require("lib.tables")

local track = {}

---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
function track.step(rt, attempt)
  local name = attempt.deployment.status.engine
  if not name then
    return launch.find(rt, attempt)
  end
  local engine = engines.by_name[name]
  if not engine then
    local message = ("The policy no longer has the engine %s, so this run is not followed until it is back."):format(
      name
    )
    return { phase = "Running", reason = "EngineMissing", message = message }
  end

  local observation, failure = engine.advance(rt, attempt)
  if failure and not failure.retryable and failure.status ~= 422 then -- 422 is a guard that met a stale cache
    return { phase = "Running", reason = "Blocked", message = "Will retry: " .. failure.message }, failure
  elseif not (observation and observation.phase == "Failed" and engine.diagnose) then
    return observation, failure
  end
  local diagnosis
  diagnosis, failure = engine.diagnose(rt, attempt)
  if failure and failure.retryable and failure.kind ~= "NoSuchKind" then -- there is one chance to record the cause
    return nil, failure
  end
  return tables.merge(observation, diagnosis)
end

return track
