-- Ends a pass: writes its status and Events, and says when the next is due.
local conditions = require("lib.conditions")
local ownership = require("reconcile.tower.ownership")
local passes = require("reconcile.tower.pass")
local references = require("reconcile.tower.references")
local sources = require("reconcile.tower.sources")
local tables = require("lib.tables")
local text = require("lib.text")

local report = {}

local LONGEST_MESSAGE = 1000
local SOONEST_RETRY, LATEST_RETRY, LATEST_SYNC_LOOK = 2, 60, 15

---@param pass TowerPass
---@param failure? Failure
---@return Condition
local function readiness(pass, failure)
  if failure then
    local reason = failure.reason or (failure.kind == "Invalid" and "Refused") or failure.kind
    local is_echo = failure.status ~= nil and failure.kind ~= "Waiting"
    return {
      status = "False",
      reason = reason,
      message = is_echo and sources.scrub(pass, failure.message) or failure.message,
    }
  end
  local summary = pass.status.id
      and ("AWX has it as %s %d"):format(references.noun(assert(pass.entry.endpoint)), pass.status.id)
    or "AWX is as described"
  if pass.status.id and not ownership.has_made(pass.resource, pass.status) then
    summary = summary .. " (adopted)"
  end
  return { status = "True", reason = "InSync", message = table.concat(tables.concat({ summary }, pass.notes), ". ") }
end

---@param pass TowerPass
---@param reason string
---@param lines string[]
---@param warning? boolean
function report.announce(pass, reason, lines, warning)
  if lines[1] then
    local message = text.head(table.concat(lines, "; "):gsub("^%l", string.upper), LONGEST_MESSAGE)
    pass.rt.kube.event(pass.resource, { reason = reason, message = message, warning = warning })
    pass.rt.log[warning and "warn" or "info"](message)
  end
end

---@param pass TowerPass
---@param updates table<string, Condition?> by type; all others are dropped, such as the old operator's
---@return Failure?
local function write(pass, updates)
  local rt, status, list = pass.rt, pass.status, pass.rt.json.array()
  for _, condition in ipairs(rt.json.is_array(status.conditions) and status.conditions or {}) do
    list[#list + 1] = updates[tables.dig(condition, "type")] and condition or nil
  end
  for _, name in ipairs(tables.sorted_keys(updates)) do
    local message = text.head(rt.secret.scrub(assert(updates[name].message)), LONGEST_MESSAGE)
    conditions.set(list, tables.merge(updates[name], { type = name, message = message }), rt.time.format(rt.time.now()))
  end
  status.conditions, status.observedGeneration = list, pass.resource.metadata.generation
  local failure = passes.save(pass)
  return failure and failure.kind ~= "NotFound" and failure or nil
end

---The longer a resource has not been Ready, the less often it is tried. A watch usually wakes it sooner.
---@param pass TowerPass
---@param failure Failure
---@return number
local function retry_delay(pass, failure)
  local ready = assert(tables.find(pass.status.conditions, "type", "Ready"))
  local age = pass.rt.time.now() - (pass.rt.time.parse(tostring(ready.lastTransitionTime)) or 0)
  local delay = math.min(math.max(age / 2, SOONEST_RETRY), LATEST_RETRY, pass.period or LATEST_RETRY)
  local asked = failure.after or 0
  local patience = failure.reason == "ProjectSyncing" and math.min(age / 10, LATEST_SYNC_LOOK) or 0
  return asked == 0 and delay or math.max(asked, patience, 1)
end

---@param pass TowerPass
---@param failure? Failure
---@param strictness? Condition
---@param soon? number seconds until strict mode wants another look
---@return Requeue? requeue
---@return Failure? failure
function report.conclude(pass, failure, strictness, soon)
  local before = conditions.find(pass.resource, "Ready")
  report.announce(pass, pass.was_ready and "Corrected" or "Applied", pass.writes)
  if failure and (failure.kind == "InProgress" or (failure.kind == "Conflict" and failure.retryable)) then
    return nil, failure
  elseif failure and failure.kind == "Congested" and before then -- it says nothing about this resource
    return { after = failure.after }
  end
  local ready = readiness(pass, failure)
  local unwritten = write(pass, { Ready = ready, Strict = strictness })
  if unwritten then
    return nil, unwritten
  elseif not failure then
    local after = math.min(pass.period or math.huge, soon or math.huge)
    return after < math.huge and { after = after } or nil
  end
  local after = retry_delay(pass, failure)
  if failure.kind == "Waiting" or failure.kind == "Congested" or tables.dig(before, "reason") == ready.reason then
    return { after = after }
  end
  pass.rt.kube.event(pass.resource, { reason = ready.reason, message = assert(ready.message), warning = true })
  return nil, tables.merge(failure, { message = ready.message, after = after }) -- logged and counted once
end

return report
