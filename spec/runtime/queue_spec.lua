local Git = require("spec.support.standins.git")
local Http = require("spec.support.standins.http")
local cluster = require("spec.support.cluster")
local files = require("spec.support.files")
local host = require("host")
local kubernetes = require("spec.runtime.kubernetes")
local needs = require("spec.support.needs")
local support = require("spec.runtime.support")

local rt, ok, await = support.rt, support.ok, support.await

needs.describe("cluster", "a controller's queue", function()
  local gate, space, log, runs

  ---Counts reconciles by name in `runs`.
  local function control(reconcile, options)
    options = options or {}
    local controller = { name = space.name, watch = space:watch(), watches = options.watches, gone = options.gone }
    function controller.reconcile(_, object)
      local name = object.metadata.name
      runs[name] = (runs[name] or 0) + 1
      return reconcile(name, object)
    end
    ok(host.control({ controller }, options.at_once))
  end
  local function nothing() end
  local function metric(name, more)
    return support.metric(('%s{controller="%s"%s}'):format(name, space.name, more or ""))
  end
  local function await_runs(expected)
    await("the reconciles", function()
      assert.same(expected, runs)
      return metric("controller_runtime_active_workers") == 0
    end)
  end
  local function pass_gate()
    ok(rt.http.request({ url = gate.url, patience = math.huge }))
  end
  local function add_all(...)
    for _, name in ipairs({ ... }) do
      space:add(name)
    end
  end

  lazy_setup(function()
    gate = Http.start({ tls = false })
  end)
  lazy_teardown(function()
    gate:stop()
    host.log_to()
  end)
  before_each(function()
    space, log, runs = kubernetes.space(), support.capture_log(), {}
    ok(host.connect(cluster.admin_kubeconfig()))
  end)
  after_each(function()
    space:remove()
  end)

  it("runs a key once more for any number of changes, never twice at once, while others go on", function()
    local last
    gate:fault({ stall = "reply" })
    space:add("slow", { a = "0" })
    control(function(name, object)
      if name == "slow" then
        pass_gate()
        last = object.data.a
      end
    end)
    await("the stall", function()
      return gate:stalled()
    end)
    for value = 1, 5 do
      space:change("slow", { a = tostring(value) })
    end
    space:add("quick") -- its event comes after those
    await("the other key", function()
      return runs.quick
    end)
    assert.equal(1, runs.slow)
    gate:clear_faults()
    await_runs({ slow = 2, quick = 1 })
    assert.equal("5", last)
  end)

  describe("behind a backlog", function()
    ---The order in which keys run, when `known` objects change after `fresh` ones were created.
    local function order_of(fresh, known)
      local order, is_gated, told = {}, false, 0
      local function count()
        told = told + 1
      end
      for index = 1, known do
        space:add("known-" .. index)
      end
      control(function(name)
        if name == "gate" then
          pass_gate()
        end
        order[#order + 1] = is_gated and name:match("^(%l)%l+-") or nil
      end, { at_once = 1, watches = { space:watch({ wake = count }) } })
      await("the known ones", function()
        local depth = metric("workqueue_depth", (',name="%s",priority=""'):format(space.name))
        return told == known and depth == 0 and metric("controller_runtime_active_workers") == 0
      end)
      is_gated = true
      gate:fault({ stall = "reply" })
      space:add("gate")
      await("the stall", function()
        return gate:stalled()
      end)
      for index = 1, fresh do
        space:add("fresh-" .. index)
      end
      for index = 1, known do
        space:change("known-" .. index, { a = "1" })
      end
      await("the events", function()
        return told == 2 * known + 1 + fresh
      end)
      gate:clear_faults()
      await("all to run", function()
        return #order == fresh + known
      end)
      return table.concat(order)
    end

    it("puts news of known objects first, and lets a new one through after every eight", function()
      assert.equal("kkkkkkkkfkkfff", order_of(4, 10))
    end)
  end)

  it("is not woken by its own quiet write, but by any other", function()
    add_all("quiet", "plain")
    control(function(name, object)
      if not object.data then
        ok(rt.kube.patch(object, { data = { a = "1" } }, { quiet = name == "quiet" }))
      end
    end, { at_once = 1 })
    await_runs({ quiet = 1, plain = 2 })
    space:add("last", { a = "1" }) -- its event comes after those
    await_runs({ quiet = 1, plain = 2, last = 1 })
    space:change("quiet", { a = "2" })
    await_runs({ quiet = 2, plain = 2, last = 1 })
  end)

  it("bounds the reconciles under way", function()
    gate:fault({ stall = "reply" })
    add_all("a", "b", "c", "d")
    control(pass_gate, { at_once = 2 })
    await("the stall", function()
      return gate:stalled()
    end)
    assert.equal(2, metric("controller_runtime_active_workers"))
    assert.equal(2, metric("workqueue_depth", (',name="%s",priority=""'):format(space.name)))
    gate:clear_faults()
    await_runs({ a = 1, b = 1, c = 1, d = 1 })
  end)

  it("backs a failing key off, doubling, or as long as the failure or the result asks", function()
    local times = { failing = {}, told = {}, repeating = {} }
    add_all("failing", "told", "repeating")
    control(function(name)
      table.insert(times[name], rt.time.now())
      if name == "repeating" then
        return { after = runs[name] == 1 and 0.3 or nil }
      elseif runs[name] <= (name == "told" and 1 or 5) then
        return nil, { kind = "Broken", message = "broken", after = name == "told" and 0.3 or nil }
      end
    end)
    await_runs({ failing = 6, told = 2, repeating = 2 })
    assert.is_true(times.failing[6] - times.failing[5] > 0.25)
    assert.is_true(times.told[2] - times.told[1] > 0.25 and times.repeating[2] - times.repeating[1] > 0.25)
    assert.equal(6, metric("controller_runtime_reconcile_errors_total"))
    assert.equal(1, metric("controller_runtime_reconcile_total", ',result="requeue_after"'))
  end)

  it("takes a Lua error for one failed reconcile, and names the object in every line", function()
    space:add("a")
    control(function()
      assert(runs.a > 1, "a slip")
      rt.log.info("recovered")
    end)
    await_runs({ a = 2 })
    local context = ("controller=%s object=%s/a"):format(space.name, space.name):gsub("%p", "%%%0")
    assert.matches('msg="reconcile failed" ' .. context .. " error=[^\n]*a slip[^\n]*queue_spec.lua", log())
    assert.matches("msg=recovered " .. context, log())
    assert.equal(1, metric("controller_runtime_reconcile_panics_total"))
  end)

  it("calls gone with a reference to a deleted object", function()
    local gone
    space:add("a")
    control(nothing, {
      gone = function(_, ref)
        gone = ref
      end,
    })
    await_runs({ a = 1 })
    space:delete("a")
    await("gone", function()
      return gone
    end)
    assert.same({ space:ref("a"), { a = 1 } }, { gone, runs })
  end)

  it("wakes the owner, everyone, those that a function names, or nobody", function()
    local owner = { apiVersion = "v1", kind = "ConfigMap", name = "a", uid = space:add("a").metadata.uid }
    space:add("b")
    local function by_data(_, object)
      return { { namespace = space.name, name = object.data.wakes } }
    end
    control(nothing, {
      watches = {
        space:watch({ wake = "owner" }, "child"),
        space:watch({ wake = "all" }, "settings"),
        space:watch({ wake = by_data }, "mapped"),
        space:watch(nil, "quiet"),
      },
    })
    await_runs({ a = 1, b = 1 })
    space:add("quiet", nil, "quiet")
    space:add("child", nil, "child", owner)
    await_runs({ a = 2, b = 1 })
    space:delete("child")
    await_runs({ a = 3, b = 1 })
    space:add("faulty", nil, "mapped")
    space:add("mapped", { wakes = "b" }, "mapped")
    await_runs({ a = 3, b = 2 })
    assert.matches("a wake function failed", log())
    space:add("settings", nil, "settings")
    await_runs({ a = 4, b = 3 })
  end)

  it("calls a wake function only while its switch is on", function()
    local switch, switched, all = {}, {}, {}
    local function note_in(names)
      return function(_, object)
        names[#names + 1] = object.metadata.name
      end
    end
    local function add(name)
      space:add(name, nil, "mapped")
      await(name, function()
        return all[#all] == name
      end)
    end
    control(nothing, {
      watches = {
        space:watch({ wake = note_in(switched), wake_while = switch }, "mapped"),
        space:watch({ wake = note_in(all) }, "mapped"),
      },
    })
    add("before")
    switch.on = true
    add("during")
    switch.on = false
    add("after")
    assert.same({ "during" }, switched)
  end)

  it("asks a wake function that loops only once, and wakes everyone in its place", function()
    local asked = 0
    local function spin()
      asked = asked + 1
      while asked > 0 do
        pcall(next)
      end
    end
    space:add("a")
    control(nothing, { watches = { space:watch({ wake = spin }, "mapped") } })
    await_runs({ a = 1 })
    space:add("first", nil, "mapped")
    await_runs({ a = 2 })
    space:add("second", nil, "mapped")
    await_runs({ a = 3 })
    assert.equal(1, asked)
  end)

  it("gives each reconcile an rt of its own", function()
    local intact = {}
    local function reconcile(own, object)
      intact[object.metadata.name] = own.time.now ~= nil
      own.time.now = nil
    end
    add_all("a", "b")
    ok(host.control({ { name = space.name, watch = space:watch(), reconcile = reconcile } }))
    await("both", function()
      return intact.a ~= nil and intact.b ~= nil
    end)
    assert.same({ a = true, b = true }, intact)
  end)

  describe("with slow shared work", function()
    ---Three keys ask through one slot while `server` stalls, and all get the answer once it goes on.
    local function parks(server, ask)
      local answers = {}
      add_all("a", "b", "c")
      control(function(name)
        local answer, failure = ask()
        answers[name] = answer or failure.kind
        return nil, failure
      end, { at_once = 1 })
      await_runs({ a = 1, b = 1, c = 1 })
      assert.same({ a = "InProgress", b = "InProgress", c = "InProgress" }, answers)
      server:clear_faults()
      await("the answers", function()
        assert.same({ a = "answer", b = "answer", c = "answer" }, answers)
        return true
      end)
      assert.equal(0, metric("controller_runtime_reconcile_errors_total"))
    end
    local function slow_fetch()
      pass_gate()
      return { value = "answer" }, 0
    end

    it("holds no slot for a stalled Git host, and shares one listing and one fetch", function()
      local git = Git.start()
      finally(function()
        git:stop()
      end)
      local remote = { url = git:repository("org/app", { a = "answer" }).url, ca = files.read(git.ca_file) }
      git:fault({ stall = "reply" })
      parks(git, function()
        return rt.git.read(remote, "main", "a")
      end)
      assert.equal(3, #git:requests()) -- a fetch is a GET and a POST
    end)

    it("holds no slot for stalled credentials, and shares one fetch", function()
      gate:clear_requests()
      gate:fault({ stall = "reply" })
      parks(gate, function()
        local credentials, failure = rt.secret.cached(space.name, slow_fetch, { fresh = true })
        return credentials and credentials.value, failure
      end)
      assert.equal(1, #gate:requests())
    end)

    it("goes on with a parked key before new ones, which could push its answer out of a cache", function()
      local blocker, order = Http.start({ tls = false }), {}
      finally(function()
        blocker:stop()
      end)
      gate:fault({ stall = "reply" })
      blocker:fault({ stall = "reply" })
      space:add("parked")
      local fetches = 0
      local function fetch()
        pass_gate()
        fetches = fetches + 1
        return { value = "answer" }, 60
      end
      control(function(name)
        order[#order + 1] = name
        if name == "parked" then
          return nil, select(2, rt.secret.cached(space.name, fetch))
        end
        ok(rt.http.request({ url = blocker.url, patience = math.huge }))
      end, { at_once = 1 })
      await_runs({ parked = 1 })
      add_all("blocking", "new")
      await("one to wait behind the other", function()
        return order[2] and metric("workqueue_depth", (',name="%s",priority=""'):format(space.name)) == 1
      end)
      gate:clear_faults()
      await("the fetch", function()
        return fetches == 1
      end)
      blocker:clear_faults()
      await_runs({ parked = 2, blocking = 1, new = 1 })
      assert.same({ "parked", "blocking", "parked", "new" }, order)
    end)

    it("goes on backing off a key that was parked between its failures", function()
      local times = {}
      gate:fault({ stall = "reply" })
      space:add("a")
      control(function()
        times[runs.a] = rt.time.now()
        if runs.a == 5 then
          return rt.secret.cached(space.name, slow_fetch)
        elseif runs.a < 7 then
          return nil, { kind = "Broken", message = "broken" }
        end
      end)
      await_runs({ a = 5 })
      gate:clear_faults()
      await_runs({ a = 7 })
      assert.is_true(times[7] - times[6] > 0.25)
    end)
  end)
end)
