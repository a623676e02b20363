local helpers = require("spec.support.world")

describe("spec.updates", function()
  local world, deployment

  local function push(ref, content)
    world:repository("app", { [ref] = { ["site.yml"] = "# " .. (content or ref) } })
    world:advance(61)
  end

  local function now()
    local shown = helpers.status(world)
    return ("%d %s %s %s"):format(shown.attempt, shown.trigger or "-", shown.release, shown.phase)
  end

  local function available()
    local condition = helpers.condition(helpers.status(world), "UpdateAvailable")
    return condition and ("%s %s: %s"):format(condition.status, condition.reason, condition.message)
  end

  local function finish(outcome)
    world:finish(world:get("Deployment", "app"), outcome)
  end

  local function install(spec, options)
    world = helpers.new(options, { "v1.0.0", "refs/heads/main" })
    spec.ansible, spec.updates.interval = helpers.PLAYBOOK, "1m"
    deployment = world:finish(world:deploy(spec))
  end

  describe("of a branch", function()
    it("runs each new commit once, even one that fails, and across a restart", function()
      install({ release = "main", updates = {} })
      world:advance(200)
      assert.equal("1 - main Succeeded", now())
      push("refs/heads/main", "broken")
      assert.equal("2 Update main Running", now())
      assert.not_equal(deployment.status.commit, helpers.status(world).commit)
      finish("Failed")
      world:restart()
      world:advance(200)
      assert.equal("2 Update main Failed", now())
      push("refs/heads/main", "fixed")
      assert.equal("3 Update main Running", now())
    end)

    it("passes `admit`, and does not ask again about a commit that it has denied", function()
      local site = 'return { admit = function(_, _, attempt) return attempt.number > 1 and { deny = "no" } or nil end }'
      install({ release = "main", updates = {} }, { policy = { ["site.lua"] = site } })
      push("refs/heads/main", "new")
      world:advance(600)
      assert.same({ "2 Update main Failed", "PolicyDenied" }, { now(), helpers.status(world).failureCategory })
    end)

    it("stays on the earlier commit after a rollback, until the next one", function()
      install({ release = "main", updates = {}, rollbackOnFailure = true })
      push("refs/heads/main", "broken")
      finish("Failed")
      finish()
      world:advance(600)
      assert.same({ "3 Rollback main Succeeded", deployment.status.commit }, { now(), helpers.status(world).commit })
      push("refs/heads/main", "fixed")
      assert.equal("4 Update main Running", now())
    end)

    it("runs a branch that was not there for the first attempt", function()
      world = helpers.new()
      world:deploy({ release = "next", ansible = helpers.PLAYBOOK, updates = { interval = "1m" } })
      assert.equal("1 - next Failed", now())
      push("refs/heads/next")
      assert.equal("2 Update next Running", now())
    end)

    it("is Ready again once the branch is reset to the commit that it rolled back to", function()
      install({ release = "main", updates = {}, rollbackOnFailure = true })
      push("refs/heads/main", "broken")
      finish("Failed")
      finish()
      push("refs/heads/main")
      finish()
      world:advance(200)
      assert.same(
        { "4 Update main Succeeded", "True" },
        { now(), helpers.condition(helpers.status(world), "Ready").status }
      )
    end)

    it("only reports under upgradePolicy Never, and does not look while suspended", function()
      install({ release = "main", updates = {}, upgradePolicy = "Never" })
      push("refs/heads/main", "new")
      assert.matches("^True UpgradesOff: main has moved to", available())
      world:patch(deployment, { spec = { upgradePolicy = "Any", suspend = true } })
      world:advance(200)
      assert.same({ "1 - main Succeeded" }, { now(), available() })
    end)

    it("says that a tag is no branch, and that the host cannot be read", function()
      install({ release = "v1.0.0", updates = {} })
      assert.matches("^Unknown NotABranch", available())
      world:fail({ verb = "tags" })
      world:advance(61)
      assert.matches("^Unknown CloneError", available())
      assert.equal("True", helpers.condition(helpers.status(world), "Ready").status)
    end)
  end)

  describe("of a range", function()
    local function follow(range, policy)
      install({ release = "v1.0.0", updates = { semver = range }, upgradePolicy = policy })
    end

    it("runs the highest tag, leaves out pre-releases, and is Ready on it", function()
      follow("1.x", "Semver")
      world:repository("app", { ["v1.9.0"] = {}, ["v1.11.0-rc.1"] = {}, ["v2.0.0"] = {}, latest = {} })
      push("v1.10.0")
      finish()
      world:advance(200)
      assert.same({ "2 Update v1.10.0 Succeeded" }, { now(), available() })
      assert.equal("True", helpers.condition(helpers.status(world), "Ready").status)
      helpers.annotate(world, deployment, "rerun", "1")
      assert.equal("3 Rerun v1.10.0 Running", now())
    end)

    it("takes the highest step that upgradePolicy allows, and names the one that it does not", function()
      follow(">=1", "Semver")
      world:repository("app", { ["v2.0.0"] = {} })
      push("v1.1.0")
      finish()
      assert.same(
        { "2 Update v1.1.0 Succeeded", "True BreakingVersion: v2.0.0 is not run: it is a new major version." },
        { now(), available() }
      )
    end)

    it("runs a hotfix below the tag that failed, and does not try that tag again", function()
      install({ release = "v1.0.0", updates = { semver = "1.x" }, upgradePolicy = "Semver", rollbackOnFailure = true })
      push("v1.1.0")
      finish("Failed")
      finish()
      push("v1.0.1")
      world:patch(deployment, { spec = { release = "v1.0.1" } })
      finish()
      world:advance(200)
      assert.equal("4 Upgrade v1.0.1 Succeeded", now())
      push("v1.1.1")
      assert.equal("5 Update v1.1.1 Running", now())
    end)

    it("only reports with no upgradePolicy", function()
      follow("1.x")
      push("v1.1.0")
      assert.same({ "1 - v1.0.0 Succeeded", "True UpgradesOff" }, { now(), available():match("^[^:]*") })
    end)

    it("does not go back when spec.release catches up, or a higher one leaves the range", function()
      follow("1.x", "Any")
      world:repository("app", { ["v1.1.0"] = {}, ["v2.0.0"] = { ["site.yml"] = "" } })
      push("v1.2.0")
      finish()
      world:patch(deployment, { spec = { release = "v1.1.0" } })
      assert.equal("2 Update v1.2.0 Succeeded", now())
      world:patch(deployment, { spec = { release = "v2.0.0" } })
      finish()
      world:advance(200)
      assert.equal("3 Upgrade v2.0.0 Succeeded", now())
    end)

    it("goes down to a range that has been narrowed", function()
      follow("1.x", "Any")
      world:repository("app", { ["v1.1.0"] = { ["site.yml"] = "" } })
      push("v1.2.0")
      finish()
      world:patch(deployment, { spec = { updates = { semver = "<1.2" } } })
      assert.equal("3 Update v1.1.0 Running", now())
    end)

    it("refuses a range that cannot be read, and reports one with no tag", function()
      world = helpers.new()
      assert.matches("spec.updates.semver must be", world:deploy({ updates = { semver = "newest" } }).status.message)
      follow("7.x", "Any")
      assert.matches("^Unknown NoTagInRange", available())
    end)
  end)

  ---Puts `tags` in the place of rt.git.tags, for every reconcile from now on.
  local function replace_tags(tags)
    for _, controller in ipairs(world.runner.controllers) do
      local reconcile = controller.declaration.reconcile
      controller.declaration.reconcile = reconcile
        and function(rt, ...)
          local git = setmetatable({ tags = tags }, { __index = rt.git })
          return reconcile(setmetatable({ git = git }, { __index = rt }), ...)
        end
    end
  end

  it("has all who follow a repository ask at once, and for one new listing in an interval", function()
    install({ release = "main", updates = {} })
    world:patch(deployment, { spec = { updates = { interval = "5m" } } })
    for index = 1, 5 do
      world:advance(47)
      world:finish(world:deploy(world:get("Deployment", "app").spec, { name = "app" .. index }))
    end
    local fresh, moments = 0, {}
    replace_tags(function(remote, options)
      fresh = fresh + (options.fresh and 1 or 0)
      moments[#moments + 1] = moments[#moments] ~= world.now and world.now or nil
      return world.rt.git.tags(remote, options)
    end)
    world:advance(3000)
    assert.same({ 10, 10 }, { fresh, #moments })
  end)

  it("has the others wait while the first is listing", function()
    install({ release = "main", updates = {} })
    world:finish(world:deploy(deployment.spec, { name = "other" }))
    local asked = {}
    replace_tags(function(remote, options)
      table.insert(asked, options.fresh)
      if #asked == 1 then
        return nil, { kind = "InProgress", retryable = true, message = "it is being listed" }
      end
      return world.rt.git.tags(remote, options)
    end)
    for _ = 1, 70 do
      world:advance(#asked < 3 and 1 or 0)
    end
    assert.same({ true, true, false }, asked)
    assert.is_nil(available())
  end)
end)
