-- Tells `kubectl delete --cascade=orphan`, which must leave AWX alone, from other deletions.
--
-- The finalizers `orphan` and `foregroundDeletion` are gone within moments. So each resource owns two empty
-- ControllerRevisions, which tenants can neither edit nor delete, and we read what garbage collection has done to them.
-- The Namespace owns the anchor too, so that it outlasts every kind of deletion.
--
--   Deletion      The anchor                  The witness
--   background    is still the resource's     is still the resource's
--   foreground    is the Namespace's alone    is gone
--   orphan        is the Namespace's alone    has no owner
local crds = require("services.crds")
local owners = require("lib.owners")
local step = require("lib.step")
local tables = require("lib.tables")

local need, optional = step.need, step.optional

local anchor = {}

---@param ctx TowerContext
---@param role "anchor"|"witness"
---@return Object
local function revision(ctx, role)
  local owner = ctx.resource.metadata
  local metadata = { namespace = owner.namespace, name = ("tower-%s-%s"):format(role, owner.uid) }
  return { apiVersion = "apps/v1", kind = "ControllerRevision", metadata = metadata, revision = 1, data = {} }
end

---Passes on a call's results. If the operator lacks the right, the failure says where that comes from.
---@generic T
---@param result T
---@param failure Failure?
---@param ... any further results, which are dropped
---@return T result
---@return Failure? failure
local function advise(result, failure, ...) -- luacheck: no unused args
  if failure and failure.kind == "Forbidden" then
    failure = tables.merge(failure, { message = failure.message .. "; apply deploy/crds/tower again" })
  end
  return result, failure
end

---@param ctx TowerContext
---@param role "anchor"|"witness"
---@return Object?
local function find(ctx, role)
  return optional(advise(ctx.rt.kube.get(revision(ctx, role))))
end

---@param ctx TowerContext
---@param role "anchor"|"witness"
---@param ... Object its owners
local function create(ctx, role, ...)
  local wanted, references = revision(ctx, role), {}
  for index, owner in ipairs({ ... }) do
    references[index] =
      { apiVersion = owner.apiVersion, kind = owner.kind, name = owner.metadata.name, uid = owner.metadata.uid }
  end
  wanted.metadata.ownerReferences = references
  need(advise(ctx.rt.kube.create(wanted)))
end

---The witness comes first, since an anchor without one would look like a foreground deletion.
---@param ctx TowerContext
function anchor.ensure(ctx)
  if not find(ctx, "witness") then
    create(ctx, "witness", ctx.resource)
  end
  if not find(ctx, "anchor") then
    local namespace = { apiVersion = "v1", kind = "Namespace", name = ctx.resource.metadata.namespace }
    create(ctx, "anchor", ctx.resource, need(ctx.rt.kube.get(namespace)))
  end
end

---@param ctx TowerContext of a resource that is being deleted
---@return string? reason why AWX is to be left as it is
function anchor.reason_to_orphan(ctx)
  local resource = ctx.resource
  if need(advise(crds.is_being_deleted(ctx.rt, resource))) then
    return "its CRD is being deleted"
  end
  local witness = find(ctx, "witness")
  if tables.index_of(resource.metadata.finalizers, "orphan") or (witness and not owners.owns(resource, witness)) then
    return "it was deleted with --cascade=orphan"
  elseif not find(ctx, "anchor") then
    return "it has no anchor, so --cascade=orphan cannot be ruled out"
  end
end

---Deletes the pair of a resource that has no finalizer. Garbage collection would leave the anchor, which the Namespace owns
---too, and a witness that was orphaned.
---@param ctx TowerContext
function anchor.remove(ctx)
  optional(ctx.rt.kube.delete(revision(ctx, "anchor")))
  optional(ctx.rt.kube.delete(revision(ctx, "witness")))
end

return anchor
