-- AWX's settings. Deleting the resource changes none of them.
local config = require("reconcile.tower.config")
local conflicts = require("reconcile.tower.conflicts")
local diff = require("reconcile.tower.diff")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local handler = {}

local PATH = "settings/all/"

---@param ctx TowerContext
function handler.apply(ctx)
  local wanted, stored, unknown = ctx.config.settings, step.need(ctx.awx:get(PATH)), {}
  ctx.status.name = ctx.config.name
  for _, name in ipairs(tables.sorted_keys(wanted)) do
    unknown[#unknown + 1] = stored[name] == nil and name or nil
  end
  if unknown[1] then
    config.invalid("AWX's list of settings has no key %s", text.listing(unknown, 10))
  end
  conflicts.record_installation(ctx)
  conflicts.check(ctx)
  diff.forget_others(ctx, wanted)
  diff.patch(ctx, PATH, wanted, stored)
end

return handler
