-- A stage's rt.kube: the source's objects, under the writes of this rehearsal. Later reads find those, so the policy
-- sees the cluster that it would have made. The source is sent nothing but reads and dry runs.
local failures = require("lib.failures")
local requests = require("commands.rehearsal.requests")
local selectors = require("lib.selectors")
local tables = require("lib.tables")

---@class Write
---@field ref ObjectRef
---@field before? Object as the cluster has it, where a dry run was sent
---@field after? Object nothing after a deletion
---@field given? table the very table that policy wrote last
---@field account? Account
---@field was_deleted? boolean
---@field step Step

---@class Overlay
---@field private stage Stage
---@field private rt Runtime the real one, which the policy is never given
---@field private watches Watch[] the Deployment controller's
---@field private written table<string, Write> by identity
---@field private brings_crd? boolean
local Overlay = {}
Overlay.__index = Overlay

---@param stage Stage
---@param watches Watch[]
---@return Overlay
function Overlay.new(stage, watches)
  return setmetatable({ stage = stage, rt = stage.rehearsal.rt, watches = watches, written = {} }, Overlay)
end

---@param account Account?
---@param verb string
---@param title string
---@param detail string what else tells one request from another
---@param ... any the arguments
---@return StageRequest
local function kube_request(account, verb, title, detail, ...)
  local who = account and (" as %s/%s"):format(account.namespace, account.name) or ""
  local key = ("%s %s %s%s"):format(verb, title, detail, who)
  return { service = "kube", verb = verb, arguments = { ... }, key = key, title = title, account = account }
end

---Whether the cluster lacks the namespace that this rehearsal has made.
---@private
---@param ref ObjectRef
---@return boolean?
function Overlay:is_in_new_namespace(ref)
  local write = self.stage.options.dry_run and ref.namespace and self.written["v1 Namespace " .. ref.namespace]
  return write and not write.before
end

---@private
---@param account Account?
---@param target Object|ObjectRef
---@param options? table
---@param watch? Watch
---@return Object?
---@return Failure?
function Overlay:get(account, target, options, watch)
  local ref = requests.ref(target)
  assert(ref.apiVersion and ref.kind and ref.name, "a reference needs an apiVersion, a kind and a name")
  local write = self.written[requests.identity(ref)]
  if write and write.after then
    return tables.copy(self.rt, write.after)
  elseif write or self:is_in_new_namespace(ref) then
    return nil, requests.not_found(ref)
  end
  local detail = ref.apiVersion .. (tables.dig(options, "managed_fields") and " with managedFields" or "")
  local request = kube_request(account, "get", requests.title(ref), detail, ref, options)
  request.watch = watch
  local object, failure = self.stage:ask(request)
  return object, self.brings_crd and failures.is_absence(failure) and requests.not_found(ref) or failure
end

---@private
---@param account Account?
---@param query Query
---@param watch? Watch
---@return Object[]?
---@return Failure?
function Overlay:list(account, query, watch)
  local scope = query.namespace and "in " .. query.namespace or "in all namespaces"
  local detail =
    table.concat(tables.concat({ query.apiVersion }, { query.labelSelector }, { query.fieldSelector }), " ")
  detail = detail .. (query.keep and " keeping " .. table.concat(query.keep, ",") or "")
  local request = kube_request(account, "list", ("each %s %s"):format(query.kind, scope), detail, query)
  request.watch = watch
  local listed, failure = self.stage:ask(request)
  if not listed then
    return nil, failure
  end
  local found, by_identity = self.rt.json.array(), {}
  for _, object in ipairs(listed) do
    by_identity[requests.identity(object)] = object
  end
  for identity, write in pairs(self.written) do
    local object = write.after and selectors.matches(query, write.after) and write.after
    by_identity[identity] = object and selectors.trim(tables.copy(self.rt, object), query.keep) or nil
  end
  for index, identity in ipairs(tables.sorted_keys(by_identity)) do
    found[index] = by_identity[identity]
  end
  return found
end

