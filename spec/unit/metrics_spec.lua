local mock = require("deployer.mock")

local function transitions(world, repository, phase)
  return world.metrics[('itz_deployer_phase_transitions_total{phase="%s",repo_name="%s"}'):format(phase, repository)]
end

local function duration(world, ending, repository, release, phase)
  local series = 'itz_deployer_deployment_duration_seconds_%s{phase="%s",release="%s",repo_name="%s"}'
  return world.metrics[series:format(ending, phase, release, repository)]
end

describe("the metrics of Deployments", function()
  local world
  before_each(function()
    world = mock.new()
  end)

  -- Records a failure without the cost of a whole reconcile.
  local function fail(repository, release)
    local metadata = { creationTimestamp = world.rt.time.format(world.now) }
    local after = { metadata = metadata, spec = { repoName = repository, release = release } }
    after.status = { phase = "Failed" }
    world.require("reconcile.deployment.metrics").record(world.rt, {}, after)
  end

  it("count each phase once, and the time from creation to the end", function()
    local deployment = world:deploy()
    assert.same({ 1, 0 }, { transitions(world, "app", "Running"), transitions(world, "app", "Failed") })
    world:advance(90)
    world:finish(deployment)
    world:restart()
    world:advance(60)
    assert.same({ 1, 1 }, { transitions(world, "app", "Running"), transitions(world, "app", "Succeeded") })
    assert.equal(1, duration(world, "count", "app", "v1", "Succeeded"))
    assert.equal(90, duration(world, "sum", "app", "v1", "Succeeded"))
  end)

  it("do not count a status write that was refused", function()
    world:fail({ verb = "status", times = 2 })
    world:deploy({ release = "v9" })
    world:advance(5)
    assert.equal(1, transitions(world, "app", "Failed"))
  end)

  it("name a hundred repositories, and keep the phase of the others", function()
    for index = 1, 130 do
      fail("repo" .. index, "v1")
    end
    fail("repo1", "v1")
    assert.equal(2, transitions(world, "repo1", "Failed"))
    assert.is_nil(transitions(world, "repo101", "Failed"))
    assert.equal(30, transitions(world, "other", "Failed"))
    assert.equal(30, duration(world, "count", "other", "other", "Failed"))
  end)

  it("name a hundred releases", function()
    for index = 1, 130 do
      fail("app", "v" .. index)
    end
    assert.equal(1, duration(world, "count", "app", "v100", "Failed"))
    assert.equal(30, duration(world, "count", "app", "other", "Failed"))
  end)

  it("cut long values", function()
    fail(("r"):rep(500), ("v"):rep(500))
    assert.equal(1, duration(world, "count", ("r"):rep(60) .. "...", ("v"):rep(60) .. "...", "Failed"))
  end)
end)

describe("the metrics of credentials", function()
  it("show a provider that fails, and that recovers", function()
    local world = mock.new({ settings = { gitSecret = "git-token" } })
    world:settle()
    assert.equal(1, world.metrics.itz_deployer_credential_broken)
    local metadata = { namespace = world.namespace, name = "git-token" }
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata, stringData = { token = "s3cret-token" } })
    world:advance(30)
    assert.equal(0, world.metrics.itz_deployer_credential_broken)
    assert.equal(1, world.metrics['itz_deployer_credential_fetches_total{provider="secret",result="Success"}'])
  end)
end)

it("a Deployment that has to wait counts as having entered Pending, once", function()
  local waiting = mock.new()
  waiting:patch(waiting:deploy({ suspend = true }), { spec = { suspend = false } })
  assert.equal(1, waiting.metrics['itz_deployer_phase_transitions_total{phase="Pending",repo_name="app"}'])
end)
