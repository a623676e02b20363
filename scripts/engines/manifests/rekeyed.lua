-- Finds the list items whose key was edited by hand, such as a port's number or a mount's path. To the API server that
-- is a new item of the editor's, so an apply would put the release's beside it, and two ports of one name are invalid.
-- An item that was merely added stays, and so does any of a controller's or a webhook's.
local managed = require("engines.manifests.managed")
local tables = require("lib.tables")

local rekeyed = {}

---One field in the release and in the cluster, and how to read it as it was last applied, which takes requests.
---@alias Versions { wanted: any, live: any, before: fun(): any }

---@param claim FieldClaim
---@return boolean
local function is_by_hand(claim)
  return claim.by == "person" or claim.by == "client"
end

---@param claims FieldClaim[] on an item
---@return boolean
local function was_added_by_hand(claims)
  local is_added = false
  for _, claim in ipairs(claims) do
    if claim.set["."] or not next(claim.set) then -- the others have only set a field in it
      if not is_by_hand(claim) then
        return false
      end
      is_added = true
    end
  end
  return is_added
end

---Whether a live value has all that the release gave it. It may have defaults besides.
---@param live any
---@param given any
---@return boolean
local function includes(live, given)
  if type(live) ~= "table" or type(given) ~= "table" then
    return live == given
  end
  for key, member in pairs(given) do
    if not includes(live[key], member) then
      return false
    end
  end
  return true
end

---Whether an item has the name of one that is gone, or most of its fields other than the keys.
---@param keys table<string, any>
---@param item table
---@param gone table
---@return boolean
local function resembles(keys, item, gone)
  local same, all = 0, 0
  for field, value in pairs(gone) do
    if not keys[field] then
      same, all = same + (includes(item[field], value) and 1 or 0), all + 1
    end
  end
  if keys.name then -- one equal field is no evidence: many variables have the value "true"
    return same > 1 and same * 2 > all
  end
  return all == 0 or same * 2 > all or (gone.name ~= nil and item.name == gone.name)
end

---Ports differ in name, and a Service with several names them all.
---@param keys table<string, any>
---@param item table
---@param missing table one of the release's
---@return boolean
local function cannot_be_beside(keys, item, missing)
  local is_port = keys.protocol and (keys.port or keys.containerPort)
  local is_unnamed = keys.port and not (item.name and missing.name)
  return is_port ~= nil and (is_unnamed or (item.name ~= nil and item.name == missing.name))
end

---@param items table<string, any>
---@param live table<string, any>
---@return table[] absent those of the items that the cluster lacks, in a fixed order
local function absent_from(items, live)
  local absent = {}
  for _, id in ipairs(tables.sorted_keys(items)) do
    absent[#absent + 1] = not live[id] and type(items[id]) == "table" and items[id] or nil
  end
  return absent
end

---@param gone table[] edited in place, since each was edited into one item at most
---@param keys table<string, any>
---@param item table
---@return boolean has_original
local function take_original(gone, keys, item)
  for index, other in ipairs(gone) do
    if resembles(keys, item, other) then
      table.remove(gone, index)
      return true
    end
  end
  return false
end

---@param rt Runtime
---@param versions Versions
---@param claims FieldClaim[]
---@param path string[]
---@param found string[][] added to
local function visit(rt, versions, claims, path, found)
  if not (tables.find(claims, "by", "person") or tables.find(claims, "by", "client")) then
    return
  end
  local keys, by_item = managed.by_item(rt, claims)
  if not keys then
    for _, key in ipairs(tables.is_map(rt, versions.live) and tables.sorted_keys(versions.live) or {}) do
      local member = { wanted = tables.dig(versions.wanted, key), live = versions.live[key] }
      function member.before()
        return tables.dig(versions.before(), key)
      end
      visit(rt, member, managed.below(claims, "f:" .. key), tables.concat(path, { "f:" .. key }), found)
    end
    return
  end
  local wanted, live = managed.index_items(rt, keys, versions.wanted), managed.index_items(rt, keys, versions.live)
  local missing, before, gone = absent_from(wanted, live), nil, nil
  local function applied_before()
    before = before or managed.index_items(rt, keys, versions.before())
    return before
  end
  for _, id in ipairs(tables.sorted_keys(by_item)) do
    local item, inner = live[id], tables.concat(path, { by_item[id][1].key })
    if item and wanted[id] then
      local member = { wanted = wanted[id], live = item }
      function member.before()
        return applied_before()[id]
      end
      visit(rt, member, by_item[id], inner, found)
    elseif item and was_added_by_hand(by_item[id]) then
      gone = gone or absent_from(applied_before(), live)
      local is_rekeyed = take_original(gone, keys, item)
      for _, other in ipairs(missing) do
        is_rekeyed = is_rekeyed or cannot_be_beside(keys, item, other)
      end
      found[#found + 1] = is_rekeyed and inner or nil
    end
  end
end

---@param rt Runtime
---@param wanted Object
---@param live Object with its managedFields
---@param last_applied fun(): Object? called only if an item was added by hand
---@return string[][] paths in the form of `fieldsV1`
function rekeyed.find(rt, wanted, live, last_applied)
  local found = {}
  visit(rt, { wanted = wanted, live = live, before = last_applied }, managed.on(live), {}, found)
  return found
end

return rekeyed
