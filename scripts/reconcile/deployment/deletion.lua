-- What has to happen before a deleted Deployment may go. What it owns goes by garbage collection.
local Attempt = require("reconcile.deployment.attempt")
local banner = require("reconcile.deployment.banner")
local engines = require("engines")
local failures = require("lib.failures")
local hooks = require("services.hooks")
local phases = require("reconcile.deployment.phases")
local status = require("reconcile.deployment.status")
local steps = require("reconcile.deployment.steps")
local tables = require("lib.tables")

local deletion = {}

---@param deployment Deployment
---@param name string
---@return boolean
local function may_have_used(deployment, name)
  local history = tables.dig(deployment, "status", "history")
  local has_forgotten = (tables.dig(history, 1, "attempt") or 1) > 1
  return has_forgotten or tables.find(history, "engine", name) ~= nil or engines.select(deployment.spec or {}) == name
end

---The engine of the latest attempt, and those with state that an earlier attempt may have left.
---@param rt Runtime
---@param attempt Attempt
---@return Failure?
local function finalize_engines(rt, attempt)
  local latest = tables.dig(attempt.deployment, "status", "engine")
  local failure = steps.call_engine(rt, attempt, "finalize")
  for _, name in ipairs(engines.names) do
    if
      not failure
      and name ~= latest
      and engines.by_name[name].keeps_state
      and may_have_used(attempt.deployment, name)
    then
      failure = steps.call_engine(rt, attempt, "finalize", name)
    end
  end
  return failure
end

---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@return Failure? failure why it has to stay; what is Waiting shows as the condition Removing
function deletion.clear_up(rt, deployment, current)
  local engine = tables.dig(deployment, "status", "engine")
  if engine and rt.policy.fault and not engines.by_name[engine] then -- its `finalize` would be skipped
    return hooks.policy_error(("the engine %s is not loaded: %s"):format(engine, rt.policy.fault))
  end
  local attempt = Attempt.new(rt, deployment, current)
  -- Garbage collection may be slow, and an engine's run may be no object at all. `--cascade=orphan` lets it go on.
  local must_stop = phases.of(deployment.status) == "Running"
    and not tables.index_of(deployment.metadata.finalizers, "orphan")
  local unstopped = must_stop and steps.call_engine(rt, attempt, "cancel")
  local failure = (unstopped and unstopped.retryable and unstopped) or finalize_engines(rt, attempt)
  if failure and failure.kind == "Waiting" then
    local reason = failure.reason or "Waiting"
    local removing =
      { status = reason == "Forbidden" and "False" or "True", reason = reason, message = failure.message }
    local _, unwritten = status.record(rt, deployment, { removing = removing })
    return failures.unless_absent(unwritten) or failure
  end
  return failure or banner.remove(rt, deployment.metadata, true)
end

return deletion
