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

---What a shipped object means for one namespace. The operator's own also stands for the cluster.
---@param rt Runtime
---@param current Settings
---@param object Object
---@param namespace string
---@return Object? copy nothing if it is no concern of this namespace, or its kind is not installed
---@return boolean|Failure|nil wanted_or_failure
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
    return is_home and placed(object, nil) or nil, true
  end
  return is_here and here or nil, named ~= nil or run_access.covers(current, namespace)
end

---@param rt Runtime
---@param current Settings
---@param tally Tally
---@param namespace string
local function keep(rt, current, tally, namespace)
  if rt.policy.fault then -- the site's files are not loaded, and the bundled ones must not take their place
    return
  end
  local wanted, unwanted = {}, {}
  for _, object in ipairs(shipped) do
    local copy, verdict = place(rt, current, object, namespace)
    if copy then
      local identity = ("%s %s"):format(objects.title(copy), copy.apiVersion:match("^(.*)/") or "")
      local list = verdict and wanted or unwanted
      list[identity] = copy
    elseif type(verdict) == "table" then
      tally:fail(verdict)
    end
  end
  for _, identity in ipairs(tables.sorted_keys(wanted)) do
    objects.keep(rt, tally, wanted[identity])
  end
  for identity, object in pairs(unwanted) do
    if not wanted[identity] then
      objects.withdraw(rt, tally, object)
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
