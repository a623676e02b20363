local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local doc, find, report = manifests.document, manifests.find, manifests.report

local AVAILABLE = { observedGeneration = 99, replicas = 1, updatedReplicas = 1, availableReplicas = 1 }
local COMPLETE = { conditions = { { type = "Complete", status = "True" } } }
local WORKLOAD = doc("Deployment", "web", nil, "spec: {selector: {matchLabels: {app: web}}}")
local GROUPS = {
  Certificate = "cert-manager.io/v1",
  ClusterIssuer = "cert-manager.io/v1",
  Gizmo = "late.test/v1",
  Route = "route.openshift.io/v1",
  StorageClass = "storage.k8s.io/v1",
  ValidatingWebhookConfiguration = "admissionregistration.k8s.io/v1",
}

local function other(kind, name, ...)
  return (doc(kind, name, ...):gsub("apiVersion: v1", "apiVersion: " .. GROUPS[kind]))
end

local function world_with(releases)
  local world = manifests.world(releases)
  for _, kind in ipairs({ "Certificate", "ClusterIssuer", "ValidatingWebhookConfiguration" }) do
    world:install({ apiVersion = GROUPS[kind], kind = kind, namespaced = kind == "Certificate" })
  end
  return world, manifests.changes(world)
end

local function kinds(changes)
  return (table.concat(changes, " "):gsub("create (%w+) %S+", "%1"))
end

