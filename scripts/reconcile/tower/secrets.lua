-- Values that come from Secrets: reads them into the config, and keeps them out of messages and of the fields that AWX
-- shows to whoever may read the object.
local booleans = require("lib.booleans")
local config = require("reconcile.tower.config")
local kube_secrets = require("services.secrets")
local names = require("lib.names")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local secrets = {}

---A missing Secret is a wait, and a forbidden one gets advice.
---@param ctx TowerContext
---@param failure Failure the API server's
---@return Failure
function secrets.explain(ctx, failure)
  if failure.kind == "Forbidden" then
    local advice = "%s; bind the ClusterRole itz-deployer-tower-secrets to the operator's account in %s"
    return tables.merge(failure, { message = advice:format(failure.message, ctx.resource.metadata.namespace) })
  end
  return failure.kind == "NotFound" and tables.merge(failure, { kind = "Waiting", reason = "WaitingForSecret" })
    or failure
end

---@param ctx TowerContext
---@param source { secretKeyRef: any, plainText: any }
---@param path string
---@return Secret
local function fetch(ctx, source, path)
  local rt, ref = ctx.rt, source.secretKeyRef
  local name, key = tables.dig(ref, "name"), text.given(tables.dig(ref, "key"))
  if not (names.is_valid(name) and key) then
    config.invalid("%s.secretKeyRef needs the name of a Secret and a key", path)
  end
  ---@cast key string
  local secret, failure = ctx.secrets[name], nil ---@type Object?, Failure?
  if not secret then
    secret, failure = rt.kube.get(kube_secrets.ref(ctx.resource.metadata.namespace, name))
  end
  local value = kube_secrets.value(rt, secret, key)
  if not value then
    failure = failure or { kind = "NotFound", message = "it has no key " .. key }
    local message = ("Secret %s, for %s: %s"):format(name, path, failure.message)
    step.fail(secrets.explain(ctx, tables.merge(failure, { message = message })))
  end
  ---@cast value Secret
  ---@cast secret Object
  local line = rt.secret.reveal(value):match("^([^\r\n]*)\r?\n$") -- `echo` adds a line break; a key file keeps its own
  value = line and rt.secret.wrap(line) or value
  ctx.secrets[name] = secret
  ctx.sources[value] = { secret = secret, key = key, may_show = booleans.parse(source.plainText or false) }
  return value
end

---@param ctx TowerContext
---@param node table
---@param path string
---@param only_in? string the key under which values may come from a Secret
local function fill(ctx, node, path, only_in)
  for _, key in ipairs(tables.sorted_keys(node)) do
    local value, inner = node[key], path .. "." .. key
    if config.is_secret_ref(value) then
      node[key] = only_in and config.invalid("%s cannot come from a Secret", inner) or fetch(ctx, value, inner)
    elseif type(value) == "table" then
      fill(ctx, value, inner, key ~= only_in and only_in or nil)
    end
  end
end

---In a field that is not secret, AWX would store the reference itself as the value. One under `valueFrom` is allowed:
---it is a piece of a Kubernetes manifest, which a playbook may well want.
---@param node table
---@param path string
local function refuse_refs(node, path)
  for _, key in ipairs(tables.sorted_keys(node)) do
    if key ~= "valueFrom" and config.is_secret_ref(node[key]) then
      config.invalid("%s.%s cannot come from a Secret", path, key)
    elseif key ~= "valueFrom" and type(node[key]) == "table" then
      refuse_refs(node[key], path .. "." .. key)
    end
  end
end

---Replaces each `{ secretKeyRef = ... }` in the config's secret fields with its value.
---@param ctx TowerContext
function secrets.resolve(ctx)
  for _, name in ipairs(tables.sorted_keys(ctx.config)) do
    local value, field = ctx.config[name], ctx.kind.fields[name] or {}
    if config.is_secret_ref(value) then
      ctx.config[name] = fetch(ctx, value, name)
    elseif type(value) == "table" and field.secret then
      fill(ctx, value, name, field.only_in)
    elseif type(value) == "table" then
      refuse_refs(value, name)
    end
  end
end

---Calls `visit` with each value that is not a table, and the keys that lead to it.
---@param node any
---@param path (string|integer)[]
---@param visit fun(leaf: any, path: (string|integer)[])
local function each_leaf(node, path, visit)
  if type(node) ~= "table" then
    return visit(node, path)
  end
  for _, key in ipairs(tables.sorted_keys(node)) do
    each_leaf(node[key], tables.concat(path, { key }), visit)
  end
end

---Removes the config's secret values from a message. The runtime does not know those that were written inline.
---@param ctx TowerContext
---@param message string
---@return string
function secrets.scrub(ctx, message)
  local found = {}
  each_leaf(ctx.config or {}, {}, function(leaf, path)
    local field = ctx.kind.fields[path[1]]
    if field and field.secret and not field.steers and (type(leaf) == "string" or ctx.rt.secret.is(leaf)) then
      table.insert(found, leaf)
    end
  end)
  return ctx.rt.secret.scrub(message, found)
end

-- The keys that AWX hides, by type of notification. It stores any other key too, and shows it.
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

-- The fields in which AWX may show a value, and what makes it hide one.
local REMEDIES = {
  extra_data = "Give the template an enabled survey with a password question for it",
  host_config_key = "Leave it out",
  inputs = "Use an input that the credential's type marks as secret",
  notification_configuration = "Leave it out",
  survey_spec = "Make it the default of a password question",
}

---@param ctx TowerContext
---@param object? table as AWX has it
---@param path (string|integer)[] from the field's name on
---@return boolean
local function awx_hides(ctx, object, path)
  local field, key, template = path[1], path[2], ctx.found.unified_job_template
  if field == "extra_data" and #path == 2 and template and template.survey_enabled == true then
    local survey = step.need(ctx.awx:get(("%ss/%d/survey_spec/"):format(template.type, template.id)))
    return tables.dig(tables.find(tables.dig(survey, "spec"), "variable", key), "type") == "password"
  elseif field == "inputs" then
    local input = tables.find(tables.dig(ctx.found.credential_type, "inputs", "fields"), "id", key)
    return tables.dig(input, "secret") == true
  elseif field == "notification_configuration" and #path == 2 then
    local notification_type = ctx.config.notification_type or tables.dig(object, "notification_type")
    return tables.set(NOTIFICATION_SECRETS[notification_type] or "")[key] == true
  end
  return field == "survey_spec"
    and path[4] == "default"
    and tables.dig(ctx.config.survey_spec, key, path[3], "type") == "password"
end

---Fails if AWX would show a value from a Secret. Call it once the config's references have been found.
---@param ctx TowerContext
---@param object? table as AWX has it
function secrets.check_hidden(ctx, object)
  for _, name in ipairs(tables.sorted_keys(REMEDIES)) do
    each_leaf(ctx.config[name], { name }, function(leaf, path)
      if
        ctx.rt.secret.is(leaf)
        and not tables.dig(ctx.sources, leaf, "may_show")
        and not awx_hides(ctx, object, path)
      then
        local message =
          "AWX would show %s, which comes from a Secret. %s, or write plainText: true beside its secretKeyRef"
        message = message:format(table.concat(path, "."), REMEDIES[name])
        step.fail({ kind = "SecretWouldShow", retryable = false, message = message })
      end
    end)
  end
end

return secrets
