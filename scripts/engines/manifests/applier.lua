-- Writes one object of a revision, as the revision's service account.
local Handover = require("engines.manifests.handover")
local annotations = require("engines.manifests.annotations")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local hooks = require("engines.manifests.hooks")
local ownership = require("engines.manifests.ownership")
local refusals = require("lib.refusals")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

---@class Applier
---@field inherits? boolean it has met an object that another Deployment hands over, or has yet to
---@field creates? boolean it has met an object that is absent, and is not meant to go by itself
---@field has_outrun_status? boolean it has changed an object whose status will not show whether it is about that change
---@field private rt Runtime
---@field private attempt Attempt
---@field private revision Revision
---@field private kube Kube
---@field private budget Budget
---@field private handover Handover
local Applier = {}
Applier.__index = Applier

-- No object has this version. So an apply with it creates, and is a Conflict if somebody else was quicker. A POST would
-- be as safe, but later applies could not remove the fields that it had set.
local ONLY_IF_ABSENT = "1"

---@param rt Runtime
---@param attempt Attempt
---@param revision Revision
---@param budget Budget
---@return Applier
function Applier.new(rt, attempt, revision, budget)
  local kube = rt.kube.as(attempt.namespace, revision.account)
  local applier = { rt = rt, attempt = attempt, revision = revision, kube = kube, budget = budget }
  applier.handover = Handover.new(rt, attempt)
  return setmetatable(applier, Applier)
end

---@private
---@param entry InventoryEntry
---@return boolean
function Applier:brings_namespace_of(entry)
  for _, other in ipairs(self.revision.entries) do
    if other.kind == "Namespace" and other.name == entry.namespace then
      return true
    end
  end
  return false
end

---Kubernetes makes the account `default` in every namespace, so in one of the release's own it is no collision.
---@private
---@param entry InventoryEntry
---@return boolean
function Applier:came_with_namespace(entry)
  return entries.group_kind(entry) == "ServiceAccount" and entry.name == "default" and self:brings_namespace_of(entry)
end

---@param entry InventoryEntry
---@param live Object
---@return boolean?
local function is_renewed(entry, live)
  return entry.hook and entry.hook.renew and hooks.may_delete(entry, live)
end

---The refusal of a Job's edit quotes its whole template, and is often cut before it says "immutable".
---@param failure Failure?
---@return boolean
local function forbids_the_edit(failure)
  local message = failure and failure.message or ""
  return (
    message:find("immutable")
    or message:find("spec%.template: Invalid value")
    or message:find("pod updates may not")
  ) ~= nil
end

---Whether it is an install hook that the Deployment from which the objects came has run.
---@private
---@param entry InventoryEntry
---@param live? Object one that may be taken
---@return boolean?
function Applier:has_run_before(entry, live)
  local is_inherited = live and self.inherits and not ownership.is_ours(self.attempt, live)
  return tables.dig(entry.hook, "once") and (tables.dig(self.attempt.run, "continues") or is_inherited)
end

---@private
---@param entry InventoryEntry
---@return Object? wanted nothing if this attempt has applied it already, or leaves it out
---@return Failure? failure
---@return Object? live
---@return boolean? is_replaceable a hook, or a Job of ours, which is made anew if it is spent or cannot be edited
function Applier:look(entry)
  self.budget:spend(entry.size)
  local live, failure = self.kube.get(entry)
  self.creates = self.creates or (failures.is_absence(failure) and not (entry.hook or entry.ttl)) or nil
  if (failure and failure.kind ~= "NotFound") or (live and ownership.is_current(self.attempt, live)) then
    return nil, failure
  elseif not live and self:has_run_before(entry) then
    return nil
  end
  local wanted, lost = revisions.object(self.rt, self.revision, entry)
  if not wanted then
    return nil, lost
  end
  local protection = annotations.get(wanted, annotations.COLLISION_PROTECTION) or self.revision.protection
  protection = live and protection == "Prevent" and self:came_with_namespace(entry) and "IfNoController" or protection
  local is_own = live and ownership.is_ours(self.attempt, live)
  if live and not is_own and protection ~= "None" then
    is_own, failure = ownership.is_handed_over(self.attempt, self.handover, entry, live)
    self.inherits = self.inherits or is_own or tables.dig(failure, "reason") == "HandOver" or nil
    failure = failure or (not is_own and ownership.collision(self.rt, self.attempt, protection, live)) or nil
  end
  if failures.unless_absent(failure) then
    return nil, failure
  end
  if entry.ttl then -- the Job must outlast its turn to be judged
    wanted.spec.ttlSecondsAfterFinished = nil
  end
  local is_replaceable = live and (is_renewed(entry, live) or (is_own and entries.group_kind(entry) == "Job.batch"))
  return ownership.mark(self.rt, self.attempt, entry, wanted), nil, live, is_replaceable
