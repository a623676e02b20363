-- A template's survey, which has an endpoint of its own and is replaced whole.
local changes = require("reconcile.tower.changes")
local tables = require("lib.tables")

local survey = {}

---Questions are compared by position, but AWX keeps a hidden default only for a password of the same variable.
---@param outgoing table
---@param spec table
---@param stored table
local function restore_defaults(outgoing, spec, stored)
  for index, question in ipairs(type(outgoing.spec) == "table" and outgoing.spec or {}) do
    local is_same = tables.dig(question, "variable") == tables.dig(stored, "spec", index, "variable")
    if not (is_same and tables.dig(question, "type") == "password") then
      outgoing.spec[index] = spec.spec[index]
    end
  end
end

---@param pass TowerPass
---@param template table
---@return Failure?
function survey.apply(pass, template)
  local spec, path = pass.config.survey_spec, ("%s/%d/survey_spec/"):format(pass.entry.endpoint, template.id)
  if not spec then
    return nil
  end
  local wanted, stored, failure = { survey_spec = spec }, pass.awx:get(path)
  local body = stored and changes.between(pass, wanted, { survey_spec = stored }, pass.entry.fields)
  if stored and body then
    restore_defaults(body.survey_spec, spec, stored)
    stored, failure = pass.awx:call(next(spec) and "POST" or "DELETE", path, { json = next(spec) and body.survey_spec })
    if stored then
      table.insert(pass.writes, "set survey_spec")
      stored, failure = pass.awx:get(path)
    end
  end
  if stored then
    changes.record(pass, wanted, { survey_spec = stored }, pass.entry.fields)
  end
  return failure
end

return survey