describe("the default order", function()
  it("applies all that is not ready, each after what it needs", function()
    local world, changes = world_with({
      v1 = other("ValidatingWebhookConfiguration", "patched")
        .. other("Route", "probed")
        .. doc("Job", "patcher")
        .. WORKLOAD
        .. other("Certificate", "tls")
        .. other("ClusterIssuer", "ca")
        .. doc("PersistentVolumeClaim", "data")
        .. other("StorageClass", "fast")
        .. doc("LimitRange", "defaults"),
    })
    assert.matches("waiting for PersistentVolumeClaim default/data: [^.]*$", manifests.deploy(world).status.message)
    assert.equal(
      "LimitRange StorageClass PersistentVolumeClaim ClusterIssuer Certificate Job Deployment Route "
        .. "ValidatingWebhookConfiguration",
      kinds(changes)
    )
  end)

  it("does not wait for a claim together with the CRDs, since its provisioner comes later", function()
    local world = world_with({
      v1 = doc("PersistentVolumeClaim", "data") .. doc("CustomResourceDefinition", "a.example.test") .. WORKLOAD,
    })
    manifests.deploy(world)
    local established = { conditions = { { type = "Established", status = "True" } } }
    report(world, "CustomResourceDefinition", "a.example.test", established)
    assert.truthy(find(world, "Deployment", "web") and find(world, "PersistentVolumeClaim", "data"))
  end)

  it("waits on both sides of a phase that the release asks for, even if that is the kind's own", function()
    local world, changes = world_with({
      v1 = doc("PersistentVolumeClaim", "data")
        .. doc("Job", "migrate", 'annotations: {techzone.ibm.com/phase: "95"}')
        .. WORKLOAD
        .. other("Route", "shop", "annotations: {techzone.ibm.com/phase: publish}"),
    })
    local message = manifests.deploy(world).status.message
    assert.matches("This holds back Job default/migrate, Deployment default/web and 1 more%.$", message)
    report(world, "PersistentVolumeClaim", "data", { phase = "Bound" })
    assert.equal("create Job migrate", changes[#changes])
    assert.matches("This holds back Route default/shop%.$", report(world, "Job", "migrate", COMPLETE).message)
  end)

  it("holds back only a webhook that would stop its own server's pods", function()
    for fields, is_held in pairs({ [""] = true, ["failurePolicy: Ignore"] = false, ["objectSelector: {a: b}"] = false }) do
      local webhooks = ("webhooks: [{rules: [{resources: [pods]}], %s}]"):format(fields)
      local world, changes =
        world_with({ v1 = WORKLOAD .. other("ValidatingWebhookConfiguration", "a", nil, webhooks) })
      manifests.deploy(world)
      assert.equal(is_held and 1 or 2, #changes, fields)
    end
  end)

  it("passes over an object whose webhook is down until a later workload is fixed, through a restart", function()
    local world =
      world_with({ v1 = other("Certificate", "tls", "annotations: {techzone.ibm.com/wait-for: None}") .. WORKLOAD })
    local down = { kind = "Unavailable", retryable = true, message = "failed calling webhook" }
    local recover = world:fail({ verb = "apply", kind = "Certificate", failure = down })
    assert.matches("Certificate default/tls: failed calling webhook", manifests.deploy(world).status.message)
    world:restart()
    recover()
    assert.equal("Succeeded", report(world, "Deployment", "web", AVAILABLE).phase)
    assert.truthy(world:get("Certificate", "tls"))
  end)

  it("applies an object whose kind arrives while an earlier workload waits for it", function()
    local world = world_with({ v1 = WORKLOAD .. other("Gizmo", "makes-a-secret") })
    manifests.deploy(world)
    world:install({ apiVersion = GROUPS.Gizmo, kind = "Gizmo" })
    world:advance(5)
    assert.truthy(world:get("Gizmo", "makes-a-secret"))
  end)

  it("starts no workload without a ConfigMap that a webhook holds up", function()
    local world = world_with({ v1 = doc("ConfigMap", "a") .. WORKLOAD })
    local down = { kind = "Unavailable", retryable = true, message = "failed calling webhook" }
    world:fail({ verb = "apply", kind = "ConfigMap", failure = down })
    assert.matches("This holds back Deployment default/web", manifests.deploy(world).status.message)
  end)

  it("tries again while a new quota has no status", function()
    local world = world_with({ v1 = doc("ResourceQuota", "q") .. doc("ConfigMap", "a") })
    local early = { kind = "Forbidden", retryable = false, message = "status unknown for quota: q" }
    world:fail({ verb = "apply", kind = "ConfigMap", times = 2, failure = early })
    assert.equal("Succeeded", manifests.deploy(world).status.phase)
  end)
end)

describe("a fixed release", function()
  local function pod_of(job, waiting)
    local status =
      { phase = "Pending", containerStatuses = { { name = "a", image = "typo", state = { waiting = waiting } } } }
    return { apiVersion = "v1", kind = "Pod", metadata = { name = job, labels = { job = job } }, status = status }
  end
  local JOB = doc("Job", "migrate", nil, "spec: {selector: {matchLabels: {job: migrate}}}")

  it("overtakes a rollout that is not ready, and prunes what that one and the one before had applied", function()
    local world = manifests.world({
      v1 = doc("ConfigMap", "first") .. doc("ConfigMap", "all"),
      v2 = doc("ConfigMap", "second") .. doc("ConfigMap", "all") .. WORKLOAD,
      v3 = doc("ConfigMap", "all", nil, "data: {k: third}"),
    })
    manifests.deploy(world)
    assert.equal("Running", manifests.upgrade(world, "v2").phase)
    local status = manifests.upgrade(world, "v3")
    assert.same({ "Succeeded", 3 }, { status.phase, status.attempt })
    assert.truthy(require("scripts.lib.tables").find(status.history, "failureCategory", "Superseded"))
    assert.same({ false, false, true }, manifests.exist(world, "first", "second", "all"))
    assert.is_nil(find(world, "Deployment", "web"))
    manifests.delete(world)
    assert.same({ false }, manifests.exist(world, "all"))
  end)

  it("waits for a Job that is at work, also behind the object that blocks", function()
    local world = manifests.world({ v1 = WORKLOAD .. JOB, v2 = doc("ConfigMap", "a") })
    manifests.deploy(world)
    assert.equal(1, manifests.upgrade(world, "v2").attempt)
    assert.equal("Succeeded", report(world, "Job", "migrate", COMPLETE).phase)
    assert.equal(2, helpers.status(world).attempt)
  end)

  it("overtakes a Job whose pod the API server refuses", function()
    local world = manifests.world({ v1 = JOB, v2 = doc("ConfigMap", "a") })
    manifests.deploy(world)
    local status = report(world, "Job", "migrate", { startTime = world.rt.time.format(world.now - 5) })
    assert.matches("it has made no pod", status.message)
    assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
  end)

  it("overtakes a Job whose pod cannot start, and not one that is between two tries", function()
    for reason, attempt in pairs({ ImagePullBackOff = 2, CrashLoopBackOff = 1 }) do
      local world = manifests.world({ v1 = JOB, v2 = doc("ConfigMap", "a") })
      manifests.deploy(world)
      world:apply(pod_of("migrate", { reason = reason }))
      assert.equal(attempt, manifests.upgrade(world, "v2").attempt, reason)
    end
  end)
end)

describe("what kubectl would create", function()
  it("includes a Job with generateName, of which each attempt has its own", function()
    local job = "{apiVersion: batch/v1, kind: Job, metadata: {generateName: seed-}}"
    local world = manifests.world({ v1 = job, v2 = job })
    manifests.deploy(world)
    local first = world:list("Job", "default")[1].metadata.name
    report(world, "Job", first, COMPLETE)
    manifests.upgrade(world, "v2")
    for _, each in ipairs(world:list("Job", "default")) do
      world:patch(each, { status = COMPLETE })
    end
    world:advance(11)
    local jobs = world:list("Job", "default")
    assert.same({ "Succeeded", 1 }, { helpers.status(world).phase, #jobs })
    assert.matches("^seed%-", jobs[1].metadata.name)
    assert.not_equal(first, jobs[1].metadata.name)
  end)

  it("includes the accounts that OpenShift makes in a Namespace of the release, and no others", function()
    for name, phase in pairs({ builder = "Succeeded", pipeline = "Succeeded", robot = "Failed" }) do
      local world = manifests.world({
        v1 = doc("Namespace", "shop", "annotations: {techzone.ibm.com/collision-protection: IfNoController}")
          .. doc("ServiceAccount", name, "namespace: shop"),
      })
      local owner = { apiVersion = "operator.tekton.dev/v1alpha1", kind = "TektonConfig", name = "config", uid = "u" }
      owner.controller = true
      local metadata = { name = name, namespace = "shop", ownerReferences = name == "pipeline" and { owner } or nil }
      world:apply({ apiVersion = "v1", kind = "ServiceAccount", metadata = metadata })
      assert.equal(phase, manifests.deploy(world).status.phase, name)
    end
  end)
end)
