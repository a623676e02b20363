-- What a pod requests and a node can allocate, as the scheduler counts them.
local conditions = require("lib.conditions")
local quantity = require("lib.quantity")
local tables = require("lib.tables")

---@alias Resource "cpu"|"memory"
---@alias Amounts table<Resource, number>

local amounts = {}

---@type Resource[]
amounts.RESOURCES = { "cpu", "memory" }

amounts.NODE_FIELDS = { "spec.taints", "spec.unschedulable", "status.allocatable" }
amounts.POD_FIELDS = {
  "spec.containers",
  "spec.initContainers",
  "spec.overhead",
  "spec.resources",
  "status.conditions",
  "status.containerStatuses",
  "status.initContainerStatuses",
}

local CONTROL_PLANE = { "node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master" }

---@param ... any an object, and the path to a quantity in it
---@return number?
local function amount_at(...)
  return quantity.parse(tables.dig(...))
end

---During a resize a container holds the larger of the old and the new, unless the node has refused the new.
---@param pod Object
---@param container table
---@param statuses "containerStatuses"|"initContainerStatuses"
---@param resource Resource
---@return number
local function held_by(pod, container, statuses, resource)
  local wanted = amount_at(container, "resources", "requests", resource) or 0
  local status = tables.find(tables.dig(pod, "status", statuses), "name", container.name)
  if not (status and status.resources) then
    return wanted
  end
  local resize = conditions.find(pod, "PodResizePending")
  return math.max(
    resize and resize.reason == "Infeasible" and 0 or wanted,
    amount_at(status, "resources", "requests", resource) or 0,
    amount_at(status, "allocatedResources", resource) or 0
  )
end

---Init containers run one by one, each beside the sidecars that started before it. Sidecars then stay.
---@param pod Object
---@param resource Resource
---@return number
local function of_containers(pod, resource)
  local running, at_start = 0, 0
  for _, container in ipairs(pod.spec.initContainers or {}) do
    if container.restartPolicy == "Always" then
      running = running + held_by(pod, container, "initContainerStatuses", resource)
    else
      at_start = math.max(at_start, running + (amount_at(container, "resources", "requests", resource) or 0))
    end
  end
  for _, container in ipairs(pod.spec.containers or {}) do
    running = running + held_by(pod, container, "containerStatuses", resource)
  end
  return math.max(running, at_start)
end

---A request for the whole pod stands in place of its containers'.
---@param pod Object
---@param resource Resource
---@return number
function amounts.requested(pod, resource)
  local request = amount_at(pod, "spec", "resources", "requests", resource) or of_containers(pod, resource)
  return request + (amount_at(pod, "spec", "overhead", resource) or 0)
end

---@param node Object
---@return boolean
local function is_control_plane(node)
  for _, role in ipairs(CONTROL_PLANE) do
    if tables.dig(node, "metadata", "labels", role) or tables.find(tables.dig(node, "spec", "taints"), "key", role) then
      return true
    end
  end
  return false
end

---Whether ordinary pods may run on the node. Taints for transient conditions, such as not-ready, are ignored, so a
---worker that has only those still counts.
---@param node Object
---@return boolean
local function is_schedulable(node)
  for _, taint in ipairs(tables.dig(node, "spec", "taints") or {}) do
    if taint.effect ~= "PreferNoSchedule" and not taint.key:find("^node%.kubernetes%.io/") then
      return false
    end
  end
  return not tables.dig(node, "spec", "unschedulable")
end

---@param node Object
---@param resource Resource
---@return number
function amounts.allocatable(node, resource)
  local counts = not is_control_plane(node) or is_schedulable(node)
  return counts and amount_at(node, "status", "allocatable", resource) or 0
end

return amounts
