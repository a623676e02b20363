-- An object passes from one Deployment's release to another's without being deleted. The heir waits in its check. The
-- giver does not prune or remove the object, but orphans it and names the heir on it. Both must be in one namespace,
-- so that no tenant's release can take another's object or keep it from being removed.
local Budget = require("engines.manifests.budget")
local KIND = require("lib.deployment_kind")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local failures = require("lib.failures")
local inventory = require("engines.manifests.inventory")
local names = require("lib.names")
local owners = require("lib.owners")
local ownership = require("engines.manifests.ownership")
local preview = require("engines.manifests.preview")
local refusals = require("lib.refusals")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local tables = require("lib.tables")
local walk = require("engines.manifests.walk")
local need, optional, check, wait = step.need, step.optional, step.check, step.wait

---What one reconcile has found out about its siblings, the other Deployments of its namespace.
---@class Handover
---@field private rt Runtime
---@field private attempt Attempt
---@field private is_pruning boolean for a giver: it is not being deleted
---@field private waited number for a giver: seconds since its removal began
---@field private listings table<string, Listing> by name, for each sibling's latest attempt
---@field private forecasts table<string, Listing> by name, for the attempt that each has yet to start
---@field is_reading? boolean
---@field private givers table<string, Object|false>
---@field private candidates? Object[] the siblings that may want objects, once they have been surveyed
---@field private unread? Failure the wait for a sibling whose release is not known yet
---@field private renamed? Failure the wait for a sibling that is this Deployment under a new name
local Handover = {}
Handover.__index = Handover

---The objects of a release, and the account that applies them. With no keys, the release is not known.
---@alias Listing { keys: table<string, true>?, account: string? }

local UNREAD_TIMEOUT = 300 -- seconds that a giver waits for a release which cannot be read
local GRACE = 30 -- a sibling that is edited later into a removal is not waited for, or a busy namespace would block it
local RELEASE_FIELDS = { "manifests", "parameters", "release", "repoName", "repoURL", "values", "valuesFrom" }
local SIBLING_FIELDS = tables.sorted_keys(tables.set([[
  spec.dependsOn spec.manifests spec.release spec.rerunOnChange spec.suspend status.admission status.attempt
  status.chainedAttempt status.conditions status.failureCategory status.observedGeneration status.phase status.release
  status.run
]]))

---@param rt Runtime
---@param attempt Attempt
---@param removal? RemovalOptions for a giver
---@return Handover
function Handover.new(rt, attempt, removal)
  local self = { rt = rt, attempt = attempt, listings = {}, forecasts = {}, givers = {} }
  self.is_pruning, self.waited = removal ~= nil and removal.staying ~= nil, removal and removal.waited or 0
  return setmetatable(self, Handover)
end

---The objects of a sibling's latest attempt, if its run is a revision.
---@private
---@param sibling Object
---@return Listing
function Handover:listing(sibling)
  local name, run = sibling.metadata.name, tables.dig(sibling, "status", "run", "name")
  if names.is_valid(run) and not self.listings[name] then
    local revision, failure = step.try(revisions.find, self.rt, sibling.metadata, run)
    check(failure and failure.retryable and failure or nil)
    self.listings[name] = revision and { keys = inventory.keys(revision.entries), account = revision.account } or {}
  end
  return self.listings[name] or {}
end

