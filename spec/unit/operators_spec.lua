-- spec.operators in the life of a Deployment. olm_v0_spec and olm_v1_spec have the installing itself.
local Bench = require("spec.support.olm.mock")
local helpers = require("spec.support.world")

local expect = Bench.expect
local DB, REPOSITORY = { { package = "db" } }, { repoName = "app", release = "v1" }
local STUCK = { phase = "Installing", reason = "InstallWaiting", message = "waiting for deployment db" }

local bench, world, olm
local function start(options)
  bench = Bench.new({ "v0" }, options)
  world, olm = bench.world, bench.olm
  olm:offer({ name = "db" })
  olm:offer({ name = "queue" })
end
before_each(function()
  start()
end)

describe("a Deployment with operators", function()
  it("starts its engine only once they are healthy, and shows each meanwhile", function()
    olm.stuck["db.v2.0.0"] = STUCK
    local status = bench:install("app", { { package = "queue" }, { package = "db" } }, REPOSITORY)
    expect(status, "Pending", "Operator db: CSV db/db.v2.0.0 is Installing: InstallWaiting: waiting for deployment db.")
    assert.same(
      { "1/2", "Ready", "Installing" },
      { status.progress, status.operators[1].state, status.operators[2].state }
    )
    assert.equal("", bench:names("PipelineRun"))
    olm.stuck = {}
    status = expect(bench:await("app"), "Running")
    assert.same(
      { "tekton", "Ready", "2.0.0" },
      { status.engine, status.operators[2].state, status.operators[2].version }
    )
    assert.are_not.equal("2/2", status.progress)
  end)

  it("succeeds with operators alone, and uninstalls nothing when it is deleted", function()
    expect(bench:install("app", DB), "Succeeded", "Installed and healthy: db.v2.0.0.")
    world:delete(world:get("Deployment", "app"))
    assert.same(
      { "", "db", "db" },
      { bench:names("Deployment"), bench:names("Subscription"), bench:names("OperatorGroup") }
    )
  end)

  it("shows no count of operators once it has failed for another cause", function()
    local status = expect(bench:install("app", DB, { repoName = "app", release = "v9" }), "Failed", "v9")
    assert.same({ "Ready" }, { status.operators[1].state, status.progress })
  end)

  it("installs those of postDeployment through the child", function()
    world:finish(world:deploy({ postDeployment = { operators = DB } }))
    expect(bench:await("app-post-deploy"), "Succeeded", "db.v2.0.0")
  end)

  it("asks OLM nothing without them, and only for the Subscriptions beside theirs once they are ready", function()
    world:deploy({}, { name = "plain" })
    local function olm_lists()
      local count = 0
      for _, query in ipairs(bench.lists) do
        count = count + (query.apiVersion:find("coreos") and 1 or 0)
      end
      return count
    end
    world:advance(120)
    assert.equal(0, olm_lists())
    expect(bench:install("app", DB, REPOSITORY), "Running")
    bench.lists = {}
    world:advance(120)
    for _, query in ipairs(bench.lists) do
      assert.is_true(not query.apiVersion:find("coreos") or (query.kind == "Subscription" and query.namespace == "db"))
    end
  end)

  it("polls one namespace, ever less often, and writes nothing while nothing changes", function()
    olm.stuck["db.v2.0.0"] = STUCK
    bench:install("app", DB)
    bench.lists, world.writes = {}, {}
    world:advance(200)
    local polls = 0
    for _, query in ipairs(bench.lists) do
      polls = polls + (query.kind == "Subscription" and 1 or 0)
      assert.is_true(query.namespace == "db" or not query.apiVersion:find("coreos"))
    end
    assert.is_true(polls >= 19 and polls <= 22, polls)
    for _, write in ipairs(world.writes) do
      assert.are_not.equal("Deployment", write.kind)
    end
  end)

  it("installs none of them if one is refused, and names each fault", function()
    local status = bench:install(
      "app",
      { { package = "db" }, { package = "nope", catalog = "none" }, { package = "queue", channel = "beta" } }
    )
    expect(status, "Failed", "Operator nope: There is no catalog", "Operator queue: It has no channel beta")
    assert.same(
      { "OperatorInstallFailed", 2, "Abandoned" },
      { status.failureCategory, #status.diagnostics, status.operators[1].state }
    )
    assert.same({}, bench:take_writes())
  end)

  for words, operators in pairs({
    ["[0].version must be a version or a range"] = { { package = "db", version = "latest" } },
    ["[0].version leaves no version"] = { { package = "db", version = ">2 <1" } },
    ["[0].namespace is required"] = { { package = "db.example" } },
    ["[1] repeats db"] = { { package = "db" }, { package = "db", namespace = "other" } },
    ["[1] has another mode than db"] = { { package = "db" }, { package = "queue", namespace = "db", mode = "self" } },
  }) do
    it("fails on spec.operators" .. words, function()
      assert.equal(
        "ConfigError",
        expect(bench:deploy("app", operators), "Failed", "spec.operators" .. words).failureCategory
      )
    end)
  end

  it("fails before installing if it names a playbook and no repository", function()
    expect(
      bench:deploy("app", DB, { ansible = helpers.PLAYBOOK }),
      "Failed",
      "spec.repoName and spec.release are required"
    )
    assert.same({}, bench:take_writes())
  end)

  it("does not take its operators for all there is to do if it has a repoURL", function()
    local status = bench:install("app", DB, { repoURL = "https://git.example.test/team/none.git", release = "v1" })
    assert.same({ "Failed", "Ready" }, { status.phase, status.operators[1].state })
  end)

  it("says so if the cluster has no OLM, or not the one that is named", function()
    expect(bench:deploy("app", { { package = "db", olm = "v1" } }), "Failed", "does not serve OLM v1")
    expect(Bench.new({}):deploy("app", DB), "Failed", "neither OLM v0 nor OLM v1")
  end)

  it("acts as its service account", function()
    local status = expect(bench:deploy("app", DB, { serviceAccountName = "intern" }), "Failed", "intern")
    assert.equal("Forbidden", status.diagnostics[1].reason)
  end)

  it("lets the site's mutate edit what is created, and waits while that is broken", function()
    start({ policy = { ["site.lua"] = "return { mutate = function() error('slip') end }" } })
    world:expect_error("slip")
    expect(bench:deploy("app", DB), "Pending", "slip")
    world:load({ policy = { ["site.lua"] = "return { mutate = function(_, _, o) o.metadata.labels.site = 'a' end }" } })
    expect(bench:await("app"), "Succeeded")
    assert.equal("a", world:get("Subscription", "db", "db").metadata.labels.site)
  end)
end)

describe("the wait for an operator", function()
  before_each(function()
    olm.stuck["db.v2.0.0"] = STUCK
  end)

  for name, case in pairs({
    ["ten minutes"] = { 600, DB },
    ["spec.timeout"] = { 200, DB, { timeout = "200s" } },
    ["its own timeout"] = { 900, { { package = "db", timeout = "15m" } }, { timeout = "200s" } },
  }) do
    it(("ends after %s, over a restart too"):format(name), function()
      bench:deploy("app", case[2], case[3])
      bench:pass(case[1] - 20)
      world:restart()
      world:advance(19)
      expect(bench:status("app"), "Pending")
      world:advance(12)
      local status = expect(bench:status("app"), "Failed", ("Not ready after %d s. CSV db/db.v2.0.0"):format(case[1]))
      assert.same({ "OperatorInstallFailed", "Timeout" }, { status.failureCategory, status.diagnostics[1].reason })
    end)
  end

  it("is retried like a run", function()
    bench:deploy("app", { { package = "db", timeout = "30s" } }, { retries = 1 })
    bench:pass(45)
    olm.stuck = {}
    local status = expect(bench:await("app"), "Succeeded")
    assert.same({ 2, "OperatorInstallFailed" }, { status.attempt, status.history[1].failureCategory })
  end)

  it("can be cancelled, and a rerun goes on from what is there", function()
    bench:install("app", DB)
    local status = helpers.annotate(world, world:get("Deployment", "app"), "cancel", "1").status
    assert.same({ "Cancelled", "Abandoned" }, { status.failureCategory, status.operators[1].state })
    olm.stuck = {}
    bench:take_writes()
    expect(bench:change("app", DB), "Succeeded")
    assert.same({}, bench:take_writes())
  end)

  it("approves nothing and uses no time while suspended", function()
    olm.stuck = {}
    bench:deploy("app", DB)
    world:patch(world:get("Deployment", "app"), { spec = { suspend = true } })
    bench:pass(1000)
    assert.equal("", bench:names("ClusterServiceVersion"))
    world:patch(world:get("Deployment", "app"), { spec = { suspend = false } })
    expect(bench:await("app"), "Succeeded")
  end)

  it("holds a slot under maxRunning, and one in the queue installs nothing", function()
    start({ settings = { maxRunning = "1" } })
    olm.stuck["db.v2.0.0"] = STUCK
    bench:deploy("first", DB)
    expect(bench:install("second", { { package = "queue" } }), "Pending", "Queued")
    assert.equal("db", bench:names("Subscription"))
    olm.stuck = {}
    expect(bench:await("second"), "Succeeded")
  end)

  it("starts again for an entry that is edited", function()
    bench:install("app", { { package = "queue" }, { package = "db" } })
    world:patch(world:get("Deployment", "app"), { spec = { operators = { { package = "queue" } } } })
    assert.equal(1, #expect(bench:status("app"), "Succeeded", "healthy: queue.v2.0.0.").operators)
  end)

  it("outlasts a package server that is down", function()
    olm.stuck = {}
    local clear = world:fail({ kind = "PackageManifest" })
    expect(bench:install("app", DB), "Pending", "Operator db: Will retry: answered HTTP 503")
    clear()
    expect(bench:await("app"), "Succeeded")
  end)

  for _, write in ipairs({ "create Namespace", "create OperatorGroup", "create Subscription", "patch InstallPlan" }) do
    it("goes on when the reply to " .. write .. " is lost", function()
      olm.stuck = {}
      local verb, kind = write:match("(%a+) (%a+)")
      world:fail({ verb = verb, kind = kind, lost = true, times = 1, skip = kind == "OperatorGroup" and 1 or 0 })
      expect(bench:install("app", DB), "Succeeded")
      assert.same({ "create OperatorGroup", "create Subscription", "patch InstallPlan" }, bench:take_writes())
    end)
  end
end)
