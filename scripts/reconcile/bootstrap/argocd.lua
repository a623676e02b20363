-- taskSync: argocd. Keeps the instance, then the repository's Secret and the Application for the shared Tasks.
local credentials = require("credentials")
local failures = require("lib.failures")
local instance = require("reconcile.bootstrap.argocd_instance")
local objects = require("reconcile.bootstrap.objects")
local parts = require("reconcile.bootstrap.parts")
local rights = require("reconcile.bootstrap.argocd_rights")
local settings = require("services.settings")
local tables = require("lib.tables")
local task_sync = require("reconcile.bootstrap.task_sync")

local NAMESPACE = task_sync.ARGO_NAMESPACE
local INSTANCE = {
  apiVersion = "argoproj.io/v1beta1",
  kind = "ArgoCD",
  optional = true,
  namespace = NAMESPACE,
  name = "openshift-gitops",
  keep = { "spec", "status.phase" },
  wake = "all",
}
local SECRET = {
  apiVersion = "v1",
  kind = "Secret",
  namespace = NAMESPACE,
  name = "ibm-connection-auth",
  optional = true,
  wake = "all",
}
local BASIC_AUTH = "kubernetes.io/basic-auth"
local LOOK_AGAIN = 15 -- no watch tells of the namespace

---@param tally Tally
---@param what string
local function wait_for(tally, what)
  tally:fail(failures.waiting("waiting for " .. what, LOOK_AGAIN))
end

---@param rt Runtime
---@param tally Tally
---@return Object?
local function create_instance(rt, tally)
  local routes, failure = rt.kube.resource({ apiVersion = "route.openshift.io/v1", kind = "Route" })
  if not routes and not failures.is_absence(failure) then
    return tally:fail(failure)
  end
  local wanted = objects.named_by(INSTANCE, { spec = instance.spec(routes ~= nil) })
  local created -- not by apply, which would take over an instance that OpenShift has just made
  created, failure = rt.kube.create(objects.mark(rt, tally.part, wanted))
  if failure and failure.kind == "NotFound" then
    return wait_for(tally, "the namespace " .. NAMESPACE)
  elseif failure and failure.kind == "AlreadyExists" then
    return tally:fail(tables.merge(failure, { kind = "Conflict", retryable = true }))
  end
  return objects.count(tally, wanted, created, failure)
end

---An instance is its administrators' to tune, whoever made it. It is never applied: an apply would take away whatever
---an earlier one had set and this one leaves out.
---@param rt Runtime
---@param tally Tally
---@return Object? instance
local function keep_instance(rt, tally)
  local existing, failure = rt.kube.cached(INSTANCE)
  if failure and failure.kind == "NoSuchKind" then
    return wait_for(tally, "OpenShift GitOps or the Argo CD operator to be installed")
  elseif failure and failure.kind ~= "NotFound" then
    return tally:fail(failures.explain(failure, "cannot read the Argo CD instance", "ConfigError"))
  elseif not existing then
    return create_instance(rt, tally)
  end
  local unset = instance.unset_resources(existing.spec)
  if next(unset) then
    local patch = { metadata = { resourceVersion = existing.metadata.resourceVersion }, spec = unset }
    objects.count(tally, existing, rt.kube.patch(existing, patch))
  end
  return existing
end

---@param rt Runtime
---@param current Settings
---@param tally Tally
---@return boolean usable Argo CD has credentials, or needs none
local function keep_secret(rt, current, tally)
  local existing, url = rt.kube.cached(SECRET), rt.hash.base64(assert(current.argoCDRepoURL))
  local as_go_made_it = { type = BASIC_AUTH, data = { url = url, username = rt.hash.base64("x-oauth-basic") } }
  local function is_inherited(secret)
    return objects.contains(rt, secret, as_go_made_it)
  end
  if existing and not (objects.is_ours(tally.part, existing) or is_inherited(existing)) then
    return true -- somebody has given Argo CD other credentials
  end
  local credential, failure = {}, nil ---@type Credential?, Failure?
  if task_sync.may_send_token(current) then
    credential, failure, tally.after = credentials.get(rt, current)
  end
  if not credential then
    tally:fail(failure)
    return existing ~= nil
  elseif not credential.token then
    objects.revoke(rt, tally, existing)
    return true
  end
  local secret = objects.named_by(SECRET, {
    metadata = { labels = { ["argocd.argoproj.io/secret-type"] = "repository" } },
    type = existing and existing.type or BASIC_AUTH, -- it cannot be changed
    data = {
      url = url,
      username = rt.hash.base64(credential.username),
      password = rt.hash.base64(credential.token),
    },
  })
  return (objects.keep(rt, tally, secret, { is_inherited = is_inherited }) or existing) ~= nil
end

