-- The difference between two objects, as lines that each name a field. A value of a Secret is compared, and not shown.
local requests = require("commands.rehearsal.requests")
local tables = require("lib.tables")

local changes = {}

-- The server sets these, or they differ between any two attempts.
local IGNORED = tables.set([[
  status metadata.uid metadata.resourceVersion metadata.generation metadata.creationTimestamp metadata.managedFields
  metadata.annotations.techzone.ibm.com/revision metadata.annotations.techzone.ibm.com/stamp
  metadata.annotations.techzone.ibm.com/commit metadata.annotations.techzone.ibm.com/parts
  metadata.annotations.kubectl.kubernetes.io/last-applied-configuration
]])

---@param list any[]
---@return table<string, any>? by_name if each item has a name of its own
local function by_name(list)
  local items = {}
  for _, item in ipairs(list) do
    local name = tables.dig(item, "name")
    if type(name) ~= "string" or items[name] then
      return nil
    end
    items[name] = item
  end
  return items
end

---@param rt Runtime
---@param value any
---@return table? map if it is a text that holds one as JSON, as a playbook's variables do
local function as_map(rt, value)
  return type(value) == "string" and value:find("^{") and rt.json.decode(value) or nil
end

---@param text string
---@return string[]
local function lines_of(text)
  local lines = {}
  for line in (text .. "\n"):gmatch("([^\n]*)\n") do
    lines[#lines + 1] = line
  end
  return lines
end

---The lines that one text has and the other lacks. If there are none, only their order differs.
---@param lines string[] gets them
---@param old string
---@param new string
local function compare_lines(lines, old, new)
  local count, first = {}, #lines
  for _, line in ipairs(lines_of(new)) do
    count[line] = (count[line] or 0) + 1
  end
  for _, line in ipairs(lines_of(old)) do
    count[line] = (count[line] or 0) - 1
    lines[#lines + 1] = count[line] < 0 and "  - " .. line or nil
  end
  for _, line in ipairs(lines_of(new)) do
    lines[#lines + 1] = count[line] > 0 and "  + " .. line or nil
    count[line] = count[line] - 1
  end
  lines[#lines + 1] = #lines == first and "  (the same lines in another order)" or nil
end

---@param rt Runtime
---@param old Object
---@param new Object
---@return string[] lines none if they are the same
function changes.between(rt, old, new)
  local lines = {}
  ---@param value any
  ---@param path string
  ---@return string
  local function show(value, path)
    local is_hidden = new.kind == "Secret" and (path:find("^data") or path:find("^stringData"))
    return is_hidden and "<redacted>" or rt.json.encode(requests.redacted(rt, value))
  end
  ---@param a any
  ---@param b any
  ---@param path string
  local function compare(a, b, path)
    local is_secret = rt.secret.is(a) or rt.secret.is(b)
    if IGNORED[path] or tables.equal(a, b) then
      return
    elseif
      tables.is_map(rt, a or {})
      and tables.is_map(rt, b or {})
      and a ~= false
      and b ~= false
      and (next(a or {}) or next(b or {}))
    then
      for _, key in ipairs(tables.sorted_keys(tables.merge(a, b))) do
        compare((a or {})[key], (b or {})[key], path == "" and key or path .. "." .. key)
      end
    elseif a == nil or b == nil then
      table.insert(
        lines,
        ("%s %s: %s"):format(a == nil and "+" or "-", path, show(a == nil and b or a ~= nil and a, path))
      )
    elseif rt.json.is_array(a) and rt.json.is_array(b) and by_name(a) and by_name(b) then
      local first, old_items, new_items = #lines, assert(by_name(a)), assert(by_name(b))
      for _, name in ipairs(tables.sorted_keys(tables.merge(old_items, new_items))) do
        compare(old_items[name], new_items[name], ("%s[%s]"):format(path, name))
      end
      lines[#lines + 1] = #lines == first and ("~ %s: the same items in another order"):format(path) or nil
    elseif rt.json.is_array(a) and rt.json.is_array(b) and #a == #b then
      for index = 1, #a do
        compare(a[index], b[index], ("%s[%d]"):format(path, index - 1))
      end
    elseif
      new.kind ~= "Secret"
      and as_map(rt, a)
      and as_map(rt, b)
      and not tables.equal(as_map(rt, a), as_map(rt, b))
    then
      compare(as_map(rt, a), as_map(rt, b), path)
    elseif type(a) == "string" and type(b) == "string" and (a .. b):find("\n") and show(a, path) ~= "<redacted>" then
      table.insert(lines, ("~ %s:"):format(path))
      compare_lines(lines, a, b)
    elseif not (is_secret and type(a) ~= "table" and type(b) ~= "table" and rt.hash.sha256(a) == rt.hash.sha256(b)) then
      table.insert(lines, ("~ %s: %s -> %s"):format(path, show(a, path), show(b, path)))
    end
  end
  compare(old, new, "")
  return lines
end

---@class ObjectDifference
---@field object Object the new one, if there is one
---@field change "+"|"-"|"~"
---@field lines string[]

---Pairs the objects of two lists by kind and name.
---@param rt Runtime
---@param old Object[]
---@param new Object[]
---@return ObjectDifference[]
function changes.among(rt, old, new)
  local left, found = {}, {}
  for _, object in ipairs(old) do
    table.insert(tables.ensure(left, requests.identity(object)), object)
  end
  for _, object in ipairs(new) do
    local before = table.remove(left[requests.identity(object)] or {}, 1)
    local lines = before and changes.between(rt, before, object) or {}
    found[#found + 1] = (lines[1] or not before) and { object = object, change = before and "~" or "+", lines = lines }
      or nil
  end
  for _, identity in ipairs(tables.sorted_keys(left)) do
    for _, object in ipairs(left[identity]) do
      table.insert(found, { object = object, change = "-", lines = {} })
    end
  end
  return found
end

return changes