---The watches from whose caches the operator would answer. Another account's reads never come from those.
---@private
---@param account Account?
---@param ref ObjectRef|Query
---@return Watch[]
function Overlay:watches_of(account, ref)
  local found = {}
  for _, watch in ipairs(account and {} or self.watches) do
    local namespace = watch.own_namespace and self.stage.rehearsal.namespace or watch.namespace
    local covers = watch.kind == ref.kind
      and watch.apiVersion == ref.apiVersion
      and (not namespace or namespace == ref.namespace)
      and (not watch.name or watch.name == tables.dig(ref, "name"))
    found[#found + 1] = covers and watch or nil
  end
  return found
end

---@private
---@param account Account?
---@param target Object|ObjectRef
---@return Object?
---@return Failure?
function Overlay:cached(account, target)
  local watches = self:watches_of(account, requests.ref(target))
  if not watches[1] then
    return self:get(account, target)
  end
  for _, watch in ipairs(watches) do
    local object, failure = self:get(account, target, nil, watch)
    if failure and failure.kind ~= "NotFound" then
      return nil, failure
    elseif object and selectors.matches(watch, object) then
      return selectors.trim(object, watch.keep)
    end
  end
  return nil, requests.not_found(target)
end

---@private
---@param account Account?
---@param query Query
---@return Object[]?
---@return Failure?
function Overlay:cached_list(account, query)
  local watch = not (query.labelSelector or query.fieldSelector) and self:watches_of(account, query)[1]
  if not watch then
    return self:list(account, query)
  end
  local wanted = { apiVersion = query.apiVersion, kind = query.kind, namespace = query.namespace }
  wanted.labelSelector, wanted.fieldSelector, wanted.keep = watch.labelSelector, watch.fieldSelector, watch.keep
  local objects, failure = self:list(account, wanted, watch)
  local found = objects and self.rt.json.array()
  for _, object in ipairs(objects or {}) do
    local is_under_term = not query.index or tables.index_of(watch.index(self.stage.rt, object), query.index)
    found[#found + 1] = is_under_term and selectors.trim(object, query.keep) or nil
  end
  return found, failure
end

---@param rt Runtime
---@param target any edited in place
---@param patch any
---@return any
local function merge_patch(rt, target, patch)
  if not tables.is_map(rt, patch) then
    return patch
  end
  target = tables.is_map(rt, target) and target or {}
  for key, value in pairs(patch) do
    if value == rt.json.null then
      target[key] = nil
    else
      target[key] = merge_patch(rt, target[key], value)
    end
  end
  return target
end

---Makes an object part of the rehearsal's world, or with none takes it out.
---@param ref ObjectRef
---@param after? Object
---@param before? Object
---@return Write
function Overlay:put(ref, after, before)
  local identity = requests.identity(ref)
  if not self.written[identity] then
    self.written[identity] = { ref = ref, before = before, step = self.stage.step }
    table.insert(self.stage.writes, self.written[identity])
  end
  self.written[identity].after, self.written[identity].step = after, self.stage.step
  self.brings_crd = self.brings_crd or (ref.kind == "CustomResourceDefinition" and after ~= nil)
  return self.written[identity]
end

---@private
---@param account Account?
---@param verb string
---@param target Object|ObjectRef
---@param patch? table
---@param options WriteOptions
---@return Object?
---@return Failure?
---@return string[]? warnings
function Overlay:dry_run(account, verb, target, patch, options)
  local digest = self.rt.hash.sha256(self.rt.json.encode({ target, patch or {}, options }))
  local title = "a dry run of " .. requests.title(target)
  return self.stage:ask(kube_request(account, verb, title, digest, target, options, patch))
end

---What a write leaves, without a server: no defaults, and no admission.
---@private
---@param account Account?
---@param verb string
---@param target Object|ObjectRef
---@param patch? table
---@return Object?
---@return Failure?
function Overlay:work_out(account, verb, target, patch)
  local rt, identity, live, failure = self.rt, requests.identity(target), nil, nil
  if self.stage.by_site or verb == "patch" or self.written[identity] then -- bundled code makes names that are not in use
    live, failure = self:get(account, target)
  end
  if failure and (failure.kind ~= "NotFound" or verb == "patch" or verb == "update") then
    return nil, failure
  elseif live and verb == "create" then
    return nil, { kind = "AlreadyExists", status = 409, message = requests.title(target) .. " already exists" }
  elseif rt.json.is_array(patch) then
    return self.stage:cannot_know(requests.unknown(requests.title(target), "only a server works out a JSON patch"))
  end
  local object = merge_patch(rt, verb ~= "update" and live or nil, tables.copy(rt, patch or target))
  local given = { uid = rt.hash.sha256(identity):sub(1, 32), creationTimestamp = rt.time.format(self.stage.now) }
  object.metadata = tables.merge(given, object.metadata, { resourceVersion = "0" })
  return object
end

---With the option `dry_run`, the server is asked about the objects of the release and of the run. The operator's own
---records are none of the user's business.
---@private
---@param account Account?
---@param verb "create"|"update"|"apply"|"patch"
---@param target Object|ObjectRef
---@param patch? table
---@param options? WriteOptions
---@return Object?
---@return Failure?
---@return string[]? warnings
function Overlay:write(account, verb, target, patch, options)
  options = tables.merge(options)
  local ref = requests.ref(target)
  if options.subresource and options.subresource ~= "status" then
    local what = ("the reply of %s/%s"):format(requests.title(ref), options.subresource)
    return self.stage:cannot_know(requests.unknown(what, "a rehearsal does not ask for it"))
  elseif options.dry_run or ref.kind:find("%u%l+Review$") and ref.apiVersion:find("^auth%l+%.k8s%.io/") then
    return self:dry_run(account, verb, target, patch, options)
  end
  local earlier, before, after, failure, warnings = self.written[requests.identity(ref)], nil, nil, nil, nil
  local is_sent = self.stage.options.dry_run and (account or self.stage.mutated[target])
  if
    is_sent
    and not (earlier and (earlier.was_deleted or not earlier.before))
    and not self:is_in_new_namespace(ref)
  then
    before = verb ~= "create" and self:get(account, ref) or nil
    after, failure, warnings = self:dry_run(account, verb, target, patch, options)
  end
  if not after and (not failure or (failure.kind == "NoSuchKind" and self.brings_crd)) then
    after, failure = self:work_out(account, verb, target, patch)
    if is_sent and not earlier then
      self.stage.rehearsal.note(
        "the server cannot check an object whose namespace or kind the release has yet to bring"
      )
    end
  end
  if after then
    local write = self:put(ref, after, before)
    write.given, write.account = target, account
  end
  return tables.copy(self.rt, after), failure, warnings
end

---@param account? Account
---@return Kube
function Overlay:kube(account)
  local kube = { event = function() end }
  for _, verb in ipairs({ "get", "list", "cached", "cached_list" }) do
    kube[verb] = function(target, options)
      return self[verb](self, account, target, verb == "get" and options or nil)
    end
  end
  kube.page = kube.list
  for _, verb in ipairs({ "create", "update", "apply" }) do
    kube[verb] = function(object, options)
      return self:write(account, verb, object, nil, options)
    end
  end
  kube.patch = function(ref, patch, options)
    return self:write(account, "patch", ref, patch, options)
  end
  kube.status = function(object, status)
    local after = tables.copy(self.rt, tables.merge(object, { status = status }))
    return tables.copy(self.rt, self:put(requests.ref(object), after).after)
  end
  kube.delete = function(target)
    local write = self:put(requests.ref(target), nil, target.metadata and target)
    write.account, write.was_deleted = account, true
    return {}
  end
  kube.resource = function(kind)
    local title = ("the kind %s of %s"):format(kind.kind, kind.apiVersion)
    return self.stage:ask(kube_request(nil, "resource", title, "", { apiVersion = kind.apiVersion, kind = kind.kind }))
  end
  for _, verb in ipairs({ "group", "groups", "resources" }) do
    kube[verb] = function(name)
      return self.stage:ask(kube_request(nil, verb, "the API " .. (name or "groups"), "", name))
    end
  end
  kube.logs = function(pod)
    local title = ("the log of Pod %s/%s"):format(pod.namespace, pod.name)
    return self.stage:ask(kube_request(account, "logs", title, self.rt.json.encode(pod), pod))
  end
  kube.as = function(namespace, name)
    return self:kube({ namespace = namespace, name = name })
  end
  return kube
end

return Overlay
