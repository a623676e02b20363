local helpers = require("spec.support.world")

local annotate, status = helpers.annotate, helpers.status
local PLAYBOOK = { ansible = helpers.PLAYBOOK }

local world
before_each(function()
  world = helpers.new()
end)

describe("the rerun annotation", function()
  it("starts one more attempt, with a run of its own and the last one in the history", function()
    local first = world:finish(world:deploy(PLAYBOOK), "Failed")
    world:repository("app", { v1 = { ["site.yml"] = "# fixed" } })
    local second = annotate(world, first, "rerun", "1").status
    assert.same({ "Running", 2, "app-ansible-runner-2" }, { second.phase, second.attempt, second.run.name })
    assert.same({}, { second.failureCategory, second.diagnostics, helpers.condition(second, "Stalled") })
    assert.are_not.equal(first.status.commit, second.commit)
    local entry = second.history[1]
    assert.same(
      { 1, "Failed", "v1", first.status.commit },
      { entry.attempt, entry.outcome, entry.release, entry.commit }
    )
    assert.same({ first.status.startedAt, first.status.completedAt }, { entry.startedAt, entry.completedAt })
    assert.equal(2, world:finish(first).status.attempt)
    assert.same({ "Started", "JobFailed", "Rerun", "Started", "Succeeded" }, helpers.reasons(world, first))
  end)

  it("asks for nothing at creation, when removed, or when an old value comes back", function()
    local deployment = world:finish(world:deploy({}, { annotations = { ["techzone.ibm.com/rerun"] = "in-git" } }))
    for round = 1, 20 do
      world:finish(annotate(world, deployment, "rerun", "by-hand-" .. round))
    end
    for _, value in ipairs({ world.rt.json.null, "in-git", "by-hand-19", "" }) do
      assert.same(
        { "Succeeded", 21 },
        { annotate(world, deployment, "rerun", value).status.phase, status(world).attempt }
      )
    end
  end)

  it("waits for a run that is at work", function()
    local deployment = annotate(world, world:deploy(), "rerun", "1")
    assert.equal(1, #world:list("PipelineRun"))
    assert.equal(2, world:finish(deployment).status.attempt)
    assert.equal("Succeeded", world:finish(deployment).status.phase)
  end)

  it("is answered by an attempt that has yet to start", function()
    local deployment = annotate(world, world:deploy({ suspend = true }), "rerun", "1")
    world:patch(deployment, { spec = { suspend = false } })
    assert.same({ "Succeeded", 1 }, { world:finish(deployment).status.phase, status(world).attempt })
  end)

  it("keeps ten attempts, and deletes the runs of the others with their parts", function()
    local deployment = world:finish(world:deploy())
    local shipped = #world:list("Pipeline") - 1
    for round = 1, 12 do
      world:finish(annotate(world, deployment, "rerun", tostring(round)))
    end
    local history = status(world).history
    assert.same({ 10, 4, 13 }, { #history, history[1].attempt, history[10].attempt })
    assert.same({ 10, 10 }, { #world:list("PipelineRun"), #world:list("Pipeline") - shipped })
    assert.is_table(world:get("PipelineRun", history[1].run.name))
  end)
end)

describe("retries", function()
  it("back off, never show Failed in between, and start again from none after a rerun", function()
    local deployment = world:deploy({ retries = 2 })
    for _, delay in ipairs({ 5, 10 }) do
      assert.equal("Pending", world:finish(deployment, "Failed").status.phase)
      world:advance(delay - 1)
      assert.equal("Pending", status(world).phase)
      world:advance(1)
      assert.equal("Running", status(world).phase)
    end
    assert.same({ "Failed", 3 }, { world:finish(deployment, "Failed").status.phase, #status(world).history })
    assert.same(
      { "Started", "StepFailed", "Retry", "Started" },
      { table.unpack(helpers.reasons(world, deployment), 1, 4) }
    )
    assert.equal("Pending", world:finish(annotate(world, deployment, "rerun", "1"), "Failed").status.phase)
  end)

  it("come from the setting unless the Deployment has its own", function()
    world = helpers.new({ settings = { defaultRetries = "1" } })
    assert.equal("Pending", world:finish(world:deploy(), "Failed").status.phase)
    assert.equal("Failed", world:finish(world:deploy({ retries = 0 }, { name = "none" }), "Failed").status.phase)
  end)

  it("do not follow bad configuration, a cancellation, a lost run or a failure to start", function()
    local bad = world:deploy({ retries = 3 }, { name = "bad" })
    local condition = { type = "Succeeded", status = "False", reason = "ParameterMissing" }
    world:patch(world:run_of(bad), { status = { conditions = { condition } } })
    annotate(world, world:deploy({ retries = 3 }, { name = "cancelled" }), "cancel", "1")
    world:delete(world:run_of(world:deploy({ retries = 3 }, { name = "lost" })))
    world:deploy({ retries = 3, release = "v9" }, { name = "unstarted" })
    world:advance(600)
    for name, category in pairs({
      bad = "ConfigError",
      cancelled = "Cancelled",
      lost = "RunLost",
      unstarted = "CloneError",
    }) do
      assert.same({ category, 1 }, { status(world, name).failureCategory, status(world, name).attempt })
    end
  end)
end)

describe("stopping", function()
  local function with_running_pod(spec)
    local deployment = world:deploy(spec)
    local pod = world:apply({
      apiVersion = "v1",
      kind = "Pod",
      metadata = { name = "p", labels = { ["batch.kubernetes.io/controller-uid"] = deployment.status.run.uid } },
      status = { containerStatuses = { { name = "ansible-runner", state = { running = {} } } } },
    })
    world:pod_log(pod, "ansible-runner", "TASK [wait]\n")
    return deployment
  end

  it("puts the log into status before it touches the run", function()
    local deployment = with_running_pod(PLAYBOOK)
    local clear = world:fail({ verb = "patch", kind = "Job" })
    local stopping = annotate(world, deployment, "cancel", "1").status
    assert.same({ "Running", "TASK [wait]\n" }, { stopping.phase, stopping.diagnostics[1].logTail })
    world:delete(world:get("Pod", "p"))
    world:restart()
    clear()
    world:settle()
    assert.same(
      { "Cancelled", "TASK [wait]\n" },
      { status(world).failureCategory, status(world).diagnostics[1].logTail }
    )
    assert.equal(1, world:run_of(deployment).spec.activeDeadlineSeconds)
  end)

  it("cancels a PipelineRun at its time-out, which a later edit does not move", function()
    local deployment = world:deploy({ timeout = "10m" })
    assert.equal("900s", world:run_of(deployment).spec.timeouts.pipeline)
    world:patch(deployment, { spec = { timeout = "1h" } })
    world:advance(599)
    assert.equal("Running", status(world).phase)
    world:advance(1)
    assert.same({ "Timeout", "Cancelled" }, { status(world).failureCategory, world:run_of(deployment).spec.status })
  end)

  it("starts the next attempt only when the last run has wound down", function()
    local deployment = world:deploy(PLAYBOOK)
    local job = world:patch(world:run_of(deployment), { status = { active = 1 } })
    annotate(world, annotate(world, deployment, "cancel", "1"), "rerun", "1")
    world:advance(60)
    assert.equal("Waiting for the run of attempt 1 to stop.", status(world).message)
    world:patch(job, { status = { active = 0, conditions = { { type = "Failed", status = "True" } } } })
    assert.same({ "Running", 2 }, { status(world).phase, status(world).attempt })
  end)

  it("ends a Pending attempt, and never lets its held run go", function()
    local clear = world:fail({ verb = "patch", kind = "PipelineRun" })
    local deployment = world:deploy()
    local waiting = world:deploy({ suspend = true }, { name = "waiting" })
    assert.equal("Cancelled", annotate(world, waiting, "cancel", "1").status.failureCategory)
    annotate(world, deployment, "cancel", "1")
    clear()
    world:advance(10)
    assert.same({ "Cancelled", "Cancelled" }, { status(world).failureCategory, world:run_of(deployment).spec.status })
  end)

  it("leaves a success a success, and does not strike the next attempt", function()
    local deployment = annotate(world, world:finish(world:deploy()), "cancel", "1")
    assert.same({ "Succeeded", "NothingToCancel" }, { deployment.status.phase, helpers.reasons(world, deployment)[3] })
    assert.equal("Running", annotate(world, deployment, "rerun", "1").status.phase)
  end)

  it("says that it came too late for a run that had just failed", function()
    local deployment = world:deploy()
    local clear = world:fail({ verb = "status" })
    annotate(world, world:finish(deployment, "Failed"), "cancel", "1")
    clear()
    world:advance(10)
    assert.same({ "Started", "StepFailed", "NothingToCancel" }, helpers.reasons(world, deployment))
  end)

  it("stops the run of a Deployment that is deleted", function()
    local deployment = world:deploy()
    local run = world:patch(world:run_of(deployment), { metadata = { finalizers = { "example.test/slow" } } })
    world:delete(deployment)
    assert.equal("Cancelled", world:get("PipelineRun", run.metadata.name).spec.status)
  end)

  it("says so when an engine cannot stop a run", function()
    world:load({ policy = { ["engines/old.lua"] = 'return { advance = function() return { phase = "Running" } end }' } })
    local shown = annotate(world, world:deploy({ engine = "old" }), "cancel", "1").status
    assert.equal("Running", shown.phase)
    assert.matches("cannot stop a run", shown.message)
  end)
end)

describe("suspend", function()
  it("keeps a run held that was made just before, which then needs a slot like any other", function()
    world = helpers.new({ settings = { maxRunning = "1" } })
    local first = world:deploy({}, { name = "first" })
    local deployment = world:deploy()
    local clear = world:fail({ verb = "status", skip = 2 }) -- the end of the first, and the place
    world:finish(first)
    assert.same({ "Pending", 2 }, { status(world).phase, #world:list("PipelineRun") })
    world:patch(deployment, { spec = { suspend = true } })
    clear()
    world:advance(30)
    assert.matches("^Suspended", status(world).message)
    local other = world:deploy({}, { name = "other" })
    assert.matches("^Queued", world:patch(deployment, { spec = { suspend = false } }).status.message)
    world:finish(other)
    assert.same({ "Running", 3 }, { status(world).phase, #world:list("PipelineRun") })
  end)

  it("lets a run finish, and holds back its child and a rerun", function()
    local deployment = world:deploy({ postDeployment = { repoName = "app", release = "v1" } })
    world:finish(world:patch(deployment, { spec = { suspend = true } }))
    annotate(world, deployment, "rerun", "1")
    assert.same({ "Succeeded", 1 }, { status(world).phase, #world:list("Deployment") })
    assert.equal(2, world:patch(deployment, { spec = { suspend = false } }).status.attempt)
  end)
end)

describe("work that has to wait", function()
  it("is announced, and a cancellation withdraws a rerun that was waiting", function()
    world = helpers.new()
    local deployment = helpers.annotate(world, world:deploy(), "rerun", "1")
    assert.same({ "Started", "Deferred" }, helpers.reasons(world, deployment))
    helpers.annotate(world, deployment, "cancel", "1")
    world:advance(10)
    assert.same({ "Cancelled", 1 }, { helpers.status(world).failureCategory, helpers.status(world).attempt })
  end)

  it("shows under suspend, and holds dependants", function()
    world = helpers.new()
    local deployment = world:patch(world:finish(world:deploy()), { spec = { suspend = true } })
    assert.is_nil(helpers.condition(deployment.status, "Deferred"))
    assert.equal(
      "Suspended",
      helpers.condition(helpers.annotate(world, deployment, "rerun", "1").status, "Deferred").reason
    )
    assert.equal("Pending", world:deploy({ dependsOn = { { name = "app" } } }, { name = "next" }).status.phase)
  end)
end)

it("the latest failure keeps its diagnostics in the history", function()
  world = helpers.new()
  local deployment = world:deploy({ retries = 2 })
  for _ = 1, 2 do
    world:finish(deployment, "Failed")
    world:advance(20)
  end
  local history = helpers.status(world).history
  assert.is_nil(history[1].diagnostics)
  assert.equal("Tekton", history[2].diagnostics[1].component)
end)
