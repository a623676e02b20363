-- The one writer of a Deployment's status.
local announce = require("reconcile.deployment.announce")
local metrics = require("reconcile.deployment.metrics")
local tables = require("lib.tables")
local transition = require("reconcile.deployment.transition")

local status = {}

---Writes the next status if it differs, unless the Deployment has changed since it was read.
---@param rt Runtime
---@param deployment Deployment
---@param progress Progress
---@return Deployment? deployment as it is now
---@return Failure? failure
function status.record(rt, deployment, progress)
  local new = transition(rt, deployment, progress, rt.time.now())
  if tables.equal(new, deployment.status) then
    return deployment
  end
  local written, failure = rt.kube.status(deployment, new)
  if not written then
    return nil, failure
  end
  ---@cast written Deployment
  if written.status.specDigest ~= new.specDigest then
    -- A run that status cannot name would never be released.
    return nil, { kind = "OldSchema", retryable = true, message = "the CRD drops status fields: apply deploy/crds" }
  end
  announce(rt, deployment, written, progress)
  metrics.record(rt, deployment, written)
  return written
end

return status
