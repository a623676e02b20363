-- A template's survey, which has an endpoint of its own and is replaced whole.
local changes = require("reconcile.tower.changes")

local survey = {}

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
  if body then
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
