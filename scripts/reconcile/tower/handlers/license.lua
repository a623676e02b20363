-- The subscription. `status.installed` has a fingerprint of what this resource installed, and a digest of what AWX
-- then showed. The digest is salted with the resource's uid, so it also proves who installed it.
local conflicts = require("reconcile.tower.conflicts")
local diff = require("reconcile.tower.diff")
local step = require("lib.step")
local tables = require("lib.tables")

local need = step.need

local handler = {}

local TRAITS = { "license_type", "subscription_name", "pool_id", "sku", "instance_count", "license_date", "trial" }

---@param ctx TowerContext
---@return { digest: string, exists: boolean, is_full: boolean, is_ours: boolean }
local function read_license(ctx)
  local reply, traits = need(ctx.awx:get("config/")), {}
  for _, name in ipairs(TRAITS) do
    traits[name] = tables.dig(reply, "license_info", name)
  end
  local digest, exists = diff.digest(ctx, ctx.rt.json.encode(traits)), (traits.instance_count or 0) ~= 0
  local is_ours = digest == tables.dig(ctx.status, "installed", "digest")
  return { digest = digest, exists = exists, is_full = exists and not traits.trial, is_ours = is_ours }
end

---@param ctx TowerContext
local function install(ctx)
  local rt, manifest = ctx.rt, ctx.config.manifest
  if manifest then
    local is_zip = rt.secret.reveal(manifest):sub(1, 4) == "PK\3\4" -- as `kubectl create secret --from-file` stores it
    need(ctx.awx:post("config/", { manifest = is_zip and rt.hash.base64(manifest) or manifest }))
  else
    need(ctx.awx:post("config/attach/", { pool_id = ctx.config.pool_id }))
  end
  table.insert(ctx.writes, "installed the subscription")
end

---@param ctx TowerContext
local function uninstall(ctx)
  local license = read_license(ctx)
  if not license.exists then
    return
  end
  local other = conflicts.other_describing(ctx, "config", ctx.status)
  if other then
    conflicts.fail(ctx, other, "describes the subscription too, so that stays")
  elseif not ctx:may_delete({ creator = license.is_ours and ctx.resource.metadata.uid }) then
    step.fail(ctx:refusal("the subscription"))
  end
  need(ctx.awx:delete("config/"))
  table.insert(ctx.writes, "removed the subscription")
end

---@param ctx TowerContext
function handler.apply(ctx)
  conflicts.record_installation(ctx)
  if ctx.config.state == "absent" then
    return uninstall(ctx)
  end
  conflicts.check(ctx)
  local source, license = ctx.config.manifest or ctx.config.pool_id, read_license(ctx)
  if not license.is_ours and license.is_full and not ctx.config.force then
    return table.insert(ctx.notes, "AWX has another subscription, which only force replaces")
  elseif not (license.is_ours and diff.matches(ctx, source, ctx.status.installed.source)) then
    install(ctx)
    -- The old record is out of date from here on, even if the next read fails.
    ctx.status.installed = nil
    license = read_license(ctx)
  end
  ctx.status.installed = { digest = license.digest, source = diff.fingerprint(ctx, source) }
end

---@param ctx TowerContext
---@return boolean
function handler.has_work(ctx)
  return ctx.status.installed ~= nil or (ctx.deletes_adopted and not ctx.status.absent)
end

---A subscription that has to stay does not hold up the resource's deletion.
---@param ctx TowerContext
function handler.remove(ctx)
  local failure = step.failure_of(uninstall, ctx)
  if failure and (failure.kind == "NotDeleted" or (failure.kind == "Conflict" and not failure.status)) then
    return table.insert(ctx.notes, failure.message)
  end
  step.check(failure)
end

return handler
