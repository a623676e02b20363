local helpers = require("spec.support.world")
local tables = require("scripts.lib.tables")

local DRAINED = { type = "DisruptionTarget", status = "True", message = "Eviction API: evicting" }

describe("a Job whose pod is taken from it", function()
  local world, deployment, job, pod

  before_each(function()
    world = helpers.new()
    deployment = world:deploy({ ansible = helpers.PLAYBOOK })
    job = world:run_of(deployment)
    local template = job.spec.template.metadata
    pod = world:apply({
      apiVersion = "v1",
      kind = "Pod",
      metadata = {
        name = "p",
        labels = tables.merge(template.labels, { ["batch.kubernetes.io/controller-uid"] = job.metadata.uid }),
        annotations = template.annotations,
        finalizers = { "batch.kubernetes.io/job-tracking" },
      },
      spec = { nodeName = "worker-1" },
      status = { phase = "Running", containerStatuses = { { name = "ansible-runner", state = { running = {} } } } },
    })
    world:patch(job, { status = { active = 1 } })
  end)

  local function strand(job_conditions)
    world:patch(pod, { status = { conditions = { DRAINED } } })
    world:delete(pod)
    world:patch(job, { status = { active = 0, terminating = 1, conditions = job_conditions } })
    world:advance(5)
  end

  it("gives the kubelet's cause of an eviction, with the log, and does not blame the task", function()
    local ended = { terminated = { exitCode = 137, reason = "Error", message = "task Install it" } }
    world:pod_log(pod, "ansible-runner", "half way\n")
    world:patch(pod, {
      status = {
        phase = "Failed",
        reason = "Evicted",
        message = "The node was low on resource: memory.",
        containerStatuses = { { name = "ansible-runner", state = ended } },
      },
    })
    local status = world:finish(deployment, "Failed").status
    assert.equal("The pod of Job app-ansible-runner was evicted: The node was low on resource: memory.", status.message)
    assert.same({ "Evicted", "half way\n" }, { status.diagnostics[1].reason, status.diagnostics[1].logTail })
  end)

  it("ends on a dead node, and its retry starts with a warning once the wait for the pod is over", function()
    world:patch(deployment, { spec = { retries = 1 } })
    strand()
    assert.matches("being evicted: Eviction API", helpers.status(world).message)
    world:advance(60)
    assert.equal("NodeLost", helpers.status(world).history[1].diagnostics[1].reason)
    assert.equal("StillStopping", helpers.condition(helpers.status(world), "Ready").reason)
    world:advance(300)
    local status = helpers.status(world)
    assert.same({ 2, "Running" }, { status.attempt, status.phase })
    assert.equal("EarlierRunUnconfirmed", status.warnings[1].reason)
  end)

  it("times out on a dead node, where the Job never gets past FailureTarget", function()
    strand({ { type = "FailureTarget", status = "True", reason = "DeadlineExceeded" } })
    world:advance(60)
    assert.equal("Timeout", helpers.status(world).failureCategory)
    assert.matches("Node worker%-1 has not confirmed", helpers.status(world).message)
  end)

  it("holds a rerun while the pod runs, though the Job counts none, as before Kubernetes 1.31", function()
    world:patch(job, { status = { active = 0, terminating = 0 } })
    helpers.annotate(world, world:finish(deployment, "Failed"), "rerun", "1")
    assert.equal("StillStopping", helpers.condition(helpers.status(world), "Ready").reason)
    world:patch(job, { status = { terminating = 1 } }) -- which can stay after the pod has gone
    world:patch(pod, { status = { phase = "Failed" } })
    world:advance(3)
    assert.same({ 2, "Running" }, { helpers.status(world).attempt, helpers.status(world).phase })
  end)
end)
