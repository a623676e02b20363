-- Removes a release without Helm. A namespace that is being deleted takes no Job, and loses Helm's records, but the
-- release may have objects outside it. They are found by the label and the annotations that Helm puts on each.
local failures = require("lib.failures")
local keep = require("lib.keep")
local refusals = require("lib.refusals")
local step = require("lib.step")
local tables = require("lib.tables")

local check, need = step.check, step.need

-- Whether `removal: Delete` lets one go. files/objects.py has the same rule.
local KEPT_KINDS =
  { Namespace = false, CustomResourceDefinition = false, PersistentVolume = true, PersistentVolumeClaim = true }

---@param rt Runtime
---@return { apiVersion: string, kind: string, namespaced: boolean }[] kinds each in the first version that serves it
local function deletable_kinds(rt)
  local kinds, core = {}, { versions = { { groupVersion = "v1" } } }
  for _, group in ipairs(tables.concat({ core }, need(rt.kube.groups()).groups)) do
    local seen = {}
    for _, version in ipairs(group.versions) do
      local served = rt.kube.resources(version.groupVersion) -- an aggregated API that is down must not hold this up
      for _, resource in ipairs(tables.dig(served, "resources") or {}) do
        local verbs = tables.dig(resource, "verbs")
        if tables.index_of(verbs, "list") and tables.index_of(verbs, "delete") and not seen[resource.kind] then
          seen[resource.kind] = true
          table.insert(
            kinds,
            { apiVersion = version.groupVersion, kind = resource.kind, namespaced = resource.namespaced }
          )
        end
      end
    end
  end
  return kinds
end

---@param object Object
---@param release HelmRelease
---@return boolean
local function is_to_go(object, release)
  local annotations, may_be_asked = object.metadata.annotations or {}, KEPT_KINDS[object.kind]
  return annotations["meta.helm.sh/release-name"] == release.name
    and annotations["meta.helm.sh/release-namespace"] == release.namespace
    and not tables.find(object.metadata.ownerReferences, "controller", true) -- a controller may copy annotations
    and not keep.mark(object)
    and (may_be_asked == nil or (may_be_asked and annotations["techzone.ibm.com/removal"] == "Delete"))
end

---@param kube Kube the service account's
---@param kind { apiVersion: string, kind: string, namespaced: boolean }
---@param release HelmRelease
local function remove_kind(kube, kind, release)
  local query =
    { apiVersion = kind.apiVersion, kind = kind.kind, labelSelector = "app.kubernetes.io/managed-by=Helm", keep = {} }
  local items, failure = kube.list(query)
  if kind.namespaced and refusals.is_forbidden(failure) then
    items, failure = kube.list(tables.merge(query, { namespace = release.namespace }))
  end
  check(failure and failure.retryable and failures.unless_absent(failure) or nil)
  for _, item in ipairs(items or {}) do
    local object = { apiVersion = kind.apiVersion, kind = kind.kind, metadata = item.metadata }
    if is_to_go(object, release) then
      failure = select(2, kube.delete(object, { resource_version = item.metadata.resourceVersion }))
      check(not refusals.is_forbidden(failure) and failures.unless_absent(failure) or nil)
    end
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param release HelmRelease
---@param records Object[] Helm's, newest first
return function(rt, attempt, release, records)
  local kube = rt.kube.as(attempt.namespace, attempt:account())
  for _, kind in ipairs(deletable_kinds(rt)) do
    remove_kind(kube, kind, release)
  end
  for index = #records, 1, -1 do -- the newest says whose the release is, so it goes last
    step.optional(kube.delete({ apiVersion = "v1", kind = "Secret", metadata = records[index].metadata }))
  end
end
