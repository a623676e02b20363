---The calls of `kubectl` that specs repeat most, over one connection and with no program to start.
local cluster = require("spec.support.cluster")
local connect = require("spec.support.line_client")
local json = require("spec.support.json")

local M = {}

local GROUP_OF = {
  application = "argoproj.io/v1alpha1",
  argocd = "argoproj.io/v1beta1",
  catalogsource = "operators.coreos.com/v1alpha1",
  clustercatalog = "olm.operatorframework.io/v1",
  clusterextension = "olm.operatorframework.io/v1",
  clusterrole = "rbac.authorization.k8s.io/v1",
  clusterrolebinding = "rbac.authorization.k8s.io/v1",
  clusterserviceversion = "operators.coreos.com/v1alpha1",
  configmap = "v1",
  consolenotification = "console.openshift.io/v1",
  deployment = "techzone.techzone.ibm.com/v1alpha1",
  event = "v1",
  installplan = "operators.coreos.com/v1alpha1",
  job = "batch/v1",
  namespace = "v1",
  operatorgroup = "operators.coreos.com/v1",
  pipeline = "tekton.dev/v1",
  pipelinerun = "tekton.dev/v1",
  pod = "v1",
  resourcequota = "v1",
  role = "rbac.authorization.k8s.io/v1",
  rolebinding = "rbac.authorization.k8s.io/v1",
  route = "route.openshift.io/v1",
  secret = "v1",
  serviceaccount = "v1",
  subscription = "operators.coreos.com/v1alpha1",
  task = "tekton.dev/v1",
  taskrun = "tekton.dev/v1",
}

local function api_version(kind)
  return GROUP_OF[kind:lower()] or error("spec.support.api does not know the kind " .. kind, 3)
end

local function path_of(kind, name, namespace)
  local group = api_version(kind)
  return (group == "v1" and "/api/v1" or "/apis/" .. group)
    .. (namespace and "/namespaces/" .. namespace or "")
    .. ("/%ss"):format(kind:lower())
    .. (name and "/" .. name or "")
end

local send

---@return table? reply nil for a GET or DELETE of what is absent
local function call(method, path, body)
  send = send or connect(cluster.server(), cluster.ca_file())
  local headers = {
    Authorization = "Bearer " .. cluster.admin_token(),
    ["Content-Type"] = method == "PATCH" and "application/merge-patch+json" or "application/json",
    ["User-Agent"] = "kubectl",
  }
  local reply = send({ method = method, path = path, headers = headers, body = body and json.encode(body) })
  local text, status = reply.body, reply.status
  if status == 404 and (method == "GET" or method == "DELETE") then
    return nil
  elseif status >= 300 then
    error(("%s %s: %d %s"):format(method, path, status, text), 3)
  end
  return json.decode(text)
end

---@param kind string such as "Job". "Deployment" is ours.
---@param name string
---@param namespace? string
---@return table? object nil if it is absent
function M.get(kind, name, namespace)
  return call("GET", path_of(kind, name, namespace))
end

---@param kind string
---@param namespace? string default: all
---@param query? string such as "labelSelector=app=web"
---@return table[] objects none if the kind is not installed
function M.list(kind, namespace, query)
  local list = call("GET", path_of(kind, nil, namespace) .. "?" .. (query or ""))
  return list and list.items or {}
end

---@param kind string
---@param name string
---@param fields table all but apiVersion, kind and the name
---@param namespace? string
---@return table object
function M.create(kind, name, fields, namespace)
  local object = json.decode(json.encode(json.object(fields)), json.null)
  object.apiVersion, object.kind, object.metadata = api_version(kind), kind, object.metadata or {}
  object.metadata.name = name
  return assert(call("POST", path_of(kind, nil, namespace), object))
end

---@param kind string
---@param name string
---@param patch table a merge patch
---@param namespace? string
---@return table object
function M.patch(kind, name, patch, namespace)
  return assert(call("PATCH", path_of(kind, name, namespace), patch))
end

---@param kind string
---@param name string
---@param status table a merge patch
---@param namespace? string
---@return table object
function M.patch_status(kind, name, status, namespace)
  return assert(call("PATCH", path_of(kind, name, namespace) .. "/status", { status = status }))
end

---Does not wait.
---@param kind string
---@param name? string default: all in the namespace
---@param namespace? string
function M.delete(kind, name, namespace)
  call("DELETE", path_of(kind, name, namespace), { propagationPolicy = "Background" })
end

return M