---@param current Settings
---@return Object
local function application_for(current)
  return objects.named_by(task_sync.APPLICATION, {
    spec = {
      project = "default",
      destination = { server = "https://kubernetes.default.svc", namespace = task_sync.destination(current) },
      source = {
        repoURL = current.argoCDRepoURL,
        targetRevision = task_sync.BRANCH,
        path = task_sync.FOLDER,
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

---An apply leaves what others add, and `automated.enabled: false` or `directory.include` would stop the Tasks.
---@param rt Runtime
---@param tally Tally
---@param application Object
---@param wanted Object
local function remove_additions(rt, tally, application, wanted)
  local patch = {}
  for _, field in ipairs({ "source", "syncPolicy" }) do
    if not objects.contains(rt, wanted.spec[field], application.spec[field]) then
      patch[#patch + 1] = { op = "add", path = "/spec/" .. field, value = wanted.spec[field] }
    end
  end
  if patch[1] then
    objects.count(tally, wanted, rt.kube.patch(application, patch))
  end
end

---One that somebody else made or has changed, such as to pin a revision, is only watched.
---@param rt Runtime
---@param current Settings
---@param tally Tally
---@return Object? application
local function keep_application(rt, current, tally)
  local existing, wanted = task_sync.application(rt), application_for(current)
  local as_go_made_it = application_for(current).spec
  as_go_made_it.destination.namespace, as_go_made_it.syncPolicy.retry = "default", nil
  local function is_inherited(application)
    return objects.contains(rt, application.spec, as_go_made_it)
      and objects.contains(rt, as_go_made_it, application.spec)
  end
  if existing and not (objects.is_ours(tally.part, existing) or is_inherited(existing)) then
    if tables.dig(existing, "spec", "source", "repoURL") ~= current.argoCDRepoURL then
      objects.give_way(tally, existing)
    end
    return existing
  end
  -- The rights come first, since Argo CD gives up on a commit that keeps failing.
  rights.grant(rt, tally, task_sync.destination(current))
  local application = objects.keep(rt, tally, wanted, { is_inherited = is_inherited })
  if application and objects.is_ours(tally.part, application) then
    remove_additions(rt, tally, application, wanted)
  end
  return application
end

---@param tally Tally
---@param application Object
local function judge(tally, application)
  local status, title = application.status or {}, objects.title(application)
  local sync, health = tables.dig(status, "sync", "status"), tables.dig(status, "health", "status")
  if sync == "Synced" and health == "Healthy" then
    return
  end
  local phase = tables.dig(status, "operationState", "phase")
  local problem = (phase == "Failed" or phase == "Error") and (status.operationState.message or phase)
  for _, condition in ipairs(status.conditions or {}) do
    problem = problem or (condition.type:find("Error$") and condition.message)
  end
  if problem then
    return tally:fail(failures.config(("%s: %s"):format(title, problem)))
  end
  wait_for(
    tally,
    ("%s to be Synced and Healthy; it is %s and %s"):format(title, sync or "Unknown", health or "Unknown")
  )
end

---@param rt Runtime
---@param current Settings
---@param tally Tally
local function bring_up(rt, current, tally)
  local argo = keep_instance(rt, tally)
  if not argo then
    return
  elseif tables.dig(argo, "status", "phase") ~= "Available" then
    wait_for(tally, objects.title(argo) .. " to be Available")
    if not task_sync.application(rt) then -- one that is there follows the token through an outage
      return
    end
  end
  local application = keep_secret(rt, current, tally) and keep_application(rt, current, tally)
  if not application then
    return
  end
  judge(tally, application)
  -- Argo CD needs its rights in an earlier destination until it has pruned the Tasks there.
  local destination, sync = task_sync.destination(current), tables.dig(application, "status", "sync") or {}
  if sync.status == "Synced" and tables.dig(sync, "comparedTo", "destination", "namespace") == destination then
    rights.revoke(rt, tally, destination)
  end
end

---@param rt Runtime
---@param tally Tally
local function take_down(rt, tally)
  objects.revoke(rt, tally, objects.leftover(rt, tally, SECRET))
  rights.revoke(rt, tally)
  local application = objects.leftover(rt, tally, task_sync.APPLICATION)
  if not (application and objects.is_removable(tally.part, application)) then
    return
  end
  for _, finalizer in ipairs(application.metadata.finalizers or {}) do
    if finalizer:find("^resources%-finalizer%.argocd%.argoproj%.io") then
      local message = "%s is not deleted, since its finalizer %s would take all that it has applied: remove that"
      return tally:fail(failures.config(message:format(objects.title(application), finalizer)))
    end
  end
  objects.remove(rt, tally, application)
end

---@param rt Runtime
---@param current Settings
---@param tally Tally
local function keep(rt, current, tally)
  local mode, failure = task_sync.mode(rt, current)
  if mode == "argocd" then
    bring_up(rt, current, tally)
  elseif mode == "direct" then -- or Argo CD and the operator would undo each other's writes
    take_down(rt, tally)
  elseif current.taskSync ~= "direct" then
    tally:fail(failure)
  end
end

return parts.controller({
  name = "argocd",
  cluster_wide = true,
  watch = settings.watch,
  watches = tables.concat({ INSTANCE, SECRET, task_sync.APPLICATION }, rights.watches),
  keep = keep,
})
