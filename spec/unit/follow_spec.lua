local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

describe("follow", function()
  local world, printed

  ---One look at the Deployment `app`.
  local function look()
    local rt = world.require("lib.tables").merge(world.rt, { namespace = "default" })
    local function print_to_list(text)
      table.insert(printed, text)
    end
    return world.require("commands.follow")(rt, { argument = "app", print = print_to_list, report = error })
  end
  local function installed()
    local spec = { ansible = helpers.PLAYBOOK, release = "v1.0.0", upgradePolicy = "Semver" }
    return world:finish(world:deploy(spec))
  end

  before_each(function()
    world, printed = helpers.new(nil, { "v1.0.0" }), {}
  end)

  it("succeeds with the Deployment", function()
    installed()
    assert.is_true(look())
  end)

  for words, edit in pairs({
    ["v2.0.0 is not run"] = { release = "v2.0.0" },
    ["The spec is not the one that attempt 1 ran"] = { values = { size = "large" } },
    ["spec.suspend holds back the next attempt"] = { release = "v1.1.0", suspend = true },
  }) do
    it("fails, and says that " .. words, function()
      world:patch(installed(), { spec = edit })
      assert.is_false(look())
      assert.matches(words, table.concat(printed), 1, true)
    end)
  end

  it("starts a later attempt with neither the clock nor the drift of the one before", function()
    world = manifests.world({ v1 = manifests.document("ConfigMap", "a") })
    manifests.deploy(world)
    world:delete(manifests.find(world, "ConfigMap", "a"))
    world:advance(700)
    assert.truthy(helpers.condition(helpers.status(world), "Drifted"))
    world:patch(world:get("Deployment", "app"), { spec = { dependsOn = { { name = "absent" } } } })
    helpers.annotate(world, world:get("Deployment", "app"), "rerun", "1")
    world:advance(3)
    look()
    assert.matches("^ +0:03  app  Pending [^\n]*\n$", table.concat(printed))
  end)

  it("shows each warning once, while it runs or when it has ended", function()
    local engine = [[return { advance = function(_, attempt)
      local labels = attempt.deployment.metadata.labels or {}
      attempt:warn("Careful", attempt.run and "while it runs" or "at the start")
      if labels.done then attempt:warn("Careful", "at the end") end
      return { phase = labels.done and "Succeeded" or "Running" }
    end }]]
    world:load({ policy = { ["engines.wary.lua"] = engine } })
    local deployment = world:deploy({ engine = "wary" })
    look()
    world:advance(120)
    look()
    world:patch(deployment, { metadata = { labels = { done = "yes" } } })
    assert.is_true(look())
    local shown = {}
    for warning in table.concat(printed):gmatch("Warning: ([^\n]*)") do
      table.insert(shown, warning)
    end
    assert.same({ "at the start", "while it runs", "at the end" }, shown)
    assert.same({ "Careful", "Running", "Careful", "Careful", "Succeeded" }, helpers.reasons(world, deployment))
  end)

  it("shows a warning about the success, however many came before", function()
    local engine = [[return { advance = function(_, attempt)
      for number = 1, attempt.run and 0 or 12 do attempt:warn("Careful", "number " .. number) end
      if attempt.run then attempt:warn("Careful", "at the end") end
      return { phase = attempt.run and "Succeeded" or "Running" }
    end }]]
    world:load({ policy = { ["engines.wary.lua"] = engine } })
    assert.equal(10, #world:deploy({ engine = "wary" }).status.warnings)
    look()
    assert.matches("Warning: at the end", table.concat(printed))
  end)

  it("fails after a rollback, since the spec has not succeeded", function()
    world:repository("app", { ["v1.1.0"] = { ["site.yml"] = "" } })
    local deployment = world:patch(installed(), { spec = { release = "v1.1.0", rollbackOnFailure = true } })
    world:finish(world:finish(deployment, "Failed"))
    assert.is_false(look())
    assert.matches("rolled back from attempt 2 to v1.0.0", table.concat(printed))
  end)

  it("warns of drift", function()
    world = manifests.world({ v1 = manifests.document("ConfigMap", "a") })
    manifests.deploy(world)
    world:delete(world:get("ConfigMap", "a"))
    world:advance(601)
    assert.is_true(look())
    assert.matches("Warning: ConfigMap default/a is missing", table.concat(printed))
  end)

  it("does not call an attempt that was overtaken a failure", function()
    local engine = 'return { advance = function() return { phase = "Running", idle = true } end }'
    world:load({ policy = { ["engines.idle.lua"] = engine } })
    local deployment = world:deploy({ engine = "idle" })
    look()
    helpers.annotate(world, deployment, "rerun", "1")
    look()
    assert.matches("A newer attempt has taken its place", table.concat(printed))
    assert.not_matches("Failed", table.concat(printed))
  end)

  it("shows why an attempt failed before it follows the retry", function()
    local deployment = world:deploy({ retries = 1 })
    look()
    world:finish(deployment, "Failed")
    assert.is_number(look())
    assert.matches("Failed.*Tekton.*Pending.*etry", table.concat(printed))
  end)
end)
