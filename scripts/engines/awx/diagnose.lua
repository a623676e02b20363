-- Why a job failed, or where it had got to: the end of its output, or that of each node that a workflow stopped at.
local jobs = require("engines.awx.jobs")
local statuses = require("services.awx.statuses")
local tables = require("lib.tables")
local text = require("lib.text")

---@class AwxInquiry
---@field rt Runtime
---@field client AwxClient
---@field output Output
---@field diagnostics Diagnostic[]
---@field is_stopping boolean
---@field is_final boolean a passing fault is noted, and no longer waited out
local Inquiry = {}
Inquiry.__index = Inquiry

local MOST_DIAGNOSTICS, DEEPEST = 3, 4
local LARGEST_OUTPUT_MIB = 16
local PATIENCE = 60

---@param log string
---@return string? task the last that failed, and was not ignored
local function failed_task(log)
  local current, failed, before
  for line in log:gmatch("[^\r\n]+") do
    local name = line:match("^TASK %[(.*)%]") or line:match("^RUNNING HANDLER %[(.*)%]")
    if name then
      current, before = name, failed
    elseif line:find("^fatal: ") or line:find("^failed: ") then
      failed = current
    elseif line == "...ignoring" then
      failed = before
    end
  end
  return failed
end

---@param job AwxJob
---@param format string
---@return string? log
---@return Failure? failure
function Inquiry:download(job, format)
  local options = { query = { format = format }, accept = "*/*", size_limit = LARGEST_OUTPUT_MIB * 1024 * 1024 }
  local response, failure = self.client:send("GET", jobs.path(job) .. "stdout/", options)
  if response and not (response.headers["content-type"] or ""):find("^text/plain") then
    return nil, { kind = "BadReply", retryable = true, message = "the reply is not a job's output" }
  elseif failure and failure.kind == "TooLarge" then
    failure.message = ("it is larger than %d MiB"):format(LARGEST_OUTPUT_MIB)
  end
  return response and response.body, failure
end

---@param job AwxJob
---@return string? tail
---@return Failure? failure
function Inquiry:log_tail(job)
  local log, failure = self:download(job, "txt")
  if log and #log < 500 and log:find("too large to display", 1, true) then
    log, failure = self:download(job, "txt_download")
  end
  return self.output:tail(log), failure
end

---@param job AwxJob
---@return string?
function Inquiry:explanation(job)
  local said = text.given(job.job_explanation) or text.given(job.result_traceback)
  return said and text.tail(text.trim(assert(self.output:clean(said:sub(-65536)))), 600)
end

---@param job AwxJob one that has output, or an approval
---@param fault? Failure why only its summary is known
---@return Failure?
function Inquiry:describe(job, fault)
  local log
  if not fault and job.type ~= "workflow_approval" and job.type ~= "workflow_job" then
    log, fault = self:log_tail(job)
  end
  if fault and fault.retryable and not self.is_final then
    return fault
  end
  local task = log and failed_task(log)
  local words = { ("AWX %s: %s."):format(jobs.title(job), job.status) }
  if job.type == "workflow_approval" and job.status == "failed" then
    words[1] = job.timed_out == true and "Nobody approved it in time." or "The approval was denied."
  end
  words[#words + 1] = task and ('The task "%s" failed.'):format(text.head(task, 200))
  words[#words + 1] = self:explanation(job)
  words[#words + 1] = fault and ("Its output cannot be read: %s."):format(fault.message)
  table.insert(self.diagnostics, {
    component = "AwxJob",
    taskName = text.head(task or text.given(job.name) or jobs.title(job), 200),
    stepName = job.node and text.head(job.node, 200),
    reason = job.status:gsub("^%l", string.upper),
    message = table.concat(words, " "),
    logTail = log,
    remediationHint = ("See %s at %s."):format(jobs.title(job), self.client.place.base),
  })
end

---The jobs in which the cause lies, if not in this one.
---@param job AwxJob
---@return AwxJob[]? causes
---@return Failure? failure
function Inquiry:causes(job)
  if job.type ~= "workflow_job" then -- AWX names a sync that had to come first
    local said = (text.given(job.job_explanation) or ""):match("^Previous Task Failed: (.*)$")
    local earlier = said and self.rt.json.decode(said)
    local id = math.tointeger(tonumber(tables.dig(earlier, "job_id") or ""))
    local reference = jobs.reference({ type = tables.dig(earlier, "job_type"), id = id })
    return { reference and tables.merge(reference, { status = "failed", node = job.node }) }
  end
  local parts, failure = jobs.parts(self.client, job)
  local causes = {}
  for index = #(parts or {}), 1, -1 do -- an earlier failure may have been handled
    local part = assert(parts)[index]
    local is_cause = statuses.FAILED[part.status] or (self.is_stopping and jobs.is_active(part))
    causes[#causes + 1] = is_cause and part or nil
  end
  return parts and causes, failure
end

---@param summary AwxJob
---@param depth integer
---@return Failure?
function Inquiry:examine(summary, depth)
  local job, failure = jobs.get(self.client, summary)
  local causes = {} ---@type AwxJob[]?
  job = tables.merge(summary, job)
  if not failure and depth < DEEPEST then
    causes, failure = self:causes(job)
  end
  if not (causes and causes[1]) then
    return self:describe(job, failure)
  end
  for _, cause in ipairs(causes) do
    failure = failure or (#self.diagnostics < MOST_DIAGNOSTICS and self:examine(cause, depth + 1) or nil)
  end
  return failure
end

---@param rt Runtime
---@param attempt Attempt
---@param is_final boolean
---@return Observation? diagnosis
---@return Failure? failure
local function inquire(rt, attempt, is_final)
  local run = attempt.run --[[@as AwxRun]]
  local output, failure = jobs.output(rt, attempt)
  local client, job
  if output then
    client, job, failure = jobs.open(rt, attempt, run)
  end
  if not job then
    return nil, not is_final and assert(failure).kind ~= "RunLost" and failure or nil
  end
  local inquiry = setmetatable({
    rt = rt,
    client = client,
    output = output,
    diagnostics = {},
    is_stopping = attempt.stopping ~= nil,
    is_final = is_final,
  }, Inquiry)
  failure = inquiry:examine(job, 1)
  local first = inquiry.diagnostics[1]
  if failure or attempt.stopping or job.status == "canceled" then
    return { diagnostics = inquiry.diagnostics }, failure
  end
  local place = first.stepName and ('AWX %s failed at "%s". '):format(jobs.title(job), first.stepName) or ""
  return { diagnostics = inquiry.diagnostics, message = place .. first.message }
end

---An output that cannot be had delays the verdict for a while, and then no longer.
---@param rt Runtime
---@param attempt Attempt
---@return Observation? diagnosis
---@return Failure? failure
return function(rt, attempt)
  if not attempt.run.id or attempt.run.ignored then
    return nil
  elseif attempt.stopping then
    return inquire(rt, attempt, true)
  end
  local diagnosis, failure = rt.backoff.retry("awx diagnosis " .. attempt.run.ticket, function()
    local found, fault = inquire(rt, attempt, false)
    return not fault and (found or {}) or nil, fault
  end, { limit = PATIENCE })
  if failure and failure.exhausted then
    return inquire(rt, attempt, true)
  end
  return diagnosis, failure
end
