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
  end
  return crd ~= nil and crd.metadata.deletionTimestamp ~= nil
end

return crds
