-- The operator's scrubber and the mask in a playbook's pod follow the same rules, so they get the same specs.
local encodings = require("spec.support.encodings")
local shell = require("spec.support.shell")
local support = require("spec.runtime.support")

local MASKED = "scripts/engines/common/files/masked.py"

local function masked(command, secrets, stdin)
  local env = { PYTHONDONTWRITEBYTECODE = "1" }
  for index, value in ipairs(secrets) do
    env["DEPLOYER_MASK_" .. index] = value
  end
  return shell.try({ "python3", MASKED, "sh", "-c", command }, { env = env, stdin = stdin })
end

local SCRUBBERS = {
  ["the operator"] = function(text, secrets)
    return support.rt.secret.scrub(text, secrets)
  end,
  ["a playbook's pod"] = function(text, secrets)
    local result = masked("cat", secrets, text)
    assert.same({ 0, "" }, { result.status, result.stderr })
    return result.stdout
  end,
}

-- Each pair has one shape, and no letter or digit in common at any place. If both are scrubbed to the same text, that
-- text tells nothing of either.
local LONG = { ("Zq7Lw2Xk9Rp4"):rep(3) .. ("Mv5Tc8Hy3Gd6"):rep(9), ("Jm3Kp8Ys5Wq7"):rep(3) .. ("Xh2Nw6Lk9Pz4"):rep(9) }
local PAIRS = {
  ["a short password"] = { "Zq7Lw2", "Jm3Kp8" },
  ["a long token"] = LONG,
  ["words"] = { "go up to my big old zoo", "hi my up go old zoo hip" },
  ["punctuation"] = { [[Z'q"7\w&L<2/X?k%9 $R+p~>4]], [[J'm"3\p&K<8/Y?s%5 $W+q~>7]] },
  ["escapes of its own"] = { [[Zq\n%41&amp;Lw\\2X\u00e9k]], [[Jm\n%41&amp;Kp\\8Y\u00e9s]] },
  ["other alphabets"] = { "Zé7ж€wü😀Lñq", "Jö3щ₽pä😎Kçm" },
  ["lines"] = { "Zq\n  7Lw2: Xk9\r\n\nRp\tM", "Jm\n  3Kp8: Ys5\r\n\nWq\tX" },
}
local printed = {}

for who, scrub in pairs(SCRUBBERS) do
  describe(who, function()
    for what, values in pairs(PAIRS) do
      it(("hides %s in every encoding"):format(what), function()
        local shown = {}
        for index, value in ipairs(values) do
          printed[value] = printed[value] or encodings(value)
          local sections = {}
          for name, text in pairs(printed[value]) do
            table.insert(sections, ("@%s: %s ;\n"):format(name, text))
          end
          shown[index] = {}
          for name, text in scrub(table.concat(sections), { value }):gmatch("@([^:@]*): ([^@]*) ;\n") do
            shown[index][name] = text
          end
          for name in pairs(printed[value]) do
            assert.matches("<redacted>", shown[index][name], 1, true, name)
          end
        end
        assert.same(shown[1], shown[2])
      end)
    end

    it("hides each line of base64 that has lost its start, and has words between its lines", function()
      local lines = shell.run({ "sh", "-c", "base64 | sed '1d; s/^/step one: /'" }, { stdin = LONG[1] })
      assert.equal("step one: <redacted>\nstep one: <redacted>", scrub(lines, { LONG[1] }))
    end)

    it("hides a token that was stored with a BOM, where a warning of Ansible's breaks it", function()
      assert.equal(
        "got <redacted>\n",
        scrub("got the-tenants-\ngit-token\n", { "\239\187\191the-tenants-git-token\r\n" })
      )
    end)

    it("hides a secret wherever it lies in a long text", function()
      local text = scrub((LONG[1] .. " "):rep(2000), { LONG[1] })
      assert.equal((" "):rep(2000), (text:gsub("<redacted>", "")))
    end)

    it("leaves other text, however like a secret it is", function()
      local text = "read minimum\0\255 100% \\ https://console.apps.example.test/ aGVsbG8gd29ybGQ= &#; \\u12\n"
      assert.equal(text, scrub(text, { "admin", "https://api.apps.example.test/", "abc" }))
    end)

    it("hides the values of a pull secret, and leaves its keys", function()
      local pull = '{"auths": {"quay.io": {"password": "hunter2", "extra": {"a": 1}}}}'
      local text = "the password for quay.io/shop/web is %s }}}}\n"
      for _, secret in ipairs({ pull, (pull:gsub("([{,]) ?", "%1\n  ")) }) do
        assert.equal(text:format("<redacted>"), scrub(text:format("hunter2"), { secret }))
      end
    end)

    it("is not held up by many secrets, nor by text that nearly matches them", function()
      local lines = {}
      for index = 1, 4000 do
        lines[index] = ("aaaaaaaaaaaaaaaaaaaa%d"):format(index)
      end
      for _, text in ipairs({ ("a"):rep(200000), ("\\"):rep(200000), "%" .. ("25"):rep(100000), ("- "):rep(100000) }) do
        assert.is_true(text == scrub(text, { table.concat(lines, "\n") }))
      end
    end)
  end)
end

describe("the mask in a playbook's pod", function()
  it("holds half a line back over a pause, on either stream", function()
    local result = masked("printf hunt; printf hunt >&2; sleep 0.3; echo er2; printf er2 >&2", { "hunter2" })
    assert.same({ "<redacted>\n", "<redacted>" }, { result.stdout, result.stderr })
  end)

  it("hides a secret that is folded over coloured lines", function()
    local text = "\27[0;32m  msg: correct horse\27[0m\n\27[0;32m    battery staple\27[0m\n"
    assert.equal("\27[0;32m  msg: <redacted>\27[0m\n", masked("cat", { "correct horse battery staple" }, text).stdout)
  end)

  it("hides the password of a URL on its own", function()
    assert.equal("<redacted>\n", masked("echo p@ssword", { "http://me:p%40ssword@proxy.example.test" }).stdout)
  end)

  it("ends as the command does, though a daemon holds its output open", function()
    local daemon = "(while echo 2>/dev/null; do sleep 0.1; done) & "
    assert.equal(3, masked(daemon .. "exit 3", {}).status)
    assert.equal(137, masked("kill -9 $$", {}).status)
  end)

  it("passes SIGTERM on, and what is printed after it", function()
    local result = masked("trap 'echo stopped; exit 143' TERM; kill $PPID; while :; do sleep 0.1; done", {})
    assert.same({ 143, "stopped\n" }, { result.status, result.stdout })
  end)
end)
