-- Rollback as the controller does it, with an engine that stores nothing and so runs the earlier commit.
local helpers = require("spec.support.world")

local RELEASES = { "v1.0.0", "v1.1.0", "v1.2.0" }

describe("a rollback", function()
  local world, deployment

  local function status()
    return helpers.status(world)
  end

  local function ready()
    local condition = helpers.condition(status(), "Ready")
    return condition.status .. " " .. condition.reason
  end

  local function now()
    local shown = status()
    return ("%d %s %s %s"):format(shown.attempt, shown.trigger or "-", shown.release, shown.phase)
  end

  local function finish(outcome)
    world:finish(world:get("Deployment", "app"), outcome)
  end

  local function install(spec, options)
    world = helpers.new(options, RELEASES)
    spec.release, spec.ansible, spec.upgradePolicy = "v1.0.0", helpers.PLAYBOOK, "Semver"
    deployment = world:finish(world:deploy(spec))
  end

  local function upgrade(outcome)
    world:patch(deployment, { spec = { release = "v1.1.0" } })
    finish(outcome)
  end

  local function fail_and_roll_back()
    install({ rollbackOnFailure = true, rerunOnChange = true })
    upgrade("Failed")
    finish()
  end

  it("follows a failed upgrade once its retries are used, and runs the commit that succeeded", function()
    install({ rollbackOnFailure = true, retries = 1 })
    world:repository("app", { ["v1.0.0"] = { ["site.yml"] = "# the tag has been moved" } })
    upgrade("Failed")
    world:advance(10)
    assert.equal("3 Retry v1.1.0 Running", now())
    finish("Failed")
    assert.same({ "4 Rollback v1.0.0 Running", deployment.status.commit }, { now(), status().commit })
    assert.matches(deployment.status.commit, world.rt.json.encode(world:run_of(world:get("Deployment", "app")).spec))
    finish()
    assert.same({ "False RolledBack", "v1.0.0" }, { ready(), status().installedRelease })
    assert.equal("RolledBack", helpers.condition(status(), "Stalled").reason)
  end)

  it("does not try the failed release again, even after a restart", function()
    fail_and_roll_back()
    world:restart()
    world:advance(600)
    assert.equal("3 Rollback v1.0.0 Succeeded", now())
    assert.is_nil(helpers.condition(status(), "SpecChanged"))
  end)

  for what, case in pairs({
    ["a newer release"] = { { spec = { release = "v1.2.0" } }, "4 Upgrade v1.2.0 Running" },
    ["other values"] = { { spec = { values = { size = 2 } } }, "4 Upgrade v1.1.0 Running" },
    ["a rerun"] = { { metadata = { annotations = { ["techzone.ibm.com/rerun"] = "1" } } }, "4 Rerun v1.1.0 Running" },
  }) do
    it("gives way to " .. what, function()
      fail_and_roll_back()
      world:patch(deployment, case[1])
      assert.equal(case[2], now())
      finish()
      assert.equal("True Succeeded", ready())
    end)
  end

  it("is Ready with no new run once the spec is reverted too", function()
    fail_and_roll_back()
    world:patch(deployment, { spec = { release = "v1.0.0" } })
    assert.same({ "3 Rollback v1.0.0 Succeeded", "True Succeeded" }, { now(), ready() })
  end)

  it("that fails is retried, and not rolled back", function()
    install({ rollbackOnFailure = true })
    world:patch(deployment, { spec = { release = "v1.1.0", retries = 1 } })
    for _ = 1, 4 do
      finish("Failed")
      world:advance(10)
    end
    world:advance(600)
    assert.equal("5 Retry v1.0.0 Failed", now())
  end)

  it("still finds the success after more failures than the history holds", function()
    install({ rollbackOnFailure = true, retries = 11 })
    world:patch(deployment, { spec = { release = "v1.1.0" } })
    for _ = 1, 12 do
      finish("Failed")
      world:advance(300)
    end
    assert.equal("14 Rollback v1.0.0 Running", now())
  end)

  it("does not follow a first install, a cancel, or an upgrade that never started", function()
    world = helpers.new(nil, RELEASES)
    world:deploy({ release = "v1.0.0", ansible = helpers.PLAYBOOK, rollbackOnFailure = true })
    finish("Failed")
    assert.equal("1 - v1.0.0 Failed", now())

    install({ rollbackOnFailure = true })
    world:patch(deployment, { spec = { release = "v1.9.9" } })
    assert.equal("2 Upgrade v1.9.9 Failed", now())
    world:patch(deployment, { spec = { release = "v1.1.0" } })
    helpers.annotate(world, deployment, "cancel", "1")
    assert.equal("3 Upgrade v1.1.0 Failed", now())
  end)

  it("follows an upgrade that never started, if the one before it has failed half way", function()
    install({ rollbackOnFailure = true })
    world:patch(deployment, { spec = { release = "v1.1.0" } })
    world:patch(deployment, { spec = { release = "v1.9.9" } })
    finish("Failed")
    assert.equal("4 Rollback v1.0.0 Running", now())
  end)

  it("does not repeat a run that has failed on the same commit", function()
    install({ rollbackOnFailure = true, rerunOnChange = true })
    world:patch(deployment, { spec = { values = { size = 2 } } })
    finish("Failed")
    assert.equal("2 SpecChanged v1.0.0 Failed", now())
  end)

  it("fails if the spec has lost what the earlier engine needs", function()
    install({ rollbackOnFailure = true })
    world:patch(deployment, { spec = { release = "v1", upgradePolicy = "Any", ansible = world.rt.json.null } })
    finish("Failed")
    assert.equal("3 Rollback v1.0.0 Failed", now())
    assert.matches("ran with the engine ansible", status().message)
  end)

  it("is counted, since the failure before it never shows as a phase", function()
    fail_and_roll_back()
    assert.equal(1, world.metrics['itz_deployer_rollbacks_total{repo_name="app"}'])
  end)

  it("can be asked for after a success, and a second one returns to that", function()
    install({})
    upgrade()
    helpers.annotate(world, deployment, "rollback", "1")
    finish()
    assert.same({ "3 Rollback v1.0.0 Succeeded", "False RolledBack" }, { now(), ready() })
    helpers.annotate(world, deployment, "rollback", "2")
    finish()
    assert.same({ "4 Rollback v1.1.0 Succeeded", "True Succeeded" }, { now(), ready() })
  end)

  it("that is asked for in mid-run waits for its end, and takes the place of a retry", function()
    install({ retries = 3 })
    world:patch(deployment, { spec = { release = "v1.1.0" } })
    helpers.annotate(world, deployment, "rollback", "1")
    assert.equal("RollbackWaits", helpers.condition(status(), "Deferred").reason)
    finish("Failed")
    assert.equal("3 Rollback v1.0.0 Running", now())
  end)

  it("says so if there is nothing to return to, and does not strike later", function()
    install({})
    helpers.annotate(world, deployment, "rollback", "1")
    assert.equal("NothingToRollBack", table.remove(helpers.reasons(world, deployment)))
    upgrade()
    assert.equal("2 Upgrade v1.1.0 Succeeded", now())
  end)

  it("shows `admit` the release and the commit that it returns to", function()
    local site = [[return { admit = function(_, deployment, attempt)
      return attempt.rollback and { deny = deployment.spec.release .. " " .. attempt:release().commit }
    end }]]
    install({ rollbackOnFailure = true }, { policy = { ["site.lua"] = site } })
    upgrade("Failed")
    assert.equal("Denied by policy: v1.0.0 " .. deployment.status.commit, status().message)
  end)

  it("does not give the children the spec that failed", function()
    install({
      rollbackOnFailure = true,
      postDeployment = { repoName = "app", release = "v1.0.0", ansible = helpers.PLAYBOOK },
    })
    world:finish(world:get("Deployment", "app-post-deploy"))
    world:patch(deployment, { spec = { release = "v1.1.0", postDeployment = { release = "v1.1.0" } } })
    finish("Failed")
    finish()
    local child = world:get("Deployment", "app-post-deploy")
    assert.same({ "v1.0.0", 1, { "app-post-deploy" } }, { child.spec.release, child.status.attempt, status().children })
  end)

  it("holds after a restore from a backup", function()
    fail_and_roll_back()
    local saved = world:get("Deployment", "app")
    world = helpers.new(nil, RELEASES)
    saved.status, saved.metadata = nil, { name = "app", annotations = saved.metadata.annotations }
    world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "takes-the-old-uid" } })
    world:apply(saved)
    world:advance(60)
    assert.same({ "3 Rollback v1.0.0 Succeeded", "False RolledBack", {} }, { now(), ready(), world:list("Job") })
  end)
end)

describe("a run that only waits", function()
  local function waiting(idle)
    local engine = ([[return { advance = function() return { phase = "Running", idle = %s } end }]]):format(idle)
    local world = helpers.new({ policy = { ["engines/mine.lua"] = engine } }, RELEASES)
    local deployment = world:deploy({ engine = "mine", release = "v1.0.0", upgradePolicy = "Any", retries = 2 })
    return world:patch(deployment, { spec = { release = "v1.1.0" } }) and helpers.status(world)
  end

  it("is overtaken by a newer release", function()
    local status = waiting(true)
    assert.same(
      { "v1.1.0", "Upgrade", "Superseded" },
      { status.release, status.trigger, status.history[1].failureCategory }
    )
  end)

  it("is not, unless its engine says that nothing is at work", function()
    assert.equal("v1.0.0", waiting(false).release)
  end)
end)
