-- The proof that a deletion is meant for AWX too. The finalizers `orphan` and `foregroundDeletion` are gone within
-- moments, so the kind of deletion is read from what garbage collection has done to two empty ControllerRevisions, which
-- tenants can neither edit nor delete. The Namespace owns the anchor too, so that it outlasts every kind.
--
--   Deletion      The anchor                  The witness
--   background    is still the resource's     is still the resource's
--   foreground    is the Namespace's alone    is gone
--   orphan        is the Namespace's alone    is nobody's
local crds = require("services.crds")
local failures = require("lib.failures")
local owners = require("lib.owners")
local tables = require("lib.tables")

local anchor = {}

---@param resource Object
---@param part "anchor"|"witness"
---@return Object
local function revision(resource, part)
  local metadata =
    { namespace = resource.metadata.namespace, name = ("tower-%s-%s"):format(part, resource.metadata.uid) }
  return { apiVersion = "apps/v1", kind = "ControllerRevision", metadata = metadata, revision = 1, data = {} }
end

---@param failure Failure?
---@return Failure?
local function explain(failure)
  local is_refused = failure and failure.kind == "Forbidden"
  local advice = "; apply deploy/crds/tower again"
  return is_refused and tables.merge(failure, { message = assert(failure).message .. advice }) or failure
end

---@param pass TowerPass
---@param part "anchor"|"witness"
---@return Object? found
---@return Failure? failure none for an absence
local function find(pass, part)
  local found, failure = pass.rt.kube.get(revision(pass.resource, part))
  return found, explain(failures.unless_absent(failure))
end

---@param owner Object
---@return table
local function reference_to(owner)
  return { apiVersion = owner.apiVersion, kind = owner.kind, name = owner.metadata.name, uid = owner.metadata.uid }
end

---@param pass TowerPass
---@param part "anchor"|"witness"
---@return Failure?
local function ensure(pass, part)
  local found, failure = find(pass, part)
  if found or failure then
    return failure
  end
  local wanted = revision(pass.resource, part)
  wanted.metadata.ownerReferences = { reference_to(pass.resource) }
  if part == "anchor" then
    local namespace, unread =
      pass.rt.kube.get({ apiVersion = "v1", kind = "Namespace", name = wanted.metadata.namespace })
    if not namespace then
      return unread
    end
    table.insert(wanted.metadata.ownerReferences, reference_to(namespace))
  end
  return explain((select(2, pass.rt.kube.create(wanted))))
end

---The witness comes first, since an anchor without one could pass for the trace of a foreground deletion.
---@param pass TowerPass
---@return Failure?
function anchor.ensure(pass)
  return ensure(pass, "witness") or ensure(pass, "anchor")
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
  local witness, unread = find(pass, "witness")
  if unread then
    return nil, unread
  elseif
    tables.index_of(resource.metadata.finalizers, "orphan") or (witness and not owners.owns(resource, witness))
  then
    return "it was deleted with --cascade=orphan"
  end
  local found
  found, failure = find(pass, "anchor")
  return not (found or failure) and "it has no anchor, so --cascade=orphan cannot be ruled out" or nil, failure
end

---Call it once the resource has been let go. Garbage collection takes neither an anchor nor an orphan.
---@param pass TowerPass
function anchor.remove(pass)
  if not failures.unless_absent(select(2, pass.rt.kube.delete(revision(pass.resource, "anchor")))) then
    pass.rt.kube.delete(revision(pass.resource, "witness"))
  end
end

return anchor
