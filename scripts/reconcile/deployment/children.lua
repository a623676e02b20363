-- What follows a success: child Deployments, which are created once, reported on, and deleted before their parent.
local KIND = require("lib.deployment_kind")
local attempts = require("reconcile.deployment.attempts")
local conditions = require("lib.conditions")
local failures = require("lib.failures")
local git_url = require("lib.git_url")
local hooks = require("services.hooks")
local inheritance = require("engines.common.inheritance")
local intent = require("lib.intent")
local names = require("lib.names")
local owners = require("lib.owners")
local phases = require("lib.phases")
local step = require("lib.step")
local tables = require("lib.tables")
local takeover = require("reconcile.deployment.takeover")
local text = require("lib.text")

local fail, need, optional = step.fail, step.need, step.optional

local children = {}

local PARENT_ATTEMPT = "techzone.ibm.com/parent-attempt"
local DEPTH = "techzone.ibm.com/chain-depth"
children.DEEPEST = 10
local POLL = 30 -- seconds between two tries to create a child that is refused

-- The condition PostDeployment tells of the first of these that any child is in.
local SUMMARIES = {
  { reason = "Failed", status = "False" },
  { reason = "Deleted", status = "False" },
  { reason = "UpgradeRefused", status = "False" },
  { reason = "Running", status = "Unknown" },
  { reason = "Pending", status = "Unknown" },
  { reason = "Succeeded", status = "True" },
}

---@param rt Runtime
---@param deployment Deployment
---@return string
function children.default_name(rt, deployment)
  return names.fit(rt, deployment.metadata.name, "-post-deploy", 253)
end

---@param deployment Object
---@param name string
---@return ObjectRef other a Deployment in the same namespace
function children.sibling(deployment, name)
  return tables.merge(KIND, { namespace = deployment.metadata.namespace, name = name })
end

---@param deployment Object
---@return string? name of the Deployment that owns it
function children.parent_of(deployment)
  local owner = tables.find(deployment.metadata.ownerReferences, "apiVersion", KIND.apiVersion)
  return owner and owner.name
end

---@param deployment Deployment
---@return DeploymentSpec? spec unless it names nothing to run
local function post_deployment(deployment)
  local spec = deployment.spec.postDeployment or {}
  return (
    git_url.named_by(spec)
    or text.given(spec.engine)
    or spec.awx
    or spec.helm
    or tables.dig(spec, "operators", 1)
  ) and spec
end

---What follows a success, where there is nothing to create. A rollback leaves the children as they are, because
---spec.postDeployment still belongs to the release that failed.
---@param rt Runtime
---@param deployment Deployment
---@return { children: string[], message: string? }? chain for the same write as the success
function children.known_at_once(rt, deployment)
  if deployment.status.rollback then
    return { children = deployment.status.children or {} }
  end
  return hooks.chains_by_default(rt) and not post_deployment(deployment) and { children = {} } or nil
end

---The child Deployments that a success brings: those of the site's `chain`, or else spec.postDeployment.
---@param rt Runtime
---@param deployment Deployment
---@return Object[]
function children.planned(rt, deployment)
  local spec = post_deployment(deployment)
  local wanted = hooks.chain(rt, deployment)
    or { spec and { name = children.default_name(rt, deployment), spec = spec } }
  local depth = math.tointeger(tonumber(tables.dig(deployment, "metadata", "annotations", DEPTH) or 0)) or 0
  if wanted[1] and (depth >= children.DEEPEST or depth < 0) then
    local message = ("A chain ends at a depth of %d, so %s is not created."):format(children.DEEPEST, wanted[1].name)
    rt.kube.event(deployment, { reason = "ChainTooDeep", message = message, warning = true })
    return {}
  end
  local objects = {}
  for index, child in ipairs(wanted) do
    objects[index] = tables.merge(KIND, {
      metadata = {
        namespace = deployment.metadata.namespace,
        name = child.name,
        labels = { [names.DEPLOYMENT_LABEL] = names.label_value(rt, deployment.metadata.name) },
        annotations = { [DEPTH] = tostring(depth + 1), [PARENT_ATTEMPT] = tostring(deployment.status.attempt or 1) },
        ownerReferences = owners.references(deployment),
      },
      spec = need(inheritance.spec(rt, deployment, child.spec)),
    })
  end
  return objects
end

---The child of an earlier Deployment of this name, which was deleted with `--cascade=orphan`.
---@param rt Runtime
---@param child Object
---@return Object?
local function orphan_in_place_of(rt, child)
  local found = rt.kube.get(child)
  local metadata, label = found and found.metadata or {}, child.metadata.labels[names.DEPLOYMENT_LABEL]
  local is_orphan = tables.dig(metadata, "labels", names.DEPLOYMENT_LABEL) == label
    and not (metadata.deletionTimestamp or tables.dig(metadata, "ownerReferences", 1))
  return is_orphan and found or nil
end

