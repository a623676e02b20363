-- Turns the names in a config into AWX's objects, or into a wait for them.
local failures = require("lib.failures")
local interest = require("reconcile.tower.interest")
local tables = require("lib.tables")

local references = {}

local GLOBAL = tables.set("organizations users credential_types instance_groups")
local TYPED = tables.set("job_template workflow_job_template project inventory_source")

---@param endpoint string
---@return string
function references.noun(endpoint)
  return (endpoint:gsub("ies$", "ys"):gsub("s$", ""):gsub("_", " "))
end

---@param endpoint string
---@param object table
---@return string title such as 'the team "blue"'
function references.title(endpoint, object)
  local name = object.name or object.username or object.identifier or object.input_field_name
  return ('the %s "%s"'):format(references.noun(endpoint), name)
end

---With the microsecond at which it was made, an id names one object under whichever address its AWX is reached.
---@param object table it, or a record of it
---@return string
function references.key(object)
  return ("%s %s"):format(object.id, object.created)
end

---@param object table
---@return integer?
function references.organization_of(object)
  return tables.dig(object, "organization") or tables.dig(object, "summary_fields", "organization", "id")
end

---Where several objects have the name, it is the one in the resource's own organization.
---@param pass TowerPass
---@param endpoint string
---@param name string
---@param scope AwxQuery
---@return table? object
---@return Failure? failure
---@return table[]? namesakes
local function lookup(pass, endpoint, name, scope)
  local object, failure, namesakes = pass.awx:lookup(endpoint, name, scope)
  if failure and failure.kind == "Ambiguous" and not (GLOBAL[endpoint] or next(scope)) then
    local own = pass.entry.handler == "object" and references.one(pass, "organization")
    local organization = own and own.id or pass.status.organizationId
    object = organization and pass.awx:lookup(endpoint, name, { organization = organization })
  end
  return object, not object and failure or nil, namesakes
end

---@param pass TowerPass
---@param field TowerField|{ endpoint: string }
---@param value string|table a name, or `{ name, type, organization = { name } }` as AWX exports one
---@return table? object
---@return Failure? failure
---@return table[]? namesakes if the name is ambiguous
function references.named(pass, field, value)
  local endpoint, name, scope = assert(field.endpoint), tables.dig(value, "name") or value, {}
  local container, failure = references.one(pass, field.within)
  if failure then
    return nil, failure
  elseif container then
    scope[(assert(field.within):gsub("^lookup_", ""))] = container.id
  end
  if endpoint == "unified_job_templates" and TYPED[tables.dig(value, "type")] then
    endpoint = value.type .. "s"
  end
  local owner = tables.dig(value, "organization", "name") or tables.dig(value, "inventory", "organization", "name")
  scope[endpoint == "inventory_sources" and "inventory__organization__name" or "organization__name"] = owner
  interest.listen(pass.resource, "name", name)
  local object, missing, namesakes = lookup(pass, endpoint, name, scope)
  if object and object.pending_deletion ~= true then
    pass.uses[references.key(object)] = not GLOBAL[endpoint] or nil
    return object
  elseif missing and missing.kind ~= "NoSuchObject" then
    return nil, missing, namesakes
  end
  local place = container and (' in "%s"'):format(container.name) or ""
  local message = ('Waiting for the %s "%s"%s'):format(references.noun(endpoint), name, place)
  return nil, failures.waiting(message, 0, "WaitingForReference")
end

---The object that a reference names, and nothing if the config names none.
---@param pass TowerPass
---@param name? string of the field
---@return table? object
---@return Failure? failure
function references.one(pass, name)
  local field, value = pass.entry.fields[name], pass.config[name]
  if not (name and field) or (value or "") == "" or pass.found[name] then
    return pass.found[name]
  end
  local object, failure = references.named(pass, field, value)
  pass.found[name] = object
  return object, failure
end

return references
