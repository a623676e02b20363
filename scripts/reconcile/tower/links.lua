-- Makes the lists that hang on an object, such as a template's credentials, what the config says.
local references = require("reconcile.tower.references")
local tables = require("lib.tables")

---@class TowerLinkChange
---@field path string
---@field field string
---@field id integer
---@field removes? boolean

local links = {}

local MOST_LOOKUPS = 10 -- beyond that, one list is cheaper

---@param object table
---@return table
local function identity(object)
  return { id = object.id, created = object.created, name = object.name or object.identifier }
end

---@param objects table[]
---@return table<integer, integer> by id
local function positions(objects)
  local set = {}
  for index, object in ipairs(objects) do
    set[object.id] = index
  end
  return set
end

---The objects that need no lookup of their own, by name. A name is unique only within an inventory or a workflow.
---@param pass TowerPass
---@param name string
---@param linked table[]
---@return table<string, table>
local function at_hand(pass, name, linked)
  local field, known = pass.entry.fields[name], {}
  local container = references.one(pass, field.within)
  local is_far_off = container and #pass.config[name] - #linked > MOST_LOOKUPS
  local all = is_far_off and pass.awx:list(field.endpoint .. "/", { [field.within] = assert(container).id }, identity)
  for _, object in ipairs(container and (all or linked) or {}) do
    known[object.name or false] = object
  end
  return known
end

---@param pass TowerPass
---@param name string
---@param linked table[]
---@return table[]? wanted
---@return Failure? failure
local function wanted_of(pass, name, linked)
  local field, wanted, seen = pass.entry.fields[name], {}, {}
  local known = at_hand(pass, name, linked)
  for _, value in ipairs(pass.config[name]) do
    local object, failure = tables.dig(known, value), nil
    if not object then
      object, failure = references.named(pass, field, value)
    end
    if not object then
      return nil, failure
    end
    pass.uses[references.key(object)] = true
    wanted[#wanted + 1], seen[object.id] = not seen[object.id] and object or nil, true
  end
  return wanted
end

---@param pass TowerPass
---@param path string
---@param name string
---@param plan TowerLinkChange[]
---@return Failure?
local function plan_one(pass, path, name, plan)
  local field = pass.entry.fields[name]
  local linked, failure = pass.awx:list(path, nil, identity)
  if not linked then
    return failure
  end
  local wanted, unresolved = wanted_of(pass, name, linked)
  if not wanted then
    return unresolved
  end
  local has, wants = positions(linked), positions(wanted)
  local starts_over = field.ordered and not tables.equal(has, wants)
  for _, object in ipairs(pass.config[field.unless] and {} or linked) do
    if starts_over or not wants[object.id] then
      table.insert(plan, { path = path, field = name, id = object.id, removes = true })
    end
  end
  for _, object in ipairs(wanted) do
    if starts_over or not has[object.id] then
      table.insert(plan, { path = path, field = name, id = object.id })
    end
  end
end

---Adds to a plan. A list that has to wait for something holds up no other.
---@param pass TowerPass
---@param plan TowerLinkChange[]
---@return Failure? first
function links.plan(pass, plan)
  local first
  for _, name in ipairs(tables.sorted_keys(pass.config)) do
    local field = pass.entry.fields[name]
    if field and field.type == "links" and not (field.unless and #pass.config[name] == 0) then
      local failure = plan_one(pass, ("%s/%d/%s/"):format(pass.entry.endpoint, pass.status.id, name), name, plan)
      if failure and failure.kind ~= "Waiting" then
        return failure
      end
      first = first or failure
    end
  end
  return first
end

---Removals go first: AWX refuses a second credential of a type, and a second edge between two nodes.
---@param pass TowerPass
---@param plan TowerLinkChange[]
---@return Failure?
function links.apply(pass, plan)
  for _, removes in ipairs({ true, false }) do
    for _, change in ipairs(plan) do
      if (change.removes or false) == removes then
        local _, failure = pass.awx:post(change.path, { id = change.id, disassociate = change.removes })
        if failure then
          return tables.merge(failure, { message = ("%s: %s"):format(change.field, failure.message) })
        elseif not tables.index_of(pass.writes, "set " .. change.field) then
          table.insert(pass.writes, "set " .. change.field)
        end
      end
    end
  end
end

return links
