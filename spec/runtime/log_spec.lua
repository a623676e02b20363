local host = require("host")
local support = require("spec.runtime.support")

local rt = support.rt

describe("rt.log", function()
  after_each(host.log_to)

  it("writes one line of text, with sorted fields that are quoted where needed", function()
    local log = support.capture_log()
    rt.log.warn("two\nlines", { b = "x=y", a = 1, c = "" })
    local time, rest = log():match("^ts=(%S+) (.*)$")
    assert.is_number(rt.time.parse(time))
    assert.equal('level=warn msg="two\\nlines" a=1 b="x=y" c=""\n', rest)
  end)

  it("writes JSON, whatever the bytes", function()
    local log = support.capture_log({ json = true })
    rt.log.error('a "b"', { bytes = "\255\27" })
    local line = rt.json.decode(log())
    assert.same({ ts = line.ts, level = "error", msg = 'a "b"', bytes = utf8.char(0xFFFD, 27) }, line)
  end)

  it("leaves out debug lines unless they are wanted", function()
    for wanted, count in pairs({ [false] = 0, [true] = 1 }) do
      local log = support.capture_log({ debug = wanted })
      rt.log.debug("detail")
      assert.equal(count, select(2, log():gsub("level=debug", "")))
    end
  end)

  it("holds no secret, not even the half that a cut would leave", function()
    local log = support.capture_log({ json = true })
    local secret = rt.secret.wrap("log-t0ken-value")
    rt.log.info("got log-t0ken-value", { opaque = secret, long = ("x"):rep(16 * 1024 - 10) .. "log-t0ken-value!" })
    local line = rt.json.decode(log())
    assert.same({ "got <redacted>", "<redacted>", 16 * 1024 }, { line.msg, line.opaque, #line.long })
    assert.is_nil(log():find("t0ken"))
  end)
end)
