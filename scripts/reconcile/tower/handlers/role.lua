-- Grants. They are listed in `status.grants`, so that an edit or a deletion revokes exactly those.
local config = require("reconcile.tower.config")
local interest = require("reconcile.tower.interest")
local neighbours = require("reconcile.tower.neighbours")
local references = require("reconcile.tower.references")
local tables = require("lib.tables")

---@class TowerGrant
---@field role integer
---@field to "users"|"teams"
---@field id integer
---@field created? string when AWX made the holder, which tells it from a later one with that id

local handler = {}

local HOLDERS = { user = "users", users = "users", team = "teams", teams = "teams" }
local UNRESOLVED = tables.set("Waiting Ambiguous")
local MOST_GRANTS = 1000

---@param grant TowerGrant
---@return string
local function key_of(grant)
  return ("%s %s %s %s"):format(grant.role, grant.to, grant.id, grant.created)
end

---@param pass TowerPass
---@param skips_missing? boolean
---@return { to: string?, endpoint: string, object: table }[]? parties holders have `to`, and targets have none
---@return Failure? failure
local function parties_of(pass, skips_missing)
  local parties = {}
  for _, name in ipairs(tables.sorted_keys(pass.config)) do
    local field = pass.entry.fields[name]
    if not field then
      return config.invalid("a Role has no key " .. name)
    elseif field.endpoint and name ~= "lookup_organization" and pass.config[name] ~= "" then
      for _, value in ipairs(field.type == "links" and pass.config[name] or { pass.config[name] }) do
        local object, failure = references.named(pass, field, value)
        if object then
          table.insert(parties, { to = HOLDERS[name], endpoint = field.endpoint, object = object })
        elseif not (skips_missing and UNRESOLVED[assert(failure).kind]) then
          return nil, failure
        end
      end
    end
  end
  return parties
end

---@param pass TowerPass
---@param skips_missing? boolean
---@return TowerGrant[]? grants
---@return Failure? failure
local function wanted_grants(pass, skips_missing)
  local parties, failure = parties_of(pass, skips_missing)
  local grants, organizations = {}, {}
  for _, target in ipairs(parties or {}) do
    local roles = not target.to and (tables.dig(target.object, "summary_fields", "object_roles") or {})
    local role = tables.dig(roles, pass.config.role .. "_role", "id")
    if roles and math.type(role) ~= "integer" then
      local offered = table.concat(tables.sorted_keys(roles), ", "):gsub("_role", "")
      local noun = references.noun(target.endpoint)
      return config.invalid(('the %s "%s" has only the roles %s'):format(noun, target.object.name, offered))
    elseif roles then
      local owner = target.endpoint == "organizations" and target.object.id or references.organization_of(target.object)
      organizations[owner or false] = true
      for _, holder in ipairs(assert(parties)) do
        grants[#grants + 1] = holder.to
          and { role = role, to = holder.to, id = holder.object.id, created = holder.object.created }
      end
    end
  end
  local only = next(organizations)
  pass.status.organizationId = only and next(organizations, only) == nil and only or nil
  return parties and grants, failure
end

---Grants or revokes, where AWX's list of holders says that it is needed.
---@param pass TowerPass
---@param grants TowerGrant[]
---@param revokes boolean
---@return Failure?
local function change(pass, grants, revokes)
  local holders = {}
  for _, grant in ipairs(grants) do
    local path, failure = ("roles/%d/%s/"):format(grant.role, grant.to), nil
    if not holders[path] then
      holders[path], failure = pass.awx:list(path, nil, function(holder)
        return { id = holder.id, created = holder.created }
      end)
    end
    local holder = tables.find(holders[path], "id", grant.id)
    if not failure and revokes == (holder ~= nil and holder.created == grant.created) then
      failure = select(2, pass.awx:post(path, { id = grant.id, disassociate = revokes or nil }))
      local deed = ("%s role %d for %s %d"):format(revokes and "revoked" or "granted", grant.role, grant.to, grant.id)
      pass.writes[#pass.writes + 1] = not failure and deed or nil
    end
    if failure and not (revokes and failure.kind == "NotFound") then
      return failure
    end
  end
end

---Revokes those of `grants` that neither `kept` nor another resource has.
---@param pass TowerPass
---@param grants TowerGrant[]
---@param kept TowerGrant[]
---@return Failure?
local function revoke(pass, grants, kept)
  local function without(all, some)
    local keys, rest = {}, {}
    for _, grant in ipairs(some or {}) do
      keys[key_of(grant)] = true
    end
    for _, grant in ipairs(all) do
      rest[#rest + 1] = not keys[key_of(grant)] and grant or nil
    end
    return rest
  end
  local surplus = without(grants, kept)
  if not surplus[1] then
    return nil
  end
  local others, failure = neighbours.peers(pass)
  for _, other in ipairs(others or {}) do
    surplus = without(surplus, other.status.grants)
  end
  return failure or change(pass, surplus, true)
end

---@param pass TowerPass
---@return Failure?
function handler.apply(pass)
  pass.status.name = pass.config.role
  interest.listen(pass.resource, "endpoint", "roles") -- a role on a credential needs one in its organization first
  local grants, failure = wanted_grants(pass)
  if grants and (not grants[1] or #grants > MOST_GRANTS) then
    local problem = "a Role needs a user or team and a target, and at most %d pairs of them"
    return select(2, config.invalid(problem:format(MOST_GRANTS)))
  end
  failure = failure or revoke(pass, pass.status.grants or {}, assert(grants))
  if failure then
    return failure
  end
  pass.status.grants = grants
  return change(pass, assert(grants), false)
end

---@param pass TowerPass
---@return Failure?
function handler.remove(pass)
  local grants, failure = pass.status.grants, nil
  if not grants and next(pass.config) then -- the old operator kept no list
    grants, failure = wanted_grants(pass, true)
  end
  return grants and revoke(pass, grants, {}) or (failure and failure.kind ~= "InvalidSpec" and failure or nil)
end

return handler
