-- Annotations say which Deployment an object belongs to. An owner reference would not do: it cannot leave its
-- namespace, and the garbage collector deletes in no order and with rights that are not the tenant's.
local KIND = require("lib.deployment_kind")
local annotations = require("engines.manifests.annotations")
local failures = require("lib.failures")
local names = require("lib.names")
local step = require("lib.step")
local tables = require("lib.tables")

local ownership = {}

local OWNER, FORMER_OWNER = "techzone.ibm.com/owner", "techzone.ibm.com/former-owner"
local HEIR, REVISION = "techzone.ibm.com/heir", names.REVISION
local ADOPTED = "techzone.ibm.com/adopted"
local LABEL = names.APPLIED_BY

---@param owner ObjectKey|Attempt
---@return string
function ownership.name_of(owner)
  return owner.namespace .. "/" .. owner.name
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

---It goes by name, so that a Deployment which is created again takes up the objects of the one before.
---@param attempt Attempt
---@param live Object
---@return boolean
function ownership.is_ours(attempt, live)
  return annotations.get(live, OWNER) == ownership.name_of(attempt)
end

---Whether this very Deployment has applied it, or one from whose backup it was restored. The same name is not enough.
---@param attempt Attempt
---@param inherited table<string, true> UIDs
---@param live Object
---@return boolean
function ownership.was_applied(attempt, inherited, live)
  local uid = tostring(annotations.get(live, REVISION)):match("^[^/]*")
  return ownership.is_ours(attempt, live) and (uid == attempt.deployment.metadata.uid or inherited[uid] == true)
end

---@param attempt Attempt
---@param live Object
---@return integer? number of the attempt in which this very Deployment last applied it
function ownership.applied_in(attempt, live)
  local uid, number = tostring(annotations.get(live, REVISION)):match("^(.*)/(%d+)$")
  local is_own = ownership.is_ours(attempt, live) and uid == attempt.deployment.metadata.uid
  return is_own and math.tointeger(tonumber(number)) or nil
end

---Whether this attempt, or a later one, has applied it.
---@param attempt Attempt
---@param live Object
---@return boolean
function ownership.is_current(attempt, live)
  return (ownership.applied_in(attempt, live) or -1) >= attempt.number
end

---Whether it was there before the Deployment first applied it.
---@param live Object
---@return boolean
function ownership.is_adopted(live)
  return annotations.get(live, ADOPTED) ~= nil
end

---@param attempt Attempt
---@param wanted Object that has been marked, edited in place
---@param live Object
function ownership.note_adoption(attempt, wanted, live)
  local is_adopted = ownership.is_adopted(live) or not ownership.is_ours(attempt, live)
  wanted.metadata.annotations[ADOPTED] = is_adopted and "true" or nil
end

---The Deployment that has the object, or else the one that orphaned it.
---@param live Object
---@return { namespace: string, name: string, has_orphaned: boolean, heir: string? }?
function ownership.last_owner(live)
  local has_orphaned = annotations.get(live, OWNER) == nil
  local written = tostring(annotations.get(live, has_orphaned and FORMER_OWNER or OWNER))
  local namespace, name = written:match("^([%l%d-]+)/([%l%d.-]+)$")
  return name
    and { namespace = namespace, name = name, has_orphaned = has_orphaned, heir = annotations.get(live, HEIR) }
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
local function other_owner(rt, live)
  local owner, controller = ownership.last_owner(live), ownership.controller(live)
  if owner and not owner.has_orphaned then
    local _, failure = rt.kube.get(tables.merge(KIND, { namespace = owner.namespace, name = owner.name }))
    if not failures.is_absence(failure) then -- a Deployment that this install may not read is taken to exist
      step.check(failure and failure.retryable and failure or nil)
      return "the Deployment " .. ownership.name_of(owner)
    end
  end
  return controller and ("%s %s"):format(controller.kind, controller.name)
end

---Ends the step unless the object has no other owner, and either was ours once or may be adopted.
---@param rt Runtime
---@param attempt Attempt
---@param live Object
---@param may_adopt boolean
function ownership.check_collision(rt, attempt, live, may_adopt)
  local owner = other_owner(rt, live)
  if owner or not (may_adopt or annotations.get(live, FORMER_OWNER) == ownership.name_of(attempt)) then
    local hint = "Rename or delete it, or set spec.manifests.collisionProtection to %s to take it over."
    step.fail({
      kind = "Collision",
      message = owner and "it belongs to " .. owner or "it exists, and this Deployment did not create it",
      hint = hint:format(owner and "None" or "IfNoController"),
    })
  end
end

---Gives up an object, which stays in the cluster.
---@param rt Runtime
---@param kube Kube
---@param attempt Attempt
---@param live Object
---@param heir? string the name of the Deployment that is to have it
function ownership.orphan(rt, kube, attempt, live, heir)
  local null = rt.json.null
  local metadata = {
    resourceVersion = live.metadata.resourceVersion,
    labels = { [LABEL] = null },
    annotations = {
      [OWNER] = null,
      [REVISION] = null,
      [ADOPTED] = null,
      [FORMER_OWNER] = ownership.name_of(attempt),
      [HEIR] = heir and ownership.name_of({ namespace = attempt.namespace, name = heir }) or null,
    },
  }
  step.need(kube.patch(live, { metadata = metadata }))
end

return ownership
