local mock = require("deployer.mock")

describe("a Deployment past a limit", function()
  it("fails when its spec has too many values, and runs once that is mended", function()
    local world, list = mock.new(), {}
    for index = 1, 100000 do
      list[index] = "a"
    end
    local deployment = world:deploy({ values = { list = list }, rerunOnChange = true })
    assert.equal("ConfigError", deployment.status.failureCategory)
    assert.matches("more than 100000 values", deployment.status.message)
    world:patch(deployment, { spec = { values = { list = { "a" } } } })
    assert.equal("Running", world:get("Deployment", "app").status.phase)
  end)

  it("fails at once when its repository is too large, and names the limit", function()
    local world = mock.new()
    local failure = { kind = "TooLarge", retryable = false, message = "the repository is larger than 1024 MiB" }
    world:fail({ verb = "resolve", failure = failure })
    local status = world:deploy().status
    assert.equal("CloneError", status.failureCategory)
    assert.matches("larger than 1024 MiB", status.message)
  end)
end)
