-- The finalizer, annotation and label, under the names that the old operator gave them.
local tables = require("lib.tables")

local metadata = {}

local FINALIZER = "finalizer.tower.ansible.com"
local HOST, ORGANIZATION = "tower.ansible.com/host", "tower.ansible.com/organization"

---@param resource Object
---@return boolean
function metadata.is_held(resource)
  return tables.index_of(resource.metadata.finalizers, FINALIZER) ~= nil
end

---@param pass TowerPass
---@param changes table
---@return Failure?
local function patch(pass, changes)
  changes.resourceVersion = pass.resource.metadata.resourceVersion -- the list of finalizers is replaced whole
  return select(2, pass.rt.kube.patch(pass.resource, { metadata = changes })) --[[@as Failure?]]
end

---@param value any
---@return string?
local function as_label(value)
  local fits = type(value) == "string" and #value <= 63 and value:find("^%w[%w._-]*$") and value:find("%w$")
  return fits and value or nil
end

---@param pass TowerPass
---@param needs_finalizer boolean
---@return Failure?
function metadata.claim(pass, needs_finalizer)
  local current, changes, label = pass.resource.metadata, {}, as_label(pass.config.organization)
  if needs_finalizer and not metadata.is_held(pass.resource) then
    changes.finalizers = tables.concat(current.finalizers, { FINALIZER })
  end
  if tables.dig(current, "annotations", HOST) ~= pass.awx.host then
    changes.annotations = { [HOST] = pass.awx.host }
  end
  if pass.config.organization and tables.dig(current, "labels", ORGANIZATION) ~= label then
    changes.labels = { [ORGANIZATION] = label or pass.rt.json.null }
  end
  return next(changes) and patch(pass, changes) or nil
end

---@param pass TowerPass
---@return Failure?
function metadata.release(pass)
  local others = pass.rt.json.array()
  for _, name in ipairs(pass.resource.metadata.finalizers) do
    others[#others + 1] = name ~= FINALIZER and name or nil
  end
  local failure = patch(pass, { finalizers = others })
  return failure and failure.kind ~= "NotFound" and failure or nil
end

return metadata
