-- Removes what earlier revisions have left, in the reverse of the order in which it was applied: for a prune, and for a
-- teardown. Each object is handed over, orphaned or deleted.
local Handover = require("engines.manifests.handover")
local annotations = require("engines.manifests.annotations")
local cascade = require("engines.manifests.cascade")
local failures = require("lib.failures")
local history = require("engines.manifests.history")
local inventory = require("engines.manifests.inventory")
local keep = require("lib.keep")
local names = require("lib.names")
local ownership = require("engines.manifests.ownership")
local phases = require("engines.manifests.phases")
local recent = require("engines.manifests.recent")
local refusals = require("lib.refusals")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local tables = require("lib.tables")
local walk = require("engines.manifests.walk")
local need, optional, fail, wait = step.need, step.optional, step.fail, step.wait

---@class RemovalOptions
---@field budget Budget
---@field waited number seconds since the removal began
---@field staying? Revision the one that prunes; with none, it is a teardown
---@field orphans? boolean nothing is deleted, and only what has an heir is changed

---@class Removal: RemovalOptions
---@field entries InventoryEntry[] in the order of removal
---@field lineage Lineage
---@field private rt Runtime
---@field private attempt Attempt
---@field private account string
---@field private kube Kube
---@field private handover Handover
local Removal = {}
Removal.__index = Removal

-- Deleting one of these destroys data that no release lists.
local KEPT_BY_DEFAULT = tables.set("Namespace CustomResourceDefinition.apiextensions.k8s.io PersistentVolumeClaim")

---@param rt Runtime
---@param earlier Revision[]
---@param staying? Revision
---@return InventoryEntry[] entries in the order of removal
local function leaving(rt, earlier, staying)
  local key = "removal for " .. (staying and staying.uid or "none")
  for _, revision in ipairs(earlier) do
    key = key .. " " .. revision.uid
  end
  return recent.recall(rt, key, function()
    local entries = history.left_behind(rt, earlier, staying and staying.entries)
    phases.sort_for_removal(entries)
    return { entries = entries }
  end).entries
end

---@param rt Runtime
---@param attempt Attempt
---@param options RemovalOptions
---@return Removal
function Removal.open(rt, attempt, options)
  local self = tables.merge(options, { rt = rt, attempt = attempt, lineage = revisions.lineage(rt, attempt) })
  local earlier = history.earlier(rt, attempt, self.lineage, tables.dig(options.staying, "name"))
  self.entries = leaving(rt, earlier, options.staying)
  self.account = options.staying and options.staying.account or attempt:account()
  self.kube, self.handover = rt.kube.as(attempt.namespace, self.account), Handover.new(rt, attempt, options)
  return setmetatable(self, Removal)
end

---A mark on the live object decides first. `removal: Delete` there overrules the release's mark and the kind's default.
---A rollback undoes an adoption by letting go, since the object was there before.
---@private
---@param entry InventoryEntry
---@param live Object
---@return boolean
function Removal:is_kept(entry, live)
  local asked = annotations.get(live, annotations.REMOVAL)
  return keep.mark(live) ~= nil
    or (self.staying ~= nil and self.attempt.rollback ~= nil and ownership.is_adopted(live))
    or (asked ~= "Delete" and (asked or entry.keep or KEPT_BY_DEFAULT[inventory.group_kind(live)]) ~= nil)
end

---A volume that is deleted while its claim exists stays Terminating, and that cannot be undone.
---@param kube Kube
---@param live Object
---@return boolean
local function is_claimed(kube, live)
  local claim = inventory.group_kind(live) == "PersistentVolume" and tables.dig(live, "spec", "claimRef")
  if not claim or tables.dig(live, "status", "phase") ~= "Bound" then
    return false
  end
  local ref = { apiVersion = "v1", kind = "PersistentVolumeClaim", namespace = claim.namespace, name = claim.name }
  return not failures.is_absence(select(2, kube.get(ref)))
end

---Whether it is the Namespace or the CRD of an object that stays in the release.
---@param staying Revision?
---@param live Object
---@return boolean
local function is_needed_by(staying, live)
  local namespace, kind = inventory.group_kind(live) == "Namespace" and live.metadata.name, inventory.defined_by(live)
  for _, entry in ipairs((namespace or kind) and staying and staying.entries or {}) do
    if entry.namespace == namespace or inventory.group_kind(entry) == kind then
      return true
    end
  end
  return false
end

---The version in which an object was applied may no longer be served, so the group's other versions are tried.
---@private
---@param entry InventoryEntry
---@return Object? live
function Removal:get(entry)
  local live, failure = self.kube.get(entry)
  local is_unserved = failure and failure.kind == "NoSuchKind" and names.is_valid(inventory.group(entry))
  local group = is_unserved and optional(self.rt.kube.group(inventory.group(entry)))
  for _, version in ipairs(group and group.versions or {}) do
    if failure and failure.kind == "NoSuchKind" then
      live, failure = self.kube.get(tables.merge(entry, { apiVersion = version.groupVersion }))
    end
  end
  return optional(live, failure)
end

---A reconcile on a stale cache may prune after a later attempt has applied the object again, so that one is spared.
---@private
---@param entry InventoryEntry
---@return Object? live if it exists, and is ours to remove
function Removal:find(entry)
  self.budget:spend(entry.size)
  local live = self:get(entry)
  if live and ownership.was_applied(self.attempt, self.lineage.inherited, live) then
    return not (self.staying and ownership.is_current(self.attempt, live)) and live or nil
  end
end

