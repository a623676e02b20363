-- Writes and deletes the bootstrap's objects, and tells them from somebody else's of the same name.
local failures = require("lib.failures")
local keep = require("lib.keep")
local names = require("lib.names")
local tables = require("lib.tables")

local objects = {}

local PART = "techzone.ibm.com/bootstrap"
local DIGEST = "techzone.ibm.com/digest"
-- The namespace and name that an object was made under. A copy that somebody makes has the label too, but another name.
objects.CREATED_AS = "techzone.ibm.com/created-as"
local ADOPTED = "(adopted)"

---@param part string
---@return string
function objects.selector(part)
  return PART .. "=" .. part
end

---@param object Object
---@return string
function objects.full_name(object)
  local metadata = object.metadata
  return metadata.namespace and metadata.namespace .. "/" .. metadata.name or metadata.name
end

---Whether the part made it. What was stored without CREATED_AS is known by its label alone.
---@param part string
---@param object Object
---@return boolean
function objects.is_ours(part, object)
  local label = tables.dig(object, "metadata", "labels", PART)
  local created_as = tables.dig(object, "metadata", "annotations", objects.CREATED_AS)
  if created_as then
    return created_as == objects.full_name(object) and (label or part) == part
  end
  return label == part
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
    metadata.annotations = tables.merge(metadata.annotations, { [DIGEST] = digest })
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

---Reports that somebody else's object is in the way.
---@param tally Tally
---@param object Object
function objects.give_way(tally, object)
  local message = "%s is left as it is, since the operator did not make it: delete it to get the operator's"
  tally:fail(failures.config(message:format(objects.title(object))))
end

---@param rt Runtime
---@param part string
---@param object Object
---@param is_adopted boolean?
---@return Object
local function with_origin(rt, part, object, is_adopted)
  local marked = objects.mark(rt, part, object)
  local metadata, created_as = marked.metadata, is_adopted and ADOPTED or objects.full_name(object)
  metadata.annotations = tables.merge(metadata.annotations, { [objects.CREATED_AS] = created_as })
  metadata.labels[names.INSTALL] = not is_adopted and rt.namespace or nil
  return marked
end

---What to do about an object that the part did not make. By default it is left as it is.
---@class Namesake
---@field is_inherited? fun(existing: Object): boolean the Go operator made it, so it becomes the part's own
---@field adopt? boolean it gets the wanted fields, and is never deleted

---Where the part adopts, the label alone does not show who made the object.
---@param part string
---@param existing Object
---@param namesake Namesake
---@return boolean
local function may_claim(part, existing, namesake)
  if namesake.adopt and not tables.dig(existing, "metadata", "annotations", objects.CREATED_AS) then
    return false
  end
  return objects.is_ours(part, existing) or (namesake.is_inherited ~= nil and namesake.is_inherited(existing))
end

---Applies an object, unless the cluster has all of it.
---@param rt Runtime
---@param tally Tally
---@param object Object
---@param namesake Namesake
---@return Object? object as it is in the cluster
function objects.keep(rt, tally, object, namesake)
  local wanted, adopted =
    with_origin(rt, tally.part, object), namesake.adopt and with_origin(rt, tally.part, object, true)
  local cached = rt.kube.cached(wanted)
  if objects.contains(rt, cached, wanted) or (adopted and objects.contains(rt, cached, adopted)) then
    return cached
  end
  local existing, failure = rt.kube.get(wanted) -- the cache may be behind, or see only what has the label
  if failures.unless_absent(failure) then
    return objects.count(tally, wanted, nil, failure)
  end
  local is_foreign = existing and not may_claim(tally.part, existing, namesake)
  if is_foreign then
    wanted = adopted or object
  end
  if objects.contains(rt, existing, wanted) then
    return existing
  elseif is_foreign and not adopted then
    return objects.give_way(tally, wanted)
  end
  local applied, refusal = rt.kube.apply(wanted, { force = true })
  if applied and existing and applied.metadata.resourceVersion == existing.metadata.resourceVersion then
    return applied -- the server spells a value in its own way
  end
  return objects.count(tally, wanted, applied, refusal)
end

---Deletes an object if it is the part's own. No mark keeps a right or a token that the settings have taken back.
---@param rt Runtime
---@param tally Tally
---@param object Object?
function objects.revoke(rt, tally, object)
  if not (object and objects.is_ours(tally.part, object)) or object.metadata.deletionTimestamp then
    return
  elseif (tables.dig(object, "metadata", "labels", names.INSTALL) or rt.namespace) ~= rt.namespace then
    return -- another install wants it, by settings of its own
  end
  -- The cache may not show yet that somebody has just marked it or taken it over.
  local deleted, failure = rt.kube.delete(object, { resource_version = object.metadata.resourceVersion })
  if deleted then
    table.insert(tally.deleted, objects.title(object))
  elseif not failures.is_absence(failure) then
    tally:fail(failures.explain(failure, "cannot delete " .. objects.title(object), "ConfigError"))
  end
end

---@param part string
---@param object Object?
---@return boolean
function objects.is_removable(part, object)
  return object ~= nil and objects.is_ours(part, object) and not keep.mark(object)
end

---Deletes an object if it is the part's own, and not marked to be kept.
---@param rt Runtime
---@param tally Tally
---@param object Object?
function objects.remove(rt, tally, object)
  if objects.is_removable(tally.part, object) then
    objects.revoke(rt, tally, object)
  end
end

---Leaves out what an install that does not use a part meets: no such object, or no right to see it.
---@param failure Failure?
---@return Failure?
function objects.unless_unused(failure)
  return failure and failure.kind ~= "Forbidden" and failures.unless_absent(failure) or nil
end

---The object of that name, for a part that wants none.
---@param rt Runtime
---@param tally Tally
---@param ref ObjectRef|Object|Watch
---@return Object?
function objects.leftover(rt, tally, ref)
  local object, failure = rt.kube.cached(ref --[[@as ObjectRef]])
  tally:fail(objects.unless_unused(failure))
  return object
end

return objects
