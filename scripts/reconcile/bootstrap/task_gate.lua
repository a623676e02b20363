-- Holds a Deployment back until the shared Pipeline, Tasks and StepActions that its run needs have arrived:
-- Tekton would fail the run for good.
local catalog = require("services.shared_tasks.catalog")
local failures = require("lib.failures")
local run_access = require("services.run_access")
local tables = require("lib.tables")
local task_sync = require("services.shared_tasks")
local tekton_parts = require("engines.tekton.parts")

local task_gate = {}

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

---What the specs inside an object refer to in their namespace.
---@param object Object
---@return { kind: string, name: string }[]
local function references_in(object)
  local references = {}
  tekton_parts.each_reference(object, function(ref, kind)
    local name = tekton_parts.local_name(ref, kind)
    references[#references + 1] = name and { kind = kind, name = name }
  end)
  return references
end

---What the run refers to, at any depth, and neither its release nor its namespace has.
---@param rt Runtime
---@param namespace string
---@param made Object[] with the run last
---@return string[]? titles such as "Task ibm-pak"
---@return Failure? failure
local function missing_objects(rt, namespace, made)
  local queue, seen, missing = { made[#made] }, {}, {}
  for _, object in ipairs(queue) do
    for _, reference in ipairs(references_in(object)) do
      local title = ("%s %s"):format(reference.kind, reference.name)
      local ref =
        tables.merge(tables.find(task_sync.KINDS, "kind", reference.kind), reference, { namespace = namespace })
      local found, failure = among(made, reference.kind, reference.name), nil
      -- A shared Task comes after its StepActions, so its spec need not be read.
      local is_settled = seen[title] or (not found and reference.kind == "Task" and rt.kube.cached(ref))
      if not (is_settled or found) then
        found, failure = rt.kube.get(ref)
      end
      if failure and failure.retryable then -- the rest is for Tekton to report
        return nil, failure
      elseif not is_settled then
        queue[#queue + 1], missing[title] = found and found.spec and found, not found or nil
      end
      seen[title] = true
    end
  end
  return tables.sorted_keys(missing)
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

---Those of the missing objects that may yet come.
---@param rt Runtime
---@param attempt Attempt
---@param missing string[]
---@return string[]? titles
---@return Failure? failure with titles, it is why the repository could not be read
local function expected_objects(rt, attempt, missing)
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
  for _, title in ipairs(missing) do
    if not promised or promised[title] then
      expected[#expected + 1] = title
    else
      attempt:warn("TaskNotShared", title .. " is neither in the namespace nor among the shared Tasks.")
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

---@param titles string[]
---@param cause Failure?
---@param limit number
---@param left number seconds
---@return Failure
local function hold(titles, cause, limit, left)
  local what = "the shared " .. table.concat(titles, ", ")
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
---@param attempt Attempt
---@param find_missing fun(): string[]?, Failure?
---@return Failure?
local function await(rt, attempt, find_missing)
  local current = attempt.settings
  if current.taskSync == "off" or not current.argoCDRepoURL then
    return nil
  end
  local key = enlist(rt, attempt) -- first, so that an object that comes during the reads wakes it
  local deadline = waiters[key].since + current.taskWait
  local titles, failure = find_missing()
  if titles and titles[1] then
    titles, failure = expected_objects(rt, attempt, titles)
  end
  if not titles or (failure and failure.kind == "InProgress") then
    return failure
  elseif titles[1] then
    return hold(titles, failure, current.taskWait, deadline - rt.time.now())
  end
  waiters[key] = nil
end

---For a run whose own Pipeline is missing, and which therefore cannot be prepared.
---@param rt Runtime
---@param attempt Attempt
---@param name string
---@return Failure? failure none if that Pipeline is not going to come
function task_gate.await_pipeline(rt, attempt, name)
  return await(rt, attempt, function()
    return { "Pipeline " .. name }
  end)
end

---@param rt Runtime
---@param _ Object the run
---@param attempt Attempt
---@param made Object[] what the attempt is about to create, with the run last
---@return Failure?
function task_gate.check(rt, _, attempt, made)
  return await(rt, attempt, function()
    return missing_objects(rt, attempt.namespace, made)
  end)
end

---@param _ Runtime
---@param object Object
---@return ObjectKey[]
local function wake_waiters(_, object)
  local keys = {}
  for _, waiter in pairs(waiters) do
    if object.kind == task_sync.APPLICATION.kind or object.metadata.namespace == waiter.namespace then
      keys[#keys + 1] = { namespace = waiter.namespace, name = waiter.name }
    end
  end
  return keys
end

-- The same watches as the bootstrap's, so they cost nothing more. Argo CD's Tasks show in its Application's status.
---@type Watch[]
task_gate.watches = { tables.merge(task_sync.APPLICATION, { wake = wake_waiters }) }
for _, kind in ipairs(task_sync.KINDS) do
  local ours = { labelSelector = task_sync.SELECTOR, keep = {}, wake = wake_waiters }
  table.insert(task_gate.watches, tables.merge(kind, ours))
end

return task_gate
