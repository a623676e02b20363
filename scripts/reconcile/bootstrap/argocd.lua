-- taskSync: argocd. Keeps the instance, then the repository's Secret, Argo CD's rights and the Application for the
-- shared Tasks. With taskSync: direct it deletes all but the instance, or each would undo the other's writes.
local Sync = require("reconcile.bootstrap.sync")
local credentials = require("credentials")
local failures = require("lib.failures")
local instance = require("reconcile.bootstrap.argocd_instance")
local labels = require("services.bootstrap_labels")
local objects = require("reconcile.bootstrap.objects")
local settings = require("services.settings")
local shared_tasks = require("services.shared_tasks")
local step = require("lib.step")
local tables = require("lib.tables")

local NAMESPACE, RBAC = shared_tasks.ARGO_NAMESPACE, "rbac.authorization.k8s.io"
local WAKES = { optional = true, wake = "all" }
local APPLICATION = tables.merge(WAKES, shared_tasks.APPLICATION)
local SECRET =
  tables.merge(WAKES, { apiVersion = "v1", kind = "Secret", namespace = NAMESPACE, name = "ibm-connection-auth" })
local ROLE = tables.merge(WAKES, { apiVersion = RBAC .. "/v1", kind = "Role", name = "itz-deployer-argocd-tasks" })
local BINDING = tables.merge(ROLE, { kind = "RoleBinding" })
local BASIC_AUTH = "kubernetes.io/basic-auth"

local RULE = {
  apiGroups = { "tekton.dev" },
  resources = { "pipelines", "stepactions", "tasks" },
  verbs = { "get", "list", "watch", "create", "update", "patch", "delete" },
}
local CONTROLLER =
  { kind = "ServiceAccount", namespace = NAMESPACE, name = "openshift-gitops-argocd-application-controller" }

---A site whose Argo CD has rights of its own need not let the operator manage any.
---@param sync Sync
---@return boolean
local function may_manage_rights(sync)
  local _, failure = sync.rt.kube.cached(tables.merge(BINDING, { namespace = NAMESPACE }))
  return not (failure and failure.kind == "Forbidden")
end

---OpenShift GitOps gives its controller no right to Tekton's kinds. The label `argocd.argoproj.io/managed-by` would,
---but it would also make the controller an administrator of the namespace.
---@param sync Sync
---@param namespace string
local function grant_rights(sync, namespace)
  if may_manage_rights(sync) then
    local here = { namespace = namespace }
    local binding = { roleRef = { apiGroup = RBAC, kind = "Role", name = ROLE.name }, subjects = { CONTROLLER } }
    objects.apply(sync, objects.named_by(tables.merge(ROLE, here), { rules = { RULE } }), {})
    objects.apply(sync, objects.named_by(tables.merge(BINDING, here), binding), {})
  end
end

---@param sync Sync
---@param except? string the namespace that keeps them
local function revoke_rights(sync, except)
  for _, watch in ipairs(may_manage_rights(sync) and { BINDING, ROLE } or {}) do
    local query = { apiVersion = watch.apiVersion, kind = watch.kind, fieldSelector = "metadata.name=" .. watch.name }
    for _, object in ipairs(objects.if_visible(sync.rt.kube.list(query)) or {}) do
      sync:try(objects.revoke, object.metadata.namespace ~= except and object or nil)
    end
  end
end

---@param sync Sync
---@return boolean is_usable Argo CD has credentials, or needs none
local function sync_secret(sync)
  local rt, current = sync.rt, sync.settings
  local existing, url = rt.kube.cached(SECRET), rt.hash.base64(assert(current.argoCDRepoURL))
  local as_go_made_it = { type = BASIC_AUTH, data = { url = url, username = rt.hash.base64("x-oauth-basic") } }
  local takeover = {
    is_inherited = function(secret)
      return objects.contains(rt, secret, as_go_made_it)
    end,
  }
  if existing and not objects.may_own(sync, existing, takeover) then
    return true -- somebody has given Argo CD other credentials
  end
  local credential, failure = {}, nil ---@type Credential?, Failure?
  if shared_tasks.may_send_token(current) then
    credential, failure, sync.after = credentials.get(rt, current)
  end
  if not credential then
    sync:report(failure)
    return existing ~= nil
  elseif not credential.token then
    sync:try(objects.revoke, existing)
    return true
  end
  local secret = objects.named_by(SECRET, {
    metadata = { labels = { ["argocd.argoproj.io/secret-type"] = "repository" } },
    type = existing and existing.type or BASIC_AUTH, -- the type is immutable
    data = { url = url, username = rt.hash.base64(credential.username), password = rt.hash.base64(credential.token) },
  })
  return (sync:try(objects.apply, secret, takeover) or existing) ~= nil
end

---@param current Settings
---@return Object
local function application_for(current)
  return objects.named_by(APPLICATION, {
    spec = {
      project = "default",
      destination = { server = "https://kubernetes.default.svc", namespace = shared_tasks.destination(current) },
      source = {
        repoURL = current.argoCDRepoURL,
        targetRevision = shared_tasks.BRANCH,
        path = shared_tasks.FOLDER,
        directory = { recurse = true, exclude = "{**/*/catalog-info.yaml,**/*/tests/**}" },
      },
      syncPolicy = {
        automated = { prune = true, selfHeal = true },
        syncOptions = { "CreateNamespace=true" },
        retry = { limit = 10, backoff = { duration = "10s", factor = 2, maxDuration = "3m" } },
      },
    },
  })
