local helpers = require("spec.support.world")

local annotate, condition, status = helpers.annotate, helpers.condition, helpers.status

describe("lib.semver.unsafe_step", function()
  local unsafe_step = helpers.new().require("lib.semver").unsafe_step
  for step, reason in pairs({
    ["v1.2.3 v1.2.4"] = false,
    ["1.9.0 v1.10.0"] = false,
    ["1.2 1.3"] = false,
    ["0.2.1 0.2.9"] = false,
    ["1.0.0-rc.2 1.0.0-rc.10"] = false,
    ["1.0.0-rc.1 1.0.0+build.5"] = false,
    ["1.0.0-1 refs/tags/1.0.0-alpha"] = false,
    ["1.2.3 1.2.2"] = "Downgrade",
    ["1.0.0 1.0.0-rc.1"] = "Downgrade",
    ["1.0.0-rc.1 1.0.0-rc"] = "Downgrade",
    ["1.9.9 2.0.0"] = "BreakingVersion",
    ["1.9.9 2.0.0-rc.1"] = "BreakingVersion",
    ["0.2.1 0.3.0"] = "BreakingVersion",
    ["0.0.1 0.0.2"] = "BreakingVersion",
    ["1.0.0 main"] = "NotSemver",
    ["1.0.0.1 1.0.1"] = "NotSemver",
  }) do
    it("finds " .. step .. " " .. (reason or "safe"), function()
      assert.equal(reason or nil, (unsafe_step(step:match("(%S+) (%S+)"))))
    end)
  end
end)

