-- Lets Argo CD write the shared Tasks. OpenShift GitOps gives its controller no right to Tekton's kinds, except in a
-- namespace with the label `argocd.argoproj.io/managed-by`, which would make it an administrator there.
local objects = require("reconcile.bootstrap.objects")
local tables = require("lib.tables")
local task_sync = require("reconcile.bootstrap.task_sync")

local rights = {}

local RBAC = "rbac.authorization.k8s.io"
local ROLE =
  { apiVersion = RBAC .. "/v1", kind = "Role", name = "itz-deployer-argocd-tasks", optional = true, wake = "all" }
local BINDING = tables.merge(ROLE, { kind = "RoleBinding" })
local RULE = {
  apiGroups = { "tekton.dev" },
  resources = { "pipelines", "stepactions", "tasks" },
  verbs = { "get", "list", "watch", "create", "update", "patch", "delete" },
}
local CONTROLLER = {
  kind = "ServiceAccount",
  namespace = task_sync.ARGO_NAMESPACE,
  name = "openshift-gitops-argocd-application-controller",
}

---@type Watch[]
rights.watches = { ROLE, BINDING }

---Whether the operator may keep them. A site whose Argo CD has rights of its own need not allow it.
---@param rt Runtime
---@return boolean
local function is_allowed(rt)
  local _, failure = rt.kube.cached(tables.merge(BINDING, { namespace = task_sync.ARGO_NAMESPACE }))
  return not (failure and failure.kind == "Forbidden")
end

---@param rt Runtime
---@param tally Tally
---@param namespace string
function rights.grant(rt, tally, namespace)
  local here = { namespace = namespace }
  local role = objects.named_by(tables.merge(ROLE, here), { rules = { RULE } })
  if is_allowed(rt) and objects.keep(rt, tally, role, {}) then -- somebody else's Role of that name is not bound
    local fields = { roleRef = { apiGroup = RBAC, kind = "Role", name = ROLE.name }, subjects = { CONTROLLER } }
    objects.keep(rt, tally, objects.named_by(tables.merge(BINDING, here), fields), {})
  end
end

---@param rt Runtime
---@param tally Tally
---@param except? string the namespace that keeps them
function rights.revoke(rt, tally, except)
  for _, watch in ipairs(is_allowed(rt) and { BINDING, ROLE } or {}) do
    local query = { apiVersion = watch.apiVersion, kind = watch.kind, fieldSelector = "metadata.name=" .. watch.name }
    local found, failure = rt.kube.list(query)
    tally:fail(objects.unless_unused(failure))
    for _, object in ipairs(found or {}) do
      objects.revoke(rt, tally, object.metadata.namespace ~= except and object or nil)
    end
  end
end

return rights
