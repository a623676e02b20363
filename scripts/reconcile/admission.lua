-- Hands out the places under maxRunning and maxRunningPerNamespace. There is one reconcile at a time, and a place is
-- a field in status, so the limits hold in a burst, over a reload and across a restart.
local KIND = require("reconcile.deployment.kind")
local settings = require("services.settings")
local singleton = require("lib.singleton")
local status = require("reconcile.deployment.status")
local tables = require("lib.tables")

---@class Tenant
---@field name string of the namespace
---@field places integer those that it holds
---@field turn integer its latest, or 0
---@field last_served string when one of its Deployments last started, or ""
---@field queue Object[] oldest first

local FIELDS = { "status.phase", "status.admission", "status.startedAt" }

-- Status forgets a turn that ended in a retry, a deletion or an early failure, so it counts only after a restart.
---@type table<string, integer>, integer
local turn_by_namespace, turns = {}, 0

---@param a Object
---@param b Object
---@return boolean
local function is_older(a, b)
  if a.metadata.creationTimestamp ~= b.metadata.creationTimestamp then
    return a.metadata.creationTimestamp < b.metadata.creationTimestamp
  end
  return a.metadata.name < b.metadata.name
end

---@param deployments Object[]
---@return table<string, Tenant> tenants
---@return integer places those that are taken
local function survey(deployments)
  local tenants, places = {}, 0
  for _, deployment in ipairs(deployments) do
    local name, shown = deployment.metadata.namespace, deployment.status or {}
    local tenant = tenants[name]
      or { name = name, places = 0, turn = turn_by_namespace[name] or 0, last_served = "", queue = {} }
    tenants[name] = tenant
    if shown.phase == "Running" or shown.admission == "Admitted" then
      tenant.places, places = tenant.places + 1, places + 1
    elseif shown.admission == "Queued" and not deployment.metadata.deletionTimestamp then
      table.insert(tenant.queue, deployment)
    end
    tenant.last_served = (shown.startedAt or "") > tenant.last_served and shown.startedAt or tenant.last_served
  end
  turn_by_namespace = {}
  for name, tenant in pairs(tenants) do
    turn_by_namespace[name] = tenant.turn
    table.sort(tenant.queue, is_older)
  end
  return tenants, places
end

---The namespace with the fewest places comes first, then the one that has waited longest for a turn.
---@param a Tenant
---@param b Tenant
---@return boolean
local function comes_before(a, b)
  if a.places ~= b.places then
    return a.places < b.places
  elseif a.turn ~= b.turn then
    return a.turn < b.turn
  elseif a.last_served ~= b.last_served then
    return a.last_served < b.last_served
  end
  return is_older(a.queue[1], b.queue[1]) or (not is_older(b.queue[1], a.queue[1]) and a.name < b.name)
end

---@param tenants table<string, Tenant>
---@param limit number for each
---@return Tenant?
local function next_in_line(tenants, limit)
  local first
  for _, tenant in pairs(tenants) do
    if tenant.queue[1] and tenant.places < limit and (not first or comes_before(tenant, first)) then
      first = tenant
    end
  end
  return first
end

-- A write that failed may have happened, and the cache may not show it yet. The same holds for the writes of the
-- policy that ran before this one.
local cache_is_trusted = false

---@param rt Runtime
---@param queued Object
---@return Failure?
local function admit(rt, queued)
  local deployment, failure = rt.kube.cached(queued)
  if deployment and deployment.metadata.resourceVersion ~= queued.metadata.resourceVersion then
    return { kind = "Conflict", retryable = true, message = "a queued Deployment has changed" }
  elseif deployment then
    cache_is_trusted = false
    failure = select(2, status.record(rt, deployment --[[@as Deployment]], { admission = "Admitted" }))
    cache_is_trusted = not failure or failure.kind == "Conflict"
  end
  return failure
end

local is_limited = false -- without a limit, no Deployment's change is worth a reconcile

---@return ObjectKey[]?
local function wake_if_limited()
  return is_limited and { singleton } or nil
end

---@param rt Runtime
---@return Requeue? requeue
---@return Failure? failure
local function reconcile(rt)
  local current, failure = settings.read(rt)
  is_limited = current ~= nil and (current.maxRunning or current.maxRunningPerNamespace) ~= nil
  if not (current and is_limited) then
    return nil, failure
  end
  local deployments
  deployments, failure = rt.kube[cache_is_trusted and "cached_list" or "list"](tables.merge(KIND, { keep = FIELDS }))
  if not deployments then
    return nil, failure
  end
  cache_is_trusted = true
  local tenants, places = survey(deployments)
  for _ = places + 1, current.maxRunning or math.maxinteger do
    local tenant = next_in_line(tenants, current.maxRunningPerNamespace or math.huge)
    failure = tenant and admit(rt, table.remove(tenant.queue, 1))
    if not tenant or failure then
      return nil, failure
    end
    tenant.places, turns = tenant.places + 1, turns + 1
    tenant.turn, turn_by_namespace[tenant.name] = turns, turns
  end
end

---@type Controller
return {
  name = "admission",
  watch = singleton,
  watches = { settings.watch, settings.defaults_watch, tables.merge(KIND, { wake = wake_if_limited }) },
  reconcile = reconcile,
}
