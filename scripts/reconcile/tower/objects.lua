-- Finds, creates, updates and deletes the one AWX object that a config describes.
local cascade = require("reconcile.tower.cascade")
local diff = require("reconcile.tower.diff")
local identity = require("reconcile.tower.identity")
local references = require("reconcile.tower.references")
local replies = require("services.awx.replies")
local resources = require("reconcile.tower.resources")
local secrets = require("reconcile.tower.secrets")
local step = require("lib.step")
local sync = require("reconcile.tower.steps.sync")
local tables = require("lib.tables")

local need, optional = step.need, step.optional

local objects = {}

---@param endpoint string
---@param id integer
---@return string
local function path_of(endpoint, id)
  return ("%s/%d/"):format(endpoint, id)
end

---The object that status names. A rebuilt AWX gives the same id to another object, so the date has to match too.
---@param ctx TowerContext
---@return table?
function objects.recorded(ctx)
  local object = ctx.status.id and optional(ctx.awx:get(path_of(ctx.kind.endpoint, ctx.status.id)))
  return object and resources.key(object) == resources.key(ctx.status) and object or nil
end

---Drops all that status says of its object, unless it is this one.
---@param ctx TowerContext
---@param unless? table
function objects.forget(ctx, unless)
  if not unless or resources.key(ctx.status) ~= resources.key(unless) then
    for name in ("id created creator name unfinished sent nodes sync"):gmatch("%S+") do
      ctx.status[name] = nil
    end
  end
end

---@param ctx TowerContext
---@param object table
local function record(ctx, object)
  objects.forget(ctx, object)
  ctx.status.id, ctx.status.created, ctx.status.name = object.id, object.created, tables.dig(object, ctx.kind.name)
end

---Every DELETE of an object goes through here. It waits while the deletion would cascade, or AWX is still at it.
---@param ctx TowerContext
---@param endpoint string
---@param object table
---@param may_go? TowerMayGo
function objects.delete(ctx, endpoint, object, may_go)
  if object.pending_deletion ~= true then
    cascade.check(ctx, endpoint, object, may_go)
    if tables.dig(optional(ctx.awx:send("DELETE", path_of(endpoint, object.id))), "status") ~= 202 then
      return
    end
  end
  step.wait("Waiting for AWX to finish deleting the " .. references.noun(endpoint), 1, "Deleting")
end

---With `state: exists` an object is written only until its creation is complete, links and all.
---@param ctx TowerContext
---@return boolean
function objects.is_left_alone(ctx)
  return ctx.config.state == "exists" and not ctx.status.unfinished
end

---Whether the recorded object is still the one to write, after an edit that may have renamed or moved it.
---@param ctx TowerContext
---@param object table
---@return boolean
local function still_applies(ctx, object)
  local kind, name = ctx.kind, identity.name(ctx)
  if identity.is_other_credential(ctx, object) then
    return false
  end
  local has_moved = identity.has_moved(ctx, object)
  if not has_moved and (name == object[kind.name] or name == ctx.status.name) then
    return true
  elseif resources.describing(ctx, kind.endpoint, { resources.key(object) })[1] or objects.is_left_alone(ctx) then
    -- The object is not renamed or moved if another resource describes it too, or the two would undo each other's
    -- writes.
    return false
  end
  -- AWX cannot move some kinds, and an adopted object is not taken from its organization or user.
  local has_owner = kind.parent == "organization"
    and (kind.endpoint == "credentials" or tables.dig(object, kind.parent))
  if not (has_moved and (kind.fields[kind.parent].fixed or (has_owner and not ctx:owns(ctx.status)))) then
    return true
  elseif ctx:may_delete(ctx.status) then
    objects.delete(ctx, kind.endpoint, object)
  else
    local message = ctx:refusal("the earlier " .. references.noun(kind.endpoint)).message
    ctx.rt.kube.event(ctx.resource, { reason = "LeftInAWX", message = message, warning = true })
  end
  return false
end

---@param ctx TowerContext
---@return table?
local function locate(ctx)
  local object = objects.recorded(ctx)
  if not (object and still_applies(ctx, object)) then
    local found, failure = step.try(identity.find, ctx)
    -- The old object is forgotten even if the new one cannot be looked up, or a deletion of the resource would take the
    -- old one.
    objects.forget(ctx, found)
    object = need(found, failure)
  end
  if object and object.pending_deletion == true then
    -- AWX is deleting the object already, so this sends nothing and waits until it has gone.
    objects.delete(ctx, ctx.kind.endpoint, object)
  end
  return object
end

