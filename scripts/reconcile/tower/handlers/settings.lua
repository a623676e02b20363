-- Settings have nothing to delete.
local changes = require("reconcile.tower.changes")
local spelling = require("reconcile.tower.spelling")
local tables = require("lib.tables")
local twins = require("reconcile.tower.twins")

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
  local unknown = {}
  for _, name in ipairs(tables.sorted_keys(pass.config.settings)) do
    unknown[#unknown + 1] = stored[name] == nil and name or nil
  end
  local blocker = spelling.refuse("AWX's list of settings", unknown)
    or twins.name_installation(pass)
    or twins.settle(pass)
  if blocker then
    return blocker
  end
  changes.forget_others(pass, pass.config.settings)
  return select(2, changes.patch(pass, PATH, pass.config.settings, stored, {}))
end

return handler
