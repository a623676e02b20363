-- The subscription. `status.installed` says what this resource installed, and what AWX showed of it.
local marks = require("reconcile.tower.marks")
local ownership = require("reconcile.tower.ownership")
local tables = require("lib.tables")
local twins = require("reconcile.tower.twins")

local handler = {}

local TRAITS = { "license_type", "subscription_name", "pool_id", "sku", "instance_count", "license_date", "trial" }

---@param pass TowerPass
---@return { digest: string, is_full: boolean, exists: boolean }? license
---@return Failure? failure
local function current(pass)
  local reply, failure = pass.awx:get("config/")
  local traits = {}
  for _, name in ipairs(TRAITS) do
    traits[name] = tables.dig(reply, "license_info", name)
  end
  local digest, exists = marks.digest(pass, pass.rt.json.encode(traits)), (traits.instance_count or 0) ~= 0
  return reply and { digest = digest, exists = exists, is_full = exists and not traits.trial }, failure
end

---@param pass TowerPass
---@return table? reply
---@return Failure? failure
local function install(pass)
  local rt, manifest = pass.rt, pass.config.manifest
  if not manifest then
    return pass.awx:post("config/attach/", { pool_id = pass.config.pool_id })
  end
  local is_zip = rt.secret.reveal(manifest):sub(1, 4) == "PK\3\4" -- as `kubectl create secret --from-file` stores it
  return pass.awx:post("config/", { manifest = is_zip and rt.hash.base64(manifest) or manifest })
end

---@param pass TowerPass
---@return Failure? failure
---@return Failure? refusal why the subscription stays
local function uninstall(pass)
  local license, failure = current(pass)
  if not (license and license.exists) then
    return failure
  end
  local is_ours = license.digest == tables.dig(pass.status, "installed", "digest") -- which covers the resource's uid
  local others, unlisted = twins.of(pass, "config", pass.status)
  if not others then
    return unlisted
  elseif others[1] then
    return nil, twins.conflict(others[1], "describes the subscription too, so that stays")
  elseif not ownership.may_delete(pass, { creator = is_ours and pass.resource.metadata.uid }) then
    return nil, ownership.refusal(pass, "the subscription")
  end
  failure = select(2, pass.awx:delete("config/"))
  pass.writes[#pass.writes + 1] = not failure and "removed the subscription" or nil
  return failure
end

---@param pass TowerPass
---@return Failure?
local function ensure(pass)
  local source, installed = pass.config.manifest or pass.config.pool_id, pass.status.installed or {}
  local license, failure = current(pass)
  if not license then
    return failure
  end
  local is_ours = license.digest == installed.digest
  if not is_ours and license.is_full and not pass.config.force then
    table.insert(pass.notes, "AWX has another subscription, which only force replaces")
    return nil
  elseif not (is_ours and marks.matches(pass, source, installed.source)) then
    failure = select(2, install(pass))
    if failure then
      return failure
    end
    table.insert(pass.writes, "installed the subscription")
    license, failure = current(pass)
  end
  pass.status.installed = license and { digest = license.digest, source = marks.of(pass, source) }
  return failure
end

---@param pass TowerPass
---@return Failure?
function handler.apply(pass)
  local failure = twins.name_installation(pass)
  if not failure and pass.config.state == "absent" then
    local fault, refusal = uninstall(pass)
    return fault or refusal
  end
  return failure or twins.settle(pass) or ensure(pass)
end

---@param pass TowerPass
---@return boolean
function handler.has_work(pass)
  return pass.status.installed ~= nil or (pass.deletes_adopted and not pass.status.absent)
end

---@param pass TowerPass
---@return Failure?
function handler.remove(pass)
  local failure, refusal = uninstall(pass)
  pass.notes[#pass.notes + 1] = refusal and refusal.message
  return failure
end

return handler
