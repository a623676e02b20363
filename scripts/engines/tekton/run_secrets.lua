-- The Secrets of a PipelineRun: those that its files name, and those in `valuesFrom`. The steps get the latter as
-- environment variables, by reference. A param would show in the PipelineRun, its TaskRuns and their pods.
local failures = require("lib.failures")
local names = require("lib.names")
local results = require("engines.common.results")
local step = require("lib.step")
local tables = require("lib.tables")

local fail = step.fail

local run_secrets = {}

local NAMING = tables.set("secret secretKeyRef secretRef")
local MOST_NAMED = 256 -- each takes a request whenever a task starts
local LONGEST = 128 * 1024 -- Linux starts no program with a longer variable

-- A Pipeline from a resolver cannot be read beforehand, so it is given this in place of each secret param. If it
-- declares the param, Tekton fails the run with ParameterTypeMismatch before any task starts, rather than run on the
-- default.
local PLACEHOLDER = { withheld = "This value is from a Secret, and is in the environment of the steps." }

---@param node table
---@param found table<string, SecretSource> filled in
local function collect(node, found)
  for field, value in pairs(node) do
    if type(value) == "table" then
      local name = NAMING[field] and (value.secretName or value.name)
      if names.is_valid(name) then
        -- A name that is not valid has a param in it, and is known only when the task runs.
        local key = type(value.key) == "string" and not value.key:find("$(", 1, true) and value.key or nil
        found[("%s %s"):format(name, key)] = { name = name, key = key, if_readable = true }
      else
        collect(value, found)
      end
    end
  end
end

---Notes the Secrets that the files name as workspaces, volumes or variables, so that their values are kept out of
---status, as far as the run's account can read them.
---@param attempt Attempt
---@param content TektonContent as the files have it
function run_secrets.note_named(attempt, content)
  local found = {}
  collect({ content.run, content.definitions }, found)
  for index, id in ipairs(tables.sorted_keys(found)) do
    if index <= MOST_NAMED then
      attempt:use_secret(found[id])
    end
  end
end

---@param name string
---@return string
local function shell_name(name)
  return (name:gsub("[.-]", "_"))
end

local AS_A_RESULT = "It is a result of the parent, and holds a value of one of the parent's Secrets. Either remove the "
  .. "param and read the variable $%s in the step, or give the parent a value that is no secret from a ConfigMap."

---@param name string
---@return string
local function param_hint(name)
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

---Refuses a name or a value that cannot be an environment variable. The container runtime would refuse it too, and some
---runtimes quote the value in the pod's status.
---@param rt Runtime
---@param item ReferencedValue
local function check_variable(rt, item)
  local value = rt.secret.reveal(item.value)
  if not item.name:find("^[%a_][%w_.-]*$") then
    local message = "spec.valuesFrom: %q cannot be the name of an environment variable"
    fail(failures.config(message:format(item.name), "Use letters, digits, _, - and ., and begin with a letter or _."))
  elseif value:find("\0", 1, true) or not utf8.len(value) or #item.name + #value + 2 > LONGEST then
    local message = "spec.valuesFrom: %s cannot be an environment variable, which is UTF-8 text of under 128 KiB"
    fail(failures.config(message:format(item.name), "Bind the Secret to a workspace in the PipelineRun file."))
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
  for _, task in ipairs(spec.taskRunSpecs or {}) do
    -- A variable of the same name in a task's own pod template would win over the Secret's, so it is removed.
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
function run_secrets.give(rt, spec, pipeline, hidden)
  if not next(hidden) then
    return
  end
  local variables, taken = {}, params_taken(rt, pipeline or {}, spec.pipelineSpec ~= nil)
  for _, name in ipairs(tables.sorted_keys(hidden)) do
    if taken[name] then
      local message = "spec.valuesFrom: %s is from a Secret, and the Pipeline takes it as a param. %s"
      local is_result = results.is_results_secret(hidden[name].secret.name)
      fail(
        failures.config(message:format(name, is_result and AS_A_RESULT:format(shell_name(name)) or param_hint(name)))
      )
    end
    check_variable(rt, hidden[name])
    local alias = shell_name(name) -- a shell cannot read a variable with - or . in its name
    variables[name], variables[alias] = hidden[name].secret, (hidden[alias] or hidden[name]).secret
    if not pipeline then
      spec.params = tables.concat(spec.params, { { name = name, value = tables.merge(PLACEHOLDER) } })
    end
  end
  set_variables(spec, variables)
end

---What to do about a ParameterTypeMismatch, if a placeholder caused it.
---@param run Object
---@param message string Tekton's, which lists the params in brackets
---@return string?
function run_secrets.hint(run, message)
  for name in (message:match("%[([^][]*)%]$") or ""):gmatch("%S+") do
    if tables.equal(tables.dig(tables.find(run.spec.params, "name", name), "value"), PLACEHOLDER) then
      return ("%s is from a Secret, and the Pipeline takes it as a param. %s"):format(name, param_hint(name))
    end
  end
end

return run_secrets
