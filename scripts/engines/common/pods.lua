-- The pods of runs: their watch, their user, their logs, and why one cannot start.
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local names = require("lib.names")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local pods = {}

---The most seconds between two reads of what is not watched, such as Events.
pods.POLL = 30

-- The kubelet's reasons for a waiting container that will not start without help.
local STUCK = tables.set([[
  CreateContainerConfigError CreateContainerError ErrImageNeverPull ErrImagePull ImagePullBackOff InvalidImageName
]])
local EVENT_DELAY = 2 -- seconds for which an object must have existed before its Events are listed
local LOG_LINES = 50
local USER_OFF_OPENSHIFT = 1001 -- OpenShift assigns a user, and rejects any other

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

---@param rt Runtime
---@return table security_context of a pod that is not root, whatever its image says
function pods.as_non_root(rt)
  local constraints = { apiVersion = "security.openshift.io/v1", kind = "SecurityContextConstraints" }
  local user = not step.optional(rt.kube.resource(constraints)) and { runAsUser = USER_OFF_OPENSHIFT, runAsGroup = 0 }
  return tables.merge({ runAsNonRoot = true }, user or nil)
end

---@param pod Object
---@return table[] statuses of the init containers, then of the others
function pods.containers(pod)
  return tables.concat(
    tables.dig(pod, "status", "initContainerStatuses"),
    tables.dig(pod, "status", "containerStatuses")
  )
end

---The end of a container's log. It may hold secrets: `Output:tail` makes it fit for status.
---@param rt Runtime
---@param namespace string
---@param pod string?
---@param container string?
---@return string? log nil if there is none any more
function pods.log(rt, namespace, pod, container)
  local query = { namespace = namespace, name = pod, container = container, lines = LOG_LINES }
  local log = pod and container and text.given((rt.kube.logs(query)))
  -- For a container that has just been removed, the kubelet answers 200 with its own error.
  return log and not log:find("^unable to retrieve container logs for ") and log or nil
end

---The message of an Event about an object. Events are polled, since a watch would carry those of the whole cluster.
---@param rt Runtime
---@param object Object
---@param reason string
---@return string? message
---@return number after seconds until it is worth asking again
function pods.event_about(rt, object, reason)
  local age = duration.since(rt, object.metadata.creationTimestamp)
  local events = age >= EVENT_DELAY
    and rt.kube.list({
      apiVersion = "v1",
      kind = "Event",
      namespace = object.metadata.namespace,
      fieldSelector = ("involvedObject.uid=%s,reason=%s"):format(object.metadata.uid, reason),
      keep = { "message" },
    })
  return tables.dig(events, 1, "message"), math.min(math.max(EVENT_DELAY, age / 2), pods.POLL)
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
    if waiting and STUCK[waiting.reason] and waiting.reason:find("Image") then -- the kubelet's message changes at each pull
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
