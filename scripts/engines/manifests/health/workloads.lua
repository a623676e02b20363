-- The health of the kinds that run pods.
local pods = require("engines.common.pods")
local standard = require("engines.manifests.health.standard")
local tables = require("lib.tables")

---@type table<string, HealthRule>
local workloads = {}

local HEALTHY = { status = "Healthy" }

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

---Progressing, with what holds its pods up, if the service account may see them.
---@param object Object
---@param rt Runtime
---@param kube Kube
---@param message string
---@return Health
local function under_way(object, rt, kube, message)
  local terms, refused = {}, standard.holding(object, "ReplicaFailure")
  for name, value in pairs(tables.dig(object, "spec", "selector", "matchLabels") or {}) do
    terms[#terms + 1] = name .. "=" .. value
  end
  local own = terms[1]
    and not refused
    and kube.page({
      apiVersion = "v1",
      kind = "Pod",
      namespace = object.metadata.namespace,
      labelSelector = table.concat(terms, ","),
      keep = pods.watch.keep,
    })
  local cause = refused and refused.message
  for _, pod in ipairs(own or {}) do
    if not (cause or standard.holding(pod, "Ready") or pod.metadata.deletionTimestamp) then
      cause = why_stuck(rt, kube, pod) or ""
    end
  end
  cause = cause ~= "" and cause or nil
  return { status = "Progressing", reason = cause and "Stuck", message = cause and message .. "; " .. cause or message }
end

---@param object Object
---@return Health?
local function unseen(object)
  local is_new = not tables.dig(object, "status", "observedGeneration")
  return standard.stale(object) or (is_new and { status = "Progressing", message = "it has no status yet" } or nil)
end

---@param shortfall fun(object: Object): string? what is still missing
---@return HealthRule
local function replicated(shortfall)
  return function(object, rt, kube)
    local early, progressing = unseen(object), standard.find(object, "Progressing") or {}
    local missing = not early and shortfall(object)
    if not missing then
      return early or HEALTHY
    elseif tables.dig(object, "spec", "paused") then
      return HEALTHY
    end
    local verdict = under_way(object, rt, kube, missing)
    if progressing.reason == "ProgressDeadlineExceeded" then
      return {
        status = "Failed",
        message = "it passed its progress deadline: " .. verdict.message,
        at = tables.dig(progressing, "lastUpdateTime"),
      }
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

-- By its counts: a StatefulSet never has the condition Available.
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

workloads["Job.batch"] = function(object, rt, kube)
  local failed = standard.holding(object, "Failed")
  if failed then
    return { status = "Failed", message = ("%s (%s)"):format(failed.message or "it has failed", failed.reason) }
  elseif standard.holding(object, "Complete") then
    return HEALTHY
  end
  return tables.dig(object, "spec", "suspend") and HEALTHY or under_way(object, rt, kube, "it has not completed")
end

workloads.Pod = function(object, rt, kube)
  local phase = tables.dig(object, "status", "phase")
  local serves = (tables.dig(object, "spec", "restartPolicy") or "Always") == "Always"
  if phase == "Failed" then
    return { status = "Failed", message = tables.dig(object, "status", "message") or "it has failed" }
  elseif phase == "Succeeded" or (serves and standard.holding(object, "Ready")) then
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
