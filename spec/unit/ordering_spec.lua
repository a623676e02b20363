local helpers = require("spec.support.world")

local status = helpers.status

local function set_defaults(world, data)
  local metadata = { namespace = world.namespace, name = "itz-deployer-defaults" }
  world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = metadata, data = data })
  world:settle()
end

describe("dependsOn", function()
  local world
  before_each(function()
    world = helpers.new()
  end)

  local function deploy(name, ...)
    local list = {}
    for index, dependency in ipairs({ ... }) do
      list[index] = { name = dependency }
    end
    return world:deploy({ dependsOn = list[1] and list or nil }, { name = name })
  end

  local function reason(name)
    return helpers.condition(status(world, name), "Ready").reason
  end

  it("names what it waits for, and is woken by each change, also after a reload", function()
    deploy("app", "db")
    assert.same(
      { "DependencyMissing", "Waiting for db, which does not exist." },
      { reason("app"), status(world).message }
    )
    local db = deploy("db")
    assert.equal("DependencyPending", reason("app"))
    world:load({})
    world:settle()
    world:finish(db, "Failed")
    world:advance(1000)
    assert.same({ "Pending", "DependencyFailed" }, { status(world).phase, reason("app") })
    world:finish(helpers.annotate(world, db, "rerun", "1"))
    assert.equal("Running", status(world).phase)
  end)

  it("does not take a success for the answer to a rerun that has yet to begin", function()
    local db = world:finish(deploy("db"))
    local clear = world:fail({ verb = "status" })
    helpers.annotate(world, db, "rerun", "1")
    deploy("app", "db")
    assert.equal(1, #world:list("PipelineRun"))
    clear()
    world:advance(10)
    world:finish(db)
    assert.equal("Running", status(world).phase)
  end)

  it("waits for all of them, in its own namespace", function()
    world:finish(deploy("one"))
    world:finish(world:deploy({}, { name = "two", namespace = "other" }))
    assert.equal("Waiting for two, which does not exist.", deploy("app", "one", "two").status.message)
  end)

  it("shows a cycle to those in it, until it is broken", function()
    deploy("a", "b")
    deploy("outside", "a")
    deploy("b", "c")
    local c = deploy("c", "a")
    assert.equal("dependsOn is a cycle: a -> b -> c -> a", status(world, "a").message)
    assert.same({ "DependencyCycle", "DependencyPending" }, { reason("c"), reason("outside") })
    assert.matches("self %-> self", deploy("self", "self").status.message)
    world:patch(c, { spec = { dependsOn = world.rt.json.null } })
    assert.same({ "Running", "DependencyPending" }, { status(world, "c").phase, reason("a") })
  end)

  it("shows at once a cycle that leads through a suspended Deployment, and its end", function()
    deploy("a", "b")
    world:deploy({ dependsOn = { { name = "c" } }, suspend = true }, { name = "b" })
    local c = deploy("c", "missing")
    world:patch(c, { spec = { dependsOn = { { name = "a" } } } })
    assert.equal("dependsOn is a cycle: a -> b -> c -> a", status(world, "a").message)
    world:delete(c)
    assert.equal("DependencyPending", reason("a"))
  end)

  it("names just the cycles that there are, whatever the order of the edits", function()
    math.randomseed(7)
    local edges = {}
    local function leads_to(from, goal, seen)
      for _, name in ipairs(edges[from] or {}) do
        if name == goal or (not seen[name] and leads_to(name, goal, rawset(seen, name, true))) then
          return true
        end
      end
      return false
    end
    for _ = 1, 60 do
      local name, first, second = "d" .. math.random(7), "d" .. math.random(7), "d" .. math.random(8, 12) % 9
      local existing = world:get("Deployment", name)
      edges[name] = not (existing and math.random(4) == 1) and { first, first ~= second and second or nil } or nil
      if not edges[name] then
        world:delete(existing)
      elseif existing then
        local list = { { name = first }, edges[name][2] and { name = second } }
        world:patch(existing, { spec = { dependsOn = list } })
      else
        deploy(name, table.unpack(edges[name]))
      end
      for other in pairs(edges) do
        assert.equal(leads_to(other, other, {}), reason(other) == "DependencyCycle", other)
      end
    end
  end)
end)

describe("admission", function()
  local world

  local function apply(namespace, count, spec)
    for index = 1, count do
      world:apply({
        apiVersion = "techzone.techzone.ibm.com/v1alpha1",
        kind = "Deployment",
        metadata = { namespace = namespace, name = ("app-%02d"):format(count - index + 1) },
        spec = { repoName = "app", release = "v1", suspend = spec and spec.suspend },
      })
      world.now = world.now + 1
    end
  end

  local function running()
    local keys, found = {}, {}
    for _, deployment in ipairs(world:list("Deployment")) do
      if deployment.status.phase == "Running" then
        keys[#keys + 1], found[#found + 1] =
          deployment.metadata.namespace .. "/" .. deployment.metadata.name, deployment
      end
    end
    return keys, found
  end

  it("holds both limits in a burst and across a restart, oldest first", function()
    world = helpers.new({ settings = { maxRunning = "3", maxRunningPerNamespace = "2" } })
    apply("a", 5)
    apply("b", 5)
    world:settle()
    assert.same({ "a/app-04", "a/app-05", "b/app-05" }, (running()))
    world:restart()
    world:advance(600)
    assert.equal(3, #world:list("PipelineRun"))
    assert.equal("Queued", helpers.condition(status(world, "app-01", "a"), "Ready").reason)
    for finished = 1, 10 do
      local _, deployments = running()
      assert.is_true(#deployments <= 3 and #world:list("PipelineRun") <= finished + 2)
      world:finish(deployments[1])
    end
    assert.same({}, (running()))
  end)

  it("gives a namespace with one Deployment the next place, however many another has", function()
    world = helpers.new({ settings = { maxRunning = "1" } })
    apply("crowd", 30)
    world:settle()
    apply("single", 1)
    world:settle()
    world:finish(select(2, running())[1])
    assert.same({ "single/app-01" }, (running()))
  end)

  it("gives no slot to one that waits for something else, and none twice after a lost reply", function()
    world = helpers.new({ settings = { maxRunning = "1" } })
    apply("asleep", 1, { suspend = true })
    apply("b", 2)
    world:fail({ verb = "status", skip = 3, times = 1, lost = true })
    world:advance(10)
    assert.same({ "b/app-02" }, (running()))
  end)

  for fault, code in pairs({ raises = 'error("broken")', fails = 'return nil, { message = "broken" }' }) do
    it("takes the place back from one whose admit hook " .. fault, function()
      local hook = "return { admit = function(_, it) if it.spec.values then %s end end }"
      world = helpers.new({ settings = { maxRunning = "1" }, policy = { ["site.lua"] = hook:format(code) } })
      world:expect_error("broken")
      local first = world:deploy({}, { namespace = "b", name = "first" })
      world:patch(world:deploy({}, { namespace = "a" }), { spec = { values = { size = 1 } } })
      world:deploy({}, { namespace = "b" })
      world:finish(first)
      world:advance(60)
      assert.same({ "b/app" }, (running()))
    end)
  end

  it("follows a limit in itz-deployer-defaults as it changes", function()
    world = helpers.new()
    set_defaults(world, { maxRunning = "1" })
    apply("a", 3)
    world:settle()
    set_defaults(world, { maxRunning = "2" })
    assert.equal(2, #running())
  end)

  it("fills a limit that is raised by more places than one reconcile hands out", function()
    world = helpers.new({ settings = { maxRunning = "1" } })
    apply("a", 104)
    world:settle()
    world:patch(world:get("ConfigMap", "itz-deployer-config", world.namespace), { data = { maxRunning = "103" } })
    assert.equal(103, #running())
  end)

  it("counts what started while there was no limit", function()
    world = helpers.new({ settings = { maxRunning = "2" } })
    local config = world:get("ConfigMap", "itz-deployer-config", world.namespace)
    apply("a", 1)
    world:settle()
    world:patch(config, { data = { maxRunning = "" } })
    apply("b", 1)
    world:settle()
    world:patch(config, { data = { maxRunning = "2" } })
    apply("c", 1)
    world:settle()
    assert.same({ "a/app-01", "b/app-01" }, (running()))
  end)

  it("lets everyone go when the limit is removed", function()
    world = helpers.new({ settings = { maxRunning = "1" } })
    apply("a", 3)
    world:settle()
    world:patch(world:get("ConfigMap", "itz-deployer-config", world.namespace), { data = { maxRunning = "" } })
    assert.equal(3, #running())
  end)
end)

describe("banners at scale", function()
  local function texts(world)
    local all = {}
    for index, banner in ipairs(world:list("ConsoleNotification")) do
      all[index] = banner.spec.backgroundColor .. " " .. banner.spec.text
    end
    return all
  end

  it("count a success in the summary once, through a rerun and a change of bannerTTL", function()
    local world = helpers.new({ settings = { banners = "summary", bannerTTL = "10s" } })
    local done = world:finish(world:deploy())
    world:finish(helpers.annotate(world, done, "rerun", "1"))
    world:advance(2)
    assert.same({ "#198038 Deployments: 1 succeeded" }, texts(world))
    world:advance(10)
    assert.same({}, texts(world))
    world:patch(world:get("ConfigMap", "itz-deployer-config", world.namespace), { data = { bannerTTL = "1h" } })
    world:advance(2)
    assert.same({ "#198038 Deployments: 1 succeeded" }, texts(world))
  end)

  it("are one summary in the colour of the worst", function()
    local world = helpers.new({ settings = { banners = "summary", bannerTTL = "1h" } })
    world:finish(world:deploy({}, { name = "done" }))
    local one, two = world:deploy({}, { name = "one" }), world:deploy({}, { name = "two" })
    world:advance(2)
    assert.same({ "#0043CE Deployments: 2 running, 1 succeeded" }, texts(world))
    world:finish(one, "Failed")
    world:advance(3600)
    assert.same({ "#C00000 Deployments: 1 failed, 1 running" }, texts(world))
    world:delete(one)
    world:patch(world:get("ConfigMap", "itz-deployer-config", world.namespace), { data = { banners = "each" } })
    assert.same({ "#0043CE CR '" .. two.metadata.name .. "' is running..." }, texts(world))
  end)

  it("become a summary as soon as itz-deployer-defaults asks for one", function()
    local world = helpers.new()
    set_defaults(world, { banners = "off" })
    world:deploy()
    set_defaults(world, { banners = "summary" })
    assert.same({ "#0043CE Deployments: 1 running" }, texts(world))
  end)

  it("go after bannerTTL if they are green, and stay gone", function()
    local world = helpers.new({ settings = { bannerTTL = "10m" } })
    world:finish(world:deploy({}, { name = "good" }))
    world:finish(world:deploy({}, { name = "bad" }), "Failed")
    world:advance(599)
    assert.equal(2, #texts(world))
    world:advance(2)
    world:restart()
    world:settle()
    assert.same({ "#C00000 CR 'bad' failed: StepFailed" }, texts(world))
  end)
end)

describe("a queue", function()
  it("counts a turn that left no trace in status", function()
    local world = helpers.new({ settings = { maxRunning = "1", pipelineNamespaces = "*" } })
    local first = world:deploy({}, { name = "a", namespace = "crowd" })
    world:deploy({}, { name = "b", namespace = "crowd" })
    world:advance(2)
    world:deploy({}, { name = "one", namespace = "small" })
    world:delete(first)
    assert.equal("Running", helpers.status(world, "one", "small").phase)
  end)

  it("serves a namespace's only Deployment before the second of another's 500", function()
    local world = helpers.new({ settings = { maxRunning = "1", pipelineNamespaces = "*" } })
    local first = world:deploy({}, { name = "a1", namespace = "crowd" })
    for index = 2, 500 do
      local metadata = { name = "a" .. index, namespace = "crowd" }
      world:apply({ apiVersion = first.apiVersion, kind = first.kind, metadata = metadata, spec = first.spec })
    end
    world:advance(2)
    assert.equal("Queued", world:deploy({}, { name = "one", namespace = "small" }).status.admission)
    world:finish(first)
    assert.equal("Running", helpers.status(world, "one", "small").phase)
  end)

  it("outlasts a typo in its limit", function()
    local world = helpers.new({ settings = { maxRunning = "0" } })
    world:deploy()
    world:advance(1000)
    assert.equal("BadSettings", helpers.condition(helpers.status(world), "Ready").reason)
  end)
end)
