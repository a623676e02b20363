-- Turns each change of status into Events and log lines, so that `kubectl describe` tells the whole story.
local conditions = require("lib.conditions")
local tables = require("lib.tables")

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
  for _, name in ipairs({ "Deferred", "Restored", "SpecChanged", "UpgradeRefused" }) do
    local was, is = conditions.find(before, name) or {}, conditions.find(after, name)
    if is and is.message ~= was.message then
      tell(rt, after, name, is.message, name == "UpgradeRefused")
    end
  end
end

---One that status has no room for is told only with a change of phase, or it would be told at every poll.
---@param rt Runtime
---@param before Deployment
---@param after Deployment
---@param progress Progress
local function tell_of_warnings(rt, before, after, progress)
  local old = before.status or {}
  for _, warning in ipairs(progress.warnings or {}) do
    local is_kept = tables.find(after.status.warnings, "message", warning.message)
    if (is_kept or progress.phase ~= old.phase) and not tables.find(old.warnings, "message", warning.message) then
      rt.kube.event(after, { reason = warning.reason, message = warning.message, warning = true })
    end
  end
end

---@param rt Runtime
---@param before Deployment
---@param after Deployment as it was written
---@param progress Progress
return function(rt, before, after, progress)
  local old, new = before.status or {}, after.status
  tell_of_warnings(rt, before, after, progress)
  if progress.phase == "Failed" and progress.next_attempt then -- status goes straight on to the retry
    local entry = assert(new.history)[#new.history]
    tell(rt, after, entry.failureCategory, entry.message, true)
  end
  if progress.phase or progress.next_attempt then
    tell_of_phase(rt, before, after)
  end
  if progress.admission == "Admitted" then
    tell(rt, after, "Admitted", "It has a place among the Deployments that may run at once.")
  end
  local took_cancel = not tables.equal(tables.dig(old, "handled", "cancel"), tables.dig(new, "handled", "cancel"))
  local has_struck = new.stopping or (new.failureCategory == "Cancelled" and old.failureCategory ~= "Cancelled")
  if took_cancel and old.specDigest and not has_struck then
    tell(rt, after, "NothingToCancel", "The attempt had ended before it was cancelled.")
  end
  tell_of_conditions(rt, before, after)
end
