-- What happens before a deleted resource is let go.
local config = require("reconcile.tower.config")
local failures = require("lib.failures")
local interest = require("reconcile.tower.interest")
local kinds = require("reconcile.tower.kinds")
local neighbours = require("reconcile.tower.neighbours")
local passes = require("reconcile.tower.pass")
local tables = require("lib.tables")

local deletion = {}

local SECRET_GRACE = 10 -- for a Secret that is only being replaced

---@param pass TowerPass
---@return Failure? failure a wait, while there are any
local function delete_members(pass)
  interest.listen(pass.resource, "namespace", pass.resource.metadata.namespace)
  local twin, failure = neighbours.twin(pass)
  if twin or failure then
    return failure
  end
  local members, unlisted = neighbours.members(pass)
  for _, member in ipairs(members or {}) do
    if not member.metadata.deletionTimestamp then
      failure = select(2, pass.rt.kube.delete(member))
      if failure and not failures.is_absence(failure) then
        return failure
      end
    end
  end
  if members and members[1] then
    local message = ("Waiting for the resources in it to go, such as %s"):format(neighbours.title(members[1]))
    return failures.waiting(message, 5, "Deleting")
  end
  return unlisted
end

---A namespace that is deleted loses its Secrets, and the right to read them, in no particular order.
---@param pass TowerPass
---@param failure Failure
---@return Failure?
local function without_secret(pass, failure)
  local waited = pass.rt.time.now() - assert(pass.rt.time.parse(pass.resource.metadata.deletionTimestamp))
  if waited < SECRET_GRACE then
    return failures.waiting(failure.message, SECRET_GRACE - waited, "WaitingForSecret")
  end
  table.insert(pass.notes, "Whatever it describes stays in AWX: " .. failure.message)
end

---@param pass TowerPass
---@return Failure? failure nil if the resource may go
function deletion.run(pass)
  local entry = config.entry(pass.resource)
  pass.entry = kinds.by_endpoint[pass.status.endpoint] or entry
  local remove = pass.entry and passes.handler(pass).remove
  if pass.keeps or not remove then
    return nil
  end
  pass.config = entry and entry.endpoint == pass.entry.endpoint and config.read(pass.rt, pass.resource, entry) or {}
  local host = pass.status.host
  local failure = pass.entry.endpoint == "organizations" and delete_members(pass) or passes.connect(pass)
  if failure and (failure.lacks_secret or failure.kind == "InvalidSpec") then
    return without_secret(pass, failure)
  elseif host and host ~= pass.status.host then -- a namesake there was never this resource's
    table.insert(pass.notes, ("Whatever it describes stays in %s: its Secret now names another host"):format(host))
    return nil
  end
  failure = failure or remove(pass)
  if failure and failure.kind ~= "Waiting" and failure.kind ~= "InProgress" then
    local message = ("Cannot delete: %s. The annotation %s lets the resource go without that"):format(
      failure.message:gsub("%.$", ""),
      passes.KEEP
    )
    return tables.merge(failure, { message = message })
  end
  return failure
end

return deletion
