-- Reads a resource's spec into its entry of the table and a config with one spelling and one type for each field.
local booleans = require("lib.booleans")
local kinds = require("reconcile.tower.kinds")
local names = require("lib.names")
local tables = require("lib.tables")
local templates = require("reconcile.tower.templates")
local text = require("lib.text")

local config = {}

local DEEPEST = 32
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

---The value of JSON or YAML in a string, in which nothing at all is an empty map.
---@param rt Runtime
---@param value string
---@return any
function config.parse(rt, value)
  local parsed = rt.json.decode(value)
  if parsed ~= nil then
    return parsed
  end
  local documents = rt.yaml.decode(value)
  return documents and #documents <= 1 and (documents[1] or {}) or nil
end

---@param rt Runtime
---@param node any
---@param path string
---@param context { metadata: table, secret: boolean?, depth: integer }
---@return any expanded
---@return string? problem
local function expand(rt, node, path, context)
  if type(node) == "string" then
    local expanded, refused = templates.expand(node, context.metadata)
    if refused and context.secret then -- it may be a piece of a password
      refused = refused:sub(1, 2) .. (refused:match("^..( *lookup)") or "") .. " ..."
    end
    return expanded,
      refused and ("%s has the template %s, which is not evaluated; to pass it on, put it in {%%raw%%}"):format(
        path,
        text.head(refused, 100)
      )
  elseif type(node) ~= "table" then
    return node
  elseif context.depth > DEEPEST then
    return nil, ("%s is nested more than %d deep"):format(text.head(path, 100), DEEPEST)
  end
  local copy, inner = rt.json.is_array(node) and rt.json.array() or {}, tables.merge(context)
  inner.depth = context.depth + 1
  for _, key in ipairs(tables.sorted_keys(node)) do
    local member, problem = expand(rt, node[key], path .. "." .. key, inner)
    if problem then
      return nil, problem
    end
    copy[key] = member
  end
  return copy
end

---@param value any
---@return string|table|nil
local function as_name(value)
  if type(value) == "table" then
    return type(value.name) == "string" and value or nil
  end
  return (type(value) == "string" or type(value) == "number") and tostring(value) or nil
end

---Each gives nil for a value that is not of its type.
---@type table<string, { [1]: string, [2]: fun(rt: Runtime, value: any): any }>
local TYPES = {
  any = {
    "a value",
    function(_, value)
      return value
    end,
  },
  text = {
    "text",
    function(rt, value)
      local words = {}
      for index, item in ipairs(rt.json.is_array(value) and value or { value }) do -- a list, such as of tags
        if type(item) == "table" or item == rt.json.null then
          return nil
        end
        words[index] = tostring(item)
      end
      return table.concat(words, ",")
    end,
  },
  flag = {
    "true or false",
    function(_, value)
      return booleans.parse(value)
    end,
  },
  count = {
    "a whole number",
    function(_, value)
      return math.tointeger(tonumber(value) or 0.5)
    end,
  },
  vars = {
    "a map, or one in JSON or YAML",
    function(rt, value)
      local map = type(value) == "string" and config.parse(rt, value) or value
      return tables.is_map(rt, map) and value or nil
    end,
  },
  data = {
    "a map",
    function(rt, value)
      local parsed = type(value) == "string" and config.parse(rt, value) or value
      return tables.is_map(rt, parsed) and parsed or nil
    end,
  },
  list = {
    "a list",
    function(rt, value)
      local parsed = type(value) == "string" and config.parse(rt, value) or value
      return rt.json.is_array(parsed) and parsed or nil
    end,
  },
  reference = {
    "a name",
    function(_, value)
      return as_name(value)
    end,
  },
  links = {
    "a list of names",
    function(rt, value)
      local list = {}
      for word in (type(value) == "string" and value or ""):gmatch("[^,]+") do -- as Ansible reads a list
        list[#list + 1] = text.given(text.trim(word))
      end
      for index, item in ipairs(rt.json.is_array(value) and value or type(value) == "string" and {} or { value }) do
        list[index] = as_name(item)
        if not list[index] or list[index] == "" then
          return nil
        end
      end
      return list
    end,
  },
}

---@param key string
---@return boolean
local function is_dropped(key)
  local option = key:match("^tower_(.*)") or key:match("^controller_(.*)")
  return key == "state" or key == "validate_certs" or key == "request_timeout" or CONNECTION[option] == true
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
        value = TYPES[field.type][2](rt, value)
        if value == nil then
          return config.invalid(("%s.%s must be %s"):format(path, key, TYPES[field.type][1]))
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
    local context = { metadata = resource.metadata, secret = field and field.secret, depth = 1 }
    if not is_dropped(key) then
      local value, problem = expand(rt, written[key], path .. "." .. key, context)
      if problem then
        return config.invalid(problem)
      end
      expanded[key] = value
    end
  end
  return config.normalize(rt, entry, expanded, path)
end

return config
