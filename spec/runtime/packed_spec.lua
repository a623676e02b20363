local host = require("host")
local support = require("spec.runtime.support")

local rt, ok = support.rt, support.ok

local function again(text, omit)
  return rt.json.encode((ok(host.pack(text, omit))))
end

describe("packed JSON", function()
  it("reads as the general parser does", function()
    for _, text in ipairs({
      ' { "a" : [ ], "b" : { } , "" : null, "c": [true, false] } ',
      "[0, -0, 9223372036854775807, -9223372036854775808, 9223372036854775808, 1.5, 1e3, -2.5E-3]",
      [["\"\\\/\b\f\n\r\t \u0000 \u00e9 \u20ac \ud83d\ude00 é\\"]],
      ('["%s", "%s", {"%s": 1}]'):format(("x"):rep(127), ("y"):rep(128), ("k"):rep(300)),
    }) do
      assert.equal(rt.json.encode(ok(rt.json.decode(text))), again(text))
    end
  end)

  it("refuses what is not JSON", function()
    local texts = { "", "{", "[1,]", '{"a"}', '{"a":1,}', "01", "1.", "1e", "1e999", "nul", '"a', [["\x"]], [["\u12"]] }
    for _, text in ipairs({ "{} {}", "<html>", "{}\0", table.unpack(texts) }) do
      assert.equal("Invalid", select(2, host.pack(text)).kind, text)
    end
  end)

  it("leaves out the member at a path, and no other of that name", function()
    local text = [[{"meta": {"big": [{"a": "]}\""}], "z": 1}, "big": 2, "spec": {"meta": {"big": 3}}}]]
    assert.equal('{"big":2,"meta":{"z":1},"spec":{"meta":{"big":3}}}', again(text, "meta.big"))
  end)

  it("keeps what it can of an odd object", function()
    assert.equal('{"a\239\191\189":"\239\191\189"}', again([[{"a\u0000": "\ud800"}]]))
    assert.equal(("["):rep(150) .. "null" .. ("]"):rep(150), again(("["):rep(5000) .. ("]"):rep(5000)))
  end)

  it("spends two bytes on a key, and two beside a short text", function()
    local condition = '{"lastTransitionTime":"2026-01-05T12:00:00Z","observedGeneration":1,"status":"True"}'
    assert.equal(5 + (2 + 22) + (2 + 9) + (2 + 6), select(2, host.pack(condition)))
  end)
end)
