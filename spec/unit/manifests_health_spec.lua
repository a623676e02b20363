local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local doc = manifests.document

local function judge(world, yaml, wait)
  local object = world.rt.yaml.decode(yaml)[1]
  object.metadata = object.metadata or { name = "a", namespace = "default", generation = 2 }
  return world:call(world.require("engines.manifests.health").judge, world.rt, world.rt.kube, object, wait)
end

describe("the built-in health", function()
  local world = manifests.world({})
  for name, mode in pairs({ lazy = "WaitForFirstConsumer", eager = "Immediate" }) do
    world:apply({
      apiVersion = "storage.k8s.io/v1",
      kind = "StorageClass",
      metadata = { name = name },
      volumeBindingMode = mode,
    })
  end
  world:apply({
    apiVersion = "v1",
    kind = "Pod",
    metadata = { name = "web-1", labels = { app = "web" } },
    status = { containerStatuses = { { image = "shop:9", state = { waiting = { reason = "ImagePullBackOff" } } } } },
  })
  world:install({ apiVersion = "operators.coreos.com/v1alpha1", kind = "ClusterServiceVersion" })
  world:apply({
    apiVersion = "operators.coreos.com/v1alpha1",
    kind = "ClusterServiceVersion",
    metadata = { name = "db.v1" },
    status = { phase = "Installing" },
  })
  world:apply({
    apiVersion = "operators.coreos.com/v1alpha1",
    kind = "ClusterServiceVersion",
    metadata = { name = "db.v2" },
    status = { phase = "Succeeded" },
  })
  world:install({ apiVersion = "operators.coreos.com/v1alpha1", kind = "Subscription" })
  world:apply({ apiVersion = "operators.coreos.com/v1alpha1", kind = "Subscription", metadata = { name = "here" } })

  local API_VERSIONS = {
    Deployment = "apps/v1",
    StatefulSet = "apps/v1",
    DaemonSet = "apps/v1",
    Job = "batch/v1",
    CustomResourceDefinition = "apiextensions.k8s.io/v1",
    ClusterServiceVersion = "operators.coreos.com/v1alpha1",
    Subscription = "operators.coreos.com/v1alpha1",
    Widget = "example.test/v1",
  }
  local SEEN = "observedGeneration: 2"

  -- stylua: ignore
  for _, case in ipairs({
    { "Deployment", "spec: {replicas: 0}", "Progressing", "no status yet" },
    { "Deployment", "status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}", "Progressing", "latest edit" },
    { "Deployment", "status: {%s, replicas: 2, updatedReplicas: 1, availableReplicas: 1}", "Progressing", "old pods" },
    { "Deployment", "spec: {selector: {matchLabels: {app: web}}}, status: {%s, replicas: 1, updatedReplicas: 1}", "Progressing", "0 of 1 pods are available; the image shop:9 cannot be pulled" },
    { "Deployment", "status: {%s, conditions: [{type: ReplicaFailure, status: 'True', message: over quota}]}", "Progressing", "over quota" },
    { "Deployment", "status: {%s, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}", "Failed", "deadline" },
    { "Deployment", "spec: {paused: true}, status: {%s}", "Healthy" },
    { "Deployment", "spec: {replicas: 0}, status: {%s}", "Healthy" },
    { "StatefulSet", "status: {%s, readyReplicas: 1, updatedReplicas: 1}", "Healthy" },
    { "StatefulSet", "status: {%s, readyReplicas: 1}", "Progressing", "0 of 1 pods are updated" },
    { "StatefulSet", "spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {%s, readyReplicas: 3, updatedReplicas: 1}", "Healthy" },
    { "StatefulSet", "spec: {updateStrategy: {type: OnDelete}}, status: {%s, readyReplicas: 1}", "Healthy" },
    { "DaemonSet", "status: {%s, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 1}", "Progressing", "1 of 2" },
    { "DaemonSet", "status: {%s, desiredNumberScheduled: 0}", "Healthy" },
    { "Job", "status: {active: 1}", "Progressing", "not completed" },
    { "Job", "status: {conditions: [{type: Complete, status: 'True'}]}", "Healthy" },
    { "Pod", "spec: {restartPolicy: Never}, status: {phase: Running, containerStatuses: [{}], conditions: [{type: Ready, status: 'True'}]}", "Progressing", "Running" },
    { "Pod", "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}", "Healthy" },
    { "Pod", "status: {phase: Failed}", "Failed" },
    { "PersistentVolumeClaim", "spec: {storageClassName: lazy}, status: {phase: Pending}", "Healthy" },
    { "PersistentVolumeClaim", "spec: {storageClassName: eager}, status: {phase: Pending}", "Progressing", "not bound" },
    { "PersistentVolumeClaim", "spec: {storageClassName: typo}", "Progressing", "no StorageClass typo" },
    { "PersistentVolumeClaim", "spec: {storageClassName: eager}, status: {phase: Bound}", "Healthy" },
    { "CustomResourceDefinition", "status: {conditions: [{type: NamesAccepted, status: 'False', message: in use}]}", "Failed", "in use" },
    { "ClusterServiceVersion", "status: {phase: Failed, message: no group, conditions: [{phase: Pending}]}", "Degraded", "no group" },
    { "ClusterServiceVersion", "status: {phase: Succeeded}", "Healthy" },
    { "Subscription", "status: {installedCSV: db.v1}", "Progressing", "db.v1 is Installing" },
    { "Subscription", "status: {conditions: [{type: ResolutionFailed, status: 'True'}]}", "Degraded", "ResolutionFailed" },
    { "Subscription", "status: {installedCSV: db.v2, currentCSV: db.v2, conditions: [{type: InstallPlanMissing, status: 'True'}]}", "Healthy" },
    { "Subscription", "status: {installedCSV: db.v1, currentCSV: db.v1, conditions: [{type: InstallPlanMissing, status: 'True'}]}", "Progressing", "db.v1 is Installing" },
    { "Subscription", "status: {installedCSV: db.v2, currentCSV: db.v3, conditions: [{type: InstallPlanMissing, status: 'True'}]}", "Degraded", "InstallPlanMissing" },
    { "Subscription", "status: {installedCSV: db.v2, conditions: [{type: ResolutionFailed, status: 'True', message: 'no package, subscription gone exists'}]}", "Healthy" },
    { "Subscription", "status: {installedCSV: db.v2, conditions: [{type: ResolutionFailed, status: 'True', message: 'no channel, subscription here exists'}]}", "Degraded", "no channel" },
    { "Subscription", "status: {installedCSV: db.v2, conditions: [{type: ResolutionFailed, status: 'True', message: 'subscription here exists, clusterserviceversion db.v0 exists and is not referenced'}]}", "Healthy" },
    { "Subscription", "status: {installedCSV: db.v2, conditions: [{type: InstallPlanPending, status: 'True', reason: Installing}]}", "Progressing", "Installing" },
    { "Subscription", "status: {installedCSV: db.v2, conditions: [{type: InstallPlanPending, status: 'True', reason: RequiresApproval}]}", "Healthy" },
    { "Widget", "status: {observedGeneration: '1', phase: Healthy}", "Progressing", "latest edit" },
    { "Widget", "status: {conditions: [{type: Ready, status: 'True', observedGeneration: '1'}]}", "Progressing", "latest edit" },
    { "Widget", "status: {observedGeneration: '1', conditions: [{type: Seeded, status: 'True'}]}", "Progressing", "latest edit", wait = "Seeded" },
    { "Widget", "status: {observedGeneration: '2', phase: Healthy}", "Healthy" },
    { "Widget", "status: {observedGeneration: '0e12', phase: Healthy}", "Healthy" },
    { "Widget", "status: {ingress: [{conditions: [{type: Admitted, status: 'False', message: host is taken}]}]}", "Degraded", "Admitted is False: host is taken" },
    { "Widget", "status: {ingress: [{conditions: [{type: Admitted, status: 'True'}]}]}", "Healthy" },
    { "Widget", "status: {ingress: []}", "Progressing", "no status yet" },
    { "Widget", "status: {conditions: [{type: Programmed, status: 'True'}, {type: Accepted, status: 'False'}]}", "Degraded", "Accepted is False" },
    { "Widget", "status: {conditions: [{type: Accepted, status: Unknown, reason: Pending}]}", "Progressing", "Accepted is Unknown" },
    { "Widget", "status: {parents: [{conditions: [{type: Accepted, status: 'True', observedGeneration: 1}]}]}", "Progressing", "latest edit" },
    { "Widget", "status: {parents: [{conditions: [{type: Accepted, status: 'False', observedGeneration: 1}]}, {conditions: [{type: Accepted, status: 'True', %s}]}]}", "Healthy" },
    { "Widget", "status: {conditions: [{type: NotReady, status: 'True', reason: Creating}]}", "Progressing", "NotReady is True" },
    { "Widget", "status: {conditions: [{type: NotReady, status: 'True', reason: InvalidResourceException}]}", "Degraded" },
    { "Widget", "status: {conditions: [{type: Ready, status: 'True'}, {type: Synced, status: 'False', reason: ReconcileError}]}", "Degraded", "Synced is False" },
    { "Widget", "status: {conditions: [{type: Ready, status: 'True'}, {type: BackupFailed, status: 'True'}, {type: CacheHealthy, status: 'False'}]}", "Healthy" },
    { "Widget", "status: {conditions: [{type: Available, status: 'True'}, {type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]}", "Degraded" },
    { "Widget", "status: {conditions: [{type: SpecError, status: 'True'}]}", "Degraded" },
    { "Widget", "status: {conditions: [{type: SpecError, status: 'False'}, {type: Paused, status: 'False', reason: NoErrors}]}", "Healthy" },
    { "Widget", "status: {conditions: [{type: example.test/pods-healthy, status: 'False'}]}", "Progressing" },
    { "Widget", "status: {conditions: [{type: Deployed, status: 'True'}, {type: UpdateAvailable, status: 'False'}]}", "Healthy" },
    { "Widget", "status: {conditions: [{type: Published, status: 'False', reason: UploadFailed}]}", "Degraded" },
    { "Widget", "status: {conditions: [{type: Complete, status: 'True', reason: JobFailed}]}", "Degraded" },
    { "Widget", "status: {phase: Degraded, conditions: [{type: Available, status: 'True'}]}", "Degraded", "it is Degraded" },
    { "Widget", "status: {phase: Ready, health: red}", "Degraded", "health is red" },
    { "Widget", "status: {shopStatus: IN_PROGRESS}", "Progressing", "shopStatus is IN_PROGRESS" },
    { "Widget", "status: {state: Unavailable}", "Progressing" },
    { "Widget", "status: {result: {state: CONFIG_ERROR}}", "Degraded", "result.state is CONFIG_ERROR" },
    { "Widget", "status: {ready: false, error: {message: no such volume}}", "Degraded", "no such volume" },
    { "Widget", "status: {ready: false, error: ''}", "Progressing", "ready is false" },
    { "Widget", "status: {phase: Running, backupStatus: Pending, lastBackup: {phase: Failed}, runs: [{phase: Failed}]}", "Healthy" },
    { "Widget", "status: {conditions: [{type: Ready, status: 'False', message: warming}]}", "Progressing", "Ready is False: warming" },
    { "Widget", "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", "Progressing", "latest edit" },
    { "Widget", "status: {conditions: [{type: Available, status: 'True'}, {type: Progressing, status: 'True'}]}", "Healthy" },
    { "Widget", "status: {conditions: [{type: Ready, status: 'True'}, {type: Reconciling, status: 'True'}]}", "Progressing" },
    { "Widget", "status: {conditions: [{type: Stalled, status: 'True'}]}", "Degraded" },
    { "Widget", "status: {conditions: [{type: Succeeded, status: 'False'}]}", "Failed" },
    { "Widget", "status: {conditions: [up, 3, null]}", "Healthy" },
    { "Widget", "status: {phase: Failed}", "Degraded", "it is Failed" },
    { "Widget", "status: {state: Installing}", "Progressing" },
    { "Widget", "status: {conditions: [{type: Failure, status: 'True'}]}", "Degraded" },
    { "Widget", "status: {conditions: [{type: Running, status: 'True', reason: Running}]}", "Progressing" },
    { "Widget", "status: {conditions: [{type: Running, status: 'True', reason: Successful}]}", "Healthy" },
    { "Widget", "status: {conditions: [{type: Seeded, status: 'True'}]}", "Healthy", wait = "seeded" },
    { "Job", "status: {conditions: [{type: Failed, status: 'True'}]}", "Failed", wait = "Complete" },
    { "Widget", "status: {conditions: fine}", "Healthy" },
    { "Widget", "status: {conditions: [{type: Ready, status: true}]}", "Healthy" },
    { "Widget", "status: {conditions: [{type: Ready, status: 'True'}]}", "Progressing", "no condition Seeded", wait = "Seeded" },
    { "Widget", "status: {conditions: [{type: Seeded, status: 'True'}]}", "Healthy", wait = "Seeded" },
  }) do
    local fields = case[2]:format(SEEN)
    it(("of a %s with %s is %s"):format(case[1], fields, case[3]), function()
      local yaml = ("# a manifest\n{apiVersion: %s, kind: %s, %s}"):format(API_VERSIONS[case[1]] or "v1", case[1], fields)
      local health = judge(world, yaml, case.wait)
      assert.equal(case[3], health.status, health.message)
      assert.matches(case[4] or "", health.message or "", 1, true)
    end)
  end

  it("gives a controller ten seconds to write a first status, once for all in a phase", function()
    local waiting = manifests.world({ v1 = doc("Widget", "a") .. doc("Widget", "b") })
    assert.matches("Widget default/a: it has no status yet", manifests.deploy(waiting).status.message)
    waiting:advance(11)
    assert.equal("Succeeded", helpers.status(waiting).phase)
  end)

  it("names the objects that pass only because their status is not understood", function()
    local waiting = manifests.world({ v1 = doc("Widget", "known") .. doc("Widget", "odd") })
    manifests.deploy(waiting)
    waiting:patch(manifests.find(waiting, "Widget", "known"), { status = { phase = "Ready" } })
    local status = manifests.report(waiting, "Widget", "odd", { state = 2 })
    assert.same({ "Succeeded", "HealthUnknown" }, { status.phase, status.warnings[1].reason })
    assert.matches("not understood: Widget default/odd. ", status.warnings[1].message, 1, true)
  end)

  it("fails what stays Degraded for ten minutes, and not what recovers", function()
    for _, recovers in ipairs({ true, false }) do
      local waiting = manifests.world({ v1 = doc("Widget", "a") })
      manifests.deploy(waiting)
      manifests.report(waiting, "Widget", "a", { conditions = { { type = "Degraded", status = "True" } } })
      waiting:advance(500)
      if recovers then
        manifests.report(waiting, "Widget", "a", { conditions = { { type = "Ready", status = "False" } } })
      end
      waiting:advance(200)
      assert.equal(recovers and "Running" or "Failed", helpers.status(waiting).phase)
    end
  end)
end)

