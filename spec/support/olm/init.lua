---A stand-in for OLM's controllers, written from their source and from recordings of a real one. It moves only when
---`step` is called, and runs no pod. `spec.support.olm.mock` and `.cluster` give it a cluster.
local catalog = require("spec.support.olm.v0.catalog")
local v0 = require("spec.support.olm.v0")
local v1 = require("spec.support.olm.v1")

---@class spec.OlmPackage
---@field name string
---@field channels? table<string, string[]> each version replaces the one before; default: `stable` with VERSIONS
---@field csv? string what its CSVs' names begin with; default: its name
---@field catalog? string default: community
---@field namespace? string the catalog's; default: olm, the global one
---@field modes? string[] default: all four
---@field skips? boolean any version upgrades straight to the head
---@field has_crd? boolean
---@field needs? string a package that it depends on
---@field needs_as? "olm.gvk.required"|"olm.constraint" default: by the package's name
---@field is_loading? boolean the package server does not show it yet
---@field no_entries? boolean as an OLM from before November 2022
---@field deprecated? string

---@class spec.Olm
---@field store table list(kind), create(kind, object), status(object, status), delete(object),
---run(workload, is_healthy) and null
---@field packages spec.OlmPackage[]
---@field stuck table<string, table> by CSV or bundle: a status that the CSV keeps, or an extension's Progressing
---@field failing_plans table<string, string> by CSV: why its plan fails
---@field forbidden_plans table<string, string> by CSV: the error with which its plan retries
---@field unpullable table<string, true> the CSVs whose bundles cannot be pulled
---@field crashing table<string, true> the bundles whose pods do not get ready under OLM v1
---@field crds table<string, string> by package: the version whose CRD was written last
---@field has_inline_bundles? boolean plans have no bundleLookups, as with a catalog that has no bundle images
---@field copy_to string[] the namespaces that get copies of the CSVs that watch all
---@field images table<string, boolean> those that a ClusterCatalog can pull
---@field needs_account? boolean as OLM v1 up to v1.10
local Olm = { VERSIONS = { "1.0.0", "1.1.0", "1.2.0", "2.0.0" } }
Olm.__index = Olm

function Olm.new(store)
  local olm = { store = store, packages = {}, stuck = {}, failing_plans = {}, copy_to = {}, images = {} }
  olm.forbidden_plans, olm.unpullable, olm.crashing, olm.crds = {}, {}, {}, {}
  olm.plans_made, olm.planned, olm.resolved, olm.unfinished = 0, {}, {}, {}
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
    catalog.add(self, package.catalog, package.namespace, "READY")
  end
  return package
end

---The status of each PackageManifest.
function Olm:manifests()
  local statuses = {}
  for _, package in ipairs(self.packages) do
    statuses[#statuses + 1] = not package.is_loading and catalog.manifest(package) or nil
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
