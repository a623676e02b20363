-- What the operator decides about a Helm release. spec/e2e/helm_spec.lua and helm_pod_spec.lua have what the pod does.
local files = require("spec.support.files")
local helpers = require("spec.support.world")
local mock = require("deployer.mock")
local tables = require("scripts.lib.tables")

local OCI = { chart = "oci://registry.example.test/shop" }

describe("the Helm engine", function()
  local world

  local function start(options)
    world = mock.new(options)
    world:allow("default", "pipeline")
    world:repository("app", { v2 = { ["chart/Chart.yaml"] = "name: shop", ["values.yaml"] = "a: 1" } })
  end
  before_each(function()
    start()
  end)

  local function deploy(helm, spec, name)
    local wanted = { release = "1.0.0", upgradePolicy = "Any", helm = tables.merge(OCI, helm) }
    helpers.submit(world, name or "app", tables.merge(wanted, spec))
    world:settle()
    return world:get("Deployment", name or "app")
  end

  local function files_of(job)
    local sources = tables.find(job.spec.template.spec.volumes, "name", "helm-files").projected.sources
    return world:get("ConfigMap", sources[1].configMap.name).data, sources
  end

  local function plan_of(job)
    return world.rt.json.decode(files_of(job)["plan.json"])
  end

  local function record(version, status, labels, namespace)
    labels = tables.merge({ owner = "helm", name = "app", version = tostring(version), status = status }, labels)
    local metadata = { name = "sh.helm.release.v1.app.v" .. version, namespace = namespace, labels = labels }
    return world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata })
  end

  ---The labels with which the pod has Helm make a revision.
  local function made_by(name, version, attempt)
    return {
      ["techzone.ibm.com/owner-namespace"] = "default",
      ["techzone.ibm.com/owner-name"] = name,
      ["techzone.ibm.com/revision"] = tostring(version),
      ["techzone.ibm.com/attempt"] = attempt and attempt .. "-" .. version,
    }
  end

  local function install(helm)
    local deployment = deploy(helm)
    local plan = plan_of(world:run_of(deployment))
    record(1, "deployed", made_by("app", 1, plan.attempt), plan.release.namespace)
    return world:finish(deployment)
  end

  local function rerun(deployment)
    helpers.annotate(world, deployment, "rerun", tostring(world:tick()))
    world:advance(5)
    return world:get("Deployment", deployment.metadata.name)
  end

  local function uninstaller()
    return world:get("Job", "app-helm-uninstall") or world:get("Job", "app-helm-uninstall-2")
  end

  local function end_uninstaller(message)
    local job, now = uninstaller(), os.date("!%Y-%m-%dT%H:%M:%SZ", math.floor(world.rt.time.now()))
    if message then
      local labels = { ["batch.kubernetes.io/controller-uid"] = job.metadata.uid }
      local container = { name = "helm", state = { terminated = { exitCode = 1, message = message } } }
      local metadata, spec = { name = "pod-" .. world:tick(), labels = labels }, job.spec.template.spec
      local status = { phase = "Failed", containerStatuses = { container } }
      world:apply({ apiVersion = "v1", kind = "Pod", metadata = metadata, spec = spec, status = status })
    end
    local ended = { type = message and "Failed" or "Complete", status = "True", lastTransitionTime = now }
    world:patch(job, { status = { conditions = { ended } } })
    world:advance(3)
  end

  local function removing()
    return helpers.condition(helpers.status(world), "Removing")
  end

  it("needs no Git for a published chart, and checks one in Git out", function()
    local job = world:run_of(deploy())
    assert.same({ name = OCI.chart, version = "1.0.0" }, plan_of(job).chart)
    assert.is_nil(job.spec.template.spec.initContainers)
    local spec = { repoName = "app", release = "v2", helm = { path = "./chart/" }, parameters = "values.yaml" }
    job = world:run_of(world:deploy(spec, { name = ("a"):rep(60) }))
    local plan = plan_of(job)
    assert.same({ "chart", "values.yaml", 53 }, { plan.chart.path, plan.parameters, #plan.release.name })
    assert.equal("git-cloner", job.spec.template.spec.initContainers[1].name)
  end)

  for words, spec in pairs({
    ["has no Chart.yaml"] = { repoName = "app", release = "v2", helm = { path = "." } },
    ["cannot follow the versions of spec.helm.chart"] = { repoName = "app", updates = { semver = "1.x" } },
    ["needs spec.repoName or spec.repoURL"] = { parameters = "values.yaml" },
    ["6.9 is not one exact version"] = { release = "6.9" },
    ["6.x is not one exact version"] = { helm = tables.merge(OCI, { version = "6.x" }) },
    ["6.9.0 - 7.0.0 is not one exact version"] = { release = "6.9.0 - 7.0.0" },
    ["account default/other"] = { serviceAccountName = "other" },
  }) do
    it("fails before any pod starts: " .. words, function()
      local status = deploy({}, spec).status
      assert.same({ "ConfigError", {} }, { status.failureCategory, world:list("Job") })
      assert.matches(words, status.message, 1, true)
    end)
  end

  it("waits for its Secret for retryPeriod, and then fails before any pod starts", function()
    assert.equal("Pending", deploy({ secret = "absent" }).status.phase)
    world:advance(600)
    assert.same({ "ConfigError", {} }, { helpers.status(world).failureCategory, world:list("Job") })
    assert.matches("spec.helm.secret absent", helpers.status(world).message, 1, true)
  end)

  it("gives the pod a Secret's values only by reference, and lets `mutate` edit the Job", function()
    start({ policy = { ["site.lua"] = "return { mutate = function(_, _, o) o.metadata.labels.seen = 'yes' end }" } })
    local data = { password = world.rt.hash.base64("open-sesame") }
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "login" }, data = data })
    local reference = { name = "auth.password", secretKeyRef = { name = "login", key = "password" } }
    local deployment = deploy({ secret = "login" }, { valuesFrom = { reference } })
    local job = world:run_of(deployment)
    local content, sources = files_of(job)
    assert.same({ { name = "auth.password", file = "secrets/value-1" } }, plan_of(job).references)
    assert.same(
      { "secrets/value-1", "secrets/password" },
      { sources[2].secret.items[1].path, sources[3].secret.items[1].path }
    )
    assert.not_matches("sesame", world.rt.json.encode({ job, content, deployment }))
    assert.equal("yes", job.metadata.labels.seen)
  end)

  it("takes over a release only when told to, and uninstalls none that it has not changed", function()
    record(1, "deployed")
    local deployment = deploy()
    assert.matches("exists already, and this Deployment did not install it", deployment.status.message)
    deployment = rerun(world:patch(deployment, { spec = { helm = { takeOver = true } } }))
    assert.equal("", plan_of(world:run_of(deployment)).holder)
    world:delete(world:finish(deployment, "Failed"))
    assert.same({}, { uninstaller(), (world:get("Deployment", "app")) })
  end)

  it("never shares a release, and hands one over at a deletion", function()
    local owner = install()
    assert.matches("belongs to the Deployment default/app", deploy({ releaseName = "app" }, {}, "b").status.message)
    local heir = deploy({ releaseName = "app", takeOver = true }, {}, "c")
    assert.equal("HandOver", helpers.condition(heir.status, "Ready").reason)
    world:delete(owner)
    world:advance(15)
    assert.same({}, { uninstaller(), (world:get("Deployment", "app")) })
    assert.equal("default/app", plan_of(world:run_of(world:get("Deployment", "c"))).holder)
  end)

  it("waits for somebody else's helm, which has copied the labels, and for a pod of its own until that ends", function()
    local deployment = install()
    record(2, "pending-upgrade", made_by("app", 1))
    assert.equal("ReleaseBusy", helpers.condition(rerun(deployment).status, "Ready").reason)
    local metadata = { name = "left", labels = { ["techzone.ibm.com/deployment"] = "app" } }
    local pod = world:apply({ apiVersion = "v1", kind = "Pod", metadata = metadata, status = { phase = "Running" } })
    record(2, "pending-upgrade", made_by("app", 2))
    world:advance(15)
    assert.equal("Pending", helpers.status(world).phase)
    world:delete(pod)
    world:advance(15)
    assert.equal("Running", helpers.status(world).phase)
  end)

  it("takes a version with a prefix, a pre-release and a build", function()
    assert.equal("v1.0.0-rc.1+a", plan_of(world:run_of(deploy({}, { release = "v1.0.0-rc.1+a" }))).chart.version)
  end)

  it("tells nothing of another namespace that the labels of a release name", function()
    local fault_for = world.cluster.fault_for
    function world.cluster:fault_for(verb, kind) -- it is asked first, so the account gets only Secrets
      self.allowed["default:narrow"] = kind == "Secret"
      return fault_for(self, verb, kind)
    end
    local labels = tables.merge(made_by("app", 1), { ["techzone.ibm.com/owner-namespace"] = "other" })
    record(1, "pending-install", labels)
    local status = deploy({ takeOver = true }, { serviceAccountName = "narrow" }).status
    assert.same({ "ConfigError", {} }, { status.failureCategory, world:list("Job") })
    assert.matches("deployments.*other", status.message)
  end)

  it("starts a fix once the attempt that waits is cancelled", function()
    local deployment = deploy()
    local job = world:run_of(deployment)
    world:patch(deployment, { spec = { release = "1.0.1" } })
    helpers.annotate(world, deployment, "cancel", "1")
    world:advance(5)
    world:patch(
      job,
      { status = { conditions = { { type = "Failed", status = "True", reason = "DeadlineExceeded" } } } }
    )
    world:advance(30)
    assert.equal("1.0.1", plan_of(world:run_of(world:get("Deployment", "app"))).chart.version)
  end)

  it("keeps to its one release, though spec.helm is taken out and put back", function()
    local deployment = install()
    deployment.spec.helm.releaseName = "other"
    deployment = rerun(world:apply(deployment))
    assert.matches("still has the Helm release default/app", deployment.status.message)
    world:delete(deployment)
    assert.same({ namespace = "default", name = "app" }, plan_of(uninstaller()).release)
  end)

  it("rolls back to the revision that the success made, and not to a later one with its labels", function()
    local deployment = install()
    local first = made_by("app", 1, plan_of(world:run_of(deployment)).attempt)
    record(2, "deployed", first)
    world:patch(deployment, { spec = { release = "2.0.0", rollbackOnFailure = true } })
    world:finish(world:get("Deployment", "app"), "Failed")
    world:advance(5)
    local plan = plan_of(world:run_of(world:get("Deployment", "app")))
    assert.same({ "rollback", 1 }, { plan.action, plan.revision, plan.chart })
  end)

  it("says at a timeout what was not ready", function()
    local job = world:run_of(deploy({}, { timeout = "1m" }))
    local metadata = { name = "pod", labels = { ["batch.kubernetes.io/controller-uid"] = job.metadata.uid } }
    local running = { phase = "Running", containerStatuses = { { name = "helm", state = { running = {} } } } }
    local pod = world:apply({ apiVersion = "v1", kind = "Pod", metadata = metadata, status = running })
    world:pod_log(
      pod,
      "helm",
      "Running helm.\nNot ready: Job a: it starts.\nNot ready: Deployment b: it crashes.\nlog\n"
    )
    world:advance(65)
    local status, expected = helpers.status(world), "Timed out after 60 s. Deployment b: it crashes."
    assert.same({ "Failed", expected, expected }, { status.phase, status.message, status.diagnostics[1].message })
  end)

  it("does not hide one tenant's user name and password in another's status", function()
    local data = { username = world.rt.hash.base64("team"), password = world.rt.hash.base64("charts") }
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "login" }, data = data })
    deploy({ secret = "login" })
    assert.matches("team-charts", deploy({ secret = "team-charts" }, {}, "b").status.message, 1, true)
  end)

  describe("at a deletion", function()
    it("runs one Job across a restart, and again after it has failed", function()
      world:delete(install())
      local first = uninstaller()
      assert.same({ "uninstall" }, { plan_of(first).action, first.spec.suspend })
      world:restart()
      end_uninstaller("unready The hook Job default/backup failed.")
      assert.matches("The hook Job default/backup failed", removing().message)
      assert.equal(first.metadata.uid, uninstaller().metadata.uid)
      world:advance(60)
      assert.not_equal(first.metadata.uid, uninstaller().metadata.uid)
      end_uninstaller()
      assert.same({ {} }, { world:list("ConfigMap", "default"), (world:get("Deployment", "app")) })
    end)

    it("gives up on what is forbidden after five minutes", function()
      local deployment = install()
      world:delete(deployment)
      for _ = 1, 4 do
        end_uninstaller("forbidden it cannot delete roles")
        world:advance(65)
        assert.equal("Forbidden", removing().reason)
      end
      world:advance(60)
      end_uninstaller("forbidden it cannot delete roles")
      assert.is_nil(world:get("Deployment", "app"))
      assert.truthy(tables.index_of(helpers.reasons(world, deployment), "TeardownAbandoned"))
    end)

    it("leaves the release under --cascade=orphan, to the next Deployment of that name", function()
      local deployment = install()
      for _, kind in ipairs({ "ConfigMap", "ControllerRevision", "Job" }) do
        for _, object in ipairs(world:list(kind, "default")) do
          world:patch(object, { metadata = { ownerReferences = world.rt.json.null } })
        end
      end
      world:delete(deployment)
      assert.same({}, { uninstaller(), (world:get("Deployment", "app")) })
      assert.equal("default/app", plan_of(world:run_of(deploy())).holder)
    end)

    it("uninstalls a release that came back from a backup", function()
      local saved = install()
      start()
      record(1, "deployed", made_by("app", 1))
      local metadata =
        { name = "app", annotations = saved.metadata.annotations, finalizers = saved.metadata.finalizers }
      metadata.annotations["techzone.ibm.com/record"] =
        metadata.annotations["techzone.ibm.com/record"]:gsub('"uid":"', '"uid":"0')
      local restored = world:deploy(saved.spec, metadata)
      assert.same({ "Succeeded", {} }, { restored.status.phase, world:list("Job") })
      world:delete(restored)
      assert.equal("uninstall", plan_of(uninstaller()).action)
    end)

    it("removes the release's objects itself where a namespace is going", function()
      local deployment = install({ namespace = "shop" })
      for name, more in pairs({
        a = {},
        kept = { ["techzone.ibm.com/removal"] = "Keep" },
        other = { ["meta.helm.sh/release-name"] = "b" },
      }) do
        local own = { ["meta.helm.sh/release-name"] = "app", ["meta.helm.sh/release-namespace"] = "shop" }
        local labels = { ["app.kubernetes.io/managed-by"] = "Helm" }
        local metadata = { name = name, labels = labels, annotations = tables.merge(own, more) }
        world:apply({ apiVersion = "rbac.authorization.k8s.io/v1", kind = "ClusterRole", metadata = metadata })
      end
      world:delete(world:get("Namespace", "shop"))
      world:delete(deployment)
      assert.same({}, { uninstaller(), world:get("Deployment", "app"), (world:get("ClusterRole", "a")) })
      assert.truthy(world:get("ClusterRole", "kept") and world:get("ClusterRole", "other"))
    end)
  end)

  it("gives way to a site's own engine of that name, with the files in its folder", function()
    start({
      settings = { helmRegistry = "oci://registry.example.test", helmImage = "helm" },
      policy = {
        ["engines/helm.lua"] = files.read("spec/released/policies/helm/engines/helm.lua"),
        ["engines/helm/pod.lua"] = "return {}",
        ["site.lua"] = 'return require("engines.helm.pod")',
        ["engines/helm/chosen-at-run-time.sh"] = "",
      },
    })
    local own = world:deploy({ engine = "helm", repoName = "shop", release = "1.0.0" }, { name = "own" })
    assert.equal("--version=1.0.0", world:run_of(own).spec.template.spec.containers[1].args[1])
    assert.matches("the site has put an engine of its own", deploy().status.message)
  end)
end)
