-- What this process knows of a launch that status does not. It outlives a reload of the policy, and never the process.
local tables = require("lib.tables")

---@class AwxTicket
---@field request? { path: string, body: table, secrets: (Secret|string)[] } until it is sent
---@field job? table the fields of the run that AWX's answer gave
---@field failure? Failure of the last try

local tickets = {}

local PREFIX = "awx ticket "
local LIFETIME = 600

---A name that nobody else can make up.
---@param rt Runtime
---@param attempt Attempt
---@return string
function tickets.new_name(rt, attempt)
  local unique = ("%s %.6f %d %s"):format(attempt.deployment.metadata.uid, rt.time.now(), math.random(0), attempt)
  return rt.hash.sha256(unique):sub(1, 24)
end

---@param rt Runtime
---@param name string
---@return AwxTicket ticket empty if this process has none of that name
function tickets.get(rt, name)
  return rt.json.decode(rt.secret.reveal(rt.secret.kept(PREFIX .. name) or "{}")) or {}
end

---What the ticket held before is gone, even after a failure.
---@param rt Runtime
---@param name string
---@param ticket AwxTicket
---@return Failure?
function tickets.put(rt, name, ticket)
  local failure = ticket.failure and tables.merge(ticket.failure) --[[@as AwxFailure?]]
  if failure then
    failure.reply = nil -- it may take megabytes
  end
  local text = rt.json.encode({ request = ticket.request, job = ticket.job, failure = failure })
  return (select(2, rt.secret.keep(PREFIX .. name, text, LIFETIME)))
end

return tickets