describe("a change of the spec", function()
  local world
  before_each(function()
    world = helpers.new(nil, { "v1.0.0", "v1.1.0", "v1.2.0", "v2.0.0" })
  end)

  local function deploy(spec)
    spec.release, spec.ansible = "v1.0.0", helpers.PLAYBOOK
    return world:deploy(spec)
  end

  local function set_release(deployment, release)
    return world:patch(deployment, { spec = { release = release } }).status
  end

  it("upgrades by a safe step", function()
    local deployment = world:finish(deploy({ upgradePolicy = "Semver" }))
    local shown = set_release(deployment, "v1.1.0")
    assert.same({ "Running", 2, "Upgrade", "v1.1.0" }, { shown.phase, shown.attempt, shown.trigger, shown.release })
    assert.is_nil(condition(world:finish(deployment).status, "SpecChanged"))
  end)

  it("refuses another step, also to a rerun, until Any overrides that", function()
    local deployment = world:finish(deploy({ upgradePolicy = "Semver" }))
    local shown = set_release(deployment, "v2.0.0")
    assert.same(
      { "Succeeded", 1, "BreakingVersion" },
      { shown.phase, shown.attempt, condition(shown, "UpgradeRefused").reason }
    )
    assert.equal("UpgradeRefused", helpers.reasons(world, deployment)[3])
    shown = world:finish(annotate(world, deployment, "rerun", "1")).status
    assert.same({ 2, "v1.0.0", deployment.status.commit }, { shown.attempt, shown.release, shown.commit })
    shown = world:patch(deployment, { spec = { upgradePolicy = "Any" } }).status
    assert.same({ 3, "v2.0.0" }, { shown.attempt, shown.release, condition(shown, "UpgradeRefused") })
  end)

  it("waits for the run, and then goes to the latest release", function()
    local deployment = deploy({ upgradePolicy = "Semver" })
    set_release(deployment, "v1.1.0")
    assert.same({ 1, "v1.0.0" }, { set_release(deployment, "v1.2.0").attempt, status(world).release })
    assert.same({ 2, "v1.2.0" }, { world:finish(deployment).status.attempt, status(world).release })
  end)

  it("measures from what was run, not from a release that did not exist", function()
    local deployment = world:finish(deploy({ upgradePolicy = "Semver" }))
    assert.equal("CloneError", set_release(deployment, "v1.99.0").failureCategory)
    assert.equal(2, set_release(deployment, "v2.0.0").attempt)
    assert.equal("Running", set_release(deployment, "v1.1.0").phase)
  end)

  local function readiness(shown)
    local ready = condition(shown, "Ready")
    return { ready.status, ready.reason, condition(shown, "Stalled") ~= nil, shown.installedRelease }
  end

  it("is Ready only while the spec as it stands is what succeeded", function()
    local deployment = world:finish(deploy({ upgradePolicy = "Semver" }))
    local function edit(spec)
      return readiness(world:patch(deployment, { spec = spec }).status)
    end
    assert.same({ "False", "UpgradeRefused", true, "v1.0.0" }, edit({ release = "v2.0.0" }))
    assert.same({ "False", "SpecChanged", true, "v1.0.0" }, edit({ release = "v1.0.0", retries = 1 }))
    assert.same({ "True", "Succeeded", false, "v1.0.0" }, edit({ retries = world.rt.json.null, suspend = true }))
    assert.same({ "False", "SpecChanged", false, "v1.0.0" }, edit({ release = "v1.1.0" }))
    assert.same({ "False", "Started", false, "v1.0.0" }, edit({ suspend = false }))
    assert.same({ "True", "Succeeded", false, "v1.1.0" }, readiness(world:finish(deployment).status))
  end)

  it("is not Ready for a moment when the run of an earlier spec succeeds", function()
    local deployment = deploy({})
    world:patch(deployment, { spec = { values = { size = "large" } } })
    local seen, on_change = {}, world.cluster.on_change
    function world.cluster.on_change(old, new)
      seen[new and new.kind == "Deployment" and condition(new.status, "Ready").status or "other"] = true
      on_change(old, new)
    end
    assert.same({ "False", "SpecChanged", true, "v1.0.0" }, readiness(world:finish(deployment).status))
    assert.is_nil(seen.True)
    assert.same({ "Started", "Succeeded", "SpecChanged" }, helpers.reasons(world, deployment))
  end)

  it("holds a dependant, and does not vouch for the child, while an upgrade is refused", function()
    local child = { repoName = "app", release = "v1.0.0", ansible = helpers.PLAYBOOK }
    local deployment = world:finish(deploy({ upgradePolicy = "Semver", postDeployment = child }))
    world:finish(world:get("Deployment", "app-post-deploy"))
    assert.equal("Unknown", condition(set_release(deployment, "v2.0.0"), "PostDeployment").status)
    local web = world:deploy({ dependsOn = { { name = "app" } } }, { name = "web" })
    assert.equal("DependencyOutdated", condition(web.status, "Ready").reason)
    assert.equal("True", condition(set_release(deployment, "v1.0.0"), "PostDeployment").status)
    assert.equal("Running", status(world, "web").phase)
  end)

  it("goes back to the last success after an upgrade that failed", function()
    local deployment = world:finish(deploy({ upgradePolicy = "Semver" }))
    set_release(deployment, "v1.2.0")
    assert.equal("v1.0.0", world:finish(deployment, "Failed").status.installedRelease)
    local shown = set_release(deployment, "v1.0.0")
    assert.same({ "Running", 3, "v1.0.0" }, { shown.phase, shown.attempt, shown.release })
  end)

  it("goes back too where format 1 had stored the failed release as installed", function()
    local deployment = world:finish(deploy({ upgradePolicy = "Semver" }))
    set_release(deployment, "v1.1.0")
    world:finish(deployment, "Failed")
    local shown =
      world:patch(deployment, { spec = { release = "v1.0.0" }, status = { installedRelease = "v1.1.0" } }).status
    assert.same({ "Running", "v1.0.0", "v1.0.0" }, { shown.phase, shown.release, shown.installedRelease })
  end)

  it("remembers the last success after the history has forgotten it", function()
    local deployment = world:finish(deploy({ upgradePolicy = "Semver" }))
    set_release(deployment, "v1.1.0")
    for number = 1, 11 do
      annotate(world, world:finish(deployment, "Failed"), "rerun", tostring(number))
    end
    assert.same({ 3, "v1.0.0" }, { status(world).history[1].attempt, status(world).installedRelease })
  end)

  it("takes any release while none has succeeded", function()
    local deployment = world:finish(deploy({ upgradePolicy = "Semver" }), "Failed")
    assert.is_nil(deployment.status.installedRelease)
    assert.equal("v2.0.0", set_release(deployment, "v2.0.0").release)
  end)

  it("reruns the release that failed, though the policy that let it in has been taken back", function()
    local deployment = world:finish(deploy({ upgradePolicy = "Any" }))
    set_release(deployment, "v2.0.0")
    world:patch(deployment, { spec = { upgradePolicy = "Semver" } })
    assert.equal("v2.0.0", annotate(world, world:finish(deployment, "Failed"), "rerun", "1").status.release)
  end)

  it("records a held run as the release that it was made from", function()
    local clear = world:fail({ verb = "status" })
    local deployment = deploy({ upgradePolicy = "Semver" })
    set_release(deployment, "v1.1.0")
    clear()
    world:advance(1)
    assert.equal("v1.0.0", status(world).release)
    assert.equal("v1.1.0", world:finish(deployment).status.release)
  end)

  it("only says that it differs, until it is put back", function()
    local deployment = world:finish(deploy({}))
    local shown = world:patch(deployment, { spec = { values = { size = "large" } } }).status
    assert.same({ 1, "True" }, { shown.attempt, condition(shown, "SpecChanged").status })
    assert.is_nil(
      condition(
        world:patch(deployment, { spec = { values = world.rt.json.null, suspend = true } }).status,
        "SpecChanged"
      )
    )
  end)

  it("starts one attempt under rerunOnChange, whatever else was asked with it", function()
    local deployment = world:finish(deploy({ rerunOnChange = true, upgradePolicy = "Any" }))
    assert.equal("SpecChanged", world:patch(deployment, { spec = { values = { size = 1 } } }).status.trigger)
    world:finish(deployment)
    local annotations = { ["techzone.ibm.com/rerun"] = "1" }
    world:patch(
      deployment,
      { metadata = { annotations = annotations }, spec = { release = "v2.0.0", values = { size = 2 } } }
    )
    assert.same({ "Succeeded", 3 }, { world:finish(deployment).status.phase, status(world).attempt })
  end)

  it("updates the same child and runs it again, once", function()
    local post = { repoName = "app", release = "v1.0.0", ansible = helpers.PLAYBOOK }
    local deployment = world:finish(deploy({ upgradePolicy = "Semver", postDeployment = post }))
    local child = world:finish(world:get("Deployment", "app-post-deploy"))
    assert.equal("Semver", child.spec.upgradePolicy)
    world:patch(deployment, { spec = { release = "v1.1.0", postDeployment = { release = "v1.1.0" } } })
    assert.equal(1, status(world, "app-post-deploy").attempt)
    world:fail({ verb = "update", lost = true, times = 1 })
    world:finish(deployment)
    world:advance(60)
    local again = world:finish(child)
    world:advance(60)
    assert.same({ child.metadata.uid, 2, "v1.1.0" }, { again.metadata.uid, again.status.attempt, again.status.release })
    assert.same({ 2, "Succeeded" }, { status(world).chainedAttempt, condition(status(world), "PostDeployment").reason })
  end)
end)

