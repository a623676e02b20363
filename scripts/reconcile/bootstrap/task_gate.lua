-- Holds a Deployment back until the shared Tasks that its run needs have arrived: Tekton would fail the run for good.
local catalog = require("reconcile.bootstrap.catalog")
local failures = require("lib.failures")
local objects = require("reconcile.bootstrap.objects")
local run_access = require("services.run_access")
local tables = require("lib.tables")
local task_sync = require("reconcile.bootstrap.task_sync")
local tekton_parts = require("engines.tekton.parts")

local task_gate = {}

local TEKTON = "tekton.dev/v1"
local LOOK_AGAIN = 30
local ABANDONED_AFTER = 600

---@type table<string, { namespace: string, name: string, since: number, seen: number }>
local waiters = {}

---@param list Object[]
---@param kind string
---@param name string
---@return Object?
local function among(list, kind, name)
  for _, object in ipairs(list) do
    if object.kind == kind and object.metadata.name == name then
      return object
    end
  end
end

---The Tasks that the run refers to, and that neither its release nor its namespace has.
---@param rt Runtime
---@param namespace string
---@param made Object[] with the run last
---@return string[]? names
---@return Failure? failure
local function missing_tasks(rt, namespace, made)
  local function find(kind, name)
    local ref = { apiVersion = TEKTON, kind = kind, namespace = namespace, name = name }
    local object = among(made, kind, name) or (kind == "Task" and rt.kube.cached(ref))
    if object then
      return object
    end
    local found, failure = rt.kube.get(ref)
    return found, failure and failure.retryable and failure or nil -- the rest is for Tekton to report
  end

  local run, missing = made[#made], {}
  local pipeline, failure = run, nil
  if tekton_parts.local_name(run.spec.pipelineRef, "Pipeline") then
    pipeline, failure = find("Pipeline", run.spec.pipelineRef.name)
  end
  for _, task in ipairs(pipeline and tekton_parts.of(pipeline).pipeline_tasks or {}) do
    local name = tekton_parts.local_name(task.taskRef, "Task")
    if name and not missing[name] and not failure then
      local found
      found, failure = find("Task", name)
      missing[name] = not found or nil
    end
  end
  return not failure and tables.sorted_keys(missing) or nil, failure
end

---@param rt Runtime
---@return table<string, any>? titles of what Argo CD applies; nil until it has read the repository
local function promised_by_argo(rt)
  local status, titles = tables.dig(task_sync.application(rt), "status") or {}, {}
  for _, resource in ipairs(status.resources or {}) do
    titles[("%s %s"):format(resource.kind, resource.name)] = true
  end
  return (next(titles) or tables.dig(status, "sync", "status") == "Synced") and titles or nil
end

---Those of the missing Tasks that may yet come.
---@param rt Runtime
---@param attempt Attempt
---@param missing string[]
---@return string[]? names
---@return Failure? failure with names, it is why the repository could not be read
local function expected_tasks(rt, attempt, missing)
  local current = attempt.settings
  local mode, failure = task_sync.mode(rt, current)
  local expected = {}
  local promised
  if mode == "argocd" and attempt.namespace == task_sync.destination(current) then
    local read, read_failure = catalog.read(rt, current, true) -- Argo CD looks at the branch only every few minutes
    promised = promised_by_argo(rt)
    promised = promised and tables.merge(promised, read and read.by_title)
    failure = read_failure and read_failure.kind == "InProgress" and read_failure or nil
  elseif mode == "direct" and run_access.covers(current, attempt.namespace) then
    local read
    read, failure = catalog.read(rt, current, true) -- the Task may have been pushed a moment ago
    promised = read and not failure and read.by_title or nil
  else
    return not failure and expected or nil, failure
  end
  for _, name in ipairs(missing) do
    if not promised or promised["Task " .. name] then
      expected[#expected + 1] = name
    else
      attempt:warn("TaskNotShared", ("Task %s is neither in the namespace nor among the shared Tasks."):format(name))
    end
  end
  return expected, failure
end

---@param rt Runtime
---@param attempt Attempt
---@return string key
local function enlist(rt, attempt)
  local key, now = ("%s %d"):format(attempt.deployment.metadata.uid, attempt.number), rt.time.now()
  for other, waiter in pairs(waiters) do
    waiters[other] = now - waiter.seen < ABANDONED_AFTER and waiter or nil
  end
  waiters[key] = waiters[key] or { namespace = attempt.namespace, name = attempt.name, since = now, seen = now }
  waiters[key].seen = now
  return key
end

---@param names string[]
---@param cause Failure?
---@param limit number
---@param left number seconds
---@return Failure
local function hold(names, cause, limit, left)
  local what = ("the shared Task%s %s"):format(names[2] and "s" or "", table.concat(names, ", "))
  local why = cause and ": " .. cause.message or "."
  if left <= 0 then
    local hint =
      "Ask the cluster's administrator to look at the Events with the reason BootstrapFailed or BootstrapWaiting."
    return failures.config(("Gave up after %g s of waiting for %s%s"):format(limit, what, why), hint)
  end
  local waiting = failures.waiting(("Waiting for %s%s"):format(what, why), math.min(left, LOOK_AGAIN))
  return tables.merge(waiting, { reason = task_sync.WAITING })
end

---@param rt Runtime
---@param _ Object the run
---@param attempt Attempt
---@param made Object[] what the attempt is about to create, with the run last
---@return Failure?
function task_gate.check(rt, _, attempt, made)
  local current = attempt.settings
  if current.taskSync == "off" or not current.argoCDRepoURL then
    return nil
  end
  local key = enlist(rt, attempt) -- first, so that a Task that comes during the reads wakes it
  local deadline = waiters[key].since + current.taskWait
  local names, failure = missing_tasks(rt, attempt.namespace, made)
  if names and names[1] then
    names, failure = expected_tasks(rt, attempt, names)
  end
  if not names or (failure and failure.kind == "InProgress") then
    return failure
  elseif names[1] then
    return hold(names, failure, current.taskWait, deadline - rt.time.now())
  end
  waiters[key] = nil
end

---@param _ Runtime
---@param object Object
---@return ObjectKey[]
local function wake_waiters(_, object)
  local keys = {}
  for _, waiter in pairs(waiters) do
    if object.kind ~= "Task" or object.metadata.namespace == waiter.namespace then
      keys[#keys + 1] = { namespace = waiter.namespace, name = waiter.name }
    end
  end
  return keys
end

-- The same watches as the bootstrap's, so they cost nothing more. Argo CD's Tasks show in its Application's status.
---@type Watch[]
task_gate.watches = {
  {
    apiVersion = TEKTON,
    kind = "Task",
    labelSelector = objects.selector(catalog.PART),
    keep = {},
    wake = wake_waiters,
  },
  tables.merge(task_sync.APPLICATION, { wake = wake_waiters }),
}

return task_gate
