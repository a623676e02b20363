local mock = require("deployer.mock")

local GROUP, FINALIZER = "techzone.techzone.ibm.com/v1alpha1", "techzone.ibm.com/console-notification-cleanup"
local CHAINED = "Post-deployment CRD created."
local PLAYBOOK = { ansiblePlaybook = "site.yml" }

local function next_step(parameters)
  return { repoName = "app", release = "v1", parameters = parameters, ansible = {} }
end

describe("taking over from the Go operator", function()
  local world

  local function owned_by(owner)
    return owner
      and { { apiVersion = GROUP, kind = "Deployment", name = owner.metadata.name, uid = owner.metadata.uid } }
  end

  -- As the Go operator stores one. Nothing is reconciled yet.
  local function inherit(status, spec, metadata)
    spec, metadata = spec or {}, metadata or {}
    spec.repoName, spec.release, spec.ansible = "app", "v1", spec.ansible or {}
    spec.postDeployment = spec.postDeployment or { repoName = "", release = "", ansible = {} }
    metadata.name, metadata.finalizers = metadata.name or "old", { FINALIZER }
    return world:apply({ apiVersion = GROUP, kind = "Deployment", metadata = metadata, spec = spec, status = status })
  end

  local function run(kind, name, owner, condition)
    return world:apply({
      apiVersion = kind == "Job" and "batch/v1" or "tekton.dev/v1",
      kind = kind,
      metadata = { name = name, ownerReferences = owned_by(owner) },
      spec = kind == "Job" and { template = { spec = { restartPolicy = "Never" } } }
        or { pipelineRef = { name = "p" } },
      status = condition and { conditions = { condition } },
    })
  end

  local function old_banner(namespace)
    local link = { href = ("https://console.test/k8s/ns/%s/core~v1~Pod"):format(namespace), text = "Pods" }
    world:apply({
      apiVersion = "console.openshift.io/v1",
      kind = "ConsoleNotification",
      metadata = { name = "old-status-banner" },
      spec = { text = "CR 'old' is starting...", link = link },
    })
  end

  local function names(kind)
    local found = {}
    for index, object in ipairs(world:list(kind)) do
      found[index] = object.metadata.name
    end
    return found
  end

  local function settled(name)
    world:settle()
    return world:get("Deployment", name or "old").status
  end

  local function condition(status, name)
    return world.require("lib.tables").find(status.conditions, "type", name)
  end

  before_each(function()
    world = mock.new()
  end)

  it("follows a running PipelineRun to its end, with no Git", function()
    world:fail({ verb = "resolve" })
    local old = inherit({ phase = "Running", message = "Running", pipelineRunName = "install-x" })
    local uid = run("PipelineRun", "install-x", old).metadata.uid
    assert.same({ kind = "PipelineRun", name = "install-x", uid = uid }, settled().run)
    world:advance(30)
    assert.matches("Tekton has not taken it up", settled().message)
    assert.equal("Succeeded", world:finish(old).status.phase)
    assert.same({ "install-x" }, names("PipelineRun"))
  end)

  it("adopts the Job of a Deployment that has no phase", function()
    local old = inherit({ pipelineRunName = "old-ansible-runner" }, { ansible = PLAYBOOK })
    local uid = run("Job", "old-ansible-runner", old).metadata.uid
    assert.same({ "Running", "ansible", uid }, { settled().phase, settled().engine, settled().run.uid })
    assert.equal("Succeeded", world:finish(old).status.phase)
  end)

  it("reports a Job that had failed unnoticed", function()
    local old = inherit({ pipelineRunName = "old-ansible-runner" }, { ansible = PLAYBOOK })
    run("Job", "old-ansible-runner", old, { type = "Failed", status = "True", reason = "BackoffLimitExceeded" })
    assert.equal("JobFailed", settled().failureCategory)
  end)

  it("finds the newest run by its owner when status names none", function()
    local old = inherit()
    run("PipelineRun", "install-a", old)
    world.now = world.now + 30
    run("PipelineRun", "install-b", old)
    world.now = world.now + 30
    run("PipelineRun", "install-c")
    assert.equal("install-b", settled().run.name)
    assert.same({ "install-a", "install-b", "install-c" }, names("PipelineRun"))
  end)

  it("finds it though an edit has removed the Go operator's empty fields", function()
    local old = inherit()
    old.spec = { repoName = "app", release = "v1" }
    run("PipelineRun", "install-x", world:apply(old))
    assert.equal("install-x", settled().run.name)
  end)

  it("prefers the run that status names, even another's", function()
    local old = inherit({ phase = "Running", pipelineRunName = "fixed-name" })
    run("PipelineRun", "fixed-name")
    run("PipelineRun", "install-x", old)
    assert.equal("fixed-name", settled().run.name)
  end)

  it("starts nothing while it cannot list the runs", function()
    run("PipelineRun", "install-x", inherit())
    local clear = world:fail({ verb = "list", kind = "PipelineRun" })
    world:advance(600)
    clear()
    world:advance(600)
    assert.equal("install-x", settled().run.name)
    assert.same({ "install-x" }, names("PipelineRun"))
  end)

  it("does not repeat a run that is gone", function()
    inherit({ phase = "Running", pipelineRunName = "install-x" })
    inherit({ pipelineRunName = "play-ansible-runner" }, { ansible = PLAYBOOK }, { name = "play" })
    assert.same({ "RunLost", "RunLost" }, { settled().failureCategory, settled("play").failureCategory })
    assert.same({ {}, {} }, { names("PipelineRun"), names("Job") })
  end)

  it("starts one that had not started, with a leading slash in its path", function()
    local files = { ["site.yml"] = "- hosts: localhost\n", ["x.yaml"] = "size: large\n" }
    world:repository("app", { v1 = files })
    inherit(nil, { parameters = "/x.yaml", ansible = { ansiblePlaybook = "/site.yml" } })
    assert.equal("Running", settled().phase)
    assert.same({ "old-ansible-runner" }, names("Job"))
  end)

  it("leaves a failure as it is, and marks it Stalled", function()
    inherit({ phase = "Failed", message = "No such tag.", failureCategory = "CloneError" })
    local status = settled()
    assert.same({ "Failed", "No such tag.", {} }, { status.phase, status.message, names("PipelineRun") })
    assert.same({ "True", "CloneError" }, { condition(status, "Stalled").status, condition(status, "Stalled").reason })
    assert.is_nil(world.metrics['itz_deployer_phase_transitions_total{phase="Failed",repo_name="app"}'])
  end)

  it("takes the Go operator's message to mean chained, though the child is gone", function()
    inherit({ phase = "Succeeded", message = CHAINED }, { postDeployment = next_step() })
    world:settle()
    world:restart()
    assert.equal("Deleted", condition(settled(), "PostDeployment").reason)
    assert.same({ "old" }, names("Deployment"))
  end)

  it("keeps a child that was made just before the Go operator stopped", function()
    local old = inherit({ phase = "Succeeded", message = "Done." }, { postDeployment = next_step() })
    local child = inherit({ phase = "Succeeded" }, nil, { name = "old-post-deploy", ownerReferences = owned_by(old) })
    assert.same({ CHAINED, "True" }, { settled().message, condition(settled(), "PostDeployment").status })
    assert.equal(child.metadata.uid, world:get("Deployment", "old-post-deploy").metadata.uid)
  end)

  it("chains a success that the Go operator had not come to", function()
    inherit({ phase = "Succeeded", message = "Done." }, { postDeployment = next_step() })
    assert.equal("Running", settled("old-post-deploy").phase)
  end)

  it("keeps the banner of a Deployment in default", function()
    inherit({ phase = "Succeeded" })
    old_banner("default")
    world:settle()
    assert.same({ "old-status-banner" }, names("ConsoleNotification"))
    assert.equal("CR 'old' is finished!", world:list("ConsoleNotification")[1].spec.text)
  end)

  it("replaces the banner of one in another namespace", function()
    inherit({ phase = "Succeeded" }, nil, { namespace = "team" })
    old_banner("team")
    world:settle()
    assert.same({ "team.old.status-banner" }, names("ConsoleNotification"))
  end)

  it("gives two namesakes that shared a banner one each", function()
    inherit({ phase = "Succeeded" }, nil, { namespace = "team" })
    inherit({ phase = "Failed" })
    old_banner("team")
    world:advance(60)
    assert.same({ "old-status-banner", "team.old.status-banner" }, names("ConsoleNotification"))
  end)

  it("completes a deletion that the Go operator left, with the old banner", function()
    old_banner("team")
    world:delete(inherit({ phase = "Running", pipelineRunName = "install-x" }, nil, { namespace = "team" }))
    assert.same({ {}, {} }, { names("Deployment"), names("ConsoleNotification") })
  end)
end)
