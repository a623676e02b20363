local helpers = require("spec.support.world")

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
    ["spec.suspend holds back the next attempt"] = { release = "v1.1.0", suspend = true },
  }) do
    it("fails, and says that " .. words, function()
      world:patch(installed(), { spec = edit })
      assert.is_false(look())
      assert.matches(words, table.concat(printed), 1, true)
    end)
  end

  it("shows why an attempt failed before it follows the retry", function()
    local deployment = world:deploy({ retries = 1 })
    look()
    world:finish(deployment, "Failed")
    assert.is_number(look())
    assert.matches("Failed.*Tekton.*Pending.*etry", table.concat(printed))
  end)
end)
