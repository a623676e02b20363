-- Settings have nothing to delete.
local changes = require("reconcile.tower.changes")

local handler = {}

local PATH = "settings/all/"

---@param pass TowerPass
---@return Failure?
function handler.apply(pass)
  local stored, failure = pass.awx:get(PATH)
  if not stored then
    return failure
  end
  pass.status.name = pass.config.name
  changes.forget_others(pass, pass.config.settings)
  return select(2, changes.patch(pass, PATH, pass.config.settings, stored, {}))
end

return handler
