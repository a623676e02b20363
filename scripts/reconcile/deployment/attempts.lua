-- What stops an attempt, what starts the next, and what status remembers of the earlier ones.
--
-- A cancel or the deadline stops one. A retry, a rollback, an upgrade, a rerun, an edit under rerunOnChange or an
-- update (updates.lua) starts one, and nothing else does. A retry is the next attempt from the moment of the failure:
-- it is Pending while it waits.
local conditions = require("lib.conditions")
local intent = require("lib.intent")
local names = require("lib.names")
local phases = require("lib.phases")
local rollback = require("reconcile.deployment.rollback")
local tables = require("lib.tables")
local text = require("lib.text")

local attempts = {}

---@alias Request "rerun"|"cancel"|"rollback"

---@class NextAttempt
---@field trigger "Retry"|"Rerun"|"Upgrade"|"SpecChanged"|"Rollback"|"Update"
---@field message string
---@field delay? number seconds
---@field rollback? Rollback
---@field update? Update

---Any new value of one of these annotations is a request.
---@type table<Request, string>
attempts.REQUESTS =
  { rerun = "techzone.ibm.com/rerun", cancel = "techzone.ibm.com/cancel", rollback = "techzone.ibm.com/rollback" }

-- A denial, a cancel or a bad file would only happen again, and nobody knows how far a lost run got.
local NEVER_RETRIED = tables.set("PolicyDenied Cancelled ConfigError RunLost")
local FIRST_DELAY, LONGEST_DELAY = 5, 300
local KEPT_ATTEMPTS, KEPT_REQUESTS, LONGEST_REQUEST = 10, 16, 63

local HINT_BY_CATEGORY = {
  Cancelled = "To run it again: kubectl deployer rerun NAME.",
  Timeout = "Fix what held it up, or raise spec.timeout if it was only slow.",
}

