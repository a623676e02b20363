-- Which placeholders had a value in what is installed, so that an upgrade which has lost one fails and does not apply
-- `${name}` as text. A revision lists their names. For a stored one that has no list, its objects are compared with the
-- new ones.
local history = require("engines.manifests.history")
local inventory = require("engines.manifests.inventory")
local revisions = require("engines.manifests.revisions")
local step = require("lib.step")
local tables = require("lib.tables")

---@class InstalledValues
---@field filled table<string, true>
---@field private unlisted? Revision the newest that has no list
---@field private by_key table<string, InventoryEntry> its entries
---@field private namespace string
local InstalledValues = {}
InstalledValues.__index = InstalledValues

---@param rt Runtime
---@param attempt Attempt
---@return InstalledValues
function InstalledValues.open(rt, attempt)
  local filled, unlisted, by_key = {}, nil, {}
  history.each_installed(rt, attempt, function(revision)
    filled = tables.merge(filled, revision.filled)
    unlisted = unlisted or (not revision.filled and revision or nil)
  end)
  for _, entry in ipairs(unlisted and unlisted.entries or {}) do
    by_key[inventory.key(entry)] = entry
  end
  local self = { filled = filled, unlisted = unlisted, by_key = by_key, namespace = attempt.namespace }
  return setmetatable(self, InstalledValues)
end

---@alias Lines table<string, table<string, true>> the lines of every value, by its field

---An item of a list is known by its name, since another may have been put before it.
---@param rt Runtime
---@param object Object
---@return Lines
local function lines_of(rt, object)
  local lines, is_secret = {}, inventory.group_kind(object) == "Secret"
  ---@param value any
  ---@param field string
  local function gather(value, field)
    if type(value) == "table" then
      for key, member in pairs(value) do
        gather(member, ("%s.%s"):format(field, type(key) == "string" and key or tables.dig(member, "name") or ""))
      end
      return
    end
    local content = is_secret and field:find("^%.data%.") and rt.hash.unbase64(value) or tostring(value)
    for line in (content .. "\n"):gmatch("([^\n]*)\n") do
      tables.ensure(lines, field)[line] = true
    end
  end
  gather(object, "")
  return lines
end

---Whether the old line is the new one with anything in the place of its placeholders.
---@param old string
---@param new string
---@return boolean
local function could_have_filled(old, new)
  local from, rest = 1, 1
  for start, finish in new:gmatch("()%${[^$}]*}+()") do
    local first, last = old:find(new:sub(rest, start - 1), from, true)
    if not first or (rest == 1 and first ~= 1) then
      return false
    end
    from, rest = last + 1, finish
  end
  local after = new:sub(rest)
  return #old - from + 1 >= #after and old:sub(#old - #after + 1) == after
end

---@param lines Lines
---@param placeholder string
---@return { field: string, line: string }[]
local function lines_with(lines, placeholder)
  local found = {}
  for field, texts in pairs(lines) do
    for line in pairs(texts) do
      found[#found + 1] = line:find(placeholder, 1, true) and { field = field, line = line } or nil
    end
  end
  return found
end

---@param old Lines
---@param new Lines
---@param placeholder string
---@return boolean
local function replaces_a_value(old, new, placeholder)
  if lines_with(old, placeholder)[1] then -- it was unfilled then too
    return false
  end
  for _, use in ipairs(lines_with(new, placeholder)) do
    for old_line in pairs(old[use.field] or {}) do
      if not new[use.field][old_line] and could_have_filled(old_line, use.line) then
        return true
      end
    end
  end
  return false
end

---The first of an object's unfilled placeholders that stands where the revision with no list has a value.
---@param rt Runtime
---@param object Object as it would be stored
---@param unfilled string[] as they are written
---@return string? placeholder
function InstalledValues:find_replaced(rt, object, unfilled)
  local ref = { apiVersion = object.apiVersion, kind = object.kind, name = object.metadata.name }
  local in_namespace = tables.merge(ref, { namespace = object.metadata.namespace or self.namespace })
  local entry = unfilled[1] and (self.by_key[inventory.key(in_namespace)] or self.by_key[inventory.key(ref)])
  if not entry then
    return nil
  end
  local stored = step.optional(step.try(revisions.object, rt, self.unlisted, entry))
  if not stored then -- only the latest revisions keep their objects
    return nil
  end
  local old, new = lines_of(rt, stored), lines_of(rt, object)
  for _, placeholder in ipairs(unfilled) do
    if replaces_a_value(old, new, placeholder) then
      return placeholder
    end
  end
end

return InstalledValues
