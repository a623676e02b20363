-- One reconcile of one component of the bootstrap. It collects writes and failures, and reports them at the end.
local failures = require("lib.failures")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

---@class Sync
---@field rt Runtime
---@field settings Settings
---@field component string
---@field applied string[] titles
---@field deleted string[] titles
---@field failures Failure[]
---@field after? number seconds until the next poll
local Sync = {}
Sync.__index = Sync

---@type Watch
Sync.NAMESPACES = { apiVersion = "v1", kind = "Namespace", keep = {} }

local READY = {
  name = "itz_deployer_bootstrap_ready",
  help = "0 while a part of the bootstrap waits or fails, and 1 when it is in place or off.",
}
local POLL = 60
local MEMO_SECONDS = 24 * 3600
local MOST_NAMED = 5
local RACES = tables.set("InProgress Conflict") -- these say nothing of the component's state

---Records a failure, and lets the reconcile go on.
---@param failure Failure?
function Sync:report(failure)
  self.failures[#self.failures + 1] = failure
end

---Runs a step whose failure must not hold up the rest.
---@generic T
---@param call fun(sync: Sync, ...): T
---@param ... any
---@return T? result nil if it failed
function Sync:try(call, ...)
  local result, failure = step.try(call, self, ...)
  self:report(failure)
  return result
end

---Ends the step if there is a problem with the settings. It is not retried, since the edit that fixes it wakes us.
---@param problem string?
function Sync:check_settings(problem)
  step.check(problem and tables.merge(settings.fault(self.rt, problem), { retryable = false }))
end

---The `wake` of a component that reconciles Namespaces. A cluster-scoped object counts as in the operator's own.
---@param rt Runtime
---@param object Object
---@return ObjectKey[]
function Sync.wake_namespace(rt, object)
  return { { name = object.metadata.namespace or rt.namespace } }
end

---Several failures as one, which waits only if they all do and is transient if any is.
---@param list Failure[]
---@return Failure?
local function combine(list)
  local combined, messages = { kind = "Waiting", retryable = false }, {}
  for _, failure in ipairs(list) do
    if RACES[failure.kind] then
      return failure
    end
    messages[#messages + 1] = messages[#messages] ~= failure.message and failure.message or nil
    combined.kind = combined.kind == "Waiting" and failure.kind or combined.kind
    combined.retryable = combined.retryable or failure.retryable == true
    combined.after = combined.after or failure.after
  end
  combined.message = table.concat(messages, "; ", 1, math.min(#messages, MOST_NAMED))
    .. (#messages > MOST_NAMED and ("; and %d more"):format(#messages - MOST_NAMED) or "")
  return list[1] and combined
end

---Sets the gauge, which is 0 while any of the component's objects has a problem.
---@param rt Runtime
---@param component string
---@param name string of the reconciled object
---@param problem string?
---@return boolean is_news
local function set_state(rt, component, name, problem)
  local key = "bootstrap problems of " .. component
  local problems = rt.memo.get(key) or {}
  local is_news = problems[name] ~= problem
  problems[name] = problem
  rt.memo.set(key, problems, MEMO_SECONDS)
  rt.metrics.set(READY, next(problems) and 0 or 1, { part = component })
  return is_news
end

---The one place where a wait or a fault becomes the component's state.
---@param sync Sync
---@param subject Object the reconciled object, which gets the Events
---@return Requeue
local function conclude(sync, subject)
  local rt, component, failure = sync.rt, sync.component, combine(sync.failures)
  for _, verb in ipairs({ "Applied", "Deleted" }) do
    local titles = sync[verb:lower()]
    if titles[1] then
      local message = ("%s: %s %s"):format(component, verb:lower(), text.listing(titles, MOST_NAMED))
      rt.kube.event(subject, { reason = "Bootstrap" .. verb, message = message })
    end
  end
  step.check(failure and RACES[failure.kind] and failure)
  if set_state(rt, component, subject.metadata.name, failure and failure.message) then
    local state = failure and (failure.kind == "Waiting" and "Waiting" or "Failed") or "Ready"
    local message = ("%s: %s"):format(component, failure and failure.message or "all is in place")
    rt.kube.event(subject, { reason = "Bootstrap" .. state, message = message, warning = state == "Failed" })
    rt.log[state == "Failed" and "warn" or "info"](message)
  end
  step.check(failure and failure.retryable and failure or nil)
  return { after = failure and math.min(failure.after or POLL, sync.after or math.huge) or sync.after }
end

---An `rt` that deletes nothing, for while the ConfigMap of settings is absent. It may only be in the middle of a
---replacement, and runs still need the accounts and tokens that it gave them.
---@param rt Runtime
---@return Runtime
local function without_deletion(rt)
  local function refuse()
    return nil, failures.waiting(("nothing is deleted while ConfigMap %s is absent"):format(settings.watch.name), POLL)
  end
  return tables.merge(rt, { kube = tables.merge(rt.kube, { delete = refuse }) })
end

---@class BootstrapComponent
---@field name string
---@field cluster_wide? boolean
---@field watch Watch the settings if the component exists once, or else the Namespaces
---@field watches Watch[]
---@field sync fun(sync: Sync, name: string) gets the name of the reconciled object

---@param component BootstrapComponent
---@return Controller
function Sync.controller(component)
  return {
    name = component.name,
    cluster_wide = component.cluster_wide,
    watch = component.watch,
    watches = tables.concat(component.watches, { settings.defaults_watch }),
    reconcile = step.public(function(rt, subject)
      local current = step.need(settings.read(rt))
      if not current.version or subject.metadata.deletionTimestamp then
        set_state(rt, component.name, subject.metadata.name, nil)
        return nil
      end
      local sync = setmetatable({
        rt = current.has_own and rt or without_deletion(rt),
        settings = current,
        component = component.name,
        applied = {},
        deleted = {},
        failures = {},
      }, Sync)
      sync:try(component.sync, subject.metadata.name)
      return conclude(sync, subject)
    end),
    gone = function(rt, ref)
      set_state(rt, component.name, ref.name, nil)
    end,
  }
end

return Sync
