-- Applies one object of a revision with server-side apply, as the revision's service account, or tries it as a dry run.
local Handover = require("engines.manifests.handover")
local annotations = require("engines.manifests.annotations")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local failures = require("lib.failures")
local fields = require("engines.manifests.fields")
local hooks = require("engines.manifests.hooks")
local inventory = require("engines.manifests.inventory")
local ownership = require("engines.manifests.ownership")
local refusals = require("lib.refusals")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local tables = require("lib.tables")
local need, optional, check, fail, wait = step.need, step.optional, step.check, step.fail, step.wait

---@class Applier
---@field kube Kube the service account's
---@field inherits? boolean it has met an object that another Deployment hands over, now or later
---@field creates? boolean it has met an absent object, other than a hook or a Job that is meant to go by itself
---@field private rt Runtime
---@field private attempt Attempt
---@field private revision Revision
---@field private budget Budget
---@field private handover Handover
local Applier = {}
Applier.__index = Applier

---@class ObjectChange
---@field wanted Object
---@field live? Object
---@field is_replaceable? boolean a hook, or a Job of ours: it is recreated if it has run or cannot be edited

-- No object has this version. So an apply with it creates, and is a Conflict if somebody else was quicker. A POST would
-- be as safe, but later applies could not remove the fields that it had set.
local ONLY_IF_ABSENT = "1"

---@param rt Runtime
---@param attempt Attempt
---@param revision Revision
---@param budget Budget
---@return Applier
function Applier.new(rt, attempt, revision, budget)
  return setmetatable({
    rt = rt,
    attempt = attempt,
    revision = revision,
    budget = budget,
    kube = rt.kube.as(attempt.namespace, revision.account),
    handover = Handover.new(rt, attempt),
  }, Applier)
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

---Ends the step unless an object that is not ours may be taken.
---@private
---@param entry InventoryEntry
---@param wanted Object
---@param live Object
---@return boolean is_handed_over
function Applier:claim(entry, wanted, live)
  local protection = annotations.get(wanted, annotations.COLLISION_PROTECTION) or self.revision.protection
  if protection == "None" then
    return false
  end
  local is_handed_over, blocker = step.try(self.handover.is_handed_over, self.handover, entry, live)
  self.inherits = self.inherits or is_handed_over or tables.dig(blocker, "reason") == "HandOver" or nil
  check(blocker)
  if not is_handed_over then
    -- Kubernetes makes the account `default` in every namespace, so in one of the release's own it is no collision.
    local is_default_account = inventory.group_kind(entry) == "ServiceAccount" and entry.name == "default"
    local may_adopt = protection == "IfNoController" or (is_default_account and self:brings_namespace_of(entry))
    ownership.check_collision(self.rt, self.attempt, live, may_adopt)
  end
  return is_handed_over == true
end

---Whether it is an install hook that has already run, for the Deployment which handed the objects over.
---@private
---@param entry InventoryEntry
---@param live? Object
---@return boolean?
function Applier:has_run_before(entry, live)
  local is_inherited = live and self.inherits and not ownership.is_ours(self.attempt, live)
  return tables.dig(entry.hook, "once") and (tables.dig(self.attempt.run, "continues") or is_inherited)
end

---@param entry InventoryEntry
---@param live Object
---@return boolean?
local function is_renewed(entry, live)
  return entry.hook and entry.hook.renew and hooks.may_delete(entry, live)
end

---@private
---@param entry InventoryEntry
---@return ObjectChange? change nothing if this attempt has applied the object already, or leaves it out
function Applier:plan(entry)
  self.budget:spend(entry.size)
  local live, failure = self.kube.get(entry)
  self.creates = self.creates or (failures.is_absence(failure) and not (entry.hook or entry.ttl)) or nil
  if failure and failure.kind ~= "NotFound" then
    fail(failure)
  elseif (live and ownership.is_current(self.attempt, live)) or (not live and self:has_run_before(entry)) then
    return nil
  end
  local wanted = revisions.object(self.rt, self.revision, entry)
  local is_ours = live and (ownership.is_ours(self.attempt, live) or self:claim(entry, wanted, live))
  if entry.ttl then -- the Job must stay until its outcome is in status, so `tidy` adds this
    wanted.spec.ttlSecondsAfterFinished = nil
  end
  return {
    wanted = ownership.mark(self.rt, self.attempt, entry, wanted),
    live = live,
    is_replaceable = live and (is_renewed(entry, live) or (is_ours and inventory.group_kind(entry) == "Job.batch")),
  }
end

