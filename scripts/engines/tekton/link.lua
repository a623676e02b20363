-- Ties a run to its Pipeline. Definitions get names of their own, so that no two Deployments share one.
local failures = require("lib.failures")
local parts = require("engines.tekton.parts")
local tables = require("lib.tables")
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

---@param attempt Attempt
---@param content TektonContent
local function rename(attempt, content)
  local renamed = { Pipeline = {}, Task = {}, StepAction = {} }
  for _, object in ipairs(content.definitions) do
    local name = object.metadata.name
    object.metadata.name = attempt:unique_name(name, content.digest)
    renamed[object.kind][name] = object.metadata.name
  end

  ---@param ref table?
  ---@param kind string
  local function follow(ref, kind)
    local name = parts.local_name(ref, kind)
    if ref and name then
      ref.name = renamed[kind][name] or name
    end
  end
  follow(content.run.spec.pipelineRef, "Pipeline")
  for _, object in ipairs(tables.concat(content.definitions, { content.run })) do
    local found = parts.of(object)
    for _, task in ipairs(found.pipeline_tasks) do
      follow(task.taskRef, "Task")
      follow(task.pipelineRef, "Pipeline")
    end
    for _, step in ipairs(found.steps) do
      follow(step.ref, "StepAction")
    end
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param content TektonContent edited in place
---@return table? spec of the Pipeline that will run; nothing if a resolver supplies it
---@return Failure? failure
function link.resolve(rt, attempt, content)
  local pipeline, failure = choose_pipeline(rt, attempt, content)
  rename(attempt, content)
  return pipeline, failure
end

return link
