-- What follows an attempt, once its outcome is in status: a Job gets its TTL, a hook's delete policy is carried out,
-- and a prune that the rollout had to put off is done. Any sooner, and a restart could find a Job gone and not know how
-- it had ended.
local Budget = require("engines.manifests.budget")
local Removal = require("engines.manifests.removal")
local duration = require("lib.duration")
local failures = require("lib.failures")
local fields = require("engines.manifests.fields")
local health = require("engines.manifests.health")
local history = require("engines.manifests.history")
local hooks = require("engines.manifests.hooks")
local inventory = require("engines.manifests.inventory")
local kustomize = require("engines.manifests.kustomize")
local ownership = require("engines.manifests.ownership")
local refusals = require("lib.refusals")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local tables = require("lib.tables")
local need, fail, wait = step.need, step.fail, step.wait

local tidy = {}

local PRUNE_TIMEOUT = 600
local REMEMBERED = 24 * 3600

---It lives in a memo. If that is lost, the work starts at the top and finds those objects done.
---@class TidyCursor: BatchCursor
---@field cleaned integer how many entries the cleanup has passed
---@field is_done? boolean

---@param entry InventoryEntry
---@return boolean
function tidy.needs_cleanup(entry)
  local hook = entry.hook or {}
  return (entry.ttl or hook.succeeded or hook.failed) ~= nil
end

---@param rt Runtime
---@param kube Kube
---@param entry InventoryEntry
---@param live Object
---@return boolean?
local function is_deleted_by_policy(rt, kube, entry, live)
  if not (entry.hook and hooks.may_delete(entry, live)) then
    return false
  end
  local verdict = health.judge(rt, kube, live, entry.wait ~= "None" and entry.wait or nil)
  return (entry.hook.succeeded and (verdict.status == "Healthy" or verdict.reason == "NoStatus"))
    or (entry.hook.failed and (verdict.status == "Failed" or verdict.status == "Degraded"))
end

---An object that this attempt did not apply is left alone: it may be an earlier attempt's, or somebody else's by now.
---@param rt Runtime
---@param attempt Attempt
---@param revision Revision
---@param entry InventoryEntry
local function clean_up(rt, attempt, revision, entry)
  local kube = rt.kube.as(attempt.namespace, revision.account)
  local live = need(kube.get(entry))
  if not ownership.is_current(attempt, live) or live.metadata.deletionTimestamp then
    return
  elseif is_deleted_by_policy(rt, kube, entry, live) then
    need(kube.delete(live, { resource_version = live.metadata.resourceVersion }))
  elseif entry.ttl and not tables.dig(live, "spec", "ttlSecondsAfterFinished") then
    -- It is applied whole, because a patch has another field manager and would outlast the next apply.
    local wanted = ownership.mark(rt, attempt, entry, revisions.object(rt, revision, entry))
    wanted.metadata.uid = live.metadata.uid
    need(fields.apply(rt, kube, wanted))
  end
end

---What is refused is left with a Warning, so that it holds up no later attempt.
---@param rt Runtime
---@param attempt Attempt
---@param revision Revision
---@param cursor TidyCursor
local function clean_up_all(rt, attempt, revision, cursor)
  local budget = Budget.new(rt)
  for position = cursor.cleaned + 1, #revision.entries do
    local entry, failure = revision.entries[position], nil
    if tidy.needs_cleanup(entry) then
      if budget:is_spent() then
        wait("Cleaning up hooks and Jobs.", Budget.PAUSE)
      end
      budget:spend(entry.size)
      failure = failures.unless_absent(step.failure_of(clean_up, rt, attempt, revision, entry))
    end
    if failure then
      local cause = refusals.explain(failure, attempt.namespace, revision.account).message
      local message = ("Cannot clean up %s: %s"):format(inventory.title(entry), cause)
      if failure.retryable and not refusals.is_forbidden(failure) then
        wait(message)
      end
      rt.kube.event(attempt.deployment, { reason = "CleanupIncomplete", message = message, warning = true })
    end
    cursor.cleaned = position
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param revision Revision
---@param cursor TidyCursor
local function prune(rt, attempt, revision, cursor)
  local waited = duration.since(rt, attempt.deployment.status.completedAt)
  local removal = Removal.open(rt, attempt, { budget = Budget.new(rt), staying = revision, waited = waited })
  local blocker = removal:advance(cursor, function(entry, failure)
    if (failure.retryable or failure.kind == "Waiting") and waited < PRUNE_TIMEOUT then
      return false
    end
    Removal.warn_unpruned(rt, attempt, ("%s: %s"):format(inventory.title(entry), failure.message))
    return true
  end)
  if removal.entries[cursor.at] then
    local after = blocker and math.min(0.5 + waited / 10, 10) or Budget.PAUSE
    wait("Pruning what has left the release.", after, "PruneDeferred")
  end
end

---Somebody may have deleted the anchor. A permanent failure to make it again is only logged, so that it does not hold
---up the next attempt, which fails for it and says why.
---@param rt Runtime
---@param attempt Attempt
local function restore_anchor(rt, attempt)
  local anchor = history.inherit(rt, attempt)
  local failure = anchor and step.failure_of(anchor.ensure, anchor)
  if failure and (failure.retryable or failure.kind == "Waiting") then
    fail(failure)
  elseif failure then
    rt.log.warn("cannot make the anchor", { error = failure.message })
  end
end

---@param rt Runtime
---@param attempt Attempt
function tidy.advance(rt, attempt)
  kustomize.discard(rt, attempt)
  restore_anchor(rt, attempt)
  local run = attempt.run or {}
  if not (run.name and (run.deferred or run.cleanup)) then
    return
  end
  local memo = ("manifests/tidy/%s/%s"):format(attempt.deployment.metadata.uid, run.name)
  local cursor = rt.memo.get(memo) or { at = 1, cleaned = 0 }
  rt.memo.set(memo, cursor, REMEMBERED)
  local revision = not cursor.is_done and revisions.find(rt, attempt, run.name)
  if revision then
    clean_up_all(rt, attempt, revision, cursor)
    if run.deferred then
      prune(rt, attempt, revision, cursor)
    end
    cursor.is_done = true
  end
end

return tidy
