-- Which object a config means. All of its identity has to match: its name, what it is in, and whose it is. Leaving a part
-- out never widens the search to another's object.
local ownership = require("reconcile.tower.ownership")
local references = require("reconcile.tower.references")
local tables = require("lib.tables")
local text = require("lib.text")

local identity = {}

---@param pass TowerPass
---@return string?
function identity.name(pass)
  return pass.config["new_" .. pass.entry.name] or pass.config[pass.entry.name]
end

---The user or team that the config gives a credential to.
---@param pass TowerPass
---@return table? owner
---@return Failure? failure
local function owner_of(pass)
  if pass.entry.endpoint ~= "credentials" or (pass.config.organization or "") ~= "" then
    return nil
  end
  return references.one(pass, (pass.config.team or "") ~= "" and "team" or "user")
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

---Whether a credential is not that of the user or team that the config names. AWX records no owner for a superuser's.
---@param pass TowerPass
---@param credential table
---@param owner table
---@return boolean
local function has_other_owner(pass, credential, owner)
  local is_owned = is_owned_by(credential, owner)
  if is_owned ~= nil then
    return not is_owned
  end
  local is_private = tables.dig(credential, "organization") == nil
  local is_likely = owner.is_superuser == true or ownership.has_made(pass.resource, pass.status)
  return not (is_likely and is_private == (owner.type == "user"))
end

---Whether the credential that status names is somebody else's than the config means. A new type would erase its inputs,
---so one that was adopted keeps its type.
---@param pass TowerPass
---@param object table
---@return boolean is_anothers
---@return Failure? failure
function identity.is_anothers(pass, object)
  if pass.entry.endpoint ~= "credentials" then
    return false
  end
  local owner, failure = owner_of(pass)
  local wanted = not ownership.may_move(pass) and references.one(pass, "credential_type")
  local has_other_type = wanted and wanted.id ~= object.credential_type
  return has_other_type or (owner ~= nil and has_other_owner(pass, object, owner)), failure
end

---Whether the config puts the object into another organization, inventory or the like than it is in.
---@param pass TowerPass
---@param object table
---@return boolean
function identity.has_moved(pass, object)
  local parent = references.one(pass, pass.entry.parent)
  local project = not parent and references.one(pass, "project") -- a job template goes where its project is
  if project then
    return project.id ~= object.project and references.organization_of(project) ~= references.organization_of(object)
  end
  return parent ~= nil and parent.id ~= object[pass.entry.parent]
end

---@param pass TowerPass
---@return AwxQuery? filters all but the name
---@return Failure? failure
local function filters_of(pass)
  local entry, filters = pass.entry, {}
  for index = 2, #entry.key do
    local referent, failure = references.one(pass, entry.key[index])
    if not (referent or failure) and entry.key[index] == "organization" then -- it is that of its owner or project
      if entry.endpoint == "credentials" then
        referent, failure = owner_of(pass)
      else
        referent, failure = references.one(pass, "project")
      end
      referent = { id = references.organization_of(referent or {}) }
    end
    if failure then
      return nil, failure
    end
    filters[entry.key[index]] = referent and referent.id
  end
  filters.kind = entry.endpoint == "credential_types" and pass.config.kind or nil
  return filters
end

---@param pass TowerPass
---@param filters AwxQuery
---@param object table that fits them
---@return boolean? is_meant nil if the config does not say enough to tell
local function is_meant(pass, filters, object)
  local owner, organization = owner_of(pass), tables.dig(object, "organization")
  if owner and owner.type == "team" then
    return is_owned_by(object, owner) or nil -- the organization has room for only one of that name
  elseif owner then
    local is_owned = not organization and is_owned_by(object, owner)
    if is_owned == nil and owner.is_superuser == true then -- AWX records no owner for a superuser's credential
      return nil
    end
    return is_owned == true
  elseif filters.organization or not tables.index_of(pass.entry.key, "organization") then
    return true
  elseif pass.entry.endpoint == "credentials" then
    return object.managed == true or nil
  elseif pass.found.project or pass.config.organization == "" then
    return organization == nil
  end
  return organization == nil or nil
end

---@param pass TowerPass
---@param filters AwxQuery
---@return table? object
---@return Failure? failure
local function choose(pass, filters)
  local endpoint = assert(pass.entry.endpoint)
  local candidates, failure = pass.awx:list(endpoint .. "/", filters)
  local meant, doubtful = {}, nil
  for _, object in ipairs(candidates or {}) do
    local verdict = is_meant(pass, filters, object)
    meant[#meant + 1] = verdict and object or nil
    doubtful = doubtful or (verdict == nil and object)
  end
  if #meant == 1 or not (meant[1] or doubtful) then
    return meant[1], failure
  end
  local advice = "AWX has %s, which may be another's. To adopt it, name its %s as AWX has it; or choose another name"
  local part = endpoint == "credentials" and "organization, team or user" or "organization"
  local message = meant[1] and ("AWX has %s %d times"):format(references.title(endpoint, meant[1]), #meant)
    or advice:format(references.title(endpoint, doubtful), part)
  return nil, { kind = "Ambiguous", retryable = false, message = message }
end

---@param pass TowerPass
---@return table? object
---@return Failure? failure
function identity.find(pass)
  local filters, failure = filters_of(pass)
  if not filters then
    return nil, failure
  end
  local key, renamed = assert(pass.entry.name), pass.config["new_" .. pass.entry.name]
  for _, name in ipairs(renamed and { renamed, pass.config[key] } or { pass.config[key] }) do
    local object
    object, failure = choose(pass, tables.merge(filters, { [key] = text.trim(name) })) -- trimmed, as AWX stores it
    if object or failure then
      return object, failure
    end
  end
end

return identity
