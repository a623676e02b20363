-- The base of an engine whose run is a Job.
local Output = require("engines.common.output")
local conditions = require("lib.conditions")
local failures = require("lib.failures")
local held_run = require("engines.common.held_run")
local job_disruption = require("engines.common.job_disruption")
local job_progress = require("engines.common.job_progress")
local names = require("lib.names")
local pods = require("engines.common.pods")
local run_access = require("services.run_access")
local snapshots = require("services.snapshots")
local tables = require("lib.tables")

---@class JobEngine
---@field suffix string of the Job's name, after the Deployment's
---@field component string names the engine in diagnostics
---@field objects fun(rt: Runtime, attempt: Attempt): Object[]?, Failure? what to create, with the Job last
---@field explain? fun(diagnosis: Observation, diagnostic: Diagnostic, report: string) adds what it knows

local job = {}

-- A Job whose pod is refused or never scheduled would otherwise stay active for ever.
local DEADLINE = 24 * 3600

---@param run Object
---@return Observation?
local function outcome(run)
  local failed = conditions.holding(run, "Failed")
  if conditions.holding(run, "Complete") then
    return { phase = "Succeeded", message = ("Job %s completed."):format(run.metadata.name) }
  elseif failed then
    return {
      phase = "Failed",
      category = failed.reason == "DeadlineExceeded" and "Timeout" or "JobFailed",
      message = ("Job %s failed: %s"):format(run.metadata.name, failed.message or failed.reason),
    }
  end
end

---@param found Object[]
---@return Object? pod
---@return table? container the status of the one that failed, else of the one at work
local function culprit(found)
  for _, pod in ipairs(found) do
    for _, container in ipairs(pods.containers(pod)) do
      if
        tables.dig(container, "state", "running")
        or (tables.dig(container, "state", "terminated", "exitCode") or 0) ~= 0
      then
        return pod, container
      end
    end
  end
  return found[1]
end

---@param engine JobEngine
---@param rt Runtime
---@param attempt Attempt
---@param run Object
---@return Observation? diagnosis
---@return Failure? failure
local function diagnose(engine, rt, attempt, run)
  local found, failure = job_progress.list_pods(rt, run)
  local output, output_failure = Output.of(rt, run, run.spec.template.spec.serviceAccountName or "default")
  if not (found and output) then
    return nil, failure or output_failure
  end
  local failed = attempt:cause_of_stop() or conditions.find(run, "Failed") or {}
  local pod, container = culprit(found)
  local disruption = not attempt.stopping and job_disruption.explain(rt, run, pod)
  if disruption then
    local is_readable = pod and container and disruption.reason ~= job_disruption.LOST
    local diagnostic = tables.merge(disruption, {
      component = engine.component,
      stepName = container and container.name,
      logTail = is_readable and output:log_tail(assert(pod).metadata.name, assert(container).name) or nil,
    })
    return { message = disruption.message, diagnostics = { diagnostic } }
  end
  local diagnostic = {
    component = engine.component,
    reason = tables.dig(pod, "status", "reason") or failed.reason,
    message = tables.dig(pod, "status", "message") or failed.message,
    remediationHint = ("Its pod was stopped or never started: see `kubectl describe job %s`."):format(
      run.metadata.name
    ),
  }
  local diagnosis = { diagnostics = { diagnostic } }
  if pod and container and container.state.running then
    diagnostic.stepName, diagnostic.logTail = container.name, output:log_tail(pod.metadata.name, container.name)
  elseif pod and container then
    local ended = container.state.terminated
    diagnostic.stepName, diagnostic.exitCode, diagnostic.reason = container.name, ended.exitCode, ended.reason
    diagnostic.message = ("Container %s exited with code %d."):format(container.name, ended.exitCode)
    diagnostic.logTail = output:log_tail(pod.metadata.name, container.name)
    diagnostic.remediationHint = ("Read `kubectl logs %s -c %s`."):format(pod.metadata.name, container.name)
    if ended.reason == "OOMKilled" then
      diagnostic.remediationHint = "It ran out of memory: raise spec.podTemplate.resources.limits.memory."
    elseif engine.explain then
      engine.explain(diagnosis, diagnostic, output:scrub(ended.message or ""))
    end
    diagnosis.message = diagnostic.message
  end
  return diagnosis
end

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
---@return Failure?
local function complete(attempt, object)
  local pod, wanted = tables.dig(object, "spec", "template", "spec"), attempt.spec.podTemplate or {}
  if not pod then
    return failures.config("the engine's last object is not a Job with spec.template.spec")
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

---Without its account a Job makes no pod, and does not fail either. The account may be applied a moment later.
---@param rt Runtime
---@param run Object
---@return Failure?
local function check_account(rt, run)
  local namespace, name = run.metadata.namespace, run.spec.template.spec.serviceAccountName
  local _, failure = rt.kube.get({ apiVersion = "v1", kind = "ServiceAccount", namespace = namespace, name = name })
  if failures.is_absence(failure) then
    local message = ("there is no service account %s in namespace %s"):format(name, namespace)
    local hint = "Create it, name another in spec.serviceAccountName, or add the namespace to pipelineNamespaces."
    return tables.merge(failures.config(message, hint), { retryable = true })
  end
end

---The pods are asked, not the Job: it may have been deleted, and before Kubernetes 1.31 it fails while they still run.
---@param rt Runtime
---@param attempt Attempt
---@return boolean
local function is_active(rt, attempt)
  local namespace, uid = attempt.namespace, attempt.run.uid
  local ref = { apiVersion = "batch/v1", kind = "Job", namespace = namespace, name = attempt.run.name }
  local run = rt.kube.cached(ref)
  if run and run.metadata.uid == uid and not (outcome(run) or tables.dig(run, "spec", "suspend")) then
    return true
  end
  local found = job_progress.list_pods(rt, tables.merge(ref, { metadata = { namespace = namespace, uid = uid } }))
  return not found or job_progress.live_pod(found) ~= nil
end

---@param engine JobEngine
---@return Engine
function job.engine(engine)
  if type(engine.suffix) ~= "string" or type(engine.component) ~= "string" or type(engine.objects) ~= "function" then
    error("job.engine needs the texts `suffix` and `component`, and the function `objects`", 2)
  end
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
    watches = { pods.watch },
    hold = { field = "suspend", value = true },
    stop = { activeDeadlineSeconds = 1 }, -- unlike suspending it, this is final
    observe = job_progress.observe,
    results = job_progress.results,
    name = function(rt, attempt)
      local suffix = engine.suffix .. (attempt.number > 1 and "-" .. attempt.number or "")
      return names.fit(rt, attempt.name, suffix, 63)
    end,
    objects = function(rt, attempt)
      local objects, failure = engine.objects(rt, attempt)
      failure = failure or complete(attempt, assert(objects)[#objects])
      return not failure and objects or nil, failure
    end,
    check = function(rt, run, attempt)
      local account = run.spec.template.spec.serviceAccountName
      return check_account(rt, run) or snapshots.take(rt, attempt.namespace, account, attempt.secret_keys)
    end,
    outcome = outcome,
    diagnose = function(rt, attempt, run)
      return diagnose(engine, rt, attempt, run)
    end,
  })
  return tables.merge(held, { is_active = is_active })
end

return job
