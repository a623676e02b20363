---A mock world with the OLM stand-in in it, for unit specs.
local Cluster = require("deployer.mock.cluster")
local Olm = require("spec.support.olm")
local helpers = require("spec.support.world")
local patches = require("deployer.mock.patches")
local selectors = require("deployer.scripts.lib.selectors")

local PACKAGES = "packages.operators.coreos.com/v1"
local KINDS = {
  v0 = {
    CatalogSource = "operators.coreos.com/v1alpha1",
    ClusterServiceVersion = "operators.coreos.com/v1alpha1",
    InstallPlan = "operators.coreos.com/v1alpha1",
    OperatorGroup = "operators.coreos.com/v1",
    PackageManifest = PACKAGES,
    Subscription = "operators.coreos.com/v1alpha1",
  },
  v1 = { ClusterCatalog = "olm.operatorframework.io/v1", ClusterExtension = "olm.operatorframework.io/v1" },
}

local KIND_BY_RESOURCE = {
  csv = "ClusterServiceVersion",
  installplan = "InstallPlan",
  ["subscriptions.operators.coreos.com"] = "Subscription",
}

local Bench = {}
Bench.__index = Bench

local function store_in(world)
  local store = { null = world.rt.json.null }
  function store.list(kind, namespace)
    return world:list(kind, namespace)
  end
  function store.create(kind, object)
    return world:apply(patches.merge(object, { apiVersion = KINDS.v0[kind] or KINDS.v1[kind], kind = kind }))
  end
  function store.status(object, status)
    return world:apply(patches.merge(world.cluster:find(object), { status = status }))
  end
  function store.delete(object)
    assert(world.cluster:delete(object))
  end
  function store.run(workload, is_healthy)
    workload.status = { replicas = 1, updatedReplicas = 1, availableReplicas = is_healthy and 1 or 0 }
    workload.status.observedGeneration = 1
    world:apply(workload)
  end
  function store.namespace(name)
    world:apply({ apiVersion = "v1", kind = "Namespace", metadata = { name = name } })
  end
  return store
end

