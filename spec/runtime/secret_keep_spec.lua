local support = require("spec.runtime.support")

local secret = support.rt.secret
local MIB = 1024 * 1024

describe("rt.secret.keep", function()
  after_each(function()
    secret.keep("a", nil, 0)
    secret.keep("b", nil, 0)
  end)

  it("gives back the last text under a key, a secret as a secret, until it is forgotten", function()
    assert.is_nil(secret.kept("a"))
    assert.is_true(secret.keep("a", "plain\0text", 60))
    assert.equal("plain\0text", secret.kept("a"))
    secret.keep("a", secret.wrap("kept-t0ken"), 60)
    assert.is_true(secret.kept("a") == secret.wrap("kept-t0ken"))
    secret.keep("a", nil, 60)
    assert.is_nil(secret.kept("a"))
  end)

  it("forgets what has expired, and uses its room again", function()
    local large = ("x"):rep(33 * MIB)
    secret.keep("a", large, 0)
    assert.is_nil(secret.kept("a"))
    assert.is_true(secret.keep("b", large, 60))
  end)

  it("refuses past 64 MiB in all, and then no longer has the key's old text", function()
    local large = ("x"):rep(33 * MIB)
    assert.same(
      { true, true, true },
      { secret.keep("a", large, 60), secret.keep("a", large, 60), secret.keep("b", "old", 60) }
    )
    local kept, failure = secret.keep("b", large, 60)
    assert.same({ "TooLarge", true }, { failure.kind, failure.retryable, kept })
    assert.matches("64 MiB", failure.message)
    assert.is_nil(secret.kept("b"))
    assert.equal(#large, #secret.kept("a"))
  end)
end)
