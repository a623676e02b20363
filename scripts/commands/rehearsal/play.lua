-- Reconciles one Deployment on a stage until its next attempt has started or cannot, and says what happened.
--
-- This module is loaded into the sandbox of the policy that is rehearsed, which no controller shares. Apart from what
-- listen.lua wraps, that policy runs as it is.
local Attempt = require("reconcile.deployment.attempt")
local attempts = require("reconcile.deployment.attempts")
local children = require("reconcile.deployment.children")
local engines = require("engines")
local failures = require("lib.failures")
local gates = require("reconcile.deployment.gates")
local health = require("engines.manifests.health")
local health_scripts = require("engines.manifests.health.scripts")
local hooks = require("services.hooks")
local inventory = require("engines.manifests.inventory")
local names = require("lib.names")
local owners = require("lib.owners")
local phases = require("lib.phases")
local requests = require("commands.rehearsal.requests")
local settings = require("services.settings")
local status = require("reconcile.deployment.status")
local step = require("lib.step")
local tables = require("lib.tables")
local updates = require("reconcile.deployment.updates")
local validation = require("lib.validation")

local need = step.need

---@class PlayOptions
---@field past? "waits"|"all" which answers of `admit` it goes on after; it always does after another gate's wait
---@field preview? boolean the engine is asked for its `objects`, and does not start
---@field dry_run? boolean the server checks the objects of the run
---@field rollout? boolean an engine that applies the release itself goes on, as if each object were healthy at once
---@field trace? boolean each answer has its line, and what was read for it
---@field commit? string stands in for the release's
---@field only? "notify"|"health" in place of an attempt: calls that hook, or judges `judged`
---@field judged? ObjectRef[]

---@class Answer
---@field name string of the gate or the hook
---@field result? any
---@field failure? Failure
---@field at? string file:line
---@field reads? string[]
---@field has_returned? boolean the hook gave no error and no failure
---@field words? string what to call it if it passes
---@field unknown? string what it could not know

---@class Rehearsed
---@field outcome "starts"|"held"|"denied"|"error"|"fails"|"removed"|"unknown"
---@field message? string why, unless it starts
---@field failure? Failure the same, as the policy had it
---@field status DeploymentStatus at the end
---@field behind string[] the reasons of the waits that were passed over
---@field answers Answer[]
---@field warnings { reason: string, message: string }[]
---@field engine? string
---@field commit? string
---@field objects Object[] those that the attempt makes, with the same names whatever their content
---@field shown? Shown[] with `preview`
---@field headings? table<Shown, string>
---@field children? Object[]
---@field children_failure? Failure
---@field rollout? { writes: Write[], problem: string? }
---@field unknown { step: Step, what: string }[] nothing is certain from the step of the first on
---@field assumes_token? boolean the credential provider has not given its answer
---@field helm? HelmJob
---@field health? table<integer, HealthVerdict> for those of `judged` that exist
---@field secrets (Secret|string)[] what `scrub` takes out
---@field scrub fun(text: string): string
---@field attempt? EngineCaller
---@field step_outcome? Outcome of the last reconcile
---@field has_succeeded boolean before the rehearsal
---@field has_objects? boolean with `preview`: the engine says what it would create
---@field hook? Answer what the hook that ran last has answered

---@class Play
local play = {}

local MOST_RECONCILES = 2000
local LONGEST_WAIT = 600 -- seconds on the stage's clock for which a rollout may say the same
local ENDINGS = {
  { phase = "Succeeded", message = "It has succeeded." },
  { phase = "Failed", category = "Unknown", message = "It has failed." },
}
local OUTCOME_BY_KIND = { Waiting = "held", PolicyDenied = "denied", PolicyError = "error" }

local controller = assert(tables.find(require("main"), "name", "deployment"), "main.lua has no Deployment controller")

---@return Watch[]
function play.watches()
  return tables.concat({ controller.watch }, controller.watches)
end

---Whether the site has a say in how a run is made, beyond `mutate`.
---@return boolean
function play.has_own_engines()
  for name in pairs(policy_files("site")) do
    if name:find("^engines%.") then
      return true
    end
  end
  return require("bundled.services.site_files")[1] ~= nil
end

---@param object Object
---@return string? name of the file that judges its health, with dots for slashes
function play.health_script(object)
  local found = health_scripts.find(inventory.group(object), object.kind)
  return found and (found.chunk_name:sub(2):gsub("/", "."))
end

---@param rt StageRuntime
---@param deployment Deployment
---@return Deployment
local function latest(rt, deployment)
  return need(rt.kube.get(deployment)) --[[@as Deployment]]
end

