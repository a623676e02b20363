-- Sums over all Deployments, for a singleton controller. They are kept in a memo and updated at the cost of those that
-- change: going through ten thousand for each change would take the whole thread.
local KIND = require("lib.deployment_kind")
local singleton = require("lib.singleton")
local step = require("lib.step")
local tables = require("lib.tables")

local LIFETIME = 3600 -- seconds without a read, after which the next one lists

---Brings the sums up to one Deployment, which is nil once it has gone. They begin as an empty table.
---@alias Tally fun(rt: Runtime, sums: table, key: ObjectKey, deployment: Object?)

---@class DeploymentIndex
---@field watch Watch for the controller that reads it
---@field private key string of its memo
---@field private fields string[]
---@field private tally Tally
local Index = {}
Index.__index = Index

---Until the first `read`, no change wakes the controller.
---@param key string
---@param fields string[] those that `tally` reads, besides metadata
---@param tally Tally
---@return DeploymentIndex
function Index.new(key, fields, tally)
  local self = setmetatable({ key = key, fields = fields, tally = tally }, Index)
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

---Visits the cached Deployments one at a time, since ten thousand at once would take 20 MiB.
---@param rt Runtime
---@param fields string[] those that `visit` reads, besides metadata
---@param visit fun(deployment: Object)
function Index.each(rt, fields, visit)
  for _, listed in ipairs(step.need(rt.kube.cached_list(tables.merge(KIND, { keep = fields, names_only = true })))) do
    -- While the cache is down the list is the server's, and has the objects themselves.
    local deployment = listed.kind and listed or step.optional(rt.kube.cached(tables.merge(KIND, listed.metadata)))
    if deployment then
      visit(deployment)
    end
    rt.yield()
  end
end

---@param rt Runtime
---@param fields string[]
---@param visit fun(deployment: Object)
local function each_live(rt, fields, visit)
  local token
  repeat
    local deployments, failure
    deployments, failure, token = rt.kube.page(tables.merge(KIND, { keep = fields }), token)
    for _, deployment in ipairs(step.need(deployments, failure)) do
      visit(deployment)
    end
  until not token
end

---@private
---@param rt Runtime
---@param each fun(rt: Runtime, fields: string[], visit: fun(deployment: Object))
---@return table sums
function Index:list(rt, each)
  local sums = {}
  each(rt, self.fields, function(deployment)
    self.tally(rt, sums, deployment.metadata, deployment)
  end)
  return sums
end

---@param rt Runtime
---@param live? boolean ask the server. That answer is not kept, because only changes to the cache are told.
---@return table sums
function Index:read(rt, live)
  local old, new = rt.memo.get(self.key) or {}, { changed = {} } -- after a failure below, the next read lists
  rt.memo.set(self.key, new, LIFETIME)
  self.watch.wake_while.on = true
  if live then
    return self:list(rt, each_live)
  end
  local sums = old.sums or self:list(rt, Index.each)
  for _, key in pairs(old.sums and old.changed or {}) do
    self.tally(rt, sums, key, step.optional(rt.kube.cached(tables.merge(KIND, key))))
  end
  new.sums = sums
  return sums
end

---@param rt Runtime
function Index:close(rt)
  rt.memo.set(self.key, nil, 0)
  self.watch.wake_while.on = false
end

return Index
