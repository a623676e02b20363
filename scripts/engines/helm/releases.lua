-- Whose a Helm release is. Helm keeps a Secret for each revision, and the pod has it put labels on those that it makes.
-- They name the Deployment and not its UID, so they hold after a restore. Helm copies labels to later revisions, those
-- of somebody else's `helm` too, so a label that speaks of one revision has that revision's number in it.
local KIND = require("lib.deployment_kind")
local names = require("lib.names")
local refusals = require("lib.refusals")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local need = step.need

---@class HelmRelease
---@field namespace string
---@field name string

---@class HelmState
---@field records Object[] the metadata of Helm's Secrets, newest first
---@field holder? string its Deployment as namespace/name; "" if none made it, and nil if there is no such release
---@field busy? string its status, while somebody else's helm may be at work on it

local releases = {}

-- files/revisions.py writes these.
local NAMESPACE, NAME = "techzone.ibm.com/owner-namespace", "techzone.ibm.com/owner-name"
local ATTEMPT, REVISION = "techzone.ibm.com/attempt", "techzone.ibm.com/revision"

local LONGEST_NAME = 53
local AT_WORK = tables.set("pending-install pending-upgrade pending-rollback uninstalling")

---@param release HelmRelease
---@return string
function releases.title(release)
  return ("Helm release %s/%s"):format(release.namespace, release.name)
end

---@param rt Runtime
---@param deployment Object
---@return HelmRelease? release the one that its spec names
function releases.named_by(rt, deployment)
  local helm, metadata = tables.dig(deployment, "spec", "helm"), deployment.metadata
  return helm
    and {
      namespace = text.given(helm.namespace) or metadata.namespace,
      name = text.given(helm.releaseName) or names.fit(rt, metadata.name, "", LONGEST_NAME),
    }
end

---@param rt Runtime
---@param attempt Attempt
---@return HelmRelease?
function releases.wanted(rt, attempt)
  return tables.dig(attempt.rollback, "run", "helm") or releases.named_by(rt, attempt.deployment)
end

---The releases that the Deployment's runs were for. There is more than one only if spec.helm was taken out and put back.
---@param rt Runtime
---@param deployment Deployment
---@return HelmRelease[]
function releases.recorded(rt, deployment)
  local status, found, seen = deployment.status or {}, {}, {}
  for _, record in ipairs(tables.concat({ status }, status.history, { status.earlierSuccess })) do
    local is_restored = not record.run and (record.phase or record.outcome) == "Succeeded"
    local release = is_restored and releases.named_by(rt, deployment) or tables.dig(record, "run", "helm")
    if release and not seen[releases.title(release)] then
      found[#found + 1], seen[releases.title(release)] = release, true
    end
  end
  return found
end

---@param rt Runtime
---@param deployment Object
---@return string holder what a release of that Deployment has
function releases.holder(rt, deployment)
  return ("%s/%s"):format(deployment.metadata.namespace, names.label_value(rt, deployment.metadata.name))
end

---@param rt Runtime
---@param attempt Attempt
---@param number integer
---@return string id that no other attempt has, of any Deployment
function releases.attempt_id(rt, attempt, number)
  return ("%s-%d"):format(names.digest(rt, attempt.deployment.metadata.uid), number)
end

---Lists as the service account, so that a Deployment learns nothing through the operator.
---@param rt Runtime
---@param attempt Attempt
---@param query Query
---@return Object[]
local function list_as_account(rt, attempt, query)
  local items, failure = rt.kube.as(attempt.namespace, attempt:account()).list(query)
  if refusals.is_forbidden(failure) then
    failure = tables.merge(
      refusals.explain(assert(failure), attempt.namespace, attempt:account()),
      { category = "ConfigError" }
    )
  end
  return need(items, failure)
end

---The tenant can write the labels that name a holder, so the operator's own rights serve only in the tenant's namespace.
---@param rt Runtime
---@param attempt Attempt
---@param query Query
---@return Object[]
local function list_at_holder(rt, attempt, query)
  return query.namespace == attempt.namespace and need(rt.kube.list(query)) or list_as_account(rt, attempt, query)
end

---A pod can outlive its Deployment, as under `--cascade=orphan`. One that the account may not see may be there.
---@param rt Runtime
---@param attempt Attempt
---@param labels table<string, string> of a revision that a Deployment's pod made
---@return boolean
local function may_have_live_pod(rt, attempt, labels)
  if not text.given(labels[NAMESPACE]) then
    return false
  end
  local selector = ("%s=%s"):format(names.DEPLOYMENT_LABEL, labels[NAME])
  local query = { apiVersion = "v1", kind = "Pod", namespace = labels[NAMESPACE], labelSelector = selector }
  query.fieldSelector, query.keep = "status.phase=Running", {}
  local pods, failure = step.try(list_at_holder, rt, attempt, query)
  return tables.dig(failure, "category") == "ConfigError" or need(pods, failure)[1] ~= nil
end

---@param rt Runtime
---@param attempt Attempt
---@param release HelmRelease
---@return HelmState
function releases.read(rt, attempt, release)
  local records = list_as_account(rt, attempt, {
    apiVersion = "v1",
    kind = "Secret",
    namespace = release.namespace,
    labelSelector = "owner=helm,name=" .. release.name,
    keep = {},
  })
  table.sort(records, function(a, b)
    return (tonumber(a.metadata.labels.version) or 0) > (tonumber(b.metadata.labels.version) or 0)
  end)
  local state, last = { records = records }, tables.dig(records, 1, "metadata", "labels")
  for _, record in ipairs(state.records) do
    local labels = record.metadata.labels
    if labels.status == "uninstalled" then -- `--keep-history` has left it, and those before it
      break
    elseif not text.given(state.holder) then
      state.holder = labels[NAME] and ("%s/%s"):format(labels[NAMESPACE], labels[NAME]) or ""
    end
  end
  if last and AT_WORK[last.status] and (last[REVISION] ~= last.version or may_have_live_pod(rt, attempt, last)) then
    state.busy = last.status
  end
  return state
end

---@param state HelmState
---@param attempt_id string
---@return integer? revision the one that the attempt made, if Helm still has it
function releases.revision_of(state, attempt_id)
  for _, record in ipairs(state.records) do
    local labels = record.metadata.labels
    if labels[ATTEMPT] == ("%s-%s"):format(attempt_id, labels.version) then
      return math.tointeger(labels.version)
    end
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param release HelmRelease
---@param namespace string
---@return Object[] deployments those of the namespace whose spec names the release
function releases.claimants(rt, attempt, release, namespace)
  local found, query = {}, tables.merge(KIND, { namespace = namespace, keep = { "spec.helm" } })
  for _, other in ipairs(list_at_holder(rt, attempt, query)) do
    found[#found + 1] = tables.equal(releases.named_by(rt, other), release) and other or nil
  end
  return found
end

return releases