---@param change ObjectChange
---@param dry_run? boolean
---@return Object applied
function Applier:write(change, dry_run)
  local wanted, live = change.wanted, change.live
  if not live then
    wanted.metadata.resourceVersion = ONLY_IF_ABSENT
  elseif ownership.is_ours(self.attempt, live) then
    wanted.metadata.uid = live.metadata.uid -- with a version, each write of its status would be a Conflict
  else
    wanted.metadata.resourceVersion = live.metadata.resourceVersion
  end
  local applied, failure = fields.apply(self.rt, self.kube, wanted, { strict = true, dry_run = dry_run })
  if failure and inventory.group_kind(wanted) == "Secret" then -- a webhook may quote its data
    local data, hidden = tables.dig(wanted, "data") or {}, {}
    for _, key in ipairs(tables.sorted_keys(data)) do
      hidden[#hidden + 1] = tostring(data[key])
      hidden[#hidden + 1] = self.rt.hash.unbase64(tostring(data[key]))
    end
    failure.message = self.rt.secret.scrub(failure.message, hidden)
  end
  return need(applied, failure)
end

---The refusal of a Job's edit quotes its whole template, and is often cut before it says "immutable".
---@param change ObjectChange
---@param failure Failure
---@return boolean
local function needs_replacing(change, failure)
  local message = failure.message
  local is_immutable = message:find("immutable")
    or message:find("spec%.template: Invalid value")
    or message:find("pod updates may not")
  return change.is_replaceable == true and is_immutable ~= nil
end

---Only a refusal that no earlier phase can fix counts. So it lets pass a custom resource that its old CRD rejects, and
---the objection of a webhook or a quota.
---@private
---@param entry InventoryEntry
function Applier:dry_run(entry)
  local change = self:plan(entry)
  local failure = change and step.failure_of(self.write, self, change, true)
  if not (change and failure) then
    return
  end
  local is_malformed = (failure.kind == "Invalid" or failure.kind == "BadRequest")
    and inventory.is_built_in(entry)
    and not failure.message:find("admission webhook", 1, true)
    and not needs_replacing(change, failure)
  local lacks_namespace = failure.message:find('^namespaces "') and not self:brings_namespace_of(entry)
  if is_malformed or lacks_namespace or refusals.lacks_permission(failure) then
    fail(failure)
  end
end

---Finds what would stop the rollout half way, and changes nothing. A kind or a namespace that is yet to come passes.
---@param entry InventoryEntry
function Applier:check(entry)
  local failure = step.failure_of(self.dry_run, self, entry)
  local awaits_namespace = refusals.is_forbidden(failure)
    and self:brings_namespace_of(entry)
    and failures.is_absence(select(2, self.kube.get({ apiVersion = "v1", kind = "Namespace", name = entry.namespace })))
  if failure and failure.kind ~= "NoSuchKind" and not awaits_namespace then
    fail(failure)
  end
end

---Deletes in the foreground, so that a new Job's pods never run beside the old one's. A later reconcile creates it.
---@private
---@param live Object
function Applier:replace(live)
  optional(self.kube.delete(live, { propagation = "Foreground" }))
  wait(("the %s of an earlier attempt is being deleted"):format(live.kind))
end

---Whether an earlier attempt's object must run again: a hook, a Job that has failed, or a Job whose TTL is over.
---@private
---@param entry InventoryEntry
---@param live Object
---@return boolean
function Applier:must_run_again(entry, live)
  local ended = entry.ttl and tables.dig(conditions.holding(live, "Complete"), "lastTransitionTime")
  local is_due = is_renewed(entry, live) or (ended ~= nil and duration.since(self.rt, ended) >= entry.ttl)
  return conditions.holding(live, "Failed") ~= nil or (is_due and not self:has_run_before(entry, live))
end

---Takes an adopted object from its controller, with which it would otherwise still be deleted.
---@private
---@param live Object
---@return Object live
function Applier:detach(live)
  local _, position = ownership.controller(live)
  if not position or ownership.is_ours(self.attempt, live) then
    return live
  end
  local references = self.rt.json.array(live.metadata.ownerReferences)
  table.remove(references, position)
  local metadata = { resourceVersion = live.metadata.resourceVersion, ownerReferences = references }
  return need(self.kube.patch(live, { metadata = metadata }))
end

---@param live Object
---@return boolean
local function has_status_without_generation(live)
  local status = tables.dig(live, "status")
  local generation = tables.dig(status, "observedGeneration")
    or tables.dig(status, "conditions", 1, "observedGeneration")
  return status ~= nil and generation == nil and not inventory.is_built_in(live)
end

---@param entry InventoryEntry
---@return boolean? is_status_ambiguous the spec has changed, and the status will not show which spec it is about
function Applier:apply(entry)
  local change = self:plan(entry)
  if not change then
    return
  elseif not change.live then
    self:write(change)
    return
  elseif change.live.metadata.deletionTimestamp then
    wait("an earlier one is still being deleted")
  elseif change.is_replaceable and self:must_run_again(entry, change.live) then
    self:replace(change.live)
  end
  local live = self:detach(change.live)
  change.live = live
  local applied, failure = step.try(self.write, self, change)
  if applied then
    return applied.metadata.generation ~= live.metadata.generation and has_status_without_generation(live)
  elseif not needs_replacing(change, assert(failure)) then
    check(failure)
  elseif not self:has_run_before(entry, live) then
    self:replace(live)
  end
end

return Applier