describe("a refused step runs nothing", function()
  local function installed(spec)
    local world = helpers.new(nil, { "v1.0.0", "v1.1.0", "v2.0.0" })
    spec.ansible, spec.release, spec.upgradePolicy = helpers.PLAYBOOK, "v1.0.0", "Semver"
    local dependency = world:finish(world:deploy({}, { name = "db" }))
    return world, world:finish(world:deploy(spec)), dependency
  end

  it("when it comes with an edit under rerunOnChange", function()
    local world, deployment = installed({ rerunOnChange = true })
    assert.equal(1, world:patch(deployment, { spec = { release = "v2.0.0", values = { a = "b" } } }).status.attempt)
  end)

  it("when it replaces an upgrade that was waiting", function()
    local world, deployment, dependency = installed({ dependsOn = { { name = "db" } } })
    helpers.annotate(world, dependency, "rerun", "1")
    world:patch(deployment, { spec = { release = "v1.1.0" } })
    world:patch(deployment, { spec = { release = "v2.0.0" } })
    world:finish(dependency)
    assert.equal("ReleaseRefused", helpers.condition(helpers.status(world), "Ready").reason)
    assert.equal("Running", world:patch(deployment, { spec = { release = "v1.1.0" } }).status.phase)
  end)

  it("when the policy that let it in is taken back before it has started", function()
    local world, deployment, dependency = installed({ dependsOn = { { name = "db" } } })
    helpers.annotate(world, dependency, "rerun", "1")
    world:patch(deployment, { spec = { release = "v2.0.0", upgradePolicy = "Any" } })
    world:patch(deployment, { spec = { upgradePolicy = "Semver" } })
    world:finish(dependency)
    assert.equal("ReleaseRefused", helpers.condition(helpers.status(world), "Ready").reason)
  end)

  it("in a child, and its parent says so", function()
    local world, deployment =
      installed({ postDeployment = { ansible = helpers.PLAYBOOK, repoName = "app", release = "v1.0.0" } })
    world:finish(world:get("Deployment", "app-post-deploy"))
    world:patch(deployment, { spec = { release = "v1.1.0", postDeployment = { release = "v2.0.0" } } })
    local child = helpers.condition(world:finish(deployment).status, "PostDeployment")
    assert.same({ "False", "UpgradeRefused" }, { child.status, child.reason })
    assert.equal(1, helpers.status(world, "app-post-deploy").attempt)
  end)
end)
