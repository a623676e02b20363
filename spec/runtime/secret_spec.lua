local host = require("host")
local support = require("spec.runtime.support")

local rt = support.rt
local secret, cached = rt.secret, support.waiting(rt.secret).cached

describe("rt.secret", function()
  it("is opaque, but can be compared, measured and joined", function()
    local token = secret.wrap("opaque\0t0ken")
    assert.same({ "<redacted>", "<redacted>", 12 }, { tostring(token), ("%s"):format("Bearer " .. token), #token })
    assert.equal("a opaque\0t0ken1", secret.reveal("a " .. token .. 1))
    assert.same({ true, false }, { token == secret.wrap("opaque\0t0ken"), token == secret.wrap("opaque\0t0keN") })
    assert.same({ true, false }, { secret.is(token), secret.is("text") })
  end)

  it("makes a secret of the JSON or YAML that holds one", function()
    local value = { a = secret.wrap("inner-t0ken") }
    for codec, text in pairs({ json = '{"a":"inner-t0ken"}', yaml = "a: inner-t0ken\n" }) do
      assert.is_true(secret.is(rt[codec].encode(value)))
      assert.equal(text, secret.reveal(rt[codec].encode(value)))
    end
  end)

  describe("scrub", function()
    it("hides a known secret as it is, encoded, and line by line", function()
      local value = 'first "line"\n  second/line'
      secret.wrap(value)
      for _, form in ipairs({ "second/line", rt.hash.base64(value), rt.hash.url_escape(value) }) do
        assert.equal("a <redacted> b", secret.scrub("a " .. form .. " b"))
      end
      assert.equal('"<redacted>"', secret.scrub(rt.json.encode(value)))
    end)

    it("hides further values without remembering them", function()
      assert.equal("<redacted>\0", secret.scrub("just-this-once\0", { "just-this-once" }))
      assert.equal("just-this-once", secret.scrub("just-this-once"))
    end)

    it("hides a value in a text that it has just passed, once that value is known or given", function()
      local text = "a later-t0ken b"
      assert.equal(text, secret.scrub(text))
      assert.equal("a <redacted> b", secret.scrub(text, { "later-t0ken" }))
      assert.equal(text, secret.scrub(text))
      secret.wrap("later-t0ken")
      assert.equal("a <redacted> b", secret.scrub(text))
    end)

    it("hides secrets that overlap each other or themselves", function()
      assert.equal("<redacted>", secret.scrub("abcdefgh", { "abcde", "defgh" }))
      assert.equal("<redacted>", secret.scrub("xyzxyzxyz", { "xyzxyz" }))
    end)

    it("leaves very short values, which are everywhere", function()
      assert.equal("the end", secret.scrub("the end", { "the", "" }))
    end)

    it("covers the messages of failures", function()
      secret.wrap("failed-t0ken")
      assert.matches('^"<redacted>"', select(2, rt.time.parse("failed-t0ken")).message)
    end)
  end)

  describe("cached", function()
    local fetches
    local function fetch()
      fetches = fetches + 1
      return { user = "me", token = secret.wrap("cached-t0ken-" .. fetches) }, 100
    end

    before_each(function()
      fetches = 0
    end)

    it("keeps a value and the secrecy of its fields until it expires", function()
      cached("expiry", fetch)
      host.skip(50)
      local value, _, left = cached("expiry", fetch)
      assert.same({ "me", true, 1 }, { value.user, secret.is(value.token), fetches })
      assert.is_true(left > 0 and left <= 50)
      host.skip(51)
      assert.equal("cached-t0ken-2", secret.reveal(cached("expiry", fetch).token))
    end)

    it("fetches afresh once for each task that asks", function()
      cached("fresh", fetch)
      host.run(function()
        secret.cached("fresh", fetch, { fresh = true })
        secret.cached("fresh", fetch, { fresh = true })
      end)
      assert.equal(2, fetches)
    end)

    it("hands over a value that has expired already", function()
      local value = cached("short", function()
        return { user = "me" }, 0
      end)
      assert.same({ user = "me" }, value)
    end)

    it("passes a failure on, and does not keep it", function()
      local failure = { kind = "Unavailable", message = "down", retryable = true, after = 3 }
      local results = { cached("failure", function()
        return nil, failure
      end) }
      assert.same({ nil, failure }, results)
      assert.equal("me", cached("failure", fetch).user)
    end)

    it("makes a failure of a fetch that raises or returns nonsense", function()
      for message, faulty in pairs({
        ["broken <redacted>"] = function()
          secret.wrap("raised-t0ken")
          error("broken raised-t0ken")
        end,
        ["its lifetime"] = function()
          return {}
        end,
        ["strings or secrets"] = function()
          return { a = {} }, 1
        end,
      }) do
        assert.matches(message, support.fails_for_now("PolicyError", cached("faulty", faulty)).message)
      end
    end)
  end)
end)
