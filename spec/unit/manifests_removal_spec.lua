local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local delete, doc, find = manifests.delete, manifests.document, manifests.find

local NO_WAIT = "annotations: {techzone.ibm.com/wait-for: None}"
local FORBIDDEN = {
  kind = "Forbidden",
  message = 'User "x" cannot delete resource "services" in API group "" in the namespace "default"',
}

describe("an upgrade", function()
  it("prunes what left the release, last phase first, and drops the fields that left an object", function()
    local world = manifests.world({
      v1 = doc("ConfigMap", "kept", nil, "data: {a: x, b: x}") .. doc("ServiceAccount", "old") .. doc("Service", "old"),
      v2 = doc("ConfigMap", "kept", nil, "data: {a: x}"),
    })
    manifests.deploy(world)
    local changes = manifests.changes(world)
    assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
    assert.same({ "edit ConfigMap kept", "delete Service old", "delete ServiceAccount old" }, changes)
    assert.same({ a = "x" }, find(world, "ConfigMap", "kept").data)
  end)

  it("prunes nothing when it fails, and the next success prunes what both left", function()
    local world = manifests.world({
      v1 = doc("ConfigMap", "one"),
      v2 = doc("ConfigMap", "two") .. doc("Job", "migrate"),
      v3 = doc("ConfigMap", "three"),
    })
    manifests.deploy(world)
    manifests.upgrade(world, "v2")
    local failed = { conditions = { { type = "Failed", status = "True", reason = "BackoffLimitExceeded" } } }
    assert.equal("Failed", manifests.report(world, "Job", "migrate", failed).phase)
    assert.truthy(find(world, "ConfigMap", "one"))
    manifests.upgrade(world, "v3")
    assert.same({}, { find(world, "ConfigMap", "one"), find(world, "ConfigMap", "two"), find(world, "Job", "migrate") })
  end)

  it("spares an object that it lists in another way than the last release did", function()
    local gizmo = "---\n{apiVersion: late.test/v1, kind: Gizmo, metadata: {name: g, " .. NO_WAIT .. "}}\n"
    local world = manifests.world({ v1 = gizmo, v2 = gizmo })
    manifests.deploy(world) -- before anyone knows that the kind is cluster-scoped
    world:install({ apiVersion = "late.test/v1", kind = "Gizmo", namespaced = false })
    world:advance(5)
    assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
    assert.truthy(world:get("Gizmo", "g"))
  end)

  it("spares a Namespace and a CRD in which the new release still has objects", function()
    local goes = "annotations: {techzone.ibm.com/removal: Delete, techzone.ibm.com/wait-for: None}"
    local widget = doc("Widget", "w", NO_WAIT .. ", namespace: shop")
    local crd = doc(
      "CustomResourceDefinition",
      "widgets.example.test",
      goes,
      "spec: {group: example.test, names: {kind: Widget}}"
    )
    local world = manifests.world({ v1 = doc("Namespace", "shop", goes) .. crd .. widget, v2 = widget })
    manifests.deploy(world)
    local changes = manifests.changes(world)
    assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
    assert.same({ "edit Widget w" }, changes)
  end)

  it("has succeeded if it is cancelled while it prunes", function()
    local world =
      manifests.world({ v1 = doc("ConfigMap", "slow", "finalizers: [a.test/b]"), v2 = doc("ConfigMap", "a") })
    local deployment = manifests.deploy(world)
    assert.matches("^Pruning: waiting for ConfigMap default/slow", manifests.upgrade(world, "v2").message)
    local status = helpers.annotate(world, deployment, "cancel", "1").status
    assert.same({ "Succeeded" }, { status.phase, status.run.pruned })
  end)

  it("succeeds with a Warning when a prune is refused, and a rerun tries again", function()
    local world = manifests.world({ v1 = doc("ConfigMap", "a") .. doc("Service", "old"), v2 = doc("ConfigMap", "a") })
    local deployment = manifests.deploy(world)
    local recover = world:fail({ verb = "delete", kind = "Service", failure = FORBIDDEN })
    local status = manifests.upgrade(world, "v2")
    assert.equal("Succeeded", status.phase)
    assert.matches("Service default/old: service account default/pipeline may not delete services", status.message)
    assert.matches("PruneIncomplete", table.concat(helpers.reasons(world, deployment)))
    recover()
    helpers.annotate(world, deployment, "rerun", "1")
    world:advance(2)
    assert.is_nil(find(world, "Service", "old"))
  end)

  it("keeps five revisions, and an older inventory for as long as its objects may exist", function()
    local releases = { v1 = doc("ConfigMap", "first"), v2 = doc("Service", "Bad_Name"), v3 = doc("ConfigMap", "third") }
    releases.v1 = releases.v1 .. doc("Widget", "late") -- it holds the install up; a success would be kept for a rollback
    local world = manifests.world(releases)
    local deployment = manifests.deploy(world)
    helpers.annotate(world, deployment, "cancel", "1")
    manifests.upgrade(world, "v2")
    for rerun = 1, 11 do -- the first attempt falls out of the history
      helpers.annotate(world, deployment, "rerun", tostring(rerun))
      world:advance(2)
    end
    assert.same({ 9, 10, 11, 12, 13 }, manifests.stored(world, "part"))
    assert.same({ 1, 9, 10, 11, 12, 13 }, manifests.stored(world, "inventory"))
    manifests.upgrade(world, "v3")
    assert.is_nil(find(world, "ConfigMap", "first"))
    helpers.annotate(world, deployment, "rerun", "again")
    world:advance(2)
    assert.same({ 11, 12, 13, 14, 15 }, manifests.stored(world, "inventory"))
  end)
end)

