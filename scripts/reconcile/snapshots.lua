-- Deletes the snapshot of a Secret once no Running Deployment can have been given that version.
local Index = require("reconcile.deployment.index")
local KIND = require("lib.deployment_kind")
local duration = require("lib.duration")
local snapshots = require("services.snapshots")
local step = require("lib.step")
local tables = require("lib.tables")

local PERIOD = 300 -- seconds; also the slack for a run that is about to start, and for clocks that differ
local MOST_DELETIONS = 200 -- in one reconcile
local SECRETS = { apiVersion = "v1", kind = "Secret", keep = {} }

---@param rt Runtime
---@return table<string, number> by_namespace when its oldest Running Deployment started
local function earliest_starts(rt)
  local earliest = {}
  Index.each(rt, { "status.phase", "status.startedAt" }, function(deployment)
    local namespace, status = deployment.metadata.namespace, deployment.status or {}
    if status.phase == "Running" then
      local started = status.startedAt and rt.time.parse(status.startedAt) or 0
      earliest[namespace] = math.min(earliest[namespace] or math.huge, started)
    end
  end)
  return earliest
end

---A run that started after the next version was seen never had this one.
---@param rt Runtime
---@param stored Object[] the snapshots
---@param earliest table<string, number>
---@return Object[]
local function unneeded(rt, stored, earliest)
  table.sort(stored, function(a, b)
    return a.metadata.creationTimestamp .. a.metadata.name > b.metadata.creationTimestamp .. b.metadata.name
  end)
  local found, next_seen = {}, {}
  for _, snapshot in ipairs(stored) do
    local original = tables.dig(snapshot.metadata, "annotations", snapshots.OF) or ""
    local created, started = snapshot.metadata.creationTimestamp, earliest[original:match("^[^/]*")]
    local superseded = next_seen[original] ~= created and next_seen[original] -- of two in one second, either may be newer
    local is_needed = started and (not superseded or started <= rt.time.parse(superseded) + PERIOD)
    found[#found + 1] = not is_needed and duration.since(rt, created) >= PERIOD and snapshot or nil
    next_seen[original] = created
  end
  return found
end

---@param rt Runtime
---@return Requeue
local function sweep(rt)
  local stored = {}
  for _, secret in ipairs(step.need(rt.kube.cached_list(tables.merge(SECRETS, { namespace = rt.namespace })))) do
    -- Until the watch has started, the list has all of the operator's Secrets.
    stored[#stored + 1] = tables.dig(secret.metadata, "labels", snapshots.OF) and secret or nil
  end
  for index, snapshot in ipairs(stored[1] and unneeded(rt, stored, earliest_starts(rt)) or {}) do
    if index > MOST_DELETIONS then
      return { after = 1 }
    end
    snapshots.delete(rt, snapshot)
  end
  return { after = PERIOD }
end

---@type Controller
return {
  name = "snapshots",
  watch = require("lib.singleton"),
  watches = { tables.merge(SECRETS, { own_namespace = true, labelSelector = snapshots.OF }), KIND },
  reconcile = step.public(sweep),
}
