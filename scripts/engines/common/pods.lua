-- The pods of runs: why one cannot start.
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local names = require("lib.names")
local tables = require("lib.tables")
local text = require("lib.text")

local pods = {}

-- The kubelet's reasons that are no step on the way to running.
local STUCK = tables.set([[
  CreateContainerConfigError CreateContainerError ErrImageNeverPull ErrImagePull ImagePullBackOff InvalidImageName
]])
local PATIENCE = 2 -- seconds before a wait is worth a request

---Wakes the Deployment that an object's annotation names. Tekton hands a run's annotations down to its pods.
---@param _ Runtime
---@param object Object
---@return ObjectKey[]
function pods.wake_deployment(_, object)
  local name = text.given(tables.dig(object, "metadata", "annotations", names.DEPLOYMENT_ANNOTATION))
  return { name and { namespace = object.metadata.namespace, name = name } }
end

---@type Watch
pods.watch = {
  apiVersion = "v1",
  kind = "Pod",
  labelSelector = names.DEPLOYMENT_LABEL,
  fieldSelector = "status.phase!=Succeeded,status.phase!=Failed",
  keep = { "status.phase", "status.conditions", "status.initContainerStatuses", "status.containerStatuses" },
  wake = pods.wake_deployment,
}

---@param pod Object
---@return table[] statuses of the init containers, then of the others
function pods.containers(pod)
  return tables.concat(
    tables.dig(pod, "status", "initContainerStatuses"),
    tables.dig(pod, "status", "containerStatuses")
  )
end

---Some causes show only in Events, which are not watched: the cluster's are far more than ours.
---@param rt Runtime
---@param object Object
---@param reason string
---@return string? message
---@return number after seconds until it is worth asking again
function pods.event_about(rt, object, reason)
  local age = duration.since(rt, object.metadata.creationTimestamp)
  local events = age >= PATIENCE
    and rt.kube.list({
      apiVersion = "v1",
      kind = "Event",
      namespace = object.metadata.namespace,
      fieldSelector = ("involvedObject.uid=%s,reason=%s"):format(object.metadata.uid, reason),
      keep = { "message" },
    })
  return tables.dig(events, 1, "message"), math.max(PATIENCE, age / 2)
end

---@param rt Runtime
---@param pod Object
---@return string? cause
---@return number? after
function pods.why_stuck(rt, pod)
  local scheduled = conditions.find(pod, "PodScheduled")
  if scheduled and scheduled.status == "False" then
    return "its pod cannot be scheduled: " .. (scheduled.message or scheduled.reason)
  end
  local has_begun = false
  for _, container in ipairs(pods.containers(pod)) do
    local waiting = tables.dig(container, "state", "waiting")
    if waiting and STUCK[waiting.reason] and waiting.reason:find("Image") then -- its words change with every try
      return ("the image %s cannot be pulled"):format(container.image)
    elseif waiting and STUCK[waiting.reason] then
      return ("container %s cannot start: %s"):format(container.name, waiting.message or waiting.reason)
    end
    has_begun = has_begun or not waiting
  end
  if not has_begun then
    return pods.event_about(rt, pod, "FailedMount")
  end
end

---@param run Object
---@param cause string?
---@param at_work string? the task or container
---@return Observation
function pods.observation(run, cause, at_work)
  local title = ("%s %s"):format(run.kind, run.metadata.name)
  if cause then
    return { reason = "Stuck", message = ("%s cannot proceed: %s"):format(title, cause) }
  end
  return { message = at_work and ("%s is running: %s."):format(title, at_work) }
end

return pods