---Deletes only the version that was read, since a keep mark or another owner may have come after it.
---@private
---@param entry InventoryEntry
---@param live Object
function Removal:delete(entry, live)
  local casualty, failure = step.try(cascade.casualty, self.rt, self.kube, live)
  if failure and failure.retryable then
    fail(failure)
  elseif not (casualty or failure) then
    need(self.kube.delete(live, { resource_version = live.metadata.resourceVersion }))
    return
  end
  local why = failure and "what would go with it is not known: " .. self:explain(failure).message
    or casualty .. " would go with it"
  local message = ("%s stays, because %s."):format(inventory.title(entry), why)
  ownership.orphan(self.rt, self.kube, self.attempt, live)
  self.rt.kube.event(self.attempt.deployment, { reason = "RemovalWithheld", message = message, warning = true })
end

---@private
---@param entry InventoryEntry
function Removal:remove(entry)
  local live = (not self.orphans or self.handover:may_have_heirs()) and self:find(entry)
  if not live or live.metadata.deletionTimestamp then
    return
  end
  local heir = self.handover:heir_of(entry, live)
  local skipped_file = tables.dig(self.staying, "unread", inventory.key(entry))
  if heir then
    local message = ("%s goes to the Deployment %s."):format(inventory.title(entry), heir)
    ownership.orphan(self.rt, self.kube, self.attempt, live, heir)
    self.rt.kube.event(self.attempt.deployment, { reason = "HandedOver", message = message })
  elseif self.orphans then
    return
  elseif self:is_kept(entry, live) or is_claimed(self.kube, live) or is_needed_by(self.staying, live) then
    ownership.orphan(self.rt, self.kube, self.attempt, live)
  elseif skipped_file then
    fail({ kind = "Unread", message = ("it may be in %s, which gives no object"):format(skipped_file) })
  else
    self:delete(entry, live)
  end
end

---@private
---@param entry InventoryEntry
function Removal:await_deletion(entry)
  local live = self:find(entry)
  -- The Deployment's own namespace cannot go before the Deployment does.
  local is_own_namespace = entry.kind == "Namespace" and entry.name == self.attempt.namespace
  if live and live.metadata.deletionTimestamp and not is_own_namespace then
    local finalizers = table.concat(live.metadata.finalizers or {}, ", ")
    wait(finalizers == "" and "it is still being deleted" or "it waits for " .. finalizers)
  end
end

---@private
---@param failure Failure
---@return Failure
function Removal:explain(failure)
  return refusals.explain(failure, self.attempt.namespace, self.account)
end

---Removes as much as the budget allows. It is complete once the cursor is past the last of `entries`.
---@param cursor BatchCursor moved in place
---@param gives_up fun(entry: InventoryEntry, blocker: Failure): boolean whether to go on without that object
---@return Failure? blocker of the entry at the cursor
function Removal:advance(cursor, gives_up)
  ---@param action fun(self: Removal, entry: InventoryEntry)
  ---@return BatchAction
  local function unless_given_up(action)
    return {
      alone = function(entry)
        local failure = failures.unless_absent(step.failure_of(action, self, entry))
        if failure and not gives_up(entry, self:explain(failure)) then
          fail(self:explain(failure))
        end
      end,
      beside = function(entry)
        action(self, entry)
      end,
      group = function(entry) -- what a Namespace or a CRD would take along depends on those before it
        return not cascade.holds_data(entry) and phases.group(entry)
      end,
    }
  end
  return step.failure_of(walk.advance, self.rt, self.budget, self.entries, cursor, {
    batch = phases.removal_batch,
    act = unless_given_up(self.remove),
    settle = not self.orphans and unless_given_up(self.await_deletion) or nil,
  })
end

---Narrows the removal to the objects that would be deleted, and that pass a test. The attempt may yet fail, so none
---may take along what a rollback could not bring back.
---@param kind string as `inventory.group_kind` gives it
---@param test fun(live: Object): boolean
---@return Object[] objects those, as they are in the cluster
function Removal:narrow(kind, test)
  local entries, objects = {}, {}
  for _, entry in ipairs(self.entries) do
    local live = inventory.group_kind(entry) == kind and self:find(entry)
    if live and test(live) and not self:is_kept(entry, live) and not cascade.dependant(self.rt, self.kube, live) then
      entries[#entries + 1], objects[#objects + 1] = entry, live
    end
  end
  self.entries = entries
  return objects
end

---Removes all of `entries` in this reconcile, and ends the step until they are gone.
---@param successor InventoryEntry the one that they are in the way of
function Removal:finish(successor)
  for _, entry in ipairs(self.entries) do
    step.check(failures.unless_absent(step.failure_of(self.remove, self, entry)))
    local message = ("%s gave way to %s, ahead of the prune."):format(
      inventory.title(entry),
      inventory.title(successor)
    )
    self.rt.kube.event(self.attempt.deployment, { reason = "PrunedEarly", message = message })
  end
  for _, entry in ipairs(self.entries) do
    step.check(failures.unless_absent(step.failure_of(self.await_deletion, self, entry)))
  end
end

---For when all their objects have been removed.
function Removal:delete_inherited_revisions()
  revisions.delete_all(self.rt, self.attempt, self.lineage, self.lineage.inherited)
end

---@param rt Runtime
---@param attempt Attempt
---@param cause string
---@return string warning
function Removal.warn_unpruned(rt, attempt, cause)
  local warning = ("Not all that left the release is pruned: %s. A rerun tries again."):format(cause)
  rt.kube.event(attempt.deployment, { reason = "PruneIncomplete", message = warning, warning = true })
  return warning
end

return Removal
