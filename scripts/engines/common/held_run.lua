-- Starts a run that is one Kubernetes object exactly once, and tracks it.
--
-- The run is created held, under a name that the attempt determines. The controller then writes Running with the
-- run's uid, and only a run that status names is released. A crash or a stale cache can leave a held run behind,
-- but never a second one at work.
local failures = require("lib.failures")
local names = require("lib.names")
local owners = require("lib.owners")
local tables = require("lib.tables")
local text = require("lib.text")

---@class HeldRun
---@field apiVersion string
---@field kind string
---@field keep string[] the fields that `outcome`, `observe`, `results` and `is_active` read
---@field watches? Watch[] of other kinds that tell of its progress, or that `check` waits for
---@field stop? table a merge patch of the spec that ends the run
---@field is_active? fun(run: Object): boolean whether any of it may still be at work
---@field observe? fun(rt: Runtime, attempt: Attempt, run: Object): Observation its progress, or what hinders it
---@field results? fun(rt: Runtime, attempt: Attempt, run: Object): table?, Failure? what a success hands back
---@field hold { field: string, value: any } the field of the spec that keeps the run from starting
---@field name fun(rt: Runtime, attempt: Attempt): string
---@field objects fun(rt: Runtime, attempt: Attempt): Object[]?, Failure? what to create, with the run last
---@field check? fun(rt: Runtime, run: Object, attempt: Attempt, objects: Object[]): Failure? whether the cluster has what the run needs
---@field outcome fun(run: Object): Observation? nothing while it runs
---@field diagnose? fun(rt: Runtime, attempt: Attempt, run: Object): Observation?, Failure? more about a failed run

local held_run = {}

local HELD = "techzone.ibm.com/held"
local COMMIT = "techzone.ibm.com/commit"
local STAMP = "techzone.ibm.com/stamp"
local PARTS = "techzone.ibm.com/parts"
local NO_BACKUP = "velero.io/exclude-from-backup" -- a run or a pod that is restored has no status, and runs again
held_run.SECRETS = "techzone.ibm.com/secrets"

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
    stamp = annotation(run, STAMP),
    held = annotation(run, HELD) ~= nil,
  }
end

---@param kind HeldRun
---@param name string
---@return Observation
local function lost(kind, name)
  return {
    phase = "Failed",
    category = "RunLost",
    message = ("%s %s was deleted before it finished."):format(kind.kind, name),
    hint = "It is not started again, because some of it may have run. Find out what deleted it.",
  }
end

