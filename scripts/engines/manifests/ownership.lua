-- Whose an object is. Annotations say so, since an owner reference cannot leave its namespace, and the garbage
-- collector would delete in no order and with rights that are not the tenant's.
local KIND = require("lib.deployment_kind")
local annotations = require("engines.manifests.annotations")
local failures = require("lib.failures")
local names = require("lib.names")
local tables = require("lib.tables")

local ownership = {}

local OWNER, FORMER_OWNER = "techzone.ibm.com/owner", "techzone.ibm.com/former-owner"
local HEIR, REVISION = "techzone.ibm.com/heir", "techzone.ibm.com/revision"
local LABEL = "techzone.ibm.com/applied-by" -- not the label of runs, whose watches would then cache the release's pods

---@param owner ObjectKey|Attempt
---@return string
function ownership.name_of(owner)
  return owner.namespace .. "/" .. owner.name
end

---@param live Object
---@param annotation string
---@return string? namespace
---@return string? name
local function named_in(live, annotation)
  return tostring(annotations.get(live, annotation)):match("^([%l%d-]+)/([%l%d.-]+)$")
end

---@param rt Runtime
---@param attempt Attempt
---@param entry InventoryEntry
---@param object Object edited in place
---@return Object
function ownership.mark(rt, attempt, entry, object)
  local metadata = object.metadata
  metadata.namespace = entry.namespace
  metadata.labels = tables.merge(metadata.labels, { [LABEL] = names.label_value(rt, attempt.name) })
  metadata.annotations = tables.merge(metadata.annotations, {
    [OWNER] = ownership.name_of(attempt),
    [REVISION] = ("%s/%d"):format(attempt.deployment.metadata.uid, attempt.number),
  })
  return object
end

---By name, so that a Deployment which is created again takes up what its namesake left.
---@param attempt Attempt
---@param live Object
---@return boolean
function ownership.is_ours(attempt, live)
  return annotations.get(live, OWNER) == ownership.name_of(attempt)
end

---Whether this Deployment has applied it, or one from whose backup it was restored. A mere namesake has not.
---@param attempt Attempt
---@param inherited table<string, true> UIDs
---@param live Object
---@return boolean
function ownership.was_applied(attempt, inherited, live)
  local uid = tostring(annotations.get(live, REVISION)):match("^[^/]*")
  return ownership.is_ours(attempt, live) and (uid == attempt.deployment.metadata.uid or inherited[uid] == true)
end

---Whether this attempt, or a later one, has applied it.
---@param attempt Attempt
---@param live Object
---@return boolean
function ownership.is_current(attempt, live)
  local uid, number = tostring(annotations.get(live, REVISION)):match("^(.*)/(%d+)$")
  return ownership.is_ours(attempt, live)
    and uid == attempt.deployment.metadata.uid
    and tonumber(number) >= attempt.number
end

---@param live Object
---@return table? reference
---@return integer? index
function ownership.controller(live)
  return tables.find(live.metadata.ownerReferences, "controller", true)
end

---@param rt Runtime
---@param live Object
---@return string? owner in words
---@return Failure? failure
local function other_owner(rt, live)
  local controller = ownership.controller(live)
  local namespace, name = named_in(live, OWNER)
  local failure = name and select(2, rt.kube.get(tables.merge(KIND, { namespace = namespace, name = name })))
  if not name or failures.is_absence(failure) then
    return controller and ("%s %s"):format(controller.kind, controller.name)
  elseif failure and failure.retryable then
    return nil, failure
  end
  return ("the Deployment %s/%s"):format(namespace, name) -- also where this install may not see it
end

---Whether another Deployment of the namespace has passed it on to this one.
---@param attempt Attempt
---@param handover Handover
---@param entry InventoryEntry
---@param live Object
---@return boolean is_handed_over
---@return Failure? failure Waiting, if that Deployment has yet to
function ownership.is_handed_over(attempt, handover, entry, live)
  local has_let_go = annotations.get(live, OWNER) == nil
  local namespace, name = named_in(live, has_let_go and FORMER_OWNER or OWNER)
  if namespace ~= attempt.namespace or name == attempt.name or ownership.controller(live) then
    return false
  elseif has_let_go and annotations.get(live, HEIR) == ownership.name_of(attempt) then
    return true
  end
  return handover:ask(assert(name), entry, has_let_go)
end

---@param rt Runtime
---@param attempt Attempt
---@param protection string
---@param live Object
---@return Failure? collision why it may not be taken
function ownership.collision(rt, attempt, protection, live)
  if ownership.is_ours(attempt, live) or protection == "None" then
    return nil
  end
  local owner, failure = other_owner(rt, live)
  local was_ours = annotations.get(live, FORMER_OWNER) == ownership.name_of(attempt)
  if failure or (not owner and (was_ours or protection == "IfNoController")) then
    return failure
  end
  return {
    kind = "Collision",
    message = owner and "it belongs to " .. owner or "it exists, and this Deployment did not create it",
    hint = ("Rename or delete it, or set spec.manifests.collisionProtection to %s to take it over."):format(
      owner and "None" or "IfNoController"
    ),
  }
end

---The patch that lets go of an object which stays.
---@param rt Runtime
---@param attempt Attempt
---@param live Object
---@param heir? string the name of the Deployment that is to have it
---@return table
function ownership.release(rt, attempt, live, heir)
  local null = rt.json.null
  return {
    metadata = {
      resourceVersion = live.metadata.resourceVersion,
      labels = { [LABEL] = null },
      annotations = {
        [OWNER] = null,
        [REVISION] = null,
        [FORMER_OWNER] = ownership.name_of(attempt),
        [HEIR] = heir and ownership.name_of({ namespace = attempt.namespace, name = heir }) or null,
      },
    },
  }
end

return ownership
