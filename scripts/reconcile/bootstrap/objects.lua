-- Writes and deletes the bootstrap's objects, and knows them again by a label.
local failures = require("lib.failures")
local tables = require("lib.tables")

local objects = {}

local PART = "techzone.ibm.com/bootstrap"
objects.DIGEST = "techzone.ibm.com/digest"

---@param part string
---@return string
function objects.selector(part)
  return PART .. "=" .. part
end

---@param part string
---@param object Object?
---@return boolean
function objects.is_ours(part, object)
  return tables.dig(object, "metadata", "labels", PART) == part
end

---@param object Object
---@return string
function objects.title(object)
  return ("%s %s"):format(object.kind, object.metadata.name)
end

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

---A copy with the part's label, and a digest that tells when a field is no longer wanted. A Secret gets no digest.
---@param rt Runtime
---@param part string
---@param object Object
---@return Object
function objects.mark(rt, part, object)
  local metadata = tables.merge(object.metadata)
  metadata.labels = tables.merge(metadata.labels, { [PART] = part })
  if object.kind ~= "Secret" then
    local digest = rt.hash.sha256(rt.json.encode(object)):sub(1, 16)
    metadata.annotations = tables.merge(metadata.annotations, { [objects.DIGEST] = digest })
  end
  return tables.merge(object, { metadata = metadata })
end

---Enters a write in the tally.
---@param tally Tally
---@param object Object
---@param written Object?
---@param failure Failure?
---@return Object? written
function objects.count(tally, object, written, failure)
  if written then
    table.insert(tally.applied, objects.title(object))
  else
    tally:fail(failures.explain(failure, "cannot write " .. objects.title(object), "ConfigError"))
  end
  return written
end

---Applies an object, unless the cluster has all of it.
---@param rt Runtime
---@param tally Tally
---@param object Object
---@return Object? object as it is in the cluster
function objects.keep(rt, tally, object)
  local wanted = objects.mark(rt, tally.part, object)
  local existing = rt.kube.cached(wanted)
  if not objects.contains(rt, existing, wanted) then
    existing = rt.kube.get(wanted) -- the cache may be behind our own write
  end
  if objects.contains(rt, existing, wanted) then
    return existing
  end
  local applied, failure = rt.kube.apply(wanted, { force = true })
  if applied and existing and applied.metadata.resourceVersion == existing.metadata.resourceVersion then
    return applied -- the server spells a value in its own way
  end
  return objects.count(tally, wanted, applied, failure)
end

---Deletes an object if it is the part's own.
---@param rt Runtime
---@param tally Tally
---@param object Object?
function objects.remove(rt, tally, object)
  if not (object and objects.is_ours(tally.part, object)) or object.metadata.deletionTimestamp then
    return
  end
  local deleted, failure = rt.kube.delete(object)
  if deleted then
    table.insert(tally.deleted, objects.title(object))
  elseif not failures.is_absence(failure) then
    tally:fail(failures.explain(failure, "cannot delete " .. objects.title(object), "ConfigError"))
  end
end

---Leaves out what an install that does not use a part meets: no such object, or no right to see it.
---@param failure Failure?
---@return Failure?
function objects.unless_unused(failure)
  return failure and failure.kind ~= "Forbidden" and failures.unless_absent(failure) or nil
end

---Deletes the object of that name if it is the part's own.
---@param rt Runtime
---@param tally Tally
---@param ref ObjectRef|Object|Watch
function objects.withdraw(rt, tally, ref)
  local object, failure = rt.kube.cached(ref --[[@as ObjectRef]])
  tally:fail(objects.unless_unused(failure))
  objects.remove(rt, tally, object)
end

return objects
