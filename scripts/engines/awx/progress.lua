-- Polls a job, and says what its status means for the Deployment. Its results are what it has set with `set_stats`.
local duration = require("lib.duration")
local jobs = require("engines.awx.jobs")
local results = require("engines.common.results")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local try = step.try

---@class AwxArtifacts
---@field values table<string, any>
---@field read integer how many jobs were requested
---@field is_early? boolean a job's events are still being stored
---@field is_partial? boolean
---@field fault? Failure why it is partial, if that is transient

local progress = {}

local MOST_JOBS = 100

local SHORTEST_INTERVAL, LONGEST_INTERVAL = 1, 15
local LONGEST_EVENT_WAIT, LONGEST_FAULT_WAIT = 60, 300
local ENDINGS = {
  failed = { category = "JobFailed", words = "failed" },
  error = { category = "JobFailed", words = "could not be run" },
  canceled = { category = "Cancelled", words = "was cancelled in AWX" },
}

---The time until the next poll grows with the job's age, so a short job is seen to end soon and a long one costs
---little.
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

---@param client AwxClient
---@param job AwxJob
---@return Observation
local function at_work(client, job)
  local observation = { phase = "Running", reason = "Started", message = sentence(job, "is " .. job.status) }
  if job.type ~= "workflow_job" then
    return observation
  end
  local started, total = jobs.of_nodes(client, job)
  local active = {}
  for _, node in ipairs(started) do
    local name = (node.name or jobs.title(node)) .. (node.type == "workflow_approval" and " (needs approval)" or "")
    active[#active + 1] = jobs.is_active(node) and name or nil
  end
  observation.progress = total > 0 and ("%d/%d"):format(#started - #active, total) or nil
  if active[1] then
    observation.message = sentence(job, ("is %s: %s"):format(job.status, text.head(table.concat(active, ", "), 200)))
  end
  return observation
end

---Adds the artifacts of a job, and of all the jobs of a workflow. A later job wins, as it does in AWX.
---@param client AwxClient
---@param job AwxJob
---@param found AwxArtifacts edited in place
local function gather(client, job, found)
  ---Running a workflow gives no right to see its jobs, so a read that fails only makes the results partial.
  ---@param read function
  ---@param reference table
  ---@return any
  local function if_readable(read, reference)
    local value, failure = try(read, client, reference)
    if not value then
      found.is_partial, found.fault = true, found.fault or (tables.dig(failure, "retryable") and failure or nil)
    end
    return value
  end
  -- Under `no_log`, a job's artifacts are a text and not a map.
  found.values = tables.merge(found.values, tables.is_map(client.rt, job.artifacts) and job.artifacts or nil)
  found.is_early = found.is_early or job.event_processing_finished == false
  found.is_partial = found.is_partial or job.is_abridged
  for _, node in ipairs(job.type == "workflow_job" and if_readable(jobs.of_nodes, job) or {}) do
    if found.read >= MOST_JOBS then
      found.is_partial = true
    elseif node.type == "job" or node.type == "workflow_job" then
      found.read = found.read + 1
      local whole = if_readable(jobs.get, node)
      if whole then
        gather(client, whole, found)
      end
    end
  end
end

---The outcome of a job that has ended. It is put off for a while if AWX has yet to store the job's events, or if an
---outage hides the job's results.
---@param rt Runtime
---@param attempt Attempt
---@param client AwxClient
---@param job AwxJob
---@return Observation
local function ended(rt, attempt, client, job)
  local run = tables.merge({ endedAt = rt.time.format(rt.time.now()) }, attempt.run)
  local waited, ending = duration.since(rt, run.endedAt), ENDINGS[job.status]
  ---@type AwxArtifacts
  local found = { values = {}, read = 0, is_early = job.event_processing_finished == false }
  if not ending then
    gather(client, job, found)
  end
  if found.fault and waited < LONGEST_FAULT_WAIT then
    local message, after = "Will retry to read the results: " .. found.fault.message, progress.interval(rt, attempt)
    return { phase = "Running", reason = "Retrying", message = message, run = run, after = after }
  elseif found.is_early and not attempt.stopping and waited < LONGEST_EVENT_WAIT then
    local message = sentence(job, "has ended, and its output is being stored")
    return { phase = "Running", reason = "Started", message = message, run = run, after = SHORTEST_INTERVAL }
  end

  run.outcome = job.status
  if ending then
    return {
      phase = "Failed",
      category = ending.category,
      reason = "JobFailed",
      message = sentence(job, ending.words),
      hint = ("See it at %s."):format(run.host),
      run = run,
    }
  end
  local values = next(found.values) and results.presentable(rt, attempt, jobs.output(rt, attempt), found.values)
  if found.is_partial then
    attempt:warn(
      "ResultsIncomplete",
      "Some results are left out: their jobs are too many, too large, or cannot be read."
    )
  end
  return { phase = "Succeeded", message = sentence(job, "succeeded"), results = values, run = run }
end

---@param rt Runtime
---@param attempt Attempt one whose job is known
---@return Observation
function progress.observe(rt, attempt)
  local client, ignored = jobs.reconnect(rt, attempt), attempt.run.ignored
  local job = jobs.get(client, attempt.run)
  if ignored then -- the template was changed between the check and the launch
    jobs.cancel(client, job)
    return {
      phase = "Failed",
      category = "ConfigError",
      reason = "ValuesIgnored",
      message = sentence(job, ("started without %s, so it was told to stop"):format(ignored)),
      hint = "Check what it changed, and what its template prompts for.",
    }
  elseif not jobs.is_active(job) then
    return ended(rt, attempt, client, job)
  end
  return tables.merge(at_work(client, job), { after = progress.interval(rt, attempt) })
end

return progress
