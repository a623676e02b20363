-- The health of kinds that run no pods themselves, and do not follow the standard conditions.
local failures = require("lib.failures")
local standard = require("engines.manifests.health.standard")
local tables = require("lib.tables")
local text = require("lib.text")

---@type table<string, HealthRule>
local rules = {}

local HEALTHY = { status = "Healthy" }

---@param object Object
---@return string
local function phase_of(object)
  return tables.dig(object, "status", "phase") or "Pending"
end

rules.Namespace = function(object)
  return phase_of(object) == "Terminating" and { status = "Progressing", message = "it is Terminating" } or HEALTHY
end

rules["CustomResourceDefinition.apiextensions.k8s.io"] = function(object)
  local names = standard.find(object, "NamesAccepted")
  if names and names.status == "False" then
    return { status = "Failed", message = standard.words(names) }
  end
  return standard.holding(object, "Established") and HEALTHY
    or { status = "Progressing", message = "it is not Established yet" }
end

-- A claim that binds on first use cannot do so before its pod's phase. Where the account may not read the class, that
-- is assumed: the pod still waits for its volume.
rules.PersistentVolumeClaim = function(object, _, kube)
  local phase, name = phase_of(object), tables.dig(object, "spec", "storageClassName") or ""
  if phase ~= "Pending" then
    return phase == "Bound" and HEALTHY or { status = "Degraded", message = "it is " .. phase }
  elseif name == "" then
    return { status = "Progressing", message = "it has no storage class, and no volume is bound to it" }
  end
  local class, failure = kube.get({ apiVersion = "storage.k8s.io/v1", kind = "StorageClass", name = name })
  if tables.dig(class, "volumeBindingMode") == "WaitForFirstConsumer" or tables.dig(failure, "kind") == "Forbidden" then
    return HEALTHY
  end
  local is_missing = failures.is_absence(failure)
  return {
    status = "Progressing",
    message = is_missing and ("it is not bound, and there is no StorageClass %s"):format(name) or "it is not bound",
  }
end

local CSV = "ClusterServiceVersion.operators.coreos.com"

-- Failed is not final for a CSV: OLM takes it up again when the cause clears.
rules[CSV] = function(object)
  local phase, cause = phase_of(object), tables.dig(object, "status", "message")
  local message = ("%s is %s%s"):format(object.metadata.name, phase, cause and ": " .. cause or "")
  return phase == "Succeeded" and HEALTHY
    or { status = phase == "Failed" and "Degraded" or "Progressing", message = message }
end

---@param subscription Object
---@param kind string
---@param name string
---@return ObjectRef
local function beside(subscription, kind, name)
  return { apiVersion = subscription.apiVersion, kind = kind, namespace = subscription.metadata.namespace, name = name }
end

local BLAMED_KINDS = { subscription = "Subscription", clusterserviceversion = "ClusterServiceVersion" }

---OLM leaves a condition true after its cause has gone: it collects old plans, and does not resolve again when a
---Subscription or a CSV that was in the way is deleted.
---@param subscription Object
---@param condition Condition
---@param kube Kube
---@return boolean
local function is_left_behind(subscription, condition, kube)
  if condition.type == "InstallPlanMissing" then
    local installed = subscription.status.installedCSV
    return installed ~= nil and installed == (subscription.status.currentCSV or installed)
  end
  local message = condition.type == "ResolutionFailed" and text.given(condition.message) or ""
  for kind, name in message:gmatch("%f[%l](%l+) ([%w.-]+) exists") do
    if
      BLAMED_KINDS[kind] and failures.is_absence(select(2, kube.get(beside(subscription, BLAMED_KINDS[kind], name))))
    then
      return true
    end
  end
  return false
end

rules["Subscription.operators.coreos.com"] = function(object, rt, kube)
  for _, name in ipairs({ "ResolutionFailed", "BundleUnpackFailed", "InstallPlanFailed", "InstallPlanMissing" }) do
    local condition = standard.holding(object, name)
    if condition and not is_left_behind(object, condition, kube) then
      return { status = "Degraded", message = standard.words(condition) }
    end
  end
  local installed, pending =
    tables.dig(object, "status", "installedCSV"), standard.holding(object, "InstallPlanPending")
  if not installed or (pending and pending.reason == "Installing") then -- an upgrade may await approval for ever
    return { status = "Progressing", message = pending and standard.words(pending) or "nothing is installed yet" }
  end
  local csv, failure = kube.get(beside(object, "ClusterServiceVersion", installed))
  return csv and rules[CSV](csv, rt, kube) or { status = "Unknown", message = assert(failure).message }
end

rules["CatalogSource.operators.coreos.com"] = function(object)
  local state = tables.dig(object, "status", "connectionState", "lastObservedState")
  return state == "READY" and HEALTHY or { status = "Progressing", message = "its connection is " .. (state or "new") }
end

return rules
