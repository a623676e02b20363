-- Runs a job template or a workflow in AWX, Tower or Automation Platform. `status.run` shows the state:
--
--   no run    `advance` checks the template and prepares the launch. AWX is only read.
--   no id     `advance` sends the launch, at most once, and learns the job's id from the answer or by a search.
--   id        `advance` polls the job until it ends. An outage of AWX is waited out.
--   outcome   The job has ended, or was never launched.
--
--   variables  the extra vars
--   template   finds the template, and checks that it accepts the launch
--   launch     sends the launch, and finds its job
--   jobs       reads and cancels jobs
--   progress   the job's progress and results
--   diagnose   why it failed
local Anchor = require("services.anchor")
local conditions = require("lib.conditions")
local failures = require("lib.failures")
local lazy = require("lib.lazy")
local step = require("lib.step")
local tables = require("lib.tables")

local jobs = lazy("engines.awx.jobs") ---@module "engines.awx.jobs"
local launch = lazy("engines.awx.launch") ---@module "engines.awx.launch"
local progress = lazy("engines.awx.progress") ---@module "engines.awx.progress"
local variables = lazy("engines.awx.variables") ---@module "engines.awx.variables"

local fail, need, try = step.fail, step.need, step.try

local LONGEST_DELETION = 300

---The job is no Kubernetes object, so an anchor shows whether a deletion of the Deployment was meant to cascade to it.
---@param rt Runtime
---@param attempt Attempt
---@return Anchor
local function anchor_of(rt, attempt)
  return Anchor.of(rt, attempt, "awx")
end

---@param rt Runtime
---@param attempt Attempt one that has a run
---@return Observation
local function launch_or_poll(rt, attempt)
  if attempt.run.id then
    local anchor = anchor_of(rt, attempt)
    -- Somebody may have deleted the anchor. The job is polled even if the anchor cannot be made again.
    try(anchor.ensure, anchor)
    return progress.observe(rt, attempt)
  elseif not attempt.stopping then
    launch.send(rt, attempt)
  end
  return progress.launched(launch.identify(rt, attempt))
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation
local function advance(rt, attempt)
  if not attempt.run then
    local prepared = launch.prepare(rt, attempt)
    anchor_of(rt, attempt):ensure()
    return prepared
  end
  local observation, failure = try(launch_or_poll, rt, attempt)
  if failure and launch.is_final(failure) then
    return {
      phase = "Failed",
      category = failure.category,
      reason = failure.kind,
      message = failure.message,
      hint = failure.hint or failures.FIX_AND_RERUN,
      run = tables.merge(attempt.run, { outcome = failure.kind == "NotLaunched" and "not launched" or nil }),
    }
  elseif not (failure and failure.retryable) or failure.kind == "InProgress" then
    return need(observation, failure)
  end
  -- A job goes on while AWX cannot be reached, so this wait has no deadline.
  local after = math.max(failure.after or 0, progress.interval(rt, attempt))
  if failure.kind == "Congested" then
    -- The operator itself held the request back. That says nothing about the job, so status stays as it is.
    local ready = conditions.find(attempt.deployment, "Ready") or {}
    return { phase = "Running", reason = ready.reason, message = ready.message, after = after }
  end
  return { phase = "Running", reason = "Retrying", message = "Will retry: " .. failure.message, after = after }
end

---@param rt Runtime
---@param attempt Attempt
---@return AwxJob job
---@return AwxClient client
local function read_job(rt, attempt)
  local run, client = launch.identify(rt, attempt), jobs.reconnect(rt, attempt)
  return jobs.get(client, run), client
end

---@param rt Runtime
---@param attempt Attempt
---@return boolean
local function is_active(rt, attempt)
  if attempt.run.outcome then
    return false
  end
  local job, failure = try(read_job, rt, attempt)
  if job then
    return jobs.is_active(job)
  end
  return tables.dig(failure, "retryable") == true
end

---@param rt Runtime
---@param attempt Attempt
---@return Observation? outcome if it had ended already
local function stop(rt, attempt)
  launch.withdraw(rt, attempt.run --[[@as AwxRun]])
  local job, failure = try(function()
    local found, client = read_job(rt, attempt)
    return jobs.cancel(client, found)
  end)
  if failure and launch.is_final(failure) then
    return { phase = "Failed", category = failure.category, message = failure.message }
  end
  return need(job, failure).status == "successful" and { phase = "Succeeded" } or nil
end

---Stops the job of a deleted Deployment, but only with proof that the deletion was not `--cascade=orphan`.
---@param rt Runtime
---@param attempt Attempt
---@return Observation? outcome
local function stop_unless_orphaned(rt, attempt)
  launch.withdraw(rt, attempt.run --[[@as AwxRun]])
  local propagation = anchor_of(rt, attempt):propagation()
  if propagation == "Cascade" then
    return stop(rt, attempt)
  elseif propagation == "Unknown" and is_active(rt, attempt) then
    fail(failures.config("nothing shows whether the Deployment was deleted with --cascade=orphan"))
  end
end

---Cancels the job. If AWX or its Secret is gone for good, this gives up with a warning, so that a deletion can finish.
---@param rt Runtime
---@param attempt Attempt
---@return Observation? outcome
local function cancel(rt, attempt)
  local deleted_at = attempt.deployment.metadata.deletionTimestamp
  if not deleted_at then
    return stop(rt, attempt)
  end
  local outcome, failure = try(attempt.deployment.status.stopping and stop or stop_unless_orphaned, rt, attempt)
  local is_unidentified = not attempt.run.id and tables.dig(outcome, "category") == "RunLost"
  local cause = failure or (is_unidentified and outcome)
  if not cause then
    return outcome
  elseif failure and failure.retryable and rt.time.now() < rt.time.parse(deleted_at) + LONGEST_DELETION then
    fail(failure)
  end
  local message = ("Its job at %s may still be running: %s"):format(attempt.run.host, cause.message)
  rt.log.warn(message)
  rt.kube.event(attempt.deployment, { reason = "NotCancelled", message = message, warning = true })
end

---This engine creates no Kubernetes object, so `render` shows the launch request instead.
---@param rt Runtime
---@param attempt Attempt
---@return Object[]
local function objects(rt, attempt)
  local extra_vars = variables.collect(rt, attempt).values
  attempt:warn("NotChecked", "AWX was not asked whether the template exists and accepts these values.")
  local metadata = { name = attempt.name, namespace = attempt.namespace }
  return { tables.merge(attempt.spec.awx, { kind = "AwxLaunch", metadata = metadata, extra_vars = extra_vars }) }
end

---@type Engine
return {
  applies = function(spec)
    return spec.awx ~= nil
  end,
  advance = step.public(advance),
  cancel = step.public(cancel),
  diagnose = step.public(function(rt, attempt)
    return require("engines.awx.diagnose")(rt, attempt)
  end),
  finalize = function(rt, attempt)
    local anchor = anchor_of(rt, attempt)
    return step.failure_of(anchor.remove, anchor)
  end,
  is_active = is_active,
  keeps_state = true,
  objects = step.public(objects),
}
