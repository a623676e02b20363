-- The kinds that describe one object in a list of AWX's, which is most of them.
local directory = require("reconcile.tower.directory")
local failures = require("lib.failures")
local identity = require("reconcile.tower.identity")
local links = require("reconcile.tower.links")
local members = require("reconcile.tower.members")
local neighbours = require("reconcile.tower.neighbours")
local objects = require("reconcile.tower.objects")
local ownership = require("reconcile.tower.ownership")
local passes = require("reconcile.tower.pass")
local references = require("reconcile.tower.references")
local tables = require("lib.tables")
local twins = require("reconcile.tower.twins")

---@class TowerHandler
---@field apply fun(pass: TowerPass): Failure?
---@field has_work? fun(pass: TowerPass): boolean whether status names anything to remove; it notes what has to stay
---@field remove? fun(pass: TowerPass): Failure? the config is empty if the spec cannot be read

local handler = {}

local SUCCESSOR_GRACE = 10 -- for a resource that is applied as this one is deleted

---A workflow's own inline nodes are part of it.
---@param pass TowerPass
---@param object table
---@return Failure?
local function delete(pass, object)
  return objects.delete(pass, assert(pass.entry.endpoint), object, pass.status.nodes and function(_, node)
    local record = pass.status.nodes[node.identifier]
    return record and references.key(record) == references.key(node) and ownership.may_delete(pass, record)
  end)
end

---With `state: absent`. What would be in an organization or inventory that does not exist is absent too.
---@param pass TowerPass
---@return Failure?
local function ensure_absent(pass)
  local endpoint, status = assert(pass.entry.endpoint), pass.status
  local object, failure = identity.find(pass)
  if
    failure and (failure.reason ~= "WaitingForReference" or (pass.config.project and not pass.config.organization))
  then
    return failure
  elseif not object then
    pass.notes[#pass.notes + 1] = failure and failure.message:gsub("^Waiting for", "AWX lacks") or nil
    objects.forget(pass)
    return nil
  elseif not status.id or references.key(status) ~= references.key(object) then
    objects.forget(pass)
  end
  local title, others, unlisted = references.title(endpoint, object), twins.of(pass, endpoint, object)
  if not others or others[1] then
    return others and twins.conflict(others[1], ("describes %s, so that stays"):format(title)) or unlisted
  elseif not ownership.may_delete(pass, status) then
    return ownership.refusal(pass, title)
  end
  failure = delete(pass, object)
  if not failure then
    table.insert(pass.writes, "deleted " .. title)
    objects.forget(pass)
  end
  return failure
end

---@param pass TowerPass
---@return Failure?
function handler.apply(pass)
  if pass.config.state == "absent" then
    return ensure_absent(pass)
  end
  local object, failure = objects.ensure(pass, twins.settle)
  if not object or objects.is_left_alone(pass) then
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
  pass.status.unfinished = (failure or waiting) and pass.status.unfinished or nil
  return failure or waiting
end

---@param pass TowerPass
---@return boolean
function handler.has_work(pass)
  local status = pass.status
  if status.id and not ownership.may_delete(pass, status) then
    table.insert(pass.notes, ownership.refusal(pass, references.title(status.endpoint, status)).message)
    return false
  end
  return status.id ~= nil
end

---@param pass TowerPass
---@return Failure?
function handler.remove(pass)
  local endpoint = assert(pass.entry.endpoint)
  local object, failure = objects.remembered(pass)
  if not object or tables.dig(object, "managed") then
    return failure
  end
  local others, unlisted = twins.of(pass, endpoint, object)
  if not others then
    return unlisted
  elseif others[1] then
    local note = "The %s stays, because %s describes it too"
    table.insert(pass.notes, note:format(references.noun(endpoint), neighbours.title(others[1])))
    return nil
  end
  local unseen, unread = directory.unseen(pass, endpoint)
  if unread then
    return unread
  elseif unseen and passes.since_deletion(pass) < SUCCESSOR_GRACE then
    return failures.waiting(("Waiting to see whether %s takes over"):format(neighbours.title(unseen)), 1, "Deleting")
  end
  return endpoint == "organizations" and members.delete(pass, object) or delete(pass, object)
end

return handler
