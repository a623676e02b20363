local helpers = require("spec.support.world")

local status = helpers.status

local world
before_each(function()
  world = helpers.new()
end)

---An object as Tekton or the Job controller makes it, with the labels and annotations that it inherits.
local function offspring(api_version, kind, name, from, object_status)
  local metadata = { name = name, labels = from.labels, annotations = from.annotations }
  local object =
    world:apply({ apiVersion = api_version, kind = kind, metadata = metadata, spec = {}, status = object_status })
  world:settle()
  return object
end

describe("a PipelineRun's progress", function()
  local deployment, run
  before_each(function()
    deployment = world:deploy()
    run = world:run_of(deployment)
  end)

  local function reach(done, task)
    offspring("tekton.dev/v1", "TaskRun", task, run.metadata, { podName = task .. "-pod" })
    local message = ("Tasks Completed: %d (Failed: 0, Cancelled 0), Incomplete: %d, Skipped: 1"):format(done, 11 - done)
    world:patch(run, {
      status = {
        conditions = { { type = "Succeeded", status = "Unknown", reason = "Running", message = message } },
        childReferences = { { kind = "TaskRun", name = task, pipelineTaskName = task } },
      },
    })
  end

  it("shows in status and the banner, with the task at work", function()
    reach(6, "install")
    assert.same(
      { "7/12", "PipelineRun " .. run.metadata.name .. " is running: install." },
      { status(world).progress, status(world).message }
    )
    assert.equal("CR 'app' is running... (7/12)", world:list("ConsoleNotification")[1].spec.text)
    assert.equal("12/12", world:finish(deployment).status.progress)
    assert.same({ "Started", "Succeeded" }, helpers.reasons(world, deployment))
  end)

  it("is written at a limited rate, and ends up current", function()
    world.writes = {}
    for done = 0, 9 do
      reach(done, "task-" .. done)
      world:advance(0.5)
    end
    world:advance(3)
    local writes = 0
    for _, write in ipairs(world.writes) do
      writes = writes + (write.verb == "status" and 1 or 0)
    end
    assert.same({ 3, "10/12" }, { writes, status(world).progress })
  end)

  it("says at once which task cannot start", function()
    reach(0, "install")
    local unschedulable = { type = "PodScheduled", status = "False", message = "0/3 nodes are available" }
    offspring("v1", "Pod", "install-pod", run.metadata, { phase = "Pending", conditions = { unschedulable } })
    assert.matches("task install: its pod cannot be scheduled: 0/3 nodes", status(world).message)
    assert.same({ "Started", "Stuck" }, helpers.reasons(world, deployment))
  end)
end)

describe("a Job that cannot proceed", function()
  local job
  before_each(function()
    job = world:run_of(world:deploy({ ansible = helpers.PLAYBOOK }))
  end)

  local function pod_waiting(reason, message)
    local metadata = job.spec.template.metadata
    metadata.labels["batch.kubernetes.io/controller-uid"] = job.metadata.uid
    world:patch(job, { status = { active = 1 } })
    local container =
      { name = "git-cloner", image = "none:1", state = { waiting = { reason = reason, message = message } } }
    return offspring("v1", "Pod", "p", metadata, { phase = "Pending", initContainerStatuses = { container } })
  end

  local function event(object, reason, message)
    world:apply({
      apiVersion = "v1",
      kind = "Event",
      metadata = { name = "e" },
      involvedObject = { uid = object.metadata.uid },
      reason = reason,
      message = message,
    })
  end

  it("names the image that cannot be pulled", function()
    pod_waiting("ImagePullBackOff")
    assert.equal("Job app-ansible-runner cannot proceed: the image none:1 cannot be pulled", status(world).message)
  end)

  it("names a Secret that its environment lacks", function()
    pod_waiting("CreateContainerConfigError", 'secret "keys" not found')
    assert.matches('secret "keys" not found', status(world).message)
  end)

  it("names a Secret that cannot be mounted", function()
    event(pod_waiting("PodInitializing"), "FailedMount", 'secret "keys" not found')
    world:advance(5)
    assert.matches('secret "keys" not found', status(world).message)
  end)

  it("still says why once it has been stopped", function()
    pod_waiting("ImagePullBackOff")
    local shown = helpers.annotate(world, world:get("Deployment", "app"), "cancel", "1").status
    assert.equal("Cancelled", shown.failureCategory)
    assert.matches("^Cancelled, as asked. Job .* the image none:1 cannot be pulled", shown.message)
  end)

  it("follows the pod that takes the place of a failed one", function()
    local first = pod_waiting("PodInitializing")
    world:patch(first, { status = { phase = "Failed" } })
    local unschedulable = { type = "PodScheduled", status = "False", message = "0/3 nodes are available" }
    offspring("v1", "Pod", "q", first.metadata, { phase = "Pending", conditions = { unschedulable } })
    assert.matches("0/3 nodes", status(world).message)
  end)

  it("says why its pod is refused", function()
    event(job, "FailedCreate", "exceeded quota")
    world:advance(5)
    assert.matches("its pod is refused: exceeded quota", status(world).message)
  end)
end)

