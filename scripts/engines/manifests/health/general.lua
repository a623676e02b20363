-- The health of a kind that has no rule and no script. Each condition and field of its status that can be understood
-- is a sign, and the worst sign decides.
local standard = require("engines.manifests.health.standard")
local tables = require("lib.tables")
local text = require("lib.text")
local vocabulary = require("engines.manifests.health.vocabulary")

-- The first of these that an object has is its controller's own summary.
local GOALS = { "Ready", "Available", "Succeeded", "Established", "Healthy" }
-- An object can go on serving an earlier spec while one of these is false, so no summary overrules them.
local REFUSALS = tables.set("Accepted Admitted ResolvedRefs Valid")
local PREREQUISITES = tables.set("Installed Programmed Reconciled Synced")
-- These are true after a failure too, which only their reason tells.
local ENDINGS = tables.set("Complete Completed")
-- As the last word of a condition's type, these may well be false in health: Active, UpdateAvailable, BackupRunning.
local OPTIONAL = tables.set("active available exists running")
-- The last word of a field's name says what it holds.
local STATE_FIELDS = tables.set("compliant health phase state status")
local FLAG_FIELDS = tables.set("healthy ready readyToUse")
local ERROR_FIELDS = tables.set("error errorMessage failureMessage")
local OF_THE_PAST = tables.set("desired history last previous")
local DEEPEST = 2

local SEVERITY = { Healthy = 1, Progressing = 2, Degraded = 3, Failed = 4 }
local HEALTHY = { status = "Healthy" }

---@param sign Health?
---@param other Health?
---@return Health?
local function worse(sign, other)
  return other and (not sign or SEVERITY[other.status] > SEVERITY[sign.status]) and other or sign
end

---@param status "Progressing"|"Degraded"|"Failed"
---@param condition Condition
---@return Health
local function because(status, condition)
  return { status = status, message = standard.words(condition) }
end

---Ready speaks of the whole object, while Available and the like may speak of an earlier spec.
---@param goal Condition?
---@return boolean
local function speaks_for_all(goal)
  return goal ~= nil and goal.type:lower() == "ready"
end

---A condition that is true in trouble, such as Degraded or SpecError.
---@param condition Condition
---@param goal Condition?
---@return Health?
local function read_alarm(condition, goal)
  local words = vocabulary.split(condition.type)
  local is_overruled = #words > 1 and speaks_for_all(goal) -- BackupFailed is about a part
  local is_outdated = #words > 1 and words[1] == "failed" and vocabulary.sense(condition.reason) == "good"
  return condition.status == "True" and not (is_overruled or is_outdated) and because("Degraded", condition) or nil
end

