-- What a site's module returns is checked as it loads: a misspelt `admit` or `finalize` would never be called.
local tables = require("lib.tables")

local exports = {}

---Raises at the first key, in order, that is unknown, or whose value has another type.
---@param file string
---@param module table
---@param type_by_key table<string, string>
function exports.check(file, module, type_by_key)
  local known, problems = table.concat(tables.sorted_keys(type_by_key), ", "), {}
  for key, value in pairs(module) do
    if not type_by_key[key] then
      local name = (type(key) == "string" or type(key) == "number") and key or "a " .. type(key)
      table.insert(problems, ("%s is none of %s"):format(name, known))
    elseif type(value) ~= type_by_key[key] then
      table.insert(problems, ("%s must be a %s"):format(key, type_by_key[key]))
    end
  end
  table.sort(problems)
  if problems[1] then
    error(("%s:1: %s"):format(file, problems[1]), 0)
  end
end

return exports
