local Bench = require("spec.support.olm.mock")
local catalog = require("spec.support.olm.v0.catalog")

local db, expect = Bench.db, Bench.expect
local CONFIG = { env = { { name = "LEVEL", value = "debug" } }, nodeSelector = { pool = "infra" } }

local bench, world, olm, package
before_each(function()
  bench = Bench.new({ "v0" })
  world, olm = bench.world, bench.olm
  package = olm:offer({ name = "db" })
  olm:offer({ name = "queue" })
end)

local function subscription()
  return world:get("Subscription", "db", "db")
end

local function csvs(namespace)
  return bench:names("ClusterServiceVersion", namespace)
end

local function warnings(status)
  return table.concat(status.operators[1].warnings or {}, " ")
end

describe("subscribing", function()
  it("takes the highest version in a range, and leaves the next plan unapproved", function()
    expect(bench:install("app", db({ version = "^1.0", config = CONFIG })), "Succeeded", "db.v1.2.0")
    bench:pass(60)
    assert.equal("db.v1.2.0", csvs())
    assert.same({
      name = "db",
      source = "community",
      sourceNamespace = "olm",
      channel = "stable",
      startingCSV = "db.v1.2.0",
      installPlanApproval = "Manual",
      config = CONFIG,
    }, subscription().spec)
  end)

  for name, pin in pairs({
    ["its Deployment gives up force"] = function()
      return bench:change("free", db())
    end,
    ["another asks for a version"] = function()
      return bench:install("pinned", db({ version = "2.x" }))
    end,
  }) do
    it("stops following the channel once " .. name, function()
      bench:install("free", db({ force = true }))
      assert.equal("", warnings(expect(pin(), "Succeeded")))
      table.insert(package.channels.stable, "3.0.0")
      bench:pass(60)
      assert.equal("db.v2.0.0", csvs())
    end)
  end

  it("follows the channel only with force and no version", function()
    bench:install("held", db())
    bench:install("free", { { package = "queue", force = true } })
    table.insert(package.channels.stable, "3.0.0")
    table.insert(olm.packages[2].channels.stable, "3.0.0")
    bench:pass(60)
    assert.equal("db.v2.0.0 queue.v3.0.0", csvs())
  end)

  it("puts mode self into the Deployment's namespace", function()
    expect(bench:install("app", db({ mode = "self" })), "Succeeded")
    assert.same({ "default" }, world:get("OperatorGroup", "default", "default").spec.targetNamespaces)
  end)

  it("takes an older desiredCSV on trust where the catalog lists no entries", function()
    package.no_entries = true
    expect(bench:install("app", db({ desiredCSV = "db.v1.1.0" })), "Succeeded", "db.v1.1.0")
  end)

  it("subscribes anew if the entry changes before anything is installed", function()
    bench:deploy("app", db({ version = "1.0.0" }))
    expect(bench:install("app", db({ version = "1.1.0" })), "Succeeded", "db.v1.1.0")
  end)

  it("warns of a deprecated package, once", function()
    package.deprecated = "use db2"
    assert.equal("PackageDeprecated: use db2.", warnings(bench:install("app", db())))
    local count = 0
    for _, event in ipairs(world:events(world:get("Deployment", "app"))) do
      count = count + (event.reason == "OperatorWarning" and event.type == "Warning" and 1 or 0)
    end
    assert.equal(1, count)
  end)

  it("waits for a catalog that is still loading", function()
    catalog.add(olm, "fresh", "olm", "CONNECTING")
    expect(bench:install("app", db({ catalog = "fresh" })), "Pending", "catalog fresh (in olm) is CONNECTING")
    table.insert(
      olm.packages,
      { name = "db", csv = "db", catalog = "fresh", namespace = "olm", channels = { stable = { "5.0.0" } } }
    )
    expect(bench:await("app"), "Succeeded", "db.v5.0.0")
  end)

  for words, fields in pairs({
    ["The package is in community (in olm). Its packages are: cache."] = { catalog = "other" },
    ["No catalog (in elsewhere) that namespace db can use has it."] = { catalogNamespace = "elsewhere" },
  }) do
    it("fails with NoSuchPackage once the package server has had its time: " .. words, function()
      olm:offer({ name = "cache", catalog = "other" })
      expect(bench:deploy("app", db(fields)), "Pending", words)
      world:advance(130)
      Bench.expect_failure(bench:status("app"), "NoSuchPackage", words)
      assert.same({}, bench:take_writes())
    end)
  end

  it("waits for a package that the package server has yet to show, and installs no other meanwhile", function()
    package.is_loading = true
    local status = bench:install("app", { { package = "queue" }, { package = "db", catalog = "community" } })
    expect(status, "Pending", "Operator db: Catalog community does not have it")
    assert.same({}, bench:take_writes())
    package.is_loading = false
    expect(bench:await("app"), "Succeeded", "queue.v2.0.0, db.v2.0.0")
  end)

  it("waits for a group's selector, and makes a group that a Subscription lacks", function()
    local group = olm:add_group("db", "picked", { selector = { matchLabels = { team = "a" } } })
    expect(bench:install("app", db({ mode = "self", namespace = "db" })), "Pending", "has selected no namespace yet")
    world:patch(group, { status = { namespaces = { "other", "db" } } })
    world:advance(10)
    world:delete(group)
    world:advance(10)
    assert.equal("db", bench:names("OperatorGroup"))
    expect(bench:await("app"), "Succeeded")
  end)

  local function offer(fields)
    return function()
      olm:offer(fields)
    end
  end
  for _, case in ipairs({
    {
      "NoSuchCatalog",
      { catalog = "redhat" },
      "There is no catalog redhat. The catalogs are: community (in olm). The package is in community",
    },
    { "AmbiguousCatalog", {}, "community (in olm), other (in olm)", offer({ name = "db", catalog = "other" }) },
    { "NoSuchChannel", { channel = "beta" }, "Its channels are: stable." },
    { "NoSuchVersion", { desiredCSV = "db.v9.0.0" }, "It has: db.v2.0.0, db.v1.2.0, db.v1.1.0, db.v1.0.0." },
    {
      "NoSuchVersion",
      { version = "3.x" },
      "It has: 2.0.0, 1.2.0, 1.1.0, 1.0.0. These channels have it: fast.",
      function()
        package.channels.fast = { "3.0.0" }
      end,
    },
    {
      "UnsupportedMode",
      {},
      "does not support the install mode AllNamespaces. It supports: OwnNamespace.",
      function()
        package.modes = { "OwnNamespace" }
      end,
    },
    {
      "TooManyOperatorGroups",
      {},
      "several OperatorGroups: a, b.",
      function()
        olm:add_group("db", "a")
        olm:add_group("db", "b")
      end,
    },
    {
      "WrongMode",
      { mode = "self", namespace = "db" },
      "OperatorGroup db/a targets all namespaces, which does not fit mode self.",
      function()
        olm:add_group("db", "a")
      end,
    },
  }) do
    it(("refuses with %s before it writes: %s"):format(case[1], case[3]), function()
      local _ = case[4] and case[4]()
      local status = expect(bench:deploy("app", db(case[2])), "Failed", case[3])
      assert.same({ case[1], {} }, { status.diagnostics[1].reason, bench:take_writes() })
    end)
  end
end)

