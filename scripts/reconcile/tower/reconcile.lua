-- The one reconciler of all the kinds.
local anchor = require("reconcile.tower.anchor")
local config = require("reconcile.tower.config")
local deletion = require("reconcile.tower.deletion")
local directory = require("reconcile.tower.directory")
local interest = require("reconcile.tower.interest")
local metadata = require("reconcile.tower.metadata")
local passes = require("reconcile.tower.pass")
local report = require("reconcile.tower.report")
local sources = require("reconcile.tower.sources")
local spelling = require("reconcile.tower.spelling")
local strict = require("reconcile.tower.strict")
local tables = require("lib.tables")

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
  local is_absent, can_delete = written.state == "absent", handler.remove ~= nil
  failure = passes.connect(pass)
    or spelling.check(pass)
    or (not is_absent and sources.resolve(pass) or nil)
    or (can_delete and anchor.ensure(pass) or nil)
    or metadata.claim(pass, can_delete)
  if failure then
    return failure
  end
  pass.status.absent = is_absent or nil
  failure = handler.apply(pass)
  if not failure then
    pass.status.uses = not is_absent and next(pass.uses) and tables.sorted_keys(pass.uses) or nil
  end
  return failure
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
    anchor.remove(pass)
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
  directory.note(resource) -- the lists that fill it leave out the resource that asks
  interest.forget(resource.kind, resource.metadata)
  if resource.metadata.deletionTimestamp then
    return finalize(pass)
  end
  local mode, failure = strict.mode(resource)
  failure = failure or apply(pass)
  mode = pass.status.absent and "Off" or mode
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
