-- Tekton deletes a task's pod the moment that it times out, and the log with it. So in the seconds before each
-- time-out the log is read ahead. It is held in memory until the run ends, which `finally` tasks may put off.
local duration = require("lib.duration")
local pods = require("engines.common.pods")
local tables = require("lib.tables")

local last_logs = {}

local MARGIN = 10 -- seconds on each side of a time-out, since clocks differ
local EVERY, KEPT_FOR, LONGEST = 1, 24 * 3600, 128 * 1024

---@param task_run Object
---@param container string
---@return string
local function key(task_run, container)
  return ("tekton log %s %s %s"):format(task_run.metadata.uid, task_run.status.podName, container)
end

---@param rt Runtime
---@param run Object
---@param task_run Object
---@return number[] times at which a limit may end the task
local function deadlines(rt, run, task_run)
  local limits, found = tables.dig(run, "spec", "timeouts") or {}, {}
  local function add(start, seconds)
    found[#found + 1] = start and seconds and seconds > 0 and rt.time.parse(start) + seconds or nil
  end
  local whole, finally = duration.parse(limits.pipeline or "0"), duration.parse(limits.finally or "0")
  add(tables.dig(task_run, "status", "startTime"), duration.parse(tables.dig(task_run, "spec", "timeout") or "0"))
  add(run.status.startTime, whole)
  add(run.status.startTime, limits.tasks and duration.parse(limits.tasks) or (whole and finally and whole - finally))
  add(run.status.finallyStartTime, finally)
  return found
end

---Saves the log of the first step that has not ended. Later steps' containers run too, but only wait for it.
---@param rt Runtime
---@param cached Object
local function read_ahead(rt, cached)
  local task_run = rt.kube.get(cached)
  for _, step in ipairs(tables.dig(task_run, "status", "steps") or {}) do
    if task_run and not step.terminated then
      local log = pods.log(rt, task_run.metadata.namespace, task_run.status.podName, step.container)
      if log then
        rt.secret.keep(key(task_run, step.container), log:sub(-LONGEST), KEPT_FOR)
      end
      return
    end
  end
end

---@param rt Runtime
---@param run Object
---@param task_run Object one that is at work
---@return number? after seconds until this is due again
function last_logs.save_if_due(rt, run, task_run)
  local soonest = math.huge
  for _, deadline in ipairs(deadlines(rt, run, task_run)) do
    local left = deadline - rt.time.now()
    soonest = left >= -MARGIN and math.min(soonest, left) or soonest
  end
  if soonest <= MARGIN then
    read_ahead(rt, task_run)
    return EVERY
  end
  return soonest < math.huge and soonest - MARGIN or nil
end

---The step's log, from its pod if that is still there.
---@param rt Runtime
---@param task_run Object
---@param container string?
---@return string? log with its secrets
function last_logs.read(rt, task_run, container)
  local pod = tables.dig(task_run, "status", "podName")
  return pods.log(rt, task_run.metadata.namespace, pod, container)
    or (
      pod
      and container
      and rt.secret.kept(key(task_run, container)) --[[@as string?]]
    )
end

return last_logs
