-- Finds the fields that an upgrade leaves alone, because a controller has taken them: an autoscaler's replicas, or a
-- caBundle over its placeholder. The release takes such a field back by giving it another value than it did before.
local differences = require("engines.manifests.differences")
local inventory = require("engines.manifests.inventory")
local ownership = require("engines.manifests.ownership")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local tables = require("lib.tables")
local walk = require("engines.manifests.walk")

---What one reconcile has read of the earlier revisions.
---@class TakenFields
---@field private rt Runtime
---@field private attempt Attempt
---@field private revision Revision
---@field private lineage? Lineage
---@field private earlier table<integer, EarlierRevision|false> by attempt
---@field private scaled table<Revision, table<string, true>> the targets of its autoscalers
---@field is_reading? boolean
local Taken = {}
Taken.__index = Taken

---@alias EarlierRevision { revision: Revision, entries: table<string, InventoryEntry> }

local AUTOSCALERS = tables.set("HorizontalPodAutoscaler.autoscaling ScaledObject.keda.sh")

---@param rt Runtime
---@param attempt Attempt
---@param revision Revision the one that is being applied
---@return TakenFields
function Taken.new(rt, attempt, revision)
  return setmetatable({ rt = rt, attempt = attempt, revision = revision, earlier = {}, scaled = {} }, Taken)
end

---@private
---@param number integer
---@return EarlierRevision|false
function Taken:revision_of(number)
  if self.earlier[number] == nil then
    self.lineage = self.lineage or revisions.lineage(self.rt, self.attempt)
    local head, entries = tables.find(self.lineage.heads, "attempt", number), {}
    local revision = head and not head.is_inherited and revisions.find(self.rt, self.attempt, head.name)
    for _, entry in ipairs(revision and revision.entries or {}) do
      entries[inventory.key(entry)] = entry
    end
    self.earlier[number] = revision and { revision = revision, entries = entries } or false
  end
  return self.earlier[number]
end

---The object as this Deployment last applied it, which may have been in an attempt that failed.
---@private
---@param entry InventoryEntry
---@param live Object
---@return { object: Object?, revision: Revision? } before empty if it is being adopted, or that revision is gone
function Taken:last_applied(entry, live)
  local number = ownership.applied_in(self.attempt, live)
  local earlier = number and self:revision_of(number)
  local stored = earlier and earlier.entries[inventory.key(entry)]
  if not (earlier and stored) then
    return {}
  end
  local object = step.optional(step.try(revisions.object, self.rt, earlier.revision, stored))
  return { object = object, revision = earlier.revision }
end

---@param entry InventoryEntry
---@param live Object
---@return Object? object as it was last applied
function Taken:object_before(entry, live)
  return walk.read_once(self, self.last_applied, entry, live).object
end

---@private
---@param revision Revision
---@return table<string, true> targets of its autoscalers, by their titles
function Taken:find_scaled(revision)
  local targets = {}
  for _, entry in ipairs(revision.entries) do
    if AUTOSCALERS[inventory.group_kind(entry)] then
      local target = tables.dig(revisions.object(self.rt, revision, entry), "spec", "scaleTargetRef")
      local kind, name = tables.dig(target, "kind") or "Deployment", tables.dig(target, "name")
      targets[inventory.title({ kind = kind, namespace = entry.namespace, name = name })] = true
    end
  end
  return targets
end

---@private
---@param revision Revision
---@param entry InventoryEntry
---@return boolean?
function Taken:has_autoscaler(revision, entry)
  self.scaled[revision] = self.scaled[revision] or walk.read_once(self, self.find_scaled, revision)
  return self.scaled[revision][inventory.title(entry)]
end

---@param rt Runtime
---@param object Object
---@param live Object
---@return Difference[] taken by what is, or may be, a controller
local function taken_from(rt, object, live)
  local taken = {}
  for _, difference in ipairs(differences.find(rt, object, live)) do
    taken[#taken + 1] = (difference.by == "controller" or difference.by == "unknown") and difference or nil
  end
  return taken
end

---@param entry InventoryEntry
---@param wanted Object edited in place, so that an apply leaves those fields
---@param live Object with its managedFields
---@return boolean has_left_any
function Taken:leave(entry, wanted, live)
  local taken = taken_from(self.rt, wanted, live)
  if not taken[1] then
    return false
  end
  local last = walk.read_once(self, self.last_applied, entry, live)
  local before, revision = last.object, last.revision
  local values_before, has_left_any = {}, false
  for _, difference in ipairs(before and taken_from(self.rt, before, live) or {}) do
    values_before[difference.id] = difference.wanted
  end
  for _, difference in ipairs(taken) do
    local stays = tables.equal(values_before[difference.id], difference.wanted)
    if not before then -- an adoption takes the object from its controller, but not from an autoscaler or an injector
      stays = (difference.is_scaled and difference.wanted ~= 0) or difference.path:find("%.caBundle$") ~= nil
    elseif stays and difference.is_scaled then -- a field's manager outlasts an autoscaler that leaves the release
      stays = not self:has_autoscaler(assert(revision), entry) or self:has_autoscaler(self.revision, entry) == true
    end
    if stays then
      difference.leave()
      has_left_any = true
    end
  end
  return has_left_any
end

return Taken
