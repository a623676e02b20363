-- Label and field selectors, and the fields that a watch keeps.
local selectors = {}

---@param object table
---@param path string
---@return any
local function at(object, path)
  local value = object
  for step in path:gmatch("[^.]+") do
    if type(value) ~= "table" then
      return nil
    end
    value = value[step]
  end
  return value
end

---@param term string
---@param value_of fun(key: string): string?
---@return boolean
local function holds(term, value_of)
  local key, operator, set = term:match("^%s*(%S+)%s+(%a+)%s*(%b())%s*$")
  if key then
    local value = value_of(key)
    local listed = value ~= nil and set:gsub("[%s()]+", ","):find("," .. value .. ",", 1, true) ~= nil
    return listed == (operator == "in")
  end
  local negated, name, comparison, wanted = term:match("^%s*(!?)([^%s!=]+)%s*([!=]*)%s*(%S*)")
  if comparison == "" then
    return (value_of(name) == nil) == (negated == "!")
  end
  return (value_of(name) == wanted) == (comparison ~= "!=")
end

---@param selector string
---@param value_of fun(key: string): string?
---@return boolean
local function selects(selector, value_of)
  local masked = selector:gsub("%b()", function(set)
    return set:gsub(",", " ")
  end)
  for term in masked:gmatch("[^,]+") do
    if not holds(term, value_of) then
      return false
    end
  end
  return true
end

---@param query table a Query or a Watch
---@param object Object
---@return boolean
function selectors.matches(query, object)
  local metadata = object.metadata
  return query.apiVersion == object.apiVersion
    and query.kind == object.kind
    and (not query.namespace or not metadata.namespace or query.namespace == metadata.namespace)
    and (query.name or metadata.name) == metadata.name
    and (not query.labelSelector or selects(query.labelSelector, function(key)
      return (metadata.labels or {})[key]
    end))
    and (
      not query.fieldSelector
      or selects(query.fieldSelector, function(path)
        return tostring(at(object, path) or "")
      end)
    )
end

---@param object Object
---@param keep string[]?
---@return Object
function selectors.trim(object, keep)
  if not keep then
    return object
  end
  local kept = { apiVersion = object.apiVersion, kind = object.kind, metadata = object.metadata }
  for _, path in ipairs(keep) do
    ---@type any, any
    local value, parent = at(object, path), kept
    if value ~= nil then
      for step in path:gmatch("([^.]+)%.") do
        parent[step] = parent[step] or {}
        parent = parent[step]
      end
      parent[path:match("[^.]+$")] = value
    end
  end
  return kept
end

return selectors
