-- How to tell what the Go operator, which this one replaces, has done for a Deployment.
local tables = require("lib.tables")
local text = require("lib.text")

local takeover = {}

---The Go operator's only record of having created the child was this message. We write the same, since scripts match it.
takeover.CHAINED = "Post-deployment CRD created."

---The Go operator writes both of these into every spec that it touches.
---@param deployment Deployment
---@return boolean
function takeover.has_touched(deployment)
  return tables.dig(deployment, "spec", "ansible") ~= nil
    and tables.dig(deployment, "spec", "postDeployment", "ansible") ~= nil
end

---Whether the Go operator may have started a run that status does not name.
---@param deployment Deployment
---@param has_finalizer boolean it had one when this reconcile began
---@return boolean
function takeover.may_have_run(deployment, has_finalizer)
  local status = deployment.status or {}
  if status.engine or (status.attempt or 1) > 1 then
    return false
  end
  return status.phase == "Running"
    or text.given(status.pipelineRunName) ~= nil
    or takeover.has_touched(deployment)
    or (has_finalizer and not status.attempt) -- the only sign, once an edit has rewritten the spec
end

---The outcome of a run that the Go operator started, and that no engine finds.
---@param deployment Deployment
---@return Outcome?
function takeover.lost_run(deployment)
  local status = deployment.status or {}
  if status.phase == "Running" or text.given(status.pipelineRunName) then
    local message = ("The run %s is gone, and its outcome is not known."):format(status.pipelineRunName or "")
    return { phase = "Failed", category = "RunLost", message = message, hint = "Check what it installed." }
  end
end

---@param status DeploymentStatus
---@return boolean
function takeover.has_chained(status)
  return not status.chainedAttempt and status.message == takeover.CHAINED
end

---The Go operator's banners have no annotation, so only their words show whose they are.
---@param banner Object
---@return boolean
function takeover.is_its_banner(banner)
  return (tables.dig(banner, "spec", "text") or ""):find("^CR ") ~= nil
end

return takeover
