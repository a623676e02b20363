-- The Deployment controller. A reconcile names the state, takes that state's step, writes status, and repeats while
-- the state changes. So what one step has found is in status before the next one acts.
--
--   Pending     waits at the gates, then has an engine create a run that is held and does no work yet
--   Running     status names the run, so the engine resumes it and reports on it
--   Stopping    status has the cause of a cancel or a timeout, and the last logs, so the engine stops the run
--   Succeeded   creates the children, checks for drift, and waits for a reason to run again
--   Failed      does the same, but creates no children
--   Inherited   the operator that this one replaces (takeover.lua) left it Running, and its run has yet to be found
--   Deleting    takes the place of any other state once the Deployment is deleted
--
-- An attempt starts exactly once: only a run that status names is resumed, and a status write fails if the Deployment
-- has changed since it was read. Every step can be repeated, so a crash between any two writes does no harm.
--
-- Read on in gates.lua, attempt.lua, attempts.lua and status.lua.
local EngineCaller = require("reconcile.deployment.attempt")
local KIND = require("lib.deployment_kind")
local attempts = require("reconcile.deployment.attempts")
local backup = require("reconcile.deployment.backup")
local banner = require("reconcile.deployment.banner")
local children = require("reconcile.deployment.children")
local cycles = require("reconcile.deployment.cycles")
local dependencies = require("reconcile.deployment.dependencies")
local duration = require("lib.duration")
local engines = require("engines")
local failures = require("lib.failures")
local finalizer = require("reconcile.deployment.finalizer")
local gates = require("reconcile.deployment.gates")
local hooks = require("services.hooks")
local notifications = require("reconcile.deployment.notifications")
local operators = require("services.olm.operators")
local phases = require("lib.phases")
local resync = require("reconcile.deployment.resync")
local run_access = require("services.run_access")
local settings = require("services.settings")
local status = require("reconcile.deployment.status")
local step = require("lib.step")
local tables = require("lib.tables")
local takeover = require("reconcile.deployment.takeover")
local updates = require("reconcile.deployment.updates")

local check, fail, failure_of, need, try = step.check, step.fail, step.failure_of, step.need, step.try
local soonest = duration.soonest

---@param first Outcome
---@param second Outcome
---@return Outcome
local function both(first, second)
  return tables.merge(first, second, {
    after = soonest(first.after, second.after),
    conditions = tables.merge(first.conditions, second.conditions),
  })
end

---@param rt Runtime
---@param deployment Deployment
---@param attempt EngineCaller
---@return Outcome outcome with the next attempt, if one is asked for or an update has come
local function next_attempt(rt, deployment, attempt)
  local due = attempts.due(rt, deployment)
  return due and { next_attempt = due } or updates.poll(rt, deployment, attempt)
end

---Each step returns an outcome for status, or is ended by a wait or a fault.
---@type table<State, fun(rt: Runtime, deployment: Deployment, attempt: EngineCaller): Outcome>
local steps = {}

function steps.Pending(rt, deployment, attempt)
  local found = attempt:find_run() or takeover.lost_run(deployment) -- a crash or the Go operator may have left a run
  local stopping = attempts.reason_to_stop(rt, deployment)
  if found and not found.held then
    return found -- that run has started, so it is adopted, and then followed or stopped
  elseif stopping then
    return tables.merge(attempts.stopped(stopping), { engine = attempt.held_by })
  end
  return attempt:with_backoff(function()
    gates.pass_to_start(rt, attempt) -- a held run has done nothing, so it passes the gates again
    if found then
      return found
    end
    local engine = attempt:choose_engine()
    local still_installing = operators.install(rt, attempt) -- spec.operators
    return still_installing or attempt:create_run(engine)
  end)
end

function steps.Inherited(_, deployment, attempt)
  return attempt:find_run() or assert(takeover.lost_run(deployment))
end

function steps.Running(rt, deployment, attempt)
  local stopping = attempts.reason_to_stop(rt, deployment)
  if not stopping then
    local outcome = attempt:advance()
    -- A run that only waits may wait for ever, so a newer attempt takes its place.
    local newer = outcome.idle and not deployment.metadata.deletionTimestamp and next_attempt(rt, deployment, attempt)
    if newer and newer.next_attempt then
      local message = "A newer attempt has taken its place. " .. (outcome.message or "")
      return { phase = "Failed", category = "Superseded", message = message, next_attempt = newer.next_attempt }
    end
    return both(outcome, newer or {})
  end
  attempt.stopping = attempt:can_cancel() and stopping or nil -- with this set, `advance` resumes no held run
  local outcome, failure = hooks.guard(rt, attempt.advance, attempt) -- a fault here delays no stop
  if outcome and outcome.phase ~= "Running" then
    return outcome -- it has ended by itself
  elseif not attempt.stopping then
    local message = ("%s But the engine %s cannot stop a run, so it goes on."):format(stopping.message, attempt.engine)
    return { phase = "Running", reason = "Blocked", message = message, failure = failure }
  end
  -- Stopping a run deletes its pods, so their logs go into status first.
  local logs, cause = attempt:last_logs(attempts.stopped(stopping))
  local message = "Stopping the run. " .. cause
  stopping = tables.merge(stopping, { message = cause })
  return { phase = "Running", reason = "Stopping", message = message, stopping = stopping, diagnostics = logs }
