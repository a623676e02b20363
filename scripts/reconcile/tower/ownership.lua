-- What a resource may delete. Its status has a record of each object, inline node and grant, with `creator` set to its
-- own uid if it made that. So whatever has no mark, or the mark of a resource that was restored, counts as adopted.
local passes = require("reconcile.tower.pass")

local ownership = {}

---@param resource Object
---@param record table?
---@return boolean
function ownership.has_made(resource, record)
  return record ~= nil and record.creator == resource.metadata.uid
end

---@param pass TowerPass
---@param record table?
---@return boolean
function ownership.may_delete(pass, record)
  return not pass.keeps and (pass.deletes_adopted or ownership.has_made(pass.resource, record))
end

---Whether it may give its object another organization or type.
---@param pass TowerPass
---@return boolean
function ownership.may_move(pass)
  return pass.deletes_adopted or ownership.has_made(pass.resource, pass.status)
end

---Why something that may not be deleted stays, as a failure for a spec that wants it gone.
---@param pass TowerPass
---@param title string such as 'the team "blue"'
---@return Failure
function ownership.refusal(pass, title)
  local why = pass.keeps and ("the annotation %s holds it"):format(passes.KEEP)
    or ('this resource did not create it, and lacks the annotation %s: "true"'):format(passes.DELETE_ADOPTED)
  local message = ("%s stays, because %s"):format(title:gsub("^%l", string.upper), why)
  return { kind = "NotDeleted", retryable = false, message = message }
end

return ownership
