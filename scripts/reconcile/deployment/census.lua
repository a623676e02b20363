-- A few facts about every Deployment, kept current at the cost of those that change.
-- Listing ten thousand of them for each change would take the whole thread.
local KIND = require("lib.deployment_kind")
local failures = require("lib.failures")
local singleton = require("lib.singleton")
local tables = require("lib.tables")

---@alias Entries table<string, table<string, any>> by namespace, then name

---@class Census
---@field watch Watch for the singleton controller that reads it
---@field private fields string[]
---@field private describe fun(deployment: Object, rt: Runtime): any
---@field private entries? Entries nil while a whole list is due
---@field private changed table<string, ObjectKey>
---@field package open { on: boolean }
local Census = {}
Census.__index = Census

---It starts closed: until the first `read`, no change wakes the controller.
---@param fields string[] those that `describe` reads, besides metadata
---@param describe fun(deployment: Object, rt: Runtime): any makes an entry
---@return Census
function Census.new(fields, describe)
  local self = setmetatable({ fields = fields, describe = describe, changed = {}, open = { on = false } }, Census)
  self.watch = tables.merge(KIND, {
    wake_while = self.open,
    wake = function(_, deployment)
      self:doubt(deployment.metadata)
      return { singleton }
    end,
  })
  return self
end

---The next `read` looks at this one again.
---@param key ObjectKey
function Census:doubt(key)
  self.changed[key.namespace .. "/" .. key.name] = { namespace = key.namespace, name = key.name }
end

---@private
---@param rt Runtime
---@param read fun(query: Query, token?: string): Object[]?, Failure?, string? a page
---@return Entries? entries
---@return Failure? failure
function Census:list(rt, read)
  local entries, token = {}, nil
  repeat
    local deployments, failure
    deployments, failure, token = read(tables.merge(KIND, { keep = self.fields }), token)
    if not deployments then
      return nil, failure
    end
    for _, deployment in ipairs(deployments) do
      tables.ensure(entries, deployment.metadata.namespace)[deployment.metadata.name] = self.describe(deployment, rt)
    end
  until not token
  return entries
end

---@private
---@param rt Runtime
---@param entries Entries
---@param changed table<string, ObjectKey>
---@return Entries? entries
---@return Failure? failure
function Census:update(rt, entries, changed)
  for _, key in pairs(changed) do
    local deployment, failure = rt.kube.cached(tables.merge(KIND, key))
    if failures.unless_absent(failure) then
      return nil, failure
    end
    local by_name = entries[key.namespace] or {}
    by_name[key.name] = deployment and self.describe(deployment, rt)
    entries[key.namespace] = next(by_name) and by_name or nil
  end
  return entries
end

---@param rt Runtime
---@param live? boolean ask the server. That answer is not kept, because only changes to the cache are told.
---@return Entries? entries
---@return Failure? failure
function Census:read(rt, live)
  local entries, changed = self.entries, self.changed
  local failure
  self.open.on = true
  self.entries, self.changed = nil, {} -- so that an error in between leaves nothing half updated
  if live then
    return self:list(rt, rt.kube.page)
  elseif entries then
    self.entries, failure = self:update(rt, entries, changed)
  else
    self.entries, failure = self:list(rt, rt.kube.cached_list)
  end
  return self.entries, failure
end

function Census:close()
  self.entries, self.changed, self.open.on = nil, {}, false
end

return Census
