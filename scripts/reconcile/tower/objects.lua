-- Finds, creates, updates and deletes the one AWX object that a config describes.
local cascade = require("reconcile.tower.cascade")
local changes = require("reconcile.tower.changes")
local exposure = require("reconcile.tower.exposure")
local failures = require("lib.failures")
local identity = require("reconcile.tower.identity")
local ownership = require("reconcile.tower.ownership")
local passes = require("reconcile.tower.pass")
local references = require("reconcile.tower.references")
local replies = require("services.awx.replies")
local sync = require("reconcile.tower.steps.sync")
local tables = require("lib.tables")
local twins = require("reconcile.tower.twins")

local objects = {}

---@param endpoint string
---@param id integer
---@return string
function objects.path(endpoint, id)
  return ("%s/%d/"):format(endpoint, id)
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

---Drops all that status says of its object.
---@param pass TowerPass
function objects.forget(pass)
  for name in ("id created creator name unfinished sent nodes sync"):gmatch("%S+") do
    pass.status[name] = nil
  end
end

---@param pass TowerPass
---@param object table
local function remember(pass, object)
  local status = pass.status
  if references.key(status) ~= references.key(object) then
    objects.forget(pass)
  end
  status.id, status.created, status.name = object.id, object.created, tables.dig(object, pass.entry.name)
end

---Every DELETE of an object goes through here, so none is sent that would take anything else along.
---@param pass TowerPass
---@param endpoint string
---@param object table
---@param spare? TowerSpare
---@return Failure? failure a wait, while it is held or AWX is still at it
function objects.delete(pass, endpoint, object, spare)
  if object.pending_deletion ~= true then
    local hold = cascade.check(pass, endpoint, object, spare)
    if hold then
      return hold
    end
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
  wanted[pass.entry.name] = identity.name(pass)
  return wanted
end

---AWX replaces some maps whole, so the keys that the config does not give are sent back as AWX shows them. It keeps the
---value of each that it hides. A null removes a key.
---@param pass TowerPass
---@param wanted table
---@param object table
local function merge_maps(pass, wanted, object)
  for name, value in pairs(wanted) do
    local by = tables.dig(pass.entry.fields, name, "merges")
    if by then
      local is_same_type = wanted[by] == nil or wanted[by] == object[by]
      wanted[name] = tables.merge(is_same_type and tables.dig(object, name) or nil, value)
      for key in pairs(value) do
        wanted[name][key] = tables.dig(value, key)
      end
    end
  end
end

---@param pass TowerPass
---@param wanted table
---@return table? object
---@return Failure? failure
local function create(pass, wanted)
  local endpoint, original = assert(pass.entry.endpoint), pass.entry.fields.copy_from and pass.config.copy_from
  local path, body = endpoint .. "/", wanted
  merge_maps(pass, wanted, {})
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
  pass.status.creator, pass.status.unfinished = pass.resource.metadata.uid, pass.config.state == "exists" or nil
  passes.save(pass) -- at once, since after a crash it could only be adopted; if this fails, the pass's end tries again
  table.insert(pass.writes, ('created the %s "%s"'):format(references.noun(endpoint), identity.name(pass)))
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
---or the two would take turns at it. One that AWX cannot move is deleted, if that is this resource's to do. One that
---was adopted is not taken from its organization or user.
---@param pass TowerPass
---@param object table
---@return table? object
---@return Failure? failure
local function follow(pass, object)
  local entry, name = pass.entry, identity.name(pass)
  local is_anothers, unknown = identity.is_anothers(pass, object)
  if is_anothers or unknown then
    return nil, unknown
  end
  local endpoint, has_moved = assert(entry.endpoint), identity.has_moved(pass, object)
  if not (has_moved or (name ~= object[entry.name] and name ~= pass.status.name)) then
    return object
  end
  local others, failure = twins.of(pass, endpoint, object)
  if not others or others[1] or objects.is_left_alone(pass) then
    return nil, failure
  end
  local has_owner = endpoint == "credentials" or tables.dig(object, "organization")
  local is_taken_away = entry.parent == "organization" and has_owner and not ownership.may_move(pass)
  if not (has_moved and (entry.fields[entry.parent].fixed or is_taken_away)) then
    return object
  elseif ownership.may_delete(pass, pass.status) then
    return nil, objects.delete(pass, endpoint, object)
  end
  local message = ownership.refusal(pass, "the earlier " .. references.noun(endpoint)).message
  pass.rt.kube.event(pass.resource, { reason = "LeftInAWX", message = message, warning = true })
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
    object, failure = identity.find(pass)
    if not object then
      objects.forget(pass)
    end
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

---Whether `state: exists` has all that it asks for. What it creates is completed first, links and all.
---@param pass TowerPass
---@return boolean
function objects.is_left_alone(pass)
  return pass.config.state == "exists" and not pass.status.unfinished
end

---Creates or adopts the object, and gives its own fields the config's values.
---@param pass TowerPass
---@param permit? fun(pass: TowerPass): Failure? asked before an object that exists is written to
---@return table? object
---@return Failure? failure
function objects.ensure(pass, permit)
  local object, failure = locate(pass)
  if object then
    remember(pass, object)
    failure = permit and permit(pass)
  end
  if object and not failure and objects.is_left_alone(pass) then
    note_organization(pass, object)
    return object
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
  failure = exposure.check(pass, object) or sync.holds_up(pass, wanted, object)
  if not (object or failure) then
    object, failure = create(pass, wanted)
  end
  if object and not failure then
    local path = objects.path(assert(pass.entry.endpoint), object.id)
    merge_maps(pass, wanted, object)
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
