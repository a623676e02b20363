-- Runs a Tekton Pipeline. The PipelineRun is created pending, resumed once status records it, and then runs to its end,
-- as engines/common/held_run.lua describes.
--
-- To build the run:
--   files         reads the release's files into v1 objects, with `normalize` and `parts`
--   link          finds the Pipeline, and gives the release's definitions unique names
--   params        merges the Deployment's values into the run's params
--   run_secrets   passes secret values as variables instead
--   git           gives spec.gitSecret to Git in every step
--   task_gate     waits for the shared Tasks that the run needs
-- To follow it:
--   progress      how far it has got, its outcome and its results
--   blockers      what it waits for
--   last_logs     saves a log before a time-out deletes it
--   diagnose      why it failed, with the table in `causes`
local duration = require("lib.duration")
local failures = require("lib.failures")
local held_run = require("engines.common.held_run")
local lazy = require("lib.lazy")
local names = require("lib.names")
local progress = require("engines.tekton.progress")
local snapshots = require("services.snapshots")
local step = require("lib.step")
local tables = require("lib.tables")
local task_gate = require("engines.tekton.task_gate")

local diagnose = lazy("engines.tekton.diagnose") ---@module "engines.tekton.diagnose"
local files = lazy("engines.tekton.files") ---@module "engines.tekton.files"
local git = lazy("engines.tekton.git") ---@module "engines.tekton.git"
local link = lazy("engines.tekton.link") ---@module "engines.tekton.link"
local params = lazy("engines.tekton.params") ---@module "engines.tekton.params"
local run_secrets = lazy("engines.tekton.run_secrets") ---@module "engines.tekton.run_secrets"

local fail, need = step.fail, step.need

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
  elseif wanted.resources and pipeline then
    -- Tekton has no resources for a whole run, so each task gets them.
    for _, task in ipairs(tables.concat(pipeline.tasks, pipeline.finally)) do
      local own = tables.find(spec.taskRunSpecs, "pipelineTaskName", task.name)
      if not own then
        spec.taskRunSpecs =
          tables.concat(spec.taskRunSpecs, { { pipelineTaskName = task.name, computeResources = wanted.resources } })
      elseif not own.stepSpecs then
        -- Tekton refuses a task that has both computeResources and stepSpecs.
        own.computeResources = wanted.resources
      end
    end
  end
end

---Sets the run's time-out, since Tekton's default of one hour could come before spec.timeout. Tekton refuses one that
---is shorter than those of the run's parts, and 0 on a part means no limit, so the run then gets none either.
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
---@return Object[]
local function objects(rt, attempt)
  local _, failure = rt.kube.resource(PIPELINE_RUN)
  if failure then
    local hint = "Install Tekton Pipelines, or select another engine, such as with spec.ansible.ansiblePlaybook."
    fail(failures.explain(failure, "this Deployment needs Tekton", "ConfigError", hint))
  end
  local release = need(attempt:release())
  local content = files.read(rt, attempt, release)
  run_secrets.note_named(attempt, content)
  local pipeline = link.resolve(rt, attempt, content)

  local spec = content.run.spec
  local template = tables.ensure(spec, "taskRunTemplate")
  template.serviceAccountName = attempt:account(template.serviceAccountName)
  params.merge(rt, attempt, release, spec, pipeline)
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
    results = progress.results,
    hold = { field = "status", value = "PipelineRunPending" },
    name = function(rt, attempt)
      local suffix = ("-%s-%d"):format(names.digest(rt, attempt.deployment.metadata.uid), attempt.number)
      return names.fit(rt, attempt.name, suffix, 63)
    end,
    objects = objects,
    check = function(rt, run, attempt, made)
      task_gate.await_references(rt, attempt, made)
      return snapshots.take(rt, attempt.namespace, progress.account(run), attempt.secret_keys)
    end,
    outcome = progress.outcome,
    diagnose = function(...)
      return diagnose.run(...)
    end,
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
