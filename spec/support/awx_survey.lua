local awx_survey = {}

---Gives a job template of the stand-in an enabled survey that hides one variable.
---@param awx table
---@param template integer
---@param variable string
function awx_survey.ask_for_password(awx, template, variable)
  local path = ("job_templates/%d/"):format(template)
  local question = { question_name = variable, variable = variable, type = "password", required = false }
  awx:call("POST", path .. "survey_spec/", { name = "", description = "", spec = { question } })
  awx:call("PATCH", path, { survey_enabled = true })
end

return awx_survey
