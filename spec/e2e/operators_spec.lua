-- spec.operators on OLM's real CRDs, with a stand-in for its controllers. The operator has the rights that it ships
-- with, and the Deployments those of examples/operators/rbac.yaml. All cases start together, and each `it` then looks
-- at its own.
local Olm = require("spec.support.olm.cluster")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local csvs = require("spec.support.olm.v0.csvs")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local merge = require("scripts.lib.tables").merge
local needs = require("spec.support.needs")

local IMAGE = "registry.example.test/catalog:v1"
local CONFIG = {
  env = { { name = "LEVEL", value = "debug" } },
  resources = { requests = { cpu = "100m" } },
  tolerations = { { key = "infra", operator = "Exists" } },
  nodeSelector = { pool = "infra" },
  affinity = { podAntiAffinity = { requiredDuringSchedulingIgnoredDuringExecution = { { topologyKey = "zone" } } } },
  volumes = { { name = "roots", configMap = { name = "roots" } } },
  volumeMounts = { { name = "roots", mountPath = "/roots" } },
  annotations = { team = "data" },
}

needs.describe({ "cluster", "shared" }, "spec.operators", function()
  local site, olm
  local preparations, deployments = {}, {}

  local function deploy(name, operators, spec)
    local defaults = { repoName = false, release = false, serviceAccountName = "operator-installer" }
    site:deploy(name, merge(defaults, { operators = operators }, spec))
  end

  ---Lets OLM work until the phase and the words are in status, and raises at another ending.
  local function await(name, phase, words)
    local function is_reached(status)
      return status.phase == phase and (status.message or ""):find(words or "", 1, true)
    end
    local status = eventually(("%s to be %s"):format(name, phase), function()
      local deployment = site:get(name)
      local status = deployment.status
      local has_ended = status.completedAt and status.observedGeneration == deployment.metadata.generation
      if is_reached(status) or has_ended then
        return status
      end
      olm:step()
      return nil, status.message
    end, 60) -- the first wait takes all the cases forward
    assert(is_reached(status), ("%s is %s: %s"):format(name, status.phase, status.message))
    return status
  end

  ---@param prepare function sets the scene, before any Deployment exists
  ---@param wanted table<string, table> the operators of each Deployment, with more of its spec in `spec`
  local function case(title, prepare, wanted, check)
    table.insert(preparations, prepare)
    for name, operators in pairs(wanted) do
      deployments[name] = operators
    end
    it(title, check)
  end

  local function offering(...)
    local packages = { ... }
    return function()
      for _, package in ipairs(packages) do
        olm:offer(type(package) == "string" and { name = package } or package)
      end
    end
  end

  local function subscription(package)
    return api.get("Subscription", package, package)
  end

  local function subscriptions_to(package)
    local found = {}
    for _, each in ipairs(api.list("Subscription")) do
      found[#found + 1] = each.spec.name == package and each or nil
    end
    return found
  end

  lazy_setup(function()
    site = Site.start({ shipped_rights = true, settings = { banners = "off" } })
    olm = Olm.start()
    kubectl.apply(
      (files.read("examples/operators/rbac.yaml"):gsub("namespace: default", "namespace: " .. site.namespace))
    )
    for _, prepare in ipairs(preparations) do
      prepare()
    end
    olm:publish()
    for _ = 1, 2 do -- what an administrator has subscribed to gets installed
      olm:step()
    end
    for name, wanted in pairs(deployments) do
      deploy(name, { table.unpack(wanted) }, wanted.spec)
    end
  end)

  lazy_teardown(function()
    local stopped, problem = pcall(site.stop, site)
    olm:stop()
    assert(stopped, problem)
  end)

  describe("does not repeat the playbook's fault:", function()
    case("a substring of a CSV's name taken for the package", function()
      offering("gitops-operator", "openshift-gitops-operator", { name = "amq-streams", csv = "amqstreams" })()
      olm:subscribe("openshift-gitops-operator", "by-hand", {})
      olm:subscribe("amq-streams", "by-hand", {})
    end, { names = { { package = "gitops-operator" }, { package = "amq-streams" } } }, function()
      local status = await("names", "Succeeded", ": gitops-operator.v2.0.0, amqstreams.v2.0.0.")
      assert.same({ "gitops-operator", "by-hand" }, { status.operators[1].namespace, status.operators[2].namespace })
      assert.equal(1, #subscriptions_to("amq-streams"))
    end)

    case("any CSV taken for an installation, though Failed, a copy, or for other namespaces", function()
      offering("sick", "narrow")()
      olm.stuck["sick.v2.0.0"] = { phase = "Failed", reason = "ComponentUnhealthy" }
      olm:subscribe("sick", "ward", {})
      local copy = { namespace = "default", name = "sick.v2.0.0", labels = { ["olm.copiedFrom"] = "ward" } }
      local created = olm.store.create("ClusterServiceVersion", csvs.object(copy, "2.0.0"))
      olm.store.status(created, { phase = "Succeeded", reason = "Copied" })
      olm:subscribe("narrow", "team", {}, { "team" })
    end, { sick = { { package = "sick" } }, narrow = { { package = "narrow" } } }, function()
      await("sick", "Pending", "CSV ward/sick.v2.0.0 is Failed: ComponentUnhealthy")
      await("narrow", "Failed", "installed in namespace team for only team")
    end)

    case(
      "a PackageManifest fetched by name, and a missing package never named",
      offering("twice", { name = "twice", catalog = "certified", channels = { stable = { "7.0.0" } } }),
      {
        twice = { { package = "twice", catalog = "certified", desiredCSV = "twice.v7.0.0" } },
        missing = { { package = "thrice", catalog = "certified", timeout = "5s" } },
      },
      function()
        local by_name =
          kubectl.run({ "get", "--raw", "/apis/packages.operators.coreos.com/v1/namespaces/a/packagemanifests/twice" })
        assert.equal("community", json.decode(by_name).status.catalogSource)
        await("twice", "Succeeded", "twice.v7.0.0")
        await("missing", "Failed", "Catalog certified does not have it. Its packages are: twice.")
      end
    )

    case("an older version refused, as only the head was compared", offering("older", "oldest"), {
      older = { { package = "older", desiredCSV = "older.v1.0.0" } },
      unknown = { { package = "oldest", desiredCSV = "oldest.v0.9.0" } },
    }, function()
      await("older", "Succeeded", "older.v1.0.0")
      await("unknown", "Failed", "It has: oldest.v2.0.0, oldest.v1.2.0, oldest.v1.1.0, oldest.v1.0.0.")
    end)

    case("no pin, so that OLM went on to the head", offering("pinned"), {
      pinned = { { package = "pinned", desiredCSV = "pinned.v1.1.0" } },
    }, function()
      await("pinned", "Succeeded", "pinned.v1.1.0")
      olm:step()
      local status = subscription("pinned").status
      assert.same({ "pinned.v1.1.0", "pinned.v1.2.0" }, { status.installedCSV, status.currentCSV })
      assert.is_false(api.get("InstallPlan", status.installPlanRef.name, "pinned").spec.approved)
    end)

    case("a new OperatorGroup's status read at once, and install modes never", function()
      offering("grouped", { name = "global", modes = { "AllNamespaces" } })()
      olm:add_group("grouped", "fresh", { targetNamespaces = { "grouped" } })
    end, {
      grouped = { { package = "grouped", namespace = "grouped", mode = "self" } },
      global = { { package = "global", namespace = "global", mode = "self" } },
    }, function()
      await("grouped", "Succeeded")
      assert.equal(1, #api.list("OperatorGroup", "grouped"))
      await("global", "Failed", "does not support the install mode OwnNamespace")
      assert.is_nil(api.get("Namespace", "global"))
    end)

    case("a failed resolution or a waiting plan shown as a bare time-out", function()
      offering("unresolved", "crowded", "neighbour")()
      olm:subscribe("withdrawn", "unresolved", {})
      olm:subscribe("neighbour", "crowded", { installPlanApproval = "Manual" })
    end, { unresolved = { { package = "unresolved" } }, crowded = { { package = "crowded" } } }, function()
      await("unresolved", "Pending", "not satisfiable: no operators found in package withdrawn")
      await("crowded", "Pending", "waits for approval: it would also install neighbour.v2.0.0")
      assert.same({}, api.list("ClusterServiceVersion", "crowded"))
    end)

    case(
      "one package's values kept for the next",
      offering({ name = "first", channels = { stable = { "1.0.0" }, fast = { "3.0.0" } } }, "second"),
      { pair = { { package = "first", channel = "fast", version = "3.x", config = CONFIG }, { package = "second" } } },
      function()
        assert.is_nil(await("pair", "Succeeded", "first.v3.0.0, second.v2.0.0").operators[1].warnings)
        assert.same(CONFIG, subscription("first").spec.config)
        assert.same({ "stable" }, { subscription("second").spec.channel, subscription("second").spec.config })
      end
    )

    -- The other fixed setting was TLS with no verification. These calls use the operator's one connection to the API
    -- server, whose checks spec/runtime/kubeconfig_spec.lua covers.
    case("a fixed catalog namespace", offering({ name = "private", catalog = "own", namespace = "private" }), {
      private = { { package = "private", catalog = "own" } },
    }, function()
      await("private", "Succeeded")
      assert.equal("private", subscription("private").spec.sourceNamespace)
    end)
  end)

  local racers = {}
  for index = 1, 4 do
    racers["racer-" .. index] = { { package = "raced", namespace = "lane-" .. index } }
  end
  case(
    "makes one Subscription for Deployments that race, and deleting them leaves it",
    offering("raced"),
    racers,
    function()
      for name in pairs(racers) do
        await(name, "Succeeded", "raced.v2.0.0")
        site:delete(name)
      end
      assert.equal(1, #subscriptions_to("raced"))
    end
  )

  case("makes one OperatorGroup for Deployments that race for a namespace", offering("left", "right"), {
    left = { { package = "left", namespace = "shared" } },
    right = { { package = "right", namespace = "shared" } },
  }, function()
    await("left", "Succeeded")
    await("right", "Succeeded")
    assert.equal(1, #api.list("OperatorGroup", "shared"))
  end)

  case("waits for a dependency, and installs none that would replace another's CRDs", function()
    offering({ name = "base", has_crd = true }, { name = "greedy", needs = "base" })()
    offering("library", { name = "needy", needs = "library" })()
    olm.stuck["library.v2.0.0"] = { phase = "Installing" }
    olm:subscribe("base", "base", { installPlanApproval = "Manual", startingCSV = "base.v1.0.0" })
  end, { greedy = { { package = "greedy" } }, needy = { { package = "needy" } } }, function()
    await("greedy", "Failed", "base.v2.0.0 a second time: namespace base has base.v1.0.0")
    assert.same({}, api.list("ClusterServiceVersion", "greedy"))
    await("needy", "Pending", "needy.v2.0.0 needs library.v2.0.0")
    olm.stuck["library.v2.0.0"] = nil
    await("needy", "Succeeded")
  end)

  case("approves the plan of an Automatic Subscription that comes later", offering("early", "late"), {
    early = { { package = "early" } },
  }, function()
    await("early", "Succeeded")
    olm:subscribe("late", "early", {})
    olm:step()
    api.patch("Deployment", "early", { metadata = { annotations = { poll = "now" } } }, site.namespace)
    eventually("the later operator to be installed", function()
      olm:step()
      return api.get("ClusterServiceVersion", "late.v2.0.0", "early")
    end, 30)
  end)

  case("names the permission that an account lacks", offering("denied"), {
    denied = { { package = "denied" }, spec = { serviceAccountName = "pipeline" } },
  }, function()
    local words = "/pipeline may not list subscriptions.operators.coreos.com in namespace denied"
    assert.equal("OperatorInstallFailed", await("denied", "Failed", words).failureCategory)
  end)

  case("needs rights in only its own namespace for mode self", function()
    olm:offer({ name = "modest" })
    local binding =
      { "create", "rolebinding", "tenant", "--clusterrole=operator-installer", "--namespace=" .. site.namespace }
    table.insert(binding, "--serviceaccount=" .. site.namespace .. ":tenant")
    kubectl.run(binding)
  end, {
    modest = {
      { package = "modest", mode = "self" },
      spec = { serviceAccountName = "tenant", repoName = "app", release = "v1" },
    },
  }, function()
    await("modest", "Running")
    assert.equal("Succeeded", api.get("ClusterServiceVersion", "modest.v2.0.0", site.namespace).status.phase)
    site:finish("modest")
    await("modest", "Succeeded")
  end)

  case("installs with OLM v1 from a catalog image, and fails where the standard CRD drops config", function()
    olm.images[IMAGE] = true
    for _, name in ipairs({ "modern", "legacy" }) do
      olm:offer({ name = name, catalog = "images" })
    end
  end, {
    modern = {
      {
        package = "modern",
        catalog = "images",
        catalogImage = IMAGE,
        version = "1.*",
        channel = "stable",
        config = CONFIG,
      },
    },
  }, function()
    await("modern", "Failed", "The cluster dropped config.affinity, ")
    local entry = site:get("modern").spec.operators[1]
    entry.config = nil
    site:edit("modern", { operators = { entry }, rerunOnChange = true })
    site:wait_until("modern", "its second attempt", function(status)
      return status.attempt == 2
    end)
    assert.equal("v1", await("modern", "Succeeded", "modern.v1.2.0").operators[1].olm)
    assert.is_table(api.get("Namespace", "modern"))
  end)

  case("waits under OLM v1 for the pods, and upgrades by two steps", function()
    olm:offer({ name = "stepping", catalog = "images" })
    olm.crashing["stepping.v1.0.0"] = true
  end, {
    stepping = {
      { package = "stepping", catalog = "images", catalogImage = IMAGE, version = "1.0.0" },
      spec = { rerunOnChange = true },
    },
  }, function()
    await("stepping", "Pending", "deployment.apps stepping/stepping is not ready: 0 of 1 pods are")
    olm.crashing = {}
    await("stepping", "Succeeded", "stepping.v1.0.0")
    site:edit(
      "stepping",
      { operators = { { package = "stepping", catalog = "images", catalogImage = IMAGE, version = "1.2.0" } } }
    )
    await("stepping", "Succeeded", "stepping.v1.2.0")
  end)

  it("installs with an OLM v1 that needs a service account and keeps config", function()
    local spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/"
    local patch = json.encode({
      { op = "add", path = spec .. "required/-", value = "serviceAccount" },
      {
        op = "add",
        path = spec .. "properties/config",
        value = { type = "object", ["x-kubernetes-preserve-unknown-fields"] = true },
      },
    })
    kubectl.run({ "patch", "crd", "clusterextensions.olm.operatorframework.io", "--type=json", "--patch", patch })
    eventually("the account to be required", function()
      local _, refusal = pcall(api.create, "ClusterExtension", "probe", { spec = { namespace = "a" } })
      return refusal:find("spec.serviceAccount: Required", 1, true)
    end)
    olm.needs_account = true
    deploy("legacy", { { package = "legacy", catalog = "images", catalogImage = IMAGE, config = CONFIG } })
    await("legacy", "Pending", 'service account "operator-installer" not found')
    api.create("ServiceAccount", "operator-installer", {}, "legacy")
    await("legacy", "Succeeded", "legacy.v2.0.0")
    local kept = api.get("ClusterExtension", "legacy").spec
    assert.same({ CONFIG, ">=2.0.0 <3.0.0" }, { kept.config.inline.deploymentConfig, kept.source.catalog.version })
  end)

  case("upgrades along another channel over a kill, and keeps an operator's time", function()
    local channels = { stable = { "1.0.0", "1.0.1" }, fast = { "1.0.0", "1.1.0", "1.2.0", "2.0.0" } }
    offering({ name = "climbing", channels = channels }, "slow")()
    olm.stuck["slow.v2.0.0"] = { phase = "Installing" }
  end, {
    climbing = { { package = "climbing", version = "1.0.0" }, spec = { rerunOnChange = true } },
    slow = { { package = "slow", timeout = "8s" } },
  }, function()
    await("climbing", "Succeeded", "climbing.v1.0.0")
    local started = site:get("sick").status.operators[1].startedAt
    olm.stuck["climbing.v1.1.0"] = { phase = "Installing" }
    site:edit("climbing", { operators = { { package = "climbing", version = "1.2.x", channel = "fast" } } })
    await("climbing", "Pending", "on the way to climbing.v1.2.0")
    site.operator:kill()
    olm.stuck["climbing.v1.1.0"] = nil
    site:start_operator()
    await("climbing", "Succeeded", "climbing.v1.2.0")
    assert.equal(started, site:get("sick").status.operators[1].startedAt)
    await("slow", "Failed", "Not ready after 8 s.")
  end)
end)