---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Object[]? objects
---@return Failure? failure
local function build(kind, rt, attempt)
  local objects, failure = kind.objects(rt, attempt)
  if not objects then
    return nil, failure
  end
  local run = objects[#objects]
  run.apiVersion, run.kind, run.metadata = kind.apiVersion, kind.kind, run.metadata or {}
  run.metadata.name = kind.name(rt, attempt)
  local parts = {}
  for index, object in ipairs(objects) do
    parts[index] = object ~= run and { apiVersion = object.apiVersion, kind = object.kind, name = object.metadata.name }
      or nil
    failure = attempt:prepare(object)
    if failure then
      return nil, failure
    end
  end
  run.spec[kind.hold.field] = kind.hold.value
  for _, labelled in ipairs({ run, run.spec.template }) do
    tables.ensure(labelled, "metadata", "labels")[NO_BACKUP] = "true"
  end
  run.metadata.annotations = tables.merge(run.metadata.annotations, {
    [HELD] = "true",
    [COMMIT] = attempt:commit(),
    [STAMP] = attempt:stamp(),
    [PARTS] = parts[1] and rt.json.encode(parts),
    [names.DEPLOYMENT_ANNOTATION] = attempt.name,
    [held_run.SECRETS] = attempt.secret_keys[1] and rt.json.encode(attempt.secret_keys),
  })
  return objects
end

---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
local function start(kind, rt, attempt)
  local objects, failure = build(kind, rt, attempt)
  if not objects then
    return nil, failure
  end
  failure = attempt:grant_access() or (kind.check and kind.check(rt, objects[#objects], attempt, objects))
  local created
  for _, object in ipairs(objects) do
    if failure then
      break
    end
    local title = attempt.titles[object]
    local warnings
    created, failure, warnings = owners.create_once(rt, attempt.deployment, object, title, { quiet = true })
    failure = failure and attempt:blame(object, failure)
    for _, warning in ipairs(warnings or {}) do
      attempt:warn("APIWarning", ("%s: %s"):format(title or object.kind, warning))
    end
  end
  return created and running(created), failure
end

---The run that status names, or nothing if it is gone.
---@param kind HeldRun
---@param read fun(ref: ObjectRef): Object?, Failure?
---@param attempt Attempt
---@return Object? run
---@return Failure? failure
local function named_run(kind, read, attempt)
  local run, failure = read(ref(kind, attempt, attempt.run.name))
  return run and run.metadata.uid == attempt.run.uid and run or nil, failures.unless_absent(failure)
end

---@param kind HeldRun
---@param rt Runtime
---@param run Object
---@return Object? released
---@return Failure? failure
local function release(kind, rt, run)
  local patch = {
    { op = "test", path = "/metadata/uid", value = run.metadata.uid },
    { op = "remove", path = "/metadata/annotations/" .. HELD:gsub("/", "~1") },
  }
  if run.spec[kind.hold.field] == kind.hold.value then -- else someone has cancelled or released it
    patch[3] = { op = "test", path = "/spec/" .. kind.hold.field, value = kind.hold.value }
    patch[4] = { op = "remove", path = "/spec/" .. kind.hold.field }
  end
  local released, failure = rt.kube.patch(run, patch, { quiet = true })
  if failure and failure.status == 422 then -- a test that met a stale cache, or an admission policy's refusal
    local version = tables.dig(rt.kube.get(run), "metadata", "resourceVersion")
    failure = version == run.metadata.resourceVersion and failure
      or tables.merge(failure, { kind = "Conflict", retryable = true })
  end
  return released,
    failure and failures.explain(failure, ("cannot release %s %s"):format(run.kind, run.metadata.name), "Unknown")
end

---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
local function track(kind, rt, attempt)
  local run, failure = named_run(kind, rt.kube.cached, attempt)
  if not run then -- the cache may be behind, so only the server can say that it is gone
    run, failure = named_run(kind, rt.kube.get, attempt)
  end
  if not run then
    return not failure and lost(kind, assert(attempt.run.name)) or nil, failure
  end

  local outcome, observation = kind.outcome(run), tables.merge(running(run), { run = attempt.run })
  if outcome and outcome.phase == "Succeeded" and kind.results then
    outcome.results, failure = kind.results(rt, attempt, run)
    failure = failure and failure.retryable and failure or nil -- there is one chance to record them
  end
  if not (outcome or attempt.stopping) and annotation(run, HELD) then
    run, failure = release(kind, rt, run)
  end
  if outcome or attempt.stopping or not run then
    observation = outcome or observation
  elseif not tables.dig(run, "metadata", "labels", names.DEPLOYMENT_LABEL) then -- the watch does not see it yet
    failure = select(2, rt.kube.patch(run, { metadata = { labels = attempt:labels() } }))
  elseif kind.observe then
    observation = tables.merge(observation, kind.observe(rt, attempt, run))
  end
  return not failure and observation or nil, failure
end

---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Observation? outcome if it had ended already
---@return Failure? failure
local function cancel(kind, rt, attempt)
  local run, failure = named_run(kind, rt.kube.get, attempt)
  if not run or kind.outcome(run) then
    return run and kind.outcome(run), failure
  elseif not (attempt.deployment.status.stopping or owners.owns(attempt.deployment, run)) then
    return nil -- a deletion with `--cascade=orphan`, whose finalizer went before the operator saw it
  end
  -- Without the annotation, a run that is still held can never be released.
  local metadata = { uid = run.metadata.uid, annotations = { [HELD] = rt.json.null } }
  return nil, select(2, rt.kube.patch(run, { metadata = metadata, spec = kind.stop }))
end

---The run goes last: it is the only record of its parts.
---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Failure?
local function discard(kind, rt, attempt)
  local run, failure = named_run(kind, rt.kube.get, attempt)
  for _, part in ipairs(run and rt.json.decode(annotation(run, PARTS) or "[]") or {}) do
    local object = rt.kube.get(tables.merge(part, { namespace = attempt.namespace }))
    if object and owners.owns(attempt.deployment, object) then -- a tenant can edit the annotation
      failure = failure or select(2, rt.kube.delete(object))
    end
  end
  return failure or (run and select(2, rt.kube.delete(run)))
end

---The Go operator's runs have other names and none of our labels. It could start several, and where the file gave a
---fixed name it followed whichever run had that name. So the one that status names wins, and else the newest.
---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
local function find_inherited(kind, rt, attempt)
  local query = { apiVersion = kind.apiVersion, kind = kind.kind, namespace = attempt.namespace, keep = {} }
  local runs, failure = rt.kube.list(query)
  local named, found = text.given(tables.dig(attempt.deployment, "status", "pipelineRunName")), nil
  for _, run in ipairs(runs or {}) do
    local is_newest = not found or run.metadata.creationTimestamp > found.metadata.creationTimestamp
    if run.metadata.name == named then
      return running(run)
    elseif is_newest and owners.owns(attempt.deployment, run) then
      found = run
    end
  end
  return found and running(found), failures.unless_absent(failure)
end

---@param kind HeldRun
---@param rt Runtime
---@param attempt Attempt
---@return Object?
local function cached_own_run(kind, rt, attempt)
  local run = rt.kube.cached(ref(kind, attempt, kind.name(rt, attempt)))
  return run and owners.owns(attempt.deployment, run) and not run.metadata.deletionTimestamp and run or nil
end

---@param kind HeldRun
---@return Engine
function held_run.engine(kind)
  ---@type Engine
  return {
    watches = tables.concat({
      {
        apiVersion = kind.apiVersion,
        kind = kind.kind,
        labelSelector = names.DEPLOYMENT_LABEL,
        keep = tables.concat(kind.keep, { "spec." .. kind.hold.field }),
        wake = "owner",
      },
    }, kind.watches),
    objects = function(rt, attempt)
      return build(kind, rt, attempt)
    end,
    advance = function(rt, attempt)
      return (attempt.run and track or start)(kind, rt, attempt)
    end,
    find = function(rt, attempt)
      if attempt.inherited then
        return find_inherited(kind, rt, attempt)
      end
      local run = cached_own_run(kind, rt, attempt)
      return run and running(run)
    end,
    diagnose = kind.diagnose and function(rt, attempt)
      local run, failure = named_run(kind, rt.kube.get, attempt)
      if not run then
        return nil, failure
      end
      return kind.diagnose(rt, attempt, run)
    end,
    cancel = kind.stop and function(rt, attempt)
      return cancel(kind, rt, attempt)
    end,
    is_active = kind.is_active and function(rt, attempt)
      local run = named_run(kind, rt.kube.cached, attempt)
      return run ~= nil and kind.is_active(run)
    end,
    discard = function(rt, attempt)
      return discard(kind, rt, attempt)
    end,
    tidy = function(rt, attempt)
      local run = cached_own_run(kind, rt, attempt)
      if run and annotation(run, HELD) and run.metadata.uid ~= tables.dig(attempt.run, "uid") then
        return select(2, rt.kube.delete(run, { resource_version = run.metadata.resourceVersion }))
      end
    end,
  }
end

return held_run
