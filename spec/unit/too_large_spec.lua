local mock = require("deployer.mock")

describe("a Deployment past a limit", function()
  it("is refused when its spec has too many values, and counts as edited once that is fixed", function()
    local world, list = mock.new(), {}
    for index = 1, 100000 do
      list[index] = "a"
    end
    -- Not through a reconcile, whose second the mock's own copies of the list would use up.
    local fault_in, intent = world.require("lib.validation").beyond_schema, world.require("lib.intent")
    local large, small = { values = { list = list } }, { values = { list = { "a" } } }
    assert.same({ "spec has more than 100000 values" }, { fault_in(large), fault_in(small) })
    assert.is_true(intent.has_changed(world.rt, small, { specDigest = intent.spec_hash(world.rt, large) }))
  end)

  it("is refused when its spec has more than 32 levels", function()
    local fault_in, spec = mock.new().require("lib.validation").beyond_schema, { a = 1 }
    for _ = 2, 32 do
      spec = { values = spec }
    end
    assert.is_nil(fault_in(spec))
    assert.matches("32", fault_in({ values = spec }))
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
