-- Every module in this folder is an engine, named after its file.
local exports = require("lib.exports")
local failures = require("lib.failures")
local tables = require("lib.tables")
local text = require("lib.text")

local engines = {}

local TYPE_BY_KEY = { fallback = "boolean", keeps_state = "boolean", watches = "table" }
for duty in ("advance applies cancel diagnose discard finalize find is_active objects tidy"):gmatch("%S+") do
  TYPE_BY_KEY[duty] = "function"
end

---@param name string
---@return Engine
local function load_engine(name)
  local engine, file = require("engines." .. name), ("engines/%s.lua"):format(name)
  if type(tables.dig(engine, "advance")) ~= "function" then
    error(file .. ":1: an engine must return a table with `advance`", 0)
  end
  exports.check(file, engine, TYPE_BY_KEY)
  return engine
end

---@type string[]
engines.names = modules("engines")

---@type table<string, Engine>
engines.by_name = {}
local fallback
for _, name in ipairs(engines.names) do
  engines.by_name[name] = load_engine(name)
  if engines.by_name[name].fallback and (fallback == nil or fallback == "tekton") then
    fallback = name
  end
end

---@return Watch[]
function engines.watches()
  local watches = {}
  for _, name in ipairs(engines.names) do
    watches = tables.concat(watches, engines.by_name[name].watches)
  end
  return watches
end

---The engine that a spec names, else the one that applies to it, else the fallback.
---@param spec DeploymentSpec
---@return string? name
---@return Failure? failure
function engines.select(spec)
  local named, applying = text.given(spec.engine), {}
  if named and not engines.by_name[named] then
    return nil, failures.config(("spec.engine must be one of %s"):format(table.concat(engines.names, ", ")))
  elseif named then
    return named
  end
  for _, name in ipairs(engines.names) do
    local engine = engines.by_name[name]
    applying[#applying + 1] = engine.applies and engine.applies(spec) and name or nil
  end
  if #applying > 1 then
    return nil, failures.config(("the spec selects more than one engine: %s"):format(table.concat(applying, ", ")))
  end
  return applying[1] or fallback
end

return engines
