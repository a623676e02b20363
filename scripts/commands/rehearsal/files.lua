-- A source with no cluster and no network: objects from files, checkouts, and the replies of a capture. What the operator
-- itself would have made is absent, and the cluster is plain Kubernetes. Anything else that is missing is not known.
local KIND = require("lib.deployment_kind")
local failures = require("lib.failures")
local names = require("lib.names")
local requests = require("commands.rehearsal.requests")
local schema = require("lib.schema")
local selectors = require("lib.selectors")
local settings = require("services.settings")
local step = require("lib.step")
local tables = require("lib.tables")
local validation = require("lib.validation")

---@class Files: Source
---@field is_lenient? boolean what is missing is taken to be absent, with a note
---@field replies table<string, Reply> by request
---@field folder? string of the capture
---@field private rehearsal Rehearsal
---@field private by_kind table<string, Object[]>
---@field private by_name table<string, Object[]>
---@field private absent Object[] with `absent: true`, and with no name for every one that the files lack
---@field private git_secrets table<string, true>
local Files = {}
Files.__index = Files

---An empty one says that the objects have the whole answer, even if that is none.
---@alias Reply { result: any, file: string?, failure: Failure? }

local STAND_IN_SETTINGS = { gitBaseURL = "https://git.example.com", ansibleRunnerImage = "ansible-runner" }
local STAND_IN_UID = "00000000-0000-0000-0000-000000000000"
local HAS_VALUES = tables.set("ConfigMap Secret")
local CLUSTER_SCOPED = tables.set([[
  APIService ClusterCatalog ClusterExtension ClusterIssuer ClusterRole ClusterRoleBinding ConsoleCLIDownload ConsoleLink
  ConsoleNotification ConsolePlugin ConsoleQuickStart ConsoleYAMLSample CSIDriver CustomResourceDefinition IngressClass
  MutatingWebhookConfiguration Namespace PersistentVolume PriorityClass RuntimeClass StorageClass
  ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration
]])

---@param rehearsal Rehearsal
---@param path string
---@return Object[]
function Files.read(rehearsal, path)
  rehearsal.console.rest()
  local objects, failure = rehearsal.rt.yaml.objects(step.need(rehearsal.console.read(path)))
  for _, object in ipairs(step.need(objects, failure and failures.explain(failure, path, "ConfigError"))) do
    object.metadata = type(object.metadata) == "table" and object.metadata or {}
    for key in pairs(object.metadata) do
      object.metadata[key] = tables.dig(object.metadata, key)
    end
  end
  return assert(objects)
end

