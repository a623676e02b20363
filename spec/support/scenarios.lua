---Stories that between them pass through most of the policy, for specs of what must hold for all of it. Each takes a
---function that it gives its world before anything is reconciled, and asserts enough to show that it ran its course.
local Bench = require("spec.support.olm.mock")
local AwxWorld = require("spec.support.awx_world")
local Tower = require("spec.support.tower_world")
local example = require("spec.support.tower_example")
local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local scenarios = {}

local TASK = "{apiVersion: tekton.dev/v1, kind: Task, metadata: {name: %s}, spec: {steps: [{name: a, image: a}]}}"

local function expect(world, name, phase)
  local status = helpers.status(world, name)
  assert(status.phase == phase, ("%s is %s, not %s: %s"):format(name, status.phase, phase, status.message))
end

function scenarios.lifecycle(observe)
  local world = helpers.new({ settings = { maxRunning = "2", banners = "summary" } })
  observe(world)
  local values = { size = "large", zone = "a", flags = { b = true, a = false } }
  local first = world:deploy({ values = values, postDeployment = { repoName = "app", release = "v1" } }, { name = "a" })
  local second = world:deploy({ ansible = helpers.PLAYBOOK, values = values }, { name = "b" })
  local queued = world:deploy({}, { name = "c" })
  local dependant = world:deploy({ dependsOn = { { name = "a" }, { name = "b" } } }, { name = "d" })
  world:deploy({ release = "v9" }, { name = "e" })
  expect(world, "c", "Pending")
  world:finish(second, "Failed")
  world:advance(5)
  helpers.annotate(world, queued, "cancel", "1")
  world:patch(world:run_of(queued), { status = { conditions = { { type = "Succeeded", status = "False" } } } })
  world:finish(first)
  world:advance(5)
  world:finish(world:get("Deployment", "a-post-deploy"))
  helpers.annotate(world, second, "rerun", "1")
  world:advance(5)
  world:finish(second)
  world:advance(5)
  world:finish(dependant)
  expect(world, "d", "Succeeded")
  expect(world, "e", "Failed")
  world:delete(first)
  world:delete(dependant)
  world:advance(20)
  assert(not world:get("Deployment", "a"))
end

function scenarios.manifests(observe)
  local document = manifests.document
  local kept = document("Namespace", "shop") .. document("ConfigMap", "a", "labels: {x: '1', z: '2'}", "data: {k: v}")
  local world = manifests.world({
    v1 = kept .. document("ConfigMap", "b") .. document("Service", "c") .. document("Secret", "d"),
    v2 = kept .. document("ConfigMap", "e", "namespace: shop") .. document("Widget", "f"),
    v3 = kept .. document("ConfigMap", "g", "labels: {'a b': c}") .. document("ConfigMap", "h", "labels: {'d e': f}"),
  })
  observe(world)
  manifests.deploy(world)
  expect(world, "app", "Succeeded")
  manifests.upgrade(world, "v2")
  world:advance(30)
  assert(not manifests.find(world, "ConfigMap", "b"))
  manifests.upgrade(world, "v3")
  expect(world, "app", "Failed")
  manifests.delete(world)
  assert(not manifests.find(world, "ConfigMap", "a"))
end

function scenarios.helm(observe)
  local world = helpers.new()
  observe(world)
  world:allow("default", "pipeline")
  local helm = { chart = "oci://registry.example.test/shop", version = "1.0.0" }
  local deployment = world:deploy({ helm = helm, values = { b = 1, a = 2 } })
  local labels = { owner = "helm", name = "app", version = "1", status = "deployed" }
  labels["techzone.ibm.com/owner-namespace"], labels["techzone.ibm.com/owner-name"] = "default", "app"
  world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "record", labels = labels } })
  world:delete(world:finish(deployment))
  local complete = { status = { conditions = { { type = "Complete", status = "True" } } } }
  world:patch(assert(world:get("Job", "app-helm-uninstall")), complete)
  assert(not world:get("Deployment", "app"))
end

function scenarios.tower(observe)
  local tower = Tower.start()
  observe(tower.world)
  tower:apply("Team", "blue", "{name: blue, organization: Ops, description: first}")
  tower:apply("Team", "odd", "{name: odd, organization: Ops, colour: red, size: 3}")
  tower:ensure("Organization", "ops", "{name: Ops}")
  tower:ensure("User", "ann", { username = "ann", password = example.PASSWORDS.deployer })
  tower:ensure("Inventory", "hosts", "{name: hosts, organization: Ops, variables: {b: 1, a: 2}}")
  tower:ensure("Team", "blue", "{name: blue, organization: Ops, description: second}")
  tower:apply("Team", "twin", "{name: blue, organization: Ops}")
  tower:delete("Team", "twin")
  tower:delete("Team", "blue")
  tower.world:advance(10)
  assert(not tower.awx:find("teams", "blue"))
  Tower.stop()
end

function scenarios.bootstrap(observe)
  local settings = { argoCDRepoURL = "https://git.example.test/tasks.git", pipelineNamespaces = "default team-*" }
  local world = helpers.new({ settings = settings })
  local function push(...)
    local files = {}
    for _, name in ipairs({ ... }) do
      files["tasks/" .. name .. ".yaml"] = TASK:format(name)
    end
    world:repository("tasks", { ["refs/heads/main"] = files })
  end
  observe(world)
  push("greet", "old")
  world:apply({ apiVersion = "v1", kind = "Namespace", metadata = { name = "team-a" } })
  local repair = world:fail({ verb = "create", kind = "Task" })
  world:deploy()
  expect(world, "app", "Pending")
  repair()
  world:advance(61)
  expect(world, "app", "Running")
  push("greet", "new")
  world:advance(61)
  assert(world:get("Task", "new", "team-a"))
end

function scenarios.operators(observe)
  local bench = Bench.new({ "v0" })
  observe(bench.world)
  bench.olm:offer({ name = "db" })
  bench.olm:offer({ name = "queue" })
  Bench.expect(bench:install("app", { { package = "queue" }, { package = "db" } }), "Succeeded")
end

function scenarios.awx(observe)
  local awx = AwxWorld.new()
  observe(awx.world)
  awx:deploy({ values = { b = "1", a = "2" } })
  awx:finish({ status = "successful", event_processing_finished = true })
  expect(awx.world, "app", "Succeeded")
end

return scenarios