---For the heir: whether a sibling has given up the object. It waits while the sibling's release still has it.
---@param entry InventoryEntry
---@param live Object
---@return boolean
function Handover:is_handed_over(entry, live)
  local attempt, owner = self.attempt, ownership.last_owner(live)
  if not owner or owner.namespace ~= attempt.namespace or owner.name == attempt.name or ownership.controller(live) then
    return false
  elseif owner.has_orphaned and owner.heir == ownership.name_of(attempt) then
    return true
  elseif self.givers[owner.name] == nil then
    local ref = tables.merge(KIND, { namespace = owner.namespace, name = owner.name })
    self.givers[owner.name] = optional(self.rt.kube.get(ref)) or false
  end
  local giver = self.givers[owner.name]
  if not giver or owner.has_orphaned then
    return giver ~= false
  end
  -- The heir does not wait for the giver's removal or prune, which may itself be waiting for the heir.
  local removing = conditions.find(giver, "Removing") or {}
  if removing.status == "True" or removing.reason == "Dependants" then
    return true
  end
  local keys = self:listing(giver).keys
  if not keys or keys[inventory.key(entry)] then
    local message = "it belongs to the Deployment %s, which hands it over once it leaves that release or is deleted"
    wait(message:format(ownership.name_of(owner)), nil, "HandOver")
  end
  return true
end

---Whether its spec asks for a release that it has not stored as a revision.
---@param sibling Object
---@return boolean
local function has_unstored_release(sibling)
  local status, spec = sibling.status or {}, sibling.spec or {}
  local is_edited = status.observedGeneration ~= sibling.metadata.generation
    or status.release ~= spec.release
    or conditions.holding(sibling, "SpecChanged") ~= nil
    or (status.phase == "Running" and spec.rerunOnChange == true)
  return spec.manifests ~= nil
    and (is_edited or not (status.run or status.phase == "Succeeded" or status.failureCategory == "Cancelled"))
end

---A rollout that got past its check without meeting another Deployment's object needs none.
---@param sibling Object
---@return boolean
local function may_want_objects(sibling)
  local status = sibling.status or {}
  return (tables.dig(status, "run", "step") == "check" or tables.dig(status, "run", "inherits") == true)
    and status.failureCategory ~= "Cancelled"
end

---@private
---@param sibling Object with only SIBLING_FIELDS
---@return Deployment? whole
function Handover:whole(sibling)
  return (self.rt.kube.cached(tables.merge(KIND, { metadata = sibling.metadata }))) --[[@as Deployment?]]
end

---Whether a sibling whose release we cannot read is about to read it itself, and so is worth waiting for.
---@private
---@param sibling Object
---@return "Unread"|"Behind"|nil reason Behind, if it may not start before this attempt has ended
function Handover:reason_to_wait_for(sibling)
  local status, spec = sibling.status or {}, sibling.spec or {}
  local is_unseen = status.observedGeneration ~= sibling.metadata.generation
  if spec.suspend or not (is_unseen or (status.phase or "Pending") == "Pending") then
    return nil
  end
  local pending_since = not is_unseen and tables.dig(conditions.find(sibling, "Progressing"), "lastTransitionTime")
  local age = pending_since and duration.since(self.rt, pending_since) or 0
  local depends_on_us = tables.find(spec.dependsOn, "name", self.attempt.name)
  if self.waited > age + GRACE and not owners.owns(self.attempt.deployment, sibling) then
    return nil
  elseif status.admission == "Queued" or (self.is_pruning and depends_on_us) then
    return "Behind"
  end
  return age < UNREAD_TIMEOUT and "Unread" or nil
end

---Reads the release that a sibling has yet to start, as far as the budget allows.
---@private
---@param sibling Object
---@param budget Budget
function Handover:forecast(sibling, budget)
  local name, whole = sibling.metadata.name, has_unstored_release(sibling) and self:whole(sibling)
  if not whole then
    return
  end
  local listing = preview.forecast(self.rt, self.attempt.settings, whole, budget)
  local reason = not listing and "Unread" or not tables.dig(listing, "keys") and self:reason_to_wait_for(sibling)
  self.forecasts[name] = listing
  if reason and not self.unread then
    self.unread = failures.waiting(("the Deployment %s has yet to read its release"):format(name), nil, reason)
  end
end

