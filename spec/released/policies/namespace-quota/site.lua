-- A controller for another kind: a Namespace labelled example.com/size gets a quota, which is put back if it changes.
local owners = require("lib.owners")

local LABEL = "example.com/size"
local PODS_BY_SIZE = { small = "10", large = "100" }

---@type Controller
local quota = {
  name = "quota",
  watch = { apiVersion = "v1", kind = "Namespace", labelSelector = LABEL },
  watches = { { apiVersion = "v1", kind = "ResourceQuota", name = "size", wake = "owner" } },
  reconcile = function(rt, namespace)
    local size = namespace.metadata.labels[LABEL]
    if namespace.metadata.deletionTimestamp then
      return
    elseif not PODS_BY_SIZE[size] then
      rt.kube.event(namespace, { reason = "UnknownSize", message = size .. " is not small or large", warning = true })
      return
    end
    local _, failure = rt.kube.apply({
      apiVersion = "v1",
      kind = "ResourceQuota",
      metadata = { namespace = namespace.metadata.name, name = "size", ownerReferences = owners.references(namespace) },
      spec = { hard = { pods = PODS_BY_SIZE[size] } },
    }, { force = true })
    return nil, failure -- a failure is tried again, with back-off
  end,
}

---@type Site
return { controllers = { quota } }
