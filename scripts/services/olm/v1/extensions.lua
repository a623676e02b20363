-- The ClusterExtensions of a package, and whether their operators run.
local hindrances = require("services.olm.hindrances")
local tables = require("lib.tables")
local workloads = require("engines.manifests.health.workloads")

local extensions = {}

local OWNED_BY = "olm.operatorframework.io/owner-kind=ClusterExtension,olm.operatorframework.io/owner-name="

extensions.KIND = { apiVersion = "olm.operatorframework.io/v1", kind = "ClusterExtension" }

---@param install Install
---@param package string
---@return Object[]? extensions
---@return Failure? failure
function extensions.of(install, package)
  local all, failure = install:list(extensions.KIND)
  local found = {}
  for _, extension in ipairs(all or {}) do
    found[#found + 1] = tables.dig(extension, "spec", "source", "catalog", "packageName") == package and extension
      or nil
  end
  return all and found, failure
end

---@param install Install
---@param extension Object
---@return Object[]? workloads the apps/v1 Deployments of its bundle
---@return Failure? failure
function extensions.workloads(install, extension)
  local query = { namespace = extension.spec.namespace, labelSelector = OWNED_BY .. extension.metadata.name }
  return install:list({ apiVersion = "apps/v1", kind = "Deployment" }, query)
end

---OLM says Installed once it has applied the bundle, with no wait for pods.
---@param install Install
---@param extension Object
---@return Failure?
function extensions.check_pods(install, extension)
  local present, failure = extensions.workloads(install, extension)
  for _, workload in ipairs(present or {}) do
    local verdict = assert(workloads["Deployment.apps"](workload, install.rt, install.kube))
    local namespace, name = workload.metadata.namespace, workload.metadata.name
    if verdict.status ~= "Healthy" then
      local message = ("Its deployment.apps %s/%s is not ready: %s."):format(namespace, name, verdict.message)
      local hint = ("See: kubectl describe deployment.apps %s -n %s, and its pods."):format(name, namespace)
      if verdict.status ~= "Progressing" or verdict.reason == "Stuck" then
        return hindrances.trouble("PodsNotReady", message, hint)
      end
      failure = failure or tables.merge(hindrances.wait("Starting", message), { hint = hint })
    end
  end
  return failure
end

return extensions