---Whether a sibling whose release cannot be read, or a child that it has yet to make, has our release and values. That
---is what a rename looks like, so it is waited for however long it takes.
---@private
---@param sibling Object
---@return boolean
function Handover:is_rename(sibling)
  local status, is_unstored = sibling.status or {}, has_unstored_release(sibling)
  local is_done = (status.phase == "Failed" and not is_unstored) or status.chainedAttempt == (status.attempt or 1)
  -- One that depends on this Deployment can never start, now that this one is being deleted.
  if is_done or tables.find(tables.dig(sibling, "spec", "dependsOn"), "name", self.attempt.name) then
    return false
  end
  local spec = tables.dig(self:whole(sibling), "spec")
  if not is_unstored or tables.dig(self.forecasts, sibling.metadata.name, "keys") then
    spec = tables.dig(spec, "postDeployment")
  end
  while spec do
    local is_same = true
    for _, field in ipairs(RELEASE_FIELDS) do
      is_same = is_same and tables.equal(spec[field], self.attempt.spec[field])
    end
    if is_same then
      return true
    end
    spec = tables.dig(spec, "postDeployment")
  end
  return false
end

---Finds the siblings that may want objects, and those that must be waited for.
---@private
---@return Object[] candidates
function Handover:find_candidates()
  local attempt, budget, candidates = self.attempt, Budget.new(self.rt), {}
  local is_unchained = self.is_pruning and attempt.deployment.status.chainedAttempt ~= attempt.number
  if is_unchained and tables.dig(attempt.spec, "postDeployment", "manifests") then
    self.unread = failures.waiting("its child has yet to read its release", nil, "Behind")
  end
  local query = tables.merge(KIND, { namespace = attempt.namespace, keep = SIBLING_FIELDS })
  for _, sibling in ipairs(need(self.rt.kube.cached_list(query))) do
    local name = sibling.metadata.name
    self.rt.yield()
    if name ~= attempt.name and not sibling.metadata.deletionTimestamp then
      self:forecast(sibling, budget)
      if not (self.is_pruning or self.renamed) and self:is_rename(sibling) then
        self.renamed = failures.waiting(("the Deployment %s has yet to start the same release"):format(name))
      end
      if may_want_objects(sibling) or tables.dig(self.forecasts, name, "keys") then
        table.insert(candidates, sibling)
      end
    end
  end
  return candidates
end

---@private
---@return Object[] candidates which are found once in a reconcile
function Handover:survey()
  self.candidates = self.candidates or walk.read_once(self, self.find_candidates)
  return self.candidates
end

---Whether a sibling's release lists the object, and its account could write it.
---@private
---@param sibling Object
---@param entry InventoryEntry
---@param live Object
---@return boolean
function Handover:is_heir(sibling, entry, live)
  local key, listing = inventory.key(entry), self.forecasts[sibling.metadata.name] or {}
  if not tables.dig(listing.keys, key) and may_want_objects(sibling) then
    listing = self:listing(sibling)
  end
  if not tables.dig(listing.keys, key) then
    return false
  end
  local kube = self.rt.kube.as(self.attempt.namespace, assert(listing.account))
  local _, refusal = kube.patch(live, { metadata = { uid = live.metadata.uid } }, { dry_run = true })
  check(refusal and refusal.retryable and refusal or nil)
  return not refusals.lacks_permission(refusal)
end

---For the giver: whether any sibling wants objects, or may yet turn out to.
---@return boolean
function Handover:may_have_heirs()
  return (self:survey()[1] or self.unread or self.renamed) ~= nil
end

---For the giver: the sibling that is to have an object which this Deployment is done with. While that cannot be told it
---waits, with the reason Behind if waiting within this attempt would be a deadlock.
---@param entry InventoryEntry
---@param live Object
---@return string? heir its name
function Handover:heir_of(entry, live)
  for _, sibling in ipairs(self:survey()) do
    if self:is_heir(sibling, entry, live) then
      return sibling.metadata.name
    end
  end
  check(self.renamed or (self.waited < UNREAD_TIMEOUT and self.unread or nil))
end

return Handover
