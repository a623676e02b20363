-- The mock API server's store: versions, finalizers and garbage collection.
local admission = require("deployer.mock.admission")
local patches = require("deployer.mock.patches")
local rt = require("deployer.native").rt
local selectors = require("deployer.scripts.lib.selectors")
local tables = require("deployer.scripts.lib.tables")

---@class MockCluster
---@field kinds table[]
---@field allowed table<string, true>
---@field logs table<string, string>
---@field pages table<string, Object[]> the rest of a list, by its token
---@field applied table<string, table<string, table>> for each object, what each manager last applied
---@field on_change fun(old: Object?, new: Object?)
---@field private world World
---@field private objects table<string, Object>
---@field private by_kind table<string, table<string, Object>> the same objects
---@field private served table<string, table<string, table>> the kinds, by apiVersion and name
---@field private version integer the newest resourceVersion
---@field created integer how many objects there have been
---@field private faults table[]
---@field private schema table
---@field private own_rules table
local Cluster = {}
Cluster.__index = Cluster

---@param kind string
---@param status integer
---@param message string
---@return nil
---@return Failure
function Cluster.refuse(kind, status, message)
  return nil, { kind = kind, status = status, retryable = kind == "Conflict", message = message }
end

---@param world World
---@param schema table lib.schema
---@param own_rules table the Deployment's
---@return MockCluster
function Cluster.new(world, schema, own_rules)
  local cluster = setmetatable({
    world = world,
    schema = schema,
    own_rules = own_rules,
    kinds = {},
    served = {},
    objects = {},
    by_kind = {},
    allowed = {},
    logs = {},
    applied = {},
    pages = {},
    faults = {},
    version = 0,
    created = 0,
    on_change = function() end,
  }, Cluster)
  for _, kind in ipairs(require("deployer.mock.kinds")) do
    cluster:serve(kind)
  end
  for _, name in ipairs({ "default", "kube-system" }) do
    cluster:put({ apiVersion = "v1", kind = "Namespace", metadata = { name = name } })
  end
  return cluster
end

