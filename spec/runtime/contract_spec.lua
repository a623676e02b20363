-- Every case runs twice: against the mock kit, and against the real primitives with real servers.
local Git = require("spec.support.standins.git")
local Http = require("spec.support.standins.http")
local cluster = require("spec.support.cluster")
local crds = require("spec.support.crds")
local files = require("spec.support.files")
local host = require("host")
local kubernetes = require("spec.runtime.kubernetes")
local mock = require("deployer.mock")
local merge = require("scripts.lib.tables").merge
local needs = require("spec.support.needs")
local support = require("spec.runtime.support")

local ok, fails, fails_for_now, raises = support.ok, support.fails, support.fails_for_now, support.raises
local json, secret, fresh_name = support.rt.json, support.rt.secret, kubernetes.fresh_name

local TOKEN = "contract-t0ken"
local TAGGED = { ["a.txt"] = "tagged\0", ["dir/b.txt"] = "b", ["dir/deep/c.txt"] = "c" }
local BRANCHED = { ["a.txt"] = "branched" }

---How to call each side's primitives, and how to arrange what lies behind them. Each `open_` returns what undoes it.
local mocked, real = {}, {}

function mocked.run(call)
  return mocked.world:call(call, mocked.world.rt)
end

function mocked.skip(seconds)
  mocked.world:advance(seconds)
end

function mocked.control(...)
  mocked.world.runner:adopt({ ... })
end

function mocked.await(what, check)
  mocked.world:settle()
  return assert(check(), what)
end

function mocked.open_kube()
  mocked.namespace = "contract"
  mocked.world:apply({ apiVersion = "v1", kind = "Namespace", metadata = { name = mocked.namespace } })
end

function mocked.allow(account)
  mocked.world:allow(mocked.namespace, account)
end

function mocked.open_git()
  mocked.remote =
    { url = "https://git.example.test/repo.git", username = "x-oauth-basic", password = secret.wrap(TOKEN) }
  local refs = { v1 = TAGGED, ["refs/heads/v1"] = BRANCHED, ["refs/heads/topic"] = BRANCHED }
  mocked.world:repository(mocked.remote.url, refs, TOKEN)
end

function mocked.open_http()
  mocked.url, mocked.dead_url = "http://echo.example.test", "http://dead.example.test"
  mocked.world:route(mocked.url, function(request)
    local status, size = request.url:match("/status/(%d+)"), request.url:match("/bytes/(%d+)")
    local name, value = request.url:match("%?(.-)=(.*)")
    return (
      status
      and { status = tonumber(status), body = ("status %s\n"):format(status), headers = name and { [name] = value } }
    )
      or (size and { body = ("x"):rep(size) })
      or { json = { method = request.method, headers = request.headers, body = request.body or "" } }
  end)
end

real.run, real.skip, real.await = host.run, host.skip, support.await

function real.control(...)
  ok(host.control({ ... }))
end

function real.open_kube()
  crds.install("deploy/crds")
  real.space = kubernetes.space()
  real.namespace = real.space.name
  ok(host.connect(cluster.admin_kubeconfig()))
  return function()
    real.space:remove()
  end
end

function real.allow(account)
  real.space:grant(account)
end

function real.open_git()
  local server = Git.start({ token = TOKEN })
  local repository = server:repository("repo", TAGGED)
  repository:branch("topic", BRANCHED)
  repository:git("branch", "v1", "topic")
  repository:tag("v1")
  real.remote =
    { url = repository.url, username = "x-oauth-basic", password = secret.wrap(TOKEN), ca = files.read(server.ca_file) }
  return function()
    host.reset()
    server:stop()
  end
end

function real.open_http()
  local server, dead = Http.start({ tls = false }), Http.start({ tls = false })
  dead:fault({ cut = "request" })
  real.url, real.dead_url = server.url, dead.url
  return function()
    server:stop()
    dead:stop()
  end
end

---A primitive's functions, with each call as from a reconcile of its own.
local function primitive(side, name)
  return setmetatable({}, {
    __index = function(_, verb)
      return function(...)
        local arguments = table.pack(...)
        return side.run(function(rt)
          return rt[name][verb](table.unpack(arguments, 1, arguments.n))
        end)
      end
    end,
  })
end

local CASES = {}

