-- Finds the specs that are nested in a Tekton object.
local tables = require("lib.tables")

---@class TektonParts
---@field runs table[] specs of PipelineRuns
---@field pipelines table[] specs of Pipelines, inline ones too
---@field pipeline_tasks table[] their tasks and finally tasks
---@field tasks table[] specs of Tasks, inline ones too
---@field steps table[]

local parts = {}

---@param found TektonParts
---@param spec table?
local function add_task(found, spec)
  if spec then
    table.insert(found.tasks, spec)
    table.move(spec.steps or {}, 1, #(spec.steps or {}), #found.steps + 1, found.steps)
  end
end

---@param found TektonParts
---@param spec table?
local function add_pipeline(found, spec)
  if spec then
    table.insert(found.pipelines, spec)
    for _, task in ipairs(tables.concat(spec.tasks, spec.finally)) do
      table.insert(found.pipeline_tasks, task)
      add_task(found, task.taskSpec)
      add_pipeline(found, task.pipelineSpec)
    end
  end
end

---@param object table
---@return TektonParts
function parts.of(object)
  local found = { runs = {}, pipelines = {}, pipeline_tasks = {}, tasks = {}, steps = {} }
  if object.kind == "PipelineRun" then
    found.runs[1] = object.spec
    add_pipeline(found, object.spec.pipelineSpec)
  elseif object.kind == "Pipeline" then
    add_pipeline(found, object.spec)
  elseif object.kind == "Task" then
    add_task(found, object.spec)
  end
  return found
end

---Calls `visit` for each reference inside an object, with the kind that it is meant to name.
---@param object table
---@param visit fun(ref: table, kind: string)
function parts.each_reference(object, visit)
  ---@param specs table[]
  ---@param field string
  ---@param kind string
  local function visit_all(specs, field, kind)
    for _, spec in ipairs(specs) do
      if spec[field] then
        visit(spec[field], kind)
      end
    end
  end
  local found = parts.of(object)
  visit_all(tables.concat(found.runs, found.pipeline_tasks), "pipelineRef", "Pipeline")
  visit_all(found.pipeline_tasks, "taskRef", "Task")
  visit_all(found.steps, "ref", "StepAction")
end

---@param ref table?
---@param kind string
---@return string? name if it refers to an object of that kind in the run's namespace
function parts.local_name(ref, kind)
  local is_local = ref and not ref.resolver and (ref.kind or kind) == kind
  local is_tekton = ref and (not ref.apiVersion or tostring(ref.apiVersion):find("^tekton%.dev/"))
  return is_local and is_tekton and ref and ref.name or nil
end

---@param objects Object[]
---@param kind string
---@param name string?
---@return Object?
function parts.find(objects, kind, name)
  for _, object in ipairs(objects) do
    if object.kind == kind and object.metadata.name == name then
      return object
    end
  end
end

return parts
