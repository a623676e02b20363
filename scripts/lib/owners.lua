local failures = require("lib.failures")
local tables = require("lib.tables")

local owners = {}

---An ownerReferences list, by which an object goes when its owner does.
---@param owner Object
---@return table[]
function owners.references(owner)
  return {
    {
      apiVersion = owner.apiVersion,
      kind = owner.kind,
      name = owner.metadata.name,
      uid = owner.metadata.uid,
      controller = true,
      blockOwnerDeletion = true,
    },
  }
end

---Whether the object has the owner's UID among its ownerReferences.
---@param owner Object
---@param object Object
---@return boolean
function owners.owns(owner, object)
  return tables.find(object.metadata.ownerReferences, "uid", owner.metadata.uid) ~= nil
end

---Whether the object is on its way out: deleted itself, or left by an earlier owner of the same name.
---@param owner Object
---@param object Object
---@return boolean
local function is_leftover(owner, object)
  local namesake = tables.find(object.metadata.ownerReferences, "name", owner.metadata.name)
  return object.metadata.deletionTimestamp ~= nil or (namesake ~= nil and namesake.apiVersion == owner.apiVersion)
end

---Creates an object with a fixed name, or finds the one that an earlier try made for the same owner.
---@param rt Runtime
---@param owner Object
---@param object Object
---@param title? string what to call it in a failure
---@param options? WriteOptions
---@return Object? object
---@return Failure? failure
---@return string[]? warnings the API server's
function owners.create_once(rt, owner, object, title, options)
  title = title or ("%s %s"):format(object.kind, object.metadata.name)
  local created, failure, warnings = rt.kube.create(object, options)
  if failure and failure.kind == "AlreadyExists" then
    created, failure = rt.kube.get(object)
    if created and owners.owns(owner, created) and not created.metadata.deletionTimestamp then
      return created
    elseif failures.is_absence(failure) or (created and is_leftover(owner, created)) then
      return nil, failures.waiting(("Waiting for the old %s to be deleted."):format(title))
    elseif created then
      return nil, failures.config(title .. " exists already, and belongs to something else", "Delete or rename one.")
    end
  end
  return created, failure and failures.explain(failure, "cannot create " .. title, "ConfigError"), warnings
end

return owners
