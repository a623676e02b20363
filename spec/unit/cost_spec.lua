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
