-- Argo CD's health check for a Deployment: healthy once its spec as it stands, and its children, have succeeded.
-- Argo CD runs it as Lua 5.1, without the string library.
local status = obj.status or {}
local message = status.message or "Waiting for the operator."

if status.phase == "Failed" then
  return { status = "Degraded", message = message }
elseif status.phase ~= "Succeeded" or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = message }
end

local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

-- The success is that of an earlier spec, as after a rollback.
if conditions.Stalled then
  return { status = "Degraded", message = conditions.Stalled.message }
elseif conditions.Ready and conditions.Ready.status == "False" then
  return { status = obj.spec.suspend and "Suspended" or "Progressing", message = conditions.Ready.message }
end

if conditions.Drifted and conditions.Drifted.status == "True" then
  return { status = "Degraded", message = conditions.Drifted.message }
end

if conditions.PostDeployment then
  local health = { True = "Healthy", False = "Degraded" }
  return {
    status = health[conditions.PostDeployment.status] or "Progressing",
    message = conditions.PostDeployment.message,
  }
end

-- Until the operator has recorded what follows the success, a child may yet come.
if status.chainedAttempt ~= (status.attempt or 1) or status.children then
  return { status = "Progressing", message = "Waiting for what follows the run." }
end
return { status = "Healthy", message = message }
