-- The mock validates nothing, so its refusals are faults in the words of the real servers.
local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local doc, find = manifests.document, manifests.find

local REPLACE = "annotations: {techzone.ibm.com/replace: true}"
local JOB = "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}"
local UNJUDGED = "annotations: {techzone.ibm.com/wait-for: None}"
local KEPT = "annotations: {techzone.ibm.com/wait-for: None, techzone.ibm.com/removal: Keep}"
local AVAILABLE = { observedGeneration = 99, replicas = 1, updatedReplicas = 1, availableReplicas = 1 }

---Refuses each apply of a kind until an object of that kind has been deleted.
local function refuse_until_deleted(world, kind, message)
  local stop = world:fail({ verb = "apply", kind = kind, failure = { kind = "Invalid", message = message } })
  local tell = world.cluster.on_change
  world.cluster.on_change = function(old, new)
    if not new and old.kind == kind then
      stop()
    end
    tell(old, new)
  end
end

local function add_dependant(world, owner, kind, name)
  local reference = { apiVersion = owner.apiVersion, kind = owner.kind, name = owner.metadata.name, controller = true }
  reference.uid = owner.metadata.uid
  return world:apply({ apiVersion = "v1", kind = kind, metadata = { name = name, ownerReferences = { reference } } })
end

local function roll_back(world)
  helpers.annotate(world, world:get("Deployment", "app"), "rollback", "1")
  world:advance(3)
  return helpers.status(world)
end

