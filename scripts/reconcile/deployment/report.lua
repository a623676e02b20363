-- Tells of each change of status in Events, log lines and metrics, so that `kubectl describe` has the whole story.
local conditions = require("lib.conditions")
local metrics = require("reconcile.deployment.metrics")
local tables = require("lib.tables")

local report = {}

local TROUBLES = tables.set(
  "BadSettings Blocked DependencyCycle DependencyFailed DependencyOutdated EngineMissing PolicyError Retrying Stuck"
)
local ORDERLY_WAITS = tables.set("Dependants Parent PolicyWait")

---@param rt Runtime
---@param deployment Deployment
---@param reason string
---@param message string
---@param warning? boolean
local function tell(rt, deployment, reason, message, warning)
  rt.log[warning and "warn" or "info"](message, { phase = deployment.status.phase, reason = reason })
  rt.kube.event(deployment, { reason = reason, message = message, warning = warning })
end

---@param rt Runtime
---@param before Deployment
---@param after Deployment
local function tell_of_phase(rt, before, after)
  local old, new = before.status or {}, after.status
  local was, is = conditions.find(before, "Progressing") or {}, assert(conditions.find(after, "Progressing"))
  -- A run that moves from task to task would use up the Events that an object is allowed.
  local is_news = new.phase ~= old.phase
    or is.reason ~= was.reason
    or (new.message ~= old.message and is.reason ~= "Started")
  if is_news and not (is.reason == "Retry" and was.reason == "Retry") then
    tell(rt, after, is.reason, new.message, new.phase == "Failed" or TROUBLES[is.reason])
  end
end

---@param rt Runtime
---@param before Deployment
---@param after Deployment
local function tell_of_conditions(rt, before, after)
  for _, name in ipairs({ "PostDeployment", "Removing" }) do
    local was, is = conditions.find(before, name) or {}, conditions.find(after, name)
    if is and is.reason ~= was.reason then
      local is_trouble = is.status == "False" and not ORDERLY_WAITS[is.reason]
      tell(rt, after, name .. is.reason, is.message, is_trouble)
    end
  end
  for _, name in ipairs({ "Deferred", "Restored", "SpecChanged", "UpgradeRefused", "UpdateAvailable", "Drifted" }) do
    local was, is = conditions.find(before, name) or {}, conditions.find(after, name)
    if is and is.status ~= "False" and is.message ~= was.message then
      tell(rt, after, name, is.message, name == "UpgradeRefused" or name == "Drifted" or is.status == "Unknown")
    end
  end
end

---Each new warning becomes an Event. One that does not fit in status would look new at every poll, so it is sent only
---with a change of phase.
---@param rt Runtime
---@param before Deployment
---@param after Deployment
---@param outcome Outcome
local function tell_of_warnings(rt, before, after, outcome)
  local old = before.status or {}
  for _, warning in ipairs(outcome.warnings or {}) do
    local is_kept = tables.find(after.status.warnings, "message", warning.message)
    if (is_kept or outcome.phase ~= old.phase) and not tables.find(old.warnings, "message", warning.message) then
      rt.kube.event(after, { reason = warning.reason, message = warning.message, warning = true })
    end
  end
end

---@param rt Runtime
---@param before Deployment
---@param after Deployment as it was written
---@param outcome Outcome
function report.change(rt, before, after, outcome)
  local old, new = before.status or {}, after.status
  tell_of_warnings(rt, before, after, outcome)
  if outcome.phase == "Failed" and outcome.next_attempt then -- status goes straight on to the next attempt
    local entry = assert(new.history)[#new.history]
    tell(rt, after, entry.failureCategory, entry.message, entry.failureCategory ~= "Superseded")
  end
  if outcome.phase or outcome.next_attempt then
    tell_of_phase(rt, before, after)
  end
  if outcome.admission == "Admitted" then
    tell(rt, after, "Admitted", "It has a slot among the Deployments that may run at once.")
  end
  local took_cancel = not tables.equal(tables.dig(old, "handled", "cancel"), tables.dig(new, "handled", "cancel"))
  local has_struck = new.stopping or (new.failureCategory == "Cancelled" and old.failureCategory ~= "Cancelled")
  if took_cancel and old.specDigest and not has_struck then
    tell(rt, after, "NothingToCancel", "The attempt had ended before it was cancelled.")
  end
  local took_rollback = not tables.equal(tables.dig(old, "handled", "rollback"), tables.dig(new, "handled", "rollback"))
  if took_rollback and old.specDigest and not new.rollback then
    tell(rt, after, "NothingToRollBack", "No earlier attempt has succeeded.", true)
  end
  tell_of_conditions(rt, before, after)
  if outcome.phase or not outcome.restored then -- an outcome that comes back from a backup was counted before
    metrics.record(rt, before, after)
  end
end

return report
