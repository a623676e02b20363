-- Cancellation and time-outs. The logs go into status before the run is touched, because stopping it deletes its pods.
local conditions = require("lib.conditions")
local engines = require("engines")
local hooks = require("services.hooks")
local requests = require("reconcile.deployment.requests")
local tables = require("lib.tables")
local track = require("reconcile.deployment.track")

local stop = {}

local HINT_BY_CATEGORY = {
  Cancelled = "To run it again: kubectl deployer rerun NAME.",
  Timeout = "See where it had got to, or raise spec.timeout.",
}

---@param rt Runtime
---@param deployment Deployment
---@return Stopping?
function stop.wanted(rt, deployment)
  local deadline = tables.dig(deployment, "status", "deadline")
  local ready = conditions.find(deployment, "Ready") or {}
  local hindrance = ready.reason == "Stuck" and " " .. ready.message or "" -- such a run has no log to tell of it
  if requests.is_open(rt, deployment, "cancel") then
    return { category = "Cancelled", message = "Cancelled, as asked." .. hindrance }
  elseif deadline and rt.time.now() >= rt.time.parse(deadline) then
    local allowed = rt.time.parse(deadline) - rt.time.parse(deployment.status.startedAt)
    return { category = "Timeout", message = ("Timed out after %d s.%s"):format(allowed, hindrance) }
  end
end

---@param stopping Stopping
---@param diagnostics? Diagnostic[]
---@return Progress
function stop.ending(stopping, diagnostics)
  return {
    phase = "Failed",
    category = stopping.category,
    reason = stopping.category,
    message = stopping.message,
    hint = HINT_BY_CATEGORY[stopping.category],
    diagnostics = diagnostics,
  }
end

---@param rt Runtime
---@param attempt Attempt
---@param stopping Stopping
---@return Progress? progress
---@return Failure? failure
local function begin(rt, attempt, stopping)
  local name = attempt.deployment.status.engine
  local can_cancel = tables.dig(engines.by_name, name or "", "cancel") ~= nil
  attempt.stopping = can_cancel and stopping or nil
  local progress, failure = track.step(rt, attempt)
  if not name or (progress and progress.phase ~= "Running") then -- it has yet to be adopted, or has ended by itself
    return progress, failure
  elseif not can_cancel then
    local message = ("%s But the engine %s cannot stop a run, so it goes on."):format(stopping.message, name)
    return { phase = "Running", reason = "Blocked", message = message }, failure
  end
  local diagnosis = track.diagnose(rt, attempt, stop.ending(stopping)) -- a fault in reading the logs delays no stop
  for _, diagnostic in ipairs(tables.dig(diagnosis, "diagnostics") or {}) do
    diagnostic.remediationHint = HINT_BY_CATEGORY[stopping.category]
  end
  return {
    phase = "Running",
    reason = "Stopping",
    message = "Stopping the run. " .. stopping.message,
    stopping = stopping,
    diagnostics = diagnosis and diagnosis.diagnostics,
  }
end

---@param rt Runtime
---@param attempt Attempt
---@return Progress? progress
---@return Failure? failure
local function finish(rt, attempt)
  local status = attempt.deployment.status
  local cancel = tables.dig(engines.by_name, status.engine, "cancel")
  local outcome, failure = hooks.guard(rt, function()
    return assert(cancel, "the policy no longer has the engine that can stop this run")(rt, attempt)
  end)
  if failure then
    return { phase = "Running", reason = "Blocked", message = "Cannot stop the run yet: " .. failure.message }, failure
  elseif tables.dig(outcome, "phase") == "Succeeded" or tables.dig(outcome, "category") == "RunLost" then
    return track.step(rt, attempt) -- a lost run was not stopped, and as a time-out it would be retried
  end
  return stop.ending(status.stopping, status.diagnostics)
end

---Tracks a Running attempt, and stops it when that is due.
---@param rt Runtime
---@param attempt Attempt
---@return Progress? progress
---@return Failure? failure
function stop.or_track(rt, attempt)
  if attempt.deployment.status.stopping then
    return finish(rt, attempt)
  end
  local stopping = stop.wanted(rt, attempt.deployment)
  if stopping then
    return begin(rt, attempt, stopping)
  end
  return track.step(rt, attempt)
end

return stop
