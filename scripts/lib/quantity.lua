-- Kubernetes quantities, such as 250m, 1.5Gi and 129e6.
local quantity = {}

local POWER_OF_TEN = { n = -9, u = -6, m = -3, [""] = 0, k = 3, M = 6, G = 9, T = 12, P = 15, E = 18 }
local POWER_OF_TWO = { Ki = 10, Mi = 20, Gi = 30, Ti = 40, Pi = 50, Ei = 60 }
local LONGEST = 64

---In cores, bytes or whatever the resource is counted in.
---@param value any
---@return number? amount nil if it is no quantity
function quantity.parse(value)
  if type(value) == "number" then
    return value
  elseif type(value) ~= "string" or #value > LONGEST then
    return nil
  end
  local digits, suffix = value:match("^([+-]?[%d.]+)(.*)$")
  if not digits or not tonumber(digits) then
    return nil
  elseif POWER_OF_TWO[suffix] then
    return tonumber(digits) * 2 ^ POWER_OF_TWO[suffix]
  end
  local exponent = POWER_OF_TEN[suffix] or suffix:match("^[eE]([+-]?%d+)$")
  local amount = exponent and tonumber(digits .. "e" .. exponent)
  return amount and math.abs(amount) < math.huge and amount or nil
end

return quantity
