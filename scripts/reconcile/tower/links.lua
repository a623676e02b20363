-- Makes an object's associations, such as a template's credentials, what the config lists.
local references = require("reconcile.tower.references")
local resources = require("reconcile.tower.resources")
local step = require("lib.step")
local tables = require("lib.tables")

---@alias TowerLinkChange { path: string, field: string, id: integer, removes: boolean? }

local links = {}

local MOST_LOOKUPS = 10 -- beyond that, one list is cheaper

---@param object table
---@return table
local function trim(object)
  return { id = object.id, created = object.created, name = object.name or object.identifier }
end

---@param objects table[]
---@return table<integer, integer> by id
local function positions(objects)
  local by_id = {}
  for index, object in ipairs(objects) do
    by_id[object.id] = index
  end
  return by_id
end

---The objects that a field lists, once each. Within an inventory or a workflow a name is unique, so there the objects
---that are linked already need no lookup.
---@param ctx TowerContext
---@param name string of the field
---@param linked table[]
---@return table[]
local function wanted_of(ctx, name, linked)
  local field, known, wanted, seen = ctx.kind.fields[name], {}, {}, {}
  local container = references.try(references.field, ctx, field.within)
  if container then
    local all = #ctx.config[name] - #linked > MOST_LOOKUPS
      and ctx.awx:list(field.endpoint .. "/", { [field.within] = container.id }, trim)
    for _, object in ipairs(all or linked) do
      known[object.name or false] = object
    end
  end
  for _, value in ipairs(ctx.config[name]) do
    local object = known[value] or references.named(ctx, field, value)
    ctx.uses[resources.key(object)] = true
    wanted[#wanted + 1], seen[object.id] = not seen[object.id] and object or nil, true
  end
  return wanted
end

---@param ctx TowerContext
---@param name string of the field
---@param plan TowerLinkChange[]
local function plan_field(ctx, name, plan)
  local field, path = ctx.kind.fields[name], ("%s/%d/%s/"):format(ctx.kind.endpoint, ctx.status.id, name)
  local linked = step.need(ctx.awx:list(path, nil, trim))
  local wanted = wanted_of(ctx, name, linked)
  local has, wants = positions(linked), positions(wanted)
  -- AWX can only append to a list, so to change the order, every link is removed and added again.
  local starts_over = field.ordered and not tables.equal(has, wants)
  for _, object in ipairs(ctx.config[field.unless] and {} or linked) do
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

---Adds the changes for each list to a plan. A list that waits for an object does not hold up the others.
---@param ctx TowerContext
---@param plan TowerLinkChange[]
---@return Failure? wait of the first list that was left out, for the caller to end with
function links.plan(ctx, plan)
  local first
  for _, name in ipairs(tables.sorted_keys(ctx.config)) do
    local field = ctx.kind.fields[name]
    if field and field.type == "links" and not (field.unless and #ctx.config[name] == 0) then
      local failure = step.failure_of(plan_field, ctx, name, plan)
      step.check(failure and failure.kind ~= "Waiting" and failure or nil)
      first = first or failure
    end
  end
  return first
end

---Removals go first: AWX refuses a second credential of a type, and a second edge between two nodes.
---@param ctx TowerContext
---@param plan TowerLinkChange[]
function links.apply(ctx, plan)
  for _, removes in ipairs({ true, false }) do
    for _, change in ipairs(plan) do
      if (change.removes or false) == removes then
        local _, failure = ctx.awx:post(change.path, { id = change.id, disassociate = change.removes })
        step.check(failure and tables.merge(failure, { message = ("%s: %s"):format(change.field, failure.message) }))
        if not tables.index_of(ctx.writes, "set " .. change.field) then
          table.insert(ctx.writes, "set " .. change.field)
        end
      end
    end
  end
end

return links
