-- The rt of one rehearsal. Reads go to the source as requests. Writes stay here, where later reads find them, so the
-- policy sees the world that it would have made. A source is sent nothing but reads and dry runs.
local failures = require("lib.failures")
local requests = require("commands.rehearsal.requests")
local selectors = require("lib.selectors")
local tables = require("lib.tables")

---@alias Step "gates"|"engine"|"objects"|"rollout"|"children"
---@alias Account { namespace: string, name: string }

---@class Write
---@field ref ObjectRef
---@field before? Object as the cluster has it, where a dry run was sent
---@field after? Object nothing after a deletion
---@field given? table the very table that policy wrote last
---@field account? Account
---@field was_deleted? boolean
---@field step Step

---@class Stage
---@field rt StageRuntime
---@field rehearsal Rehearsal
---@field options PlayOptions
---@field watches Watch[]
---@field now number
---@field step Step how far the Deployment has got
---@field by_site? boolean a hook is running
---@field in_provider? boolean a credential provider is
---@field reads? string[] gets the title of each read, while it is set
---@field repository? string the URL of the release that was opened last
---@field commit? string and its commit
---@field unknown { step: Step, what: string }[]
---@field secrets (Secret|string)[] the values of the Secrets that were read
---@field mutated table<table, true> the objects that `mutate` was offered
---@field writes Write[]
---@field private written table<string, Write> by identity
---@field private brings_crd? boolean
local Stage = {}
Stage.__index = Stage

---@class StageRuntime: Runtime
---@field kustomize fun(folder: string): string?, Failure? builds on the user's own machine
---@field stage StageView
---@field seen Rehearsed

---All that the policy's sandbox can reach of a stage.
---@class StageView: Stage
---@field note fun(message: string)
---@field rest fun()
---@field last_line fun(): string?

local SHARED = tables.set("by_site commit in_provider mutated now options reads repository secrets step unknown writes")
local PURE = { "backoff", "hash", "json", "secret", "time", "yaml" }
local REVISION = "techzone.ibm.com/revision" -- such a Secret holds whole manifests, of which most is no secret

