-- What has to hold before an engine is asked to start.
local dependencies = require("reconcile.deployment.dependencies")
local failures = require("lib.failures")
local history = require("reconcile.deployment.history")
local hooks = require("services.hooks")
local settings = require("services.settings")
local tables = require("lib.tables")

local gates = {}

local LONGEST_WIND_DOWN = 300 -- a node or a controller that is gone would never confirm the end

---@param rt Runtime
---@param attempt Attempt
---@return Failure?
local function check_timing(rt, attempt)
  local status = attempt.deployment.status or {}
  local early_by = status.notBefore and rt.time.parse(status.notBefore) - rt.time.now() or 0
  if attempt.spec.suspend then
    return failures.waiting("Suspended: nothing starts while spec.suspend is true.", 30, "Suspended")
  elseif attempt.refusal and (status.trigger == "Upgrade" or status.trigger == "SpecChanged") then
    return failures.waiting(attempt.refusal.message, 30, "ReleaseRefused") -- nobody asked for the old release again
  elseif early_by > 0 then
    return failures.waiting(
      ("Attempt %d, a retry, starts at %s."):format(attempt.number, status.notBefore),
      early_by,
      "Retry"
    )
  end
  local stopping = history.still_stopping(rt, attempt)
  if stopping and rt.time.now() < rt.time.parse(stopping.completedAt) + LONGEST_WIND_DOWN then
    return failures.waiting(("Waiting for the run of attempt %d to stop."):format(stopping.attempt), 2, "StillStopping")
  elseif stopping then
    local message = "Nothing has confirmed that the run of attempt %d has stopped. If its node is cut off and not down, "
      .. "it may still be at work beside this one."
    attempt:warn("EarlierRunUnconfirmed", message:format(stopping.attempt))
  end
end

---A limit that cannot be read must not count as no limit.
---@param rt Runtime
---@param attempt Attempt
---@return Failure?
local function check_settings(rt, attempt)
  return attempt.settings.only_delays and settings.refusal(rt, attempt.settings) or nil
end

---@param attempt Attempt
---@return Failure?
local function check_place(attempt)
  local is_limited = attempt.settings.maxRunning or attempt.settings.maxRunningPerNamespace
  if is_limited and tables.dig(attempt.deployment, "status", "admission") ~= "Admitted" then
    local message = "Queued: the settings limit how many Deployments run at once."
    return tables.merge(failures.waiting(message, 30, "Queued"), { admission = "Queued" })
  end
end

---The controller `admission` hands out the places. One that waits for anything else neither holds one nor queues.
---@param rt Runtime
---@param attempt Attempt
---@return Failure? failure why it may not start now; its `admission` is for status
function gates.check(rt, attempt)
  local _, failure = hooks.guard(rt, function()
    local closed = check_timing(rt, attempt)
      or dependencies.check(rt, attempt)
      or check_settings(rt, attempt)
      or hooks.admit(rt, attempt)
    return nil, closed
  end)
  if failure then
    local is_held = failure.kind == "Waiting" or failure.kind == "PolicyError"
    return tables.merge(failure, { admission = is_held and "None" or nil })
  end
  return check_place(attempt)
end

return gates
