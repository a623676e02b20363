-- What follows a success: child Deployments, created once, and how they are doing.
local conditions = require("lib.conditions")
local failures = require("lib.failures")
local git_url = require("lib.git_url")
local hooks = require("services.hooks")
local inheritance = require("engines.common.inheritance")
local intent = require("reconcile.deployment.intent")
local names = require("lib.names")
local owners = require("lib.owners")
local phases = require("lib.phases")
local requests = require("reconcile.deployment.requests")
local tables = require("lib.tables")
local text = require("lib.text")

local chain = {}

-- The Go operator's words, and its only record of having chained.
local CHAINED = "Post-deployment CRD created."
local PARENT_ATTEMPT = "techzone.ibm.com/parent-attempt"
local DEPTH, DEEPEST = "techzone.ibm.com/chain-depth", 10

---@param rt Runtime
---@param deployment Deployment
---@return string
function chain.default_name(rt, deployment)
  return names.fit(rt, deployment.metadata.name, "-post-deploy", 253)
end

---@param deployment Deployment
---@param name string
---@return ObjectRef
local function sibling(deployment, name)
  return {
    apiVersion = deployment.apiVersion,
    kind = deployment.kind,
    namespace = deployment.metadata.namespace,
    name = name,
  }
end

---@param deployment Deployment
---@return DeploymentSpec?
local function post_deployment(deployment)
  local spec = deployment.spec.postDeployment or {}
  return (git_url.named_by(spec) or text.given(spec.engine) or spec.awx or tables.dig(spec, "operators", 1)) and spec
end

---Whether it is certain, with no hook to ask, that nothing follows a success.
---@param rt Runtime
---@param deployment Deployment
---@return boolean
function chain.is_empty(rt, deployment)
  return hooks.chains_by_default(rt) and not post_deployment(deployment)
end

---The child Deployments that a success brings.
---@param rt Runtime
---@param deployment Deployment
---@return Object[]? children
---@return Failure? failure
function chain.planned(rt, deployment)
  local children, failure = hooks.chain(rt, deployment)
  if failure then
    return nil, failure
  end
  local spec = post_deployment(deployment)
  children = children or { spec and { name = chain.default_name(rt, deployment), spec = spec } }
  local depth = math.tointeger(tonumber(tables.dig(deployment, "metadata", "annotations", DEPTH) or 0)) or 0
  if children[1] and (depth >= DEEPEST or depth < 0) then
    local message = ("A chain ends at a depth of %d, so %s is not created."):format(DEEPEST, children[1].name)
    rt.kube.event(deployment, { reason = "ChainTooDeep", message = message, warning = true })
    return {}
  end
  local objects = {}
  for index, child in ipairs(children) do
    local child_spec, lack = inheritance.spec(rt, deployment, child.spec)
    if not child_spec then
      return nil, lack
    end
    objects[index] = {
      apiVersion = deployment.apiVersion,
      kind = deployment.kind,
      metadata = {
        namespace = deployment.metadata.namespace,
        name = child.name,
        labels = { [names.DEPLOYMENT_LABEL] = names.label_value(rt, deployment.metadata.name) },
        annotations = { [DEPTH] = tostring(depth + 1), [PARENT_ATTEMPT] = tostring(deployment.status.attempt or 1) },
        ownerReferences = owners.references(deployment),
      },
      spec = child_spec,
    }
  end
  return objects
end

---The child of an earlier Deployment of this name, which was deleted with `--cascade=orphan`.
---@param rt Runtime
---@param child Object
---@return Object?
local function orphan_in_place_of(rt, child)
  local found = rt.kube.get(child)
  local metadata = found and found.metadata or {}
  local is_orphan = tables.dig(metadata, "labels", names.DEPLOYMENT_LABEL)
      == child.metadata.labels[names.DEPLOYMENT_LABEL]
    and not (metadata.deletionTimestamp or tables.dig(metadata, "ownerReferences", 1))
  return is_orphan and found or nil
end

