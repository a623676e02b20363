-- Checks a value against the structure of a CRD's OpenAPI schema, for where there is no API server to do it.
local tables = require("lib.tables")

local schema = {}

---@param rt Runtime
---@param value any
---@return string
local function type_of(rt, value)
  if type(value) == "table" then
    return rt.json.is_array(value) and "array" or "object"
  end
  return math.type(value) == "integer" and "integer" or type(value)
end

---@class SchemaFindings
---@field problems string[]
---@field unknown string[] the paths of the fields that were dropped

---@param rt Runtime
---@param rules table
---@param value any
---@return string?
local function problem_with(rt, rules, value)
  local found = type_of(rt, value)
  if rules.type and found ~= rules.type and not (rules.type == "number" and found == "integer") then
    local is_scalar = rules.type == "string" and type(value) ~= "table"
    return ("must be of type %s%s"):format(rules.type, is_scalar and "; put it in quotes" or "")
  elseif rules.enum and not tables.index_of(rules.enum, value) then
    return "must be one of " .. table.concat(rules.enum, ", ")
  elseif rules.maxLength and (utf8.len(value) or #value) > rules.maxLength then
    return ("may not be longer than %d characters"):format(rules.maxLength)
  elseif rules.minLength and (utf8.len(value) or #value) < rules.minLength then
    return ("must have at least %d characters"):format(rules.minLength)
  elseif rules.minimum and value < rules.minimum then
    return ("must be greater than or equal to %d"):format(rules.minimum)
  elseif rules.maximum and value > rules.maximum then
    return ("must be less than or equal to %d"):format(rules.maximum)
  elseif rules.maxItems and #value > rules.maxItems then
    return ("may not have more than %d items"):format(rules.maxItems)
  end
end

---@param rt Runtime
---@param rules table
---@param value any
---@param path string
---@param findings SchemaFindings
local function check(rt, rules, value, path, findings)
  local problem = problem_with(rt, rules, value)
  if problem then
    table.insert(findings.problems, path .. " " .. problem)
  elseif rules.type == "array" then
    for index, item in ipairs(value) do
      check(rt, rules.items, item, ("%s[%d]"):format(path, index - 1), findings)
    end
  elseif rules.type == "object" and path ~= "metadata" then
    local prefix = path == "" and "" or path .. "."
    for _, key in ipairs(tables.sorted_keys(value)) do
      local inner = tables.dig(rules, "properties", key) or rules.additionalProperties
      if inner and value[key] ~= rt.json.null then
        check(rt, inner, value[key], prefix .. key, findings)
      elseif inner or not rules["x-kubernetes-preserve-unknown-fields"] then
        value[key] = nil
        findings.unknown[#findings.unknown + 1] = not inner and prefix .. key or nil
      end
    end
    for _, key in ipairs(rules.required or {}) do
      findings.problems[#findings.problems + 1] = value[key] == nil and prefix .. key .. " is required" or nil
    end
  end
end

---Drops null and unknown fields in place, as the API server does.
---@param rt Runtime
---@param rules table
---@param object table
---@return SchemaFindings
function schema.check(rt, rules, object)
  local findings = { problems = {}, unknown = {} }
  check(rt, rules, object, "", findings)
  return findings
end

---The schema of our own kind.
---@param rt Runtime
---@return table
function schema.of_deployment(rt)
  return assert(rt.yaml.objects(asset("commands/deployment-crd.yaml")))[1].spec.versions[1].schema.openAPIV3Schema
end

return schema
