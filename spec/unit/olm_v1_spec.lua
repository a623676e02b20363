local Bench = require("spec.support.olm.mock")

local db, expect = Bench.db, Bench.expect
local IMAGE = "registry.example.test/catalog:v1"
local CONFIG = { tolerations = { { key = "infra", operator = "Exists" } } }

local bench, world, olm, package
local function start(served)
  bench = Bench.new(served)
  world, olm = bench.world, bench.olm
  package = olm:offer({ name = "db" })
  olm.images[IMAGE] = true
  olm.store.create(
    "ClusterCatalog",
    { metadata = { name = "community" }, spec = { source = { type = "Image", image = { ref = IMAGE } } } }
  )
  olm:step()
end
before_each(function()
  start({ "v1" })
end)

local function extension()
  return world:get("ClusterExtension", "db")
end

local function installed()
  return extension().status.install.bundle.version
end

describe("OLM v1", function()
  it("gets a namespace and a ClusterExtension with the range, the channel and the account", function()
    local status = bench:install("app", db({ version = "1.*", channel = "stable", catalog = "community" }))
    assert.equal("v1", expect(status, "Succeeded", "db.v1.2.0").operators[1].olm)
    assert.is_table(world:get("Namespace", "db"))
    local selector = { matchLabels = { ["olm.operatorframework.io/metadata.name"] = "community" } }
    assert.same({
      namespace = "db",
      serviceAccount = { name = "pipeline" },
      source = {
        sourceType = "Catalog",
        catalog = { packageName = "db", version = "1.x", channels = { "stable" }, selector = selector },
      },
    }, extension().spec)
  end)

  it("gets a ClusterCatalog first, and a new image later", function()
    olm:offer({ name = "cache", catalog = "cache" })
    local operators = { { package = "cache", catalogImage = "registry.example.test/cache:v1" } }
    expect(bench:install("app", operators), "Pending", "ClusterCatalog cache is not serving yet: Retrying: cannot pull")
    assert.equal("", bench:names("ClusterExtension"))
    olm.images[operators[1].catalogImage] = true
    expect(bench:await("app"), "Succeeded")
    operators[1].catalogImage = "registry.example.test/cache:v2"
    expect(bench:change("app", operators), "Pending", "cannot pull registry.example.test/cache:v2")
  end)

  it("lists the catalogs, and changes none of an administrator's", function()
    expect(
      bench:install("a", db({ catalog = "redhat" })),
      "Failed",
      "no ClusterCatalog redhat. The catalogs are: community."
    )
    expect(
      bench:install("b", db({ catalog = "community", catalogImage = IMAGE .. "1" })),
      "Failed",
      "which no Deployment created"
    )
  end)

  it("is kept from crossing a major version by itself, unless forced", function()
    bench:install("app", db())
    table.insert(package.channels.stable, "2.1.0")
    table.insert(package.channels.stable, "3.0.0")
    bench:pass(10)
    assert.same({ ">=2.0.0 <3.0.0", "2.1.0" }, { extension().spec.source.catalog.version, installed() })
    expect(bench:change("app", db({ force = true })), "Succeeded", "db.v3.0.0")
    assert.equal(">=2.1.0", extension().spec.source.catalog.version)
  end)

  it("upgrades by a safe step, and by another only with force", function()
    bench:install("app", db({ desiredCSV = "db.v1.0.0" }))
    expect(bench:change("app", db({ version = ">=1.2" })), "Succeeded", "db.v1.2.0")
    expect(bench:change("app", db({ version = "2.x" })), "Failed", "a new major version")
    expect(bench:change("app", db({ version = "1.0.0" })), "Failed", "it is a downgrade")
    expect(bench:change("app", db({ version = "1.0.0", force = true })), "Succeeded", "db.v1.0.0")
    assert.equal("CatalogProvided", extension().spec.source.catalog.upgradeConstraintPolicy)
  end)

  it("goes through the steps on the way to a version, and holds that", function()
    package.channels.stable = { "1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.4.0" }
    bench:install("app", db({ version = "1.0.0" }))
    expect(bench:change("app", db({ version = "1.3.0" })), "Succeeded", "db.v1.3.0")
    bench:pass(10)
    assert.equal("1.3.0", installed())
  end)

  it("takes no step that a sharer rules out", function()
    bench:install("first", db({ version = "1.0.0" }))
    bench:change("first", db({ version = "1.0.0 || 1.2.0" }))
    expect(bench:install("second", db({ version = "1.2.0" })), "Pending", "no further step that leads there")
    assert.equal("1.0.0", installed())
  end)

  it("says that no step leads to a version, and gets there with the hint's force", function()
    package.channels = { stable = { "1.0.0" }, fast = { "1.5.0" } }
    bench:install("app", db({ version = "1.0.0" }))
    bench:change("app", db({ version = "1.5.0" }))
    bench:pass(80)
    local status =
      Bench.expect_failure(bench:status("app"), "NoUpgradePath", "installed db.v1.0.0, and 1.5.0 is wanted")
    assert.matches("force: true", status.diagnostics[1].remediationHint)
    expect(bench:change("app", db({ version = "1.5.0", force = true })), "Succeeded", "db.v1.5.0")
  end)

  it("installs a rebuild by the name of its CSV", function()
    package.channels.stable = { "3.14.0+0.1712345678.p" }
    expect(bench:install("app", db({ desiredCSV = "db.v3.14.0-0.1712345678.p" })), "Succeeded", "-0.1712345678.p")
  end)

  it("waits for the operator's pods, and names what holds them up", function()
    olm.crashing["db.v2.0.0"] = true
    expect(bench:install("app", db()), "Pending", "deployment.apps db/db is not ready: 0 of 1 pods are available")
    local container = { name = "main", state = { waiting = { reason = "CrashLoopBackOff" } } }
    local metadata = { namespace = "db", name = "db-1", labels = { app = "db" } }
    local spec, status = { containers = { { name = "main", image = "db" } } }, { containerStatuses = { container } }
    world:apply({ apiVersion = "v1", kind = "Pod", metadata = metadata, spec = spec, status = status })
    world:advance(560)
    Bench.expect_failure(bench:status("app"), "PodsNotReady", "container main of pod db-1 keeps crashing")
    olm.crashing = {}
    expect(bench:change("app", db()), "Succeeded")
  end)

  it("installs nothing for an account that could not see the pods start", function()
    local message = 'cannot list resource "deployments" in API group "apps" in the namespace "db"'
    world:fail({ verb = "list", kind = "Deployment", failure = { kind = "Forbidden", message = message } })
    expect(bench:install("app", db()), "Failed", "may not list deployments.apps in namespace db")
    assert.equal("", bench:names("ClusterExtension"))
  end)

  it("does not take Installed for success during a failed upgrade", function()
    bench:install("app", db({ version = "1.0.0" }))
    olm.stuck["db.v1.1.0"] = { "False", "Blocked", "a CRD would lose a field" }
    expect(
      bench:change("app", db({ version = "1.x" })),
      "Failed",
      "ClusterExtension db is Blocked: a CRD would lose a field."
    )
    expect(bench:change("app", db({ version = "1.0.0" })), "Succeeded", "db.v1.0.0")
  end)

  it("tells what OLM is retrying, until the time-out", function()
    expect(
      bench:install("app", db({ version = "9.x", timeout = "2m" })),
      "Pending",
      'no bundles found for package "db"'
    )
    bench:pass(80)
    assert.equal(
      "ExtensionRetrying",
      expect(bench:status("app"), "Failed", "Not ready after 120 s").diagnostics[1].reason
    )
  end)

  it("names the installer's account where OLM needs one", function()
    olm.needs_account = true
    expect(
      bench:install("app", db({ installerServiceAccount = "installer" })),
      "Pending",
      'service account "installer" not found'
    )
    world:apply({ apiVersion = "v1", kind = "ServiceAccount", metadata = { namespace = "db", name = "installer" } })
    expect(bench:await("app"), "Succeeded")
  end)

  it("fails where config is dropped, and sends it again once the cluster keeps it", function()
    expect(
      bench:install("app", db({ config = CONFIG })),
      "Failed",
      "The cluster dropped config.tolerations from the ClusterExtension"
    )
    bench.is_experimental = true
    assert.is_nil(expect(bench:change("app", db({ config = CONFIG })), "Succeeded").operators[1].warnings)
    assert.same({ configType = "Inline", inline = { deploymentConfig = CONFIG } }, extension().spec.config)
    expect(bench:change("app", db()), "Succeeded")
    assert.is_nil(extension().spec.config)
  end)

  it("refuses mode self where the operator would watch everything", function()
    expect(bench:install("app", db({ mode = "self" })), "Failed", "would watch all namespaces")
    assert.equal("", bench:names("ClusterExtension"))
    bench.is_experimental = true
    expect(bench:change("app", db({ mode = "self" })), "Succeeded")
    assert.equal("default", extension().spec.config.inline.watchNamespace)
    expect(bench:install("other", db()), "Failed", "has it for only default")
  end)

  it("keeps a shared extension within what all want, and reruns change nothing", function()
    package.channels.stable = { "1.0.0", "1.1.0" }
    bench:install("first", db({ version = "1.x" }))
    expect(bench:install("second", db({ version = "<1.2" })), "Succeeded", "db.v1.1.0")
    table.insert(package.channels.stable, "1.2.0")
    bench:take_writes()
    expect(
      bench:install("third", db({ version = "1.2.0" })),
      "Failed",
      "Deployment default/second shares it and wants <1.2"
    )
    bench:change("first", db({ version = "1.x" }))
    bench:change("second", db({ version = "<1.2" }))
    assert.same({ "1.1.0", {} }, { installed(), bench:take_writes() })
  end)

  it("keeps a release such as 2.5.0-0 within the range of a sharer that names no suffix", function()
    package.channels.stable = { "2.5.0-0" }
    bench:install("first", db())
    expect(bench:install("second", db({ version = "2.5.x" })), "Succeeded")
    assert.equal(">=2.5.0-0 <2.6.0-0", extension().spec.source.catalog.version)
  end)

  it("does not take back a range while a sharer upgrades", function()
    package.channels.stable = { "1.0.0" }
    bench:install("first", db({ version = "1.x" }))
    bench:deploy("second", db({ version = "1.1.0" }))
    bench:take_writes()
    bench:change("first", db({ version = "1.x" }))
    assert.same({}, bench:take_writes())
  end)

  it("waits for an extension that is being deleted, and installs anew", function()
    bench:install("first", db())
    world:delete(world:patch(extension(), { metadata = { finalizers = { "olm.operatorframework.io/cleanup" } } }))
    expect(bench:install("second", db()), "Pending", "ClusterExtension db is being deleted")
    world:patch(extension(), { metadata = { finalizers = world.rt.json.array() } })
    expect(bench:await("second"), "Succeeded")
  end)

  it("leaves an administrator's range alone while it has a wanted version", function()
    local source = { sourceType = "Catalog", catalog = { packageName = "db" } }
    olm.store.create(
      "ClusterExtension",
      { metadata = { name = "by-hand" }, spec = { namespace = "ops", source = source } }
    )
    expect(bench:install("app", db()), "Succeeded", "db.v2.0.0")
    assert.same({}, bench:take_writes())
  end)

  it("changes an administrator's range for another version only with force", function()
    local source = { sourceType = "Catalog", catalog = { packageName = "db", version = "1.1.0" } }
    olm.store.create(
      "ClusterExtension",
      { metadata = { name = "by-hand" }, spec = { namespace = "ops", source = source } }
    )
    expect(bench:install("app", db({ version = "1.2.0" })), "Failed", "no Deployment created ClusterExtension by-hand")
    assert.equal("1.1.0", world:get("ClusterExtension", "by-hand").spec.source.catalog.version)
    expect(bench:change("app", db({ version = "1.2.0", force = true })), "Succeeded", "db.v1.2.0")
  end)
end)

describe("a cluster with both OLMs", function()
  before_each(function()
    start({ "v0", "v1" })
  end)

  for first, second in pairs({ v0 = "v1", v1 = "v0" }) do
    it(("does not install with %s what %s has"):format(second, first), function()
      bench:install("first", db({ olm = first }))
      assert.equal(first, expect(bench:install("second", db({ olm = second })), "Succeeded").operators[1].olm)
      assert.equal(1, #world:list("Subscription") + #world:list("ClusterExtension"))
    end)
  end

  it("does not let v0 install a dependency that v1 has", function()
    olm:offer({ name = "app", needs = "db" })
    bench:install("first", db({ olm = "v1" }))
    local status = bench:install("second", { { package = "app" } })
    Bench.expect_failure(status, "DependencyConflict", "ClusterExtension db has that package")
    assert.equal("", bench:names("ClusterServiceVersion"))
  end)

  it("takes v0, unless there is a catalogImage", function()
    olm:offer({ name = "cache", catalog = "cache" })
    local status = bench:install("app", { { package = "db" }, { package = "cache", catalogImage = IMAGE } })
    assert.same({ "v0", "v1" }, { expect(status, "Succeeded").operators[1].olm, status.operators[2].olm })
  end)
end)
