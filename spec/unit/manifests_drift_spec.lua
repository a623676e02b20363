local helpers = require("spec.support.world")
local lives = require("spec.released.lives")
local manifests = require("spec.support.manifests")
local tables = require("scripts.lib.tables")

local doc, find = manifests.document, manifests.find
local INTERVAL = 600
local POD = "spec: {restartPolicy: %s, containers: [{name: c, image: c}]}"
local RELEASE = doc("ConfigMap", "settings", nil, "data: {size: small}")
  .. doc("Secret", "login", nil, "stringData: {password: first-password}")
  .. doc("Widget", "web", "annotations: {techzone.ibm.com/wait-for: None}", "spec: {replicas: 2, image: one}")

describe("drift of manifests", function()
  local world, deployment

  local function install(mode, release)
    world = manifests.world({ v1 = release or RELEASE })
    deployment = manifests.deploy(world, { manifests = { path = "k8s", drift = mode } })
  end

  ---The condition after that many seconds.
  local function drifted(seconds, name)
    world:advance(seconds or INTERVAL + 1)
    local condition = helpers.condition(helpers.status(world, name), "Drifted")
    return condition and ("%s: %s"):format(condition.status, condition.message)
  end

  local function edit(manager, kind, name, fields)
    local object = { apiVersion = find(world, kind, name).apiVersion, kind = kind }
    object.metadata = tables.merge(fields.metadata, { namespace = "default", name = name })
    assert(world.rt.kube.apply(tables.merge(fields, object), { manager = manager, force = true }))
  end

  local function remove(kind, name)
    world:delete(find(world, kind, name))
  end

  it("is still corrected after an upgrade that failed before it started", function()
    world = manifests.world({ v1 = RELEASE, v2 = "not: [yaml" })
    deployment = manifests.deploy(world, { manifests = { path = "k8s", drift = "Correct" } })
    manifests.upgrade(world, "v2")
    assert.equal("ConfigError", helpers.status(world).failureCategory)
    remove("ConfigMap", "settings")
    assert.is_nil(drifted(INTERVAL + 30))
    assert.equal("small", find(world, "ConfigMap", "settings").data.size)
  end)

  it("is still reported while a child cannot be created", function()
    world = manifests.world({ v1 = RELEASE })
    helpers.submit(world, "app-post-deploy", { engine = "operators", suspend = true })
    deployment = manifests.deploy(world, { postDeployment = { engine = "operators" } })
    assert.equal("NotCreated", helpers.condition(helpers.status(world), "PostDeployment").reason)
    remove("ConfigMap", "settings")
    assert.matches("^True: .*settings is missing", drifted())
  end)

  it("names what is missing or changed, with no value, and stays Ready", function()
    install()
    local changes = manifests.changes(world)
    remove("ConfigMap", "settings")
    edit("kubectl-edit", "Secret", "login", { data = { password = world.rt.hash.base64("second-password") } })
    edit("kubectl", "Widget", "web", { spec = { replicas = 5, image = "two" } })
    assert.is_nil(drifted(INTERVAL - 10))
    local found = drifted(11)
    for _, words in ipairs({
      "True: ",
      "ConfigMap default/settings is missing.",
      "Secret default/login has changed (data.password).",
      "Widget default/web has changed (spec.image, spec.replicas).",
    }) do
      assert.matches(words, found, 1, true)
    end
    assert.same({ 3, "True" }, { #changes, helpers.condition(helpers.status(world), "Ready").status })
    assert.equal(found:sub(7), manifests.said(world, deployment, "Drifted"))
    assert.equal(1, world.metrics['itz_deployer_drift_checks_total{result="Drifted"}'])
  end)

  it("writes nothing with no drift, and nothing more while it lasts", function()
    install("Correct")
    edit("kubectl-label", "ConfigMap", "settings", { metadata = { labels = { team = "a" } }, data = { more = "1" } })
    edit("autoscaler", "Widget", "web", { spec = { replicas = 9 } })
    world.writes = {}
    assert.same({ {} }, { world.writes, drifted(3 * INTERVAL) })
    assert.equal(3, world.metrics['itz_deployer_drift_checks_total{result="Clean"}'])

    install()
    remove("Widget", "web")
    drifted()
    world.writes = {}
    world:restart()
    assert.matches("^True", drifted(3 * INTERVAL))
    assert.same({}, world.writes)
  end)

  it("goes once it is undone, or is not looked for", function()
    install()
    edit("kubectl-edit", "ConfigMap", "settings", { data = { size = "large" } })
    assert.matches("^True", drifted())
    edit("kubectl-edit", "ConfigMap", "settings", { data = { size = "small" } })
    assert.is_nil(drifted())
    remove("Widget", "web")
    assert.matches("^True", drifted())
    world:patch(deployment, { spec = { manifests = { drift = "Off" } } })
    assert.same({}, { drifted(0), drifted() })
  end)

  it("is put back under Correct in the order of the rollout, and an autoscaler keeps its replicas", function()
    install(nil, doc("ConfigMap", "last", "annotations: {techzone.ibm.com/phase: '999'}") .. RELEASE)
    remove("ConfigMap", "last")
    remove("ConfigMap", "settings")
    edit("autoscaler", "Widget", "web", { spec = { replicas = 9 } })
    edit("kubectl-set", "Widget", "web", { spec = { image = "two" } })
    assert.matches("^True", drifted())
    local changes = manifests.changes(world)
    world:patch(deployment, { spec = { manifests = { drift = "Correct" } } })
    assert.is_nil(drifted(2))
    assert.same({ "create ConfigMap settings", "edit Widget web", "create ConfigMap last" }, changes)
    assert.same({ replicas = 9, image = "one" }, find(world, "Widget", "web").spec)
    assert.matches("ConfigMap default/settings is missing", manifests.said(world, deployment, "DriftCorrected"))
    assert.equal(1, helpers.status(world).attempt)
  end)

  it("is only reported while the Deployment is suspended", function()
    install("Correct")
    world:patch(deployment, { spec = { suspend = true } })
    remove("ConfigMap", "settings")
    assert.equal("True: ConfigMap default/settings is missing.", drifted())
    world:patch(deployment, { spec = { suspend = false } })
    assert.same({ { true } }, { manifests.exist(world, "settings"), drifted(2) })
  end)

  it("is not put back on the word of a cache that is behind", function()
    install("Correct")
    remove("ConfigMap", "settings")
    local stale = world:get("Deployment", "app")
    world:patch(deployment, { spec = { manifests = { drift = "Off" } } })
    world:advance(INTERVAL)
    local settings = world.require("services.settings").parse({})
    local attempt = world.require("services.attempt").new(world.rt, stale, settings)
    assert(world.require("engines.manifests").drift(world.rt, attempt))
    assert.same({ false }, manifests.exist(world, "settings"))
  end)

  it("says why it cannot be put back, and tries again soon", function()
    install("Correct")
    remove("ConfigMap", "settings")
    local clear = world:fail({ verb = "apply", kind = "ConfigMap" })
    assert.matches("^True: ConfigMap default/settings is missing and cannot be put back: .", drifted())
    clear()
    assert.same({ [2] = { true } }, { drifted(10), manifests.exist(world, "settings") })
  end)

  it("is Unknown while objects or the revision cannot be read", function()
    install("Correct")
    world.cluster.allowed = {}
    assert.matches("^Unknown: .* cannot be compared: service account default/pipeline may not get", drifted())
    world:allow("default", "pipeline")
    assert.is_nil(drifted(10))
    world:delete(world:get("Secret", deployment.status.run.name, world.namespace))
    assert.matches("Unknown: The revision " .. deployment.status.run.name, drifted(), 1, true)
  end)

  it("brings back a Pod that is meant to stay, and no hook, Job or Pod that has run", function()
    local unjudged = "annotations: {techzone.ibm.com/wait-for: None}"
    install(
      "Correct",
      doc("ConfigMap", "hook", "annotations: {helm.sh/hook: pre-install}")
        .. doc("ConfigMap", "test", "annotations: {helm.sh/hook: test}")
        .. doc("Job", "migrate", unjudged, ("spec: {template: {%s}}"):format(POD:format("Never")))
        .. doc("Pod", "once", unjudged, POD:format("Never"))
        .. doc("Pod", "server", unjudged, POD:format("Always"))
    )
    for name, kind in pairs({ hook = "ConfigMap", migrate = "Job", once = "Pod", server = "Pod" }) do
      remove(kind, name)
    end
    local changes = manifests.changes(world)
    assert.same({ [2] = { "create Pod server" } }, { drifted(), changes })
  end)

  it("leaves what another Deployment has taken, and only reports what a person has replaced", function()
    install("Correct")
    world:repository("app", { other = { ["k8s/all.yaml"] = doc("ConfigMap", "settings", nil, "data: {size: huge}") } })
    local spec = { release = "other", manifests = { path = "k8s", collisionProtection = "None" } }
    manifests.deploy(world, spec, { name = "other" })
    remove("Secret", "login")
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "login" } })
    assert.equal("True: Secret default/login has been replaced by one that is not this Deployment's.", drifted())
    assert.same({ "huge" }, { find(world, "ConfigMap", "settings").data.size, find(world, "Secret", "login").data })
  end)

  it("finds none in what the previous release installed, and corrects only when asked", function()
    world = lives.ended("manifests upgraded")
    remove("Job", "migrate-two")
    world.writes = {}
    assert.same({ {} }, { world.writes, drifted() })
    remove("ConfigMap", "two")
    assert.equal("True: ConfigMap default/two is missing.", drifted())
  end)

  it("keeps to 20 requests a second after a restart, and a large release does not hold up the small ones", function()
    world = manifests.world({})
    local function add(name, count)
      local documents = {}
      for index = 1, count do
        documents[index] = doc("ConfigMap", ("%s-%d"):format(name, index))
      end
      world:repository("app", { [name] = { ["k8s/all.yaml"] = table.concat(documents) } })
      manifests.deploy(world, { release = name, manifests = { path = "k8s", drift = "Off" } }, { name = name })
      remove("ConfigMap", ("%s-%d"):format(name, count))
    end
    add("a-large", 400)
    for index = 1, 12 do
      add("small" .. index, 2)
    end
    world:advance(INTERVAL)
    for _, each in ipairs(world:list("Deployment")) do
      world:apply(tables.merge(each, { spec = tables.merge(each.spec, { manifests = { path = "k8s" } }) }))
    end
    local times, fault_for = {}, world.cluster.fault_for
    world:restart()
    world:settle() -- each Deployment is reconciled at a start, whether or not it looks for drift
    world.cluster.fault_for = function(cluster, verb, ...)
      times[#times + 1] = verb ~= "status" and world.now or nil
      return fault_for(cluster, verb, ...)
    end
    assert.same({ "True: ConfigMap default/small9-2 is missing." }, { drifted(12, "small9"), drifted(0, "a-large") })
    assert.matches("a%-large%-400 is missing", drifted(40, "a-large"))
    assert.is_true(#times > 400)
    for index, time in ipairs(times) do
      assert.is_true(index <= 40 + 20 * (time - times[1]), ("request %d came too soon"):format(index))
    end
  end)
end)

describe("a change to a list", function()
  local function changed(wanted, live, managers)
    local world = manifests.world({})
    local entries = {}
    for manager, set in pairs(managers) do
      table.insert(entries, { manager = manager, fieldsV1 = { ["f:spec"] = set } })
    end
    local object = { apiVersion = "v1", kind = "Service", metadata = { managedFields = entries }, spec = live }
    return world.require("engines.manifests.drift.compare").changed_fields(world.rt, { spec = wanted }, object)
  end
  local TCP, UDP = 'k:{"port":53,"protocol":"TCP"}', 'k:{"port":53,"protocol":"UDP"}'
  local OWNED = { ["."] = {}, ["f:port"] = {}, ["f:name"] = {} }
  local WANTED = { ports = { { port = 53, name = "tcp" }, { port = 53, protocol = "UDP", name = "udp" } } }

  it("is found by the keys of its items, whatever their order and whatever has been added", function()
    local ports =
      { { port = 80 }, { port = 53, protocol = "UDP", name = "x" }, { port = 53, protocol = "TCP", name = "tcp" } }
    local managers = { ["itz-deployer"] = { ["f:ports"] = { [TCP] = OWNED } } }
    managers["kubectl-edit"] = { ["f:ports"] = { [UDP] = OWNED } }
    assert.same({ "spec.ports[1].name" }, changed(WANTED, { ports = ports }, managers))
    table.remove(ports, 2)
    managers["kubectl-edit"] = nil
    assert.same({ "spec.ports[1]" }, changed(WANTED, { ports = ports }, managers))
  end)

  it("or to a map that is one value counts though it only adds, unless it is what we applied", function()
    local wanted, live =
      { selector = { a = "1" }, args = { "a" } }, { selector = { a = "1", b = "2" }, args = { "a", "b" } }
    local set = { ["f:selector"] = {}, ["f:args"] = {} }
    assert.same({ "spec.args", "spec.selector" }, changed(wanted, live, { ["kubectl-edit"] = set }))
    assert.same({}, changed(wanted, live, { ["itz-deployer"] = set }))
  end)
end)
