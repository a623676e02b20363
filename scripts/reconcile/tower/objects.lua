-- Finds, creates, updates and deletes the one AWX object that a config describes.
local changes = require("reconcile.tower.changes")
local failures = require("lib.failures")
local neighbours = require("reconcile.tower.neighbours")
local references = require("reconcile.tower.references")
local replies = require("services.awx.replies")
local sync = require("reconcile.tower.steps.sync")
local tables = require("lib.tables")
local text = require("lib.text")

local objects = {}

---@param endpoint string
---@param id integer
---@return string
function objects.path(endpoint, id)
  return ("%s/%d/"):format(endpoint, id)
end

---@param pass TowerPass
---@return string?
local function wanted_name(pass)
  return pass.config["new_" .. pass.entry.name] or pass.config[pass.entry.name]
end

---The object that status names. An AWX that was built anew gives the same id to another, which has another date.
---@param pass TowerPass
---@return table? object
---@return Failure? failure
function objects.remembered(pass)
  if not pass.status.id then
    return nil
  end
  local object, failure = pass.awx:get(objects.path(assert(pass.entry.endpoint), pass.status.id))
  if object and object.id == pass.status.id and object.created == pass.status.created then
    return object
  end
  return nil, failure and failure.kind ~= "NotFound" and failure or nil
end

---The object with the config's natural key.
---@param pass TowerPass
---@return table? object
---@return Failure? failure
function objects.by_key(pass)
  local entry, filters = pass.entry, {}
  for index = 2, #entry.key do
    local referent, failure = references.one(pass, entry.key[index])
    if not (referent or failure) and entry.key[index] == "organization" then -- it is that of its project or team
      referent, failure = references.one(pass, entry.fields.team and "team" or "project")
      referent = { id = references.organization_of(referent or {}) }
      filters.organization__isnull = entry.fields.user and (pass.config.user or "") ~= "" or nil
    end
    if failure then
      return nil, failure
    end
    filters[entry.key[index]] = referent and referent.id
  end
  local renamed = pass.config["new_" .. entry.name]
  for _, name in ipairs(renamed and { renamed, pass.config[entry.name] } or { pass.config[entry.name] }) do
    filters[entry.name] = text.trim(name) -- as AWX stores it
    local object, failure = pass.awx:find(assert(entry.endpoint), filters)
    if object or assert(failure).kind ~= "NoSuchObject" then
      return object, failure
    end
  end
end

---@param pass TowerPass
---@param object table
local function remember(pass, object)
  local status = pass.status
  if status.id ~= object.id or status.created ~= object.created then
    status.sent, status.nodes, status.sync = nil, nil, nil
  end
  status.id, status.created, status.name = object.id, object.created, tables.dig(object, pass.entry.name)
end

---@param pass TowerPass
---@param endpoint string
---@param object table
---@return Failure? failure a wait, while AWX is still at it
function objects.delete(pass, endpoint, object)
  if object.pending_deletion ~= true then
    local response, failure = pass.awx:send("DELETE", objects.path(endpoint, object.id))
    if not (response and response.status == 202) then
      return failure and failure.kind ~= "NotFound" and failure or nil
    end
  end
  return failures.waiting("Waiting for AWX to finish deleting the " .. references.noun(endpoint), 1, "Deleting")
end

---The fields to send, with ids for names.
---@param pass TowerPass
---@param is_new boolean
---@return table? wanted
---@return Failure? failure
local function wanted_fields(pass, is_new)
  local wanted = {}
  for _, name in ipairs(tables.sorted_keys(pass.config)) do
    local field, value = pass.entry.fields[name] or {}, pass.config[name]
    if field.type == "reference" and (is_new or not field.once) then
      local referent, failure = references.one(pass, name)
      if failure then
        return nil, failure
      end
      value = referent and referent.id or pass.rt.json.null
    elseif field.type == "vars" and type(value) == "table" then
      value = pass.rt.json.encode(value)
    end
    if not (field.steers or field.type == "links" or (field.once and not is_new)) then
      wanted[name] = value
    end
  end
  wanted[pass.entry.name] = wanted_name(pass)
  return wanted
