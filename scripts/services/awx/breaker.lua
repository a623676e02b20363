-- Keeps requests from piling up at an AWX that is down, overloaded or stalled.
local tables = require("lib.tables")

local breaker = {}

local TIMEOUT = 20
local PATIENCE = 0.5 -- after this long a request is overdue, and its reconcile gives its slot to another
local MOST_OVERDUE = 5
-- These statuses say that the whole host is in trouble. A 500 is not among them, since it may concern one object.
local OF_THE_HOST = { [429] = true, [502] = true, [503] = true, [504] = true }

---@param rt Runtime
---@param server AwxAddress
---@return table<HttpRequest, number> in_flight when each request to that origin began
local function in_flight(rt, server)
  local key = "awx requests to " .. server.origin
  local requests = rt.memo.get(key) or {}
  rt.memo.set(key, requests, 2 * TIMEOUT)
  return requests
end

---A failure if so many requests are overdue that no new reconcile should connect. Those that have connected go on, so
---an AWX that is only slow still gets through its work.
---@param rt Runtime
---@param server AwxAddress
---@return AwxFailure?
function breaker.congestion(rt, server)
  local overdue = 0
  for _, began_at in pairs(in_flight(rt, server)) do
    local age = rt.time.now() - began_at
    overdue = overdue + (age >= PATIENCE * 0.9 and age <= TIMEOUT and 1 or 0)
  end
  if overdue >= MOST_OVERDUE then
    local message = server.name .. " is slow to answer"
    return { kind = "Congested", retryable = true, unsent = true, after = 2, message = message }
  end
end

---Sends a request, unless the host failed a moment ago. Then everybody gets that failure until its backoff is over.
---@param rt Runtime
---@param server AwxAddress
---@param request HttpRequest
---@return HttpResponse? response
---@return AwxFailure? failure
function breaker.send(rt, server, request)
  local sent, response, failure = false, nil, nil
  local _, fault = rt.backoff.retry("awx " .. server.base, function()
    local requests = in_flight(rt, server)
    requests[request], sent = rt.time.now(), true
    response, failure = rt.http.request(tables.merge(request, { timeout = TIMEOUT, patience = PATIENCE }))
    requests[request] = nil
    if failure and failure.retryable and (not failure.status or OF_THE_HOST[failure.status]) then
      return nil, tables.merge(failure, { response = false })
    end
    return true
  end, { limit = math.huge })
  if fault then
    fault.unsent, fault.exhausted, fault.response = not sent or nil, nil, nil
  end
  return response, fault or failure
end

return breaker
