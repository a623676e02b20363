-- Reads a value as the type of its field, from any form that Ansible would have taken.
local booleans = require("lib.booleans")
local tables = require("lib.tables")
local text = require("lib.text")

local values = {}

---The value of JSON or YAML in a string, where an empty string is an empty map.
---@param rt Runtime
---@param value string
---@return any
function values.parse(rt, value)
  local parsed = rt.json.decode(value)
  if parsed ~= nil then
    return parsed
  end
  local documents = rt.yaml.decode(value)
  return documents and #documents <= 1 and (documents[1] or {}) or nil
end

---@param value any
---@return string|table|nil
local function as_name(value)
  if type(value) == "table" then
    return type(value.name) == "string" and value or nil
  end
  return (type(value) == "string" or type(value) == "number") and tostring(value) or nil
end

---A list, such as of tags, is joined with commas.
---@param rt Runtime
---@param value any
---@return string?
local function as_text(rt, value)
  local words = {}
  for index, item in ipairs(rt.json.is_array(value) and value or { value }) do
    if type(item) == "table" or item == rt.json.null then
      return nil
    end
    words[index] = tostring(item)
  end
  return table.concat(words, ",")
end

---A string is split at its commas, as Ansible does.
---@param rt Runtime
---@param value any
---@return (string|table)[]?
local function as_names(rt, value)
  local list = {}
  if type(value) == "string" then
    for word in value:gmatch("[^,]+") do
      list[#list + 1] = text.given(text.trim(word))
    end
    return list
  end
  for index, item in ipairs(rt.json.is_array(value) and value or { value }) do
    list[index] = as_name(item)
    if (list[index] or "") == "" then
      return nil
    end
  end
  return list
end

---@param rt Runtime
---@param field_type TowerFieldType
---@param value any
---@return any converted nil if it is not of that type
---@return string expected the type, in words
function values.convert(rt, field_type, value)
  if field_type == "any" then
    return value, "a value"
  elseif field_type == "text" then
    return as_text(rt, value), "text"
  elseif field_type == "flag" then
    return booleans.parse(value), "true or false"
  elseif field_type == "count" then
    return math.tointeger(tonumber(value) or 0.5), "a whole number"
  elseif field_type == "reference" then
    return as_name(value), "a name"
  elseif field_type == "links" then
    return as_names(rt, value), "a list of names"
  end
  local parsed = type(value) == "string" and values.parse(rt, value) or value
  if field_type == "list" then
    return rt.json.is_array(parsed) and parsed or nil, "a list"
  elseif field_type == "vars" then -- AWX stores these as text, so a string stays as it was written
    return tables.is_map(rt, parsed) and value or nil, "a map, or one in JSON or YAML"
  end
  return tables.is_map(rt, parsed) and parsed or nil, "a map"
end

return values