end

function steps.Stopping(_, deployment, attempt)
  local ended = attempt:cancel() or {}
  if ended.phase == "Succeeded" or ended.category == "RunLost" then
    return attempt:advance() -- the run ended before the cancel reached it, so its own outcome counts
  end
  return attempts.stopped(deployment.status.stopping, deployment.status.diagnostics)
end

---Clears up after the attempt that has ended. Then it starts the next if there is a reason, or else checks for drift.
function steps.Failed(rt, deployment, attempt)
  local tidy_failure = failure_of(attempt.tidy, attempt)
  if tidy_failure and tidy_failure.kind ~= "Waiting" then
    return { failure = tidy_failure } -- the next attempt must not start on top of what is left
  end
  local outcome = both({ failure = tidy_failure }, next_attempt(rt, deployment, attempt))
  return outcome.next_attempt and outcome or both(outcome, attempt:check_drift())
end

---Does the same, and sees to the children while no attempt follows.
function steps.Succeeded(rt, deployment, attempt)
  local outcome = steps.Failed(rt, deployment, attempt)
  return outcome.next_attempt and outcome or both(outcome, children.follow(rt, deployment))
end

function steps.Deleting(rt, deployment, attempt)
  if not finalizer.orphan_if_uninstalling(rt, deployment) then
    if not status.is_being_removed(deployment) then -- a removal that has begun is not stopped halfway
      gates.pass_to_remove(rt, attempt)
    end
    attempt.is_removing = true
    if not finalizer.is_orphaning(deployment) then -- kubectl delete --cascade=orphan
      attempt:cancel_for_deletion()
      children.delete(rt, deployment)
    end
    attempt:finalize()
  end
  banner.remove(rt, deployment.metadata, { live = true })
  finalizer.remove(rt, deployment) -- garbage collection then takes what the Deployment owns
  return { is_gone = true }
end

---@param attempt EngineCaller
---@param failure Failure what keeps it from starting
---@return Outcome
local function not_started(attempt, failure)
  local message = failure.message:gsub("^%l+ ", function(word) -- only a plain word gets a capital, not a file's name
    return word:sub(1, 1):upper() .. word:sub(2)
  end)
  local pending = { phase = "Pending", admission = tables.dig(failure, "admission"), failure = failure }
  if failure.kind == "Undecided" or (failure.kind == "InProgress" and attempt.status.retryingSince) then
    return { failure = failure } -- status stays as it is until `find_run`, or the retry, has an answer
  elseif failure.kind == "InProgress" then -- a fetch goes on in the background, and wakes the Deployment
    local words = "Fetching credentials and the release."
    return tables.merge(pending, { reason = "Fetching", message = words, is_brief = true })
  elseif failure.kind == "PolicyError" then -- it is not the Deployment's fault, so there is no deadline
    return tables.merge(
      pending,
      { reason = "PolicyError", message = "Held by an error in policy: " .. failure.message }
    )
  elseif failure.kind == "Waiting" then
    return tables.merge(pending, { reason = failure.reason or "Waiting", message = message })
  elseif failure.retryable and not failure.exhausted then
    return tables.merge(pending, { reason = "Retrying", retrying = true, message = "Will retry: " .. failure.message })
  end
  return {
    phase = "Failed",
    category = engines.category(failure.category),
    reason = failure.kind,
    message = failure.exhausted and ("Gave up after %g s: %s"):format(attempt.settings.retryPeriod, failure.message)
      or message,
    hint = failure.hint or failures.FIX_AND_RERUN,
    diagnostics = tables.dig(failure, "diagnostics"),
    engine = attempt.held_by,
  }
end

---Takes one step. This is the one place where a wait or a fault becomes status. Only in Pending can one fail the
---Deployment. In every other case the step is tried again.
---@param rt Runtime
---@param state State
---@param deployment Deployment
---@param attempt EngineCaller
---@return Outcome
local function take_step(rt, state, deployment, attempt)
  local outcome, failure = hooks.guard(rt, steps[state], rt, deployment, attempt)
  if not failure then
    return assert(outcome)
  elseif state == "Pending" then
    return not_started(attempt, failure)
  end
  outcome = {}
  if state == "Running" and (failure.kind == "PolicyError" or not failure.retryable) then
    outcome = { phase = "Running", reason = "Blocked", message = "Will retry: " .. failure.message }
  elseif state == "Stopping" then
    outcome = { phase = "Running", reason = "Blocked", message = "Cannot stop the run yet: " .. failure.message }
  elseif state == "Deleting" and failure.kind ~= "Conflict" and failure.kind ~= "InProgress" then
    if not attempt.is_removing and phases.of(deployment.status) == "Running" then -- while a gate holds the deletion, the run goes on
      outcome = take_step(rt, status.state_of_attempt(deployment), deployment, attempt)
    end
    local reason = failure.reason or ({ Waiting = "Waiting", PolicyError = "PolicyError" })[failure.kind] or "Retrying"
    local is_under_way = (attempt.is_removing or status.is_being_removed(deployment)) and reason ~= "Forbidden"
    outcome.removing = { status = is_under_way and "True" or "False", reason = reason, message = failure.message }
  end
  outcome.failure = failure
  return outcome
