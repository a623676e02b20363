-- Finds the cycles among Deployments that wait for their dependsOn. A search along the whole chain for each link would
-- cost the square of its length. So a namespace's graph is kept in a memo, and a watch keeps that current. It wakes the
-- waiting Deployments only when a cycle forms or changes.
local KIND = require("lib.deployment_kind")
local graph = require("lib.graph")
local phases = require("lib.phases")
local step = require("lib.step")
local tables = require("lib.tables")

local cycles = {}

local MEMO, REMEMBERED = "dependsOn graph of ", 24 * 3600

---@class WaitGraph: Graph
---@field reads integer of Deployments
---@field deletions integer of those that it has

---@param deployment Object
---@return string[] names
local function dependencies_of(deployment)
  local names = {}
  for index, item in ipairs(tables.dig(deployment, "spec", "dependsOn") or {}) do
    names[index] = item.name
  end
  return names
end

---@param deployment Object?
---@return string[] names of those that it may be waiting for
local function awaited_by(deployment)
  return deployment and phases.of(deployment.status) == "Pending" and dependencies_of(deployment) or {}
end

---@param rt Runtime
---@param namespace string
---@param name string
---@return Object?
local function cached(rt, namespace, name)
  return step.optional(rt.kube.cached(tables.merge(KIND, { namespace = namespace, name = name })))
end

---@param rt Runtime
---@param namespace string
---@param known WaitGraph
---@return ReadEdges
local function reader(rt, namespace, known)
  return function(name)
    rt.yield()
    known.reads = known.reads + 1
    return awaited_by(cached(rt, namespace, name))
  end
end

---Takes in a change to a Deployment that the graph has.
---@param rt Runtime
---@param known WaitGraph
---@param key ObjectKey
---@return boolean is_usable false if a cycle has formed or changed, or if most of the graph is gone
local function update(rt, known, key)
  local name, deployment = key.name, cached(rt, key.namespace, key.name)
  local old, new, read = known.edges[name], awaited_by(deployment), reader(rt, key.namespace, known)
  known.deletions = known.deletions + (deployment and 0 or 1)
  if not tables.equal(old, new) then
    if (not known.is_clear[name] and graph.path(known, old, name, read)) or graph.path(known, new, name, read) then
      return false
    end
    known.edges[name] = new
  end
  return 2 * known.deletions <= known.reads
end

---Until a Deployment has had to wait, no change calls it.
---@type Watch
cycles.watch = tables.merge(KIND, {
  wake_while = { on = false },
  wake = function(rt, deployment)
    local namespace = deployment.metadata.namespace
    local known = rt.memo.get(MEMO .. namespace)
    if not (known and known.edges[deployment.metadata.name]) then
      return nil
    end
    local has_read, is_usable = pcall(update, rt, known, deployment.metadata) -- it cannot wait for a cache that is down
    if has_read and is_usable then
      return nil
    end
    rt.memo.set(MEMO .. namespace, nil, 0)
    local waiting = {}
    for _, name in ipairs(tables.sorted_keys(known.edges)) do
      waiting[#waiting + 1] = known.edges[name][1] and { namespace = namespace, name = name } or nil
    end
    return waiting
  end,
})

---The names on the shortest path of waiting Deployments that leads back to this one, with it at both ends.
---@param rt Runtime
---@param deployment Object
---@return string[]?
function cycles.through(rt, deployment)
  local namespace, name = deployment.metadata.namespace, deployment.metadata.name
  local known = rt.memo.get(MEMO .. namespace) or tables.merge(graph.new(), { reads = 0, deletions = 0 })
  rt.memo.set(MEMO .. namespace, known, REMEMBERED)
  cycles.watch.wake_while.on = true
  local own, read = dependencies_of(deployment), reader(rt, namespace, known)
  -- The watch may have yet to bring this reconcile's own write.
  local is_current = tables.equal(own, graph.edges_of(known, name, read))
  if is_current and graph.is_clear(known, name, read) then
    return nil
  end
  local path = graph.path(known, own, name, read)
  if is_current then
    known.is_clear[name] = not path
  end
  return path and tables.concat({ name }, path)
end

return cycles
