-- What starts another attempt: a retry, a rerun, an upgrade, or an edit under rerunOnChange. Nothing else does.
local intent = require("reconcile.deployment.intent")
local phases = require("lib.phases")
local requests = require("reconcile.deployment.requests")
local tables = require("lib.tables")

---@class NextAttempt
---@field trigger "Retry"|"Rerun"|"Upgrade"|"SpecChanged"
---@field message string
---@field delay? number seconds

local again = {}

-- A denial, a cancellation or a bad file would only happen again, and nobody knows how far a lost run got.
local NEVER_RETRIED = tables.set("PolicyDenied Cancelled ConfigError RunLost")
local FIRST_DELAY, LONGEST_DELAY = 5, 300

---@param rt Runtime
---@param attempt Attempt one whose run has just failed
---@param category FailureCategory?
---@return NextAttempt?
function again.after_failure(rt, attempt, category)
  local used, allowed = attempt.deployment.status.retries or 0, attempt.spec.retries or attempt.settings.defaultRetries
  if used >= allowed or NEVER_RETRIED[category] or requests.is_open(rt, attempt.deployment, "cancel") then
    return nil
  end
  local delay = math.min(FIRST_DELAY * 2 ^ used, LONGEST_DELAY)
  local message = ("Retry %d of %d starts after %d s."):format(used + 1, allowed, delay)
  return { trigger = "Retry", delay = delay, message = message }
end

---One attempt answers all that is asked at one time.
---@param rt Runtime
---@param deployment Deployment a finished one
---@return NextAttempt?
function again.asked(rt, deployment)
  local spec, status = deployment.spec or {}, deployment.status
  if intent.is_upgrade(spec, status) then
    return { trigger = "Upgrade", message = ("Upgrading from %s to %s."):format(status.release, spec.release) }
  elseif requests.is_open(rt, deployment, "rerun") then
    return { trigger = "Rerun", message = "Running again, as asked." }
  elseif spec.rerunOnChange and intent.has_changed(rt, spec, status) and not intent.refusal(spec, status) then
    return { trigger = "SpecChanged", message = "Running again, because the spec has changed." }
  end
end

---@param rt Runtime
---@param deployment Deployment a finished one
---@return NextAttempt?
function again.after_end(rt, deployment)
  return not tables.dig(deployment, "spec", "suspend") and again.asked(rt, deployment) or nil
end

---The condition Deferred: work that has been asked for, and cannot begin yet.
---@param rt Runtime
---@param deployment Deployment
---@return Condition?
function again.deferred(rt, deployment)
  local status = deployment.status
  if status.phase == "Running" and requests.is_open(rt, deployment, "rerun") then
    return { status = "True", reason = "RerunWaits", message = "A rerun waits for this attempt to end." }
  elseif not (tables.dig(deployment, "spec", "suspend") and phases.is_finished(phases.of(status))) then
    return nil
  end
  local is_unchained = status.phase == "Succeeded" and status.chainedAttempt ~= (status.attempt or 1)
  local held = again.asked(rt, deployment) and "the next attempt" or is_unchained and "any child"
  return held and { status = "True", reason = "Suspended", message = ("spec.suspend holds back %s."):format(held) }
    or nil
end

return again
