-- Removes objects in the reverse of the order in which they came: for a prune, and for a teardown.
local Handover = require("engines.manifests.handover")
local annotations = require("engines.manifests.annotations")
local cascade = require("engines.manifests.cascade")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local keep = require("lib.keep")
local names = require("lib.names")
local ownership = require("engines.manifests.ownership")
local phases = require("engines.manifests.phases")
local refusals = require("lib.refusals")
local retention = require("engines.manifests.retention")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

---@class RemovalOptions
---@field budget Budget
---@field waited number seconds since the removal began
---@field staying? Revision the one that prunes; with none, it is a teardown
---@field orphans? boolean nothing is removed, and only what has an heir is handed over

---@class Removal: RemovalOptions
---@field list InventoryEntry[] in the order of removal
---@field lineage Lineage
---@field private rt Runtime
---@field private attempt Attempt
---@field private account string
---@field private kube Kube
---@field private handover Handover
local Removal = {}
Removal.__index = Removal

-- Deleting one of these takes along what no release lists.
local STAYS = tables.set("Namespace CustomResourceDefinition.apiextensions.k8s.io PersistentVolumeClaim")

local INSTALLERS = tables.set("operators.coreos.com olm.operatorframework.io apps.openshift.io")

---Within a phase, custom resources go first, while what clears their finalizers still runs, and volumes after claims.
---@param entry InventoryEntry
---@return string key which sorts in the order of the rollout
local function wave(entry)
  local is_custom = not (entries.is_built_in(entry) or INSTALLERS[entries.group(entry)])
  local tier = is_custom and 2 or entries.group_kind(entry) == "PersistentVolume" and 0 or 1
  return ("%s %03d %d"):format(phases.wave(entry), entry.phase, tier)
end

---@param rt Runtime
---@param attempt Attempt
---@param options RemovalOptions
---@return Removal? removal
---@return Failure? failure
function Removal.open(rt, attempt, options)
  local lineage, failure = revisions.lineage(rt, attempt)
  local list, ranks = nil, {}
  if lineage then
    list, failure = retention.left_behind(rt, attempt, lineage.heads, options.staying)
  end
  if not list then
    return nil, failure
  end
  for position, entry in ipairs(list) do
    ranks[entry] = ("%s %07d"):format(wave(entry), position)
  end
  table.sort(list, function(a, b)
    return ranks[a] > ranks[b]
  end)
  local account = options.staying and options.staying.account or attempt:account()
  local removal =
    tables.merge(options, { rt = rt, attempt = attempt, list = list, lineage = lineage, account = account })
  removal.kube, removal.handover = rt.kube.as(attempt.namespace, account), Handover.new(rt, attempt)
  return setmetatable(removal, Removal), nil
end

---A mark on the live object decides. Only `removal: Delete` there overrules the release and the kind.
---@param entry InventoryEntry
---@param live Object
---@return boolean
local function is_kept(entry, live)
  local asked = annotations.get(live, annotations.REMOVAL)
  return keep.mark(live) ~= nil
    or (asked ~= "Delete" and (asked or entry.keep or STAYS[entries.group_kind(live)]) ~= nil)
end

---A volume whose claim is still there would never go, and could not be undeleted.
---@param kube Kube
---@param live Object
---@return boolean
local function is_claimed(kube, live)
  local claim = entries.group_kind(live) == "PersistentVolume" and tables.dig(live, "spec", "claimRef")
  if not claim or tables.dig(live, "status", "phase") ~= "Bound" then
    return false
  end
  local ref = { apiVersion = "v1", kind = "PersistentVolumeClaim", namespace = claim.namespace, name = claim.name }
  return not failures.is_absence(select(2, kube.get(ref)))
end

---Whether deleting it would take along an object of the release that stays.
---@param staying Revision?
---@param live Object
---@return boolean
local function is_needed_by(staying, live)
  local namespace, kind = entries.group_kind(live) == "Namespace" and live.metadata.name, entries.defined_by(live)
  for _, entry in ipairs((namespace or kind) and staying and staying.entries or {}) do
    if entry.namespace == namespace or entries.group_kind(entry) == kind then
      return true
    end
  end
  return false
end

