-- The one writer of a Deployment's status.
local conditions = require("lib.conditions")
local phases = require("reconcile.deployment.phases")
local tables = require("lib.tables")
local text = require("lib.text")

local status = {}

local LONGEST_MESSAGE = 2048

-- For each phase, the conditions that are true in it.
local TRUE_IN = {
  Pending = tables.set("Progressing"),
  Running = tables.set("Progressing"),
  Succeeded = tables.set("Ready"),
  Failed = tables.set("Degraded Stalled"),
}

---@param rt Runtime
---@param message string?
---@return string?
local function presentable(rt, message)
  return message and text.head(rt.secret.scrub(message), LONGEST_MESSAGE)
end

---@param rt Runtime
---@param observation Observation
---@return Diagnostic[]
local function diagnostics_of(rt, observation)
  local diagnostics = tables.copy(rt, observation.diagnostics)
    or {
      {
        component = "Operator",
        reason = observation.reason,
        message = observation.message,
        remediationHint = observation.hint,
      },
    }
  for _, diagnostic in ipairs(diagnostics) do
    diagnostic.message = presentable(rt, diagnostic.message)
  end
  return diagnostics
end

---@param rt Runtime
---@param new DeploymentStatus
---@param observation Observation
---@param now string
local function move(rt, new, observation, now)
  local from, phase = phases.of(new), assert(observation.phase)
  assert(phases.may_move(from, phase), ("a Deployment cannot go from %s to %s"):format(from, phase))
  new.phase, new.attempt = phase, new.attempt or 1
  new.message = presentable(rt, observation.message) or phase
  new.retryingSince = observation.retrying and (new.retryingSince or now) or nil
  new.engine, new.commit = observation.engine or new.engine, observation.commit or new.commit
  new.run = observation.run or new.run
  new.pipelineRunName = new.run and new.run.name or new.pipelineRunName
  new.startedAt = new.startedAt or (phase == "Running" and now or nil)
  new.completedAt = phases.is_finished(phase) and now or nil
  if phase == "Failed" then
    new.failureCategory, new.diagnostics = observation.category or "Unknown", diagnostics_of(rt, observation)
  end

  local reason = new.failureCategory or observation.reason or phase
  for _, name in ipairs({ "Ready", "Progressing", "Degraded", phase == "Failed" and "Stalled" or nil }) do
    local holds = TRUE_IN[phase][name]
    local message = (holds or name == "Ready") and new.message or ""
    conditions.set(
      new.conditions,
      { type = name, status = holds and "True" or "False", reason = reason, message = message },
      now
    )
  end
end

---The status that follows from an observation. Pure.
---@param rt Runtime
---@param deployment Deployment
---@param observation Observation
---@param now string
---@return DeploymentStatus
function status.next(rt, deployment, observation, now)
  local new = tables.copy(rt, deployment.status or {})
  new.conditions = new.conditions or rt.json.array()
  if observation.phase then
    move(rt, new, observation, now)
  end
  local chain = observation.chain
  if chain then
    new.chainedAttempt, new.children = new.attempt or 1, chain.children[1] and chain.children or nil
  end
  if observation.post_deployment then
    local condition = tables.merge(observation.post_deployment, { type = "PostDeployment" })
    condition.message = presentable(rt, condition.message)
    conditions.set(new.conditions, condition, now)
  end
  new.message = chain and chain.message or new.message
  new.observedGeneration = deployment.metadata.generation
  for _, condition in ipairs(new.conditions) do
    condition.observedGeneration = deployment.metadata.generation
  end
  return new
end

---@param rt Runtime
---@param before Deployment
---@param after Deployment
---@param observation Observation
local function announce(rt, before, after, observation)
  local old, new = before.status or {}, after.status
  if observation.phase and (new.phase ~= old.phase or new.message ~= old.message) then
    local reason = new.failureCategory or observation.reason or new.phase
    local warning = new.phase == "Failed" or new.retryingSince ~= nil
    rt.log[warning and "warn" or "info"](new.message, { phase = new.phase, reason = reason })
    rt.kube.event(after, { reason = reason, message = new.message, warning = warning })
  end
  local was, is = conditions.find(before, "PostDeployment"), conditions.find(after, "PostDeployment")
  if is and is.reason ~= (was and was.reason) then
    rt.kube.event(
      after,
      { reason = "PostDeployment" .. is.reason, message = is.message, warning = is.status == "False" }
    )
  end
end

---Writes the next status if it differs, unless the Deployment has changed since it was read.
---@param rt Runtime
---@param deployment Deployment
---@param observation Observation
---@return Deployment? deployment as it is now
---@return Failure? failure
function status.record(rt, deployment, observation)
  local new = status.next(rt, deployment, observation, rt.time.format(rt.time.now()))
  if tables.equal(new, deployment.status) then
    return deployment
  end
  local written, failure = rt.kube.status(deployment, new)
  if not written then
    return nil, failure
  end
  ---@cast written Deployment
  if written.status.observedGeneration ~= new.observedGeneration then
    -- A run that status cannot name would never be released.
    return nil, { kind = "OldSchema", retryable = true, message = "the CRD drops status fields: apply deploy/crds" }
  end
  announce(rt, deployment, written, observation)
  return written
end

return status
