-- Removes objects in the reverse of the order in which they came: for a prune, and for a teardown.
local annotations = require("engines.manifests.annotations")
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local names = require("lib.names")
local ownership = require("engines.manifests.ownership")
local retention = require("engines.manifests.retention")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

local removal = {}

-- Deleting one of these takes along what no release lists.
local STAYS = tables.set("Namespace CustomResourceDefinition.apiextensions.k8s.io PersistentVolumeClaim")

local INSTALLERS = tables.set("operators.coreos.com olm.operatorframework.io apps.openshift.io")

---Within a phase, custom resources go first, while what clears their finalizers still runs, and volumes after claims.
---@param entry InventoryEntry
---@return integer
local function wave(entry)
  local is_custom = not (entries.is_built_in(entry) or INSTALLERS[entries.group(entry)])
  return entry.phase * 3 + (is_custom and 2 or entries.group_kind(entry) == "PersistentVolume" and 0 or 1)
end

---Every object that some revision may have left in the cluster, in the order of removal.
---@param rt Runtime
---@param attempt Attempt
---@param heads RevisionHead[]
---@param staying? Revision its objects are left out
---@return InventoryEntry[]? entries
---@return Failure? failure
function removal.candidates(rt, attempt, heads, staying)
  local list, ranks, seen, digests = {}, {}, {}, {}
  ---@param revision Revision
  local function add(revision)
    for _, entry in ipairs(revision.entries) do
      local key = entries.key(entry)
      if not seen[key] and revision ~= staying then
        list[#list + 1] = entry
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
    if retention.may_have_objects(attempt, head) and not digests[head.digest] then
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

---@param rt Runtime
---@param attempt Attempt
---@param options { account: string, budget: Budget, staying: Revision? }
---@return WavePlan
function removal.plan(rt, attempt, options)
  local kube = rt.kube.as(attempt.namespace, options.account)

  ---@param entry InventoryEntry
  ---@return Object? live if it is there, and ours to remove
  ---@return Failure? failure
  local function find(entry)
    options.budget:spend(entry.size)
    local live, failure = get_in_any_version(rt, kube, entry)
    local is_ours = live and ownership.is_ours(attempt, live)
    local is_spared = live and options.staying and ownership.is_current(attempt, live)
    return is_ours and not is_spared and live or nil, failures.unless_absent(failure)
  end

  return {
    wave = wave,
    act = function(entry)
      local live, failure = find(entry)
      if live and (stays(live) or is_claimed(kube, live) or is_needed_by(options.staying, live)) then
        failure = select(2, kube.patch(live, ownership.release(rt, attempt, live)))
      elseif live and not live.metadata.deletionTimestamp then
        failure = select(2, kube.delete(live))
      end
      return failures.unless_absent(failure)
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
