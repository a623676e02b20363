local mock = require("deployer.mock")

local URL, MAIN = "https://git.example.test/tasks.git", "refs/heads/main"

local function object(kind, name, spec)
  local version = kind == "StepAction" and "v1beta1" or "v1"
  return ("{apiVersion: tekton.dev/%s, kind: %s, metadata: {name: %s}, spec: {%s}}"):format(version, kind, name, spec)
end

describe("a Deployment whose run needs more than a shared Task", function()
  local SHARED = {
    ["tasks/pipeline.yaml"] = object("Pipeline", "install", "tasks: [{name: a, taskRef: {name: greet}}]"),
    ["tasks/task.yaml"] = object("Task", "greet", "steps: [{name: a, image: one}]"),
    ["tasks/action.yaml"] = object("StepAction", "clone", "image: one"),
  }
  local RUN = object("PipelineRun", "run", "pipelineRef: {name: install}")
  local world

  ---Deploys while that kind cannot be written, and returns the status once it can.
  local function deploy_without(kind, name, release)
    local clear = world:fail({ verb = "create", kind = kind })
    world:repository("app", { v1 = release })
    local status = world:deploy().status
    assert.same(
      { "Pending", "WaitingForTask", {} },
      { status.phase, status.conditions[1].reason, world:list("PipelineRun") }
    )
    assert.matches(("Waiting for the shared %s %s"):format(kind, name), status.message)
    clear()
    world:advance(1)
    return world:get("Deployment", "app").status
  end
  before_each(function()
    world = mock.new({ settings = { argoCDRepoURL = URL, taskWait = "10m" } })
    world:repository("tasks", { [MAIN] = SHARED })
  end)

  it("waits for the shared Pipeline", function()
    assert.equal("Running", deploy_without("Pipeline", "install", { ["pipelinerun.yaml"] = RUN }).phase)
  end)

  it("does not run the release's only Pipeline in place of the shared one", function()
    local own = object("Pipeline", "other", "tasks: [{name: a, taskRef: {name: greet}}]")
    deploy_without("Pipeline", "install", { ["pipelinerun.yaml"] = RUN, ["pipeline.yaml"] = own })
    assert.equal("install", world:list("PipelineRun")[1].spec.pipelineRef.name)
  end)

  it("waits for a shared StepAction that the release's own Task uses", function()
    local run = object("PipelineRun", "run", "pipelineSpec: {tasks: [{name: a, taskRef: {name: own}}]}")
    local own = object("Task", "own", "steps: [{name: a, ref: {name: clone}}]")
    assert.equal(
      "Running",
      deploy_without("StepAction", "clone", { ["pipelinerun.yaml"] = run, ["pipeline.yaml"] = own }).phase
    )
  end)

  it("fails at once for a Pipeline that is not on the branch, and after taskWait for one that does not come", function()
    world:fail({ verb = "create", kind = "Pipeline" })
    world:repository(
      "app",
      { v1 = { ["pipelinerun.yaml"] = RUN }, v2 = { ["pipelinerun.yaml"] = RUN:gsub("install", "x") } }
    )
    assert.matches("neither in the release nor", world:deploy({ release = "v2" }, { name = "typo" }).status.message)
    world:deploy()
    world:advance(601)
    assert.matches("600 s of waiting for the shared Pipeline install", world:get("Deployment", "app").status.message)
  end)
end)