describe("a health script", function()
  local WIDGET =
    "# a manifest\n{apiVersion: example.test/v1, kind: Widget, spec: {size: 3.0, gone: null}, status: {parts: [a, b]}}"

  local function verdict(policy, yaml)
    return judge(manifests.world({}, { policy = policy }), yaml or WIDGET)
  end

  local function says(expression)
    return ("hs = {}\nhs.status = 'Degraded'\nhs.message = %s\nreturn hs"):format(expression)
  end

  -- stylua: ignore
  for expression, message in pairs({
    ["obj.spec.size .. ' of ' .. table.getn(obj.status.parts)"] = "3 of 2",
    ["tostring(obj.spec.gone == nil and undefined == nil)"] = "true",
    ["string.format('%s %s', unpack(obj.status.parts)):upper()"] = "A B",
    ["require('os').date('!%Y-%m-%dT%H:%M:%SZ')"] = "2026-01-05T12:00:00Z",
    ["os.time() - os.time({ year = '2025', month = 13, day = 5, hour = 11, min = 59, sec = 30 })"] = "30",
    ["os.time(os.date('!*t')) - os.time()"] = "0",
    ["tostring(rt or io or load)"] = "nil",
  }) do
    it("can use " .. expression, function()
      assert.same({ status = "Degraded", message = message }, verdict({ ["health/example.test/Widget/health.lua"] = says(expression) }))
    end)
  end

  it("is found by its most exact name, and wins over a built-in rule", function()
    local policy = {
      ["health._.test._.lua"] = says("'group'"),
      ["health.example.test.Widget.lua"] = says("'kind'"),
      ["health/Namespace.lua"] = says("'core'"),
    }
    assert.equal("kind", verdict(policy).message)
    assert.equal("group", verdict(policy, (WIDGET:gsub("Widget", "Gadget"))).message)
    assert.equal("core", verdict(policy, "apiVersion: v1\nkind: Namespace").message)
    assert.equal("Healthy", verdict(policy, "apiVersion: v1\nkind: Service").status)
  end)

  for _, file in ipairs({ "health/example.test/widget/health.lua", "health.example.test.widget.lua" }) do
    it("may be for a kind in lower case, as " .. file, function()
      local policy = { [file] = says("obj.kind"), ["health/helpers.lua"] = "return {}" }
      policy["site.lua"] = 'return require("health.helpers")'
      assert.equal("widget", verdict(policy, (WIDGET:gsub("Widget", "widget"))).message)
      assert.equal("Widget", verdict(policy).message)
    end)
  end

  it("that fails, or returns nonsense, gives Unknown; one with no opinion leaves it to the rules", function()
    for text, expected in pairs({
      ["return obj.no.such"] = { "Unknown", "Widget.lua:1:" },
      ["return 'Healthy'"] = { "Unknown", "must return a table" },
      ["return { status = 'Failed' }"] = { "Unknown", "the status Failed" },
      ["return {}"] = { "Healthy", "" },
    }) do
      local health = verdict({ ["health.example.test.Widget.lua"] = text })
      assert.equal(expected[1], health.status)
      assert.matches(expected[2], health.message or "", 1, true)
    end
  end)

  it("that does not compile is rejected with its line", function()
    local _, fault = pcall(manifests.world, {}, { policy = { ["health/example.test/Widget.lua"] = "\nif then" } })
    assert.matches("health/example.test/Widget.lua:2:", fault, 1, true)
  end)

  it("holds a rollout up, and one that loops holds up only its own", function()
    local policy = { ["health.ConfigMap.lua"] = "while obj.data.loop do end\nreturn { status = obj.data.state }" }
    local world = manifests.world({ v1 = doc("ConfigMap", "a", nil, "data: {state: Suspended}") }, { policy = policy })
    assert.matches("ConfigMap default/a: it is Suspended", manifests.deploy(world).status.message)
    world:expect_error("processor time")
    world:patch(manifests.find(world, "ConfigMap", "a"), { data = { loop = "yes" } })
    world:advance(1)
    assert.equal("Blocked", helpers.condition(helpers.status(world), "Ready").reason)
    world:patch(manifests.find(world, "ConfigMap", "a"), { data = { loop = world.rt.json.null, state = "Healthy" } })
    world:advance(15)
    assert.equal("Succeeded", helpers.status(world).phase)
  end)
end)
