-- The one writer of a Deployment's status.
local conditions = require("lib.conditions")
local metrics = require("reconcile.deployment.metrics")
local phases = require("reconcile.deployment.phases")
local tables = require("lib.tables")
local text = require("lib.text")

local status = {}

local LONGEST_MESSAGE, LONGEST_LOG = 2048, 8192

local TROUBLES = tables.set("PolicyError EngineMissing Blocked")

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
---@param progress Progress
---@return Diagnostic[]
local function diagnostics_of(rt, progress)
  local diagnostics = tables.copy(rt, progress.diagnostics)
    or {
      {
        component = "Operator",
        reason = progress.reason,
        message = progress.message,
        remediationHint = progress.hint,
      },
    }
  for _, diagnostic in ipairs(diagnostics) do
    diagnostic.message = presentable(rt, diagnostic.message)
    diagnostic.logTail = diagnostic.logTail and text.tail(rt.secret.scrub(diagnostic.logTail), LONGEST_LOG)
  end
  return diagnostics
end

---@param rt Runtime
---@param new DeploymentStatus
---@param progress Progress
---@param now string
local function move(rt, new, progress, now)
  local from, phase = phases.of(new), assert(progress.phase)
  assert(phases.may_move(from, phase), ("a Deployment cannot go from %s to %s"):format(from, phase))
  new.phase, new.attempt = phase, new.attempt or 1
  new.message = presentable(rt, progress.message) or phase
  new.retryingSince = progress.retrying and (new.retryingSince or now) or nil
  new.engine, new.commit = progress.engine or new.engine, progress.commit or new.commit
  new.run = progress.run or new.run
  new.pipelineRunName = new.run and new.run.name or new.pipelineRunName
  new.startedAt = new.startedAt or (phase == "Running" and now or nil)
  new.completedAt = phases.is_finished(phase) and now or nil
  if phase == "Failed" then
    new.failureCategory, new.diagnostics = progress.category or "Unknown", diagnostics_of(rt, progress)
  end

  local reason = new.failureCategory or progress.reason or phase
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

---The status that follows from some progress. Pure.
---@param rt Runtime
---@param deployment Deployment
---@param progress Progress
---@param now string
---@return DeploymentStatus
function status.next(rt, deployment, progress, now)
  local new = tables.copy(rt, deployment.status or {})
  new.conditions = new.conditions or rt.json.array()
  if progress.phase then
    move(rt, new, progress, now)
  elseif new.phase == "Failed" and not tables.find(new.conditions, "type", "Stalled") then
    -- The Go operator set none, and without it GitOps tools wait for ever.
    local reason, message = text.given(new.failureCategory) or "Failed", presentable(rt, new.message) or ""
    conditions.set(new.conditions, { type = "Stalled", status = "True", reason = reason, message = message }, now)
  end
  local chain = progress.chain
  if chain then
    new.chainedAttempt, new.children = new.attempt or 1, chain.children[1] and chain.children or nil
    local _, outdated = tables.find(new.conditions, "type", "PostDeployment")
    if outdated and not new.children then
      table.remove(new.conditions, outdated)
    end
  end
  if progress.post_deployment then
    local condition = tables.merge(progress.post_deployment, { type = "PostDeployment" })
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
---@param progress Progress
local function announce(rt, before, after, progress)
  local old, new = before.status or {}, after.status
  if progress.phase and (new.phase ~= old.phase or new.message ~= old.message) then
    local reason = new.failureCategory or progress.reason or phases.of(new)
    local warning = new.phase == "Failed" or new.retryingSince ~= nil or TROUBLES[reason] ~= nil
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
---@param progress Progress
---@return Deployment? deployment as it is now
---@return Failure? failure
function status.record(rt, deployment, progress)
  local new = status.next(rt, deployment, progress, rt.time.format(rt.time.now()))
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
  announce(rt, deployment, written, progress)
  metrics.record(rt, deployment, written)
  return written
end

return status
