-- How rt.memo frees memory. contract_spec.lua has what it shares with the mock.
local host = require("host")
local support = require("spec.runtime.support")

local memo = support.rt.memo

describe("rt.memo", function()
  it("frees an expired value that nobody asks for", function()
    local watched = setmetatable({}, { __mode = "v" })
    host.run(function(rt)
      local value = {}
      watched[1] = value
      rt.memo.set("expires", value, 100)
    end)
    collectgarbage()
    assert.is_table(watched[1])
    host.skip(101)
    support.await("the value to be freed", function()
      collectgarbage()
      return not watched[1]
    end)
  end)

  it("lets the least recently used go when it is full", function()
    local padding = ("x"):rep(100 * 1024)
    memo.set("used", 1, 100)
    memo.set("idle", 2, 100)
    for number = 1, 50 do
      memo.set(padding .. number, number, 100)
      assert.equal(1, memo.get("used"))
    end
    assert.is_nil(memo.get("idle"))
    assert.equal(50, memo.get(padding .. 50))
    host.skip(101)
  end)

  it("lets all go when policy has run out of memory, but only if much stays in use", function()
    local function after_a_refusal(value)
      host.run(function(own)
        own.memo.set("kept", value, 60)
      end)
      assert.is_false(pcall(host.run, function()
        return ("x"):rep(1e9)
      end))
      return host.run(function(own)
        return own.memo.get("kept") ~= nil
      end)
    end
    assert.is_true(after_a_refusal(1))
    assert.is_false(after_a_refusal(("x"):rep(1000):rep(40000)))
  end)
end)

it("a controller with two indexes of one kind is refused", function()
  local watch = { apiVersion = "v1", kind = "ConfigMap", index = function() end }
  local _, failure = host.control({ { name = "twice", watch = watch, watches = { watch }, reconcile = print } })
  assert.matches("two watches of ConfigMap have an index", failure.message)
end)
