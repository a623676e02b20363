-- The extra vars of a launch: the parameters file, then `values`, then `valuesFrom`. Later ones win.
local failures = require("lib.failures")
local git_url = require("lib.git_url")
local inputs = require("engines.common.inputs")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local fail, need = step.fail, step.need

local variables = {}

---kubectl's YAML reads more as numbers than Ansible's does, such as the commit `1234e56`.
---@param typed string
---@param number number
---@return number|string
local function number_or_text(typed, number)
  local digits = typed:gsub("^[-+]", ""):gsub("_", "")
  local is_decimal = digits:find("^%d*%.%d*$") or digits:find("^%d*%.%d*[eE][-+]%d+$")
  local is_whole = digits:find("^[1-9]%d*$") or digits:find("^0[0-7]*$") or digits:find("^0[xb]")
  return (is_decimal or (is_whole and math.type(number) == "integer")) and number or typed
end

---Numbers and booleans keep their type. But keys stay as they were typed, and so do `y` and `n`, which are text to
---Ansible.
---@param rt Runtime
---@param path string the file's
---@param typed any a node with every scalar as it was typed
---@param resolved any the same node as kubectl reads it
---@return any
local function as_ansible_reads(rt, path, typed, resolved)
  if type(typed) == "string" and type(resolved) == "number" then
    return number_or_text(typed, resolved)
  elseif type(typed) ~= "table" or type(resolved) ~= "table" then
    return (resolved == nil or (type(typed) == "string" and typed:find("^[yYnN]$"))) and typed or resolved
  end
  local typed_key_of = {}
  for _, key in ipairs(tables.sorted_keys(typed)) do
    local resolved_key = resolved[key] == nil and tostring(tables.dig(rt.yaml.decode(key), 1)) or key
    if typed_key_of[resolved_key] and resolved[resolved_key] ~= nil then
      -- YAML reads keys such as `y` and `yes` as one. Only the last one's value is then known with its type.
      local message = ("%s: YAML reads the keys %s and %s as one; quote them"):format(
        path,
        typed_key_of[resolved_key],
        key
      )
      fail(failures.config(message, failures.FIX_THE_FILE))
    end
    typed[key], typed_key_of[resolved_key] = as_ansible_reads(rt, path, typed[key], resolved[resolved_key]), key
  end
  return typed
end

---@param rt Runtime
---@param attempt Attempt
---@return table<string, any>
local function read_parameters(rt, attempt)
  local path = text.given(attempt.spec.parameters)
  if not path then
    return {}
  elseif not (git_url.named_by(attempt.spec) and text.given(attempt.spec.release)) then
    local message =
      "spec.parameters is a file in a repository, so it needs spec.repoName or spec.repoURL, and spec.release"
    fail(failures.config(message))
  end
  local release = need(attempt:release())
  local typed = need(inputs.parameters(rt, attempt, release))
  local documents, failure = rt.yaml.decode(need(release:read(path, "spec.parameters")))
  documents = need(documents, failure and failures.explain(failure, path, "ConfigError", failures.FIX_THE_FILE))
  return as_ansible_reads(rt, path, typed, documents[1])
end

---@class AwxVariables
---@field values table<string, any>
---@field confidential table<string, true> the names of those that AWX must not show

---@param rt Runtime
---@param attempt Attempt
---@return AwxVariables
function variables.collect(rt, attempt)
  if not attempt.spec.awx then -- a site's `route` may have chosen the engine
    fail(failures.config("the engine awx needs spec.awx"))
  end
  local values, confidential = tables.merge(read_parameters(rt, attempt), attempt.spec.values), {}
  for _, item in ipairs(need(inputs.referenced(rt, attempt, attempt:account()))) do
    if not utf8.len(rt.secret.reveal(item.value)) then
      fail(failures.config(("spec.valuesFrom: %s is not UTF-8 text, which AWX needs"):format(item.name)))
    end
    values[item.name], confidential[item.name] = item.value, item.secret and not item.plain_text or nil
  end
  return { values = values, confidential = confidential }
end

---Whether any text in a value looks like a Jinja template, which Ansible could evaluate.
---@param rt Runtime
---@param value any
---@return boolean
function variables.has_jinja(rt, value)
  if type(value) == "string" or rt.secret.is(value) then
    local plain = rt.secret.reveal(value)
    return (plain:find("{[{%%#]") or plain:find("^#jinja2:")) ~= nil
  end
  for key, member in pairs(type(value) == "table" and value or {}) do
    if variables.has_jinja(rt, key) or variables.has_jinja(rt, member) then
      return true
    end
  end
  return false
end

return variables