---@param rt Runtime
---@param deployment Deployment
---@param request Request
---@return string?
local function value_of(rt, deployment, request)
  local value = text.given(tables.dig(deployment, "metadata", "annotations", attempts.REQUESTS[request]))
  return value and (#value <= LONGEST_REQUEST and value or "sha256:" .. names.digest(rt, value))
end

---Whether the annotation has a value that status does not list as handled. The value at creation asks for nothing.
---@param rt Runtime
---@param deployment Deployment
---@param request Request
---@return boolean
function attempts.is_requested(rt, deployment, request)
  local value, status = value_of(rt, deployment, request), deployment.status or {}
  return value ~= nil
    and status.specDigest ~= nil
    and not tables.index_of(tables.dig(status, "handled", request), value)
end

---Remembers the annotation's value, so a GitOps tool that puts it back asks for nothing.
---@param rt Runtime
---@param status DeploymentStatus edited in place
---@param deployment Deployment
---@param request Request
function attempts.mark_handled(rt, status, deployment, request)
  local value, handled = value_of(rt, deployment, request), tables.dig(status, "handled", request) or {}
  if value and not tables.index_of(handled, value) then
    handled[#handled + 1] = value
    if #handled > KEPT_REQUESTS then
      table.remove(handled, 2) -- the oldest stays, since a GitOps tool may put the value at creation back
    end
    status.handled = tables.merge(status.handled, { [request] = handled })
  end
end

---The deadline is set when the run starts, so only a cancel stops an attempt that is Pending.
---@param rt Runtime
---@param deployment Deployment
---@return Stopping?
function attempts.reason_to_stop(rt, deployment)
  local deadline, ready = tables.dig(deployment, "status", "deadline"), conditions.find(deployment, "Ready") or {}
  local blocker = ready.reason == "Stuck" and " " .. ready.message or "" -- a stuck run has no log that would say why
  if attempts.is_requested(rt, deployment, "cancel") then
    return { category = "Cancelled", message = "Cancelled, as asked." .. blocker }
  elseif deadline and rt.time.now() >= rt.time.parse(deadline) then
    local allowed = rt.time.parse(deadline) - rt.time.parse(deployment.status.startedAt)
    return { category = "Timeout", message = ("Timed out after %d s.%s"):format(allowed, blocker) }
  end
end

---@param stopping Stopping
---@param diagnostics? Diagnostic[]
---@return Outcome
function attempts.stopped(stopping, diagnostics)
  return {
    phase = "Failed",
    category = stopping.category,
    reason = stopping.category,
    message = stopping.message,
    hint = HINT_BY_CATEGORY[stopping.category],
    diagnostics = diagnostics,
  }
end

---@param rt Runtime
---@param deployment Deployment
---@return boolean
local function wants_rollback(rt, deployment)
  return attempts.is_requested(rt, deployment, "rollback") and rollback.target(deployment.status) ~= nil
end

---The attempt that the spec or an annotation asks for. Several reasons at once still start only one. After a rollback,
---the spec asks for nothing until it changes.
---@param rt Runtime
---@param deployment Deployment
---@return NextAttempt?
function attempts.asked_for(rt, deployment)
  local spec, status = deployment.spec or {}, deployment.status
  local may_follow_spec = not (intent.is_rolled_back(rt, spec, status) or intent.refusal(spec, status))
  if wants_rollback(rt, deployment) then
    return rollback.attempt(rt, deployment, "as asked")
  elseif may_follow_spec and intent.is_upgrade(spec, status) then
    local message = ("Upgrading from %s to %s."):format(status.release, intent.release(spec, status))
    return { trigger = "Upgrade", message = message }
  elseif attempts.is_requested(rt, deployment, "rerun") then
    return { trigger = "Rerun", message = "Running again, as asked." }
  elseif may_follow_spec and spec.rerunOnChange and intent.has_changed(rt, spec, status) then
    return { trigger = "SpecChanged", message = "Running again, because the spec has changed." }
  end
end

---What follows a failure by itself: a retry while there are some left, and then a rollback. An attempt that could not
---start gets no retry. A cancel or a rollback that has been requested comes before both.
---@param rt Runtime
---@param deployment Deployment from before the failure
---@param attempt Attempt
---@param category? FailureCategory with which it has just failed
---@return NextAttempt?
function attempts.after_failure(rt, deployment, attempt, category)
  local status = deployment.status or {}
  local used, allowed = status.retries or 0, attempt.spec.retries or attempt.settings.defaultRetries
  local has_started = status.phase == "Running" or category == "OperatorInstallFailed"
  if attempts.is_requested(rt, deployment, "cancel") or wants_rollback(rt, deployment) then
    return nil
  elseif used < allowed and has_started and not NEVER_RETRIED[category] then
    local delay = math.min(FIRST_DELAY * 2 ^ used, LONGEST_DELAY)
    local message = ("Retry %d of %d starts after %d s."):format(used + 1, allowed, delay)
    return { trigger = "Retry", delay = delay, message = message, rollback = status.rollback }
  elseif rollback.follows_failure(attempt.spec, status, category) and not attempts.asked_for(rt, deployment) then
    return rollback.attempt(rt, deployment, ("because attempt %d failed"):format(attempt.number))
  end
end

---The attempt that is asked for, unless spec.suspend holds it back.
---@param rt Runtime
---@param deployment Deployment
---@return NextAttempt?
function attempts.due(rt, deployment)
  return not tables.dig(deployment, "spec", "suspend") and attempts.asked_for(rt, deployment) or nil
end

---Whether a finished status is the last word, which it is not while the operator has yet to see an edit or a request.
---@param rt Runtime
---@param deployment Deployment
---@return boolean
function attempts.have_ended(rt, deployment)
  local status = deployment.status or {}
  return phases.is_finished(phases.of(status))
    and (status.observedGeneration or math.huge) >= deployment.metadata.generation
    and not attempts.due(rt, deployment)
end

---Adds the finished attempt that status shows to its history, unless it is there.
---@param status DeploymentStatus edited in place
function attempts.remember(status)
  local entries, number = status.history or {}, status.attempt or 1
  if not tables.find(entries, "attempt", number) then
    entries[#entries + 1] = {
      attempt = number,
      trigger = status.trigger,
      release = status.release,
      commit = status.commit,
      outcome = status.phase,
      failureCategory = status.failureCategory,
      message = status.failureCategory and status.message and text.head(status.message, 256),
      engine = status.engine,
      run = status.run,
      startedAt = status.startedAt,
      completedAt = status.completedAt,
    }
  end
  status.history = table.move(entries, math.max(#entries - KEPT_ATTEMPTS + 1, 1), #entries, 1, {})
end

---@param status DeploymentStatus
---@return HistoryEntry? oldest if the history is full
function attempts.next_to_be_forgotten(status)
  return #(status.history or {}) >= KEPT_ATTEMPTS and status.history[1] or nil
end

---The last release that succeeded. The history outranks status.installedRelease, where release 0.1.0 stored the last
---one that ran, even if it failed.
---@param status DeploymentStatus
---@return string?
function attempts.installed_release(status)
  if status.phase == "Succeeded" then
    return status.release
  end
  local entries = status.history or {}
  for index = #entries, 1, -1 do
    if entries[index].outcome == "Succeeded" then
      return entries[index].release
    end
  end
  local is_complete = (tables.dig(entries, 1, "attempt") or status.attempt or 1) == 1
  return not is_complete and status.installedRelease or nil
end

return attempts
