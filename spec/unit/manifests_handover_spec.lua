local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local doc, find = manifests.document, manifests.find

local SHARED = doc("ConfigMap", "shared", "namespace: default")
  .. doc("PersistentVolumeClaim", "data", "namespace: default, annotations: {techzone.ibm.com/wait-for: None}")
local A, B = doc("ConfigMap", "a"), doc("ConfigMap", "b")
local RELEASES = { a1 = A .. SHARED, a2 = A, b1 = B, b2 = B .. SHARED }
local WAYS_TO_GIVE = {
  manifests.delete,
  function(world, name)
    manifests.upgrade(world, "a2", name)
  end,
}

describe("objects that move to another Deployment", function()
  local world, uids

  local function shared_uids()
    local config, claim = find(world, "ConfigMap", "shared"), find(world, "PersistentVolumeClaim", "data")
    return { config and config.metadata.uid, claim and claim.metadata.uid }
  end
  local function start(options, releases)
    world = manifests.world(releases or RELEASES, options)
    manifests.deploy(world, { release = "a1" }, { name = "a" })
    uids = shared_uids()
  end
  local function deploy_b(spec, namespace)
    return manifests.deploy(world, spec, { name = "b", namespace = namespace })
  end
  ---Edits several before the operator sees any, as one `kubectl apply` does.
  local function upgrade_together(releases)
    for _, name in ipairs({ "a", "b" }) do
      local deployment = world:get("Deployment", name)
      deployment.spec.release = releases[name]
      world:apply(deployment)
    end
  end
  local function assert_handed_over()
    world:advance(30)
    assert.equal("Succeeded", helpers.status(world, "b").phase, helpers.status(world, "b").message)
    assert.same(uids, shared_uids())
    assert.equal("default/b", find(world, "ConfigMap", "shared").metadata.annotations["techzone.ibm.com/owner"])
  end

  before_each(function()
    start()
  end)

  it("wait for the giver's upgrade, however long, and are then the heir's to remove", function()
    deploy_b({ release = "b2" })
    world:advance(3600)
    local status = helpers.status(world, "b")
    assert.same({ "Running", "HandOver" }, { status.phase, helpers.condition(status, "Ready").reason })
    assert.matches("ConfigMap default/shared: it belongs to the Deployment default/a", status.message)
    assert.is_nil(find(world, "ConfigMap", "b"))
    world:restart()
    assert.equal("Rolled out 1 object.", manifests.upgrade(world, "a2", "a").message)
    assert_handed_over()
    manifests.delete(world, "a")
    assert.same(uids, shared_uids())
    manifests.delete(world, "b")
    assert.is_nil(find(world, "ConfigMap", "shared"))
  end)

  it("go with a rename, and what the new release lacks is removed", function()
    deploy_b({ release = "b2" })
    local old = world:get("Deployment", "a")
    manifests.delete(world, "a")
    assert_handed_over()
    assert.same({}, { world:get("Deployment", "a"), find(world, "ConfigMap", "a") })
    assert.matches("goes to the Deployment b", manifests.said(world, old, "HandedOver"))
  end)

  it("wait for an heir that is slow to read its release", function()
    for _, give in ipairs(WAYS_TO_GIVE) do
      start()
      local gate = world:deploy(nil, { name = "gate" })
      deploy_b({ release = "b2", dependsOn = { { name = "gate" } } })
      give(world, "a")
      world:advance(60)
      world:finish(gate)
      assert_handed_over()
    end
  end)

  it("reach an heir that depends on the giver, and the rest is pruned afterwards", function()
    start(nil, { a1 = RELEASES.a1 .. doc("ConfigMap", "old"), a2 = A, b1 = B, b2 = RELEASES.b2 })
    deploy_b({ release = "b1", dependsOn = { { name = "a" } } })
    upgrade_together({ a = "a2", b = "b2" })
    assert_handed_over()
    assert.is_nil(find(world, "ConfigMap", "old"))
  end)

  it("reach the giver's child", function()
    local child = { repoName = "app", release = "b1", upgradePolicy = "Any", manifests = { path = "k8s" } }
    world:patch(world:get("Deployment", "a"), { spec = { postDeployment = child, rerunOnChange = true } })
    world:advance(5)
    world:patch(world:get("Deployment", "a"), { spec = { release = "a2", postDeployment = { release = "b2" } } })
    world:advance(30)
    local name = helpers.status(world, "a").children[1]
    assert.same({ "Succeeded", "b2" }, { helpers.status(world, name).phase, helpers.status(world, name).release })
    assert.same(uids, shared_uids())
  end)

  it("are waited for too if the giver makes them after the heir's check", function()
    local late = doc("ConfigMap", "late", 'annotations: {techzone.ibm.com/phase: "999"}')
    start(nil, { a1 = A, a2 = late, b1 = doc("Job", "migrate") .. late })
    deploy_b({ release = "b1" })
    manifests.upgrade(world, "a2", "a")
    local uid = find(world, "ConfigMap", "late").metadata.uid
    world:patch(find(world, "Job", "migrate"), { status = { conditions = { { type = "Complete", status = "True" } } } })
    world:advance(11)
    manifests.delete(world, "a")
    world:advance(11)
    assert.same(
      { "Succeeded", uid },
      { helpers.status(world, "b").phase, find(world, "ConfigMap", "late").metadata.uid }
    )
  end)

  it("can be swapped", function()
    start(nil, { a1 = RELEASES.a1, a2 = A .. B, b1 = B, b2 = SHARED })
    deploy_b({ release = "b1" })
    local other = find(world, "ConfigMap", "b").metadata.uid
    upgrade_together({ a = "a2", b = "b2" })
    assert_handed_over()
    assert.same(
      { "Succeeded", other },
      { helpers.status(world, "a").phase, find(world, "ConfigMap", "b").metadata.uid }
    )
  end)

  it("move under maxRunning: 1, whichever gets the slot", function()
    for _, heir_is_first in ipairs({ true, false }) do
      start({ settings = { maxRunning = "1" } })
      deploy_b({ release = "b1" })
      if heir_is_first then
        manifests.upgrade(world, "b2", "b")
      end
      upgrade_together({ a = "a2", b = "b2" })
      assert_handed_over()
    end
  end)

  it("stay for an heir that is held, however long, and hold up no giver", function()
    for _, give in ipairs(WAYS_TO_GIVE) do
      start()
      local heir = deploy_b({ release = "b2", suspend = true, manifests = { path = "k8s/" } })
      give(world, "a")
      assert.equal("default/b", find(world, "ConfigMap", "shared").metadata.annotations["techzone.ibm.com/heir"])
      world:advance(400)
      world:patch(heir, { spec = { suspend = false } })
      assert_handed_over()
    end
  end)

  it("stay for an heir whose upgrade waits for its last attempt", function()
    local slow = doc("Job", "migrate")
    start(nil, { a1 = RELEASES.a1, a2 = A, b1 = B .. slow, b2 = RELEASES.b2 })
    deploy_b({ release = "b1" })
    upgrade_together({ a = "a2", b = "b2" })
    world:advance(20)
    world:patch(find(world, "Job", "migrate"), { status = { conditions = { { type = "Complete", status = "True" } } } })
    assert_handed_over()
  end)

  it("are not kept for a held Deployment that has no use for them", function()
    deploy_b({ release = "b1", dependsOn = { { name = "absent" } } })
    manifests.delete(world, "a")
    assert.same({}, { world:get("Deployment", "a"), find(world, "ConfigMap", "shared") })
  end)

  it("go with the rename of two Deployments of which one depends on the other", function()
    local secret = { { name = "password", secretKeyRef = { name = "made-by-b", key = "password" } } }
    local function web(name, database, values_from)
      local spec = { release = "b1", dependsOn = { { name = database } }, valuesFrom = values_from }
      return manifests.deploy(world, spec, { name = name })
    end
    local made = world:apply({
      apiVersion = "v1",
      kind = "Secret",
      metadata = { name = "made-by-b" },
      stringData = { password = "hunter2" },
    })
    web("web", "a", secret)
    world:delete(made) -- so that the release of web2 cannot be read ahead
    deploy_b({ release = "a1" })
    web("web2", "b", secret)
    manifests.delete(world, "web")
    manifests.delete(world, "a")
    assert_handed_over()
  end)

  it("wait for a renamed Deployment that cannot read its release, however long", function()
    local heir = deploy_b({ release = "a1", gitSecret = "not-there-yet" })
    manifests.delete(world, "a")
    world:advance(400)
    assert.matches(
      "the Deployment b has yet to start",
      helpers.condition(helpers.status(world, "a"), "Removing").message
    )
    world:patch(heir, { spec = { gitSecret = world.rt.json.null, rerunOnChange = true } })
    world:advance(30)
    assert_handed_over()
    assert.is_nil(world:get("Deployment", "a"))
  end)

  it("go from child to child when their parent is renamed", function()
    world = manifests.world(RELEASES)
    local child = { repoName = "app", release = "b2", manifests = { path = "k8s" } }
    manifests.deploy(world, { release = "a2", postDeployment = child }, { name = "a" })
    uids = shared_uids()
    assert.equal(2, #uids)
    deploy_b({ release = "a2", postDeployment = child })
    manifests.delete(world, "a")
    world:advance(60)
    assert.equal("Succeeded", helpers.status(world, helpers.status(world, "b").children[1]).phase)
    assert.same({ uids, 2 }, { shared_uids(), #world:list("Deployment") })
  end)

  it("are taken up later if the giver's prune has kept them", function()
    manifests.upgrade(world, "a2", "a")
    assert.equal("Succeeded", deploy_b({ release = "b2" }).status.phase)
    assert.equal(uids[2], shared_uids()[2])
  end)

  it("stay for an heir that has timed out, and not for one that was cancelled", function()
    local heir = deploy_b({ release = "b2", timeout = "10s" })
    world:advance(20)
    manifests.delete(world, "a")
    helpers.annotate(world, heir, "rerun", "1")
    assert_handed_over()

    start()
    helpers.annotate(world, deploy_b({ release = "b2" }), "cancel", "1")
    manifests.delete(world, "a")
    assert.is_nil(find(world, "ConfigMap", "shared"))
  end)

  it("do not hold up the upgrade that takes them out of the heir's release again", function()
    deploy_b({ release = "b2" })
    manifests.upgrade(world, "b1", "b")
    world:advance(15)
    assert.same({ "Succeeded", "b1" }, { helpers.status(world, "b").phase, helpers.status(world, "b").release })
  end)

  it("never go to another namespace's Deployment, nor stay for one", function()
    world:allow("other", "pipeline")
    assert.equal("Failed", deploy_b({ release = "b2" }, "other").status.phase)
    manifests.upgrade(world, "a2", "a")
    assert.is_nil(find(world, "ConfigMap", "shared"))
    helpers.annotate(world, world:get("Deployment", "b", "other"), "rerun", "1")
    world:advance(2)
    assert.matches(
      "data: it exists, and this Deployment did not create it",
      helpers.status(world, "b", "other").message
    )
  end)

  it("do not stay for an account that could not write them", function()
    deploy_b({ release = "b2", serviceAccountName = "weak" })
    manifests.delete(world, "a")
    assert.same({}, { world:get("Deployment", "a"), find(world, "ConfigMap", "shared") })
  end)

  it("do not wait for Deployments that come long after the removal began", function()
    world:patch(
      find(world, "PersistentVolumeClaim", "data"),
      { metadata = { finalizers = { "a.test/b" }, annotations = { ["techzone.ibm.com/removal"] = "Delete" } } }
    )
    manifests.delete(world, "a")
    world:advance(60)
    deploy_b({ release = "no-such-tag", dependsOn = { { name = "absent" } } })
    world:patch(find(world, "PersistentVolumeClaim", "data"), { metadata = { finalizers = world.rt.json.array() } })
    world:advance(15)
    assert.is_nil(world:get("Deployment", "a"))
  end)

  it("are removed in the end if another Deployment's release never can be read", function()
    for _, dependency in ipairs({ "missing", "a" }) do
      start()
      deploy_b({ release = "no-such-tag", dependsOn = { { name = dependency }, { name = "absent" } } })
      manifests.upgrade(world, "a2", "a")
      assert.truthy(find(world, "ConfigMap", "shared"))
      world:advance(320)
      assert.same({ "Succeeded" }, { helpers.status(world, "a").phase, find(world, "ConfigMap", "shared") })
    end
  end)
end)
