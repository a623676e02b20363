local manifests = require("spec.support.manifests")
local mock = require("deployer.mock")

-- As Argo CD runs it: a chunk with the global `obj` and few libraries.
local function health(object)
  local globals = { obj = object, ipairs = ipairs, pairs = pairs, table = table }
  return assert(loadfile("deploy/components/argocd-health/health.lua", "t", globals))()
end

describe("Argo CD's health check", function()
  local WITH_CHILD = { postDeployment = { repoName = "app", release = "v1" } }
  local world
  before_each(function()
    world = mock.new()
  end)

  local function current()
    return health(world:get("Deployment", "app"))
  end

  it("waits for the operator", function()
    local unseen = { metadata = { generation = 1 } }
    assert.same({ status = "Progressing", message = "Waiting for the operator." }, health(unseen))
    unseen.status = { phase = "Pending", observedGeneration = -1 }
    assert.equal("Progressing", health(unseen).status)
  end)

  for outcome, expected in pairs({ Succeeded = "Healthy", Failed = "Degraded" }) do
    it(("is %s once the run has %s"):format(expected, outcome), function()
      local deployment = world:deploy()
      assert.equal("Progressing", current().status)
      local message = world:finish(deployment, outcome).status.message
      assert.same({ status = expected, message = message }, current())
    end)

    it(("is %s only once the child has %s"):format(expected, outcome), function()
      world:finish(world:deploy(WITH_CHILD))
      assert.same({ status = "Progressing", message = "app-post-deploy: Running" }, current())
      world:finish(world:get("Deployment", "app-post-deploy"), outcome)
      assert.same({ status = expected, message = "app-post-deploy: " .. outcome }, current())
    end)
  end

  it("waits between the success and the creation of the child", function()
    local status = { phase = "Succeeded", observedGeneration = 1, attempt = 1 }
    assert.equal("Progressing", health({ metadata = { generation = 1 }, spec = WITH_CHILD, status = status }).status)
  end)

  for expected, edit in pairs({
    Degraded = { values = { size = "large" } },
    Suspended = { suspend = true, release = "v2" },
  }) do
    it(("is %s after an edit that has not run"):format(expected), function()
      world:patch(world:finish(world:deploy({ upgradePolicy = "Any" })), { spec = edit })
      assert.equal(expected, current().status)
    end)
  end

  it("is Degraded while an upgrade is refused", function()
    world:patch(world:finish(world:deploy({ upgradePolicy = "Semver" })), { spec = { release = "v2" } })
    assert.equal("Degraded", current().status)
    assert.matches("v1 stays, and v2 is not run", current().message)
  end)

  it("is Progressing during a rollback, and Degraded after it", function()
    local spec = { ansible = { ansiblePlaybook = "site.yml" }, upgradePolicy = "Any", rollbackOnFailure = true }
    local deployment = world:finish(world:deploy(spec))
    world:repository("app", { v2 = { ["site.yml"] = "" } })
    world:finish(world:patch(deployment, { spec = { release = "v2" } }), "Failed")
    assert.equal("Progressing", current().status)
    world:finish(deployment)
    assert.equal("Degraded", current().status)
    assert.matches("rolled back", current().message)
  end)

  it("is Degraded by drift, and not by a check that could not read", function()
    world = manifests.world({ v1 = manifests.document("ConfigMap", "a") })
    manifests.deploy(world)
    local clear = world:fail({ verb = "get", kind = "Secret" })
    world:advance(601)
    assert.equal("Healthy", current().status)
    clear()
    world:delete(world:get("ConfigMap", "a"))
    world:advance(601)
    assert.same({ status = "Degraded", message = "ConfigMap default/a is missing." }, current())
  end)

  it("waits until an edit has been seen", function()
    local deployment = world:finish(world:deploy())
    deployment.metadata.generation = deployment.metadata.generation + 1
    assert.equal("Progressing", health(deployment).status)
  end)
end)
