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

---@private
---@param rt Runtime
---@param read_page fun(query: Query, token?: string): Object[]?, Failure?, string?
---@return table sums
function Index:list(rt, read_page)
  local sums, token = {}, nil
  repeat
    local deployments, failure
    deployments, failure, token = read_page(tables.merge(KIND, { keep = self.fields }), token)
    for _, deployment in ipairs(step.need(deployments, failure)) do
      self.tally(rt, sums, deployment.metadata, deployment)
      rt.yield()
    end
  until not token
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
    return self:list(rt, rt.kube.page)
  end
  local sums = old.sums or self:list(rt, function(query)
    return rt.kube.cached_list(query)
  end)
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