describe("an installation that goes wrong", function()
  it("tells of a neighbour's failed resolution, and goes on if that clears", function()
    local broken = olm:subscribe("missing", "db", {})
    expect(
      bench:install("app", db()),
      "Pending",
      "cannot resolve the Subscriptions of namespace db: ConstraintsNotSatisfiable",
      "package missing"
    )
    world:delete(broken)
    expect(bench:await("app"), "Succeeded")
  end)

  it("fails well before the time-out if it does not", function()
    olm:subscribe("missing", "db", {})
    bench:deploy("app", db())
    bench:pass(160)
    assert.equal("ResolutionFailed", expect(bench:status("app"), "Failed").diagnostics[1].reason)
  end)

  it("fails with its plan", function()
    olm.failing_plans["db.v2.0.0"] = "the CRD is not valid"
    expect(
      bench:install("app", db()),
      "Failed",
      "InstallPlan db/install-1 failed: InstallComponentFailed: the CRD is not valid."
    )
  end)

  it("waits for a Failed CSV to recover", function()
    olm.stuck["db.v2.0.0"] = { phase = "Failed", reason = "ComponentUnhealthy" }
    expect(bench:install("app", db()), "Pending", "is Failed: ComponentUnhealthy")
    olm.stuck = {}
    expect(bench:await("app"), "Succeeded")
  end)

  it("is not failed by another bundle that cannot be unpacked while its CSV starts", function()
    olm.stuck["db.v2.0.0"] = { phase = "Installing" }
    bench:install("app", db())
    world:patch(subscription(), { status = { conditions = { { type = "BundleUnpackFailed", status = "True" } } } })
    world:advance(200)
    expect(bench:status("app"), "Pending", "CSV db/db.v2.0.0 is Installing")
  end)

  it("tells of a bundle that cannot be unpacked, and of a CSV that is gone", function()
    bench:deploy("app", db())
    world:patch(
      subscription(),
      { status = { conditions = { { type = "BundleUnpackFailed", status = "True", reason = "DeadlineExceeded" } } } }
    )
    world:advance(5)
    expect(bench:status("app"), "Pending", "OLM cannot unpack the bundle: DeadlineExceeded.")
    world:patch(subscription(), { status = { installedCSV = "db.v2.0.0" } })
    world:advance(5)
    expect(bench:status("app"), "Pending", "names CSV db.v2.0.0, which is gone")
  end)
end)

