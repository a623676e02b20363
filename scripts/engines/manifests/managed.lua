-- Reads an object's `managedFields` one level at a time: who owns a field of a map, or an item of a list.
local fields = require("engines.manifests.fields")
local tables = require("lib.tables")

local managed = {}

---What one manager owns at and below a field.
---@class FieldClaim
---@field by Writer
---@field set table in the form of `fieldsV1`
---@field key? string that of a list item, as `fieldsV1` spells it
---@field subresource? string
---@field overwrites? boolean it applied `stringData`, which changes `data` and leaves us as the manager of that

---@param live Object
---@return FieldClaim[]
function managed.on(live)
  local claims = {}
  for _, entry in ipairs(live.metadata.managedFields or {}) do
    local by, set = fields.writer(live, entry), entry.fieldsV1 or {}
    table.insert(claims, { by = by, set = set, subresource = entry.subresource })
    if set["f:stringData"] then
      table.insert(claims, { by = by, set = { ["f:data"] = set["f:stringData"] }, overwrites = true })
    end
  end
  return claims
end

---@param claims FieldClaim[]
---@param key string
---@return FieldClaim[]
function managed.below(claims, key)
  local found = {}
  for _, claim in ipairs(claims) do
    found[#found + 1] = claim.set[key] and tables.merge(claim, { set = claim.set[key] }) or nil
  end
  return found
end

---Whether the API server treats it as one value, as it does a Service's selector.
---@param claims FieldClaim[]
---@return boolean
function managed.is_atomic(claims)
  for _, claim in ipairs(claims) do
    if next(claim.set) then
      return false
    end
  end
  return claims[1] ~= nil
end

---For a list that is merged by keys, such as `name`: those keys, and the claims on each item.
---@param rt Runtime
---@param claims FieldClaim[]
---@return table<string, any>? keys as one item has them
---@return table<string, FieldClaim[]> claims by the JSON of an item's keys
function managed.by_item(rt, claims)
  local keys, by_item = nil, {}
  for _, claim in ipairs(claims) do
    for name, set in pairs(claim.set) do
      local item = name:find("^k:") and rt.json.decode(name:sub(3))
      if item then
        keys = tables.merge(keys, item)
        table.insert(tables.ensure(by_item, rt.json.encode(item)), tables.merge(claim, { set = set, key = name }))
      end
    end
  end
  return keys, by_item
end

---@param rt Runtime
---@param keys table<string, any>
---@param item any
---@return string json
function managed.identity(rt, keys, item)
  local values = {}
  for key in pairs(keys) do
    values[key] = tables.dig(item, key) or (key == "protocol" and "TCP" or nil)
  end
  return rt.json.encode(values)
end

---@param rt Runtime
---@param keys table<string, any>
---@param list any
---@return table<string, any> items by their identity
function managed.index_items(rt, keys, list)
  local items = {}
  for _, item in ipairs(type(list) == "table" and list or {}) do
    items[managed.identity(rt, keys, item)] = item
  end
  return items
end

return managed
