---What a scenario writes and says, line by line. A process of its own calls `print`, since that changes the globals.
local native = require("deployer.native")

local json = native.rt.json

local transcript = {}

---A `pairs` that goes by the order of the keys, rising or falling.
local function ordered_pairs(falling)
  return function(map)
    local keys, position = {}, 0
    for key in next, map do
      keys[#keys + 1] = key
    end
    table.sort(keys, function(a, b)
      if math.type(a) and math.type(b) then
        return a < b
      end
      return (falling and tostring(b) or tostring(a)) < (falling and tostring(a) or tostring(b))
    end)
    return function()
      repeat
        position = position + 1
      until keys[position] == nil or map[keys[position]] ~= nil
      return keys[position], map[keys[position]]
    end
  end
end

local function declarations_by_name(world, declared, by_name)
  for _, declaration in ipairs(declared) do
    by_name[declaration.name] = declaration
    if declaration.members and (world.cluster:list(declaration.watch) or {})[1] then
      declarations_by_name(world, world:call(declaration.members), by_name)
    end
  end
  return by_name
end

---Loads the modules anew, which drops the memos too. Unlike a restart, it leaves the queue as it is.
local function forget(world)
  local by_name = declarations_by_name(world, world:load_modules(world.site), {})
  for _, controller in ipairs(world.runner.controllers) do
    local declaration = by_name[controller.name] or controller.declaration
    controller.declaration = declaration
    for position, new in ipairs({ declaration.watch, table.unpack(declaration.watches or {}) }) do
      local watch = controller.watches[position]
      if new.wake_while then
        new.wake_while.on = watch.wake_while.on -- it is the runtime's, like the queue
      end
      watch.wake, watch.wake_while, watch.index = new.wake, new.wake_while, new.index
    end
  end
end

---What is left of a value when it does not matter how many reconciles it took, or when they ran.
local function timeless(value)
  return (
    json
      .encode(value)
      :gsub('"resourceVersion":"%d+"', "")
      :gsub('"generation":%d+', "")
      :gsub("%d+%-%d+%-%d+T[%d:]+Z", "TIME")
  )
end

---Prints every write and log line in order, and then the outcome: each object as it was last, the Events, and what was
---sent to other hosts.
---@param name string of a scenario
---@param manner "rising"|"falling"|"forgetful"
function transcript.print(name, manner)
  local plain = require("spec.support.json") -- the stand-ins' own, which writes keys in any order
  local encode = plain.encode
  function plain.encode(value)
    return json.encode(json.decode(encode(value)))
  end
  local sandbox = native.sandbox
  function native.sandbox(...) -- it takes its `pairs` from the globals. The stand-ins' always rises.
    _G.pairs = ordered_pairs(manner == "falling")
    local sandboxed_require, site_modules = sandbox(...)
    _G.pairs = ordered_pairs(false)
    return sandboxed_require, site_modules
  end
  math.randomseed(#manner)
  local world
  local last = {}
  require("spec.support.scenarios")[name](function(observed)
    world = observed
    local deliver, reconcile = world.cluster.on_change, world.runner.reconcile
    function world.cluster.on_change(old, new)
      print(new and "store" or "remove", json.encode(new or old))
      last[world.cluster:key(new or old)] = { exists = new ~= nil, object = new or old }
      deliver(old, new)
    end
    function world.runner.reconcile(...)
      if manner == "forgetful" then
        forget(world)
      end
      reconcile(...)
    end
  end)
  for _, line in ipairs(world.logs) do
    print("log", json.encode(line))
  end
  for _, state in pairs(last) do
    print("outcome", timeless(state))
  end
  local was_recorded = {} -- a repeated Event only raises the count of the first
  for _, entry in ipairs(world.recorded) do
    local event = timeless(entry)
    local is_recovery = entry.event.reason == "BootstrapReady" -- only a memo of the failure can prompt it
    print((was_recorded[event] or is_recovery) and "event" or "outcome", event)
    was_recorded[event] = true
  end
  for _, request in ipairs(world.requests) do
    local is_write = request.method ~= "GET" and request.method ~= "OPTIONS"
    print(is_write and "outcome" or "read", request.method, request.url, request.body)
  end
end

return transcript
