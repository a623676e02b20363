-- What an inventory knows of an object.
local names = require("lib.names")
local tables = require("lib.tables")

---@class InventoryEntry: ObjectRef
---@field phase integer
---@field wave? integer its sync wave or hook weight, which comes before the phase
---@field stage? integer which comes before the wave: -1 for the hooks before the release, and 1 for those after it
---@field hook? Hook
---@field idle? string its hooks, if none of them is for this attempt; it is neither applied nor pruned
---@field ttl? integer a Job's ttlSecondsAfterFinished, which it gets only after the attempt
---@field wait? string the condition that makes it healthy, or None
---@field part integer the first of the revision's parts that hold its text
---@field slot integer its key in those parts
---@field size integer bytes of JSON
---@field stem? string that of its file
---@field keep? boolean the release marks it to be kept

local entries = {}

local BUILT_IN_GROUPS = tables.set([[
  admissionregistration.k8s.io apiextensions.k8s.io certificates.k8s.io coordination.k8s.io discovery.k8s.io
  flowcontrol.apiserver.k8s.io networking.k8s.io node.k8s.io rbac.authorization.k8s.io resource.k8s.io
  scheduling.k8s.io storage.k8s.io
]])

---@param ref ObjectRef|Object
---@return string group "" for the core kinds
function entries.group(ref)
  return ref.apiVersion:match("^(.*)/") or ""
end

---@param ref ObjectRef|Object
---@return string kind such as "Deployment.apps" or "Secret"
function entries.group_kind(ref)
  local group = entries.group(ref)
  return group == "" and ref.kind or ref.kind .. "." .. group
end

---Whether Kubernetes itself serves the kind, and not a CRD that a release may bring or change.
---@param ref ObjectRef|Object
---@return boolean
function entries.is_built_in(ref)
  local group = entries.group(ref)
  return BUILT_IN_GROUPS[group] or not group:find(".", 1, true)
end

---@param object Object
---@return string? kind the one that it defines, if it is a CRD, in the form of `group_kind`
function entries.defined_by(object)
  return entries.group_kind(object) == "CustomResourceDefinition.apiextensions.k8s.io"
      and ("%s.%s"):format(tables.dig(object, "spec", "names", "kind"), tables.dig(object, "spec", "group"))
    or nil
end

---The same for every version of the kind.
---@param entry InventoryEntry
---@return string
function entries.key(entry)
  return ("%s %s %s"):format(entries.group_kind(entry), entry.namespace or "", entry.name)
end

---@param list InventoryEntry[]
---@return table<string, true>
function entries.keys(list)
  local keys = {}
  for _, entry in ipairs(list) do
    keys[entries.key(entry)] = true
  end
  return keys
end

---@param list InventoryEntry[]
---@return InventoryEntry[] entries those that the rollout applies
function entries.active(list)
  local active = {}
  for _, entry in ipairs(list) do
    active[#active + 1] = not entry.idle and entry or nil
  end
  return active
end

---A digest of a file's path that stays the same when the file or its folder is hidden, or its suffix changes.
---@param rt Runtime
---@param path string
---@return string
function entries.stem(rt, path)
  local folder, name = ("/" .. path):gsub("/%.+", "/"):match("^(.*/)([^.]*)")
  return names.digest(rt, folder .. name)
end

---@param entry InventoryEntry
---@return string
function entries.title(entry)
  return ("%s %s%s"):format(entry.kind, entry.namespace and entry.namespace .. "/" or "", entry.name)
end

return entries
