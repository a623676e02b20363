---Releases of ConfigMaps, and their rollout by the operator of a rig.
local api = require("spec.support.api")
local system = require("system")

local releases = {}

local LONGEST_ROLLOUT = 300

---@param bytes integer
---@return string text that needs no quoting
local function filler(bytes)
  return ("some words of a setting "):rep(math.ceil(bytes / 24)):sub(1, bytes - 1) .. "."
end

---@param count integer
---@param bytes integer of data in each
---@param first? integer the number in the first one's name
---@return string yaml
function releases.documents(count, bytes, first)
  local form, data, documents =
    "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c%d\ndata:\n  k: %s\n", filler(bytes), {}
  for index = 1, count do
    documents[index] = form:format((first or 1) + index - 1, data)
  end
  return table.concat(documents)
end

---@param count integer
---@param bytes integer of data in each
---@return string json
function releases.list(count, bytes)
  local form, data, items =
    '{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c%d"},"data":{"k":"%s"}}', filler(bytes), {}
  for index = 1, count do
    items[index] = form:format(index, data)
  end
  return ('{"apiVersion":"v1","items":[%s],"kind":"List"}\n'):format(table.concat(items, ",\n"))
end

---@param rig table
---@return spec.Site site with a new namespace, whose account `pipeline` may manage ConfigMaps
function releases.tenant(rig)
  local namespace = rig.site:add_namespace("release")
  local rule = { apiGroups = { "" }, resources = { "configmaps" }, verbs = { "get", "create", "patch", "delete" } }
  api.create("Role", "installer", { rules = { rule } }, namespace)
  api.create("RoleBinding", "installer", {
    roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "Role", name = "installer" },
    subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = namespace } },
  }, namespace)
  return rig.site:within(namespace)
end

---Deploys the folder `k8s` of a repository for each tenant, all at once, and waits until all have succeeded.
---@param rig table
---@param repository string
---@param tenants? spec.Site[] default: a new one
---@return { seconds: number, cpu: number, requests: number } cost `cpu` and `requests` are the operator's
function releases.roll_out(rig, repository, tenants)
  tenants = tenants or { releases.tenant(rig) }
  local requests, cpu, started_at = rig:metric("rest_client_requests_total"), rig:cpu(), system.monotime()
  for _, tenant in ipairs(tenants) do
    tenant:deploy("app", { repoName = repository, manifests = { path = "k8s", drift = "Off" } })
  end
  for _, tenant in ipairs(tenants) do
    tenant:wait("app", "Succeeded", nil, LONGEST_ROLLOUT)
  end
  local cost = { seconds = system.monotime() - started_at, cpu = rig:cpu() - cpu }
  cost.requests = rig:metric("rest_client_requests_total") - requests
  return cost
end

return releases
