-- What only one object can hold at a time: a node port, a cluster IP, a host and path, or a port of the node. When a
-- release moves one of these to another object, the rival that holds it must give way before the prune.
local inventory = require("engines.manifests.inventory")
local tables = require("lib.tables")

local rivals = {}

---@param value any
---@param ... string
---@return any[]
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
  Service = { of_service, "already allocated" },
  ["Ingress.networking.k8s.io"] = { of_ingress, "already" },
  ["Route.route.openshift.io"] = { of_route, "[Aa]lready" },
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
function rivals.clash(a, b)
  local theirs = holdings(b)
  for holding in pairs(holdings(a)) do
    if theirs[holding] then
      return true
    end
  end
  return false
end

---A copy that asks the API server for no particular port or address, so that a dry run judges the rest of it.
---@param rt Runtime
---@param object Object
---@return Object
function rivals.without_allocations(rt, object)
  local copy = tables.copy(rt, object)
  local spec = inventory.group_kind(copy) == "Service" and list_at(copy, "spec") or {}
  for _, port in ipairs(list_at(spec, "ports")) do
    list_at(port).nodePort = nil
  end
  spec.clusterIP, spec.clusterIPs, spec.healthCheckNodePort = spec.clusterIP == "None" and "None" or nil, nil, nil
  return copy
end

return rivals
