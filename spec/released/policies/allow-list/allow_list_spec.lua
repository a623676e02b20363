local mock = require("deployer.mock")

describe("the allow-list", function()
  local world

  local function allow(repositories)
    world:patch(world:get("Namespace", "default"), {
      metadata = { annotations = { ["example.com/repositories"] = repositories } },
    })
  end

  before_each(function()
    world = mock.new({ policy_dir = mock.here() })
  end)

  it("admits a listed repository, in that namespace only", function()
    allow("storefront, app")
    assert.equal("Running", world:deploy().status.phase)
    assert.equal("PolicyDenied", world:deploy({}, { namespace = "other" }).status.failureCategory)
  end)

  it("denies any other, however like a listed one", function()
    allow("app-two")
    assert.equal("Denied by policy: namespace default may not deploy app", world:deploy().status.message)
  end)

  it("neither admits nor denies while it cannot read the namespace", function()
    allow("app")
    local mend = world:fail({ verb = "get", kind = "Namespace" })
    assert.equal("Pending", world:deploy().status.phase)
    mend()
    world:advance(60)
    assert.equal("Running", world:get("Deployment", "app").status.phase)
  end)
end)