describe("deleting a Deployment", function()
  it("removes its objects in reverse, and waits for each wave to be gone", function()
    local world = manifests.world({
      v1 = doc("ClusterRole", "reader")
        .. doc("Widget", "w", NO_WAIT .. ", finalizers: [example.test/cleanup]")
        .. doc("Deployment", "operator", NO_WAIT)
        .. doc("ServiceAccount", "operator"),
    })
    manifests.deploy(world)
    local changes = manifests.changes(world)
    delete(world)
    assert.same({ "edit Widget w" }, changes)
    assert.equal(
      "Removing Widget default/w: it waits for example.test/cleanup.",
      helpers.condition(helpers.status(world), "Removing").message
    )
    world:restart()
    world:advance(600)
    world:patch(find(world, "Widget", "w"), { metadata = { finalizers = world.rt.json.array() } })
    world:advance(30)
    assert.same(
      { "delete Widget w", "delete Deployment operator", "delete ClusterRole reader", "delete ServiceAccount operator" },
      { table.unpack(changes, 2) }
    )
    assert.same({}, { world:get("Deployment", "app"), world:list("Secret", world.namespace)[1] })
  end)

  it("leaves Namespaces, CRDs and claims unless they say otherwise, and a namesake takes them up", function()
    local world = manifests.world({
      v1 = doc("Namespace", "shop")
        .. doc("CustomResourceDefinition", "gadgets.example.test", NO_WAIT)
        .. doc("PersistentVolumeClaim", "data", NO_WAIT)
        .. doc("Namespace", "scratch", "annotations: {techzone.ibm.com/removal: Delete}")
        .. doc("ConfigMap", "precious"),
    })
    manifests.deploy(world)
    local keep = { metadata = { annotations = { ["techzone.ibm.com/removal"] = "Keep" } } }
    world:patch(find(world, "ConfigMap", "precious"), keep)
    local changes = manifests.changes(world)
    delete(world)
    assert.same({ "delete Namespace scratch" }, changes)
    assert.is_nil(find(world, "Namespace", "shop").metadata.annotations["techzone.ibm.com/owner"])
    assert.matches("did not create it", manifests.deploy(world, nil, { name = "other" }).status.message)
    assert.equal("Succeeded", manifests.deploy(world).status.phase)
  end)

  it("leaves a volume whose claim stays, and not one whose claim goes", function()
    for removal, stays in pairs({ Keep = true, Delete = false }) do
      local marks = ("annotations: {techzone.ibm.com/removal: %s, techzone.ibm.com/wait-for: None}"):format(removal)
      local volume = doc("PersistentVolume", "disk", nil, "spec: {claimRef: {namespace: default, name: data}}")
      local world = manifests.world({ v1 = doc("PersistentVolumeClaim", "data", marks) .. volume })
      manifests.deploy(world)
      manifests.report(world, "PersistentVolume", "disk", { phase = "Bound" })
      delete(world)
      assert.equal(stays, find(world, "PersistentVolume", "disk") ~= nil)
    end
  end)

  it("removes a custom resource before the CSV of its phase", function()
    local csv = "---\n{apiVersion: operators.coreos.com/v1, kind: ClusterServiceVersion, metadata: {name: op, %s}}\n"
    local world =
      manifests.world({ v1 = csv:format(NO_WAIT) .. doc("Widget", "w", NO_WAIT .. ", finalizers: [a.test/b]") })
    world:install({ apiVersion = "operators.coreos.com/v1", kind = "ClusterServiceVersion" })
    manifests.deploy(world)
    delete(world)
    assert.truthy(world:get("ClusterServiceVersion", "op"))
  end)

  it("removes its child's objects before its own, even if a look at the child was out of date", function()
    local world = manifests.world({ v1 = doc("ConfigMap", "parent"), v2 = doc("ConfigMap", "child") })
    manifests.deploy(world, { postDeployment = { repoName = "app", release = "v2", manifests = { path = "k8s" } } })
    local changes = manifests.changes(world)
    world:fail({ verb = "delete", kind = "Deployment", times = 1, failure = { kind = "NotFound", message = "gone" } })
    delete(world)
    assert.same({ "delete ConfigMap child", "delete ConfigMap parent" }, changes)
  end)

  it("removes the objects after an attempt that never started, or that another engine ran", function()
    for _, edit in ipairs({
      { release = "missing" },
      { release = "v2", engine = "ansible", ansible = helpers.PLAYBOOK },
    }) do
      local world = manifests.world({ v1 = doc("ConfigMap", "a"), v2 = { ["site.yml"] = "" } })
      world:patch(manifests.deploy(world), { spec = edit })
      assert.not_equal("manifests", helpers.status(world).engine)
      delete(world)
      assert.same({}, { find(world, "ConfigMap", "a"), world:get("Deployment", "app") })
    end
  end)

  it("removes the objects of an attempt that the history has forgotten", function()
    local world = manifests.world({ v1 = doc("ConfigMap", "a") })
    local deployment = world:patch(manifests.deploy(world), { spec = { release = "missing", engine = "tekton" } })
    for rerun = 1, 10 do
      helpers.annotate(world, deployment, "rerun", tostring(rerun))
    end
    delete(world)
    assert.is_nil(find(world, "ConfigMap", "a"))
  end)

  it("gives up after five forbidden minutes, through a restart, and removes the rest", function()
    local world = manifests.world({ v1 = doc("ConfigMap", "a") .. doc("Service", "b") })
    local deployment = manifests.deploy(world)
    world:fail({ verb = "delete", kind = "Service", failure = FORBIDDEN })
    delete(world)
    world:advance(200)
    world:restart()
    world:advance(90)
    assert.matches("may not delete services", helpers.condition(helpers.status(world), "Removing").message)
    assert.truthy(find(world, "ConfigMap", "a"))
    world:advance(20)
    assert.same({}, { world:get("Deployment", "app"), find(world, "ConfigMap", "a") })
    local events = world:events(deployment)
    assert.same({ "Warning", "TeardownAbandoned" }, { events[#events].type, events[#events].reason })
    assert.matches("These may be left: Service default/b.", events[#events].message, 1, true)
  end)
end)
