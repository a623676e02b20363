-- Every module in this folder is an engine, named after its file. An engine may be a site's, so it is called under
-- guard, and what it reports is checked before it reaches status.
local exports = require("lib.exports")
local failures = require("lib.failures")
local hooks = require("services.hooks")
local tables = require("lib.tables")
local text = require("lib.text")

local engines = {}

local TYPE_BY_KEY = { fallback = "boolean", keeps_state = "boolean", restores = "boolean", watches = "table" }
for method in
  ("advance applies cancel diagnose discard drift finalize find is_active objects tidy validate"):gmatch("%S+")
do
  TYPE_BY_KEY[method] = "function"
end

local HAS_NO_RESULT = tables.set("discard finalize tidy")

local CATEGORIES = tables.set([[
  CredentialError CloneError ConfigError StepFailed JobFailed PolicyDenied Timeout Cancelled RunLost Unknown
  OperatorInstallFailed RolloutFailed
]])
local OBSERVATION_TYPES = {
  after = "number",
  commit = "string",
  diagnostics = "table",
  held = "boolean",
  hint = "string",
  idle = "boolean",
  message = "string",
  progress = "string",
  reason = "string",
  results = "table",
  run = "table",
  stamp = "string",
}
local OBSERVATION_FIELDS = tables.sorted_keys(OBSERVATION_TYPES)
local PHASES_AFTER = { Pending = { "Pending", "Running", "Failed" }, Running = { "Running", "Succeeded", "Failed" } }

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

---@param name string
---@return boolean
local function has_bundled(name)
  return policy_files("bundled")[("engines.%s.init.lua"):format(name)] ~= nil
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
    local replaced = not engine.applies and has_bundled(name) and require("bundled.engines." .. name)
    if replaced and replaced.applies and replaced.applies(spec) then -- the fallback would run something else
      local message =
        "the spec is for the bundled engine %s, and the site has put an engine of its own in that one's place"
      return nil, failures.config(message:format(name), "Ask the cluster's administrator to rename the site's engine.")
    end
    applying[#applying + 1] = engine.applies and engine.applies(spec) and name or nil
  end
  if #applying > 1 then
    return nil, failures.config(("the spec selects more than one engine: %s"):format(table.concat(applying, ", ")))
  end
  return applying[1] or fallback
end

---@param name? string
---@param member string
---@return boolean
function engines.has(name, member)
  return tables.dig(engines.by_name, name or "", member) and true or false
end

---Each engine checks the field of the spec that has its name, since a mistake there may be why it is not selected.
---An engine with no such field is asked only once it is chosen.
---@param spec DeploymentSpec
---@param chosen? string
---@return string? problem
function engines.validate(spec, chosen)
  for _, name in ipairs(chosen and { chosen } or engines.names) do
    local validate = (chosen == nil) == (spec[name] ~= nil) and engines.by_name[name].validate
    local problem = validate and validate(spec)
    if problem then
      return problem
    end
  end
end

---A method may return its failure alone, or after nil. An observation has no `kind`, and an object has an `apiVersion`.
---@param method string
---@param result any
---@return boolean
local function is_lone_failure(method, result)
  if type(result) ~= "table" then
    return HAS_NO_RESULT[method] and type(result) == "string"
  end
  return not (result.apiVersion or result.phase) and (result.kind or (HAS_NO_RESULT[method] and result.message)) ~= nil
end

---Calls a method, if the engine has it. An error in it is the failure PolicyError.
---@param rt Runtime
---@param name? string
---@param method string
---@param attempt Attempt
---@return any result
---@return Failure? failure
function engines.call(rt, name, method, attempt)
  if not engines.has(name, method) then
    return nil
  end
  return hooks.guard(rt, function()
    local result, failure = engines.by_name[name][method](rt, attempt)
    if failure == nil and is_lone_failure(method, result) then
      return nil, result
    end
    return result, failure or nil
  end)
end

---@param category any
---@return FailureCategory category one that the CRD accepts
function engines.category(category)
  return CATEGORIES[category] and category or "Unknown"
end

---Raises unless it is an observation that may follow the phase.
---@param rt Runtime
---@param name string the engine's
---@param observation any
---@param phase "Pending"|"Running"
---@return Outcome
function engines.outcome(rt, name, observation, phase)
  if not tables.index_of(PHASES_AFTER[phase], tables.dig(observation, "phase")) then
    local allowed = table.concat(PHASES_AFTER[phase], " or ")
    error(("engine %s: for a %s Deployment it must return a table whose phase is %s"):format(name, phase, allowed), 0)
  end
  local outcome = { phase = observation.phase, category = engines.category(observation.category), engine = name }
  for _, field in ipairs(OBSERVATION_FIELDS) do
    if observation[field] ~= nil and type(observation[field]) ~= OBSERVATION_TYPES[field] then
      error(("engine %s: %s must be a %s"):format(name, field, OBSERVATION_TYPES[field]), 0)
    end
    outcome[field] = tables.copy(rt, observation[field])
  end
  for _, diagnostic in ipairs(outcome.diagnostics or {}) do
    diagnostic.component = diagnostic.component or name
  end
  outcome.diagnostics = tables.dig(outcome.diagnostics, 1) and outcome.diagnostics
  if outcome.phase == "Pending" then
    outcome.engine, outcome.run, outcome.progress = nil, nil, nil
  elseif phase == "Pending" then -- the handle is how an engine knows that the attempt has started
    outcome.run = outcome.phase == "Running" and (outcome.run or {}) or nil
  end
  return outcome
end

return engines
