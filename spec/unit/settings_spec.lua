local helpers = require("spec.support.world")

describe("the settings", function()
  local world, config

  local function reason(name)
    return helpers.condition(helpers.status(world, name), "Ready").reason
  end

  local function running()
    local count = 0
    for _, deployment in ipairs(world:list("Deployment")) do
      count = count + (deployment.status.phase == "Running" and 1 or 0)
    end
    return count
  end

  local function queue_up(settings)
    world = helpers.new({ settings = settings })
    config = world:get("ConfigMap", "itz-deployer-config", world.namespace)
    for _, name in ipairs({ "a", "b", "c" }) do
      world:deploy({}, { name = name })
    end
  end

  it("hold the queue and report a misspelt limit, for as long as it takes", function()
    queue_up({ maxRunning = "10", maxRunningPerNamespace = "1" })
    world:patch(config, { data = { maxRunningPerNamespace = world.rt.json.null, maxRunningPerNamspace = "1" } })
    world:advance(3600)
    local words = "maxRunningPerNamspace is not a setting; did you mean maxRunningPerNamespace?"
    assert.same({ 1, "BadSettings" }, { running(), reason("b") })
    assert.matches(words, helpers.status(world, "b").message, 1, true)
    assert.same({ type = "Warning", reason = "BadSettings", message = words }, world:events(config)[1])

    world:patch(config, { data = { maxRunningPerNamespace = "1", maxRunningPerNamspace = world.rt.json.null } })
    assert.same({ 1, "Queued" }, { running(), reason("b") })
  end)

  it("hand out no slot under one limit while the other cannot be read", function()
    queue_up({ maxRunning = "10", maxRunningPerNamespace = "1" })
    world:patch(config, { data = { maxRunningPerNamespace = "one" } })
    world:patch(config, { data = { maxRunningPerNamespace = "1" } })
    assert.equal(1, running())
  end)

  it("hold a run that a crash left held", function()
    world = helpers.new()
    local clear = world:fail({ verb = "status" })
    world:deploy()
    world:patch(world:get("ConfigMap", "itz-deployer-config", world.namespace), { data = { maxRuning = "1" } })
    clear()
    world:advance(120)
    assert.same({ "BadSettings", "PipelineRunPending" }, { reason(), world:list("PipelineRun")[1].spec.status })
  end)

  it("tell a typo from a site's own key", function()
    local parse = helpers.new().require("services.settings").parse
    for typo, meant in pairs({
      gitBaseUrl = "gitBaseURL",
      max_running = "maxRunning",
      ["MAX-RUNNING"] = "maxRunning",
      maxRunnign = "maxRunning",
      pipelineNamespace = "pipelineNamespaces",
      credentialsNamespace = "credentialNamespaces",
      awxHost = "awxHosts",
      banner = "banners",
    }) do
      assert.matches("did you mean " .. meant .. "?", parse({ [typo] = "x" }).problems[meant], 1, true)
    end
    for _, own in ipairs({ "vaultURL", "vaultRole", "helmImage", "site.gitSecret", "chatSecret", "maxReplicas" }) do
      assert.same({}, parse({ [own] = "x" }).problems)
    end
  end)

  it("keep their values, and start nothing, while the ConfigMap is gone", function()
    queue_up({ maxRunning = "1", banners = "off" })
    local defaults = { name = "itz-deployer-defaults", namespace = world.namespace }
    world:apply({
      apiVersion = "v1",
      kind = "ConfigMap",
      metadata = defaults,
      data = { gitBaseURL = config.data.gitBaseURL },
    })
    world:delete(config)
    world:load({})
    world:advance(3600)
    assert.same({ 1, "BadSettings", {} }, { running(), reason("b"), world:list("ConsoleNotification") })
    assert.matches("has been deleted", helpers.status(world, "b").message)

    world:apply({
      apiVersion = "v1",
      kind = "ConfigMap",
      metadata = { name = config.metadata.name, namespace = world.namespace },
    })
    world:settle()
    assert.equal(3, running())
  end)

  it("read an IPv6 address as a host, and not as a list", function()
    local parse = helpers.new().require("services.settings").parse
    assert.same({ "[::1]", "[::2]" }, parse({ gitHosts = "[::1], [::2]" }).gitHosts)
    assert.same({ "a.test", "b.test" }, parse({ gitHosts = "[a.test, b.test]" }).gitHosts)
  end)
end)
