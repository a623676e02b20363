-- What waits until an attempt's outcome is in status: a Job gets its TTL, and a hook's delete policy is carried out.
-- Any sooner, and a restart could find the object gone, and not know how it had ended.
local Budget = require("engines.manifests.budget")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local health = require("engines.manifests.health")
local hooks = require("engines.manifests.hooks")
local ownership = require("engines.manifests.ownership")
local refusals = require("lib.refusals")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

local cleanup = {}

---@param entry InventoryEntry
---@return boolean
local function needs_cleanup(entry)
  local hook = entry.hook or {}
  return (entry.ttl or hook.succeeded or hook.failed) ~= nil
end

---@param list InventoryEntry[]
---@return true?
function cleanup.is_needed(list)
  for _, entry in ipairs(list) do
    if needs_cleanup(entry) then
      return true
    end
  end
end

---@param rt Runtime
---@param kube Kube
---@param entry InventoryEntry
---@param live Object
---@return boolean?
local function is_to_be_deleted(rt, kube, entry, live)
  if not (entry.hook and hooks.may_delete(entry, live)) then
    return false
  end
  local verdict = health.judge(rt, kube, live, entry.wait ~= "None" and entry.wait or nil)
  return (entry.hook.succeeded and (verdict.status == "Healthy" or verdict.reason == "NoStatus"))
    or (entry.hook.failed and (verdict.status == "Failed" or verdict.status == "Degraded"))
end

---@param rt Runtime
---@param attempt Attempt
---@param revision Revision
---@param entry InventoryEntry
---@return Failure?
local function clean_up(rt, attempt, revision, entry)
  local kube = rt.kube.as(attempt.namespace, revision.account)
  local live, failure = kube.get(entry)
  if not (live and ownership.is_current(attempt, live)) or live.metadata.deletionTimestamp then
    return failure
  elseif is_to_be_deleted(rt, kube, entry, live) then
    return select(2, kube.delete(live))
  elseif not entry.ttl or tables.dig(live, "spec", "ttlSecondsAfterFinished") then
    return nil
  end
  local wanted, lost = revisions.object(rt, revision, entry)
  if not wanted then
    return lost
  end
  wanted.metadata.uid = live.metadata.uid -- a patch would have another field manager, and outlast the next apply
  return select(2, kube.apply(ownership.mark(rt, attempt, entry, wanted), { force = true }))
end

---Goes on as far as suits one reconcile. What is refused is left with a Warning, and holds up no later attempt.
---@param rt Runtime
---@param attempt Attempt
---@param revision Revision
---@param cursor { cleaned: integer } moved in place
---@return Failure? Waiting while there is more to do
function cleanup.advance(rt, attempt, revision, cursor)
  local budget = Budget.new(rt)
  for position = cursor.cleaned + 1, #revision.entries do
    local entry, failure = revision.entries[position], nil
    if needs_cleanup(entry) then
      if budget:is_spent() then
        return failures.waiting("Cleaning up hooks and Jobs.", 0.01)
      end
      budget:spend(entry.size)
      failure = failures.unless_absent(clean_up(rt, attempt, revision, entry))
    end
    if failure then
      local cause = refusals.explain(failure, attempt.namespace, revision.account).message
      local message = ("Cannot clean up %s: %s"):format(entries.title(entry), cause)
      if failure.retryable and not refusals.is_forbidden(failure) then
        return failures.waiting(message)
      end
      rt.kube.event(attempt.deployment, { reason = "CleanupIncomplete", message = message, warning = true })
    end
    cursor.cleaned = position
  end
end

return cleanup
