-- Removes what a deleted Deployment applied, then its revisions, and last its anchor.
local Budget = require("engines.manifests.budget")
local Removal = require("engines.manifests.removal")
local catalog = require("engines.manifests.catalog")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local history = require("engines.manifests.history")
local inventory = require("engines.manifests.inventory")
local refusals = require("lib.refusals")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local wait = step.wait

local teardown = {}

local FORBIDDEN_MINUTES = 5 -- until it gives up on what the service account may not remove
local REMEMBERED = 3600

---It lives in a memo. If that is lost, the teardown starts at the top and finds those objects gone.
---@class TeardownCursor: BatchCursor
---@field began_at number
---@field left table<string, true> the titles of the objects that it has given up on
---@field refusal? string why it gave up on the first

---@param rt Runtime
---@param attempt Attempt
---@param reason string
---@param message string
local function warn(rt, attempt, reason, message)
  rt.log.warn(message) -- a namespace that is being deleted takes no Events
  rt.kube.event(attempt.deployment, { reason = reason, message = message, warning = true })
end

---Waits until every object is removed or given up on.
---@param rt Runtime
---@param attempt Attempt
---@param removal Removal
---@param cursor TeardownCursor
local function remove_objects(rt, attempt, removal, cursor)
  local removing = conditions.find(attempt.deployment, "Removing") or {}
  local is_overdue = removing.reason == "Forbidden"
    and duration.since(rt, removing.lastTransitionTime) >= FORBIDDEN_MINUTES * 60
  local blocker = removal:advance(cursor, function(entry, failure)
    if not refusals.is_forbidden(failure) then
      return false
    elseif not removal.orphans and (is_overdue or cursor.refusal) then
      cursor.left[inventory.title(entry)], cursor.refusal = true, cursor.refusal or failure.message
    end
    return removal.orphans or cursor.refusal ~= nil
  end)
  local entry = removal.entries[cursor.at]
  if blocker then
    local cause = ("%s: %s"):format(inventory.title(entry), blocker.message)
    if refusals.is_forbidden(blocker) then
      wait(("Cannot remove %s. After %d minutes it is left."):format(cause, FORBIDDEN_MINUTES), 5, "Forbidden")
    end
    local waited = duration.since(rt, attempt.deployment.metadata.deletionTimestamp)
    wait(("Removing %s."):format(cause), math.min(0.5 + waited / 10, 30))
  elseif entry then
    wait(("Removing the objects of the release, of which there are %d."):format(#removal.entries), Budget.PAUSE)
  end
end

---A cache that is behind still shows a deletion that has ended. Whatever has its UID by then has come from a backup.
---@param rt Runtime
---@param attempt Attempt
---@return boolean
local function is_gone(rt, attempt)
  local live = step.optional(rt.kube.get(attempt.deployment))
  return tables.dig(live, "metadata", "uid") ~= attempt.deployment.metadata.uid
end

---@param rt Runtime
---@param attempt Attempt
function teardown.advance(rt, attempt)
  local anchor, uid = history.anchor(rt, attempt), attempt.deployment.metadata.uid
  local propagation = anchor:propagation()
  if propagation == "Unknown" and is_gone(rt, attempt) then
    return
  end
  history.inherit_if_restored(rt, attempt)

  local memo = "manifests/teardown/" .. uid
  local cursor = rt.memo.get(memo) or { at = 1, left = {}, began_at = rt.time.now() }
  rt.memo.set(memo, cursor, REMEMBERED)
  local waited, orphans = rt.time.now() - cursor.began_at, propagation ~= "Cascade"
  local removal = Removal.open(rt, attempt, { budget = Budget.new(rt), waited = waited, orphans = orphans })
  remove_objects(rt, attempt, removal, cursor)
  rt.memo.set(memo, nil)

  if cursor.refusal then
    local left = text.listing(tables.sorted_keys(cursor.left), 10)
    local message = "Gave up after %d minutes, since %s. These may be left: %s."
    warn(rt, attempt, "TeardownAbandoned", message:format(FORBIDDEN_MINUTES, cursor.refusal, left))
  elseif propagation == "Unknown" and removal.entries[1] then
    local message = "The anchor is gone, so this may be --cascade=orphan. These stay: %s."
    warn(rt, attempt, "RemovalWithheld", message:format(text.listing(removal.entries, 10, inventory.title)))
  end
  removal:delete_inherited_revisions()
  revisions.delete_all(rt, attempt, removal.lineage, { [uid] = true })
  catalog.close(rt, attempt)
  anchor:remove()
end

return teardown
