-- Fills `${name}` in the strings of parsed objects, and keeps account of what stays unfilled or unused. What a value
-- holds is never read again, as YAML or as a placeholder.
local annotations = require("engines.manifests.annotations")
local failures = require("lib.failures")
local inputs = require("engines.common.inputs")
local tables = require("lib.tables")
local text = require("lib.text")
local typos = require("lib.typos")

---@class Placeholders
---@field filled table<string, true> the names of the values that have been used
---@field private values table<string, string|Secret>
---@field private gives_values boolean also where all are optional and missing
---@field private earlier? EarlierValues
---@field private unfilled table<string, string> the first file of each
---@field private unfilled_count integer
local Placeholders = {}
Placeholders.__index = Placeholders

local MOST_ADDED = 3 * 1024 * 1024 -- to one object; the API server takes no more
local MOST_NOTED, LONGEST_NAME = 200, 100
local PLACEHOLDER = "(%$?)%${({?)([^${}]*)(}?)"
local HINT = 'Give the value. To keep the text, double its $, or annotate the object %s: "off".'

---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param earlier? EarlierValues
---@return Placeholders? placeholders
---@return Failure? failure
function Placeholders.open(rt, attempt, release, earlier)
  local values, failure = inputs.merged(rt, attempt, release, attempt:account())
  if not values then
    return nil, failure
  end
  for name, value in pairs(values) do
    if type(value) ~= "string" and not rt.secret.is(value) then
      values[name] = value == rt.json.null and "" or rt.json.encode(value)
    end
  end
  local gives_values = (next(values) or tables.dig(attempt.spec, "valuesFrom", 1)) ~= nil
  local self = { values = values, gives_values = gives_values, earlier = earlier }
  self.filled, self.unfilled, self.unfilled_count = {}, {}, 0
  setmetatable(self, Placeholders)
  return self
end

---The work on one object.
---@class Filling
---@field rt Runtime
---@field values table<string, string|Secret>
---@field filled table<string, true>
---@field filled_before table<string, true>
---@field gives_values boolean
---@field added integer bytes
---@field unfilled string[] as they are written
---@field seen table<string, true>
---@field problem? string
---@field lacks_value? boolean that is the problem
local Filling = {}
Filling.__index = Filling

---Only the name is ever shown: what follows it, as in `${name:-default}`, may be a Secret's text.
---@param inside string what stands between the braces
---@param is_double boolean
---@return string? placeholder nothing for the likes of `${1}`
---@return string? name
local function shown(inside, is_double)
  local name = inside:sub(1, LONGEST_NAME):match("^%s*([%a_][%w_.-]*)")
  return name and (is_double and "${{%s}}" or "${%s}"):format(name == inside and name or name .. "..."), name
end

