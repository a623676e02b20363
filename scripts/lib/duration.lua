local duration = {}

local SECONDS_BY_UNIT = { ns = 1e-9, us = 1e-6, ["µs"] = 1e-6, ms = 1e-3, s = 1, m = 60, h = 3600 }

---Reads a Go duration such as `90s` or `1h30m`.
---@param value string
---@return number? seconds
function duration.parse(value)
  local seconds, from = 0, 1
  if value == "0" then
    return 0
  end
  repeat
    local amount, unit, after = value:match("^([%d.]+)([^%d.]+)()", from)
    if not (amount and tonumber(amount) and SECONDS_BY_UNIT[unit]) then
      return nil
    end
    seconds, from = seconds + tonumber(amount) * SECONDS_BY_UNIT[unit], after
  until from > #value
  return seconds
end

---@param rt Runtime
---@param timestamp string
---@return number seconds
function duration.since(rt, timestamp)
  return rt.time.now() - rt.time.parse(timestamp)
end

---The least of some delays. Any may be nil.
---@param ... number? seconds
---@return number?
function duration.soonest(...)
  local least
  for _, seconds in pairs({ ... }) do
    least = math.min(seconds, least or seconds)
  end
  return least
end

return duration
