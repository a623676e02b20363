-- Keeps all drift checks together to one rate of requests. A check books a turn of a few requests at the back of one
-- queue, and books again if it has more to do. So a large release delays the others by one turn at a time.
local turns = {}

local RATE = 20 -- requests in a second
local LATENESS = 1 -- seconds by which the turn before may run into this one
local MEMO, REMEMBERED = "manifests/drift/queue", 24 * 3600

---Requests in one turn.
turns.LONGEST = 40

---@class Turn
---@field at number when it begins
---@field requests integer

---Gives the turn that is booked, or books one. Turns that a busy operator has let pile up are booked again, and not
---taken in a burst.
---@param rt Runtime
---@param booked Turn?
---@param requests integer as many as it would like
---@return Turn turn
---@return boolean has_come it is taken, and must not be passed in again
function turns.ask(rt, booked, requests)
  local now, queue = rt.time.now(), rt.memo.get(MEMO) or { booked_until = 0, used_until = 0 }
  rt.memo.set(MEMO, queue, REMEMBERED)
  local turn, is_free = booked, queue.used_until <= now + LATENESS
  if not turn or (turn.at <= now and not is_free) then
    turn = { at = math.max(now, queue.booked_until, queue.used_until), requests = math.min(requests, turns.LONGEST) }
    queue.booked_until = turn.at + turn.requests / RATE
  end
  if turn.at <= now then
    queue.used_until = math.max(queue.used_until, now) + turn.requests / RATE
  end
  return turn, turn.at <= now
end

---@param kube Kube
---@param meter { requests: integer }
---@return Kube
local function metered(kube, meter)
  return setmetatable({
    as = function(namespace, account)
      return metered(kube.as(namespace, account), meter)
    end,
  }, {
    __index = function(_, verb)
      return function(...)
        meter.requests = meter.requests + 1
        return kube[verb](...)
      end
    end,
  })
end

---The same runtime, which counts its requests to the API server.
---@param rt Runtime
---@param meter { requests: integer } edited in place
---@return Runtime
function turns.metered(rt, meter)
  return setmetatable({ kube = metered(rt.kube, meter) }, { __index = rt })
end

return turns
