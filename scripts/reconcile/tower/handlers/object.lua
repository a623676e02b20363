-- The handler of most kinds: those that describe one object in one of AWX's lists.
local Context = require("reconcile.tower.context")
local address = require("services.awx.address")
local cascade = require("reconcile.tower.cascade")
local config = require("reconcile.tower.config")
local conflicts = require("reconcile.tower.conflicts")
local identity = require("reconcile.tower.identity")
local links = require("reconcile.tower.links")
local objects = require("reconcile.tower.objects")
local references = require("reconcile.tower.references")
local resources = require("reconcile.tower.resources")
local step = require("lib.step")
local tables = require("lib.tables")

---@class TowerHandler
---@field apply fun(ctx: TowerContext)
---@field has_work? fun(ctx: TowerContext): boolean whether status names anything to remove; it notes what has to stay
---@field remove? fun(ctx: TowerContext) the config is empty if the spec cannot be read

local handler = {}

local SUCCESSOR_GRACE = 10 -- seconds, for a resource that is applied just as this one is deleted

---The inline nodes that a workflow created go with it.
---@param ctx TowerContext
---@param object table
local function delete(ctx, object)
  objects.delete(ctx, ctx.kind.endpoint, object, ctx.status.nodes and function(_, node)
    local record = ctx.status.nodes[node.identifier]
    return record and resources.key(record) == resources.key(node) and ctx:may_delete(record)
  end)
end

---For `state: absent`. If the object's organization or inventory does not exist, neither does the object. A missing
---project proves nothing, since a job template outlives its project.
---@param ctx TowerContext
local function ensure_absent(ctx)
  local endpoint, object, failure = ctx.kind.endpoint, step.try(identity.find, ctx)
  if failure then
    local by_project = ctx.config.project and not ctx.config.organization
    step.check((failure.reason ~= "WaitingForReference" or by_project) and failure or nil)
    table.insert(ctx.notes, (failure.message:gsub("^Waiting for", "AWX lacks")))
  end
  objects.forget(ctx, object)
  if not object then
    return
  end
  local title, other = references.title(endpoint, object), conflicts.other_describing(ctx, endpoint, object)
  if other then
    conflicts.fail(ctx, other, ("describes %s, so that stays"):format(title))
  elseif not ctx:may_delete(ctx.status) then
    step.fail(ctx:refusal(title))
  end
  delete(ctx, object)
  table.insert(ctx.writes, "deleted " .. title)
  objects.forget(ctx)
end

---@param ctx TowerContext
function handler.apply(ctx)
  if ctx.config.state == "absent" then
    return ensure_absent(ctx)
  end
  local object = objects.ensure(ctx, conflicts.check)
  if objects.is_left_alone(ctx) then
    return
  end
  local plan = {}
  local unresolved = links.plan(ctx, plan)
  links.apply(ctx, plan)
  for _, name in ipairs(ctx.kind.steps) do
    require("reconcile.tower.steps." .. name).apply(ctx, object)
  end
  step.check(unresolved)
  ctx.status.unfinished = nil
end

---Whether a resource belongs to the Organization: by its status if that is current, and otherwise by its spec.
---@param ctx TowerContext of the Organization
---@param other Object
---@return boolean?
local function is_member(ctx, other)
  local status, metadata = other.status, other.metadata
  if status.organizationId and (status.observedGeneration == metadata.generation or metadata.deletionTimestamp) then
    return address.is_same(status.host, ctx.status.host) and status.organizationId == ctx.status.id
  end
  local kind, name = step.try(config.kind, other), ctx.config.name or ctx.status.name
  return kind
    and kind.handler == "object"
    and name ~= nil
    and tables.dig(config.try_read(ctx.rt, other, kind), "organization") == name
    and step.try(config.secret_name, other) == config.secret_name(ctx.resource)
end

---Deletes the resources in an Organization's namespace that belong to it, and waits until they have gone.
---@param ctx TowerContext
---@param organization table
local function delete_members(ctx, organization)
  local first, undeleted, going = nil, {}, {}
  for _, other in ipairs(resources.list(ctx, { namespace = ctx.resource.metadata.namespace, wake = true })) do
    if is_member(ctx, other) then
      first, undeleted[#undeleted + 1] = first or other, not other.metadata.deletionTimestamp and other or nil
      if other.status.id and Context.new(ctx.rt, other):may_delete(other.status) then
        going[resources.key(other.status)] = true
      end
    end
  end
  if undeleted[1] then
    -- Nothing is deleted while some other object holds up the organization's deletion, or it would stay but be empty.
    cascade.check(ctx, "organizations", organization, function(endpoint, object)
      return going[resources.key(object)] or endpoint == "labels" -- a label goes with the last template that has it
    end)
  end
  for _, member in ipairs(undeleted) do
    step.optional(ctx.rt.kube.delete(member))
  end
  if first then
    step.wait(("Waiting for the resources in it to go, such as %s"):format(resources.title(first)), 5, "Deleting")
  end
end

---@param ctx TowerContext
---@return boolean
function handler.has_work(ctx)
  local status = ctx.status
  if status.id and not ctx:may_delete(status) then
    table.insert(ctx.notes, ctx:refusal(references.title(status.endpoint, status)).message)
    return false
  end
  return status.id ~= nil
end

---@param ctx TowerContext
function handler.remove(ctx)
  local endpoint, object = ctx.kind.endpoint, objects.recorded(ctx)
  if not object or tables.dig(object, "managed") then
    return
  end
  local other = conflicts.other_describing(ctx, endpoint, object)
  if other then
    local note = "The %s stays, because %s describes it too"
    return table.insert(ctx.notes, note:format(references.noun(endpoint), resources.title(other)))
  end
  local successor = ctx:since_deletion() < SUCCESSOR_GRACE and resources.unreconciled(ctx, endpoint)
  if successor then
    step.wait(("Waiting to see whether %s takes over"):format(resources.title(successor)), 1, "Deleting")
  elseif endpoint == "organizations" then
    delete_members(ctx, object)
  end
  delete(ctx, object)
end

return handler
