-- v1beta1 to v1. Changing the version alone would drop a run's account and time-out without an error.
local parts = require("engines.tekton.parts")
local tables = require("lib.tables")

local convert = {}

-- Tekton's own conversion accepts these in a step or a step template, and drops them.
local DROPPED = tables.set([[
  lifecycle livenessProbe ports readinessProbe startupProbe stdin stdinOnce terminationMessagePath
  terminationMessagePolicy tty
]])

---Moves a field, unless the new one is set already.
---@param from table?
---@param old string
---@param new string
---@param into? string a map in `from` that the new field belongs to
local function move(from, old, new, into)
  if not from or from[old] == nil then
    return
  end
  local to = into and tables.ensure(from, into) or from
  if to[new] == nil then
    to[new], from[old] = from[old], nil
  end
end

---@param ref table?
---@param kind string
local function convert_bundle(ref, kind)
  if ref and ref.bundle then
    ref.resolver = "bundles"
    ref.params = {
      { name = "bundle", value = ref.bundle },
      { name = "name", value = ref.name },
      { name = "kind", value = kind },
    }
    ref.bundle, ref.name = nil, nil
  end
end

---@param spec table
local function convert_run(spec)
  move(spec, "serviceAccountName", "serviceAccountName", "taskRunTemplate")
  move(spec, "podTemplate", "podTemplate", "taskRunTemplate")
  move(spec, "timeout", "pipeline", "timeouts")
  convert_bundle(spec.pipelineRef, "pipeline")
  for _, task in ipairs(spec.taskRunSpecs or {}) do
    for _, override in ipairs(tables.concat(task.stepOverrides, task.sidecarOverrides)) do
      move(override, "resources", "computeResources")
    end
    move(task, "taskServiceAccountName", "serviceAccountName")
    move(task, "taskPodTemplate", "podTemplate")
    move(task, "stepOverrides", "stepSpecs")
    move(task, "sidecarOverrides", "sidecarSpecs")
  end
end

---@param spec table a Task's
---@param dropped table<string, true> the fields that were there are added
local function drop_old_step_fields(spec, dropped)
  for _, step in ipairs(tables.concat(spec.steps, { spec.stepTemplate })) do
    for field in pairs(step) do
      if DROPPED[field] or (field == "name" and step == spec.stepTemplate) then
        step[field], dropped[field] = nil, true
      end
    end
  end
end

---Converts in place. A file that says v1 is converted too, since it often keeps an old field.
---@param object table
---@return string? problem
---@return string[]? dropped the fields of steps that v1 does not have
function convert.to_v1(object)
  if object.kind == "StepAction" then -- it has no v1, and v1alpha1 has the same fields
    object.apiVersion = "tekton.dev/v1beta1"
    return nil
  end
  object.apiVersion = "tekton.dev/v1"
  local found = parts.of(object)
  for _, spec in ipairs(tables.concat(found.runs, found.pipelines, found.pipeline_tasks, found.tasks)) do
    if type(spec.resources) == "table" and next(spec.resources) then
      return "it uses PipelineResources, which Tekton has removed"
    end
    spec.resources = nil
  end
  for _, spec in ipairs(found.runs) do
    convert_run(spec)
    if spec.timeout then
      return "it sets both spec.timeout and spec.timeouts.pipeline"
    end
  end
  for _, task in ipairs(found.pipeline_tasks) do
    convert_bundle(task.taskRef, "task")
    convert_bundle(task.pipelineRef, "pipeline")
  end
  local dropped = {}
  for _, spec in ipairs(found.tasks) do
    drop_old_step_fields(spec, dropped)
    for _, container in ipairs(tables.concat(spec.steps, spec.sidecars, { spec.stepTemplate })) do
      move(container, "resources", "computeResources")
    end
  end
  return nil, next(dropped) and tables.sorted_keys(dropped)
end

return convert
