---The places under `maxRunning`, counted from the witness's watch of the Deployments.
local Places = { LIMIT = 16 } -- the stalled repositories take eight
Places.__index = Places

function Places.new()
  return setmetatable({ holders = {}, held = 0, most = 0 }, Places)
end

---@param change string the type of a watch event, or "LISTED"
function Places:see(deployment, change)
  local uid, status = deployment.metadata.uid, deployment.status or {}
  local holds = change ~= "DELETED" and (status.phase == "Running" or status.admission == "Admitted")
  self.held = self.held + (holds and 1 or 0) - (self.holders[uid] and 1 or 0)
  self.holders[uid] = holds or nil
  if change ~= "LISTED" then -- a list can show who has taken a place before it shows who gave it up
    self.most = math.max(self.most, self.held)
  end
end

function Places:judge(report)
  local line = ("with maxRunning=%d, up to %d places were held at once"):format(Places.LIMIT, self.most)
  if self.most > Places.LIMIT then
    report:violation(line)
  else
    report:note(line)
  end
end

return Places
