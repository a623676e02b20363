-- A PipelineRun's params, each of which is a string, or a list or map of strings.
local failures = require("lib.failures")
local inputs = require("engines.common.inputs")
local run_secrets = require("engines.tekton.run_secrets")
local step = require("lib.step")
local tables = require("lib.tables")

local fail, need = step.fail, step.need

local params = {}

local MOST_PARAMS = 1000

---@param rt Runtime
---@param value any
---@return string|Secret|nil
local function scalar(rt, value)
  if type(value) == "string" or rt.secret.is(value) then
    return value
  elseif type(value) ~= "table" then
    return value == rt.json.null and "" or rt.json.encode(value)
  end
end

---@param rt Runtime
---@param value any
---@return any? param nil if the value is nested too deeply to be one
local function to_param(rt, value)
  if type(value) ~= "table" then
    return scalar(rt, value)
  end
  local param = rt.json.is_array(value) and rt.json.array() or {}
  for key, member in pairs(value) do
    param[key] = scalar(rt, member)
    if param[key] == nil then
      return nil
    end
  end
  return param
end

---Warns of params that Tekton would ignore, or miss.
---@param attempt Attempt
---@param spec table the run's
---@param pipeline table the Pipeline's spec
local function review(attempt, spec, pipeline)
  local undeclared, missing = {}, {}
  for _, param in ipairs(not spec.pipelineSpec and spec.params or {}) do -- an inline Pipeline need not declare them
    undeclared[#undeclared + 1] = not tables.find(pipeline.params, "name", param.name) and param.name or nil
  end
  for _, param in ipairs(pipeline.params or {}) do
    local is_set = param.default ~= nil or tables.find(spec.params, "name", param.name)
    missing[#missing + 1] = not is_set and param.name or nil
  end
  if undeclared[1] then
    local message = "The Pipeline does not declare, and will ignore: " .. table.concat(undeclared, ", ")
    attempt:warn("UndeclaredParams", message)
  end
  if missing[1] then
    attempt:warn("MissingParams", "The Pipeline requires, and nothing sets: " .. table.concat(missing, ", "))
  end
end

---Later sources win: the run's file, `parameters`, `values`, `valuesFrom`. The file's params keep their order, and
---new ones follow by name. A value from a Secret becomes a variable instead, unless its entry has `plainText`.
---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param spec table the run's, edited in place
---@param pipeline table? the Pipeline's spec, where it is known
function params.merge(rt, attempt, release, spec, pipeline)
  local given, failure, references = inputs.merged(rt, attempt, release, spec.taskRunTemplate.serviceAccountName)
  given = need(given, failure)
  local hidden = {}
  for name, item in pairs(references or {}) do
    if item.secret and not item.plain_text then
      hidden[name], given[name] = item, nil
    end
  end
  local given_names = tables.sorted_keys(given)
  if #given_names > MOST_PARAMS then
    fail(failures.config(("spec.parameters and spec.values give more than %d params"):format(MOST_PARAMS)))
  end

  local merged, by_name = rt.json.array(), {}
  for _, param in ipairs(spec.params or {}) do
    if by_name[param.name] then
      fail(failures.config(("the PipelineRun sets the param %s twice"):format(param.name)))
    end
    merged[#merged + 1], by_name[param.name] = not hidden[param.name] and param or nil, param
  end
  for _, name in ipairs(given_names) do
    local param = by_name[name] or { name = name }
    param.value = to_param(rt, given[name])
    if param.value == nil then
      local source = tables.dig(attempt.spec.values, name) and "spec.values" or attempt.spec.parameters
      local message = "%s: %s is nested too deeply: a Tekton param is text, or a list or map of text"
      fail(failures.config(message:format(source, name)))
    end
    merged[#merged + 1] = not by_name[name] and param or nil
  end
  spec.params = merged[1] and merged
  run_secrets.give(rt, spec, pipeline, hidden)
  if pipeline then
    review(attempt, spec, pipeline)
  end
end

return params
