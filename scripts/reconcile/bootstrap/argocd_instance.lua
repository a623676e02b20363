-- The spec of the Argo CD instance.
local tables = require("lib.tables")

local instance = {}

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

-- Each has a request and a limit. An optional one is sized only where it is: naming it would turn it on, or be invalid.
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
function instance.unset_resources(spec)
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
function instance.spec(on_openshift)
  local spec = instance.unset_resources({ applicationSet = {}, ha = {}, sso = on_openshift and { dex = {} } or nil })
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

return instance
