-- Hands out the places under maxRunning and maxRunningPerNamespace. There is one reconcile at a time, and a place is
-- a field in status, so the limits hold in a burst, over a reload and across a restart.
local Census = require("reconcile.deployment.census")
local KIND = require("lib.deployment_kind")
local conditions = require("lib.conditions")
local failures = require("lib.failures")
local settings = require("services.settings")
local singleton = require("lib.singleton")
local status = require("reconcile.deployment.status")
local tables = require("lib.tables")

---@class Claim what one Deployment has and wants
---@field has_place? boolean
---@field queued_since? string when it was created, while it waits for a place
---@field started_at? string

---@class Tenant
---@field name string of the namespace
---@field places integer those that it holds
---@field turn integer its latest, or 0
---@field last_served string when one of its Deployments last started, or ""
---@field first? string the name of the oldest that waits
---@field first_since? string

local MOST_AT_ONCE = 100 -- a limit that is raised by thousands would use up one reconcile's processor time

-- Status forgets a turn that ended in a retry, a deletion or an early failure, so it counts only after a restart.
---@type table<string, integer>, integer
local turn_by_namespace, turns = {}, 0

---@param deployment Object
---@return Claim
local function claim_of(deployment)
  local shown, metadata = deployment.status or {}, deployment.metadata
  -- One that waits for another's objects has changed nothing, and that other may need its place to let them go.
  local is_at_work = shown.phase == "Running"
    and tables.dig(conditions.find(deployment, "Ready"), "reason") ~= "HandOver"
  if is_at_work or shown.admission == "Admitted" then
    return { has_place = true, started_at = shown.startedAt }
  elseif shown.admission == "Queued" and not metadata.deletionTimestamp then
    return { queued_since = metadata.creationTimestamp }
  end
  return { started_at = shown.startedAt }
end

local census = Census.new({ "status.phase", "status.admission", "status.startedAt", "status.conditions" }, claim_of)

---@param namespace string
---@param claims table<string, Claim>
---@return Tenant
local function tenant_of(namespace, claims)
  local places, last_served, first, first_since = 0, "", nil, nil
  for name, claim in pairs(claims) do
    local since, started_at = claim.queued_since, claim.started_at
    if claim.has_place then
      places = places + 1
    elseif since and (not first or (since == first_since and name < first) or since < first_since) then
      first, first_since = name, since
    end
    last_served = started_at and started_at > last_served and started_at or last_served
  end
  return {
    name = namespace,
    places = places,
    turn = turn_by_namespace[namespace] or 0,
    last_served = last_served,
    first = first,
    first_since = first_since,
  }
end

---@param claims Entries
---@return table<string, Tenant> tenants
---@return integer places those that are taken
local function survey(claims)
  local tenants, places = {}, 0
  for namespace, own in pairs(claims) do
    tenants[namespace] = tenant_of(namespace, own)
    places = places + tenants[namespace].places
  end
  for namespace in pairs(turn_by_namespace) do
    turn_by_namespace[namespace] = tenants[namespace] and tenants[namespace].turn
  end
  return tenants, places
end

-- The namespace with the fewest places comes first, then the one that has waited longest for a turn.
local ORDER = { "places", "turn", "last_served", "first_since", "first", "name" }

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
    if tenant.first and tenant.places < limit and (not chosen or comes_before(tenant, chosen)) then
      chosen = tenant
    end
  end
  return chosen
end

-- A write that failed may have happened, and the cache may not show it yet. The same holds for the writes of the
-- policy that ran before this one.
local cache_is_trusted = false

---@param rt Runtime
---@param key ObjectKey
---@return Failure?
local function admit(rt, key)
  census:doubt(key)
  local deployment, failure = rt.kube.cached(tables.merge(KIND, key))
  if not (deployment and claim_of(deployment).queued_since) then
    return failures.unless_absent(failure)
      or { kind = "Conflict", retryable = true, message = "a queued Deployment has changed" }
  end
  cache_is_trusted = false
  failure = select(2, status.record(rt, deployment --[[@as Deployment]], { admission = "Admitted" }))
  cache_is_trusted = not failure or failure.kind == "Conflict"
  return failure
end

---@param rt Runtime
---@return Requeue? requeue
---@return Failure? failure
local function reconcile(rt)
  local current, failure = settings.read(rt)
  if not current or current.problem or not (current.maxRunning or current.maxRunningPerNamespace) then
    census:close()
    return nil, failure
  end
  local claims
  claims, failure = census:read(rt, not cache_is_trusted)
  if not claims then
    return nil, failure
  end
  cache_is_trusted = true
  local tenants, places = survey(claims)
  local free = (current.maxRunning or math.maxinteger) - places
  for _ = 1, math.min(free, MOST_AT_ONCE) do
    local tenant = next_in_line(tenants, current.maxRunningPerNamespace or math.huge)
    failure = tenant and admit(rt, { namespace = tenant.name, name = tenant.first })
    if not tenant or failure then
      return nil, failure
    end
    turns = turns + 1
    turn_by_namespace[tenant.name], claims[tenant.name][tenant.first] = turns, { has_place = true }
    tenants[tenant.name] = tenant_of(tenant.name, claims[tenant.name])
  end
  return free > MOST_AT_ONCE and { after = 0 } or nil
end

---@type Controller
return {
  name = "admission",
  watch = singleton,
  watches = { settings.watch, settings.defaults_watch, census.watch },
  reconcile = reconcile,
}
