-- Runs a job template or a workflow in AWX, Tower or Automation Platform.
local Anchor = require("services.anchor")
local conditions = require("lib.conditions")
local diagnose = require("engines.awx.diagnose")
local failures = require("lib.failures")
local jobs = require("engines.awx.jobs")
local launch = require("engines.awx.launch")
local progress = require("engines.awx.progress")
local tables = require("lib.tables")
local variables = require("engines.awx.variables")

local LONGEST_DELETION = 300

---@param rt Runtime
---@param attempt Attempt
---@return Anchor
local function anchor_of(rt, attempt)
  return Anchor.of(rt, attempt, "awx")
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
local function prepare(rt, attempt)
  local observation, failure = launch.prepare(rt, attempt)
  failure = failure or anchor_of(rt, attempt):ensure()
  return not failure and observation or nil, failure
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
local function start_or_track(rt, attempt)
  local run = attempt.run --[[@as AwxRun]]
  if run.id then
    anchor_of(rt, attempt):ensure() -- it may have been deleted; the job is followed whether or not this succeeds
    return progress.observe(rt, attempt)
  elseif not attempt.stopping then
    launch.send(rt, attempt)
  end
  local known, failure = launch.identify(rt, attempt)
  if known then
    return progress.launched(known)
  elseif launch.is_verdict(failure) then
    return progress.abandoned(run, assert(failure))
  end
  return nil, failure
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
local function advance(rt, attempt)
  if not attempt.run then
    return prepare(rt, attempt)
  end
  local observation, failure = start_or_track(rt, attempt)
  if not (failure and failure.retryable) or failure.kind == "InProgress" then
    return observation, failure
  end
  -- A job goes on while AWX is away, so this has no deadline.
  local after = math.max(failure.after or 0, progress.interval(rt, attempt))
  if failure.kind == "Congested" then
    local ready = conditions.find(attempt.deployment, "Ready") or {}
    return { phase = "Running", reason = ready.reason, message = ready.message, after = after }
  end
  return { phase = "Running", reason = "Retrying", message = "Will retry: " .. failure.message, after = after }
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation? outcome
---@return Failure? failure
local function stop(rt, attempt)
  launch.withdraw(rt, attempt.run --[[@as AwxRun]])
  local run, failure = launch.identify(rt, attempt)
  local client, job
  if run then
    client, job, failure = jobs.open(rt, attempt, run)
  end
  if client and job then
    job, failure = jobs.cancel(client, job)
  end
  if launch.is_verdict(failure) then
    return { phase = "Failed", category = assert(failure).category, message = assert(failure).message }
  end
  return job and job.status == "successful" and { phase = "Succeeded" } or nil, failure
end

---@param rt Runtime
---@param attempt Attempt
---@return boolean
local function is_active(rt, attempt)
  if attempt.run.outcome then
    return false
  end
  local run, failure = launch.identify(rt, attempt)
  local job
  if run then
    job, failure = select(2, jobs.open(rt, attempt, run))
  end
  return job and jobs.is_active(job) or tables.dig(failure, "retryable") == true
end

---Stops the job of a deleted Deployment, but only with proof that the deletion was not `--cascade=orphan`.
---@param rt Runtime
---@param attempt Attempt
---@return Observation? outcome
---@return Failure? failure
local function stop_if_meant(rt, attempt)
  local is_meant, failure, is_unknown = anchor_of(rt, attempt):is_removal_meant()
  if is_meant then
    return stop(rt, attempt)
  end
  launch.withdraw(rt, attempt.run --[[@as AwxRun]])
  if not failure and is_unknown and is_active(rt, attempt) then
    failure = failures.config("nothing shows whether the Deployment was deleted with --cascade=orphan")
  end
  return nil, failure
end

---An AWX or a Secret that is gone for good must not keep a Deployment from going.
---@param rt Runtime
---@param attempt Attempt
---@return Observation? outcome
---@return Failure? failure
local function cancel(rt, attempt)
  local deleted_at = attempt.deployment.metadata.deletionTimestamp
  if not deleted_at then
    return stop(rt, attempt)
  end
  local outcome, failure = (attempt.deployment.status.stopping and stop or stop_if_meant)(rt, attempt)
  local is_unidentified = not attempt.run.id and tables.dig(outcome, "category") == "RunLost"
  local cause = failure or (is_unidentified and outcome)
  if not cause then
    return outcome
  elseif failure and failure.retryable and rt.time.now() < rt.time.parse(deleted_at) + LONGEST_DELETION then
    return nil, failure
  end
  local message = ("Its job at %s may still be running: %s"):format(attempt.run.host, cause.message)
  rt.log.warn(message)
  rt.kube.event(attempt.deployment, { reason = "NotCancelled", message = message, warning = true })
end

---No object is made, so `render` shows the request.
---@param rt Runtime
---@param attempt Attempt
---@return Object[]? objects
---@return Failure? failure
local function objects(rt, attempt)
  local extra_vars, failure = variables.collect(rt, attempt)
  if not extra_vars then
    return nil, failure
  end
  attempt:warn("NotChecked", "AWX was not asked whether the template exists and accepts these values.")
  local metadata = { name = attempt.name, namespace = attempt.namespace }
  return { tables.merge(attempt.spec.awx, { kind = "AwxLaunch", metadata = metadata, extra_vars = extra_vars.values }) }
end

---@type Engine
return {
  applies = function(spec)
    return spec.awx ~= nil
  end,
  advance = advance,
  cancel = cancel,
  diagnose = diagnose,
  finalize = function(rt, attempt)
    return anchor_of(rt, attempt):remove()
  end,
  is_active = is_active,
  keeps_state = true,
  objects = objects,
}
