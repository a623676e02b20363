local Relay = require("spec.support.standins.relay")
local cluster = require("spec.support.cluster")
local host = require("host")
local kubernetes = require("spec.runtime.kubernetes")
local needs = require("spec.support.needs")
local support = require("spec.runtime.support")

local rt, ok, fails, fails_for_now = support.rt, support.ok, support.fails, support.fails_for_now
local kube, admin, await = kubernetes.kube, kubernetes.admin, support.await

needs.describe("cluster", "rt.kube", function()
  local space, log

  local function object(name, data, kind)
    return {
      apiVersion = "v1",
      kind = kind or "ConfigMap",
      metadata = { namespace = space.name, name = name },
      data = data,
    }
  end

  lazy_setup(function()
    space = kubernetes.space()
    space:install_mice()
  end)
  lazy_teardown(function()
    space:remove()
    host.log_to()
  end)
  before_each(function()
    log = support.capture_log()
    ok(host.connect(cluster.admin_kubeconfig()))
  end)

  it("discovers plurals and scopes, and says what is not served", function()
    assert.same({ plural = "mice", namespaced = true }, kube.resource(space:mouse()))
    assert.same({ plural = "nodes", namespaced = false }, kube.resource({ apiVersion = "v1", kind = "Node" }))
    fails_for_now("NoSuchKind", kube.resource({ apiVersion = "v1", kind = "Mouse" }))
    fails_for_now("NoSuchKind", kube.get({ apiVersion = "none.test/v1", kind = "Mouse", name = "a" }))
  end)

  it("lets no name or apiVersion lead to another path", function()
    for _, name in ipairs({ "", "..", "a/b", "%2e" }) do
      fails("Invalid", kube.get(space:ref(name)))
    end
    fails("NotFound", kube.get(space:ref("kube-root-ca.crt?a=b")))
    fails("Invalid", kube.get({ apiVersion = "v1/..", kind = "Node", name = "a" }))
    fails("Invalid", kube.get({ apiVersion = "v1", kind = "ConfigMap", name = "a" }))
  end)

  it("creates, gets, updates and deletes", function()
    local created = ok(kube.create(object("life", { a = "1" })))
    assert.is_nil(created.metadata.managedFields)
    assert.same(created, kube.get(space:ref("life")))
    local managers = ok(kube.get(created, { managed_fields = true })).metadata.managedFields
    assert.same({ "itz-deployer", {} }, { managers[1].manager, managers[1].fieldsV1["f:data"]["f:a"] })
    assert.equal(409, fails("AlreadyExists", kube.create(object("life"))).status)
    created.data.a = "2"
    assert.equal("2", ok(kube.update(created)).data.a)
    fails_for_now("Conflict", kube.update(created))
    fails_for_now("Conflict", kube.delete(created, { resource_version = created.metadata.resourceVersion }))
    ok(kube.delete(created))
    fails("NotFound", kube.get(created))
    fails("NotFound", kube.delete(created))
    ok(kube.create(object("life")))
    assert.equal("Conflict", select(2, kube.delete(created)).kind, "a namesake was deleted")
  end)

  it("writes nothing in a dry run", function()
    ok(kube.create(object("dry"), { dry_run = true }))
    fails("NotFound", kube.get(space:ref("dry")))
  end)

  it("applies any value without loss", function()
    local text = "a/b 😀 " .. utf8.char(0x7F, 0x85, 0x2028)
    local spec = { text = text, list = rt.json.array(), map = {}, big = math.maxinteger, whole = 3.0 }
    assert.equal(rt.json.encode(spec), rt.json.encode(ok(kube.apply(space:mouse("lossless", spec))).spec))
  end)

  it("takes over another manager's field only by force", function()
    ok(kube.apply(object("managed", { a = "theirs" }), { manager = "other" }))
    fails("Conflict", kube.apply(object("managed", { a = "ours" })))
    assert.equal("ours", ok(kube.apply(object("managed", { a = "ours" }), { force = true })).data.a)
  end)

  it("patches by merge, JSON patch or strategic merge", function()
    local ref = ok(kube.create(object("patched", { a = "1", b = "2" })))
    assert.same({ b = "2" }, ok(kube.patch(ref, { data = { a = rt.json.null } })).data)
    assert.same({ b = "3" }, ok(kube.patch(ref, { { op = "replace", path = "/data/b", value = "3" } })).data)
    fails("Invalid", kube.patch(ref, { { op = "test", path = "/data/b", value = "4" } }))
    assert.same(
      { c = "4" },
      ok(kube.patch(ref, { data = { ["$patch"] = "replace", c = "4" } }, { strategic = true })).data
    )
  end)

  it("replaces a status, unless the object has changed or the status holds a secret", function()
    local mouse = ok(kube.apply(space:mouse("status")))
    local written = ok(kube.status(mouse, { a = 1 }))
    fails_for_now("Conflict", kube.status(mouse, { b = 2 }))
    assert.same({ b = 2 }, ok(kube.status(written, { b = 2 })).status)
    support.raises("cannot hold a secret", kube.status, written, { a = rt.secret.wrap("status-t0ken") })
  end)

  it("takes a rejected object for a permanent failure", function()
    assert.matches("metadata.name", fails("Invalid", kube.create(object("Bad_Name"))).message)
    fails("BadRequest", kube.create(object("typed", { a = 1 })))
    fails("Invalid", kube.apply(object("typed", { a = 1 })))
    local stray = object("stray")
    stray.colour = "red"
    fails("BadRequest", kube.create(stray, { strict = true }))
    assert.matches("colour", fails("Invalid", kube.apply(stray)).message)
    stray.metadata.namespace = "no-such-namespace"
    fails("NotFound", kube.create(stray))
  end)

  it("tells a terminating namespace from a missing right", function()
    local doomed, late = kubernetes.space(), object("late")
    admin("DELETE", doomed.path)
    late.metadata.namespace = doomed.name
    await("the refusal", function()
      return fails("NamespaceTerminating", kube.create(late, { dry_run = true }))
    end)
  end)

  it("returns and logs warnings", function()
    local stray = object("warned")
    stray.colour = "red"
    assert.same({ 'unknown field "colour"' }, select(3, kube.create(stray)))
    assert.matches("level=warn .*colour", log())
  end)

  it("keeps the values of a Secret opaque", function()
    local secret = object("opaque", { key = rt.hash.base64(rt.secret.wrap("kube-t0ken")) }, "Secret")
    local APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
    secret.metadata.annotations = { [APPLIED] = "kube-t0ken" }
    local listing = space:ref(nil, "Secret")
    for _, read in ipairs({ ok(kube.create(secret)), ok(kube.get(secret)), ok(kube.list(listing))[1] }) do
      assert.is_true(rt.secret.is(read.data.key) and rt.secret.is(read.metadata.annotations[APPLIED]))
      assert.equal("kube-t0ken", rt.secret.reveal(rt.hash.unbase64(read.data.key)))
    end
  end)

  it("acts as a service account, with only its rights", function()
    local reader = support.waiting(rt.kube.as(space.name, "reader"))
    fails("Forbidden", reader.list(space:ref()))
    space:grant("reader")
    await("the right to list", function()
      return reader.list(space:ref())
    end)
    assert.matches(space.name .. ":reader", fails("Forbidden", reader.create(object("denied"))).message, 1, true)
  end)

  it("asks for the log of a pod", function()
    local pod = object("waiting", nil, "Pod")
    pod.spec =
      { schedulerName = "none", serviceAccountName = "runner", containers = { { name = "a", image = "none" } } }
    space:account("runner")
    await("the pod", function()
      return kube.create(pod)
    end)
    assert.equal("", kube.logs({ namespace = space.name, name = "waiting", container = "a", lines = 5 }))
    fails("BadRequest", kube.logs({ namespace = space.name, name = "waiting", container = "b" }))
    fails("NotFound", kube.logs({ namespace = space.name, name = "none" }))
  end)

  it("keeps only the paths that are asked for, in whatever order they overlap", function()
    ok(kube.apply(space:mouse("kept", { a = { b = 1, c = false }, d = 2 })))
    local function kept(keep)
      local listing = space:mouse()
      listing.fieldSelector, listing.keep = "metadata.name=kept", keep
      return ok(kube.list(listing))[1]
    end
    assert.same({ a = { c = false } }, kept({ "spec.a.c", "spec.none" }).spec)
    assert.same({ a = { b = 1, c = false } }, kept({ "spec.a.b", "spec.a" }).spec)
    assert.same({ a = { b = 1, c = false } }, kept({ "spec.a", "spec.a.b" }).spec)
    assert.is_nil(kept({ "metadata" }).metadata.managedFields)
    assert.is_nil(kept({}).spec)
  end)

  describe("events", function()
    local function events_of(subject)
      return admin("GET", space.path .. "/events?fieldSelector=involvedObject.name=" .. subject.metadata.name).items
    end
    local function await_event(subject, reason, count)
      return await(reason, function()
        for _, event in ipairs(events_of(subject)) do
          if event.reason == reason and event.count == count then
            return event
          end
        end
      end, 10)
    end

    it("name their object, and are scrubbed", function()
      local subject = ok(kube.create(object("noted")))
      rt.secret.wrap("event-t0ken")
      kube.event(subject, { reason = "Noted", message = "event-t0ken" .. ("x"):rep(2000), warning = true })
      local event = await_event(subject, "Noted", 1)
      assert.same({ "Warning", subject.metadata.uid }, { event.type, event.involvedObject.uid })
      assert.equal("<redacted>" .. ("x"):rep(1014), event.message)
    end)

    it("count repeats, however fast they come and even if the Event has expired", function()
      local subject, again = ok(kube.create(object("repeated"))), { reason = "Again", message = "again" }
      host.run(function()
        for _ = 1, 10 do
          rt.kube.event(subject, again)
        end
      end)
      admin("DELETE", space.path .. "/events/" .. await_event(subject, "Again", 10).metadata.name)
      kube.event(subject, again)
      assert.equal("again", await_event(subject, "Again", 11).message)
    end)

    it("come in a burst of 100, and then one in 5 minutes", function()
      local subject = ok(kube.create(object("noisy")))
      for index = 1, 105 do
        kube.event(subject, { reason = "Noise", message = "number " .. index })
      end
      host.skip(300)
      kube.event(subject, { reason = "Later", message = "later" })
      await_event(subject, "Later", 1)
      await("101 Events", function()
        return #events_of(subject) == 101, #events_of(subject)
      end)
    end)
  end)

  describe("under faults", function()
    local relay

    lazy_setup(function()
      relay = Relay.start()
    end)
    lazy_teardown(function()
      relay:stop()
    end)
    before_each(function()
      ok(host.connect(relay:kubeconfig()))
      ok(kube.resource(space:ref()))
      relay:clear_faults()
      relay:clear_requests()
    end)

    it("lists in pages, and starts over when the list expires", function()
      for index = 1, 101 do
        space:add(("page-%03d"):format(index), nil, "paged")
      end
      relay:fault({ path = "continue=", times = 1, status = 410 })
      local items = ok(kube.list(space:watch(nil, "paged")))
      assert.same({ 101, "page-101", "ConfigMap" }, { #items, items[101].metadata.name, items[101].kind })
      assert.equal(4, #relay:requests())
    end)

    it("gives one page and a token for the next, which can expire", function()
      local query = space:watch(nil, "leaf")
      for index = 1, 101 do
        space:add(("leaf-%03d"):format(index), nil, "leaf")
      end
      local first, _, token = kube.page(query)
      assert.same({ 100, "ConfigMap" }, { #first, first[1].kind })
      relay:fault({ times = 1, status = 410 })
      assert.equal("Expired", select(2, kube.page(query, token)).kind)
      local last, _, more = kube.page(query, token)
      assert.same({ 1, "leaf-101" }, { #last, last[1].metadata.name, more })
    end)

    it("repeats a read whose reply was lost, but never a write", function()
      relay:drop_reply(1)
      fails_for_now("Unavailable", kube.create(object("once")))
      assert.equal(1, #relay:writes())
      relay:fault({ cut = "body", times = 1 })
      ok(kube.get(space:ref("once")))
    end)

    it("waits out a short Retry-After, and hands a long one to the caller", function()
      relay:fault({ status = 429, retry_after = 1, times = 1 })
      ok(kube.create(object("patient")))
      relay:fault({ status = 429, retry_after = 30, times = 1 })
      assert.equal(30, fails_for_now("TooManyRequests", kube.get(space:ref("patient"))).after)
    end)

    it("classifies replies that have no reason, or are no Status", function()
      relay:fault({ status = 400, times = 1, body = '{"kind":"Status","code":400,"message":"a webhook said no"}' })
      relay:fault({ status = 403, times = 1, body = '{"kind":"Status","code":403,"message":"a webhook said no"}' })
      relay:fault({ status = 502, times = 1, html = true })
      relay:fault({ html = true, times = 1 })
      fails("Invalid", kube.create(object("refused")))
      fails("Forbidden", kube.create(object("refused")))
      fails_for_now("Unavailable", kube.get(space:ref("a")))
      fails_for_now("BadReply", kube.get(space:ref("a")))
    end)
  end)
end)
