-- Which fields have to be sent. AWX hides secrets and rewrites some values, so `status.sent` remembers, for each field
-- that does not read back as it was sent, marks of its secrets and a digest of what AWX made of it.
local booleans = require("lib.booleans")
local marks = require("reconcile.tower.marks")
local tables = require("lib.tables")
local text = require("lib.text")
local values = require("reconcile.tower.values")

local changes = {}

local ENCRYPTED = "$encrypted$"

---A copy of `wanted` in which `visit` has replaced each value that is no table.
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

---A value of a field that the table does not know, in the type that AWX has for it.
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

---@param pass TowerPass
---@param field TowerField?
---@param wanted any
---@param stored any
---@return TowerComparison
local function compare(pass, field, wanted, stored)
  local rt = pass.rt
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
  local digest = differs and marks.digest(pass, marks.salt(pass), rt.json.encode({ a = shown, b = actual }))
  return { wanted = wanted, stored = stored, digest = digest or nil }
end

---The fields of `wanted` that differ from `stored`, ready to be sent.
---@param pass TowerPass
---@param wanted table
---@param stored table
---@param fields table<string, TowerField>
---@return table? body nil if there are none
function changes.between(pass, wanted, stored, fields)
  local body = {}
  for name, value in pairs(wanted) do
    local field, sent = fields[name], tables.dig(pass.status, "sent", name) or {}
    local comparison, has_new_secret = compare(pass, field, value, stored[name]), false
    local outgoing = map(pass.rt, comparison.wanted, comparison.stored, name, function(leaf, is_hidden, path)
      local is_new = is_hidden
        and leaf ~= ENCRYPTED
        and pass.config.update_secrets ~= false
        and not marks.matches(pass, leaf, tables.dig(sent, "secrets", path))
      has_new_secret = has_new_secret or is_new
      return is_hidden and not is_new and field and field.keeps and ENCRYPTED or leaf
    end)
    if has_new_secret or (comparison.digest and comparison.digest ~= sent.digest) then
      body[name] = outgoing
    end
  end
  return next(body) and body or nil
end

---Notes that AWX has been given `wanted`, now or earlier, and has made `stored` of it.
---@param pass TowerPass
---@param wanted table
---@param stored table
---@param fields table<string, TowerField>
function changes.record(pass, wanted, stored, fields)
  local all = pass.status.sent or {}
  for _, name in ipairs(tables.sorted_keys(wanted)) do
    local comparison, by_path = compare(pass, fields[name], wanted[name], stored[name]), {}
    map(pass.rt, comparison.wanted, comparison.stored, name, function(leaf, is_hidden, path)
      if is_hidden and (pass.config.update_secrets ~= false or pass.is_new) then
        by_path[path] = marks.of(pass, leaf)
      elseif is_hidden then
        by_path[path] = tables.dig(all, name, "secrets", path)
      end
    end)
    local sent = { digest = comparison.digest, secrets = next(by_path) and by_path or nil }
    all[name] = next(sent) and sent or nil
    if comparison.digest and type(comparison.stored) ~= "table" then -- a map only gains defaults
      table.insert(
        pass.notes,
        (stored[name] == nil and "AWX ignores %s" or "AWX has its own value for %s"):format(name)
      )
    end
  end
  pass.status.sent = next(all) and all or nil
end

---@param pass TowerPass
---@param wanted table by the names of the fields that are still of interest
function changes.forget_others(pass, wanted)
  for name in pairs(pass.status.sent or {}) do
    pass.status.sent[name] = wanted[name] ~= nil and pass.status.sent[name] or nil
  end
end

---Sends what differs to a path that takes a PATCH and answers with the whole.
---@param pass TowerPass
---@param path string
---@param wanted table
---@param stored table
---@param fields table<string, TowerField>
---@return table? stored as it is afterwards
---@return Failure? failure
function changes.patch(pass, path, wanted, stored, fields)
  local body = changes.between(pass, wanted, stored, fields)
  if body then
    local updated, failure = pass.awx:patch(path, body)
    if not updated then
      return nil, failure
    end
    stored = tables.merge(stored, updated)
    table.insert(pass.writes, "set " .. table.concat(tables.sorted_keys(body), ", "))
  end
  changes.record(pass, wanted, stored, fields)
  return stored
end

return changes
