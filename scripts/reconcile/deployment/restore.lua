-- A Deployment that comes back from a backup has a new UID, no status and no owner. It gets its status from its record,
-- and finds its parent and its children by name. Nothing that had run, or may have, runs again.
local Attempt = require("reconcile.deployment.attempt")
local KIND = require("lib.deployment_kind")
local chain = require("reconcile.deployment.chain")
local failures = require("lib.failures")
local hooks = require("services.hooks")
local launch = require("reconcile.deployment.launch")
local names = require("lib.names")
local owners = require("lib.owners")
local phases = require("lib.phases")
local record = require("reconcile.deployment.record")
local schema = require("lib.schema")
local status = require("reconcile.deployment.status")
local tables = require("lib.tables")
local text = require("lib.text")

---@class Restored
---@field status DeploymentStatus what comes back; it has no phase where the outcome is not known
---@field message string of the condition Restored

local restore = {}

---@param rt Runtime
---@param saved Record
---@return DeploymentStatus? status nothing if the API server would refuse it
local function status_in(rt, saved)
  local rules = schema.of_deployment(rt).properties.status
  if not saved.status or schema.check(rt, rules, saved.status).problems[1] then
    return nil
  end
  local kept = record.extract(saved.status) -- a tenant must not get a run or a slot by writing one in
  return (not kept.completedAt or rt.time.parse(kept.completedAt)) and kept or nil
end

---@param why string
---@param kept DeploymentStatus
---@return Progress
local function outcome_unknown(why, kept)
  local message = ("It was restored from a backup, and %s. Nothing runs until a rerun."):format(why)
  return {
    phase = "Failed",
    category = "RunLost",
    reason = "Restored",
    message = message,
    hint = "Check what it has installed, then: kubectl deployer rerun NAME.",
    restored = { status = kept, message = message },
  }
end

---@param rt Runtime
---@param deployment Deployment
---@param saved Record
---@return Progress
local function progress_from(rt, deployment, saved)
  local kept = status_in(rt, saved)
  if not kept then
    return outcome_unknown("has no record of its outcome", {})
  end
  local phase = phases.of(kept)
  local lasting = {
    attempt = kept.attempt,
    chainedAttempt = kept.chainedAttempt,
    children = kept.children,
    handled = kept.handled,
    installedRelease = kept.installedRelease,
  }
  if phase == "Running" or not kept.specDigest then
    return outcome_unknown("was saved in mid-run", lasting)
  elseif phase == "Pending" then
    return { restored = { status = kept, message = "It was restored from a backup while it waited to start." } }
  elseif saved.namespace ~= deployment.metadata.namespace then
    return outcome_unknown("what it ran was for another namespace", lasting)
  end
  return { restored = { status = kept, message = "It was restored from a backup with its outcome, and not run again." } }
end

---Puts the parent in place of the owner that the child had before the backup.
---@param rt Runtime
---@param parent? Object with none, the old owner is only dropped: garbage collection would take the child for it
---@param child Object
---@return Object? child as it is now
---@return Failure? failure
local function adopt(rt, parent, child)
  local references = {}
  for _, reference in ipairs(child.metadata.ownerReferences or {}) do
    references[#references + 1] = reference.apiVersion ~= KIND.apiVersion and reference or nil
  end
  if parent and not tables.find(references, "controller", true) then
    references = tables.concat(references, owners.references(parent))
  end
  if tables.equal(references, child.metadata.ownerReferences or {}) then
    return child
  end
  local metadata = { resourceVersion = child.metadata.resourceVersion, ownerReferences = rt.json.array(references) }
  return rt.kube.patch(child, { metadata = metadata })
end

---The server is asked, and not the cache, so that of two who are restored together at least one sees the other.
---@param rt Runtime
---@param deployment Deployment
---@param name any
---@return Object? relative
---@return Failure? failure
local function find_relative(rt, deployment, name)
  if not names.is_valid(name) or name == deployment.metadata.name then
    return nil
  end
  local found, failure = rt.kube.get(tables.merge(KIND, { namespace = deployment.metadata.namespace, name = name }))
  return found and not found.metadata.deletionTimestamp and found or nil, failures.unless_absent(failure)
end

---@param rt Runtime
---@param deployment Deployment
---@param parent_name any
---@param children string[]
---@return Deployment? deployment as it is now
---@return Failure? failure
local function rejoin_family(rt, deployment, parent_name, children)
  local label = names.label_value(rt, deployment.metadata.name)
  for _, name in ipairs(children) do
    local child, failure = find_relative(rt, deployment, name)
    if child and tables.dig(child, "metadata", "labels", names.DEPLOYMENT_LABEL) == label then
      failure = select(2, adopt(rt, deployment, child))
    end
    if failure then
      return nil, failure
    end
  end
  local parent, failure = find_relative(rt, deployment, parent_name)
  if failure then
    return nil, failure
  end
  local adopted
  adopted, failure = adopt(rt, parent, deployment)
  ---@cast adopted Deployment?
  return adopted, failure
end

---A backup from before there were records has only the finalizer to show that the Deployment had been seen. The same
---is true of one whose operator stopped in its first moments, but that may have a run to adopt.
---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@return Record? stand_in
---@return Failure? failure
local function without_record(rt, deployment, current)
  local attempt = Attempt.new(rt, deployment, current, true)
  local found, failure = hooks.guard(rt, function()
    return launch.find(rt, attempt)
  end)
  local parent = tables.dig(deployment, "metadata", "labels", names.DEPLOYMENT_LABEL)
  return not (found or failure) and { parent = parent } or nil, failure
end

---Whether it has yet to get its first record: it has none, or was copied from a Deployment of another name.
---@param rt Runtime
---@param deployment Deployment
---@param seen_before boolean it has the finalizer
---@return boolean
function restore.is_new(rt, deployment, seen_before)
  if not record.has_no_status(deployment) then
    return false
  end
  local saved = record.read(rt, deployment)
  if saved then
    return text.given(saved.name) ~= nil and saved.name ~= deployment.metadata.name
  end
  return not seen_before
end

---Does nothing unless the Deployment has just been restored.
---@param rt Runtime
---@param deployment Deployment
---@param current Settings
---@return Deployment? deployment as it is now
---@return Failure? failure
function restore.step(rt, deployment, current)
  local saved, has_no_status = record.read(rt, deployment), record.has_no_status(deployment)
  local failure
  if not saved and has_no_status and not Attempt.has_go_marks(deployment.spec or {}) then
    saved, failure = without_record(rt, deployment, current)
  end
  if not saved or saved.uid == deployment.metadata.uid then
    return not failure and deployment or nil, failure
  end
  local progress = progress_from(rt, deployment, saved)
  local children = assert(progress.restored).status.children or { chain.default_name(rt, deployment) }
  local rejoined
  rejoined, failure = rejoin_family(rt, deployment, saved.parent, children)
  if not (rejoined and has_no_status) then -- some tools bring the status back themselves
    return rejoined, failure
  end
  return status.record(rt, rejoined, progress)
end

return restore
