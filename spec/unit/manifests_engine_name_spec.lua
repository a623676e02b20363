local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local doc = manifests.document

describe("the manifests engine under a site's name for it", function()
  local POLICY = {
    ["engines/overlays.lua"] = [[
      local engine = require("lib.tables").merge(require("engines.manifests"))
      engine.applies = nil
      return engine
    ]],
  }

  it("prunes, and keeps five revisions", function()
    local releases = {}
    for number = 1, 8 do
      releases["v" .. number] = doc("ConfigMap", "c" .. number)
    end
    local world = manifests.world(releases, { policy = POLICY })
    manifests.deploy(world, { engine = "overlays" })
    for number = 2, 8 do
      assert.equal("Succeeded", manifests.upgrade(world, "v" .. number).phase)
    end
    assert.equal("overlays", helpers.status(world).engine)
    assert.same({ false, true }, manifests.exist(world, "c7", "c8"))
    assert.same({ 4, 5, 6, 7, 8 }, manifests.stored(world, "inventory"))
  end)

  it("hands an object over to another Deployment", function()
    local world = manifests.world({
      v1 = doc("ConfigMap", "own") .. doc("ConfigMap", "moving"),
      v2 = doc("ConfigMap", "own"),
      heir = doc("ConfigMap", "moving"),
    }, { policy = POLICY })
    manifests.deploy(world, { engine = "overlays" })
    local uid = manifests.find(world, "ConfigMap", "moving").metadata.uid
    manifests.deploy(world, { engine = "overlays", release = "heir" }, { name = "heir" })
    manifests.upgrade(world, "v2")
    world:advance(15)
    local moved = manifests.find(world, "ConfigMap", "moving").metadata
    assert.same({ uid, "default/heir" }, { moved.uid, moved.annotations["techzone.ibm.com/owner"] })
  end)

  it("takes no other engine's `pruned` for its own", function()
    local other = [[return { advance = function(_, attempt)
      return { phase = attempt.run and "Succeeded" or "Running", run = { name = "other", pruned = true } }
    end }]]
    local releases = { v1 = doc("ConfigMap", "first"), v2 = doc("ConfigMap", "x"), v3 = doc("ConfigMap", "third") }
    local world = manifests.world(releases, { policy = { ["engines/other.lua"] = other } })
    local deployment = manifests.deploy(world)
    for _, spec in ipairs({ { engine = "other", release = "v2" }, { engine = "manifests", release = "v3" } }) do
      world:patch(deployment, { spec = spec })
      world:advance(2)
      assert.same({ "Succeeded", spec.engine }, { helpers.status(world).phase, helpers.status(world).engine })
    end
    assert.same({ false, true }, manifests.exist(world, "first", "third"))
  end)
end)
