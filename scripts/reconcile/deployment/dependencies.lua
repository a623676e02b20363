-- spec.dependsOn.
local KIND = require("lib.deployment_kind")
local again = require("reconcile.deployment.again")
local conditions = require("lib.conditions")
local failures = require("lib.failures")
local phases = require("lib.phases")
local tables = require("lib.tables")

local dependencies = {}

-- For each Deployment, those to wake when it changes. Every reconcile of theirs fills it again, also after a restart.
local dependants, entries, following = {}, 0, { on = false }
local MOST_ENTRIES = 50000 -- what is forgotten past this is made up for by the resync

---@type Watch
dependencies.watch = tables.merge(KIND, {
  wake_while = following,
  ---@param _ Runtime
  ---@param object Object
  ---@return ObjectKey[]
  wake = function(_, object)
    local key, woken = object.metadata.namespace .. "/" .. object.metadata.name, {}
    for name in pairs(dependants[key] or {}) do
      woken[#woken + 1] = { namespace = object.metadata.namespace, name = name }
    end
    dependants[key], entries = nil, entries - #woken
    following.on = entries > 0
    return woken
  end,
})

---Reads another Deployment of the namespace, and has its next change wake this one.
---@param rt Runtime
---@param attempt Attempt
---@param name string
---@return Object? dependency
---@return Failure? failure
function dependencies.follow(rt, attempt, name)
  if entries > MOST_ENTRIES then
    dependants, entries = {}, 0
  end
  local key = attempt.namespace .. "/" .. name
  dependants[key], following.on = dependants[key] or {}, true
  entries, dependants[key][attempt.name] = entries + (dependants[key][attempt.name] and 0 or 1), true
  return rt.kube.cached(tables.merge(KIND, { namespace = attempt.namespace, name = name }))
end

---One whose latest edit or rerun has yet to be seen may be about to run again.
---@param rt Runtime
---@param dependency Object
---@return boolean
local function is_met(rt, dependency)
  local status = dependency.status or {}
  return status.phase == "Succeeded"
    and tables.dig(conditions.find(dependency, "Ready"), "status") ~= "False"
    and status.observedGeneration == dependency.metadata.generation
    and not dependency.metadata.deletionTimestamp
    and not again.asked(rt, dependency --[[@as Deployment]])
end

---The names on a path of waiting Deployments that leads back to this one.
---@param rt Runtime
---@param attempt Attempt
---@return string[]?
local function find_cycle(rt, attempt)
  ---@type Object[], table<string, string>
  local queue, reached_from = { attempt.deployment }, {}
  for _, waiter in ipairs(queue) do
    for _, item in ipairs(tables.dig(waiter, "spec", "dependsOn") or {}) do
      if item.name == attempt.name then
        local path, name = { attempt.name }, waiter.metadata.name
        while name do
          table.insert(path, 1, name)
          name = reached_from[name]
        end
        return path
      elseif not reached_from[item.name] then
        reached_from[item.name] = waiter.metadata.name
        local dependency = dependencies.follow(rt, attempt, item.name)
        queue[#queue + 1] = dependency and phases.of(dependency.status) == "Pending" and dependency or nil
      end
    end
  end
end

local WORDS_BY_REASON = {
  { "DependencyMissing", "which does not exist" },
  { "DependencyFailed", "which has failed; a rerun that succeeds releases this" },
  { "DependencyOutdated", "whose spec is not the one that succeeded; its condition Stalled says why" },
  { "DependencyPending", "which has yet to succeed" },
}

---@param dependency Object?
---@return string reason
local function why_unmet(dependency)
  if not dependency then
    return "DependencyMissing"
  elseif phases.of(dependency.status) == "Failed" then
    return "DependencyFailed"
  end
  return conditions.holding(dependency, "Stalled") and "DependencyOutdated" or "DependencyPending"
end

---@param rt Runtime
---@param attempt Attempt
---@return Failure? failure what it waits for
function dependencies.check(rt, attempt)
  local unmet = {}
  for _, item in ipairs(attempt.spec.dependsOn or {}) do
    local dependency, failure = dependencies.follow(rt, attempt, item.name)
    if failure and not failures.is_absence(failure) then
      return failure
    elseif not (dependency and is_met(rt, dependency)) then
      local reason = why_unmet(dependency)
      unmet[reason] = tables.concat(unmet[reason], { item.name })
    end
  end
  local cycle = next(unmet) and find_cycle(rt, attempt)
  if cycle then
    return failures.waiting("dependsOn is a cycle: " .. table.concat(cycle, " -> "), 30, "DependencyCycle")
  end
  local clauses, first_reason = {}, nil
  for _, case in ipairs(WORDS_BY_REASON) do
    for _, name in ipairs(unmet[case[1]] or {}) do
      clauses[#clauses + 1], first_reason = ("%s, %s"):format(name, case[2]), first_reason or case[1]
    end
  end
  return first_reason
    and failures.waiting(("Waiting for %s."):format(table.concat(clauses, "; and for ")), 30, first_reason)
end

return dependencies
