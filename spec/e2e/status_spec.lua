local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")

local function conditions_of(status)
  local found = {}
  for _, condition in ipairs(status.conditions) do
    found[condition.type] = condition.status
  end
  return found
end

needs.describe("cluster", "a Deployment's status", function()
  local site
  lazy_setup(function()
    site = Site.start({ relay = true })
  end)
  lazy_teardown(function()
    site:stop()
  end)

  local function wait_for_ready(name, timeout)
    local arguments = { "wait", "--for=condition=Ready", "deployer/" .. name, "--namespace", site.namespace }
    table.insert(arguments, "--timeout=" .. timeout)
    return kubectl.try(arguments).ok
  end

  it("moves through the phases, with conditions and one Event for each", function()
    site.git:fault({ stall = "request" })
    site:deploy("good")
    local pending = site:wait("good", "Pending")
    assert.same({ Ready = "False", Progressing = "True", Degraded = "False" }, conditions_of(pending))
    site.git:clear_faults()

    local running = site:wait("good", "Running")
    assert.same(conditions_of(pending), conditions_of(running))
    assert.same({ 1, 1 }, { running.attempt, running.observedGeneration })
    assert.is_string(running.startedAt)
    assert.is_nil(running.completedAt)
    assert.is_false(wait_for_ready("good", "0"))

    site:finish("good")
    assert.is_true(wait_for_ready("good", "60s"))
    local done = site:wait("good", "Succeeded")
    assert.same({ Ready = "True", Progressing = "False", Degraded = "False" }, conditions_of(done))
    assert.equal(running.startedAt, done.startedAt)
    assert.is_true(done.completedAt >= done.startedAt)
    for _, reason in ipairs({ "Fetching", "Started", "Succeeded" }) do
      local event = site:event("good", reason)
      assert.same({ "Normal", 1 }, { event.type, event.count })
    end
    assert.equal(3, #site:events("good"))
  end)

  it("is Degraded and Stalled after a failure, with a Warning", function()
    site:deploy("bad")
    site:finish("bad", "Failed")
    local status = site:wait("bad", "Failed")
    assert.same({ Ready = "False", Progressing = "False", Degraded = "True", Stalled = "True" }, conditions_of(status))
    assert.equal("StepFailed", Site.condition(status, "Degraded").reason)
    local event = site:event("bad", "StepFailed")
    assert.same({ "Warning", status.message }, { event.type, event.message })
  end)

  it("shows in `kubectl get deployer`", function()
    site:deploy("listed")
    site:wait("listed", "Running")
    local listing = kubectl.run({ "get", "deployer", "listed", "--namespace", site.namespace })
    assert.matches("^NAME +PHASE +PROGRESS +REPO +RELEASE .*AGE\nlisted +Running +app +v1 .*%ds$", listing)
  end)

  it("is not written, nor is anything else, when nothing has changed", function()
    site:clean()
    site:deploy("running", { ansible = { ansiblePlaybook = "playbook.yml" }, podTemplate = Site.UNSCHEDULED })
    site:deploy("failed", { release = "v9" })
    site:deploy("chained", { postDeployment = { repoName = "app", release = "v1" } })
    site:finish("chained")
    site:finish("chained-post-deploy")
    site:event("chained", "PostDeploymentSucceeded")
    site:run("running")
    site:wait("failed", "Failed")

    -- Keys are taken in turn, so those that a start queues are done before a later Deployment is.
    local function restart_and_settle(marker)
      site.operator:stop()
      site.relay:clear_requests()
      site:start_operator({ flags = { "--max-concurrent-reconciles=1" } }):wait_for_log("msg=ready")
      site:deploy(marker, { release = "v9" })
      site:wait(marker, "Failed")
    end
    restart_and_settle("marker-1")
    restart_and_settle("marker-2")
    local others = {}
    for _, write in ipairs(site.relay:writes()) do
      others[#others + 1] = not (write.path .. write.body):find("marker-", 1, true) and write.path or nil
    end
    assert.same({}, others)
  end)

  it("catches up with what happened while the watches were down", function()
    site:deploy("missed")
    site:run("missed")
    eventually("a watch to silence", function()
      return site.relay:disturb_watches("silence", "pipelineruns") > 0
    end)
    site:finish("missed")
    site.relay:expire_next_watch("pipelineruns")
    site.relay:disturb_watches("cut", "pipelineruns")
    site:wait("missed", "Succeeded")
    assert.equal(1, #site:owned("missed", "PipelineRun"))
  end)

  it("waits out an API server that fails its writes", function()
    site.relay:fault({ method = "POST", path = "pipelineruns", status = 500 })
    site:deploy("refused")
    site:wait("refused", "Pending", "cannot create PipelineRun")
    site.relay:clear_faults()
    assert.truthy(api.get("PipelineRun", site:run("refused").metadata.name, site.namespace))
  end)
end)
