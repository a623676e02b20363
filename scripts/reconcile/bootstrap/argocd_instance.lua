-- The Argo CD instance that syncs the shared Tasks.
local failures = require("lib.failures")
local labels = require("services.bootstrap_labels")
local objects = require("reconcile.bootstrap.objects")
local shared_tasks = require("services.shared_tasks")
local step = require("lib.step")
local tables = require("lib.tables")

local instance = {}

instance.POLL = 15 -- no watch tells when its namespace appears

---@type Watch
instance.WATCH = {
  apiVersion = "argoproj.io/v1beta1",
  kind = "ArgoCD",
  optional = true,
  namespace = shared_tasks.ARGO_NAMESPACE,
  name = "openshift-gitops",
  keep = { "spec", "status.phase" },
  wake = "all",
}

-- Setting resourceExclusions drops Argo CD's own list, so the busiest kinds of that list come first.
local EXCLUSIONS = [[
- {apiGroups: ["", discovery.k8s.io], kinds: [Endpoints, EndpointSlice], clusters: ["*"]}
- {apiGroups: [coordination.k8s.io], kinds: [Lease], clusters: ["*"]}
- {apiGroups: [tekton.dev], kinds: [TaskRun, PipelineRun], clusters: ["*"]}
- apiGroups: [internal.open-cluster-management.io, clusterview.open-cluster-management.io]
  kinds: [ManagedClusterInfo]
  clusters: ["*"]
- {apiGroups: [view.open-cluster-management.io], kinds: [ManagedClusterView], clusters: ["*"]}
]]

-- Requests and limits. An optional component is sized only if the spec has it, since naming it would turn it on.
local COMPONENTS = {
  { path = { "controller" }, cpu = { "250m", "2" }, memory = { "1Gi", "2Gi" } },
  { path = { "repo" }, cpu = { "250m", "1" }, memory = { "256Mi", "1Gi" } },
  { path = { "server" }, cpu = { "125m", "500m" }, memory = { "128Mi", "256Mi" } },
  { path = { "redis" }, cpu = { "250m", "500m" }, memory = { "128Mi", "256Mi" } },
  { path = { "ha" }, cpu = { "250m", "500m" }, memory = { "128Mi", "256Mi" }, optional = true },
  { path = { "applicationSet" }, cpu = { "250m", "2" }, memory = { "512Mi", "1Gi" }, optional = true },
  { path = { "sso", "dex" }, cpu = { "250m", "500m" }, memory = { "128Mi", "256Mi" }, optional = true },
}

---A merge patch for the resources that a spec leaves unset. A request and its limit are filled together or not at all:
---our limit could be below their request, and a limit that stands alone is the request too.
---@param spec table? the instance's
---@return table patch empty if all are set
local function unset_resources(spec)
  local patch = {}
  for _, component in ipairs(COMPONENTS) do
    local present = tables.dig(spec, table.unpack(component.path))
    for _, name in ipairs((present or not component.optional) and { "cpu", "memory" } or {}) do
      local set = tables.dig(present, "resources")
      if not (tables.dig(set, "requests", name) or tables.dig(set, "limits", name)) then
        local filled = tables.ensure(tables.ensure(patch, table.unpack(component.path)), "resources")
        tables.ensure(filled, "requests")[name], tables.ensure(filled, "limits")[name] = table.unpack(component[name])
      end
    end
  end
  return patch
end

---What an instance starts with if the operator creates it.
---@param on_openshift boolean elsewhere, OpenShift's login would keep it from ever being Available
---@return table
local function initial_spec(on_openshift)
  local spec = unset_resources({ applicationSet = {}, ha = {}, sso = on_openshift and { dex = {} } or nil })
  spec.ha.enabled = false
  spec.rbac = { defaultPolicy = "", policy = "g, system:cluster-admins, role:admin", scopes = "[groups]" }
  spec.resourceExclusions = EXCLUSIONS
  if on_openshift then
    spec.sso.provider, spec.sso.dex.openShiftOAuth = "dex", true
    spec.server.route =
      { enabled = true, tls = { termination = "reencrypt", insecureEdgeTerminationPolicy = "Redirect" } }
  end
  return spec
end

---@param sync Sync
---@return Object
local function create(sync)
  local rt = sync.rt
  local routes = step.optional(rt.kube.resource({ apiVersion = "route.openshift.io/v1", kind = "Route" }))
  local wanted = objects.named_by(instance.WATCH, { spec = initial_spec(routes ~= nil) })
  -- An apply would take over an instance that OpenShift has just created.
  local created, failure = rt.kube.create(labels.add(rt, sync.component, wanted))
  if failure and failure.kind == "NotFound" then
    step.wait("waiting for the namespace " .. shared_tasks.ARGO_NAMESPACE, instance.POLL)
  elseif failure and failure.kind == "AlreadyExists" then
    step.fail(tables.merge(failure, { kind = "Conflict", retryable = true }))
  end
  return objects.record(sync, wanted, created, failure)
end

---Creates the instance, or fills in its unset resources. The rest is its administrators' to tune, whoever created it.
---@param sync Sync
---@return Object
function instance.ensure(sync)
  local existing, failure = sync.rt.kube.cached(instance.WATCH --[[@as ObjectRef]])
  if failure and failure.kind == "NoSuchKind" then
    step.wait("waiting for OpenShift GitOps or the Argo CD operator to be installed", instance.POLL)
  elseif failure and failure.kind ~= "NotFound" then
    step.fail(failures.explain(failure, "cannot read the Argo CD instance", "ConfigError"))
  end
  if not existing then
    return create(sync)
  end
  local unset = unset_resources(existing.spec)
  if next(unset) then
    local patch = { metadata = { resourceVersion = existing.metadata.resourceVersion }, spec = unset }
    sync:try(objects.record, existing, sync.rt.kube.patch(existing, patch))
  end
  return existing
end

return instance