---@param kind table
function Cluster:serve(kind)
  local plural = kind.plural or kind.kind:lower():gsub("y$", "ie"):gsub("s$", "se") .. "s"
  table.insert(self.kinds, tables.merge(kind, { namespaced = kind.namespaced ~= false, plural = plural }))
  local served = tables.ensure(self.served, kind.apiVersion)
  served[kind.kind] = served[kind.kind] or self.kinds[#self.kinds]
end

---@param name string
function Cluster:withdraw(name)
  local ref = self:ref(name, "")
  for _, object in ipairs(assert(self:list({ apiVersion = ref.apiVersion, kind = name }))) do
    self:remove(object)
  end
  self.served[ref.apiVersion][name] = nil
  for index = #self.kinds, 1, -1 do
    if self.kinds[index].kind == name and self.kinds[index].apiVersion == ref.apiVersion then
      table.remove(self.kinds, index)
    end
  end
end

---@param ref table
---@return table? kind
---@return Failure? failure
function Cluster:kind_of(ref)
  local kind = (self.served[ref.apiVersion] or {})[ref.kind]
  if kind then
    return kind
  end
  return nil,
    {
      kind = "NoSuchKind",
      retryable = true,
      message = ("the cluster does not serve %s %s"):format(ref.apiVersion, ref.kind),
    }
end

---@param kind string
---@param name string
---@param namespace? string
---@return ObjectRef
function Cluster:ref(kind, name, namespace)
  for _, served in ipairs(self.kinds) do
    if served.kind == kind then
      return {
        apiVersion = served.apiVersion,
        kind = kind,
        name = name,
        namespace = served.namespaced and (namespace or "default") or nil,
      }
    end
  end
  error(("the mock cluster does not serve %s; see world:install"):format(kind), 3)
end

---@param ref table
---@return string
function Cluster:key(ref)
  local identity, kind = ref.metadata or ref, self:kind_of(ref)
  return table.concat(
    { ref.apiVersion, ref.kind, kind and kind.namespaced and identity.namespace or "", identity.name },
    " "
  )
end

---@param ref table
---@return Object? copy
function Cluster:find(ref)
  local object = self.objects[self:key(ref)]
  return object and patches.copy(object)
end

---@param ref table
---@return Object? copy
---@return Failure? failure
function Cluster:get(ref)
  local kind, failure = self:kind_of(ref)
  local identity, object = ref.metadata or ref, self:find(ref)
  if not kind then
    return nil, failure
  elseif kind.namespaced and not identity.namespace then
    return nil, { kind = "Invalid", retryable = false, message = ("a %s needs a namespace"):format(ref.kind) }
  elseif identity.name:find("[/%%]") or identity.name:find("^%.?%.?$") then
    return nil, { kind = "Invalid", retryable = false, message = ("%q cannot be a name"):format(identity.name) }
  elseif not object then
    return Cluster.refuse("NotFound", 404, ('%s "%s" not found'):format(kind.plural, identity.name))
  end
  return object
end

---@param query table its `where`, if any, is a function that an object must also pass
---@return Object[]? copies
---@return Failure? failure
function Cluster:list(query)
  local keys, found = {}, rt.json.array()
  for key, object in pairs(self.by_kind[query.kind] or {}) do
    keys[#keys + 1] = selectors.matches(query, object) and (not query.where or query.where(object)) and key or nil
  end
  table.sort(keys)
  for index, key in ipairs(keys) do
    found[index] = patches.copy(selectors.trim(self.objects[key], query.keep))
  end
  local kind, failure = self:kind_of(query)
  return kind and found, failure
end

---@private
---@return string
function Cluster:next_version()
  self.version = self.version + 1
  return tostring(self.version)
end

---@private
---@param ref table
---@param new Object? nil removes it
function Cluster:replace(ref, new)
  local key = self:key(ref)
  local old = self.objects[key]
  self.objects[key], tables.ensure(self.by_kind, ref.kind)[key] = new, new
  self.on_change(old, new)
end

---@param object Object
function Cluster:remove(object)
  self.applied[self:key(object)] = nil
  self:replace(object, nil)
  local dependants = {}
  for key, other in pairs(self.objects) do
    local is_owned = object.kind == "Namespace" and other.metadata.namespace == object.metadata.name
    for _, owner in ipairs(other.metadata.ownerReferences or {}) do
      is_owned = is_owned or owner.uid == object.metadata.uid
    end
    dependants[#dependants + 1] = is_owned and key or nil
  end
  table.sort(dependants)
  for _, key in ipairs(dependants) do
    if self.objects[key] then
      self:delete(self.objects[key])
    end
  end
end

---@param object table
---@return string
local function intent(object)
  return rt.json.encode(tables.merge(object, { metadata = false, status = false }))
end

---Stores a new version, which becomes the store's own.
---@param new Object
---@param dry_run? boolean
---@return Object? copy
---@return Failure? failure
---@return string[]? warnings
function Cluster:store(new, dry_run)
  local key, metadata, kind = self:key(new), new.metadata, assert(self:kind_of(new))
  local old = self.objects[key]
  local checked = kind.schemaless and { apiVersion = new.apiVersion, kind = new.kind, metadata = metadata } or new
  local failure, warnings = admission.admit(checked, self.schema, kind == self.kinds[1] and self.own_rules or nil, old)
  if failure then
    return nil, failure
  elseif old and (metadata.resourceVersion or old.metadata.resourceVersion) ~= old.metadata.resourceVersion then
    return Cluster.refuse(
      "Conflict",
      409,
      "the object has been modified; please apply your changes to the latest version"
    )
  elseif
    kind.namespaced and not self.objects[self:key({ apiVersion = "v1", kind = "Namespace", name = metadata.namespace })]
  then
    return Cluster.refuse("NotFound", 404, ('namespaces "%s" not found'):format(metadata.namespace))
  end
  local kept = old and old.metadata
    or {
      uid = ("00000000-0000-4000-8000-%012d"):format(self.created + 1),
      creationTimestamp = rt.time.format(self.world.now),
      generation = 1,
    }
  for _, field in ipairs({ "uid", "creationTimestamp", "deletionTimestamp", "generation", "resourceVersion" }) do
    metadata[field] = kept[field]
  end
  metadata.namespace = kind.namespaced and metadata.namespace or nil
  metadata.finalizers = metadata.finalizers and metadata.finalizers[1] and metadata.finalizers or nil
  if dry_run or (old and rt.json.encode(old) == rt.json.encode(new)) then
    return patches.copy(new), nil, warnings
  end
  metadata.generation = metadata.generation + (old and intent(old) ~= intent(new) and 1 or 0)
  self.created = self.created + (old and 0 or 1)
  metadata.resourceVersion = self:next_version()
  if metadata.deletionTimestamp and not metadata.finalizers then
    self.objects[key] = new -- a watch tells of the last version
    self:remove(new)
  else
    self:replace(new, new)
  end
  return patches.copy(new), nil, warnings
end

---An administrator's write, which raises if it is refused.
---@param object table
---@return Object
function Cluster:put(object)
  local kind, failure = self:kind_of(object)
  if not kind then
    error(assert(failure).message .. "; see world:install", 3)
  end
  local new = patches.copy(object)
  new.metadata.namespace = kind.namespaced and (new.metadata.namespace or "default") or nil
  local namespace = { apiVersion = "v1", kind = "Namespace", metadata = { name = new.metadata.namespace } }
  if kind.namespaced and not self:find(namespace) then
    self:put(namespace)
  end
  local old = self:find(new)
  new.status = new.status or (old and old.status)
  new.metadata.finalizers = new.metadata.finalizers or (old and old.metadata.finalizers)
  local stored, refusal, warnings = self:store(new)
  if not stored or warnings then
    error(refusal and refusal.message or assert(warnings)[1], 3)
  end
  return stored
end

---@param ref table
---@param resource_version? string
---@return table? reply
---@return Failure? failure
function Cluster:delete(ref, resource_version)
  local object, failure = self:get(ref)
  if not object then
    return nil, failure
  end
  local metadata = object.metadata
  if
    ((ref.metadata or ref).uid or metadata.uid) ~= metadata.uid
    or (resource_version or metadata.resourceVersion) ~= metadata.resourceVersion
  then
    return Cluster.refuse("Conflict", 409, "Precondition failed")
  elseif not metadata.finalizers then
    self:remove(object)
  elseif not metadata.deletionTimestamp then
    metadata.deletionTimestamp, metadata.resourceVersion = rt.time.format(self.world.now), self:next_version()
    self:replace(object, object)
  end
  return patches.copy(object)
end

---@param fault table
---@return fun()
function Cluster:add_fault(fault)
  local state = { fault = fault, left = fault.times or math.huge, skip = fault.skip or 0 }
  table.insert(self.faults, state)
  return function()
    state.left = 0
  end
end

---The fault that hits a call, if any.
---@param verb string
---@param kind? string
---@return Failure? failure
---@return boolean? lost
function Cluster:fault_for(verb, kind)
  for _, state in ipairs(self.faults) do
    local fault = state.fault
    if state.left > 0 and (fault.verb or verb) == verb and (fault.kind or kind) == kind then
      state.skip = state.skip - 1
      if state.skip < 0 then
        state.left = state.left - 1
        return patches.copy(
          fault.failure or { kind = "Unavailable", status = 503, retryable = true, message = "answered HTTP 503" }
        ),
          fault.lost
      end
    end
  end
end

return Cluster
