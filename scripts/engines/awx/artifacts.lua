-- What a job has set with `set_stats`, or all the jobs of a workflow.
local jobs = require("engines.awx.jobs")
local results = require("engines.common.results")
local tables = require("lib.tables")

---@class AwxArtifacts
---@field values table<string, any>
---@field read integer how many jobs were asked for
---@field is_early? boolean a job's events are still being stored
---@field is_partial? boolean
---@field fault? Failure why it is partial, if that may pass

local artifacts = {}

local MOST_JOBS = 100

---@param found AwxArtifacts
---@param failure Failure?
local function miss(found, failure)
  if failure then
    found.is_partial, found.fault = true, found.fault or (failure.retryable and failure or nil)
  end
end

---@param client AwxClient
---@param job AwxJob
---@param found AwxArtifacts edited in place; a later job wins, as it does in AWX
local function add(client, job, found)
  local own = job.artifacts -- text, if no_log hides them
  for name, value in pairs(tables.is_map(client.rt, own) and own or {}) do
    found.values[name] = value
  end
  found.is_early = found.is_early or job.event_processing_finished == false
  found.is_partial = found.is_partial or job.is_abridged
  if job.type ~= "workflow_job" then
    return
  end
  local parts, failure = jobs.parts(client, job)
  miss(found, failure)
  for _, part in ipairs(parts or {}) do
    if found.read >= MOST_JOBS then
      found.is_partial = true
    elseif part.type == "job" or part.type == "workflow_job" then
      found.read = found.read + 1
      local whole, unread = jobs.get(client, part)
      miss(found, unread) -- running a workflow gives no right to see its jobs
      if whole then
        add(client, whole, found)
      end
    end
  end
end

---@param client AwxClient
---@param job AwxJob
---@return AwxArtifacts
function artifacts.gather(client, job)
  local found = { values = {}, read = 0 }
  add(client, job, found)
  return found
end

---@param rt Runtime
---@param attempt Attempt
---@param found AwxArtifacts
---@return table<string, any>? results
---@return Failure? failure
function artifacts.as_results(rt, attempt, found)
  local output, failure = jobs.output(rt, attempt)
  if output and found.is_partial then
    local message = "Some results are left out: their jobs are too many, too large, or cannot be read."
    attempt:warn("ResultsIncomplete", message)
  end
  if not (output and next(found.values)) then
    return nil, failure
  end
  return results.presentable(rt, attempt, output, found.values)
end

return artifacts
