-- Ties a run to its Pipeline. Definitions get names of their own, so that no two Deployments share one.
local failures = require("lib.failures")
local parts = require("engines.tekton.parts")
local tables = require("lib.tables")
local task_gate = require("reconcile.bootstrap.task_gate")
local text = require("lib.text")

local link = {}

---@param content TektonContent
---@return Object[]
local function pipelines_of(content)
  local pipelines = {}
  for _, object in ipairs(content.definitions) do
    pipelines[#pipelines + 1] = object.kind == "Pipeline" and object or nil
  end
  return pipelines
end

---@param rt Runtime
---@param attempt Attempt
---@param content TektonContent
---@return table? spec of the Pipeline; nothing if a resolver supplies it
---@return Failure? failure
local function choose_pipeline(rt, attempt, content)
  local spec, own = content.run.spec, pipelines_of(content)
  local name = text.given(tables.dig(spec, "pipelineRef", "name"))
  if spec.pipelineSpec or tables.dig(spec, "pipelineRef", "resolver") then
    return spec.pipelineSpec
  end
  for _, pipeline in ipairs(own) do
    if pipeline.metadata.name == name then
      return pipeline.spec
    end
  end
  if name then
    local ref = { apiVersion = "tekton.dev/v1", kind = "Pipeline", namespace = attempt.namespace, name = name }
    local shared, failure = rt.kube.get(ref)
    if not failures.is_absence(failure) then
      return shared and shared.spec,
        failure and failures.explain(failure, "cannot read Pipeline " .. ref.name, "ConfigError")
    end
    failure = task_gate.await_pipeline(rt, attempt, name)
    if failure then
      return nil, failure
    end
  end

  local problem = name
      and ("%s refers to Pipeline %s, which is neither in the release nor in namespace %s"):format(
        content.run_path,
        name,
        attempt.namespace
      )
    or content.run_path .. " has neither pipelineRef nor pipelineSpec"
  if #own ~= 1 then
    problem = content.missing and ("%s, and %s"):format(content.missing.message, problem) or problem
    return nil, failures.config(problem, "Add the Pipeline to the release, or name its file in spec.tekton.pipeline.")
  end
  attempt:warn("PipelineGuessed", ("%s; the release's only Pipeline, %s, runs"):format(problem, own[1].metadata.name))
  spec.pipelineRef = { name = own[1].metadata.name }
  return own[1].spec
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

---The cluster resolver would look for the old name. Where it asks this namespace for what the files define, a plain
---reference means the same.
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

---@param attempt Attempt
---@param content TektonContent
local function rename(attempt, content)
  local defined = by_name(content)
  content.old_names = {}
  for _, object in ipairs(content.definitions) do
    content.old_names[object] = object.metadata.name
    object.metadata.name = attempt:unique_name(object.metadata.name, content.digest)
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

---Tekton would fill `$(context.pipeline.name)` and `$(context.task.name)` with the new names, so they get the author's
---now. That goes for the params that are passed in too, since Tekton fills those first.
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
---@return Failure? failure
function link.resolve(rt, attempt, content)
  bypass_cluster_resolver(attempt, content)
  local pipeline, failure = choose_pipeline(rt, attempt, content)
  rename(attempt, content)
  return pipeline, failure
end

return link
