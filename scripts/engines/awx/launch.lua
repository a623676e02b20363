-- Launches a job at most once. AWX has no idempotency key, so a second request would start a second job.
--
-- `prepare` keeps the request in this process's memory, as a ticket with an unguessable name, and the controller writes
-- that name into status. Only a ticket that status names is sent, and sending uses it up. So after a stale read, a
-- restart or a change of leader there is nothing to send, and `identify` can only search AWX for the job.
local Template = require("engines.awx.template")
local duration = require("lib.duration")
local failures = require("lib.failures")
local jobs = require("engines.awx.jobs")
local snapshots = require("services.snapshots")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local variables = require("engines.awx.variables")

local check, fail, need, try = step.check, step.fail, step.need, step.try

---@class AwxRun: RunHandle
---@field host string
---@field secret string
---@field account string
---@field secrets? SecretSource[] what is kept out of results and output
---@field template integer
---@field ticket string
---@field marked boolean the job carries the ticket's name
---@field preparedAt string
---@field newerThan integer the id of the template's last job before it
---@field type? string job, or workflow_job
---@field id? integer
---@field created? string when AWX made the job, in its own words
---@field ignored? string what AWX has left out of the launch
---@field endedAt? string when it was first seen to have ended
---@field outcome? string the job's final status, or "not launched"

---What this process knows of a launch that status does not. It outlives a reload of the policy, but not the process.
---@class AwxTicket
---@field request? { path: string, body: table, secrets: (Secret|string)[] } until it is sent
---@field job? table the fields of the run that AWX's answer gave
---@field failure? Failure of the last try

local launch = {}

local TICKET_KEY, TICKET_SECONDS = "awx ticket ", 600

local SEND_WITHIN = 60
local FOUND_WITHIN = 120 -- by then, a request that left at the last moment has long timed out
-- These come from a proxy, which may have passed the request on to AWX all the same.
local UNCERTAIN_REFUSALS = { [408] = true, [499] = true }

---@param rt Runtime
---@param run AwxRun
---@return AwxTicket ticket empty if this process has none for the run
local function ticket_of(rt, run)
  return rt.json.decode(rt.secret.reveal(rt.secret.kept(TICKET_KEY .. run.ticket) or "{}")) or {}
end

---Stores the ticket. Its earlier content is gone even if this fails.
---@param rt Runtime
---@param run AwxRun
---@param ticket AwxTicket
---@return any kept
---@return Failure? failure
local function keep_ticket(rt, run, ticket)
  local failure = ticket.failure and tables.merge(ticket.failure) --[[@as AwxFailure?]]
  if failure then
    -- The reply is dropped, since it may take megabytes.
    failure.reply = nil
  end
  local encoded = rt.json.encode({ request = ticket.request, job = ticket.job, failure = failure })
  return rt.secret.keep(TICKET_KEY .. run.ticket, encoded, TICKET_SECONDS)
end

---@param failure Failure
---@return Failure
local function categorized(failure)
  if failure.category or failure.kind == "InProgress" then
    return failure
  elseif failure.kind == "NoSuchObject" or failure.kind == "Ambiguous" then
    local hint = "Check the name and spec.awx.organization, and what the Secret's user may see."
    -- A Tower resource that was applied along with the Deployment may be about to create the template.
    local may_come = failure.kind == "NoSuchObject"
    return tables.merge(failure, { category = "ConfigError", hint = hint, retryable = may_come })
  elseif failure.status == 401 or failure.status == 403 then
    local hint = "Check the credentials in the Secret, and that their user may execute the template."
    return tables.merge({ category = "CredentialError", hint = hint }, failure)
  end
  return tables.merge({ category = failure.retryable and "Unknown" or "ConfigError" }, failure)
end

---@param rt Runtime
---@param attempt Attempt
---@param extra_vars AwxVariables
---@return Observation
local function issue_ticket(rt, attempt, extra_vars)
  local wanted = assert(attempt.spec.awx)
  local client = jobs.connect(rt, attempt, attempt:account(), wanted.secret)
  local template = Template.find(rt, client, wanted)
  local body = template:body(wanted, extra_vars)
  -- The name is random, so that no other reconcile or process can prepare a ticket with the name that status has.
  local name = rt.hash.nonce():sub(1, 24)
  ---@type AwxRun
  local run = {
    host = client.server.base,
    secret = wanted.secret,
    account = attempt:account(),
    secrets = attempt.secret_keys[1] and attempt.secret_keys,
    template = template.id,
    ticket = name,
    marked = template:mark(body, name),
    preparedAt = rt.time.format(rt.time.now()),
    newerThan = template:last_job(),
  }
  local request = { path = template.path .. "launch/", body = body, secrets = attempt.secret_values }
  need(keep_ticket(rt, run, { request = request }))
  return { phase = "Running", reason = "Launching", message = ("Launching %s."):format(template.title), run = run }
end

---Checks all that can be checked, and changes nothing in AWX.
---@param rt Runtime
---@param attempt Attempt
---@return Observation
function launch.prepare(rt, attempt)
  local extra_vars = variables.collect(rt, attempt)
  if attempt.secret_keys[1] then
    -- The snapshots are taken now, so that they have the values that were just read.
    check(snapshots.take(rt, attempt.namespace, attempt:account(), attempt.secret_keys))
  end
  local observation, failure = try(issue_ticket, rt, attempt, extra_vars)
  return need(observation, failure and categorized(failure))
end