---Creates the child, or gives the one of an earlier attempt its new spec and a rerun, in one write that happens once.
---@param rt Runtime
---@param deployment Deployment
---@param child Object
---@return Failure?
local function create_or_rerun(rt, deployment, child)
  local existing, failure = owners.create_once(rt, deployment, child)
  local attempt = child.metadata.annotations[PARENT_ATTEMPT]
  if existing and (tables.dig(existing, "metadata", "annotations", PARENT_ATTEMPT) or "1") == attempt then
    return nil
  end
  existing = existing or (not assert(failure).retryable and orphan_in_place_of(rt, child)) or nil
  if not existing then
    return failure
  end
  existing.metadata.ownerReferences = tables.dig(existing.metadata, "ownerReferences", 1)
      and existing.metadata.ownerReferences
    or child.metadata.ownerReferences
  local is_refused = intent.refusal(child.spec, existing.status or {}) -- a rerun would give the old release the new spec
  local request = ("parent-%s-attempt-%s"):format(names.digest(rt, deployment.metadata.uid), attempt)
  local rerun = not is_refused and { [requests.ANNOTATIONS.rerun] = request } or {}
  existing.metadata.annotations = tables.merge(existing.metadata.annotations, child.metadata.annotations, rerun)
  existing.spec = tables.merge(child.spec, { suspend = existing.spec.suspend })
  failure = select(2, rt.kube.update(existing))
  local doing = ("cannot update Deployment %s, which can be deleted to make it anew"):format(child.metadata.name)
  return failure and failures.explain(failure, doing, "ConfigError")
end

---@param rt Runtime
---@param deployment Deployment
---@return string[]? names
---@return Failure? failure
local function create_children(rt, deployment)
  -- A stale cache must not bring back a child that was made and deleted.
  local live, failure = rt.kube.get(deployment)
  if not live or live.metadata.resourceVersion ~= deployment.metadata.resourceVersion then
    return nil, failure or { kind = "Conflict", retryable = true, message = "the Deployment has changed" }
  end
  local children, plan_failure = chain.planned(rt, deployment)
  local created = {}
  for index, child in ipairs(children or {}) do
    failure = create_or_rerun(rt, deployment, child)
    if failure then
      return nil, failure
    end
    created[index] = child.metadata.name
  end
  return children and created, plan_failure
end

local CONDITION_BY_PHASE = {
  Failed = "False",
  Deleted = "False",
  UpgradeRefused = "False",
  Pending = "Unknown",
  Running = "Unknown",
  Succeeded = "True",
}
local MOST_TELLING_FIRST = { "Failed", "Deleted", "UpgradeRefused", "Running", "Pending", "Succeeded" }

---@param rt Runtime
---@param deployment Deployment
---@param children string[]
---@return Condition? condition
---@return Failure? failure
local function summarise(rt, deployment, children)
  local by_phase = {}
  for _, name in ipairs(children) do
    local child = rt.kube.cached(sibling(deployment, name))
    local failure
    if not child and tables.dig(conditions.find(deployment, "PostDeployment"), "reason") ~= "Deleted" then
      child, failure = rt.kube.get(sibling(deployment, name)) -- it may be too new for the cache
    end
    if failure and not failures.is_absence(failure) then
      return nil, failure
    end
    ---@cast child Deployment?
    ---@type string
    local phase = child and owners.owns(deployment, child) and phases.of(child.status) or "Deleted"
    if child and phase == "Succeeded" and intent.refusal(child.spec, child.status) then
      phase = "UpgradeRefused"
    elseif child and phase ~= "Deleted" and phase ~= "Running" and requests.is_open(rt, child, "rerun") then
      phase = "Pending" -- what it shows is from before
    end
    by_phase[phase] = tables.concat(by_phase[phase], { name })
  end
  for _, phase in ipairs(MOST_TELLING_FIRST) do
    if by_phase[phase] then
      local message = ("%s: %s"):format(table.concat(by_phase[phase], ", "), phase)
      return { type = "PostDeployment", status = CONDITION_BY_PHASE[phase], reason = phase, message = message }
    end
  end
end

---@param rt Runtime
---@param deployment Deployment one that has Succeeded
---@return Progress? progress
---@return Failure? failure
function chain.step(rt, deployment)
  local status, progress = deployment.status, {}
  if not status.chainedAttempt and status.message == CHAINED then
    progress.chain = { children = { chain.default_name(rt, deployment) } }
  elseif status.chainedAttempt ~= (status.attempt or 1) and deployment.spec.suspend then
    return progress
  elseif status.chainedAttempt ~= (status.attempt or 1) then
    local created, failure = hooks.guard(rt, function()
      return create_children(rt, deployment)
    end)
    if not created then
      assert(failure)
      local blocked = {
        status = failure.kind == "Waiting" and "Unknown" or "False",
        reason = "NotCreated",
        message = failure.message,
      }
      return failure.kind ~= "Conflict" and failure.kind ~= "InProgress" and { post_deployment = blocked } or nil,
        failure
    end
    progress.chain = { children = created, message = created[1] and CHAINED }
  end
  local condition, failure =
    summarise(rt, deployment, tables.dig(progress, "chain", "children") or status.children or {})
  progress.post_deployment = condition
  return progress, failure
end

return chain
