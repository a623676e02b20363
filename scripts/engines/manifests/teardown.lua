-- Removes what a deleted Deployment applied, and then its revisions.
local Budget = require("engines.manifests.budget")
local KIND = require("reconcile.deployment.kind")
local anchor = require("engines.manifests.anchor")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local owners = require("lib.owners")
local refusals = require("lib.refusals")
local removal = require("engines.manifests.removal")
local retention = require("engines.manifests.retention")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")
local text = require("lib.text")
local waves = require("engines.manifests.waves")

local FORBIDDEN_PATIENCE = 300

---@class Teardown: WaveCursor
---@field left table<string, true> the objects that it has given up on
---@field refusal? string why it gave up on the first
---@field gives_up? boolean

---By the Deployment's uid. After a restart it starts at the top, and finds those gone.
---@type table<string, Teardown>
local under_way = {}

---@param rt Runtime
---@param attempt Attempt
---@return boolean
local function is_out_of_patience(rt, attempt)
  local shown = conditions.find(attempt.deployment, "Removing") or {}
  return shown.reason == "Forbidden" and duration.since(rt, shown.lastTransitionTime) >= FORBIDDEN_PATIENCE
end

---@param rt Runtime
---@param attempt Attempt
---@param teardown Teardown
---@param action fun(entry: InventoryEntry): Failure?
---@return fun(entry: InventoryEntry): Failure?
local function skipping_forbidden(rt, attempt, teardown, action)
  return function(entry)
    local failure = not teardown.left[entries.title(entry)] and action(entry) or nil
    if not (failure and refusals.is_forbidden(failure)) then
      return failure
    end
    failure = refusals.explain(failure, attempt.namespace, attempt:account())
    teardown.gives_up = teardown.gives_up or is_out_of_patience(rt, attempt)
    if teardown.gives_up then
      teardown.left[entries.title(entry)], teardown.refusal = true, teardown.refusal or failure.message
    end
    return not teardown.gives_up and failure or nil
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param teardown Teardown
local function warn_of_leftovers(rt, attempt, teardown)
  local message = ("Gave up after %d minutes, since %s. These may be left: %s."):format(
    FORBIDDEN_PATIENCE / 60,
    teardown.refusal,
    text.listing(tables.sorted_keys(teardown.left), 10)
  )
  rt.log.warn(message) -- a namespace that is going takes no Events
  rt.kube.event(attempt.deployment, { reason = "TeardownAbandoned", message = message, warning = true })
end

---Garbage collection would take a child only afterwards, when the operator that its resources need may be gone.
---@param rt Runtime
---@param attempt Attempt
---@return Failure?
local function remove_children(rt, attempt)
  for _, name in ipairs(tables.dig(attempt.deployment, "status", "children") or {}) do
    local child, failure = rt.kube.cached(tables.merge(KIND, { namespace = attempt.namespace, name = name }))
    if child and owners.owns(attempt.deployment, child) then
      if not child.metadata.deletionTimestamp then
        failure = select(2, rt.kube.delete(child, { propagation = "Foreground" }))
      end
      return failure or failures.waiting(("Removing the child Deployment %s first."):format(name))
    elseif failures.unless_absent(failure) then
      return failure
    end
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param heads RevisionHead[]
---@param teardown Teardown
---@return Failure?
local function remove_objects(rt, attempt, heads, teardown)
  local list, failure = removal.candidates(rt, attempt, heads)
  failure = failure or (list and list[1] and remove_children(rt, attempt))
  if not list or failure then
    return failure
  end
  local budget = Budget.new(rt)
  local plan = removal.plan(rt, attempt, { account = attempt:account(), budget = budget })
  plan.act = skipping_forbidden(rt, attempt, teardown, plan.act)
  plan.settle = skipping_forbidden(rt, attempt, teardown, plan.settle)
  local hindrance = waves.walk(list, teardown, budget, plan)
  if not list[teardown.at] then
    return nil
  elseif not hindrance then
    return failures.waiting(("Removing the objects of the release, of which there are %d."):format(#list), 0.01)
  end
  local message = ("%s: %s"):format(entries.title(list[teardown.at]), hindrance.message)
  if refusals.is_forbidden(hindrance) then
    local words = ("Cannot remove %s. After %d minutes it is left."):format(message, FORBIDDEN_PATIENCE / 60)
    return failures.waiting(words, 5, "Forbidden")
  end
  local waited = duration.since(rt, attempt.deployment.metadata.deletionTimestamp)
  return failures.waiting(("Removing %s."):format(message), math.min(0.5 + waited / 10, 30))
end

---@param rt Runtime
---@param attempt Attempt
---@return Failure?
return function(rt, attempt)
  local heads, failure = revisions.heads(rt, attempt)
  if not heads then
    return failure
  end
  local is_orphaned
  is_orphaned, failure = anchor.is_orphaned(rt, attempt)
  if failure then
    return failure
  end
  local uid = attempt.deployment.metadata.uid
  local teardown = under_way[uid] or { at = 1, left = {} }
  under_way[uid] = teardown
  failure = not is_orphaned and remove_objects(rt, attempt, heads, teardown) or nil
  if failure then -- an absence would be taken to mean that nothing is left to do
    return failures.is_absence(failure) and failures.waiting("Removing the objects of the release.", 1) or failure
  elseif teardown.refusal then
    warn_of_leftovers(rt, attempt, teardown)
  end
  under_way[uid] = nil
  return retention.delete_all(rt, attempt, heads)
end
