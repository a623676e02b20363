-- Finds the fields of a release's object that somebody has changed. Only what the release sets is compared, so defaults
-- and what others add do not count. Where a value differs, `managedFields` tells who wrote it:
--
--   We did                 The API server has normalised it, or a webhook has changed it. That is no drift.
--   A controller did       It is that controller's now, as replicas are an autoscaler's. That is no drift.
--   A person, or nobody    That is drift, unless a dry run shows that an apply would leave it as it is.
local fields = require("engines.manifests.fields")
local inventory = require("engines.manifests.inventory")
local tables = require("lib.tables")

local compare = {}

---What one manager owns at and below a field, in the form of `fieldsV1`.
---@alias FieldClaim { by: "us"|"controller"|"person", set: table }

---@class Comparison
---@field rt Runtime
---@field has_dry_run boolean
---@field changed string[]

---One field in the release, in the cluster, and in the result of a dry run.
---@alias Values { wanted: any, live: any, applied: any }

---@param live Object
---@return FieldClaim[]
local function claims_on(live)
  local claims = {}
  -- What is applied as `stringData` changes `data`, and leaves us as its manager.
  local is_overwritten = fields.owners(live, { "stringData" })[1]
  for _, entry in ipairs(not is_overwritten and live.metadata.managedFields or {}) do
    local is_ours = tostring(entry.manager):find("^itz%-deployer")
    local by = is_ours and "us" or fields.is_by_hand(entry) and "person" or "controller"
    table.insert(claims, { by = by, set = entry.fieldsV1 or {} })
  end
  return claims
end

---@param claims FieldClaim[]
---@param key string
---@return FieldClaim[]
local function below(claims, key)
  local found = {}
  for _, claim in ipairs(claims) do
    found[#found + 1] = claim.set[key] and { by = claim.by, set = claim.set[key] } or nil
  end
  return found
end

---Whether the API server treats it as one value, as it does a Service's selector.
---@param claims FieldClaim[]
---@return boolean
local function is_atomic(claims)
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
local function claims_by_item(rt, claims)
  local keys, by_item = nil, {}
  for _, claim in ipairs(claims) do
    for name, set in pairs(claim.set) do
      local item = name:find("^k:") and rt.json.decode(name:sub(3))
      if item then
        keys = tables.merge(keys, item)
        table.insert(tables.ensure(by_item, rt.json.encode(item)), { by = claim.by, set = set })
      end
    end
  end
  return keys, by_item
end

---@param rt Runtime
---@param keys table<string, any>
---@param item any
---@return string json
local function identity(rt, keys, item)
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
local function index_items(rt, keys, list)
  local items = {}
  for _, item in ipairs(type(list) == "table" and list or {}) do
    items[identity(rt, keys, item)] = item
  end
  return items
end

---@param self Comparison
---@param values Values
---@param claims FieldClaim[]
---@param path string
---@return boolean? is_ceded a controller has given it another value
local function visit(self, values, claims, path)
  local rt, wanted, live = self.rt, values.wanted, values.live
  if wanted == rt.json.null or tables.equal(wanted, live) then
    return
  end
  local keys, by_item = claims_by_item(rt, claims)
  if tables.is_map(rt, wanted) and type(live) == "table" and not is_atomic(claims) then
    for _, key in ipairs(tables.sorted_keys(wanted)) do
      local member = { wanted = wanted[key], live = live[key], applied = tables.dig(values.applied, key) }
      if visit(self, member, below(claims, "f:" .. key), path .. "." .. key) then
        wanted[key] = nil
      end
    end
  elseif keys and type(wanted) == "table" then
    local live_items, applied_items = index_items(rt, keys, live), index_items(rt, keys, values.applied)
    for index, item in ipairs(wanted) do
      local id = identity(rt, keys, item)
      local member = { wanted = item, live = live_items[id], applied = applied_items[id] }
      visit(self, member, by_item[id] or {}, ("%s[%d]"):format(path, index - 1))
    end
  elseif tables.find(claims, "by", "us") then
    return
  elseif tables.find(claims, "by", "controller") then
    return true
  elseif not (self.has_dry_run and tables.equal(values.applied, live)) then
    table.insert(self.changed, path:sub(2))
  end
end

---@param rt Runtime
---@param object Object?
---@return Object? object in which a Secret's values can be compared
local function revealed(rt, object)
  if not (object and object.data and inventory.group_kind(object) == "Secret") then
    return object
  end
  local data = {}
  for key, value in pairs(object.data) do
    data[key] = rt.secret.reveal(value)
  end
  return tables.merge(object, { data = data })
end

---@param rt Runtime
---@param wanted Object edited in place: it loses the fields that controllers have taken, so that an apply leaves them
---@param live Object with its managedFields
---@param applied? Object the result of a dry run
---@return string[] paths of the changed fields, with no value in them
function compare.changed_fields(rt, wanted, live, applied)
  local self = { rt = rt, has_dry_run = applied ~= nil, changed = {} }
  visit(self, { wanted = wanted, live = revealed(rt, live), applied = revealed(rt, applied) }, claims_on(live), "")
  return self.changed
end

return compare
