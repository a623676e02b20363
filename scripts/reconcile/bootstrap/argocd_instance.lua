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

---@param cpu string
---@param memory string
---@param cpu_limit string
---@param memory_limit string
---@return table
local function sized(cpu, memory, cpu_limit, memory_limit)
  return {
    resources = { requests = { cpu = cpu, memory = memory }, limits = { cpu = cpu_limit, memory = memory_limit } },
  }
end

---Only the resources. The last three are sized only where they are: naming one would turn it on, or be invalid.
---@param spec table? the instance's
---@return table
function instance.resources(spec)
  return {
    controller = sized("250m", "1Gi", "2", "2Gi"),
    repo = sized("250m", "256Mi", "1", "1Gi"),
    server = sized("125m", "128Mi", "500m", "256Mi"),
    redis = sized("250m", "128Mi", "500m", "256Mi"),
    ha = tables.dig(spec, "ha") and sized("250m", "128Mi", "500m", "256Mi"),
    applicationSet = tables.dig(spec, "applicationSet") and sized("250m", "512Mi", "2", "1Gi"),
    sso = tables.dig(spec, "sso", "dex") and { dex = sized("250m", "128Mi", "500m", "256Mi") },
  }
end

---All of an instance that the operator makes itself.
---@param on_openshift boolean elsewhere, OpenShift's login would keep it from ever being Available
---@return table
function instance.spec(on_openshift)
  local spec = instance.resources({ applicationSet = {}, ha = {}, sso = on_openshift and { dex = {} } or nil })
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
