-- Reads a resource's spec into a config that has one spelling and one type for each field.
local kinds = require("reconcile.tower.kinds")
local names = require("lib.names")
local step = require("lib.step")
local tables = require("lib.tables")
local templates = require("reconcile.tower.templates")
local text = require("lib.text")
local values = require("reconcile.tower.values")

local config = {}

local DEEPEST = 32
local CONNECTION = tables.set("host username password oauthtoken token verify_ssl config_file")
-- The old operator's modules took these, and today's AWX ignores them.
local RETIRED = tables.set("custom_virtualenv insights_credential source_script update_on_project_update")

---Ends the step with a fault in the spec.
---@param message string a format
---@param ... any
function config.invalid(message, ...)
  step.fail({ kind = "InvalidSpec", retryable = false, message = message:format(...) })
end

---@param value any
---@return boolean
function config.is_secret_ref(value)
  return type(value) == "table" and value.secretKeyRef ~= nil
end

---The connection comes from `spec.secret` alone, so the modules' own options for it are ignored.
---@param key string
---@return boolean
local function is_connection_option(key)
  local option = key:match("^tower_(.*)") or key:match("^controller_(.*)")
  return key == "validate_certs" or key == "request_timeout" or CONNECTION[option] == true
end

---@param rt Runtime
---@param field TowerField?
---@param value any
---@param path string
---@return any
local function convert(rt, field, value, path)
  if config.is_secret_ref(value) then
    local is_allowed = field and field.secret and (field.type == "text" or field.type == "any")
    return is_allowed and value or config.invalid("%s cannot come from a Secret", path)
  elseif not field then
    return value
  end
  local converted, expected = values.convert(rt, field.type, value)
  if converted == nil then
    config.invalid("%s must be %s", path, expected)
  end
  return field.values and field.values[converted] or converted
end

---@param rt Runtime
---@param kind TowerKind
---@param written table with its templates expanded
---@param path string
---@return table config
function config.normalize(rt, kind, written, path)
  local normal = {}
  for _, key in ipairs(tables.sorted_keys(written)) do
    local name, value = kind.aliases[key] or key, tables.dig(written, key)
    if value ~= nil and not is_connection_option(key) and (name == key or tables.dig(written, name) == nil) then
      normal[name] = convert(rt, kind.fields[name], value, path .. "." .. key)
    end
  end
  local problem = kind.prepare and kind.prepare(normal)
  if normal.state and not tables.index_of(kind.states, normal.state) then
    problem = "state must be " .. table.concat(kind.states, " or ")
  end
  for _, name in ipairs(kind.required) do
    problem = problem or ((normal[name] or "") == "" and "needs " .. name) or nil
  end
  return problem and config.invalid("%s: %s", path, problem) or normal
end

---A copy in which the templates of every string are expanded.
---@param rt Runtime
---@param node any
---@param path string
---@param options { metadata: table, is_secret: boolean? }
---@param depth integer
---@return any
local function expand(rt, node, path, options, depth)
  if type(node) == "string" then
    local expanded, refused = templates.expand(node, options.metadata)
    if refused then -- in a secret field it may be a piece of a password, so only its start is quoted
      refused = options.is_secret and refused:sub(1, 2) .. (refused:match("^..( *lookup)") or "") .. " ..." or refused
      local message = "%s has the template %s, which is not evaluated; to pass it on, put it in {%%raw%%}"
      config.invalid(message, path, text.head(refused, 100))
    end
    return expanded
  elseif type(node) ~= "table" then
    return node
  elseif depth >= DEEPEST then
    config.invalid("%s is nested more than %d deep", text.head(path, 100), DEEPEST)
  end
  local copy = rt.json.is_array(node) and rt.json.array() or {}
  for _, key in ipairs(tables.sorted_keys(node)) do
    copy[key] = expand(rt, node[key], path .. "." .. key, options, depth + 1)
  end
  return copy
end

---@param resource Object
---@param key string
---@return string?
local function spec_text(resource, key)
  local value = text.given(tables.dig(resource, "spec", key))
  return value and (templates.expand(value, resource.metadata))
end

---@param resource Object
---@return string
function config.secret_name(resource)
  local name = spec_text(resource, "secret")
  if not names.is_valid(name) then
    config.invalid("spec.secret must be the name of a Secret in this namespace")
  end
  return name --[[@as string]]
end

---@param resource Object
---@return TowerKind kind for a Module, the one that it names
function config.kind(resource)
  if resource.kind ~= "Module" then
    return kinds.by_name[resource.kind]
  end
  local name = spec_text(resource, "name") or ""
  local kind = kinds.by_module[(name:gsub("^%l+%.%l+%.", ""):gsub("^tower_", ""))]
  if not kind then
    local known = table.concat(tables.sorted_keys(kinds.by_module), ", ")
    config.invalid('spec.name "%s" is none of the modules %s', text.head(name, 100), known)
  end
  return kind
end

---@param rt Runtime
---@param resource Object
---@return table config
---@return TowerKind kind
function config.read(rt, resource)
  local kind, holder = config.kind(resource), resource.kind == "Module" and "parameters" or "config"
  local path, written, expanded = "spec." .. holder, tables.dig(resource, "spec", holder), {}
  if not tables.is_map(rt, written) then
    config.invalid("%s must be a map", path)
  end
  for _, key in ipairs(tables.sorted_keys(written)) do
    if not is_connection_option(key) then
      local is_secret = tables.dig(kind.fields, kind.aliases[key] or key, "secret")
      expanded[key] =
        expand(rt, written[key], path .. "." .. key, { metadata = resource.metadata, is_secret = is_secret }, 0)
    end
  end
  return config.normalize(rt, kind, expanded, path), kind
end

---The config of a resource that may be invalid, or may have become a Module of another kind.
---@param rt Runtime
---@param resource Object
---@param kind TowerKind
---@return table?
function config.try_read(rt, resource, kind)
  local written, read_as = step.try(config.read, rt, resource)
  return written and tables.dig(read_as, "endpoint") == kind.endpoint and written or nil
end

---Refuses a key that neither the table of kinds nor this AWX knows. AWX would drop it silently, and with a typo in
---`organization` the config would mean another object.
---@param ctx TowerContext
function config.check_keys(ctx)
  local kind, unknown, actions = ctx.kind, {}, nil
  for _, key in ipairs(tables.sorted_keys(ctx.config)) do
    if not (kind.fields[key] or RETIRED[key]) then
      if not actions and kind.handler == "object" then
        actions = tables.dig(step.need(ctx.awx:call("OPTIONS", kind.endpoint .. "/")), "actions") or {}
      end
      unknown[#unknown + 1] = not (tables.dig(actions, "GET", key) or tables.dig(actions, "POST", key)) and key or nil
    end
  end
  if unknown[1] then
    config.invalid("the kind %s has no key %s", kind.kind, text.listing(unknown, 10))
  end
end

return config
