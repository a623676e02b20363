-- Finds the template, and makes the body of a launch of which AWX will drop nothing.
local failures = require("lib.failures")
local tables = require("lib.tables")
local text = require("lib.text")
local variables = require("engines.awx.variables")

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
---@return table<string, any>? questions
---@return AwxFailure? failure
local function read_survey(client, path)
  local survey, failure = client:get(path .. "survey_spec/")
  local questions = {}
  for _, question in ipairs(survey and type(survey.spec) == "table" and survey.spec or {}) do
    questions[tostring(tables.dig(question, "variable"))] = tables.dig(question, "type")
  end
  return survey and questions, failure
end

---@param rt Runtime
---@param client AwxClient
---@param wanted table spec.awx
---@return AwxTemplate? template
---@return Failure? failure
function Template.find(rt, client, wanted)
  local is_workflow, name = wanted.jobTemplate == nil, wanted.jobTemplate or wanted.workflowTemplate
  local endpoint = is_workflow and "workflow_job_templates" or "job_templates"
  local fields, failure = client:lookup(endpoint, name, { organization__name = wanted.organization })
  if not fields then
    return nil, failure
  end
  local path, questions = ("%s/%d/"):format(endpoint, fields.id), {} ---@type string, table?
  if fields.survey_enabled == true then
    questions, failure = read_survey(client, path)
  end
  local template = {
    rt = rt,
    client = client,
    fields = fields,
    id = fields.id,
    path = path,
    title = ('the %s template "%s"'):format(is_workflow and "workflow" or "job", name),
    is_workflow = is_workflow,
    questions = questions,
  }
  return questions and setmetatable(template, Template), failure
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

---@private
---@param what string
---@param prompt string
---@return Failure
function Template:would_ignore(what, prompt)
  local hint = ('Turn on "Prompt on launch" for its %s (ask_%s_on_launch)%s.'):format(
    prompt,
    prompt,
    prompt == "variables" and ", or ask for them in its survey" or ""
  )
  return failures.config(("%s would ignore %s, so it is not launched"):format(self.title, what), hint)
end

---@private
---@param names string[] of variables from Secrets
---@return Failure
function Template:would_show(names)
  local message = "%s would show the secret value of %s to whoever can see the job, so it is not launched. "
    .. "Either ask for it in an enabled survey, with a question of the type password, "
    .. "or set plainText: true on its entry in spec.valuesFrom."
  return failures.config(message:format(self.title, listed(names)), failures.MEND_AND_RERUN)
end

---AWX keeps the variables of a launch from Jinja, unless a setting that only its auditors can read says otherwise.
---@private
---@param names string[] of variables that look like templates
---@return Failure?
function Template:check_jinja(names)
  local settings, failure = self.client:get("settings/all/")
  if failure and failure.retryable then
    return failure
  elseif not NEVER_EVALUATED[tables.dig(settings, "ALLOW_JINJA_IN_EXTRA_VARS")] then
    local cause = settings and "AWX is set to evaluate it"
      or "the Secret's user cannot see whether AWX would evaluate it"
    return failures.config(
      ("there is Jinja syntax in %s, and %s"):format(listed(names), cause),
      "Remove {{, {% and {#. Or set ALLOW_JINJA_IN_EXTRA_VARS to template, and let the user read AWX's settings."
    )
  end
end

---@private
---@param extra_vars AwxVariables
---@return Failure?
function Template:check_variables(extra_vars)
  local ignored, templated, exposed = {}, {}, {}
  for _, name in ipairs(tables.sorted_keys(extra_vars.values)) do
    local value = extra_vars.values[name]
    ignored[#ignored + 1] = not self:accepts(name) and name or nil
    templated[#templated + 1] = variables.has_jinja(self.rt, { name, value }) and name or nil
    exposed[#exposed + 1] = extra_vars.confidential[name] and self.questions[name] ~= "password" and name or nil
  end
  if extra_vars.values[MARKER] ~= nil then
    return failures.config(("the variable %s is the operator's own"):format(MARKER))
  elseif ignored[1] then
    return self:would_ignore("the variables " .. listed(ignored), "variables")
  elseif exposed[1] then
    return self:would_show(exposed)
  end
  return templated[1] and self:check_jinja(templated)
end

---@private
---@param body table edited in place
---@param limit string?
---@return Failure?
function Template:set_limit(body, limit)
  if not limit or limit == self.fields.limit then
    return nil
  elseif variables.has_jinja(self.rt, limit) then
    return failures.config("spec.awx.limit must be a pattern of hosts, with no Jinja syntax")
  end
  body.limit = limit
  return not self:asks_for("limit") and self:would_ignore("spec.awx.limit", "limit") or nil
end

---@private
---@param body table edited in place
---@param wanted table spec.awx
---@return Failure?
function Template:set_inventory(body, wanted)
  if not wanted.inventory then
    return nil
  end
  local inventory, failure =
    self.client:lookup("inventories", wanted.inventory, { organization__name = wanted.organization })
  if not inventory or inventory.id == self.fields.inventory then
    return failure
  end
  body.inventory = inventory.id
  return not self:asks_for("inventory") and self:would_ignore("spec.awx.inventory", "inventory") or nil
end

---@param attempt Attempt
---@param extra_vars AwxVariables
---@return table? body
---@return Failure? failure
function Template:body(attempt, extra_vars)
  local body, wanted = { extra_vars = tables.merge(extra_vars.values) }, assert(attempt.spec.awx)
  local failure = self:check_variables(extra_vars)
    or self:set_limit(body, wanted.limit)
    or self:set_inventory(body, wanted)
  return not failure and body or nil, failure
end

---Puts a word into the launch by which its job can be told from any other.
---@param body table edited in place
---@param word string
---@return boolean is_marked
function Template:mark(body, word)
  if self:accepts(MARKER) and SHOWN_AS_TYPED[self.questions[MARKER] or "text"] then
    body.extra_vars[MARKER] = word
  elseif self:asks_for("skip_tags") and not self.is_workflow then -- a workflow's would replace those of its nodes
    local own = text.given(self.fields.skip_tags)
    body.skip_tags = ("%s%s_%s"):format(own and own .. "," or "", MARKER, word)
  else
    return false
  end
  return true
end

return Template
