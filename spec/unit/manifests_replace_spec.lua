-- The mock validates nothing, so its refusals are faults in the words of the real servers.
local manifests = require("spec.support.manifests")

local doc, find = manifests.document, manifests.find

local REPLACE = "annotations: {techzone.ibm.com/replace: true}"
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

describe("an object that cannot be edited to match", function()
  local BINDING = "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}, "
    .. "roleRef: {name: view}, subjects: [{kind: ServiceAccount, name: %s}]}\n"
  local CLAIM = doc("PersistentVolumeClaim", "a", REPLACE:gsub("}", ", techzone.ibm.com/wait-for: None}"), nil)
  local POD = { apiVersion = "v1", kind = "Pod", metadata = { name = "db" } }
  POD.spec = { volumes = { { persistentVolumeClaim = { claimName = "a" } } } }
  local SECRET = { apiVersion = "v1", kind = "Secret", metadata = { name = "theirs", namespace = "a" } }

  -- stylua: ignore
  for _, case in ipairs({
    { "RoleBinding", BINDING:format("reader") },
    { "RoleBinding", BINDING:format("pipeline"), "the service account may lose the right" },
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
