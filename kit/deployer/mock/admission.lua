-- What the API server checks and fills in before it stores an object. The mock knows the schema of the operator's own
-- kind; of the others it knows only the commonest slips.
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

---@param object Object
---@return string?
local function bad_metadata(object)
  local name = object.metadata.name
  local is_free_form = object.apiVersion:find("^rbac%.")
  if type(name) ~= "string" or not (is_free_form or (name:find("^[%l%d][%l%d.-]*$") and name:find("[%l%d]$"))) then
    return "metadata.name must be lower-case letters, digits, - and ."
  elseif #name > (object.kind == "Job" and 63 or 253) then
    return "metadata.name is too long"
  end
  for key, value in pairs(object.metadata.labels or {}) do
    if #value > 63 or value:find("[^%w._-]") or value:find("^%W") or value:find("%W$") then
      return ("the value of the label %s is not valid"):format(key)
    end
  end
end

---Edits the object in place.
---@param object Object
---@param schema table lib.schema
---@param rules table? the schema of its kind
---@return Failure? failure
---@return string[]? warnings
function admission.admit(object, schema, rules)
  local problem = wrong_type(rules and object.metadata or object)
  if problem then
    return { kind = "BadRequest", status = 400, retryable = false, message = problem }
  end
  local findings = rules and schema.check(rt, rules, object) or { problems = {}, unknown = {} }
  problem = bad_metadata(object) or findings.problems[1]
  if problem then
    local message = ('%s "%s" is invalid: %s'):format(object.kind, object.metadata.name, problem)
    return { kind = "Invalid", status = 422, retryable = false, message = message }
  end
  object.status = object.status or (rules and rt.json.decode(rt.json.encode(rules.properties.status.default)))
  if object.kind == "Secret" then
    for key, value in pairs(object.stringData or {}) do
      object.data = object.data or {}
      object.data[key] = rt.hash.base64(value)
    end
    object.stringData, object.type = nil, object.type or "Opaque"
  end
  local warnings = {}
  for index, path in ipairs(findings.unknown) do
    warnings[index] = ('unknown field "%s"'):format(path)
  end
  return nil, warnings[1] and warnings
end

return admission
