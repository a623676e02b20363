-- Decides which AWX object a config means. Its name, its parent and its owner all have to match, so leaving one out of
-- the config never selects somebody else's object.
local references = require("reconcile.tower.references")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")

local identity = {}

---@param ctx TowerContext
---@return string?
function identity.name(ctx)
  return ctx.config["new_" .. ctx.kind.name] or ctx.config[ctx.kind.name]
end

---The user or team that the config gives a credential to.
---@param ctx TowerContext
---@return table?
local function owner_of(ctx)
  if ctx.kind.endpoint == "credentials" and (ctx.config.organization or "") == "" then
    return references.field(ctx, (ctx.config.team or "") ~= "" and "team" or "user")
  end
end

---@param credential table
---@param owner table a user or a team
---@return boolean? is_owned nil if it has no owner of that type at all
local function is_owned_by(credential, owner)
  local is_owned
  for _, each in ipairs(tables.dig(credential, "summary_fields", "owners") or {}) do
    if each.type == owner.type then
      is_owned = is_owned or each.id == owner.id
    end
  end
  return is_owned
end

---Whether the config now means another credential than the one in status, because it names another owner or type. A new
---type erases a credential's inputs, so an adopted one keeps its type.
---@param ctx TowerContext
---@param object table
---@return boolean
function identity.is_other_credential(ctx, object)
  if ctx.kind.endpoint ~= "credentials" then
    return false
  end
  local owner = owner_of(ctx)
  local wanted_type = not ctx:owns(ctx.status) and references.try(references.field, ctx, "credential_type")
  if wanted_type and wanted_type.id ~= object.credential_type then
    return true
  elseif not owner then
    return false
  end
  local is_owned = is_owned_by(object, owner)
  if is_owned == nil then -- AWX records no owner for a superuser's credential
    local is_private = tables.dig(object, "organization") == nil
    is_owned = (owner.is_superuser == true or ctx:has_created(ctx.status)) and is_private == (owner.type == "user")
  end
  return not is_owned
end

---Whether the config puts the object under another parent, such as an organization or an inventory, than it has.
---@param ctx TowerContext
---@param object table
---@return boolean
function identity.has_moved(ctx, object)
  local parent = references.try(references.field, ctx, ctx.kind.parent)
  local project = not parent and references.try(references.field, ctx, "project")
  if project then -- a job template is in its project's organization
    return project.id ~= object.project and references.organization_of(project) ~= references.organization_of(object)
  end
  return parent ~= nil and parent.id ~= object[ctx.kind.parent]
end

---@param ctx TowerContext
---@return AwxQuery filters for all of the natural key but the name
local function filters_of(ctx)
  local kind, filters = ctx.kind, {}
  for index = 2, #kind.key do
    local name = kind.key[index]
    filters[name] = tables.dig(references.field(ctx, name), "id")
    if name == "organization" and not filters.organization then
      filters.organization = references.organization_of(owner_of(ctx) or references.field(ctx, "project") or {})
    end
  end
  filters.kind = kind.endpoint == "credential_types" and ctx.config.kind or nil
  return filters
end

---@param ctx TowerContext
---@param filters AwxQuery
---@param object table that matches them
---@return boolean? is_meant nil if the config does not say enough to tell
local function is_meant(ctx, filters, object)
  local owner, organization = owner_of(ctx), tables.dig(object, "organization")
  if owner and owner.type == "team" then
    -- Another team's credential is doubtful (nil) and not ruled out, since AWX would refuse to create a second of that
    -- name in the organization.
    return is_owned_by(object, owner) or nil
  elseif owner then
    local is_owned = not organization and is_owned_by(object, owner)
    if is_owned == nil and owner.is_superuser == true then -- AWX records no owner for a superuser's credential
      return nil
    end
    return is_owned == true
  elseif filters.organization or not tables.index_of(ctx.kind.key, "organization") then
    return true
  elseif ctx.kind.endpoint == "credentials" then
    return object.managed == true or nil
  elseif ctx.found.project or ctx.config.organization == "" then
    return organization == nil
  end
  return organization == nil or nil
end

---@param ctx TowerContext
---@param filters AwxQuery
---@param name string
---@return table?
local function find_named(ctx, filters, name)
  local endpoint, meant, doubtful = ctx.kind.endpoint, {}, nil
  local query = tables.merge(filters, { [ctx.kind.name] = text.trim(name) }) -- AWX stores names trimmed
  for _, object in ipairs(step.need(ctx.awx:list(endpoint .. "/", query))) do
    local verdict = is_meant(ctx, filters, object)
    meant[#meant + 1] = verdict and object or nil
    doubtful = doubtful or (verdict == nil and object)
  end
  if meant[2] or (doubtful and not meant[1]) then
    local advice = "AWX has %s, which may be another's. To adopt it, name its %s as AWX has it; or choose another name"
    local missing = endpoint == "credentials" and "organization, team or user" or "organization"
    local message = meant[1] and ("AWX has %s %d times"):format(references.title(endpoint, meant[1]), #meant)
      or advice:format(references.title(endpoint, doubtful), missing)
    step.fail({ kind = "Ambiguous", retryable = false, message = message })
  end
  return meant[1]
end

---@param ctx TowerContext
---@return table? object
function identity.find(ctx)
  local filters, new_name = filters_of(ctx), ctx.config["new_" .. ctx.kind.name]
  return new_name and find_named(ctx, filters, new_name) or find_named(ctx, filters, ctx.config[ctx.kind.name])
end

return identity
