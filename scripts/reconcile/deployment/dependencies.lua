-- spec.dependsOn, as two gates. A Deployment starts after its dependencies have succeeded. It is removed after its
-- dependants, since their objects may need its controller to go.
local KIND = require("lib.deployment_kind")
local attempts = require("reconcile.deployment.attempts")
local children = require("reconcile.deployment.children")
local conditions = require("lib.conditions")
local cycles = require("reconcile.deployment.cycles")
local duration = require("lib.duration")
local graph = require("lib.graph")
local names = require("lib.names")
local owners = require("lib.owners")
local phases = require("lib.phases")
local step = require("lib.step")
local tables = require("lib.tables")

local need, optional, wait = step.need, step.optional, step.wait
local WATCHED = step.WATCHED

local dependencies = {}

local GRACE = 10 -- seconds; a tool deletes one Deployment after another, in no useful order
local SHARED_SEARCH = GRACE / 2 -- seconds; so a deletion that looks for a cycle is older than what it is told

-- In the order in which a message names them.
local UNMET = {
  { reason = "DependencyMissing", words = "which does not exist" },
  { reason = "DependencyFailed", words = "which has failed; a rerun that succeeds releases this" },
  {
    reason = "DependencyOutdated",
    words = "whose spec is not the one that succeeded; its condition Stalled says why",
  },
  { reason = "DependencyPending", words = "which has yet to succeed" },
}

---The controller's own watch, which indexes each Deployment under those that it depends on.
---@type Watch
dependencies.watch = tables.merge(KIND, {
  index_keep = { "spec.dependsOn" },
  ---@param _ Runtime
  ---@param deployment Object
  ---@return string[]
  index = function(_, deployment)
    local terms = {}
    for position, item in ipairs(tables.dig(deployment, "spec", "dependsOn") or {}) do
      terms[position] = ("depends on %s/%s"):format(deployment.metadata.namespace, item.name)
    end
    return terms
  end,
})

---Reads another Deployment of the namespace. Its next change wakes this one.
---@param rt Runtime
---@param deployment Object
---@param name? string
---@return Object?
local function follow(rt, deployment, name)
  return name and optional(rt.kube.cached(children.sibling(deployment, name), { wake = true }))
end

---@param rt Runtime
---@param dependency Object?
---@return string? reason nothing if it is met
local function why_unmet(rt, dependency)
  if not dependency then
    return "DependencyMissing"
  end
  local status = dependency.status or {}
  local is_met = status.phase == "Succeeded"
    and tables.dig(conditions.find(dependency, "Ready"), "status") ~= "False"
    and status.observedGeneration == dependency.metadata.generation -- an edit or a rerun may be about to run it again
    and not attempts.asked_for(rt, dependency --[[@as Deployment]])
    and not dependency.metadata.deletionTimestamp
  if is_met then
    return nil
  elseif status.phase == "Failed" then
    return "DependencyFailed"
  end
  return conditions.holding(dependency, "Stalled") and "DependencyOutdated" or "DependencyPending"
end

