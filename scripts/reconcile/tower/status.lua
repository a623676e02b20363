-- Ends a reconcile. This is the one place where a wait or a fault becomes status, Events and the time of the next.
local conditions = require("lib.conditions")
local failures = require("lib.failures")
local references = require("reconcile.tower.references")
local secrets = require("reconcile.tower.secrets")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local status = {}

local LONGEST_MESSAGE = 1000
local SOONEST_RETRY, LATEST_RETRY, LATEST_SYNC_POLL = 2, 60, 15

---Records one Event and one log line, if there is anything to say.
---@param ctx TowerContext
---@param reason string
---@param lines string[]
---@param warning? boolean
function status.announce(ctx, reason, lines, warning)
  if lines[1] then
    local message = text.head(table.concat(lines, "; "):gsub("^%l", string.upper), LONGEST_MESSAGE)
    ctx.rt.kube.event(ctx.resource, { reason = reason, message = message, warning = warning })
    ctx.rt.log[warning and "warn" or "info"](message)
  end
end

---@param ctx TowerContext
---@param failure? Failure
---@return Condition
local function ready_condition(ctx, failure)
  if failure then
    local reason = failure.reason or (failure.kind == "Invalid" and "Refused") or failure.kind
    local quotes_awx = failure.status ~= nil and failure.kind ~= "Waiting"
    local message = quotes_awx and secrets.scrub(ctx, failure.message) or failure.message
    return { status = "False", reason = reason, message = message }
  end
  local summary = "AWX is as described"
  if ctx.status.id then
    local origin = ctx:has_created(ctx.status) and "" or " (adopted)"
    summary = ("AWX has it as %s %d%s"):format(references.noun(ctx.kind.endpoint), ctx.status.id, origin)
  end
  return { status = "True", reason = "InSync", message = table.concat(tables.concat({ summary }, ctx.notes), ". ") }
end

---@param ctx TowerContext
---@param updates table<string, Condition?> by type; all others are dropped, such as the old operator's
local function write(ctx, updates)
  local rt, list = ctx.rt, ctx.rt.json.array()
  for _, condition in ipairs(rt.json.is_array(ctx.status.conditions) and ctx.status.conditions or {}) do
    list[#list + 1] = updates[tables.dig(condition, "type")] and condition or nil
  end
  for _, name in ipairs(tables.sorted_keys(updates)) do
    local message = text.head(rt.secret.scrub(assert(updates[name].message)), LONGEST_MESSAGE)
    conditions.set(list, tables.merge(updates[name], { type = name, message = message }), rt.time.format(rt.time.now()))
  end
  ctx.status.conditions, ctx.status.observedGeneration = list, ctx.resource.metadata.generation
  step.check(failures.unless_absent(step.failure_of(ctx.save, ctx)))
end

---The longer a resource has not been Ready, the less often it is retried. A watch usually wakes it sooner.
---@param ctx TowerContext
---@param failure Failure
---@return number seconds
local function retry_delay(ctx, failure)
  local ready = assert(tables.find(ctx.status.conditions, "type", "Ready"))
  local age = ctx.rt.time.now() - (ctx.rt.time.parse(tostring(ready.lastTransitionTime)) or 0)
  local asked = failure.after or 0
  if asked == 0 then
    return math.min(math.max(age / 2, SOONEST_RETRY), LATEST_RETRY, ctx.period or LATEST_RETRY)
  end
  return math.max(asked, failure.reason == "ProjectSyncing" and math.min(age / 10, LATEST_SYNC_POLL) or 0, 1)
end

---@param ctx TowerContext
---@param failure? Failure what ended the reconcile early
---@return Requeue?
function status.conclude(ctx, failure)
  local before, strict = conditions.find(ctx.resource, "Ready"), ctx.strict or {}
  status.announce(ctx, ctx.was_ready and "Corrected" or "Applied", ctx.writes)
  -- A race or a slow AWX says nothing about this resource, so its status stays.
  if failure and (failure.kind == "InProgress" or (failure.kind == "Conflict" and failure.retryable)) then
    step.fail(failure)
  elseif failure and failure.kind == "Congested" and before then
    return { after = failure.after }
  end
  local ready = ready_condition(ctx, failure)
  write(ctx, { Ready = ready, Strict = strict.condition })
  if not failure then
    local after = math.min(ctx.period or math.huge, strict.after or math.huge)
    return after < math.huge and { after = after } or nil
  end
  local after = retry_delay(ctx, failure)
  if failure.kind ~= "Waiting" and failure.kind ~= "Congested" and tables.dig(before, "reason") ~= ready.reason then
    ctx.rt.kube.event(ctx.resource, { reason = ready.reason, message = assert(ready.message), warning = true })
    -- Only a new reason is returned as a failure, so that the runtime logs and counts it once.
    step.fail(tables.merge(failure, { message = ready.message, after = after }))
  end
  return { after = after }
end

return status