---One reconcile, with the limits that the operator gives it.
---@param rt StageRuntime
---@param deployment Deployment
---@return Deployment deployment as it is afterwards
---@return Outcome outcome
local function reconcile(rt, deployment)
  rt.stage.rest()
  rt.seen.step_outcome = nil
  local _, failure = hooks.guard(rt, controller.reconcile, rt, deployment)
  return latest(rt, deployment), rt.seen.step_outcome or { failure = failure }
end

---A Deployment that has started is judged by its next attempt: the one that is asked for, or else a rerun.
---@param rt StageRuntime
---@param deployment Deployment
---@return Deployment
local function begin_next_attempt(rt, deployment)
  local phase = phases.of(deployment.status)
  if phase == "Pending" then
    return deployment
  end
  local next_attempt = attempts.asked_for(rt, deployment) or { trigger = "Rerun", message = "Running again." }
  rt.seen.step_outcome = nil
  step.try(
    status.write,
    rt,
    deployment,
    { phase = phase == "Running" and "Succeeded" or nil, next_attempt = next_attempt }
  )
  return latest(rt, deployment)
end

---@param rt StageRuntime
---@param failure Failure
local function stop_at(rt, failure)
  local seen, is_wait = rt.seen, failure.retryable and failure.kind ~= "PolicyError"
  seen.failure, seen.message = failure, seen.scrub(failure.message)
  seen.outcome = OUTCOME_BY_KIND[failure.kind] or is_wait and "held" or "fails"
  if failure.message:find("not enough memory$") then
    rt.stage:cannot_know(requests.unknown("the rest", "the rehearsal has run out of memory"))
  end
end

---@param rt StageRuntime
---@param deployment Deployment
---@return Deployment deployment as it is afterwards
local function start(rt, deployment)
  for _ = 1, MOST_RECONCILES do
    local outcome
    deployment, outcome = reconcile(rt, begin_next_attempt(rt, deployment))
    local failure = rt.seen.failure or outcome.failure
    local goes_on = outcome.restored or (failure and failure.kind == "InProgress")
    if failure and not goes_on then
      stop_at(rt, failure)
    elseif outcome.phase == "Failed" and not goes_on then
      stop_at(rt, { kind = outcome.reason or "Failed", category = outcome.category, message = outcome.message or "" })
    elseif outcome.operators and outcome.reason ~= "OperatorsReady" then
      rt.stage:cannot_know(requests.unknown("what follows its operators", "they have yet to be installed"))
    elseif outcome.phase == "Pending" and not (goes_on or outcome.operators) and (outcome.after or 1) >= 1 then
      stop_at(rt, { kind = "Waiting", message = outcome.message or "The engine waits." })
    elseif outcome.phase == "Pending" then
      goes_on = true
    end
    if not goes_on then
      return deployment
    end
  end
  rt.stage:cannot_know(requests.unknown("whether it starts", "its engine keeps asking for another reconcile"))
  return deployment
end

---Only a run whose handle has a `step` is the operator's own work. Any other is for a pod or a server to do.
---@param rt StageRuntime
---@param deployment Deployment
local function roll_out(rt, deployment)
  local stage, since, outcome = rt.stage, rt.stage.now, nil
  stage.step = "rollout"
  while tables.dig(deployment, "status", "run", "step") and phases.of(deployment.status) == "Running" do
    local message = deployment.status.message
    deployment, outcome = reconcile(rt, deployment)
    stage.now = stage.now + (outcome.after or 10)
    since = deployment.status.message ~= message and stage.now or since
    if stage.unknown[1] or outcome.failure or outcome.next_attempt or stage.now - since > LONGEST_WAIT then
      break
    end
  end
  if outcome then
    local problem = outcome.phase ~= "Succeeded" and (outcome.failure or outcome).message or nil
    rt.seen.rollout = { writes = stage.writes, problem = problem and rt.seen.scrub(problem) }
    rt.seen.warnings = deployment.status.warnings or rt.seen.warnings
  end
end

---Ends the step if the child would be refused, or would fail for its spec.
---@param rt StageRuntime
---@param parent Deployment
---@param child Object loses the fields that the API server drops
local function check_child(rt, parent, child)
  local failure, existing = rt.stage.refusal(child), step.optional(rt.kube.cached(child))
  local label = tables.dig(existing, "metadata", "labels", names.DEPLOYMENT_LABEL) -- an orphan keeps it
  local is_own = label == child.metadata.labels[names.DEPLOYMENT_LABEL] or existing and owners.owns(parent, existing)
  if existing and not (is_own or existing.metadata.deletionTimestamp) then
    failure = failures.config("it exists already, and belongs to something else")
  elseif not (failure or existing) and rt.stage.options.dry_run then
    failure = select(2, rt.kube.create(child, { dry_run = true }))
  end
  step.check(failure and failures.explain(failure, "cannot create Deployment " .. child.metadata.name, "ConfigError"))
  local spec = child.spec
  local problem = validation.beyond_schema(spec) or updates.problem(spec) or engines.validate(spec)
  if not (problem or require("site").route) then -- else only the child's own attempt shows its engine
    local engine, fault = engines.select(spec)
    problem = fault and fault.message or engines.validate(spec, engine)
  end
  step.check(problem and failures.config(("Deployment %s would fail: %s"):format(child.metadata.name, problem)) or nil)