end

---@param rt Runtime
---@param versions Deployment[] as it was read; each version that is written is added
---@param new_attempt fun(deployment: Deployment): EngineCaller
---@return Outcome last
local function take_steps(rt, versions, new_attempt)
  local deployment = versions[#versions]
  local state, attempt = status.state(deployment), new_attempt(deployment)
  local outcome = take_step(rt, state, deployment, attempt)
  outcome.resync_pool = attempt.resync_pool
  if outcome.is_gone then
    return outcome
  elseif outcome.phase and outcome.phase ~= "Pending" then
    outcome.warnings = attempt:presentable_warnings()
  end
  if state ~= "Deleting" and (outcome.phase == "Failed" or outcome.phase == "Succeeded") then
    attempt:discard_oldest_run()
    if outcome.phase == "Succeeded" then
      outcome.chain = children.known_at_once(rt, deployment)
    else
      outcome.next_attempt = outcome.next_attempt or attempts.after_failure(rt, deployment, attempt, outcome.category)
    end
  end
  versions[#versions + 1] = status.write(rt, deployment, outcome)
  if outcome.failure or status.state(versions[#versions]) == state then
    return outcome
  end
  return take_steps(rt, versions, new_attempt)
end

---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@param pool? string
---@return number? seconds until it is reconciled even if nothing changes
local function due_after(rt, deployment, current, pool)
  if phases.is_finished(phases.of(deployment.status)) and not deployment.metadata.deletionTimestamp then
    resync.leave(rt, deployment.metadata)
    return banner.expires_in(rt, deployment, current)
  end
  local deadline = tables.dig(deployment, "status", "deadline")
  local time_left = deadline and rt.time.parse(deadline) - rt.time.now() or 0
  return soonest(time_left > 0 and time_left or nil, resync.join(rt, deployment.metadata, pool))
end

---@param rt Runtime
---@param deployment Deployment
---@return Requeue?
local function reconcile(rt, deployment)
  local current, had_finalizer = need(settings.read(rt)), finalizer.is_on(deployment)
  ---@param version Deployment
  ---@return EngineCaller
  local function new_attempt(version)
    return EngineCaller.new(rt, version, current, takeover.may_have_run(version, had_finalizer))
  end

  if not deployment.metadata.deletionTimestamp then
    local restored
    deployment, restored = backup.restore(rt, finalizer.add(rt, deployment), new_attempt)
    deployment = restored and status.write(rt, deployment, restored) or deployment
  elseif not had_finalizer then
    return resync.leave(rt, deployment.metadata)
  end

  local versions = { deployment }
  local outcome, write_failure = try(take_steps, rt, versions, new_attempt)
  outcome = outcome or { failure = write_failure }
  if outcome.is_gone then
    return resync.leave(rt, deployment.metadata)
  end
  local failure = outcome.failure
  local is_stale = failure and (failure.kind == "Conflict" or failure.kind == "NotFound")
  local banner_failure = not is_stale and failure_of(banner.show, rt, versions[#versions], current) or nil
  local notify_after
  deployment, notify_after = notifications.send(rt, versions) -- after the writes, which a slow hook must not delay
  -- A wait, or a retry that status reports, is only requeued. Any other failure is logged and backs off.
  local is_reported = failure and (failure.kind == "Waiting" or (failure.after and outcome.retrying))
  if failure and not is_reported then
    fail(is_stale and tables.merge(failure, { kind = "Conflict", retryable = true }) or failure)
  end
  check(banner_failure)

  local attempt = new_attempt(deployment)
  local olm_poll = operators.tend(rt, attempt)
  if attempt.warnings[1] then
    status.write(rt, deployment, { warnings = attempt:presentable_warnings() })
  end
  local due = due_after(rt, deployment, current, outcome.resync_pool)
  return { after = soonest(outcome.after, failure and failure.after, notify_after, olm_poll, due) }
end

---@type Controller
return {
  name = "deployment",
  watch = dependencies.watch,
  watches = tables.concat(
    settings.watches,
    { tables.merge(KIND, { wake = "owner" }), cycles.watch },
    engines.watches(),
    banner.watches,
    run_access.watches()
  ),
  reconcile = step.public(reconcile),
  gone = step.public(function(rt, key) -- it may have gone without its finalizer
    resync.leave(rt, key)
    banner.remove(rt, key)
  end),
}
