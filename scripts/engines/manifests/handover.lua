-- An object passes from one Deployment's release to another's without being deleted. The heir waits in its check, and
-- the giver names it on the object, in place of pruning or removing that. Both are in one namespace, because that is
-- what a tenant is: no other's release can take an object this way, or keep it from being removed.
local Budget = require("engines.manifests.budget")
local KIND = require("lib.deployment_kind")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local forecast = require("engines.manifests.forecast")
local owners = require("lib.owners")
local refusals = require("lib.refusals")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

---What one reconcile has found out about the other Deployments of its namespace.
---@class Handover
---@field private rt Runtime
---@field private attempt Attempt
---@field private listings table<string, Listing> by the Deployment's name
---@field private forecasts table<string, Listing> the same, for the attempt that each has yet to start
---@field private givers table<string, Object|false>
---@field private heirs? Object[] the Deployments that may want objects
---@field private unread? Failure why it cannot be told yet that nobody does
---@field private twin? Failure the same, where one is sure to
local Handover = {}
Handover.__index = Handover

---@alias Listing { keys: table<string, true>?, account: string? } with no keys, the release is not known

local PATIENCE = 300 -- with a Deployment whose release cannot be read yet
local GRACE = 30 -- one that is edited later is not waited for, or a busy namespace would hold up every removal
local DECIDES_OBJECTS = tables.set("manifests parameters release repoName repoURL values valuesFrom")
local SIBLING_FIELDS = {
  "spec.dependsOn",
  "spec.manifests",
  "spec.release",
  "spec.rerunOnChange",
  "spec.suspend",
  "status.admission",
  "status.attempt",
  "status.chainedAttempt",
  "status.conditions",
  "status.engine",
  "status.failureCategory",
  "status.observedGeneration",
  "status.phase",
  "status.release",
  "status.run",
}

---@param rt Runtime
---@param attempt Attempt
---@return Handover
function Handover.new(rt, attempt)
  return setmetatable({ rt = rt, attempt = attempt, listings = {}, forecasts = {}, givers = {} }, Handover)
end

---The objects in the revision of another Deployment's latest attempt.
---@private
---@param sibling Object
---@return Listing? listing
---@return Failure? failure
function Handover:listing(sibling)
  local name, status = sibling.metadata.name, sibling.status or {}
  local stored = status.engine == "manifests" and tables.dig(status, "run", "name")
  if stored and not self.listings[name] then
    local revision, failure = revisions.load(self.rt, sibling.metadata, stored)
    if failure and failure.retryable then
      return nil, failure
    end
    self.listings[name] = revision and { keys = entries.keys(revision.entries), account = revision.account } or {}
  end
  return self.listings[name] or {}
end

---For the heir: whether another Deployment of the namespace has given up an object that it has, or once had.
---@param name string that Deployment's
---@param entry InventoryEntry
---@param has_let_go boolean the object no longer names it as its owner
---@return boolean is_given_up
---@return Failure? failure Waiting, while the giver still has a use for it
function Handover:ask(name, entry, has_let_go)
  if self.givers[name] == nil then
    local giver, failure = self.rt.kube.get(tables.merge(KIND, { namespace = self.attempt.namespace, name = name }))
    if failures.unless_absent(failure) then
      return false, failure
    end
    self.givers[name] = giver or false
  end
  local giver = self.givers[name]
  if not giver or has_let_go then
    return giver ~= false
  elseif
    conditions.holding(giver, "Removing") or tables.dig(conditions.find(giver, "Removing"), "reason") == "Dependants"
  then
    return true -- its dependants may be waiting for this Deployment's
  end
  -- The giver's own removal or prune is not waited for, because that may be waiting for this Deployment.
  local listing, failure = self:listing(giver)
  if not listing or (listing.keys and not listing.keys[entries.key(entry)]) then
    return listing ~= nil, failure
  end
  local message = "it belongs to the Deployment %s/%s, which hands it over once it leaves that release or is deleted"
  return false, failures.waiting(message:format(self.attempt.namespace, name), nil, "HandOver")
end

---Whether its spec asks for a release that it has not stored as a revision.
---@param sibling Object
---@return boolean
local function is_ahead_of_its_revision(sibling)
  local status, spec = sibling.status or {}, sibling.spec or {}
  local is_edited = status.observedGeneration ~= sibling.metadata.generation
    or status.release ~= spec.release
    or conditions.holding(sibling, "SpecChanged") ~= nil
    or (status.phase == "Running" and spec.rerunOnChange == true)
  return spec.manifests ~= nil
    and (is_edited or not (status.run or status.phase == "Succeeded" or status.failureCategory == "Cancelled"))
end

---Whether a sibling is about to read a release, of which nothing is known yet.
---@private
---@param sibling Object
---@param is_pruning boolean
---@param waited number
---@return "Unread"|"Behind"|nil state Behind, if it may not get to that before this attempt has ended
function Handover:reading_state(sibling, is_pruning, waited)
  local status, spec = sibling.status or {}, sibling.spec or {}
  local is_unseen = status.observedGeneration ~= sibling.metadata.generation
  if not spec.manifests or spec.suspend or not (is_unseen or (status.phase or "Pending") == "Pending") then
    return nil
  end
  local pending_since = not is_unseen and tables.dig(conditions.find(sibling, "Progressing"), "lastTransitionTime")
  local age = pending_since and duration.since(self.rt, pending_since) or 0
  if waited > age + GRACE and not owners.owns(self.attempt.deployment, sibling) then
    return nil
  elseif status.admission == "Queued" or (is_pruning and tables.find(spec.dependsOn, "name", self.attempt.name)) then
    return "Behind"
  end
  return age < PATIENCE and "Unread" or nil
