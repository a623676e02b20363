-- The Deployment controller.
local KIND = require("lib.deployment_kind")
local banner = require("reconcile.deployment.banner")
local deletion = require("reconcile.deployment.deletion")
local dependants = require("reconcile.deployment.dependants")
local dependencies = require("reconcile.deployment.dependencies")
local engines = require("engines")
local failures = require("lib.failures")
local hooks = require("services.hooks")
local names = require("lib.names")
local operators = require("reconcile.deployment.operators")
local phases = require("lib.phases")
local record = require("reconcile.deployment.record")
local restore = require("reconcile.deployment.restore")
local run_access = require("services.run_access")
local settings = require("services.settings")
local steps = require("reconcile.deployment.steps")
local tables = require("lib.tables")

local FINALIZER = names.FINALIZER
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

---Gives the Deployment the finalizer, and a new one its first record, in one write.
---@param rt Runtime
---@param deployment Deployment
---@param seen_before boolean it has the finalizer
---@return Deployment? deployment as it is now
---@return Failure? failure
local function take_on(rt, deployment, seen_before)
  local is_new = restore.is_new(rt, deployment, seen_before)
  if seen_before and not is_new then
    return deployment
  end
  local metadata = {
    resourceVersion = deployment.metadata.resourceVersion,
    finalizers = not seen_before and tables.concat(deployment.metadata.finalizers, { FINALIZER }) or nil,
    annotations = is_new and { [names.RECORD] = record.encode(rt, deployment) } or nil,
  }
  local patched, failure = rt.kube.patch(deployment, { metadata = metadata }, { quiet = true })
  ---@cast patched Deployment?
  return patched, failure
end

---By position and not by version, since the garbage collector may be at work on its own finalizer.
---@param rt Runtime
---@param deployment Deployment
---@param position integer
---@return Failure?
local function remove_finalizer(rt, deployment, position)
  local path = "/metadata/finalizers/" .. position - 1
  local _, failure = rt.kube.patch(deployment, {
    { op = "test", path = "/metadata/uid", value = deployment.metadata.uid },
    { op = "test", path = path, value = FINALIZER },
    { op = "remove", path = path },
  }, { quiet = true })
  return failure and failure.status == 422 and tables.merge(failure, { retryable = true }) or failure
end

---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@return Requeue? requeue
---@return Failure? failure
local function finalize(rt, deployment, current)
  local position = tables.index_of(deployment.metadata.finalizers, FINALIZER)
  if not position then
    return nil
  end
  local failure = deletion.clear_up(rt, deployment, current) or remove_finalizer(rt, deployment, position)
  if failure and failure.kind == "Waiting" then
    return { after = math.min(failure.after or RESYNC, RESYNC) }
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
  end
  local known
  known, failure = take_on(rt, deployment, seen_before)
  if known then
    known, failure = restore.step(rt, known, current)
  end
  if not known then
    return nil, failure
  end

  local versions = { known }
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
  if failure then
    return nil, failure
  end
  return { after = operators.tend(rt, deployment, current, next_look(rt, deployment, current, after)) }
end

---@type Controller
return {
  name = "deployment",
  watch = KIND,
  watches = tables.concat(
    { settings.watch, settings.defaults_watch, tables.merge(KIND, { wake = "owner" }) },
    { dependencies.watch, dependants.watch },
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
