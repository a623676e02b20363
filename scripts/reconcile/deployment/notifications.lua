-- Tells the site's `notify` of each change of phase. One that it fails to take is kept in status, so that it
-- is tried again after a restart too, for an hour. A call that succeeds at once costs no write.
-- A transient failure holds back the later ones, to keep their order. Any other must not, or it could hide a Failed.
local duration = require("lib.duration")
local hooks = require("services.hooks")
local phases = require("lib.phases")
local status = require("reconcile.deployment.status")
local step = require("lib.step")
local tables = require("lib.tables")

local notifications = {}

local RETRY_PERIOD, MOST_KEPT, MOST_WRITES = 3600, 10, 3

---@param rt Runtime
---@param deployment Deployment
---@param notification Notification
---@param is_first_try boolean
---@return Failure? failure with `after`, unless it is sent or given up
local function send(rt, deployment, notification, is_first_try)
  local from, to, at = notification.from, notification.to, notification.at
  local as_then = tables.merge(deployment.status, { phase = to })
  as_then.message, as_then.failureCategory = notification.message, notification.failureCategory
  local key = ("notify %s %s %s %s"):format(deployment.metadata.uid, at, to, rt.policy.version)
  local _, failure = rt.backoff.retry(key, function()
    local problem = hooks.notify(rt, tables.merge(deployment, { status = as_then }), from, to)
    local kind = problem and problem.kind ~= "PolicyError" and problem.retryable and "Transient" or "Permanent"
    return not problem or nil, problem and { kind = kind, message = problem.message, retryable = true }
  end, { limit = RETRY_PERIOD, elapsed = math.max(duration.since(rt, at), 0) })
  if failure and (is_first_try or failure.exhausted) then
    local gave_up = failure.exhausted and ("Gave up on %s to %s after an hour: "):format(from, to) or ""
    rt.log.error("the notify hook failed", { error = gave_up .. failure.message })
    rt.kube.event(deployment, { reason = "NotifyFailed", message = gave_up .. failure.message, warning = true })
  end
  return failure and not failure.exhausted and failure or nil
end

---The changes are known only to this reconcile, so a Conflict is met by reading the Deployment again.
---@param rt Runtime
---@param deployment Deployment
---@param unsent Notification[]
---@return Deployment deployment as it is now
local function keep(rt, deployment, unsent)
  for _ = 2, MOST_WRITES do
    local written, failure = step.try(status.write, rt, deployment, { notifications = unsent })
    if not (failure and failure.kind == "Conflict") then
      return step.need(written, failure)
    end
    deployment = step.need(rt.kube.get(deployment)) --[[@as Deployment]]
  end
  return status.write(rt, deployment, { notifications = unsent })
end

---@param rt Runtime
---@param versions Deployment[] each that this reconcile has seen, in order
---@return Deployment deployment as it is now
---@return number? after seconds until the next try
function notifications.send(rt, versions)
  local latest = versions[#versions]
  local kept = tables.dig(latest, "status", "notifications") or {}
  local unsent, after, is_held = {}, nil, false
  ---@param deployment Deployment
  ---@param notification Notification
  ---@param is_first_try boolean
  local function offer(deployment, notification, is_first_try)
    local failure = not is_held and send(rt, deployment, notification, is_first_try)
    unsent[#unsent + 1] = (is_held or failure) and notification or nil
    if failure then
      after, is_held = math.min(failure.after, after or math.huge), failure.kind == "Transient"
    end
  end
  for _, notification in ipairs(kept) do
    offer(latest, notification, false)
  end
  for index = 2, hooks.can_notify and #versions or 0 do
    local from, new = phases.of(versions[index - 1].status), versions[index].status
    if from ~= phases.of(new) then
      local at = rt.time.format(rt.time.now())
      local change =
        { from = from, to = new.phase, at = at, message = new.message, failureCategory = new.failureCategory }
      offer(versions[index], change, true)
    end
  end
  while #unsent > MOST_KEPT do
    local oldest = table.remove(unsent, 1)
    local message = ("Gave up on %s to %s, since %d later changes wait too."):format(oldest.from, oldest.to, MOST_KEPT)
    rt.kube.event(latest, { reason = "NotifyFailed", message = message, warning = true })
  end
  return tables.equal(unsent, kept) and latest or keep(rt, latest, unsent), after
end

return notifications
