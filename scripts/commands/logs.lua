-- itz-deployer logs: the log of the step that is at work, or that failed. A step is a container of one of the attempt's
-- pods, whichever engine made them. Where there are none, as with AWX or after they are deleted, status has the end of
-- the failed step's log.
local KIND = require("lib.deployment_kind")
local attempts = require("reconcile.deployment.attempts")
local columns = require("commands.columns")
local failures = require("lib.failures")
local names = require("lib.names")
local phases = require("lib.phases")
local step = require("lib.step")
local tables = require("lib.tables")
local verb = require("commands.verb")

local need = step.need

local POLL, MOST_LINES = 0.5, 100000
local FOR_THE_OPERATOR = "^DEPLOYER_[%u_]+ " -- lines in which a pod reports its progress or its results

---@class LogStep
---@field pod string
---@field container string
---@field title string
---@field exit_code? integer once it has ended
---@field has_started boolean

---How far a step's log has been printed.
---@class LogCursor
---@field time? string of the last line
---@field lines integer how many had that time
---@field is_done? boolean

---@class LogReading
---@field cursors table<string, LogCursor> by title
---@field last_title? string
---@field last_message? string

---The pods that name the attempt's run in a label, as those of a Job or a PipelineRun do, and those of the Jobs that it
---has applied. Before there is a run, they are any of the Deployment's that have not ended.
---@param rt Runtime
---@param deployment Deployment
---@return Object[] pods oldest first
local function pods_of(rt, deployment)
  ---@param kind "Pod"|"Job"
  ---@param label string
  ---@param value string
  ---@return Object[]
  local function labelled(kind, label, value)
    local query = { apiVersion = kind == "Job" and "batch/v1" or "v1", kind = kind, namespace = rt.namespace }
    return need(rt.kube.list(tables.merge(query, { labelSelector = label .. "=" .. value })))
  end
  local status, own, found = deployment.status, names.label_value(rt, deployment.metadata.name), {}
  for _, pod in ipairs(labelled("Pod", names.DEPLOYMENT_LABEL, own)) do
    local is_current = phases.of(status) == "Pending" and not phases.is_finished(phases.of(pod.status))
    for _, value in pairs(pod.metadata.labels) do
      is_current = is_current or value == tables.dig(status, "run", "name")
    end
    found[#found + 1] = is_current and pod or nil
  end
  local revision = ("%s/%d"):format(deployment.metadata.uid, status.attempt or 1)
  for _, job in ipairs(not found[1] and step.try(labelled, "Job", names.APPLIED_BY, own) or {}) do
    if tables.dig(job, "metadata", "annotations", names.REVISION) == revision then
      found = tables.concat(found, labelled("Pod", "job-name", job.metadata.name))
    end
  end
  table.sort(found, function(a, b)
    return a.metadata.creationTimestamp .. a.metadata.name < b.metadata.creationTimestamp .. b.metadata.name
  end)
  return found
end

---In the order of the spec. Tekton starts all of a task's containers at once, and each waits for the one before it.
---@param pod Object
---@return LogStep[]
local function steps_of(pod)
  local statuses = tables.concat(pod.status.initContainerStatuses, pod.status.containerStatuses)
  local steps = {}
  for _, container in ipairs(tables.concat(pod.spec.initContainers, pod.spec.containers)) do
    local state = tables.dig(tables.find(statuses, "name", container.name), "state") or {}
    steps[#steps + 1] = container.restartPolicy ~= "Always" -- such a sidecar never ends
        and {
          pod = pod.metadata.name,
          container = container.name,
          title = pod.metadata.name .. "/" .. container.name,
          exit_code = tables.dig(state, "terminated", "exitCode"),
          has_started = (state.running or state.terminated) ~= nil,
        }
      or nil
  end
  return steps
end

---The steps that failed if the attempt has, else those at work, else the last that ran.
---@param pods Object[]
---@param has_failed boolean
---@return table<string, true> titles
local function steps_of_interest(pods, has_failed)
  local chosen, last = {}, nil
  for _, pod in ipairs(pods) do
    for _, each in ipairs(steps_of(pod)) do
      last = each.has_started and each.title or last
      if each.exit_code ~= 0 then
        chosen[each.title] = (has_failed and each.exit_code or (each.has_started and not each.exit_code)) and true
          or nil
        break
      end
    end
  end
  return next(chosen) and chosen or { [last or ""] = true }
end

---Prints the lines that have come since the last call.
---@param rt Runtime
---@param console Console
---@param reading LogReading
---@param current LogStep
local function print_news(rt, console, reading, current)
  local cursor = reading.cursors[current.title]
  local log = step.optional(rt.kube.logs({
    namespace = rt.namespace,
    name = current.pod,
    container = current.container,
    lines = MOST_LINES,
    since = cursor.time, -- the server goes by whole seconds, so some lines come again
    timestamps = true,
  }))
  local news, seen, seen_until, is_past = {}, cursor.lines, cursor.time or "", false
  -- A line with no time is the kubelet's own error, with which it answers 200 for a container that is gone.
  for time, line in ("\n" .. (log or "")):gmatch("\n(%d+%-%d+%-%d+T[^ \n]*) ([^\n]*)") do
    if time == seen_until and seen > 0 then
      seen = seen - 1
    elseif time >= seen_until or is_past then
      news[#news + 1], is_past = not line:find(FOR_THE_OPERATOR) and line or nil, true
      cursor.time, cursor.lines = time, time == cursor.time and cursor.lines + 1 or 1
    end
  end
  if news[1] then
    if reading.last_title ~= current.title then
      console.report(("==> %s <=="):format(current.title))
    end
    reading.last_title = current.title
    console.print(table.concat(news, "\n") .. "\n")
  end
  cursor.is_done = current.exit_code ~= nil
end

---@param console Console
---@param diagnostics Diagnostic[]?
---@return boolean has_printed
local function print_from_status(console, diagnostics)
  local has_printed = false
  for _, diagnostic in ipairs(diagnostics or {}) do
    if diagnostic.logTail then
      local title = diagnostic.stepName or diagnostic.taskName or diagnostic.component
      console.report(("==> %s, the end as status keeps it <=="):format(columns.harmless(title)))
      for line in diagnostic.logTail:gmatch("[^\n]+") do
        console.print(line:find(FOR_THE_OPERATOR) and "" or line .. "\n")
      end
      has_printed = true
    end
  end
  return has_printed
end

---A reading begins at the steps of interest: those that have ended before count as printed.
---@param pods Object[]
---@param status DeploymentStatus
---@return LogReading
local function begin(pods, status)
  local wanted, cursors = steps_of_interest(pods, status.phase == "Failed"), {}
  for _, pod in ipairs(pods) do
    for _, each in ipairs(steps_of(pod)) do
      cursors[each.title] = { lines = 0, is_done = each.exit_code ~= nil and not wanted[each.title] }
    end
  end
  return { cursors = cursors }
end

return verb(function(rt, console)
  local ref = tables.merge(KIND, { namespace = rt.namespace, name = console.argument })
  local deployment = need(rt.kube.get(ref)) --[[@as Deployment]]
  local status, follows = deployment.status, console.options.follow and not attempts.have_ended(rt, deployment)
  if follows and phases.is_finished(phases.of(status)) then
    return POLL -- the attempt to follow is the next one
  end
  local pods = pods_of(rt, deployment)
  local reading = rt.memo.get("logs") or begin(pods, status)
  rt.memo.set("logs", reading, 86400)
  for _, pod in ipairs(pods) do
    for _, each in ipairs(steps_of(pod)) do
      reading.cursors[each.title] = reading.cursors[each.title] or { lines = 0 }
      if each.has_started and not reading.cursors[each.title].is_done then
        print_news(rt, console, reading, each)
      end
      if each.exit_code ~= 0 then
        break
      end
    end
  end
  if follows then
    if not pods[1] and status.message and status.message ~= reading.last_message then
      console.report(columns.harmless(status.message))
    end
    reading.last_message = status.message
    return POLL
  elseif not (reading.last_title or print_from_status(console, status.diagnostics)) then
    local message = "%s has no log to show. It is %s: %s"
    step.fail(
      failures.config(
        columns.harmless(
          message:format(ref.name, phases.of(status), status.message or "the operator has yet to see it.")
        )
      )
    )
  end
  return true
end)
