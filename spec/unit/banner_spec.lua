local mock = require("deployer.mock")

describe("the banner", function()
  local world
  before_each(function()
    world = mock.new()
  end)

  local function spec_of(name)
    return world:get("ConsoleNotification", name or "app-status-banner").spec
  end

  it("follows the phase, and shows nothing that a run or a server said", function()
    local clear = world:fail({ verb = "resolve" })
    local deployment = world:deploy()
    assert.equal("#6929C4", spec_of().backgroundColor)
    clear()
    world:advance(1)
    assert.equal("#0043CE", spec_of().backgroundColor)
    world:finish(deployment, "Failed")
    assert.same({ "#C00000", "CR 'app' failed: StepFailed" }, { spec_of().backgroundColor, spec_of().text })
  end)

  it("leaves alone somebody else's that has its name", function()
    local theirs = { text = "Maintenance on Friday" }
    local api_version, metadata = "console.openshift.io/v1", { name = "app-status-banner" }
    world:apply({ apiVersion = api_version, kind = "ConsoleNotification", metadata = metadata, spec = theirs })
    world:delete(world:deploy())
    assert.same({ theirs, {} }, { spec_of(), world:list("Deployment") })
  end)

  it("links to the console once there is one", function()
    world:finish(world:deploy({}, { namespace = "team" }))
    world:apply({
      apiVersion = "route.openshift.io/v1",
      kind = "Route",
      metadata = { namespace = "openshift-console", name = "console" },
      spec = { host = "console.example.test" },
    })
    world:settle()
    assert.equal("https://console.example.test/k8s/ns/team/core~v1~Pod", spec_of("team.app.status-banner").link.href)
  end)

  it("has a name of its own in every namespace", function()
    for _, key in ipairs({ { "default", "a.b" }, { "a", "b" }, { "a-b", "c" }, { "a", "b-c" }, { "default", "a-b-c" } }) do
      world:deploy({}, { namespace = key[1], name = key[2] })
    end
    assert.equal(5, #world:list("ConsoleNotification"))
  end)

  it("comes back if it is deleted, and goes if banners are turned off", function()
    world:finish(world:deploy())
    world:delete(world:get("ConsoleNotification", "app-status-banner"))
    assert.equal("#198038", spec_of().backgroundColor)
    world:patch(world:get("ConfigMap", "itz-deployer-config", world.namespace), { data = { banners = "off" } })
    assert.same({}, world:list("ConsoleNotification"))
  end)

  it("holds up no run when it cannot be written, and no deletion when its kind is gone", function()
    world:fail({ kind = "ConsoleNotification", verb = "apply" })
    local deployment = world:finish(world:deploy())
    assert.equal("Succeeded", deployment.status.phase)
    world:uninstall("ConsoleNotification")
    world:delete(deployment)
    assert.same({}, world:list("Deployment"))
  end)
end)
