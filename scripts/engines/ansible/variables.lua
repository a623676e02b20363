-- The extra vars that come from the resource, named as the Operator SDK names them.
local failures = require("lib.failures")
local inputs = require("engines.common.inputs")
local names = require("lib.names")
local step = require("lib.step")
local tables = require("lib.tables")

local fail, need = step.fail, step.need

---Ansible gets the parameters file, then `values`, `secrets` and `resource`; later ones win.
---@class AnsibleVariables
---@field fields table<string, any> the spec's own fields, as deployer_fields.py takes them; every other variable wins
---@field values table<string, any>
---@field secrets ReferencedValue[] the pod reads these from their Secrets
---@field resource table<string, any>

local variables = {}

---@param key string
---@return string
function variables.snake_case(key)
  local words = key:gsub("%u%u+s?", function(run)
    return run:gsub("HTTPS", "Https"):gsub("HTTP", "Http"):gsub("URL", "Url"):gsub("IP", "Ip")
  end)
  local starts_with_acronym = key:find("^HTTP") or key:find("^URL") or key:find("^IP")
  local snake = words:gsub("(%u)(%u%l)", "%1_%2"):gsub("([%l%d])(%u)", "%1_%2"):gsub("[ -]", "_"):lower()
  return (key:find("^%u") and not starts_with_acronym) and "_" .. snake or snake
end

---A copy whose strings Ansible will never evaluate as templates.
---@param rt Runtime
---@param value any
---@param rename? fun(key: string): string
---@return any
local function unsafe(rt, value, rename)
  if type(value) ~= "table" then
    return type(value) == "string" and { __ansible_unsafe = value } or value
  end
  local is_list = rt.json.is_array(value)
  local copy = is_list and rt.json.array() or {}
  for _, key in ipairs(tables.sorted_keys(value)) do -- in order, since two keys may get the same new name
    local member = value[key]
    if is_list then
      copy[key] = unsafe(rt, member, rename)
    elseif not key:find("^__ansible_") then -- Ansible would read such a map as a marker of its own
      copy[rename and rename(key) or key] = unsafe(rt, member, rename)
    end
  end
  return copy
end

---@param rt Runtime
---@param attempt Attempt
---@return AnsibleVariables
function variables.collect(rt, attempt)
  local deployment = attempt.deployment
  local values, secrets = tables.merge(attempt.spec.values), {}
  for _, item in ipairs(need(inputs.referenced(rt, attempt, attempt:account()))) do
    if not utf8.len(rt.secret.reveal(item.value)) then
      local message = ("spec.valuesFrom: %s is not UTF-8 text, which an extra var must be"):format(item.name)
      fail(failures.config(message, "Store it in base64, and use the filter b64decode or the program base64."))
    end
    values[item.name] = not item.secret and item.value or nil
    secrets[item.name] = item.secret and item or nil
  end
  local listed = {}
  for index, name in ipairs(tables.sorted_keys(secrets)) do
    listed[index] = secrets[name]
  end

  -- The fields that change between reconciles are left out, so that an attempt always gets the same ConfigMap.
  local resource = tables.merge(deployment, { metadata = tables.merge(deployment.metadata) })
  resource.status, resource.metadata.resourceVersion = nil, nil
  resource.metadata.annotations = tables.merge(resource.metadata.annotations)
  resource.metadata.annotations[names.RECORD] = nil
  local prefix = ("_%s_%s"):format(deployment.apiVersion:match("^[^/]*"), deployment.kind):gsub("[.-]", "_"):lower()
  return {
    fields = { _deployer_fields = unsafe(rt, attempt.spec, variables.snake_case) },
    values = unsafe(rt, values),
    secrets = listed,
    resource = unsafe(rt, {
      ansible_operator_meta = { name = attempt.name, namespace = attempt.namespace },
      [prefix] = resource,
      [prefix .. "_spec"] = attempt.spec,
    }),
  }
end

return variables
