---The objects of OLM v0 in one namespace. Writes go to the store, and show here at once.
local tables = require("scripts.lib.tables")

---@class spec.OlmSpace
---@field olm spec.Olm
---@field name string
---@field Subscription table[]
---@field InstallPlan table[]
---@field OperatorGroup table[]
---@field ClusterServiceVersion table[] without the copies
---@field copies table[]
local Space = {}
Space.__index = Space

local KINDS = { "Subscription", "InstallPlan", "OperatorGroup", "ClusterServiceVersion" }

---@return spec.OlmSpace[] spaces in the order of their names
function Space.all(olm)
  local by_name, spaces = {}, {}
  for _, kind in ipairs(KINDS) do
    for _, object in ipairs(olm.store.list(kind)) do
      local name = object.metadata.namespace
      by_name[name] = by_name[name] or setmetatable({ olm = olm, name = name, copies = {} }, Space)
      for _, each in ipairs(KINDS) do
        tables.ensure(by_name[name], each)
      end
      object.kind = kind
      table.insert(
        by_name[name][tables.dig(object, "metadata", "labels", "olm.copiedFrom") and "copies" or kind],
        object
      )
    end
  end
  for index, name in ipairs(tables.sorted_keys(by_name)) do
    spaces[index] = by_name[name]
  end
  return spaces
end

function Space:find(kind, name)
  for index, object in ipairs(self[kind]) do
    if object.metadata.name == name then
      return object, index
    end
  end
end

---@param name string
---@return boolean exists as a CSV or as the copy of one
function Space:has_csv(name)
  return (self:find("ClusterServiceVersion", name) or self:find("copies", name)) ~= nil
end

function Space:create(kind, object, status)
  object.metadata.namespace = self.name
  local created = self.olm.store.create(kind, object)
  table.insert(self[kind], created)
  return status and self:set_status(created, status) or created
end

function Space:set_status(object, status)
  object.status = self.olm.store.status(object, status).status
  return object
end

function Space:delete(object)
  self.olm.store.delete(object)
  table.remove(self[object.kind], (select(2, self:find(object.kind, object.metadata.name))))
end

---@return string targets as in the annotation olm.targetNamespaces
function Space:targets()
  return table.concat(tables.dig(self.OperatorGroup, 1, "spec", "targetNamespaces") or {}, ",")
end

function Space:fails_forward()
  return tables.dig(self.OperatorGroup, 1, "spec", "upgradeStrategy") == "UnsafeFailForward"
end

return Space
