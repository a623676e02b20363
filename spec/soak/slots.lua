---The slots under `maxRunning`, counted from the witness's watch of the Deployments.
local Slots = { LIMIT = 16 } -- the stalled repositories take eight
Slots.__index = Slots

function Slots.new()
  return setmetatable({ holders = {}, held = 0, most = 0 }, Slots)
end

---@param change string the type of a watch event, or "LISTED"
function Slots:see(deployment, change)
  local uid, status = deployment.metadata.uid, deployment.status or {}
  local holds = change ~= "DELETED" and (status.phase == "Running" or status.admission == "Admitted")
  self.held = self.held + (holds and 1 or 0) - (self.holders[uid] and 1 or 0)
  self.holders[uid] = holds or nil
  if change ~= "LISTED" then -- a list can show who has taken a slot before it shows who gave it up
    self.most = math.max(self.most, self.held)
  end
end

function Slots:judge(report)
  local line = ("with maxRunning=%d, up to %d slots were held at once"):format(Slots.LIMIT, self.most)
  if self.most > Slots.LIMIT then
    report:violation(line)
  else
    report:note(line)
  end
end

return Slots
