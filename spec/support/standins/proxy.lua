---The forward proxy.
local StandIn = require("spec.support.standins.base")

local M = {}

---@param options? { credentials?: string, port?: integer } credentials are "user:password"
---@return spec.StandIn
function M.start(options)
  options = options or {}
  local arguments = { "proxy", options.credentials and "--credentials=" .. options.credentials }
  return StandIn:launch(arguments, { tls = false, port = options.port })
end

return M
