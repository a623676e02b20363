-- Applies one object of a revision with server-side apply, as the revision's service account, or tries it as a dry run.
-- A refusal may have a remedy: `fields` clears what an earlier spec has left, `replacement` deletes what cannot be
-- edited, and `rivals` frees a port, an address or a host that another object of the Deployment holds.
local Handover = require("engines.manifests.handover")
local Taken = require("engines.manifests.taken")
local annotations = require("engines.manifests.annotations")
local cascade = require("engines.manifests.cascade")
local conditions = require("lib.conditions")
local duration = require("lib.duration")
local failures = require("lib.failures")
local fields = require("engines.manifests.fields")
local hooks = require("engines.manifests.hooks")
local inventory = require("engines.manifests.inventory")
local ownership = require("engines.manifests.ownership")
local refusals = require("lib.refusals")
local rekeyed = require("engines.manifests.rekeyed")
local replacement = require("engines.manifests.replacement")
local revisions = require("engines.manifests.revisions")
local rivals = require("engines.manifests.rivals")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local need, optional, check, fail, wait = step.need, step.optional, step.check, step.fail, step.wait

---@class Applier
---@field kube Kube the service account's
---@field inherits? boolean it has met an object that another Deployment hands over, now or later
---@field creates? boolean it has met an absent object, other than a hook or a Job that is meant to go by itself
---@field rt Runtime
---@field attempt Attempt
---@field revision Revision
---@field budget Budget
---@field private handover Handover
---@field private taken TakenFields
---@field private absences table<string, integer> by kind and namespace, how many objects in a row were absent
---@field private unborn table<string, boolean> by name, whether a namespace of the release is yet to be created
---@field private readable table<string, boolean> by kind and namespace, whether the account may read every object
local Applier = {}
Applier.__index = Applier

---@class ObjectChange
---@field wanted Object
---@field whole? Object the same with the fields that controllers have taken, as a new one would have them
---@field live? Object
---@field rekeyed? string[][] the live list items that stand in for the release's, and must go
---@field is_ours? boolean it is this Deployment's, or is handed over to it
---@field is_renewed? boolean a hook that each attempt makes anew
---@field is_rollback? boolean

-- No object has this version. So an apply with it creates, and is a Conflict if somebody else was quicker. A POST would
-- be as safe, but later applies could not remove the fields that it had set.
local ONLY_IF_ABSENT = "1"
local MANY_ABSENCES = 8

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
    taken = Taken.new(rt, attempt, revision),
    absences = {},
    readable = {},
    unborn = {},
  }, Applier)
end

---@param entry InventoryEntry
---@return string
local function collection_of(entry)
  return ("%s %s %s"):format(entry.apiVersion, entry.kind, entry.namespace or "")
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
  -- The cluster makes these in every namespace, so in one of the release's own they are no collision.
  local is_fixture = cascade.is_fixture(entry) and self:brings_namespace_of(entry)
  if not is_handed_over and not (is_fixture and not ownership.last_owner(live)) then
    ownership.check_collision(self.rt, self.attempt, live, protection == "IfNoController" or is_fixture)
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
  return entry.hook and entry.hook.renew and (inventory.is_run(entry) or hooks.may_delete(entry, live))
end

---@param entry InventoryEntry
---@return ObjectChange? change nothing if this attempt has applied the object already, or leaves it out
function Applier:plan(entry)
  self.budget:spend(entry.size)
  local live, failure = self.kube.get(entry, { managed_fields = true })
  local collection = collection_of(entry)
  self.absences[collection] = failure and failure.kind == "NotFound" and (self.absences[collection] or 0) + 1 or 0
  self.creates = self.creates or (failures.is_absence(failure) and not (entry.hook or entry.ttl)) or nil
  if failure and failure.kind ~= "NotFound" then
    fail(failure)
  elseif (live and ownership.is_current(self.attempt, live)) or (not live and self:has_run_before(entry)) then
    return nil
  end
  local wanted = revisions.object(self.rt, self.revision, entry)
  local is_ours = live and (ownership.is_ours(self.attempt, live) or self:claim(entry, wanted, live))
  local whole = live and self.taken:leave(entry, wanted, live) and revisions.object(self.rt, self.revision, entry)
  if entry.ttl then -- the Job must stay until its outcome is in status, so `tidy` adds this
    wanted.spec.ttlSecondsAfterFinished = nil
  end
  return {
    wanted = ownership.mark(self.rt, self.attempt, entry, wanted),
    whole = whole and ownership.mark(self.rt, self.attempt, entry, whole) or wanted,
    live = live,
    rekeyed = live and rekeyed.find(self.rt, wanted, live, function()
      return self.taken:object_before(entry, live)
    end),
    is_ours = is_ours,
    is_renewed = live and is_renewed(entry, live),
    is_rollback = self.attempt.rollback ~= nil,
  }
