-- A source that asks the world, with the user's own rights. All that a rehearsal sends goes through this file, which
-- knows only reads and dry runs. A refusal of the user's, or a fault on the way, says nothing about what the operator
-- would get, so it makes the answer unknown.
local failures = require("lib.failures")
local refusals = require("lib.refusals")
local requests = require("commands.rehearsal.requests")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")

---@class ClusterSource: Source
---@field is_fleet? boolean many Deployments are rehearsed, so a kind that the operator watches is listed once
---@field private rehearsal Rehearsal
---@field private rt Runtime
---@field private answers table<string, table> by request
---@field private size integer of the answers, in bytes
---@field private listings table<string, table<string, string>|false>
---@field private operator? Kube|false
local Cluster = {}
Cluster.__index = Cluster

local READS = tables.set("get list logs resource group groups resources")
local DRY_RUNS = tables.set("create update apply patch")
local OPERATOR = "itz-deployer" -- the name of its service account, and of its namespace by default
local ROOM = 8 * 1024 * 1024 -- bytes of answers, which take several times that as tables
local NOT_READABLE = [[
Not known: ConfigMap %s/%s: you may not read it, and no rehearsal can do without.
If the operator is in another namespace, name that with --operator-namespace. An administrator can let you read it:
  kubectl create rolebinding NAME -n %s --clusterrole=itz-deployer-policy-reader --user=YOU]]

---Reads the settings or the policy.
---@param rt Runtime
---@param namespace string
---@param name string
---@return Object?
function Cluster.config_map(rt, namespace, name)
  local object, failure = rt.kube.get({ apiVersion = "v1", kind = "ConfigMap", namespace = namespace, name = name })
  step.check(refusals.is_forbidden(failure) and failures.config(NOT_READABLE:format(namespace, name, namespace)) or nil)
  return step.optional(object, failure)
end

---@param rt Runtime
---@return string namespace the one that has settings
function Cluster.find_operator(rt)
  for _, name in ipairs({ settings.watch.name, settings.defaults_watch.name }) do
    local query = { apiVersion = "v1", kind = "ConfigMap", fieldSelector = "metadata.name=" .. name, keep = {} }
    local found, failure = rt.kube.list(query)
    if refusals.is_forbidden(failure) then
      found, failure = { (Cluster.config_map(rt, OPERATOR, name)) }, nil
    end
    local namespaces = {}
    for index, object in ipairs(step.need(found, failure)) do
      namespaces[index] = object.metadata.namespace
    end
    if namespaces[2] then
      local message = "there are operators in %s: choose one with --operator-namespace"
      step.fail(failures.config(message:format(table.concat(namespaces, ", "))))
    elseif namespaces[1] then
      return namespaces[1]
    end
  end
  return step.need(
    nil,
    failures.config("cannot find the operator's settings: name their namespace with --operator-namespace")
  )
end

---@param rehearsal Rehearsal
---@return ClusterSource
function Cluster.new(rehearsal)
  return setmetatable({ rehearsal = rehearsal, rt = rehearsal.rt, answers = {}, size = 0, listings = {} }, Cluster)
end

---All that a query finds. They are kept as JSON, since ten thousand tables would not fit.
---@param query Query|Watch
---@return table<string, string>? objects by identity
---@return Failure? failure
function Cluster:listing(query)
  local wanted = { apiVersion = query.apiVersion, kind = query.kind, namespace = query.namespace, keep = query.keep }
  wanted.labelSelector, wanted.fieldSelector = query.labelSelector, query.fieldSelector
  local key, objects, token = self.rt.json.encode(wanted), {}, nil
  while self.listings[key] == nil do
    local page, failure
    page, failure, token = self.rt.kube.page(wanted, token)
    if not page then
      self.listings[key] = false
      return nil, failure
    end
    for _, object in ipairs(page) do
      objects[requests.identity(object)] = self.rt.json.encode(object)
    end
    self.listings[key] = not token and objects or nil
    self.rehearsal.console.rest()
  end
  return self.listings[key] or nil
end

---A hook may ask for what the operator has no right to. Only a user who may act as the operator can find that out.
---@private
---@return Kube?
function Cluster:as_operator()
  if self.operator == nil then
    local namespace = self.rehearsal.namespace
    local kube = self.rt.kube.as(namespace, OPERATOR)
    local _, failure = kube.get(tables.merge(settings.watch, { namespace = namespace }))
    self.operator = not failures.unless_absent(failure) and kube
  end
  if not self.operator then
    self.rehearsal.note("hooks have read with your rights; whether the operator has those is not checked")
  end
  return self.operator or nil