describe("an operator that is installed already", function()
  it("is taken as it is, wherever it is", function()
    bench:by_hand("db", "operators", "1.1.0")
    local status = expect(bench:install("app", db({ channel = "stable" })), "Succeeded", "db.v1.1.0")
    assert.same({ "operators", {} }, { status.operators[1].namespace, bench:take_writes() })
  end)

  it("is found by its CSV's label once the Subscription is gone, and cannot be upgraded then", function()
    bench:by_hand("db", "operators", "1.1.0")
    world:delete(world:list("Subscription")[1])
    expect(bench:install("app", db()), "Succeeded", "db.v1.1.0")
    expect(bench:change("app", db({ version = "1.2.0" })), "Failed", "sees no Subscription to upgrade")
  end)

  it("must watch the namespace that needs it", function()
    bench:by_hand("db", "team", "1.1.0", { "team" })
    expect(
      bench:install("all", db()),
      "Failed",
      "installed in namespace team for only team, which does not fit mode all"
    )
    expect(bench:install("own", db({ mode = "self" })), "Succeeded", "db.v2.0.0")
  end)

  it("is found by its copy, by an account that sees only its own namespace", function()
    olm.copy_to = { "default" }
    bench:by_hand("db", "operators", "1.1.0")
    bench.is_confined = true
    assert.matches(
      "Only its copy",
      warnings(expect(bench:install("app", db({ mode = "self" })), "Succeeded", "db.v1.1.0"))
    )
    expect(bench:install("other", { { package = "queue", mode = "self" } }), "Succeeded", "queue.v2.0.0")
  end)

  it("keeps an administrator's config unless forced", function()
    bench:by_hand("db", "db", "2.0.0")
    expect(bench:install("app", db({ config = CONFIG })), "Failed", "config is not applied")
    assert.is_nil(world:list("Subscription")[1].spec.config)
    bench:change("app", db({ config = CONFIG, force = true }))
    assert.same(CONFIG, world:list("Subscription")[1].spec.config)
  end)

  it("gets a changed config in place of the old one, and loses one that is taken out", function()
    bench:install("app", db({ config = CONFIG }))
    expect(bench:change("app", db({ config = { nodeSelector = { zone = "a" } } })), "Succeeded")
    assert.same({ nodeSelector = { zone = "a" } }, subscription().spec.config)
    expect(bench:change("app", db()), "Succeeded")
    assert.is_nil(subscription().spec.config)
  end)

  it("is not ready while its CSV is being deleted, or has yet to take up a new config", function()
    bench:install("app", db())
    expect(bench:deploy("configured", db({ config = CONFIG })), "Pending", "Changing the Subscription's config")
    expect(bench:await("configured"), "Succeeded")
    world:delete(world:patch(world:list("ClusterServiceVersion")[1], { metadata = { finalizers = { "a/cleanup" } } }))
    expect(bench:deploy("late", db()), "Pending", "CSV db/db.v2.0.0 is being deleted")
  end)

  it("is not changed by an account that may only read, which shares it all the same", function()
    bench:by_hand("db", "db", "1.1.0")
    local message = 'cannot patch resource "subscriptions" in API group "operators.coreos.com" in the namespace "db"'
    world:fail({ verb = "patch", kind = "Subscription", failure = { kind = "Forbidden", message = message } })
    assert.matches("other Deployments may change it", warnings(bench:install("app", db({ version = "1.1.0" }))))
    local status = bench:change("app", db({ version = "1.2.0", force = true }))
    expect(status, "Failed", "may not patch subscriptions.operators.coreos.com")
  end)

  it("keeps the version at which an administrator holds it, unless forced", function()
    bench:by_hand("db", "db", "1.1.0")
    local status = bench:install("app", db({ version = "1.2.0" }))
    expect(status, "Failed", "db.v1.1.0 is installed and stays", "no Deployment created Subscription")
    assert.same({ {}, "db.v1.1.0" }, { bench:take_writes(), csvs("db") })
    expect(bench:change("app", db({ version = "1.2.0", force = true })), "Succeeded", "db.v1.2.0")
  end)

  it("stays Automatic if an administrator made it so, and tells of the plan that is theirs to approve", function()
    bench:by_hand("db", "db", "1.1.0")
    local automatic = world:patch(world:list("Subscription")[1], { spec = { installPlanApproval = "Automatic" } })
    expect(
      bench:deploy("app", db({ version = "1.2.0" })),
      "Pending",
      "installs db.v1.2.0 and waits for its owner's approval"
    )
    assert.same({ {}, automatic.spec }, { bench:take_writes(), world:list("Subscription")[1].spec })
  end)

  it("keeps a config that was set by hand on a Deployment's Subscription, unless forced", function()
    bench:install("app", db())
    local tuned = { resources = { limits = { memory = "16Gi" } } }
    world:patch(subscription(), { spec = { config = tuned } })
    expect(bench:change("app", db({ config = CONFIG })), "Failed", "one that no Deployment gave it")
    assert.same(tuned, subscription().spec.config)
    bench:change("app", db({ config = CONFIG, force = true }))
    assert.same(CONFIG, subscription().spec.config)
  end)

  it("warns where a pin or a channel does not hold", function()
    olm:subscribe("db", "operators", { channel = "stable" })
    bench:pass(1)
    local said = warnings(bench:install("app", db({ version = "2.x", channel = "fast" })))
    assert.matches("stays with channel stable, not fast.*OLM may take it past 2.x", said)
  end)
end)

