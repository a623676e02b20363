-- The ClusterExtensions of a package, and whether their operators run.
local blockers = require("services.olm.blockers")
local step = require("lib.step")
local tables = require("lib.tables")
local workloads = require("engines.manifests.health.workloads")

local need = step.need

local extensions = {}

local OWNED_BY = "olm.operatorframework.io/owner-kind=ClusterExtension,olm.operatorframework.io/owner-name="

extensions.KIND = { apiVersion = "olm.operatorframework.io/v1", kind = "ClusterExtension" }

---@param install Install
---@param package string
---@return Object[]
function extensions.of(install, package)
  local found = {}
  for _, extension in ipairs(need(install:list(extensions.KIND))) do
    local is_of_package = tables.dig(extension, "spec", "source", "catalog", "packageName") == package
    found[#found + 1] = is_of_package and extension or nil
  end
  return found
end

---@param install Install
---@param extension Object
---@return Object[] workloads the apps/v1 Deployments of its bundle
function extensions.workloads(install, extension)
  local query = { namespace = extension.spec.namespace, labelSelector = OWNED_BY .. extension.metadata.name }
  return need(install:list({ apiVersion = "apps/v1", kind = "Deployment" }, query))
end

---OLM says Installed once it has applied the bundle, with no wait for pods. A workload that is stuck is named first.
---@param install Install
---@param extension Object
function extensions.check_pods(install, extension)
  local starting
  for _, workload in ipairs(extensions.workloads(install, extension)) do
    local verdict = assert(workloads["Deployment.apps"](workload, install.rt, install.kube))
    local namespace, name = workload.metadata.namespace, workload.metadata.name
    if verdict.status ~= "Healthy" then
      local message = ("Its deployment.apps %s/%s is not ready: %s."):format(namespace, name, verdict.message)
      local hint = ("See: kubectl describe deployment.apps %s -n %s, and its pods."):format(name, namespace)
      if verdict.status ~= "Progressing" or verdict.reason == "Stuck" then
        blockers.stuck("PodsNotReady", message, hint)
      end
      starting = starting or { message = message, hint = hint }
    end
  end
  if starting then
    blockers.wait("Starting", starting.message, starting)
  end
end

return extensions
