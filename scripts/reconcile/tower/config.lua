-- Reads a resource's spec into its entry of the table and a config with one spelling and one type for each field.
local kinds = require("reconcile.tower.kinds")
local names = require("lib.names")
local tables = require("lib.tables")
local templates = require("reconcile.tower.templates")
local text = require("lib.text")
local values = require("reconcile.tower.values")

local config = {}

local CONNECTION = tables.set("host username password oauthtoken token verify_ssl config_file")

---@param message string
---@return nil
---@return Failure
function config.invalid(message)
  return nil, { kind = "InvalidSpec", retryable = false, message = message }
end

---@param value any
---@return boolean
function config.is_source(value)
  return type(value) == "table" and value.secretKeyRef ~= nil
end

---@param key string
---@return boolean
local function is_dropped(key)
  local option = key:match("^tower_(.*)") or key:match("^controller_(.*)")
  return key == "validate_certs" or key == "request_timeout" or CONNECTION[option] == true
end

---@param rt Runtime
---@param entry TowerKind
---@param written table with its templates expanded
---@param path string
---@return table? config
---@return Failure? failure
function config.normalize(rt, entry, written, path)
  local normal = {}
  for _, key in ipairs(tables.sorted_keys(written)) do
    local name, value = entry.aliases[key] or key, tables.dig(written, key)
    local field = entry.fields[name]
    if value ~= nil and not is_dropped(key) and (name == key or tables.dig(written, name) == nil) then
      if field and not config.is_source(value) then
        local expected
        value, expected = values.convert(rt, field.type, value)
        if value == nil then
          return config.invalid(("%s.%s must be %s"):format(path, key, expected))
        end
      elseif
        config.is_source(value) and not (field and field.secret and (field.type == "text" or field.type == "any"))
      then
        return config.invalid(("%s.%s cannot come from a Secret"):format(path, key))
      end
      normal[name] = field and field.values and field.values[value] or value
    end
  end
  local problem = entry.prepare and entry.prepare(normal)
  if normal.state and not tables.index_of(entry.states, normal.state) then
    problem = "state must be " .. table.concat(entry.states, " or ")
  end
  for _, name in ipairs(entry.required) do
    problem = problem or ((normal[name] or "") == "" and "needs " .. name) or nil
  end
  if problem then
    return config.invalid(("%s: %s"):format(path, problem))
  end
  return normal
end

---@param resource Object
---@param key string
---@return string?
local function expanded_text(resource, key)
  local value = text.given(tables.dig(resource, "spec", key))
  return value and (templates.expand(value, resource.metadata))
end

---@param resource Object
---@return string? name
---@return Failure? failure
function config.secret_name(resource)
  local name = expanded_text(resource, "secret")
  if not names.is_valid(name) then
    return config.invalid("spec.secret must be the name of a Secret in this namespace")
  end
  return name
end

---@param resource Object
---@return TowerKind? entry for a Module, that of the kind that it names
---@return Failure? failure
function config.entry(resource)
  if resource.kind ~= "Module" then
    return kinds.by_name[resource.kind]
  end
  local name = expanded_text(resource, "name") or ""
  local entry = kinds.by_module[(name:gsub("^%l+%.%l+%.", ""):gsub("^tower_", ""))]
  if not entry then
    local known = table.concat(tables.sorted_keys(kinds.by_module), ", ")
    return config.invalid(('spec.name "%s" is none of the modules %s'):format(text.head(name, 100), known))
  end
  return entry
end

---@param rt Runtime
---@param resource Object
---@param entry TowerKind
---@return table? config
---@return Failure? failure
function config.read(rt, resource, entry)
  local holder = resource.kind == "Module" and "parameters" or "config"
  local path, written, expanded = "spec." .. holder, tables.dig(resource, "spec", holder), {}
  if not tables.is_map(rt, written) then
    return config.invalid(path .. " must be a map")
  end
  for _, key in ipairs(tables.sorted_keys(written)) do
    local field = entry.fields[entry.aliases[key] or key]
    local context = { metadata = resource.metadata, secret = field and field.secret }
    if not is_dropped(key) then
      local value, problem = templates.expand_all(rt, written[key], path .. "." .. key, context)
      if problem then
        return config.invalid(problem)
      end
      expanded[key] = value
    end
  end
  return config.normalize(rt, entry, expanded, path)
end

return config
