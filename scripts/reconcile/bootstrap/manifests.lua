-- Keeps the objects that ship with the operator or the site's policy.
local objects = require("reconcile.bootstrap.objects")
local parts = require("reconcile.bootstrap.parts")
local run_access = require("services.run_access")
local settings = require("services.settings")
local shipped = require("reconcile.bootstrap.shipped")
local tables = require("lib.tables")

local PART = "manifests"

---@param object Object
---@param namespace string?
---@return Object
local function placed(object, namespace)
  local metadata = tables.merge(object.metadata)
  metadata.namespace = namespace
  return tables.merge(object, { metadata = metadata })
end

---@class Placement
---@field object Object
---@field is_wanted boolean
---@field is_named? boolean the file means this very object, and not one in each namespace

---What a shipped object means for one namespace. The operator's own also stands for the cluster.
---@param rt Runtime
---@param current Settings
---@param object Object
---@param namespace string
---@return Placement? placement nothing if it is no concern of this namespace, or its kind is not installed
---@return Failure? failure
local function place(rt, current, object, namespace)
  local named = object.metadata.namespace
  local is_here, is_home = (named or namespace) == namespace, namespace == rt.namespace
  if not (is_here or is_home) then
    return nil
  end
  local here = placed(object, named or namespace)
  local _, failure = rt.kube.cached(here) -- the watch knows of an absent kind without a request
  if failure and failure.kind == "NoSuchKind" then
    return nil
  end
  local resource, discovery_failure = rt.kube.resource({ apiVersion = object.apiVersion, kind = object.kind })
  if not resource then
    return nil, objects.unless_unused(discovery_failure)
  elseif not resource.namespaced then
    return is_home and { object = placed(object, nil), is_wanted = true, is_named = true } or nil
  elseif named then
    return is_here and { object = here, is_wanted = true, is_named = true } or nil
  elseif parts.typo_in(rt, current, "pipelineNamespaces") then
    return nil
  end
  return { object = here, is_wanted = run_access.covers(current, namespace) }
end

---@param rt Runtime
---@param current Settings
---@param tally Tally
---@param namespace string
local function keep(rt, current, tally, namespace)
  if rt.policy.fault then -- the site's files are not loaded, and the bundled ones must not take their place
    return
  end
  tally:fail(namespace == rt.namespace and parts.typo_in(rt, current, "pipelineNamespaces") or nil)
  local by_identity = {}
  for _, object in ipairs(shipped) do
    local placement, failure = place(rt, current, object, namespace)
    tally:fail(failure)
    if placement then
      local identity = ("%s %s"):format(objects.title(object), object.apiVersion:match("^(.*)/") or "")
      by_identity[identity] = placement.is_wanted and placement or by_identity[identity] or placement
    end
  end
  for _, identity in ipairs(tables.sorted_keys(by_identity)) do
    local placement = by_identity[identity]
    if placement.is_wanted then
      objects.keep(rt, tally, placement.object, { adopt = placement.is_named })
    else
      objects.remove(rt, tally, objects.leftover(rt, tally, placement.object))
    end
  end
end

---One for each kind and named namespace, so that a Role is right enough for an object that names its namespace.
---@return Watch[]
local function watches()
  local list, seen = { settings.watch }, {}
  for _, object in ipairs(shipped) do
    local watch = { apiVersion = object.apiVersion, kind = object.kind, namespace = object.metadata.namespace }
    local key = ("%s %s %s"):format(watch.apiVersion, watch.kind, watch.namespace or "")
    if not seen[key] then
      seen[key] = true
      list[#list + 1] = tables.merge(watch, { labelSelector = objects.selector(PART), wake = parts.its_namespace })
    end
  end
  return list
end

return parts.controller({ name = PART, cluster_wide = true, watch = parts.NAMESPACES, watches = watches(), keep = keep })
