-- A template's survey, which has an endpoint of its own and is replaced whole.
local diff = require("reconcile.tower.diff")
local step = require("lib.step")
local tables = require("lib.tables")

local survey = {}

---The diff compares questions by position, and writes `$encrypted$` for a default that has not changed. AWX keeps such a
---default only for a password question of the same variable, so every other question is sent as it was written.
---@param outgoing table
---@param written table
---@param stored table
local function restore_defaults(outgoing, written, stored)
  for index, question in ipairs(type(outgoing.spec) == "table" and outgoing.spec or {}) do
    local is_same = tables.dig(question, "variable") == tables.dig(stored, "spec", index, "variable")
    if not (is_same and tables.dig(question, "type") == "password") then
      outgoing.spec[index] = written.spec[index]
    end
  end
end

---@param ctx TowerContext
---@param template table
function survey.apply(ctx, template)
  local written, path = ctx.config.survey_spec, ("%s/%d/survey_spec/"):format(ctx.kind.endpoint, template.id)
  if not written then
    return
  end
  local wanted, stored = { survey_spec = written }, step.need(ctx.awx:get(path))
  local body = diff.between(ctx, wanted, { survey_spec = stored })
  if body then
    restore_defaults(body.survey_spec, written, stored)
    step.need(ctx.awx:call(next(written) and "POST" or "DELETE", path, { json = next(written) and body.survey_spec }))
    table.insert(ctx.writes, "set survey_spec")
    stored = step.need(ctx.awx:get(path))
  end
  diff.record(ctx, wanted, { survey_spec = stored })
end

return survey
