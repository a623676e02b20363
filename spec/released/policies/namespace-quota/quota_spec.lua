local mock = require("deployer.mock")

describe("the quota controller", function()
  local world

  local function label(size)
    return world:patch(world:get("Namespace", "default"), { metadata = { labels = { ["example.com/size"] = size } } })
  end

  before_each(function()
    world = mock.new({ policy_dir = mock.here() })
  end)

  it("follows the label, and leaves other namespaces alone", function()
    label("small")
    assert.equal("10", world:get("ResourceQuota", "size").spec.hard.pods)
    label("large")
    assert.equal("100", world:get("ResourceQuota", "size").spec.hard.pods)
    assert.equal(1, #world:list("ResourceQuota"))
  end)

  it("puts back a quota that is deleted", function()
    label("small")
    world:delete(world:get("ResourceQuota", "size"))
    assert.equal("10", world:get("ResourceQuota", "size").spec.hard.pods)
  end)

  it("warns of a size that it does not know", function()
    world:settle()
    local events = world:events(label("huge"))
    assert.equal("UnknownSize", events[#events].reason)
    assert.same({}, world:list("ResourceQuota"))
  end)
end)
