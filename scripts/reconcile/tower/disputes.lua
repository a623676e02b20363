-- What two resources that describe one object disagree on. A key that only one of them gives is no dispute.
local config = require("reconcile.tower.config")
local failures = require("lib.failures")
local references = require("reconcile.tower.references")
local tables = require("lib.tables")
local values = require("reconcile.tower.values")

local disputes = {}

local STEPS = tables.set("survey_spec workflow_nodes approval_node") -- they steer, and are written all the same

---@param pass TowerPass
---@param field TowerField
---@param names any[]
---@return table? ids with their places if the order matters; nil if a name is not found
local function ids_of(pass, field, names)
  local ids = {}
  for index, name in ipairs(names) do
    local object = name ~= "" and references.named(pass, field, name)
    if not object then
      return nil
    end
    ids[object.id] = field.ordered and index or true
  end
  return ids
end

---@param pass TowerPass
---@param field table a TowerField, or as much of one as applies
---@param ours any
---@param theirs any
---@param is_foreign boolean the other resource is in another namespace
---@return boolean
local function agree(pass, field, ours, theirs, is_foreign)
  if field.merges then
    for key, value in pairs(ours) do
      if theirs[key] ~= nil and not agree(pass, { secret = field.secret }, value, theirs[key], is_foreign) then
        return false
      end
    end
    return true
  elseif field.secret and is_foreign then -- an answer would let one tenant test guesses at another's password
    return false
  elseif tables.equal(ours, theirs) then
    return true
  elseif field.endpoint then
    local is_list = field.type == "links"
    local ids = ids_of(pass, field, is_list and ours or { ours })
    return ids ~= nil and tables.equal(ids, ids_of(pass, field, is_list and theirs or { theirs }))
  elseif field.type == "vars" then
    return tables.equal(values.convert(pass.rt, "data", ours), (values.convert(pass.rt, "data", theirs)))
  end
  return type(ours) ~= "table" and tostring(ours) == tostring(theirs)
end

---What a config writes, by the names that `status.sent` uses.
---@param entry TowerKind
---@param written table
---@return table
local function claims_of(entry, written)
  if entry.handler == "settings" then
    return written.settings
  elseif entry.handler == "license" then
    return { subscription = written.manifest or written.pool_id }
  end
  local claims = {}
  for name, value in pairs(written.state ~= "exists" and written or {}) do
    local field = entry.fields[name] or {}
    local is_written = (STEPS[name] or not field.steers) and not field.once and name ~= entry.parent
    if is_written and not (field.unless and #value == 0) then
      claims[name] = name == entry.name and written["new_" .. name] or value
    end
  end
  return claims
end

---@param pass TowerPass
---@param twin Object
---@return string[]? disputed empty too if the twin's spec cannot be read, since it then writes nothing
---@return Failure? failure
function disputes.with(pass, twin)
  local rt, entry = pass.rt, pass.entry
  local whole, failure = rt.kube.cached(twin)
  if not whole then
    return failures.is_absence(failure) and {} or nil, failures.unless_absent(failure)
  end
  local written, own = config.read(rt, whole, entry), assert(config.read(rt, pass.resource, entry))
  local ours, theirs, disputed = claims_of(entry, own), written and claims_of(entry, written) or {}, {}
  local is_foreign = twin.metadata.namespace ~= pass.resource.metadata.namespace
  for _, name in ipairs(tables.sorted_keys(ours)) do
    local field = entry.handler == "object" and (entry.fields[name] or {}) or { secret = true }
    local both_add = own[field.unless] and tables.dig(written, field.unless)
    if theirs[name] ~= nil and not both_add and not agree(pass, field, ours[name], theirs[name], is_foreign) then
      table.insert(disputed, name)
    end
  end
  return disputed
end

return disputes
