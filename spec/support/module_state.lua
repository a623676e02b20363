---Finds state that the policy's modules keep: any table or upvalue that they reach, and that changes.
local shell = require("spec.support.shell")

local module_state = {}

local function bundled_modules()
  local names = {}
  for path in shell.run({ "find", "scripts", "-name", "*.lua", "-not", "-path", "scripts/types/*" }):gmatch("[^\n]+") do
    names[#names + 1] = path:match("^scripts/(.*)%.lua$"):gsub("/init$", ""):gsub("/", ".")
  end
  table.sort(names)
  return names
end

---A table's fields, or a Lua function's upvalues by name.
local function members(node)
  local found = {}
  if type(node) == "table" then
    for key, value in next, node do
      found[key] = value
    end
    return found
  end
  for position = 1, debug.getinfo(node, "S").what == "C" and 0 or debug.getinfo(node, "u").nups do
    local name, value = debug.getupvalue(node, position)
    if name ~= "_ENV" then
      found[name] = value
    end
  end
  return found
end

local function place_of(node, name, parent_place)
  local source = type(node) == "function" and debug.getinfo(node, "S")
  return source and ("%s:%d"):format(source.short_src, source.linedefined) or ("%s %s"):format(parent_place, name)
end

---Records all that the modules reach now.
---@return fun(): string[] changes the places of what has changed since
function module_state.watch(world)
  local records, seen = {}, {}
  local function visit(node, name, parent_place)
    if (type(node) == "table" or type(node) == "function") and not seen[node] then
      seen[node] = true
      table.insert(records, { node = node, name = name, place = place_of(node, name, parent_place) })
    end
  end
  for _, name in ipairs(bundled_modules()) do
    visit(world.require(name), name, "module")
  end
  local switches = {} -- the runtime reads a Watch's `wake_while`, so changing it is how policy talks to the runtime
  for _, record in ipairs(records) do
    record.members = members(record.node)
    switches[record.members.wake_while or switches] = true
    for name, member in next, record.members do
      visit(member, name, record.place)
    end
    visit(debug.getmetatable(record.node), "metatable", record.place)
  end

  return function()
    local changes = {}
    for _, record in ipairs(records) do
      local now = type(record.node) == "table" and record.node or members(record.node)
      local changed = rawget(now, "__mode") and "(a weak table)"
      for name, value in next, record.members do
        changed = changed or (not rawequal(rawget(now, name), value) and name)
      end
      for name in next, now do
        changed = changed or (record.members[name] == nil and name)
      end
      changes[#changes + 1] = changed and not switches[record.node] and ("%s %s"):format(record.place, changed) or nil
    end
    return changes
  end
end

return module_state
