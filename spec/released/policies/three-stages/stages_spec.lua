local mock = require("deployer.mock")

describe("the three stages", function()
  local world, dev

  before_each(function()
    world = mock.new({ policy_dir = mock.here() })
    dev = world:finish(world:deploy({ values = { stage = "dev", size = "small" } }, { name = "shop-dev" }))
  end)

  it("run one commit in turn, and then end", function()
    assert.is_nil(world:get("Deployment", "shop-production"))
    world:finish(world:get("Deployment", "shop-staging"))
    local production = world:finish(world:get("Deployment", "shop-production"))
    assert.same({ stage = "production", size = "small" }, production.spec.values)
    assert.same({ "Succeeded", dev.status.commit }, { production.status.phase, production.spec.release })
    assert.equal(3, #world:list("Deployment"))
  end)

  it("stop at a failure", function()
    world:finish(world:get("Deployment", "shop-staging"), "Failed")
    assert.is_nil(world:get("Deployment", "shop-production"))
  end)
end)
