-- Names under localhost, and 0.0.0.0, lead to this machine. Unlike localhost and 127.0.0.1, they may be proxied.
local Git = require("spec.support.standins.git")
local Http = require("spec.support.standins.http")
local Proxy = require("spec.support.standins.proxy")
local files = require("spec.support.files")
local host = require("host")
local support = require("spec.runtime.support")

local rt = support.rt
local http, git, kube = support.waiting(rt.http), support.waiting(rt.git), support.waiting(rt.kube)
local KUBECONFIG = [[
current-context: a
contexts: [{name: a, context: {cluster: a}}]
clusters: [{name: a, cluster: {server: %q}}]
]]

describe("the proxy variables", function()
  local server, proxy, restore

  ---Whether the proxy was asked. It refuses these hosts.
  local function is_proxied(call, ...)
    proxy:clear_requests()
    call(...)
    return #proxy:requests() > 0
  end

  local function url_of(name)
    return ("http://%s:%d"):format(name, server.port)
  end

  lazy_setup(function()
    server, proxy = Http.start({ tls = false }), Proxy.start()
  end)
  lazy_teardown(function()
    server:stop()
    proxy:stop()
  end)
  before_each(function()
    restore = support.without_proxies()
    host.setenv("HTTP_PROXY", proxy.url)
  end)
  after_each(function()
    restore()
    host.reset()
  end)

  for _, case in ipairs({
    { "", "a.localhost", true },
    { "", "localhost", false },
    { "", "127.0.0.1", false },
    { "other, *", "a.localhost", false },
    { "A.localhost", "a.localhost", false },
    { "a.localhost", "b.a.localhost", false },
    { "a.localhost", "ba.localhost", true },
    { ".a.localhost", "a.localhost", true },
    { ".a.localhost", "b.a.localhost", false },
    { "*.a.localhost", "a.localhost", true },
    { "*.a.localhost", "b.a.localhost", false },
    { "a.localhost:PORT", "a.localhost", false },
    { "a.localhost:1", "a.localhost", true },
    { "0.0.0.0:PORT", "0.0.0.0", false },
    { "[::ffff:0.0.0.0]:PORT", "0.0.0.0", false },
    { "0.1.0.0/15", "0.0.0.0", false },
    { "0.1.0.0/16,::/0,0.0.0.0/33,.0,:,[,/", "0.0.0.0", true },
  }) do
    local list, name, proxied = table.unpack(case)
    it(("with NO_PROXY=%s reach %s %s"):format(list, name, proxied and "by proxy" or "directly"), function()
      local url = url_of(name)
      host.setenv("NO_PROXY", (list:gsub("PORT", server.port)))
      assert(host.connect(files.temp_file(KUBECONFIG:format(url))))
      assert.same({ http = proxied, git = proxied, kube = proxied }, {
        http = is_proxied(http.request, { url = url }),
        git = is_proxied(git.resolve, { url = url .. "/" .. math.random(1e9) }, "main"),
        kube = is_proxied(kube.group, "apps"),
      })
    end)
  end

  it("prefer upper case, and keep the schemes apart", function()
    host.setenv("no_proxy", "*")
    host.setenv("NO_PROXY", "other")
    assert.is_true(is_proxied(http.request, { url = url_of("a.localhost") }))
    assert.is_false(is_proxied(http.request, { url = url_of("a.localhost"):gsub("^http", "https"), timeout = 1 }))
    assert.equal("other", http.proxies().no_proxy)
  end)

  it("are asked again where Git is redirected", function()
    local origin = Git.start({ tls = false })
    finally(function()
      origin:stop()
    end)
    origin:fault({ redirect = url_of("a.localhost") .. "/app/info/refs?service=git-upload-pack" })
    assert.is_true(is_proxied(git.resolve, { url = origin.url .. "/app" }, "main"))
    assert.equal(1, #origin:requests())
  end)
end)
