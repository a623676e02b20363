-- A controller for each kind. They share their watches, so each resource is cached once.
local cascade = require("reconcile.tower.cascade")
local directory = require("reconcile.tower.directory")
local interest = require("reconcile.tower.interest")
local kinds = require("reconcile.tower.kinds")
local reconcile = require("reconcile.tower.reconcile")
local settings = require("services.settings")
local tables = require("lib.tables")

-- These may have to do with resources of any kind.
local CURIOUS = tables.set("Organization Module WorkflowJobTemplate WorkflowTemplate")

---@param entry TowerKind
---@param other TowerKind
---@return boolean
local function heeds(entry, other)
  for _, field in pairs(entry.fields) do
    if field.endpoint and kinds.provides(other, field.endpoint) then
      return true
    end
  end
  for _, relation in ipairs(cascade.RELATIONS[entry.endpoint] or {}) do
    if kinds.provides(other, relation[1]) then
      return true
    end
  end
  return CURIOUS[entry.kind] or kinds.provides(other, assert(entry.endpoint))
end

---@param entry TowerKind
---@return Watch
local function watch_of(entry)
  return { apiVersion = kinds.API_VERSION, kind = entry.kind, optional = true } -- its rights may come a moment later
end

---@type Controller[]
local controllers = {}

for index, entry in ipairs(kinds.all) do
  local watches = { settings.watch, settings.defaults_watch }
  local function wake(_, changed)
    if changed.kind == entry.kind then
      directory.note(changed)
    end
    return interest.concerned(entry.kind, changed)
  end
  for _, other in ipairs(kinds.all) do
    watches[#watches + 1] = heeds(entry, other) and tables.merge(watch_of(other), { wake = wake }) or nil
  end
  controllers[index] = {
    name = "tower-" .. entry.kind:lower(),
    watch = watch_of(entry),
    watches = watches,
    reconcile = reconcile,
    gone = function(_, ref)
      interest.forget(entry.kind, ref)
      directory.forget(ref)
    end,
  }
end

return controllers
