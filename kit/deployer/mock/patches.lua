-- Patches as the API server applies them. Each returns a new value.
local native = require("deployer.native")

local json = native.rt.json

local patches = {}

---What is left of a value after it has crossed the wire. It raises on what JSON cannot hold.
---@type fun(value: any): any
patches.copy = native.copy

---@param value any
---@return boolean
local function is_map(value)
  return type(value) == "table" and not json.is_array(value)
end

---@param target any
---@param patch any
---@param by_name? boolean
---@return any
local function merge(target, patch, by_name)
  if by_name and json.is_array(target) and json.is_array(patch) and is_map(patch[1]) and patch[1].name then
    for _, item in ipairs(patch) do
      local position = #target + 1
      for index, old in ipairs(target) do
        position = old.name == item.name and index or position
      end
      target[position] = merge(target[position], item, by_name)
    end
    return target
  elseif not is_map(patch) then
    return patch
  end
  target = is_map(target) and target or {}
  for key, value in pairs(patch) do
    if value == json.null then
      target[key] = nil
    else
      target[key] = merge(target[key], value, by_name)
    end
  end
  return target
end

---@param target table
---@param patch table
---@param strategic? boolean lists of named items are merged, not replaced
---@return table
function patches.merge(target, patch, strategic)
  return merge(patches.copy(target), patches.copy(patch), strategic)
end

---A merge patch that removes what `before` has and `after` lacks.
---@param before table
---@param after table
---@return table
function patches.removals(before, after)
  local patch = {}
  for key, value in pairs(before) do
    if is_map(value) and next(value) and (after[key] == nil or is_map(after[key])) then
      patch[key] = patches.removals(value, after[key] or {})
    elseif after[key] == nil then
      patch[key] = json.null
    end
  end
  return patch
end

---Takes out of `held` the fields to which `wanted` gives another value.
---@param held table
---@param wanted table
---@return boolean any
function patches.cede(held, wanted)
  local any = false
  for key, value in pairs(wanted) do
    if is_map(value) and is_map(held[key]) then
      any = patches.cede(held[key], value) or any
    elseif held[key] ~= nil and json.encode(held[key]) ~= json.encode(value) then
      held[key], any = nil, true
    end
  end
  return any
end

---@param root table
---@param pointer string
---@return any parent
---@return any key
local function locate(root, pointer)
  ---@type any, any
  local parent, key = { root }, 1
  for step in pointer:gmatch("/([^/]*)") do
    parent = type(parent) == "table" and parent[key] or nil
    if json.is_array(parent) then
      key = step == "-" and #parent + 1 or (tonumber(step) or -1) + 1
    else
      key = step:gsub("~1", "/"):gsub("~0", "~")
    end
  end
  return parent, key
end

---A JSON patch with the operations add, remove, replace and test.
---@param target table
---@param operations table[]
---@return table? result nil if one of them fails
function patches.operations(target, operations)
  target = patches.copy(target)
  for _, step in ipairs(patches.copy(operations)) do
    local parent, key = locate(target, step.path)
    if type(parent) ~= "table" or (step.op ~= "add" and parent[key] == nil) then
      return nil
    elseif step.op == "test" then
      if json.encode(parent[key]) ~= json.encode(step.value) then
        return nil
      end
    elseif json.is_array(parent) and step.op == "add" then
      table.insert(parent, key, step.value)
    elseif json.is_array(parent) and step.op == "remove" then
      table.remove(parent, key)
    else
      assert(step.op == "add" or step.op == "remove" or step.op == "replace", "the mock has no such operation")
      parent[key] = step.value
    end
  end
  return target
end

return patches
