-- The entries of spec.operators, with their defaults, and the faults in them that the CRD cannot see.
local failures = require("lib.failures")
local semver = require("lib.semver")
local step = require("lib.step")
local tables = require("lib.tables")
local version_range = require("lib.version_range")

local fail = step.fail

---@class WantedOperator: OperatorSpec
---@field namespace string
---@field mode "all"|"self"
---@field pin? string its desiredCSV or version
---@field range VersionRange

---One version of an operator.
---@class Bundle
---@field name string of its CSV
---@field version? string

local wanted = {}

---The version with which a CSV's name ends by convention, as in amqstreams.v2.5.0-0. A name cannot hold the plus
---sign of a rebuild, so x.v3.14.0-0.1712345678.p is 3.14.0+0.1712345678.p.
---@param name string
---@return string?
function wanted.version_in(name)
  local version = name:gsub("%-(0%.%d+%.p)$", "+%1"):match("[.-]v?(%d+%.%d+%.%d+.*)$")
  return version and semver.parse(version) and version
end

---@param deployment Deployment
---@param written OperatorSpec
---@return WantedOperator
function wanted.entry(deployment, written)
  local operator = { mode = "all" }
  for field, value in pairs(written) do
    operator[field] = value ~= "" and value or operator[field]
  end
  operator.namespace = operator.namespace
    or (operator.mode == "self" and deployment.metadata.namespace or operator.package)
  operator.olm = operator.olm or (operator.catalogImage and "v1")
  operator.config = next(operator.config or {}) and operator.config
  operator.pin = operator.desiredCSV or operator.version
  local range = operator.version or (operator.desiredCSV and wanted.version_in(operator.desiredCSV))
  operator.range = range and version_range.parse(range) or version_range.ANY
  return operator
end

---@param deployment Deployment
---@return WantedOperator[]
function wanted.of(deployment)
  local operators = {}
  for index, written in ipairs(tables.dig(deployment, "spec", "operators") or {}) do
    operators[index] = wanted.entry(deployment, written)
  end
  return operators
end

---@param operator WantedOperator
---@param bundle Bundle
---@return boolean
function wanted.accepts(operator, bundle)
  if operator.desiredCSV then
    return bundle.name == operator.desiredCSV
  end
  return not operator.version or version_range.contains(operator.range, bundle.version)
end

---@param operator WantedOperator
---@param bundles Bundle[]
---@return Bundle[]
function wanted.accepted(operator, bundles)
  local fitting = {}
  for _, bundle in ipairs(bundles) do
    fitting[#fitting + 1] = wanted.accepts(operator, bundle) and bundle or nil
  end
  return fitting
end

---@param operator WantedOperator
---@return string?
local function fault_in(operator)
  if operator.version and not version_range.parse(operator.version) then
    return '.version must be a version or a range, such as 1.2.3, 1.2.x, ^1.2 or ">=1.2 <2"'
  elseif not operator.range[1] then
    return ".version leaves no version that could match"
  elseif #operator.namespace > 63 or operator.namespace:find(".", 1, true) then
    return ".namespace is required, since the package's name cannot be that of a namespace"
  end
end

---@param earlier WantedOperator
---@param later WantedOperator
---@return string?
local function clash(earlier, later)
  local is_apart = earlier.namespace ~= later.namespace
  if earlier.package == later.package and not (is_apart and earlier.mode == "self" and later.mode == "self") then
    return (" repeats %s, which takes mode self and a namespace for each"):format(later.package)
  elseif not is_apart and earlier.mode ~= later.mode and earlier.olm ~= "v1" and later.olm ~= "v1" then
    return (" has another mode than %s, and namespace %s can have only one"):format(earlier.package, later.namespace)
  end
end

---Like `of`, but a mistake ends the step. This is no `Engine.validate`, since the defaults need the namespace.
---@param deployment Deployment
---@return WantedOperator[]
function wanted.checked(deployment)
  local operators = wanted.of(deployment)
  for index, operator in ipairs(operators) do
    local fault = fault_in(operator)
    for earlier = 1, index - 1 do
      fault = fault or clash(operators[earlier], operator)
    end
    if fault then
      fail(failures.config(("spec.operators[%d]%s"):format(index - 1, fault)))
    end
  end
  return operators
end

return wanted
