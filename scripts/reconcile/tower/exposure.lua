-- Keeps a value that came from a Secret out of the places where AWX shows it to whoever may read the object.
local tables = require("lib.tables")

local exposure = {}

-- By type. AWX stores any other key too, and shows it.
local NOTIFICATION_SECRETS = {
  awssns = "aws_secret_access_key aws_session_token",
  email = "password",
  grafana = "grafana_key",
  irc = "password",
  pagerduty = "token",
  slack = "token",
  twilio = "account_token",
  webhook = "password",
}

---@param pass TowerPass
---@param key string|integer
---@return boolean? is_hidden
---@return Failure? failure
local function is_survey_password(pass, key)
  local template = pass.found.unified_job_template
  if not (template and template.survey_enabled == true) then
    return false
  end
  local survey, failure = pass.awx:get(("%ss/%d/survey_spec/"):format(template.type, template.id))
  return tables.dig(tables.find(tables.dig(survey, "spec"), "variable", key), "type") == "password", failure
end

---For each field, whether AWX hides the value at a path in it, and what would make it do so.
---@type table<string, { hides: (fun(pass: TowerPass, ...): boolean?, Failure?), remedy: string? }>
local FIELDS = {
  extra_data = {
    remedy = "Give the template an enabled survey with a password question for it",
    hides = function(pass, key, deeper)
      if deeper then
        return false
      end
      return is_survey_password(pass, key)
    end,
  },
  survey_spec = {
    remedy = "Make it the default of a password question",
    hides = function(pass, list, index, key)
      return key == "default" and tables.dig(pass.config.survey_spec, list, index, "type") == "password"
    end,
  },
  inputs = {
    remedy = "Use an input that the credential's type marks as secret",
    hides = function(pass, key)
      local input = tables.find(tables.dig(pass.found.credential_type, "inputs", "fields"), "id", key)
      return tables.dig(input, "secret") == true
    end,
  },
  notification_configuration = {
    hides = function(pass, key, deeper)
      return tables.set(NOTIFICATION_SECRETS[pass.config.notification_type] or "")[key] and not deeper
    end,
  },
  host_config_key = {
    hides = function()
      return false
    end,
  },
}

---@param pass TowerPass
---@param node any
---@param path (string|integer)[] from the field's name on
---@return Failure?
local function check(pass, node, path)
  if type(node) == "table" then
    for _, key in ipairs(tables.sorted_keys(node)) do
      local failure = check(pass, node[key], tables.concat(path, { key }))
      if failure then
        return failure
      end
    end
  elseif pass.rt.secret.is(node) and not pass.plain[node] then
    local field = FIELDS[path[1]]
    local is_hidden, failure = field.hides(pass, table.unpack(path, 2))
    if is_hidden or failure then
      return failure
    end
    local message = "AWX would show %s, which comes from a Secret. %s, or write plainText: true beside its secretKeyRef"
    message = message:format(table.concat(path, "."), field.remedy or "Leave it out")
    return { kind = "SecretWouldShow", retryable = false, message = message }
  end
end

---Call it once the config's references have been found.
---@param pass TowerPass
---@param object? table as AWX has it
---@return Failure?
function exposure.check(pass, object)
  local config = tables.merge({ notification_type = tables.dig(object, "notification_type") }, pass.config)
  local typed, failure = tables.merge(pass, { config = config }), nil
  for _, name in ipairs(tables.sorted_keys(FIELDS)) do
    failure = failure or check(typed, config[name], { name })
  end
  return failure
end

return exposure
