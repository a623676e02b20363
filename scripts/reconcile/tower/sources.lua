-- Values that come from Secrets, and the marks by which status remembers what was sent without telling what it was.
local config = require("reconcile.tower.config")
local names = require("lib.names")
local secrets = require("services.secrets")
local tables = require("lib.tables")
local text = require("lib.text")

local sources = {}

---@param pass TowerPass
---@param ... string|Secret
---@return string
function sources.digest(pass, ...)
  local joined = pass.resource.metadata.uid
  for _, part in ipairs({ ... }) do
    joined = joined .. ("\n%d:"):format(#part) .. part
  end
  return pass.rt.hash.sha256(joined):sub(1, 16)
end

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
---@param ref any
---@param path string
---@return Secret? value
---@return Failure? failure
local function fetch(pass, ref, path)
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
  -- Nobody can test a guess without the Secret's uid and the AWX token. The first half outlasts a new token, and the
  -- second an edit to another key.
  local uid = secret.metadata.uid
  pass.marks[value] = sources.digest(pass, uid, key, secret.metadata.resourceVersion)
    .. "-"
    .. sources.digest(pass, uid, pass.awx.authorization, value)
  pass.secrets[name] = secret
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
      node[key], failure = fetch(pass, value.secretKeyRef, place)
    elseif type(value) == "table" then
      failure = fill(pass, value, place, key ~= only_in and only_in or nil)
    end
    if failure then
      return failure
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
      pass.config[name], failure = fetch(pass, value.secretKeyRef, name)
    elseif type(value) == "table" and tables.dig(pass.entry.fields, name, "secret") then
      failure = fill(pass, value, name, pass.entry.fields[name].only_in)
    end
    if failure then
      return failure
    end
  end
end

---@param pass TowerPass
---@param value any
---@return string
function sources.mark(pass, value)
  return pass.marks[value] or sources.digest(pass, tostring(value)) -- who can read status can read the spec
end

---@param pass TowerPass
---@param value any
---@param mark? string
---@return boolean
function sources.has_mark(pass, value, mark)
  local current = sources.mark(pass, value)
  return mark ~= nil and (current:sub(1, 16) == mark:sub(1, 16) or current:sub(-16) == mark:sub(-16))
end

---What makes a digest that covers values from Secrets useless to those who cannot read them.
---@param pass TowerPass
---@return string|Secret
function sources.salt(pass)
  local salt = next(pass.secrets) and pass.awx.authorization or ""
  for _, name in ipairs(tables.sorted_keys(pass.secrets)) do
    salt = salt .. pass.secrets[name].metadata.uid
  end
  return salt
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
