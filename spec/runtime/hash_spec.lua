local support = require("spec.runtime.support")

local hash, secret = support.rt.hash, support.rt.secret

describe("rt.hash", function()
  it("gives SHA-256 in hex, of a secret too", function()
    local digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert.same({ digest, digest }, { hash.sha256("abc"), hash.sha256(secret.wrap("abc")) })
  end)

  it("encodes and decodes base64 of any length", function()
    assert.same({ "", "Zg==", "AP8=" }, { hash.base64(""), hash.base64("f"), hash.base64("\0\255") })
    assert.equal("foobar", hash.unbase64("Zm9v\r\nYmFy\n"))
    for size = 0, 200 do
      local bytes = ("\251\0\255"):rep(size):sub(1, size)
      assert.equal(bytes, hash.unbase64(hash.base64(bytes)))
    end
  end)

  it("refuses what is not padded base64", function()
    for _, text in ipairs({ "Zg", "Zg=", "Z===", "Zm9v-x", "Zm9_", "Zg==Zg==", "Zm9v\0" }) do
      support.fails("Invalid", hash.unbase64(text))
    end
  end)

  it("escapes all but the unreserved characters of a URL", function()
    assert.equal("aZ9-._~%20%2F%25%00%C3%A9", hash.url_escape("aZ9-._~ /%\0é"))
  end)

  it("keeps a secret a secret", function()
    for name, expected in pairs({ base64 = "YUdrPQ==", unbase64 = "hi", url_escape = "aGk%3D" }) do
      local result = hash[name](secret.wrap("aGk="))
      assert.is_true(secret.is(result))
      assert.equal(expected, secret.reveal(result))
    end
  end)
end)
