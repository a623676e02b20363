-- Tells whether a Deployment's deletion is meant to take along what an engine made for it, or was `--cascade=orphan`.
--
-- The finalizers `orphan` and `foregroundDeletion` are gone within moments, so a teardown that starts later reads the
-- kind of deletion from what garbage collection has done to two empty objects that the Deployment owns. The anchor is a
-- ConfigMap that the Namespace owns too, so that it survives every kind of deletion. The witness is a
-- ControllerRevision, which tenants cannot delete.
--
--   Deletion      The anchor                    The witness
--   background    is still the Deployment's     is there
--   foreground    is the Namespace's alone      is gone
--   orphan        is the Namespace's alone      is there
--
-- With no anchor there is no proof of a cascade, and nothing is removed. Every method ends the step on a failure.
local names = require("lib.names")
local owners = require("lib.owners")
local step = require("lib.step")
local tables = require("lib.tables")
local need, optional, fail = step.need, step.optional, step.fail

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
---@param purpose string a word for the names of the two objects, so that each engine has its own pair
---@param uid? string that of an earlier Deployment of this name, for the anchor which it has left
---@return Anchor
function Anchor.of(rt, attempt, purpose, uid)
  local suffix = ("-%s-%s"):format(purpose, names.digest(rt, uid or attempt.deployment.metadata.uid))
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
---@param object Object?
---@return boolean
function Anchor:is_owned(object)
  return object ~= nil and owners.owns(self.attempt.deployment, object)
end

---Whether the Namespace owns the anchor too. Such an anchor was made together with a witness. One that only the
---Deployment owns may never have had a witness, so a missing witness proves nothing about it.
---@param anchor Object?
---@return boolean
local function is_owned_by_namespace(anchor)
  return tables.find(tables.dig(anchor, "metadata", "ownerReferences"), "kind", "Namespace") ~= nil
end

---@return boolean
function Anchor:is_in_place()
  local get = self.rt.kube.get
  local anchor = optional(get(self.anchor))
  return self:is_owned(anchor) and is_owned_by_namespace(anchor) and self:is_owned(optional(get(self.witness)))
end

---Whether the anchor is there, in place or not.
---@return boolean
function Anchor:exists()
  return optional(self.rt.kube.get(self.anchor)) ~= nil
end

---The anchor goes first: without its witness it would read as a foreground deletion.
function Anchor:remove()
  optional(self.rt.kube.delete(self.anchor))
  optional(self.rt.kube.delete(self.witness))
end

---Asks the server and not the cache, because an anchor that is made after `--cascade=orphan` would read as a cascade.
---@private
function Anchor:check_not_deleted()
  local live = optional(self.rt.kube.get(self.attempt.deployment))
  if not live or live.metadata.uid ~= self.attempt.deployment.metadata.uid or live.metadata.deletionTimestamp then
    fail({ kind = "Conflict", retryable = true, message = "the Deployment is being deleted" })
  end
end

---@private
---@param namespace Object
function Anchor:create_pair(namespace)
  local deployment = self.attempt.deployment
  ---@param ref ObjectRef
  ---@param co_owner? table
  ---@return Object
  local function owned(ref, co_owner)
    local metadata = { namespace = ref.namespace, name = ref.name, labels = self.attempt:labels() }
    metadata.ownerReferences = tables.concat(owners.references(deployment), { co_owner })
    return { apiVersion = ref.apiVersion, kind = ref.kind, metadata = metadata }
  end
  need(owners.create_once(self.rt, deployment, tables.merge(owned(self.witness), { revision = 0, data = {} })))
  local co_owner = tables.merge(self.namespace, { uid = namespace.metadata.uid })
  need(owners.create_once(self.rt, deployment, owned(self.anchor, co_owner)))
end

---Makes the pair again, unless it is in place. Call it before the engine makes anything, and again from `tidy`.
function Anchor:ensure()
  if self:is_in_place() then
    return
  end
  local namespace = need(self.rt.kube.get(self.namespace))
  self:check_not_deleted()
  self:remove()
  local failure = step.failure_of(self.create_pair, self, namespace)
  -- The Deployment may have been deleted with `--cascade=orphan` since the check above. Garbage collection would have
  -- missed the new pair, which would then read as a cascade.
  local too_late = step.failure_of(self.check_not_deleted, self)
  if too_late then
    self:remove()
  end
  step.check(too_late or failure)
end

---How a Deployment that is being deleted was asked to treat what it made.
---@return "Cascade"|"Orphan"|"Unknown" propagation Unknown if the anchor is gone and nothing else tells
function Anchor:propagation()
  local metadata, get = self.attempt.deployment.metadata, self.rt.kube.get
  if tables.index_of(metadata.finalizers, "orphan") then
    return "Orphan"
  end
  local anchor, witness = optional(get(self.anchor)), optional(get(self.witness))
  -- The Namespace is read last, because its deletion may be what took the other two.
  local namespace_deleted_at = tables.dig(optional(get(self.namespace)), "metadata", "deletionTimestamp")
  if witness and not self:is_owned(witness) then
    return "Orphan"
  elseif self:is_owned(anchor) or tables.index_of(metadata.finalizers, "foregroundDeletion") then
    return "Cascade"
  elseif namespace_deleted_at and namespace_deleted_at <= metadata.deletionTimestamp then
    return "Cascade"
  elseif not namespace_deleted_at and is_owned_by_namespace(anchor) and not witness then
    return "Cascade"
  end
  return anchor and "Orphan" or "Unknown"
end

return Anchor
