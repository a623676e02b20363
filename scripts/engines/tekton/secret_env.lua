-- Gives a Secret's value in `valuesFrom` to the steps as an environment variable, by reference. As a param it would be
-- in the PipelineRun, its TaskRuns and their pods, for everyone who may view those.
local failures = require("lib.failures")
local results = require("engines.common.results")
local tables = require("lib.tables")

local secret_env = {}

local LONGEST = 128 * 1024 -- Linux starts no program with a longer variable

-- A Pipeline from a resolver cannot be read beforehand. Tekton ignores this value for a param that is not declared,
-- and for one that is it fails the run with ParameterTypeMismatch before any task starts. With no value at all, the
-- Pipeline would run on the param's default.
local STAND_IN = { withheld = "This value is from a Secret, and is in the environment of the steps." }

---@param name string
---@return string
local function shell_name(name)
  return (name:gsub("[.-]", "_"))
end

local AS_A_RESULT = "It is a result of the parent, and holds a value of one of the parent's Secrets. Either remove the "
  .. "param and read the variable $%s in the step, or give the parent a value that is no secret from a ConfigMap."

---@param name string
---@return string
local function both_ways_out(name)
  return ("Either remove the param and read the variable $%s in the step, or set plainText: true on the entry"):format(
    shell_name(name)
  ) .. " in spec.valuesFrom, which lets everyone who may view the PipelineRun read the value."
end

---The params that a Pipeline takes from its run. An inline one needs no declaration, and passes them on to each inline
---Task that is not given its own.
---@param rt Runtime
---@param pipeline table
---@param is_inline boolean
---@return table<string, true>
local function params_taken(rt, pipeline, is_inline)
  local taken = {}
  ---@param part table?
  ---@param own table[]?
  local function add_mentioned(part, own)
    for name in rt.json.encode(part or {}):gmatch("%$%([%a.]*params[.[][\\\"']*([%w_.-]+)") do
      taken[name] = taken[name] or not tables.find(own, "name", name) or nil
    end
  end
  for _, param in ipairs(pipeline.params or {}) do
    taken[param.name] = true
  end
  for _, task in ipairs(is_inline and tables.concat(pipeline.tasks, pipeline.finally) or {}) do
    add_mentioned(tables.merge(task, { taskSpec = false }))
    add_mentioned(task.taskSpec, task.params)
  end
  return taken
end

---The container runtime would refuse such a variable, and some quote it in the pod's status as they do.
---@param rt Runtime
---@param item ReferencedValue
---@return Failure?
local function check_variable(rt, item)
  local value = rt.secret.reveal(item.value)
  if not item.name:find("^[%a_][%w_.-]*$") then
    local message = "spec.valuesFrom: %q cannot be the name of an environment variable"
    return failures.config(message:format(item.name), "Use letters, digits, _, - and ., and begin with a letter or _.")
  elseif value:find("\0", 1, true) or not utf8.len(value) or #item.name + #value + 2 > LONGEST then
    local message = "spec.valuesFrom: %s cannot be an environment variable, which is UTF-8 text of under 128 KiB"
    return failures.config(message:format(item.name), "Bind the Secret to a workspace in the PipelineRun file.")
  end
end

---@param spec table the run's, edited in place
---@param variables table<string, table> by name
local function set_variables(spec, variables)
  ---@param env table[]?
  ---@return table[]
  local function others(env)
    local kept = {}
    for _, variable in ipairs(env or {}) do
      kept[#kept + 1] = not variables[variable.name] and variable or nil
    end
    return kept
  end
  local template = tables.ensure(spec.taskRunTemplate, "podTemplate")
  template.env = others(template.env)
  for _, name in ipairs(tables.sorted_keys(variables)) do
    table.insert(template.env, { name = name, valueFrom = { secretKeyRef = variables[name] } })
  end
  for _, task in ipairs(spec.taskRunSpecs or {}) do -- there the file's value would win over the Secret's
    local kept = tables.dig(task, "podTemplate", "env") and others(task.podTemplate.env)
    if kept then
      task.podTemplate.env = kept[1] and kept
    end
  end
end

---@param rt Runtime
---@param spec table the run's, edited in place; it has no param with any of the names
---@param pipeline table? the Pipeline's spec, where it is known
---@param hidden table<string, ReferencedValue> by name
---@return Failure?
function secret_env.give(rt, spec, pipeline, hidden)
  if not next(hidden) then
    return nil
  end
  local variables, taken = {}, params_taken(rt, pipeline or {}, spec.pipelineSpec ~= nil)
  for _, name in ipairs(tables.sorted_keys(hidden)) do
    if taken[name] then
      local message = "spec.valuesFrom: %s is from a Secret, and the Pipeline takes it as a param. %s"
      local is_result = results.is_in(hidden[name].secret.name)
      return failures.config(
        message:format(name, is_result and AS_A_RESULT:format(shell_name(name)) or both_ways_out(name))
      )
    end
    local failure = check_variable(rt, hidden[name])
    if failure then
      return failure
    end
    local alias = shell_name(name) -- a shell cannot read a variable with - or . in its name
    variables[name], variables[alias] = hidden[name].secret, (hidden[alias] or hidden[name]).secret
    if not pipeline then
      spec.params = tables.concat(spec.params, { { name = name, value = tables.merge(STAND_IN) } })
    end
  end
  set_variables(spec, variables)
end

---What to do about a ParameterTypeMismatch, if a stand-in caused it.
---@param run Object
---@param message string Tekton's, which lists the params in brackets
---@return string?
function secret_env.hint(run, message)
  for name in (message:match("%[([^][]*)%]$") or ""):gmatch("%S+") do
    if tables.equal(tables.dig(tables.find(run.spec.params, "name", name), "value"), STAND_IN) then
      return ("%s is from a Secret, and the Pipeline takes it as a param. %s"):format(name, both_ways_out(name))
    end
  end
end

return secret_env
