-- Decides whether an object that cannot be edited to match is deleted and made again. One that holds no data is. Any
-- other needs the annotation, and even then nothing goes with it that the release did not make.
local annotations = require("engines.manifests.annotations")
local cascade = require("engines.manifests.cascade")
local inventory = require("engines.manifests.inventory")
local keep = require("lib.keep")
local step = require("lib.step")
local tables = require("lib.tables")

local replacement = {}

local HOLDS_NO_DATA = tables.set([[
  RoleBinding.rbac.authorization.k8s.io ClusterRoleBinding.rbac.authorization.k8s.io Service Deployment.apps
  DaemonSet.apps ReplicaSet.apps Job.batch StorageClass.storage.k8s.io CSIDriver.storage.k8s.io
  PriorityClass.scheduling.k8s.io RuntimeClass.node.k8s.io IngressClass.networking.k8s.io ResourceQuota
]])
-- What these own must go with them, or it would run on beside their successor's.
local OWNS_ITS_WORK =
  tables.set("Service Deployment.apps DaemonSet.apps ReplicaSet.apps StatefulSet.apps Job.batch Pod")
-- The API server has no one reason for it.
local IMMUTABLE = {
  "immutable",
  "cannot change",
  "may not change",
  "may not be changed",
  "updates to .* are forbidden",
  "pod updates may not",
  "spec%.template: Invalid value", -- that of a Job quotes the whole template, and is often cut before "immutable"
}

---@param refusal Failure
---@return boolean
function replacement.is_immutable(refusal)
  local unquoted = refusal.message:gsub('"[^"]*"', "") -- a name or a value may have the same words
  for _, words in ipairs(not refusal.retryable and IMMUTABLE or {}) do
    if unquoted:find(words) then
      return true
    end
  end
  return false
end

---An earlier release's annotation was not written with today's data in mind, so a rollback needs it on both sides.
---@param change ObjectChange
---@return boolean
local function is_asked(change)
  return annotations.get(change.wanted, annotations.REPLACE) == "true"
    and (not change.is_rollback or annotations.get(assert(change.live), annotations.REPLACE) == "true")
end

---Whether a refusal is of the edit, and not of the object. A custom kind may say so in any words.
---@param change ObjectChange
---@param refusal Failure
---@return boolean
function replacement.is_needed(change, refusal)
  return replacement.is_immutable(refusal)
    or (is_asked(change) and refusal.kind == "Invalid" and not inventory.is_built_in(change.wanted))
end

---Whether it names the account: as itself, as the user that it is, or through one of its groups.
---@param binding Object
---@param account ObjectKey
---@return boolean
local function binds(binding, account)
  local identities = {
    User = { [("system:serviceaccount:%s:%s"):format(account.namespace, account.name)] = true },
    Group = tables.set("system:authenticated system:serviceaccounts system:serviceaccounts:" .. account.namespace),
    ServiceAccount = { [account.name] = true },
  }
  for _, subject in ipairs(binding.roleRef and binding.subjects or {}) do
    local is_elsewhere = subject.kind == "ServiceAccount"
      and (subject.namespace or binding.metadata.namespace) ~= account.namespace
    if tables.dig(identities, subject.kind, subject.name) and not is_elsewhere then
      return true
    end
  end
  return false
end

---@param change ObjectChange
---@param account ObjectKey
---@param refusal Failure
---@return string? risk why it takes the annotation
local function risk_of(change, account, refusal)
  local live = assert(change.live)
  if not HOLDS_NO_DATA[inventory.group_kind(live)] then
    return "it may hold data"
  elseif change.is_ours and inventory.group_kind(live) == "Job.batch" then
    return nil
  elseif refusal.message:find("admission webhook") or refusal.message:find("ValidatingAdmissionPolicy") then
    return "a policy of the cluster forbids the edit"
  elseif not change.is_ours then
    return "this Deployment did not create it"
  elseif tables.dig(live, "spec", "type") == "LoadBalancer" then
    return "its load balancer would lose its address"
  end
  return binds(live, account) and "the service account may lose the right to create it again" or nil
