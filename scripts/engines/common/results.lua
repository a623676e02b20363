-- Makes a run's results fit for status, from where a child inherits them. A result that holds a secret is redacted
-- there, and stored whole in a Secret. The run's account creates that Secret, so that a Deployment gains no right.
local names = require("lib.names")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local check = step.check

local results = {}

---The reasons of the warnings that some results are missing.
results.INCOMPLETE = tables.set("ResultsIncomplete ResultsTooLarge ResultsWithheld")

local LARGEST = 16384 -- bytes of JSON
local MOST = LARGEST / 4 -- more results than could ever fit
local MOST_SCRUBBED = 32 * LARGEST

---A number or a boolean stays one: to a playbook, the text "false" is true.
---@param rt Runtime
---@param output Output
---@param value any
---@return string|number|boolean
local function as_scalar(rt, output, value)
  local written = type(value) == "string" and value or rt.json.encode(value)
  local clean = output:scrub(written)
  if clean == written and (type(value) == "number" or type(value) == "boolean") then
    return value
  end
  return clean
end

---@param rt Runtime
---@param output Output
---@param value any
---@return any
local function flattened(rt, output, value)
  if type(value) ~= "table" then
    return as_scalar(rt, output, value)
  end
  local shown = rt.json.is_array(value) and rt.json.array() or {}
  for key, member in pairs(value) do
    shown[type(key) == "string" and output:scrub(key) or key] = as_scalar(rt, output, member)
  end
  return shown
end

---Whether a secret was removed from a result, or from its name.
---@param rt Runtime
---@param name string
---@param value any
---@return boolean
function results.is_redacted(rt, name, value)
  return (name .. rt.json.encode(value)):find("<redacted>", 1, true) ~= nil
end

---The Secret for an attempt's exact results, with no data yet.
---@param rt Runtime
---@param deployment Deployment
---@param number integer the attempt's
---@return Object
function results.empty_secret(rt, deployment, number)
  local owner = deployment.metadata
  local suffix = ("-results-%s-%d"):format(names.digest(rt, owner.uid), number)
  local metadata = {
    namespace = owner.namespace,
    name = names.fit(rt, owner.name, suffix, 253),
    labels = { [names.DEPLOYMENT_LABEL] = names.label_value(rt, owner.name) },
    -- Without blockOwnerDeletion, for which OpenShift would ask one more right of the account.
    ownerReferences = {
      { apiVersion = deployment.apiVersion, kind = deployment.kind, name = owner.name, uid = owner.uid },
    },
  }
  return { apiVersion = "v1", kind = "Secret", metadata = metadata, immutable = true }
end

---Stores the redacted results whole. One that a playbook's pod has masked is skipped, since the pod has stored it.
---A permanent failure is ignored here, and reported when a child needs the result.
---@param rt Runtime
---@param attempt Attempt
---@param account string
---@param values table<string, any> as the run gave them
---@param redacted string[] the names of those that are redacted in status
local function store_whole(rt, attempt, account, values, redacted)
  local data = {}
  for _, name in ipairs(redacted) do
    local value = values[name]
    if value and type(value) ~= "table" and name:find("^[%w_.-]+$") and not results.is_redacted(rt, name, value) then
      data[name] = rt.hash.base64(type(value) == "string" and value or rt.json.encode(value))
    end
  end
  if next(data) then
    local secret = tables.merge(results.empty_secret(rt, attempt.deployment, attempt.number), { data = data })
    local _, failure = rt.kube.as(attempt.namespace, account).create(secret)
    check(failure and failure.retryable and failure.kind ~= "AlreadyExists" and failure or nil)
  end
end

---Whether a Secret of that name is one that holds results.
---@param name string
---@return boolean
function results.is_results_secret(name)
  return name:find("%-results%-%x+%-%d+$") ~= nil
end

---Each becomes a scalar, or a list or map of scalars, which is all that a Tekton param can hold. Secrets are removed.
---@param rt Runtime
---@param attempt Attempt
---@param output Output
---@param values table<string, any>
---@return table<string, any>? results
function results.presentable(rt, attempt, output, values)
  if output.unreadable then -- a placeholder would reach a child as if it were the value
    local message = ("The results are left out: %s, so its values cannot be removed."):format(output.unreadable)
    attempt:warn("ResultsWithheld", message)
    return nil
  end
  local kept, size, left_out, redacted = {}, 0, {}, {}
  local scrubbed = 0
  for index, given_name in ipairs(tables.sorted_keys(values)) do
    rt.yield()
    local value = values[given_name]
    local name, shown, cost = given_name, nil, math.huge
    local given_size = index <= MOST and #rt.json.encode(value) or math.huge
    if given_size <= 8 * LARGEST and scrubbed < MOST_SCRUBBED then -- no time is spent on scrubbing what cannot fit
      scrubbed = scrubbed + given_size
      name, shown = output:scrub(given_name), flattened(rt, output, value)
      cost = #name + #rt.json.encode(shown)
    end
    if size + cost <= LARGEST then
      kept[name], size = shown, size + cost
      redacted[#redacted + 1] = results.is_redacted(rt, name, shown) and name or nil
    else
      table.insert(left_out, given_name)
    end
  end
  if left_out[1] then
    local listed = text.head(output:scrub(table.concat(left_out, ", ")), 300)
    local message = ("Results may take %d bytes in all, so these are left out: %s"):format(LARGEST, listed)
    attempt:warn("ResultsTooLarge", message)
  end
  store_whole(rt, attempt, output.account, values, redacted)
  return next(kept) and kept or nil
end

return results
