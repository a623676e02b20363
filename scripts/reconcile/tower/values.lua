-- Reads a value as the type of its field, from any form that Ansible would have taken.
local booleans = require("lib.booleans")
local tables = require("lib.tables")
local text = require("lib.text")

local values = {}

---The value of JSON or YAML in a string, in which nothing at all is an empty map.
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

---Each gives nil for a value that is not of its type.
---@type table<string, { [1]: string, [2]: fun(rt: Runtime, value: any): any }>
local TYPES = {
  any = {
    "a value",
    function(_, value)
      return value
    end,
  },
  text = {
    "text",
    function(rt, value)
      local words = {}
      for index, item in ipairs(rt.json.is_array(value) and value or { value }) do -- a list, such as of tags
        if type(item) == "table" or item == rt.json.null then
          return nil
        end
        words[index] = tostring(item)
      end
      return table.concat(words, ",")
    end,
  },
  flag = {
    "true or false",
    function(_, value)
      return booleans.parse(value)
    end,
  },
  count = {
    "a whole number",
    function(_, value)
      return math.tointeger(tonumber(value) or 0.5)
    end,
  },
  vars = {
    "a map, or one in JSON or YAML",
    function(rt, value)
      local map = type(value) == "string" and values.parse(rt, value) or value
      return tables.is_map(rt, map) and value or nil
    end,
  },
  data = {
    "a map",
    function(rt, value)
      local parsed = type(value) == "string" and values.parse(rt, value) or value
      return tables.is_map(rt, parsed) and parsed or nil
    end,
  },
  list = {
    "a list",
    function(rt, value)
      local parsed = type(value) == "string" and values.parse(rt, value) or value
      return rt.json.is_array(parsed) and parsed or nil
    end,
  },
  reference = {
    "a name",
    function(_, value)
      return as_name(value)
    end,
  },
  links = {
    "a list of names",
    function(rt, value)
      local list = {}
      for word in (type(value) == "string" and value or ""):gmatch("[^,]+") do -- as Ansible reads a list
        list[#list + 1] = text.given(text.trim(word))
      end
      for index, item in ipairs(rt.json.is_array(value) and value or type(value) == "string" and {} or { value }) do
        list[index] = as_name(item)
        if not list[index] or list[index] == "" then
          return nil
        end
      end
      return list
    end,
  },
}

---@param rt Runtime
---@param field_type TowerFieldType
---@param value any
---@return any converted nil if it is not of that type
---@return string expected the type, in words
function values.convert(rt, field_type, value)
  local expected, convert = TYPES[field_type][1], TYPES[field_type][2]
  return convert(rt, value), expected
end

return values
