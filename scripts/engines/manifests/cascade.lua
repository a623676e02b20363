-- Finds what the deletion of a Namespace or a CRD would take along. The release's own objects have gone by the time
-- this is asked, so whatever is found was kept, or is somebody else's.
local failures = require("lib.failures")
local inventory = require("engines.manifests.inventory")
local keep = require("lib.keep")
local names = require("lib.names")
local step = require("lib.step")
local tables = require("lib.tables")
local need, optional, fail = step.need, step.optional, step.fail

local cascade = {}

-- These only describe other objects.
local TRACES = tables.set("Endpoints Event Event.events.k8s.io Lease.coordination.k8s.io")
-- What Kubernetes and OpenShift put into every namespace.
local FIXTURES = {
  ConfigMap = tables.set("kube-root-ca.crt openshift-service-ca.crt config-service-cabundle config-trusted-cabundle"),
  ServiceAccount = tables.set("default builder deployer pipeline"),
  ["RoleBinding.rbac.authorization.k8s.io"] = tables.set([[
    system:deployers system:image-builders system:image-pullers openshift-pipelines-edit pipelines-scc-rolebinding
  ]]),
}
-- What a controller makes for an account, or copies into every namespace.
local MADE_FOR = {
  { "annotations", "kubernetes.io/service-account.name" },
  { "annotations", "openshift.io/internal-registry-auth-token.service-account" },
  { "labels", "olm.copiedFrom" },
}

---Whether a controller made it, and no person. An object with an owner is judged by that owner, which is listed too.
---@param object Object
---@return boolean
local function is_incidental(object)
  local kind, metadata = inventory.group_kind(object), object.metadata
  for _, mark in ipairs(MADE_FOR) do
    if tables.dig(metadata, mark[1], mark[2]) then
      return true
    end
  end
  return TRACES[kind]
    or tables.dig(FIXTURES, kind, metadata.name)
    or tables.dig(metadata, "labels", names.MANAGED_BY) == names.OPERATOR
    or tables.dig(metadata, "ownerReferences", 1) ~= nil
end

---Whether garbage collection is about to take it.
---@param kube Kube
---@param object Object
---@return boolean
local function has_lost_its_owners(kube, object)
  local references = object.metadata.ownerReferences or {}
  for _, reference in ipairs(references) do
    local ref = { apiVersion = reference.apiVersion, kind = reference.kind, name = reference.name }
    if not failures.is_absence(select(2, kube.get(tables.merge(ref, { namespace = object.metadata.namespace })))) then
      return false
    end
  end
  return references[1] ~= nil
end

---@param kube Kube
---@param query Query
---@param may_go fun(object: Object): boolean
---@return string? title of the first object that must not go
local function first_casualty(kube, query, may_go)
  local page, failure, token
  repeat
    page, failure, token = kube.page(tables.merge(query, { keep = {} }), token)
    for _, item in ipairs(optional(page, failure) or {}) do
      local object = { apiVersion = query.apiVersion, kind = query.kind, metadata = item.metadata }
      if not item.metadata.deletionTimestamp and (keep.mark(object) or not may_go(object)) then
        return inventory.title(tables.merge(item.metadata, { kind = query.kind }))
      end
    end
  until not token
end

---The kinds that the deletion of a namespace sweeps, each in the first version that serves it.
---@param rt Runtime
---@return Query[]
local function namespaced_kinds(rt)
  local kinds, seen, core = {}, {}, { versions = { { groupVersion = "v1" } } }
  for _, group in ipairs(tables.concat({ core }, need(rt.kube.groups()).groups)) do
    for _, version in ipairs(group.versions) do
      for _, resource in ipairs(tables.dig(optional(rt.kube.resources(version.groupVersion)), "resources") or {}) do
        local kind, verbs = { apiVersion = version.groupVersion, kind = resource.kind }, tables.dig(resource, "verbs")
        local is_swept = resource.namespaced and tables.index_of(verbs, "list") and tables.index_of(verbs, "delete")
        if is_swept and not seen[inventory.group_kind(kind)] then
          kinds[#kinds + 1], seen[inventory.group_kind(kind)] = kind, true
        end
      end
    end
  end
  return kinds
end

---@param rt Runtime
---@param kube Kube the service account's, so that a message names nothing which the tenant could not list
---@param live Object
---@return string? title of an object that its deletion would take along
function cascade.casualty(rt, kube, live)
  if inventory.group_kind(live) == "Namespace" then
    for _, kind in ipairs(namespaced_kinds(rt)) do
      local title = first_casualty(kube, tables.merge(kind, { namespace = live.metadata.name }), is_incidental)
      if title then
        return title
      end
    end
  elseif inventory.defined_by(live) then
    local version = tables.find(tables.dig(live, "spec", "versions"), "served", true)
    if not version then
      fail({ kind = "Unreadable", message = "it serves no version in which to list its resources" })
    end
    local kind = { apiVersion = ("%s/%s"):format(live.spec.group, assert(version).name), kind = live.spec.names.kind }
    return first_casualty(kube, kind, function(object)
      return has_lost_its_owners(kube, object)
    end)
  end
end

return cascade
