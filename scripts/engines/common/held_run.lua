-- The base of an engine whose run is one Kubernetes object that can be created paused. It starts the run exactly once:
--
--   no run   `advance` creates the run's parts, then the run itself, held, under a name that the attempt determines.
--   held     The controller writes the run's uid into status. Only then does `advance` resume it.
--   running  `advance` reports its progress.
--   ended    `advance` reports its outcome, and `diagnose` says why it failed.
--
-- A crash or a stale cache can leave a held run behind, but never a second one at work.
local Output = require("engines.common.output")
local exports = require("lib.exports")
local failures = require("lib.failures")
local names = require("lib.names")
local owners = require("lib.owners")
local step = require("lib.step")
local tables = require("lib.tables")

local check, need, optional, try = step.check, step.need, step.optional, step.try

---An Engine's `applies`, `validate`, `fallback`, `keeps_state`, `restores`, `drift` and `finalize` may be given too. Any
---other key is refused.
---@class HeldRun
---@field apiVersion string
---@field kind string
---@field keep string[] the fields that `outcome`, `observe`, `results` and `is_active` read
---@field watches? Watch[] of other kinds that tell of its progress, or that `check` waits for
---@field stop? table a merge patch of the spec that ends the run
---@field is_active? fun(run: Object): boolean whether any of it may still be at work
---@field observe? fun(rt: Runtime, attempt: Attempt, run: Object): Observation its progress, or what blocks it
---@field results? fun(rt: Runtime, attempt: Attempt, run: Object): table?, Failure? what a success hands back
---@field hold { field: string, value: any } the field of the spec that keeps the run from starting
---@field name fun(rt: Runtime, attempt: Attempt): string
---@field objects fun(rt: Runtime, attempt: Attempt): Object[]?, Failure? what to create, with the run last
---@field check? fun(rt: Runtime, run: Object, attempt: Attempt, objects: Object[]): Failure? whether the cluster has what the run needs
---@field outcome fun(run: Object): Observation? nothing while it runs
---@field diagnose? fun(rt: Runtime, attempt: Attempt, run: Object): Observation?, Failure? more about a failed run

local held_run = {}

local TYPE_BY_KEY = {
  apiVersion = "string",
  check = "function",
  diagnose = "function",
  hold = "table",
  is_active = "function",
  keep = "table",
  kind = "string",
  name = "function",
  objects = "function",
  observe = "function",
  outcome = "function",
  results = "function",
  stop = "table",
  watches = "table",
}

local HELD = "techzone.ibm.com/held"
local COMMIT = "techzone.ibm.com/commit"
local SPEC_HASH = "techzone.ibm.com/stamp"
local PARTS = "techzone.ibm.com/parts" -- lists the objects that were created for the run
local NO_BACKUP = "velero.io/exclude-from-backup" -- a run or a pod that is restored has no status, and runs again
local NAME_HASH = "%-" .. ("%x"):rep(12) -- how `attempt:unique_name` ends a name

---@param kind HeldRun
---@param attempt Attempt
---@param name string
---@return ObjectRef
local function ref(kind, attempt, name)
  return { apiVersion = kind.apiVersion, kind = kind.kind, namespace = attempt.namespace, name = name }
end

---@param run Object
---@param key string
---@return string?
local function annotation(run, key)
  return tables.dig(run, "metadata", "annotations", key)
end

---@param run Object
---@return Observation
local function running(run)
  return {
    phase = "Running",
    reason = "Started",
    message = ("%s %s is running."):format(run.kind, run.metadata.name),
    run = { kind = run.kind, name = run.metadata.name, uid = run.metadata.uid },
    commit = annotation(run, COMMIT),
    stamp = annotation(run, SPEC_HASH),
    held = annotation(run, HELD) ~= nil,
  }
end

