-- Fields of the release that somebody else has written, in an upgrade and in a drift check.
local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")
local tables = require("scripts.lib.tables")

local doc, find = manifests.document, manifests.find
local CHECKED = 700

local function widget(spec)
  return doc("Widget", "web", "annotations: {techzone.ibm.com/wait-for: None}", ("spec: {%s}"):format(spec))
end

local function edit(world, manager, spec)
  local metadata = { namespace = "default", name = "web" }
  local object = { apiVersion = "example.test/v1", kind = "Widget", metadata = metadata, spec = spec }
  assert(world.rt.kube.apply(object, { manager = manager, force = true }))
end

local function live(world)
  return find(world, "Widget", "web").spec
end

describe("a field that another manager has taken", function()
  local RELEASES = {
    v1 = widget("replicas: 2, image: a, hook: {caBundle: Cg==}"),
    v2 = widget("replicas: 2, image: b, hook: {caBundle: Cg==}"),
    v3 = widget("replicas: 3, image: b, hook: {caBundle: Cg==}"),
    v4 = widget("replicas: 3, image: c, hook: {caBundle: Cg==}"),
  }

  for _, case in ipairs({
    { "kube-controller-manager", 9 },
    { "in-house-tool", 9 },
    { "kubectl-edit", 2 },
    { "OpenAPI-Generator", 2 },
  }) do
    it(("is %d after an upgrade, if %s made it 9"):format(case[2], case[1]), function()
      local world = manifests.world(RELEASES)
      manifests.deploy(world, { release = "v1" })
      edit(world, case[1], { replicas = 9 })
      assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
      assert.same({ case[2], "b" }, { live(world).replicas, live(world).image })
    end)
  end

  it("goes back to the release only in the upgrade that changes its value", function()
    local world = manifests.world(RELEASES)
    manifests.deploy(world, { release = "v1" })
    edit(world, "cert-manager-cainjector", { hook = { caBundle = "real" } })
    edit(world, "autoscaler", { replicas = 9 })
    manifests.upgrade(world, "v3")
    assert.same({ replicas = 3, image = "b", hook = { caBundle = "real" } }, live(world))
    edit(world, "autoscaler", { replicas = 9 })
    manifests.upgrade(world, "v4")
    assert.same({ replicas = 9, image = "c", hook = { caBundle = "real" } }, live(world))
  end)

  it("is the release's at an adoption, unless it was injected", function()
    local world = manifests.world(RELEASES)
    edit(world, "an-operator", { replicas = 9, image = "z", hook = { caBundle = "real" } })
    manifests.deploy(world, { release = "v1", manifests = { path = "k8s", collisionProtection = "None" } })
    assert.same({ replicas = 2, image = "a", hook = { caBundle = "real" } }, live(world))
  end)

  describe("under Correct", function()
    local world

    local function drifted()
      world:advance(CHECKED)
      return tables.dig(helpers.condition(helpers.status(world), "Drifted"), "message")
    end

    before_each(function()
      world = manifests.world(RELEASES)
      manifests.deploy(world, { release = "v1", manifests = { path = "k8s", drift = "Correct" } })
    end)

    for _, client in ipairs({ "OpenAPI-Generator", "Terraform", "argocd-controller" }) do
      it(("is put back once after %s, and reported if it changes again"):format(client), function()
        edit(world, client, { image = "z" })
        assert.same({ [2] = "a" }, { drifted(), live(world).image })
        edit(world, client, { image = "z" })
        edit(world, "kubectl-edit", { replicas = 5 })
        world:restart()
        assert.equal("Widget default/web has changed (spec.image).", drifted())
        assert.same({ "z", 2 }, { live(world).image, live(world).replicas })
        manifests.upgrade(world, "v2")
        edit(world, client, { image = "z" })
        assert.same({ [2] = "b" }, { drifted(), live(world).image })
      end)
    end

    it("is reported and left, if its manager may be a controller", function()
      edit(world, "in-house-tool", { image = "z", hook = { caBundle = "real" } })
      assert.equal("Widget default/web has changed (spec.image).", drifted())
      assert.equal("z", live(world).image)
    end)
  end)

  -- The mock makes whoever applies stringData the manager of data. The API server leaves that with us.
  it("keeps its value in a correction, if a controller applied it as stringData", function()
    local world, key = manifests.world({}), { ["f:password"] = {} }
    local managers = {
      { manager = "itz-deployer", fieldsV1 = { ["f:data"] = key } },
      { manager = "rotation-operator", fieldsV1 = { ["f:stringData"] = key } },
    }
    local function compared()
      local secret = { apiVersion = "v1", kind = "Secret", metadata = { managedFields = managers } }
      local wanted = { metadata = {}, data = { password = "Zmlyc3Q=" } }
      secret.data = { password = "bmV3" }
      local changed = world.require("engines.manifests.drift.compare").changed_fields(world.rt, wanted, secret)
      return { changed, wanted.data.password }
    end
    assert.same({ {}, "bmV3" }, compared())
    managers[2].manager = "kubectl"
    assert.same({ { "data.password" }, "Zmlyc3Q=" }, compared())
  end)
end)
