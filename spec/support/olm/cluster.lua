---The OLM stand-in on the real API server: OLM's own CRDs, and a package server behind an APIService.
local Olm = require("spec.support.olm")
local StandIn = require("spec.support.standins.base")
local api = require("spec.support.api")
local crds = require("spec.support.crds")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")

local API_SERVICE = [[
apiVersion: v1
kind: Service
metadata: {name: packageserver, namespace: default}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.packages.operators.coreos.com}
spec:
  group: packages.operators.coreos.com
  version: v1
  groupPriorityMinimum: 2000
  versionPriority: 15
  insecureSkipTLSVerify: true
  service: {name: packageserver, namespace: default, port: %d}
]]

local function folder(version)
  return os.getenv("DEPLOYER_SHARED") .. "/crds/olm-" .. version
end

local function holds(whole, part)
  for key, value in pairs(type(part) == "table" and part or {}) do
    if type(whole) ~= "table" or not holds(whole[key], value) then
      return false
    end
  end
  return type(part) == "table" and #part == #whole or whole == part
end

local store = { list = api.list, null = json.null, serves_v0 = true, serves_v1 = true }
local applied = {}

function store.create(kind, object)
  return api.create(kind, object.metadata.name, object, object.metadata.namespace)
end

function store.status(object, status)
  return object.status and holds(object.status, status) and object
    or api.patch_status(object.kind, object.metadata.name, status, object.metadata.namespace)
end

function store.delete(object)
  api.delete(object.kind, object.metadata.name, object.metadata.namespace)
end

---The real controller writes the status. With no replica it is healthy, and with one it never is: no pod can start.
function store.run(workload, is_healthy)
  workload.spec.replicas = is_healthy and 0 or 1
  local manifest = json.encode(workload)
  if applied[workload.metadata.name] ~= manifest then
    applied[workload.metadata.name] = manifest
    kubectl.apply(manifest)
  end
end

function store.namespace(name)
  return api.get("Namespace", name) or api.create("Namespace", name, {})
end

local OnCluster = setmetatable({}, Olm)
OnCluster.__index = OnCluster

function OnCluster.start()
  local self = setmetatable(Olm.new(store), OnCluster)
  self.server = StandIn.subclass():launch({ "packages" }, {})
  kubectl.apply(API_SERVICE:format(self.server.port))
  crds.install(folder("v0"), folder("v1"))
  eventually("the package server to be aggregated", function()
    return kubectl.run({ "get", "--raw", "/apis/packages.operators.coreos.com/v1/packagemanifests" })
  end, 20)
  return self
end

---Has the package server show what has been offered.
function OnCluster:publish()
  self.server:set({ packages = self:manifests() })
end

---An APIService that does not answer would stop the removal of namespaces.
function OnCluster:stop()
  kubectl.run({ "delete", "--filename=-" }, { stdin = API_SERVICE:format(self.server.port) })
  self.server:stop()
  kubectl.run({ "delete", "--wait=false", "--filename", folder("v0"), "--filename", folder("v1") })
end

return OnCluster
