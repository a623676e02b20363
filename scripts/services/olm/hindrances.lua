-- Why an operator is not ready. One that is ready has none.
local tables = require("lib.tables")
local text = require("lib.text")

local hindrances = {}

---@class Hindrance: Failure
---@field is_trouble? boolean something is wrong, though it may still clear
---@field patience? number seconds for which the reason may last, if fewer than the time-out
---@field act? fun(): Failure? the write that takes it further
---@field approves? boolean that write approves an InstallPlan
---@field is_unchecked? boolean the entry may yet be refused, so none of the others is installed meanwhile

-- Longer than a catalog takes to restart.
local PATIENCE = 120
local MOST_LISTED = 20

---OLM is at work.
---@param reason string
---@param message string
---@param act? fun(): Failure?
---@return Hindrance
function hindrances.wait(reason, message, act)
  return { kind = "Waiting", reason = reason, message = message, act = act }
end

---Something is wrong that may clear before the time-out.
---@param reason string
---@param message string
---@param hint? string
---@return Hindrance
function hindrances.trouble(reason, message, hint)
  return { kind = "Waiting", reason = reason, message = message, hint = hint, is_trouble = true }
end

---Something is wrong that clears soon or never.
---@param reason string
---@param message string
---@param hint? string
---@return Hindrance
function hindrances.doubt(reason, message, hint)
  local hindrance = hindrances.trouble(reason, message, hint)
  hindrance.patience = PATIENCE
  return hindrance
end

---OLM is at work, and takes that step soon or never.
---@param reason string
---@param message string
---@param hint string
---@return Hindrance
function hindrances.expect(reason, message, hint)
  return { kind = "Waiting", reason = reason, message = message, hint = hint, patience = PATIENCE }
end

---@param sentence string to put in front of its message
---@param hindrance Failure?
---@return Hindrance?
function hindrances.preface(sentence, hindrance)
  return hindrance and tables.merge(hindrance, { message = sentence .. " " .. hindrance.message })
end

---Only a person can mend it.
---@param reason string
---@param message string
---@param hint string
---@return Hindrance
function hindrances.refuse(reason, message, hint)
  return { kind = "Refused", reason = reason, message = message, hint = hint }
end

---@param installed Bundle
---@param goal string
---@param words string why it is not safe
---@return Hindrance
function hindrances.unsafe_upgrade(installed, goal, words)
  return hindrances.refuse(
    "UpgradeRefused",
    ("%s is installed and stays, though %s is wanted: %s."):format(installed.name, goal, words),
    "Ask for a version that fits the installed one, or set force: true. Then rerun."
  )
end

---@param object Object a Subscription or a ClusterExtension
---@param installed Bundle
---@param goal string
---@return Hindrance
function hindrances.foreign_upgrade(object, installed, goal)
  local message = "%s is installed and stays, though %s is wanted: no Deployment created %s %s."
  return hindrances.refuse(
    "UpgradeRefused",
    message:format(installed.name, goal, object.kind, object.metadata.name),
    "Have its owner upgrade it, or set force: true to change it from here. Then rerun."
  )
end

---@param item table
---@return string
local function name_of(item)
  return (item.metadata or item).name
end

---The names of some things, for a message.
---@param items table[] objects, or anything else with a name
---@param label? fun(item: table): string
---@return string
function hindrances.list(items, label)
  return items[1] and text.listing(items, MOST_LISTED, label or name_of) or "none"
end

---OLM's own words for a cause.
---@param source table? a condition or a status
---@return string words empty, or with a colon in front
function hindrances.cause(source)
  local words = {}
  for _, field in ipairs({ "reason", "message" }) do
    words[#words + 1] = source and source[field] ~= "" and source[field] or nil
  end
  return words[1] and ": " .. table.concat(words, ": "):gsub("%.$", "") or ""
end

return hindrances
