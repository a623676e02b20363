-- The health of a custom kind that has no rule and no script. Each condition and status field whose words are known
-- gives a verdict, and the worst verdict decides.
local conditions = require("engines.manifests.health.conditions")
local tables = require("lib.tables")
local text = require("lib.text")
local vocabulary = require("engines.manifests.health.vocabulary")

-- The first of these that an object has is its controller's own summary.
local SUMMARIES = { "Ready", "Available", "Succeeded", "Established", "Healthy" }
-- An object can go on serving an earlier spec while one of these is false, so no summary overrules them.
local REFUSALS = tables.set("Accepted Admitted ResolvedRefs Valid")
local PREREQUISITES = tables.set("Installed Programmed Reconciled Synced")
-- These are True after a failure too, so their reason decides.
local ENDINGS = tables.set("Complete Completed")
-- A condition whose type ends in one of these may be False on a healthy object: UpdateAvailable, BackupRunning.
local OPTIONAL = tables.set("active available exists running")
-- A status field whose name ends in one of these holds a state, such as `syncStatus: Synced`.
local STATE_FIELDS = tables.set("compliant health phase state status")
local FLAG_FIELDS = tables.set("healthy ready readyToUse")
local ERROR_FIELDS = tables.set("error errorMessage failureMessage")
-- A field whose name begins with one of these is not about the present state.
local NOT_CURRENT = tables.set("desired history last previous")
local DEEPEST = 2

local SEVERITY = { Healthy = 1, Progressing = 2, Degraded = 3, Failed = 4 }
local HEALTHY = { status = "Healthy" }

---@param verdict HealthVerdict?
---@param other HealthVerdict?
---@return HealthVerdict?
local function worse(verdict, other)
  return other and (not verdict or SEVERITY[other.status] > SEVERITY[verdict.status]) and other or verdict
end

---@param status "Progressing"|"Degraded"|"Failed"
---@param condition Condition
---@return HealthVerdict
local function because(status, condition)
  return { status = status, message = conditions.describe(condition) }
end

---Ready covers the whole object, while Available and the like may be True for an earlier spec.
---@param summary Condition?
---@return boolean
local function covers_everything(summary)
  return summary ~= nil and summary.type:lower() == "ready"
end

---Reads a condition that is True when something is wrong, such as Degraded or SpecError.
---@param condition Condition
---@param summary Condition?
---@return HealthVerdict?
local function read_negative(condition, summary)
  local words = vocabulary.split(condition.type)
  local is_overruled = #words > 1 and covers_everything(summary) -- BackupFailed is about one part only
  local is_outdated = #words > 1 and words[1] == "failed" and vocabulary.sense(condition.reason) == "good"
  return condition.status == "True" and not (is_overruled or is_outdated) and because("Degraded", condition) or nil
end

---Reads a condition that is True when all is well, such as Accepted, or its negation, such as NotReady.
---@param condition Condition
---@param sense Sense "good" or "unmet"
---@return HealthVerdict?
local function read_positive(condition, sense)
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
---@param summary Condition? if the object has one, few other conditions count
---@return HealthVerdict?
local function read_condition(condition, summary)
  local name, holds, sense = condition.type, condition.status == "True", vocabulary.sense(condition.type)
  local gave_up = condition.status == "False" and vocabulary.sense(condition.reason) == "broken"
  if name == "Reconciling" or (name == "Progressing" and holds and not summary) then
    return holds and because("Progressing", condition) or nil
  elseif name == "Progressing" then
    return gave_up and because("Degraded", condition) or nil
  elseif sense == "broken" then
    return read_negative(condition, summary)
  elseif REFUSALS[name] or PREREQUISITES[name] then
    return read_positive(condition, "good")
  elseif summary or tables.dig(condition, "severity") == "Info" then
    return nil
  elseif name == "Running" and holds and condition.reason == "Running" then -- an Ansible operator is reconciling
    return because("Progressing", condition)
  elseif sense == "good" or sense == "unmet" then
    return read_positive(condition, sense)
  end
  return gave_up and because("Degraded", condition) or nil
end

---The status's own conditions, and those that it lists for each router, parent or listener.
---@param status table
---@return Condition[]
local function all_conditions(status)
  local found = conditions.list(status)
  for _, key in ipairs(tables.sorted_keys(status)) do
    for _, part in ipairs(type(status[key]) == "table" and status[key] or {}) do
      for _, condition in ipairs(conditions.list(part)) do
        found[#found + 1] = (REFUSALS[condition.type] or PREREQUISITES[condition.type]) and condition or nil
      end
    end
  end
  return found
end

---Conditions of an earlier generation are ignored. If there are no others, the object is waited for.
---@param object Object
---@param summary Condition?
---@return HealthVerdict?
local function read_conditions(object, summary)
  local verdict, stale = nil, nil
  for _, condition in ipairs(all_conditions(object.status)) do
    local own, is_stale = read_condition(condition, summary), conditions.stale(object, condition)
    stale = stale or (own and is_stale)
    verdict = worse(verdict, not is_stale and own or nil)
  end
  return verdict or (not summary and stale or nil)
end

---@param key string
---@param value any
---@param path string
---@return HealthVerdict?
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

---A component that is not in use may be pending for ever, so a component's field never makes the object wait.
---@param map table
---@param prefix string
---@param depth integer
---@return HealthVerdict?
local function read_fields(map, prefix, depth)
  local verdict, has_phase = nil, vocabulary.sense(map.phase or map.state) == "good"
  for _, key in ipairs(map[1] == nil and tables.sorted_keys(map) or {}) do
    if not NOT_CURRENT[vocabulary.split(key)[1]] then
      local value, path = map[key], prefix .. key
      local own = read_field(key, value, path)
        or (type(value) == "table" and depth < DEEPEST and read_fields(value, path .. ".", depth + 1) or nil)
      local is_of_a_component = depth > 0 or (has_phase and not FLAG_FIELDS[key])
      verdict = worse(verdict, own and not (is_of_a_component and own.status == "Progressing") and own or nil)
    end
  end
  return verdict
end

---Empty lists and maps do not count: a new Route has `ingress: []`.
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
local function summary_of(object)
  for _, name in ipairs(SUMMARIES) do
    local condition = conditions.find(object, name)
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
  local summary = summary_of(object)
  local stale = conditions.stale(object, summary)
  if stale then
    return stale
  elseif summary and summary.type == "Succeeded" and summary.status == "False" then
    return because("Failed", summary)
  end
  local verdict = summary and (summary.status == "True" and HEALTHY or because("Progressing", summary))
  verdict = worse(verdict, read_conditions(object, summary))
  if not covers_everything(summary) then
    local field = read_fields(object.status, "", 0)
    verdict = worse(verdict, field and (not summary or field.status == "Degraded") and field or nil)
  end
  return verdict or { status = "Healthy", reason = "NotUnderstood" }
end
