-- Reads and cancels AWX's jobs, of every type.
local Output = require("engines.common.output")
local awx = require("services.awx")
local failures = require("lib.failures")
local replies = require("services.awx.replies")
local statuses = require("services.awx.statuses")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local fail, need = step.fail, step.need

---@class AwxJob
---@field id integer
---@field type string
---@field status string
---@field name? string
---@field node? string its node's identifier, if it is part of a workflow
---@field [string] any

local jobs = {}

local TYPES = tables.set("job workflow_job workflow_approval project_update inventory_update system_job")

---The Secret is read as the account that does the work, so that a Deployment gains no right through the operator.
---@param rt Runtime
---@param attempt Attempt
---@param account string
---@param secret string
---@return AwxClient
function jobs.connect(rt, attempt, account, secret)
  local client, failure = awx.connect(rt, rt.kube.as(attempt.namespace, account), attempt.namespace, secret)
  if failure and (failure.kind == "NotFound" or failure.kind == "Forbidden") then
    local hint = ("The Secret must exist, and service account %s needs the right to get it."):format(account)
    fail(failures.config("spec.awx.secret: " .. failure.message, hint))
  end
  return need(client, failure)
end

---Connects to the AWX that has the attempt's run. In any other, the same id would be somebody else's job.
---@param rt Runtime
---@param attempt Attempt
---@return AwxClient
function jobs.reconnect(rt, attempt)
  local run = attempt.run --[[@as AwxRun]]
  local client = jobs.connect(rt, attempt, run.account, run.secret)
  if client.server.base ~= run.host then
    fail(failures.config(("Secret %s no longer names %s, where the job is"):format(run.secret, run.host)))
  end
  return client
end

---@param rt Runtime
---@param attempt Attempt
---@return Output
function jobs.output(rt, attempt)
  return Output.new(rt, attempt.namespace, attempt.run.account, attempt.run.secrets or {})
end

---@param message string
---@param hint string
---@return Failure
function jobs.lost(message, hint)
  return { kind = "RunLost", category = "RunLost", retryable = false, message = message, hint = hint }
end

---@param job any
---@return { type: string, id: integer }?
function jobs.reference(job)
  local job_type, id = tables.dig(job, "type"), tables.dig(job, "id")
  return TYPES[job_type] and math.type(id) == "integer" and { type = job_type, id = id } or nil
end

---An AWX that is restored or installed anew gives the same ids to other jobs. So a job is identified by its id and its
---creation time.
---@param job any
---@return { type: string, id: integer, created: string? }?
function jobs.identity(job)
  local reference = jobs.reference(job)
  return reference and tables.merge(reference, { created = text.given(job.created) })
end

---@param job table
---@return string
function jobs.path(job)
  return ("%ss/%d/"):format(job.type, job.id)
end

---@param job table
---@return string
function jobs.title(job)
  return ("%s %d"):format(job.type:gsub("_", " "), job.id)
end

---@param job AwxJob
---@return boolean
function jobs.is_active(job)
  return statuses.ACTIVE[job.status] == true
end

---@param job any
---@return boolean
local function is_job(job)
  return jobs.reference(job) ~= nil and (statuses.ACTIVE[job.status] or statuses.FINAL[job.status]) == true
end

---The status of a job whose artifacts make every reply about it too large to read. The job is listed once for each
---final status, with that status as a filter. The one reply that is too large shows which status matched.
---@param client AwxClient
---@param reference table
---@return AwxJob
local function status_only(client, reference)
  local job = { type = reference.type, id = reference.id, status = "running", is_abridged = true }
  for _, status in ipairs(tables.sorted_keys(statuses.FINAL)) do
    local options = { query = { id = job.id, status = status }, size_limit = 4096 }
    local page, failure = client:call("GET", "unified_jobs/", options)
    if tables.dig(failure, "kind") == "TooLarge" or tables.dig(need(page, failure), "results", 1) then
      return tables.merge(job, { status = status })
    end
  end
  return job
end

---@param client AwxClient
---@param reference table
---@return AwxJob
function jobs.get(client, reference)
  local response, failure = client:send("GET", jobs.path(reference))
  local job, undecoded = client.rt.json.decode(response and response.body or "")
  local is_another = reference.created and is_job(job) and job.created ~= reference.created
  if tables.dig(failure or undecoded, "kind") == "TooLarge" then
    return status_only(client, reference)
  elseif is_another or (failure and failure.kind == "NotFound") then
    local message = ("AWX no longer has %s, and its outcome is not known."):format(jobs.title(reference))
    fail(jobs.lost(message, "Check what it changed."))
  elseif not is_job(job) then
    fail(failure or replies.foreign(client.server))
  end
  return job
end

---@param client AwxClient
---@param job AwxJob
---@return AwxJob job as it was last seen
function jobs.cancel(client, job)
  if not jobs.is_active(job) then
    return job
  end
  local _, failure = client:post(jobs.path(job) .. "cancel/")
  if failure and failure.status == 405 and failure.reply then
    -- AWX refuses to cancel a job that has just ended.
    return jobs.get(client, job)
  end
  return need(job, failure)
end

---@param client AwxClient
---@param workflow table
---@return AwxJob[] started a summary of the job of each node, in the order of their start
---@return integer total the nodes that have run or still may
function jobs.of_nodes(client, workflow)
  local nodes = need(client:list(jobs.path(workflow) .. "workflow_nodes/", nil, function(node)
    local job = tables.dig(node, "summary_fields", "job")
    return {
      job = is_job(job) and tables.merge(jobs.reference(job), {
        status = job.status,
        name = text.given(job.name),
        node = text.given(node.identifier),
      }),
      is_skipped = node.do_not_run == true,
    }
  end))
  local started, total = {}, 0
  for _, node in ipairs(nodes) do
    started[#started + 1], total = node.job or nil, total + (node.is_skipped and 0 or 1)
  end
  table.sort(started, function(a, b)
    return a.id < b.id
  end)
  return started, total
end

---The template's jobs that were launched through the API after the run was prepared. Slices and relaunches are left
---out, since they would carry the marker too.
---@param client AwxClient
---@param run AwxRun
---@return { type: string, id: integer, created: string?, has_marker: boolean }[]? jobs
---@return Failure? failure
function jobs.launched_since(client, run)
  local query = { unified_job_template = run.template, id__gt = run.newerThan, launch_type = "manual", order_by = "id" }
  return client:list("unified_jobs/", query, function(job)
    local carriers = ("%s %s"):format(job.extra_vars, job.skip_tags)
    return {
      type = job.type == "workflow_job" and job.type or "job",
      id = job.id,
      created = job.created,
      has_marker = carriers:find(run.ticket, 1, true) ~= nil,
    }
  end)
end

return jobs
