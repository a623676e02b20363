---Objects for the specs that need the API server. They are written past the client under test.
local cluster = require("spec.support.cluster")
local files = require("spec.support.files")
local host = require("host")
local merge = require("scripts.lib.tables").merge
local support = require("spec.runtime.support")

local rt, ok = support.rt, support.ok
local send = support.waiting(rt.http).request
local CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

local M = { kube = support.waiting(rt.kube) }

function M.fresh_name()
  return "rt-" .. rt.hash.sha256(("%.6f"):format(rt.time.now())):sub(1, 10)
end

---A request as the administrator.
function M.admin(method, path, body)
  local response, failure = send({
    method = method,
    url = cluster.server() .. path,
    ca = files.read(cluster.ca_file()),
    json = body,
    headers = {
      Authorization = "Bearer " .. cluster.admin_token(),
      ["Content-Type"] = method == "PATCH" and "application/merge-patch+json" or "application/json",
    },
  })
  return rt.json.decode(ok(response, failure).body)
end

---Creates the object, and returns its path.
local function create(collection, object)
  return collection .. "/" .. M.admin("POST", collection, object).metadata.name
end

---A new namespace, and what a spec makes for it.
local Space = {}
Space.__index = Space

function M.space()
  local name = M.fresh_name()
  local path = create("/api/v1/namespaces", { metadata = { name = name } })
  return setmetatable({ name = name, path = path, group = name .. ".test" }, Space)
end

---Stops the client too.
function Space:remove()
  host.reset()
  if self.crd then
    M.admin("DELETE", self.crd)
  end
  M.admin("DELETE", self.path)
end

function Space:ref(name, kind)
  return { apiVersion = "v1", kind = kind or "ConfigMap", namespace = self.name, name = name }
end

---A watch on the ConfigMaps that `add` makes in a role, by default "main".
function Space:watch(fields, role)
  return merge(self:ref(), { labelSelector = "role=" .. (role or "main") }, fields)
end

---Creates a ConfigMap.
function Space:add(name, data, role, owner)
  local metadata = { name = name, labels = { role = role or "main" }, ownerReferences = owner and { owner } }
  return M.admin("POST", self.path .. "/configmaps", { metadata = metadata, data = data })
end

function Space:change(name, data)
  return M.admin("PATCH", self.path .. "/configmaps/" .. name, { data = data })
end

function Space:delete(name)
  M.admin("DELETE", self.path .. "/configmaps/" .. name)
end

---Creates a service account with no rights, and returns a token of it.
function Space:account(name)
  local path = create(self.path .. "/serviceaccounts", { metadata = { name = name } })
  return M.admin("POST", path .. "/token", { spec = {} }).status.token
end

---Lets the account read ConfigMaps.
function Space:grant(account)
  local rbac, metadata = "/apis/rbac.authorization.k8s.io/v1/namespaces/" .. self.name, { name = account }
  local rule = { apiGroups = { "" }, resources = { "configmaps" }, verbs = { "get", "list", "watch" } }
  create(rbac .. "/roles", { metadata = metadata, rules = { rule } })
  create(rbac .. "/rolebindings", {
    metadata = metadata,
    roleRef = { kind = "Role", name = account },
    subjects = { { kind = "ServiceAccount", name = account, namespace = self.name } },
  })
end

---Installs the kind Mouse, whose plural no rule could guess, and returns the path of its objects.
function Space:install_mice()
  local free = { type = "object", ["x-kubernetes-preserve-unknown-fields"] = true }
  local schema = { type = "object", properties = { spec = free, status = free } }
  local version = { name = "v1", served = true, storage = true, subresources = { status = {} } }
  version.schema = { openAPIV3Schema = schema }
  self.crd = create(CRDS, {
    metadata = { name = "mice." .. self.group },
    spec = {
      group = self.group,
      scope = "Namespaced",
      names = { kind = "Mouse", plural = "mice" },
      versions = { version },
    },
  })
  local path = ("/apis/%s/v1/namespaces/%s/mice"):format(self.group, self.name)
  support.await("mice to be served", function()
    return M.admin("GET", path)
  end)
  return path
end

function Space:mouse(name, spec)
  return {
    apiVersion = self.group .. "/v1",
    kind = "Mouse",
    metadata = { namespace = self.name, name = name },
    spec = spec,
  }
end

return M
