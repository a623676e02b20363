-- What a site's module returns is checked as it loads: a misspelt `admit` or `finalize` would never be called.
local tables = require("lib.tables")

local exports = {}

-- The members of an Engine that `job.engine` and `held_run.engine` leave to their caller.
local ENGINE_MEMBERS = {
  applies = "function",
  drift = "function",
  fallback = "boolean",
  finalize = "function",
  keeps_state = "boolean",
  restores = "boolean",
  validate = "function",
}

---@param module table
---@param type_by_key table<string, string>
---@return string? problem of the first key, in order, that is unknown, or whose value has another type
local function first_problem(module, type_by_key)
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
  return problems[1]
end

---Raises if a key is unknown, or its value has another type.
---@param file string
---@param module table
---@param type_by_key table<string, string>
function exports.check(file, module, type_by_key)
  local problem = first_problem(module, type_by_key)
  if problem then
    error(("%s:1: %s"):format(file, problem), 0)
  end
end

---Checks the argument of an engine's base in the same way, and raises for the base's caller.
---@param base string such as "job.engine"
---@param given table
---@param type_by_key table<string, string> the base's own keys
---@return table members those of `given` that belong to the Engine itself
function exports.engine_members(base, given, type_by_key)
  local problem, members = first_problem(given, tables.merge(ENGINE_MEMBERS, type_by_key)), {}
  if problem then
    error(("%s: %s"):format(base, problem), 3)
  end
  for key in pairs(ENGINE_MEMBERS) do
    members[key] = given[key]
  end
  return members
end

return exports
