-- Watches bring every change, so the resync of an unfinished Deployment is only a safety net. The more of them there
-- are, the longer each waits, and together they keep to one rate.
local tables = require("lib.tables")

local resync = {}

local SHORTEST = 30 -- seconds
local RATE = 2 -- in a second, for each pool
local BATCH = 5 -- seconds; resyncs are rounded to this, so that the process wakes less often
local MEMO, REMEMBERED = "resyncs", 24 * 3600

---Counts a Deployment in one pool, or with no name in none.
---@param rt Runtime
---@param key ObjectKey
---@param name? string
---@return integer size of that pool
local function count_in(rt, key, name)
  local memo = rt.memo.get(MEMO) or { pools = {}, sizes = {} }
  rt.memo.set(MEMO, memo, REMEMBERED)
  local pools = tables.ensure(memo.pools, key.namespace)
  local old, sizes = pools[key.name], memo.sizes
  pools[key.name] = name
  memo.pools[key.namespace] = next(pools) and pools or nil
  if old then
    sizes[old] = sizes[old] - 1
  end
  if name then
    sizes[name] = (sizes[name] or 0) + 1
  end
  return sizes[name] or 0
end

---@param rt Runtime
---@param key ObjectKey
---@param pool? string for those with something to look out for, which the many others then do not delay
---@return number seconds until its next resync
function resync.join(rt, key, pool)
  return math.max(count_in(rt, key, pool or "") / RATE, SHORTEST) - rt.time.now() % BATCH
end

---@param rt Runtime
---@param key ObjectKey of a Deployment that has finished or gone
function resync.leave(rt, key)
  count_in(rt, key, nil)
end

return resync
