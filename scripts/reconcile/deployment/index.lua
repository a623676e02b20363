-- A few facts about every Deployment, for a singleton controller. They are kept in a memo and updated at the cost of
-- those that change: listing ten thousand for each change would take the whole thread.
local KIND = require("lib.deployment_kind")
local singleton = require("lib.singleton")
local step = require("lib.step")
local tables = require("lib.tables")

local LIFETIME = 3600 -- seconds without a read, after which the next one lists

---@alias Entries table<string, table<string, any>> by namespace, then name

---@class DeploymentIndex
---@field watch Watch for the controller that reads it
---@field private key string of its memo
---@field private fields string[]
---@field private describe fun(deployment: Object, rt: Runtime): any
local Index = {}
Index.__index = Index

---Until the first `read`, no change wakes the controller.
---@param key string
---@param fields string[] those that `describe` reads, besides metadata
---@param describe fun(deployment: Object, rt: Runtime): any makes an entry
---@return DeploymentIndex
function Index.new(key, fields, describe)
  local self = setmetatable({ key = key, fields = fields, describe = describe }, Index)
  self.watch = tables.merge(KIND, {
    wake_while = { on = false },
    wake = function(rt, deployment)
      self:invalidate(rt, deployment.metadata)
      return { singleton }
    end,
  })
  return self
end

---The next `read` gets this Deployment again.
---@param rt Runtime
---@param key ObjectKey
function Index:invalidate(rt, key)
  local memo = rt.memo.get(self.key)
  if memo then
    memo.changed[key.namespace .. "/" .. key.name] = { namespace = key.namespace, name = key.name }
  end
end

---@private
---@param rt Runtime
---@param read_page fun(query: Query, token?: string): Object[]?, Failure?, string?
---@return Entries
function Index:list(rt, read_page)
  local entries, token = {}, nil
  repeat
    local deployments, failure
    deployments, failure, token = read_page(tables.merge(KIND, { keep = self.fields }), token)
    for _, deployment in ipairs(step.need(deployments, failure)) do
      tables.ensure(entries, deployment.metadata.namespace)[deployment.metadata.name] = self.describe(deployment, rt)
    end
  until not token
  return entries
end

---@param rt Runtime
---@param live? boolean ask the server. That answer is not kept, because only changes to the cache are told.
---@return Entries
function Index:read(rt, live)
  local old, new = rt.memo.get(self.key) or {}, { changed = {} } -- after a failure below, the next read lists
  rt.memo.set(self.key, new, LIFETIME)
  self.watch.wake_while.on = true
  if live then
    return self:list(rt, rt.kube.page)
  end
  local entries = old.entries or self:list(rt, function(query)
    return rt.kube.cached_list(query)
  end)
  for _, key in pairs(old.entries and old.changed or {}) do
    local deployment, by_name = step.optional(rt.kube.cached(tables.merge(KIND, key))), entries[key.namespace] or {}
    by_name[key.name] = deployment and self.describe(deployment, rt)
    entries[key.namespace] = next(by_name) and by_name or nil
  end
  new.entries = entries
  return entries
end

---@param rt Runtime
function Index:close(rt)
  rt.memo.set(self.key, nil, 0)
  self.watch.wake_while.on = false
end

return Index
