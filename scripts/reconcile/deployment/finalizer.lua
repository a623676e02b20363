-- The finalizer, which keeps a deleted Deployment until its run is told to stop and its engines have cleared up.
local backup = require("reconcile.deployment.backup")
local crds = require("services.crds")
local failures = require("lib.failures")
local names = require("lib.names")
local step = require("lib.step")
local tables = require("lib.tables")

local finalizer = {}

---@param deployment Deployment
---@return boolean
function finalizer.is_on(deployment)
  return tables.index_of(deployment.metadata.finalizers, names.FINALIZER) ~= nil
end

---Gives the Deployment the finalizer, and a new one its first record for a backup, in one write.
---@param rt Runtime
---@param deployment Deployment
---@return Deployment deployment as it is now
function finalizer.add(rt, deployment)
  local is_on = finalizer.is_on(deployment)
  local annotations = backup.first_record(rt, deployment, is_on)
  if is_on and not annotations then
    return deployment
  end
  local metadata = {
    resourceVersion = deployment.metadata.resourceVersion,
    finalizers = not is_on and tables.concat(deployment.metadata.finalizers, { names.FINALIZER }) or nil,
    annotations = annotations,
  }
  return step.need(rt.kube.patch(deployment, { metadata = metadata }, { quiet = true })) --[[@as Deployment]]
end

---By position and not by version, since the garbage collector may be at work on its own finalizer.
---@param rt Runtime
---@param deployment Deployment
function finalizer.remove(rt, deployment)
  local path = "/metadata/finalizers/" .. tables.index_of(deployment.metadata.finalizers, names.FINALIZER) - 1
  local _, failure = rt.kube.patch(deployment, {
    { op = "test", path = "/metadata/uid", value = deployment.metadata.uid },
    { op = "test", path = path, value = names.FINALIZER },
    { op = "remove", path = path },
  }, { quiet = true })
  if failure and failure.status == 422 then -- a test has failed
    step.fail(tables.merge(failure, { kind = "Conflict", retryable = true }))
  end
  step.check(failures.unless_absent(failure))
end

---@param deployment Deployment
---@return boolean is_orphaning the user has asked that what it owns stay
function finalizer.is_orphaning(deployment)
  return tables.index_of(deployment.metadata.finalizers, "orphan") ~= nil
end

---Deleting the CRD deletes every Deployment, though nobody asked for the applications to go. So garbage collection is
---told to take nothing.
---@param rt Runtime
---@param deployment Deployment
---@return boolean is_uninstalling
function finalizer.orphan_if_uninstalling(rt, deployment)
  local is_uninstalling, failure = crds.is_being_deleted(rt, deployment)
  if failure then
    step.fail(failures.explain(failure, "cannot tell whether the CRD is being deleted", "Unknown"))
  elseif is_uninstalling then
    step.optional(rt.kube.delete(deployment, { propagation = "Orphan" }))
  end
  return is_uninstalling == true
end

return finalizer
