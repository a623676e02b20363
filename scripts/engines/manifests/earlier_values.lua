-- Which placeholders were filled in what is installed. A revision lists their names. For one that does not, its
-- objects are compared with the new ones.
local entries = require("engines.manifests.entries")
local failures = require("lib.failures")
local retention = require("engines.manifests.retention")
local revisions = require("engines.manifests.revisions")
local tables = require("lib.tables")

---@class EarlierValues
---@field filled table<string, true>
---@field private unlisted? Revision the newest that has no list
---@field private by_key table<string, InventoryEntry> its entries
---@field private namespace string
local EarlierValues = {}
EarlierValues.__index = EarlierValues

---@param rt Runtime
---@param attempt Attempt
---@return EarlierValues? earlier
---@return Failure? failure
function EarlierValues.open(rt, attempt)
  local self = setmetatable({ filled = {}, by_key = {}, namespace = attempt.namespace }, EarlierValues)
  local lineage, failure = revisions.lineage(rt, attempt)
  for _, head in ipairs(lineage and lineage.heads or {}) do
    if retention.may_have_objects(attempt, head) then
      local revision, problem = revisions.load(rt, attempt, head.name)
      if not revision then
        return nil, problem
      end
      self.filled = tables.merge(self.filled, revision.filled)
      self.unlisted = self.unlisted or (not revision.filled and revision or nil)
    end
  end
  for _, entry in ipairs(self.unlisted and self.unlisted.entries or {}) do
    self.by_key[entries.key(entry)] = entry
  end
  return lineage and self, failure
end

---@alias Lines table<string, table<string, true>> the lines of every value, by its field

---An item of a list is known by its name, since another may have been put before it.
---@param rt Runtime
---@param object Object
---@return Lines
local function lines_of(rt, object)
  local lines, is_secret = {}, entries.group_kind(object) == "Secret"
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
local function fills(old, new)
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
  for _, place in ipairs(lines_with(new, placeholder)) do
    for old_line in pairs(old[place.field] or {}) do
      if not new[place.field][old_line] and fills(old_line, place.line) then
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
---@return Failure? failure
function EarlierValues:find_replaced(rt, object, unfilled)
  local ref = { apiVersion = object.apiVersion, kind = object.kind, name = object.metadata.name }
  local in_namespace = tables.merge(ref, { namespace = object.metadata.namespace or self.namespace })
  local entry = unfilled[1] and (self.by_key[entries.key(in_namespace)] or self.by_key[entries.key(ref)])
  if not entry then
    return nil
  end
  local stored, failure = revisions.object(rt, assert(self.unlisted), entry)
  if not stored then -- only the latest revisions keep their objects
    return nil, failures.unless_absent(failure)
  end
  local old, new = lines_of(rt, stored), lines_of(rt, object)
  for _, placeholder in ipairs(unfilled) do
    if replaces_a_value(old, new, placeholder) then
      return placeholder
    end
  end
end

return EarlierValues
