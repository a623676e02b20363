local mock = require("deployer.mock")

describe("the AWX client", function()
  local HOST, API = "https://awx.example.test", "https://awx.example.test/api/v2/"
  local world

  local function start(data, settings)
    world = mock.new({ settings = settings or { awxHosts = "*.example.test" } })
    world:apply({
      apiVersion = "v1",
      kind = "Secret",
      metadata = { name = "awx" },
      stringData = data or { host = "awx.example.test", token = "the-token\n", verify_ssl = "True" },
    })
    world:route(HOST .. "/api/", { json = { current_version = "/api/v2/" } })
  end
  local function connect()
    return world.require("services.awx").connect(world.rt, world.rt.kube, "default", "awx")
  end
  local function failure_of(method, ...)
    local client = assert(connect())
    local reply, failure = client[method](client, ...)
    assert.is_nil(reply)
    return failure
  end
  local function page(results, next)
    return { json = { results = world.rt.json.array(results), next = next or world.rt.json.null } }
  end
  local function last()
    return world.requests[#world.requests]
  end

  before_each(function()
    start()
  end)

  it("finds the prefix once and without the token, which it then sends trimmed", function()
    world:route(API .. "me/", { json = { id = 1 } })
    assert(connect())
    assert.same({ id = 1 }, assert(connect()):get("me/"))
    assert.equal(2, #world.requests)
    assert.is_nil(world.requests[1].headers.authorization)
    assert.equal("Bearer the-token", last().headers.authorization)
  end)

  it("goes through the gateway of Automation Platform 2.5, under a path, with a password", function()
    start({ host = HOST .. "/aap/\r\n", username = "admin", password = "open sesame" })
    world:route(HOST .. "/aap/api/", { json = { apis = { controller = "/api/controller/" } } })
    world:route(HOST .. "/aap/api/controller/", { json = { current_version = "/aap/api/controller/v2/" } })
    assert(assert(connect()):get("me/"))
    assert.equal(HOST .. "/aap/api/controller/v2/me/", last().url)
    assert.equal("Basic YWRtaW46b3BlbiBzZXNhbWU=", last().headers.authorization)
  end)

  it("names what is wrong with a Secret, and sends nothing", function()
    for said, data in pairs({
      ["no key host"] = { token = "the-token" },
      ["needs the key token"] = { host = HOST, username = "admin" },
      ["verify_ssl must be"] = { host = HOST, token = "the-token", verify_ssl = "perhaps" },
      ["no user"] = { host = "https://me:hidden@awx.example.test", token = "the-token" },
      ["query"] = { host = HOST .. "/?a=", token = "the-token" },
      ["http://"] = { host = "ftp://awx.example.test", token = "the-token" },
    }) do
      start(data)
      local _, failure = connect()
      assert.equal("BadSecret", failure.kind)
      assert.matches(said, failure.message, 1, true)
      assert.not_matches("hidden", failure.message)
      assert.same({}, world.requests)
    end
  end)

  it("keeps to awxHosts, and allows nothing while that cannot be read", function()
    for hosts, expected in pairs({
      ["other.test, *.example.test"] = "allowed",
      ["- awx.example.test:443"] = "allowed",
      ["awx.example.test:8443"] = "HostNotAllowed",
      ["example.test awx.example"] = "HostNotAllowed",
      ["https://awx.example.test"] = "BadSettings",
    }) do
      start(nil, { awxHosts = hosts })
      local client, failure = connect()
      assert.equal(expected, client and "allowed" or failure.kind)
      assert.equal(client and 1 or 0, #world.requests)
      assert.equal("Running", world:deploy().status.phase)
    end
  end)

  it("allows no host by default, and names the setting", function()
    start(nil, {})
    local _, failure = connect()
    assert.equal("HostNotAllowed", failure.kind)
    assert.matches("awxHosts .* allows no host by default", failure.message)
    assert.same({}, world.requests)
  end)

  it("allows any host with *, and an IPv6 address by name", function()
    for _, case in ipairs({
      { "*", "[::1]:8043", true },
      { "*", "awx", true },
      { "*:443", "[::1]", true },
      { "*:443", "[::1]:8043", false },
      { "[::1]:8043", "[::1]:8043", true },
      { "[::1]", "[::1]:8043", true },
      { "[::2], [::1]", "[::1]", true },
      { "awx, [::1]", "[::1:8043]", false },
    }) do
      start({ host = case[2], token = "the-token" }, { awxHosts = case[1] })
      world:route("https://" .. case[2], { json = { current_version = "/api/v2/" } })
      assert.equal(case[3], connect() ~= nil, case[1] .. " for " .. case[2])
    end
  end)

  it("repeats nothing of a reply that is not AWX's, and stays on its host", function()
    for _, reply in ipairs({
      { body = "<html>private</html>" },
      { json = { detail = "private" } },
      { status = 403, json = { detail = "private" } },
      { status = 500, json = { detail = "private" } },
      { status = 302, headers = { Location = "https://private.example.test/" } },
      { json = { current_version = "https://private.example.test/" } },
      { json = { current_version = "//private.example.test/" } },
      { json = { apis = { controller = "@private.example.test/" } } },
    }) do
      start()
      world:route(HOST, reply)
      local _, failure = connect()
      assert.not_matches("private", failure.message)
      assert.equal(1, #world.requests)
    end
  end)

  it("reads every page without following a link", function()
    world:route(API .. "hosts/?name=a%26b&page=1&", page({ { id = 1 } }, "https://elsewhere.example.test/?page=2"))
    world:route(API .. "hosts/?name=a%26b&page=2&", page({ { id = 2 } }))
    assert.same({ { id = 1 }, { id = 2 } }, assert(connect()):list("hosts/", { name = "a&b" }))
    world:route(API .. "hosts/", page({ { id = 1 } }, "/api/v2/hosts/?page=1"))
    assert.equal("TooLarge", failure_of("list", "hosts/").kind)
    assert.matches("?page=25&page_size=200", last().url, 1, true)
    assert.equal("BadReply", failure_of("get", "https://elsewhere.example.test/api/v2/").kind)
  end)

  it("takes a reply of 8 MiB, and no more", function()
    local largest = '{"id":1}' .. (" "):rep(8 * 1024 * 1024 - 8)
    world:route(API .. "me/", { body = largest })
    assert.same({ id = 1 }, assert(connect()):get("me/"))
    world:route(API .. "me/", { body = largest .. " " })
    assert.equal("TooLarge", failure_of("get", "me/").kind)
  end)

  it("looks up a name, an id and a named URL", function()
    world:route(API .. "projects/", page({}))
    world:route(API .. "projects/?name=two&", page({ { id = 1 }, { id = 2 } }))
    world:route(API .. "projects/?or__id=7&or__name=7&", page({ { id = 3 }, { id = 7 } }))
    world:route(API .. "projects/a%20b++Default/", { json = { id = 9 } })
    assert.equal(7, assert(connect()):lookup("projects", 7).id)
    assert.equal(9, assert(connect()):lookup("projects", "a b++Default").id)
    assert.equal("Ambiguous", failure_of("lookup", "projects", "two").kind)
    assert.equal('AWX has no projects named "none"', failure_of("lookup", "projects", "none").message)
  end)

  it("says what AWX refused, and which refusals pass", function()
    for _, case in ipairs({
      { 400, { name = { "Too long." }, __all__ = { "No." } }, "Invalid", false, "400: No.; name: Too long." },
      { 400, { inputs = { key = { "the-token is bad" } } }, "Invalid", false, "inputs.key: <redacted> is bad" },
      { 401, { detail = "x" }, "Unauthorized", false, "does not accept the credentials" },
      { 403, { detail = "Not yours." }, "Forbidden", false, "Not yours." },
      { 403, { detail = "Job 7 is still processing events." }, "Busy", true, "Job 7" },
      { 409, { error = "In use.", active_jobs = { { id = 7, type = "job" } } }, "Busy", true, "409: In use." },
      { 404, "a proxy's page", "BadReply", true, "HTTP 404" },
      { 500, { detail = "x" }, "Unavailable", true, "HTTP 500" },
    }) do
      world:route(API, { status = case[1], json = case[2] })
      local failure = failure_of("delete", "teams/1/")
      assert.same({ case[3], case[4] }, { failure.kind, failure.retryable })
      assert.matches(case[5], failure.message, 1, true)
    end
  end)

  it("leaves a host alone for as long as it asks, and tells a request that was not sent from one that was", function()
    world:route(API, { status = 429, headers = { ["Retry-After"] = 7 } })
    local first, second = failure_of("post", "teams/"), failure_of("post", "teams/")
    assert.same({ "TooManyRequests", 7 }, { first.kind, first.after, first.unsent })
    assert.same({ "TooManyRequests", 7, true }, { second.kind, second.after, second.unsent })
    assert.equal(2, #world.requests)
    world:advance(7)
    world:route(API, { status = 204 })
    assert.same({}, assert(connect()):post("teams/1/users/", { id = 1 }))
  end)
end)
