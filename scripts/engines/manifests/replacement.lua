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

---Whether a refusal is of the edit, and not of the object. A custom kind may say so in any words.
---@param change ObjectChange
---@param refusal Failure
---@return boolean
function replacement.is_needed(change, refusal)
  local is_asked = annotations.get(change.wanted, annotations.REPLACE) == "true"
  return replacement.is_immutable(refusal)
    or (is_asked and refusal.kind == "Invalid" and not inventory.is_built_in(change.wanted))
end

---@param binding Object
---@param account ObjectKey
---@return boolean
local function binds(binding, account)
  for _, subject in ipairs(binding.roleRef and binding.subjects or {}) do
    local namespace = subject.namespace or binding.metadata.namespace
    if subject.kind == "ServiceAccount" and subject.name == account.name and namespace == account.namespace then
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
  if change.is_replaceable then
    return "Foreground"
  end
  local mark = keep.mark(live) or keep.mark(change.wanted)
  refuse_if(mark and "it has " .. mark)
  local hint = ('Undo the change, or annotate it %s: "true" to have it deleted and made again.'):format(
    annotations.REPLACE
  )
  refuse_if(asked ~= "true" and risk_of(change, account, refusal), hint)
  local user = user_of(kube, live)
  refuse_if(user and user .. " uses it", "Remove what uses it, then rerun.")
  local is_cascading = takes_dependants_along(change)
  local casualty = cascade.casualty(rt, kube, live) or (is_cascading and cascade.dependant(rt, kube, live))
  refuse_if(casualty and casualty .. " would go with it")
  return is_cascading and "Foreground" or "Orphan"
end

return replacement