end

---A volume or a claim that is deleted while it is in use stays Terminating, and that cannot be undone.
---@param kube Kube
---@param live Object
---@return string? user
local function user_of(kube, live)
  local kind = inventory.group_kind(live)
  if kind == "PersistentVolume" then
    return tables.dig(live, "status", "phase") == "Bound" and "its claim" or nil
  end
  local query = { apiVersion = "v1", kind = "Pod", namespace = live.metadata.namespace, keep = { "spec.volumes" } }
  for _, pod in ipairs(kind == "PersistentVolumeClaim" and step.need(kube.list(query)) or {}) do
    for _, volume in ipairs(tables.dig(pod, "spec", "volumes") or {}) do
      if tables.dig(volume, "persistentVolumeClaim", "claimName") == live.metadata.name then
        return "the pod " .. pod.metadata.name
      end
    end
  end
end

---A StatefulSet with the same selector adopts the pods and claims of the one before, so they need not stop.
---@param change ObjectChange
---@return boolean
local function takes_dependants_along(change)
  local live = assert(change.live)
  if inventory.group_kind(live) == "StatefulSet.apps" then
    return not tables.equal(tables.dig(live, "spec", "selector"), tables.dig(change.wanted, "spec", "selector"))
  end
  return OWNS_ITS_WORK[inventory.group_kind(live)] or not inventory.is_built_in(live)
end

---Ends the step, with the refusal and why it stands, unless the live object may be deleted.
---@param rt Runtime
---@param kube Kube the service account's
---@param change ObjectChange
---@param account ObjectKey
---@param refusal Failure
---@return "Foreground"|"Orphan" propagation
function replacement.plan(rt, kube, change, account, refusal)
  local live, asked = assert(change.live), annotations.get(change.wanted, annotations.REPLACE)
  ---@param why string|false|nil
  ---@param hint? string
  local function refuse_if(why, hint)
    if why then
      local message = ("it cannot be edited to match, and is not replaced because %s: %s"):format(why, refusal.message)
      step.fail({ kind = "Invalid", message = message, hint = hint or "Undo the change, or rename the object." })
    end
  end
  refuse_if(asked == "false" and ('it has %s: "false"'):format(annotations.REPLACE))
  if change.is_renewed then
    return "Foreground"
  end
  local mark = keep.mark(live) or keep.mark(change.wanted)
  refuse_if(mark and "it has " .. mark)
  local hint = ('Undo the change, or annotate it %s: "true" to have it deleted and made again.'):format(
    annotations.REPLACE
  )
  refuse_if(not is_asked(change) and risk_of(change, account, refusal), hint)
  local user = user_of(kube, live)
  refuse_if(user and user .. " uses it", "Remove what uses it, then rerun.")
  local is_cascading = takes_dependants_along(change)
  local casualty = cascade.casualty(rt, kube, live) or (is_cascading and cascade.dependant(rt, kube, live))
  refuse_if(casualty and casualty .. " would go with it")
  return is_cascading and "Foreground" or "Orphan"
end

---Ends the step unless a Job that has ended may be deleted, so that it runs again.
---@param rt Runtime
---@param kube Kube the service account's
---@param change ObjectChange
function replacement.check_rerun(rt, kube, change)
  local live = assert(change.live)
  local mark = keep.mark(live) or keep.mark(change.wanted)
  local casualty = not mark and cascade.dependant(rt, kube, live)
  if mark or casualty then
    local why = mark and "it has " .. mark or casualty .. " would go with it"
    local message = "it must run again, and is not replaced because " .. why
    step.fail({ kind = "Invalid", message = message, hint = "Rename the Job, or delete it yourself and rerun." })
  end
end

return replacement
