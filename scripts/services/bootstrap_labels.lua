-- The label and annotations that tell the bootstrap's objects from somebody else's of the same name.
local tables = require("lib.tables")

local labels = {}

local COMPONENT = "techzone.ibm.com/bootstrap"
local DIGEST = "techzone.ibm.com/digest"
-- The namespace and name that an object was created under. A user's copy has the label too, but another name.
labels.CREATED_AS = "techzone.ibm.com/created-as"

---@param component string
---@return string
function labels.selector(component)
  return COMPONENT .. "=" .. component
end

---@param object Object
---@return string title such as "Task ibm-pak"
function labels.title(object)
  return ("%s %s"):format(object.kind, object.metadata.name)
end

---@param object Object
---@return string
function labels.full_name(object)
  local metadata = object.metadata
  return metadata.namespace and metadata.namespace .. "/" .. metadata.name or metadata.name
end

---Whether the component created the object. One that was stored without CREATED_AS is known by its label alone.
---@param component string
---@param object Object
---@return boolean
function labels.is_ours(component, object)
  local label = tables.dig(object, "metadata", "labels", COMPONENT)
  local created_as = tables.dig(object, "metadata", "annotations", labels.CREATED_AS)
  if created_as then
    return created_as == labels.full_name(object) and (label or component) == component
  end
  return label == component
end

---A copy of the object with the component's label and a digest of its content. The digest shows that a field was
---dropped, which a comparison of the wanted fields would miss. A Secret gets no digest.
---@param rt Runtime
---@param component string
---@param object Object
---@return Object
function labels.add(rt, component, object)
  local metadata = tables.merge(object.metadata)
  metadata.labels = tables.merge(metadata.labels, { [COMPONENT] = component })
  if object.kind ~= "Secret" then
    local digest = rt.hash.sha256(rt.json.encode(object)):sub(1, 16)
    metadata.annotations = tables.merge(metadata.annotations, { [DIGEST] = digest })
  end
  return tables.merge(object, { metadata = metadata })
end

return labels
