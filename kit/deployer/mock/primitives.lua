-- The mock rt. What needs no network or cluster is the runtime's own code, on the world's clock.
local native = require("deployer.native")
local tables = require("deployer.scripts.lib.tables")
local waiting = require("deployer.mock.waiting")

local real = native.rt

local primitives = {}

local INSTANT = 1e-6

---@param clock number the runtime's, as it was before a call
---@param succeeded boolean
---@param ... any
---@return any ...
local function restore(clock, succeeded, ...)
  native.set_clock(clock)
  if not succeeded then
    error(..., 0)
  end
  return ...
end

---@param time number
---@param call function
---@param ... any
---@return any ...
local function at(time, call, ...)
  return restore(native.set_clock(time), pcall(call, ...))
end

---The runtime keeps one set of keys for all worlds, so each world, and each restart of one, has a prefix.
---@param world World
---@param key string
---@return string
local function own_key(world, key)
  world.memory.prefix = world.memory.prefix or native.serial() .. " "
  return world.memory.prefix .. key
end

---@param world World
---@param primitive function one that takes a key first
---@return function
local function keyed(world, primitive)
  return function(key, ...)
    return at(world.now, primitive, own_key(world, key), ...)
  end
end

---The cache tells by the clock whether a fetch came after a question, so each call is an instant after the last.
---@param world World
---@return function
local function cached(world)
  return function(key, fetch, options)
    waiting.check(world)
    local time = math.max(world.now, world.memory.cached_at or 0) + INSTANT
    world.memory.cached_at, world.asked_at = time, world.in_policy and world.asked_at or time
    return at(time, native.await, world.asked_at, real.secret.cached, own_key(world, key), function()
      local succeeded, value, outcome = world.rt.guard(fetch)
      if not succeeded then
        error(value, 0)
      end
      return value, type(outcome) == "number" and outcome - (time - world.now) or outcome
    end, options)
  end
end

---@param world World
---@return function
local function guard(world)
  ---@param succeeded boolean
  ---@param ... any
  ---@return any ...
  local function note(succeeded, ...)
    if not succeeded then
      world.runner:note_error(...)
    end
    return succeeded, ...
  end
  return function(...)
    return note(real.guard(...))
  end
end

---@param world World
---@return Memo
local function memo(world)
  return {
    get = function(key)
      real.memo.get(key) -- for its checks
      local entry = world.memos[key]
      return (entry and world.now < entry.expires_at and entry or {}).value
    end,
    set = function(key, value, seconds)
      real.memo.set(key, value, seconds and seconds * 0) -- for its checks
      world.memos[key] = value ~= nil and { value = value, expires_at = world.now + seconds } or nil
    end,
  }
end

---@param world World
---@return Log
local function log(world)
  local functions = {}
  for level in pairs(real.log) do
    functions[level] = function(message, fields)
      local line = { level = level, message = real.secret.scrub(tostring(message)), fields = {} }
      for name, value in pairs(fields or {}) do
        line.fields[name] = real.secret.scrub(tostring(value))
      end
      table.insert(world.logs, line)
    end
  end
  return functions
end

---A histogram shows as its `_sum` and its `_count`.
---@param world World
---@return Metrics
local function metrics(world)
  local functions = {}
  for verb, record in pairs(real.metrics) do
    functions[verb] = function(metric, value, labels)
      record(metric, value, labels) -- for its checks
      local pairs_text = {}
      for name, label in pairs(labels or {}) do
        pairs_text[#pairs_text + 1] = ('%s="%s"'):format(name, label)
      end
      table.sort(pairs_text)
      local suffix = pairs_text[1] and "{" .. table.concat(pairs_text, ",") .. "}" or ""
      for ending, amount in pairs(verb == "observe" and { _sum = value, _count = 1 } or { [""] = value }) do
        local key = metric.name .. ending .. suffix
        world.metrics[key] = amount + (verb ~= "set" and world.metrics[key] or 0)
      end
    end
  end
  return functions
end

---@param world World
---@return Runtime
function primitives.new(world)
  local nonces = 0
  return tables.merge(real, {
    backoff = {
      delay = function(failures)
        return at(world.now, real.backoff.delay, failures)
      end,
      retry = keyed(world, real.backoff.retry),
    },
    git = require("deployer.mock.git").new(world),
    guard = guard(world),
    hash = tables.merge(real.hash, {
      nonce = function()
        nonces = nonces + 1
        return real.hash.sha256("nonce " .. nonces)
      end,
    }),
    http = require("deployer.mock.http").new(world),
    kube = require("deployer.mock.kube").new(world, {}),
    log = log(world),
    memo = memo(world),
    metrics = metrics(world),
    parallel = function(list, call)
      waiting.check(world)
      for index, item in ipairs(list) do
        if call(item, index) == false then
          break
        end
      end
    end,
    secret = tables.merge(real.secret, {
      cached = cached(world),
      keep = keyed(world, real.secret.keep),
      kept = keyed(world, real.secret.kept),
    }),
    time = tables.merge(real.time, {
      now = function()
        return world.now
      end,
    }),
    yield = native.waited,
  })
end

return primitives
