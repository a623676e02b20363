local Relay = require("spec.support.standins.relay")
local host = require("host")
local kubernetes = require("spec.runtime.kubernetes")
local needs = require("spec.support.needs")
local support = require("spec.runtime.support")

local ok, await, admin = support.ok, support.await, kubernetes.admin

needs.describe("cluster", "a watch", function()
  local relay, space, log, seen

  ---Mirrors the watched objects in `seen`.
  local function mirror(watch, more)
    local controller = { name = "mirror", watch = watch, watches = more }
    function controller.reconcile(_, object)
      seen[object.metadata.name] = object
    end
    function controller.gone(_, ref)
      seen[ref.name] = nil
    end
    ok(host.control({ controller }))
  end
  local function await_seen(name)
    return await(name .. " to be seen", function()
      return seen[name]
    end)
  end
  local function await_stream()
    await("an open watch", function()
      return relay:watches(space.name)[1]
    end)
  end
  local function lists()
    return #relay:requests(function(request)
      return request.query.limit and request.path:find(space.name, 1, true)
    end)
  end

  lazy_setup(function()
    relay = Relay.start()
  end)
  lazy_teardown(function()
    relay:stop()
    host.log_to()
  end)
  before_each(function()
    space, log, seen = kubernetes.space(), support.capture_log(), {}
    ok(host.connect(relay:kubeconfig()))
  end)
  after_each(function()
    space:remove()
    relay:clear_faults()
  end)

  it("lists, then follows additions, changes and deletions within its selector", function()
    space:add("old", { a = "1", b = "2" })
    mirror(space:watch({ keep = { "data.a" } }))
    assert.same({ a = "1" }, await_seen("old").data)
    assert.is_nil(seen.old.metadata.managedFields)
    space:add("other", nil, "other")
    space:add("new", { a = ("x"):rep(500000) })
    assert.equal(500000, #await_seen("new").data.a)
    space:change("new", { a = "3", b = "4" })
    space:delete("old")
    await("the change and the deletion", function()
      return not seen.old and seen.new.data.a == "3"
    end)
    assert.same({ { a = "3" }, false, 1 }, { seen.new.data, seen.other or false, lists() })
  end)

  for _, how in ipairs({ "end", "cut", "silence" }) do
    it("resumes from the last event, with no new list, after: " .. how, function()
      mirror(space:watch({ renew = how == "silence" and 1 or nil }))
      await_stream()
      local version = space:add("before").metadata.resourceVersion
      await_seen("before")
      await("a watch to disturb", function()
        return relay:disturb_watches(how, space.name) > 0
      end)
      space:add("after")
      await_seen("after")
      local requests = relay:requests()
      assert.is_true(tonumber(requests[#requests].query.resourceVersion) >= tonumber(version))
      assert.equal(1, lists())
    end)
  end

  for form, expire in pairs({
    ["in the stream"] = function()
      relay:expire_next_watch(space.name)
    end,
    ["as the status"] = function()
      relay:fault({ path = space.name .. ".*watch=1", status = 410, times = 1 })
    end,
  }) do
    it("lists again after a 410 " .. form .. ", and finds what it missed", function()
      space:add("deleted")
      mirror(space:watch())
      await_stream()
      space:add("changed", { a = "1" })
      await_seen("changed")
      expire()
      relay:disturb_watches("silence", space.name)
      space:delete("deleted")
      space:change("changed", { a = "2" })
      relay:disturb_watches("cut", space.name)
      await("the missed changes", function()
        host.skip(121) -- so that the cut does not count towards the backoff
        return not seen.deleted and seen.changed.data.a == "2"
      end)
      assert.equal(2, lists())
    end)
  end

  local function queries()
    local kinds = {}
    for _, request in ipairs(relay:requests()) do
      local query = request.path:find(space.name, 1, true) and request.query.limit and request.query
      kinds[#kinds + 1] = query and (query.continue and "next" or query.resourceVersion or "first") or nil
    end
    return kinds
  end

  it("takes a first list by label from the server's cache, and one object by name from the store", function()
    space:add("one")
    mirror(space:watch())
    await_seen("one")
    assert.same({ "0" }, queries())
    seen = {}
    mirror(space:ref("one"))
    await_seen("one")
    assert.same({ "0", "first" }, queries())
  end)

  it("takes a first list of more than a page from the server's cache, and a later one in pages", function()
    for index = 1, 101 do
      space:add("many-" .. index)
    end
    mirror(space:ref())
    await_seen("many-101")
    await_stream()
    assert.same({ "first", "0" }, queries())
    seen = {}
    relay:disturb_watches("expire", space.name)
    space:add("later")
    await_seen("later")
    assert.same({ "first", "0", "first", "next" }, queries())
    assert.is_nil(seen["many-1"]) -- what has not changed wakes nobody
  end)

  it("is not ready while its list fails", function()
    space:add("a")
    relay:fault({ path = "limit=", status = 500 })
    mirror(space:watch())
    await("the warning", function()
      return log():find("a watch failed")
    end)
    assert.is_false(host.ready())
    relay:clear_faults()
    await_seen("a")
    assert.is_true(host.ready())
  end)

  it("is reported once when forbidden unless optional, blocks nothing, and starts once it is allowed", function()
    space:add("a")
    ok(host.connect(relay:kubeconfig({ token = space:account("reader") })))
    local optional = space:ref(nil, "Secret")
    optional.optional = true
    mirror(space:watch(), { optional })
    await("readiness", host.ready)
    await("both watches to be refused again", function()
      return lists() >= 4
    end)
    space:grant("reader")
    await_seen("a")
    assert.equal(1, select(2, log():gsub("level=warn[^\n]*kind=ConfigMap [^\n]*forbidden", "")))
    assert.not_matches("level=warn[^\n]*kind=Secret ", log())
  end)

  it("is reported when its selector is malformed, and blocks nothing", function()
    mirror(space:watch({ fieldSelector = "no.such=field" }))
    await("readiness", host.ready)
    assert.matches("refuses a watch as malformed", log())
  end)

  it("follows a kind that is installed late, removed and restored", function()
    local function install_with(name)
      admin("POST", space:install_mice(), space:mouse(name))
      await("discovery", function()
        host.skip(1)
        return kubernetes.kube.resource(space:mouse())
      end)
      await_seen(name)
    end
    mirror({ apiVersion = space.group .. "/v1", kind = "Mouse" })
    await("readiness", host.ready)
    install_with("first")
    admin("DELETE", space.crd)
    await("the kind to go", function()
      return select(2, log():gsub("is not installed", "")) == 2
    end)
    assert.is_nil(seen.first)
    support.fails_for_now("NoSuchKind", kubernetes.kube.get(space:mouse("first")))
    install_with("second")
  end)

  it("is shared by controllers that want the same", function()
    space:add("a")
    mirror(space:watch(), { space:watch() })
    await_seen("a")
    assert.equal(1, lists())
  end)

  describe("as a cache", function()
    ---Runs `body` in a reconcile, and returns its results.
    local function within(body, more)
      local results
      local function reconcile(rt)
        results = results or table.pack(pcall(body, rt))
      end
      ok(host.control({ { name = "reader", watch = space:watch(), watches = more, reconcile = reconcile } }))
      await("a reconcile", function()
        return results
      end)
      assert(results[1], results[2])
      return table.unpack(results, 2, results.n)
    end

    it("answers with no request, and shows our own write before its event", function()
      space:add("b")
      space:add("a", { a = "1" })
      relay:fault({ path = "watch=1", stall = "request" })
      relay:clear_requests()
      local listed, written, missing = within(function(rt)
        ok(rt.kube.patch(space:ref("a"), { data = { a = "2" } }))
        return rt.kube.cached_list(space:ref()),
          rt.kube.cached(space:ref("a")),
          select(2, rt.kube.cached(space:ref("c")))
      end)
      assert.same({ "a", "b" }, { listed[1].metadata.name, listed[2].metadata.name })
      assert.same({ "2", "NotFound" }, { written.data.a, missing.kind })
      local reads = relay:requests(function(request)
        return request.method == "GET" and request.path:find("/configmaps/")
      end)
      assert.same({ 0, 1 }, { #reads, lists() })
    end)

    it("lists only names if asked to", function()
      space:add("a")
      local query = space:ref()
      query.names_only = true
      local listed = within(function(rt)
        return rt.kube.cached_list(query)
      end)
      assert.same({ { metadata = { namespace = space.name, name = "a" } } }, listed)
    end)

    it("looks in every watch of the kind", function()
      space:add("a")
      space:add("b", nil, "other")
      local found, failure = within(function(rt)
        return rt.kube.cached(space:ref("b"))
      end, { space:watch(nil, "other") })
      assert.equal("b", ok(found, failure).metadata.name)
    end)

    it("is passed by for another user, and for what it does not cover", function()
      space:add("a")
      local failure, namespace = within(function(rt)
        local _, refused = rt.kube.as(space.name, "nobody").cached(space:ref("a"))
        return refused, rt.kube.cached({ apiVersion = "v1", kind = "Namespace", name = space.name })
      end)
      assert.same({ "Forbidden", space.name }, { failure.kind, namespace.metadata.name })
    end)
  end)
end)