describe("an upgrade", function()
  before_each(function()
    bench:install("app", db({ version = "1.0.0" }))
  end)

  it("goes along the chain to the wanted version, and no further", function()
    bench:take_writes()
    expect(bench:change("app", db({ desiredCSV = "db.v1.2.0" })), "Succeeded", "db.v1.2.0")
    bench:pass(60)
    local writes = { "patch InstallPlan", "patch Subscription", "patch InstallPlan" }
    assert.same({ "db.v1.2.0", writes }, { csvs(), bench:take_writes() })
  end)

  it("waits for each step to be healthy", function()
    olm.stuck["db.v1.1.0"] = { phase = "Installing" }
    expect(
      bench:change("app", db({ version = "1.2.0" })),
      "Pending",
      "It is on the way to db.v1.2.0. CSV db/db.v1.1.0 is Installing"
    )
  end)

  it("crosses a major version only with force, and never goes down", function()
    expect(
      bench:change("app", db({ version = "2.x" })),
      "Failed",
      "db.v1.0.0 is installed and stays",
      "a new major version"
    )
    expect(bench:change("app", db({ version = "2.x", force = true })), "Succeeded", "db.v2.0.0")
    expect(bench:change("app", db({ version = "1.x", force = true })), "Failed", "OLM v0 cannot downgrade")
  end)

  it("takes the safe part of a wide range", function()
    expect(bench:change("app", db({ version = ">=1.2" })), "Succeeded", "db.v1.2.0")
  end)

  it("changes the channel", function()
    package.channels.fast = { "1.0.0", "1.5.0" }
    expect(bench:change("app", db({ version = "1.5", channel = "fast" })), "Succeeded", "db.v1.5.0")
  end)

  it("asks for the right to delete the old channel's plan, and goes on once that is gone", function()
    package.channels.fast = { "1.0.0", "1.5.0" }
    local message = 'cannot delete resource "installplans" in API group "operators.coreos.com" in the namespace "db"'
    world:fail({ verb = "delete", kind = "InstallPlan", failure = { kind = "Forbidden", message = message } })
    expect(bench:change("app", db({ version = "1.5", channel = "fast" })), "Failed", "may not delete installplans")
    world:delete(world:get("InstallPlan", "install-2", "db"))
    expect(bench:change("app", db({ version = "1.5", channel = "fast" })), "Succeeded", "db.v1.5.0")
  end)

  it("takes a release on the way to a rebuild of it, if that is accepted too", function()
    package.channels.stable = { "1.0.0", "1.1.0", "1.1.0+0.1700000000.p" }
    expect(bench:change("app", db({ version = "1.1" })), "Succeeded", "db.v1.1.0.")
  end)

  it("approves no plan that skips the wanted version, and has OLM plan anew only once", function()
    package.skips = true
    world:delete(world:get("InstallPlan", "install-2", "db"))
    olm:step()
    world:advance(2)
    bench:take_writes()
    expect(
      bench:change("app", db({ version = "1.1.0" })),
      "Pending",
      "is not approved: it installs db.v2.0.0, and db.v1.1.0 is wanted"
    )
    local _, deletions = table.concat(bench:take_writes(), " "):gsub("delete InstallPlan", "")
    assert.same({ "db.v1.0.0", 1 }, { csvs(), deletions })
  end)
end)

