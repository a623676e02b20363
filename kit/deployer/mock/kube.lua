-- rt.kube over the mock cluster.
local Cluster = require("deployer.mock.cluster")
local patches = require("deployer.mock.patches")
local rt = require("deployer.native").rt
local selectors = require("deployer.scripts.lib.selectors")
local tables = require("deployer.scripts.lib.tables")
local waiting = require("deployer.mock.waiting")

local kube = {}

local PAGE_SIZE = 100
local WRITES = { create = true, update = true, apply = true, patch = true, status = true, delete = true }

---@param ref any
---@param named boolean
local function check_target(ref, named)
  assert(type(ref) == "table", "bad argument #1 (table expected)")
  for _, field in ipairs({ "apiVersion", "kind", named and "name" or nil }) do
    local value = (field == "name" and ref.metadata or ref)[field]
    if type(value) ~= "string" then
      error(field .. (value == nil and " is missing" or " must be a string"), 0)
    end
  end
end

---The values of a Secret become secrets, in place.
---@param object any
---@return any
function kube.hide(object)
  if type(object) == "table" and object.kind == "Secret" and object.apiVersion == "v1" then
    for key, value in pairs(object.data or {}) do
      object.data[key] = require("deployer.native").opaque(value)
    end
  end
  return object
end

---Writes `new` over `old`: either its status or all the rest.
---@param cluster MockCluster
---@param old Object?
---@param new table
---@param options? WriteOptions
---@return Object?, Failure?, string[]?
local function save(cluster, old, new, options)
  options, new.metadata.managedFields = options or {}, nil -- a write cannot change the managers here
  if old and options.subresource == "status" then
    old.status, old.metadata.resourceVersion, new = new.status, new.metadata.resourceVersion, old
  else
    new.status = old and old.status
  end
  if options.strict then
    local _, _, warnings = cluster:store(patches.copy(new), true)
    if warnings then
      return Cluster.refuse("BadRequest", 400, "strict decoding error: " .. warnings[1])
    end
  end
  return cluster:store(new, options.dry_run)
end

---@type table<string, fun(cluster: MockCluster, ...): any, Failure?, any>
local VERBS = {}

---@param applied table
---@return table set in the form of `fieldsV1`
local function field_set(applied)
  local set = {}
  for key, value in pairs(applied) do
    set["f:" .. key] = type(value) == "table" and not rt.json.is_array(value) and field_set(value) or {}
  end
  return set
end

-- The managers of an object's fields are those that have applied it.
VERBS.get = function(cluster, ref, options)
  local object, failure = cluster:get(ref)
  local applied = object and options and options.managed_fields and cluster.applied[cluster:key(ref)]
  if object and applied then
    local entries = rt.json.array()
    for index, manager in ipairs(tables.sorted_keys(applied)) do
      entries[index] = { manager = manager, operation = "Apply", apiVersion = ref.apiVersion, fieldsType = "FieldsV1" }
      entries[index].fieldsV1 = field_set(applied[manager])
    end
    object.metadata.managedFields = entries
  end
  return object, failure
end

VERBS.list = function(cluster, query)
  assert(not query.index, "only cached_list takes an index, and then no selector")
  return cluster:list(patches.merge(query, { name = rt.json.null }))
end

