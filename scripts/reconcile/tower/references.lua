-- Looks up the AWX objects that a config names, and waits for those that do not exist yet.
local resources = require("reconcile.tower.resources")
local step = require("lib.step")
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

---@param object table
---@return integer?
function references.organization_of(object)
  return tables.dig(object, "organization") or tables.dig(object, "summary_fields", "organization", "id")
end

---Like `step.try`, but only for a name that matches no object or several. Any other failure still ends the step.
---@param call fun(...): table?
---@param ... any its arguments
---@return table? object
---@return Failure|{ matches: table[]? }|nil unresolved
function references.try(call, ...)
  local object, failure = step.try(call, ...)
  step.check(failure and failure.kind ~= "Waiting" and failure.kind ~= "Ambiguous" and failure or nil)
  return object, failure
end

---Of several objects with that name, the one in the resource's own organization.
---@param ctx TowerContext
---@param endpoint string
---@param name string
---@return table?
local function in_own_organization(ctx, endpoint, name)
  local own = ctx.kind.handler == "object" and references.try(references.field, ctx, "organization")
  local organization = own and own.id or ctx.status.organizationId
  return organization and (ctx.awx:lookup(endpoint, name, { organization = organization }))
end

---The object that a value of a field names. If it is ambiguous, the failure has the `matches`.
---@param ctx TowerContext
---@param field TowerField|{ endpoint: string }
---@param value string|table a name, or `{ name, type, organization = { name } }` as AWX exports one
---@return table
function references.named(ctx, field, value)
  local endpoint, name, scope = assert(field.endpoint), tables.dig(value, "name") or value, {}
  local container = references.field(ctx, field.within)
  if container then
    scope[(assert(field.within):gsub("^lookup_", ""))] = container.id
  end
  if endpoint == "unified_job_templates" and TYPED[tables.dig(value, "type")] then
    endpoint = value.type .. "s"
  end
  local owner = tables.dig(value, "organization", "name") or tables.dig(value, "inventory", "organization", "name")
  scope[endpoint == "inventory_sources" and "inventory__organization__name" or "organization__name"] = owner

  local object, failure, matches = ctx.awx:lookup(endpoint, name, scope)
  -- A resource may have created the object during that request, too early to wake this one. So if a resource of that
  -- name exists, AWX is asked once more.
  if failure and failure.kind == "NoSuchObject" and resources.wake_on(ctx, endpoint, "name", name) then
    object, failure, matches = ctx.awx:lookup(endpoint, name, scope)
  end
  if failure and failure.kind == "Ambiguous" and not (GLOBAL[endpoint] or next(scope)) then
    object = in_own_organization(ctx, endpoint, name)
  end
  if not object or object.pending_deletion == true then
    resources.wake_on(ctx, endpoint, "name", name)
    if not object and failure and failure.kind ~= "NoSuchObject" then
      step.fail(tables.merge(failure, { matches = matches }))
    end
    local within = container and (' in "%s"'):format(container.name) or ""
    step.wait(('Waiting for the %s "%s"%s'):format(references.noun(endpoint), name, within), 0, "WaitingForReference")
  end
  ---@cast object table
  ctx.uses[resources.key(object)] = not GLOBAL[endpoint] or nil
  return object
end

---The object that a reference field names, or nil if the config leaves the field out. It is looked up once.
---@param ctx TowerContext
---@param name? string of the field
---@return table?
function references.field(ctx, name)
  local field, value = ctx.kind.fields[name], ctx.config[name]
  if name and field and (value or "") ~= "" and not ctx.found[name] then
    ctx.found[name] = references.named(ctx, field, value)
  end
  return ctx.found[name]
end

return references
