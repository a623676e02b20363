-- The proof that a Deployment's deletion is meant to take along what an engine made for it.
--
-- The finalizers `orphan` and `foregroundDeletion` are gone within moments, so a teardown that starts later reads the
-- kind of deletion from what garbage collection has done to two empty objects. The anchor is a ConfigMap that the
-- Namespace owns too, so that it outlasts every kind. The witness is a ControllerRevision, which tenants cannot delete.
--
--   Deletion      The anchor                    The witness
--   background    is still the Deployment's     is there
--   foreground    is the Namespace's alone      is gone
--   orphan        is the Namespace's alone      is there
--
-- With no anchor there is no proof, and nothing is removed.
local failures = require("lib.failures")
local names = require("lib.names")
local owners = require("lib.owners")
local tables = require("lib.tables")

---@class Anchor
---@field private rt Runtime
---@field private attempt Attempt
---@field private anchor ObjectRef
---@field private witness ObjectRef
---@field private namespace ObjectRef
local Anchor = {}
Anchor.__index = Anchor

---@param rt Runtime
---@param attempt Attempt
---@param engine string
---@param uid? string that of an earlier Deployment of this name, for the anchor which it has left
---@return Anchor
function Anchor.of(rt, attempt, engine, uid)
  local suffix = ("-%s-%s"):format(engine, names.digest(rt, uid or attempt.deployment.metadata.uid))
  local key = { namespace = attempt.namespace, name = names.fit(rt, attempt.name, suffix, 253) }
  return setmetatable({
    rt = rt,
    attempt = attempt,
    anchor = tables.merge(key, { apiVersion = "v1", kind = "ConfigMap" }),
    witness = tables.merge(key, { apiVersion = "apps/v1", kind = "ControllerRevision" }),
    namespace = { apiVersion = "v1", kind = "Namespace", name = attempt.namespace },
  }, Anchor)
end

---@private
---@param ref ObjectRef|Object
---@return Object? object
---@return Failure? failure none for an absence
function Anchor:find(ref)
  local object, failure = self.rt.kube.get(ref)
  return object, failures.unless_absent(failure)
end

---@private
---@param object Object?
---@return boolean
function Anchor:is_owned(object)
  return object ~= nil and owners.owns(self.attempt.deployment, object)
end

---One from an earlier version has no witness, and is the Deployment's alone.
---@param anchor Object?
---@return boolean
local function has_witness(anchor)
  return tables.find(tables.dig(anchor, "metadata", "ownerReferences"), "kind", "Namespace") ~= nil
end

---@return boolean is_in_place
---@return Failure? failure
function Anchor:is_in_place()
  local anchor, failure = self:find(self.anchor)
  if not (self:is_owned(anchor) and has_witness(anchor)) then
    return false, failure
  end
  local witness
  witness, failure = self:find(self.witness)
  return self:is_owned(witness), failure
end

---The anchor goes first: without its witness it could pass for the trace of a foreground deletion.
---@return Failure?
function Anchor:remove()
  return failures.unless_absent(select(2, self.rt.kube.delete(self.anchor)))
    or failures.unless_absent(select(2, self.rt.kube.delete(self.witness)))
end

---The server is asked, because an anchor that is made after `--cascade=orphan` would be a false proof.
---@private
---@return Failure? failure a Conflict if the Deployment has been deleted
function Anchor:check_deployment()
  local live, failure = self:find(self.attempt.deployment)
  if
    failure
    or (live and live.metadata.uid == self.attempt.deployment.metadata.uid and not live.metadata.deletionTimestamp)
  then
    return failure
  end
  return { kind = "Conflict", retryable = true, message = "the Deployment is being deleted" }
end

---@private
---@param ref ObjectRef
---@param fields? table
---@param co_owner? table
---@return Failure?
function Anchor:create(ref, fields, co_owner)
  local metadata = {
    namespace = ref.namespace,
    name = ref.name,
    labels = self.attempt:labels(),
    ownerReferences = tables.concat(owners.references(self.attempt.deployment), { co_owner }),
  }
  local object = tables.merge(fields, { apiVersion = ref.apiVersion, kind = ref.kind, metadata = metadata })
  return select(2, owners.create_once(self.rt, self.attempt.deployment, object))
end

---Makes the pair anew, unless it is in place. Call it before anything is made, and again from `tidy`.
---@return Failure?
function Anchor:ensure()
  local is_in_place, failure = self:is_in_place()
  if is_in_place or failure then
    return failure
  end
  local namespace
  namespace, failure = self.rt.kube.get(self.namespace)
  failure = failure or self:check_deployment() or self:remove()
  if not namespace or failure then
    return failure
  end
  local co_owner =
    { apiVersion = "v1", kind = "Namespace", name = self.attempt.namespace, uid = namespace.metadata.uid }
  failure = self:create(self.witness, { revision = 0, data = {} }) or self:create(self.anchor, nil, co_owner)
  local too_late = self:check_deployment()
  return too_late and (self:remove() or too_late) or failure
end

---For a Deployment that is being deleted.
---@return boolean is_meant
---@return Failure? failure
---@return boolean? is_unknown nothing shows that it was orphaned either
function Anchor:is_removal_meant()
  local metadata = self.attempt.deployment.metadata
  if tables.index_of(metadata.finalizers, "orphan") then
    return false
  end
  local found = {}
  for _, part in ipairs({ "anchor", "witness", "namespace" }) do -- the last may be what took the others
    local failure
    found[part], failure = self:find(self[part])
    if failure then
      return false, failure
    end
  end
  local namespace_deleted_at = tables.dig(found.namespace, "metadata", "deletionTimestamp")
  if found.witness and not self:is_owned(found.witness) then
    return false
  elseif self:is_owned(found.anchor) or tables.index_of(metadata.finalizers, "foregroundDeletion") then
    return true
  elseif namespace_deleted_at then
    return namespace_deleted_at <= metadata.deletionTimestamp, nil, not found.anchor
  end
  return has_witness(found.anchor) and not found.witness, nil, not found.anchor
end

return Anchor
