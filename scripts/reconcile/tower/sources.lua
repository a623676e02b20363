-- Values that come from Secrets.
local booleans = require("lib.booleans")
local config = require("reconcile.tower.config")
local marks = require("reconcile.tower.marks")
local names = require("lib.names")
local secrets = require("services.secrets")
local tables = require("lib.tables")
local text = require("lib.text")

local sources = {}

---@param pass TowerPass
---@param failure Failure the API server's, for a Secret
---@return Failure
function sources.explain(pass, failure)
  if failure.kind == "Forbidden" then
    local advice = "%s; bind the ClusterRole itz-deployer-tower-secrets to the operator's account in %s"
    return tables.merge(failure, { message = advice:format(failure.message, pass.resource.metadata.namespace) })
  end
  return failure.kind == "NotFound" and tables.merge(failure, { kind = "Waiting", reason = "WaitingForSecret" })
    or failure
end

---@param pass TowerPass
---@param source { secretKeyRef: any, plainText: any }
---@param path string
---@return Secret? value
---@return Failure? failure
local function fetch(pass, source, path)
  local ref = source.secretKeyRef
  local rt, name, key = pass.rt, tables.dig(ref, "name"), text.given(tables.dig(ref, "key"))
  if not (names.is_valid(name) and key) then
    return config.invalid(path .. ".secretKeyRef needs the name of a Secret and a key")
  end
  local secret, failure = tables.dig(pass.secrets, name), nil
  if not secret then
    secret, failure = rt.kube.get(secrets.ref(pass.resource.metadata.namespace, name))
  end
  local value = secrets.value(rt, secret, key)
  if not (secret and value) then
    failure = failure or { kind = "NotFound", message = "it has no key " .. key }
    local message = ("Secret %s, for %s: %s"):format(name, path, failure.message)
    return nil, sources.explain(pass, tables.merge(failure, { message = message }))
  end
  local line = rt.secret.reveal(value):match("^([^\r\n]*)\r?\n$") -- `echo` adds a line break; a key file keeps its own
  value = line and rt.secret.wrap(line) or value
  marks.note(pass, value, secret, key)
  pass.secrets[name], pass.plain[value] = secret, booleans.parse(source.plainText or false) or nil
  return value
end

---@param pass TowerPass
---@param node table
---@param path string
---@param only_in? string the key under which values may come from a Secret
---@return Failure?
local function fill(pass, node, path, only_in)
  for _, key in ipairs(tables.sorted_keys(node)) do
    local value, place, failure = node[key], path .. "." .. key, nil
    if config.is_source(value) and only_in then
      failure = select(2, config.invalid(place .. " cannot come from a Secret"))
    elseif config.is_source(value) then
      node[key], failure = fetch(pass, value, place)
    elseif type(value) == "table" then
      failure = fill(pass, value, place, key ~= only_in and only_in or nil)
    end
    if failure then
      return failure
    end
  end
end

---In any other field AWX would take the reference itself for the value. One under `valueFrom` is a piece of a Kubernetes
---manifest, which a playbook may well want.
---@param node table
---@param path string
---@return Failure?
local function refuse_within(node, path)
  for _, key in ipairs(tables.sorted_keys(node)) do
    local value, place = node[key], path .. "." .. key
    if type(value) == "table" and key ~= "valueFrom" then
      local failure = config.is_source(value) and select(2, config.invalid(place .. " cannot come from a Secret"))
        or refuse_within(value, place)
      if failure then
        return failure
      end
    end
  end
end

---Replaces each `{ secretKeyRef = ... }` in the config's secret fields with its value.
---@param pass TowerPass
---@return Failure?
function sources.resolve(pass)
  for _, name in ipairs(tables.sorted_keys(pass.config)) do
    local value, failure = pass.config[name], nil
    if config.is_source(value) then
      pass.config[name], failure = fetch(pass, value, name)
    elseif type(value) == "table" and tables.dig(pass.entry.fields, name, "secret") then
      failure = fill(pass, value, name, pass.entry.fields[name].only_in)
    elseif type(value) == "table" then
      failure = refuse_within(value, name)
    end
    if failure then
      return failure
    end
  end
end

---A text without the secret values of the config, of which those written inline are not known to the runtime.
---@param pass TowerPass
---@param message string
---@return string
function sources.scrub(pass, message)
  local values = {}
  local function collect(node)
    for _, member in pairs(type(node) == "table" and node or {}) do
      collect(member)
    end
    values[#values + 1] = (type(node) == "string" or pass.rt.secret.is(node)) and node or nil
  end
  for name, value in pairs(pass.config or {}) do
    local field = pass.entry.fields[name]
    collect(field and field.secret and not field.steers and value)
  end
  return pass.rt.secret.scrub(message, values)
end

return sources