-- Like the API server's, the pages of one list show one moment.
VERBS.page = function(cluster, query, token)
  local rest, failure = token and cluster.pages[token], nil
  if not token then
    rest, failure = VERBS.list(cluster, query)
  elseif not rest then
    return Cluster.refuse("Expired", 410, "the continue token is too old")
  end
  if not rest or #rest <= PAGE_SIZE then
    return rest and patches.copy(rest), failure
  end
  local later = table.move(rest, PAGE_SIZE + 1, #rest, 1, rt.json.array())
  cluster.pages[tostring(later)] = later
  return patches.copy(table.move(rest, 1, PAGE_SIZE, 1, rt.json.array())), nil, tostring(later)
end

---The one subresource that the mock can create: a TokenRequest.
---@param cluster MockCluster
---@param ref table
---@param options WriteOptions
---@return table?, Failure?
local function request_token(cluster, ref, options)
  check_target(ref, true)
  assert(ref.kind == "ServiceAccount" and options.subresource == "token", "the mock cannot create that subresource")
  local account, failure = cluster:get(ref)
  if not account then
    return nil, failure
  elseif not options.body then
    return Cluster.refuse("BadRequest", 400, 'ServiceAccount in version "v1" cannot be handled as a TokenRequest')
  end
  local metadata = { namespace = account.metadata.namespace, name = account.metadata.name }
  local status = { token = ("token-of-%s-in-%s"):format(metadata.name, metadata.namespace) }
  local reply = { apiVersion = "authentication.k8s.io/v1", kind = "TokenRequest", metadata = metadata, status = status }
  return patches.merge(options.body, reply)
end

VERBS.create = function(cluster, object, options)
  if options and options.subresource then
    return request_token(cluster, object, options)
  end
  local new = patches.copy(object)
  new.metadata = new.metadata or {}
  new.metadata.name = new.metadata.name
    or (new.metadata.generateName or "") .. rt.hash.sha256(tostring(cluster.created)):sub(1, 5)
  local old, failure = cluster:get(new)
  if old then
    return Cluster.refuse(
      "AlreadyExists",
      409,
      ('%s "%s" already exists'):format(cluster:kind_of(new).plural, new.metadata.name)
    )
  elseif assert(failure).kind ~= "NotFound" then
    return nil, failure
  elseif new.metadata.resourceVersion then
    local message = "resourceVersion should not be set on objects to be created"
    return nil, { kind = "Unavailable", status = 500, retryable = true, message = message }
  end
  return save(cluster, nil, new, options)
end

---@param change fun(old: Object, ...): table?, WriteOptions?
---@return fun(cluster: MockCluster, ref: table, ...): Object?, Failure?, string[]?
local function changing(change)
  return function(cluster, ref, ...)
    local old, failure = cluster:get(ref)
    if not old then
      return nil, failure
    end
    local new, options = change(old, ref, ...)
    if not new then
      return Cluster.refuse("Invalid", 422, "the server rejected our request due to an error in our request")
    end
    return save(cluster, old, new, options)
  end
end

VERBS.update = changing(function(_, object, options)
  return patches.copy(object), options
end)

VERBS.patch = changing(function(old, _, patch, options)
  if rt.json.is_array(patch) then
    return patches.operations(old, patch), options
  end
  return patches.merge(old, patch, options and options.strategic), options
end)

VERBS.status = changing(function(_, object, status)
  assert(object.metadata and object.metadata.resourceVersion, "resourceVersion is missing")
  assert(not rt.secret.is(rt.json.encode(status)), "a status cannot hold a secret")
  return patches.copy({ metadata = object.metadata, status = status }), { subresource = "status" }
end)

-- Only `apply` makes a manager own a field here, and a list is one field.
VERBS.apply = function(cluster, object, options)
  local old, failure = cluster:get(object)
  if failure and failure.kind ~= "NotFound" then
    return nil, failure
  end
  options = options or {}
  local key, manager, wanted = cluster:key(object), options.manager or "itz-deployer", patches.copy(object)
  local applied = patches.copy(cluster.applied[key] or {})
  local new = patches.merge(old or {}, patches.removals(applied[manager] or {}, wanted))
  for other, theirs in pairs(applied) do
    if other ~= manager then
      if patches.cede(theirs, wanted) and not options.force then
        return Cluster.refuse("Conflict", 409, ('Apply failed: conflict with "%s"'):format(other))
      end
      new = patches.merge(theirs, new) -- what both had applied stays
    end
  end
  applied[manager] = wanted
  local stored, refusal, warnings = save(cluster, old, patches.merge(new, wanted), options)
  cluster.applied[key] = stored and not options.dry_run and applied or cluster.applied[key]
  return stored, refusal, warnings
end

VERBS.delete = function(cluster, ref, options)
  return cluster:delete(ref, options and options.resource_version)
end

VERBS.resource = function(cluster, ref)
  local kind, failure = cluster:kind_of(ref)
  return kind and { plural = kind.plural, namespaced = kind.namespaced }, failure
end

VERBS.logs = function(cluster, wanted)
  local pod, failure =
    cluster:get({ apiVersion = "v1", kind = "Pod", namespace = wanted.namespace, name = wanted.name })
  local lines = {}
  for line in
    (cluster.logs[("%s/%s/%s"):format(wanted.namespace, wanted.name, wanted.container)] or ""):gmatch("[^\n]*\n?")
  do
    lines[#lines + 1] = line ~= "" and line or nil
  end
  return pod and table.concat(lines, "", math.max(#lines - (wanted.lines or 1000) + 1, 1)), failure
end

local RBAC_VERBS = { apply = "patch", page = "list", status = "patch", logs = "get" }

---In the API server's words.
---@param cluster MockCluster
---@param user string
---@param verb string
---@param target table
---@return nil, Failure
local function refuse_user(cluster, user, verb, target)
  local kind = cluster:kind_of(target) or { plural = "pods", namespaced = true }
  local namespace = kind.namespaced and (target.metadata or target).namespace
  local message = ('User "system:serviceaccount:%s" cannot %s resource "%s" in API group "%s" %s'):format(
    user,
    RBAC_VERBS[verb] or verb,
    kind.plural,
    (target.apiVersion or ""):match("^(.*)/") or "",
    namespace and ('in the namespace "%s"'):format(namespace) or "at the cluster scope"
  )
  return Cluster.refuse("Forbidden", 403, message)
end

---@param world World
---@param verb string
---@param user? string
---@return function
local function primitive(world, verb, user)
  local cluster = world.cluster
  return function(target, ...)
    if verb ~= "logs" then
      check_target(target, verb ~= "list" and verb ~= "page" and verb ~= "resource" and verb ~= "create")
    end
    waiting.check(world)
    local fault, lost = cluster:fault_for(verb, target.kind)
    if user and verb ~= "resource" and not cluster.allowed[user] then
      return refuse_user(cluster, user, verb, target)
    elseif fault and not lost then
      return nil, fault
    end
    local result, failure, warnings = VERBS[verb](cluster, target, ...)
    if result and WRITES[verb] then
      local options = ({ ... })[(verb == "patch" or verb == "status") and 2 or 1]
      if options and options.quiet and not options.dry_run then
        world.runner:note_quiet_write(result)
      end
      table.insert(world.writes, { verb = verb, kind = target.kind, name = (target.metadata or target).name })
    end
    for _, item in ipairs((verb == "list" or verb == "page") and result or {}) do
      kube.hide(item)
    end
    if fault or failure then
      return nil, fault or failure
    end
    return kube.hide(result), nil, warnings
  end
end

---The watch that serves a read, by preference one that has the object.
---@param watches Watch[] of that kind
---@param ref table
---@param name? string
---@param object? Object
---@return Watch?
local function covering(watches, ref, name, object)
  local namespace, found = (ref.metadata or ref).namespace, nil
  for _, watch in ipairs(watches) do
    local covers = (watch.namespace or namespace) == namespace and (watch.name or name) == name
    if covers and watch.apiVersion == ref.apiVersion then
      found = found and (not object or selectors.matches(found, object)) and found or watch
    end
  end
  return found
end

---@param watches Watch[] of that kind
---@param query Query
---@return Watch
local function indexed(watches, query)
  for _, watch in ipairs(watches) do
    if watch.index and watch.apiVersion == query.apiVersion then
      return watch
    end
  end
  error(("no watch of %s has an index"):format(query.kind), 0)
end

---@param world World
---@param watches table<string, Watch[]> those of the controller that is served, by kind
---@param user? string
---@return Kube
function kube.new(world, watches, user)
  local functions = {}
  for verb in pairs(VERBS) do
    functions[verb] = primitive(world, verb, user)
  end
  functions.group = function(name)
    assert(name:find("^[%l%d][%l%d.-]*$"), "bad argument #1 (not the name of a group)")
    local versions, seen = {}, {}
    for _, kind in ipairs(world.cluster.kinds) do
      local is_new = kind.apiVersion:match("^(.*)/") == name and not seen[kind.apiVersion]
      versions[#versions + 1], seen[kind.apiVersion] = is_new and { groupVersion = kind.apiVersion } or nil, true
    end
    if not versions[1] then
      return Cluster.refuse("NotFound", 404, "the server could not find the requested resource")
    end
    return { versions = versions }
  end
  functions.groups = function()
    local groups, seen = {}, {}
    for _, kind in ipairs(world.cluster.kinds) do
      local name = kind.apiVersion:match("^(.*)/")
      if name and not seen[name] then
        groups[#groups + 1], seen[name] = { name = name, versions = assert(functions.group(name)).versions }, true
      end
    end
    return { groups = groups }
  end
  functions.resources = function(api_version)
    assert(("/" .. api_version):gsub("/[%l%d][%l%d.-]*", "", 2) == "", "bad argument #1 (not an apiVersion)")
    local resources, verbs = {}, { "create", "delete", "get", "list", "patch", "update", "watch" }
    for _, kind in ipairs(world.cluster.kinds) do
      local resource = { name = kind.plural, kind = kind.kind, namespaced = kind.namespaced, verbs = verbs }
      resources[#resources + 1] = kind.apiVersion == api_version and resource or nil
    end
    if not resources[1] then
      return Cluster.refuse("NotFound", 404, "the server could not find the requested resource")
    end
    return { resources = resources }
  end
  functions.as = function(namespace, account)
    return kube.new(world, {}, namespace .. ":" .. account)
  end
  ---@param options? ReadOptions
  ---@param target table
  ---@param name? string
  local function note_read(options, target, name)
    if options and options.wake and not user then
      local read = { apiVersion = target.apiVersion, kind = target.kind, name = name, index = target.index }
      read.namespace = (target.metadata or target).namespace
      world.runner:note_read(read)
    end
  end
  functions.cached = function(ref, options)
    check_target(ref, true)
    local identity = ref.metadata or ref
    note_read(options, ref, identity.name)
    local object, failure = world.cluster:get(ref)
    local watch = covering(watches[ref.kind] or {}, ref, identity.name, object)
    if not watch then
      return functions.get(ref)
    elseif object and not selectors.matches(watch, object) then
      return Cluster.refuse("NotFound", 404, ('%s "%s" not found'):format(ref.kind, identity.name))
    end
    return object and kube.hide(selectors.trim(object, watch.keep)), failure
  end
  functions.cached_list = function(query, options)
    check_target(query, false)
    note_read(options, query)
    local of_kind = watches[query.kind] or {}
    local watch = not (query.labelSelector or query.fieldSelector)
      and (query.index and indexed(of_kind, query) or covering(of_kind, query))
    if not watch then
      return functions.list(query)
    end
    local fault
    local function where(object)
      local terms, problem = world.runner:terms(watch, object)
      fault = fault or problem
      return terms
        and terms[query.index]
        and (watch.namespace or object.metadata.namespace) == object.metadata.namespace
    end
    local narrowed = { namespace = query.namespace, where = query.index and where }
    local objects, failure = world.cluster:list(setmetatable(narrowed, { __index = watch }))
    for position, object in ipairs(objects or {}) do
      local name = { metadata = { namespace = object.metadata.namespace, name = object.metadata.name } }
      objects[position] = query.names_only and name or kube.hide(selectors.trim(object, query.keep))
    end
    return not fault and objects or nil, failure or fault
  end
  functions.event = function(object, event)
    check_target(object, true)
    assert(type(event.reason) == "string" and type(event.message) == "string", "reason or message is missing")
    local shown = {
      type = event.warning and "Warning" or "Normal",
      reason = event.reason,
      message = rt.secret.scrub(event.message),
    }
    table.insert(world.recorded, { uid = (object.metadata or object).uid, event = shown })
  end
  return functions
end

return kube
