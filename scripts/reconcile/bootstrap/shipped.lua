-- The objects in manifests/ and in the site's YAML files. They are read as the policy loads, so a fault rejects it.
local tables = require("lib.tables")
local text = require("lib.text")
local yaml = require("yaml")

-- A YAML file in one of these is an asset of a module.
local MODULE_FOLDERS = tables.set("commands credentials engines health lib reconcile services types")

---@param map any
---@return boolean
local function is_text_map(map)
  for key, value in pairs(type(map) == "table" and map or { map }) do
    if type(key) ~= "string" or type(value) ~= "string" then
      return false
    end
  end
  return true
end

---@param object table
---@return string?
local function problem_of(object)
  local namespace = tables.dig(object, "metadata", "namespace")
  if not text.given(object.apiVersion) then
    return "has no apiVersion"
  elseif not text.given(tables.dig(object, "metadata", "name")) then
    return "has no metadata.name"
  elseif namespace ~= nil and type(namespace) ~= "string" then
    return "has a metadata.namespace that is not text"
  elseif object.apiVersion == "v1" and object.kind == "Secret" then
    return "cannot be shipped, because a policy is readable as a ConfigMap"
  end
  for _, field in ipairs({ "labels", "annotations" }) do
    if not is_text_map(tables.dig(object, "metadata", field)) then
      return ("must have text for each of its %s; quote numbers and booleans"):format(field)
    end
  end
end

---@param content string
---@return Object[]? objects
---@return string? problem
local function parse(content)
  local found, failure = yaml.objects(content)
  if failure and failure.kind ~= "Empty" then
    return nil, failure.message
  end
  for _, object in ipairs(found or {}) do
    local problem = problem_of(object)
    if problem then
      return nil, ("the %s %s"):format(object.kind, problem)
    end
  end
  return found or {}
end

---@param content string
---@return integer line at which the first faulty document starts
local function line_of_fault(content)
  local first, number, lines = 1, 0, {}
  for line in (content .. "\n---\n"):gmatch("([^\n]*)\n") do
    number = number + 1
    if not line:find("^%-%-%-") then
      lines[#lines + 1] = line
    elseif parse(table.concat(lines, "\n")) then
      first, lines = number + 1, {}
    else
      return first
    end
  end
  return 1
end

---@param name string
---@return Object[]
local function read(name)
  local content = asset(name)
  local found, problem = parse(content)
  if not found then
    local line, rest = assert(problem):match("^line (%d+)[^:]*: (.*)")
    error(("%s:%s: %s"):format(name, line or line_of_fault(content), rest or problem), 0)
  end
  for _, object in ipairs(found) do
    -- An object that was exported from a cluster has status and metadata that only the API server may set.
    local metadata = object.metadata
    object.status, object.metadata = nil, { name = metadata.name, namespace = text.given(metadata.namespace) }
    object.metadata.labels = tables.dig(metadata, "labels")
    object.metadata.annotations = tables.dig(metadata, "annotations")
  end
  return found
end

---Whether a site's file outside manifests/ is meant to be applied, and is not data for its modules or for Kustomize.
---@param content string
---@return boolean
local function holds_objects(content)
  local documents = yaml.decode(content)
  for _, document in ipairs(documents or {}) do
    local version = tables.dig(document, "apiVersion")
    local is_object = version or (tables.dig(document, "kind") and tables.dig(document, "metadata"))
    if is_object and not tostring(version):find("^kustomize%.config%.k8s%.io/") then
      return true
    end
  end
  return documents == nil -- `read` reports the syntax error
end

local origins, by_origin = assets(), { bundled = {}, site = {} }
for _, name in ipairs(tables.sorted_keys(origins)) do
  local origin, folder = origins[name], name:match("^([^.]+)%..*%.yaml$")
  local is_loose = origin == "site" and name:find("%.yaml$") and not MODULE_FOLDERS[folder or ""]
  if folder == "manifests" or (is_loose and holds_objects(asset(name))) then
    by_origin[origin] = tables.concat(by_origin[origin], read(name))
  end
end

---@type { bundled: Object[], site: Object[] }
return by_origin
