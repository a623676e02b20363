-- An rt for `render`: the repository is a folder, and the cluster is the other objects in the file.
local failures = require("lib.failures")
local offline_git = require("commands.offline_git")
local run_access = require("services.run_access")
local selectors = require("lib.selectors")
local tables = require("lib.tables")
local text = require("lib.text")

---@class OfflineRuntime: Runtime
---@field kustomize? fun(folder: string): string?, Failure? builds on the user's own machine

local offline = {}

offline.SITE_TOKEN = "stand-in-for-the-git-token"

local CLUSTER_SCOPED = tables.set([[
  APIService ClusterCatalog ClusterExtension ClusterIssuer ClusterRole ClusterRoleBinding ConsoleCLIDownload ConsoleLink
  ConsoleNotification ConsolePlugin ConsoleQuickStart ConsoleYAMLSample CSIDriver CustomResourceDefinition IngressClass
  MutatingWebhookConfiguration Namespace PersistentVolume PriorityClass RuntimeClass StorageClass
  ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration
]])

---@param what string
---@return fun(): nil, Failure
local function unavailable(what)
  return function()
    return nil, { kind = "Offline", retryable = true, message = "render does not " .. what }
  end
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
  end
  return object
end

---A Secret or ConfigMap that has every key, for the valuesFrom that the file does not supply. A gitSecret gets no
---ca.crt, which would have to be a certificate.
---@param rt Runtime
---@param ref table
---@param for_git boolean
---@return Object
local function placeholder(rt, ref, for_git)
  local data = setmetatable({}, {
    __index = function(_, key)
      if for_git and key == "ca.crt" then
        return nil
      end
      local value = ("<%s of %s %s>"):format(key, ref.kind, ref.name)
      return ref.kind == "Secret" and rt.hash.base64(rt.secret.wrap(value)) or value
    end,
  })
  return { apiVersion = "v1", kind = ref.kind, metadata = { name = ref.name }, data = data }
end

---@param objects Object[]
---@param ref table
---@return boolean
local function is_git_secret(objects, ref)
  for _, object in ipairs(ref.kind == "Secret" and objects or {}) do
    if tables.dig(object, "spec", "gitSecret") == ref.name then
      return true
    end
  end
  return false
end

---@param rt Runtime
---@param objects Object[]
---@param note fun(message: string)
---@return table
local function cluster(rt, objects, note)
  local kube =
    { event = function() end, logs = unavailable("read logs"), group = unavailable("know the versions of a group") }
  for _, verb in ipairs({ "create", "update", "apply", "patch", "status", "delete" }) do
    kube[verb] = unavailable("write to a cluster")
  end
  kube.list = function(query)
    local found, wanted = rt.json.array(), tables.merge(query, query.metadata)
    for _, object in ipairs(objects) do
      found[#found + 1] = selectors.matches(wanted, object) and as_served(rt, object) or nil
    end
    return found
  end
  kube.get = function(ref)
    local object, name = kube.list(ref)[1], (ref.metadata or ref).name
    if object then
      return object
    elseif name == offline.SITE_TOKEN then
      return placeholder(rt, ref, true)
    end
    note(("%s %s is taken to be absent; if the cluster has it, add it to the file"):format(ref.kind, name))
    return nil, { kind = "NotFound", retryable = false, message = ('%s "%s" not found'):format(ref.kind, name) }
  end
  kube.resource = function(kind)
    if kind.apiVersion:find("^security%.openshift%.io/") then
      return nil, { kind = "NoSuchKind", retryable = true, message = "render assumes plain Kubernetes" }
    end
    return { plural = kind.kind:lower() .. "s", namespaced = not CLUSTER_SCOPED[kind.kind] }
  end
  kube.cached_list, kube.page = kube.list, kube.list
  kube.cached = function(ref)
    if ref.kind == "Secret" and ref.name == run_access.GIT_SECRET then -- the operator makes it, so it needs no note
      return kube.list(ref)[1]
    end
    return kube.get(ref)
  end
  kube.as = function()
    return tables.merge(kube, {
      get = function(ref)
        if ref.kind == "Secret" or ref.kind == "ConfigMap" then
          return kube.list(ref)[1] or placeholder(rt, ref, is_git_secret(objects, ref))
        end
        return kube.get(ref)
      end,
    })
  end
  return kube
end

---@param console Console
---@param folder string from the top of the repository
---@return string? output
---@return Failure? failure
local function kustomize(console, folder)
  local path = (console.options.repo[1] .. "/" .. folder):gsub("^[^/]", "./%0") -- or github.com/a/b would be a URL to it
  local result, failure = console.run("kustomize", "build", path)
  if failure and failure.kind == "NoSuchProgram" then
    result, failure = console.run("kubectl", "kustomize", path)
  end
  if failure and failure.kind == "NoSuchProgram" then
    return nil, failures.config("a kustomization needs kustomize or kubectl on PATH", "Install one.")
  elseif result and not result.succeeded then
    return nil, failures.config("the build failed: " .. text.trim(result.errors), failures.FIX_THE_FILE)
  end
  return result and result.output, failure
end

---@param rt Runtime
---@param console Console
---@param objects Object[]
---@param note fun(message: string)
---@return OfflineRuntime
function offline.runtime(rt, console, objects, note)
  return tables.merge(rt, {
    kube = cluster(rt, objects, note),
    http = { request = unavailable("send HTTP requests"), proxies = tables.merge },
    git = offline_git.new(rt, console),
    kustomize = function(folder)
      return kustomize(console, folder)
    end,
  })
end

return offline
