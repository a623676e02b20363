-- What the mock kit does beyond the primitives, which spec/runtime/contract_spec.lua covers.
local mock = require("deployer.mock")

local function world_with(site)
  return mock.new({ policy = { ["site.lua"] = site } })
end

describe("a restart of the mock", function()
  it("drops what modules hold, and the memos", function()
    local world = world_with([[local count = 0
      return { admit = function(rt)
        count = count + 1
        rt.memo.set("count", (rt.memo.get("count") or 0) + 1, 100)
        return { deny = count .. " " .. rt.memo.get("count") }
      end }]])
    assert.matches("1 1", world:deploy({}, { name = "a" }).status.message)
    assert.matches("2 2", world:deploy({}, { name = "b" }).status.message)
    world:restart()
    assert.matches("1 1", world:deploy({}, { name = "c" }).status.message)
  end)

  it("drops the kept texts, which a reload keeps and another world never sees", function()
    local world = mock.new()
    world.rt.secret.keep("key", "text", 100)
    world:load({})
    assert.equal("text", world.rt.secret.kept("key"))
    assert.is_nil(mock.new().rt.secret.kept("key"))
    world:restart()
    assert.is_nil(world.rt.secret.kept("key"))
  end)
end)

it("each world has bundled modules of its own, though they are compiled once", function()
  local one, other = mock.new(), world_with("return { mutate = function() end }")
  assert.not_equal(one.require("lib.tables"), other.require("lib.tables"))
  assert.is_table(other.require("site"))
  assert.is_nil(one.require("site").mutate)
end)

describe("an error that the policy catches", function()
  for where, options in pairs({
    hook = { policy = { ["site.lua"] = "return { notify = function() error('oops') end }" } },
    engine = { policy = { ["engines/odd.lua"] = "return { fallback = true, advance = function() error('oops') end }" } },
    provider = {
      policy = { ["credentials/odd.lua"] = "return { fetch = function() error('oops') end }" },
      settings = { credentialProvider = "odd" },
    },
  }) do
    it("fails the spec unless it expects that one: " .. where, function()
      local world = mock.new(options)
      world:expect_error("another")
      assert.error_matches(function()
        world:deploy()
      end, "does not expect.*oops")
      world = mock.new(options)
      world:expect_error("oops")
      world:deploy()
      assert.matches("oops", world.errors[1])
    end)
  end
end)
