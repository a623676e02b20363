local world = require("deployer.mock").new()
local rt = world.rt

describe("lib.duration", function()
  local parse = world.require("lib.duration").parse

  it("reads Go's durations", function()
    assert.same({ 0, 90, 5400, 1.5, 0.25 }, { parse("0"), parse("90s"), parse("1h30m"), parse("1.5s"), parse("250ms") })
  end)

  it("refuses the rest", function()
    for _, text in ipairs({ "", "5", "m", "5 m", "-5m", "1d", "1.2.3s", "5m3" }) do
      assert.is_nil(parse(text), text)
    end
  end)
end)

describe("lib.tables.ensure", function()
  it("makes the steps that are missing or null, and keeps the others", function()
    local object = { a = { kept = 1, b = rt.json.null } }
    world.require("lib.tables").ensure(object, "a", "b", "c").d = 2
    assert.same({ a = { kept = 1, b = { c = { d = 2 } } } }, object)
  end)
end)

describe("lib.names.fit", function()
  local fit = world.require("lib.names").fit

  it("leaves a name that fits", function()
    assert.equal("app-ansible-runner", fit(rt, "app", "-ansible-runner", 63))
  end)

  it("gives long names that are valid and stay apart", function()
    local seen = {}
    math.randomseed(3)
    for round = 1, 300 do
      local stem = ("a"):rep(math.random(30, 45)) .. ({ ".", "-", "-.", "b" })[math.random(4)] .. ("c"):rep(30) .. round
      local name = fit(rt, stem, "-ansible-runner", 63)
      assert.is_true(#name <= 63 and not seen[name] and not name:find("%.%-"), name)
      seen[name] = true
    end
  end)
end)

describe("lib.text", function()
  local text = world.require("lib.text")

  it("cuts to valid UTF-8", function()
    for size = 4, 12 do
      for _, cut in ipairs({ text.head(("é"):rep(20), size), text.tail(("é"):rep(20), size) }) do
        assert.is_true(#cut <= size and utf8.len(cut) ~= nil, cut)
      end
    end
  end)

  it("trims a text with many inner spaces", function()
    local inner = "a" .. (" "):rep(50000) .. "b"
    assert.equal(inner, world:call(text.trim, "\n " .. inner .. "\t"))
  end)

  it("lists some items, and counts the rest", function()
    assert.equal("a, b", text.listing({ "a", "b" }, 2))
    assert.equal("A, B and 1 more", text.listing({ "a", "b", "c" }, 2, string.upper))
  end)

  it("matches globs, and nothing else in them is special", function()
    assert.is_true(text.matches_glob("team-a", "team-*") and text.matches_glob("t1", "t?"))
    assert.is_false(
      text.matches_glob("my-team-a", "team-*") or text.matches_glob("teamma", "team-a") or text.matches_glob("ab", "a.")
    )
  end)
end)

it("scrubbing finds a secret inside other base64, and however it was quoted", function()
  local token, password = "ghp_0123456789abcdefXYZ", [[pass'word"with\qu]] .. "\195\182tes-too"
  for _, user in ipairs({ "x-oauth-basic:", "git:", "me:" }) do
    local header = rt.hash.base64(user .. token)
    assert.is_true(#rt.secret.scrub(header, { token }):gsub("<redacted>", "") <= #rt.hash.base64(user) + 8, user)
  end
  for _, shown in ipairs({ [['pass'"'"'word"with\qu]], [[\"pass'word\\\"with\\\\qu\\u00f6tes-too\"]] }) do
    local scrubbed = rt.secret.scrub(shown, { password })
    assert.is_nil(
      scrubbed:find("pass") or scrubbed:find("word") or scrubbed:find("with") or scrubbed:find("tes%-too"),
      scrubbed
    )
  end
  assert.equal("is <redacted>", rt.secret.scrub("is hunter2", { '{"password": "hunter2"}' }))
end)

describe("lib.paths.clean", function()
  local clean = world.require("lib.paths").clean

  it("gives the plain form", function()
    assert.same(
      { "a/b", "x.yaml", "b", "" },
      { clean("./a//b/", "f"), clean("/x.yaml", "f"), clean("a/../b", "f"), clean(".", "f") }
    )
  end)

  it("names the field of a path that leaves the repository", function()
    assert.matches("spec.parameters leads out", select(2, clean("a/../../b", "spec.parameters")).message)
  end)
end)

describe("services.settings.parse", function()
  local parse = world.require("services.settings").parse

  it("picks the credential provider by the keys that are set", function()
    assert.equal("none", parse({}).credentialProvider)
    assert.equal("secret", parse({ gitSecret = "git" }).credentialProvider)
    assert.equal("ibm", parse({ gitSecret = "git", secretsManagerURL = "https://sm.example.test" }).credentialProvider)
  end)

  it("reads values as people type them", function()
    for _, list in ipairs({ "a,team-*", "a team-*\n", "- a\r\n- team-*\r\n", '["a", "team-*"]' }) do
      assert.same({ "a", "team-*" }, parse({ pipelineNamespaces = list }).pipelineNamespaces)
    end
    local parsed = parse({ gitBaseURL = " https://git.example.test/org/\n", ansiblePrivileged = "True", banners = "" })
    assert.same(
      { "https://git.example.test/org", true, "each" },
      { parsed.gitBaseURL, parsed.ansiblePrivileged, parsed.banners, parsed.problem }
    )
  end)

  it("guesses at no list of namespaces", function()
    for _, list in ipairs({ "default, team-.*", "team-[ab]*", "[ab]*", "team_*", "{a,b}-*", "!prod", "a # not prod" }) do
      local parsed = parse({ pipelineNamespaces = list })
      assert.same({ "default" }, parsed.pipelineNamespaces)
      assert.matches("^pipelineNamespaces must be", parsed.problem)
    end
  end)

  it("names a key that it cannot read, but not its value", function()
    assert.matches("^credentialRefresh must be a duration", parse({ credentialRefresh = "5" }).problem)
    local parsed = parse({ gitBaseURL = "https://user:hunter2@git.example.test" })
    assert.is_nil(parsed.gitBaseURL)
    assert.is_nil(parsed.problem:find("hunter2"))
  end)
end)

it("extra vars are in the Operator SDK's snake case", function()
  local snake_case = world.require("engines.ansible.variables").snake_case
  for key, wanted in pairs({
    repoName = "repo_name",
    sizeK8sBuckets = "size_k8s_buckets",
    egressIPs = "egress_ips",
    ThisOne = "_this_one",
    URLPath = "url_path",
    ["a-b c"] = "a_b_c",
  }) do
    assert.equal(wanted, snake_case(key))
  end
end)

describe("lib.heap", function()
  local heap = world.require("lib.heap")

  it("gives its items back in order", function()
    local function is_less(a, b)
      return a < b
    end
    local items = {}
    for index = 0, 100 do
      heap.push(items, index * 37 % 101, is_less)
    end
    for expected = 0, 100 do
      assert.equal(expected, items[1])
      heap.pop(items, is_less)
    end
    assert.same({}, items)
  end)
end)
