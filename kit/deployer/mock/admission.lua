-- What the API server checks and fills in before it stores an object. The mock knows the schema of the operator's own
-- kind; of the others it knows only the commonest mistakes.
local rt = require("deployer.native").rt

local admission = {}

local LISTS = {}
for name in
  ("args command conditions containers env envFrom finalizers imagePullSecrets initContainers ownerReferences params subjects tolerations volumeMounts volumes"):gmatch(
    "%S+"
  )
do
  LISTS[name] = true
end
local MAPS = { annotations = true, data = true, labels = true, nodeSelector = true, stringData = true }

---@param node table
---@return string?
local function wrong_type(node)
  for key, value in pairs(node) do
    local is_table = type(value) == "table"
    if LISTS[key] and is_table and not rt.json.is_array(value) then
      return key .. " must be a list; an empty one is rt.json.array()"
    elseif MAPS[key] and is_table then
      for name, member in pairs(value) do
        if type(name) ~= "string" or type(member) ~= "string" then
          return key .. " must be a map of strings"
        end
      end
    end
    local problem = is_table and not MAPS[key] and key ~= "value" and key ~= "default" and wrong_type(value)
    if problem then
      return problem
    end
  end
end

---@param name string
---@return boolean
local function is_subdomain(name)
  local dotted = "." .. name .. "."
  return not (name:find("[^%l%d.-]") or dotted:find("%.[.-]") or dotted:find("%-%."))
end

---@param value string
---@return boolean
local function is_label_value(value)
  return #value <= 63 and not (value:find("[^%w._-]") or value:find("^%W") or value:find("%W$"))
end

---@param object Object
---@return string?
local function bad_metadata(object)
  local name = object.metadata.name
  local is_free_form = object.apiVersion:find("^rbac%.")
  if type(name) ~= "string" or not (is_free_form or is_subdomain(name)) then
    return "metadata.name must be lower-case letters, digits, - and ."
  elseif #name > (object.kind == "Job" and 63 or 253) then
    return "metadata.name is too long"
  end
  for key, value in pairs(object.metadata.labels or {}) do
    local prefix, rest = key:match("^(.-)/(.+)$")
    if not (is_label_value(value) and is_label_value(rest or key) and is_subdomain(prefix or "none")) then
      return ("the label %s is not valid"):format(key)
    end
  end
end

---Checks a ConfigMap or a Secret, and gives it its stored form.
---@param object Object
---@param old Object?
---@return string? problem
local function settle_data(object, old)
  local data = object.data or {}
  if object.kind == "Secret" then
    for key, value in pairs(object.stringData or {}) do
      data[key] = rt.hash.base64(value)
    end
    object.stringData, object.type = nil, object.type or "Opaque"
  end
  object.data = next(data) and data or nil
  for key in pairs(data) do
    if not key:find("^[%w._-]+$") then
      return ("the key %s must be letters, digits, -, _ and ."):format(key)
    end
  end
  if old and old.immutable and rt.json.encode(old.data or {}) ~= rt.json.encode(data) then
    return "data is immutable when `immutable` is set"
  end
end

---Drops the fields that a schema does not have.
---@param node any
---@param rules table?
local function prune(node, rules)
  if type(node) ~= "table" or not rules or rules["x-kubernetes-preserve-unknown-fields"] then
    return
  end
  for key, member in pairs(node) do
    if rules.properties and not rules.properties[key] then
      node[key] = nil
    else
      prune(member, rules.items or (rules.properties and rules.properties[key]))
    end
  end
end

---Edits the object in place.
---@param object Object
---@param schema table lib.schema
---@param rules table? the schema of its kind
---@param old Object? the version that it replaces
---@return Failure? failure
---@return string[]? warnings
function admission.admit(object, schema, rules, old)
  local problem = wrong_type(rules and object.metadata or object)
  if problem then
    return { kind = "BadRequest", status = 400, retryable = false, message = problem }
  end
  local findings = rules and schema.check(rt, rules, object) or { problems = {}, unknown = {} }
  local has_data = object.apiVersion == "v1" and (object.kind == "ConfigMap" or object.kind == "Secret")
  problem = bad_metadata(object) or findings.problems[1] or (has_data and settle_data(object, old)) or nil
  if problem then
    local message = ('%s "%s" is invalid: %s'):format(object.kind, object.metadata.name, problem)
    return { kind = "Invalid", status = 422, retryable = false, message = message }
  end
  object.status = object.status or (rules and rt.json.decode(rt.json.encode(rules.properties.status.default)))
  prune(object.spec, rules and rules.properties.spec)
  prune(object.status, rules and rules.properties.status)
  local warnings = {}
  for index, path in ipairs(findings.unknown) do
    warnings[index] = ('unknown field "%s"'):format(path)
  end
  return nil, warnings[1] and warnings
end

return admission
