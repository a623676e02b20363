local tables = require("lib.tables")
local text = require("lib.text")

local conditions = {}

---@param object Object
---@param condition_type string
---@return Condition?
function conditions.find(object, condition_type)
  return (tables.find(tables.dig(object, "status", "conditions"), "type", condition_type))
end

---The condition, if it is True.
---@param object Object
---@param condition_type string
---@return Condition?
function conditions.holding(object, condition_type)
  local condition = conditions.find(object, condition_type)
  return condition and condition.status == "True" and condition or nil
end

---Adds or replaces a condition. Its time moves only when its status does.
---@param list Condition[]
---@param condition Condition
---@param now string
function conditions.set(list, condition, now)
  local old, index = tables.find(list, "type", condition.type)
  list[index or #list + 1] = {
    type = condition.type,
    status = condition.status,
    reason = condition.reason:match("^%a%w*$") and text.head(condition.reason, 128) or "Unknown",
    message = condition.message,
    lastTransitionTime = old and old.status == condition.status and old.lastTransitionTime or now,
  }
end

return conditions
