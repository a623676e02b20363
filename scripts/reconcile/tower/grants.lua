-- A grant is one AWX role, held by one user or team. This works out those that a Role names, and grants and revokes one.
local config = require("reconcile.tower.config")
local references = require("reconcile.tower.references")
local resources = require("reconcile.tower.resources")
local step = require("lib.step")
local tables = require("lib.tables")

---@class TowerGrant
---@field role integer
---@field to "users"|"teams"
---@field id integer of the holder
---@field created? string when AWX created the holder, which tells it from a later one with that id
---@field creator? string the uid of the Role, if that made the grant

---@class TowerWantedGrants
---@field sure TowerGrant[]
---@field doubtful TowerGrant[] those that an ambiguous name may mean; they are neither granted nor revoked
---@field problem? Failure why these are not all that the Role asks for

---@alias TowerParty { endpoint: string, object: table, is_doubtful: boolean }

local grants = {}

local HOLDER_FIELDS = tables.set("user users team teams")
local MOST_GRANTS = 1000

---@param list TowerGrant[]?
---@return table<string, TowerGrant>
function grants.by_key(list)
  local by_key = {}
  for _, grant in ipairs(list or {}) do
    by_key[resources.grant_key(grant)] = grant
  end
  return by_key
end

---@param grant TowerGrant
---@return string
function grants.title(grant)
  return ("role %d for %s %d"):format(grant.role, grant.to, grant.id)
end

---Looks up every name in the config. One that does not resolve becomes `wanted.problem`, and holds up no other.
---@param ctx TowerContext
---@param wanted TowerWantedGrants
---@return TowerParty[] holders
---@return TowerParty[] targets
local function parties_of(ctx, wanted)
  local holders, targets = {}, {}
  for _, name in ipairs(tables.sorted_keys(ctx.config)) do
    local field = ctx.kind.fields[name] or {}
    if field.endpoint and name ~= "lookup_organization" and ctx.config[name] ~= "" then
      for _, value in ipairs(field.type == "links" and ctx.config[name] or { ctx.config[name] }) do
        local found, failure = references.try(references.named, ctx, field, value)
        wanted.problem = (not wanted.problem or wanted.problem.kind == "Waiting") and failure or wanted.problem
        for _, object in ipairs(tables.dig(failure, "matches") or { found }) do
          local party = { endpoint = field.endpoint, object = object, is_doubtful = not found }
          table.insert(HOLDER_FIELDS[name] and holders or targets, party)
        end
      end
    end
  end
  return holders, targets
end

---@param ctx TowerContext
---@param target TowerParty
---@return integer id
local function role_on(ctx, target)
  local roles = tables.dig(target.object, "summary_fields", "object_roles") or {}
  local id = tables.dig(roles, ctx.config.role .. "_role", "id")
  if math.type(id) ~= "integer" then
    local offered = table.concat(tables.sorted_keys(roles), ", "):gsub("_role", "")
    config.invalid("%s has only the roles %s", references.title(target.endpoint, target.object), offered)
  end
  return id
end

---Also records the Role's organization, if all its targets are in one.
---@param ctx TowerContext
---@return TowerWantedGrants
function grants.wanted(ctx)
  local wanted, organizations, seen = { sure = {}, doubtful = {} }, {}, {}
  local holders, targets = parties_of(ctx, wanted)
  for _, target in ipairs(targets) do
    local role, failure = step.try(role_on, ctx, target)
    local owner = target.endpoint == "organizations" and target.object.id or references.organization_of(target.object)
    organizations[owner or false], wanted.problem = true, failure or wanted.problem
    for _, holder in ipairs(role and holders or {}) do
      local grant = { role = role, to = holder.endpoint, id = holder.object.id, created = holder.object.created }
      local key, is_doubtful = resources.grant_key(grant), holder.is_doubtful or target.is_doubtful
      if not seen[key] then
        seen[key] = not is_doubtful
        table.insert(is_doubtful and wanted.doubtful or wanted.sure, grant)
      end
    end
  end
  local only = next(organizations)
  ctx.status.organizationId = only and next(organizations, only) == nil and only or nil
  if #wanted.sure > MOST_GRANTS or not (wanted.problem or wanted.sure[1]) then
    local message = "a Role needs a user or team and a target, and at most %d pairs of them"
    wanted.problem = step.failure_of(config.invalid, message, MOST_GRANTS)
    wanted.sure, wanted.doubtful = {}, tables.concat(wanted.sure, wanted.doubtful)
  end
  return wanted
end

---@param grant TowerGrant
---@return string
local function path_of(grant)
  return ("roles/%d/%s/"):format(grant.role, grant.to)
end

---Each role's holders are listed once in a reconcile.
---@param ctx TowerContext
---@param grant TowerGrant
---@return boolean
function grants.is_held(ctx, grant)
  local path = path_of(grant)
  if not ctx.holders[path] then
    local holders = {}
    step.need(ctx.awx:list(path, nil, function(holder)
      holders[resources.key(holder)] = true
      return {}
    end))
    ctx.holders[path] = holders
  end
  return ctx.holders[path][resources.key(grant)] == true
end

---@param ctx TowerContext
---@param grant TowerGrant
function grants.grant(ctx, grant)
  local _, failure = ctx.awx:post(path_of(grant), { id = grant.id })
  if failure then
    if failure.unsent or not failure.retryable then
      -- AWX has certainly not made the grant, so this Role must not count as its creator.
      grant.creator = nil
    end
    -- AWX refuses a role on a credential until the holder has one in its organization, which another Role may grant.
    resources.wake_on(ctx, "roles", "holder", ("%s %s"):format(grant.to, grant.id))
    step.fail(failure)
  end
  table.insert(ctx.writes, "granted " .. grants.title(grant))
end

---A role that has gone with its object counts as revoked.
---@param ctx TowerContext
---@param grant TowerGrant
function grants.revoke(ctx, grant)
  local path = path_of(grant)
  if
    step.optional(step.try(grants.is_held, ctx, grant))
    and step.optional(ctx.awx:post(path, { id = grant.id, disassociate = true }))
  then
    ctx.holders[path][resources.key(grant)] = nil
    table.insert(ctx.writes, "revoked " .. grants.title(grant))
  end
end

return grants
