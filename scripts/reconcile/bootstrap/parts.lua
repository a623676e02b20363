-- Makes a controller of a part of the bootstrap. All report alike: one gauge, and an Event when the state changes.
local failures = require("lib.failures")
local settings = require("services.settings")
local tables = require("lib.tables")

local parts = {}

---@type Watch
parts.NAMESPACES = { apiVersion = "v1", kind = "Namespace", keep = {} }

local READY = {
  name = "itz_deployer_bootstrap_ready",
  help = "0 while a part of the bootstrap waits or fails, and 1 when it is in place or off.",
}
local LOOK_AGAIN = 60
local MOST_NAMED = 5

-- By part, then by the name of the object that is reconciled. A reload empties it, and reconciles everything.
---@type table<string, table<string, string>>
local troubles = {}

---@param rt Runtime
---@param part string
---@param name string
---@param message string?
---@return boolean changed
local function note(rt, part, name, message)
  troubles[part] = troubles[part] or {}
  local before = troubles[part][name]
  troubles[part][name] = message
  rt.metrics.set(READY, next(troubles[part]) and 0 or 1, { part = part })
  return before ~= message
end

---@param items string[]
---@param separator string
---@return string
local function some_of(items, separator)
  local shown = table.concat(items, separator, 1, math.min(#items, MOST_NAMED))
  return #items > MOST_NAMED and ("%s%sand %d more"):format(shown, separator, #items - MOST_NAMED) or shown
end

---@param rt Runtime
---@param subject Object
---@param part string
---@param failure Failure?
local function announce(rt, subject, part, failure)
  local warning = failure ~= nil and failure.kind ~= "Waiting"
  local reason = (warning and "BootstrapFailed") or (failure and "BootstrapWaiting") or "BootstrapReady"
  local message = ("%s: %s"):format(part, failure and failure.message or "all is in place")
  rt.kube.event(subject, { reason = reason, message = message, warning = warning })
  rt.log[warning and "warn" or "info"](message)
end

---What one reconcile of a part has done and met.
---@class Tally
---@field part string
---@field applied string[]
---@field deleted string[]
---@field failures Failure[]
---@field after? number seconds until the next look
local Tally = {}
Tally.__index = Tally

---@param failure Failure?
function Tally:fail(failure)
  self.failures[#self.failures + 1] = failure
end

---The failures as one, which is as urgent as the most urgent of them.
---@return Failure?
function Tally:failure()
  local joined, messages = { kind = "Waiting", retryable = false }, {}
  for index, failure in ipairs(self.failures) do
    if failure.kind == "InProgress" or failure.kind == "Conflict" then
      return failure
    end
    messages[index] = failure.message
    joined.kind = joined.kind == "Waiting" and failure.kind or joined.kind
    joined.retryable = joined.retryable or failure.retryable == true
    joined.after = joined.after or failure.after
  end
  joined.message = some_of(messages, "; ")
  return messages[1] and joined
end

---@param rt Runtime
---@param subject Object
---@param tally Tally
---@return Requeue? requeue
---@return Failure? failure
local function conclude(rt, subject, tally)
  for reason, titles in pairs({ Applied = tally.applied, Deleted = tally.deleted }) do
    if titles[1] then
      local message = ("%s: %s %s"):format(tally.part, reason:lower(), some_of(titles, ", "))
      rt.kube.event(subject, { reason = "Bootstrap" .. reason, message = message })
    end
  end
  local failure = tally:failure()
  if failure and (failure.kind == "InProgress" or failure.kind == "Conflict") then -- it says nothing of the state
    return nil, failure
  elseif note(rt, tally.part, subject.metadata.name, failure and failure.message) then
    announce(rt, subject, tally.part, failure)
  end
  if failure and failure.retryable then
    return nil, failure
  end
  return { after = failure and math.min(failure.after or LOOK_AGAIN, tally.after or math.huge) or tally.after }
end

---The settings may be between a deletion and a creation, and runs at work need what they gave.
---@param rt Runtime
---@return Runtime
local function without_deletion(rt)
  local function refuse()
    return nil,
      failures.waiting(("nothing is deleted while ConfigMap %s is absent"):format(settings.watch.name), LOOK_AGAIN)
  end
  return tables.merge(rt, { kube = tables.merge(rt.kube, { delete = refuse }) })
end

---@class BootstrapPart
---@field name string
---@field cluster_wide? boolean
---@field watch Watch the settings for a part that exists once, or the Namespaces
---@field watches Watch[]
---@field keep fun(rt: Runtime, current: Settings, tally: Tally, name: string) `name` is the watched object's

---@param part BootstrapPart
---@return Controller
function parts.controller(part)
  return {
    name = part.name,
    cluster_wide = part.cluster_wide,
    watch = part.watch,
    watches = tables.concat(part.watches, { settings.defaults_watch }),
    reconcile = function(rt, subject)
      local current, failure = settings.read(rt)
      if not current then
        return nil, failure
      elseif not current.version or subject.metadata.deletionTimestamp then
        note(rt, part.name, subject.metadata.name, nil)
        return nil
      end
      local tally = setmetatable({ part = part.name, applied = {}, deleted = {}, failures = {} }, Tally)
      part.keep(current.has_own and rt or without_deletion(rt), current, tally, subject.metadata.name)
      return conclude(rt, subject, tally)
    end,
    gone = function(rt, ref)
      note(rt, part.name, ref.name, nil)
    end,
  }
end

---Wakes a part that works by Namespace. What is cluster-scoped belongs to the operator's own.
---@param rt Runtime
---@param object Object
---@return ObjectKey[]
function parts.its_namespace(rt, object)
  return { { name = object.metadata.namespace or rt.namespace } }
end

---Only an edit mends it, and that wakes every part.
---@param rt Runtime
---@param problem string
---@return Failure
function parts.bad_settings(rt, problem)
  return tables.merge(settings.fault(rt, problem), { retryable = false })
end

---While a setting cannot be read, its default stands in. No part may grant or delete anything by that.
---@param rt Runtime
---@param current Settings
---@param key string
---@return Failure?
function parts.typo_in(rt, current, key)
  return current.problems[key] and parts.bad_settings(rt, current.problems[key])
end

return parts