end

---@private
---@param request StageRequest
---@return any result
---@return Failure? failure
---@return string[]? warnings
function Cluster:kube(request)
  local verb, arguments, account = request.verb, request.arguments, request.account
  if not READS[verb] then
    local target, options = arguments[1], tables.merge(arguments[2], { dry_run = true })
    assert(DRY_RUNS[verb] and (options.subresource or "status") == "status")
    arguments = verb == "patch" and { target, arguments[3] or {}, options } or { target, options }
  end
  local other = account and self.rt.kube.as(account.namespace, account.name)
    or (request.by_site or not READS[verb]) and self:as_operator()
  local result, failure, warnings = (other or self.rt.kube)[verb](table.unpack(arguments))
  if account and refusals.is_forbidden(failure) and failure.message:find("cannot impersonate") then
    local message = "you may not act as service account %s/%s, so whether it has the rights is not checked"
    self.rehearsal.note(message:format(account.namespace, account.name))
    other, result, failure, warnings = nil, self.rt.kube[verb](table.unpack(arguments))
  end
  local is_refused = not other and refusals.lacks_permission(failure)
  if is_refused and request.watch and request.watch.name and request.watch.kind == "Secret" then
    self.rehearsal.note(
      ("you may not read Secret %s, so runs are shown as if it were absent"):format(request.watch.name)
    )
    return nil, requests.not_found(arguments[1])
  elseif is_refused then
    return nil, requests.unknown(request.title, READS[verb] and "you may not read it" or "you may not write it")
  elseif failure and (failure.status == 401 or (failure.retryable and failure.kind ~= "NoSuchKind")) then
    return nil, requests.unknown(request.title, failure.message)
  end
  return result, failure, warnings
end

---@private
---@param request StageRequest
---@return any result
---@return Failure? failure
function Cluster:git(request)
  local remote = request.arguments[1]
  local lacks_token = remote.password and self.rt.secret.reveal(remote.password) == requests.STAND_IN_TOKEN
  remote = lacks_token and { url = remote.url, ca = remote.ca } or remote
  local result, failure = self.rt.git[request.verb](remote, table.unpack(request.arguments, 2))
  if failure and lacks_token and tables.index_of({ 401, 403, 404 }, failure.status) then
    return nil, requests.unknown(request.title, "there are no credentials for it; name a checkout with --repo")
  elseif failure and (failure.retryable or failure.kind == "Certificate") then
    return nil, requests.unknown(request.title, failure.message)
  end
  return result, failure
end

---@private
---@param request StageRequest
---@return HttpResponse? response
---@return Failure? failure
function Cluster:http(request)
  if not self.rehearsal.console.options["send-http"] then
    return nil, requests.unknown(request.title, "it is sent only with --send-http")
  end
  local response, failure = self.rt.http.request(request.arguments[1])
  if failure and not failure.response then -- the operator is on another network
    return nil, requests.unknown(request.title, failure.message)
  end
  return response, failure
end

---@private
---@param request StageRequest
---@return nil
---@return Failure
function Cluster.kustomize(_, request)
  return nil, requests.unknown(request.title, "it needs a checkout; name one with --repo")
end

---Makes room. Call it between two Deployments, so that both policies see the same answers.
function Cluster:tidy()
  if self.size > ROOM then
    self.answers, self.size = {}, 0
  end
end

---@param request StageRequest
---@return any result
---@return Failure? failure
---@return any more
function Cluster:ask(request)
  local rt, watch, first = self.rt, request.watch, request.arguments[1]
  local is_listed = self.is_fleet and request.verb == "get" and watch and not watch.name and watch.kind ~= "Secret"
  local listing = is_listed and self:listing(assert(watch))
  if listing then
    local json = listing[requests.identity(first)]
    return json and rt.json.decode(json), not json and requests.not_found(first) or nil
  end
  -- A key has no secrets, but what one token opens is not for a Deployment that has another.
  local key = request.service == "kube" and (request.by_site and "site " or "") .. request.key
    or request.key .. rt.hash.sha256(rt.json.encode(first))
  local answer = self.answers[key]
  if not answer then
    local source = self.rehearsal.checkouts:has(request) and self.rehearsal.checkouts
    answer = source and { source:ask(request) } or { self[request.service](self, request) }
    self.answers[key] = answer
    self.size = self.size
      + #key
      + (type(answer[1]) == "string" and #answer[1] or #rt.json.encode(answer[1] or answer[2]))
  end
  return tables.copy(rt, answer[1]), tables.copy(rt, answer[2]), answer[3]
end

return Cluster
