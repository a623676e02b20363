-- Watches bring every change, so the resync of an unfinished Deployment is only a safety net. All of them together keep
-- to one rate, of which each namespace has an equal share. So the more a namespace has, the longer each of them waits.
local tables = require("lib.tables")

local resync = {}

local SHORTEST = 30 -- seconds
local RATE = 2 -- in a second, for each pool
local BATCH = 5 -- seconds; resyncs are rounded to this, so that the process wakes less often
local MEMO, REMEMBERED = "resyncs", 24 * 3600

---@class ResyncPool
---@field sizes table<string, integer> by namespace
---@field namespaces integer

---@param pool ResyncPool
---@param namespace string
---@param change integer
local function count(pool, namespace, change)
  local before = pool.sizes[namespace] or 0
  local after = before + change
  pool.sizes[namespace] = after > 0 and after or nil
  pool.namespaces = pool.namespaces + math.min(after, 1) - math.min(before, 1)
end

---Puts a Deployment into one pool, or with no name into none.
---@param rt Runtime
---@param key ObjectKey
---@param name? string
---@return ResyncPool?
local function move(rt, key, name)
  local memo, namespace = rt.memo.get(MEMO) or { pools = {}, members = {} }, assert(key.namespace)
  rt.memo.set(MEMO, memo, REMEMBERED)
  local members, pool = tables.ensure(memo.members, namespace), nil
  if members[key.name] then
    count(members[key.name], namespace, -1)
  end
  if name then
    pool = memo.pools[name] or { sizes = {}, namespaces = 0 }
    memo.pools[name] = pool
    count(pool, namespace, 1)
  end
  members[key.name] = pool
  memo.members[namespace] = next(members) and members or nil
  return pool
end

---@param rt Runtime
---@param key ObjectKey
---@param name? string of a pool for those with something to look out for, which the many others then do not delay
---@return number seconds until its next resync
function resync.join(rt, key, name)
  local pool = assert(move(rt, key, name or ""))
  return math.max(pool.sizes[key.namespace] * pool.namespaces / RATE, SHORTEST) - rt.time.now() % BATCH
end

---@param rt Runtime
---@param key ObjectKey of a Deployment that has finished or gone
function resync.leave(rt, key)
  move(rt, key, nil)
end

return resync
