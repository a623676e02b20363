-- Keeps the account in the namespaces of pipelineNamespaces, and the Git token in those also in credentialNamespaces.
local Sync = require("reconcile.bootstrap.sync")
local credentials = require("credentials")
local run_access = require("services.run_access")
local settings = require("services.settings")
local tables = require("lib.tables")

---@param sync Sync
---@param namespace string
local function sync_namespace(sync, namespace)
  local rt, current = sync.rt, sync.settings
  local typo = current.problems.pipelineNamespaces or current.problems.credentialNamespaces
  -- Taking the token back comes first, so that a problem with another setting cannot delay it.
  if not run_access.covers(current, namespace) then
    return not current.problems.pipelineNamespaces and run_access.revoke(rt, namespace)
  elseif not typo and not run_access.may_use_token(current, namespace) then
    return run_access.grant(rt, current, namespace, {})
  end
  sync:check_settings(typo or settings.access_problem(current))

  local credential, failure, lifetime = credentials.get(rt, current)
  if failure and not failure.retryable then
    failure.retryable, failure.after = true, 10 -- a refused key is tried again, with backoff
  end
  sync:report(failure)
  sync.after = lifetime
  run_access.grant(rt, current, namespace, credential or {}) -- the account does not wait for the token
end

return Sync.controller({
  name = "run-access",
  watch = Sync.NAMESPACES,
  watches = tables.concat({ settings.watch }, run_access.watches(Sync.wake_namespace)),
  sync = sync_namespace,
})
