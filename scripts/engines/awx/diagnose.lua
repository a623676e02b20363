-- Why a job failed, or where it had got to: the end of its output, or that of each node that a workflow stopped at.
local jobs = require("engines.awx.jobs")
local statuses = require("services.awx.statuses")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local fail, need, try = step.fail, step.need, step.try

---@class AwxInquiry
---@field rt Runtime
---@field client AwxClient
---@field output Output
---@field diagnostics Diagnostic[]
---@field is_stopping boolean
---@field is_final boolean a transient failure is reported, and no longer waited out
local Inquiry = {}
Inquiry.__index = Inquiry

local MOST_DIAGNOSTICS, DEEPEST = 3, 4
local LARGEST_OUTPUT_MIB = 16
local LONGEST_WAIT = 60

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
---@return string log
function Inquiry:download(job, format)
  local options = { query = { format = format }, accept = "*/*", size_limit = LARGEST_OUTPUT_MIB * 1024 * 1024 }
  local response, failure = self.client:send("GET", jobs.path(job) .. "stdout/", options)
  if failure and failure.kind == "TooLarge" then
    failure.message = ("it is larger than %d MiB"):format(LARGEST_OUTPUT_MIB)
  end
  response = need(response, failure)
  if not (response.headers["content-type"] or ""):find("^text/plain") then
    fail({ kind = "BadReply", retryable = true, message = "the reply is not a job's output" })
  end
  return response.body
end

---@param job AwxJob
---@return string?
function Inquiry:log_tail(job)
  local log = self:download(job, "txt")
  if #log < 500 and log:find("too large to display", 1, true) then
    log = self:download(job, "txt_download")
  end
  return self.output:tail(log)
end

---@param job AwxJob
---@return string?
function Inquiry:explanation(job)
  local said = text.given(job.job_explanation) or text.given(job.result_traceback)
  return said and text.tail(text.trim(assert(self.output:clean(said:sub(-65536)))), 600)
end

---@param job AwxJob one that has output, or an approval
---@param fault? Failure why only its summary is known
function Inquiry:describe(job, fault)
  local log
  if not fault and job.type ~= "workflow_approval" and job.type ~= "workflow_job" then
    log, fault = try(self.log_tail, self, job)
  end
  if fault and fault.retryable and not self.is_final then
    fail(fault)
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
    remediationHint = ("See %s at %s."):format(jobs.title(job), self.client.server.base),
  })
end

---The other jobs whose failure made this one fail: a workflow's nodes, or a sync that had to come first.
---@param job AwxJob
---@return AwxJob[]
function Inquiry:causes(job)
  if job.type ~= "workflow_job" then
    -- If a project or inventory sync failed before the job could start, the job's explanation names that sync.
    local said = (text.given(job.job_explanation) or ""):match("^Previous Task Failed: (.*)$")
    local earlier = said and self.rt.json.decode(said)
    local id = math.tointeger(tonumber(tables.dig(earlier, "job_id") or ""))
    local reference = jobs.reference({ type = tables.dig(earlier, "job_type"), id = id })
    return { reference and tables.merge(reference, { status = "failed", node = job.node }) }
  end
  local started, causes = jobs.of_nodes(self.client, job), {}
  for index = #started, 1, -1 do -- the latest first, since an earlier failure may have been handled
    local node = started[index]
    local is_cause = statuses.FAILED[node.status] or (self.is_stopping and jobs.is_active(node))
    causes[#causes + 1] = is_cause and node or nil
  end
  return causes
end

---Describes a job, or else the jobs that caused its failure.
---@param summary AwxJob
---@param depth integer
function Inquiry:examine(summary, depth)
  local whole, fault = try(jobs.get, self.client, summary)
  local job, causes = tables.merge(summary, whole), nil
  if whole and depth < DEEPEST then
    causes, fault = try(self.causes, self, job)
  end
  if not (causes and causes[1]) then
    self:describe(job, fault)
  end
  for _, cause in ipairs(causes or {}) do
    if #self.diagnostics < MOST_DIAGNOSTICS then
      self:examine(cause, depth + 1)
    end
  end
end

---@param rt Runtime
---@param attempt Attempt
---@param is_final boolean
---@return Observation
local function inquire(rt, attempt, is_final)
  local output, client = jobs.output(rt, attempt), jobs.reconnect(rt, attempt)
  local job, diagnostics = jobs.get(client, attempt.run), {}
  local inquiry = setmetatable({
    rt = rt,
    client = client,
    output = output,
    diagnostics = diagnostics,
    is_stopping = attempt.stopping ~= nil,
    is_final = is_final,
  }, Inquiry)
  inquiry:examine(job, 1)
  if attempt.stopping or job.status == "canceled" then
    return { diagnostics = diagnostics }
  end
  local first = diagnostics[1]
  local node = first.stepName and ('AWX %s failed at "%s". '):format(jobs.title(job), first.stepName) or ""
  return { diagnostics = diagnostics, message = node .. first.message }
end

---If the job's output cannot be read, this fails so that it is tried again. After a minute, or when the attempt is
---being stopped, the diagnosis goes without the output.
---@param rt Runtime
---@param attempt Attempt
---@return Observation?
return function(rt, attempt)
  if not attempt.run.id or attempt.run.ignored then
    return nil
  elseif not attempt.stopping then
    local diagnosis, failure = rt.backoff.retry("awx diagnosis " .. attempt.run.ticket, function()
      return try(inquire, rt, attempt, false)
    end, { limit = LONGEST_WAIT })
    if not (failure and (failure.exhausted or failure.kind == "RunLost")) then
      return need(diagnosis, failure)
    end
  end
  return (try(inquire, rt, attempt, true))
end
