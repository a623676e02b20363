---JSON that keeps `[]` apart from `{}`. A bare empty table is written as `[]`; `object()` gives `{}`.
local dkjson = require("dkjson")

local M = { null = dkjson.null }

---@param fields? table
---@return table
function M.object(fields)
  return setmetatable(fields or {}, { __jsontype = "object" })
end

---@param value any
---@return string
function M.encode(value)
  return dkjson.encode(value) --[[@as string]]
end

---@param text string
---@param null? any what `null` becomes (default nil)
---@return any
function M.decode(text, null)
  local value, _, problem = dkjson.decode(text, 1, null)
  if problem then
    error(("not JSON (%s): %s"):format(problem, text:sub(1, 200)), 2)
  end
  return value
end

return M
