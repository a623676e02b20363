-- The health of kinds that run no pods themselves, and do not follow the standard conditions.
local conditions = require("engines.manifests.health.conditions")
local failures = require("lib.failures")
local tables = require("lib.tables")
local text = require("lib.text")

---@type table<string, HealthRule>
local kinds = {}

local HEALTHY = { status = "Healthy" }

---@param object Object
---@return string
local function phase_of(object)
  return tables.dig(object, "status", "phase") or "Pending"
end

kinds.Namespace = function(object)
  return phase_of(object) == "Terminating" and { status = "Progressing", message = "it is Terminating" } or HEALTHY
end

kinds["CustomResourceDefinition.apiextensions.k8s.io"] = function(object)
  local names = conditions.find(object, "NamesAccepted")
  if names and names.status == "False" then
    return { status = "Failed", message = conditions.describe(names) }
  end
  return conditions.holding(object, "Established") and HEALTHY
    or { status = "Progressing", message = "it is not Established yet" }
end

-- A claim of a WaitForFirstConsumer class cannot bind before its pod's phase, so it passes. So does one whose class the
-- account may not read. Its pod still waits for the volume.
kinds.PersistentVolumeClaim = function(object, _, kube)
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

-- Failed is not final for a CSV: OLM retries it when the cause clears.
kinds[CSV] = function(object)
  local phase, cause = phase_of(object), tables.dig(object, "status", "message")
  local message = ("%s is %s%s"):format(object.metadata.name, phase, cause and ": " .. cause or "")
  return phase == "Succeeded" and HEALTHY
    or { status = phase == "Failed" and "Degraded" or "Progressing", message = message }
end

---@param subscription Object
---@param kind string
---@param name string
---@return ObjectRef
local function in_namespace_of(subscription, kind, name)
  return { apiVersion = subscription.apiVersion, kind = kind, namespace = subscription.metadata.namespace, name = name }
end

local BLAMED_KINDS = { subscription = "Subscription", clusterserviceversion = "ClusterServiceVersion" }

---OLM leaves a condition true after its cause has gone: it garbage-collects old InstallPlans, and does not resolve
---again when a Subscription or a CSV that was in the way is deleted.
---@param subscription Object
---@param condition Condition
---@param kube Kube
---@return boolean
local function is_outdated(subscription, condition, kube)
  if condition.type == "InstallPlanMissing" then
    local installed = subscription.status.installedCSV
    return installed ~= nil and installed == (subscription.status.currentCSV or installed)
  end
  local message = condition.type == "ResolutionFailed" and text.given(condition.message) or ""
  for kind, name in message:gmatch("%f[%l](%l+) ([%w.-]+) exists") do
    if
      BLAMED_KINDS[kind]
      and failures.is_absence(select(2, kube.get(in_namespace_of(subscription, BLAMED_KINDS[kind], name))))
    then
      return true
    end
  end
  return false
end

kinds["Subscription.operators.coreos.com"] = function(object, rt, kube)
  for _, name in ipairs({ "ResolutionFailed", "BundleUnpackFailed", "InstallPlanFailed", "InstallPlanMissing" }) do
    local condition = conditions.holding(object, name)
    if condition and not is_outdated(object, condition, kube) then
      return { status = "Degraded", message = conditions.describe(condition) }
    end
  end
  local installed, pending =
    tables.dig(object, "status", "installedCSV"), conditions.holding(object, "InstallPlanPending")
  if not installed or (pending and pending.reason == "Installing") then -- an upgrade may await approval for ever
    return { status = "Progressing", message = pending and conditions.describe(pending) or "nothing is installed yet" }
  end
  local csv, failure = kube.get(in_namespace_of(object, "ClusterServiceVersion", installed))
  return csv and kinds[CSV](csv, rt, kube) or { status = "Unknown", message = assert(failure).message }
end

kinds["CatalogSource.operators.coreos.com"] = function(object)
  local state = tables.dig(object, "status", "connectionState", "lastObservedState")
  return state == "READY" and HEALTHY or { status = "Progressing", message = "its connection is " .. (state or "new") }
end

return kinds