---@param reply table
---@param run AwxRun
---@return string? names of the fields and variables, whose values may be secret
local function ignored_in(reply, run)
  local names = {}
  for field, value in pairs(type(reply.ignored_fields) == "table" and reply.ignored_fields or {}) do
    for name, member in pairs(field == "extra_vars" and type(value) == "table" and value or { [field] = value }) do
      names[#names + 1] = not tostring(member):find(run.ticket, 1, true) and tostring(name) or nil
    end
  end
  table.sort(names)
  return names[1] and text.head(table.concat(names, ", "), 200)
end

---@param rt Runtime
---@param client AwxClient
---@param run AwxRun
---@param request table
---@return AwxTicket ticket as the answer leaves it
local function post(rt, client, run, request)
  local reply, failure = client:post(request.path, request.body)
  local status = failure and failure.status or 0
  local job = reply and jobs.identity(reply)
  if reply and job then
    return { job = tables.merge(job, { ignored = ignored_in(reply, run) }) }
  elseif failure and (failure.unsent or status == 429) then
    return { request = request, failure = failure }
  elseif failure and status >= 400 and status < 500 and not UNCERTAIN_REFUSALS[status] then
    -- AWX's refusal may quote the values that were sent, so the secret ones are scrubbed.
    local said = failure.reply and rt.secret.scrub(rt.json.encode(failure.reply), request.secrets)
    local message = "AWX refused the launch: " .. text.head(said or failure.message, 600)
    local refusal = tables.merge(failure, { kind = "NotLaunched", retryable = false, message = message })
    return { failure = categorized(refusal) }
  end
  return { failure = failure }
end

---Sends the run's request, if this process holds it unsent.
---@param rt Runtime
---@param attempt Attempt
function launch.send(rt, attempt)
  local run = attempt.run --[[@as AwxRun]]
  if not ticket_of(rt, run).request then
    return
  end
  local client, failure = try(jobs.reconnect, rt, attempt)
  -- The ticket is read again with no wait before it is used up, so two reconciles cannot both send it.
  local request = ticket_of(rt, run).request
  if not request or duration.since(rt, run.preparedAt) > SEND_WITHIN then
    return
  elseif not client then
    keep_ticket(rt, run, { request = request, failure = tables.merge(failure, { retryable = true }) })
    return
  end
  keep_ticket(rt, run, {})
  keep_ticket(rt, run, post(rt, client, run, request))
end

---Drops a request that has not been sent, so that it never is.
---@param rt Runtime
---@param run AwxRun
function launch.withdraw(rt, run)
  local ticket = ticket_of(rt, run)
  if ticket.request then
    local cause = ticket.failure and ticket.failure.message or "the launch was not sent in time"
    local failure = { kind = "NotLaunched", category = "Unknown", message = "No job was launched: " .. cause }
    keep_ticket(rt, run, { failure = failure })
  end
end

---@param rt Runtime
---@param run AwxRun
---@param others string[] the titles of jobs, any or none of which may be the run's
---@return Failure
local function lost(rt, run, others)
  local seen = others[1] and ("It may be %s."):format(text.head(table.concat(others, " or "), 200))
    or "AWX shows no job for it."
  local hint = "See in AWX whether it ran, before: kubectl deployer rerun NAME."
  if not run.marked then
    hint = hint .. " A template that prompts for variables lets the operator find its job."
  end
  local cause = tables.dig(ticket_of(rt, run), "failure", "message")
  local message = "The answer to the launch was lost%s, and it is not sent twice. %s"
  return jobs.lost(message:format(cause and (" (%s)"):format(cause) or "", seen), hint)
end

---Searches AWX for the job of a launch whose answer was lost.
---@param rt Runtime
---@param attempt Attempt
---@param run AwxRun
---@return AwxRun? run nothing if AWX shows no job yet, and still may
local function search(rt, attempt, run)
  local is_last_poll, others = duration.since(rt, run.preparedAt) > FOUND_WITHIN, {}
  for _, job in ipairs(need(jobs.launched_since(jobs.reconnect(rt, attempt), run))) do
    if job.has_marker then
      return tables.merge(run, jobs.identity(job))
    end
    others[#others + 1] = not run.marked and jobs.title(job) or nil
  end
  if others[1] or is_last_poll then
    fail(lost(rt, run, others))
  end
end

---The run with its job's id. The step ends with a final failure if there is no job, or a transient one while that is
---not known. It sends no launch.
---@param rt Runtime
---@param attempt Attempt
---@return AwxRun
function launch.identify(rt, attempt)
  local run = attempt.run --[[@as AwxRun]]
  if duration.since(rt, run.preparedAt) > SEND_WITHIN then
    launch.withdraw(rt, run)
  end
  local ticket = ticket_of(rt, run)
  if run.id or ticket.job then
    return tables.merge(ticket.job, run)
  elseif ticket.request or launch.is_final(ticket.failure) then
    fail(ticket.failure or tables.merge(failures.waiting("the launch is not sent yet"), { retryable = true }))
  end
  local found = search(rt, attempt, run)
  local message = "the answer to the launch was lost, and AWX shows no job for it yet"
  return need(found, not found and { kind = "Unconfirmed", retryable = true, after = 2, message = message } or nil)
end

---Whether a failure ends the attempt: there is no job, or none that can be followed.
---@param failure Failure?
---@return boolean
function launch.is_final(failure)
  return failure ~= nil and (failure.kind == "NotLaunched" or failure.kind == "RunLost")
end

return launch
