-- The end of a container's log, as the kubelet gives it. It may hold secrets: `Output:tail` makes it fit for status.
local logs = {}

local LINES = 50

---@param rt Runtime
---@param namespace string
---@param pod string?
---@param container string?
---@return string? log nil if there is none any more
function logs.read(rt, namespace, pod, container)
  local log = pod
    and container
    and rt.kube.logs({ namespace = namespace, name = pod, container = container, lines = LINES })
  -- For a container that has just been removed, the kubelet answers 200 with its own error.
  return log and log ~= "" and not log:find("^unable to retrieve container logs for ") and log or nil
end

return logs
