-- Keeps the account and the Git token current in the namespaces that pipelineNamespaces names.
local credentials = require("credentials")
local run_access = require("services.run_access")
local settings = require("services.settings")
local tables = require("lib.tables")

---@param rt Runtime
---@param namespace Object
---@return Requeue? requeue
---@return Failure? failure
local function reconcile(rt, namespace)
  local name = namespace.metadata.name
  local current, failure = settings.read(rt)
  if not current or not current.version or current.problem or namespace.metadata.deletionTimestamp then
    return nil, failure
  end
  if not run_access.covers(current, name) then
    return nil, run_access.revoke(rt, name)
  end

  local credential, token_failure, lifetime = credentials.get(rt, current)
  failure = run_access.grant(rt, current, name, credential or {}) -- the account does not wait for the token
  if token_failure and not token_failure.retryable then
    token_failure.after = 10 -- a refused key is not tried again in a hurry
  end
  failure = token_failure or failure
  return not failure and { after = lifetime } or nil, failure
end

---@param _ Runtime
---@param object Object
---@return ObjectKey[]
local function its_namespace(_, object)
  return { { name = object.metadata.namespace } }
end

---@type Controller
return {
  name = "run-access",
  watch = { apiVersion = "v1", kind = "Namespace", keep = {} },
  watches = tables.concat({ settings.watch }, run_access.watches(its_namespace)),
  reconcile = reconcile,
}
