-- A backup keeps a Deployment's annotations and drops its status. So one annotation repeats as much of the status as
-- a restored Deployment needs. It is written before the status, and is therefore never behind it.
local KIND = require("lib.deployment_kind")
local names = require("lib.names")
local phases = require("lib.phases")
local tables = require("lib.tables")
local text = require("lib.text")

---Whoever may edit the Deployment may have written it, so a reader checks the types.
---@class Record
---@field uid? string of the Deployment that it was written for
---@field namespace? string
---@field name? string
---@field parent? string the Deployment that owned it
---@field status? DeploymentStatus

local record = {}

local OF_ANY_ATTEMPT = tables.set("phase attempt chainedAttempt children handled installedRelease")
local OF_A_WAIT = tables.merge(OF_ANY_ATTEMPT, tables.set("release retries specDigest trigger"))
local OF_AN_END =
  tables.merge(OF_A_WAIT, tables.set("commit completedAt engine failureCategory message results warnings"))
local FIELDS_BY_PHASE = { Pending = OF_A_WAIT, Running = OF_ANY_ATTEMPT, Succeeded = OF_AN_END, Failed = OF_AN_END }

---@param deployment Object
---@return string?
local function stored(deployment)
  return text.given(tables.dig(deployment, "metadata", "annotations", names.RECORD))
end

---@param rt Runtime
---@param deployment Object
---@return Record? record empty if it cannot be read
function record.read(rt, deployment)
  local json = stored(deployment)
  local decoded = json and rt.json.decode(json)
  return json and (tables.is_map(rt, decoded) and decoded or {})
end

---Whether the status is still the CRD's default, as it is when a Deployment has just been created or restored.
---@param deployment Deployment
---@return boolean
function record.has_no_status(deployment)
  local status = deployment.status or {}
  return phases.of(status) == "Pending" and not (status.specDigest or text.given(status.pipelineRunName))
end

---@param deployment Object
---@return string? name of the Deployment that owns it
function record.parent_of(deployment)
  local owner = tables.find(deployment.metadata.ownerReferences, "apiVersion", KIND.apiVersion)
  return owner and owner.name
end

---As much of a status as a record holds.
---@param status DeploymentStatus
---@return DeploymentStatus
function record.extract(status)
  local kept = {}
  for field in pairs(FIELDS_BY_PHASE[phases.of(status)]) do
    kept[field] = status[field]
  end
  return kept
end

---With no status it says that the first attempt is running. Most are a moment later, and need no second write.
---@param rt Runtime
---@param deployment Deployment
---@param status? DeploymentStatus
---@return string json
function record.encode(rt, deployment, status)
  local metadata = deployment.metadata
  local is_first_run = not status or (status.phase == "Running" and (status.attempt or 1) == 1)
  return rt.json.encode({
    uid = metadata.uid,
    namespace = metadata.namespace,
    name = metadata.name,
    parent = record.parent_of(deployment),
    status = is_first_run and { phase = "Running" } or record.extract(assert(status)),
  })
end

---Brings the record up to the status that is about to be written.
---@param rt Runtime
---@param deployment Deployment
---@param status DeploymentStatus
---@return Deployment? deployment as it is now
---@return Failure? failure
function record.keep(rt, deployment, status)
  local metadata, json = deployment.metadata, record.encode(rt, deployment, status)
  if json == stored(deployment) or metadata.deletionTimestamp then
    return deployment
  elseif record.has_no_status(deployment) and tables.dig(record.read(rt, deployment), "uid") ~= metadata.uid then
    return deployment -- until there is a status, a backup's record is the only sign of a restore
  end
  local patch = { resourceVersion = metadata.resourceVersion, annotations = { [names.RECORD] = json } }
  local patched, failure = rt.kube.patch(deployment, { metadata = patch }, { quiet = true })
  if failure and (failure.kind == "Invalid" or failure.kind == "Forbidden") then -- the status matters more
    rt.log.warn("cannot write the annotation " .. names.RECORD, { error = failure.message })
    return deployment
  end
  ---@cast patched Deployment?
  return patched, failure
end

return record
