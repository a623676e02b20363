-- What follows a success: child Deployments, created once, and how they are doing.
local failures = require("lib.failures")
local names = require("lib.names")
local owners = require("lib.owners")
local phases = require("reconcile.deployment.phases")
local tables = require("lib.tables")
local text = require("lib.text")

local chain = {}

-- The Go operator's words, and its only record of having chained.
local CHAINED = "Post-deployment CRD created."

---@param rt Runtime
---@param deployment Deployment
---@return string
local function default_name(rt, deployment)
  return names.fit(rt, deployment.metadata.name, "-post-deploy", 253)
end

---@param rt Runtime
---@param deployment Deployment
---@return Child[]? children
---@return Failure? failure
function chain.planned(rt, deployment)
  local spec = tables.dig(deployment, "spec", "postDeployment") or {}
  local is_set = text.given(spec.repoName) or text.given(spec.engine)
  return { is_set and { name = default_name(rt, deployment), spec = spec } or nil }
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

---@param rt Runtime
---@param deployment Deployment
---@param child Child
---@return Object
function chain.object(rt, deployment, child)
  return {
    apiVersion = deployment.apiVersion,
    kind = deployment.kind,
    metadata = {
      namespace = deployment.metadata.namespace,
      name = child.name,
      labels = { [names.DEPLOYMENT_LABEL] = names.label_value(rt, deployment.metadata.name) },
      ownerReferences = owners.references(deployment),
    },
    spec = child.spec,
  }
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
    failure = select(2, owners.create_once(rt, deployment, chain.object(rt, deployment, child)))
    if failure then
      return nil, failure
    end
    created[index] = child.name
  end
  return children and created, plan_failure
end

local CONDITION_BY_PHASE =
  { Failed = "False", Deleted = "False", Pending = "Unknown", Running = "Unknown", Succeeded = "True" }
local MOST_TELLING_FIRST = { "Failed", "Deleted", "Running", "Pending", "Succeeded" }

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
    if
      not child
      and tables.dig(tables.find(deployment.status.conditions, "type", "PostDeployment"), "reason") ~= "Deleted"
    then
      child, failure = rt.kube.get(sibling(deployment, name)) -- it may be too new for the cache
    end
    if failure and not failures.is_absence(failure) then
      return nil, failure
    end
    local phase = child and owners.owns(deployment, child) and phases.of(child.status) or "Deleted"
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
---@return Observation? observation
---@return Failure? failure
function chain.step(rt, deployment)
  local status, observation = deployment.status, {}
  if not status.chainedAttempt and status.message == CHAINED then
    observation.chain = { children = { default_name(rt, deployment) } }
  elseif status.chainedAttempt ~= (status.attempt or 1) then
    local created, failure = create_children(rt, deployment)
    if not created then
      assert(failure)
      local blocked = {
        status = failure.kind == "Waiting" and "Unknown" or "False",
        reason = "NotCreated",
        message = failure.message,
      }
      return failure.kind ~= "Conflict" and { post_deployment = blocked } or nil, failure
    end
    observation.chain = { children = created, message = created[1] and CHAINED }
  end
  local condition, failure =
    summarise(rt, deployment, tables.dig(observation, "chain", "children") or status.children or {})
  observation.post_deployment = condition
  return observation, failure
end

return chain
