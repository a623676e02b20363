-- An inventory lists the objects of a revision, with what is needed to order, await and prune them.
local tables = require("lib.tables")

---@class InventoryEntry: ObjectRef
---@field stage? integer sorts first: -1 for the hooks before the release, and 1 for those after it
---@field wave? integer sorts second: its sync wave or hook weight
---@field phase integer sorts third
---@field batch? integer the earlier phase with which it is applied, with no wait between
---@field pinned? boolean its phase is awaited, and waits for those before; only a draft has this
---@field hook? Hook
---@field idle? string its hooks, if none of them is for this attempt; it is neither applied nor pruned
---@field ttl? integer a Job's ttlSecondsAfterFinished, which is applied only after the attempt
---@field wait? string the condition that makes it healthy, None, or Optional if its kind may have no status
---@field keep? boolean the release marks it to be kept
---@field part integer the first of the revision's parts that hold its JSON
---@field slot integer its key in those parts
---@field size integer bytes of JSON
---@field stem? string a digest of its file's name

local inventory = {}

local BUILT_IN_GROUPS = tables.set([[
  admissionregistration.k8s.io apiextensions.k8s.io certificates.k8s.io coordination.k8s.io discovery.k8s.io
  flowcontrol.apiserver.k8s.io networking.k8s.io node.k8s.io rbac.authorization.k8s.io resource.k8s.io
  scheduling.k8s.io storage.k8s.io
]])

---@param ref ObjectRef|Object
---@return string group "" for the core kinds
function inventory.group(ref)
  return ref.apiVersion:match("^(.*)/") or ""
end

---@param ref ObjectRef|Object
---@return string kind such as "Deployment.apps" or "Secret"
function inventory.group_kind(ref)
  local group = inventory.group(ref)
  return group == "" and ref.kind or ref.kind .. "." .. group
end

---Whether Kubernetes itself serves the kind, and not a CRD that a release may bring or change.
---@param ref ObjectRef|Object
---@return boolean
function inventory.is_built_in(ref)
  local group = inventory.group(ref)
  return BUILT_IN_GROUPS[group] or not group:find(".", 1, true)
end

---Whether it does its work once and ends, as a Job, a PipelineRun or a Workflow does.
---@param entry InventoryEntry|Object
---@return boolean
function inventory.is_run(entry)
  local kind = entry.kind
  if inventory.is_built_in(entry) then
    return kind == "Job" or kind == "Pod"
  end
  return (kind:find("Job$") or kind:find("Run$") or kind:find("Workflow$")) ~= nil
end

---@param object Object
---@return string? kind the one that it defines, if it is a CRD, in the form of `group_kind`
function inventory.defined_by(object)
  if inventory.group_kind(object) == "CustomResourceDefinition.apiextensions.k8s.io" then
    return ("%s.%s"):format(tables.dig(object, "spec", "names", "kind"), tables.dig(object, "spec", "group"))
  end
end

---An object's identity, which is the same in every version of its kind.
---@param entry InventoryEntry
---@return string
function inventory.key(entry)
  return ("%s %s %s"):format(inventory.group_kind(entry), entry.namespace or "", entry.name)
end

---@param entries InventoryEntry[]
---@return table<string, true>
function inventory.keys(entries)
  local keys = {}
  for _, entry in ipairs(entries) do
    keys[inventory.key(entry)] = true
  end
  return keys
end

---@param entries InventoryEntry[]
---@return InventoryEntry[] entries those that the rollout applies
function inventory.active(entries)
  local active = {}
  for _, entry in ipairs(entries) do
    active[#active + 1] = not entry.idle and entry or nil
  end
  return active
end

---@param entry InventoryEntry|{ kind: string, namespace: string?, name: string }
---@return string title such as "Service web/db"
function inventory.title(entry)
  return ("%s %s%s"):format(entry.kind, entry.namespace and entry.namespace .. "/" or "", entry.name)
end

return inventory