end

---A webhook may quote a Secret's data.
---@private
---@param wanted Object
---@param failure Failure? edited in place
---@return Failure?
function Applier:scrub(wanted, failure)
  if failure and inventory.group_kind(wanted) == "Secret" then
    local data, hidden = tables.dig(wanted, "data") or {}, {}
    for _, key in ipairs(tables.sorted_keys(data)) do
      hidden[#hidden + 1] = tostring(data[key])
      hidden[#hidden + 1] = self.rt.hash.unbase64(tostring(data[key]))
    end
    failure.message = self.rt.secret.scrub(failure.message, hidden)
  end
  return failure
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
  if live then
    ownership.note_adoption(self.attempt, wanted, live)
  end
  local applied, failure = fields.apply(self.rt, self.kube, wanted, { strict = true, dry_run = dry_run })
  return need(applied, self:scrub(wanted, failure))
end

---A role may grant `get` for some names only. None lists the name of a revision, so that one stands for all.
---@private
---@param entry InventoryEntry
---@return boolean
function Applier:may_read_all_like(entry)
  local collection = collection_of(entry)
  if self.readable[collection] == nil then
    self.readable[collection] = false -- for those that ask meanwhile
    local _, failure = self.kube.get(tables.merge(entry, { name = self.revision.name }))
    self.readable[collection] = failure ~= nil and failure.kind == "NotFound"
  end
  return self.readable[collection]
end

---After many absent objects the next is likely to be absent too. So it is created with no read before, which halves
---the requests of an install. Only a built-in kind is sure to honour ONLY_IF_ABSENT.
---@private
---@param entry InventoryEntry
---@param dry_run? boolean
---@return boolean is_created if not, nothing is known of it, and it takes the usual path
function Applier:create_unread(entry, dry_run)
  local collection = collection_of(entry)
  local is_plain = inventory.is_built_in(entry) and not (entry.hook or inventory.is_run(entry))
  if not (is_plain and (self.absences[collection] or 0) >= MANY_ABSENCES and self:may_read_all_like(entry)) then
    return false
  end
  self.budget:spend(entry.size)
  local wanted = ownership.mark(self.rt, self.attempt, entry, revisions.object(self.rt, self.revision, entry))
  if step.failure_of(self.write, self, { wanted = wanted }, dry_run) then
    self.absences[collection] = 0
    return false
  end
  self.creates = true
  return true
end

---Why the object would be refused even if some live ones were gone. A dry run of a create is validated before its name
---is found to be in use.
---@private
---@param change ObjectChange
---@param gone Object[]
---@return Failure? refusal
function Applier:refusal_as_new(change, gone)
  local wanted = change.whole or change.wanted
  local fresh = rivals.without_holdings_of(self.rt, wanted, gone)
  fresh.metadata.uid, fresh.metadata.resourceVersion = nil, nil
  local _, failure = self.kube.create(fresh, { dry_run = true, strict = true })
  local is_due_to_live = failure and (failure.kind == "AlreadyExists" or failure.message:find("exceeded quota"))
  return not is_due_to_live and self:scrub(wanted, failure) or nil
end

---Ends the step unless deleting the live object is the remedy for a refusal, and is allowed.
---@private
---@param change ObjectChange
---@param refusal Failure
---@return string propagation
function Applier:plan_replacement(change, refusal)
  local account = { namespace = self.attempt.namespace, name = self.revision.account }
  local propagation = replacement.plan(self.rt, self.kube, change, account, refusal)
  check(self:refusal_as_new(change, { change.live }))
  return propagation
end

---No dry run can show an object after its remedy, so it is judged as a new one.
---@private
---@param entry InventoryEntry
---@param change ObjectChange
---@param refusal Failure
---@return Failure? refusal the one that no remedy removes
function Applier:after_remedy(entry, change, refusal)
  local wanted, live = change.wanted, change.live
  if live and inventory.is_built_in(entry) and replacement.is_needed(change, refusal) then
    return step.failure_of(self.plan_replacement, self, change, refusal)
  end
  local found = rivals.find(self, entry, refusal)
  local may_be_leftover = live and refusal.kind == "Invalid" and not rivals.may_explain(entry, refusal)
  local would_claim = may_be_leftover
    and (tables.dig(change.rekeyed, 1) or fields.would_claim(self.rt, wanted, assert(live), refusal))
  if found or would_claim then
    return self:refusal_as_new(change, tables.concat({ live }, found and found.holders))
  end
  return refusal
end

---@param entry InventoryEntry
---@param failure Failure
---@return boolean
local function is_malformed(entry, failure)
  return (failure.kind == "Invalid" or failure.kind == "BadRequest")
    and inventory.is_built_in(entry)
    and not failure.message:find("admission webhook", 1, true)
end

---@param failure Failure
---@return boolean
local function lacks_namespace(failure)
  return failure.message:find('^namespaces "') ~= nil
end

---Only a refusal that has no remedy, and that no earlier phase can fix, counts. So it lets pass a custom resource that
---its old CRD rejects, and the objection of a webhook or a quota.
---@private
---@param entry InventoryEntry
function Applier:dry_run(entry)
  local change = not self:create_unread(entry, true) and self:plan(entry)
  local refusal = change and step.failure_of(self.write, self, change, true)
  local failure = change and refusal and self:after_remedy(entry, change, refusal)
  if failure and (is_malformed(entry, failure) or lacks_namespace(failure) or refusals.lacks_permission(failure)) then
    fail(failure)
  end
end

---An object whose namespace is yet to come is tried in the Deployment's. Rights and admission policies differ there,
---and a LimitRange completes a Pod's resources, so none of those counts.
---@private
---@param entry InventoryEntry
function Applier:dry_run_elsewhere(entry)
  if not inventory.is_built_in(entry) then
    return
  end
  self.budget:spend(entry.size)
  local wanted = ownership.mark(self.rt, self.attempt, entry, revisions.object(self.rt, self.revision, entry))
  wanted.metadata.namespace = self.attempt.namespace
  local refusal = self:refusal_as_new({ wanted = wanted }, {})
  local failure = refusal and self:after_remedy(entry, { wanted = wanted }, refusal)
  if failure and is_malformed(entry, failure) then
    local is_local = failure.message:find("ValidatingAdmissionPolicy", 1, true)
      or (entry.kind == "Pod" and failure.message:find(".resources", 1, true))
    check(not is_local and failure or nil)
  end
end

---@private
---@param entry InventoryEntry
---@param failure Failure
---@return boolean
function Applier:awaits_namespace(entry, failure)
  if not (entry.namespace and self:brings_namespace_of(entry)) then
    return false
  end
  local namespace = { apiVersion = "v1", kind = "Namespace", name = entry.namespace }
  return lacks_namespace(failure)
    or (refusals.is_forbidden(failure) and failures.is_absence(select(2, self.kube.get(namespace))))
end

---Finds what would stop the rollout half way, and changes nothing. A kind that is yet to come passes.
---@param entry InventoryEntry
function Applier:check(entry)
  local is_unborn = self.unborn[entry.namespace]
  local failure = not is_unborn and step.failure_of(self.dry_run, self, entry) or nil
  if is_unborn or (failure and self:awaits_namespace(entry, failure)) then
    self.unborn[entry.namespace] = true
    failure = step.failure_of(self.dry_run_elsewhere, self, entry)
  end
  check(failure and failure.kind ~= "NoSuchKind" and failure or nil)
end

---Deletes only the version that was judged, since a keep mark may have come after it. A later reconcile creates the
---new one.
---@private
---@param live Object
---@param propagation string
function Applier:replace(live, propagation)
  optional(self.kube.delete(live, { propagation = propagation, resource_version = live.metadata.resourceVersion }))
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
  local detached = need(self.kube.patch(live, { metadata = metadata }))
  detached.metadata.managedFields = live.metadata.managedFields
  return detached
end

---Takes the items whose key was edited from their editor, so that the next write removes them.
---@param change ObjectChange edited in place
---@param managers? FieldManager[] those to start from, if not the live object's
function Applier:claim_rekeyed(change, managers)
  local live = change.live
  if live and tables.dig(change.rekeyed, 1) then
    managers = fields.after_claiming(self.rt, change.wanted, managers or live.metadata.managedFields, change.rekeyed)
  end
  change.live = live and managers and fields.set_managers(self.kube, live, managers) or live
end

---Applies over a live object, having taken the fields that its installer or a default would otherwise keep.
---@private
---@param change ObjectChange
---@return Object applied
function Applier:update(change)
  change.live = self:detach(change.live)
  self:claim_rekeyed(change, fields.after_takeover(self.rt, change.live))
  local applied, refusal = step.try(self.write, self, change)
  if not refusal or replacement.is_immutable(refusal) then
    return need(applied, refusal)
  end
  local managers = fields.after_claiming_leftovers(self.rt, change.wanted, change.live, refusal)
  check(not managers and refusal or nil)
  change.live = fields.set_managers(self.kube, change.live, assert(managers))
  return self:write(change)
end

---A new quota admits nothing until it has a status, and a new namespace no pod until it has its account `default`.
---@param refusal Failure
---@return boolean
local function is_too_soon(refusal)
  local message = refusals.is_forbidden(refusal) and refusal.message or ""
  return (message:find("status unknown for quota") or message:find('serviceaccount "default" not found')) ~= nil
end

---@param live Object
---@return boolean
local function has_status_without_generation(live)
  local status = tables.dig(live, "status")
  local generation = tables.dig(status, "observedGeneration")
    or tables.dig(status, "conditions", 1, "observedGeneration")
  return status ~= nil and generation == nil and not inventory.is_built_in(live)
end

---@private
---@param entry InventoryEntry
---@param is_beside_others? boolean it is not replaced, since one before it may fail and leave it deleted
---@return boolean? is_status_ambiguous
function Applier:put(entry, is_beside_others)
  local change = not self:create_unread(entry) and self:plan(entry)
  local live = change and change.live
  if not change then
    return
  elseif not live then
    self:write(change)
    return
  elseif live.metadata.deletionTimestamp then
    wait("an earlier one is still being deleted")
  end
  local is_own_job = change.is_ours and inventory.group_kind(entry) == "Job.batch"
  if (change.is_renewed or is_own_job) and self:must_run_again(entry, live) then
    if not change.is_renewed then
      replacement.check_rerun(self.rt, self.kube, change)
    end
    self:replace(live, "Foreground") -- so that a new Job's pods never run beside the old one's
  end
  local applied, refusal = step.try(self.update, self, change)
  if applied then
    return applied.metadata.generation ~= live.metadata.generation and has_status_without_generation(live)
  elseif is_beside_others or not replacement.is_needed(change, assert(refusal)) then
    check(refusal)
  elseif not self:has_run_before(entry, live) then
    self:replace(assert(change.live), self:plan_replacement(change, assert(refusal)))
  end
end

---If objects of this Deployment are why an entry is blocked, prunes or applies them ahead of their turn, and waits.
---@param entry InventoryEntry
---@param blocker Failure
function Applier:make_way(entry, blocker)
  local found = rivals.find(self, entry, blocker)
  if not found then
    return
  elseif inventory.group_kind(entry) == "Service" then -- its ports are allocated before the rest of it is validated
    local change = self:plan(entry)
    check(change and self:refusal_as_new(change, tables.concat({ change.live }, found.holders)))
  end
  for _, other in ipairs(found.changing) do
    self:put(other)
  end
  found.leaving:finish(entry)
  wait(text.listing(tables.concat(found.leaving.entries, found.changing), 3, inventory.title) .. " was in its way")
end

---@param entry InventoryEntry
---@return boolean? is_status_ambiguous the spec has changed, and the status will not show which spec it is about
function Applier:apply(entry)
  local is_status_ambiguous, failure = step.try(self.put, self, entry)
  if failure then
    self:make_way(entry, failure)
    failure.retryable = failure.retryable or is_too_soon(failure)
  end
  return need(is_status_ambiguous, failure)
end

---The same with no remedy that touches another object or deletes this one. It is not for a hook or a run.
---@param entry InventoryEntry
---@return boolean? is_status_ambiguous
function Applier:apply_beside_others(entry)
  return self:put(entry, true)
end

return Applier
