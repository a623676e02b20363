-- Tells whether a Deployment was deleted with `--cascade=orphan`. The finalizer that says so is gone within moments,
-- so a teardown that starts late reads it from an empty ConfigMap: orphaning takes the owner off that.
local failures = require("lib.failures")
local names = require("lib.names")
local owners = require("lib.owners")
local tables = require("lib.tables")

local anchor = {}

---@param rt Runtime
---@param attempt Attempt
---@return Object
local function config_map(rt, attempt)
  local name = names.fit(rt, attempt.name, "-manifests-" .. names.digest(rt, attempt.deployment.metadata.uid), 253)
  return { apiVersion = "v1", kind = "ConfigMap", metadata = { namespace = attempt.namespace, name = name } }
end

---@param rt Runtime
---@param attempt Attempt
---@return Failure?
function anchor.create(rt, attempt)
  local wanted = config_map(rt, attempt)
  wanted.metadata.labels, wanted.metadata.ownerReferences = attempt:labels(), owners.references(attempt.deployment)
  return select(2, owners.create_once(rt, attempt.deployment, wanted))
end

---@param rt Runtime
---@param attempt Attempt
---@return boolean? is_orphaned
---@return Failure? failure
function anchor.is_orphaned(rt, attempt)
  local found, failure = rt.kube.get(config_map(rt, attempt))
  if failure and not failures.is_absence(failure) then
    return nil, failure
  end
  return tables.index_of(attempt.deployment.metadata.finalizers, "orphan") ~= nil
    or (found ~= nil and not owners.owns(attempt.deployment, found))
end

return anchor
