-- The grants that a Role's config names, and those that AWX has.
local config = require("reconcile.tower.config")
local references = require("reconcile.tower.references")
local tables = require("lib.tables")

---@class TowerGrant
---@field role integer
---@field to "users"|"teams"
---@field id integer
---@field created? string when AWX made the holder, which tells it from a later one with that id
---@field creator? string the uid of the Role, if that made the grant

---@class TowerWantedGrants
---@field sure TowerGrant[]
---@field doubtful TowerGrant[] those that an ambiguous name may mean
---@field is_too_large? boolean

---@alias TowerParty { to: string?, endpoint: string, object: table, is_doubtful: boolean } a holder has `to`

local grants = {}

local HOLDERS = { user = "users", users = "users", team = "teams", teams = "teams" }
local UNRESOLVED = tables.set("Waiting Ambiguous")
local MOST_GRANTS = 1000

---@param grant TowerGrant
---@return string
function grants.key(grant)
  return ("%s %s %s %s"):format(grant.role, grant.to, grant.id, grant.created)
end

---@param list TowerGrant[]?
---@return table<string, TowerGrant>
function grants.by_key(list)
  local index = {}
  for _, grant in ipairs(list or {}) do
    index[grants.key(grant)] = grant
  end
  return index
end

---@param grant TowerGrant
---@return string
function grants.title(grant)
  return ("role %d for %s %d"):format(grant.role, grant.to, grant.id)
end

---@param pass TowerPass
---@return TowerParty[]? parties as many as can be found
---@return Failure? failure or, with parties, why one is missing
local function parties_of(pass)
  local parties, problem = {}, nil
  for _, name in ipairs(tables.sorted_keys(pass.config)) do
    local field = pass.entry.fields[name] or {}
    if field.endpoint and name ~= "lookup_organization" and pass.config[name] ~= "" then
      for _, value in ipairs(field.type == "links" and pass.config[name] or { pass.config[name] }) do
        local found, failure, namesakes = references.named(pass, field, value)
        if failure and not UNRESOLVED[failure.kind] then
          return nil, failure
        end
        problem = (not problem or problem.kind == "Waiting") and failure or problem
        for _, object in ipairs(namesakes or { found }) do
          table.insert(
            parties,
            { to = HOLDERS[name], endpoint = field.endpoint, object = object, is_doubtful = not found }
          )
        end
      end
    end
  end
  return parties, problem
end

---@param pass TowerPass
---@param target TowerParty
---@return integer? id
---@return Failure? failure
local function role_on(pass, target)
  local roles = tables.dig(target.object, "summary_fields", "object_roles") or {}
  local id = tables.dig(roles, pass.config.role .. "_role", "id")
  if math.type(id) == "integer" then
    return id
  end
  local offered = table.concat(tables.sorted_keys(roles), ", "):gsub("_role", "")
  return config.invalid(("%s has only the roles %s"):format(references.title(target.endpoint, target.object), offered))
end

---@param pass TowerPass
---@return TowerWantedGrants? wanted
---@return Failure? failure or, with `wanted`, why that is not all
function grants.wanted(pass)
  local parties, problem = parties_of(pass)
  if not parties then
    return nil, problem
  end
  local wanted, organizations, seen = { sure = {}, doubtful = {} }, {}, {}
  for _, target in ipairs(parties) do
    if not target.to then
      local role, failure = role_on(pass, target)
      local owner = target.endpoint == "organizations" and target.object.id or references.organization_of(target.object)
      organizations[owner or false], problem = true, failure or problem
      for _, holder in ipairs(role and parties or {}) do
        local grant = { role = role, to = holder.to, id = holder.object.id, created = holder.object.created }
        local is_doubtful = holder.is_doubtful or target.is_doubtful
        if holder.to and not seen[grants.key(grant)] then
          seen[grants.key(grant)] = not is_doubtful
          table.insert(is_doubtful and wanted.doubtful or wanted.sure, grant)
        end
      end
    end
  end
  local only = next(organizations)
  pass.status.organizationId = only and next(organizations, only) == nil and only or nil
  wanted.is_too_large = #wanted.sure > MOST_GRANTS
  if wanted.is_too_large or not (problem or wanted.sure[1]) then
    local message = "a Role needs a user or team and a target, and at most %d pairs of them"
    problem = select(2, config.invalid(message:format(MOST_GRANTS)))
  end
  return wanted, problem
end

---@param grant TowerGrant
---@return string
local function path_of(grant)
  return ("roles/%d/%s/"):format(grant.role, grant.to)
end

---Each role's holders are listed once in a pass.
---@param pass TowerPass
---@param grant TowerGrant
---@return boolean? is_held
---@return Failure? failure
function grants.is_held(pass, grant)
  local path = path_of(grant)
  if not pass.holders[path] then
    local holders, failure = pass.awx:list(path, nil, function(holder)
      return { id = holder.id, created = holder.created }
    end)
    if not holders then
      return nil, failure
    end
    pass.holders[path] = {}
    for _, holder in ipairs(holders) do
      pass.holders[path][references.key(holder)] = true
    end
  end
  return pass.holders[path][references.key(grant)] == true
end

---@param pass TowerPass
---@param grant TowerGrant
---@return AwxFailure?
function grants.grant(pass, grant)
  local _, failure = pass.awx:post(path_of(grant), { id = grant.id })
  pass.writes[#pass.writes + 1] = not failure and "granted " .. grants.title(grant) or nil
  return failure
end

---@param pass TowerPass
---@param grant TowerGrant
---@return Failure?
function grants.revoke(pass, grant)
  local is_held, failure = grants.is_held(pass, grant)
  if is_held then
    failure = select(2, pass.awx:post(path_of(grant), { id = grant.id, disassociate = true }))
    if not failure then
      pass.holders[path_of(grant)][references.key(grant)] = nil
      table.insert(pass.writes, "revoked " .. grants.title(grant))
    end
  end
  return failure and failure.kind ~= "NotFound" and failure or nil
end

return grants
