-- Binds pipelineClusterRole to the `pipeline` account of each namespace that pipelineNamespaces names in full.
local Sync = require("reconcile.bootstrap.sync")
local failures = require("lib.failures")
local objects = require("reconcile.bootstrap.objects")
local run_access = require("services.run_access")
local settings = require("services.settings")
local tables = require("lib.tables")

local RBAC = "rbac.authorization.k8s.io"
local BINDING = {
  apiVersion = RBAC .. "/v1",
  kind = "ClusterRoleBinding",
  name = "pipeline-clusteradmin-crb",
  optional = true,
  wake = "all",
}

---A glob gets no binding, because whoever may create a namespace could pick a name that matches.
---@param namespaces string[]
---@return table[]
local function subjects_of(namespaces)
  local subjects = {}
  for _, namespace in ipairs(namespaces) do
    if not namespace:find("[*?]") and not tables.find(subjects, "namespace", namespace) then
      subjects[#subjects + 1] = { kind = "ServiceAccount", name = run_access.ACCOUNT, namespace = namespace }
    end
  end
  return subjects
end

-- The Go operator's binding has this one subject. Taking over a binding with any other would lose somebody's grant.
local TAKEOVER = {
  is_inherited = function(binding)
    return tables.equal(binding.subjects, subjects_of({ "default" }))
  end,
}

---A binding's role is immutable, so one with another role is deleted first.
---@param sync Sync
---@param wanted Object
local function delete_outdated(sync, wanted)
  local kube = sync.rt.kube
  local existing = kube.cached(wanted)
  if not (existing and objects.may_own(sync, existing, TAKEOVER)) or tables.equal(existing.roleRef, wanted.roleRef) then
    return
  end
  -- The API server checks the right to bind before it checks immutability. So if the dry run is Invalid and not
  -- Forbidden, the operator may create the new binding, and it is safe to delete the old one.
  local _, failure = kube.apply(wanted, { force = true, dry_run = true })
  if not failure or failure.kind == "Invalid" then
    _, failure = kube.delete(existing, { resource_version = existing.metadata.resourceVersion })
  end
  objects.need("replace", wanted, nil, failures.unless_absent(failure))
end

---@param sync Sync
local function sync_binding(sync)
  local current = sync.settings
  local role, subjects = current.pipelineClusterRole, subjects_of(current.pipelineNamespaces)
  sync:check_settings(current.problems.pipelineClusterRole or (role and current.problems.pipelineNamespaces))
  if not (role and subjects[1]) then
    sync:try(objects.revoke, sync:try(objects.leftover, BINDING))
    return sync:check_settings(
      role and "pipelineClusterRole is set, but pipelineNamespaces names no namespace outright"
    )
  end
  local wanted =
    objects.named_by(BINDING, { roleRef = { apiGroup = RBAC, kind = "ClusterRole", name = role }, subjects = subjects })
  delete_outdated(sync, wanted)
  objects.apply(sync, wanted, TAKEOVER)
end

return Sync.controller({
  name = "role-binding",
  cluster_wide = true,
  watch = settings.watch,
  watches = { BINDING },
  sync = sync_binding,
})
