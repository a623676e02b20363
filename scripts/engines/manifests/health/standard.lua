-- Health by the conditions that most controllers write.
local tables = require("lib.tables")
local text = require("lib.text")

local standard = {}

-- The first of these that an object has decides.
local GOALS = { "Ready", "Available", "Succeeded", "Established", "Healthy" }

---A custom resource's status may hold anything, and some controllers write a boolean for "True".
---@param object Object
---@param name string
---@return Condition?
function standard.find(object, name)
  local listed = tables.dig(object, "status", "conditions")
  for _, condition in ipairs(type(listed) == "table" and listed or {}) do
    if tables.dig(condition, "type") == name then
      return tables.merge(condition, { status = (tostring(condition.status):gsub("^%l", string.upper)) })
    end
  end
end

---@param condition Condition
---@return string
function standard.words(condition)
  local cause = text.given(condition.message) or text.given(condition.reason)
  return ("%s is %s%s"):format(condition.type, condition.status, cause and ": " .. cause or "")
end

---A status from before the latest edit says nothing about it.
---@param object Object
---@param condition? Condition
---@return Health?
function standard.stale(object, condition)
  local seen = tables.dig(condition, "observedGeneration") or tables.dig(object, "status", "observedGeneration")
  local is_stale = type(seen) == "number" and seen < (object.metadata.generation or 0)
  return is_stale and { status = "Progressing", message = "its controller has not seen the latest edit" } or nil
end

---@param object Object
---@param name string
---@return Condition?
function standard.holding(object, name)
  local condition = standard.find(object, name)
  return condition and condition.status == "True" and not standard.stale(object, condition) and condition or nil
end

---@type HealthRule
function standard.judge(object)
  local status = tables.dig(object, "status")
  if type(status) ~= "table" or not next(status) then
    return { status = "Progressing", reason = "NoStatus", message = "it has no status yet" }
  end
  local goal
  for _, name in ipairs(GOALS) do
    goal = goal or standard.find(object, name)
  end
  local stale, stalled = standard.stale(object, goal), standard.holding(object, "Stalled")
  local degraded, busy = standard.holding(object, "Degraded"), standard.holding(object, "Reconciling")
  if stale then
    return stale
  elseif goal and goal.type == "Succeeded" and goal.status == "False" then
    return { status = "Failed", message = standard.words(goal) }
  elseif stalled or degraded then
    return { status = "Degraded", message = standard.words(assert(stalled or degraded)) }
  elseif busy or (goal and goal.status ~= "True") then
    return { status = "Progressing", message = standard.words(assert(busy or goal)) }
  end
  local under_way = not goal and standard.holding(object, "Progressing")
  return under_way and { status = "Progressing", message = standard.words(under_way) } or { status = "Healthy" }
end

return standard
