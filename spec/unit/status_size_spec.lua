local mock = require("deployer.mock")

local KIB = 1024

describe("the size of a status", function()
  local function size_of(world, status)
    return #world.rt.json.encode(status)
  end

  it("is bounded whatever an engine reports, over any number of attempts", function()
    local engine = [[return { advance = function()
      local long, diagnostics = ("é"):rep(20000), {}
      for index = 1, 12 do
        diagnostics[index] = { component = "Wordy", taskName = long, stepName = long, reason = long, message = long,
          remediationHint = long, logTail = long .. "the end" }
      end
      return { phase = "Failed", message = long, diagnostics = diagnostics }
    end }]]
    local world = mock.new({ policy = { ["engines/wordy.lua"] = engine } })
    local deployment = world:deploy({ engine = "wordy" })
    for attempt = 2, 12 do
      world:patch(deployment, { metadata = { annotations = { ["techzone.ibm.com/rerun"] = tostring(attempt) } } })
    end
    local status = world:get("Deployment", "app").status
    assert.same({ 12, 10, 5 }, { status.attempt, #status.history, #status.diagnostics })
    local first = status.diagnostics[1]
    assert.matches("éthe end$", first.logTail)
    assert.is_true(#first.logTail <= 8 * KIB and utf8.len(first.logTail) ~= nil)
    assert.is_true(#status.message <= 2 * KIB and utf8.len(status.message) ~= nil)
    assert.is_true(size_of(world, status) < 200 * KIB, size_of(world, status))
  end)

  it("holds the end of five logs, when a dozen tasks fail with a line of a megabyte each", function()
    local world = mock.new()
    local deployment, children = world:deploy(), {}
    local failed = { { type = "Succeeded", status = "False", reason = "Failed", message = "it exited" } }
    local step = { name = "apply", container = "step-apply", terminated = { exitCode = 1, reason = "Error" } }
    local pod = world:apply({ apiVersion = "v1", kind = "Pod", metadata = { name = "p" } })
    world:pod_log(pod, "step-apply", ("x"):rep(KIB * KIB) .. "the end")
    for index = 1, 12 do
      children[index] = { kind = "TaskRun", name = "t" .. index, pipelineTaskName = "t" .. index }
      world:apply({
        apiVersion = "tekton.dev/v1",
        kind = "TaskRun",
        metadata = { name = "t" .. index },
        status = { conditions = failed, podName = "p", steps = { step } },
      })
    end
    world:patch(world:run_of(deployment), { status = { conditions = failed, childReferences = children } })
    local status = world:get("Deployment", "app").status
    assert.equal(5, #status.diagnostics)
    assert.matches("xthe end$", status.diagnostics[5].logTail)
    assert.is_true(size_of(world, status) < 48 * KIB, size_of(world, status))
  end)
end)
