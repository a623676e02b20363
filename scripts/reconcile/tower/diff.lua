-- Decides which fields have to be sent. AWX hides secrets and rewrites some values, so not every field reads back as
-- it was sent. For those, `status.sent` keeps a fingerprint of each secret and a digest of what AWX made of the rest.
local booleans = require("lib.booleans")
local step = require("lib.step")
local tables = require("lib.tables")
local text = require("lib.text")
local values = require("reconcile.tower.values")

local diff = {}

local ENCRYPTED = "$encrypted$"

---A short hash that is salted with the resource's uid.
---@param ctx TowerContext
---@param ... string|Secret
---@return string
function diff.digest(ctx, ...)
  local joined = ctx.resource.metadata.uid
  for _, piece in ipairs({ ... }) do
    joined = joined .. ("\n%d:"):format(#piece) .. piece
  end
  return ctx.rt.hash.sha256(joined):sub(1, 16)
end

---Identifies a secret value in status. For one from a Secret, nobody can test a guess without the Secret's uid and the
---AWX token. It has two halves: the first survives a new token, and the second an edit to another key of the Secret.
---@param ctx TowerContext
---@param value any
---@return string
function diff.fingerprint(ctx, value)
  local source = ctx.sources[value]
  if not source then
    return diff.digest(ctx, tostring(value)) -- it is inline, and whoever can read status can read the spec
  end
  local metadata = source.secret.metadata
  return diff.digest(ctx, metadata.uid, source.key, metadata.resourceVersion)
    .. "-"
    .. diff.digest(ctx, metadata.uid, ctx.awx.authorization, value)
end

---@param ctx TowerContext
---@param value any
---@param fingerprint? string
---@return boolean
function diff.matches(ctx, value, fingerprint)
  local now = diff.fingerprint(ctx, value)
  return fingerprint ~= nil and (now:sub(1, 16) == fingerprint:sub(1, 16) or now:sub(-16) == fingerprint:sub(-16))
end

---A salt that only readers of the resource's Secrets know. Without it, a digest in status would let anyone test guesses
---at a secret value.
---@param ctx TowerContext
---@return string|Secret
local function salt_of(ctx)
  local salt = next(ctx.secrets) and ctx.awx.authorization or ""
  for _, name in ipairs(tables.sorted_keys(ctx.secrets)) do
    salt = salt .. ctx.secrets[name].metadata.uid
  end
  return salt
end

---A copy of `wanted` in which `visit` has replaced each value that is not a table.
---@param rt Runtime
---@param wanted any
---@param stored any
---@param path string
---@param visit fun(wanted: any, is_hidden: boolean, path: string): any
---@return any
local function map(rt, wanted, stored, path, visit)
  if type(wanted) ~= "table" then
    return visit(wanted, stored == ENCRYPTED, path)
  end
  local copy = rt.json.is_array(wanted) and rt.json.array() or {}
  for key, member in pairs(wanted) do
    copy[key] = map(rt, member, tables.dig(stored, key), path .. "." .. key, visit)
  end
  return copy
end

---For a field that the table of kinds lacks: the value, converted to the type that AWX has for it.
---@param rt Runtime
---@param wanted any
---@param stored any
---@return any
local function typed_like(rt, wanted, stored)
  local typed
  if type(wanted) == "number" and type(stored) == "string" then
    typed = tostring(wanted)
  elseif type(wanted) == "string" and type(stored) == "number" then
    typed = tonumber(wanted)
  elseif type(wanted) == "string" and type(stored) == "table" then
    typed = values.parse(rt, wanted)
  elseif type(stored) == "boolean" then
    typed = booleans.parse(wanted)
  end
  if typed == nil then
    return wanted
  end
  return typed
end

---@class TowerComparison
---@field wanted any
---@field stored any
---@field digest? string of both, if they differ in what AWX shows

---@param ctx TowerContext
---@param field TowerField?
---@param wanted any
---@param stored any
---@return TowerComparison
local function compare(ctx, field, wanted, stored)
  local rt = ctx.rt
  if not field then
    wanted = typed_like(rt, wanted, stored)
  elseif field.secret and stored == nil and type(wanted) ~= "table" then
    stored = ENCRYPTED
  end
  local shown, actual =
    map(rt, wanted, stored, "", function(value, is_hidden)
      return is_hidden and ENCRYPTED or rt.secret.is(value) and rt.secret.reveal(value) or value
    end), stored
  if type(shown) == "string" and type(stored) == "string" then
    if field and field.type == "vars" then
      shown, actual = values.parse(rt, shown), values.parse(rt, stored)
    else
      shown, actual = text.trim(shown), text.trim(stored) -- as AWX does
    end
  end
  local differs = not (tables.equal(shown, actual) or (shown == "" and actual == rt.json.null))
  local digest = differs and diff.digest(ctx, salt_of(ctx), rt.json.encode({ a = shown, b = actual }))
  return { wanted = wanted, stored = stored, digest = digest or nil }
end

---The fields of `wanted` that differ from `stored`, ready to be sent.
---@param ctx TowerContext
---@param wanted table
---@param stored table
---@return table? body nil if there are none
function diff.between(ctx, wanted, stored)
  local body = {}
  for name, value in pairs(wanted) do
    local field, sent = ctx.kind.fields[name], tables.dig(ctx.status, "sent", name) or {}
    local comparison, has_new_secret = compare(ctx, field, value, stored[name]), false
    local outgoing = map(ctx.rt, comparison.wanted, comparison.stored, name, function(leaf, is_hidden, path)
      local is_new = is_hidden
        and leaf ~= ENCRYPTED
        and ctx.config.update_secrets ~= false
        and not diff.matches(ctx, leaf, tables.dig(sent, "secrets", path))
      has_new_secret = has_new_secret or is_new
      return is_hidden and not is_new and field and field.keeps and ENCRYPTED or leaf
    end)
    if has_new_secret or (comparison.digest and comparison.digest ~= sent.digest) then
      body[name] = outgoing
    end
  end
  return next(body) and body or nil
end

---Records that AWX was sent `wanted`, now or earlier, and shows `stored` for it.
---@param ctx TowerContext
---@param wanted table
---@param stored table
function diff.record(ctx, wanted, stored)
  local all = ctx.status.sent or {}
  for _, name in ipairs(tables.sorted_keys(wanted)) do
    local comparison, by_path = compare(ctx, ctx.kind.fields[name], wanted[name], stored[name]), {}
    map(ctx.rt, comparison.wanted, comparison.stored, name, function(leaf, is_hidden, path)
      if is_hidden and (ctx.config.update_secrets ~= false or ctx.is_new) then
        by_path[path] = diff.fingerprint(ctx, leaf)
      elseif is_hidden then
        by_path[path] = tables.dig(all, name, "secrets", path)
      end
    end)
    local sent = { digest = comparison.digest, secrets = next(by_path) and by_path or nil }
    all[name] = next(sent) and sent or nil
    if comparison.digest and type(comparison.stored) ~= "table" then
      -- A map gets no note, since it differs only by the defaults that AWX adds.
      local note = stored[name] == nil and "AWX ignores %s" or "AWX has its own value for %s"
      table.insert(ctx.notes, note:format(name))
    end
  end
  ctx.status.sent = next(all) and all or nil
end

---@param ctx TowerContext
---@param wanted table the fields whose records stay, by name
function diff.forget_others(ctx, wanted)
  for name in pairs(ctx.status.sent or {}) do
    ctx.status.sent[name] = wanted[name] ~= nil and ctx.status.sent[name] or nil
  end
end

---Sends what differs to a path that takes a PATCH and answers with the whole.
---@param ctx TowerContext
---@param path string
---@param wanted table
---@param stored table
---@return table stored as it is afterwards
function diff.patch(ctx, path, wanted, stored)
  local body = diff.between(ctx, wanted, stored)
  if body then
    stored = tables.merge(stored, step.need(ctx.awx:patch(path, body)))
    table.insert(ctx.writes, "set " .. table.concat(tables.sorted_keys(body), ", "))
  end
  diff.record(ctx, wanted, stored)
  return stored
end

return diff
