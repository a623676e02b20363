-- What a child gets of its parent: the upgradePolicy, and the results exactly as the run gave them. Where it cannot have
-- those, it is not created.
local failures = require("lib.failures")
local results = require("engines.common.results")
local run_access = require("services.run_access")
local tables = require("lib.tables")
local text = require("lib.text")

local inheritance = {}

---Entries of `valuesFrom` for the results that status shows only in part.
---@param rt Runtime
---@param parent Deployment
---@param spec DeploymentSpec the child's
---@param wanted string[] their names
---@return table[]? entries
---@return Failure? failure
local function references(rt, parent, spec, wanted)
  local ref, entries = results.empty_secret(rt, parent, parent.status.attempt or 1), {}
  local name, account = ref.metadata.name, text.given(spec.serviceAccountName) or run_access.ACCOUNT
  local secret, failure = rt.kube.as(parent.metadata.namespace, account).get(ref)
  if failures.unless_absent(failure) then
    local doing = ("The result %s holds a secret, so the child's account must read Secret %s"):format(wanted[1], name)
    return nil, failures.explain(failure, doing, "ConfigError")
  end
  for index, key in ipairs(wanted) do
    if not tables.dig(secret, "data", key) then
      local message = "The result %s holds a secret, and Secret %s does not have it. Such a result must be text, with "
        .. "a name that can be a Secret's key, and the run's account must be allowed to create Secrets. Mend that and "
        .. "rerun, or give the child a value of that name."
      return nil, failures.config(message:format(key, name))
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
function inheritance.spec(rt, parent, spec)
  local status = parent.status or {}
  for _, warning in ipairs(status.warnings or {}) do
    if results.INCOMPLETE[warning.reason] then
      return nil, failures.config("The child would lack results. " .. warning.message)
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
  local inherited = { values = next(plain) and tables.merge(plain, spec.values) }
  if secret[1] then
    local entries, failure = references(rt, parent, spec, secret)
    if not entries then
      return nil, failure
    end
    inherited.valuesFrom = tables.concat(entries, spec.valuesFrom)
  end
  return tables.merge({ upgradePolicy = parent.spec.upgradePolicy }, spec, inherited)
end

return inheritance