describe("two Deployments that want one operator", function()
  it("share one Subscription, even if they name other namespaces", function()
    bench:deploy("first", db({ version = "1.x" }))
    bench:deploy("second", db({ version = ">=1.1", namespace = "other" }))
    expect(bench:await("second"), "Succeeded", "db.v1.2.0")
    expect(bench:await("first"), "Succeeded", "db.v1.2.0")
    assert.equal(1, #world:list("Subscription"))
  end)

  it("do not both subscribe if the other comes between the look and the write", function()
    local list = world.cluster.list
    world.cluster.list = function(cluster, query)
      if query.kind == "OperatorGroup" and query.namespace == "db" then
        cluster.list = list
        olm:subscribe("db", "other", {})
      end
      return list(cluster, query)
    end
    assert.equal("other", expect(bench:install("app", db()), "Succeeded").operators[1].namespace)
    assert.equal(1, #world:list("Subscription"))
  end)

  for name, wait in pairs({ ["is installing"] = Bench.status, ["has installed"] = Bench.await }) do
    it(("the second says so if the first %s another version, and force does not help"):format(name), function()
      bench:deploy("first", db({ version = "1.0.0" }))
      wait(bench, "first")
      bench:take_writes()
      local status = bench:deploy("second", db({ version = "1.1.0", force = true }))
      expect(status, "Failed", "Deployment default/first shares it and wants 1.0.0, while this one wants 1.1.0.")
      assert.same({}, bench:take_writes())
      expect(bench:await("first"), "Succeeded", "db.v1.0.0")
    end)
  end

  it("do not learn what one in another namespace wants", function()
    bench:install("first", db({ version = "1.0.0 || 7.7.7" }))
    world:allow("team", "pipeline")
    olm.store.namespace("team")
    local first = world:get("Deployment", "first")
    local metadata, spec = { namespace = "team", name = "second" }, { operators = db({ version = "1.1.0" }) }
    world:apply({ apiVersion = first.apiVersion, kind = first.kind, metadata = metadata, spec = spec })
    world:settle()
    local status = world:get("Deployment", "second", "team").status
    expect(status, "Failed", "Deployment default/first shares it and wants something else, while this one wants 1.1.0.")
    assert.is_nil(world.rt.json.encode(status):find("7.7.7", 1, true))
  end)

  it("upgrade within what both accept, and freely once the other has gone", function()
    bench:install("first", db({ version = "1.0.0" }))
    bench:change("first", db({ version = "<1.2" }))
    expect(bench:install("second", db({ version = ">1.0.0" })), "Succeeded", "db.v1.1.0")
    world:delete(world:get("Deployment", "first"))
    expect(bench:change("second", db({ version = "1.2.0" })), "Succeeded", "db.v1.2.0")
  end)

  it("do not end an upgrade at a version that one of them rules out", function()
    bench:install("first", db({ version = "1.0.0" }))
    bench:change("first", db({ version = "1.x, !=1.1.0" }))
    expect(bench:install("second", db({ version = ">=1.1" })), "Pending", "is not approved: it installs db.v1.1.0")
    assert.equal("db.v1.0.0", csvs())
  end)

  it("conflict over config, and one without any leaves it alone", function()
    bench:install("first", db({ config = CONFIG }))
    expect(bench:install("second", db({ config = { nodeSelector = { pool = "b" } } })), "Failed", "wants one config")
    expect(bench:install("third", db({ version = "2.x" })), "Succeeded")
    expect(bench:install("fourth", db({ config = CONFIG })), "Succeeded")
    assert.same(CONFIG, subscription().spec.config)
  end)

  it("do not undo each other's channel on the way up", function()
    package.channels.fast = { "1.0.0", "1.2.0" }
    bench:install("old", db({ version = "1.0.0" }))
    world:delete(world:get("Deployment", "old"))
    bench:deploy("first", db({ version = "1.2.0", channel = "fast" }))
    expect(bench:deploy("second", db({ version = "1.2.0", channel = "stable" })), "Failed", "wants channel fast")
    expect(bench:await("first"), "Succeeded")
  end)
end)

describe("a plan for several packages", function()
  local function both(version)
    return {
      { package = "db", namespace = "ops", version = version },
      { package = "queue", namespace = "ops", version = version },
    }
  end

  it("installs and upgrades the pinned operators of one namespace together", function()
    bench:deploy("app", both("1.0.0"))
    expect(bench:await("app"), "Succeeded", "db.v1.0.0, queue.v1.0.0")
    expect(bench:change("app", both("1.2.0")), "Succeeded", "db.v1.2.0, queue.v1.2.0")
    assert.equal("ops", bench:names("OperatorGroup"))
  end)

  it("is waited for while another operator of the Deployment has yet to subscribe", function()
    local clear = world:fail({ verb = "create", kind = "Subscription", skip = 1 })
    expect(bench:install("app", both("1.0.0")), "Pending")
    assert.same({ "db", "" }, { bench:names("Subscription"), csvs() })
    clear()
    expect(bench:await("app"), "Succeeded", "db.v1.0.0, queue.v1.0.0")
  end)

  it("is waited for if another Deployment has subscribed since OLM planned", function()
    bench:deploy("a", { both("1.0.0")[1] })
    olm:step()
    bench:deploy("b", { both("1.0.0")[2] })
    world:advance(5)
    expect(bench:status("a"), "Pending", "Waiting for a plan that covers queue too.")
    expect(bench:await("b"), "Succeeded", "queue.v1.0.0")
  end)

  it("is approved though only a newcomer's Subscription refers to it", function()
    bench:install("app", { both("1.0.0")[1] })
    expect(bench:change("app", both("1.1.0")), "Succeeded", "db.v1.1.0, queue.v1.1.0")
  end)

  it("is approved though the newcomer's Deployment has gone", function()
    bench:deploy("a", { both("1.0.0")[1] })
    olm:step()
    bench:deploy("b", { both("1.0.0")[2] })
    world:delete(world:get("Deployment", "b"))
    expect(bench:await("a"), "Succeeded", "db.v1.0.0")
  end)

  it("is made anew if it has the upgrade of a Subscription that has gone", function()
    bench:by_hand("queue", "ops", "1.0.0")
    expect(bench:install("app", { both("1.0.0")[1] }), "Pending", "would also install queue.v1.1.0")
    world:delete(world:get("Subscription", "by-hand-queue", "ops"))
    expect(bench:await("app"), "Succeeded")
    assert.equal("db.v1.0.0 queue.v1.0.0", csvs())
  end)

  it("is not approved on the word of an entry that has been edited since", function()
    bench:install("app", both("1.0.0"))
    expect(bench:change("app", { both("1.1.0")[1], both("1.0.0")[2] }), "Pending", "would also install queue.v1.1.0")
    expect(bench:change("app", { both("1.0.0")[1], both("1.1.0")[2] }), "Pending", "would also install db.v1.1.0")
    assert.equal("db.v1.0.0 queue.v1.0.0", csvs())
  end)

  it("is not approved with a first version that an edit has withdrawn", function()
    bench:deploy("app", both("1.0.0"))
    olm:step()
    expect(bench:install("app", { both("1.1.0")[1], both("1.0.0")[2] }), "Succeeded", "db.v1.1.0, queue.v1.0.0")
  end)

  it("is not approved on the word of a Deployment that is suspended", function()
    bench:deploy("a", { both("1.0.0")[1] })
    bench:install("b", { both("1.0.0")[2] })
    bench:await("a")
    bench:change("a", { both("1.1.0")[1] })
    world:patch(world:get("Deployment", "a"), { spec = { suspend = true } })
    expect(bench:change("b", { both("1.1.0")[2] }), "Pending", "would also install db.v1.1.0")
  end)

  it("is approved once two Deployments want their parts of it", function()
    bench:deploy("a", { both("1.0.0")[1] })
    bench:install("b", { both("1.0.0")[2] })
    bench:await("a")
    expect(bench:change("a", { both("1.1.0")[1] }), "Pending", "would also install queue.v1.1.0")
    expect(bench:change("b", { both("1.1.0")[2] }), "Succeeded")
    expect(bench:await("a"), "Succeeded", "db.v1.1.0")
  end)

  it("is not approved on the word of a Deployment that was cancelled", function()
    bench:deploy("a", { both("1.0.0")[1] })
    bench:install("b", { both("1.0.0")[2] })
    bench:await("a")
    bench:change("a", { both("1.1.0")[1] })
    world:patch(world:get("Deployment", "a"), { metadata = { annotations = { ["techzone.ibm.com/cancel"] = "1" } } })
    expect(bench:change("b", { both("1.1.0")[2] }), "Pending", "would also install db.v1.1.0")
  end)

  it("waits for a person if it has someone else's upgrade, even while their status lags", function()
    bench:by_hand("queue", "ops", "1.0.0")
    expect(
      bench:install("app", { both("1.0.0")[1] }),
      "Pending",
      "it would also install queue.v1.1.0 for Subscription by-hand-queue"
    )
    world:patch(world:get("Subscription", "by-hand-queue", "ops"), { status = { currentCSV = "queue.v1.0.0" } })
    world:advance(30)
    local plans = world:list("InstallPlan")
    assert.is_false(plans[#plans].spec.approved)
    world:patch(plans[#plans], { spec = { approved = true } })
    expect(bench:await("app"), "Succeeded")
  end)

  it("may have an Automatic neighbour's upgrade, and warns that later ones need approval", function()
    olm:subscribe("queue", "ops", { startingCSV = "queue.v1.0.0" })
    assert.matches(
      "need approval too: by%-hand%-queue",
      warnings(expect(bench:install("app", { both("1.0.0")[1] }), "Succeeded"))
    )
  end)
end)
