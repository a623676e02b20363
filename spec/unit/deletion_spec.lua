local helpers = require("spec.support.world")

local NEXT = { repoName = "app", release = "v1" }
local FREEZE = [[
return {
  teardown = function(rt, deployment)
    local freeze = rt.kube.get({ apiVersion = "v1", kind = "ConfigMap", namespace = "default", name = "freeze" })
    if freeze and freeze.data[deployment.metadata.name] then
      return { wait = "change freeze", after = 5 }
    end
  end,
}]]
-- Its Deployments succeed at once, and their removal takes as long as a ConfigMap `busy-NAME` exists.
local SLOW_ENGINE = [[
local failures = require("lib.failures")
return {
  advance = function(_, attempt)
    return { phase = attempt.run and "Succeeded" or "Running" }
  end,
  finalize = function(rt, attempt)
    rt.log.info("finalize", { name = attempt.name })
    local busy = rt.kube.get({ apiVersion = "v1", kind = "ConfigMap", namespace = "default", name = "busy-" .. attempt.name })
    return busy and failures.waiting("Still removing.", 1)
  end,
}]]

describe("deleting a Deployment", function()
  local world

  local function start(site)
    world = helpers.new({ policy = { ["site.lua"] = site or FREEZE, ["engines.slow.lua"] = SLOW_ENGINE } })
  end

  local function config_map(name, data)
    return world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = name }, data = data })
  end

  local function slow(name, ...)
    local depends_on = {}
    for index, dependency in ipairs({ ... }) do
      depends_on[index] = { name = dependency }
    end
    return world:deploy({ engine = "slow", dependsOn = depends_on[1] and depends_on }, { name = name })
  end

  -- The Deployments whose removal has begun, in that order.
  local function finalized()
    local names, seen = {}, {}
    for _, line in ipairs(world.logs) do
      if line.message == "finalize" and not seen[line.fields.name] then
        names[#names + 1], seen[line.fields.name] = line.fields.name, true
      end
    end
    return names
  end

  local function removing(name)
    local condition = helpers.condition(helpers.status(world, name), "Removing")
    return { condition.status, condition.reason }, condition.message
  end

  before_each(function()
    start()
  end)

  describe("under the hook teardown", function()
    it("removes nothing until the hook lets go, and says why", function()
      local freeze, deployment = config_map("freeze", { app = "yes" }), slow("app")
      world:delete(deployment)
      world:advance(3600)
      assert.same({ { "False", "PolicyWait" }, "Held by policy: change freeze" }, { removing() })
      assert.same({}, finalized())
      assert.equal("RemovingPolicyWait", table.remove(helpers.reasons(world, deployment)))
      world:delete(freeze)
      world:advance(5)
      assert.same({ { "app" }, {} }, { finalized(), world:list("Deployment") })
    end)

    it("lets a run go on and records its end, with no retry and no child", function()
      config_map("freeze", { good = "yes", bad = "yes" })
      for name, outcome in pairs({ good = "Succeeded", bad = "Failed" }) do
        local deployment = world:deploy({ retries = 2, postDeployment = NEXT }, { name = name })
        world:delete(deployment)
        assert.is_nil(world:run_of(deployment).spec.status)
        assert.equal(outcome, world:finish(deployment, outcome).status.phase)
      end
      world:advance(600)
      assert.same({ 2, 2 }, { #world:list("Deployment"), #world:list("PipelineRun") })
    end)

    it("still cancels a run when that is asked for", function()
      config_map("freeze", { app = "yes" })
      local deployment = world:deploy()
      world:delete(deployment)
      assert.equal("Cancelled", helpers.annotate(world, deployment, "cancel", "now").status.failureCategory)
      assert.equal("Cancelled", world:run_of(deployment).spec.status)
    end)

    it("finishes a removal that had begun before the freeze", function()
      local busy = config_map("busy-app")
      world:delete(slow("app"))
      config_map("freeze", { app = "yes" })
      world:advance(10)
      world:delete(busy)
      world:advance(10)
      assert.same({}, world:list("Deployment"))
    end)

    for _, body in ipairs({ 'error("no calendar")', 'return { deny = "no" }', 'return nil, { message = "down" }' }) do
      it("is held by a hook that says: " .. body, function()
        start("return { teardown = function() " .. body .. " end }")
        world:expect_error(body:find("deny") and "teardown must return" or "no calendar")
        world:delete(slow("app"))
        world:advance(600)
        assert.same({ { "False", "PolicyError" }, {} }, { removing(), finalized() })
      end)
    end

    it("is held while the site's policy is not loaded", function()
      local deployment = world:deploy()
      world.rt.policy.fault = "site.lua:3: unexpected symbol"
      world:delete(deployment)
      assert.same({ "False", "PolicyError" }, (removing()))
      assert.is_nil(world:run_of(deployment).spec.status)
    end)
  end)

  describe("with others that depend on it", function()
    it("removes the dependants first, however long they take and whichever was deleted first", function()
      local all = { slow("controller"), slow("database", "controller"), slow("shop", "database") }
      local busy = config_map("busy-shop")
      for _, deployment in ipairs(all) do
        world:delete(deployment)
        world:advance(1)
      end
      world:advance(600)
      world:restart()
      world:advance(600)
      assert.same({ "shop" }, finalized())
      assert.same({ { "False", "Dependants" }, "database depends on this Deployment, and is removed first." }, {
        removing("controller"),
      })
      world:delete(busy)
      world:advance(1)
      assert.same({ { "shop", "database", "controller" }, {} }, { finalized(), world:list("Deployment") })
    end)

    it("goes after a few seconds if they stay", function()
      local controller = slow("controller")
      slow("database", "controller")
      world:delete(controller)
      world:advance(11)
      assert.same({ { "controller" }, 1 }, { finalized(), #world:list("Deployment") })
    end)

    it("goes at once if they never ran", function()
      local controller = slow("controller")
      slow("database", "controller", "missing")
      world:delete(controller)
      assert.same({ "controller" }, finalized())
    end)

    it("sees a dependant that came after an earlier deletion", function()
      world:delete(slow("earlier"))
      for _, pause in ipairs({ 1, 120 }) do
        world:advance(pause)
        local name = "controller-" .. pause
        local controller = slow(name)
        slow("database-" .. pause, name)
        world:delete(controller)
        assert.same({ "False", "Dependants" }, (removing(name)))
      end
    end)

    it("waits for the child of a Deployment whose deletion is held", function()
      local controller, freeze = slow("controller"), config_map("freeze", { app = "yes" })
      local child = { engine = "slow", dependsOn = { { name = "controller" } } }
      world:delete(world:deploy({ engine = "slow", postDeployment = child }))
      world:delete(controller)
      world:advance(600)
      assert.same({}, finalized())
      world:delete(freeze)
      world:advance(5)
      assert.same({ "app-post-deploy", 3 }, { finalized()[1], #finalized() })
    end)

    it("is not stuck in a cycle", function()
      local a, b = slow("a"), slow("b", "a")
      world:patch(a, { spec = { dependsOn = { { name = "b" } } } })
      local parent = world:deploy({ engine = "slow", postDeployment = { engine = "slow" } })
      world:patch(parent, { spec = { dependsOn = { { name = "app-post-deploy" } } } })
      for _, deployment in ipairs({ a, b, parent }) do
        world:delete(deployment)
      end
      world:advance(11)
      assert.same({}, world:list("Deployment"))
    end)
  end)

  it("removes its child first, even one that depends on it", function()
    local busy, child = config_map("busy-app-post-deploy"), { engine = "slow", dependsOn = { { name = "app" } } }
    world:delete(world:deploy({ engine = "slow", postDeployment = child }))
    assert.same({ "app-post-deploy" }, finalized())
    world:advance(60)
    world:delete(busy)
    world:advance(1)
    assert.same({ "app-post-deploy", "app" }, finalized())
  end)

  it("in the foreground holds the child for as long as its parent is held", function()
    local busy, child = config_map("busy-web"), { engine = "slow", dependsOn = { { name = "app" } } }
    local parent = world:deploy({ engine = "slow", postDeployment = child })
    for _, deployment in ipairs({ slow("web", "app"), parent, world:get("Deployment", "app-post-deploy") }) do
      world:delete(deployment) -- the last as the garbage collector does
    end
    world:advance(60)
    assert.same({ { "web" }, { "False", "Parent" } }, { finalized(), (removing("app-post-deploy")) })
    world:delete(busy)
    world:advance(1)
    assert.same({ "web", "app-post-deploy", "app" }, finalized())
  end)

  it("with --cascade=orphan leaves a child that its namesake takes up", function()
    local spec = { engine = "slow", postDeployment = { engine = "slow" } }
    local parent = world:deploy(spec)
    local child = world:get("Deployment", "app-post-deploy")
    world:patch(child, { metadata = { ownerReferences = world.rt.json.null } })
    world:delete(parent)
    parent = world:deploy(spec)
    local again = world:get("Deployment", "app-post-deploy")
    assert.same(
      { child.metadata.uid, parent.metadata.uid },
      { again.metadata.uid, again.metadata.ownerReferences[1].uid }
    )
    assert.same({ 2, "Succeeded" }, { again.status.attempt, helpers.condition(parent.status, "PostDeployment").reason })
  end)

  it("removes nothing while it cannot tell whether the CRD is being deleted", function()
    world:install({ apiVersion = "apiextensions.k8s.io/v1", kind = "CustomResourceDefinition", namespaced = false })
    local clear = world:fail({ verb = "get", kind = "CustomResourceDefinition" })
    world:delete(slow("app"))
    assert.matches("cannot tell whether the CRD is being deleted", (select(2, removing())))
    assert.same({}, finalized())
    clear()
    world:advance(60)
    assert.same({ "app" }, finalized())
  end)
end)
