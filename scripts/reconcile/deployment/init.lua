-- The Deployment controller.
local KIND = require("reconcile.deployment.kind")
local banner = require("reconcile.deployment.banner")
local deletion = require("reconcile.deployment.deletion")
local dependencies = require("reconcile.deployment.dependencies")
local engines = require("engines")
local failures = require("lib.failures")
local hooks = require("services.hooks")
local phases = require("reconcile.deployment.phases")
local run_access = require("services.run_access")
local settings = require("services.settings")
local steps = require("reconcile.deployment.steps")
local tables = require("lib.tables")

local FINALIZER = "techzone.ibm.com/console-notification-cleanup"
local RESYNC = 30 -- only a safety net: watches bring every change
local BEAT = 5 -- resyncs that fall together cost a third of those that each wake the process

---Last of all, so that a slow or broken hook delays no write to this Deployment.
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
  local patched, failure = rt.kube.patch(deployment, { metadata = metadata }, { quiet = true })
  ---@cast patched Deployment?
  return patched, failure
end

---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@return Requeue? requeue
---@return Failure? failure
local function finalize(rt, deployment, current)
  local finalizers = tables.concat(deployment.metadata.finalizers)
  local position = tables.index_of(finalizers, FINALIZER)
  if not position then
    return nil
  end
  table.remove(finalizers, position)
  local failure = deletion.clear_up(rt, deployment, current) or select(2, set_finalizers(rt, deployment, finalizers))
  if failure and failure.kind == "Waiting" then
    return { after = failure.after or RESYNC }
  end
  return nil, failures.unless_absent(failure)
end

---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@param wanted? number by the last step
---@return number? seconds
local function next_look(rt, deployment, current, wanted)
  if phases.is_finished(phases.of(deployment.status)) then
    local shown_for = current.banners == "each" and banner.seconds_left(rt, deployment, current)
    return wanted or (shown_for and shown_for > 0 and shown_for or nil)
  end
  local deadline = tables.dig(deployment, "status", "deadline")
  local time_left = deadline and rt.time.parse(deadline) - rt.time.now() or 0
  return math.min(wanted or RESYNC, time_left > 0 and time_left or RESYNC, RESYNC - rt.time.now() % BEAT)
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
    return finalize(rt, deployment, current)
  elseif not seen_before then
    local guarded
    guarded, failure = set_finalizers(rt, deployment, tables.concat(deployment.metadata.finalizers, { FINALIZER }))
    if not guarded then
      return nil, failure
    end
    deployment = guarded
  end

  local versions = { deployment }
  local after
  after, failure = steps.take(rt, versions, current, seen_before)
  deployment = versions[#versions]
  local out_of_date = failure and (failure.kind == "Conflict" or failure.kind == "NotFound")
  local banner_failure = not out_of_date and banner.show(rt, deployment, current) or nil
  notify(rt, versions)

  local is_explained = failure and (phases.of(deployment.status) == "Pending" or failure.kind == "Waiting")
  if out_of_date then
    return nil, tables.merge(failure, { kind = "Conflict", retryable = true })
  elseif failure and failure.after and is_explained and failure.kind ~= "PolicyError" then -- status says why
    after, failure = failure.after, nil
  end
  failure = failure or banner_failure
  return not failure and { after = next_look(rt, deployment, current, after) } or nil, failure
end

---@type Controller
return {
  name = "deployment",
  watch = KIND,
  watches = tables.concat(
    { settings.watch, settings.defaults_watch, tables.merge(KIND, { wake = "owner" }), dependencies.watch },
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
