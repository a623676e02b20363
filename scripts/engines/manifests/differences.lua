-- Finds the fields in which a live object differs from the release, and tells from `managedFields` who wrote each.
-- Only what the release sets is compared, so defaults and what others add do not count. Nor does a value that we wrote
-- ourselves, which the API server has normalised or a webhook has changed.
local inventory = require("engines.manifests.inventory")
local managed = require("engines.manifests.managed")
local tables = require("lib.tables")

local differences = {}

---@class Difference
---@field path string for people, with list items by their position
---@field id string the same in every release, with list items by their keys
---@field by? Writer nothing if the field was removed
---@field is_scaled boolean it was written through the scale subresource
---@field is_normalised boolean the dry run has left it as it is
---@field wanted any
---@field leave fun() edits the release's object, so that an apply leaves the field as it is

---One field in the release, in the cluster, and in the result of a dry run.
---@alias Values { wanted: any, live: any, applied: any }

---@class Place
---@field path string
---@field id string
---@field parent? table the release's map that has the field
---@field key? string

-- Of several that own a field, the one that is least safe to overrule counts.
local PRECEDENCE = { "controller", "unknown", "client", "person" }

---@param values Values
---@param claims FieldClaim[]
---@param place Place
---@return Difference? difference nothing if the value is our own
local function describe(values, claims, place)
  local is_ours, writers = tables.find(claims, "by", "us") ~= nil, {}
  for _, claim in ipairs(claims) do
    writers[claim.by] = writers[claim.by] or is_ours == (claim.overwrites == true)
  end
  local by
  for _, writer in ipairs(PRECEDENCE) do
    by = by or (writers[writer] and writer or nil)
  end
  if is_ours and not by then
    return nil
  end
  return {
    path = place.path:sub(2),
    id = place.id,
    by = by == "unknown" and place.key == "caBundle" and "controller" or by, -- many webhooks inject their own
    is_scaled = tables.find(claims, "subresource", "scale") ~= nil,
    is_normalised = tables.equal(values.applied, values.live),
    wanted = values.wanted,
    leave = function()
      if place.parent then -- an apply removes a field of ours that it lacks
        place.parent[place.key] = is_ours and values.live or nil
      end
    end,
  }
end

---@param rt Runtime
---@param values Values
---@param claims FieldClaim[]
---@param place Place
---@param found Difference[] added to
local function visit(rt, values, claims, place, found)
  local wanted, live = values.wanted, values.live
  if wanted == rt.json.null or tables.equal(wanted, live) then
    return
  end
  local keys, by_item = managed.by_item(rt, claims)
  if tables.is_map(rt, wanted) and type(live) == "table" and not managed.is_atomic(claims) then
    for _, key in ipairs(tables.sorted_keys(wanted)) do
      local member = { wanted = wanted[key], live = live[key], applied = tables.dig(values.applied, key) }
      local inner = { path = place.path .. "." .. key, id = place.id .. "." .. key, parent = wanted, key = key }
      visit(rt, member, managed.below(claims, "f:" .. key), inner, found)
    end
  elseif keys and type(wanted) == "table" then
    local live_items, applied_items = managed.index_items(rt, keys, live), managed.index_items(rt, keys, values.applied)
    for index, item in ipairs(wanted) do
      local id = managed.identity(rt, keys, item)
      local member = { wanted = item, live = live_items[id], applied = applied_items[id] }
      local inner = { path = ("%s[%d]"):format(place.path, index - 1), id = place.id .. id }
      visit(rt, member, by_item[id] or {}, inner, found)
    end
  else
    found[#found + 1] = describe(values, claims, place)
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
---@param wanted Object
---@param live Object with its managedFields
---@param applied? Object the result of a dry run
---@return Difference[]
function differences.find(rt, wanted, live, applied)
  local values, found = { wanted = wanted, live = revealed(rt, live), applied = revealed(rt, applied) }, {}
  visit(rt, values, managed.on(live), { path = "", id = "" }, found)
  return found
end

return differences
