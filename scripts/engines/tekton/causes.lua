-- What Tekton's reasons mean: the category, which decides whether a retry could help, and what to do.
local tables = require("lib.tables")

---@class TektonCause
---@field category FailureCategory
---@field hint? string

local causes = {}

local FIX_THE_FILES = "Fix the Pipeline or the PipelineRun, and release it again."
local OUT_OF_MEMORY = "The step ran out of memory: raise its computeResources, or spec.podTemplate.resources."

-- Each row has Tekton's reasons, our category, a hint, and optionally a pattern that the message must match. The first
-- matching row wins. An unlisted reason may be from a newer Tekton, so it is never treated as permanent.
local ROWS = {
  { "Cancelled PipelineRunCancelled", "Cancelled", "Someone cancelled the PipelineRun." },
  { "TaskRunCancelled", "Cancelled", "Someone cancelled the task's TaskRun." },

  { "PipelineRunTimeout", "Timeout", "Raise spec.timeouts.tasks in the PipelineRun file.", "due to tasks" },
  { "PipelineRunTimeout", "Timeout", "Raise spec.timeouts.finally in the PipelineRun file.", "spec.timeouts.finally" },
  {
    "PipelineRunTimeout",
    "Timeout",
    "Raise spec.timeouts.pipeline in the PipelineRun file. Tekton's default is one hour.",
  },
  {
    "TaskRunTimeout",
    "Timeout",
    "Raise the task's timeout. Each task gets one hour by default, whatever the Pipeline gets.",
  },
  { "CustomRunTimedOut", "Timeout", "Raise the task's timeout, or see why its controller did not finish it." },
  { "TimeoutExceeded", "Timeout", "Raise the step's timeout." },

  { "Failed", "StepFailed" },
  { "OOMKilled StepOOM", "StepFailed", OUT_OF_MEMORY },
  { "PodEvicted", "StepFailed", "The node evicted the pod: give the task requests that match what it uses." },
  { "TaskRunImagePullFailed", "StepFailed", "Check the image's name, and the service account's pull secrets." },
  {
    "CreateContainerConfigError",
    "StepFailed",
    "Create the Secret or ConfigMap that the step uses, or fix its name.",
  },

  {
    "PodCreationFailed",
    "ConfigError",
    "Create the service account, or name another in spec.serviceAccountName.",
    'serviceaccounts ".*" not found',
  },
  {
    "PodCreationFailed",
    "StepFailed",
    "Check the service account, the quota and the admission rules of the namespace.",
  },
  {
    "PodAdmissionFailed",
    "ConfigError",
    "The namespace refuses the pod. Give the steps a securityContext that it accepts, and turn on Tekton's set-security-context.",
  },
  {
    "CouldntCreateWorkspacePVC",
    "ConfigError",
    "Fix the workspace's volumeClaimTemplate in the PipelineRun file.",
    " is invalid",
  },
  {
    "CouldntGetTask CouldntGetPipeline TaskRunResolutionFailed",
    "ConfigError",
    "Check the resolver's params, and that what they name exists.",
    "remote resource",
  },
  { "CouldntGetTask", "ConfigError", "Add the Task to the pipeline file, or install it in the namespace first." },
  { "CouldntGetPipeline", "ConfigError", "Add the Pipeline to the release, or install it in the namespace first." },
  {
    "TaskRunResolutionFailed",
    "ConfigError",
    "Add the StepAction to the pipeline file, or install it in the namespace first.",
  },
  {
    "TaskRunValidationFailed TaskValidationFailed",
    "ConfigError",
    "Give the task the params and workspaces that it declares, and release it again.",
  },
  {
    "CouldntGetPipelineResult",
    "ConfigError",
    "Every task has run. Have the task write the result, or take it out of the Pipeline's results.",
  },
  {
    "ParameterMissing ParameterTypeMismatch ObjectParameterMissKeys ParamArrayIndexingInvalid InvalidMatrixParameterTypes InvalidParamValue",
    "ConfigError",
    "Set the param in spec.parameters, spec.values or the PipelineRun file.",
  },
  {
    "PipelineValidationFailed PipelineInvalidGraph InvalidWorkspaceBindings RequiredWorkspaceMarkedOptional",
    "ConfigError",
    FIX_THE_FILES,
  },
  {
    "InvalidTaskRunSpecs InvalidTaskResultReference InvalidPipelineResultReference CELEvaluationFailed",
    "ConfigError",
    FIX_THE_FILES,
  },
  { "ResourceVerificationFailed InvalidPipelineResourceBindings", "ConfigError", FIX_THE_FILES },
}

-- A resolver that is down gives the same reason as a Task that does not exist. These are what Git, Go's network
-- code and the resolvers say for a transient fault.
local OUTAGES = {
  "took longer than",
  "time[d ]* ?out",
  "deadline exceeded",
  "connect to",
  "connection re[fs]",
  "not resolve host",
  "no such host",
  "unreachable",
  "no route to host",
  "server misbehaving",
  "empty reply",
  "%f[%a]eof%f[%A]",
  "too many requests",
  "toomanyrequests",
  "unavailable",
  "bad gateway",
  "internal server error",
  "error: 5%d%d",
  "error: 429",
}

---What a resolver answered, without Tekton's claim that the Task does not exist.
---@param message string
---@return string? answer
function causes.resolver_answer(message)
  return message:match("error requesting remote resource: (.*)")
end

---@param message string
---@return boolean
local function is_outage(message)
  local answer = (causes.resolver_answer(message) or ""):gsub('"[^"]*"', ""):lower() -- a name may have any word in it
  for _, pattern in ipairs(OUTAGES) do
    if answer:find(pattern) then
      return true
    end
  end
  return false
end

---@param reason string?
---@param message string?
---@return TektonCause?
function causes.of(reason, message)
  if is_outage(message or "") then
    local hint =
      "Check that Tekton's resolvers are running, that this one is enabled, and that it can reach its server."
    return { category = "CloneError", hint = hint }
  end
  for _, row in ipairs(ROWS) do
    if tables.set(row[1])[reason] and (message or ""):find(row[4] or "") then
      return { category = row[2], hint = row[3] }
    end
  end
end

return causes
