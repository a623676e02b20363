-- The reconciler, and a controller for each kind.
local Context = require("reconcile.tower.context")
local anchor = require("reconcile.tower.anchor")
local config = require("reconcile.tower.config")
local deletion = require("reconcile.tower.deletion")
local kinds = require("reconcile.tower.kinds")
local resources = require("reconcile.tower.resources")
local secrets = require("reconcile.tower.secrets")
local settings = require("services.settings")
local status = require("reconcile.tower.status")
local step = require("lib.step")
local strict = require("reconcile.tower.strict")
local tables = require("lib.tables")

-- The names that the old operator used.
local HOST, ORGANIZATION = "tower.ansible.com/host", "tower.ansible.com/organization"

---@param value any
---@return string?
local function as_label(value)
  local fits = type(value) == "string" and #value <= 63 and value:find("^%w[%w._-]*$") and value:find("%w$")
  return fits and value or nil
end

---@param ctx TowerContext
---@param needs_finalizer boolean
local function update_metadata(ctx, needs_finalizer)
  local current, changes, label = ctx.resource.metadata, {}, as_label(ctx.config.organization)
  if needs_finalizer and not tables.index_of(current.finalizers, deletion.FINALIZER) then
    changes.finalizers = tables.concat(current.finalizers, { deletion.FINALIZER })
  end
  if tables.dig(current, "annotations", HOST) ~= ctx.awx.host then
    changes.annotations = { [HOST] = ctx.awx.host }
  end
  if ctx.config.organization and tables.dig(current, "labels", ORGANIZATION) ~= label then
    changes.labels = { [ORGANIZATION] = label or ctx.rt.json.null }
  end
  if next(changes) then
    changes.resourceVersion = current.resourceVersion -- the list of finalizers is replaced whole
    local _, failure = ctx.rt.kube.patch(ctx.resource, { metadata = changes })
    if changes.finalizers and failure and (failure.kind == "NotFound" or failure.kind == "Conflict") then
      anchor.remove(ctx) -- with no finalizer, the resource may go before another reconcile
    end
    step.check(failure)
  end
end

---Makes AWX what the spec says.
---@param ctx TowerContext
local function apply(ctx)
  local strict_mode = strict.mode(ctx.resource) or config.invalid("spec.strict must be Off, Report or Enforce")
  ctx.config, ctx.kind = config.read(ctx.rt, ctx.resource)
  local handler, is_absent = ctx:handler(), ctx.config.state == "absent"
  ctx:connect()
  config.check_keys(ctx)
  if not is_absent then
    secrets.resolve(ctx)
  end
  if handler.remove then
    anchor.ensure(ctx)
  end
  update_metadata(ctx, handler.remove ~= nil)

  ctx.status.absent = is_absent or nil
  handler.apply(ctx)
  ctx.status.uses = not is_absent and next(ctx.uses) and tables.sorted_keys(ctx.uses) or nil
  if strict_mode ~= "Off" and not is_absent then
    strict.apply(ctx, strict_mode)
  end
end

---@param rt Runtime
---@param resource Object
---@return Requeue?
local function reconcile(rt, resource)
  local ctx = Context.new(rt, resource)
  if not resource.metadata.deletionTimestamp then
    local failure = step.failure_of(apply, ctx)
    -- `status.strays` is dropped unless this reconcile has run strict mode, since it may be out of date.
    ctx.status.strays = ctx.strict and ctx.status.strays
    return status.conclude(ctx, failure)
  elseif tables.index_of(resource.metadata.finalizers, deletion.FINALIZER) then
    local failure = step.failure_of(deletion.clean_up, ctx)
    if failure then
      return status.conclude(ctx, failure)
    end
    deletion.remove_finalizer(ctx)
  end
end

-- A resource may refer to resources of any kind, so each controller watches every kind. Equal watches share a cache, so
-- each resource is stored once.
---@type Controller[]
local controllers = {}
for index, kind in ipairs(kinds.all) do
  local watches = tables.concat(settings.watches)
  for _, other in ipairs(kinds.all) do
    watches[#watches + 1] = other ~= kind and resources.watch(other) or nil
  end
  controllers[index] = {
    name = "tower-" .. kind.kind:lower(),
    watch = resources.watch(kind),
    watches = watches,
    reconcile = step.public(reconcile),
  }
end

return controllers