end

---A run's results cannot be known before it has run, so the children get those of the last success.
---@param rt StageRuntime
---@param deployment Deployment
---@param results table?
local function plan_children(rt, deployment, results)
  rt.stage.step = "children"
  local succeeded = tables.merge(rt.seen.attempt and rt.seen.attempt.deployment or deployment)
  succeeded.status = tables.merge(deployment.status, { phase = "Succeeded", results = results })
  if not succeeded.status.rollback then
    rt.seen.children, rt.seen.children_failure = hooks.guard(rt, function()
      local planned = tables.copy(rt, children.planned(rt, succeeded))
      for _, child in ipairs(planned) do
        check_child(rt, deployment, child)
      end
      return planned
    end)
  end
end

---Tells of the last change of phase, and of each way in which a run may end.
---@param rt StageRuntime
---@param deployment Deployment
local function notify(rt, deployment)
  local is_running, versions = phases.of(deployment.status) == "Running", { deployment }
  for _, outcome in ipairs(is_running and ENDINGS or {}) do
    rt.seen.step_outcome = nil
    step.try(status.write, rt, deployment, outcome)
    table.insert(versions, latest(rt, deployment))
  end
  for _, version in ipairs(versions) do
    local to, unknown_before = phases.of(version.status), #rt.stage.unknown
    local failure = hooks.notify(rt, version, to == "Running" and "Pending" or "Running", to)
    step.check(failure and not rt.stage.unknown[unknown_before + 1] and hooks.policy_error(failure) or nil)
  end
end

---Adds what was written past `mutate`, and takes the hashes out of the names that the attempt has made unique.
---@param rt StageRuntime
---@param deployment Deployment
---@return Object[]
local function objects_made(rt, deployment)
  local objects, hashes = rt.seen.objects, {}
  for _, write in ipairs(rt.stage.writes) do
    local is_record = write.ref.namespace == rt.namespace and write.ref.kind == "Secret"
    local is_other = write.after and not (is_record or rt.stage.mutated[write.given] or write.step == "rollout")
    objects[#objects + 1] = is_other and write.after.metadata.uid ~= deployment.metadata.uid and write.given or nil
  end
  for name in pairs(rt.seen.attempt and rt.seen.attempt.unique_names or {}) do
    hashes[name:sub(-13)] = "-HASH"
  end
  ---@param node table edited in place
  ---@return table
  local function unhash(node)
    for key, value in pairs(node) do
      if type(value) == "table" then
        unhash(value)
      elseif type(value) == "string" and #value > 13 then
        node[key] = value:gsub("%-%x%x%x%x%x%x%x%x%x%x%x%x", hashes)
      end
    end
    return node
  end
  return next(hashes) and unhash(objects) or objects
end

---@param rt StageRuntime
---@param deployment Deployment
---@return Rehearsed
function play.run(rt, deployment)
  local stage, first = rt.stage, deployment.status or {}
  local seen = { outcome = "starts", behind = {}, answers = {}, warnings = {}, objects = {}, unknown = stage.unknown }
  rt.seen, seen.has_succeeded = seen, first.phase == "Succeeded"
  seen.scrub = function(text)
    return rt.secret.scrub(text, stage.secrets)
  end
  stage.put(tables.copy(rt, deployment))
  local _, failure = hooks.guard(rt, function()
    local only = stage.options.only
    if only == "notify" then
      return notify(rt, deployment)
    elseif only == "health" then
      seen.health = {}
      for index, ref in ipairs(stage.options.judged or {}) do
        stage.rest()
        local object = rt.kube.get(ref)
        seen.health[index] = object and health.judge(rt, rt.kube, object)
      end
      return nil
    elseif deployment.metadata.deletionTimestamp then
      seen.outcome = "removed"
      local attempt = Attempt.new(rt, deployment, need(settings.read(rt)))
      return not status.is_being_removed(deployment) and gates.pass_to_remove(rt, attempt) or nil
    end
    deployment = start(rt, deployment)
    seen.commit = deployment.status.commit
    if seen.outcome == "starts" and stage.options.rollout and not stage.unknown[1] then
      roll_out(rt, deployment)
    end
    if seen.engine and (seen.outcome == "starts" or stage.unknown[1]) then
      plan_children(rt, deployment, seen.has_succeeded and first.results or nil)
    end
    return nil
  end)
  if failure then
    stop_at(rt, failure)
  end
  seen.status, seen.objects = deployment.status or {}, objects_made(rt, deployment)
  return seen
end

return play
