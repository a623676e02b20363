local Http = require("spec.support.standins.http")
local Proxy = require("spec.support.standins.proxy")
local files = require("spec.support.files")
local host = require("host")
local support = require("spec.runtime.support")

local rt, ok, fails, fails_for_now = support.rt, support.ok, support.fails, support.fails_for_now
local send = support.waiting(rt.http).request

describe("rt.http", function()
  local server, restore

  local function request(path, options)
    options = options or {}
    options.url, options.ca = server.url .. path, files.read(server.ca_file)
    return send(options)
  end
  local function echo(options)
    return rt.json.decode(ok(request("/echo", options)).body)
  end
  ---Known to be secret, but not yet remembered, like a value of a Kubernetes Secret.
  local function unseen_secret(text)
    return rt.hash.unbase64(rt.hash.unbase64(rt.secret.wrap(rt.hash.base64(rt.hash.base64(text)))))
  end

  lazy_setup(function()
    restore, server = support.without_proxies(), Http.start()
  end)
  lazy_teardown(function()
    server:stop()
    restore()
  end)

  it("gives the status, the body, and headers by lower-case name", function()
    local response = ok(request("/status/201?X-Thing=a"))
    assert.same({ 201, "status 201\n", "a" }, { response.status, response.body, response.headers["x-thing"] })
  end)

  it("sends any method, by default GET, or POST with a body", function()
    assert.same({ "GET", "POST" }, { echo().method, echo({ body = "" }).method })
    for _, method in ipairs({ "PUT", "PATCH", "DELETE" }) do
      assert.equal(method, echo({ method = method, body = "a" }).method)
    end
    assert.equal("", ok(request("/bytes/5", { method = "HEAD" })).body)
  end)

  it("gives a length to a write with no body, as some servers demand", function()
    for _, method in ipairs({ "POST", "PUT", "PATCH" }) do
      assert.equal("0", echo({ method = method }).headers["content-length"])
    end
  end)

  it("sends bytes, JSON and forms", function()
    local bytes = ("\0\255\r\n"):rep(300000)
    assert.is_true(bytes == ok(request("/body", { body = bytes })).body)
    local json, form = echo({ json = { a = rt.json.array() } }), echo({ form = { b = "x&y=z", a = 1 } })
    assert.same({ '{"a":[]}', "application/json" }, { json.body, json.headers["content-type"] })
    assert.same({ "a=1&b=x%26y%3Dz", "application/x-www-form-urlencoded" }, { form.body, form.headers["content-type"] })
    assert.equal("a/b", echo({ json = {}, headers = { ["content-TYPE"] = "a/b" } }).headers["content-type"])
  end)

  it("sends nothing when a header or the method would add a line", function()
    server:clear_requests()
    fails("Invalid", request("/", { headers = { A = "b\r\nC: d" } }))
    fails("Invalid", request("/", { headers = { ["A: b\nC"] = "d" } }))
    fails("Invalid", request("/", { method = "GET / HTTP/1.1\r\nA:" }))
    support.raises("NUL", request, "/", { headers = { A = "b\0c" } })
    assert.same({}, server:requests())
  end)

  it("raises on misuse", function()
    support.raises("url is missing", send, {})
    support.raises("only one of", request, "/", { body = "", json = {} })
    support.raises("not negative", request, "/", { timeout = -1 })
    support.raises("this call waits", rt.http.request, { url = server.url })
  end)

  for place, options in pairs({
    header = { headers = { Authorization = "Bearer " .. unseen_secret("header-t0ken") } },
    form = { form = { key = unseen_secret("form-t0ken") } },
    json = { json = { keys = { unseen_secret("json-t0ken") } } },
    body = { body = unseen_secret("body-t0ken") },
  }) do
    it("sends a secret in the " .. place .. ", and scrubs its echo", function()
      local body = ok(request("/echo", options)).body
      assert.matches(place .. "-t0ken", body, 1, true)
      assert.is_nil(rt.secret.scrub(body):find("t0ken"))
    end)
  end

  it("trusts a private CA only for the request that names it", function()
    ok(request("/"))
    ok(send({ url = server.url, insecure = true }))
    fails("Certificate", send({ url = server.url }))
    fails("Certificate", send({ url = server.url, ca = "not PEM" }))
  end)

  it("speaks only HTTP, and never guesses that plain text will do", function()
    fails("Invalid", send({ url = "file://" .. server.ca_file }))
    fails("Invalid", send({ url = server.url:match("//(.*)") }))
    fails("Invalid", send({ url = "https://" }))
  end)

  it("goes through a proxy, given or from the environment", function()
    local proxy = Proxy.start({ credentials = "me:pr0xy-word" })
    local url = proxy.url:gsub("//", "//me:pr0xy-word@")
    finally(function()
      support.without_proxies()
      proxy:stop()
    end)
    ok(request("/", { proxy = rt.secret.wrap(url) }))
    assert.equal("CONNECT", proxy:requests()[1].method)
    host.setenv("HTTPS_PROXY", url)
    assert.is_true(rt.secret.is(rt.http.proxies().https_proxy))
    host.setenv("HTTPS_PROXY", proxy.url)
    local named = { url = "https://a.localhost:1" } -- 127.0.0.1 itself is never proxied
    assert.matches("407", fails_for_now("Unavailable", send(named)).message)
    ok(request("/", { proxy = "" }))
  end)

  it("limits the size of a reply", function()
    for _, path in ipairs({ "/bytes/", "/chunked/" }) do
      assert.equal(1000, #ok(request(path .. 1000, { size_limit = 1000 })).body)
      fails("TooLarge", request(path .. 1001, { size_limit = 1000 }))
    end
    fails("TooLarge", request("/chunked/" .. 4 * 1024 * 1024 + 1))
  end)

  it("follows no redirect", function()
    assert.equal("/echo", fails("Redirected", request("/redirects/1")).response.headers.location)
  end)

  it("classifies a status, and names no part of the URL but the host", function()
    for status, kind in pairs({ [400] = "Invalid", [401] = "Unauthorized", [403] = "Forbidden", [404] = "NotFound" }) do
      local failure = fails(kind, request("/status/" .. status))
      assert.same(
        { status, server.url:match("//(.*):") .. " answered HTTP " .. status },
        { failure.status, failure.message }
      )
      assert.equal(("status %d\n"):format(status), failure.response.body)
    end
    for status, kind in pairs({ [408] = "Timeout", [429] = "TooManyRequests", [503] = "Unavailable" }) do
      fails_for_now(kind, request("/status/" .. status))
    end
  end)

  it("reads Retry-After as seconds or as a date", function()
    local function after(text)
      return select(2, request("/status/429?Retry-After=" .. rt.hash.url_escape(text))).after
    end
    assert.equal(7, after("7"))
    assert.near(1000, after(os.date("!%a, %d %b %Y %H:%M:%S GMT", os.time() + 1000)), 60)
    assert.is_nil(after("soon"))
  end)

  describe("under faults", function()
    after_each(function()
      server:clear_faults()
    end)

    it("gives up at its deadline, wherever the server stalls", function()
      for _, stage in ipairs({ "reply", "body" }) do
        server:fault({ path = stage, stall = stage })
        assert.matches("within 0.2 s", fails_for_now("Timeout", request("/echo/" .. stage, { timeout = 0.2 })).message)
      end
    end)

    it("takes a cut reply for a transient fault", function()
      server:fault({ cut = "body" })
      fails_for_now("Unavailable", request("/bytes/1000"))
    end)

    it("never repeats a write whose reply was lost on a reused connection", function()
      for _, options in ipairs({ { body = "launch" }, { method = "DELETE" } }) do
        ok(request("/"))
        server:clear_requests()
        server:fault({ cut = "reply", times = 1 })
        fails_for_now("Unavailable", request("/launch", options))
        assert.equal(1, #server:requests())
      end
    end)
  end)
end)