---An object outlives the version in which it was applied.
---@param rt Runtime
---@param kube Kube
---@param entry InventoryEntry
---@return Object? live
---@return Failure? failure
local function get_in_any_version(rt, kube, entry)
  local live, failure = kube.get(entry)
  if not (failure and failure.kind == "NoSuchKind" and names.is_valid(entries.group(entry))) then
    return live, failure
  end
  local group, unknown = rt.kube.group(entries.group(entry))
  for _, version in ipairs(group and group.versions or {}) do
    live, failure = kube.get(tables.merge(entry, { apiVersion = version.groupVersion }))
    if not failure or failure.kind ~= "NoSuchKind" then
      break
    end
  end
  return live, unknown or failure
end

---@private
---@param entry InventoryEntry
---@return Object? live if it is there, and ours to remove
---@return Failure? failure
function Removal:find(entry)
  self.budget:spend(entry.size)
  local live, failure = get_in_any_version(self.rt, self.kube, entry)
  local is_ours = live and ownership.was_applied(self.attempt, self.lineage.inherited, live)
  local is_spared = live and self.staying and ownership.is_current(self.attempt, live)
  return is_ours and not is_spared and live or nil, failure
end

---@private
---@param live Object
---@param heir? string
---@param event? { reason: string, message: string, warning: boolean? }
---@return Failure?
function Removal:release(live, heir, event)
  local released, failure = self.kube.patch(live, ownership.release(self.rt, self.attempt, live, heir))
  if released and event then
    self.rt.kube.event(self.attempt.deployment, event)
  end
  return failure
end

---Deletes the version that was looked at, since a mark or another owner may have come after it.
---@private
---@param entry InventoryEntry
---@param live Object
---@return Failure?
function Removal:delete(entry, live)
  local casualty, failure = cascade.casualty(self.rt, self.kube, live)
  if failure and failure.retryable then
    return failure
  elseif not (casualty or failure) then
    return select(2, self.kube.delete(live, { resource_version = live.metadata.resourceVersion }))
  end
  local why = failure
      and "what would go with it is not known: " .. refusals.explain(failure, self.attempt.namespace, self.account).message
    or casualty .. " would go with it"
  local message = ("%s stays, because %s."):format(entries.title(entry), why)
  return self:release(live, nil, { reason = "RemovalWithheld", message = message, warning = true })
end

---@private
---@param entry InventoryEntry
---@return Failure?
function Removal:act(entry)
  if self.orphans and self.handover:is_alone(self.waited) then
    return nil
  end
  local live, failure = self:find(entry)
  if not live or live.metadata.deletionTimestamp then
    return failure
  end
  local heir, unknown = self.handover:heir_of(entry, live, self.staying ~= nil, self.waited)
  local skipped_file = tables.dig(self.staying, "unread", entries.key(entry))
  if heir then
    local message = ("%s goes to the Deployment %s."):format(entries.title(entry), heir)
    return self:release(live, heir, { reason = "HandedOver", message = message })
  elseif unknown or self.orphans then
    return unknown
  elseif is_kept(entry, live) or is_claimed(self.kube, live) or is_needed_by(self.staying, live) then
    return self:release(live)
  elseif skipped_file then
    return { kind = "Unread", message = ("it may be in %s, which gives no object"):format(skipped_file) }
  end
  return self:delete(entry, live)
end

---@private
---@param entry InventoryEntry
---@return Failure?
function Removal:settle(entry)
  local live, failure = self:find(entry)
  -- The Deployment's own namespace cannot go before the Deployment does.
  if
    not (live and live.metadata.deletionTimestamp)
    or (live.kind == "Namespace" and entry.name == self.attempt.namespace)
  then
    return failure
  end
  local finalizers = table.concat(live.metadata.finalizers or {}, ", ")
  return failures.waiting(finalizers == "" and "it is still being deleted" or "it waits for " .. finalizers)
end

---@param on_hindrance fun(entry: InventoryEntry, hindrance: Failure): Failure? returns nothing to go on without it
---@return WavePlan
function Removal:plan(on_hindrance)
  ---@param step fun(self: Removal, entry: InventoryEntry): Failure?
  ---@return fun(entry: InventoryEntry): Failure?
  local function guarded(step)
    return function(entry)
      local hindrance = failures.unless_absent(step(self, entry))
      return hindrance and on_hindrance(entry, refusals.explain(hindrance, self.attempt.namespace, self.account))
    end
  end
  return { wave = wave, act = guarded(self.act), settle = not self.orphans and guarded(self.settle) or nil }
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
