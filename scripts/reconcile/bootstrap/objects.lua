-- Applies and deletes the bootstrap's objects, and leaves alone those of the same name that somebody else created.
local failures = require("lib.failures")
local keep = require("lib.keep")
local labels = require("services.bootstrap_labels")
local names = require("lib.names")
local step = require("lib.step")
local tables = require("lib.tables")

local objects = {}

local ADOPTED = "(adopted)" -- as CREATED_AS, it matches no name, so the object is never deleted

---@param watch Watch of one object
---@param fields table
---@return Object
function objects.named_by(watch, fields)
  local metadata = tables.merge(fields.metadata, { namespace = watch.namespace, name = watch.name })
  return tables.merge(fields, { apiVersion = watch.apiVersion, kind = watch.kind, metadata = metadata })
end

---Whether `actual` has all that `wanted` sets. Servers add defaults to maps and drop what is empty.
---@param rt Runtime
---@param actual any
---@param wanted any
---@return boolean
function objects.contains(rt, actual, wanted)
  if rt.secret.is(actual) then
    return wanted ~= nil and rt.secret.reveal(actual) == rt.secret.reveal(wanted)
  elseif type(wanted) ~= "table" then
    return actual == wanted or (actual == nil and (wanted == "" or wanted == rt.json.null))
  end
  actual = actual or {}
  if type(actual) ~= "table" or (rt.json.is_array(wanted) and #actual ~= #wanted) then
    return false
  end
  for key, member in pairs(wanted) do
    if not objects.contains(rt, actual[key], member) then
      return false
    end
  end
  return true
end

---Like `need`, with "cannot VERB Kind name" in front of the failure's message.
---@generic T
---@param verb string
---@param object Object
---@param result T?
---@param failure Failure?
---@param ... any further results, which are dropped
---@return T
function objects.need(verb, object, result, failure, ...) -- luacheck: no unused args
  step.check(failure and failures.explain(failure, ("cannot %s %s"):format(verb, labels.title(object)), "ConfigError"))
  return result
end

---Like `optional`, but Forbidden gives nil too. A site that does not use a component need not let the operator read
---that component's objects.
---@generic T
---@param result T?
---@param failure Failure?
---@return T?
function objects.if_visible(result, failure)
  return step.optional(result, failure and failure.kind ~= "Forbidden" and failure or nil)
end

---Ends the step if a write has failed, and otherwise notes the object for the Event BootstrapApplied.
---@param sync Sync
---@param object Object
---@param ... any what the write returned
---@return Object written
function objects.record(sync, object, ...)
  local written = objects.need("write", object, ...)
  table.insert(sync.applied, labels.title(object))
  return written
end

---Reads from the API server, since the cache may be behind and may hold only what has our label.
---@param sync Sync
---@param wanted Object
---@return Object?
function objects.read_live(sync, wanted)
  local existing, failure = sync.rt.kube.get(wanted)
  return objects.need("write", wanted, existing, failures.unless_absent(failure))
end

---@param object Object that somebody else created
---@return Failure
function objects.in_the_way(object)
  local message = "%s is left as it is, since the operator did not make it: delete it to get the operator's"
  return failures.config(message:format(labels.title(object)))
end

---@param sync Sync
---@param object Object
---@param is_adopted boolean?
---@return Object
local function labelled(sync, object, is_adopted)
  local copy = labels.add(sync.rt, sync.component, object)
  local metadata, created_as = copy.metadata, is_adopted and ADOPTED or labels.full_name(object)
  metadata.annotations = tables.merge(metadata.annotations, { [labels.CREATED_AS] = created_as })
  metadata.labels[names.INSTALL] = not is_adopted and sync.rt.namespace or nil
  return copy
end

---What to do about an existing object that the component did not create. By default it is left as it is.
---@class Takeover
---@field is_inherited? fun(existing: Object): boolean the Go operator created it, so it becomes the component's own
---@field adopt? boolean it gets the wanted fields, and is never deleted

---@param sync Sync
---@param existing Object
---@param takeover Takeover
---@return boolean
function objects.may_own(sync, existing, takeover)
  if takeover.adopt and not tables.dig(existing, "metadata", "annotations", labels.CREATED_AS) then
    -- The label proves nothing here, because an object that was only adopted has it too.
    return false
  end
  return labels.is_ours(sync.component, existing) or (takeover.is_inherited ~= nil and takeover.is_inherited(existing))
end

---Applies an object, unless the cluster has all of it.
---@param sync Sync
---@param object Object
---@param takeover Takeover
---@return Object object as it is in the cluster
function objects.apply(sync, object, takeover)
  local rt, wanted, adopted = sync.rt, labelled(sync, object), takeover.adopt and labelled(sync, object, true)
  local cached = rt.kube.cached(wanted)
  if cached and (objects.contains(rt, cached, wanted) or (adopted and objects.contains(rt, cached, adopted))) then
    return cached
  end
  local existing = objects.read_live(sync, wanted)
  local is_foreign = existing and not objects.may_own(sync, existing, takeover)
  if is_foreign then
    wanted = adopted or object
  end
  if existing and objects.contains(rt, existing, wanted) then
    return existing
  elseif is_foreign and not adopted then
    step.fail(objects.in_the_way(wanted))
  end
  local applied = objects.need("write", wanted, rt.kube.apply(wanted, { force = true }))
  if existing and applied.metadata.resourceVersion == existing.metadata.resourceVersion then
    return applied -- nothing changed: the server only spells some value in its own way
  end
  return objects.record(sync, wanted, applied)
end

---Deletes a right or a token that the settings have taken back, even if it is annotated to be kept.
---@param sync Sync
---@param object Object?
function objects.revoke(sync, object)
  local rt = sync.rt
  if not (object and labels.is_ours(sync.component, object)) or object.metadata.deletionTimestamp then
    return
  elseif (tables.dig(object, "metadata", "labels", names.INSTALL) or rt.namespace) ~= rt.namespace then
    return -- it belongs to another install, which has its own settings
  end
  -- The precondition catches an annotation or a takeover that the cache does not show yet.
  local deleted, failure = rt.kube.delete(object, { resource_version = object.metadata.resourceVersion })
  if objects.need("delete", object, deleted, failures.unless_absent(failure)) then
    table.insert(sync.deleted, labels.title(object))
  end
end

---Whether the component created the object, and nobody has asked to keep it.
---@param sync Sync
---@param object Object
---@return boolean
function objects.is_prunable(sync, object)
  return labels.is_ours(sync.component, object) and not keep.mark(object)
end

---The cached object of that name, which a component that is turned off may have left behind.
---@param sync Sync
---@param ref ObjectRef|Object|Watch
---@return Object?
function objects.leftover(sync, ref)
  return objects.if_visible(sync.rt.kube.cached(ref --[[@as ObjectRef]]))
end

return objects
