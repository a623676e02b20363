-- Keeps the account in the namespaces of pipelineNamespaces, and the Git token in those also in credentialNamespaces.
local credentials = require("credentials")
local parts = require("reconcile.bootstrap.parts")
local run_access = require("services.run_access")
local settings = require("services.settings")
local tables = require("lib.tables")

---@param rt Runtime
---@param current Settings
---@param tally Tally
---@param namespace string
local function keep(rt, current, tally, namespace)
  local is_covered = run_access.covers(current, namespace)
  local typo = current.problems.pipelineNamespaces or current.problems.credentialNamespaces
  local problem = typo or settings.access_problem(current)
  -- Only a typo in the two lists delays taking the token back.
  if not is_covered and not current.problems.pipelineNamespaces then
    return tally:fail(run_access.revoke(rt, namespace))
  elseif not typo and not run_access.may_use_token(current, namespace) then
    return tally:fail(run_access.grant(rt, current, namespace, {}))
  elseif problem then
    return tally:fail(is_covered and parts.bad_settings(rt, problem) or nil)
  end

  local credential, failure, lifetime = credentials.get(rt, current)
  if failure and not failure.retryable then
    failure.retryable, failure.after = true, 10 -- a refused key is tried again, but ever more slowly
  end
  tally:fail(failure)
  tally:fail(run_access.grant(rt, current, namespace, credential or {})) -- the account does not wait for the token
  tally.after = lifetime
end

return parts.controller({
  name = "run-access",
  watch = parts.NAMESPACES,
  watches = tables.concat({ settings.watch }, run_access.watches(parts.its_namespace)),
  keep = keep,
})