---@private
---@param object any
function Stage:note_secrets(object)
  local is_secret = type(object) == "table" and object.kind == "Secret" and object.type ~= REVISION
  for key, value in pairs(is_secret and tables.dig(object, "data") or {}) do
    self.secrets[#self.secrets + 1] = key ~= "username" and self.rt.hash.unbase64(value) or nil
  end
end

---@param failure Unknown
---@return nil
---@return Failure
function Stage:cannot_know(failure)
  if not tables.find(self.unknown, "what", failure.unknown) then
    table.insert(self.unknown, { step = self.step, what = failure.unknown })
  end
  return nil, failure
end

---@private
---@param request Request
---@return any result
---@return Failure? failure
---@return any more
function Stage:ask(request)
  request.by_site, request.by_provider = self.by_site, self.in_provider
  local result, failure, more = self.rehearsal.source:ask(request)
  if self.reads and self.by_site then
    table.insert(self.reads, request.title .. (failures.is_absence(failure) and " (absent)" or ""))
  end
  if tables.dig(failure, "unknown") then
    return self:cannot_know(failure --[[@as Unknown]])
  end
  for _, object in ipairs(request.verb == "list" and request.service == "kube" and result or { result }) do
    self:note_secrets(object)
  end
  return result, failure, more
end

---@private
---@param account Account?
---@param verb string
---@param title string
---@param detail string what else tells one request from another
---@param ... any the arguments
---@return Request
local function kube_request(account, verb, title, detail, ...)
  local who = account and (" as %s/%s"):format(account.namespace, account.name) or ""
  local key = ("%s %s %s%s"):format(verb, title, detail, who)
  return { service = "kube", verb = verb, arguments = { ... }, key = key, title = title, account = account }
end

---Whether the cluster lacks the namespace that this rehearsal has made.
---@private
---@param ref ObjectRef
---@return boolean?
function Stage:is_in_new_namespace(ref)
  local write = self.options.dry_run and ref.namespace and self.written["v1 Namespace " .. ref.namespace]
  return write and not write.before
end

---@private
---@param account Account?
---@param target Object|ObjectRef
---@param options? table
---@param watch? Watch
---@return Object?
---@return Failure?
function Stage:get(account, target, options, watch)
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
  local object, failure = self:ask(request)
  return object, self.brings_crd and failures.is_absence(failure) and requests.not_found(ref) or failure
end

---@private
---@param account Account?
---@param query Query
---@param watch? Watch
---@return Object[]?
---@return Failure?
function Stage:list(account, query, watch)
  local scope = query.namespace and "in " .. query.namespace or "in all namespaces"
  local detail =
    table.concat(tables.concat({ query.apiVersion }, { query.labelSelector }, { query.fieldSelector }), " ")
  detail = detail .. (query.keep and " keeping " .. table.concat(query.keep, ",") or "")
  local request = kube_request(account, "list", ("each %s %s"):format(query.kind, scope), detail, query)
  request.watch = watch
  local listed, failure = self:ask(request)
  if not listed then
    return nil, failure
  end
  local found, by_identity = self.rt.json.array(), {}
  for _, object in ipairs(listed) do
    by_identity[requests.identity(object)] = object
  end
  for identity, write in pairs(self.written) do
    local is_found = write.after and selectors.matches(query, write.after)
    by_identity[identity] = is_found and selectors.trim(tables.copy(self.rt, write.after), query.keep) or nil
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
function Stage:watches_of(account, ref)
  local found = {}
  for _, watch in ipairs(account and {} or self.watches) do
    local namespace = watch.own_namespace and self.rt.namespace or watch.namespace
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
function Stage:cached(account, target)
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
function Stage:cached_list(account, query)
  local watch = not (query.labelSelector or query.fieldSelector) and self:watches_of(account, query)[1]
  if not watch then
    return self:list(account, query)
  end
  local wanted = { apiVersion = query.apiVersion, kind = query.kind, namespace = query.namespace }
  wanted.labelSelector, wanted.fieldSelector, wanted.keep = watch.labelSelector, watch.fieldSelector, watch.keep
  local objects, failure = self:list(account, wanted, watch)
  local found = objects and self.rt.json.array()
  for _, object in ipairs(objects or {}) do
    local is_under_term = not query.index or tables.index_of(watch.index(self.rt, object), query.index)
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
function Stage:put(ref, after, before)
  local identity = requests.identity(ref)
  if not self.written[identity] then
    self.written[identity] = { ref = ref, before = before, step = self.step }
    table.insert(self.writes, self.written[identity])
  end
  self.written[identity].after, self.written[identity].step = after, self.step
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
function Stage:dry_run(account, verb, target, patch, options)
  local digest = self.rt.hash.sha256(self.rt.json.encode({ target, patch or {}, options }))
  local title = "a dry run of " .. requests.title(target)
  return self:ask(kube_request(account, verb, title, digest, target, options, patch))
end

---What a write leaves, without a server: no defaults, and no admission.
---@private
---@param account Account?
---@param verb string
---@param target Object|ObjectRef
---@param patch? table
---@return Object?
---@return Failure?
function Stage:work_out(account, verb, target, patch)
  local rt, identity, live, failure = self.rt, requests.identity(target), nil, nil
  if self.by_site or verb == "patch" or self.written[identity] then -- bundled code makes names that are not in use
    live, failure = self:get(account, target)
  end
  if failure and (failure.kind ~= "NotFound" or verb == "patch" or verb == "update") then
    return nil, failure
  elseif live and verb == "create" then
    return nil, { kind = "AlreadyExists", status = 409, message = requests.title(target) .. " already exists" }
  elseif rt.json.is_array(patch) then
    return self:cannot_know(requests.unknown(requests.title(target), "only a server works out a JSON patch"))
  end
  local object = merge_patch(rt, verb ~= "update" and live or nil, tables.copy(rt, patch or target))
  local given = { uid = rt.hash.sha256(identity):sub(1, 32), creationTimestamp = rt.time.format(self.now) }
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
function Stage:write(account, verb, target, patch, options)
  options = tables.merge(options)
  local ref = requests.ref(target)
  if options.subresource and options.subresource ~= "status" then
    local what = ("the reply of %s/%s"):format(requests.title(ref), options.subresource)
    return self:cannot_know(requests.unknown(what, "a rehearsal does not ask for it"))
  elseif options.dry_run or ref.kind:find("%u%l+Review$") and ref.apiVersion:find("^auth%l+%.k8s%.io/") then
    return self:dry_run(account, verb, target, patch, options)
  end
  local earlier, before, after, failure, warnings = self.written[requests.identity(ref)], nil, nil, nil, nil
  local is_sent = self.options.dry_run and (account or self.mutated[target])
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
      self.rehearsal.note("the server cannot check an object whose namespace or kind the release has yet to bring")
    end
  end
  if after then
    local write = self:put(ref, after, before)
    write.given, write.account = target, account
  end
  return tables.copy(self.rt, after), failure, warnings
end

---@private
---@param account Account?
---@return Kube
function Stage:kube(account)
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
    return self:ask(kube_request(nil, "resource", title, "", { apiVersion = kind.apiVersion, kind = kind.kind }))
  end
  for _, verb in ipairs({ "group", "groups", "resources" }) do
    kube[verb] = function(name)
      return self:ask(kube_request(nil, verb, "the API " .. (name or "groups"), "", name))
    end
  end
  kube.logs = function(pod)
    local title = ("the log of Pod %s/%s"):format(pod.namespace, pod.name)
    return self:ask(kube_request(account, "logs", title, self.rt.json.encode(pod), pod))
  end
  kube.as = function(namespace, name)
    return self:kube({ namespace = namespace, name = name })
  end
  return kube
end

---@private
---@return Git
function Stage:git()
  local git = {}
  for _, verb in ipairs({ "resolve", "tags", "branches", "read", "list" }) do
    git[verb] = function(remote, revision, path)
      revision, path = type(revision) == "string" and revision or nil, type(path) == "string" and path or nil
      local words = table.concat(tables.concat({ remote.url }, { revision }, { path }), " ")
      local key = ("%s %s%s"):format(verb, words, remote.password and "" or " with no token")
      local title = "the repository " .. remote.url
      return self:ask({ service = "git", verb = verb, arguments = { remote, revision, path }, key = key, title = title })
    end
  end
  return git
end

---@private
---@param request HttpRequest
---@return HttpResponse?
---@return Failure?
function Stage:send(request)
  local rt, body = self.rt, request.body or request.json or request.form
  local title = ("%s %s"):format(request.method or (body and "POST" or "GET"), rt.secret.scrub(tostring(request.url)))
  if self.step == "rollout" then -- from here on, a request would be the run itself
    return self:cannot_know(requests.unknown(title, "a rehearsal starts no run"))
  end
  local digest = body and " " .. rt.hash.sha256(rt.json.encode({ requests.redacted(rt, body) })):sub(1, 12) or ""
  return self:ask({ service = "http", verb = "request", arguments = { request }, key = title .. digest, title = title })
end

---@private
---@return StageView
function Stage:view()
  local console = self.rehearsal.console
  local view = { note = self.rehearsal.note, rest = console.rest, last_line = console.last_line }
  for _, method in ipairs({ "cannot_know", "put" }) do
    view[method] = function(_, ...)
      return self[method](self, ...)
    end
  end
  return setmetatable(view, {
    __metatable = false,
    __index = function(_, field)
      return SHARED[field] and self[field] or nil
    end,
    __newindex = function(_, field, value)
      self[SHARED[field] and field] = value
    end,
  })
end

---@param rehearsal Rehearsal
---@param policy Policy
---@param options PlayOptions
---@return Stage
function Stage.new(rehearsal, policy, options)
  local real, memos, kept, nonces = rehearsal.rt, {}, {}, 0
  local self = { rehearsal = rehearsal, options = options, watches = policy.play.watches(), now = rehearsal.now }
  self.step, self.unknown, self.secrets, self.mutated, self.writes, self.written = "gates", {}, {}, {}, {}, {}
  setmetatable(self, Stage)
  local function nothing() end
  local own = { guard = real.guard }
  for _, name in ipairs(PURE) do
    own[name] = tables.merge(real[name])
  end
  self.rt = tables.merge(own, {
    stage = self:view(),
    namespace = rehearsal.namespace,
    policy = { version = policy.version },
    kube = self:kube(),
    git = self:git(),
    http = {
      proxies = tables.merge,
      request = function(request)
        return self:send(request)
      end,
    },
    kustomize = function(folder)
      local title = ("the Kustomize build of %s in %s"):format(folder, self.repository)
      local arguments = { { url = self.repository }, self.commit, folder }
      return self:ask({ service = "kustomize", verb = "build", arguments = arguments, key = title, title = title })
    end,
    log = { debug = nothing, info = nothing, warn = nothing, error = nothing },
    metrics = { add = nothing, set = nothing, observe = nothing },
    backoff = tables.merge(real.backoff, {
      retry = function(_, call)
        return call()
      end,
    }),
    memo = {
      get = function(key)
        return memos[key]
      end,
      set = function(key, value)
        memos[key] = value
      end,
    },
    secret = tables.merge(real.secret, {
      cached = function(_, fetch)
        local value, outcome = fetch()
        return value, not value and outcome or nil, value and outcome
      end,
      keep = function(key, text)
        kept[key] = text
        return true
      end,
      kept = function(key)
        return kept[key]
      end,
    }),
    hash = tables.merge(real.hash, {
      nonce = function()
        nonces = nonces + 1
        return real.hash.sha256("rehearsal " .. nonces)
      end,
    }),
    time = tables.merge(real.time, {
      now = function()
        if self.reads and self.by_site then
          table.insert(self.reads, "the time")
        end
        return self.now
      end,
    }),
  })
  return self
end

return Stage
