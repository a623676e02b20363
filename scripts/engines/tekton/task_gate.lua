-- Holds a run back until the shared Pipeline, Tasks and StepActions that it needs have arrived in its namespace. Tekton
-- would fail it permanently.
local catalog = require("services.shared_tasks.catalog")
local failures = require("lib.failures")
local parts = require("engines.tekton.parts")
local run_access = require("services.run_access")
local shared_tasks = require("services.shared_tasks")
local step = require("lib.step")
local tables = require("lib.tables")

local check, fail, need, wait = step.check, step.fail, step.need, step.wait

local task_gate = {}

local POLL = 30
local MEMO_SECONDS = 600

-- The same watches as the bootstrap's, so they cost nothing more. Argo CD's Tasks show in its Application's status.
---@type Watch[]
task_gate.watches = tables.concat({ shared_tasks.APPLICATION }, shared_tasks.WATCHES)

---@param attempt Attempt
---@return boolean
local function is_enabled(attempt)
  return attempt.settings.taskSync ~= "off" and attempt.settings.argoCDRepoURL ~= nil
end

---Reads an object that may be a shared one. The wakes are asked for before the read, so an object that arrives just
---after the read still ends the wait.
---@param rt Runtime
---@param attempt Attempt
---@param ref ObjectRef
---@return Object? object
---@return Failure? failure
function task_gate.get(rt, attempt, ref)
  if is_enabled(attempt) then
    rt.kube.cached(ref, { wake = true })
    shared_tasks.application(rt, { wake = true })
  end
  return rt.kube.get(ref)
end

---What the run refers to, at any depth, that neither its release nor its namespace has.
---@param rt Runtime
---@param attempt Attempt
---@param made Object[] with the run last
---@return string[] titles such as "Task ibm-pak"
local function missing_objects(rt, attempt, made)
  local queue, seen, missing = { made[#made] }, {}, {}
  ---@param reference table
  ---@param kind string
  local function follow(reference, kind)
    local name = parts.local_name(reference, kind)
    local title = ("%s %s"):format(kind, name)
    if not name or seen[title] then
      return
    end
    seen[title] = true
    local found, failure = parts.find(made, kind, name), nil
    if not found then
      local ref =
        tables.merge(tables.find(shared_tasks.KINDS, "kind", kind), { namespace = attempt.namespace, name = name })
      if kind == "Task" and rt.kube.cached(ref) then
        return -- a shared Task is applied after its StepActions, so its spec need not be read
      end
      found, failure = task_gate.get(rt, attempt, ref)
    end
    -- A permanent failure to read is left for Tekton to report, when the run refers to the object.
    check(failure and failure.retryable and failure or nil)
    queue[#queue + 1], missing[title] = found and found.spec and found, not found or nil
  end
  for _, object in ipairs(queue) do
    parts.each_reference(object, follow)
  end
  return tables.sorted_keys(missing)
end

---What is going to be applied in the Deployment's namespace. The branch is read anew, as a Task may just have been
---pushed.
---@param rt Runtime
---@param attempt Attempt
---@param by_argo boolean
---@return table<string, any>? titles nothing while that is unknown
---@return Failure? cause why the branch could not be read
local function promised_objects(rt, attempt, by_argo)
  local read, failure = catalog.read(rt, attempt.settings, true)
  check(failure and failure.kind == "InProgress" and failure or nil)
  if not by_argo then
    return read and not failure and read.by_title or nil, failure
  end
  local status, titles = tables.dig(shared_tasks.application(rt), "status") or {}, {}
  for _, resource in ipairs(status.resources or {}) do
    titles[("%s %s"):format(resource.kind, resource.name)] = true
  end
  local has_read_branch = next(titles) or tables.dig(status, "sync", "status") == "Synced"
  return has_read_branch and tables.merge(titles, read and read.by_title) or nil
end

---Waits for `taskWait`, and then fails. The start of the wait is a memo, so a restart or a reload of the policy begins
---that time again. That can only put the failure off: whether the run starts never depends on it.
---@param rt Runtime
---@param attempt Attempt
---@param titles string[]
---@param cause Failure?
local function hold(rt, attempt, titles, cause)
  local key = ("task wait %s %d"):format(attempt.deployment.metadata.uid, attempt.number)
  local since, limit = rt.memo.get(key) or rt.time.now(), attempt.settings.taskWait
  rt.memo.set(key, since, MEMO_SECONDS)
  local left = since + limit - rt.time.now()
  local what = "the shared " .. table.concat(titles, ", ") .. (cause and ": " .. cause.message or ".")
  if left <= 0 then
    local hint =
      "Ask the cluster's administrator to look at the Events with the reason BootstrapFailed or BootstrapWaiting."
    fail(failures.config(("Gave up after %g s of waiting for %s"):format(limit, what), hint))
  end
  wait("Waiting for " .. what, math.min(left, POLL), shared_tasks.WAITING)
end

---Waits for those of the missing objects that may yet come. It returns if none will.
---@param rt Runtime
---@param attempt Attempt
---@param missing string[] titles such as "Pipeline deploy"
function task_gate.await(rt, attempt, missing)
  if not (missing[1] and is_enabled(attempt)) then
    return
  end
  local mode = need(shared_tasks.mode(rt, attempt.settings))
  local by_argo = mode == "argocd" and attempt.namespace == shared_tasks.destination(attempt.settings)
  if not (by_argo or (mode == "direct" and run_access.covers(attempt.settings, attempt.namespace))) then
    return
  end
  local promised, cause = promised_objects(rt, attempt, by_argo)
  local expected = {}
  for _, title in ipairs(missing) do
    if not promised or promised[title] then
      table.insert(expected, title)
    else
      attempt:warn("TaskNotShared", title .. " is neither in the namespace nor among the shared Tasks.")
    end
  end
  if expected[1] then
    hold(rt, attempt, expected, cause)
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param made Object[] what the attempt is about to create, with the run last
function task_gate.await_references(rt, attempt, made)
  if is_enabled(attempt) then
    task_gate.await(rt, attempt, missing_objects(rt, attempt, made))
  end
end

return task_gate
