-- The TaskRuns, CustomRuns and PipelineRuns that do a PipelineRun's tasks.
local conditions = require("lib.conditions")
local tables = require("lib.tables")

---@class TektonChild
---@field task string its name in the Pipeline
---@field kind string
---@field name string
---@field object? Object nil if it cannot be read
---@field condition table its condition Succeeded; empty until its controller has seen it
---@field has_ended boolean

local children = {}

---@param run Object
---@param read fun(ref: ObjectRef): Object?, Failure?
---@return TektonChild[] children
---@return Failure? failure one that may pass
function children.of(run, read)
  local found, transient = {}, nil
  for index, reference in ipairs(tables.dig(run, "status", "childReferences") or {}) do
    local object, failure = read({
      apiVersion = reference.kind == "CustomRun" and "tekton.dev/v1beta1" or run.apiVersion,
      kind = reference.kind,
      namespace = run.metadata.namespace,
      name = reference.name,
    })
    local condition = object and conditions.find(object, "Succeeded") or {}
    found[index] = {
      task = reference.pipelineTaskName,
      kind = reference.kind,
      name = reference.name,
      object = object,
      condition = condition,
      has_ended = condition.status == "True" or condition.status == "False",
    }
    transient = transient or (failure and failure.retryable and failure.kind ~= "NoSuchKind" and failure) or nil
  end
  return found, transient
end

---Whether it has failed by itself, in a way that fails the run.
---@param child TektonChild
---@return boolean
function children.has_failed(child)
  local condition = child.condition
  return condition.status == "False"
    and condition.reason ~= "FailureIgnored"
    and not (condition.reason or ""):find("RunCancelled$")
end

return children
