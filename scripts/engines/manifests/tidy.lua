-- After an attempt: keeps the anchor in place, and does the prune that the rollout had to put off.
local Budget = require("engines.manifests.budget")
local Removal = require("engines.manifests.removal")
local duration = require("lib.duration")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local revisions = require("engines.manifests.revisions")
local succession = require("engines.manifests.succession")
local tables = require("lib.tables")
local waves = require("engines.manifests.waves")

local tidy = {}

local PATIENCE = 600

---@class LatePrune: WaveCursor
---@field name string the revision's
---@field is_over? boolean

---By the Deployment's uid. After a restart a prune starts at the top, and finds those gone.
---@type table<string, LatePrune>
local late_prunes = {}

---@param rt Runtime
---@param attempt Attempt
---@param prune LatePrune
---@return Failure?
local function prune_late(rt, attempt, prune)
  local revision, failure = revisions.load(rt, attempt, prune.name)
  if not revision then
    return failures.unless_absent(failure)
  end
  local budget, waited = Budget.new(rt), duration.since(rt, attempt.deployment.status.completedAt)
  local removal
  removal, failure = Removal.open(rt, attempt, { budget = budget, staying = revision, waited = waited })
  if not removal then
    return failure
  end
  local plan = removal:plan(function(entry, hindrance)
    local may_pass = hindrance.retryable or hindrance.kind == "Waiting"
    if may_pass and waited < PATIENCE then
      return hindrance
    end
    Removal.warn_unpruned(rt, attempt, ("%s: %s"):format(entries.title(entry), hindrance.message))
  end)
  local hindrance = waves.walk(removal.list, prune, budget, plan)
  prune.is_over = not removal.list[prune.at]
  local after = hindrance and math.min(0.5 + waited / 10, 10) or 0.01
  return not prune.is_over and failures.waiting("Pruning what has left the release.", after, "PruneDeferred") or nil
end

---@param rt Runtime
---@param attempt Attempt
---@return Failure?
function tidy.advance(rt, attempt)
  local failure, is_about_the_anchor = succession.settle(rt, attempt)
  if failure and is_about_the_anchor and not (failure.retryable or failure.kind == "Waiting") then
    -- This must not hold up the next attempt, which fails for it and says why.
    rt.log.warn("cannot make the anchor", { error = failure.message })
  elseif failure then
    return failure
  end
  local uid, name = attempt.deployment.metadata.uid, tables.dig(attempt.run, "deferred") and attempt.run.name
  local prune = tables.dig(late_prunes, uid, "name") == name and late_prunes[uid] or name and { name = name, at = 1 }
  late_prunes[uid] = prune
  return prune and not prune.is_over and prune_late(rt, attempt, prune) or nil
end

---@param attempt Attempt
function tidy.forget(attempt)
  late_prunes[attempt.deployment.metadata.uid] = nil
end

return tidy
