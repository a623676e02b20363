-- Removes objects in the reverse of the order in which they came: for a prune, and for a teardown.
local annotations = require("engines.manifests.annotations")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local ownership = require("engines.manifests.ownership")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

local removal = {}

-- Deleting one of these takes along what no release lists.
local STAYS = tables.set("Namespace CustomResourceDefinition.apiextensions.k8s.io PersistentVolumeClaim")

---A custom resource is gone before the workloads of its phase are deleted: one of them may have to clear its finalizer.
---@param entry InventoryEntry
---@return integer
local function wave(entry)
  return entry.phase * 2 + (entries.is_built_in(entry) and 0 or 1)
end

---Every object that some revision may have left in the cluster, in the order of removal.
---@param rt Runtime
---@param attempt Attempt
---@param heads RevisionHead[]
---@param staying? Revision its objects are left out
---@return InventoryEntry[]? entries
---@return Failure? failure
function removal.candidates(rt, attempt, heads, staying)
  local list, ranks, seen, versions, digests = {}, {}, {}, {}, {}
  ---@param revision Revision
  local function add(revision)
    for _, entry in ipairs(revision.entries) do
      local key, kind = entries.key(entry), entries.group_kind(entry)
      versions[kind] = versions[kind] or entry.apiVersion -- an older one may not be served any more
      if not seen[key] and revision ~= staying then
        list[#list + 1], entry.apiVersion = entry, versions[kind]
        ranks[entry] = wave(entry) * 1e7 + #list
      end
      seen[key] = true
    end
  end
  if staying then
    add(staying)
    digests[tables.dig(tables.find(heads, "name", staying.name), "digest") or ""] = true
  end
  for _, head in ipairs(heads) do
    if revisions.may_have_objects(attempt, head) and not digests[head.digest] then
      local revision, failure = revisions.load(rt, head.name)
      if not revision then
        return nil, failure
      end
      digests[head.digest] = true
      add(revision)
    end
  end
  table.sort(list, function(a, b)
    return ranks[a] > ranks[b]
  end)
  return list
end

---@param live Object
---@return boolean
local function stays(live)
  local asked = annotations.get(live, annotations.REMOVAL)
  return (asked or STAYS[entries.group_kind(live)] and "Keep" or "Delete") ~= "Delete"
end

---@param rt Runtime
---@param attempt Attempt
---@param options { account: string, budget: Budget, spare_current: boolean? }
---@return WavePlan
function removal.plan(rt, attempt, options)
  local kube = rt.kube.as(attempt.namespace, options.account)

  ---@param entry InventoryEntry
  ---@return Object? live if it is there, and ours to remove
  ---@return Failure? failure
  local function find(entry)
    options.budget:spend(entry.size)
    local live, failure = kube.get(entry)
    local is_ours = live and ownership.is_ours(attempt, live)
    local is_spared = live and options.spare_current and ownership.is_current(attempt, live)
    return is_ours and not is_spared and live or nil, not failures.is_absence(failure) and failure or nil
  end

  return {
    wave = wave,
    act = function(entry)
      local live, failure = find(entry)
      if live and stays(live) then
        failure = select(2, kube.patch(live, ownership.release(rt, attempt, live)))
      elseif live and not live.metadata.deletionTimestamp then
        failure = select(2, kube.delete(live))
      end
      return not failures.is_absence(failure) and failure or nil
    end,
    settle = function(entry)
      local live, failure = find(entry)
      -- The Deployment's own namespace cannot go before the Deployment does.
      if
        not (live and live.metadata.deletionTimestamp) or (live.kind == "Namespace" and entry.name == attempt.namespace)
      then
        return failure
      end
      local finalizers = table.concat(live.metadata.finalizers or {}, ", ")
      return failures.waiting(finalizers == "" and "it is still being deleted" or "it waits for " .. finalizers)
    end,
  }
end

return removal
