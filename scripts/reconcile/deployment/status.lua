-- The one writer of a Deployment's status.
local announce = require("reconcile.deployment.announce")
local metrics = require("reconcile.deployment.metrics")
local phases = require("lib.phases")
local record = require("reconcile.deployment.record")
local tables = require("lib.tables")
local transition = require("reconcile.deployment.transition")

local status = {}

---@param shown? DeploymentStatus
---@return table
local function stage(shown)
  shown = shown or {}
  return { phases.of(shown), shown.attempt or 1, shown.engine or "", shown.stopping ~= nil }
end

---Whether the change calls for another step at once.
---@param old? DeploymentStatus
---@param new? DeploymentStatus
---@return boolean
function status.moves_on(old, new)
  return not tables.equal(stage(old), stage(new))
end

---Writes the next status if it differs, unless the Deployment has changed since it was read.
---@param rt Runtime
---@param deployment Deployment
---@param progress Progress
---@param steps_on? boolean if the status moves on, the caller takes the next step with no need to be woken
---@return Deployment? deployment as it is now
---@return Failure? failure
function status.record(rt, deployment, progress, steps_on)
  local new = transition(rt, deployment, progress, rt.time.now())
  local recorded, failure = deployment, nil ---@type Deployment?, Failure?
  if progress.reason ~= "Fetching" then -- a burst of new Deployments passes through this on its way to Running
    recorded, failure = record.keep(rt, deployment, new)
  end
  if not recorded or tables.equal(new, deployment.status) then
    return recorded, failure
  end
  local quiet = steps_on and status.moves_on(deployment.status, new)
  local written
  written, failure = rt.kube.status(recorded, new, { quiet = quiet })
  if not written then
    return nil, failure
  end
  ---@cast written Deployment
  if written.status.specDigest ~= new.specDigest then
    -- A run that status cannot name would never be released.
    return nil, { kind = "OldSchema", retryable = true, message = "the CRD drops status fields: apply deploy/crds" }
  end
  announce(rt, deployment, written, progress)
  if progress.phase or not progress.restored then -- an outcome that comes back from a backup was counted before
    metrics.record(rt, deployment, written)
  end
  return written
end

return status
