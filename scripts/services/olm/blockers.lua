-- A blocker is why an operator is not ready. Each function here that takes a reason ends the step with one:
--
--   wait           OLM is at work. It fails at the operator's time-out.
--   wait_briefly   The same, but OLM does this soon or never, so it fails after two minutes.
--   stuck          Something is wrong that may clear. The Deployment shows Stuck, and fails at the time-out.
--   stuck_briefly  The same, but it clears soon or never, so it fails after two minutes.
--   refuse         Only a person can fix it, so it fails at once.
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local check, fail = step.check, step.fail

local blockers = {}

---@class Blocker: Failure
---@field is_stuck? boolean something is wrong, though it may still clear
---@field limit? number seconds for which this reason may last, if fewer than the time-out
---@field act? fun() the write that takes the installation further
---@field approves? boolean that write approves an InstallPlan
---@field is_unchecked? boolean the entry may yet be refused, so none of the others is installed meanwhile

local BRIEFLY = 120 -- seconds; longer than a catalog takes to restart
local MOST_LISTED = 20

---@param reason string
---@param message string
---@param more? table further fields of the blocker
function blockers.wait(reason, message, more)
  fail(tables.merge({ kind = "Waiting", reason = reason, message = message }, more))
end

---A wait that needs a write first. The write is made later, once no other operator of the Deployment is refused.
---@param reason string
---@param message string
---@param act fun()
function blockers.act(reason, message, act)
  blockers.wait(reason, message, { act = act })
end

---@param reason string
---@param message string
---@param hint string
function blockers.wait_briefly(reason, message, hint)
  blockers.wait(reason, message, { hint = hint, limit = BRIEFLY })
end

---@param reason string
---@param message string
---@param hint string
---@param more? table further fields of the blocker
function blockers.stuck(reason, message, hint, more)
  blockers.wait(reason, message, tables.merge({ hint = hint, is_stuck = true }, more))
end

---@param reason string
---@param message string
---@param hint string
---@param more? table further fields of the blocker
function blockers.stuck_briefly(reason, message, hint, more)
  blockers.stuck(reason, message, hint, tables.merge({ limit = BRIEFLY }, more))
end

---@param reason string
---@param message string
---@param hint string
function blockers.refuse(reason, message, hint)
  fail({ kind = "Refused", reason = reason, message = message, hint = hint })
end

---@param installed Bundle
---@param goal string
---@param why string it is not safe
function blockers.unsafe_upgrade(installed, goal, why)
  local message = ("%s is installed and stays, though %s is wanted: %s."):format(installed.name, goal, why)
  blockers.refuse(
    "UpgradeRefused",
    message,
    "Ask for a version that fits the installed one, or set force: true. Then rerun."
  )
end

---@param object Object a Subscription or a ClusterExtension
---@param installed Bundle
---@param goal string
function blockers.foreign_upgrade(object, installed, goal)
  local message = "%s is installed and stays, though %s is wanted: no Deployment created %s %s."
  local hint = "Have its owner upgrade it, or set force: true to change it from here. Then rerun."
  blockers.refuse("UpgradeRefused", message:format(installed.name, goal, object.kind, object.metadata.name), hint)
end

---Runs a step, and puts a sentence in front of the message of whatever ends it.
---@param sentence string
---@param call function
---@param ... any its arguments
function blockers.preface(sentence, call, ...)
  local blocker = step.failure_of(call, ...)
  check(blocker and tables.merge(blocker, { message = sentence .. " " .. blocker.message }))
end

---The names of some things, for a message.
---@param items table[] objects, or anything else with a name
---@param label? fun(item: table): string
---@return string
function blockers.list(items, label)
  return items[1]
      and text.listing(items, MOST_LISTED, label or function(item)
        return (item.metadata or item).name
      end)
    or "none"
end

---OLM's own reason and message.
---@param source table? a condition or a status
---@return string words empty, or with a colon in front
function blockers.cause(source)
  local words = tables.concat(
    { text.given(tables.dig(source, "reason")) },
    { text.given(tables.dig(source, "message")) }
  )
  return words[1] and ": " .. table.concat(words, ": "):gsub("%.$", "") or ""
end

return blockers
