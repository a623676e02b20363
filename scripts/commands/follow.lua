-- itz-deployer follow: shows a Deployment until it ends, then its children.
local KIND = require("lib.deployment_kind")
local Screen = require("commands.screen")
local attempts = require("reconcile.deployment.attempts")
local conditions = require("lib.conditions")
local phases = require("lib.phases")
local tables = require("lib.tables")

local POLL = 0.25 -- one object for one person, so asking is simpler than a watch and costs as little
local POLL_OFF_TERMINAL, EVENT_POLL = 0.5, 2
local OF_CONDITIONS = tables.set("Drifted UpgradeRefused") -- status has these for as long as they hold

---What lasts from one call to the next.
---@class Following
---@field queue string[] the Deployments that have yet to end
---@field screen Screen
---@field all_succeeded boolean
---@field events_due_at? number

---@param deployment Deployment one that has Succeeded
---@return boolean is_settled
---@return string? obstacle
local function chaining(deployment)
  local status, condition = deployment.status, conditions.find(deployment, "PostDeployment") or {}
  if status.chainedAttempt == (status.attempt or 1) or not status.specDigest or deployment.spec.suspend then
    return true
  end
  local is_blocked = condition.reason == "NotCreated" and condition.status == "False"
  return is_blocked, is_blocked and condition.message or nil
end

---The Warning Events of the current attempt, apart from those that repeat what status says. A user who may not list
---Events gets none.
---@param rt Runtime
---@param self Following
---@param deployment Deployment
local function show_events(rt, self, deployment)
  local status, selector = deployment.status or {}, "type=Warning,involvedObject.uid=" .. deployment.metadata.uid
  local earlier = tables.find(status.history, "attempt", (status.attempt or 1) - 1) or {}
  local query = { apiVersion = "v1", kind = "Event", namespace = rt.namespace, fieldSelector = selector }
  local news = {}
  for _, event in ipairs(rt.kube.list(query) or {}) do
    local is_phase = event.reason == earlier.failureCategory
      or OF_CONDITIONS[event.reason]
      or tables.find(status.conditions, "message", event.message)
    local is_current = (tables.dig(event, "lastTimestamp") or "") >= (earlier.completedAt or "")
    news[#news + 1] = event.message and is_current and not is_phase and event or nil
  end
  self.screen:warnings(deployment, news)
  self.events_due_at = rt.time.now() + EVENT_POLL
end

---@param rt Runtime
---@param self Following
---@return boolean is_over for the first in the queue
local function poll(rt, self)
  local screen = self.screen
  local deployment, failure = rt.kube.get(tables.merge(KIND, { namespace = rt.namespace, name = self.queue[1] }))
  ---@cast deployment Deployment?
  if not deployment then
    assert(failure)
    local is_transient = failure.retryable and screen.has_shown and failure.kind ~= "NoSuchKind"
    screen:trouble(failure.message)
    self.all_succeeded = self.all_succeeded and is_transient or false
    return not is_transient
  elseif not attempts.have_ended(rt, deployment) then
    if rt.time.now() >= (self.events_due_at or 0) and not phases.is_finished(phases.of(deployment.status)) then
      show_events(rt, self, deployment)
    end
    screen:progress(deployment)
    return false
  end
  local is_settled, obstacle = true, nil
  if deployment.status.phase == "Succeeded" then
    is_settled, obstacle = chaining(deployment)
    self.queue = tables.concat(self.queue, is_settled and not obstacle and deployment.status.children or nil)
  end
  if is_settled then
    local undone = { obstacle }
    for _, condition in ipairs({ "UpgradeRefused", "SpecChanged", "Deferred" }) do
      undone[#undone + 1] = tables.dig(conditions.find(deployment, condition), "message")
    end
    local ready = conditions.find(deployment, "Ready") or {}
    undone[#undone + 1] = ready.reason == "RolledBack" and ready.message or nil
    show_events(rt, self, deployment)
    screen:ending(deployment, undone)
    self.all_succeeded = self.all_succeeded and deployment.status.phase == "Succeeded" and not undone[1]
  end
  return is_settled
end

---@param rt Runtime
---@param console Console
---@return boolean|number result whether all have succeeded, or the seconds until the next call
return function(rt, console)
  local self = rt.memo.get("follow")
    or { queue = { console.argument }, screen = Screen.new(rt, console), all_succeeded = true }
  rt.memo.set("follow", self, 86400)
  while self.queue[1] and poll(rt, self) do
    table.remove(self.queue, 1)
  end
  if self.queue[1] then
    return console.columns and POLL or POLL_OFF_TERMINAL
  end
  return self.all_succeeded
end
