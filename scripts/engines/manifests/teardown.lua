-- Removes what a deleted Deployment applied, and then its revisions.
local Anchor = require("services.anchor")
local Budget = require("engines.manifests.budget")
local Removal = require("engines.manifests.removal")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local refusals = require("lib.refusals")
local revisions = require("engines.manifests.revisions")
local succession = require("engines.manifests.succession")
local tables = require("lib.tables")
local text = require("lib.text")
local tidy = require("engines.manifests.tidy")
local waves = require("engines.manifests.waves")

local FORBIDDEN_PATIENCE = 300

---@class Teardown: WaveCursor
---@field began_at number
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
---@param reason string
---@param message string
local function warn(rt, attempt, reason, message)
  rt.log.warn(message) -- a namespace that is going takes no Events
  rt.kube.event(attempt.deployment, { reason = reason, message = message, warning = true })
end

---Says what stays though the user may have meant it to go.
---@param rt Runtime
---@param attempt Attempt
---@param removal Removal
---@param teardown Teardown
---@param lacks_proof boolean?
local function warn_of_leftovers(rt, attempt, removal, teardown, lacks_proof)
  if teardown.refusal then
    local left = text.listing(tables.sorted_keys(teardown.left), 10)
    local message = "Gave up after %d minutes, since %s. These may be left: %s."
    warn(rt, attempt, "TeardownAbandoned", message:format(FORBIDDEN_PATIENCE / 60, teardown.refusal, left))
  elseif lacks_proof and removal.list[1] then
    local message = "The anchor is gone, so this may be --cascade=orphan. These stay: %s."
    warn(rt, attempt, "RemovalWithheld", message:format(text.listing(removal.list, 10, entries.title)))
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param removal Removal
---@param teardown Teardown
---@return Failure?
local function remove_objects(rt, attempt, removal, teardown)
  local plan = removal:plan(function(entry, hindrance)
    if not refusals.is_forbidden(hindrance) then
      return hindrance
    elseif removal.orphans then -- it was to stay anyway
      return nil
    end
    teardown.gives_up = teardown.gives_up or is_out_of_patience(rt, attempt)
    if not teardown.gives_up then
      return hindrance
    end
    teardown.left[entries.title(entry)], teardown.refusal = true, teardown.refusal or hindrance.message
  end)
  local list = removal.list
  local hindrance = waves.walk(list, teardown, removal.budget, plan)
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
  local anchor, uid = Anchor.of(rt, attempt, "manifests"), attempt.deployment.metadata.uid
  local is_meant, failure, lacks_proof = anchor:is_removal_meant()
  failure = failure or succession.catch_up(rt, attempt)
  if failure then
    return failure
  end
  local teardown = under_way[uid] or { at = 1, left = {}, began_at = rt.time.now() }
  under_way[uid] = teardown
  local options = { budget = Budget.new(rt), waited = rt.time.now() - teardown.began_at, orphans = not is_meant }
  local removal
  removal, failure = Removal.open(rt, attempt, options)
  failure = failure or remove_objects(rt, attempt, assert(removal), teardown)
  if not removal or failure then -- an absence would be taken to mean that nothing is left to do
    return failures.is_absence(failure) and failures.waiting("Removing the objects of the release.", 1) or failure
  end
  warn_of_leftovers(rt, attempt, removal, teardown, not is_meant and lacks_proof)
  under_way[uid] = nil
  tidy.forget(attempt)
  return revisions.delete_all(rt, attempt, tables.sorted_keys(removal.lineage.inherited))
    or revisions.delete_all(rt, attempt, { uid })
    or anchor:remove()
end
