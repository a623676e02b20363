-- Every module in this folder is an engine, named after its file.
local failures = require("lib.failures")
local tables = require("lib.tables")
local text = require("lib.text")

local engines = {}

---@type string[]
engines.names = modules("engines")

---@type table<string, Engine>
engines.by_name = {}
for _, name in ipairs(engines.names) do
  local engine = require("engines." .. name)
  if type(tables.dig(engine, "advance")) ~= "function" then
    error(("engines/%s.lua:1: an engine must return a table with `advance`"):format(name), 0)
  end
  engines.by_name[name] = engine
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
  local named, applying, fallback = text.given(spec.engine), {}, nil
  if named and not engines.by_name[named] then
    return nil, failures.config(("spec.engine must be one of %s"):format(table.concat(engines.names, ", ")))
  end
  for _, name in ipairs(engines.names) do
    local engine = engines.by_name[name]
    applying[#applying + 1] = engine.applies and engine.applies(spec) and name or nil
    fallback = fallback or (engine.fallback and name)
  end
  if not named and #applying > 1 then
    return nil, failures.config(("the spec selects more than one engine: %s"):format(table.concat(applying, ", ")))
  end
  return named or applying[1] or fallback
end

return engines