---A condition that is true in health, such as Accepted, or its denial, such as NotReady.
---@param condition Condition
---@param sense Sense "good" or "unmet"
---@return Health?
local function read_aim(condition, sense)
  local words, cause = vocabulary.split(condition.type), vocabulary.sense(condition.reason)
  if condition.status == (sense == "good" and "True" or "False") then
    return cause == "broken" and ENDINGS[condition.type] and because("Degraded", condition) or HEALTHY
  elseif cause == "broken" or (REFUSALS[condition.type] and condition.status == "False" and cause ~= "busy") then
    return because("Degraded", condition)
  end
  local may_stay_so = OPTIONAL[words[#words]] or (#words > 1 and condition.status == "Unknown")
  return not (sense == "good" and may_stay_so) and because("Progressing", condition) or nil
end

---@param condition Condition
---@param goal Condition? beside the object's summary, few conditions count
---@return Health?
local function read_condition(condition, goal)
  local name, holds, sense = condition.type, condition.status == "True", vocabulary.sense(condition.type)
  local gave_up = condition.status == "False" and vocabulary.sense(condition.reason) == "broken"
  if name == "Reconciling" or (name == "Progressing" and holds and not goal) then
    return holds and because("Progressing", condition) or nil
  elseif name == "Progressing" then
    return gave_up and because("Degraded", condition) or nil
  elseif sense == "broken" then
    return read_alarm(condition, goal)
  elseif REFUSALS[name] or PREREQUISITES[name] then
    return read_aim(condition, "good")
  elseif goal or tables.dig(condition, "severity") == "Info" then
    return nil
  elseif name == "Running" and holds and condition.reason == "Running" then -- an Ansible operator's, in mid-run
    return because("Progressing", condition)
  elseif sense == "good" or sense == "unmet" then
    return read_aim(condition, sense)
  end
  return gave_up and because("Degraded", condition) or nil
end

---The status's own conditions, and those that it lists for each router, parent or listener.
---@param status table
---@return Condition[]
local function all_conditions(status)
  local found = standard.conditions(status)
  for _, key in ipairs(tables.sorted_keys(status)) do
    for _, part in ipairs(type(status[key]) == "table" and status[key] or {}) do
      for _, condition in ipairs(standard.conditions(part)) do
        found[#found + 1] = (REFUSALS[condition.type] or PREREQUISITES[condition.type]) and condition or nil
      end
    end
  end
  return found
end

---Conditions of an earlier generation are passed over, and if there are no others the object is waited for.
---@param object Object
---@param goal Condition?
---@return Health?
local function read_conditions(object, goal)
  local sign, stale = nil, nil
  for _, condition in ipairs(all_conditions(object.status)) do
    local own, is_stale = read_condition(condition, goal), standard.stale(object, condition)
    stale = stale or (own and is_stale)
    sign = worse(sign, not is_stale and own or nil)
  end
  return sign or (not goal and stale or nil)
end

---@param key string
---@param value any
---@param path string
---@return Health?
local function read_field(key, value, path)
  local words, fault = vocabulary.split(key), text.given(value) or text.given(tables.dig(value, "message"))
  if ERROR_FIELDS[key] then
    return fault and { status = "Degraded", message = fault } or nil
  elseif FLAG_FIELDS[key] and type(value) == "boolean" then
    return value and HEALTHY or { status = "Progressing", message = path .. " is false" }
  end
  local sense = STATE_FIELDS[words[#words]] and vocabulary.sense(value)
  if not sense or sense == "good" then
    return sense and HEALTHY or nil
  end
  local message = ("%s is %s"):format((path == "phase" or path == "state") and "it" or path, value)
  return { status = sense == "broken" and "Degraded" or "Progressing", message = message }
end

---A part that is not in use may be pending for ever, so of a part only trouble holds the object up.
---@param map table
---@param prefix string
---@param depth integer
---@return Health?
local function read_fields(map, prefix, depth)
  local sign, has_phase = nil, vocabulary.sense(map.phase or map.state) == "good"
  for _, key in ipairs(map[1] == nil and tables.sorted_keys(map) or {}) do
    if not OF_THE_PAST[vocabulary.split(key)[1]] then
      local value, path = map[key], prefix .. key
      local own = read_field(key, value, path)
        or (type(value) == "table" and depth < DEEPEST and read_fields(value, path .. ".", depth + 1) or nil)
      local is_of_a_part = depth > 0 or (has_phase and not FLAG_FIELDS[key])
      sign = worse(sign, own and not (is_of_a_part and own.status == "Progressing") and own or nil)
    end
  end
  return sign
end

---A Route is born with `ingress: []`.
---@param rt Runtime
---@param status any
---@return boolean
local function is_blank(rt, status)
  for _, value in pairs(tables.is_map(rt, status) and status or {}) do
    if value ~= rt.json.null and (type(value) ~= "table" or next(value)) then
      return false
    end
  end
  return true
end

---@param object Object
---@return Condition?
local function goal_of(object)
  for _, name in ipairs(GOALS) do
    local condition = standard.find(object, name)
    if condition then
      return condition
    end
  end
end

---@type HealthRule
return function(object, rt)
  if is_blank(rt, tables.dig(object, "status")) then
    return { status = "Progressing", reason = "NoStatus", message = "it has no status yet" }
  end
  local goal = goal_of(object)
  local stale = standard.stale(object, goal)
  if stale then
    return stale
  elseif goal and goal.type == "Succeeded" and goal.status == "False" then
    return because("Failed", goal)
  end
  local sign = goal and (goal.status == "True" and HEALTHY or because("Progressing", goal))
  sign = worse(sign, read_conditions(object, goal))
  if not speaks_for_all(goal) then
    local field = read_fields(object.status, "", 0)
    sign = worse(sign, field and (not goal or field.status == "Degraded") and field or nil)
  end
  return sign or { status = "Healthy", reason = "NotUnderstood" }
end
