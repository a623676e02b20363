-- Tells a deletion that is meant for AWX too from one with `--cascade=orphan`. The finalizer that says so is gone within
-- moments, so each resource owns an empty object, from which orphaning takes the owner. That is a ControllerRevision,
-- because tenants can neither edit nor delete one.
local crds = require("services.crds")
local failures = require("lib.failures")
local owners = require("lib.owners")
local tables = require("lib.tables")

local anchor = {}

---@param resource Object
---@return Object
local function anchor_of(resource)
  local metadata = resource.metadata
  local owner = { apiVersion = resource.apiVersion, kind = resource.kind, name = metadata.name, uid = metadata.uid }
  return {
    apiVersion = "apps/v1",
    kind = "ControllerRevision",
    metadata = { namespace = metadata.namespace, name = "tower-" .. metadata.uid, ownerReferences = { owner } },
    revision = 1,
    data = {},
  }
end

---@param failure Failure?
---@return Failure?
local function explain(failure)
  local is_refused = failure and failure.kind == "Forbidden"
  return is_refused
      and tables.merge(failure, { message = assert(failure).message .. "; apply deploy/crds/tower again" })
    or failure
end

---@param pass TowerPass
---@return Failure?
function anchor.ensure(pass)
  local wanted = anchor_of(pass.resource)
  local found, failure = pass.rt.kube.get(wanted)
  if failures.is_absence(failure) then
    found, failure = pass.rt.kube.create(wanted)
  end
  pass.status.anchor = found and pass.resource.metadata.uid or pass.status.anchor
  return explain(failure)
end

---@param pass TowerPass of a resource that is being deleted
---@return string? reason why AWX is to be left as it is
---@return Failure? failure
function anchor.reason_to_stay(pass)
  local resource = pass.resource
  local is_uninstalled, failure = crds.is_being_deleted(pass.rt, resource)
  if is_uninstalled or failure then
    return is_uninstalled and "its CRD is being deleted" or nil, explain(failure)
  end
  local found
  found, failure = pass.rt.kube.get(anchor_of(resource))
  if failures.unless_absent(failure) then
    return nil, explain(failure)
  elseif tables.index_of(resource.metadata.finalizers, "orphan") or (found and not owners.owns(resource, found)) then
    return "it was deleted with --cascade=orphan"
  elseif not found and pass.status.anchor ~= resource.metadata.uid then -- a foreground deletion takes the anchor first
    return "it was deleted before the operator had taken it on"
  end
end

---Garbage collection leaves an orphan. Call it only after the resource has been let go, or the evidence is lost.
---@param pass TowerPass
function anchor.remove(pass)
  pass.rt.kube.delete(anchor_of(pass.resource))
end

return anchor
