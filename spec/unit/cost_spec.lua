-- What a Deployment costs, in counts. docs/contributing/performance.md has the times.
local helpers = require("spec.support.world")
local mock = require("deployer.mock")

describe("the cost of a Deployment", function()
  local world, reconciles

  local function writes()
    local made = {}
    for index, write in ipairs(world.writes) do
      made[index] = write.verb .. " " .. write.kind
    end
    world.writes = {}
    return made
  end

  before_each(function()
    world, reconciles = mock.new(), {}
    world:deploy({}, { name = "first" })
    writes()
    for _, controller in ipairs(world.runner.controllers) do
      local reconcile = controller.declaration.reconcile
      controller.declaration.reconcile = reconcile
        and function(...)
          reconciles[controller.name] = (reconciles[controller.name] or 0) + 1
          return reconcile(...)
        end
    end
  end)

  it("is one reconcile, six writes and an Event to launch", function()
    local deployment = world:deploy()
    assert.same({
      "patch Deployment",
      "create Pipeline",
      "create PipelineRun",
      "status Deployment",
      "patch PipelineRun",
      "apply ConsoleNotification",
    }, writes())
    assert.equal(1, #world:events(deployment))
    assert.same({ deployment = 1 }, reconciles)
  end)

  it("is one reconcile, three writes and an Event to finish, and nothing after that", function()
    local deployment = world:finish(world:get("Deployment", "first"))
    world:advance(200)
    assert.same({ "patch Deployment", "status Deployment", "apply ConsoleNotification" }, writes())
    assert.equal(2, #world:events(deployment))
    assert.is_true(reconciles.deployment <= 2) -- the mock does not drop the resync that was due
  end)

  it("is no write while it runs, and resyncs that fall together", function()
    helpers.take_up(world, world:get("Deployment", "first"))
    world:advance(2)
    helpers.take_up(world, world:deploy())
    writes()
    reconciles.deployment = 0
    world:advance(27.5)
    assert.equal(0, reconciles.deployment)
    world:advance(1)
    assert.same({ 2, {} }, { reconciles.deployment, writes() })
  end)

  it("is no list of the others under a limit, or for a summary", function()
    local config = world:get("ConfigMap", "itz-deployer-config", world.namespace)
    world:patch(config, { data = { maxRunning = "1", banners = "summary" } })
    local second = world:deploy({}, { name = "second" })
    world:advance(2)
    for _, controller in ipairs(world.runner.controllers) do
      local reconcile = controller.declaration.reconcile
      if controller.name == "admission" or controller.name == "summary-banner" then
        function controller.declaration.reconcile(rt, ...)
          local kube = setmetatable({ page = error, list = error, cached_list = error }, { __index = rt.kube })
          return reconcile(setmetatable({ kube = kube }, { __index = rt }), ...)
        end
      end
    end
    world:finish(world:get("Deployment", "first"))
    world:deploy({}, { name = "third" })
    world:delete(second)
    world:advance(2)
    assert.equal("Running", world:get("Deployment", "third").status.phase)
    assert.equal("Deployments: 1 running, 1 succeeded", world:list("ConsoleNotification")[1].spec.text)
  end)

  it("is no read from Git for files that were just read", function()
    world:fail({ verb = "read" })
    assert.equal("Running", world:deploy().status.phase)
  end)

  it("shares nothing of its own with the next Deployment of the same files, and warns both", function()
    local run =
      "{apiVersion: tekton.dev/v1, kind: PipelineRun, spec: {PipelineSpec: {tasks: [{name: a, taskRef: {name: a}}]}}}"
    world:repository("shared", { v1 = { ["pipelinerun.yaml"] = run } })
    for name, values in pairs({ a = { a = "1" }, b = { b = "1" } }) do
      local deployment = world:deploy({ repoName = "shared", release = "v1", values = values }, { name = name })
      assert.same({ { name = name, value = "1" } }, world:run_of(deployment).spec.params)
      assert.equal("KeyCase", world:events(deployment)[1].reason)
    end
  end)
end)

describe("among many Deployments, the cost of each", function()
  local world, reconciles, reads

  ---Counts the Deployment controller's reconciles, and the objects that any controller reads from a cache.
  local function start(options)
    world, reconciles, reads = mock.new(options), 0, 0
    world:settle()
    for _, controller in ipairs(world.runner.controllers) do
      local reconcile, kube = controller.declaration.reconcile, controller.kube
      if controller.name == "deployment" then
        kube = require("deployer.mock.kube").new(world, controller.by_kind)
        controller.kube = kube
        function controller.declaration.reconcile(...)
          reconciles = reconciles + 1
          return reconcile(...)
        end
      end
      for _, verb in ipairs(kube and { "cached", "cached_list" } or {}) do
        local read = kube[verb]
        kube[verb] = function(ref, ...)
          reads = reads + (ref.kind == "Deployment" and 1 or 0)
          return read(ref, ...)
        end
      end
    end
  end

  local function submit_link(index)
    local before = index > 1 and { { name = "link-" .. index - 1 } } or nil
    return helpers.submit(world, "link-" .. index, { repoName = "app", release = "v1", dependsOn = before })
  end

  local ORDERS = {
    ["at once"] = function(length)
      for index = 1, length do
        submit_link(index)
      end
    end,
    ["first to last"] = function(length)
      for index = 1, length do
        submit_link(index)
        world:settle()
      end
    end,
    ["last to first"] = function(length)
      for index = length, 1, -1 do
        submit_link(index)
        world:settle()
      end
    end,
  }
  for order, submit in pairs(ORDERS) do
    it("is the same in a short and in a long dependsOn chain that is made " .. order, function()
      local function cost_of_link(length)
        start()
        submit(length)
        world:settle()
        for index = 1, length do
          assert.equal("Succeeded", world:finish(world:get("Deployment", "link-" .. index)).status.phase)
        end
        return reconciles / length, reads / length
      end
      local short, long = { cost_of_link(10) }, { cost_of_link(30) }
      assert.near(short[1], long[1], 0.2 * short[1])
      assert.near(short[2], long[2], 0.2 * short[2])
    end)
  end

  it("is a few reads in a chain whose removal is slow", function()
    local length, site = 30, "return { teardown = function(_, it) return it.spec.suspend and { wait = 'No.' } end }"
    start({ policy = { ["site.lua"] = site } })
    ORDERS["at once"](length)
    world:settle()
    for index = 1, length do
      world:finish(world:get("Deployment", "link-" .. index))
    end
    world:patch(world:get("Deployment", "link-" .. length), { spec = { suspend = true } })
    for _, deployment in ipairs(world:list("Deployment")) do
      world.cluster:delete(deployment)
    end
    world:advance(5)
    reads = 0
    world:advance(10)
    assert.equal(length, #world:list("Deployment"))
    assert.is_true(reads <= 8 * length, reads)
  end)

  for state, settings in pairs({ running = {}, queued = { maxRunning = "1" } }) do
    it("is a share of two resyncs a second while they are " .. state, function()
      start({ settings = settings })
      for index = 1, 150 do
        helpers.submit(world, "app-" .. index, { repoName = "app", release = "v1" })
      end
      world:advance(150)
      reconciles = 0
      world:advance(150)
      assert.is_true(reconciles >= 150 and reconciles <= 2.2 * 150, reconciles)
    end)
  end

  it("does not delay the word that Tekton is down in another namespace", function()
    start({ settings = { pipelineNamespaces = "*" } })
    for index = 1, 100 do
      helpers.submit(world, "app-" .. index, { repoName = "app", release = "v1" })
    end
    world:settle()
    world:deploy({}, { namespace = "other" })
    world:advance(30)
    assert.matches("Tekton has not taken it up", helpers.status(world, "app", "other").message)
  end)

  it("delays no time-out, and no word that Tekton is down", function()
    start()
    for index = 1, 100 do
      helpers.take_up(world, world:deploy({}, { name = "app-" .. index }))
    end
    helpers.take_up(world, world:deploy({ timeout = "40s" }, { name = "timed" }))
    world:deploy()
    world:advance(30)
    assert.matches("Tekton has not taken it up", helpers.status(world).message)
    assert.equal("Running", helpers.status(world, "timed").phase)
    world:advance(10)
    assert.equal("Timeout", helpers.status(world, "timed").failureCategory)
  end)
end)

it("a Tekton run loads nothing of OLM, AWX or a playbook's pod", function()
  local world = mock.new()
  world:finish(world:deploy())
  local function upvalue_with(call, wanted)
    for position = 1, debug.getinfo(call, "u").nups do
      local _, value = debug.getupvalue(call, position)
      if wanted(value) then
        return value
      end
    end
  end
  local sandboxed_require = upvalue_with(world.require, function(value)
    return type(value) == "function"
  end)
  local loaded = upvalue_with(sandboxed_require, function(value)
    return rawget(value, "engines.tekton.files")
  end)
  for _, name in ipairs({ "services.olm", "services.awx", "engines.ansible.pod", "engines.tekton.diagnose" }) do
    assert.is_nil(loaded[name], name)
  end
end)