describe("an object that cannot be edited to match", function()
  local BINDING = "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}, "
    .. "roleRef: {name: view}, subjects: [{kind: ServiceAccount, name: %s}]}\n"
  local function binding_of(kind, name)
    return (BINDING:format(("'%s'"):format(name)):gsub("ServiceAccount", kind))
  end
  local CLAIM = doc("PersistentVolumeClaim", "a", REPLACE:gsub("}", ", techzone.ibm.com/wait-for: None}"), nil)
  local POD = { apiVersion = "v1", kind = "Pod", metadata = { name = "db" } }
  POD.spec = { volumes = { { persistentVolumeClaim = { claimName = "a" } } } }
  local SECRET = { apiVersion = "v1", kind = "Secret", metadata = { name = "theirs", namespace = "a" } }

  -- stylua: ignore
  for _, case in ipairs({
    { "RoleBinding", BINDING:format("reader") },
    { "RoleBinding", BINDING:format("pipeline"), "the service account may lose the right" },
    { "RoleBinding", binding_of("User", "system:serviceaccount:default:pipeline"), "may lose the right" },
    { "RoleBinding", binding_of("Group", "system:serviceaccounts:default"), "may lose the right" },
    { "RoleBinding", binding_of("Group", "system:authenticated"), "may lose the right" },
    { "RoleBinding", binding_of("Group", "system:serviceaccounts:other") },
    { "Job", doc("Job", "a", UNJUDGED, JOB) },
    { "Job", doc("Job", "a", KEPT, JOB), "removal: Keep" },
    { "Service", doc("Service", "a", nil, "spec: {type: LoadBalancer}"), "would lose its address" },
    { "Service", doc("Service", "a", "annotations: {helm.sh/resource-policy: keep}"), "resource%-policy: keep" },
    { "Service", doc("Service", "a", "annotations: {techzone.ibm.com/replace: false}"), 'replace: "false"' },
    { "Secret", doc("Secret", "a"), "it may hold data" },
    { "Secret", doc("Secret", "a", REPLACE) },
    { "PersistentVolumeClaim", CLAIM },
    { "PersistentVolumeClaim", CLAIM, "the pod db uses it", POD },
    { "Namespace", doc("Namespace", "a", REPLACE), "Secret a/theirs would go with it", SECRET },
  }) do
    local kind, text, why, bystander = table.unpack(case)
    it(("is a %s, and %s"):format(kind, why and "stays: " .. why or "is replaced"), function()
      local world = manifests.world({ v1 = text, v2 = text })
      manifests.deploy(world)
      local uid = world:get(kind, "a").metadata.uid
      if bystander then
        world:apply(bystander)
      end
      refuse_until_deleted(world, kind, "field is immutable")
      assert.matches(why and "^Nothing was changed: .*" .. why or "^Rolled out", manifests.upgrade(world, "v2").message)
      assert.equal(why ~= nil, uid == world:get(kind, "a").metadata.uid)
    end)
  end

  it("stays if a claim would go with it, directly or through what it owns", function()
    local widget = doc("Widget", "a", (REPLACE:gsub("}", ", techzone.ibm.com/wait-for: None}")))
    for kind, text in pairs({ Job = doc("Job", "a", UNJUDGED, JOB), Widget = widget }) do
      local world = manifests.world({ v1 = text, v2 = text })
      manifests.deploy(world)
      local owner = find(world, kind, "a")
      owner = kind == "Widget" and add_dependant(world, owner, "ConfigMap", "between") or owner
      add_dependant(world, owner, "PersistentVolumeClaim", "data")
      refuse_until_deleted(world, kind, "field is immutable")
      assert.matches("PersistentVolumeClaim default/data would go with it", manifests.upgrade(world, "v2").message)
    end
  end)

  it("has its dependants found while an aggregated API is down", function()
    local world = manifests.world({ v1 = doc("Job", "a", UNJUDGED, JOB) })
    manifests.deploy(world)
    local job, kube, resources = find(world, "Job", "a"), world.rt.kube, world.rt.kube.resources
    add_dependant(world, job, "Secret", "theirs")
    kube.resources = function(version)
      if version == "example.test/v1" then
        return nil, { kind = "Unavailable", status = 503, retryable = true, message = "the server cannot handle it" }
      end
      return resources(version)
    end
    assert.equal("Secret default/theirs", world.require("engines.manifests.cascade").dependant(world.rt, kube, job))
  end)

  it("stays if it is a failed Job that is kept, or owns a claim", function()
    for metadata, why in pairs({ [KEPT] = "removal: Keep", [UNJUDGED] = "default/data would go with it" }) do
      local world = manifests.world({ v1 = doc("Job", "a", metadata, JOB), v2 = doc("Job", "a", metadata, JOB) })
      manifests.deploy(world)
      local job = find(world, "Job", "a")
      add_dependant(world, job, "PersistentVolumeClaim", "data")
      manifests.report(world, "Job", "a", { conditions = { { type = "Failed", status = "True" } } })
      assert.matches(why, manifests.upgrade(world, "v2").message)
      assert.equal(job.metadata.uid, find(world, "Job", "a").metadata.uid)
    end
  end)

  it("stays in a rollback if only the earlier release has the annotation", function()
    local world = manifests.world({ v1 = doc("Secret", "a", REPLACE), v2 = doc("Secret", "a") })
    manifests.deploy(world, { release = "v1" })
    manifests.upgrade(world, "v2")
    refuse_until_deleted(world, "Secret", "field is immutable")
    assert.matches("it may hold data", roll_back(world).message)
  end)

  it("stays if a policy refuses the edit, or only its name says that it is immutable", function()
    for _, message in ipairs({
      'admission webhook "a" denied it: labels are immutable',
      'Service "immutable" is invalid',
    }) do
      local world = manifests.world({ v1 = doc("Service", "a"), v2 = doc("Service", "a") })
      manifests.deploy(world)
      refuse_until_deleted(world, "Service", message)
      assert.equal("Failed", manifests.upgrade(world, "v2").phase, message)
    end
  end)

  it("stays if somebody else made it, or its successor would be refused", function()
    local world = manifests.world({ v1 = doc("Service", "a") })
    world:apply({ apiVersion = "v1", kind = "Service", metadata = { name = "a" } })
    refuse_until_deleted(world, "Service", "may not change once set")
    local status = manifests.deploy(world, { manifests = { path = "k8s", collisionProtection = "None" } }).status
    assert.matches("this Deployment did not create it", status.message)

    world = manifests.world({ v1 = doc("Service", "a"), v2 = doc("Service", "a") })
    manifests.deploy(world)
    refuse_until_deleted(world, "Service", "may not change once set")
    world:fail({ verb = "create", kind = "Service", failure = { kind = "Forbidden", message = "a policy denies it" } })
    assert.matches("a policy denies it", manifests.upgrade(world, "v2").message)
    assert.truthy(find(world, "Service", "a"))
  end)
end)

