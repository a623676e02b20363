-- Which resources wait for what, so that a change wakes them and no others. A new policy reconciles everything, which
-- fills this again.
local tables = require("lib.tables")

local interest = {}

---By the kind of those who listen, then by topic.
---@type table<string, table<string, table<string, ObjectKey>>>
local listeners = {}

---@type table<string, table<string, true>>
local topics_of = {}

---@param kind string
---@param key ObjectKey
---@return string
local function id_of(kind, key)
  return ("%s/%s/%s"):format(kind, key.namespace, key.name)
end

---Call it before looking, or what arrives in between is missed.
---@param resource Object
---@param aspect "name"|"endpoint"|"namespace" of the resources that it wants to hear of; the name is that in AWX
---@param value string
function interest.listen(resource, aspect, value)
  local key, topic = { namespace = resource.metadata.namespace, name = resource.metadata.name }, aspect .. " " .. value
  local id = id_of(resource.kind, key)
  tables.ensure(listeners, resource.kind, topic)[id] = key
  tables.ensure(topics_of, id)[topic] = true
end

---@param kind string
---@param key ObjectKey
function interest.forget(kind, key)
  local id = id_of(kind, key)
  for topic in pairs(topics_of[id] or {}) do
    local keys = listeners[kind][topic]
    keys[id] = nil
    listeners[kind][topic] = next(keys) and keys or nil
  end
  topics_of[id] = nil
end

---@param kind string
---@param changed Object
---@return ObjectKey[]
function interest.concerned(kind, changed)
  local keys = {}
  for aspect, value in pairs({
    name = tables.dig(changed, "status", "name"),
    endpoint = tables.dig(changed, "status", "endpoint"),
    namespace = changed.metadata.namespace,
  }) do
    for _, key in pairs(tables.dig(listeners, kind, ("%s %s"):format(aspect, value)) or {}) do
      table.insert(keys, key)
    end
  end
  return keys
end

return interest
