-- The one reconciler of all the kinds.
local config = require("reconcile.tower.config")
local deletion = require("reconcile.tower.deletion")
local interest = require("reconcile.tower.interest")
local metadata = require("reconcile.tower.metadata")
local passes = require("reconcile.tower.pass")
local report = require("reconcile.tower.report")
local sources = require("reconcile.tower.sources")
local strict = require("reconcile.tower.strict")

---@param pass TowerPass
---@return Failure?
local function apply(pass)
  local entry, failure = config.entry(pass.resource)
  local written
  if entry then
    written, failure = config.read(pass.rt, pass.resource, entry)
  end
  if not (entry and written) then
    return failure
  end
  pass.entry, pass.config = entry, written
  local handler = passes.handler(pass)
  return passes.connect(pass)
    or sources.resolve(pass)
    or metadata.claim(pass, handler.remove ~= nil) -- no sooner, since the finalizer lets it delete a namesake
    or handler.apply(pass)
end

---@param pass TowerPass
---@return Requeue? requeue
---@return Failure? failure
local function finalize(pass)
  if not metadata.is_held(pass.resource) then
    return nil
  end
  pass.notes, pass.was_ready = {}, false
  local failure = deletion.run(pass)
  if failure then
    return report.conclude(pass, failure)
  end
  failure = metadata.release(pass)
  if not failure then
    report.announce(pass, "LeftInAWX", pass.notes, true)
  end
  return nil, failure
end

---@param rt Runtime
---@param resource Object
---@return Requeue? requeue
---@return Failure? failure
return function(rt, resource)
  local pass = passes.new(rt, resource)
  interest.forget(resource.kind, resource.metadata)
  if resource.metadata.deletionTimestamp then
    return finalize(pass)
  end
  local mode, failure = strict.mode(resource)
  failure = failure or apply(pass)
  if failure or mode == "Off" then
    pass.status.strays = nil
  end
  if failure then
    return report.conclude(pass, failure)
  end
  interest.forget(resource.kind, resource.metadata)
  if mode == "Off" then
    return report.conclude(pass)
  end
  return report.conclude(pass, nil, strict.apply(pass, mode --[[@as "Report"|"Enforce"]]))
end