---@param inside string
---@param is_double boolean
---@param is_whole boolean it is all of a value
function Filling:leave(inside, is_double, is_whole)
  local placeholder, name = shown(inside, is_double)
  if self.filled_before[inside] and not self.values[inside] then
    self.problem, self.lacks_value = ("${%s} has no value, and had one before"):format(inside), true
  elseif name and is_whole and self.gives_values then
    local meant = typos.meant(name, tables.sorted_keys(self.values))
    self.problem = ("%s has no value%s"):format(placeholder, meant and (", though %s is given"):format(meant) or "")
    self.lacks_value = true
  elseif placeholder and not self.seen[placeholder] and #self.unfilled < MOST_NOTED then
    self.unfilled[#self.unfilled + 1], self.seen[placeholder] = placeholder, true
  end
end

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
    self.problem = self.problem or ("${{%s}} takes a number, true or false; write ${%s} for text"):format(name, name)
  end
  self.filled[name] = true
  return scalar or false
end

---@param name string
---@param takes_secrets boolean
---@return string
function Filling:value(name, takes_secrets)
  local value = self.values[name]
  self.added, self.filled[name] = self.added + #value, true
  if self.added > MOST_ADDED then
    self.problem = ("its placeholders add more than %d MiB"):format(MOST_ADDED / 1024 / 1024)
  elseif self.rt.secret.is(value) and not takes_secrets then
    self.problem = ("${%s} comes from a Secret, so it may stand only in the data or stringData of one"):format(name)
  end
  return self.rt.secret.reveal(value)
end

---@param written string
---@param takes_secrets boolean
---@return any
function Filling:text(written, takes_secrets)
  local scalar = written:match("^%${{([^{}]+)}}$")
  if scalar and self.values[scalar] then
    return self:scalar(scalar)
  end
  local is_whole = text.trim(written):find("^%${{?[^${}]+}}?$") ~= nil
  local filled = written:gsub(PLACEHOLDER, function(escape, brace, inside, close)
    if escape ~= "" then
      return "${" .. brace .. inside .. close
    elseif close == "" or self.problem then
      return nil
    elseif brace == "" and self.values[inside] then
      return self:value(inside, takes_secrets)
    end
    self:leave(inside, brace ~= "", is_whole)
  end)
  return filled
end

---In order, so that the same release always gives the same message. A key is never filled.
---@param node any a table is edited in place
---@param takes_secrets boolean
---@return any
function Filling:walk(node, takes_secrets)
  if type(node) ~= "table" then
    if type(node) == "string" and node:find("${", 1, true) then
      return self:text(node, takes_secrets)
    end
    return node
  end
  for index, item in ipairs(node) do
    node[index] = self:walk(item, takes_secrets)
  end
  for _, key in ipairs(node[1] == nil and tables.sorted_keys(node) or {}) do
    local inside = not self.problem and key:find("${", 1, true) and key:match("%${([^${}]+)}")
    if inside then
      self:leave(inside, false, false)
    end
    node[key] = self:walk(node[key], takes_secrets)
  end
  return node
end

---@param problem string
---@return Failure
local function lacks_value(problem)
  return failures.config(problem, HINT:format(annotations.PLACEHOLDERS))
end

---@param rt Runtime
---@param object Object edited in place
---@param path string
---@return string[]? unfilled the placeholders that are left in it
---@return Failure? failure
function Placeholders:fill(rt, object, path)
  if annotations.get(object, annotations.PLACEHOLDERS) ~= nil then -- a wrong value is refused later
    return {}
  end
  local filling = { rt = rt, values = self.values, filled = self.filled, gives_values = self.gives_values, added = 0 }
  filling.filled_before, filling.unfilled, filling.seen = self.earlier and self.earlier.filled or {}, {}, {}
  setmetatable(filling, Filling)
  local is_secret = object.apiVersion == "v1" and object.kind == "Secret"
  for _, key in ipairs(tables.sorted_keys(object)) do
    object[key] = filling:walk(object[key], is_secret and (key == "data" or key == "stringData"))
  end
  if filling.problem then
    return nil,
      filling.lacks_value and lacks_value(filling.problem) or failures.config(filling.problem, failures.MEND_THE_FILE)
  end
  for _, placeholder in ipairs(filling.unfilled) do
    if not self.unfilled[placeholder] and self.unfilled_count < MOST_NOTED then
      self.unfilled[placeholder], self.unfilled_count = path, self.unfilled_count + 1
    end
  end
  return filling.unfilled
end

---Finds a value that has gone since a revision which does not list what it filled.
---@param rt Runtime
---@param object Object as it would be stored
---@param unfilled string[]
---@return Failure?
function Placeholders:compare(rt, object, unfilled)
  if not self.earlier then
    return nil
  end
  local placeholder, failure = self.earlier:find_replaced(rt, object, unfilled)
  return placeholder and lacks_value(placeholder .. " has no value, and the installed object has one there") or failure
end

---@return Warning[]
function Placeholders:warnings()
  local warnings, unused = {}, {}
  local unfilled = text.listing(tables.sorted_keys(self.unfilled), 10, function(placeholder)
    return ("%s in %s"):format(placeholder, self.unfilled[placeholder])
  end)
  for _, name in ipairs(tables.sorted_keys(self.values)) do
    unused[#unused + 1] = not self.filled[name] and name or nil
  end
  if unfilled ~= "" then
    local message = ("These placeholders are not filled, and stay as text: %s."):format(unfilled)
    table.insert(warnings, { reason = "UnfilledPlaceholders", message = message })
  end
  if unused[1] then
    local message = ("No placeholder uses these values: %s."):format(text.listing(unused, 10))
    table.insert(warnings, { reason = "UnusedValues", message = message })
  end
  return warnings
end

return Placeholders
