-- What happens before a deleted Deployment may go. Nothing is touched until the site's `teardown` agrees and its
-- dependants have gone. Then its run stops, its children go, and its engines remove what they made. What it owns is
-- left to garbage collection.
local Attempt = require("reconcile.deployment.attempt")
local KIND = require("lib.deployment_kind")
local banner = require("reconcile.deployment.banner")
local conditions = require("lib.conditions")
local crds = require("services.crds")
local dependants = require("reconcile.deployment.dependants")
local engines = require("engines")
local failures = require("lib.failures")
local hooks = require("services.hooks")
local owners = require("lib.owners")
local phases = require("lib.phases")
local status = require("reconcile.deployment.status")
local steps = require("reconcile.deployment.steps")
local stop = require("reconcile.deployment.stop")
local tables = require("lib.tables")

local deletion = {}

---A removal that has begun is not held again: half of an application is of no use to anybody.
---@param deployment Deployment
---@return boolean
local function has_begun(deployment)
  local removing = conditions.find(deployment, "Removing") or {}
  return removing.status == "True" or removing.reason == "Forbidden"
end

---@param rt Runtime
---@param attempt Attempt
---@return Failure? failure why the removal may not begin
local function check_gates(rt, attempt)
  local _, failure = hooks.guard(rt, function()
    return nil, hooks.teardown(rt, attempt.deployment) or dependants.check(rt, attempt)
  end)
  return failure
end

---Garbage collection would take the children only afterwards, when what their objects need may be gone.
---@param rt Runtime
---@param deployment Deployment
---@return Failure?
local function remove_children(rt, deployment)
  local waiting
  for _, name in ipairs(tables.dig(deployment, "status", "children") or {}) do
    local child, failure =
      rt.kube.cached(tables.merge(KIND, { namespace = deployment.metadata.namespace, name = name }))
    if child and owners.owns(deployment, child) then
      if not child.metadata.deletionTimestamp then -- the version, because it may just have been orphaned
        failure = select(2, rt.kube.delete(child, { resource_version = child.metadata.resourceVersion }))
      end
      waiting = waiting or failures.waiting(("Removing the child Deployment %s first."):format(name), 30)
    end
    if failures.unless_absent(failure) then
      return failure
    end
  end
  return waiting
end

---@param deployment Deployment
---@param name string
---@return boolean
local function may_have_used(deployment, name)
  local history = tables.dig(deployment, "status", "history")
  local has_forgotten = (tables.dig(history, 1, "attempt") or tables.dig(deployment, "status", "attempt") or 1) > 1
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
---@param attempt Attempt
---@return Failure?
local function remove(rt, attempt)
  local deployment = attempt.deployment
  local engine = tables.dig(deployment, "status", "engine")
  if engine and rt.policy.fault and not engines.by_name[engine] then -- its `finalize` would be skipped
    return hooks.policy_error(("the engine %s is not loaded: %s"):format(engine, rt.policy.fault))
  elseif tables.index_of(deployment.metadata.finalizers, "orphan") then
    return finalize_engines(rt, attempt)
  end
  -- Garbage collection may be slow, and an engine's run may be no object at all.
  local unstopped = phases.of(deployment.status) == "Running" and steps.call_engine(rt, attempt, "cancel")
  return (unstopped and unstopped.retryable and unstopped)
    or remove_children(rt, deployment)
    or finalize_engines(rt, attempt)
end

---Shows why the Deployment stays, as the condition Removing.
---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@param failure Failure
---@param is_under_way boolean
---@param progress? Progress of a run that goes on meanwhile
---@return Failure
local function report(rt, deployment, current, failure, is_under_way, progress)
  if failure.kind == "Conflict" or failure.kind == "InProgress" then
    return failure
  end
  local reason = failure.reason or ({ Waiting = "Waiting", PolicyError = "PolicyError" })[failure.kind] or "Retrying"
  local holds = is_under_way and reason ~= "Forbidden"
  local removing = { status = holds and "True" or "False", reason = reason, message = failure.message }
  local written, unwritten = status.record(rt, deployment, tables.merge(progress, { removing = removing }))
  if written and written.status.phase ~= phases.of(deployment.status) then
    banner.show(rt, written, current)
    hooks.notify(rt, written, phases.of(deployment.status), phases.of(written.status))
  end
  local after = progress and progress.after and math.min(progress.after, failure.after or progress.after)
  return failures.unless_absent(unwritten) or tables.merge(failure, { after = after })
end

---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@return Failure? failure why it has to stay
function deletion.clear_up(rt, deployment, current)
  local attempt = Attempt.new(rt, deployment, current)
  local is_uninstalled, failure = crds.is_being_deleted(rt, deployment)
  if failure then
    failure = failures.explain(failure, "cannot tell whether the CRD is being deleted", "Unknown")
    return report(rt, deployment, current, failure, has_begun(deployment))
  elseif is_uninstalled then -- nobody asked for the application to go, so garbage collection must take nothing either
    failure = select(2, rt.kube.delete(deployment, { propagation = "Orphan" }))
    return failure or banner.remove(rt, deployment.metadata, true)
  end

  failure = not has_begun(deployment) and check_gates(rt, attempt) or nil
  if failure then -- the run goes on, but no retry and no child follows it
    local progress = phases.of(deployment.status) == "Running" and stop.or_track(rt, attempt) or nil
    return report(rt, deployment, current, failure, false, progress)
  end
  failure = remove(rt, attempt)
  return failure and report(rt, deployment, current, failure, true) or banner.remove(rt, deployment.metadata, true)
end

return deletion
