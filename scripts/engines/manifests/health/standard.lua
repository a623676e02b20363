-- Health by the conditions that most controllers write.
local tables = require("lib.tables")
local text = require("lib.text")

local standard = {}

-- The first of these that an object has decides.
local GOALS = { "Ready", "Available", "Succeeded", "Established", "Healthy" }
local TROUBLES = { "Stalled", "Degraded", "Failed", "Failure" }
-- For a kind with none of the goals, by its `phase` or `state`.
local BROKEN = tables.set("failed failure error")
local BUSY =
  tables.set("creating deploying initializing inprogress installing pending progressing provisioning reconciling")

---A custom resource's status may hold anything, and some controllers write a boolean for "True".
---@param object Object
---@param name string
---@return Condition?
function standard.find(object, name)
  local listed = tables.dig(object, "status", "conditions")
  for _, condition in ipairs(type(listed) == "table" and listed or {}) do
    if tostring(tables.dig(condition, "type")):lower() == name:lower() then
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

---@param object Object
---@param choices string[]
---@param find fun(object: Object, name: string): Condition?
---@return Condition?
local function first_of(object, choices, find)
  for _, name in ipairs(choices) do
    local condition = find(object, name)
    if condition then
      return condition
    end
  end
end

---@param object Object
---@return Health
local function without_goal(object)
  local word = tostring(tables.dig(object, "status", "phase") or tables.dig(object, "status", "state"))
  local running = standard.holding(object, "Running") -- an Ansible operator's, whose reason is Successful after a run
  local busy = standard.holding(object, "Progressing") or (running and running.reason == "Running" and running)
  if BROKEN[word:lower()] or BUSY[word:lower()] then
    return { status = BROKEN[word:lower()] and "Degraded" or "Progressing", message = "it is " .. word }
  end
  return busy and { status = "Progressing", message = standard.words(busy) } or { status = "Healthy" }
end

---@type HealthRule
function standard.judge(object)
  local status = tables.dig(object, "status")
  if type(status) ~= "table" or not next(status) then
    return { status = "Progressing", reason = "NoStatus", message = "it has no status yet" }
  end
  local goal, trouble = first_of(object, GOALS, standard.find), first_of(object, TROUBLES, standard.holding)
  local stale, busy = standard.stale(object, goal), standard.holding(object, "Reconciling")
  if stale then
    return stale
  elseif goal and goal.type == "Succeeded" and goal.status == "False" then
    return { status = "Failed", message = standard.words(goal) }
  elseif trouble then
    return { status = "Degraded", message = standard.words(trouble) }
  elseif busy or (goal and goal.status ~= "True") then
    return { status = "Progressing", message = standard.words(assert(busy or goal)) }
  end
  return goal and { status = "Healthy" } or without_goal(object)
end

return standard
