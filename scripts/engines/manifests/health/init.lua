-- Whether an object lets the next phase begin: by its `wait-for` annotation, else a site's script, else our own rules.
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local general = require("engines.manifests.health.general")
local hooks = require("engines.manifests.hooks")
local rules = require("engines.manifests.health.rules")
local scripts = require("engines.manifests.health.scripts")
local standard = require("engines.manifests.health.standard")
local tables = require("lib.tables")
local workloads = require("engines.manifests.health.workloads")

---@class Health
---@field status "Healthy"|"Suspended"|"Progressing"|"Missing"|"Degraded"|"Unknown"|"Failed" only Failed is final
---@field message? string
---@field reason? "Stuck"|"NoStatus"|"NotUnderstood"
---@field at? string when it failed, where a failure can outlast its cause

---@alias HealthRule fun(object: Object, rt: Runtime, kube: Kube): Health

local health = {}

local UNDER_WAY = tables.set("Progressing Missing Suspended")
local TROUBLED = tables.set("Degraded Failed")

---@param ref ObjectRef|Object
---@return HealthRule?
local function built_in_rule(ref)
  local kind = entries.group_kind(ref)
  return workloads[kind] or rules[kind] or (not entries.is_built_in(ref) and general or nil)
end

---Whether there is anything to wait for. A ConfigMap is not worth a request.
---@param entry InventoryEntry
---@return boolean
function health.is_judged(entry)
  return entry.wait ~= "None"
    and (entry.wait or built_in_rule(entry) or scripts.find(entries.group(entry), entry.kind)) ~= nil
end

---@param object Object
---@param name string
---@return Health
local function by_condition(object, name)
  local condition = standard.find(object, name)
  return standard.stale(object, condition)
    or (tables.dig(condition, "status") == "True" and { status = "Healthy" })
    or { status = "Progressing", message = condition and standard.words(condition) or "it has no condition " .. name }
end

---@param rt Runtime
---@param kube Kube the service account's
---@param object Object
---@param wait? string
---@return Health
function health.judge(rt, kube, object, wait)
  if object.metadata.deletionTimestamp then
    return { status = "Progressing", message = "it is being deleted" }
  end
  local script, rule = scripts.find(entries.group(object), object.kind), built_in_rule(object)
  local verdict = script and require("engines.manifests.health.argo")(rt, script, object)
    or rule and rule(object, rt, kube)
  if wait and wait ~= "Optional" then
    local awaited = by_condition(object, wait)
    return awaited.status ~= "Healthy" and verdict and TROUBLED[verdict.status] and verdict or awaited
  end
  local expects_none = verdict and verdict.reason == "NoStatus" and wait == "Optional"
  return not expects_none and verdict or { status = "Healthy" }
end

---What is fine for a service is not for a hook that runs: the release must not go on beside it, nor its delete policy
---take it half way.
---@param object Object
---@param verdict Health
---@return Health
local function until_it_ends(object, verdict)
  local state = tables.dig(object, "status", "phase") or tables.dig(object, "status", "state")
  local is_held = tables.dig(object, "spec", "suspend") == true and not standard.holding(object, "Complete")
  local has_not_ended = verdict.reason == "NoStatus"
    or (verdict.status == "Healthy" and (is_held or tostring(state):lower() == "running"))
  return has_not_ended and { status = "Progressing", message = "it is a hook, and has not run to its end" } or verdict
end

---@param rt Runtime
---@param kube Kube the service account's
---@param entry InventoryEntry
---@return Failure? hindrance Waiting while it is under way, and retryable while it may yet recover
---@return boolean? is_guess it passes because nothing in its status is understood
function health.probe(rt, kube, entry)
  local object, failure = kube.get(entry)
  if failure and failure.kind == "NotFound" then -- a Job that was made again would run twice
    local hint = "Find what deleted it. If it is meant to go, annotate it techzone.ibm.com/wait-for: None."
    return { kind = "Missing", message = "it was deleted before it was seen to be healthy", hint = hint }
  elseif not object then
    return failure
  end
  local verdict = health.judge(rt, kube, object, entry.wait)
  if entry.hook and hooks.is_run(entry) and not entry.wait then
    verdict = until_it_ends(object, verdict)
  end
  local message = verdict.message or ("it is " .. verdict.status)
  if UNDER_WAY[verdict.status] then
    return failures.waiting(message, nil, verdict.reason)
  end
  local trouble = { kind = verdict.status, retryable = verdict.status ~= "Failed", message = message, at = verdict.at }
  return verdict.status ~= "Healthy" and trouble or nil, verdict.reason == "NotUnderstood"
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
