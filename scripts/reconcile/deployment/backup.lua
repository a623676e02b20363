-- A backup keeps a Deployment's annotations, and drops its status, its UID and its owner. So one annotation, the
-- record, repeats as much of the status as a restored Deployment needs. It is written before the status, and is
-- therefore never behind it. After a restore, nothing that had run, or may have, runs again.
local KIND = require("lib.deployment_kind")
local attempts = require("reconcile.deployment.attempts")
local children = require("reconcile.deployment.children")
local conditions = require("reconcile.deployment.conditions")
local hooks = require("services.hooks")
local names = require("lib.names")
local owners = require("lib.owners")
local phases = require("lib.phases")
local schema = require("lib.schema")
local step = require("lib.step")
local tables = require("lib.tables")
local takeover = require("reconcile.deployment.takeover")
local text = require("lib.text")

local need, optional = step.need, step.optional

---Whoever may edit the Deployment may have written it, so a reader checks the types.
---@class Record
---@field uid? string of the Deployment that it was written for
---@field namespace? string
---@field name? string
---@field parent? string the Deployment that owned it
---@field status? DeploymentStatus

---@class Restored
---@field status DeploymentStatus what comes back; it has no phase where the outcome is not known
---@field message string of the condition Restored

local backup = {}

local OF_ANY_ATTEMPT = tables.set("phase attempt chainedAttempt children handled installedRelease update")
local OF_A_WAIT = tables.merge(OF_ANY_ATTEMPT, tables.set("release retries rollback specDigest trigger"))
local OF_AN_END =
  tables.merge(OF_A_WAIT, tables.set("commit completedAt engine failureCategory message results warnings"))
local FIELDS_BY_PHASE = { Pending = OF_A_WAIT, Running = OF_ANY_ATTEMPT, Succeeded = OF_AN_END, Failed = OF_AN_END }

---@param status DeploymentStatus
---@param fields? table<string, true> by default, those that a record holds in its phase
---@return DeploymentStatus
local function extract(status, fields)
  local kept = {}
  for field in pairs(fields or FIELDS_BY_PHASE[phases.of(status)]) do
    kept[field] = status[field]
  end
  if kept.rollback then -- a tenant must not get a commit or a run by writing one in
    local to = kept.rollback.to
    kept.rollback = { from = kept.rollback.from, to = { attempt = to.attempt, release = to.release } }
  end
  return kept
end

---@param deployment Deployment
---@return string? json
local function annotation(deployment)
  return text.given(tables.dig(deployment, "metadata", "annotations", names.RECORD))
end

---@param rt Runtime
---@param deployment Deployment
---@return Record? record empty if it cannot be read
local function read(rt, deployment)
  local json = annotation(deployment)
  local decoded = json and rt.json.decode(json)
  return json and (tables.is_map(rt, decoded) and decoded or {})
end

---Whether the status is still the CRD's default, as it is when a Deployment has just been created or restored.
---@param deployment Deployment
---@return boolean
local function has_no_status(deployment)
  local status = deployment.status or {}
  return phases.of(status) == "Pending" and not (status.specDigest or text.given(status.pipelineRunName))
end

---With no status it says that the first attempt is running. Most are a moment later, and need no second write.
---@param rt Runtime
---@param deployment Deployment
---@param status? DeploymentStatus
---@return string json
local function encode(rt, deployment, status)
  local metadata = deployment.metadata
  local is_first_run = not status or (status.phase == "Running" and (status.attempt or 1) == 1)
  return rt.json.encode({
    uid = metadata.uid,
    namespace = metadata.namespace,
    name = metadata.name,
    parent = children.parent_of(deployment),
    status = is_first_run and { phase = "Running" } or extract(assert(status)),
  })
end

---@param rt Runtime
---@param deployment Deployment
---@param has_finalizer boolean
---@return table<string, string>? annotations if it is new, or was copied from a Deployment of another name
function backup.first_record(rt, deployment, has_finalizer)
  if has_no_status(deployment) then
    local saved = read(rt, deployment)
    local is_copy = saved and text.given(saved.name) and saved.name ~= deployment.metadata.name
    return (is_copy or not (saved or has_finalizer)) and { [names.RECORD] = encode(rt, deployment) } or nil
  end
end

---Brings the record up to the status that is about to be written.
---@param rt Runtime
---@param deployment Deployment
---@param status DeploymentStatus
---@return Deployment deployment as it is now
function backup.record(rt, deployment, status)
  local metadata, json = deployment.metadata, encode(rt, deployment, status)
  if json == annotation(deployment) or metadata.deletionTimestamp then
    return deployment
  elseif has_no_status(deployment) and tables.dig(read(rt, deployment), "uid") ~= metadata.uid then
    return deployment -- until there is a status, a backup's record is the only sign of a restore
  end
  local patch = { resourceVersion = metadata.resourceVersion, annotations = { [names.RECORD] = json } }
  local patched, failure = rt.kube.patch(deployment, { metadata = patch }, { quiet = true })
  if failure and (failure.kind == "Invalid" or failure.kind == "Forbidden") then -- the status matters more
    rt.log.warn("cannot write the annotation " .. names.RECORD, { error = failure.message })
    return deployment
  end
  return need(patched, failure) --[[@as Deployment]]
