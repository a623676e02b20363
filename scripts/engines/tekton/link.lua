-- Finds the Pipeline that a run refers to, and gives the release's definitions unique names, so that no two Deployments
-- share one.
local failures = require("lib.failures")
local parts = require("engines.tekton.parts")
local step = require("lib.step")
local tables = require("lib.tables")
local task_gate = require("engines.tekton.task_gate")
local text = require("lib.text")

local fail = step.fail

local link = {}

---A run whose Pipeline is nowhere to be found gets the release's only one, as under the Go operator.
---@param attempt Attempt
---@param content TektonContent
---@param name string? of the Pipeline that the run refers to
---@return table spec
local function guess_pipeline(attempt, content, name)
  local own, problem = {}, content.run_path .. " has neither pipelineRef nor pipelineSpec"
  for _, object in ipairs(content.definitions) do
    own[#own + 1] = object.kind == "Pipeline" and object or nil
  end
  if name then
    local message = "%s refers to Pipeline %s, which is neither in the release nor in namespace %s"
    problem = message:format(content.run_path, name, attempt.namespace)
  end
  if #own ~= 1 then
    problem = content.missing and ("%s, and %s"):format(content.missing.message, problem) or problem
    fail(failures.config(problem, "Add the Pipeline to the release, or name its file in spec.tekton.pipeline."))
  end
  attempt:warn("PipelineGuessed", ("%s; the release's only Pipeline, %s, runs"):format(problem, own[1].metadata.name))
  content.run.spec.pipelineRef = { name = own[1].metadata.name }
  return own[1].spec
end

---@param rt Runtime
---@param attempt Attempt
---@param name string
---@return Object? pipeline nothing if the namespace has none, and none is on its way
local function pipeline_in_namespace(rt, attempt, name)
  local ref = { apiVersion = "tekton.dev/v1", kind = "Pipeline", namespace = attempt.namespace, name = name }
  local pipeline, failure = task_gate.get(rt, attempt, ref)
  if failures.is_absence(failure) then
    task_gate.await(rt, attempt, { "Pipeline " .. name })
  elseif failure then
    fail(failures.explain(failure, "cannot read Pipeline " .. name, "ConfigError"))
  end
  return pipeline
end

---@param rt Runtime
---@param attempt Attempt
---@param content TektonContent
---@return table? spec of the Pipeline; nothing if a resolver supplies it
local function choose_pipeline(rt, attempt, content)
  local spec = content.run.spec
  if spec.pipelineSpec or tables.dig(spec, "pipelineRef", "resolver") then
    return spec.pipelineSpec
  end
  local name = text.given(tables.dig(spec, "pipelineRef", "name"))
  local found = name and (parts.find(content.definitions, "Pipeline", name) or pipeline_in_namespace(rt, attempt, name))
  if found then
    return found.spec
  end
  return guess_pipeline(attempt, content, name)
end

---Calls `visit` for each reference in the files.
---@param content TektonContent
---@param visit fun(ref: table, kind: string)
local function each_reference(content, visit)
  for _, object in ipairs(tables.concat(content.definitions, { content.run })) do
    parts.each_reference(object, visit)
  end
end

---@param content TektonContent
---@return table<string, table<string, Object>> definitions by kind, and then by the name that they have now
local function by_name(content)
  local index = { Pipeline = {}, Task = {}, StepAction = {} }
  for _, object in ipairs(content.definitions) do
    index[object.kind][object.metadata.name] = object
  end
  return index
end

---The cluster resolver would look for a definition under its old name. So where it asks this namespace for one that the
---files define, it is replaced by a plain reference, which is renamed with the rest.
---@param attempt Attempt
---@param content TektonContent
local function bypass_cluster_resolver(attempt, content)
  local defined = by_name(content)
  local here = tables.set(attempt.namespace .. " $(context.pipelineRun.namespace) $(context.taskRun.namespace)")
  each_reference(content, function(ref, kind)
    local function param(name)
      return text.given(tables.dig(tables.find(ref.params, "name", name), "value"))
    end
    local is_here = here[param("namespace") or attempt.namespace]
    if ref.resolver == "cluster" and is_here and defined[kind][param("name")] then
      ref.name, ref.resolver, ref.params = param("name"), nil, nil
    end
  end)
end

---Gives each definition a unique name. The name has a hash of all the definitions, because renaming one changes the
---content of those that refer to it.
---@param rt Runtime
---@param attempt Attempt
---@param content TektonContent
local function rename(rt, attempt, content)
  local defined, digest = by_name(content), rt.hash.sha256(rt.json.encode(content.definitions))
  content.old_names = {}
  for _, object in ipairs(content.definitions) do
    content.old_names[object] = object.metadata.name
    object.metadata.name = attempt:unique_name(object.metadata.name, digest)
  end
  each_reference(content, function(ref, kind)
    local object = defined[kind][parts.local_name(ref, kind)]
    ref.name = object and object.metadata.name or ref.name
  end)
end

---@param node table? edited in place
---@param pattern string
---@param name string
local function fill(node, pattern, name)
  for key, value in pairs(node or {}) do
    if type(value) == "table" then
      fill(value, pattern, name)
    elseif type(value) == "string" and value:find("$(", 1, true) then
      assert(node)[key] = value:gsub(pattern, name)
    end
  end
end

---Fills in `$(context.pipeline.name)` and `$(context.task.name)` with the author's names, where Tekton would put the
---unique ones. It does so in the params that are passed in too, since Tekton substitutes those first.
---@param content TektonContent edited in place, once the run has its params
function link.hide_new_names(content)
  local defined, old_names = by_name(content), assert(content.old_names)
  local function fill_in(node, object)
    if object then
      fill(node, ("%%$%%(context%%.%s%%.name%%)"):format(object.kind:lower()), old_names[object])
    end
  end
  for _, object in ipairs(tables.concat(content.definitions, { content.run })) do
    fill_in(object.spec, old_names[object] and object)
    for _, task in ipairs(parts.of(object).pipeline_tasks) do
      fill_in(task.params, defined.Task[parts.local_name(task.taskRef, "Task")])
    end
  end
  fill_in(content.run.spec.params, defined.Pipeline[parts.local_name(content.run.spec.pipelineRef, "Pipeline")])
end

---@param rt Runtime
---@param attempt Attempt
---@param content TektonContent edited in place
---@return table? spec of the Pipeline that will run; nothing if a resolver supplies it
function link.resolve(rt, attempt, content)
  bypass_cluster_resolver(attempt, content)
  local pipeline = choose_pipeline(rt, attempt, content)
  rename(rt, attempt, content)
  return pipeline
end

return link
