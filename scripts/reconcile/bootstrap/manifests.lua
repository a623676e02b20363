-- Keeps the objects that ship with the operator or the site's policy. A namespaced one that names no namespace goes
-- into each of pipelineNamespaces. Cluster-scoped ones are reconciled with the operator's own namespace.
local Sync = require("reconcile.bootstrap.sync")
local labels = require("services.bootstrap_labels")
local objects = require("reconcile.bootstrap.objects")
local run_access = require("services.run_access")
local settings = require("services.settings")
local shipped = require("reconcile.bootstrap.shipped")
local tables = require("lib.tables")

local COMPONENT = "manifests"
local SHIPPED = tables.concat(shipped.bundled, shipped.site) -- of two with the same name, the later one wins

---@param object Object
---@param namespace string?
---@return Object
local function in_namespace(object, namespace)
  local metadata = tables.merge(object.metadata)
  metadata.namespace = namespace
  return tables.merge(object, { metadata = metadata })
end

---@class Placement
---@field object Object
---@field is_wanted boolean
---@field is_named? boolean the file means this very object, and not one in each namespace

---@param sync Sync
---@param object Object as it was shipped
---@param namespace string
---@return Placement? placement nil if the object does not concern this namespace, or its kind is not installed
local function placement_of(sync, object, namespace)
  local rt, named = sync.rt, object.metadata.namespace
  local is_here, is_home = (named or namespace) == namespace, namespace == rt.namespace
  if not (is_here or is_home) then
    return nil
  end
  local here = in_namespace(object, named or namespace)
  local _, failure = rt.kube.cached(here) -- the watch knows of an absent kind without a request
  local resource = not (failure and failure.kind == "NoSuchKind")
    and objects.if_visible(rt.kube.resource({ apiVersion = object.apiVersion, kind = object.kind }))
  if not resource then
    return nil
  elseif not resource.namespaced then
    return is_home and { object = in_namespace(object, nil), is_wanted = true, is_named = true } or nil
  elseif named then
    return is_here and { object = here, is_wanted = true, is_named = true } or nil
  elseif not sync.settings.problems.pipelineNamespaces then
    return { object = here, is_wanted = run_access.covers(sync.settings, namespace) }
  end
end

---@param sync Sync
---@param placement Placement
local function sync_object(sync, placement)
  if placement.is_wanted then
    return objects.apply(sync, placement.object, { adopt = placement.is_named })
  end
  local leftover = objects.leftover(sync, placement.object)
  if leftover and objects.is_prunable(sync, leftover) then
    objects.revoke(sync, leftover)
  end
end

---@param sync Sync
---@param namespace string
local function sync_namespace(sync, namespace)
  if sync.rt.policy.fault then -- the site's files are not loaded, and the bundled ones must not take their place
    return
  elseif namespace == sync.rt.namespace then
    sync:try(Sync.check_settings, sync.settings.problems.pipelineNamespaces)
  end
  local placements = {}
  for _, object in ipairs(SHIPPED) do
    local placement = sync:try(placement_of, object, namespace)
    local key = ("%s %s"):format(labels.title(object), object.apiVersion:match("^(.*)/") or "")
    if placement and (placement.is_wanted or not placements[key]) then
      placements[key] = placement
    end
  end
  for _, key in ipairs(tables.sorted_keys(placements)) do
    sync:try(sync_object, placements[key])
  end
end

-- One watch for each kind and named namespace, so that an object that names its namespace needs only a Role.
local watches, seen = { settings.watch }, {}
for _, object in ipairs(SHIPPED) do
  local watch = { apiVersion = object.apiVersion, kind = object.kind, namespace = object.metadata.namespace }
  local key = ("%s %s %s"):format(watch.apiVersion, watch.kind, watch.namespace or "")
  if not seen[key] then
    seen[key], watch.labelSelector, watch.wake = true, labels.selector(COMPONENT), Sync.wake_namespace
    table.insert(watches, watch)
  end
end

return Sync.controller({
  name = COMPONENT,
  cluster_wide = true,
  watch = Sync.NAMESPACES,
  watches = watches,
  sync = sync_namespace,
})