function CASES.kube(side, kube)
  local function object(fields, metadata)
    metadata = merge({ namespace = side.namespace, name = fresh_name() }, metadata)
    return merge({ apiVersion = "v1", kind = "ConfigMap", metadata = metadata }, fields)
  end
  local function deployment(spec)
    local fields = { apiVersion = "techzone.techzone.ibm.com/v1alpha1", kind = "Deployment" }
    return object(merge(fields, { spec = merge({ repoName = "app", release = "v1" }, spec) }))
  end
  local function names(objects)
    local found = {}
    for index, item in ipairs(objects) do
      found[index] = item.metadata.name
    end
    return found
  end

  it("creates an object once, and reads it back", function()
    local wanted = object({ data = { a = "1" } })
    assert.equal(404, fails("NotFound", kube.get(wanted)).status)
    local created = ok(kube.create(wanted))
    assert.same(created, kube.get(wanted))
    assert.same({ a = "1" }, created.data)
    for _, field in ipairs({ "uid", "resourceVersion", "creationTimestamp" }) do
      assert.is_string(created.metadata[field])
    end
    assert.equal(409, fails("AlreadyExists", kube.create(wanted)).status)
    local generated = object({ metadata = { namespace = side.namespace, generateName = "gen-" } })
    assert.matches("^gen%-%w%w%w%w%w$", ok(kube.create(generated)).metadata.name)
  end)

  it("refuses what the API server does", function()
    fails("NotFound", kube.create(object({}, { namespace = "no-such-namespace" })))
    fails("Invalid", kube.create(object({}, { name = "Upper" })))
    fails("Invalid", kube.create(object({}, { name = "a..b" })))
    fails("Invalid", kube.create(object({}, { labels = { a = "b c" } })))
    fails("Invalid", kube.create(object({}, { labels = { ["a b"] = "c" } })))
    fails("Invalid", kube.create(object({ data = { ["a/b"] = "c" } })))
    fails("BadRequest", kube.create(object({ data = { number = 1 } })))
    fails("BadRequest", kube.create(object({}, { finalizers = {} })))
    assert.is_nil(ok(kube.create(object({}, { finalizers = json.array() }))).metadata.finalizers)
    fails("Invalid", kube.get({ apiVersion = "v1", kind = "ConfigMap", name = "no-namespace" }))
    fails("Invalid", kube.get(object({}, { name = "a/b" })))
    fails_for_now("NoSuchKind", kube.get(object({ apiVersion = "none.test/v1" })))
    raises("kind is missing", kube.get, { apiVersion = "v1", name = "a" })
  end)

  it("refuses to create an object that was read, or to change an immutable one", function()
    local created = ok(kube.create(object({ data = { a = "1" }, immutable = true })))
    fails("Invalid", kube.patch(created, { data = { a = "2" } }))
    ok(kube.patch(created, { metadata = { labels = { a = "b" } } }))
    created.metadata.name = fresh_name()
    assert.matches("resourceVersion should not be set", select(2, kube.create(created)).message)
  end)

  it("lists the groups, and the resources of a version", function()
    local find = require("scripts.lib.tables").find
    assert.equal("apps/v1", find(ok(kube.groups()).groups, "name", "apps").versions[1].groupVersion)
    local namespaces = find(ok(kube.resources("v1")).resources, "name", "namespaces")
    assert.same({ "Namespace", false }, { namespaces.kind, namespaces.namespaced })
    assert.is_true(find(ok(kube.resources("batch/v1")).resources, "name", "jobs").namespaced)
    fails("NotFound", kube.resources("absent.example.test/v1"))
    for _, name in ipairs({ "", "../api", "v1/..", "apps/v1/deployments" }) do
      raises("not an apiVersion", kube.resources, name)
    end
  end)

  it("lists the versions of a group", function()
    assert.equal("apps/v1", ok(kube.group("apps")).versions[1].groupVersion)
    fails("NotFound", kube.group("absent.example.test"))
    assert.error_matches(function()
      kube.group("../api")
    end, "not the name of a group")
  end)

  it("stores nothing in a dry run", function()
    local wanted = object()
    ok(kube.create(wanted, { dry_run = true }))
    fails("NotFound", kube.get(wanted))
  end)

  it("updates only from the newest version, and makes none for no change", function()
    local first = ok(kube.create(object({ data = { a = "1" } })))
    assert.equal(first.metadata.resourceVersion, ok(kube.update(first)).metadata.resourceVersion)
    assert.same({ b = "2" }, ok(kube.update(merge(first, { data = { b = "2" } }))).data)
    fails_for_now("Conflict", kube.update(first))
    fails_for_now("Conflict", kube.patch(first, { metadata = { resourceVersion = first.metadata.resourceVersion } }))
    fails("NotFound", kube.update(object()))
  end)

  it("takes merge patches and JSON patches", function()
    local made = ok(kube.create(object({ data = { a = "1", b = "2" } })))
    assert.same({ b = "2", c = "3" }, ok(kube.patch(made, { data = { a = json.null, c = "3" } })).data)
    local remove = { op = "remove", path = "/data/c" }
    assert.equal(
      422,
      fails("Invalid", kube.patch(made, { { op = "test", path = "/data/b", value = "9" }, remove })).status
    )
    assert.same({ b = "2" }, ok(kube.patch(made, { { op = "test", path = "/data/b", value = "2" }, remove })).data)
    assert.is_nil(ok(kube.patch(made, { data = { b = json.null } })).data)
    fails("NotFound", kube.patch(object(), { data = { a = "1" } }))
  end)

  it("applies: a manager drops only its own fields, and takes another's only by force", function()
    local base = object()
    ok(kube.apply(merge(base, { data = { a = "1", b = "2" } })))
    ok(kube.apply(merge(base, { data = { theirs = "3" } }), { manager = "other" }))
    assert.same({ a = "1", theirs = "3" }, ok(kube.apply(merge(base, { data = { a = "1" } }))).data)
    local taking = merge(base, { data = { theirs = "4" } })
    assert.equal("Conflict", select(2, kube.apply(taking)).kind)
    assert.same({ theirs = "4" }, ok(kube.apply(taking, { force = true })).data)
    assert.same({ theirs = "4" }, ok(kube.apply(base, { manager = "other" })).data)
  end)

  it("lists in order, by selectors, and with only the kept fields", function()
    local group = fresh_name()
    for name, tier in pairs({ b = "web", a = "db", c = false }) do
      local labels = { group = group, tier = tier or nil }
      ok(kube.create(object({ data = { x = "1", y = "2" } }, { name = "list-" .. name, labels = labels })))
    end
    local function list(selector, more)
      local query = { apiVersion = "v1", kind = "ConfigMap", namespace = side.namespace }
      return ok(kube.list(merge(query, more, { labelSelector = "group=" .. group .. selector })))
    end
    assert.same({ "list-a", "list-b", "list-c" }, names(list("")))
    assert.same({ "list-a", "list-c" }, names(list(",tier!=web")))
    assert.same({ "list-a", "list-b" }, names(list(",tier in (web, db)")))
    assert.same({ "list-c" }, names(list(",!tier")))
    assert.same({ "list-b" }, names(list("", { fieldSelector = "metadata.name=list-b" })))
    assert.equal("[]", json.encode(list(",tier=none")))
    local page, _, token = kube.page({
      apiVersion = "v1",
      kind = "ConfigMap",
      namespace = side.namespace,
      labelSelector = "group=" .. group,
    })
    assert.same({ list("") }, { page, token })
    local kept = list("", { keep = { "data.x" } })[1]
    assert.same({ "v1", "ConfigMap", { x = "1" } }, { kept.apiVersion, kept.kind, kept.data })
  end)

  it("keeps status apart from the spec, and counts generations", function()
    local made = ok(kube.create(merge(deployment(), { status = { message = "ignored" } })))
    assert.same({ "Pending", 1 }, { made.status.phase, made.metadata.generation })
    assert.is_nil(made.status.message)
    local written = ok(kube.status(made, { phase = "Running" }))
    assert.same({ "Running", 1 }, { written.status.phase, written.metadata.generation })
    fails_for_now("Conflict", kube.status(made, { phase = "Failed" }))
    fails("Invalid", kube.status(written, { phase = 1 }))
    raises("cannot hold a secret", kube.status, written, { message = secret.wrap(TOKEN) })
    local edited = ok(kube.patch(made, { spec = { parameters = "p.yaml" }, status = { phase = "Failed" } }))
    assert.same({ "Running", 2 }, { edited.status.phase, edited.metadata.generation })
  end)

  it("checks a Deployment against its schema, and keeps [] apart from {}", function()
    fails("Invalid", kube.create(deployment({ release = 1 })))
    fails("BadRequest", kube.create(deployment({ typo = "a" }), { strict = true }))
    local made, _, warnings = kube.create(deployment({ typo = "a", values = { list = json.array(), map = {} } }))
    assert.same({ 'unknown field "spec.typo"' }, warnings)
    assert.is_nil(made.spec.typo)
    assert.equal('{"list":[],"map":{}}', json.encode(made.spec.values))
  end)

  it("deletes only the object that was read, and after its finalizers", function()
    local wanted = object({}, { finalizers = { "example.test/hold" } })
    local first = ok(kube.create(wanted))
    ok(kube.delete(first))
    assert.is_string(ok(kube.get(first)).metadata.deletionTimestamp)
    ok(kube.patch(first, { metadata = { finalizers = json.array() } }))
    fails("NotFound", kube.delete(first))
    local second = ok(kube.create(object({}, { name = first.metadata.name })))
    fails_for_now("Conflict", kube.delete(first))
    fails_for_now("Conflict", kube.delete(second, { resource_version = first.metadata.resourceVersion }))
    ok(kube.delete(second))
    fails("NotFound", kube.get(second))
  end)

  it("gives a Secret's values as secrets, in base64", function()
    local made = ok(kube.create(object({ kind = "Secret", stringData = { key = secret.wrap("s3cr3t") } })))
    local listed = ok(kube.list({ apiVersion = "v1", kind = "Secret", namespace = side.namespace }))[1]
    for _, read in ipairs({ made, ok(kube.get(made)), listed }) do
      assert.is_true(secret.is(read.data.key))
      assert.same({ "czNjcjN0", "Opaque" }, { secret.reveal(read.data.key), read.type })
    end
  end)

  it("requests a token for a service account", function()
    local account = object({ kind = "ServiceAccount" })
    local options = { subresource = "token", body = { spec = { audiences = { "vault" } } } }
    fails("NotFound", kube.create(account, options))
    ok(kube.create(account))
    local reply = ok(kube.create(account, options))
    assert.same({ "TokenRequest", { "vault" } }, { reply.kind, reply.spec.audiences })
    assert.is_string(reply.status.token)
    fails("BadRequest", kube.create(account, { subresource = "token" }))
  end)

  it("acts as an account with only its rights", function()
    local made = ok(kube.create(object()))
    local function get_as(account)
      return side.run(function(rt)
        return rt.kube.as(side.namespace, account).get(made)
      end)
    end
    side.allow("reader")
    assert.same(
      made,
      side.await("the right to read", function()
        return get_as("reader")
      end)
    )
    assert.equal(403, fails("Forbidden", get_as("nobody")).status)
  end)

  it("knows plurals and scopes", function()
    for _, kind in ipairs(require("deployer.mock.kinds")) do
      if not (kind.apiVersion:find("tekton") or kind.apiVersion:find("openshift")) then
        assert.equal(kind.namespaced, ok(kube.resource(kind)).namespaced, kind.kind)
      end
    end
    assert.same({ plural = "resourcequotas", namespaced = true }, kube.resource(object({ kind = "ResourceQuota" })))
    fails_for_now("NoSuchKind", kube.resource(object({ kind = "Mouse" })))
  end)

  it("gives a controller, and its cache, only what its watch selects and keeps", function()
    local group, seen, gone = fresh_name(), nil, nil
    local outside = ok(kube.create(object()))
    local inside = ok(kube.create(object({ data = { x = "1", y = "2" } }, { labels = { group = group } })))
    side.control({
      name = "contract",
      watch = {
        apiVersion = "v1",
        kind = "ConfigMap",
        namespace = side.namespace,
        labelSelector = "group=" .. group,
        keep = { "data.x" },
      },
      reconcile = function(rt, given)
        seen = { given.data, rt.kube.cached(inside).data, select(2, rt.kube.cached(outside)).kind }
      end,
      gone = function(_, ref)
        gone = ref
      end,
    })
    side.await("a reconcile", function()
      return seen
    end)
    assert.same({ { x = "1" }, { x = "1" }, "NotFound" }, seen)
    ok(kube.patch(inside, { metadata = { labels = json.null } }))
    side.await("it to be gone", function()
      return gone
    end)
    assert.same(
      { apiVersion = "v1", kind = "ConfigMap", namespace = side.namespace, name = inside.metadata.name },
      gone
    )
  end)

  describe("reads with wake and index", function()
    local group, answers, reconciles, indexed

    local function member(name, data)
      return object({ data = data }, { name = group .. "-" .. name, labels = { group = group } })
    end
    local function query(fields)
      return merge({ apiVersion = "v1", kind = "ConfigMap", namespace = side.namespace }, fields)
    end
    local function await_answer(reader, expected)
      side.await(("%s to read %q"):format(reader, expected), function()
        return answers[reader] == expected
      end)
    end
    local function summary(objects, failure)
      local words = {}
      for position, item in ipairs(objects or {}) do
        words[position] = item.metadata.name:sub(#group + 2) .. "=" .. item.data.x
      end
      return objects and table.concat(words, " ") or failure.kind
    end
    local function by_term(term, options)
      return function(rt)
        return summary(rt.kube.cached_list(query({ index = term }), options))
      end
    end
    local function by_name(name, options)
      return function(rt)
        local found, failure = rt.kube.cached(member(name), options)
        return summary(found and { found }, failure)
      end
    end

    ---Each reader is a ServiceAccount, and no watch wakes it for a ConfigMap.
    local function start(readers, other_controller)
      local selector = "group=" .. group
      for name in pairs(readers) do
        ok(kube.create(merge(member(name), { kind = "ServiceAccount" })))
      end
      local function index(_, item)
        table.insert(indexed, item)
        local term = (item.data or {}).term
        assert(term ~= "bad", "a bug")
        return { term }
      end
      side.control({
        name = "reads",
        watch = query({ kind = "ServiceAccount", labelSelector = selector }),
        watches = { query({ labelSelector = selector, index = index, index_keep = { "data.term" } }) },
        reconcile = function(rt, account)
          local name = account.metadata.name:sub(#group + 2)
          reconciles[name] = (reconciles[name] or 0) + 1
          answers[name] = readers[name](rt)
        end,
      }, other_controller)
    end

    before_each(function()
      group, answers, reconciles, indexed = fresh_name(), {}, {}, {}
    end)

    it("wakes a reader when its object appears, changes or goes, and no other reader", function()
      start({
        one = by_name("a", { wake = true }),
        other = by_name("b", { wake = true }),
        unasked = by_name("a"),
        all = function(rt)
          return summary(rt.kube.cached_list(query(), { wake = true }))
        end,
      })
      for reader, answer in pairs({ one = "NotFound", other = "NotFound", unasked = "NotFound", all = "" }) do
        await_answer(reader, answer)
      end
      local before = merge(reconciles)
      for _, x in ipairs({ "1", "2" }) do
        ok(kube.apply(member("a", { x = x })))
        await_answer("one", "a=" .. x)
        await_answer("all", "a=" .. x)
      end
      ok(kube.delete(member("a")))
      await_answer("one", "NotFound")
      await_answer("all", "")
      assert.same({ before.other, before.unasked, 0 }, { reconciles.other, reconciles.unasked, #indexed })
    end)

    it("wakes for a change between the read and the reconcile's end, and only until the next reconcile", function()
      start({
        witness = by_name("a", { wake = true }),
        once = function(rt)
          if answers.once then
            return "again"
          end
          rt.kube.cached(member("a"), { wake = true })
          ok(rt.kube.create(member("a", { x = "1" })))
          repeat
            ok(rt.kube.get(member("a")))
          until rt.kube.cached(member("a"))
          return "first"
        end,
      })
      await_answer("once", "again")
      ok(kube.patch(member("a"), { data = { x = "2" } }))
      await_answer("witness", "a=2")
      assert.equal(2, reconciles.once)
    end)

    it("lists by a term, and wakes its readers when an object enters it, changes in it or leaves it", function()
      ok(kube.create(member("b", { x = "1", term = "red" })))
      ok(kube.create(member("c", { x = "1" })))
      local wake = { wake = true }
      start({ red = by_term("red", wake), blue = by_term("blue", wake), green = by_term("green", wake) })
      await_answer("red", "b=1")
      await_answer("green", "")
      local before = reconciles.green
      ok(kube.create(member("a", { x = "1", term = "red" })))
      await_answer("red", "a=1 b=1")
      ok(kube.patch(member("a"), { data = { x = "2" } }))
      await_answer("red", "a=2 b=1")
      ok(kube.patch(member("b"), { data = { term = "blue" } }))
      await_answer("red", "a=2")
      await_answer("blue", "b=1")
      ok(kube.delete(member("b")))
      await_answer("blue", "")
      assert.equal(before, reconciles.green)
      for _, item in ipairs(indexed) do
        assert.is_nil((item.data or {}).x)
      end
    end)

    it("still wakes a reader after a group of controllers has started", function()
      local switch, has_started = object(), false
      local watch = query({ name = switch.metadata.name })
      local function reconcile()
        has_started = true
      end
      start({ one = by_name("a", { wake = true }) }, {
        name = "group",
        watch = watch,
        members = function()
          return { { name = "member", watch = watch, reconcile = reconcile } }
        end,
      })
      await_answer("one", "NotFound")
      ok(kube.create(switch))
      side.await("the member", function()
        return has_started
      end)
      ok(kube.create(member("a", { x = "1" })))
      await_answer("one", "a=1")
    end)

    it("has a reconcile's own write in the index at once", function()
      ok(kube.create(member("a", { x = "1", term = "red" })))
      start({
        writer = function(rt)
          local before = by_term("red")(rt)
          ok(rt.kube.patch(member("a"), { data = { term = "blue" } }))
          return answers.writer or table.concat({ before, by_term("red")(rt), by_term("blue")(rt) }, "|")
        end,
      })
      await_answer("writer", "a=1||a=1")
    end)

    it("gives no partial list while the index function fails for an object", function()
      ok(kube.create(member("a", { x = "1", term = "bad" })))
      mocked.world.tolerate_errors = true
      finally(function()
        mocked.world.tolerate_errors = false
      end)
      start({ red = by_term("red") })
      await_answer("red", "PolicyError")
      ok(kube.delete(member("a")))
    end)

    it("refuses an index that no watch has, or that the server would have to know", function()
      raises("no watch of ConfigMap has an index", kube.cached_list, query({ index = "red" }))
      raises("only cached_list takes an index", kube.list, query({ index = "red" }))
      raises("only cached_list takes an index", kube.cached_list, query({ index = "red", labelSelector = "a" }))
    end)
  end)
end

function CASES.hash(_, hash)
  it("never gives a nonce twice", function()
    assert.matches("^" .. ("%x"):rep(64) .. "$", hash.nonce())
    assert.not_equal(hash.nonce(), hash.nonce())
  end)
end

function CASES.memo(side, memo)
  it("gives the very value back until it expires or is forgotten", function()
    local key, value = fresh_name(), {}
    assert.is_nil(memo.get(key))
    memo.set(key, value, 100)
    side.skip(50)
    assert.equal(value, memo.get(key))
    side.skip(51)
    assert.is_nil(memo.get(key))
    memo.set(key, false, 100)
    assert.is_false(memo.get(key))
    memo.set(key, nil)
    assert.is_nil(memo.get(key))
  end)

  it("wants a lifetime with a value", function()
    raises("number expected", memo.set, "key", 1)
    raises("string expected", memo.get, {})
  end)
end

function CASES.git(side, git)
  local function commit(revision)
    return ok(git.resolve(side.remote, revision)).commit
  end

  it("resolves tags before branches, full refs and commit ids", function()
    assert.matches("^" .. ("%x"):rep(40) .. "$", commit("v1"))
    assert.equal("refs/tags/v1", ok(git.resolve(side.remote, "v1")).ref)
    assert.same({ commit = commit("refs/heads/v1"), ref = "refs/heads/topic" }, git.resolve(side.remote, "topic"))
    assert.not_equal(commit("v1"), commit("topic"))
    assert.same({ commit = commit("v1") }, git.resolve(side.remote, commit("v1")))
    assert.equal(commit("v1"), commit(commit("v1"):sub(1, 10)))
    fails("NoSuchRef", git.resolve(side.remote, "v9"))
  end)

  it("reads files and lists folders at a commit", function()
    assert.equal("tagged\0", git.read(side.remote, commit("v1"), "a.txt"))
    assert.equal("branched", git.read(side.remote, commit("topic"), "a.txt"))
    assert.equal("b", git.read(side.remote, commit("v1"), "./dir/deep/../b.txt"))
    assert.same({ ["a.txt"] = "file", dir = "folder" }, git.list(side.remote, commit("v1"), ""))
    assert.same({ ["b.txt"] = "file", deep = "folder" }, git.list(side.remote, commit("v1"), "dir/"))
  end)

  it("says what is wrong with a path", function()
    fails("NoSuchFile", git.read(side.remote, commit("v1"), "none"))
    fails("NoSuchFile", git.list(side.remote, commit("v1"), "none"))
    fails("NotAFile", git.read(side.remote, commit("v1"), "dir"))
    fails("NotAFolder", git.list(side.remote, commit("v1"), "a.txt"))
    fails("BadPath", git.read(side.remote, commit("v1"), "../a.txt"))
  end)

  it("lists tags and branches", function()
    assert.same({ v1 = commit("v1") }, git.tags(side.remote))
    assert.equal(commit("topic"), ok(git.branches(side.remote)).v1)
    fails("Unauthorized", git.tags(merge(side.remote, { password = "wrong" })))
  end)

  it("reports a refused token, a missing repository and a URL that is not HTTP", function()
    assert.equal(401, fails("Unauthorized", git.resolve(merge(side.remote, { password = "wrong" }), "v1")).status)
    local missing = merge(side.remote, { url = side.remote.url:gsub("repo%.git$", "none.git") })
    assert.equal(404, fails("NotFound", git.resolve(missing, "v1")).status)
    fails("Invalid", git.resolve({ url = "repo.git" }, "v1"))
    raises("url is missing", git.resolve, {}, "v1")
  end)
end

function CASES.http(side, http)
  local function request(path, fields)
    return http.request(merge({ url = side.url .. path }, fields))
  end
  local function echo(fields)
    local seen = json.decode(ok(request("/echo", fields)).body)
    return { seen.method, seen.body, seen.headers["content-type"] }, seen.headers
  end

  it("encodes each kind of body, with its secrets", function()
    local token = secret.wrap("a b&c-t0ken")
    assert.same({ "GET", "" }, (echo()))
    assert.same(
      { "POST", '{"a":[],"b":"a b&c-t0ken"}', "application/json" },
      (echo({ json = { a = json.array(), b = token } }))
    )
    assert.same(
      { "POST", "key=a%20b%26c-t0ken", "application/x-www-form-urlencoded" },
      (echo({ form = { key = token } }))
    )
    local headers = { ["Content-Type"] = "text/plain", Authorization = "Bearer " .. token }
    local sent, sent_headers = echo({ method = "PUT", body = "text", headers = headers })
    assert.same({ "PUT", "text", "text/plain" }, sent)
    assert.equal("Bearer a b&c-t0ken", sent_headers.authorization)
  end)

  it("turns each status into the same failure", function()
    local permanent = { [302] = "Redirected", [400] = "Invalid", [401] = "Unauthorized", [403] = "Forbidden" }
    permanent = merge(
      permanent,
      { [404] = "NotFound", [409] = "Conflict", [410] = "Gone", [413] = "TooLarge", [501] = "Unavailable" }
    )
    local transient = { [408] = "Timeout", [429] = "TooManyRequests", [500] = "Unavailable", [503] = "Unavailable" }
    for status, kind in pairs(merge(permanent, transient)) do
      local failure = (permanent[status] and fails or fails_for_now)(kind, request("/status/" .. status))
      assert.same({ status, ("status %d\n"):format(status) }, { failure.status, failure.response.body })
    end
    assert.equal(7, fails_for_now("TooManyRequests", request("/status/429?Retry-After=7")).after)
    assert.equal("yes", ok(request("/status/201?X-Made=yes")).headers["x-made"])
  end)

  it("limits the size of a reply", function()
    assert.equal(100, #ok(request("/bytes/100", { size_limit = 100 })).body)
    fails("TooLarge", request("/bytes/101", { size_limit = 100 }))
    fails("TooLarge", request("/status/500", { size_limit = 3 }))
  end)

  it("reports a dead host, a bad request and misuse", function()
    fails_for_now("Unavailable", http.request({ url = side.dead_url }))
    fails("Invalid", request("/echo", { headers = { A = "b\r\nC: d" } }))
    fails("Invalid", request("/a b"))
    raises("url is missing", http.request, {})
    raises("only one of", request, "/echo", { body = "a", json = {} })
    raises("timeout must be a number", request, "/echo", { timeout = "5s" })
  end)
end

function CASES.secret(side, secrets)
  local key, fetches

  local function fetch()
    fetches = fetches + 1
    return { token = secret.wrap("cached-t0ken-" .. fetches), user = "me" }, 1000
  end

  before_each(function()
    key, fetches = fresh_name(), 0
  end)

  it("keeps a value until it expires, or a fresh one is wanted", function()
    local value, _, left = secrets.cached(key, fetch)
    assert.same({ "cached-t0ken-1", "me", true }, { secret.reveal(value.token), value.user, secret.is(value.token) })
    assert.is_true(left > 700 and left <= 1000)
    value.user = "changed"
    side.skip(500)
    assert.same({ "me", 1 }, { ok(secrets.cached(key, fetch)).user, fetches })
    side.skip(501)
    assert.equal("cached-t0ken-2", secret.reveal(ok(secrets.cached(key, fetch)).token))
    assert.equal("cached-t0ken-3", secret.reveal(ok(secrets.cached(key, fetch, { fresh = true })).token))
  end)

  it("fetches once for one reconcile, however fresh it wants the value", function()
    side.run(function(rt)
      ok(rt.secret.cached(key, fetch, { fresh = true }))
      ok(rt.secret.cached(key, fetch, { fresh = true }))
    end)
    assert.equal(1, fetches)
  end)

  it("fetches once more if the reconcile that has just got a value wants a fresh one", function()
    side.run(function(rt)
      for _ = 1, 2 do
        ok(rt.secret.cached(key, fetch))
        assert.equal("cached-t0ken-2", secret.reveal(ok(rt.secret.cached(key, fetch, { fresh = true })).token))
      end
    end)
  end)

  it("passes on a failure's plain fields, and does not keep it", function()
    local _, failure = secrets.cached(key, function()
      return nil, { kind = "Down", message = "down", retryable = true, status = 503, response = {} }
    end)
    assert.same({ kind = "Down", message = "down", retryable = true, status = 503 }, failure)
    assert.equal("me", ok(secrets.cached(key, fetch)).user)
  end)

  it("turns an error or nonsense into PolicyError", function()
    mocked.world:expect_error("oops")
    for _, body in ipairs({
      "error('oops')",
      "return 'text', 5",
      "return {}",
      "return { a = {} }, 5",
      "return { 'a' }, 5",
    }) do
      fails_for_now("PolicyError", secrets.cached(key, load(body)))
    end
  end)
end

function CASES.backoff(side, backoff)
  local name, calls

  local function failing(fields)
    return function()
      calls = calls + 1
      return nil, merge({ kind = "Down", message = "down", retryable = true }, fields)
    end
  end

  before_each(function()
    name, calls = fresh_name(), 0
  end)

  it("gives the same failure with no call until the wait is over", function()
    local call = failing({ after = 100 })
    for _ = 1, 2 do
      local failure = fails_for_now("Down", backoff.retry(name, call))
      assert.is_true(failure.after > 50 and failure.after <= 100.001)
      assert.same({ false, 1 }, { failure.exhausted, calls })
    end
    side.skip(101)
    assert.same({ "a", "b" }, { backoff.retry(name, load("return 'a', 'b'")) })
  end)

  it("holds back neither a permanent failure nor one in progress", function()
    for _, fields in ipairs({ { retryable = false }, { kind = "InProgress" }, { retryable = false } }) do
      assert.is_nil(select(2, backoff.retry(name, failing(fields))).after)
    end
    assert.equal(3, calls)
  end)

  it("gives up at the limit, and then starts again", function()
    local call, options = failing({ after = 1000 }), { limit = 100 }
    assert.is_true(select(2, backoff.retry(name, call, options)).after <= 100.001)
    side.skip(101)
    assert.is_true(select(2, backoff.retry(name, call, options)).exhausted)
    assert.is_false(select(2, backoff.retry(name, call, options)).exhausted)
    assert.is_true(select(2, backoff.retry(fresh_name(), call, { limit = 100, elapsed = 100 })).exhausted)
  end)

  it("has waits that grow to a ceiling", function()
    for failures, middle in pairs({ [1] = 0.5, [3] = 1.125, [50] = 60 }) do
      assert.near(middle, backoff.delay(failures), middle / 2)
    end
    raises("count from 1", backoff.delay, 0)
  end)
end

for _, name in ipairs({ "kube", "git", "http", "secret", "backoff", "memo", "hash" }) do
  for title, side in pairs({ mock = mocked, real = real }) do
    needs.describe(side == real and name == "kube" and "cluster" or {}, ("the %s rt.%s"):format(title, name), function()
      local restore_proxies, close

      lazy_setup(function()
        restore_proxies, mocked.world = support.without_proxies(), mock.new()
        mocked.world.runner:adopt({}) -- no operator acts on either side
        close = side["open_" .. name] and side["open_" .. name]()
      end)
      lazy_teardown(function()
        if close then
          close()
        end
        restore_proxies()
      end)

      CASES[name](side, primitive(side, name))
    end)
  end
end
