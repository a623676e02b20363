-- What only one object can hold at a time: a node port, a cluster IP, a host and path, or a port of the node. When a
-- release moves one of these to another object, the rival that holds it must give way before the prune.
local Removal = require("engines.manifests.removal")
local duration = require("lib.duration")
local inventory = require("engines.manifests.inventory")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

local rivals = {}

---@class Rivals
---@field leaving Removal of those that have left the release
---@field changing InventoryEntry[] those that stay in it, and give the thing up once they are applied
---@field holders Object[] both sorts, as they are in the cluster

---@param value any
---@param ... string
---@return table
local function list_at(value, ...)
  local list = tables.dig(value, ...)
  return type(list) == "table" and list or {}
end

---@param service Object
---@param hold fun(what: string, value: any)
local function of_service(service, hold)
  for _, port in ipairs(list_at(service, "spec", "ports")) do
    hold("port", tables.dig(port, "nodePort"))
  end
  hold("port", tables.dig(service, "spec", "healthCheckNodePort"))
  for _, ip in
    ipairs(tables.concat({ tables.dig(service, "spec", "clusterIP") }, list_at(service, "spec", "clusterIPs")))
  do
    hold("ip", ip ~= "None" and ip or nil)
  end
end

---@param ingress Object
---@param hold fun(what: string, value: any)
local function of_ingress(ingress, hold)
  for _, rule in ipairs(list_at(ingress, "spec", "rules")) do
    for _, path in ipairs(list_at(rule, "http", "paths")) do
      hold(tables.dig(rule, "host") or "*", tables.dig(path, "path") or "/")
    end
  end
end

---@param route Object
---@param hold fun(what: string, value: any)
local function of_route(route, hold)
  hold(tables.dig(route, "spec", "path") or "/", tables.dig(route, "spec", "host"))
end

---@param workload Object
---@param hold fun(what: string, value: any)
local function of_workload(workload, hold)
  local pod = tables.dig(workload, "spec", "template", "spec")
  for _, container in ipairs(list_at(pod, "containers")) do
    for _, port in ipairs(list_at(container, "ports")) do
      local field = tables.dig(pod, "hostNetwork") and "containerPort" or "hostPort"
      hold(tables.dig(port, "protocol") or "TCP", tables.dig(port, field))
    end
  end
end

-- For each kind, what it holds, and the words in which the API server, a webhook, a router or the scheduler objects.
local KINDS = {
  Service = { of_service, "already allocated", first_served = true },
  ["Ingress.networking.k8s.io"] = { of_ingress, "already", first_served = true },
  ["Route.route.openshift.io"] = { of_route, "[Aa]lready", first_served = true },
  ["DaemonSet.apps"] = { of_workload, "free ports" },
  ["Deployment.apps"] = { of_workload, "free ports" },
  ["StatefulSet.apps"] = { of_workload, "free ports" },
}

---@param object Object
---@return table<string, true>
local function holdings(object)
  local held = {}
  KINDS[inventory.group_kind(object)][1](object, function(what, value)
    if value and value ~= "" and value ~= 0 then
      held[("%s %s"):format(what, value)] = true
    end
  end)
  return held
end

---Whether the object that is written first gets what two of this kind ask for.
---@param entry InventoryEntry
---@return boolean?
function rivals.is_first_served(entry)
  return tables.dig(KINDS, inventory.group_kind(entry), "first_served")
end

---Whether the blocker says that something is taken. For any other, nothing is removed ahead of the prune.
---@param entry InventoryEntry
---@param blocker Failure
---@return boolean
function rivals.may_explain(entry, blocker)
  local kind = KINDS[inventory.group_kind(entry)]
  return kind ~= nil and blocker.message:find(kind[2]) ~= nil
end

---@param a Object
---@param b Object of the same kind
---@return boolean
local function clash(a, b)
  local theirs = holdings(b)
  for holding in pairs(holdings(a)) do
    if theirs[holding] then
      return true
    end
  end
  return false
end

---The objects of this Deployment that hold what a refused or stuck object needs, and are about to give it up.
---@param applier Applier
---@param entry InventoryEntry
---@param blocker Failure
---@return Rivals?
function rivals.find(applier, entry, blocker)
  if not rivals.may_explain(entry, blocker) then
    return nil
  end
  local rt, attempt, revision = applier.rt, applier.attempt, applier.revision
  local wanted, kind = revisions.object(rt, revision, entry), inventory.group_kind(entry)
  local waited = duration.since(rt, attempt.deployment.status.startedAt)
  local leaving = Removal.open(rt, attempt, { budget = applier.budget, staying = revision, waited = waited })
  local changing, holders = {}, leaving:narrow(kind, function(live)
    return clash(wanted, live)
  end)
  for _, other in ipairs(inventory.active(revision.entries)) do
    local change = other ~= entry and inventory.group_kind(other) == kind and applier:plan(other)
    if change and change.live and clash(wanted, change.live) and not clash(wanted, change.wanted) then
      table.insert(changing, other)
      table.insert(holders, change.live)
    end
  end
  return holders[1] and { leaving = leaving, changing = changing, holders = holders }
end

---A copy that asks the API server for none of the ports and addresses that the holders have, so that a dry run judges
---the rest of it.
---@param rt Runtime
---@param object Object
---@param holders Object[]
---@return Object
function rivals.without_holdings_of(rt, object, holders)
  local copy = tables.copy(rt, object)
  for _, holder in ipairs(inventory.group_kind(copy) == "Service" and holders or {}) do
    local held, spec = holdings(holder), list_at(copy, "spec")
    for _, port in ipairs(tables.concat(list_at(spec, "ports"), { spec })) do
      for _, field in ipairs({ "nodePort", "healthCheckNodePort" }) do
        if held[("port %s"):format(tables.dig(port, field))] then
          port[field] = nil
        end
      end
    end
    if held[("ip %s"):format(spec.clusterIP or tables.dig(spec, "clusterIPs", 1))] then
      spec.clusterIP, spec.clusterIPs = nil, nil
    end
  end
  return copy
end

return rivals