describe("an object that has left the release", function()
  local function ingress(name, host, metadata)
    local rules = ("spec: {rules: [{host: %s, http: {paths: [{path: /}]}}]}"):format(host)
    return (doc("Ingress", name, metadata, rules):gsub("apiVersion: v1", "apiVersion: networking.k8s.io/v1"))
  end
  local TAKEN =
    'admission webhook denied the request: host "shop" and path "/" is already defined in ingress default/old'

  -- stylua: ignore
  for _, case in ipairs({
    { "goes first if it holds its successor's host", TAKEN, "Succeeded" },
    { "stays if the successor is refused for something else", "admission webhook denied the request: bad snippet", "Failed" },
    { "stays if it is marked to be kept", TAKEN, "Failed", "annotations: {techzone.ibm.com/removal: Keep}" },
  }) do
    it(case[1], function()
      local world = manifests.world({ v1 = ingress("old", "shop", case[4]) .. ingress("blog", "blog"), v2 = ingress("new", "shop") })
      world:install({ apiVersion = "networking.k8s.io/v1", kind = "Ingress" })
      manifests.deploy(world)
      local changes = manifests.changes(world)
      refuse_until_deleted(world, "Ingress", case[2])
      assert.equal(case[3], manifests.upgrade(world, "v2").phase)
      assert.same(case[3] == "Failed" and {} or { "delete Ingress old", "create Ingress new", "delete Ingress blog" }, changes)
    end)
  end

  it("is named if it went first, and a later failure does not say that nothing was pruned", function()
    local late = doc("Job", "late", "annotations: {helm.sh/hook: post-upgrade}", JOB)
    local world = manifests.world({ v1 = ingress("old", "shop"), v2 = ingress("new", "shop") .. late })
    world:install({ apiVersion = "networking.k8s.io/v1", kind = "Ingress" })
    local deployment = manifests.deploy(world, { release = "v1" })
    refuse_until_deleted(world, "Ingress", TAKEN)
    manifests.upgrade(world, "v2")
    local status = manifests.report(world, "Job", "late", { conditions = { { type = "Failed", status = "True" } } })
    assert.matches("still there, unless it held a port, an address or a host", status.diagnostics[1].remediationHint)
    assert.matches("default/old gave way to Ingress default/new", manifests.said(world, deployment, "PrunedEarly"))
  end)

  it("does not go first if a claim would go with it", function()
    local world = manifests.world({ v1 = ingress("old", "shop"), v2 = ingress("new", "shop") })
    world:install({ apiVersion = "networking.k8s.io/v1", kind = "Ingress" })
    manifests.deploy(world, { release = "v1" })
    add_dependant(world, world:get("Ingress", "old"), "PersistentVolumeClaim", "data")
    refuse_until_deleted(world, "Ingress", TAKEN)
    assert.equal("Failed", manifests.upgrade(world, "v2").phase)
    assert.truthy(world:get("Ingress", "old"))
  end)

  it("is orphaned by a rollback if it was adopted, however often it has been applied since", function()
    local more = doc("ConfigMap", "a") .. doc("ConfigMap", "theirs") .. doc("ConfigMap", "new")
    more = more .. doc("Job", "migrate", nil, JOB)
    local world = manifests.world({ v1 = doc("ConfigMap", "a"), v2 = more, v3 = more })
    world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "theirs" } })
    manifests.deploy(world, { release = "v1", manifests = { path = "k8s", collisionProtection = "IfNoController" } })
    for _, release in ipairs({ "v2", "v3" }) do
      manifests.upgrade(world, release)
      manifests.report(world, "Job", "migrate", { conditions = { { type = "Failed", status = "True" } } })
    end
    assert.equal("Succeeded", roll_back(world).phase)
    assert.same({ true, false }, manifests.exist(world, "theirs", "new"))
  end)

  it("comes back in a rollback to a revision from before many failures", function()
    local releases = { v1 = doc("ConfigMap", "a"), good = doc("ConfigMap", "b") }
    for index = 2, 7 do
      releases["v" .. index] = doc("Secret", "refused")
    end
    local world = manifests.world(releases)
    manifests.deploy(world, { release = "v1" })
    world:fail({ verb = "apply", kind = "Secret", failure = { kind = "Invalid", message = "no" } })
    for index = 2, 7 do
      manifests.upgrade(world, "v" .. index)
    end
    manifests.upgrade(world, "good")
    assert.equal("Succeeded", roll_back(world).phase)
    assert.same({ true, false }, manifests.exist(world, "a", "b"))
  end)

  it("goes first if it holds the host port for which its successor's pod is not scheduled", function()
    local spec =
      "spec: {selector: {matchLabels: {app: a}}, template: {spec: {containers: [{ports: [{hostPort: 80}]}]}}}"
    local world =
      manifests.world({ v1 = doc("Deployment", "old", nil, spec), v2 = doc("Deployment", "new", nil, spec) })
    manifests.deploy(world)
    manifests.report(world, "Deployment", "old", AVAILABLE)
    manifests.upgrade(world, "v2")
    manifests.report(world, "Deployment", "new", { observedGeneration = 99 })
    assert.truthy(find(world, "Deployment", "old"))
    local why = { type = "PodScheduled", status = "False", message = "1 node(s) didn't have free ports" }
    local metadata = { name = "p", labels = { app = "a" } }
    world:apply({ apiVersion = "v1", kind = "Pod", metadata = metadata, status = { conditions = { why } } })
    world:advance(11)
    assert.is_nil(find(world, "Deployment", "old"))
  end)
end)
