-- The base of an engine whose run is a Job. The engine says which Job to run, and this does the rest.
--
--   held_run        creates the Job suspended, and resumes it exactly once
--   checkout        an init container that checks out the release, for an engine that wants it
--   job_progress    how far the Job has got, and its results
--   job_diagnose    why it failed
--   job_disruption  a pod that is evicted, deleted, or on a lost node
local exports = require("lib.exports")
local failures = require("lib.failures")
local held_run = require("engines.common.held_run")
local job_progress = require("engines.common.job_progress")
local lazy = require("lib.lazy")
local names = require("lib.names")
local pods = require("engines.common.pods")
local run_access = require("services.run_access")
local snapshots = require("services.snapshots")
local step = require("lib.step")
local tables = require("lib.tables")

local job_diagnose = lazy("engines.common.job_diagnose") ---@module "engines.common.job_diagnose"
local job_disruption = lazy("engines.common.job_disruption") ---@module "engines.common.job_disruption"

local fail, need = step.fail, step.need

---An Engine's `applies`, `validate`, `fallback`, `keeps_state`, `restores`, `drift` and `finalize` may be given too. Any
---other key is refused.
---@class JobEngine
---@field suffix string of the Job's name, after the Deployment's
---@field name? fun(rt: Runtime, attempt: Attempt): string gives the Job's whole name instead, a different one for each attempt
---@field component string names the engine in diagnostics
---@field objects fun(rt: Runtime, attempt: Attempt): Object[]?, Failure? what to create, with the Job last
---@field explain? fun(diagnosis: Observation, diagnostic: Diagnostic, report: string) adds the engine's own account of a failure
---@field watches? Watch[] of kinds besides Jobs and pods

local job = {}

local TYPE_BY_KEY = {
  component = "string",
  explain = "function",
  name = "function",
  objects = "function",
  suffix = "string",
  watches = "table",
}

-- A Job whose pod is refused or never scheduled would otherwise stay active for ever.
local DEADLINE = 24 * 3600

---Notes the Secrets in a container's environment, so that their values are kept out of status.
---@param attempt Attempt
---@param container table
local function note_secrets(attempt, container)
  for _, variable in ipairs(container.env or {}) do
    local source = tables.dig(variable, "valueFrom", "secretKeyRef")
    local is_sites = source and (source.name == run_access.GIT_SECRET or source.name == run_access.PROXY_SECRET)
    local is_user_name = source and source.name == attempt.spec.gitSecret and source.key == "username"
    if source and not (is_sites or is_user_name) then
      attempt:use_secret(source)
    end
  end
  for _, source in ipairs(container.envFrom or {}) do
    if source.secretRef then
      attempt:use_secret(source.secretRef)
    end
  end
end

---Fills in what every Job needs: one try, a deadline, the account, and the Deployment's podTemplate.
---@param attempt Attempt
---@param object Object
local function complete(attempt, object)
  local pod, wanted = tables.dig(object, "spec", "template", "spec"), attempt.spec.podTemplate or {}
  if not pod then
    fail(failures.config("the engine's last object is not a Job with spec.template.spec"))
  end
  object.spec.backoffLimit = object.spec.backoffLimit or 0
  if object.spec.backoffLimit == 0 then
    object.spec.podFailurePolicy = object.spec.podFailurePolicy or job_disruption.failure_policy()
  end
  object.spec.activeDeadlineSeconds = object.spec.activeDeadlineSeconds or attempt:backstop() or DEADLINE
  local metadata = object.spec.template.metadata or {}
  object.spec.template.metadata = tables.merge(metadata, {
    labels = tables.merge(metadata.labels, attempt:labels()),
    annotations = tables.merge(metadata.annotations, { [names.DEPLOYMENT_ANNOTATION] = attempt.name }),
  })
  pod.restartPolicy = "Never"
  pod.serviceAccountName = pod.serviceAccountName or attempt:account()
  for _, field in ipairs({ "nodeSelector", "tolerations", "affinity" }) do
    pod[field] = wanted[field] or pod[field]
  end
  for _, container in ipairs(tables.concat(pod.initContainers, pod.containers)) do
    container.resources = wanted.resources or container.resources
    note_secrets(attempt, container)
  end
end

---Without its account a Job makes no pod, and does not fail either. This is transient, as the account may come next.
---@param rt Runtime
---@param namespace string
---@param name string
local function check_account(rt, namespace, name)
  local _, failure = rt.kube.get({ apiVersion = "v1", kind = "ServiceAccount", namespace = namespace, name = name })
  if failures.is_absence(failure) then
    local message = ("there is no service account %s in namespace %s"):format(name, namespace)
    local hint = "Create it, name another in spec.serviceAccountName, or add the namespace to pipelineNamespaces."
    fail(tables.merge(failures.config(message, hint), { retryable = true }))
  end
end

---@param engine JobEngine
---@return Engine
function job.engine(engine)
  if type(engine.suffix) ~= "string" or type(engine.component) ~= "string" or type(engine.objects) ~= "function" then
    error("job.engine needs the texts `suffix` and `component`, and the function `objects`", 2)
  end
  local members = exports.engine_members("job.engine", engine, TYPE_BY_KEY)
  local held = held_run.engine({
    apiVersion = "batch/v1",
    kind = "Job",
    keep = {
      "status.conditions",
      "status.active",
      "status.terminating",
      "status.succeeded",
      "spec.backoffLimit",
      "spec.template.spec.serviceAccountName",
    },
    watches = tables.concat({ pods.watch }, engine.watches),
    hold = { field = "suspend", value = true },
    stop = { activeDeadlineSeconds = 1 }, -- unlike suspending it, this is final
    observe = job_progress.observe,
    results = job_progress.results,
    name = engine.name or function(rt, attempt)
      local suffix = engine.suffix .. (attempt.number > 1 and "-" .. attempt.number or "")
      return names.fit(rt, attempt.name, suffix, 63)
    end,
    objects = function(rt, attempt)
      local objects = need(engine.objects(rt, attempt))
      if type(objects) == "table" and objects[1] then -- `held_run` reports any other result
        complete(attempt, objects[#objects])
      end
      return objects
    end,
    check = function(rt, run, attempt)
      local account = run.spec.template.spec.serviceAccountName
      check_account(rt, attempt.namespace, account)
      return snapshots.take(rt, attempt.namespace, account, attempt.secret_keys)
    end,
    outcome = job_progress.outcome,
    diagnose = function(rt, attempt, run)
      return job_diagnose.run(engine, rt, attempt, run)
    end,
  })
  return tables.merge(held, members, { is_active = job_progress.is_active })
end

return job
