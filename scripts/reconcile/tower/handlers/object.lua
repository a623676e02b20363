-- The kinds that describe one object in a list of AWX's, which is most of them.
local links = require("reconcile.tower.links")
local neighbours = require("reconcile.tower.neighbours")
local objects = require("reconcile.tower.objects")
local references = require("reconcile.tower.references")

---@class TowerHandler
---@field apply fun(pass: TowerPass): Failure?
---@field remove? fun(pass: TowerPass): Failure? the config is empty if the spec cannot be read

local handler = {}

---@param pass TowerPass
---@return Failure?
function handler.apply(pass)
  local object, failure = objects.ensure(pass)
  if not object then
    return failure
  end
  local plan = {}
  local waiting = links.plan(pass, plan)
  if waiting and waiting.kind ~= "Waiting" then
    return waiting
  end
  failure = links.apply(pass, plan)
  for _, name in ipairs(pass.entry.steps) do
    failure = failure or require("reconcile.tower.steps." .. name).apply(pass, object)
  end
  return failure or waiting
end

---@param pass TowerPass
---@return Failure?
function handler.remove(pass)
  local endpoint = assert(pass.entry.endpoint)
  local object, failure = objects.remembered(pass)
  if not (pass.status.id or failure) and next(pass.config) then
    object, failure = objects.by_key(pass)
    if failure and (failure.kind == "Waiting" or failure.kind == "Ambiguous") then -- no one object is its own
      return nil
    end
  end
  if not object or object.managed == true then
    return failure
  end
  pass.status.id, pass.status.created = object.id, object.created
  local twin
  twin, failure = neighbours.twin(pass)
  if twin then
    local note = "The %s stays, because %s describes it too"
    table.insert(pass.notes, note:format(references.noun(endpoint), neighbours.title(twin)))
    return nil
  end
  return failure or objects.delete(pass, endpoint, object)
end

return handler
