-- What a job has set with `set_stats`, or all the jobs of a workflow.
local jobs = require("engines.awx.jobs")
local results = require("engines.common.results")

---@class AwxArtifacts
---@field values table<string, any>
---@field read integer how many jobs were asked for
---@field is_early? boolean a job's events are still being stored
---@field is_partial? boolean

local artifacts = {}

local MOST_JOBS = 100

---@param client AwxClient
---@param job AwxJob
---@param found AwxArtifacts edited in place; a later job wins, as it does in AWX
---@return Failure? failure one that may pass
local function add(client, job, found)
  local own = job.artifacts -- text, if no_log hides them
  for name, value in pairs(type(own) == "table" and not client.rt.json.is_array(own) and own or {}) do
    found.values[name] = value
  end
  found.is_early = found.is_early or job.event_processing_finished == false
  found.is_partial = found.is_partial or job.is_abridged
  if job.type ~= "workflow_job" then
    return nil
  end
  local parts, failure = jobs.parts(client, job)
  for _, part in ipairs(parts or {}) do
    if found.read >= MOST_JOBS then
      found.is_partial = true
    elseif part.type == "job" or part.type == "workflow_job" then
      found.read = found.read + 1
      local whole, unread = jobs.get(client, part)
      unread = unread or add(client, assert(whole), found)
      if unread and unread.retryable then
        return unread
      end
      failure = failure or unread -- running a workflow gives no right to see its jobs
    end
  end
  found.is_partial = found.is_partial or failure ~= nil
  return failure and failure.retryable and failure or nil
end

---@param client AwxClient
---@param job AwxJob
---@return AwxArtifacts? found
---@return Failure? failure
function artifacts.gather(client, job)
  local found = { values = {}, read = 0 }
  local failure = add(client, job, found)
  return not failure and found or nil, failure
end

---@param rt Runtime
---@param attempt Attempt
---@param found AwxArtifacts
---@return table<string, any>? results
---@return Failure? failure
function artifacts.as_results(rt, attempt, found)
  local output, failure = jobs.output(rt, attempt)
  if output and found.is_partial then
    local message = "Some results are left out: their jobs are too many, too large, or hidden from the Secret's user."
    rt.kube.event(attempt.deployment, { reason = "ResultsIncomplete", message = message, warning = true })
  end
  return output and next(found.values) and results.presentable(rt, attempt, output, found.values), failure
end

return artifacts
