-- The health of the kinds that run pods.
local conditions = require("engines.manifests.health.conditions")
local duration = require("lib.duration")
local pods = require("engines.common.pods")
local tables = require("lib.tables")

---@type table<string, HealthRule>
local workloads = {}

local HEALTHY = { status = "Healthy" }
local FIRST_POD_TIMEOUT = 10 -- seconds; a Job has no condition that says that its pod is refused

---@param object Object
---@param field string
---@return integer
local function count(object, field)
  return tables.dig(object, "status", field) or 0
end

---@param rt Runtime
---@param kube Kube
---@param pod Object
---@return string?
local function why_stuck(rt, kube, pod)
  for _, container in ipairs(pods.containers(pod)) do
    if tables.dig(container, "state", "waiting", "reason") == "CrashLoopBackOff" then
      return ("container %s of pod %s keeps crashing"):format(container.name, pod.metadata.name)
    end
  end
  return (pods.why_stuck(tables.merge(rt, { kube = kube }), pod))
end

---Why the workload's first unready pod is stuck, if the service account may see its pods.
---@param object Object
---@param rt Runtime
---@param kube Kube
---@return string?
local function why_pods_are_stuck(object, rt, kube)
  local labels, terms = tables.dig(object, "spec", "selector", "matchLabels") or {}, {}
  for index, name in ipairs(tables.sorted_keys(labels)) do
    terms[index] = name .. "=" .. labels[name]
  end
  local query = { apiVersion = "v1", kind = "Pod", namespace = object.metadata.namespace, keep = pods.watch.keep }
  query.labelSelector = table.concat(terms, ",")
  for _, pod in ipairs(terms[1] and kube.page(query) or {}) do
    if not (conditions.holding(pod, "Ready") or pod.metadata.deletionTimestamp) then
      return why_stuck(rt, kube, pod)
    end
  end
end

---@param object Object
---@param rt Runtime
---@param kube Kube
---@param message string
---@return HealthVerdict
local function progressing(object, rt, kube, message)
  local cause = tables.dig(conditions.holding(object, "ReplicaFailure"), "message")
    or why_pods_are_stuck(object, rt, kube)
  return { status = "Progressing", reason = cause and "Stuck", message = cause and message .. "; " .. cause or message }
end

---@param shortfall fun(object: Object): string? what is still missing
---@return HealthRule
local function replicated(shortfall)
  return function(object, rt, kube)
    local stale, missing = conditions.stale(object), shortfall(object)
    if stale or not tables.dig(object, "status", "observedGeneration") then
      return stale or { status = "Progressing", message = "it has no status yet" }
    elseif not missing or tables.dig(object, "spec", "paused") then
      return HEALTHY
    end
    local verdict, progress = progressing(object, rt, kube, missing), conditions.find(object, "Progressing") or {}
    if progress.reason == "ProgressDeadlineExceeded" then
      local message = "it passed its progress deadline: " .. verdict.message
      local grace = tables.dig(object, "spec", "progressDeadlineSeconds")
      return { status = "Failed", message = message, at = tables.dig(progress, "lastUpdateTime"), grace = grace }
    end
    return verdict
  end
end

---@param have integer
---@param want integer
---@param state string
---@return string?
local function short_of(have, want, state)
  return have < want and ("%d of %d pods are %s"):format(have, want, state) or nil
end

---@param object Object
---@return integer
local function replicas(object)
  return tables.dig(object, "spec", "replicas") or 1
end

---@param object Object
---@return boolean
local function updates_itself(object)
  return tables.dig(object, "spec", "updateStrategy", "type") ~= "OnDelete"
end

workloads["Deployment.apps"] = replicated(function(object)
  local old = count(object, "replicas") - count(object, "updatedReplicas")
  return short_of(count(object, "updatedReplicas"), replicas(object), "updated")
    or (old > 0 and ("%d of its old pods have yet to be replaced"):format(old))
    or short_of(count(object, "availableReplicas"), replicas(object), "available")
end)

-- A StatefulSet never has the condition Available, so its counts decide.
workloads["StatefulSet.apps"] = replicated(function(object)
  local held_back = tables.dig(object, "spec", "updateStrategy", "rollingUpdate", "partition") or 0
  local to_update = updates_itself(object) and replicas(object) - held_back or 0
  return short_of(count(object, "readyReplicas"), replicas(object), "ready")
    or short_of(count(object, "updatedReplicas"), to_update, "updated")
end)

workloads["DaemonSet.apps"] = replicated(function(object)
  local wanted = count(object, "desiredNumberScheduled")
  return short_of(count(object, "updatedNumberScheduled"), updates_itself(object) and wanted or 0, "updated")
    or short_of(count(object, "numberAvailable"), wanted, "available")
end)

workloads["ReplicaSet.apps"] = replicated(function(object)
  return short_of(count(object, "availableReplicas"), replicas(object), "available")
end)
workloads.ReplicationController = workloads["ReplicaSet.apps"]
workloads["DeploymentConfig.apps.openshift.io"] = workloads["Deployment.apps"]

---@param job Object
---@param rt Runtime
---@return boolean
local function has_made_no_pod(job, rt)
  local started = tables.dig(job, "status", "startTime")
  local made = count(job, "active") + count(job, "succeeded") + count(job, "failed") + count(job, "terminating")
  local is_counting = next(tables.dig(job, "status", "uncountedTerminatedPods") or {}) ~= nil
  return started ~= nil and made == 0 and not is_counting and duration.since(rt, started) >= FIRST_POD_TIMEOUT
end

workloads["Job.batch"] = function(object, rt, kube)
  local failed = conditions.holding(object, "Failed")
  if failed then
    return { status = "Failed", message = ("%s (%s)"):format(failed.message or "it has failed", failed.reason) }
  elseif conditions.holding(object, "Complete") or tables.dig(object, "spec", "suspend") then
    return HEALTHY
  elseif has_made_no_pod(object, rt) then
    local cause = pods.event_about(tables.merge(rt, { kube = kube }), object, "FailedCreate")
    return {
      status = "Progressing",
      reason = "Stuck",
      message = "it has made no pod" .. (cause and ": " .. cause or ""),
    }
  end
  return progressing(object, rt, kube, "it has not completed")
end

workloads.Pod = function(object, rt, kube)
  local phase = tables.dig(object, "status", "phase")
  local serves = (tables.dig(object, "spec", "restartPolicy") or "Always") == "Always"
  if phase == "Failed" then
    return { status = "Failed", message = tables.dig(object, "status", "message") or "it has failed" }
  elseif phase == "Succeeded" or (serves and conditions.holding(object, "Ready")) then
    return HEALTHY
  end
  local cause = why_stuck(rt, kube, object)
  return {
    status = "Progressing",
    reason = cause and "Stuck",
    message = cause or ("it is %s"):format(phase or "Pending"),
  }
end

return workloads
