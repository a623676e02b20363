-- Finds what a deletion would take along. For a Namespace or a CRD that is pruned, the release's own objects have gone
-- by the time this is asked, so whatever is found was kept, or is somebody else's.
local failures = require("lib.failures")
local inventory = require("engines.manifests.inventory")
local keep = require("lib.keep")
local names = require("lib.names")
local refusals = require("lib.refusals")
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
-- What a controller makes for an account or a Service, or copies into every namespace.
local MADE_FOR = {
  { "annotations", "kubernetes.io/service-account.name" },
  { "annotations", "openshift.io/internal-registry-auth-token.service-account" },
  { "annotations", "service.beta.openshift.io/originating-service-name" },
  { "labels", "olm.copiedFrom" },
}
-- What the controller of a workload or a Service makes, and makes again for its successor.
local REMADE = tables.set("Pod ReplicaSet.apps ControllerRevision.apps Job.batch EndpointSlice.discovery.k8s.io")
local HOLDS_DATA =
  tables.set("Namespace CustomResourceDefinition.apiextensions.k8s.io PersistentVolume PersistentVolumeClaim")

---Whether deleting it destroys data that no release lists.
---@param ref ObjectRef|Object
---@return boolean
function cascade.holds_data(ref)
  return HOLDS_DATA[inventory.group_kind(ref)] == true
end

---Whether the cluster puts an object of this kind and name into every namespace.
---@param ref ObjectRef
---@return boolean
function cascade.is_fixture(ref)
  return tables.dig(FIXTURES, inventory.group_kind(ref), ref.name) == true
end

---@param object Object
---@return boolean
local function is_made_for_another(object)
  for _, mark in ipairs(MADE_FOR) do
    if tables.dig(object.metadata, mark[1], mark[2]) then
      return true
    end
  end
  return TRACES[inventory.group_kind(object)] == true
end

---Whether a controller made it, and no person. An object with an owner is judged by that owner, which is listed too.
---@param object Object
---@return boolean
local function is_incidental(object)
  local metadata = object.metadata
  return not keep.mark(object)
    and (
      is_made_for_another(object)
      or tables.dig(FIXTURES, inventory.group_kind(object), metadata.name)
      or tables.dig(metadata, "labels", names.MANAGED_BY) == names.OPERATOR
      or tables.dig(metadata, "ownerReferences", 1) ~= nil
    )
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
      if not item.metadata.deletionTimestamp and not may_go(object) then
        return inventory.title(tables.merge(item.metadata, { kind = query.kind }))
      end
    end
  until not token
end

---The kinds that a deletion can take along, each in the first version that serves it.
---@param rt Runtime
---@param options { cluster_wide: boolean?, only_available: boolean? }
---@return Query[]
local function swept_kinds(rt, options)
  local kinds, seen, core = {}, {}, { versions = { { groupVersion = "v1" } } }
  for _, group in ipairs(tables.concat({ core }, need(rt.kube.groups()).groups)) do
    for _, version in ipairs(group.versions) do
      local list, failure = rt.kube.resources(version.groupVersion)
      local is_passed_over = options.only_available and failure and failure.status == 503
      for _, resource in ipairs(not is_passed_over and tables.dig(optional(list, failure), "resources") or {}) do
        local kind, verbs = { apiVersion = version.groupVersion, kind = resource.kind }, tables.dig(resource, "verbs")
        local is_swept = (resource.namespaced or options.cluster_wide)
          and tables.index_of(verbs, "list")
          and tables.index_of(verbs, "delete")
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
    for _, kind in ipairs(swept_kinds(rt, {})) do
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
      return not keep.mark(object) and has_lost_its_owners(kube, object)
    end)
  end
end

---Kinds that the account may not list are passed over: nobody could replace a workload if that took the right to list
---everything. So is an aggregated API that is down, as that of metrics often is.
---@param rt Runtime
---@param kube Kube the service account's
---@param namespace? string
---@return table<string, Object[]> owned by the UID of each owner
local function index_by_owner(rt, kube, namespace)
  local owned = {}
  ---@param object Object
  ---@return true
  local function note(object)
    for _, reference in ipairs(object.metadata.ownerReferences or {}) do
      table.insert(tables.ensure(owned, reference.uid), object)
    end
    return true
  end
  for _, kind in ipairs(swept_kinds(rt, { cluster_wide = not namespace, only_available = true })) do
    local query = tables.merge(kind, { namespace = namespace })
    if not TRACES[inventory.group_kind(query)] then
      local failure = step.failure_of(first_casualty, kube, query, note)
      step.check(not refusals.is_forbidden(failure) and failure or nil)
    end
  end
  return owned
end

---Whether the successor of a live object would make again what that owns directly.
---@param object Object
---@param live Object
---@return boolean?
local function is_remade(object, live)
  local reference = assert(tables.find(object.metadata.ownerReferences, "uid", live.metadata.uid))
  return is_made_for_another(object)
    or (reference.controller and (REMADE[inventory.group_kind(object)] or not inventory.is_built_in(live)))
end

---Garbage collection goes on to what the dependants own, and so does this. It stops at pods, whose claims are ephemeral.
---@param rt Runtime
---@param kube Kube the service account's
---@param live Object
---@return string? title of an object that would go with it, and that no controller would make again as it is
function cascade.dependant(rt, kube, live)
  local owned, owners, seen = index_by_owner(rt, kube, live.metadata.namespace), { live }, {}
  for _, owner in ipairs(owners) do
    for _, object in ipairs(owned[owner.metadata.uid] or {}) do
      if keep.mark(object) or cascade.holds_data(object) or (owner == live and not is_remade(object, live)) then
        return inventory.title(tables.merge(object.metadata, { kind = object.kind }))
      elseif not seen[object] and inventory.group_kind(object) ~= "Pod" then
        owners[#owners + 1], seen[object] = object, true
      end
    end
  end
end

return cascade
