local support = require("spec.runtime.support")

local time = support.rt.time

describe("rt.time", function()
  it("tells Unix time", function()
    local before, now = os.time(), time.now()
    assert.is_true(before <= now and now <= os.time() + 2)
  end)

  it("formats whole seconds in UTC", function()
    assert.equal("2024-02-29T23:59:59Z", time.format(1709251199.9))
    support.raises("not a time", time.format, -1)
    support.raises("not a time", time.format, 0 / 0)
  end)

  it("parses fractions and offsets", function()
    assert.equal(1709251199, time.parse("2024-02-29T23:59:59Z"))
    assert.equal(1709251199.25, time.parse("2024-03-01T05:29:59.25+05:30"))
    assert.equal(1709251199, time.parse("2024-02-29T15:59:59-08:00"))
  end)

  for _, text in ipairs({
    "",
    "2024-02-29",
    "2024-02-29T23:59:59",
    "2024-02-29T23:59:59Z ",
    "2023-02-29T00:00:00Z",
    "2024-04-31T00:00:00Z",
    "24-2-9T3:5:9Z",
    "2024-02-29T23:59:59.5e9Z",
    "2024-02-29T23:59:59.Z",
  }) do
    it(("refuses %q"):format(text), function()
      support.fails("Invalid", time.parse(text))
    end)
  end

  it("splits a time into fields, with Sunday as day 7", function()
    local fields = { year = 2024, month = 3, day = 3, hour = 4, minute = 5, second = 6, weekday = 7 }
    assert.same(fields, time.date(time.parse("2024-03-03T04:05:06Z")))
  end)
end)
