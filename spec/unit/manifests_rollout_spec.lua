local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local doc, find, report = manifests.document, manifests.find, manifests.report

local AVAILABLE = { observedGeneration = 99, replicas = 1, updatedReplicas = 1, availableReplicas = 1 }
local WORKLOAD = doc("Deployment", "web", nil, "spec: {selector: {matchLabels: {app: web}}}")

local function annotated(kind, name, key, value, rest)
  return doc(kind, name, ("annotations: {techzone.ibm.com/%s: %s}"):format(key, value), rest)
end

local function condition(name, status, message)
  return { conditions = { { type = name, status = status, reason = "Because", message = message } } }
end

local function config_map(name, metadata)
  metadata = metadata or {}
  metadata.name = name
  return { apiVersion = "v1", kind = "ConfigMap", metadata = metadata, data = { k = "theirs" } }
end

describe("a rollout", function()
  it("goes phase by phase, and shows what it waits for", function()
    local world = manifests.world({
      v1 = annotated("ConfigMap", "last", "phase", 105)
        .. WORKLOAD
        .. doc("CustomResourceDefinition", "gadgets.example.test")
        .. doc("ConfigMap", "settings", "namespace: shop")
        .. annotated("Service", "early", "phase", "identity")
        .. doc("Namespace", "shop"),
    })
    local changes = manifests.changes(world)
    local status = manifests.deploy(world).status
    assert.same({ "Running", "3/6" }, { status.phase, status.progress })
    assert.equal(
      "Phase 4 of 6 (crds): waiting for CustomResourceDefinition gadgets.example.test: it is not Established yet. "
        .. "This holds back Deployment default/web, ConfigMap default/last.",
      status.message
    )
    assert.same({
      "create Namespace shop",
      "create Service early",
      "create ConfigMap settings",
      "create CustomResourceDefinition gadgets.example.test",
    }, changes)

    status = report(world, "CustomResourceDefinition", "gadgets.example.test", condition("Established", "True"))
    assert.same({ "4/6", "Deployment default/web" }, { status.progress, status.run.blocking })
    assert.is_nil(find(world, "ConfigMap", "last"))
    status = report(world, "Deployment", "web", AVAILABLE)
    assert.same({ "Succeeded", "6/6" }, { status.phase, status.progress })
    assert.truthy(find(world, "ConfigMap", "last"))
  end)

  it("writes nothing while it waits", function()
    local world = manifests.world({ v1 = WORKLOAD })
    manifests.deploy(world)
    world:advance(10)
    local before = #world.writes
    world:advance(300)
    assert.equal(before, #world.writes)
  end)

  it("goes on after a restart from its revision, with no Git and whatever the spec says by then", function()
    local world = manifests.world({ v1 = WORKLOAD .. annotated("ConfigMap", "a", "phase", 105, 'data: {k: "${v}"}') })
    local deployment = manifests.deploy(world, { values = { v = "first" } })
    world:fail({ verb = "resolve" })
    world:patch(deployment, { spec = { values = { v = "second" }, serviceAccountName = "other" } })
    world:restart()
    assert.equal("Succeeded", report(world, "Deployment", "web", AVAILABLE).phase)
    assert.equal("first", find(world, "ConfigMap", "a").data.k)
  end)

  it("comes to the same end whichever write fails or loses its reply", function()
    for _, verb in ipairs({ "create", "apply", "status", "delete" }) do
      for skip = 0, 4 do
        local world = manifests.world({
          v1 = doc("ConfigMap", "a") .. doc("Service", "b"),
          v2 = doc("ConfigMap", "a") .. doc("Service", "c"),
        })
        local changes = manifests.changes(world)
        world:fail({ verb = verb, skip = skip, times = 1, lost = skip % 2 == 0 })
        manifests.deploy(world)
        manifests.upgrade(world, "v2")
        world:advance(10)
        assert.same(
          { "create ConfigMap a", "create Service b", "edit ConfigMap a", "create Service c", "delete Service b" },
          changes,
          verb .. skip
        )
        assert.same({ 1, 2 }, manifests.stored(world, "inventory"))
      end
    end
  end)

  it("lets the site's mutate edit each object", function()
    local policy = { ["site.lua"] = "return { mutate = function(_, _, o) o.metadata.labels.cost = 'lab' end }" }
    local world = manifests.world({ v1 = doc("ConfigMap", "a") }, { policy = policy })
    manifests.deploy(world)
    assert.equal("lab", find(world, "ConfigMap", "a").metadata.labels.cost)
  end)

  it("names the permission that the account lacks", function()
    local world = manifests.world({ v1 = doc("ClusterRole", "reader") })
    local status = manifests.deploy(world, { serviceAccountName = "weak" }).status
    assert.equal("RolloutFailed", status.failureCategory)
    assert.matches("default/weak may not get clusterroles.rbac.authorization.k8s.io at cluster scope", status.message)
    world:delete(world:get("Deployment", "app"))
    assert.is_nil(world:get("Deployment", "app"), "it has applied nothing, so it has nothing to wait for")
  end)

  it("finds an object that the server rejects before it changes any", function()
    local world = manifests.world({ v1 = doc("ConfigMap", "a") .. doc("Service", "Not_A_Name") })
    local status = manifests.deploy(world).status
    assert.matches("Nothing was changed: Service default/Not_A_Name", status.message)
    assert.is_nil(find(world, "ConfigMap", "a"))
  end)

  it("waits for a kind that something in the release installs, and gives up in the end", function()
    for _, arrives in ipairs({ true, false }) do
      local gizmo = "---\n{apiVersion: late.test/v1, kind: Gizmo, metadata: {name: g}}\n"
      local world = manifests.world({ v1 = gizmo .. annotated("Widget", "installer", "wait-for", "None") })
      assert.matches("does not serve late.test/v1 Gizmo", manifests.deploy(world).status.message)
      assert.truthy(find(world, "Widget", "installer"))
      if arrives then
        world:install({ apiVersion = "late.test/v1", kind = "Gizmo", namespaced = false })
      end
      world:advance(620)
      assert.equal(arrives and "Succeeded" or "Failed", helpers.status(world).phase)
    end
  end)

  it("fails for a Job behind the object that it waits for, and a retry makes that Job anew", function()
    local world = manifests.world({ v1 = WORKLOAD .. doc("Job", "migrate") })
    manifests.deploy(world, { retries = 1 })
    local first = find(world, "Job", "migrate").metadata.uid
    report(world, "Job", "migrate", condition("Failed", "True", "Job has reached the backoff limit"))
    world:advance(10)
    local failed = helpers.status(world).history[1]
    assert.equal("RolloutFailed", failed.failureCategory)
    assert.same({ "deploy", "Job default/migrate" }, { failed.diagnostics[1].taskName, failed.diagnostics[1].stepName })
    assert.not_equal(first, find(world, "Job", "migrate").metadata.uid)
  end)

  it("remembers a Job that completed, and was cleaned up, behind a slower object", function()
    local world = manifests.world({ v1 = WORKLOAD .. doc("Job", "migrate") })
    manifests.deploy(world)
    report(world, "Job", "migrate", condition("Complete", "True"))
    world:delete(find(world, "Job", "migrate"))
    assert.equal("Succeeded", report(world, "Deployment", "web", AVAILABLE).phase)
  end)

  it("fails at once for a progress deadline that passes, and not for one that an earlier attempt missed", function()
    local world = manifests.world({ v1 = WORKLOAD })
    local deployment = manifests.deploy(world)
    local missed =
      { type = "Progressing", reason = "ProgressDeadlineExceeded", lastUpdateTime = world.rt.time.format(world.now) }
    assert.equal(
      "Failed",
      report(world, "Deployment", "web", { observedGeneration = 99, conditions = { missed } }).phase
    )
    helpers.annotate(world, deployment, "rerun", "1")
    world:advance(300)
    assert.equal("Succeeded", report(world, "Deployment", "web", AVAILABLE).phase)
  end)

  it("gives a workload that is past its progress deadline as long again, in each retry", function()
    local world = manifests.world({ v1 = doc("Deployment", "web", nil, "spec: {progressDeadlineSeconds: 60}") })
    manifests.deploy(world, { retries = 1 })
    local missed =
      { type = "Progressing", reason = "ProgressDeadlineExceeded", lastUpdateTime = world.rt.time.format(world.now) }
    report(world, "Deployment", "web", { observedGeneration = 99, conditions = { missed } })
    world:advance(45)
    assert.same({ 2, "Running" }, { helpers.status(world).attempt, helpers.status(world).phase })
    world:advance(35)
    assert.same({ 2, "Failed" }, { helpers.status(world).attempt, helpers.status(world).phase })
    assert.matches("it passed its progress deadline", helpers.status(world).message)
  end)

  it("finds a namespace that nothing brings before it changes anything", function()
    local world = manifests.world({ v1 = doc("ConfigMap", "a") .. doc("Service", "b", "namespace: typo") })
    assert.matches('Nothing was changed: .*"typo" not found', manifests.deploy(world).status.message)
  end)

  it("takes the account `default` in a Namespace of its own, and nowhere else", function()
    for namespace, phase in pairs({ shop = "Succeeded", default = "Failed" }) do
      local world = manifests.world({
        v1 = annotated("Namespace", "shop", "collision-protection", "IfNoController")
          .. doc("ServiceAccount", "default", "namespace: " .. namespace),
      })
      world:apply({ apiVersion = "v1", kind = "ServiceAccount", metadata = { name = "default", namespace = namespace } })
      assert.equal(phase, manifests.deploy(world).status.phase)
    end
  end)

  it("keeps a Secret's values out of the words of a webhook that refuses it", function()
    local world = manifests.world({ v1 = doc("Secret", "a", nil, "stringData: {k: hunter2-pw}") })
    local quoted = "admission webhook denied hunter2-pw, or " .. world.rt.hash.base64("hunter2-pw")
    world:fail({ verb = "apply", kind = "Secret", failure = { kind = "BadRequest", message = quoted } })
    assert.matches("denied <redacted>, or <redacted>$", manifests.deploy(world).status.message)
  end)

  it("does not make again a Job that went before its end was seen", function()
    local world = manifests.world({ v1 = doc("Job", "migrate") })
    manifests.deploy(world)
    world:delete(find(world, "Job", "migrate"))
    world:advance(5)
    assert.matches("deleted before it was seen to be healthy", helpers.status(world).message)
    assert.is_nil(find(world, "Job", "migrate"))
  end)

  it("applies no more after a time-out, and says where it was", function()
    local world = manifests.world({ v1 = WORKLOAD .. annotated("ConfigMap", "last", "phase", 105) })
    manifests.deploy(world, { timeout = "30s" })
    world:advance(30)
    local status = report(world, "Deployment", "web", AVAILABLE)
    assert.same({ "Timeout", "Deployment default/web" }, { status.failureCategory, status.diagnostics[1].stepName })
    assert.is_nil(find(world, "ConfigMap", "last"))
  end)

  it("fails if its revision is lost", function()
    local world = manifests.world({ v1 = WORKLOAD })
    world:delete(world:get("Secret", manifests.deploy(world).status.run.name, world.namespace))
    world:advance(5)
    assert.equal("RunLost", helpers.status(world).failureCategory)
  end)

  it("takes 2,000 objects and 10 MB in one file, within the limits of each reconcile and through a restart", function()
    local release = manifests.large_release(2000)
    assert.is_true(#release > 10 * 1000 * 1000)
    local world = manifests.world({ v1 = release })
    assert.equal("Reading the manifests.", world:deploy({ manifests = { path = "k8s" } }).status.message)
    world:load({})
    world:advance(5)
    assert.equal("Rolled out 2000 objects.", helpers.status(world).message)
  end)

  it("keeps an object that is larger than one Secret", function()
    local large = ("0123456789"):rep(250000)
    local world = manifests.world({
      v1 = doc("ConfigMap", "a") .. doc("Service", "large", nil, "note: x" .. large) .. doc("Service", "z"),
    })
    assert.equal("Succeeded", manifests.deploy(world).status.phase)
    assert.is_true("x" .. large == find(world, "Service", "large").note)
    for _, secret in ipairs(world:list("Secret", world.namespace)) do
      assert.is_true(secret.immutable or secret.metadata.name:find("^app%-catalog%-") ~= nil)
      assert.is_true(#world.rt.json.encode(secret.data) < 1024 * 1024 / 3 * 4)
    end
  end)
end)

describe("a collision", function()
  local CONTROLLED =
    { ownerReferences = { { apiVersion = "v1", kind = "Pod", name = "p", uid = "u", controller = true } } }
  local RELEASE = doc("ServiceAccount", "first") .. doc("ConfigMap", "shared", nil, "data: {k: ours}")

  -- stylua: ignore
  for _, case in ipairs({
    { "Prevent", "nobody's", "it exists, and this Deployment did not create it" },
    { "IfNoController", "nobody's" },
    { "IfNoController", "a controller's", "it belongs to Pod p" },
    { "None", "a controller's" },
    { "IfNoController", "a Deployment's", "it belongs to the Deployment other/rival" },
    { "None", "a Deployment's" },
  }) do
    it(("under %s, with an object that is %s, %s"):format(case[1], case[2], case[3] and "changes nothing" or "ends in a take-over"), function()
      local world = manifests.world({ v1 = RELEASE, rival = doc("ConfigMap", "shared", "namespace: default", "data: {k: theirs}") })
      if case[2] == "a Deployment's" then
        world:allow("other", "pipeline")
        manifests.deploy(world, { release = "rival" }, { name = "rival", namespace = "other" })
      else
        world:apply(config_map("shared", case[2] == "a controller's" and CONTROLLED or nil))
      end
      local status = manifests.deploy(world, { manifests = { path = "k8s", collisionProtection = case[1] } }).status
      local shared = find(world, "ConfigMap", "shared")
      if case[3] then
        assert.equal("Nothing was changed: ConfigMap default/shared: " .. case[3], status.message)
        assert.same({ "theirs" }, { shared.data.k, find(world, "ServiceAccount", "first") })
        world:delete(world:get("Deployment", "app"))
      else
        assert.same({ "Succeeded", "ours", {} }, { status.phase, shared.data.k, shared.metadata.ownerReferences or {} })
        world:delete(world:get("Deployment", "rival", "other") or find(world, "ServiceAccount", "first"))
      end
      world:advance(2)
      assert.truthy(find(world, "ConfigMap", "shared"))
    end)
  end

  it("is settled for one object by its annotation", function()
    local world = manifests.world({ v1 = annotated("ConfigMap", "shared", "collision-protection", "IfNoController") })
    world:apply(config_map("shared"))
    assert.equal("Succeeded", manifests.deploy(world).status.phase)
  end)

  it("is found too if the object appears during the rollout", function()
    local world = manifests.world({ v1 = WORKLOAD .. annotated("ConfigMap", "shared", "phase", 105) })
    manifests.deploy(world)
    world:apply(config_map("shared"))
    assert.equal("Collision", report(world, "Deployment", "web", AVAILABLE).diagnostics[1].reason)
    assert.equal("theirs", find(world, "ConfigMap", "shared").data.k)
  end)
end)
