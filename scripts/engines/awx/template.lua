-- Finds the template, and builds the body of a launch. AWX silently ignores what a template does not prompt for, so
-- that is refused here.
local failures = require("lib.failures")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local variables = require("engines.awx.variables")

local check, fail, need = step.check, step.fail, step.need

---@class AwxTemplate
---@field path string
---@field title string for messages
---@field id integer
---@field private rt Runtime
---@field private client AwxClient
---@field private fields table as AWX has them
---@field private is_workflow boolean
---@field private questions table<string, any> the type of each variable that its survey asks for
local Template = {}
Template.__index = Template

local MARKER = "itz_deployer_launch"
local SHOWN_AS_TYPED = tables.set("text textarea") -- types of survey questions
local NEVER_EVALUATED = tables.set("template never") -- values of ALLOW_JINJA_IN_EXTRA_VARS

---@param names string[]
---@return string
local function listed(names)
  return text.head(table.concat(names, ", "), 500)
end

---@param client AwxClient
---@param path string
---@return table<string, any> questions
local function read_survey(client, path)
  local survey, questions = need(client:get(path .. "survey_spec/")), {}
  for _, question in ipairs(type(survey.spec) == "table" and survey.spec or {}) do
    questions[tostring(tables.dig(question, "variable"))] = tables.dig(question, "type")
  end
  return questions
end

---@param rt Runtime
---@param client AwxClient
---@param wanted table spec.awx
---@return AwxTemplate
function Template.find(rt, client, wanted)
  local is_workflow, name = wanted.jobTemplate == nil, wanted.jobTemplate or wanted.workflowTemplate
  local endpoint = is_workflow and "workflow_job_templates" or "job_templates"
  local fields = need(client:lookup(endpoint, name, { organization__name = wanted.organization }))
  local path = ("%s/%d/"):format(endpoint, fields.id)
  return setmetatable({
    rt = rt,
    client = client,
    fields = fields,
    id = fields.id,
    path = path,
    title = ('the %s template "%s"'):format(is_workflow and "workflow" or "job", name),
    is_workflow = is_workflow,
    questions = fields.survey_enabled == true and read_survey(client, path) or {},
  }, Template)
end

---@return integer id or 0
function Template:last_job()
  local id = tables.dig(self.fields, "summary_fields", "recent_jobs", 1, "id")
  return math.type(id) == "integer" and id or 0
end

---@private
---@param prompt string
---@return boolean
function Template:asks_for(prompt)
  return self.fields[("ask_%s_on_launch"):format(prompt)] == true
end

---@private
---@param name string
---@return boolean
function Template:accepts(name)
  return self:asks_for("variables") or self.questions[name] ~= nil
end

---Ends the step unless the template prompts for something.
---@private
---@param prompt string
---@param what string for the message
function Template:require_prompt(prompt, what)
  if not self:asks_for(prompt) then
    local survey = prompt == "variables" and ", or ask for them in its survey" or ""
    local hint = ('Turn on "Prompt on launch" for its %s (ask_%s_on_launch)%s.'):format(prompt, prompt, survey)
    fail(failures.config(("%s would ignore %s, so it is not launched"):format(self.title, what), hint))
  end
end

---Whether AWX evaluates Jinja in a launch's variables depends on a setting that only its auditors can read.
---@private
---@param names string[] of variables that look like templates
function Template:check_jinja(names)
  local settings, failure = self.client:get("settings/all/")
  check(failure and failure.retryable and failure or nil)
  if not NEVER_EVALUATED[tables.dig(settings, "ALLOW_JINJA_IN_EXTRA_VARS")] then
    local cause = settings and "AWX is set to evaluate it"
      or "the Secret's user cannot see whether AWX would evaluate it"
    local hint =
      "Remove {{, {% and {#. Or set ALLOW_JINJA_IN_EXTRA_VARS to template, and let the user read AWX's settings."
    fail(failures.config(("there is Jinja syntax in %s, and %s"):format(listed(names), cause), hint))
  end
end

---@private
---@param extra_vars AwxVariables
function Template:check_variables(extra_vars)
  if extra_vars.values[MARKER] ~= nil then
    fail(failures.config(("the variable %s is the operator's own"):format(MARKER)))
  end
  local ignored, templated, exposed = {}, {}, {}
  for _, name in ipairs(tables.sorted_keys(extra_vars.values)) do
    ignored[#ignored + 1] = not self:accepts(name) and name or nil
    templated[#templated + 1] = variables.has_jinja(self.rt, { name, extra_vars.values[name] }) and name or nil
    exposed[#exposed + 1] = extra_vars.confidential[name] and self.questions[name] ~= "password" and name or nil
  end
  if ignored[1] then
    self:require_prompt("variables", "the variables " .. listed(ignored))
  elseif exposed[1] then
    local message = "%s would show the secret value of %s to whoever can see the job, so it is not launched. "
      .. "Either ask for it in an enabled survey, with a question of the type password, "
      .. "or set plainText: true on its entry in spec.valuesFrom."
    fail(failures.config(message:format(self.title, listed(exposed)), failures.FIX_AND_RERUN))
  elseif templated[1] then
    self:check_jinja(templated)
  end
end

---@param wanted table spec.awx
---@param extra_vars AwxVariables
---@return table
function Template:body(wanted, extra_vars)
  self:check_variables(extra_vars)
  local body = { extra_vars = tables.merge(extra_vars.values) }
  if wanted.limit and wanted.limit ~= self.fields.limit then
    if variables.has_jinja(self.rt, wanted.limit) then
      fail(failures.config("spec.awx.limit must be a pattern of hosts, with no Jinja syntax"))
    end
    self:require_prompt("limit", "spec.awx.limit")
    body.limit = wanted.limit
  end
  local inventory = wanted.inventory
    and need(self.client:lookup("inventories", wanted.inventory, { organization__name = wanted.organization }))
  if inventory and inventory.id ~= self.fields.inventory then
    self:require_prompt("inventory", "spec.awx.inventory")
    body.inventory = inventory.id
  end
  return body
end

---Puts a marker into the launch, by which its job can be found if AWX's answer is lost. Not every template takes one.
---@param body table edited in place
---@param word string
---@return boolean is_marked
function Template:mark(body, word)
  if self:accepts(MARKER) and SHOWN_AS_TYPED[self.questions[MARKER] or "text"] then
    body.extra_vars[MARKER] = word
  elseif self:asks_for("skip_tags") and not self.is_workflow then
    -- A workflow gets no marker in `skip_tags`, because its `skip_tags` would replace those of its nodes.
    local own = text.given(self.fields.skip_tags)
    body.skip_tags = ("%s%s_%s"):format(own and own .. "," or "", MARKER, word)
  else
    return false
  end
  return true
end

return Template