---The fields to send, with ids in place of names.
---@param ctx TowerContext
---@param is_new boolean
---@return table
local function wanted_fields(ctx, is_new)
  local wanted = {}
  for _, name in ipairs(tables.sorted_keys(ctx.config)) do
    local field, value = ctx.kind.fields[name] or {}, ctx.config[name]
    if is_new or not field.once then
      if field.type == "reference" then
        value = tables.dig(references.field(ctx, name), "id") or ctx.rt.json.null
      elseif field.type == "vars" and type(value) == "table" then
        value = ctx.rt.json.encode(value)
      end
      if not (field.steers or field.type == "links") then
        wanted[name] = value
      end
    end
  end
  wanted[ctx.kind.name] = identity.name(ctx)
  return wanted
end

---AWX replaces some maps whole, so the keys that the config does not give are sent back as AWX shows them. It keeps the
---value of each key that it hides. A null in the config removes a key.
---@param ctx TowerContext
---@param wanted table
---@param object table
local function merge_maps(ctx, wanted, object)
  for name, value in pairs(wanted) do
    local type_field = tables.dig(ctx.kind.fields, name, "merges")
    if type_field then
      local is_same_type = wanted[type_field] == nil or wanted[type_field] == object[type_field]
      wanted[name] = tables.merge(is_same_type and tables.dig(object, name) or nil, value)
      for key in pairs(value) do
        wanted[name][key] = tables.dig(value, key)
      end
    end
  end
end

---@param ctx TowerContext
---@param wanted table loses the fields that are sent only once
---@return table object
local function create(ctx, wanted)
  local endpoint, original = ctx.kind.endpoint, ctx.kind.fields.copy_from and ctx.config.copy_from
  local path, body = endpoint .. "/", wanted
  merge_maps(ctx, wanted, {})
  if original then
    path = path_of(endpoint, references.named(ctx, { endpoint = endpoint }, original).id) .. "copy/"
    body = { name = wanted.name }
  elseif endpoint == "users" and ctx.found.organization then
    path = path_of("organizations", ctx.found.organization.id) .. "users/"
  end
  local object = need(ctx.awx:post(path, body))
  if math.type(object.id) ~= "integer" then
    step.fail(replies.foreign(ctx.awx.server))
  end
  record(ctx, object)
  ctx.status.creator, ctx.status.unfinished = ctx.resource.metadata.uid, ctx.config.state == "exists" or nil
  -- After a crash an unrecorded object could only be adopted. If this write fails, the reconcile's end tries again.
  step.try(ctx.save, ctx)
  table.insert(ctx.writes, ('created the %s "%s"'):format(references.noun(endpoint), identity.name(ctx)))
  for name in pairs(wanted) do
    if tables.dig(ctx.kind.fields, name, "once") then
      wanted[name] = nil
    end
  end
  if not original then
    ctx.is_new = true
    -- The notes are dropped here, because the update that follows gives the same ones.
    diff.record(ctx:with({ notes = {} }), wanted, object)
  end
  return object
end

---@param ctx TowerContext
---@param object? table
local function record_organization(ctx, object)
  local field = ctx.kind.parent or "organization"
  local parent = ctx.found[field]
  ctx.status.organizationId = parent and (field == "organization" and parent.id or references.organization_of(parent))
    or (ctx.kind.parent == "organization" and references.organization_of(object or {}))
    or ctx.status.organizationId
end

---@param ctx TowerContext
---@param before_write? fun(ctx: TowerContext)
---@return table object
local function converge(ctx, before_write)
  local object = locate(ctx)
  if object then
    record(ctx, object)
    record_organization(ctx, object)
    if before_write then
      before_write(ctx)
    end
    if objects.is_left_alone(ctx) then
      return object
    end
  end
  local wanted = wanted_fields(ctx, not object)
  record_organization(ctx, object)
  diff.forget_others(ctx, ctx.config)
  secrets.check_hidden(ctx, object)
  sync.await_project(ctx, wanted, object)
  object = object or create(ctx, wanted)
  merge_maps(ctx, wanted, object)
  object = diff.patch(ctx, path_of(ctx.kind.endpoint, object.id), wanted, object)
  record(ctx, object)
  return object
end

---Creates or adopts the object, and gives its own fields the config's values.
---@param ctx TowerContext
---@param before_write? fun(ctx: TowerContext) may end the step before an existing object is written
---@return table object
function objects.ensure(ctx, before_write)
  local object, failure = step.try(converge, ctx, before_write)
  -- Strict mode must know the organization of a resource that is not Ready, so it is recorded after a failure too.
  record_organization(ctx, object)
  return need(object, failure)
end

return objects
