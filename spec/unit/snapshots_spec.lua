local mock = require("deployer.mock")
local tables = require("scripts.lib.tables")

local FAILED = { { type = "Succeeded", status = "False", reason = "Failed", message = "it exited" } }
local WITH_SECRET = { valuesFrom = { { name = "KEY", secretKeyRef = { name = "keys", key = "key" } } } }

describe("a Secret that changes during a run", function()
  local world

  local function store(value, name, key)
    local metadata = { name = name or "keys" }
    return world:apply({
      apiVersion = "v1",
      kind = "Secret",
      metadata = metadata,
      stringData = { [key or "key"] = value },
    })
  end

  local function snapshots_of(name)
    local found = {}
    for _, secret in ipairs(world:list("Secret", world.namespace)) do
      local original = tables.dig(secret, "metadata", "annotations", "techzone.ibm.com/snapshot-of")
      found[#found + 1] = original == "default/" .. name and secret or nil
    end
    return found
  end

  local function start_task(deployment, name, conditions)
    local run = world:run_of(deployment)
    local step = { name = "say", container = "step-say", terminated = { exitCode = 1 } }
    world:apply({
      apiVersion = "tekton.dev/v1",
      kind = "TaskRun",
      metadata = { name = name, labels = run.metadata.labels, annotations = run.metadata.annotations },
      status = { conditions = conditions, podName = name, steps = { step } },
    })
    local children = { { kind = "TaskRun", name = name, pipelineTaskName = name } }
    world:patch(run, { status = { childReferences = children } })
  end

  ---What status shows of a log, to an operator that has just started.
  local function shown_of(deployment, log)
    world:restart()
    start_task(deployment, "last", FAILED)
    world:pod_log(world:apply({ apiVersion = "v1", kind = "Pod", metadata = { name = "last" } }), "step-say", log)
    return world:finish(deployment, "Failed").status.diagnostics[1].logTail
  end

  before_each(function()
    world = mock.new()
    world:allow("default", "pipeline")
    store("first-value")
  end)

  it("is scrubbed in each version that a task started with", function()
    local deployment = world:deploy(WITH_SECRET)
    store("second-value")
    start_task(deployment, "middle")
    store("third-value")
    local shown = shown_of(deployment, "first-value second-value third-value other-value")
    assert.equal("<redacted> <redacted> <redacted> other-value", shown)
  end)

  it("leaves no half at the start of a log that is cut, however little else is left", function()
    local deployment = world:deploy(WITH_SECRET)
    assert.is_nil(shown_of(deployment, ("first-value"):rep(100000)):find("[^.<redacted>]"))
  end)

  it("is scrubbed from results after it was deleted", function()
    local deployment = world:deploy(WITH_SECRET)
    world:delete(world:get("Secret", "keys"))
    world:restart()
    world:patch(world:run_of(deployment), { status = { results = { { name = "url", value = "db:first-value" } } } })
    assert.same({ url = "db:<redacted>" }, world:finish(deployment).status.results)
  end)

  it("is scrubbed if it is spec.gitSecret, which the account in the run's file may not read", function()
    local run = "{apiVersion: tekton.dev/v1, kind: PipelineRun, spec: {pipelineSpec: {}, serviceAccountName: blind}}"
    world:repository("app", { v1 = { ["pipelinerun.yaml"] = run } })
    store("tenants-first-token", "mine", "token")
    local deployment = world:deploy({ gitSecret = "mine" })
    store("tenants-second-token", "mine", "token")
    assert.equal("<redacted> <redacted>", shown_of(deployment, "tenants-first-token tenants-second-token"))
  end)

  it("has the log withheld, and the run still ends, if its versions are too large to search for", function()
    local deployment = world:deploy(WITH_SECRET)
    for _, letter in ipairs({ "a", "b", "c" }) do
      store(letter:rep(900000))
      start_task(deployment, letter)
    end
    assert.matches("withheld: the run has over 2 MiB in Secrets", shown_of(deployment, "cccccccc"))
  end)

  it("holds the run back while it cannot be kept", function()
    local clear = world:fail({ verb = "create", kind = "Secret", failure = { kind = "Forbidden", message = "quota" } })
    local deployment = world:deploy(WITH_SECRET)
    assert.same({ "Pending", {} }, { deployment.status.phase, world:list("PipelineRun") })
    assert.matches("cannot keep a snapshot of Secret", deployment.status.message)
    clear()
    world:advance(5)
    assert.equal("Running", world:get("Deployment", "app").status.phase)
  end)

  it("has one snapshot for all runs, until the last has ended or gone", function()
    local first, second = world:deploy(WITH_SECRET), world:deploy(WITH_SECRET, { name = "second" })
    world:finish(first)
    world:advance(1000)
    assert.equal(1, #snapshots_of("keys"))
    local metadata = { name = "not-a-snapshot", namespace = world.namespace }
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata })
    world:delete(second)
    world:advance(600)
    assert.same({}, snapshots_of("keys"))
    assert.is_table(world:get("Secret", metadata.name, metadata.namespace))
    world:deploy(WITH_SECRET, { name = "third" })
    assert.equal(1, #snapshots_of("keys"))
  end)

  it("loses its old snapshot in a namespace that is never idle", function()
    local first = world:deploy(WITH_SECRET)
    world:advance(10)
    store("second-value")
    start_task(first, "middle")
    world:advance(400)
    world:deploy(WITH_SECRET, { name = "later" })
    assert.equal(2, #snapshots_of("keys"))
    world:finish(first)
    world:advance(600)
    assert.equal(1, #snapshots_of("keys"))
  end)
end)