---Creates the child, or gives the one of an earlier attempt its new spec and a rerun, in one write that happens once.
---@param rt Runtime
---@param deployment Deployment
---@param child Object
local function create_or_rerun(rt, deployment, child)
  local existing, failure = owners.create_once(rt, deployment, child)
  local attempt = child.metadata.annotations[PARENT_ATTEMPT]
  if existing and (tables.dig(existing, "metadata", "annotations", PARENT_ATTEMPT) or "1") == attempt then
    return
  elseif not existing then
    existing = not assert(failure).retryable and orphan_in_place_of(rt, child) or need(existing, failure)
    existing.metadata.ownerReferences = child.metadata.ownerReferences
  end
  local is_refused = intent.refusal(child.spec, existing.status or {}) -- a rerun would give the old release the new spec
  local request = ("parent-%s-attempt-%s"):format(names.digest(rt, deployment.metadata.uid), attempt)
  local rerun = not is_refused and { [attempts.REQUESTS.rerun] = request } or {}
  existing.metadata.annotations = tables.merge(existing.metadata.annotations, child.metadata.annotations, rerun)
  existing.spec = tables.merge(child.spec, { suspend = existing.spec.suspend })
  failure = select(2, rt.kube.update(existing))
  if failure then
    local doing = ("cannot update Deployment %s, which can be deleted to make it anew"):format(child.metadata.name)
    fail(failures.explain(failure, doing, "ConfigError"))
  end
end

---@param rt Runtime
---@param deployment Deployment
---@return string[] names
local function create(rt, deployment)
  -- A stale cache must not bring back a child that was made and deleted.
  if need(rt.kube.get(deployment)).metadata.resourceVersion ~= deployment.metadata.resourceVersion then
    fail({ kind = "Conflict", retryable = true, message = "the Deployment has changed" })
  end
  local created = {}
  for index, child in ipairs(children.planned(rt, deployment)) do
    create_or_rerun(rt, deployment, child)
    created[index] = child.metadata.name
  end
  return created
end

---@param rt Runtime
---@param deployment Deployment
---@param name string
---@return string reason one of SUMMARIES
local function state_of(rt, deployment, name)
  local child = rt.kube.cached(children.sibling(deployment, name))
  if not child and tables.dig(conditions.find(deployment, "PostDeployment"), "reason") ~= "Deleted" then
    child = optional(rt.kube.get(children.sibling(deployment, name))) -- it may be too new for the cache
  end
  if not (child and owners.owns(deployment, child)) then
    return "Deleted"
  end
  ---@cast child Deployment
  local phase = phases.of(child.status)
  if phase == "Succeeded" and intent.refusal(child.spec, child.status) then
    return "UpgradeRefused"
  end
  return phase ~= "Running" and attempts.is_requested(rt, child, "rerun") and "Pending" or phase
end

---@param rt Runtime
---@param deployment Deployment
---@param all string[] its children
---@return Condition?
local function summarise(rt, deployment, all)
  local names_by_state = {}
  for _, name in ipairs(all) do
    table.insert(tables.ensure(names_by_state, state_of(rt, deployment, name)), name)
  end
  for _, summary in ipairs(SUMMARIES) do
    local those = names_by_state[summary.reason]
    if those then
      return tables.merge(summary, { message = ("%s: %s"):format(table.concat(those, ", "), summary.reason) })
    end
  end
end

---The parent stays Succeeded, and goes on with its other work.
---@param failure Failure
---@return Outcome
local function not_created(failure)
  if failure.kind == "Conflict" or failure.kind == "InProgress" then
    return { failure = failure }
  end
  local is_waiting = failure.kind == "Waiting"
  local condition = { status = is_waiting and "Unknown" or "False", reason = "NotCreated", message = failure.message }
  return { post_deployment = condition, failure = failure.retryable and failure or nil, after = failure.after or POLL }
end

---Creates the children, once for each success, and says how they are doing.
---@param rt Runtime
---@param deployment Deployment one that has Succeeded
---@return Outcome
function children.follow(rt, deployment)
  local status, outcome = deployment.status, {}
  if takeover.has_chained(status) then
    outcome.chain = { children = { children.default_name(rt, deployment) } }
  elseif status.chainedAttempt ~= (status.attempt or 1) and deployment.spec.suspend then
    return outcome
  elseif status.chainedAttempt ~= (status.attempt or 1) then
    local created, failure = hooks.guard(rt, create, rt, deployment)
    if not created then
      return not_created(assert(failure))
    end
    outcome.chain = { children = created, message = created[1] and takeover.CHAINED }
  end
  local all = tables.dig(outcome, "chain", "children") or status.children or {}
  outcome.post_deployment, outcome.failure = step.try(summarise, rt, deployment, all) -- they are recorded in any case
  return outcome
end

---Deletes the children and waits for them. Garbage collection would take them only afterwards, when what their
---objects need may be gone.
---@param rt Runtime
---@param deployment Deployment
function children.delete(rt, deployment)
  local first_left
  for _, name in ipairs(tables.dig(deployment, "status", "children") or {}) do
    local child = optional(rt.kube.cached(children.sibling(deployment, name)))
    if child and owners.owns(deployment, child) then
      first_left = first_left or name
      if not child.metadata.deletionTimestamp then -- by version, because it may just have been orphaned
        optional(rt.kube.delete(child, { resource_version = child.metadata.resourceVersion }))
      end
    end
  end
  if first_left then
    step.wait(("Removing the child Deployment %s first."):format(first_left), step.WATCHED)
  end
end

return children