end

---@param live Object
---@return boolean
local function has_undated_status(live)
  local status = tables.dig(live, "status")
  local generation = tables.dig(status, "observedGeneration")
    or tables.dig(status, "conditions", 1, "observedGeneration")
  return status ~= nil and generation == nil and not entries.is_built_in(live)
end

---@private
---@param wanted Object
---@param live Object?
---@param dry_run? boolean
---@return Failure?
function Applier:write(wanted, live, dry_run)
  if not live then
    wanted.metadata.resourceVersion = ONLY_IF_ABSENT
  elseif ownership.is_ours(self.attempt, live) then
    wanted.metadata.uid = live.metadata.uid -- its controller's writes of status are no reason to start over
  else
    wanted.metadata.resourceVersion = live.metadata.resourceVersion
  end
  local applied, failure = self.kube.apply(wanted, { force = true, strict = true, dry_run = dry_run })
  if applied and live and applied.metadata.generation ~= live.metadata.generation and has_undated_status(live) then
    self.has_outrun_status = true
  end
  if failure and entries.group_kind(wanted) == "Secret" then -- a webhook may quote it
    local hidden = {}
    for _, encoded in pairs(tables.dig(wanted, "data") or {}) do
      hidden[#hidden + 1] = tostring(encoded)
      hidden[#hidden + 1] = self.rt.hash.unbase64(tostring(encoded))
    end
    failure.message = self.rt.secret.scrub(failure.message, hidden)
  end
  return failure
end

---@private
---@param entry InventoryEntry
---@return boolean
function Applier:awaits_namespace(entry)
  local namespace = { apiVersion = "v1", kind = "Namespace", name = entry.namespace }
  return self:brings_namespace_of(entry) and failures.is_absence(select(2, self.kube.get(namespace)))
end

---Finds what would stop the rollout half way, and changes nothing. What an earlier phase may yet mend passes: a kind or
---a namespace that it brings, a custom resource that its old CRD rejects, a webhook's or a quota's objection.
---@param entry InventoryEntry
---@return Failure?
function Applier:check(entry)
  local wanted, failure, live, is_replaceable = self:look(entry)
  if wanted then
    failure = self:write(wanted, live, true)
    local is_malformed = failure and (failure.kind == "Invalid" or failure.kind == "BadRequest")
    local is_sure = is_malformed
      and entries.is_built_in(entry)
      and not assert(failure).message:find("admission webhook", 1, true)
      and not (is_replaceable and forbids_the_edit(failure))
    local is_homeless = failure and failure.message:find('^namespaces "') and not self:brings_namespace_of(entry)
    failure = (is_sure or is_homeless or refusals.lacks_permission(failure)) and failure or nil
  end
  local is_early = failure
    and (failure.kind == "NoSuchKind" or (refusals.is_forbidden(failure) and self:awaits_namespace(entry)))
  return not is_early and failure or nil
end

---In the foreground, so that the new Job's pods never run beside the old one's.
---@private
---@param live Object
---@return Failure?
function Applier:replace(live)
  local _, failure = self.kube.delete(live, { propagation = "Foreground" })
  return failures.unless_absent(failure)
    or failures.waiting(("the %s of an earlier attempt is being deleted"):format(live.kind))
end

---Whether an earlier attempt's object has had its run: a hook, a Job that has failed, or one whose TTL is over.
---@private
---@param entry InventoryEntry
---@param live Object
---@return boolean
function Applier:is_spent(entry, live)
  local ended = entry.ttl and tables.dig(conditions.holding(live, "Complete"), "lastTransitionTime")
  local is_due = is_renewed(entry, live) or (ended ~= nil and duration.since(self.rt, ended) >= entry.ttl)
  return conditions.holding(live, "Failed") ~= nil or (is_due and not self:has_run_before(entry, live))
end

---@param entry InventoryEntry
---@return Failure?
function Applier:apply(entry)
  local wanted, failure, live, is_replaceable = self:look(entry)
  if not wanted then
    return failure
  elseif live and live.metadata.deletionTimestamp then
    return failures.waiting("an earlier one is still being deleted")
  elseif live and is_replaceable and self:is_spent(entry, live) then
    return self:replace(live)
  end
  local position = live and select(2, ownership.controller(live))
  if live and position and not ownership.is_ours(self.attempt, live) then -- or it would still go with that owner
    local references = self.rt.json.array(live.metadata.ownerReferences)
    table.remove(references, position)
    local metadata = { resourceVersion = live.metadata.resourceVersion, ownerReferences = references }
    live, failure = self.kube.patch(live, { metadata = metadata })
  end
  failure = failure or self:write(wanted, live)
  if live and is_replaceable and forbids_the_edit(failure) then
    return not self:has_run_before(entry, live) and self:replace(live) or nil
  end
  return failure
end

return Applier
