-- What a site's module returns is checked as it loads: a misspelt `admit` or `finalize` would never be called.
local tables = require("lib.tables")

local exports = {}

---Raises at a key that is unknown, or whose value has another type.
---@param file string
---@param module table
---@param type_by_key table<string, string>
function exports.check(file, module, type_by_key)
  for key, value in pairs(module) do
    if not type_by_key[key] then
      error(("%s:1: %s is none of %s"):format(file, key, table.concat(tables.sorted_keys(type_by_key), ", ")), 0)
    elseif type(value) ~= type_by_key[key] then
      error(("%s:1: %s must be a %s"):format(file, key, type_by_key[key]), 0)
    end
  end
end

return exports
