-- What the state of a job means for its Deployment.
local artifacts = require("engines.awx.artifacts")
local duration = require("lib.duration")
local failures = require("lib.failures")
local jobs = require("engines.awx.jobs")
local tables = require("lib.tables")
local text = require("lib.text")

local progress = {}

local SHORTEST_INTERVAL, LONGEST_INTERVAL = 1, 15
local LONGEST_EVENT_WAIT, LONGEST_FAULT_WAIT = 60, 300
local ENDINGS = {
  failed = { category = "JobFailed", words = "failed" },
  error = { category = "JobFailed", words = "could not be run" },
  canceled = { category = "Cancelled", words = "was cancelled in AWX" },
}

---AWX tells nobody of a change. A short job is seen to end soon, and a long one costs few requests.
---@param rt Runtime
---@param attempt Attempt
---@return number seconds
function progress.interval(rt, attempt)
  local age = duration.since(rt, attempt.run.preparedAt)
  return math.min(math.max(age / 10, SHORTEST_INTERVAL), LONGEST_INTERVAL)
end

---@param run table
---@param words string
---@return string
local function sentence(run, words)
  return ("AWX %s %s."):format(jobs.title(run), words)
end

---@param run AwxRun
---@return Observation
function progress.launched(run)
  return {
    phase = "Running",
    reason = "Started",
    message = sentence(run, "is pending"),
    run = tables.merge(run, { name = ("%s/%d"):format(run.type, run.id) }),
    after = 0,
  }
end

---@param run AwxRun
---@param verdict Failure
---@return Observation
function progress.abandoned(run, verdict)
  return {
    phase = "Failed",
    category = verdict.category,
    reason = verdict.kind,
    message = verdict.message,
    hint = verdict.hint or failures.MEND_AND_RERUN,
    run = tables.merge(run, { outcome = verdict.kind == "NotLaunched" and "not launched" or nil }),
  }
end

---@param client AwxClient
---@param job AwxJob
---@return Observation? observation
---@return Failure? failure
local function at_work(client, job)
  local observation = { phase = "Running", reason = "Started", message = sentence(job, "is " .. job.status) }
  if job.type ~= "workflow_job" then
    return observation
  end
  local parts, failure, total = jobs.parts(client, job)
  if not parts then
    return nil, failure
  end
  local active = {}
  for _, part in ipairs(parts) do
    local name = (part.name or jobs.title(part)) .. (part.type == "workflow_approval" and " (needs approval)" or "")
    active[#active + 1] = jobs.is_active(part) and name or nil
  end
  observation.progress = total > 0 and ("%d/%d"):format(#parts - #active, total) or nil
  if active[1] then
    observation.message = sentence(job, ("is %s: %s"):format(job.status, text.head(table.concat(active, ", "), 200)))
  end
  return observation
end

---@param rt Runtime
---@param attempt Attempt
---@param client AwxClient
---@param job AwxJob
---@return Observation? observation
---@return Failure? failure
local function ended(rt, attempt, client, job)
  local run = tables.merge({ endedAt = rt.time.format(rt.time.now()) }, attempt.run)
  local waited, ending = duration.since(rt, run.endedAt), ENDINGS[job.status]
  local may_wait = not attempt.stopping and waited < LONGEST_EVENT_WAIT
  local found = not ending and artifacts.gather(client, job) or nil
  if found and found.fault and waited < LONGEST_FAULT_WAIT then
    local message = "Will retry to read the results: " .. found.fault.message
    local after = progress.interval(rt, attempt)
    return { phase = "Running", reason = "Retrying", message = message, run = run, after = after }
  elseif may_wait and (job.event_processing_finished == false or tables.dig(found, "is_early")) then
    local message = sentence(job, "has ended, and its output is being stored")
    return { phase = "Running", reason = "Started", message = message, run = run, after = SHORTEST_INTERVAL }
  end
  run.outcome = job.status
  if ending then
    local message, hint = sentence(job, ending.words), ("See it at %s."):format(run.host)
    return {
      phase = "Failed",
      category = ending.category,
      reason = "JobFailed",
      message = message,
      hint = hint,
      run = run,
    }
  end
  local results, unreadable = artifacts.as_results(rt, attempt, assert(found))
  local observation = { phase = "Succeeded", message = sentence(job, "succeeded"), results = results, run = run }
  return not unreadable and observation or nil, unreadable
end

---The template was changed between the check and the launch.
---@param client AwxClient
---@param job AwxJob
---@param ignored string
---@return Observation? observation
---@return Failure? failure
local function recall(client, job, ignored)
  local cancelled, failure = jobs.cancel(client, job)
  return cancelled and {
    phase = "Failed",
    category = "ConfigError",
    reason = "ValuesIgnored",
    message = sentence(job, ("started without %s, so it was told to stop"):format(ignored)),
    hint = "Check what it changed, and what its template prompts for.",
  },
    failure
end

---@param rt Runtime
---@param attempt Attempt one whose job is known
---@return Observation? observation
---@return Failure? failure
function progress.observe(rt, attempt)
  local run = attempt.run --[[@as AwxRun]]
  local client, job, failure = jobs.open(rt, attempt, run)
  if failure and failure.kind == "RunLost" then
    return progress.abandoned(run, failure)
  elseif not (client and job) then
    return nil, failure
  elseif run.ignored then
    return recall(client, job, run.ignored)
  elseif not jobs.is_active(job) then
    return ended(rt, attempt, client, job)
  end
  local observation, unlisted = at_work(client, job)
  return observation and tables.merge(observation, { after = progress.interval(rt, attempt) }), unlisted
end

return progress
