local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local needs = require("spec.support.needs")

local CHILD = {
  repoName = "app",
  release = "v1",
  values = { size = "small" },
  ansible = { ansiblePlaybook = "playbook.yml" },
  podTemplate = Site.UNSCHEDULED,
}

needs.describe("cluster", "postDeployment", function()
  local site
  lazy_setup(function()
    site = Site.start()
  end)
  lazy_teardown(function()
    site:stop()
  end)

  local function wait_for_child(name, reason)
    return site:wait_until(name, "its child to be " .. reason, function(status)
      return Site.condition(status, "PostDeployment").reason == reason
    end)
  end

  local function chain(name)
    site:deploy(name, { postDeployment = CHILD })
    site:finish(name)
    return wait_for_child(name, "Running")
  end

  it("becomes one owned child on success, whose outcome is a condition of the parent", function()
    site:deploy("early", { postDeployment = CHILD })
    site:run("early")
    assert.is_nil(site:get("early-post-deploy"))

    local status, parent = chain("parent")
    local child = site:get("parent-post-deploy")
    assert.equal("Post-deployment CRD created.", status.message)
    assert.same(CHILD, child.spec)
    assert.equal(parent.metadata.uid, child.metadata.ownerReferences[1].uid)
    site:finish("parent-post-deploy", "Failed")
    status = wait_for_child("parent", "Failed")
    assert.same({ "Succeeded", "True" }, { status.phase, Site.condition(status, "Ready").status })
  end)

  it("makes no child after a failure, or from the Go operator's empty fields", function()
    site:deploy("failed", { postDeployment = CHILD })
    site:deploy(
      "empty",
      { ansible = json.object(), postDeployment = { repoName = "", release = "", ansible = json.object() } }
    )
    site:finish("failed", "Failed")
    site:finish("empty")
    site:wait("failed", "Failed")
    assert.equal(1, site:wait("empty", "Succeeded").chainedAttempt)
    assert.is_nil(site:get("failed-post-deploy"))
    assert.is_nil(site:get("empty-post-deploy"))
  end)

  it("does not bring back a deleted child", function()
    chain("bereft")
    site:delete("bereft-post-deploy")
    wait_for_child("bereft", "Deleted")
    site.operator:stop()
    api.patch("Deployment", "bereft", { spec = { values = { edited = true } } }, site.namespace)
    site:start_operator()
    site:wait_until("bereft", "the edit to be seen", function(status)
      return status.observedGeneration == 2
    end)
    assert.is_nil(site:get("bereft-post-deploy"))
  end)

  it("does not take over a Deployment that has the child's name", function()
    local stranger = site:deploy("taken-post-deploy")
    site:deploy("taken", { postDeployment = CHILD })
    site:finish("taken")
    assert.matches(
      "belongs to something else",
      Site.condition(wait_for_child("taken", "NotCreated"), "PostDeployment").message
    )
    assert.same(stranger.spec, site:get("taken-post-deploy").spec)
  end)

  it("goes with its parent, as does everything that either made", function()
    chain("doomed")
    site:finish("doomed-post-deploy")
    wait_for_child("doomed", "Succeeded")
    local kinds = { "Deployment", "Pipeline", "PipelineRun", "Job", "Pod", "ConfigMap", "ConsoleNotification" }
    local function kinds_left()
      local left = {}
      for _, kind in ipairs(kinds) do
        for _, object in ipairs(api.list(kind, kind ~= "ConsoleNotification" and site.namespace or nil)) do
          local is_its = object.metadata.name:find("doomed") or json.encode(object.metadata.labels):find("doomed")
          left[#left + 1] = is_its and left[#left] ~= kind and kind or nil
        end
      end
      return left
    end
    assert.same(kinds, kinds_left())
    site:delete("doomed")
    eventually("everything to go", function() -- the garbage collector learns of new kinds every 30 s
      local left = kinds_left()
      return #left == 0, table.concat(left, ", ")
    end, 120)
  end)
end)
