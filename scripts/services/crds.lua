-- Deleting a CRD deletes every resource of its kind. That is an uninstall, and must not tear down what they describe.
local step = require("lib.step")

local crds = {}

---The operator needs the right to `get` that CRD.
---@type fun(rt: Runtime, object: Object): boolean?, Failure?
crds.is_being_deleted = step.public(function(rt, object)
  local name = step.need(rt.kube.resource(object)).plural .. "." .. object.apiVersion:match("^[^/]*")
  local crd = step.optional(
    rt.kube.get({ apiVersion = "apiextensions.k8s.io/v1", kind = "CustomResourceDefinition", name = name })
  )
  if crd then
    return crd.metadata.deletionTimestamp ~= nil
  end
  return step.optional(rt.kube.get(object)) == nil -- if the CRD has just gone, so has the object
end)

return crds
