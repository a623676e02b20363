---The server for testing HTTP clients.
local StandIn = require("spec.support.standins.base")

local M = {}

---@param options? spec.StandInOptions
---@return spec.StandIn
function M.start(options)
  return StandIn:launch({ "http" }, options or {})
end

return M
