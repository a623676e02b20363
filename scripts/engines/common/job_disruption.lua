-- A Job whose pod is taken from it: evicted, deleted, or left on a node that no longer answers.
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local pods = require("engines.common.pods")
local tables = require("lib.tables")

local job_disruption = {}

job_disruption.LOST = "NodeLost"

local DISRUPTED = "DisruptionTarget"
local KUBELET_DELAY = 30 -- seconds past the pod's grace period, in which a live kubelet would have reported its end

---An evicted pod is soon deleted, and the cause with it. This policy makes the Job's own condition record the eviction.
---@return table
function job_disruption.failure_policy()
  return { rules = { { action = "FailJob", onPodConditions = { { type = DISRUPTED, status = "True" } } } } }
end

---@param pod Object?
---@return string? message why it was evicted, if it was
local function eviction(pod)
  local condition = pod and conditions.holding(pod, DISRUPTED)
  local status = tables.dig(pod, "status") or {}
  return condition and (condition.message or condition.reason) or (status.reason == "Evicted" and status.message or nil)
end

---@param run Object
---@return Condition
local function job_failure(run)
  return conditions.holding(run, "Failed") or conditions.holding(run, "FailureTarget") or {}
end

---Fails a run whose node has stopped answering. The Job would wait for the kubelet for ever, even past its deadline.
---@param rt Runtime
---@param run Object
---@param pod Object one that is being deleted, and has not ended
---@return Observation
function job_disruption.observe(rt, run, pod)
  local left = KUBELET_DELAY - duration.since(rt, pod.metadata.deletionTimestamp)
  local failure, words = job_failure(run), eviction(pod)
  local will_try_again = (tables.dig(run, "spec", "backoffLimit") or 0) > 0 and not failure.type
  if left <= 0 and not will_try_again then
    return {
      phase = "Failed",
      category = failure.reason == "DeadlineExceeded" and "Timeout" or "JobFailed",
      message = ("Job %s has lost its pod."):format(run.metadata.name),
    }
  end
  local cause = words and "its pod is being evicted: " .. words or "its pod is being deleted"
  return tables.merge(pods.observation(run, cause), { after = left > 0 and left or nil })
end

---@param rt Runtime
---@param run Object a Job that has failed
---@param pod Object?
---@return { reason: string, message: string, remediationHint: string }? cause nothing if the pod was left alone
function job_disruption.explain(rt, run, pod)
  local failure, words, name = job_failure(run), eviction(pod), run.metadata.name
  local deleted_at, phase = tables.dig(pod, "metadata", "deletionTimestamp"), tables.dig(pod, "status", "phase")
  if deleted_at and duration.since(rt, deleted_at) >= KUBELET_DELAY and phase ~= "Failed" and phase ~= "Succeeded" then
    local message = "Node %s has not confirmed that the pod of Job %s has stopped, so it may still be at work."
    return {
      reason = job_disruption.LOST,
      message = message:format(tables.dig(pod, "spec", "nodeName"), name),
      remediationHint = "If the node is down for good, delete it or give it the taint node.kubernetes.io/out-of-service.",
    }
  elseif words or (failure.reason == "PodFailurePolicy" and (failure.message or ""):find(DISRUPTED, 1, true)) then
    return {
      reason = "Evicted",
      message = ("The pod of Job %s was evicted%s"):format(name, words and ": " .. words or "."),
      remediationHint = "Its node was drained, lost or short of room. Rerun, or set spec.retries if that is safe.",
    }
  elseif
    failure.reason == "BackoffLimitExceeded" and (deleted_at or not pod and tables.dig(run, "status", "failed"))
  then
    return {
      reason = "PodDeleted",
      message = ("The pod of Job %s was deleted before its end could be read."):format(name),
      remediationHint = "Find out what deleted it. Some of it may have run.",
    }
  end
end

return job_disruption