end

---Whether a sibling whose release cannot be read, or a child that it has yet to make, has the same release and values.
---That is what a rename looks like, and it is waited for however long it takes.
---@private
---@param sibling Object
---@return boolean
function Handover:brings_twin(sibling)
  local status = sibling.status or {}
  local is_unread = is_ahead_of_its_revision(sibling)
  local has_read = not is_unread or tables.dig(self.forecasts, sibling.metadata.name, "keys") ~= nil
  local is_done = (status.phase == "Failed" and not is_unread) or status.chainedAttempt == (status.attempt or 1)
  local needs_us = tables.find(tables.dig(sibling, "spec", "dependsOn"), "name", self.attempt.name) -- it never starts
  local top = not (is_done or needs_us)
    and tables.dig(self.rt.kube.cached(tables.merge(KIND, { metadata = sibling.metadata })), "spec")
  local spec = top
  while spec do
    local is_twin = not (has_read and spec == top)
    for field in pairs(DECIDES_OBJECTS) do
      is_twin = is_twin and tables.equal(spec[field], self.attempt.spec[field])
    end
    if is_twin then
      return true
    end
    spec = tables.dig(spec, "postDeployment")
  end
  return false
end

---One that got past its check without meeting another's object has no use for any.
---@param sibling Object
---@return boolean
local function may_want_objects(sibling)
  local status = sibling.status or {}
  return (tables.dig(status, "run", "step") == "check" or tables.dig(status, "run", "inherits") == true)
    and status.failureCategory ~= "Cancelled"
end

---@private
---@param sibling Object
---@param entry InventoryEntry
---@param live Object
---@return boolean is_heir its release lists the object, and its account could write it
---@return Failure? failure
function Handover:is_heir(sibling, entry, live)
  local listing, failure = self.forecasts[sibling.metadata.name], nil ---@type Listing?, Failure?
  if not tables.dig(listing, "keys", entries.key(entry)) and may_want_objects(sibling) then
    listing, failure = self:listing(sibling)
  end
  if not (listing and tables.dig(listing.keys, entries.key(entry))) then
    return false, failure
  end
  local kube = self.rt.kube.as(self.attempt.namespace, assert(listing.account))
  local _, refusal = kube.patch(live, { metadata = { uid = live.metadata.uid } }, { dry_run = true })
  if refusal and refusal.retryable then
    return false, refusal
  end
  return not refusals.lacks_permission(refusal)
end

---Reads the release that a sibling has yet to, as far as it can.
---@private
---@param sibling Object
---@param budget Budget
---@param is_pruning boolean
---@param waited number
---@return "Unread"|"Behind"|nil state while nothing is known of it
function Handover:read_ahead(sibling, budget, is_pruning, waited)
  local whole = is_ahead_of_its_revision(sibling)
    and self.rt.kube.cached(tables.merge(KIND, { metadata = sibling.metadata }))
  if not whole then
    return nil
  end
  local listing = forecast.of(self.rt, self.attempt.settings, whole --[[@as Deployment]], budget)
  self.forecasts[sibling.metadata.name] = listing
  if not listing then
    return "Unread"
  end
  return not listing.keys and self:reading_state(sibling, is_pruning, waited) or nil
end

---@private
---@param is_pruning boolean
---@param waited number
---@return Failure?
function Handover:survey(is_pruning, waited)
  local attempt = self.attempt
  local siblings, failure =
    self.rt.kube.cached_list(tables.merge(KIND, { namespace = attempt.namespace, keep = SIBLING_FIELDS }))
  local is_unchained = is_pruning and attempt.deployment.status.chainedAttempt ~= attempt.number
  if is_unchained and tables.dig(attempt.spec, "postDeployment", "manifests") then
    self.unread = failures.waiting("its child has yet to read its release", nil, "Behind")
  end
  local budget = Budget.new(self.rt)
  self.heirs = siblings and {}
  for _, sibling in ipairs(siblings or {}) do
    local name = sibling.metadata.name
    if name ~= attempt.name and not sibling.metadata.deletionTimestamp then
      local state = self:read_ahead(sibling, budget, is_pruning, waited)
      if state and not self.unread then
        self.unread = failures.waiting(("the Deployment %s has yet to read its release"):format(name), nil, state)
      end
      if not (is_pruning or self.twin) and self:brings_twin(sibling) then
        self.twin = failures.waiting(("the Deployment %s has yet to start the same release"):format(name))
      end
      self.heirs[#self.heirs + 1] = (may_want_objects(sibling) or tables.dig(self.forecasts, name, "keys")) and sibling
        or nil
    end
  end
  return failure
end

---For a giver that is being deleted: whether it is sure that nobody wants anything of it.
---@param waited number seconds since the removal began
---@return boolean
function Handover:is_alone(waited)
  return (self.heirs ~= nil or not self:survey(false, waited)) and not (self.heirs[1] or self.unread or self.twin)
end

---For the giver: the Deployment that is to have an object which this one is done with.
---@param entry InventoryEntry
---@param live Object
---@param is_pruning boolean
---@param waited number seconds since the removal began
---@return string? heir its name
---@return Failure? failure Waiting, with a `reading_state` as its reason, while that cannot be told
function Handover:heir_of(entry, live, is_pruning, waited)
  local failure = not self.heirs and self:survey(is_pruning, waited) or nil
  for _, sibling in ipairs(self.heirs or {}) do
    local is_heir, problem = self:is_heir(sibling, entry, live)
    if is_heir or problem then
      return is_heir and sibling.metadata.name or nil, problem
    end
  end
  return nil, failure or self.twin or (waited < PATIENCE and self.unread or nil)
end

return Handover
