-- A playbook's current play and task, and its counts. The pod has no right to report them, so files/deployer_report.py
-- writes them down, and masked.py keeps a line with them near the end of the log, which is polled. No output of a task
-- can pass for that line. Without one, the Job's own progress is shown, which counts containers.
local duration = require("lib.duration")
local job_progress = require("engines.common.job_progress")
local pod = require("engines.ansible.pod")
local tables = require("lib.tables")
local text = require("lib.text")

---@class PlaybookReport
---@field tasks integer how many have started
---@field ok integer
---@field changed integer
---@field failed integer
---@field play string
---@field task string
---@field skipped? integer at the end, how many plays matched no host
---@field skippedPlays? string[] the first few of them

local progress = {}

local MARK = "\nDEPLOYER_PROGRESS "
local LINES = 12 -- masked.py lets 8 follow its line, and then the results
local LONGEST_REPORT, LONGEST_NAME = 4096, 80
local SOONEST, LATEST = 3, 30 -- seconds between two reads of one log
local READS_PER_SECOND = 10 -- of all logs together
local QUEUE = "ansible.progress queue"

---@param value any
---@return boolean
local function is_count(value)
  return math.type(value) == "integer" and value >= 0 and value < 1e9
end

---The pod is the tenant's, so a line of any other shape is ignored.
---@param rt Runtime
---@param log string?
---@return PlaybookReport?
local function last_report(rt, log)
  local line
  for each in ("\n" .. (log or "")):gmatch(MARK .. "([^\n]*)") do
    line = each
  end
  local report = line and #line <= LONGEST_REPORT and rt.json.decode(line)
  local is_valid = tables.is_map(rt, report) and type(report.play) == "string" and type(report.task) == "string"
  for _, field in ipairs({ "tasks", "ok", "changed", "failed" }) do
    is_valid = is_valid and is_count(report[field])
  end
  return is_valid and report or nil
end

---@param rt Runtime
---@param attempt Attempt
---@param name string the pod's
---@return string? log
local function read_log(rt, attempt, name)
  return (rt.kube.logs({ namespace = attempt.namespace, name = name, container = pod.RUNNER, lines = LINES }))
end

---@param name any
---@return string
local function quoted(name)
  local one_line = tostring(name):gsub("\194[\128-\159]", " "):gsub("[%c ]+", " ")
  return ('"%s"'):format(text.head(text.trim(one_line), LONGEST_NAME))
end

---Ansible finds some tasks only as it runs, so there is no total.
---@param report PlaybookReport
---@return string
local function task_count(report)
  return report.tasks == 1 and "1 task" or ("%d tasks"):format(report.tasks)
end

---Books the next read of a log. The more playbooks run, the longer each waits for its turn.
---@param rt Runtime
---@param wait number the fewest seconds from now
---@return number time
local function next_turn(rt, wait)
  local now = rt.time.now()
  local turn = math.max(rt.memo.get(QUEUE) or now, now) + 1 / READS_PER_SECOND
  rt.memo.set(QUEUE, turn, turn - now + 1)
  return math.max(turn, now + wait)
end

---Reads the log when that is due, which is less often the longer nothing changes.
---@param rt Runtime
---@param attempt Attempt
---@param name string the pod's
---@return PlaybookReport? report
---@return number after
local function poll(rt, attempt, name)
  local key = "ansible.progress " .. attempt.run.uid
  local last = rt.memo.get(key) or { due = 0 }
  if last.due <= rt.time.now() then
    local log, changed_at = read_log(rt, attempt, name), attempt.deployment.status.progressedAt
    local report = log and (last_report(rt, log) or last.report) -- a burst of output can hide the line for a moment
    local quiet_for = changed_at and tables.equal(report, last.report) and duration.since(rt, changed_at) or 0
    last = { report = report, due = next_turn(rt, log and math.min(SOONEST + quiet_for / 10, LATEST) or LATEST) }
    rt.memo.set(key, last, last.due - rt.time.now() + LATEST)
  end
  return last.report, math.max(last.due - rt.time.now(), 0.1)
end

---@param rt Runtime
---@param attempt Attempt
---@param observation Observation of the Job
---@return Observation? more
function progress.of_run(rt, attempt, observation)
  local name = attempt.run and tables.dig(observation, "run", "pod")
  local found = name and rt.kube.cached({ apiVersion = "v1", kind = "Pod", namespace = attempt.namespace, name = name })
  local runner = tables.find(tables.dig(found, "status", "containerStatuses"), "name", pod.RUNNER)
  local has_started = tables.dig(runner, "state", "running") or tables.dig(runner, "state", "terminated")
  if not has_started or tables.dig(found, "metadata", "deletionTimestamp") or attempt.stopping then
    return nil
  end
  local report, after = poll(rt, attempt, name)
  if not report then
    return { after = after }
  end
  local place = ("play %s, task %s"):format(quoted(report.play), quoted(report.task))
  local counts = ("ok=%d changed=%d failed=%d"):format(report.ok, report.changed, report.failed)
  local message = ("Job %s is running: %s (%s)."):format(attempt.run.name, place, counts)
  return { message = message, progress = task_count(report), after = after }
end

---@param attempt Attempt
---@param report PlaybookReport
local function warn_of_skipped_plays(attempt, report)
  local named = report.skippedPlays
  if not (is_count(report.skipped) and type(named) == "table" and named[1]) then
    return
  end
  local more = report.skipped > #named and (" and %d more"):format(report.skipped - #named) or ""
  local advice = text.given(tables.dig(attempt.spec, "ansible", "inventory"))
      and "Compare `hosts` with the groups in spec.ansible.inventory."
    or "spec.ansible.inventory is not set."
  local message = "These plays matched no host, and did not run: %s%s. %s"
  attempt:warn("PlaysSkipped", message:format(text.listing(named, 3, quoted), more, advice))
end

---The final count. The last one that was polled may be short of it, so without a log the containers are counted.
---@param rt Runtime
---@param attempt Attempt
---@return Observation more
function progress.of_success(rt, attempt)
  local run = { metadata = { namespace = attempt.namespace, uid = attempt.run.uid } }
  local name = attempt.run.pod or tables.dig(job_progress.list_pods(rt, run), 1, "metadata", "name")
  local report = name and last_report(rt, read_log(rt, attempt, name))
  if report then
    warn_of_skipped_plays(attempt, report)
    return { progress = task_count(report) }
  end
  return { progress = (attempt.deployment.status.progress or ""):find("task") and "2/2" or nil }
end

---Takes the lines of progress out of a failed run's log.
---@param rt Runtime
---@param diagnostic Diagnostic edited in place
---@return string? progress the final count
function progress.take_from(rt, diagnostic)
  local report = last_report(rt, diagnostic.logTail)
  diagnostic.logTail = diagnostic.logTail and ("\n" .. diagnostic.logTail):gsub(MARK .. "[^\n]*", ""):sub(2)
  return report and task_count(report)
end

return progress
