-- Two resources may describe one object. They find each other by the object's id and date, whatever addresses their
-- Secrets have. Where they disagree the older one wins, and the younger writes nothing.
local Context = require("reconcile.tower.context")
local address = require("services.awx.address")
local config = require("reconcile.tower.config")
local references = require("reconcile.tower.references")
local resources = require("reconcile.tower.resources")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local values = require("reconcile.tower.values")

local conflicts = {}

local WRITTEN_BY_STEPS = tables.set("survey_spec workflow_nodes approval_node")

---Ends the step with a Conflict, until the other resource changes.
---@param ctx TowerContext
---@param other Object
---@param what string what the other does
function conflicts.fail(ctx, other, what)
  ctx.rt.kube.cached(other, { wake = true })
  step.fail({ kind = "Conflict", retryable = false, message = ("%s %s"):format(resources.title(other), what) })
end

---The oldest other resource that describes an object.
---@param ctx TowerContext
---@param endpoint string
---@param object table it, or a status that names it
---@return Object?
function conflicts.other_describing(ctx, endpoint, object)
  return resources.describing(ctx, endpoint, { resources.key(object) })[1]
end

---@param ctx TowerContext
---@param field TowerField
---@param value any of a reference or of links
---@return table? ids with their positions if the order matters; nil if a name is not found
local function ids_of(ctx, field, value)
  local ids = {}
  for index, name in ipairs(field.type == "links" and value or { value }) do
    local object = name ~= "" and references.try(references.named, ctx, field, name)
    if not object then
      return nil
    end
    ids[object.id] = field.ordered and index or true
  end
  return ids
end

---@param ctx TowerContext
---@param field table a TowerField, or as much of one as applies
---@param ours any
---@param theirs any
---@param is_foreign boolean the other resource is in another namespace
---@return boolean
local function agree(ctx, field, ours, theirs, is_foreign)
  if field.merges then
    for key, value in pairs(ours) do
      if theirs[key] ~= nil and not agree(ctx, { secret = field.secret }, value, theirs[key], is_foreign) then
        return false
      end
    end
    return true
  elseif field.secret and is_foreign then -- comparing would let one tenant test guesses at another's password
    return false
  elseif tables.equal(ours, theirs) then
    return true
  elseif field.endpoint then
    local ids = ids_of(ctx, field, ours)
    return ids ~= nil and tables.equal(ids, ids_of(ctx, field, theirs))
  elseif field.type == "vars" then
    return tables.equal(values.convert(ctx.rt, "data", ours), (values.convert(ctx.rt, "data", theirs)))
  end
  return type(ours) ~= "table" and tostring(ours) == tostring(theirs)
end

---What a config writes, under the names that `status.sent` uses.
---@param kind TowerKind
---@param written table
---@return table
local function writes_of(kind, written)
  if kind.handler == "settings" then
    return written.settings
  elseif kind.handler == "license" then
    return { subscription = written.manifest or written.pool_id }
  end
  local writes = {}
  for name, value in pairs(written.state ~= "exists" and written or {}) do
    local field = kind.fields[name] or {}
    local is_written = (WRITTEN_BY_STEPS[name] or not field.steers) and not field.once and name ~= kind.parent
    if is_written and not (field.unless and #value == 0) then
      writes[name] = name == kind.name and written["new_" .. name] or value
    end
  end
  return writes
end

---The keys to which both resources give a value, and not the same one.
---@param ctx TowerContext
---@param other Object
---@return string[]
local function disagreements(ctx, other)
  -- A resource with an invalid spec writes nothing, so it disagrees with nobody.
  local kind, written = ctx.kind, config.try_read(ctx.rt, other, ctx.kind)
  local own = config.read(ctx.rt, ctx.resource) -- unlike ctx.config, it still has its secretKeyRefs
  local ours, theirs, keys = writes_of(kind, own), written and writes_of(kind, written) or {}, {}
  local is_foreign = other.metadata.namespace ~= ctx.resource.metadata.namespace
  for _, name in ipairs(tables.sorted_keys(ours)) do
    local field = kind.handler == "object" and (kind.fields[name] or {}) or { secret = true }
    local both_only_add = own[field.unless] and tables.dig(written, field.unless)
    if theirs[name] ~= nil and not both_only_add and not agree(ctx, field, ours[name], theirs[name], is_foreign) then
      table.insert(keys, name)
    end
  end
  return keys
end

---Makes both resources forget what they sent for the disputed keys, so that they send it again. AWX hides secret
---values, so neither could see that the other has replaced one.
---@param ctx TowerContext
---@param other Object
---@param keys string[]
local function forget_sent(ctx, other, keys)
  local forgotten = {}
  for _, name in ipairs(keys) do
    forgotten[name] = tables.dig(ctx.status, "sent", name) and ctx.rt.json.null
  end
  if next(forgotten) then
    step.need(ctx.rt.kube.patch(other, { status = { sent = forgotten } }, { subresource = "status" }))
    for name in pairs(forgotten) do
      ctx.status.sent[name] = nil
    end
  end
end

---A resource that replaces another of its namespace, as after a rename, may delete what that one created.
---@param ctx TowerContext
---@param other Object
local function inherit(ctx, other)
  local status, metadata, theirs = ctx.status, ctx.resource.metadata, Context.new(ctx.rt, other)
  if other.metadata.namespace ~= metadata.namespace or other.status.endpoint ~= status.endpoint or theirs.keeps then
    return
  end
  status.creator = theirs:has_created(other.status) and metadata.uid or status.creator
  for identifier, node in pairs(other.status.nodes or {}) do
    if theirs:has_created(node) and not tables.dig(status, "nodes", identifier) then
      tables.ensure(status, "nodes")[identifier] = { id = node.id, created = node.created, creator = metadata.uid }
    end
  end
end

---Fails if another resource has precedence. Call it once status names the object, and before any write to that.
---@param ctx TowerContext
function conflicts.check(ctx)
  local others = resources.describing(ctx, ctx.kind.endpoint, { resources.key(ctx.status) })
  for _, other in ipairs(others) do
    inherit(ctx, other)
  end
  for _, other in ipairs(others) do
    if other.status.endpoint ~= ctx.kind.endpoint then
      conflicts.fail(ctx, other, "has this node in its workflow_nodes")
    end
    local keys = resources.is_older(other, ctx.resource) and disagreements(ctx, other) or {}
    if keys[1] then
      forget_sent(ctx, other, keys)
      local what = "is older, and has another value for %s. This resource writes nothing until they agree"
      conflicts.fail(ctx, other, what:format(text.listing(keys, 10)))
    end
  end
end

---Settings and licenses have no object id, so their resources find each other by the id of the installation.
---@param ctx TowerContext
function conflicts.record_installation(ctx)
  local uuid = text.given(tables.dig(step.need(ctx.awx:get("ping/")), "install_uuid")) or ""
  ctx.status.installation = uuid:find("[1-9a-f]") and uuid or address.canonical(ctx.status.host)
end

return conflicts
