-- What happens before a deleted resource is let go.
local address = require("services.awx.address")
local anchor = require("reconcile.tower.anchor")
local config = require("reconcile.tower.config")
local failures = require("lib.failures")
local kinds = require("reconcile.tower.kinds")
local passes = require("reconcile.tower.pass")
local strict = require("reconcile.tower.strict")
local tables = require("lib.tables")

local deletion = {}

local SECRET_GRACE = 10 -- for a Secret that is only being replaced

---A namespace that is deleted loses its Secrets, and the right to read them, in no particular order.
---@param pass TowerPass
---@param failure Failure
---@return Failure?
local function without_secret(pass, failure)
  local waited = passes.since_deletion(pass)
  if waited < SECRET_GRACE then
    return failures.waiting(failure.message, SECRET_GRACE - waited, "WaitingForSecret")
  end
  table.insert(pass.notes, "Whatever it describes stays in AWX: " .. failure.message)
end

---@param pass TowerPass
---@param handler TowerHandler
---@return Failure?
local function remove(pass, handler)
  local entry, host = config.entry(pass.resource), pass.status.host
  pass.config = entry and entry.endpoint == pass.entry.endpoint and config.read(pass.rt, pass.resource, entry) or {}
  local failure = passes.connect(pass)
  if failure and (failure.lacks_secret or failure.kind == "InvalidSpec") then
    return without_secret(pass, failure)
  elseif not address.is_same(host, pass.status.host) then -- a namesake there was never this resource's
    table.insert(pass.notes, ("Whatever it describes stays in %s: its Secret now names another host"):format(host))
    return nil
  end
  return failure or handler.remove(pass)
end

---@param pass TowerPass
---@return Failure? failure nil if the resource may go
function deletion.run(pass)
  pass.entry = kinds.by_endpoint[pass.status.endpoint]
  local handler = pass.entry and passes.handler(pass)
  if not (handler and handler.remove) then -- it has never reached AWX, or there is nothing to delete
    return nil
  elseif pass.keeps then
    return strict.spare(pass)
  end
  local reason, failure = anchor.reason_to_stay(pass)
  if reason then
    table.insert(pass.notes, "Whatever it describes stays in AWX: " .. reason)
    return strict.spare(pass)
  end
  failure = failure or (handler.has_work(pass) and remove(pass, handler) or nil)
  if not failure or failure.kind == "InProgress" or (failure.kind == "Waiting" and failure.reason ~= "Held") then
    return failure
  end
  local message = ("Cannot delete: %s. The annotation %s lets the resource go without that"):format(
    failure.message:gsub("%.$", ""),
    passes.KEEP
  )
  return tables.merge(failure, { message = message })
end

return deletion
