-- Whether an object lets the next phase begin. The first of these that applies decides:
--
--   its `wait-for` annotation   the named condition must be True
--   a site's script             `scripts` finds it, and `argo` runs it
--   a rule for its kind         in `workloads` or `kinds`
--   the words in its status     `general` reads any custom kind, with `vocabulary`
--
-- Healthy passes. Progressing, Missing and Suspended are waited for. Degraded and Unknown are transient failures, and
-- Failed is a permanent one.
local conditions = require("engines.manifests.health.conditions")
local general = require("engines.manifests.health.general")
local inventory = require("engines.manifests.inventory")
local kinds = require("engines.manifests.health.kinds")
local scripts = require("engines.manifests.health.scripts")
local step = require("lib.step")
local tables = require("lib.tables")
local workloads = require("engines.manifests.health.workloads")

---@class HealthVerdict
---@field status "Healthy"|"Suspended"|"Progressing"|"Missing"|"Degraded"|"Unknown"|"Failed"
---@field message? string
---@field reason? "Stuck"|"NoStatus"|"NotUnderstood"
---@field at? string when it failed, for a kind whose status keeps a failure after its cause has gone
---@field grace? integer the seconds that it gets to recover from a failure of an earlier attempt

---@class HealthFailure: Failure
---@field grace? integer that of the verdict

---@alias HealthRule fun(object: Object, rt: Runtime, kube: Kube): HealthVerdict

local health = {}

local UNDER_WAY = tables.set("Progressing Missing Suspended")
local TROUBLED = tables.set("Degraded Failed")

---@param ref ObjectRef|Object
---@return HealthRule?
local function built_in_rule(ref)
  local kind = inventory.group_kind(ref)
  return workloads[kind] or kinds[kind] or (not inventory.is_built_in(ref) and general or nil)
end

---Whether there is anything to wait for. A ConfigMap is not worth a request.
---@param entry InventoryEntry
---@return boolean
function health.is_judged(entry)
  return entry.wait ~= "None"
    and (entry.wait or built_in_rule(entry) or scripts.find(inventory.group(entry), entry.kind)) ~= nil
end

---@param object Object
---@param name string
---@return HealthVerdict
local function by_condition(object, name)
  local condition = conditions.find(object, name)
  return conditions.stale(object, condition)
    or (tables.dig(condition, "status") == "True" and { status = "Healthy" })
    or {
      status = "Progressing",
      message = condition and conditions.describe(condition) or "it has no condition " .. name,
    }
end

---@param rt Runtime
---@param kube Kube the service account's
---@param object Object
---@param wait? string
---@return HealthVerdict
function health.judge(rt, kube, object, wait)
  if object.metadata.deletionTimestamp then
    return { status = "Progressing", message = "it is being deleted" }
  end
  local script, rule = scripts.find(inventory.group(object), object.kind), built_in_rule(object)
  local verdict = script and require("engines.manifests.health.argo")(rt, script, object)
    or rule and rule(object, rt, kube)
  if wait and wait ~= "Optional" then
    local awaited = by_condition(object, wait)
    return awaited.status ~= "Healthy" and verdict and TROUBLED[verdict.status] and verdict or awaited
  end
  local expects_none = verdict and verdict.reason == "NoStatus" and wait == "Optional"
  return not expects_none and verdict or { status = "Healthy" }
end

---A service is healthy while it runs, but a hook only once it has ended. Otherwise the release would go on beside it,
---or its delete policy would remove it half way.
---@param object Object
---@param verdict HealthVerdict
---@return HealthVerdict
local function until_it_ends(object, verdict)
  local state = tables.dig(object, "status", "phase") or tables.dig(object, "status", "state")
  local is_held = tables.dig(object, "spec", "suspend") == true and not conditions.holding(object, "Complete")
  local has_not_ended = verdict.reason == "NoStatus"
    or (verdict.status == "Healthy" and (is_held or tostring(state):lower() == "running"))
  return has_not_ended and { status = "Progressing", message = "it is a hook, and has not run to its end" } or verdict
end

---Ends the step unless the object is healthy.
---@param rt Runtime
---@param kube Kube the service account's
---@param entry InventoryEntry
---@param started_at string the attempt's start: an object that failed before it may yet recover
---@return boolean is_guess it passes because nothing in its status is understood
function health.await(rt, kube, entry, started_at)
  local object, failure = kube.get(entry)
  if failure and failure.kind == "NotFound" then -- it is not applied again, since a Job would run twice
    local hint = "Find what deleted it. If it is meant to go, annotate it techzone.ibm.com/wait-for: None."
    step.fail({ kind = "Missing", message = "it was deleted before it was seen to be healthy", hint = hint })
  end
  object = step.need(object, failure)
  local verdict = health.judge(rt, kube, object, entry.wait)
  if entry.hook and inventory.is_run(entry) and not entry.wait then
    verdict = until_it_ends(object, verdict)
  end
  local message = verdict.message or ("it is " .. verdict.status)
  local status = verdict.at and verdict.at <= started_at and "Degraded" or verdict.status
  if UNDER_WAY[status] then
    step.wait(message, nil, verdict.reason)
  elseif status ~= "Healthy" then
    step.fail({ kind = status, retryable = status ~= "Failed", message = message, grace = verdict.grace })
  end
  return verdict.reason == "NotUnderstood"
end

---Whether it is a Job or another run that has begun and not ended. One whose pod cannot start has not begun.
---@param rt Runtime
---@param kube Kube the service account's
---@param entry InventoryEntry
---@return boolean
function health.is_at_work(rt, kube, entry)
  local object = inventory.is_run(entry) and step.optional(kube.get(entry))
  if not object or (entry.kind == "Pod" and (tables.dig(object, "spec", "restartPolicy") or "Always") == "Always") then
    return false
  end
  local verdict = health.judge(rt, kube, object)
  verdict = entry.hook and until_it_ends(object, verdict) or verdict
  local cannot_start = verdict.reason == "Stuck"
    and not verdict.message:find("keeps crashing")
    and (tables.dig(object, "status", "ready") or 0) == 0
  return verdict.status ~= "Healthy" and verdict.status ~= "Failed" and not cannot_start
end

---Whether the kind is meant to have a status, so that an object with none has not been seen by its controller.
---@param rt Runtime
---@param entry InventoryEntry
---@return boolean
function health.expects_status(rt, entry)
  local list = rt.kube.resources(entry.apiVersion)
  for _, resource in ipairs(tables.dig(list, "resources") or {}) do
    if resource.kind == entry.kind and resource.name:find("/status$") then
      return true
    end
  end
  return list == nil
end

return health