---The mock keeps one object of a name, so PackageManifests are made for each list.
local function list(bench, query)
  if bench.world.in_policy then
    table.insert(bench.lists, query)
    if bench.is_confined and not query.namespace and (KINDS.v0[query.kind] or KINDS.v1[query.kind]) then
      return Cluster.refuse("Forbidden", 403, "not at the cluster scope")
    end
  end
  local found, failure = Cluster.list(bench.world.cluster, query)
  for _, status in ipairs(found and query.kind == "PackageManifest" and bench.olm:manifests() or {}) do
    local metadata =
      { namespace = query.namespace, name = status.packageName, labels = { catalog = status.catalogSource } }
    local manifest = { apiVersion = PACKAGES, kind = query.kind, metadata = metadata, status = status }
    local is_visible = status.catalogSourceNamespace == "olm" or status.catalogSourceNamespace == query.namespace
    found[#found + 1] = is_visible and selectors.matches(query, manifest) and manifest or nil
  end
  return found, failure
end

---@param served string[] "v0", "v1" or both
---@param options? MockOptions
function Bench.new(served, options)
  local world = helpers.new(options)
  local store = store_in(world)
  local self = setmetatable({ world = world, olm = Olm.new(store), lists = {} }, Bench)
  for _, name in ipairs(served) do
    store["serves_" .. name] = true
    for kind, api_version in pairs(KINDS[name]) do
      world:install({ apiVersion = api_version, kind = kind, namespaced = name == "v0" })
    end
  end
  world:allow("default", "pipeline")
  world.cluster.list = function(_, query)
    return list(self, query)
  end
  world.cluster.store = function(cluster, object, dry_run)
    if object.kind == "ClusterExtension" and not self.is_experimental then
      object.spec.config = nil
    end
    return Cluster.store(cluster, object, dry_run)
  end
  return self
end

---Applies a Deployment of operators alone, unless `spec` names a repository. OLM does not move yet.
function Bench:deploy(name, operators, spec)
  helpers.submit(self.world, name, patches.merge({ operators = operators }, spec or {}))
  self.world:settle()
  return self:status(name)
end

function Bench:status(name)
  return helpers.status(self.world, name)
end

---Lets OLM and the clock go on, in 20 steps.
function Bench:pass(seconds)
  for _ = 1, 20 do
    self.olm:step()
    self.world:advance(seconds / 20)
  end
end

---Until the Deployment has left Pending, or a minute has passed.
function Bench:await(name)
  for _ = 1, 30 do
    if self:status(name).phase ~= "Pending" then
      break
    end
    self.olm:step()
    self.world:advance(2)
  end
  return self:status(name)
end

function Bench:install(name, operators, spec)
  self:deploy(name, operators, spec)
  return self:await(name)
end

---Gives a finished Deployment other operators, and another attempt.
function Bench:change(name, operators)
  local metadata = { annotations = { ["techzone.ibm.com/rerun"] = tostring(self.world:tick()) } }
  self.world:patch(self.world:get("Deployment", name), { metadata = metadata, spec = { operators = operators } })
  return self:await(name)
end

---The names of the objects of a kind, in one text.
function Bench:names(kind, namespace)
  local names = {}
  for index, object in ipairs(self.world:list(kind, namespace)) do
    names[index] = object.metadata.name
  end
  return table.concat(names, " ")
end

---What policy has written to OLM's kinds since the last call, such as "create Subscription".
function Bench:take_writes()
  local writes = {}
  for _, write in ipairs(self.world.writes) do
    writes[#writes + 1] = (KINDS.v0[write.kind] or KINDS.v1[write.kind]) and write.verb .. " " .. write.kind or nil
  end
  self.world.writes = {}
  return writes
end

---Subscribes as an administrator who holds the version, and approves the plan.
---@param targets? string[] default: all namespaces
function Bench:by_hand(package, namespace, version, targets)
  local spec = { installPlanApproval = "Manual", startingCSV = package .. ".v" .. version }
  self.olm:subscribe(package, namespace, spec, targets)
  self.olm:step()
  self:approve(namespace)
end

---Approves the newest plan of a namespace, as a person would.
function Bench:approve(namespace)
  local plans = self.world:list("InstallPlan", namespace)
  table.sort(plans, function(a, b)
    return a.spec.generation > b.spec.generation
  end)
  self.world:patch(plans[1], { spec = { approved = true } })
  self:pass(1)
end

---Does what the kubectl command in a failure's hint does.
function Bench:follow_hint(status)
  local command = assert(status.diagnostics[1].remediationHint:match("kubectl (.*)%. Then rerun%.$"), "no command")
  local namespace, world = command:match("%-n (%S+)"), self.world
  local group, patch = command:match("^patch operatorgroup (%S+) .* %-%-type merge %-p '(.*)'$")
  if group then
    return world:patch(world:get("OperatorGroup", group, namespace), world.rt.json.decode(patch))
  end
  for resource, name in command:gsub("^delete csv ", "delete csv/"):gmatch("(%S+)/(%S+)") do
    world:delete(assert(world:get(KIND_BY_RESOURCE[resource], name, namespace), name))
  end
end

---Asserts a failure with that reason, and that the message has the words.
function Bench.expect_failure(status, reason, ...)
  local found = Bench.expect(status, "Failed", ...).diagnostics[1].reason
  return assert(found == reason and status, ("expected %s, and got %s: %s"):format(reason, found, status.message))
end

---A list with one entry, for the package db.
function Bench.db(fields)
  fields = fields or {}
  fields.package = "db"
  return { fields }
end

---Asserts the phase, and that the message has the words.
function Bench.expect(status, phase, ...)
  for _, words in ipairs({ "", ... }) do
    if status.phase ~= phase or not status.message:find(words, 1, true) then
      error(("expected %s with %q, and got %s: %s"):format(phase, words, status.phase, status.message), 2)
    end
  end
  return status
end

return Bench
