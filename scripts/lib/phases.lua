-- The phases of a Deployment, and the moves between them.
local tables = require("lib.tables")

local phases = {}

---@type table<Phase, table<Phase, true>>
local MOVES = {
  Pending = tables.set("Pending Running Failed"),
  Running = tables.set("Running Succeeded Failed"),
  Succeeded = {},
  Failed = {},
}

---@param status DeploymentStatus?
---@return Phase
function phases.of(status)
  local phase = status and status.phase
  return MOVES[phase] and phase or "Pending"
end

---@param phase Phase
---@return boolean
function phases.is_finished(phase)
  return next(MOVES[phase]) == nil
end

---@param from Phase
---@param to Phase
---@return boolean
function phases.may_move(from, to)
  return MOVES[from][to] == true
end

return phases
