-- Runs a Tekton Pipeline.
local diagnose = require("engines.tekton.diagnose")
local duration = require("lib.duration")
local failures = require("lib.failures")
local files = require("engines.tekton.files")
local git = require("engines.tekton.git")
local held_run = require("engines.common.held_run")
local link = require("engines.tekton.link")
local named_secrets = require("engines.tekton.named_secrets")
local names = require("lib.names")
local params = require("engines.tekton.params")
local progress = require("engines.tekton.progress")
local results = require("engines.tekton.results")
local snapshots = require("services.snapshots")
local tables = require("lib.tables")
local task_gate = require("reconcile.bootstrap.task_gate")

local PIPELINE_RUN = { apiVersion = "tekton.dev/v1", kind = "PipelineRun" }

---@param attempt Attempt
---@param spec table the run's
---@param pipeline table? the Pipeline's spec, where it is known
local function apply_pod_template(attempt, spec, pipeline)
  local wanted = attempt.spec.podTemplate or {}
  if wanted.nodeSelector or wanted.tolerations or wanted.affinity then
    local template = spec.taskRunTemplate.podTemplate or {}
    template.nodeSelector = wanted.nodeSelector and tables.merge(template.nodeSelector, wanted.nodeSelector)
      or template.nodeSelector
    if tables.dig(wanted, "tolerations", 1) then
      template.tolerations = tables.concat(template.tolerations, wanted.tolerations)
    end
    template.affinity = wanted.affinity or template.affinity
    spec.taskRunTemplate.podTemplate = template
  end
  if wanted.resources and not pipeline then
    attempt:warn("ResourcesIgnored", "spec.podTemplate.resources is ignored: a resolver supplies the Pipeline.")
  elseif wanted.resources and pipeline then -- Tekton takes them task by task
    for _, task in ipairs(tables.concat(pipeline.tasks, pipeline.finally)) do
      local own = tables.find(spec.taskRunSpecs, "pipelineTaskName", task.name)
      if not own then
        spec.taskRunSpecs =
          tables.concat(spec.taskRunSpecs, { { pipelineTaskName = task.name, computeResources = wanted.resources } })
      elseif not own.stepSpecs then -- it may not have both
        own.computeResources = wanted.resources
      end
    end
  end
end

---Tekton's default of one hour could come before spec.timeout. It refuses a limit on the run that is shorter than
---one on its parts, and none on a part is the longest of all.
---@param attempt Attempt
---@param spec table the run's
local function apply_backstop(attempt, spec)
  local seconds, limits = attempt:backstop(), spec.timeouts or {}
  if not seconds or limits.pipeline then
    return
  end
  local tasks, finally = duration.parse(limits.tasks or ""), duration.parse(limits.finally or "")
  for _, task in ipairs(spec.taskRunSpecs or {}) do
    seconds = math.max(seconds, duration.parse(task.timeout or "") or 0)
  end
  seconds = (tasks == 0 or finally == 0) and 0 or math.max(seconds, tasks or 0) + (finally or 0)
  spec.timeouts = tables.merge(limits, { pipeline = ("%ds"):format(math.ceil(seconds)) })
end

---@param rt Runtime
---@param attempt Attempt
---@return Object[]? objects
---@return Failure? failure
local function objects(rt, attempt)
  local served, failure = rt.kube.resource(PIPELINE_RUN)
  if not served then
    local hint = "Install Tekton Pipelines, or select another engine, such as with spec.ansible.ansiblePlaybook."
    return nil, failures.explain(failure, "this Deployment needs Tekton", "ConfigError", hint)
  end
  local release, release_failure = attempt:release()
  if not release then
    return nil, release_failure
  end
  local content, files_failure = files.read(rt, attempt, release)
  if not content then
    return nil, files_failure
  end

  named_secrets.note(attempt, content)
  local spec = content.run.spec
  local pipeline, link_failure = link.resolve(rt, attempt, content)
  spec.taskRunTemplate = spec.taskRunTemplate or {}
  spec.taskRunTemplate.serviceAccountName = attempt:account(spec.taskRunTemplate.serviceAccountName)
  failure = link_failure or params.merge(rt, attempt, release, spec, pipeline)
  if failure then
    return nil, failure
  end
  params.review(attempt, spec, pipeline)
  apply_pod_template(attempt, spec, pipeline)
  apply_backstop(attempt, spec)
  link.hide_new_names(content)
  return tables.concat(content.definitions, { git.configure(rt, attempt, release, spec) }, { content.run })
end

---@type Engine
return tables.merge(
  held_run.engine({
    apiVersion = PIPELINE_RUN.apiVersion,
    kind = PIPELINE_RUN.kind,
    keep = {
      "status.conditions",
      "status.childReferences",
      "status.results",
      "status.startTime",
      "status.finallyStartTime",
      "spec.taskRunTemplate.serviceAccountName",
      "spec.timeouts",
    },
    watches = tables.concat(progress.watches, task_gate.watches),
    stop = { status = "Cancelled" },
    observe = progress.observe,
    results = results,
    hold = { field = "status", value = "PipelineRunPending" },
    name = function(rt, attempt)
      local suffix = ("-%s-%d"):format(names.digest(rt, attempt.deployment.metadata.uid), attempt.number)
      return names.fit(rt, attempt.name, suffix, 63)
    end,
    objects = objects,
    check = function(rt, run, attempt, made)
      return task_gate.check(rt, run, attempt, made)
        or snapshots.take(rt, attempt.namespace, progress.account(run), attempt.secret_keys)
    end,
    outcome = diagnose.outcome,
    diagnose = diagnose.run,
  }),
  {
    fallback = true,
    is_active = progress.is_active,
    ---@param spec DeploymentSpec
    ---@return boolean
    applies = function(spec)
      return next(spec.tekton or {}) ~= nil
    end,
  }
)
