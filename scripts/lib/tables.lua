local null = require("cjson").null
local pairs, select, type = pairs, select, type -- these are the hottest functions, and a global takes two look-ups

local tables = {}

---The value at a path of keys. A missing step, or JSON's null, gives nil.
---@param value any
---@param ... string|integer
---@return any
function tables.dig(value, ...)
  local count, key, second, third = select("#", ...), ...
  for index = 1, count do
    if type(value) ~= "table" then
      return nil
    end
    value, key, second = value[index <= 3 and key or select(index, ...)], second, third -- `select` is a slow call
  end
  if value == null then
    return nil
  end
  return value
end

---The table at a path of keys, with each missing step made on the way.
---@param node table
---@param ... string
---@return table
function tables.ensure(node, ...)
  for _, key in ipairs({ ... }) do
    node[key] = tables.dig(node, key) or {}
    node = node[key]
  end
  return node
end

---Whether a value is a JSON map, and neither a list nor a scalar.
---@param rt Runtime
---@param value any
---@return boolean
function tables.is_map(rt, value)
  return type(value) == "table" and not rt.json.is_array(value)
end

---A deep copy in which an empty list stays a list.
---@generic T
---@param rt Runtime
---@param value T
---@return T
function tables.copy(rt, value)
  if type(value) ~= "table" then
    return value
  end
  local copy = rt.json.is_array(value) and rt.json.array() or {}
  for key, member in pairs(value) do
    copy[key] = type(member) == "table" and tables.copy(rt, member) or member
  end
  return copy
end

---Whether two values are the same all the way down.
---@param a any
---@param b any
---@return boolean
function tables.equal(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then
    return a == b
  end
  for key, member in pairs(a) do
    if member ~= b[key] and not tables.equal(member, b[key]) then
      return false
    end
  end
  for key in pairs(b) do
    if a[key] == nil then
      return false
    end
  end
  return true
end

---A new map with the fields of all the arguments, of which later ones win. Any may be nil.
---@param ... table?
---@return table
function tables.merge(...)
  local merged = {}
  for index = 1, select("#", ...) do
    for key, value in pairs(select(index, ...) or {}) do
      merged[key] = value
    end
  end
  return merged
end

---A new list with the items of all the arguments. Any may be nil.
---@param ... any[]?
---@return any[]
function tables.concat(...)
  local joined = {}
  for index = 1, select("#", ...) do
    local list = select(index, ...) or {}
    table.move(list, 1, #list, #joined + 1, joined)
  end
  return joined
end

---The keys in order. That of `pairs` differs from run to run.
---@param map table<string, any>
---@return string[]
function tables.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---The first item whose field has that value.
---@param list table[]?
---@param field string
---@param value any
---@return table? item
---@return integer? index
function tables.find(list, field, value)
  for index, item in ipairs(list or {}) do
    if item[field] == value then
      return item, index
    end
  end
end

---Where a value first is in a list.
---@param list any[]?
---@param value any
---@return integer?
function tables.index_of(list, value)
  for index, item in ipairs(list or {}) do
    if item == value then
      return index
    end
  end
end

---The words of a text as the keys of a map.
---@param words string
---@return table<string, true>
function tables.set(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

return tables