---@type Gate
function dependencies.have_succeeded(rt, attempt)
  local names_by_reason = {}
  for _, item in ipairs(attempt.spec.dependsOn or {}) do
    local reason = why_unmet(rt, follow(rt, attempt.deployment, item.name))
    if reason then
      table.insert(tables.ensure(names_by_reason, reason), item.name)
    end
  end
  if not next(names_by_reason) then
    return
  end
  local cycle = cycles.through(rt, attempt.deployment)
  if cycle then
    wait("dependsOn is a cycle: " .. table.concat(cycle, " -> "), WATCHED, "DependencyCycle")
  end
  local clauses, first_reason = {}, nil
  for _, unmet in ipairs(UNMET) do
    for _, name in ipairs(names_by_reason[unmet.reason] or {}) do
      clauses[#clauses + 1], first_reason = ("%s, %s"):format(name, unmet.words), first_reason or unmet.reason
    end
  end
  wait(("Waiting for %s."):format(table.concat(clauses, "; and for ")), WATCHED, first_reason)
end

---The Deployment itself if it is being deleted, or else the ancestor whose deletion will take it.
---@param rt Runtime
---@param deployment Object?
---@return Object?
local function deleted_with(rt, deployment)
  for _ = 0, children.DEEPEST do
    if not deployment or deployment.metadata.deletionTimestamp then
      return deployment
    end
    deployment = follow(rt, deployment, children.parent_of(deployment))
  end
end

---A deletion in the foreground reaches the children at once, while their parent may still be held at its gates.
---@param rt Runtime
---@param deployment Object
---@return Object? parent
local function held_parent(rt, deployment)
  local parent = follow(rt, deployment, children.parent_of(deployment))
  local is_held = parent
    and parent.metadata.deletionTimestamp
    and tables.index_of(parent.metadata.finalizers, names.FINALIZER)
    and not conditions.holding(parent, "Removing")
  return is_held and parent or nil
end

---The Deployments that depend on it and have run, in reverse order of names. Tools delete in order of names, so
---waiting for the last one first takes the fewest wakes.
---@param rt Runtime
---@param deployment Object
---@return Object[]
local function dependants_of(rt, deployment)
  local term = ("depends on %s/%s"):format(deployment.metadata.namespace, deployment.metadata.name)
  local keep = { "status.phase", "status.attempt", "status.children" }
  local found = {}
  for _, dependant in ipairs(need(rt.kube.cached_list(tables.merge(KIND, { index = term, keep = keep })))) do
    local has_run = phases.of(dependant.status) ~= "Pending" or (tables.dig(dependant, "status", "attempt") or 1) > 1
    found[#found + 1] = has_run and dependant or nil
  end
  table.sort(found, function(a, b)
    return a.metadata.name > b.metadata.name
  end)
  return found
end

---The deletions that a Deployment's own waits for: those of its dependants, its parent and its children.
---@param rt Runtime
---@param waiter Object?
---@return string[] names
local function removed_before(rt, waiter)
  if not waiter then
    return {}
  end
  local awaited = { held_parent(rt, waiter) }
  for _, dependant in ipairs(dependants_of(rt, waiter)) do
    awaited[#awaited + 1] = deleted_with(rt, dependant)
  end
  for _, name in ipairs(tables.dig(waiter, "status", "children") or {}) do
    local child = follow(rt, waiter, name)
    awaited[#awaited + 1] = child and owners.owns(waiter, child) and child or nil
  end
  for index, other in ipairs(awaited) do
    awaited[index] = other.metadata.name
  end
  return awaited
end

---Whether the deletion of `first`, which that of `target` waits for, waits for it in turn. The links of a chain share
---one search for a few seconds. Only the present state can confirm a cycle.
---@param rt Runtime
---@param first Object
---@param target Object
---@return boolean
local function waits_for(rt, first, target)
  ---@type ReadEdges
  local function read(name)
    rt.yield()
    return removed_before(rt, optional(rt.kube.cached(children.sibling(target, name))))
  end
  local key = "deletion graph of " .. target.metadata.namespace
  local known = rt.memo.get(key)
  if not known then
    known = graph.new()
    rt.memo.set(key, known, SHARED_SEARCH)
  end
  return not graph.is_clear(known, target.metadata.name, read)
    and graph.path(graph.new(), { first.metadata.name }, target.metadata.name, read) ~= nil
end

---A dependant that nobody deletes holds it only for the first seconds.
---@type Gate
function dependencies.dependants_have_gone(rt, attempt)
  local deployment = attempt.deployment
  local grace_left = GRACE - duration.since(rt, deployment.metadata.deletionTimestamp)
  for _, dependant in ipairs(dependants_of(rt, deployment)) do
    local going, name = deleted_with(rt, dependant), dependant.metadata.name
    local is_descendant = going and going.metadata.uid == deployment.metadata.uid -- the children go next
    -- Cycles are rare, so they are looked for only once the deletion is slow.
    if not is_descendant and (grace_left > 0 or (going and not waits_for(rt, going, deployment))) then
      follow(rt, deployment, name)
      local message = going and "%s depends on this Deployment, and is removed first."
        or "%s depends on this Deployment. If it is deleted too within seconds, it is removed first."
      wait(message:format(name), grace_left > 0 and grace_left or WATCHED, "Dependants")
    end
  end
  local parent = held_parent(rt, deployment)
  if parent then
    wait(("The removal of its parent %s has yet to begin."):format(parent.metadata.name), WATCHED, "Parent")
  end
end

return dependencies
