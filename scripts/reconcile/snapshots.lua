-- Deletes the snapshot of a Secret once no run that is at work can have been given that version.
local KIND = require("reconcile.deployment.kind")
local duration = require("lib.duration")
local snapshots = require("services.snapshots")
local tables = require("lib.tables")

local PERIOD = 300 -- seconds
local SNAPSHOTS = { apiVersion = "v1", kind = "Secret", labelSelector = snapshots.OF, own_namespace = true, keep = {} }

---When the next version was seen. A run that started after that never had this one.
---@param rt Runtime
---@param snapshot Object
---@return string? time
local function superseded_at(rt, snapshot)
  local own, earliest = snapshot.metadata, nil
  local selector = ("%s=%s"):format(snapshots.OF, own.labels[snapshots.OF])
  local query = { apiVersion = "v1", kind = "Secret", namespace = rt.namespace, labelSelector = selector, keep = {} }
  for _, version in ipairs(rt.kube.list(query) or {}) do
    local created = version.metadata.creationTimestamp
    if created > own.creationTimestamp and (not earliest or created < earliest) then
      earliest = created
    end
  end
  return earliest
end

---@param rt Runtime
---@param snapshot Object
---@return Requeue?
---@return Failure?
local function reconcile(rt, snapshot)
  local age = duration.since(rt, snapshot.metadata.creationTimestamp)
  if age < PERIOD then -- its run may be about to start
    return { after = PERIOD - age }
  end
  local namespace = (tables.dig(snapshot.metadata, "annotations", snapshots.OF) or ""):match("^[^/]+") or rt.namespace
  local keep = { "status.phase", "status.startedAt" }
  local deployments, failure =
    rt.kube.cached_list({ apiVersion = KIND.apiVersion, kind = KIND.kind, namespace = namespace, keep = keep })
  if not deployments then
    return nil, failure
  end
  local superseded = superseded_at(rt, snapshot)
  local last_start = superseded and rt.time.format(rt.time.parse(superseded) + PERIOD) -- clocks differ
  for _, deployment in ipairs(deployments) do
    local status = deployment.status or {}
    if status.phase == "Running" and (not last_start or (status.startedAt or "") <= last_start) then
      return { after = PERIOD }
    end
  end
  return nil, snapshots.delete(rt, snapshot)
end

---@type Controller
return { name = "snapshots", watch = SNAPSHOTS, watches = { KIND }, reconcile = reconcile }