end

---@param rt Runtime
---@param saved Record
---@return DeploymentStatus? status nothing if the API server would refuse it
local function status_in(rt, saved)
  local rules = schema.of_deployment(rt).properties.status
  if saved.status and not schema.check(rt, rules, saved.status).problems[1] then
    local kept = extract(saved.status) -- a tenant must not get a run or a slot by writing one in
    return (not kept.completedAt or rt.time.parse(kept.completedAt)) and kept or nil
  end
end

---@param why string
---@param kept DeploymentStatus
---@return Outcome
local function outcome_unknown(why, kept)
  local message = ("It was restored from a backup, and %s. Nothing runs until a rerun."):format(why)
  kept = extract(kept, OF_ANY_ATTEMPT)
  kept.phase = nil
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
---@return Outcome
local function outcome_in(rt, deployment, saved)
  local kept = status_in(rt, saved)
  if not kept then
    return outcome_unknown("has no record of its outcome", {})
  elseif phases.of(kept) == "Running" or not kept.specDigest or (kept.rollback and kept.phase == "Pending") then
    return outcome_unknown("was saved in mid-run", kept)
  elseif phases.of(kept) == "Pending" then
    return { restored = { status = kept, message = "It was restored from a backup while it waited to start." } }
  elseif saved.namespace ~= deployment.metadata.namespace then
    return outcome_unknown("what it ran was for another namespace", kept)
  end
  return { restored = { status = kept, message = "It was restored from a backup with its outcome, and not run again." } }
end

---Puts the parent in place of the owner that the child had before the backup.
---@param rt Runtime
---@param parent? Object with none, the old owner is only dropped: garbage collection would take the child for it
---@param child Object
---@return Object child as it is now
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
  return need(rt.kube.patch(child, { metadata = metadata }))
end

---The server is asked, and not the cache, so that of two who are restored together at least one sees the other.
---@param rt Runtime
---@param deployment Deployment
---@param name any
---@return Object?
local function find_relative(rt, deployment, name)
  if names.is_valid(name) and name ~= deployment.metadata.name then
    local found = optional(rt.kube.get(children.sibling(deployment, name)))
    return found and not found.metadata.deletionTimestamp and found or nil
  end
end

---Whether the operator wrote the finalizer after this very object was created, so that it did not come with a backup.
---@param rt Runtime
---@param deployment Deployment
---@return boolean
local function got_finalizer_here(rt, deployment)
  local metadata = need(rt.kube.get(deployment, { managed_fields = true })).metadata
  for _, entry in ipairs(metadata.managedFields or {}) do
    if entry.manager == names.OPERATOR and tables.dig(entry, "fieldsV1", "f:metadata", "f:finalizers") then
      return (entry.time or "") >= metadata.creationTimestamp
    end
  end
  return false
end

---Finds a restored Deployment's parent and children by name. Any other Deployment is left as it is.
---@param rt Runtime
---@param deployment Deployment
---@param new_attempt fun(deployment: Deployment): EngineCaller
---@return Deployment deployment as it is now
---@return Outcome? outcome that brings its status back
function backup.restore(rt, deployment, new_attempt)
  local saved = read(rt, deployment)
  -- A backup from before there were records has only the finalizer to show that the Deployment had been seen. The same
  -- is true of one whose operator stopped in its first moments, but that got the finalizer here, or has a run to adopt.
  local is_unexplained = not saved and has_no_status(deployment) and not takeover.has_touched(deployment)
  if is_unexplained and not got_finalizer_here(rt, deployment) then
    local attempt = new_attempt(deployment)
    local run = need(hooks.guard(rt, attempt.find_run, attempt))
    saved = not run and { parent = tables.dig(deployment, "metadata", "labels", names.DEPLOYMENT_LABEL) } or nil
  end
  if not saved or saved.uid == deployment.metadata.uid then
    return deployment
  end
  local outcome, label = outcome_in(rt, deployment, saved), names.label_value(rt, deployment.metadata.name)
  for _, name in ipairs(assert(outcome.restored).status.children or { children.default_name(rt, deployment) }) do
    local child = find_relative(rt, deployment, name)
    if child and tables.dig(child, "metadata", "labels", names.DEPLOYMENT_LABEL) == label then
      adopt(rt, deployment, child)
    end
  end
  local rejoined = adopt(rt, find_relative(rt, deployment, saved.parent), deployment) --[[@as Deployment]]
  return rejoined, has_no_status(deployment) and outcome or nil -- some tools bring the status back themselves
end

---@param draft StatusDraft it has the fields that came back
---@param restored Restored
function backup.show_restored(draft, restored)
  local kept = restored.status
  local phase = kept.phase and phases.of(kept)
  conditions.set(draft, "Restored", { status = "True", reason = "Restored", message = restored.message })
  if phase then
    local reason = kept.failureCategory or (phase == "Pending" and "Restored" or phase)
    draft:show(phase, reason, kept.message or restored.message)
  end
  if phase and phases.is_finished(phase) then
    draft.new.completedAt = kept.completedAt or draft:time() -- the Go operator kept no time
    attempts.remember(draft.new)
  end
end

return backup
