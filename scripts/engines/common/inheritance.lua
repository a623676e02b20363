-- What a child inherits from its parent: the upgradePolicy, and the results exactly as the run gave them. A child that
-- would lack a result is not created.
local failures = require("lib.failures")
local results = require("engines.common.results")
local run_access = require("services.run_access")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local fail = step.fail

local inheritance = {}

---Entries of `valuesFrom` for the results that are redacted in status.
---@param rt Runtime
---@param parent Deployment
---@param spec DeploymentSpec the child's
---@param wanted string[] their names
---@return table[]
local function references(rt, parent, spec, wanted)
  local ref, entries = results.empty_secret(rt, parent, parent.status.attempt or 1), {}
  local name, account = ref.metadata.name, text.given(spec.serviceAccountName) or run_access.ACCOUNT
  local secret, failure = rt.kube.as(parent.metadata.namespace, account).get(ref)
  if failures.unless_absent(failure) then
    local doing = ("The result %s holds a secret, so the child's account must read Secret %s"):format(wanted[1], name)
    fail(failures.explain(failure, doing, "ConfigError"))
  end
  for index, key in ipairs(wanted) do
    if not tables.dig(secret, "data", key) then
      local message = "The result %s holds a secret, and Secret %s does not have it. Such a result must be text, with "
        .. "a name that can be a Secret's key, and the run's account must be allowed to create Secrets. Fix that and "
        .. "rerun, or give the child a value of that name."
      fail(failures.config(message:format(key, name)))
    end
    entries[index] = { name = key, secretKeyRef = { name = name, key = key } }
  end
  return entries
end

---The child's own values win over the results.
---@param rt Runtime
---@param parent Deployment
---@param spec DeploymentSpec
---@return DeploymentSpec? spec
---@return Failure? failure
inheritance.spec = step.public(function(rt, parent, spec)
  local status = parent.status or {}
  for _, warning in ipairs(status.warnings or {}) do
    if results.INCOMPLETE[warning.reason] then
      fail(failures.config("The child would lack results. " .. warning.message))
    end
  end
  local plain, secret = {}, {}
  for _, name in ipairs(tables.sorted_keys(status.results or {})) do
    if not results.is_redacted(rt, name, status.results[name]) then
      plain[name] = status.results[name]
    elseif tables.dig(spec, "values", name) == nil and not tables.find(spec.valuesFrom, "name", name) then
      table.insert(secret, name)
    end
  end
  return tables.merge({ upgradePolicy = parent.spec.upgradePolicy }, spec, {
    values = next(plain) and tables.merge(plain, spec.values),
    valuesFrom = secret[1] and tables.concat(references(rt, parent, spec, secret), spec.valuesFrom),
  })
end)

return inheritance
