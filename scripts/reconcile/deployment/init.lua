-- The Deployment controller. Each step observes, and what it finds is in status before the next step acts.
local Attempt = require("reconcile.deployment.attempt")
local banner = require("reconcile.deployment.banner")
local chain = require("reconcile.deployment.chain")
local engines = require("engines")
local failures = require("lib.failures")
local hooks = require("services.hooks")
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

---@type table<Phase, fun(rt: Runtime, attempt: Attempt): Progress?, Failure?>
local STEP_BY_PHASE = {
  Pending = launch.step,
  Running = function(rt, attempt)
    local progress, failure = track.step(rt, attempt)
    if progress and progress.phase == "Succeeded" and chain.is_empty(rt, attempt.deployment) then
      progress.chain = { children = {} } -- it saves a write
    end
    return progress, failure
  end,
  Succeeded = function(rt, attempt)
    local progress, failure = chain.step(rt, attempt.deployment)
    return progress, failure or call_engine(rt, attempt, "tidy")
  end,
  Failed = function(rt, attempt)
    return {}, call_engine(rt, attempt, "tidy")
  end,
}

---Takes steps until the Deployment stays where it is.
---@param rt Runtime
---@param versions Deployment[] as it was read; each version that is written is added
---@param current Settings
---@param seen_before? boolean it had the finalizer already
---@return Failure?
local function advance(rt, versions, current, seen_before)
  local deployment = versions[#versions]
  local before = deployment.status or {}
  local progress, failure = STEP_BY_PHASE[phases.of(before)](rt, Attempt.new(rt, deployment, current, seen_before))
  if not progress then
    return failure
  end
  local written, write_failure = status.record(rt, deployment, progress)
  versions[#versions + 1] = written
  if
    not written
    or failure
    or (phases.of(written.status) == phases.of(before) and written.status.engine == before.engine)
  then
    return write_failure or failure
  end
  return advance(rt, versions, current)
end

---Last of all, so that a slow or broken hook holds nothing up.
---@param rt Runtime
---@param versions Deployment[]
local function notify(rt, versions)
  for index = 2, #versions do
    local from, to = phases.of(versions[index - 1].status), phases.of(versions[index].status)
    if from ~= to then
      hooks.notify(rt, versions[index], from, to)
    end
  end
end

---@param rt Runtime
---@param deployment Deployment
---@param finalizers string[]
---@return Deployment? deployment
---@return Failure? failure
local function set_finalizers(rt, deployment, finalizers)
  local metadata = { resourceVersion = deployment.metadata.resourceVersion, finalizers = rt.json.array(finalizers) }
  local patched, failure = rt.kube.patch(deployment, { metadata = metadata })
  ---@cast patched Deployment?
  return patched, failure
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
  local seen_before = tables.index_of(deployment.metadata.finalizers, FINALIZER) ~= nil
  if not current then
    return nil, failure
  elseif deployment.metadata.deletionTimestamp then
    failure = finalize(rt, deployment, current)
    return nil, not failures.is_absence(failure) and failure or nil
  elseif not seen_before then
    local guarded
    guarded, failure = set_finalizers(rt, deployment, tables.concat(deployment.metadata.finalizers, { FINALIZER }))
    if not guarded then
      return nil, failure
    end
    deployment = guarded
  end

  local versions = { deployment }
  failure = advance(rt, versions, current, seen_before)
  deployment = versions[#versions]
  local out_of_date = failure and (failure.kind == "Conflict" or failure.kind == "NotFound")
  local banner_failure = not out_of_date and banner.show(rt, deployment, current) or nil
  notify(rt, versions)

  local phase = phases.of(deployment.status)
  if out_of_date then
    return nil, tables.merge(failure, { kind = "Conflict", retryable = true })
  elseif
    failure
    and failure.after
    and failure.kind ~= "PolicyError"
    and (phase == "Pending" or failure.kind == "Waiting")
  then
    return { after = math.min(failure.after, RESYNC) } -- status says why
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
    { settings.watch, settings.defaults_watch, tables.merge(KIND, { wake = "owner" }) },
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
