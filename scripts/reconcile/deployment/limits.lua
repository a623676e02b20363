-- The controller `admission`, which gives Queued Deployments their slots under maxRunning and maxRunningPerNamespace.
-- There is one reconcile at a time, and a slot is a field in status, so the limits hold in a burst and across a restart.
local Index = require("reconcile.deployment.index")
local KIND = require("lib.deployment_kind")
local conditions = require("lib.conditions")
local heap = require("lib.heap")
local settings = require("services.settings")
local singleton = require("lib.singleton")
local status = require("reconcile.deployment.status")
local step = require("lib.step")
local tables = require("lib.tables")

local need = step.need

---A Deployment that waits for a slot.
---@alias Ticket { name: string, since: string }

---What a Deployment has or wants.
---@alias Claim "slot"|"nothing"|Ticket

---@class Tenant
---@field name string of the namespace
---@field claims table<string, Claim> by Deployment
---@field slots integer those that it holds
---@field queue Ticket[] a heap, whose first is the oldest that still waits
---@field last_served string when one of its Deployments last started, or ""

---@class Ledger
---@field tenants? table<string, Tenant>
---@field waiting? table<string, Tenant> those with a queue
---@field slots? integer those that are taken

local MOST_AT_ONCE = 100 -- a limit that is raised by thousands would use up one reconcile's processor time

local MEMO, DAY = "admission", 86400

---Whose turn came when. After a restart the order goes by status.startedAt, which a deleted Deployment takes along.
---@class AdmissionMemo
---@field turns integer how many slots have been given
---@field turn_by_namespace table<string, integer>
---@field cache_is_current? boolean no slot has been given that the cache may not show

---@param deployment Object
---@return Claim
local function claim_of(deployment)
  local shown, metadata = deployment.status or {}, deployment.metadata
  -- A rollout that waits for another Deployment to hand objects over gives up its slot, since that one may need it.
  local is_at_work = shown.phase == "Running"
    and tables.dig(conditions.find(deployment, "Ready"), "reason") ~= "HandOver"
  if is_at_work or shown.admission == "Admitted" then
    return "slot"
  elseif shown.admission == "Queued" and not metadata.deletionTimestamp then
    return { name = metadata.name, since = metadata.creationTimestamp }
  end
  return "nothing"
end

---@param a Ticket
---@param b Ticket
---@return boolean
local function is_older(a, b)
  return a.since < b.since or (a.since == b.since and a.name < b.name)
end

---@param ledger Ledger
---@param key ObjectKey
---@param claim Claim? nil once the Deployment has gone
---@return Tenant
local function record(ledger, key, claim)
  local tenants, name = tables.ensure(ledger, "tenants"), assert(key.namespace)
  local tenant = tenants[name] or { name = name, claims = {}, slots = 0, queue = {}, last_served = "" }
  local claims, queue, old = tenant.claims, tenant.queue, tenant.claims[key.name]
  if tables.equal(old, claim) then
    return tenant
  end
  local change = (claim == "slot" and 1 or 0) - (old == "slot" and 1 or 0)
  claims[key.name], tenant.slots, ledger.slots = claim, tenant.slots + change, (ledger.slots or 0) + change
  if type(claim) == "table" then
    heap.push(queue, claim, is_older)
  end
  while queue[1] and claims[queue[1].name] ~= queue[1] do
    heap.pop(queue, is_older)
  end
  tenants[name] = next(claims) and tenant or nil
  tables.ensure(ledger, "waiting")[name] = queue[1] and tenant or nil
  return tenant
end

local index = Index.new(
  "admission index",
  { "status.phase", "status.admission", "status.startedAt", "status.conditions" },
  function(rt, ledger, key, deployment)
    local tenant = record(ledger, key, deployment and claim_of(deployment))
    local started_at, memo = tables.dig(deployment, "status", "startedAt") or "", rt.memo.get(MEMO)
    tenant.last_served = started_at > tenant.last_served and started_at or tenant.last_served
    if memo and not next(tenant.claims) then
      memo.turn_by_namespace[tenant.name] = nil
    end
  end
)

---The namespace with the fewest slots comes first, then the one that has waited longest for a turn.
---@param a Tenant
---@param b Tenant
---@param turns table<string, integer>
---@return boolean
local function comes_before(a, b, turns)
  local turn_a, turn_b = turns[a.name] or 0, turns[b.name] or 0
  if a.slots ~= b.slots then
    return a.slots < b.slots
  elseif turn_a ~= turn_b then
    return turn_a < turn_b
  elseif a.last_served ~= b.last_served then
    return a.last_served < b.last_served
  end
  return is_older(a.queue[1], b.queue[1]) or (not is_older(b.queue[1], a.queue[1]) and a.name < b.name)
end

---@param ledger Ledger
---@param limit number for each
---@param memo AdmissionMemo
---@return Tenant?
local function next_in_line(ledger, limit, memo)
  local chosen
  for _, tenant in pairs(ledger.waiting or {}) do
    if tenant.slots < limit and (not chosen or comes_before(tenant, chosen, memo.turn_by_namespace)) then
      chosen = tenant
    end
  end
  return chosen
end

---@param rt Runtime
---@param key ObjectKey
---@param memo AdmissionMemo
local function give_slot(rt, key, memo)
  index:invalidate(rt, key)
  local deployment = step.optional(rt.kube.cached(tables.merge(KIND, key)))
  if not (deployment and type(claim_of(deployment)) == "table") then
    step.fail({ kind = "Conflict", retryable = true, message = "a queued Deployment has changed" })
  end
  memo.cache_is_current = false -- a write that fails may still have happened
  local failure = step.failure_of(status.write, rt, deployment, { admission = "Admitted" })
  memo.cache_is_current = not failure or failure.kind == "Conflict"
  step.check(failure)
  memo.turns = memo.turns + 1
  memo.turn_by_namespace[key.namespace] = memo.turns
end

---@param rt Runtime
---@return Requeue?
local function reconcile(rt)
  local current = need(settings.read(rt))
  if current.problem or not (current.maxRunning or current.maxRunningPerNamespace) then
    return index:close(rt)
  end
  ---@type AdmissionMemo
  local memo = rt.memo.get(MEMO) or { turns = 0, turn_by_namespace = {} }
  rt.memo.set(MEMO, memo, DAY)
  local ledger = index:read(rt, not memo.cache_is_current)
  memo.cache_is_current = true
  local free = (current.maxRunning or math.maxinteger) - (ledger.slots or 0)
  for _ = 1, math.min(free, MOST_AT_ONCE) do
    local tenant = next_in_line(ledger, current.maxRunningPerNamespace or math.huge, memo)
    if not tenant then
      return nil
    end
    local key = { namespace = tenant.name, name = tenant.queue[1].name }
    give_slot(rt, key, memo)
    record(ledger, key, "slot")
  end
  return free > MOST_AT_ONCE and { after = 0 } or nil
end

---@type Controller
return {
  name = "admission",
  watch = singleton,
  watches = tables.concat(settings.watches, { index.watch }),
  reconcile = step.public(reconcile),
}
