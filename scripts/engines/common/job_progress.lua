-- How far a Job has got, whether it is still at work, and its results. Its tasks are its pod's containers.
local Output = require("engines.common.output")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local job_disruption = require("engines.common.job_disruption")
local pods = require("engines.common.pods")
local results = require("engines.common.results")
local snapshots = require("services.snapshots")
local step = require("lib.step")
local tables = require("lib.tables")

local check, need = step.check, step.need

local job_progress = {}

local ENDED = tables.set("Succeeded Failed")

---A pod that has not ended. If the Job has replaced one that is being deleted, it is the replacement.
---@param found Object[]?
---@return Object?
local function live_pod(found)
  local live
  for _, pod in ipairs(found or {}) do
    if not ENDED[tables.dig(pod, "status", "phase")] and (not live or live.metadata.deletionTimestamp) then
      live = pod
    end
  end
  return live
end

---@param rt Runtime
---@param run Object
---@return Object[]? pods
---@return Failure? failure
function job_progress.list_pods(rt, run)
  local selector = "batch.kubernetes.io/controller-uid=" .. run.metadata.uid
  return rt.kube.list({ apiVersion = "v1", kind = "Pod", namespace = run.metadata.namespace, labelSelector = selector })
end

---@param run Object
---@return Observation?
function job_progress.outcome(run)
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

---The pods are asked, not the Job: it may have been deleted, and before Kubernetes 1.31 it fails while they still run.
---@param rt Runtime
---@param attempt Attempt
---@return boolean
function job_progress.is_active(rt, attempt)
  local namespace, uid = attempt.namespace, attempt.run.uid
  local ref = { apiVersion = "batch/v1", kind = "Job", namespace = namespace, name = attempt.run.name }
  local run = rt.kube.cached(ref)
  if run and run.metadata.uid == uid and not (job_progress.outcome(run) or tables.dig(run, "spec", "suspend")) then
    return true
  end
  local found = job_progress.list_pods(rt, tables.merge(ref, { metadata = { namespace = namespace, uid = uid } }))
  return not found or live_pod(found) ~= nil
end

---@param rt Runtime
---@param attempt Attempt
---@param run Object
---@return Observation
function job_progress.observe(rt, attempt, run)
  local name, status = attempt.run.pod, attempt.deployment.status
  local pod = name and rt.kube.cached({ apiVersion = "v1", kind = "Pod", namespace = attempt.namespace, name = name })
  local has_pods = (tables.dig(run, "status", "active") or 0) + (tables.dig(run, "status", "terminating") or 0) > 0
  if has_pods and (not pod or pod.metadata.deletionTimestamp) then
    pod = live_pod(job_progress.list_pods(rt, run))
  end
  if pod and pod.metadata.deletionTimestamp then
    return job_disruption.observe(rt, run, pod)
  elseif name and not pod then -- the pod has ended, so status stays as it is until the Job reacts
    return { message = status.message, reason = tables.dig(tables.find(status.conditions, "type", "Ready"), "reason") }
  elseif not pod then
    local refusal, after = pods.event_about(rt, run, "FailedCreate")
    return tables.merge(pods.observation(run, refusal and "its pod is refused: " .. refusal), { after = after })
  end

  local containers, done, at_work = pods.containers(pod), 0, nil
  for _, container in ipairs(containers) do
    done = done + (tables.dig(container, "state", "terminated", "exitCode") == 0 and 1 or 0)
    at_work = at_work or (tables.dig(container, "state", "running") and container.name)
  end
  local account = tables.dig(run, "spec", "template", "spec", "serviceAccountName") or "default"
  local stage = ("%s %s"):format(pod.metadata.name, at_work)
  local retry = snapshots.retake(rt, run, account, Output.sources_of(rt, run), stage)
  local cause, after = pods.why_stuck(rt, pod)
  return tables.merge(pods.observation(run, cause, at_work), {
    run = tables.merge(attempt.run, { pod = pod.metadata.name }), -- from now on it can be found in the cache
    progress = containers[1] and ("%d/%d"):format(done, #containers),
    after = duration.soonest(after, retry),
  })
end

---A container hands results back in its termination message: the word `results`, a space, and a JSON map. That has room
---for 4 KiB, so it may say `results in the log` instead, where a line near the end is then `DEPLOYER_RESULTS` and the
---map.
---@param rt Runtime
---@param pod Object
---@param container table its status
---@return string? encoded
local function encoded_results(rt, pod, container)
  local encoded = (tables.dig(container, "state", "terminated", "message") or ""):match("^results (.*)$")
  if encoded ~= "in the log" then
    return encoded
  end
  local metadata = pod.metadata
  local log, failure =
    rt.kube.logs({ namespace = metadata.namespace, name = metadata.name, container = container.name, lines = 20 })
  for line in ("\n" .. (log or "")):gmatch("\nDEPLOYER_RESULTS ([^\n]*)") do
    encoded = line
  end
  check(failure and failure.retryable and failure or nil)
  return encoded
end

---@param rt Runtime
---@param attempt Attempt
---@param run Object
---@return table<string, any>?
function job_progress.results(rt, attempt, run)
  local pod
  for _, each in ipairs(need(job_progress.list_pods(rt, run))) do -- a Job with a backoffLimit may have several
    pod = pod or (tables.dig(each, "status", "phase") == "Succeeded" and each or nil)
  end
  if not pod then
    local had_success = (tables.dig(run, "status", "succeeded") or 0) > 0
    if had_success and tables.dig(run, "metadata", "annotations", Output.MASKED) then
      attempt:warn("ResultsIncomplete", "The pod was deleted before its results, if it had any, could be read.")
    end
    return nil
  end
  local values = {}
  for _, container in ipairs(pods.containers(pod)) do
    local encoded = encoded_results(rt, pod, container)
    local decoded = encoded and rt.json.decode(encoded)
    if tables.is_map(rt, decoded) then
      values = tables.merge(values, decoded)
    elseif encoded == "in the log" then
      attempt:warn("ResultsIncomplete", "The results are left out: the pod's log, which had them, is gone.")
    elseif encoded then
      attempt:warn("ResultsTooLarge", "The results are left out: they must be a JSON map of at most 16 KiB.")
    end
  end
  local account = tables.dig(pod, "spec", "serviceAccountName") or "default"
  return next(values) and results.presentable(rt, attempt, Output.of(rt, run, account), values)
end

return job_progress
