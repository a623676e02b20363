-- A Deployment is deleted after those that depend on it, since their objects may need its controller to go.
local KIND = require("lib.deployment_kind")
local conditions = require("lib.conditions")
local dependencies = require("reconcile.deployment.dependencies")
local duration = require("lib.duration")
local failures = require("lib.failures")
local names = require("lib.names")
local owners = require("lib.owners")
local phases = require("lib.phases")
local record = require("reconcile.deployment.record")
local tables = require("lib.tables")

local dependants = {}

local GRACE = 10 -- seconds; a tool deletes one Deployment after another, in no useful order
local INDEX_LIFETIME, DEEPEST = 60, 10

-- For each Deployment, the names of all that may depend on it. A deletion builds it, and the watch adds to it until it
-- expires. So deleting thousands takes one list a minute, and otherwise a change costs nothing.
---@type table<string, table<string, true>>, number, { on: boolean }
local index, expires_at, indexing = {}, 0, { on = false }

---@param deployment Object
local function add_to_index(deployment)
  for _, item in ipairs(tables.dig(deployment, "spec", "dependsOn") or {}) do
    tables.ensure(index, deployment.metadata.namespace .. "/" .. item.name)[deployment.metadata.name] = true
  end
end

---@type Watch
dependants.watch = tables.merge(KIND, {
  wake_while = indexing,
  ---@param rt Runtime
  ---@param deployment Object
  wake = function(rt, deployment)
    add_to_index(deployment)
    if rt.time.now() > expires_at then
      index, indexing.on = {}, false
    end
  end,
})

---@param rt Runtime
---@return Failure?
local function build_index(rt)
  local deployments, failure = rt.kube.cached_list(tables.merge(KIND, { keep = { "spec.dependsOn" } }))
  for _, deployment in ipairs(deployments or {}) do
    add_to_index(deployment)
  end
  expires_at, indexing.on = rt.time.now() + INDEX_LIFETIME, deployments ~= nil
  return failure
end

---@param rt Runtime
---@param deployment Object
---@param name? string
---@return Object?
local function sibling(rt, deployment, name)
  return name and rt.kube.cached(tables.merge(KIND, { namespace = deployment.metadata.namespace, name = name }))
end

---The Deployment itself if it is being deleted, or else the ancestor whose deletion will take it.
---@param rt Runtime
---@param deployment Object?
---@return Object?
local function deleted_with(rt, deployment)
  for _ = 0, DEEPEST do
    if not deployment or deployment.metadata.deletionTimestamp then
      return deployment
    end
    deployment = sibling(rt, deployment, record.parent_of(deployment))
  end
end

---A deletion in the foreground reaches the children at once, while their parent may still be held.
---@param rt Runtime
---@param deployment Object
---@return Object? parent
local function held_parent(rt, deployment)
  local parent = sibling(rt, deployment, record.parent_of(deployment))
  local is_held = parent
    and parent.metadata.deletionTimestamp
    and tables.index_of(parent.metadata.finalizers, names.FINALIZER)
    and not conditions.holding(parent, "Removing")
  return is_held and parent or nil
end

---Those that depend on it and have run, with the last name first: a tool deletes that one last.
---@param rt Runtime
---@param deployment Object
---@return fun(): Object?
local function each_dependant(rt, deployment)
  local name = deployment.metadata.name
  local candidates = tables.sorted_keys(index[deployment.metadata.namespace .. "/" .. name] or {})
  return function()
    while candidates[1] do
      local candidate = sibling(rt, deployment, table.remove(candidates))
      local status = tables.dig(candidate, "status") or {}
      local has_run = phases.of(status) ~= "Pending" or (status.attempt or 1) > 1
      if has_run and tables.find(tables.dig(candidate, "spec", "dependsOn"), "name", name) then
        return candidate
      end
    end
  end
end

---Whether the deletion of `first` waits, through dependants, parents and children, for that of `target`.
---@param rt Runtime
---@param first Object
---@param target Object
---@return boolean
local function waits_for(rt, first, target)
  local queue, seen = { first }, {}
  for _, waiter in ipairs(queue) do
    if waiter.metadata.uid == target.metadata.uid then
      return true
    elseif not seen[waiter.metadata.uid] then
      seen[waiter.metadata.uid] = true
      for dependant in each_dependant(rt, waiter) do
        queue[#queue + 1] = deleted_with(rt, dependant)
      end
      queue[#queue + 1] = held_parent(rt, waiter)
      for _, name in ipairs(tables.dig(waiter, "status", "children") or {}) do
        local child = sibling(rt, waiter, name)
        queue[#queue + 1] = child and owners.owns(waiter, child) and child or nil
      end
    end
  end
  return false
end

---@param rt Runtime
---@param attempt Attempt of a Deployment that is being deleted
---@return Failure? failure the dependant or the parent that it waits for
function dependants.check(rt, attempt)
  local failure = not indexing.on and build_index(rt)
  if failure then
    return failure
  end
  local deployment = attempt.deployment
  local grace_left = GRACE - duration.since(rt, deployment.metadata.deletionTimestamp)
  for dependant in each_dependant(rt, deployment) do
    local going, name = deleted_with(rt, dependant), dependant.metadata.name
    local is_descendant = going and going.metadata.uid == deployment.metadata.uid -- the children go next
    -- Cycles are rare, so they are looked for only once the deletion is slow.
    if not is_descendant and (grace_left > 0 or (going and not waits_for(rt, going, deployment))) then
      dependencies.follow(rt, attempt, name)
      local message = going and "%s depends on this Deployment, and is removed first."
        or "%s depends on this Deployment. If it is deleted too within seconds, it is removed first."
      return failures.waiting(message:format(name), grace_left > 0 and grace_left or 30, "Dependants")
    end
  end
  local parent = held_parent(rt, deployment)
  if parent then
    dependencies.follow(rt, attempt, parent.metadata.name)
    return failures.waiting(
      ("The removal of its parent %s has yet to begin."):format(parent.metadata.name),
      30,
      "Parent"
    )
  end
end

return dependants
