local host = require("host")
local support = require("spec.runtime.support")

local rt, metric, raises = support.rt, support.metric, support.raises

describe("rt.metrics", function()
  it("adds to counters and sets gauges", function()
    for _, value in ipairs({ 2, 0.5 }) do
      rt.metrics.add({ name = "spec_total", help = "A\ncount." }, value, { b = 2, a = "x" })
      rt.metrics.set({ name = "spec_level", help = "A level." }, value)
    end
    local family = '# HELP spec_total A\\ncount.\n# TYPE spec_total counter\nspec_total{a="x",b="2"} 2.5\n'
    assert.matches(family, host.metrics(), 1, true)
    assert.equal(0.5, metric("spec_level"))
  end)

  it("counts observations into cumulative buckets", function()
    for _, value in ipairs({ 0.5, 2, 9 }) do
      rt.metrics.observe({ name = "spec_seconds", help = "A time.", buckets = { 0.5, 5 } }, value)
    end
    local expected =
      { ['bucket{le="0.5"}'] = 1, ['bucket{le="5"}'] = 2, ['bucket{le="+Inf"}'] = 3, sum = 11.5, count = 3 }
    for series, value in pairs(expected) do
      assert.equal(value, metric("spec_seconds_" .. series))
    end
  end)

  it("escapes and scrubs label values", function()
    rt.secret.wrap("metric-t0ken")
    rt.metrics.set({ name = "spec_labels", help = "Labels." }, 1, { a = '"\\\n metric-t0ken' })
    assert.equal(1, metric([[spec_labels{a="\"\\\n <redacted>"}]]))
  end)

  it("bounds the series of one metric", function()
    for id = 1, 510 do
      rt.metrics.add({ name = "spec_many_total", help = "Many." }, 1, { id = id })
    end
    assert.same({ 1, 10 }, { metric('spec_many_total{id="500"}'), metric('spec_many_total{id="other"}') })
  end)

  it("raises on misuse", function()
    local counter = { name = "spec_misused_total", help = "Misused." }
    rt.metrics.add(counter, 1)
    raises("another type", rt.metrics.set, counter, 1)
    raises("out of range", rt.metrics.add, counter, -1)
    raises("cannot name", rt.metrics.add, counter, 1, { ["a-b"] = 1 })
    raises("cannot name", rt.metrics.add, { name = "1st", help = "" }, 1)
    raises("rising", rt.metrics.observe, { name = "spec_bad", help = "", buckets = { 2, 1 } }, 1)
  end)
end)
