-- For a Deployment that has only spec.operators. They are ready before any engine starts, so nothing is left to do.
local failures = require("lib.failures")
local tables = require("lib.tables")
local wanted = require("services.olm.wanted")

---@param _ Runtime
---@param attempt Attempt
---@return Observation? observation
---@return Failure? failure
local function advance(_, attempt)
  local names = {}
  for index, operator in ipairs(tables.dig(attempt.deployment, "status", "operators") or {}) do
    names[index] = operator.installed
  end
  if not names[1] then
    return nil, failures.config("the engine operators needs spec.operators")
  end
  local message = ("Installed and healthy: %s."):format(table.concat(names, ", "))
  return { phase = attempt.run and "Succeeded" or "Running", message = message }
end

---@type Engine
return {
  applies = wanted.are_alone,
  advance = advance,
  objects = function()
    return {}
  end,
}
