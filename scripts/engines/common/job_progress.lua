-- How far a Job has got, and what it has handed back. Its tasks are its pod's containers.
local Output = require("engines.common.output")
local job_disruption = require("engines.common.job_disruption")
local pods = require("engines.common.pods")
local results = require("engines.common.results")
local snapshots = require("services.snapshots")
local tables = require("lib.tables")

local job_progress = {}

local ENDED = tables.set("Succeeded Failed")

---One that has not ended. If the Job has replaced one that is being deleted, it is the new one.
---@param found Object[]?
---@return Object?
function job_progress.live_pod(found)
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

---@param rt Runtime
---@param attempt Attempt
---@param run Object
---@return Observation
function job_progress.observe(rt, attempt, run)
  local name, status = attempt.run.pod, attempt.deployment.status
  local pod = name and rt.kube.cached({ apiVersion = "v1", kind = "Pod", namespace = attempt.namespace, name = name })
  local has_pods = (tables.dig(run, "status", "active") or 0) + (tables.dig(run, "status", "terminating") or 0) > 0
  if has_pods and (not pod or pod.metadata.deletionTimestamp) then
    pod = job_progress.live_pod(job_progress.list_pods(rt, run))
  end
  if pod and pod.metadata.deletionTimestamp then
    return job_disruption.observe(rt, run, pod)
  elseif name and not pod then -- it has ended, and the Job is about to say so or to make another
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
  snapshots.retake(rt, run, account, Output.sources_of(rt, run), ("%s %s"):format(pod.metadata.name, at_work))
  local cause, after = pods.why_stuck(rt, pod)
  return tables.merge(pods.observation(run, cause, at_work), {
    run = tables.merge(attempt.run, { pod = pod.metadata.name }), -- from now on it can be found in the cache
    progress = containers[1] and ("%d/%d"):format(done, #containers),
    after = after,
  })
end

---A container hands results back in its termination message: the word `results`, a space, and a JSON map. That has room
---for 4 KiB, so it may say `results in the log` instead, where a line near the end is then `DEPLOYER_RESULTS` and the map.
---@param rt Runtime
---@param pod Object
---@param container table its status
---@return string? encoded
---@return Failure? failure
local function handed_back(rt, pod, container)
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
  return encoded, failure and failure.retryable and failure or nil
end

---@param rt Runtime
---@param attempt Attempt
---@param run Object
---@return table<string, any>? results
---@return Failure? failure
function job_progress.results(rt, attempt, run)
  local found, failure = job_progress.list_pods(rt, run)
  local pod, values = nil, {}
  for _, each in ipairs(found or {}) do -- a Job that may try again has several
    pod = pod or (tables.dig(each, "status", "phase") == "Succeeded" and each or nil)
  end
  local had_success = (tables.dig(run, "status", "succeeded") or 0) > 0
  if found and not pod and had_success and tables.dig(run, "metadata", "annotations", Output.MASKED) then
    attempt:warn("ResultsIncomplete", "The pod was deleted before its results, if it had any, could be read.")
  end
  for _, container in ipairs(pod and pods.containers(pod) or {}) do
    local encoded, unread = handed_back(rt, assert(pod), container)
    local decoded = encoded and rt.json.decode(encoded)
    if unread then
      return nil, unread
    elseif tables.is_map(rt, decoded) then
      values = tables.merge(values, decoded)
    elseif encoded == "in the log" then
      attempt:warn("ResultsIncomplete", "The results are left out: the pod's log, which had them, is gone.")
    elseif encoded then
      attempt:warn("ResultsTooLarge", "The results are left out: they must be a JSON map of at most 16 KiB.")
    end
  end
  if not next(values) then
    return nil, failure
  end
  local output, output_failure = Output.of(rt, run, tables.dig(pod, "spec", "serviceAccountName") or "default")
  if not output then
    return nil, output_failure
  end
  return results.presentable(rt, attempt, output, values)
end

return job_progress
