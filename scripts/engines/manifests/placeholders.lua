-- Fills `${name}` in the strings of a parsed object. What a value holds is never read again, as YAML or as a placeholder.
local inputs = require("engines.common.inputs")

local placeholders = {}

local MOST_ADDED = 3 * 1024 * 1024 -- to one object; the API server takes no more

---The run's values, each as text.
---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@return table<string, string|Secret>? values
---@return Failure? failure
function placeholders.values(rt, attempt, release)
  local values, failure = inputs.merged(rt, attempt, release, attempt:account())
  if not values then
    return nil, failure
  end
  for name, value in pairs(values) do
    if type(value) ~= "string" and not rt.secret.is(value) then
      values[name] = value == rt.json.null and "" or rt.json.encode(value)
    end
  end
  return values
end

---@class Filling
---@field rt Runtime
---@field values table<string, string|Secret>
---@field added integer bytes
---@field problem? string
local Filling = {}
Filling.__index = Filling

---`${{name}}` as a whole value is a number or a boolean, as in an OpenShift Template.
---@param name string
---@return any
function Filling:scalar(name)
  local value = self.values[name]
  local is_scalar = type(value) == "string" and (value == "true" or value == "false" or value:find("^-?%d[%d.]*$"))
  local scalar = nil
  if is_scalar then
    scalar = self.rt.json.decode(value --[[@as string]])
  end
  if scalar == nil then
    self.problem = ("${{%s}} takes a number, true or false; write ${%s} for text"):format(name, name)
  end
  return scalar or false
end

---@param written string
---@param takes_secrets boolean
---@return any
function Filling:text(written, takes_secrets)
  local whole = written:match("^%${{([^{}]+)}}$")
  if whole and self.values[whole] then
    return self:scalar(whole)
  end
  local has_secret = false
  local filled = written:gsub("(%$?)%${([^${}]+)}", function(escape, name)
    local value = self.values[name]
    if not value or self.problem then
      return nil
    elseif escape ~= "" then
      return ("${%s}"):format(name)
    end
    self.added, has_secret = self.added + #value, has_secret or self.rt.secret.is(value)
    if self.added > MOST_ADDED then
      self.problem = ("its placeholders add more than %d MiB"):format(MOST_ADDED / 1024 / 1024)
    elseif has_secret and not takes_secrets then
      self.problem = ("${%s} comes from a Secret, so it may stand only in the data or stringData of one"):format(name)
    end
    return self.rt.secret.reveal(value)
  end)
  return filled
end

---@param node table edited in place
---@param takes_secrets boolean
function Filling:members(node, takes_secrets)
  for key, member in pairs(node) do
    if type(member) == "table" then
      self:members(member, takes_secrets)
    elseif type(member) == "string" and member:find("${", 1, true) then
      node[key] = self:text(member, takes_secrets)
    end
  end
end

---@param rt Runtime
---@param object Object edited in place
---@param values table<string, string|Secret>
---@return string? problem
function placeholders.fill(rt, object, values)
  local filling = setmetatable({ rt = rt, values = values, added = 0 }, Filling)
  local is_secret = object.apiVersion == "v1" and object.kind == "Secret"
  for key, member in pairs(next(values) and object or {}) do
    local field = { member }
    filling:members(field, is_secret and (key == "data" or key == "stringData"))
    object[key] = field[1]
  end
  return filling.problem
end

return placeholders
