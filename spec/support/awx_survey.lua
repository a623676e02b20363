local awx_survey = {}

---Gives a job template of the stand-in an enabled survey that hides some variables.
---@param awx table
---@param template integer
---@param ... string
function awx_survey.ask_for_password(awx, template, ...)
  local path = ("job_templates/%d/"):format(template)
  local questions = {}
  for index, variable in ipairs({ ... }) do
    questions[index] = { question_name = variable, variable = variable, type = "password", required = false }
  end
  awx:call("POST", path .. "survey_spec/", { name = "", description = "", spec = questions })
  awx:call("PATCH", path, { survey_enabled = true })
end

return awx_survey
