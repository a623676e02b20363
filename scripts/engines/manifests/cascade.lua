-- What would go with a Namespace or a CRD. The release's own objects have gone by the time this is asked, so whatever
-- is found was kept, or is somebody else's.
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local keep = require("lib.keep")
local names = require("lib.names")
local tables = require("lib.tables")

local cascade = {}

-- Traces of other objects, which mean nothing without those.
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

---Whether an object is nobody's own work. One that has an owner is judged by that owner, which is listed too.
---@param object Object
---@return boolean
local function is_incidental(object)
  local kind, metadata = entries.group_kind(object), object.metadata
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
---@return Failure? failure
local function first_casualty(kube, query, may_go)
  local token
  repeat
    local page, failure
    page, failure, token = kube.page(tables.merge(query, { keep = {} }), token)
    for _, item in ipairs(page or {}) do
      local object = { apiVersion = query.apiVersion, kind = query.kind, metadata = item.metadata }
      if not item.metadata.deletionTimestamp and (keep.mark(object) or not may_go(object)) then
        return entries.title(tables.merge(item.metadata, { kind = query.kind }))
      end
    end
    if not page then
      return nil, failures.unless_absent(failure)
    end
  until not token
end

---The kinds that the deletion of a namespace sweeps, each in the first version that serves it.
---@param rt Runtime
---@return Query[]? kinds
---@return Failure? failure
local function namespaced_kinds(rt)
  local served, failure = rt.kube.groups()
  local kinds, seen = {}, {}
  for _, group in ipairs(served and tables.concat({ { versions = { { groupVersion = "v1" } } } }, served.groups) or {}) do
    for _, version in ipairs(group.versions) do
      local list, problem = rt.kube.resources(version.groupVersion)
      if failures.unless_absent(problem) then
        return nil, problem
      end
      for _, resource in ipairs(tables.dig(list, "resources") or {}) do
        local kind, verbs = { apiVersion = version.groupVersion, kind = resource.kind }, tables.dig(resource, "verbs")
        local is_swept = resource.namespaced and tables.index_of(verbs, "list") and tables.index_of(verbs, "delete")
        if is_swept and not seen[entries.group_kind(kind)] then
          kinds[#kinds + 1], seen[entries.group_kind(kind)] = kind, true
        end
      end
    end
  end
  return served and kinds, failure
end

---@param rt Runtime
---@param kube Kube
---@param namespace string
---@return string? title
---@return Failure? failure
local function in_namespace(rt, kube, namespace)
  local kinds, failure = namespaced_kinds(rt)
  for _, kind in ipairs(kinds or {}) do
    local title, problem = first_casualty(kube, tables.merge(kind, { namespace = namespace }), is_incidental)
    if title or problem then
      return title, problem
    end
  end
  return nil, failure
end

---@param kube Kube
---@param crd Object
---@return string? title
---@return Failure? failure
local function of_definition(kube, crd)
  local version = tables.find(tables.dig(crd, "spec", "versions"), "served", true)
  if not version then
    return nil, { kind = "Unreadable", message = "it serves no version in which to list its resources" }
  end
  local kind = { apiVersion = ("%s/%s"):format(crd.spec.group, version.name), kind = crd.spec.names.kind }
  return first_casualty(kube, kind, function(object)
    return has_lost_its_owners(kube, object)
  end)
end

---@param rt Runtime
---@param kube Kube the account's, so that a message names nothing which the tenant could not list
---@param live Object
---@return string? title of an object that its deletion would take along
---@return Failure? failure
function cascade.casualty(rt, kube, live)
  if entries.group_kind(live) == "Namespace" then
    return in_namespace(rt, kube, live.metadata.name)
  elseif entries.defined_by(live) then
    return of_definition(kube, live)
  end
end

return cascade
