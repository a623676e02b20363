---A stand-in for OLM's controllers, written from their documented behaviour. It moves only when `step` is called, and
---runs no pod. `spec.support.olm.mock` and `.cluster` give it a cluster.
local v0 = require("spec.support.olm.v0")
local v1 = require("spec.support.olm.v1")

---@class spec.OlmPackage
---@field name string
---@field channels? table<string, string[]> versions, the lowest first; default: `stable` with VERSIONS
---@field csv? string what its CSVs' names begin with; default: its name
---@field catalog? string default: community
---@field namespace? string the catalog's; default: olm, the global one
---@field modes? string[] default: all four
---@field skips? boolean any version upgrades straight to the head
---@field needs? string a CSV that its plans bring along
---@field no_entries? boolean as an OLM from before November 2022
---@field deprecated? string

---@class spec.Olm
---@field store table list(kind), create(kind, object), status(object, status), delete(object)
---@field packages spec.OlmPackage[]
---@field stuck table<string, table> by CSV or bundle: a status that the CSV keeps, or an extension's Progressing
---@field failing_plans table<string, string> by CSV: why its plan fails
---@field copy_to string[] the namespaces that get copies of the CSVs that watch all
---@field images table<string, boolean> those that a ClusterCatalog can pull
---@field needs_account? boolean as OLM v1 up to v1.10
local Olm = { VERSIONS = { "1.0.0", "1.1.0", "1.2.0", "2.0.0" } }
Olm.__index = Olm

function Olm.new(store)
  local olm = { store = store, packages = {}, stuck = {}, failing_plans = {}, copy_to = {}, images = {} }
  olm.plans_made, olm.steps_by_plan = 0, {}
  return setmetatable(olm, Olm)
end

---Puts a package into a catalog, which is made if need be.
---@param package spec.OlmPackage
---@return spec.OlmPackage
function Olm:offer(package)
  package.channels = package.channels or { stable = { table.unpack(Olm.VERSIONS) } }
  package.csv, package.catalog = package.csv or package.name, package.catalog or "community"
  package.namespace = package.namespace or "olm"
  local is_known = false
  for _, other in ipairs(self.packages) do
    is_known = is_known or (other.catalog == package.catalog and other.namespace == package.namespace)
  end
  table.insert(self.packages, package)
  if not is_known and self.store.serves_v0 then
    v0.add_catalog(self, package.catalog, package.namespace, "READY")
  end
  return package
end

---The status of each PackageManifest.
function Olm:manifests()
  local statuses = {}
  for index, package in ipairs(self.packages) do
    statuses[index] = v0.manifest(package)
  end
  return statuses
end

---Subscribes as an administrator would, with an OperatorGroup unless the namespace has one.
---@param spec table more of the Subscription's
---@param targets? string[] default: all namespaces
function Olm:subscribe(package, namespace, spec, targets)
  self.store.namespace(namespace)
  if not self.store.list("OperatorGroup", namespace)[1] then
    self:add_group(namespace, "by-hand", targets and { targetNamespaces = targets })
  end
  spec.name, spec.source, spec.sourceNamespace = package, spec.source or "community", spec.sourceNamespace or "olm"
  return self.store.create(
    "Subscription",
    { metadata = { namespace = namespace, name = "by-hand-" .. package }, spec = spec }
  )
end

function Olm:add_group(namespace, name, spec)
  self.store.namespace(namespace)
  return self.store.create("OperatorGroup", { metadata = { namespace = namespace, name = name }, spec = spec })
end

function Olm:step()
  if self.store.serves_v0 then
    v0.step(self)
  end
  if self.store.serves_v1 then
    v1.step(self)
  end
end

return Olm
