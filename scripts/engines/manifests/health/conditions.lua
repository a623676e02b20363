-- Reads the conditions of any controller. Unlike lib.conditions it trusts nothing: a custom status may hold anything.
local tables = require("lib.tables")
local text = require("lib.text")

local conditions = {}

---Some controllers write a boolean for "True".
---@param holder any a status, or a part of one
---@return Condition[]
function conditions.list(holder)
  local listed, found = tables.dig(holder, "conditions"), {}
  for _, condition in ipairs(type(listed) == "table" and listed or {}) do
    if text.given(tables.dig(condition, "type")) then
      table.insert(found, tables.merge(condition, { status = (tostring(condition.status):gsub("^%l", string.upper)) }))
    end
  end
  return found
end

---@param object Object
---@param name string
---@return Condition?
function conditions.find(object, name)
  for _, condition in ipairs(conditions.list(object.status)) do
    if condition.type:lower() == name:lower() then
      return condition
    end
  end
end

---@param condition Condition
---@return string
function conditions.describe(condition)
  local cause = text.given(condition.message) or text.given(condition.reason)
  return ("%s is %s%s"):format(condition.type, condition.status, cause and ": " .. cause or "")
end

---A status from before the latest edit says nothing about it. Some controllers write the generation as text.
---@param object Object
---@param condition? Condition
---@return HealthVerdict? verdict nothing if the status is up to date
function conditions.stale(object, condition)
  local seen = tables.dig(condition, "observedGeneration") or tables.dig(object, "status", "observedGeneration")
  seen = type(seen) == "string" and tonumber(seen:match("^-?%d+$") or "") or seen
  local is_stale = type(seen) == "number" and seen < (object.metadata.generation or 0)
  return is_stale and { status = "Progressing", message = "its controller has not seen the latest edit" } or nil
end

---The condition, if it is True and up to date.
---@param object Object
---@param name string
---@return Condition?
function conditions.holding(object, name)
  local condition = conditions.find(object, name)
  return condition and condition.status == "True" and not conditions.stale(object, condition) and condition or nil
end

return conditions
