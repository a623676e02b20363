-- Which revisions count for a Deployment: those that may have objects in the cluster, those that it inherits from an
-- earlier Deployment of its name, and those that can go. A run in status is known by the revision that it names, so a
-- site may give this engine any name.
local Anchor = require("services.anchor")
local catalog = require("engines.manifests.catalog")
local conditions = require("lib.conditions")
local inventory = require("engines.manifests.inventory")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local tables = require("lib.tables")

local history = {}

local KEPT = 5

---False if status shows that the revision never got past its check, or that a later one has pruned. Status knows
---nothing of an inherited revision, which is deleted once it has been pruned.
---@param attempt Attempt
---@param lineage Lineage
---@param head RevisionHead
---@return boolean
local function may_have_objects(attempt, lineage, head)
  if head.is_inherited then
    return true
  end
  local status = attempt.deployment.status or {}
  local current = { attempt = status.attempt or 1, run = status.run }
  for _, record in ipairs(tables.concat(status.history, { current })) do
    local run = record.run or {}
    local never_applied = record.attempt == head.attempt and (run.name ~= head.name or run.step == "check")
    local has_pruned = record ~= current and run.pruned and tables.find(lineage.heads, "name", run.name)
    if never_applied or (has_pruned and record.attempt > head.attempt) then
      return false
    end
  end
  return true
end

---@param rt Runtime
---@param attempt Attempt
---@param head RevisionHead
---@return Revision
local function open(rt, attempt, head)
  local revision = revisions.find(rt, attempt, head.name)
  if not revision then
    catalog.forget(rt, attempt, head.name)
    step.wait(("The revision %s has just been deleted."):format(head.name), 1)
  end
  return assert(revision)
end

---The revisions that may have left objects in the cluster, newest first. Of those with the same objects, one will do.
---@param rt Runtime
---@param attempt Attempt
---@param lineage Lineage
---@param staying? string a revision that is left out
---@return Revision[]
function history.earlier(rt, attempt, lineage, staying)
  local staying_head = staying and tables.find(lineage.heads, "name", staying)
  local found, digests = {}, { [staying_head and staying_head.digest or ""] = true }
  for _, head in ipairs(lineage.heads) do
    if not digests[head.digest] and may_have_objects(attempt, lineage, head) then
      digests[head.digest] = true
      table.insert(found, open(rt, attempt, head))
    end
  end
  return found
end

---Every object of those revisions, as the newest lists it.
---@param rt Runtime
---@param earlier Revision[]
---@param staying? InventoryEntry[] those that are left out
---@return InventoryEntry[]
function history.left_behind(rt, earlier, staying)
  local entries, seen = {}, inventory.keys(earlier[1] and staying or {})
  for _, revision in ipairs(earlier) do
    for _, entry in ipairs(revision.entries) do
      local key = inventory.key(entry)
      entries[#entries + 1], seen[key] = not seen[key] and entry or nil, true
      rt.yield()
    end
  end
  return entries
end

---@param rt Runtime
---@param attempt Attempt
---@param visit fun(revision: Revision) is given each revision that may have objects, newest first
function history.each_installed(rt, attempt, visit)
  local lineage = revisions.lineage(rt, attempt)
  for _, head in ipairs(lineage.heads) do
    if may_have_objects(attempt, lineage, head) then
      visit(open(rt, attempt, head))
    end
  end
end

---Deletes all but the latest revisions and the one that a rollback returns to, and the parts of any that was never
---finished. An older inventory stays for as long as it is the only record of objects that may exist.
---@param rt Runtime
---@param attempt Attempt
---@param current? string a revision that stays, finished or not
function history.sweep(rt, attempt, current)
  local lineage, kept, doomed, recorded = revisions.lineage(rt, attempt), { current }, {}, {}
  local last_good = tables.dig(attempt.deployment, "status", "earlierSuccess", "run", "name")
  local returning_to = tables.dig(attempt.rollback, "run", "name")
  for _, head in ipairs(lineage.heads) do
    local is_needed = head.is_inherited or (not recorded[head.digest] and may_have_objects(attempt, lineage, head))
    recorded[head.digest] = recorded[head.digest] or is_needed
    if head.name ~= current and (#kept < KEPT or head.name == last_good or head.name == returning_to) then
      table.insert(kept, head.name)
    elseif head.name ~= current and not is_needed then
      table.insert(doomed, head)
    end
  end
  revisions.delete(rt, attempt, lineage, doomed, kept)
end

---@param rt Runtime
---@param attempt Attempt
---@param uid? string that of an earlier Deployment of this name
---@return Anchor
function history.anchor(rt, attempt, uid)
  return Anchor.of(rt, attempt, "manifests", uid)
end

---Earlier Deployments of this namespace and name may have left revisions. One that is restored from a backup inherits
---them, and so their objects. One that only reuses the name has applied none of that, and deletes the revisions.
---@param rt Runtime
---@param attempt Attempt
local function inherit_or_discard(rt, attempt)
  local own = revisions.lineage(rt, attempt)
  if next(own.inherited) then
    return
  end
  -- Some backup tools restore the status themselves. It then names a revision that another UID has stored.
  local status, runs = attempt.deployment.status or {}, {}
  for _, record in ipairs(tables.concat(status.history, { status })) do
    runs[#runs + 1] = tables.dig(record, "run", "name")
  end
  local is_restored = conditions.find(attempt.deployment, "Restored") ~= nil
  local earlier = revisions.of_namesakes(rt, attempt, is_restored or (runs[1] ~= nil and not own.heads[1]))
  local uids = tables.sorted_keys(earlier.inherited)
  for _, head in ipairs(earlier.heads) do
    is_restored = is_restored or tables.index_of(runs, head.name) ~= nil
  end
  for _, uid in ipairs(uids) do
    history.anchor(rt, attempt, uid):remove()
  end
  if is_restored and uids[1] then
    revisions.inherit(rt, attempt, uids)
  else
    revisions.delete_all(rt, attempt, earlier, earlier.inherited)
  end
end

---A backup's revisions may come back later than its Deployment, so a restored one searches until its next attempt.
---@param rt Runtime
---@param attempt Attempt
function history.inherit_if_restored(rt, attempt)
  if conditions.find(attempt.deployment, "Restored") then
    inherit_or_discard(rt, attempt)
  end
end

---Decides what the Deployment inherits. An anchor shows that this is done, so the caller makes that afterwards.
---@param rt Runtime
---@param attempt Attempt
---@return Anchor? missing_anchor
function history.inherit(rt, attempt)
  local anchor = history.anchor(rt, attempt)
  if anchor:is_in_place() then
    history.inherit_if_restored(rt, attempt)
    return nil
  end
  inherit_or_discard(rt, attempt)
  return anchor
end

return history
