local ranges = require("deployer.mock").new().require("lib.version_range")

describe("a version range", function()
  for written, meaning in pairs({
    ["1.2.3"] = "1.2.3",
    ["= v1.2.3+build.4"] = "1.2.3",
    ["1.2"] = ">=1.2.0 <1.3.0",
    ["1.2.x"] = ">=1.2.0 <1.3.0",
    ["1.X.x"] = ">=1.0.0 <2.0.0",
    ["1.*"] = ">=1.0.0 <2.0.0",
    ["*"] = ">=0.0.0",
    ["~1.2"] = ">=1.2.0 <1.3.0",
    ["~1.2.3"] = ">=1.2.3 <1.3.0",
    ["~> 1"] = ">=1.0.0 <2.0.0",
    ["<=2.x"] = "<3.0.0",
    ["<2.x"] = "<2.0.0",
    [">1.2"] = ">=1.3.0",
    [">1.2.3"] = ">1.2.3",
    ["^1.2.3"] = ">=1.2.3 <2.0.0",
    ["^0.2.3"] = ">=0.2.3 <0.3.0",
    ["^0.0.3"] = ">=0.0.3 <0.0.4",
    ["^0.0"] = ">=0.0.0 <0.1.0",
    ["^0"] = ">=0.0.0 <1.0.0",
    ["^2.5.0-1"] = ">=2.5.0-1 <3.0.0-0",
    ["!=1.2.3"] = "<1.2.3 || >1.2.3",
    [">= 1.2, < 2 != 1.5.x"] = ">=1.2.0 <1.5.0 || >=1.6.0 <2.0.0",
    ["=>1 =<1.4.2"] = ">=1.0.0 <=1.4.2",
    ["3.x||1.1 || 1.2"] = ">=1.1.0 <1.3.0 || >=3.0.0 <4.0.0",
    [">2 <1"] = "",
  }) do
    it(("%s means %s"):format(written, meaning), function()
      assert.equal(meaning, ranges.format(ranges.parse(written)))
    end)
  end

  it("is refused where it is not one", function()
    for _, written in ipairs({
      "",
      " ",
      "latest",
      "1.2.3.4",
      "1..2",
      "1.",
      "1.x.3",
      ">=",
      "1 ||",
      "1,",
      "1 - 2",
      "<>1",
      "1.2-rc",
      "1|2",
      ("9"):rep(30),
    }) do
      assert.is_nil(ranges.parse(written), written)
    end
  end)

  it("takes a release with a suffix for its version, unless it names a suffix itself", function()
    for _, case in ipairs({
      { "2.5.x", "2.5.0-0", true },
      { ">=4.14", "4.14.0-202310201027", true },
      { "<3", "3.0.0-rc.1", false },
      { "1.2.3", "1.2.3+0.17.p", true },
      { ">=2.5.0-2", "2.5.0-1", false },
      { ">=2.5.0-2", "2.5.0-10", true },
      { "*", "nightly", false },
    }) do
      assert.equal(case[3], ranges.contains(ranges.parse(case[1]), case[2]), case[1] .. " " .. case[2])
    end
  end)

  it("intersects with another to just the versions that both have, also once written out", function()
    math.randomseed(6)
    local operators = { "", "!=", ">", ">=", "<", "<=", "~", "^" }
    local function version(parts)
      return table.concat({ math.random(0, 2), math.random(0, 2), math.random(0, 2) }, ".", 1, parts)
    end
    local function comparison()
      return operators[math.random(#operators)] .. version(math.random(3))
    end
    for _ = 1, 200 do
      local a, b = comparison() .. " || " .. comparison(), comparison() .. ", " .. comparison()
      local both = ranges.intersect(ranges.parse(a), ranges.parse(b))
      local reread = both[1] and ranges.parse(ranges.format(both)) or both
      for _ = 1, 10 do
        local probe = version(3)
        local expected = ranges.contains(ranges.parse(a), probe) and ranges.contains(ranges.parse(b), probe)
        assert.equal(expected, ranges.contains(reread, probe), ("%s in %s and %s"):format(probe, a, b))
      end
    end
  end)
end)
