local host = require("host")
local support = require("spec.runtime.support")

local backoff = support.rt.backoff

describe("rt.backoff", function()
  local calls, name
  local function retry(failure, options)
    return select(
      2,
      backoff.retry(name, function()
        calls = calls + 1
        return nil, failure
      end, options)
    )
  end
  local function down(after)
    return { kind = "Unavailable", message = "down", retryable = true, after = after }
  end

  before_each(function()
    calls, name = 0, (name or "") .. "x"
  end)

  it("grows by half from 0.5 s to 60 s, with jitter", function()
    for failures, interval in pairs({ [1] = 0.5, [3] = 1.125, [math.maxinteger] = 60 }) do
      local least, most = math.huge, 0
      for _ = 1, 200 do
        local delay = backoff.delay(failures)
        least, most = math.min(least, delay), math.max(most, delay)
      end
      assert.is_true(interval * 0.5 <= least and least < interval and interval < most and most <= interval * 1.5)
    end
    support.raises("count from 1", backoff.delay, 0)
  end)

  it("passes on results, permanent failures and work in progress", function()
    assert.same({ "b", 1 }, { backoff.retry(name, function()
      return "b", 1
    end) })
    for _, failure in ipairs({ { kind = "NotFound" }, { kind = "InProgress", retryable = true }, { kind = "Gone" } }) do
      assert.equal(failure, retry(failure))
    end
  end)

  it("repeats a failure without calling until the wait that the server asked for is over", function()
    assert.is_true(retry(down(100)).after > 60)
    host.skip(50)
    local failure = retry(down())
    assert.same({ 1, "down", false }, { calls, failure.message, failure.exhausted })
    assert.is_true(failure.after <= 50)
    host.skip(51)
    retry(down())
    assert.equal(2, calls)
  end)

  it("gives up after 360 s, and then starts over", function()
    local elapsed, failure = 0, retry(down())
    while not failure.exhausted do
      host.skip(math.ceil(failure.after))
      elapsed = elapsed + math.ceil(failure.after)
      failure = retry(down())
    end
    assert.is_true(elapsed > 330 and elapsed <= 361)
    assert.is_true(calls > 8 and calls < 30)
    assert.is_false(retry(down()).exhausted)
  end)

  it("counts time that was spent before a restart, and waits no longer than the limit", function()
    assert.is_true(retry(down(), { limit = 100, elapsed = 100 }).exhausted)
    assert.is_true(retry(down(500), { limit = 100, elapsed = 90 }).after <= 10)
  end)

  it("forgets a streak that ended or was abandoned", function()
    retry(down())
    host.skip(1000)
    assert.is_false(retry(down()).exhausted)
    host.skip(60)
    backoff.retry(name, os.time)
    assert.is_false(retry(down(), { limit = 50 }).exhausted)
  end)
end)