describe("results", function()
  it("of a Pipeline reach status without secrets, and the child below its own values", function()
    world:allow("default", "pipeline")
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "keys" }, stringData = { key = "hunter2" } })
    local deployment = world:deploy({
      valuesFrom = { { name = "key", secretKeyRef = { name = "keys", key = "key" } } },
      postDeployment = { repoName = "app", release = "v1", values = { zone = "mine" } },
    })
    local results = {
      { name = "url", value = "https://hunter2@app" },
      { name = "zone", value = { "a", "b" } },
    }
    world:patch(world:run_of(deployment), { status = { results = results } })
    assert.same({ url = "https://<redacted>@app", zone = { "a", "b" } }, world:finish(deployment).status.results)
    assert.same({ zone = "mine" }, world:get("Deployment", "app-post-deploy").spec.values)
  end)

  local function pod_ended(deployment, name, phase, message)
    local ended = { terminated = { exitCode = phase == "Succeeded" and 0 or 1, message = message } }
    local metadata = { labels = { ["batch.kubernetes.io/controller-uid"] = deployment.status.run.uid } }
    local containers = { { name = "ansible-runner", state = ended } }
    local pod = offspring("v1", "Pod", name, metadata, { phase = phase, containerStatuses = containers })
    world:patch(pod, { spec = { serviceAccountName = "pipeline" } })
  end

  local function deploy_with_secret()
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "keys" }, stringData = { key = "hunter2" } })
    return world:deploy({ ansible = { ansiblePlaybook = "site.yml", envFrom = { { secretRef = { name = "keys" } } } } })
  end

  it("that the pod has masked are kept, though the run's secrets are not known", function()
    local deployment = deploy_with_secret()
    pod_ended(deployment, "p", "Succeeded", 'results {"url":"https://app"}')
    assert.same({ url = "https://app" }, world:finish(deployment).status.results)
  end)

  it("are otherwise left out then, with a Warning", function()
    local deployment = deploy_with_secret()
    local unmasked = { ["techzone.ibm.com/masked"] = world.rt.json.null }
    world:patch(world:run_of(deployment), { metadata = { annotations = unmasked } })
    pod_ended(deployment, "p", "Succeeded", 'results {"url":"https://app"}')
    assert.same({ "Succeeded" }, { world:finish(deployment).status.phase, status(world).results })
    assert.same({ "Started", "ResultsWithheld", "Succeeded" }, helpers.reasons(world, deployment))
  end)

  it("have no secret in a name either", function()
    world:allow("default", "pipeline")
    local deployment = deploy_with_secret()
    pod_ended(deployment, "p", "Succeeded", 'results {"hunter2":"a","users":{"hunter2":"b"}}')
    assert.same({ ["<redacted>"] = "a", users = { ["<redacted>"] = "b" } }, world:finish(deployment).status.results)
  end)

  it("come from the pod that succeeded", function()
    local deployment = world:deploy({ ansible = helpers.PLAYBOOK })
    pod_ended(deployment, "a", "Failed", 'results {"from":"a"}')
    pod_ended(deployment, "b", "Succeeded", 'results {"from":"b"}')
    assert.same({ from = "b" }, world:finish(deployment).status.results)
  end)

  it("of a playbook become text that a Tekton child can take", function()
    local deployment =
      world:deploy({ ansible = helpers.PLAYBOOK, postDeployment = { repoName = "app", release = "v1" } })
    pod_ended(deployment, "p", "Succeeded", 'results {"count":3,"deep":{"list":[1]}}')
    assert.same({ count = 3, deep = { list = "[1]" } }, world:finish(deployment).status.results)
    assert.equal("Running", status(world, "app-post-deploy").phase)
  end)
end)