---@param objects Object[]
---@return Deployment[]
function Files.deployments(objects)
  local found = {}
  for _, object in ipairs(objects) do
    local is_ours = object.apiVersion == KIND.apiVersion and object.kind == KIND.kind
    found[#found + 1] = is_ours and not tables.dig(object, "absent") and object or nil
  end
  return found
end

---What kubectl or the API server would refuse.
---@param rehearsal Rehearsal
---@param deployment Object
---@param is_lax? boolean an unknown field is only dropped, as it is for the operator
---@return Failure?
function Files.problem(rehearsal, deployment, is_lax)
  rehearsal.console.rest()
  rehearsal.rules = rehearsal.rules or schema.of_deployment(rehearsal.rt)
  local findings = schema.check(rehearsal.rt, rehearsal.rules, deployment)
  if not findings.problems[1] then
    findings.problems = validation.problems(deployment.spec)
  end
  for _, path in ipairs(findings.unknown) do
    if is_lax then
      rehearsal.note(("%s is not a field, so a child does not get it"):format(path))
    else
      table.insert(findings.problems, path .. " is not a field")
    end
  end
  if not names.is_valid(deployment.metadata.name) then
    table.insert(findings.problems, "metadata.name " .. (deployment.metadata.name and names.RULE or "is required"))
  end
  if type(deployment.metadata.namespace or "") ~= "string" then
    table.insert(findings.problems, "metadata.namespace must be text")
  end
  return findings.problems[1] and failures.config(table.concat(findings.problems, "; "))
end

---Makes a Deployment what it is when it has just been created.
---@param deployment Deployment edited in place
---@param namespace string if it names none
---@return Deployment
function Files.as_new(deployment, namespace)
  local metadata = tables.merge({ namespace = namespace, generation = 1 }, deployment.metadata, { uid = STAND_IN_UID })
  metadata.finalizers, metadata.deletionTimestamp = nil, nil
  if tables.dig(metadata, "annotations", names.RECORD) then -- it would count as restored
    metadata.annotations[names.RECORD] = nil
  end
  deployment.metadata, deployment.status = metadata, { phase = "Pending" }
  return deployment
end

---The objects' own settings, over stand-ins. A folder takes no certificates, and any provider's token is a stand-in.
---@param objects Object[]
---@return Object config_map
local function settings_in(objects)
  local written
  for _, object in ipairs(objects) do
    if object.kind == "ConfigMap" and object.metadata.name == settings.watch.name then
      written = written or {}
      for key, value in pairs(type(object.data) == "table" and object.data or {}) do
        written[key] = tostring(value)
      end
    end
  end
  local data = tables.merge(STAND_IN_SETTINGS, written)
  if not tables.dig(written, "gitBaseURL") then -- the site's hosts are not known
    data.gitHosts = data.gitHosts or "*"
  end
  local has_token = not written or settings.parse(data).credentialProvider ~= "none"
  data.credentialProvider, data.gitSecret = has_token and "secret" or "none", requests.STAND_IN_TOKEN
  data.caBundleConfigMap = nil
  local metadata = { name = settings.watch.name, resourceVersion = "offline" }
  return { apiVersion = "v1", kind = "ConfigMap", metadata = metadata, data = data }
end

---@param rehearsal Rehearsal
---@param objects Object[]
---@param capture? { folder: string, replies: table<string, Reply> }
---@return Files
function Files.new(rehearsal, objects, capture)
  local self = tables.merge(
    { rehearsal = rehearsal, replies = {}, by_kind = {}, by_name = {}, absent = {}, git_secrets = {} },
    capture
  )
  for _, object in ipairs(tables.concat(not capture and { settings_in(objects) } or nil, objects)) do
    if tables.dig(object, "absent") then
      table.insert(self.absent, object)
    else
      table.insert(tables.ensure(self.by_kind, tostring(object.kind)), object)
      table.insert(tables.ensure(self.by_name, tostring(object.metadata.name)), object)
    end
    self.git_secrets[tables.dig(object, "spec", "gitSecret") or ""] = true
  end
  return setmetatable(self, Files)
end

---A copy, as rt.kube would give it.
---@param rt Runtime
---@param written Object
---@return Object
local function as_served(rt, written)
  local object = tables.copy(rt, written)
  if object.kind == "Secret" then
    local data = {}
    for _, field in ipairs({ "data", "stringData" }) do
      for key, value in pairs(type(object[field]) == "table" and object[field] or {}) do
        local secret = rt.secret.wrap(tostring(value))
        data[key] = field == "data" and secret or rt.hash.base64(secret)
      end
    end
    object.data, object.stringData = data, nil
    object.metadata = tables.merge({ uid = STAND_IN_UID, resourceVersion = "0" }, object.metadata)
  end
  return object
end

---A Secret or ConfigMap that has every key, for the valuesFrom that the files do not supply. One for Git gets no
---ca.crt, which would have to be a certificate.
---@private
---@param ref ObjectRef
---@return Object
function Files:placeholder(ref)
  local rt, is_secret = self.rehearsal.rt, ref.kind == "Secret"
  local is_for_git = is_secret and (self.git_secrets[ref.name] or ref.name == requests.STAND_IN_TOKEN)
  local data = setmetatable({}, {
    __index = function(_, key)
      local value = not (is_for_git and key == "ca.crt") and ("<%s of %s %s>"):format(key, ref.kind, ref.name) or nil
      return value and is_secret and rt.hash.base64(rt.secret.wrap(value)) or value
    end,
  })
  local metadata = { namespace = ref.namespace, name = ref.name, uid = STAND_IN_UID, resourceVersion = "0" }
  return { apiVersion = "v1", kind = ref.kind, metadata = metadata, data = data }
end

---@private
---@param query Query|ObjectRef
---@return Object[]
function Files:find(query)
  local found, name = self.rehearsal.rt.json.array(), tables.dig(query, "name")
  for _, object in ipairs((name and self.by_name or self.by_kind)[name or query.kind] or {}) do
    found[#found + 1] = selectors.matches(query, object) and as_served(self.rehearsal.rt, object) or nil
  end
  return found
end

---Whether what the files have is all that there is.
---@private
---@param request StageRequest a get or a list
---@return boolean
function Files:is_complete(request)
  local wanted = request.arguments[1]
  for _, absent in ipairs(self.absent) do
    local metadata = absent.metadata
    local covers = (metadata.name or wanted.name) == wanted.name
      and (metadata.namespace or wanted.namespace) == wanted.namespace
    if covers and absent.apiVersion == wanted.apiVersion and absent.kind == wanted.kind then
      return true
    end
  end
  return self.replies[request.key] ~= nil
end

---@private
---@param request StageRequest
---@param what string that `render` does not do
---@return nil
---@return Failure
function Files:lacks(request, what)
  local remedy = (request.verb == "get" or request.verb == "list") and "; add it, or declare it `absent: true`" or ""
  local unknown =
    requests.unknown(request.title, (self.folder and "the capture" or "the folder") .. " lacks it" .. remedy)
  return nil,
    tables.merge(unknown, self.is_lenient and { kind = "Offline", message = "render does not " .. what } or nil)
end

---@private
---@param request StageRequest
---@return Object? object
---@return Failure? failure
function Files:get(request)
  local ref = request.arguments[1]
  local object, is_plumbing = self:find(ref)[1], request.watch and (request.watch.name or not request.by_site)
  if object then
    return object
  elseif self:is_complete(request) or is_plumbing or ref.name == settings.defaults_watch.name then
    return nil, requests.not_found(ref)
  elseif ref.name == requests.STAND_IN_TOKEN then
    return self:placeholder(ref)
  elseif request.account and HAS_VALUES[ref.kind] and (self.is_lenient or not (request.by_site or self.folder)) then
    return self:placeholder(ref)
  elseif not self.is_lenient then
    return self:lacks(request, "read it")
  end
  local message = "%s %s is taken to be absent; if the cluster has it, add it to the file"
  self.rehearsal.note(message:format(ref.kind, ref.name))
  return nil, requests.not_found(ref)
end

---@private
---@param request StageRequest
---@return any result
---@return Failure? failure
function Files:kube(request)
  local verb, first = request.verb, request.arguments[1]
  if verb == "get" then
    return self:get(request)
  elseif verb == "list" then
    local is_known = self:is_complete(request) or self.is_lenient or not request.by_site
    if is_known or (self.by_kind[first.kind] and not self.folder) then
      return self:find(first)
    end
  elseif verb == "resource" and first.apiVersion:find("^security%.openshift%.io/") then
    return nil, { kind = "NoSuchKind", retryable = true, message = "with no cluster, plain Kubernetes is assumed" }
  elseif verb == "resource" then
    return { plural = first.kind:lower() .. "s", namespaced = not CLUSTER_SCOPED[first.kind] }
  end
  return self:lacks(request, "know " .. request.title)
end

---@param request StageRequest
---@return any result
---@return Failure? failure
function Files:ask(request)
  local rehearsal, reply = self.rehearsal, self.replies[request.key] or {}
  if rehearsal.checkouts:has(request) then
    return rehearsal.checkouts:ask(request)
  elseif reply.file then
    return rehearsal.console.read(reply.file, self.folder)
  elseif reply.result or reply.failure then
    return tables.copy(rehearsal.rt, reply.result), tables.copy(rehearsal.rt, reply.failure)
  elseif request.service == "kube" then
    return self:kube(request)
  elseif request.service == "http" then
    return self:lacks(request, "send HTTP requests")
  end
  local words = "name its checkout with --repo"
  return nil,
    tables.merge(requests.unknown(request.title, words), { kind = "Offline", retryable = false, message = words })
end

---It keeps no answers.
function Files.tidy(_) end

return Files