---Replaces the hashes in unique names, wherever a string has one.
---@param node table edited in place
---@param new_by_old table<string, string>
local function replace_hashes(node, new_by_old)
  for key, value in pairs(node) do
    if type(value) == "table" then
      replace_hashes(value, new_by_old)
    elseif type(value) == "string" then
      node[key] = value:gsub(NAME_HASH, new_by_old)
    end
  end
end

---An existing part is reused if it has the wanted name, but the engine chose that name before `mutate` ran. So if
---`mutate` changed a part, the parts are renamed after their final content, and every reference follows.
---@param rt Runtime
---@param attempt Attempt
---@param parts Object[]
---@param run Object
local function rename_mutated(rt, attempt, parts, run)
  local mutated, new_by_old = {}, {}
  for _, part in ipairs(parts) do
    mutated[#mutated + 1] = attempt.unmutated[part] and rt.hash.sha256(rt.json.encode(part)) or nil
  end
  if not mutated[1] then
    return
  end
  for _, part in ipairs(parts) do
    local name = part.metadata.name
    if attempt.unique_names[name] then
      local old = name:match(NAME_HASH .. "$")
      new_by_old[old] = attempt:unique_name(name, old .. table.concat(mutated)):match(NAME_HASH .. "$")
    end
  end
  replace_hashes({ parts, run }, new_by_old)
end

---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Object[] objects as they are to be created, with the held run last
local function build(kind, rt, attempt)
  local objects = need(kind.objects(rt, attempt))
  local parts, run = table.move(objects, 1, #objects - 1, 1, {}), objects[#objects]
  run.apiVersion, run.kind, run.metadata = kind.apiVersion, kind.kind, run.metadata or {}
  run.metadata.name = kind.name(rt, attempt)
  for _, object in ipairs(objects) do
    check(attempt:prepare(object))
  end
  rename_mutated(rt, attempt, parts, run)

  run.spec[kind.hold.field] = kind.hold.value
  for _, labelled in ipairs({ run, run.spec.template }) do
    tables.ensure(labelled, "metadata", "labels")[NO_BACKUP] = "true"
  end
  local refs = {}
  for index, part in ipairs(parts) do
    refs[index] = { apiVersion = part.apiVersion, kind = part.kind, name = part.metadata.name }
  end
  run.metadata.annotations = tables.merge(run.metadata.annotations, {
    [HELD] = "true",
    [COMMIT] = attempt:commit(),
    [SPEC_HASH] = attempt:stamp(),
    [PARTS] = refs[1] and rt.json.encode(refs),
    [names.DEPLOYMENT_ANNOTATION] = attempt.name,
    [Output.SECRETS] = attempt.secret_keys[1] and rt.json.encode(attempt.secret_keys),
  })
  return objects
end

---@param rt Runtime
---@param attempt Attempt
---@param object Object
---@return Object created or the one that an earlier reconcile created
local function create(rt, attempt, object)
  local title = attempt.titles[object]
  local created, failure, warnings = owners.create_once(rt, attempt.deployment, object, title, { quiet = true })
  for _, warning in ipairs(warnings or {}) do
    attempt:warn("APIWarning", ("%s: %s"):format(title or object.kind, warning))
  end
  return need(created, failure and attempt:blame(object, failure))
end

---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Observation
local function start(kind, rt, attempt)
  local objects = build(kind, rt, attempt)
  local run = objects[#objects]
  check(attempt:grant_access())
  if kind.check then
    check(need(kind.check(rt, run, attempt, objects))) -- it may return its failure alone, or after nil
  end
  for index = 1, #objects - 1 do
    create(rt, attempt, objects[index])
  end
  return running(create(rt, attempt, run))
end

---The run that status names, or nothing if it is gone.
---@param kind HeldRun
---@param read fun(ref: ObjectRef): Object?, Failure?
---@param attempt Attempt
---@return Object?
local function recorded_run(kind, read, attempt)
  local run = optional(read(ref(kind, attempt, attempt.run.name)))
  return run and run.metadata.uid == attempt.run.uid and run or nil
end

---@param kind HeldRun
---@param rt Runtime
---@param run Object
---@return Object resumed
local function resume(kind, rt, run)
  local patch = {
    { op = "test", path = "/metadata/uid", value = run.metadata.uid },
    { op = "remove", path = "/metadata/annotations/" .. HELD:gsub("/", "~1") },
  }
  if run.spec[kind.hold.field] == kind.hold.value then -- else someone has cancelled or resumed it by hand
    patch[3] = { op = "test", path = "/spec/" .. kind.hold.field, value = kind.hold.value }
    patch[4] = { op = "remove", path = "/spec/" .. kind.hold.field }
  end
  local resumed, failure = rt.kube.patch(run, patch, { quiet = true })
  -- A 422 is an admission policy's refusal, unless the run has changed: then a test failed because the cache was stale.
  if failure and failure.status == 422 then
    local is_stale = tables.dig(rt.kube.get(run), "metadata", "resourceVersion") ~= run.metadata.resourceVersion
    failure = is_stale and tables.merge(failure, { kind = "Conflict", retryable = true }) or failure
  end
  local doing = ("cannot resume %s %s"):format(run.kind, run.metadata.name)
  return need(resumed, failure and failures.explain(failure, doing, "Unknown"))
end

---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Observation
local function track(kind, rt, attempt)
  -- The cache may be behind, so only the server can say that the run is gone.
  local run = try(recorded_run, kind, rt.kube.cached, attempt) or recorded_run(kind, rt.kube.get, attempt)
  if not run then
    return {
      phase = "Failed",
      category = "RunLost",
      message = ("%s %s was deleted before it finished."):format(kind.kind, attempt.run.name),
      hint = "It is not started again, because some of it may have run. Find out what deleted it.",
    }
  end

  local outcome = kind.outcome(run)
  if outcome and outcome.phase == "Succeeded" and kind.results then
    local results, failure = try(kind.results, rt, attempt, run)
    check(failure and failure.retryable and failure or nil) -- results are recorded only once, so an outage is waited out
    outcome.results = results
  end
  local observation = tables.merge(running(run), { run = attempt.run })
  if outcome or attempt.stopping then
    return outcome or observation
  end

  if annotation(run, HELD) then
    run = resume(kind, rt, run)
  end
  if not tables.dig(run, "metadata", "labels", names.DEPLOYMENT_LABEL) then
    need(rt.kube.patch(run, { metadata = { labels = attempt:labels() } })) -- so that the watch sees an adopted run
    return observation
  end
  return tables.merge(observation, kind.observe and need(kind.observe(rt, attempt, run)))
end

---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Observation? outcome if it had ended already
local function cancel(kind, rt, attempt)
  local run = recorded_run(kind, rt.kube.get, attempt)
  if not run or kind.outcome(run) then
    return run and kind.outcome(run)
  elseif not (attempt.deployment.status.stopping or owners.owns(attempt.deployment, run)) then
    return nil -- the Deployment was deleted with `--cascade=orphan`, which leaves the run going
  end
  -- Without the annotation, a run that is still held can never be resumed.
  local metadata = { uid = run.metadata.uid, annotations = { [HELD] = rt.json.null } }
  need(rt.kube.patch(run, { metadata = metadata, spec = kind.stop }))
end

---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Observation? diagnosis
---@return Failure? failure beside a diagnosis, why it has only a part
local function diagnose(kind, rt, attempt)
  local run = recorded_run(kind, rt.kube.get, attempt)
  if run then
    return kind.diagnose(rt, attempt, run)
  end
end

---Deletes a run and its parts. The run goes last, since it is the only record of them.
---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
local function discard(kind, rt, attempt)
  local run = recorded_run(kind, rt.kube.get, attempt)
  if not run then
    return
  end
  for _, part in ipairs(rt.json.decode(annotation(run, PARTS) or "[]") or {}) do
    local object = rt.kube.get(tables.merge(part, { namespace = attempt.namespace }))
    if object and owners.owns(attempt.deployment, object) then -- a tenant can edit the annotation
      need(rt.kube.delete(object))
    end
  end
  need(rt.kube.delete(run))
end

---The Go operator's runs have other names and none of our labels, and it could start several for one Deployment. The
---one that its status names wins, and else the newest that the Deployment owns.
---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Object?
local function inherited_run(kind, rt, attempt)
  local query = { apiVersion = kind.apiVersion, kind = kind.kind, namespace = attempt.namespace, keep = {} }
  local named, newest = tables.dig(attempt.deployment, "status", "pipelineRunName"), nil
  for _, run in ipairs(optional(rt.kube.list(query)) or {}) do
    local is_newer = not newest or run.metadata.creationTimestamp > newest.metadata.creationTimestamp
    if run.metadata.name == named then
      return run
    elseif is_newer and owners.owns(attempt.deployment, run) then
      newest = run
    end
  end
  return newest
end

---The run with this attempt's name, whether or not status records it.
---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Object?
local function cached_own_run(kind, rt, attempt)
  local run = rt.kube.cached(ref(kind, attempt, kind.name(rt, attempt)))
  return run and owners.owns(attempt.deployment, run) and not run.metadata.deletionTimestamp and run or nil
end

---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Observation?
local function find(kind, rt, attempt)
  local run = (attempt.inherited and inherited_run or cached_own_run)(kind, rt, attempt)
  return run and running(run)
end

---Deletes a held run that status never recorded, as after a crash and then a cancel.
---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
local function tidy(kind, rt, attempt)
  local run = cached_own_run(kind, rt, attempt)
  if run and annotation(run, HELD) and run.metadata.uid ~= tables.dig(attempt.run, "uid") then
    need(rt.kube.delete(run, { resource_version = run.metadata.resourceVersion }))
  end
end

---A Lua error would name this file, so the engine's own is found by a method that was made for it.
---@param find_method function
---@return string
local function file_of(find_method)
  for _, name in ipairs(modules("engines")) do
    if require("engines." .. name).find == find_method then
      return ("engines/%s.lua"):format(name)
    end
  end
  return "an engine"
end

---@param kind HeldRun
---@return Engine
function held_run.engine(kind)
  local own_objects = kind.objects
  local engine = exports.engine_members("held_run.engine", kind, TYPE_BY_KEY)
  kind = tables.merge(kind, {
    objects = function(rt, attempt)
      local objects = need(own_objects(rt, attempt))
      if type(objects) ~= "table" or type(tables.dig(objects, #objects, "spec")) ~= "table" then
        error(
          ("%s: `objects` must return a list of objects, with the %s last"):format(file_of(engine.find), kind.kind),
          0
        )
      end
      return objects
    end,
  })
  ---@type Watch
  local watch = {
    apiVersion = kind.apiVersion,
    kind = kind.kind,
    labelSelector = names.DEPLOYMENT_LABEL,
    keep = tables.concat(kind.keep, { "spec." .. kind.hold.field }),
    wake = "owner",
  }
  ---@param call function
  ---@return fun(rt: Runtime, attempt: Attempt): any, Failure?
  local function method(call)
    return function(rt, attempt)
      return try(call, kind, rt, attempt)
    end
  end
  engine = tables.merge(engine, {
    watches = tables.concat({ watch }, kind.watches),
    objects = method(build),
    advance = function(rt, attempt)
      return try(attempt.run and track or start, kind, rt, attempt)
    end,
    find = method(find),
    diagnose = kind.diagnose and method(diagnose),
    cancel = kind.stop and method(cancel),
    is_active = kind.is_active and function(rt, attempt)
      local run = try(recorded_run, kind, rt.kube.cached, attempt)
      return run ~= nil and kind.is_active(run)
    end,
    discard = function(rt, attempt)
      return step.failure_of(discard, kind, rt, attempt)
    end,
    tidy = function(rt, attempt)
      return step.failure_of(tidy, kind, rt, attempt)
    end,
  })
  return engine
end

return held_run
