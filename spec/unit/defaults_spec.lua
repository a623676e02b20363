local mock = require("deployer.mock")

describe("itz-deployer-defaults", function()
  local function privileged_with(settings, defaults)
    local world = mock.new({ settings = settings })
    local metadata = { namespace = world.namespace, name = "itz-deployer-defaults" }
    world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = metadata, data = defaults })
    local job = world:run_of(world:deploy({ ansible = { ansiblePlaybook = "site.yml" } }))
    return job.spec.template.spec.containers[1].securityContext.privileged == true
  end

  it("supplies the keys that the site leaves out", function()
    assert.is_true(privileged_with({}, { ansiblePrivileged = "true" }))
  end)

  it("gives way to the site's key, also to an empty one", function()
    assert.is_false(privileged_with({ ansiblePrivileged = "false" }, { ansiblePrivileged = "true" }))
    assert.is_false(privileged_with({ ansiblePrivileged = "" }, { ansiblePrivileged = "true" }))
  end)

  it("applies as soon as it changes", function()
    local world = mock.new()
    world:finish(world:deploy())
    assert.equal(1, #world:list("ConsoleNotification"))
    local metadata = { namespace = world.namespace, name = "itz-deployer-defaults" }
    world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = metadata, data = { banners = "off" } })
    world:settle()
    assert.equal(0, #world:list("ConsoleNotification"))
  end)
end)
