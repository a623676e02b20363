-- A Deployment's `parameters` and `valuesFrom`.
local failures = require("lib.failures")
local secrets = require("services.secrets")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local fail, need, optional, try = step.fail, step.need, step.optional, step.try

local inputs = {}

---The parameters file, with every scalar as it was typed. No file gives an empty map.
---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@return table<string, any>? parameters
---@return Failure? failure
inputs.parameters = step.public(function(rt, attempt, release)
  local path = text.given(attempt.spec.parameters)
  local document = path and need(release:document(path, "spec.parameters")) or {}
  if rt.json.is_array(document) and #document > 0 then
    fail(failures.config(path .. " must be a map of `name: value` lines, and is a list"))
  end
  return document
end)

---@class ReferencedValue
---@field name string
---@field value string|Secret
---@field secret? { name: string, key: string } where a secret value is kept
---@field plain_text? boolean the secret value may go where others can read it

---@param rt Runtime
---@param attempt Attempt
---@param account string
---@param item table
---@return ReferencedValue? value nothing if it is optional and missing
local function read_reference(rt, attempt, account, item)
  local source, kind = item.secretKeyRef or item.configMapKeyRef, item.secretKeyRef and "Secret" or "ConfigMap"
  local is_complete = text.given(item.name) and source and source.name and source.key
  if not is_complete or (item.secretKeyRef and item.configMapKeyRef) then
    fail(failures.config("it needs a name, and one of secretKeyRef and configMapKeyRef with a name and a key"))
  end
  local ref = { apiVersion = "v1", kind = kind, namespace = attempt.namespace, name = source.name }
  local object = (source.optional and optional or need)(rt.kube.as(attempt.namespace, account).get(ref))
  local value = item.secretKeyRef and secrets.value(rt, object, source.key) or tables.dig(object, "data", source.key)
  if not (value or source.optional) then
    fail(failures.config(("%s %s has no key %s"):format(kind, source.name, source.key)))
  end
  local secret = item.secretKeyRef and { name = source.name, key = source.key }
  return value and { name = item.name, value = value, secret = secret, plain_text = item.plainText } or nil
end

---Reads `valuesFrom` as the account that does the work, so that a Deployment gains no right through the operator.
---@param rt Runtime
---@param attempt Attempt
---@param account string
---@return ReferencedValue[]? values
---@return Failure? failure
inputs.referenced = step.public(function(rt, attempt, account)
  local values = {}
  for index, item in ipairs(attempt.spec.valuesFrom or {}) do
    local value, failure = try(read_reference, rt, attempt, account, item)
    if failure then
      local hint = ("The object must exist, and service account %s needs the right to get it."):format(account)
      fail(
        failures.explain(failures.allow_late(failure), ("spec.valuesFrom[%d]"):format(index - 1), "ConfigError", hint)
      )
    end
    values[#values + 1] = value
    if value and value.secret then
      attempt:use_secret(value.secret, value.value)
    end
  end
  return values
end)

---All of a run's values. Later sources win: `parameters`, `values`, `valuesFrom`.
---@param rt Runtime
---@param attempt Attempt
---@param release Release
---@param account string
---@return table<string, any>? values
---@return Failure? failure
---@return table<string, ReferencedValue>? references those of the values that are from `valuesFrom`
inputs.merged = step.public(function(rt, attempt, release, account)
  local values, references = tables.merge(need(inputs.parameters(rt, attempt, release)), attempt.spec.values), {}
  for _, item in ipairs(need(inputs.referenced(rt, attempt, account))) do
    values[item.name], references[item.name] = item.value, item
  end
  return values, nil, references
end)

return inputs
