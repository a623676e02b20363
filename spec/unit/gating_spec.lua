local helpers = require("spec.support.world")
local mock = require("deployer.mock")

local PLAYBOOK = { ansible = { ansiblePlaybook = "site.yml" } }

local function refresh(world, deployment)
  return world:get("Deployment", deployment.metadata.name, deployment.metadata.namespace)
end

local function conditions(deployment)
  local by_type = {}
  for _, condition in ipairs(deployment.status.conditions) do
    by_type[condition.type] = condition.status
  end
  return by_type
end

describe("a Deployment", function()
  local world
  before_each(function()
    world = mock.new()
    world:settle()
    world.writes = {}
  end)

  it("names its run in status, and releases it", function()
    local deployment = world:deploy()
    assert.equal(world:run_of(deployment).metadata.uid, deployment.status.run.uid)
    assert.is_nil(world:run_of(deployment).spec.status)
    assert.same({ Ready = "False", Progressing = "True", Degraded = "False" }, conditions(deployment))
  end)

  for name, spec in pairs({ Tekton = {}, Ansible = PLAYBOOK }) do
    it("succeeds with " .. name .. ", with an Event for each change", function()
      local deployment = world:finish(world:deploy(spec))
      assert.equal("Succeeded", deployment.status.phase)
      assert.same({ Ready = "True", Progressing = "False", Degraded = "False" }, conditions(deployment))
      local events = world:events(deployment)
      assert.same({ "Started", "Succeeded", nil }, { events[1].reason, events[2].reason, events[3] })
    end)

    it("fails with " .. name, function()
      local deployment = world:finish(world:deploy(spec), "Failed")
      assert.equal(name == "Tekton" and "StepFailed" or "JobFailed", deployment.status.failureCategory)
      assert.same(
        { Ready = "False", Progressing = "False", Degraded = "True", Stalled = "True" },
        conditions(deployment)
      )
      assert.equal(1, #deployment.status.diagnostics)
    end)

    it("does not start a lost " .. name .. " run again", function()
      local deployment = world:deploy(spec)
      local run = world:run_of(deployment)
      world:delete(run)
      assert.equal("RunLost", refresh(world, deployment).status.failureCategory)
      assert.same({}, world:list(run.kind))
    end)
  end

  it("writes nothing while nothing changes", function()
    helpers.take_up(world, world:deploy())
    world:finish(world:deploy({}, { name = "done" }))
    world.writes = {}
    world:advance(3600)
    world:restart()
    world:settle()
    assert.same({}, world.writes)
  end)

  it("never runs again once it has finished, but shows that it has seen an edit", function()
    local deployment = world:finish(world:deploy())
    world:delete(world:run_of(deployment))
    deployment = world:patch(
      deployment,
      { spec = { values = { size = "large" }, postDeployment = { repoName = "app", release = "v1" } } }
    )
    assert.same({ "Succeeded", 2, 2 }, {
      deployment.status.phase,
      deployment.status.observedGeneration,
      deployment.status.conditions[1].observedGeneration,
    })
    assert.same({}, world:list("PipelineRun"))
    assert.equal(1, #world:list("Deployment"))
  end)

  it("adopts the held run of an earlier try, even if an edit has changed the engine since", function()
    local clear = world:fail({ verb = "status" })
    local deployment = world:deploy()
    assert.equal("PipelineRunPending", world:list("PipelineRun")[1].spec.status)
    world:patch(deployment, { spec = PLAYBOOK })
    clear()
    world:advance(1)
    assert.equal("tekton", refresh(world, deployment).status.engine)
    assert.same({}, world:list("Job"))
  end)

  it("waits for the run of a deleted namesake to go", function()
    local old = world:deploy(PLAYBOOK)
    local job = world:patch(world:run_of(old), { metadata = { finalizers = { "example.test/slow" } } })
    world:delete(old)
    local new = world:deploy(PLAYBOOK)
    world:advance(1000)
    assert.matches("Waiting for the old Job app%-ansible%-runner", refresh(world, new).status.message)
    world:patch(job, { metadata = { finalizers = world.rt.json.array() } })
    assert.are_not.equal(job.metadata.uid, refresh(world, new).status.run.uid)
  end)

  it("leaves a stranger's Job of the same name alone", function()
    world:apply({
      apiVersion = "batch/v1",
      kind = "Job",
      metadata = { name = "app-ansible-runner" },
      spec = { suspend = true },
    })
    assert.equal("ConfigError", world:deploy(PLAYBOOK).status.failureCategory)
    assert.is_true(world:get("Job", "app-ansible-runner").spec.suspend)
  end)

  describe("that meets a transient fault", function()
    it("stays Pending with the reason, and then starts", function()
      local clear = world:fail({ verb = "resolve" })
      local deployment = world:deploy()
      world:advance(300)
      local status = refresh(world, deployment).status
      assert.same(
        { "Pending", "Will retry: cannot fetch app at v1: answered HTTP 503" },
        { status.phase, status.message }
      )
      assert.equal(1, #world:events(deployment))
      clear()
      world:advance(60)
      status = refresh(world, deployment).status
      assert.same({ "Running" }, { status.phase, status.retryingSince })
    end)

    it("gives up after 360 s, whatever restarts there were", function()
      world:fail({ verb = "resolve" })
      local deployment = world:deploy()
      world:advance(200)
      world:restart()
      world:advance(159)
      assert.equal("Pending", refresh(world, deployment).status.phase)
      world:advance(2)
      assert.equal("CloneError", refresh(world, deployment).status.failureCategory)
      assert.matches("^Gave up after 360 s", refresh(world, deployment).status.message)
    end)

    it("says that Tekton is missing, and starts when it arrives", function()
      world:uninstall("PipelineRun")
      local deployment = world:deploy()
      assert.matches("needs Tekton", deployment.status.message)
      assert.equal("Running", world:deploy(PLAYBOOK, { name = "playbook" }).status.phase)
      world:install({ apiVersion = "tekton.dev/v1", kind = "PipelineRun" })
      world:advance(1)
      assert.equal("Running", refresh(world, deployment).status.phase)
    end)
  end)

  for _, case in ipairs({
    { "a missing tag", { release = "v9" }, "CloneError", '"v9"' },
    { "a missing repository", { repoName = "other" }, "CloneError", "other at v1" },
    { "a missing file", { parameters = "none.yaml" }, "ConfigError", "none.yaml does not exist" },
    { "a path out of the repository", { parameters = "../x" }, "ConfigError", "spec.parameters" },
    { "a repository out of the base", { repoName = "../x" }, "ConfigError", "spec.repoName" },
    {
      "requirements with no playbook",
      { ansible = { requirements = "r.yml" } },
      "ConfigError",
      "ansiblePlaybook is required",
    },
    {
      "a reference that is no map",
      { ansible = { ansiblePlaybook = "site.yml", envFrom = { { secretRef = 123 } } } },
      "ConfigError",
      "spec.ansible.envFrom[0].secretRef must be",
    },
    {
      "a bad quantity",
      { podTemplate = { resources = { limits = { memory = "2GB" } } } },
      "ConfigError",
      "limits.memory must be",
    },
    { "an unknown engine", { engine = "common" }, "ConfigError", "one of ansible, awx, " },
    {
      "two engines",
      { tekton = { pipeline = "p" }, ansible = PLAYBOOK.ansible },
      "ConfigError",
      "more than one engine",
    },
  }) do
    it("fails at once for " .. case[1], function()
      local status = world:deploy(case[2]).status
      assert.same({ "Failed", case[3] }, { status.phase, status.failureCategory })
      assert.matches(case[4], status.message, 1, true)
    end)
  end

  it("has one run and one child, whichever calls fail or lose their replies", function()
    for seed = 1, 60 do
      math.randomseed(seed)
      world = mock.new()
      for _ = 1, 4 do
        local verbs = { "create", "patch", "status", "apply", "get" }
        world:fail({
          verb = verbs[math.random(#verbs)],
          skip = math.random(0, 4),
          times = math.random(2),
          lost = math.random(2) == 1,
        })
      end
      local spec =
        { postDeployment = { repoName = "app", release = "v1" }, ansible = seed % 2 == 0 and PLAYBOOK.ansible or nil }
      local deployment = world:deploy(spec)
      world:restart()
      world:advance(60)
      world:finish(deployment)
      world:restart()
      world:advance(60)
      local runs = #world:list("PipelineRun") + #world:list("Job")
      assert.same({ seed, 2, 2 }, { seed, #world:list("Deployment"), runs })
      assert.same(
        { "Succeeded", "Running" },
        { refresh(world, deployment).status.phase, world:get("Deployment", "app-post-deploy").status.phase }
      )
    end
  end)
end)