end

---@param pass TowerPass
---@param wanted table
---@return table? object
---@return Failure? failure
local function create(pass, wanted)
  local endpoint, original = assert(pass.entry.endpoint), pass.entry.fields.copy_from and pass.config.copy_from
  local path, body = endpoint .. "/", wanted
  if original then
    local source, failure = references.named(pass, { endpoint = endpoint }, original)
    if not source then
      return nil, failure
    end
    path, body = objects.path(endpoint, source.id) .. "copy/", { name = wanted.name }
  elseif endpoint == "users" and pass.found.organization then
    path = objects.path("organizations", pass.found.organization.id) .. "users/"
  end
  local object, failure = pass.awx:post(path, body)
  if not object or math.type(object.id) ~= "integer" then
    return nil, failure or replies.foreign(pass.awx.place)
  end
  remember(pass, object)
  table.insert(pass.writes, ('created the %s "%s"'):format(references.noun(endpoint), wanted_name(pass)))
  for name in pairs(wanted) do
    if tables.dig(pass.entry.fields, name, "once") then
      wanted[name] = nil
    end
  end
  if not original then
    pass.is_new = true
    changes.record(tables.merge(pass, { notes = {} }), wanted, object, pass.entry.fields)
  end
  return object
end

---The remembered object, unless the config now means another. One that a twin describes is neither renamed nor moved,
---or the two would take turns at it. One that AWX cannot move is deleted.
---@param pass TowerPass
---@param object table
---@return table? object
---@return Failure? failure
local function follow(pass, object)
  local entry, name = pass.entry, wanted_name(pass)
  local parent = references.one(pass, entry.parent)
  local has_moved = parent and parent.id ~= object[entry.parent]
  if not (has_moved or (name ~= object[entry.name] and name ~= pass.status.name)) then
    return object
  end
  local twin, failure = neighbours.twin(pass)
  if twin or failure then
    return nil, failure
  elseif has_moved and entry.fields[entry.parent].fixed then
    return nil, not pass.keeps and objects.delete(pass, assert(entry.endpoint), object) or nil
  end
  return object
end

---@param pass TowerPass
---@return table? object
---@return Failure? failure
local function locate(pass)
  local object, failure = objects.remembered(pass)
  if object then
    object, failure = follow(pass, object)
  end
  if not (object or failure) then
    pass.status.id, pass.status.created = nil, nil
    object, failure = objects.by_key(pass)
  end
  if object and object.pending_deletion == true then
    return nil, objects.delete(pass, assert(pass.entry.endpoint), object)
  end
  return object, failure
end

---@param pass TowerPass
---@param object? table
local function note_organization(pass, object)
  local parent = pass.found[pass.entry.parent or "organization"]
  local named = (pass.entry.parent or "organization") == "organization"
  pass.status.organizationId = parent and (named and parent.id or references.organization_of(parent))
    or (named and pass.entry.parent and references.organization_of(object or {}))
    or pass.status.organizationId
end

---Creates or adopts the object, and gives its own fields the config's values.
---@param pass TowerPass
---@return table? object
---@return Failure? failure
function objects.ensure(pass)
  local object, failure = locate(pass)
  if object then
    remember(pass, object)
  end
  local wanted
  if not failure then
    wanted, failure = wanted_fields(pass, not object)
  end
  note_organization(pass, object)
  if not wanted then
    return nil, failure
  end
  changes.forget_others(pass, pass.config)
  failure = sync.holds_up(pass, wanted, object)
  if not (object or failure) then
    object, failure = create(pass, wanted)
  end
  if object and not failure then
    local path = objects.path(assert(pass.entry.endpoint), object.id)
    object, failure = changes.patch(pass, path, wanted, object, pass.entry.fields)
  end
  if not object or failure then
    return nil, failure
  end
  remember(pass, object)
  note_organization(pass, object)
  return object
end

return objects
