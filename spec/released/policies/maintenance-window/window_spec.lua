local mock = require("deployer.mock")

describe("the maintenance window", function()
  local function deploy(now, namespace)
    local world = mock.new({ policy_dir = mock.here(), now = now })
    return world:deploy({}, { namespace = namespace }), world
  end

  it("holds a Deployment until it opens", function()
    local deployment, world = deploy("2026-01-10T01:50:00Z", "production")
    assert.matches("Held by policy: the maintenance window", deployment.status.message)
    world:advance(11 * 60)
    assert.equal("Running", world:get("Deployment", "app", "production").status.phase)
  end)

  it("is shut on weekdays, and from 06:00", function()
    assert.equal("Pending", deploy("2026-01-09T03:00:00Z", "production").status.phase)
    assert.equal("Pending", deploy("2026-01-11T06:00:00Z", "production").status.phase)
  end)

  it("leaves other namespaces alone", function()
    assert.equal("Running", deploy("2026-01-09T12:00:00Z", "default").status.phase)
  end)
end)
