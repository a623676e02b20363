-- Launches at most once, though AWX would take a second request for a second job.
--
-- `prepare` keeps the request in this process's memory, as a ticket with a name that nobody else can make up, and the
-- controller writes that name into status. Only a ticket that status names is sent, and sending uses it up. So a stale
-- cache, a restart and another leader have nothing to send: they can only look for the job.
local Template = require("engines.awx.template")
local duration = require("lib.duration")
local failures = require("lib.failures")
local jobs = require("engines.awx.jobs")
local snapshots = require("services.snapshots")
local tables = require("lib.tables")
local text = require("lib.text")
local tickets = require("engines.awx.tickets")
local variables = require("engines.awx.variables")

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
---@field outcome? string AWX's last word, or "not launched"

local launch = {}

local SEND_WITHIN = 60
local FOUND_WITHIN = 120 -- by then, a request that left at the last moment has long timed out
local UNCERTAIN_REFUSALS = { [408] = true, [499] = true } -- a proxy's, which may have passed the request on

---@param failure Failure?
---@return Failure
local function categorized(failure)
  assert(failure)
  if failure.category or failure.kind == "InProgress" then
    return failure
  elseif failure.kind == "NoSuchObject" or failure.kind == "Ambiguous" then
    local hint = "Check the name and spec.awx.organization, and what the Secret's user may see."
    local may_come = failure.kind == "NoSuchObject" -- from a Tower resource that was applied at the same time
    return tables.merge(failure, { category = "ConfigError", hint = hint, retryable = may_come })
  elseif failure.status == 401 or failure.status == 403 then
    local hint = "Check the credentials in the Secret, and that their user may execute the template."
    return tables.merge({ category = "CredentialError", hint = hint }, failure)
  end
  return tables.merge({ category = failure.retryable and "Unknown" or "ConfigError" }, failure)
end

---@param rt Runtime
---@param attempt Attempt
---@param client AwxClient
---@param extra_vars AwxVariables
---@return Observation? observation
---@return Failure? failure
local function plan(rt, attempt, client, extra_vars)
  local template, failure = Template.find(rt, client, attempt.spec.awx)
  local body
  if template then
    body, failure = template:body(attempt, extra_vars)
  end
  if not (template and body) then
    return nil, categorized(failure)
  end
  local name = tickets.new_name(rt, attempt)
  ---@type AwxRun
  local run = {
    host = client.place.base,
    secret = attempt.spec.awx.secret,
    account = attempt:account(),
    secrets = attempt.secret_keys[1] and attempt.secret_keys,
    template = template.id,
    ticket = name,
    marked = template:mark(body, name),
    preparedAt = rt.time.format(rt.time.now()),
    newerThan = template:last_job(),
  }
  local request = { path = template.path .. "launch/", body = body, secrets = attempt.secret_values }
  failure = tickets.put(rt, name, { request = request })
  if failure then
    return nil, categorized(failure)
  end
  return { phase = "Running", reason = "Launching", message = ("Launching %s."):format(template.title), run = run }
end

---Checks all that can be checked, and changes nothing in AWX.
---@param rt Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
function launch.prepare(rt, attempt)
  local extra_vars, failure = variables.collect(rt, attempt)
  if extra_vars and attempt.secret_keys[1] then -- at once, so that they have the values that were read
    failure = snapshots.take(rt, attempt.namespace, attempt:account(), attempt.secret_keys)
  end
  if failure or not extra_vars then
    return nil, failure
  end
  local client, unconnected = jobs.connect(rt, attempt, attempt:account(), attempt.spec.awx.secret)
  if not client then
    return nil, categorized(unconnected)
  end
  return plan(rt, attempt, client, extra_vars)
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
    local said = failure.reply and rt.secret.scrub(rt.json.encode(failure.reply), request.secrets) -- it quotes values
    local message = "AWX refused the launch: " .. text.head(said or failure.message, 600)
    local verdict = tables.merge(failure, { kind = "NotLaunched", retryable = false, message = message })
    return { failure = categorized(verdict) }
  end
  return { failure = failure }
end

---Sends the run's request, if this process holds it and never has.
---@param rt Runtime
---@param attempt Attempt
function launch.send(rt, attempt)
  local run = attempt.run --[[@as AwxRun]]
  if not tickets.get(rt, run.ticket).request then
    return
  end
  local client, failure = jobs.reconnect(rt, attempt, run)
  local request = tickets.get(rt, run.ticket).request -- nothing waits between this and using it up
  if not request or duration.since(rt, run.preparedAt) > SEND_WITHIN then
    return
  elseif not client then
    tickets.put(rt, run.ticket, { request = request, failure = tables.merge(failure, { retryable = true }) })
    return
  end
  tickets.put(rt, run.ticket, {})
  tickets.put(rt, run.ticket, post(rt, client, run, request))
end

---Sees that a request which has not been sent never is.
---@param rt Runtime
---@param run AwxRun
function launch.withdraw(rt, run)
  local ticket = tickets.get(rt, run.ticket)
  if ticket.request then
    local cause = ticket.failure and ticket.failure.message or "the launch was not sent in time"
    local failure = { kind = "NotLaunched", category = "Unknown", message = "No job was launched: " .. cause }
    tickets.put(rt, run.ticket, { failure = failure })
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
  local cause = tables.dig(tickets.get(rt, run.ticket), "failure", "message")
  local message = "The answer to the launch was lost%s, and it is not sent twice. %s"
  return jobs.lost(message:format(cause and (" (%s)"):format(cause) or "", seen), hint)
end

---@param rt Runtime
---@param attempt Attempt
---@param run AwxRun
---@return AwxRun? run
---@return Failure? failure
local function search(rt, attempt, run)
  local is_last_look = duration.since(rt, run.preparedAt) > FOUND_WITHIN
  local client, failure = jobs.reconnect(rt, attempt, run)
  local later
  if client then
    later, failure = jobs.launched_since(client, run)
  end
  local others = {}
  for _, job in ipairs(later or {}) do
    if job.has_marker then
      return tables.merge(run, jobs.identity(job))
    end
    others[#others + 1] = not run.marked and jobs.title(job) or nil
  end
  if later and (others[1] or is_last_look) then
    return nil, lost(rt, run, others)
  end
  local message = "the answer to the launch was lost, and AWX shows no job for it yet"
  return nil, failure or { kind = "Unconfirmed", retryable = true, after = 2, message = message }
end

---The run with its job's id. It sends no launch.
---@param rt Runtime
---@param attempt Attempt
---@return AwxRun? run
---@return Failure? failure a verdict, or why it is not known yet
function launch.identify(rt, attempt)
  local run = attempt.run --[[@as AwxRun]]
  if duration.since(rt, run.preparedAt) > SEND_WITHIN then
    launch.withdraw(rt, run)
  end
  local ticket = tickets.get(rt, run.ticket)
  if run.id or ticket.job then
    return tables.merge(ticket.job, run)
  elseif ticket.request or launch.is_verdict(ticket.failure) then
    return nil, ticket.failure or tables.merge(failures.waiting("the launch is not sent yet"), { retryable = true })
  end
  return search(rt, attempt, run)
end

---Whether a failure ends the attempt: there is no job, or none that can be followed.
---@param failure Failure?
---@return boolean
function launch.is_verdict(failure)
  return failure ~= nil and (failure.kind == "NotLaunched" or failure.kind == "RunLost")
end

return launch
