-- Deleting a CRD deletes every resource of its kind, though nobody asked for what those stand for to be removed.
local failures = require("lib.failures")

local crds = {}

---The operator needs the right to `get` that CRD.
---@param rt Runtime
---@param object Object a custom resource
---@return boolean? is_being_deleted
---@return Failure? failure
function crds.is_being_deleted(rt, object)
  local resource, failure = rt.kube.resource(object)
  if not resource then
    return nil, failure
  end
  local name = resource.plural .. "." .. object.apiVersion:match("^[^/]*")
  local crd
  crd, failure = rt.kube.get({ apiVersion = "apiextensions.k8s.io/v1", kind = "CustomResourceDefinition", name = name })
  if failures.unless_absent(failure) then
    return nil, failure
  elseif crd then
    return crd.metadata.deletionTimestamp ~= nil
  end
  failure = select(2, rt.kube.get(object)) -- if the CRD has just gone, so has the object
  return failures.is_absence(failure), failures.unless_absent(failure)
end

return crds
