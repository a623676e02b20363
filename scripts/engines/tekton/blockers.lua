-- What blocks a PipelineRun that has no step at work, such as a missing controller or an unbound claim.
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local pods = require("engines.common.pods")
local tables = require("lib.tables")
local text = require("lib.text")

local blockers = {}

local GRACE = 20 -- seconds in which a controller or a provisioner may simply be slow
local IS_TEKTON_RUNNING = "Is Tekton's controller running?"
-- A TaskRun's reasons for having no pod, or one that will not start.
local NO_POD = tables.set("CreateContainerConfigError ExceededNodeResources ExceededResourceQuota PullImageFailed")

---@param rt Runtime
---@param since string
---@param cause string
---@return string? cause once it has lasted for the grace period
---@return number? after
local function after_grace(rt, since, cause)
  local left = GRACE - duration.since(rt, since)
  return left <= 0 and cause or nil, left > 0 and left or nil
end

---@param rt Runtime
---@param attempt Attempt
---@param run Object one that has been resumed
---@return string? cause
---@return number? after
function blockers.of_run(rt, attempt, run)
  local condition = conditions.find(run, "Succeeded")
  local message = condition and condition.message or ""
  -- The Go operator recorded no start time.
  local started_at = attempt.deployment.status.startedAt or run.metadata.creationTimestamp
  if not condition or message:find(" is pending$") then
    -- Every run is pending for a moment at first. A resync notices one that stays so. A timer would have the operator
    -- rewrite every status of a burst just when Tekton is slow.
    local cause = after_grace(rt, started_at, "Tekton has not taken it up. " .. IS_TEKTON_RUNNING)
    attempt.resync_pool = not cause and "not taken up" or nil
    return cause
  elseif condition.reason == "PipelineRunPending" or (condition.reason or ""):find("^PipelineRunCouldnt") then
    return message -- such as a claim that is over quota
  elseif (condition.reason or ""):find("^Resolving") then
    return after_grace(rt, started_at, "a resolver has yet to answer: " .. message)
  end
end

---A provisioner reports its trouble only in the claim's Events.
---@param rt Runtime
---@param namespace string
---@param claim string
---@return Object? event the latest
local function latest_claim_event(rt, namespace, claim)
  local selector = "involvedObject.kind=PersistentVolumeClaim,involvedObject.name=" .. claim
  local query = { apiVersion = "v1", kind = "Event", namespace = namespace, fieldSelector = selector }
  local latest
  for _, event in ipairs(rt.kube.list(query) or {}) do
    local is_later = not latest
      or (tables.dig(event, "lastTimestamp") or "") >= (tables.dig(latest, "lastTimestamp") or "")
    latest = is_later and event or latest
  end
  return latest
end

---While the scheduler waits for a volume it gives the pod no condition at all.
---@param rt Runtime
---@param pod Object as cached
---@return string? cause
---@return number? after
local function unbound_claim(rt, pod)
  local scheduled = conditions.find(pod, "PodScheduled")
  local left = GRACE - duration.since(rt, pod.metadata.creationTimestamp)
  if scheduled and scheduled.status == "True" then
    return nil
  elseif left > 0 then
    return nil, left
  end
  local after
  for _, volume in ipairs(tables.dig(rt.kube.get(pod), "spec", "volumes") or {}) do
    local claim = tables.dig(volume, "persistentVolumeClaim", "claimName")
    local event = claim and latest_claim_event(rt, pod.metadata.namespace, claim)
    if
      event
      and event.reason ~= "ProvisioningSucceeded"
      and not (scheduled and event.reason == "WaitForFirstConsumer")
    then
      return ("its pod waits for the claim %s: %s"):format(claim, event.message), pods.POLL
    elseif claim and not (event or scheduled) then
      return ("its pod waits for the claim %s"):format(claim), pods.POLL
    elseif claim then
      after = pods.POLL
    end
  end
  return nil, after
end

---The cache has only pods that have not ended. If this one has, and its TaskRun is still Running, Tekton may be down.
---@param rt Runtime
---@param ref ObjectRef
---@return string? cause
---@return number? after
local function unrecorded_end(rt, ref)
  local pod, ended_at = rt.kube.get(ref), nil
  local phase = tables.dig(pod, "status", "phase")
  for _, container in ipairs(pod and (phase == "Succeeded" or phase == "Failed") and pods.containers(pod) or {}) do
    local finished_at = tables.dig(container, "state", "terminated", "finishedAt")
    ended_at = finished_at and finished_at > (ended_at or "") and finished_at or ended_at
  end
  if ended_at then
    return after_grace(rt, ended_at, "its pod has ended, and Tekton has not noticed. " .. IS_TEKTON_RUNNING)
  end
end

---@param rt Runtime
---@param child TektonChild one that can be read, and has not ended
---@return string? cause
---@return number? after
function blockers.of_child(rt, child)
  local object, condition = assert(child.object), child.condition
  local name = text.given(tables.dig(object, "status", "podName"))
  if not (condition.status or name) then
    local kind = tables.dig(object, "spec", "customRef", "kind") or tables.dig(object, "spec", "customSpec", "kind")
    local question = kind and ("Is the controller of %s installed?"):format(kind) or IS_TEKTON_RUNNING
    local cause = ("nothing has taken up %s %s. %s"):format(child.kind, child.name, question)
    return after_grace(rt, object.metadata.creationTimestamp, cause)
  end
  local ref = name and { apiVersion = "v1", kind = "Pod", namespace = object.metadata.namespace, name = name }
  local pod = ref and rt.kube.cached(ref)
  if pod then
    local claim, claim_after = unbound_claim(rt, pod)
    local cause, after = pods.why_stuck(rt, pod)
    return claim or cause, claim_after and math.min(claim_after, after or claim_after) or after
  elseif ref and condition.reason == "Running" then
    return unrecorded_end(rt, ref)
  end
  return NO_POD[condition.reason] and (condition.message or condition.reason) or nil
end

return blockers
