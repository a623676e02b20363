-- The mock rt. What needs no clock, network or cluster is the runtime's own code.
local real = require("deployer.native").rt
local tables = require("deployer.scripts.lib.tables")
local waiting = require("deployer.mock.waiting")

local primitives = {}

local ABANDONED_AFTER = 120

---Only plain fields last between calls.
---@param failure table
---@return Failure
local function kept(failure)
  local copy = tables.merge(failure)
  for key, value in pairs(copy) do
    copy[key] = nil
    if type(value) == "string" or type(value) == "number" or type(value) == "boolean" then
      copy[key] = value
    end
  end
  return copy
end

---@param world World
---@param fetch function
---@return table
local function run_fetch(world, fetch)
  local entry, outer = { fetched = world:tick() }, world.asked_at
  world.asked_at = entry.fetched
  local succeeded, value, outcome = pcall(fetch)
  world.asked_at = outer
  if succeeded and not value and type(outcome) == "table" then
    return tables.merge(entry, { failure = kept(outcome) })
  elseif not succeeded or type(value) ~= "table" or type(outcome) ~= "number" then
    local message = succeeded and "a fetch must return a table and its lifetime in seconds, or nil and a failure"
      or value
    return tables.merge(entry, { failure = { kind = "PolicyError", retryable = true, message = tostring(message) } })
  end
  for name, field in pairs(value) do
    if type(name) == "string" and real.secret.is(field) then
      real.secret.wrap(field)
    elseif type(name) ~= "string" or type(field) ~= "string" then
      local message = "a cached value's fields must be strings or secrets, by name"
      return tables.merge(entry, { failure = { kind = "PolicyError", retryable = true, message = message } })
    end
  end
  return tables.merge(entry, { value = tables.merge(value), expires_at = world.now + outcome })
end

---@param world World
---@return function
local function cached(world)
  return function(key, fetch, options)
    waiting.check(world)
    local entry, asked_at = world.memory["secret " .. key], world.asked_at or world:tick()
    local fresh = options and options.fresh
    local is_current = entry and entry.value and world.now < entry.expires_at and not fresh
    local is_answer = entry and entry.fetched >= asked_at and (entry.renewed or entry.failure or not fresh)
    if not (is_current or is_answer) then
      entry = run_fetch(world, fetch)
      entry.renewed = fresh
      world.memory["secret " .. key] = entry
    end
    if entry.failure then
      return nil, tables.merge(entry.failure)
    end
    return tables.merge(entry.value), nil, math.max(entry.expires_at - world.now, 0)
  end
end

---@param world World
---@return Secrets
local function secret(world)
  return tables.merge(real.secret, {
    cached = cached(world),
    keep = function(key, text, seconds)
      world.memory["kept " .. key] = { text = text, expires_at = world.now + seconds }
      return true
    end,
    kept = function(key)
      local entry = world.memory["kept " .. key]
      return entry and world.now < entry.expires_at and entry.text or nil
    end,
  })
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

---The middle of the real range, so that specs repeat.
---@param failures integer
---@return number
local function delay(failures)
  real.backoff.delay(failures)
  return math.min(0.5 * 1.5 ^ (failures - 1), 60)
end

---@param world World
---@return function
local function retry(world)
  return function(name, call, options)
    local key, limits = "backoff " .. name, tables.merge({ limit = 360, elapsed = 0 }, options)
    local streak = world.memory[key]
    if streak and world.now < streak.due_at then
      return nil, tables.merge(streak.failure, { after = streak.due_at - world.now })
    end
    local results = table.pack(call())
    local failure = not results[1] and type(results[2]) == "table" and results[2]
    if not (failure and failure.retryable) then
      world.memory[key] = nil
    end
    if not (failure and failure.retryable) or failure.kind == "InProgress" then
      return table.unpack(results, 1, results.n)
    end
    streak = streak and world.now <= streak.due_at + ABANDONED_AFTER and streak
      or { failures = 0, began_at = world.now }
    local left = limits.limit - math.max(limits.elapsed, world.now - streak.began_at)
    streak.failures = streak.failures + 1
    streak.due_at = world.now + math.min(math.max(failure.after or 0, delay(streak.failures)), left)
    streak.failure = tables.merge(kept(failure), { exhausted = left <= 1e-6 })
    world.memory[key] = not streak.failure.exhausted and streak or nil
    return nil, tables.merge(streak.failure, { after = math.max(streak.due_at - world.now, 0) })
  end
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
  return tables.merge(real, {
    backoff = { delay = delay, retry = retry(world) },
    git = require("deployer.mock.git").new(world),
    http = require("deployer.mock.http").new(world),
    kube = require("deployer.mock.kube").new(world, {}),
    log = log(world),
    memo = memo(world),
    metrics = metrics(world),
    secret = secret(world),
    time = tables.merge(real.time, {
      now = function()
        return world.now
      end,
    }),
  })
end

return primitives
