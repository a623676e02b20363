-- Binds pipelineClusterRole to the `pipeline` account of the namespaces that are named outright.
local failures = require("lib.failures")
local objects = require("reconcile.bootstrap.objects")
local parts = require("reconcile.bootstrap.parts")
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

---Never by a glob: whoever may create a namespace could pick a name that fits.
---@param current Settings
---@return table[]
local function subjects_of(current)
  local subjects = {}
  for _, namespace in ipairs(current.pipelineNamespaces) do
    if not namespace:find("[*?]") and not tables.find(subjects, "namespace", namespace) then
      subjects[#subjects + 1] = { kind = "ServiceAccount", name = run_access.ACCOUNT, namespace = namespace }
    end
  end
  return subjects
end

---The Go operator's has this one subject. In one with any other, somebody's grant would be lost.
---@param binding Object
---@return boolean
local function is_inherited(binding)
  return tables.equal(
    binding.subjects,
    { { kind = "ServiceAccount", name = run_access.ACCOUNT, namespace = "default" } }
  )
end

---A binding's role cannot be edited, so one with another role has to go.
---@param rt Runtime
---@param part string
---@param wanted Object
---@return Failure?
local function make_way(rt, part, wanted)
  local existing = rt.kube.cached(wanted)
  local may_replace = existing and (objects.is_ours(part, existing) or is_inherited(existing))
  if not (existing and may_replace) or tables.equal(existing.roleRef, wanted.roleRef) then
    return nil
  end
  -- The server checks the right to bind before it objects to the change, so a refused role costs nobody the old one.
  local _, failure = rt.kube.apply(wanted, { force = true, dry_run = true })
  if not failure or failure.kind == "Invalid" then
    _, failure = rt.kube.delete(existing, { resource_version = existing.metadata.resourceVersion })
  end
  if failure and not failures.is_absence(failure) then
    return failures.explain(failure, "cannot replace " .. objects.title(wanted), "ConfigError")
  end
end

---@param rt Runtime
---@param current Settings
---@param tally Tally
local function keep(rt, current, tally)
  local role, subjects = current.pipelineClusterRole, subjects_of(current)
  local typo = parts.typo_in(rt, current, "pipelineClusterRole")
    or (role and parts.typo_in(rt, current, "pipelineNamespaces"))
  if typo then
    return tally:fail(typo)
  elseif role and not subjects[1] then
    tally:fail(parts.bad_settings(rt, "pipelineClusterRole is set, but pipelineNamespaces names no namespace outright"))
  end
  if not (role and subjects[1]) then
    return objects.revoke(rt, tally, objects.leftover(rt, tally, BINDING))
  end
  local wanted =
    objects.named_by(BINDING, { roleRef = { apiGroup = RBAC, kind = "ClusterRole", name = role }, subjects = subjects })
  local failure = make_way(rt, tally.part, wanted)
  if failure then
    return tally:fail(failure)
  end
  objects.keep(rt, tally, wanted, { is_inherited = is_inherited })
end

return parts.controller({
  name = "role-binding",
  cluster_wide = true,
  watch = settings.watch,
  watches = { BINDING },
  keep = keep,
})
