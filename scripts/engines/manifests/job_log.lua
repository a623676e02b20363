-- The end of a failed Job's log, for status. It is read as the service account, and only in the Deployment's own
-- namespace: whoever may view the Deployment need not have the right to view another.
local Output = require("engines.common.output")
local pods = require("engines.common.pods")
local step = require("lib.step")
local tables = require("lib.tables")
local need = step.need

local job_log = {}

-- Under these keys a pod names a Secret: in `env`, in `envFrom`, and in a volume.
local NAMES_A_SECRET = tables.set("secretKeyRef secretRef secret")

---@param node table
---@param sources SecretSource[] filled in
---@return SecretSource[] sources
local function secrets_in(node, sources)
  for _, key in ipairs(tables.sorted_keys(node)) do
    local value = node[key]
    if type(value) == "table" and NAMES_A_SECRET[key] then
      table.insert(sources, { name = value.secretName or value.name, key = value.key, optional = value.optional })
    elseif type(value) == "table" then
      secrets_in(value, sources)
    end
  end
  return sources
end

---@param rt Runtime
---@param attempt Attempt
---@param account string
---@param job InventoryEntry
---@return { exitCode: integer, logTail: string? }? details of the newest pod's container that failed
function job_log.read(rt, attempt, account, job)
  if job.namespace ~= attempt.namespace then
    return nil
  end
  local kube, newest, failed = rt.kube.as(attempt.namespace, account), nil, nil
  local selector = "batch.kubernetes.io/controller-uid=" .. need(kube.get(job)).metadata.uid
  local query = { apiVersion = "v1", kind = "Pod", namespace = job.namespace, labelSelector = selector }
  for _, pod in ipairs(need(kube.page(query))) do
    for _, container in ipairs(pods.containers(pod)) do
      local has_failed = (tables.dig(container, "state", "terminated", "exitCode") or 0) ~= 0
      if has_failed and (not newest or pod.metadata.creationTimestamp > newest.metadata.creationTimestamp) then
        newest, failed = pod, container
      end
    end
  end
  if newest and failed then
    local output = Output.new(rt, attempt.namespace, account, secrets_in(newest.spec, {}))
    local log = pods.log(tables.merge(rt, { kube = kube }), attempt.namespace, newest.metadata.name, failed.name)
    return { exitCode = failed.state.terminated.exitCode, logTail = output:tail(log) }
  end
end

return job_log