end

---Removes what others have added to the Application's source and sync policy. An apply would leave it, and
---`automated.enabled: false` or `directory.include` would stop the sync of the Tasks.
---@param sync Sync
---@param application Object
---@param wanted Object
local function remove_additions(sync, application, wanted)
  local patch = {}
  for _, field in ipairs({ "source", "syncPolicy" }) do
    if not objects.contains(sync.rt, wanted.spec[field], application.spec[field]) then
      patch[#patch + 1] = { op = "add", path = "/spec/" .. field, value = wanted.spec[field] }
    end
  end
  if patch[1] then
    objects.record(sync, wanted, sync.rt.kube.patch(application, patch))
  end
end

---An Application that somebody else created or took over, such as to pin a revision, is only watched.
---@param sync Sync
---@return Object application
local function sync_application(sync)
  local rt, current = sync.rt, sync.settings
  local existing, wanted = shared_tasks.application(rt), application_for(current)
  local as_go_made_it = application_for(current).spec
  as_go_made_it.destination.namespace, as_go_made_it.syncPolicy.retry = "default", nil
  local takeover = {
    is_inherited = function(found)
      return objects.contains(rt, found.spec, as_go_made_it) and objects.contains(rt, as_go_made_it, found.spec)
    end,
  }
  if existing and not objects.may_own(sync, existing, takeover) then
    if tables.dig(existing, "spec", "source", "repoURL") ~= current.argoCDRepoURL then
      sync:report(objects.in_the_way(existing))
    end
    return existing
  end
  -- The rights come before the Application, because Argo CD gives up on a commit whose sync keeps failing.
  sync:try(grant_rights, shared_tasks.destination(current))
  local application = objects.apply(sync, wanted, takeover)
  if labels.is_ours(sync.component, application) then
    sync:try(remove_additions, application, wanted)
  end
  return application
end

---@param application Object
local function await_health(application)
  local status, title = application.status or {}, labels.title(application)
  local synced = tables.dig(status, "sync", "status") or "Unknown"
  local health = tables.dig(status, "health", "status") or "Unknown"
  if synced == "Synced" and health == "Healthy" then
    return
  end
  local phase = tables.dig(status, "operationState", "phase")
  local problem = (phase == "Failed" or phase == "Error") and (status.operationState.message or phase)
  for _, condition in ipairs(status.conditions or {}) do
    problem = problem or (condition.type:find("Error$") and condition.message)
  end
  if problem then
    step.fail(failures.config(("%s: %s"):format(title, problem)))
  end
  step.wait(("waiting for %s to be Synced and Healthy; it is %s and %s"):format(title, synced, health), instance.POLL)
end

---@param sync Sync
local function install(sync)
  local argo = instance.ensure(sync)
  if tables.dig(argo, "status", "phase") ~= "Available" then
    sync:report(failures.waiting(("waiting for %s to be Available"):format(labels.title(argo)), instance.POLL))
    if not shared_tasks.application(sync.rt) then
      -- An Application is created only once Argo CD is up. One that exists still gets new tokens during an outage.
      return
    end
  end
  if not sync_secret(sync) then
    return
  end
  local application, destination = sync_application(sync), shared_tasks.destination(sync.settings)
  -- Argo CD needs its rights in an earlier destination until it has pruned the Tasks there.
  local state = tables.dig(application, "status", "sync") or {}
  if state.status == "Synced" and tables.dig(state, "comparedTo", "destination", "namespace") == destination then
    sync:try(revoke_rights, destination)
  end
  await_health(application)
end

---@param sync Sync
local function uninstall(sync)
  sync:try(objects.revoke, sync:try(objects.leftover, SECRET))
  sync:try(revoke_rights)
  local application = objects.leftover(sync, APPLICATION)
  if not (application and objects.is_prunable(sync, application)) then
    return
  end
  for _, finalizer in ipairs(application.metadata.finalizers or {}) do
    if finalizer:find("^resources%-finalizer%.argocd%.argoproj%.io") then
      local message = "%s is not deleted, since its finalizer %s would take all that it has applied: remove that"
      step.fail(failures.config(message:format(labels.title(application), finalizer)))
    end
  end
  objects.revoke(sync, application)
end

return Sync.controller({
  name = "argocd",
  cluster_wide = true,
  watch = settings.watch,
  watches = { instance.WATCH, SECRET, APPLICATION, ROLE, BINDING },
  sync = function(sync)
    local mode, failure = shared_tasks.mode(sync.rt, sync.settings)
    if mode == "argocd" then
      install(sync)
    elseif mode == "direct" then
      uninstall(sync)
    elseif sync.settings.taskSync ~= "direct" then
      -- Under `taskSync: direct`, tasks.lua reports a fault in the settings.
      step.check(failure)
    end
  end,
})
