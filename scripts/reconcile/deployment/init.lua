-- The Deployment controller. Each step observes, and its observation is in status before the next step acts.
local Attempt = require("reconcile.deployment.attempt")
local banner = require("reconcile.deployment.banner")
local chain = require("reconcile.deployment.chain")
local engines = require("engines")
local failures = require("lib.failures")
local launch = require("reconcile.deployment.launch")
local phases = require("reconcile.deployment.phases")
local run_access = require("services.run_access")
local settings = require("services.settings")
local status = require("reconcile.deployment.status")
local tables = require("lib.tables")
local track = require("reconcile.deployment.track")

local KIND = { apiVersion = "techzone.techzone.ibm.com/v1alpha1", kind = "Deployment" }
local FINALIZER = "techzone.ibm.com/console-notification-cleanup"
local RESYNC = 30 -- only a safety net: watches bring every change

---@param rt Runtime
---@param attempt Attempt
---@param duty "tidy"|"finalize"
---@return Failure?
local function call_engine(rt, attempt, duty)
  local action = tables.dig(engines.by_name, tables.dig(attempt.deployment, "status", "engine") or "", duty)
  local failure = action and action(rt, attempt)
  return not failures.is_absence(failure) and failure or nil
end

---@type table<Phase, fun(rt: Runtime, attempt: Attempt): Observation?, Failure?>
local STEP_BY_PHASE = {
  Pending = launch.step,
  Running = function(rt, attempt)
    local observation, failure = track.step(rt, attempt)
    if observation and observation.phase == "Succeeded" then
      local children = chain.planned(rt, attempt.deployment)
      observation.chain = children and #children == 0 and { children = {} } or nil -- it saves a write
    end
    return observation, failure
  end,
  Succeeded = function(rt, attempt)
    local observation, failure = chain.step(rt, attempt.deployment)
    return observation, failure or call_engine(rt, attempt, "tidy")
  end,
  Failed = function(rt, attempt)
    return {}, call_engine(rt, attempt, "tidy")
  end,
}

---Takes steps until the Deployment stays where it is.
---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@return Deployment deployment as it is now
---@return Failure? failure
local function advance(rt, deployment, current)
  local before = deployment.status or {}
  local observation, failure = STEP_BY_PHASE[phases.of(before)](rt, Attempt.new(rt, deployment, current))
  if not observation then
    return deployment, failure
  end
  local written, write_failure = status.record(rt, deployment, observation)
  if not written then
    return deployment, write_failure
  elseif failure or (phases.of(written.status) == phases.of(before) and written.status.engine == before.engine) then
    return written, failure
  end
  return advance(rt, written, current)
end

---@param rt Runtime
---@param deployment Deployment
---@param finalizers string[]
---@return Deployment? deployment
---@return Failure? failure
local function set_finalizers(rt, deployment, finalizers)
  local metadata = { resourceVersion = deployment.metadata.resourceVersion, finalizers = rt.json.array(finalizers) }
  return rt.kube.patch(deployment, { metadata = metadata }) --[[@as Deployment?]]
end

---What the Deployment owns goes by garbage collection. The banner cannot.
---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@return Failure?
local function finalize(rt, deployment, current)
  local finalizers = tables.concat(deployment.metadata.finalizers)
  local position = tables.index_of(finalizers, FINALIZER)
  if not position then
    return nil
  end
  table.remove(finalizers, position)
  return call_engine(rt, Attempt.new(rt, deployment, current), "finalize")
    or banner.remove(rt, deployment.metadata, true)
    or select(2, set_finalizers(rt, deployment, finalizers))
end

---@param rt Runtime
---@param deployment Deployment
---@return Requeue? requeue
---@return Failure? failure
local function reconcile(rt, deployment)
  local current, failure = settings.read(rt)
  if not current then
    return nil, failure
  elseif deployment.metadata.deletionTimestamp then
    failure = finalize(rt, deployment, current)
    return nil, not failures.is_absence(failure) and failure or nil
  elseif not tables.index_of(deployment.metadata.finalizers, FINALIZER) then
    local guarded
    guarded, failure = set_finalizers(rt, deployment, tables.concat(deployment.metadata.finalizers, { FINALIZER }))
    if not guarded then
      return nil, failure
    end
    deployment = guarded
  end

  deployment, failure = advance(rt, deployment, current)
  if failure and (failure.kind == "Conflict" or failure.kind == "NotFound") then -- this copy is out of date
    return nil, tables.merge(failure, { kind = "Conflict" })
  end
  local banner_failure = banner.show(rt, deployment, current)
  local phase = phases.of(deployment.status)
  if failure and failure.after and (phase == "Pending" or failure.kind == "Waiting") then -- status says why
    return { after = math.min(failure.after, RESYNC) }
  elseif failure or banner_failure then
    return nil, failure or banner_failure
  end
  return not phases.is_finished(phase) and { after = RESYNC } or nil
end

---@type Controller
return {
  name = "deployment",
  watch = KIND,
  watches = tables.concat(
    { settings.watch, tables.merge(KIND, { wake = "owner" }) },
    engines.watches(),
    banner.watches,
    run_access.watches()
  ),
  reconcile = reconcile,
  -- For a Deployment that went without its finalizer.
  gone = function(rt, ref)
    return nil, banner.remove(rt, ref)
  end,
}
