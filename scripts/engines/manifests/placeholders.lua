-- Fills `${name}` in the strings of parsed objects, and notes what stays unfilled or unused. A value is inserted as
-- text: it is never read again as YAML or as a placeholder.
local annotations = require("engines.manifests.annotations")
local failures = require("lib.failures")
local inputs = require("engines.common.inputs")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local typos = require("lib.typos")
local need, fail = step.need, step.fail

---@class Placeholders
---@field filled table<string, true> the names of the values that have been used
---@field private installed? InstalledValues
---@field private values table<string, string|Secret>
---@field private has_values boolean the Deployment gives some, even if all are optional and missing
---@field private unfilled table<string, string> the first file of each
---@field private unfilled_count integer
local Placeholders = {}
Placeholders.__index = Placeholders

---The object that is being filled.
---@class Filling
---@field rt Runtime
---@field title string
---@field added integer bytes
---@field unfilled string[] as they are written
---@field takes_secrets? boolean the walk is in the data of a Secret

local MOST_ADDED_MIB = 3 -- to one object; the API server takes no more
local MOST_NOTED, LONGEST_NAME = 200, 100
local PLACEHOLDER = "(%$?)%${({?)([^${}]*)(}?)"
local GIVE_THE_VALUE = ('Give the value. To keep the text, double its $, or annotate the object %s: "off".'):format(
  annotations.PLACEHOLDERS
)

---@param rt Runtime
---@param attempt Attempt
---@param installed? InstalledValues
---@return Placeholders
function Placeholders.open(rt, attempt, installed)
  local values = need(inputs.merged(rt, attempt, need(attempt:release()), attempt:account()))
  for name, value in pairs(values) do
    if type(value) ~= "string" and not rt.secret.is(value) then
      values[name] = value == rt.json.null and "" or rt.json.encode(value)
    end
  end
  return setmetatable({
    values = values,
    has_values = (next(values) or tables.dig(attempt.spec, "valuesFrom", 1)) ~= nil,
    filled = {},
    installed = installed,
    unfilled = {},
    unfilled_count = 0,
  }, Placeholders)
end

---@param filling Filling
---@param problem string
---@param hint? string
local function refuse(filling, problem, hint)
  fail(failures.config(("%s: %s"):format(filling.title, problem), hint or failures.FIX_THE_FILE))
end

---A placeholder with no value may be a script's variable, so it stays as text, with a warning. It is an error if it had
---a value before, or if it is the whole of a field and the Deployment gives other values.
---@private
---@param filling Filling
---@param inside string what stands between the braces
---@param is_double? boolean it is written `${{name}}`
---@param is_whole? boolean
function Placeholders:leave(filling, inside, is_double, is_whole)
  local name = inside:sub(1, LONGEST_NAME):match("^%s*([%a_][%w_.-]*)")
  if self.installed and self.installed.filled[inside] and not self.values[inside] then
    refuse(filling, ("${%s} has no value, and had one before"):format(inside), GIVE_THE_VALUE)
  elseif not name then -- such as `${1}`
    return
  end
  -- Only the name is shown, because what follows it in `${name:-default}` may be a Secret's text.
  local shown = (is_double and "${{%s}}" or "${%s}"):format(name == inside and name or name .. "...")
  if is_whole and self.has_values then
    local meant = typos.meant(name, tables.sorted_keys(self.values))
    local aside = meant and (", though %s is given"):format(meant) or ""
    refuse(filling, ("%s has no value%s"):format(shown, aside), GIVE_THE_VALUE)
  elseif #filling.unfilled < MOST_NOTED and not tables.index_of(filling.unfilled, shown) then
    table.insert(filling.unfilled, shown)
  end
  if not self.unfilled[shown] and self.unfilled_count < MOST_NOTED then
    self.unfilled[shown], self.unfilled_count = filling.title, self.unfilled_count + 1
  end
end

---`${{name}}` as the whole of a field is a number or a boolean, as in an OpenShift Template.
---@private
---@param filling Filling
---@param name string
---@return number|boolean
function Placeholders:scalar(filling, name)
  local value, scalar = self.values[name], nil
  if type(value) == "string" and (value == "true" or value == "false" or value:find("^-?%d[%d.]*$")) then
    scalar = filling.rt.json.decode(value)
  end
  if scalar == nil then
    refuse(filling, ("${{%s}} takes a number, true or false; write ${%s} for text"):format(name, name))
  end
  self.filled[name] = true
  return scalar
end

---@private
---@param filling Filling
---@param name string
---@return string
function Placeholders:value(filling, name)
  local value = self.values[name]
  filling.added, self.filled[name] = filling.added + #value, true
  if filling.added > MOST_ADDED_MIB * 1024 * 1024 then
    refuse(filling, ("its placeholders add more than %d MiB"):format(MOST_ADDED_MIB))
  elseif filling.rt.secret.is(value) and not filling.takes_secrets then
    refuse(filling, ("${%s} comes from a Secret, so it may stand only in the data or stringData of one"):format(name))
  end
  return filling.rt.secret.reveal(value)
end

---@private
---@param filling Filling
---@param written string
---@return any
function Placeholders:fill_text(filling, written)
  local scalar = written:match("^%${{([^{}]+)}}$")
  if scalar and self.values[scalar] then
    return self:scalar(filling, scalar)
  end
  local is_whole = text.trim(written):find("^%${{?[^${}]+}}?$") ~= nil
  local filled = written:gsub(PLACEHOLDER, function(escape, brace, inside, close)
    if escape ~= "" then
      return "${" .. brace .. inside .. close
    elseif close ~= "" and brace == "" and self.values[inside] then
      return self:value(filling, inside)
    elseif close ~= "" then
      self:leave(filling, inside, brace ~= "", is_whole)
    end
  end)
  return filled
end

---Keys are taken in order, so that the same release always gives the same message. A key is never filled.
---@private
---@param filling Filling
---@param node any a table is edited in place
---@return any
function Placeholders:walk(filling, node)
  if type(node) == "string" and node:find("${", 1, true) then
    return self:fill_text(filling, node)
  elseif type(node) ~= "table" then
    return node
  end
  for index, item in ipairs(node) do
    node[index] = self:walk(filling, item)
  end
  for _, key in ipairs(node[1] == nil and tables.sorted_keys(node) or {}) do
    local inside = key:find("${", 1, true) and key:match("%${([^${}]+)}")
    if inside then
      self:leave(filling, inside)
    end
    node[key] = self:walk(filling, node[key])
  end
  return node
end

---@param rt Runtime
---@param object Object edited in place
---@param title string of the object and its file, for messages
---@return Filling
function Placeholders:fill(rt, object, title)
  local filling = { rt = rt, title = title, added = 0, unfilled = {} }
  if annotations.get(object, annotations.PLACEHOLDERS) ~= nil then -- a value other than "off" is refused later
    return filling
  end
  local is_secret = object.apiVersion == "v1" and object.kind == "Secret"
  for _, key in ipairs(tables.sorted_keys(object)) do
    filling.takes_secrets = is_secret and (key == "data" or key == "stringData")
    object[key] = self:walk(filling, object[key])
  end
  return filling
end

---@param filling Filling
---@param object Object as it will be stored
function Placeholders:check_against_installed(filling, object)
  local placeholder = self.installed and self.installed:find_replaced(filling.rt, object, filling.unfilled)
  if placeholder then
    refuse(filling, placeholder .. " has no value, and the installed object has one there", GIVE_THE_VALUE)
  end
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
