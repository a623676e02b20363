-- After an attempt: keeps the anchor in place, cleans up hooks, and does the prune that the rollout had to put off.
local Budget = require("engines.manifests.budget")
local Removal = require("engines.manifests.removal")
local cleanup = require("engines.manifests.cleanup")
local duration = require("lib.duration")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local revisions = require("engines.manifests.revisions")
local succession = require("engines.manifests.succession")
local tables = require("lib.tables")
local waves = require("engines.manifests.waves")

local tidy = {}

local PATIENCE = 600

---@class Tidying: WaveCursor
---@field name string the revision's
---@field cleaned integer how many entries the cleanup has passed
---@field is_over? boolean

---By the Deployment's uid. After a restart the work starts at the top, and finds those gone.
---@type table<string, Tidying>
local under_way = {}

---@param rt Runtime
---@param attempt Attempt
---@param revision Revision
---@param prune WaveCursor
---@return Failure?
local function prune_late(rt, attempt, revision, prune)
  local budget, waited = Budget.new(rt), duration.since(rt, attempt.deployment.status.completedAt)
  local removal, failure = Removal.open(rt, attempt, { budget = budget, staying = revision, waited = waited })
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
  local after = hindrance and math.min(0.5 + waited / 10, 10) or 0.01
  return removal.list[prune.at] and failures.waiting("Pruning what has left the release.", after, "PruneDeferred")
    or nil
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
  local uid, run = attempt.deployment.metadata.uid, attempt.run or {}
  local name = (run.deferred or run.cleanup) and run.name or nil
  local work = tables.dig(under_way, uid, "name") == name and under_way[uid]
    or name and { name = name, at = 1, cleaned = 0 }
  under_way[uid] = work
  if not work or work.is_over then
    return nil
  end
  local revision
  revision, failure = revisions.load(rt, attempt, work.name)
  if not revision then
    return failures.unless_absent(failure)
  end
  failure = cleanup.advance(rt, attempt, revision, work) or (run.deferred and prune_late(rt, attempt, revision, work))
  work.is_over = not failure
  return failure
end

---@param attempt Attempt
function tidy.forget(attempt)
  under_way[attempt.deployment.metadata.uid] = nil
end

return tidy
