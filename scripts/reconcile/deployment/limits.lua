-- The controller `admission`, which gives Queued Deployments their slots under maxRunning and maxRunningPerNamespace.
-- There is one reconcile at a time, and a slot is a field in status, so the limits hold in a burst and across a restart.
local Index = require("reconcile.deployment.index")
local KIND = require("lib.deployment_kind")
local conditions = require("lib.conditions")
local settings = require("services.settings")
local singleton = require("lib.singleton")
local status = require("reconcile.deployment.status")
local step = require("lib.step")
local tables = require("lib.tables")

local need = step.need

---@class Claim what one Deployment has and wants
---@field has_slot? boolean
---@field queued_since? string when it was created, while it waits for a slot
---@field started_at? string

---@class Tenant
---@field name string of the namespace
---@field slots integer those that it holds
---@field turn integer its latest, or 0
---@field last_served string when one of its Deployments last started, or ""
---@field first? string the name of the oldest that waits
---@field first_since? string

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
    return { has_slot = true, started_at = shown.startedAt }
  elseif shown.admission == "Queued" and not metadata.deletionTimestamp then
    return { queued_since = metadata.creationTimestamp }
  end
  return { started_at = shown.startedAt }
end

local index = Index.new(
  "admission index",
  { "status.phase", "status.admission", "status.startedAt", "status.conditions" },
  claim_of
)

---@param namespace string
---@param claims table<string, Claim>
---@param memo AdmissionMemo
---@return Tenant
local function tenant_of(namespace, claims, memo)
  local slots, last_served, first, first_since = 0, "", nil, nil
  for name, claim in pairs(claims) do
    local since, started_at = claim.queued_since, claim.started_at
    if claim.has_slot then
      slots = slots + 1
    elseif since and (not first or (since == first_since and name < first) or since < first_since) then
      first, first_since = name, since
    end
    last_served = started_at and started_at > last_served and started_at or last_served
  end
  return {
    name = namespace,
    slots = slots,
    turn = memo.turn_by_namespace[namespace] or 0,
    last_served = last_served,
    first = first,
    first_since = first_since,
  }
end

---@param claims Entries
---@param memo AdmissionMemo
---@return table<string, Tenant> tenants
---@return integer slots those that are taken
local function survey(claims, memo)
  local tenants, slots = {}, 0
  for namespace, own in pairs(claims) do
    tenants[namespace] = tenant_of(namespace, own, memo)
    slots = slots + tenants[namespace].slots
  end
  for namespace in pairs(memo.turn_by_namespace) do
    memo.turn_by_namespace[namespace] = tenants[namespace] and tenants[namespace].turn
  end
  return tenants, slots
end

-- The namespace with the fewest slots comes first, then the one that has waited longest for a turn.
local ORDER = { "slots", "turn", "last_served", "first_since", "first", "name" }

---@param a Tenant
---@param b Tenant
---@return boolean
local function comes_before(a, b)
  for _, field in ipairs(ORDER) do
    if a[field] ~= b[field] then
      return a[field] < b[field]
    end
  end
  return false
end

---@param tenants table<string, Tenant>
---@param limit number for each
---@return Tenant?
local function next_in_line(tenants, limit)
  local chosen
  for _, tenant in pairs(tenants) do
    if tenant.first and tenant.slots < limit and (not chosen or comes_before(tenant, chosen)) then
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
  if not (deployment and claim_of(deployment).queued_since) then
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
  local claims = index:read(rt, not memo.cache_is_current)
  memo.cache_is_current = true
  local tenants, taken = survey(claims, memo)
  local free = (current.maxRunning or math.maxinteger) - taken
  for _ = 1, math.min(free, MOST_AT_ONCE) do
    local tenant = next_in_line(tenants, current.maxRunningPerNamespace or math.huge)
    if not tenant then
      return nil
    end
    give_slot(rt, { namespace = tenant.name, name = tenant.first }, memo)
    claims[tenant.name][tenant.first] = { has_slot = true }
    tenants[tenant.name] = tenant_of(tenant.name, claims[tenant.name], memo)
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
