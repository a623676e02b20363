local helpers = require("spec.support.world")
local mock = require("deployer.mock")

local SPEC = { postDeployment = { repoName = "app", release = "v1", ansible = { ansiblePlaybook = "site.yml" } } }

local function post_deployment(world)
  local condition = helpers.condition(helpers.status(world), "PostDeployment")
  return condition and condition.status .. " " .. condition.reason
end

describe("postDeployment", function()
  local world
  before_each(function()
    world = mock.new()
  end)

  it("becomes one owned child after a success, whose fate the parent shows", function()
    local parent = world:deploy(SPEC)
    assert.is_nil(world:get("Deployment", "app-post-deploy"))
    parent = world:finish(parent)
    local child = world:get("Deployment", "app-post-deploy")
    assert.same(SPEC.postDeployment, child.spec)
    assert.equal(parent.metadata.uid, child.metadata.ownerReferences[1].uid)
    assert.equal("Post-deployment CRD created.", parent.status.message)
    assert.equal("Unknown Running", post_deployment(world))
    world:finish(child, "Failed")
    assert.equal("False Failed", post_deployment(world))
    assert.equal("Succeeded", world:get("Deployment", "app").status.phase)
  end)

  it("does not follow a failure", function()
    world:finish(world:deploy(SPEC), "Failed")
    assert.equal(1, #world:list("Deployment"))
  end)

  it("is absent in the form that the Go operator stores", function()
    world:finish(world:deploy({ ansible = {}, postDeployment = { repoName = "", release = "", ansible = {} } }))
    assert.equal(1, #world:list("Deployment"))
  end)

  it("does not bring back a child that was deleted", function()
    world:finish(world:deploy(SPEC))
    world:delete(world:get("Deployment", "app-post-deploy"))
    world:restart()
    world:advance(60)
    assert.equal(1, #world:list("Deployment"))
    assert.equal("False Deleted", post_deployment(world))
  end)

  it("does not take over a stranger of the child's name", function()
    world:deploy({}, { name = "app-post-deploy" })
    world:finish(world:deploy(SPEC))
    assert.equal("False NotCreated", post_deployment(world))
    assert.is_nil(world:get("Deployment", "app-post-deploy").metadata.ownerReferences)
  end)

  it("goes with its parent, as everything does", function()
    world:delete(world:finish(world:deploy(SPEC)))
    for _, kind in ipairs({ "Deployment", "PipelineRun", "Job", "ConsoleNotification" }) do
      assert.same({}, world:list(kind))
    end
    assert.same({ world:get("Pipeline", "itz-deployer-smoke-test") }, world:list("Pipeline"))
    assert.same({}, world:list("ConfigMap", "default"))
  end)
end)
