local Replay = require("spec.support.tekton_replay")
local helpers = require("spec.support.world")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

-- How each recording ends: the category and the progress; the task, step, exit code and reason; then plain words of the
-- message and of the hint. `log` is the container whose log is shown, where the recording has pods.
-- stylua: ignore
local FAILURES = {
  ["bad-claim"] = { "ConfigError 0/1", "- - - CouldntCreateWorkspacePVC", "spec.resources[storage]: Required", "volumeClaimTemplate" },
  ["cancelled"] = { "Cancelled 0/1", "install wait - Cancelled", "was cancelled", "cancelled the PipelineRun" },
  ["cluster-resolver"] = { "ConfigError 0/1", "- - - CouldntGetTask", '"greet" not found', "resolver's params" },
  ["continued-then-result"] = { "StepFailed 1/2", "a s 7 Error", "Task a failed", "kubectl logs" },
  ["custom-task-fails"] = { "StepFailed 1/1", "approve - - Failed", "Task approve failed", "kubectl describe customrun d-464ec863-1-approve" },
  ["failed-beside-result"] = { "StepFailed 2/2", "b s 7 Error", "Task b failed", "kubectl logs d-e1d8fc89-1-b-pod -c step-s" },
  ["finally-timeout"] = { "Timeout 2/2", "report s - PipelineRunTimeout", "Task report failed", "spec.timeouts.finally", log = "step-s" },
  ["image"] = { "StepFailed 1/1", "a two - TaskRunImagePullFailed", "localhost/absent:1", "pull secrets" },
  ["missing-account"] = { "ConfigError 1/1", "a - - PodCreationFailed", '"absent" not found', "Create the service account" },
  ["missing-param"] = { "ConfigError 0/1", "- - - ParameterMissing", "[size]", "Set the param" },
  ["missing-secret-env"] = { "StepFailed 1/1", "a s - CreateContainerConfigError", 'secret "absent" not found', "Create the Secret" },
  ["missing-stepaction"] = { "ConfigError 1/1", "a - - TaskRunResolutionFailed", '"absent" not found', "Add the StepAction" },
  ["missing-task"] = { "ConfigError 0/1", "- - - CouldntGetTask", '"absent" not found', "Add the Task" },
  ["missing-task-workspace"] = { "ConfigError 1/1", "a - - TaskRunValidationFailed", 'workspace "w"', "workspaces that it declares" },
  ["out-of-memory"] = { "StepFailed 1/1", "install load 137 OOMKilled", "OOMKilled", "memory" },
  ["overlap"] = { "Cancelled 0/1", "a s - Cancelled", "was cancelled", "cancelled the PipelineRun", log = "any" },
  ["overlap-retry"] = { "Cancelled 0/1", "a s - Cancelled", "was cancelled", "cancelled the PipelineRun", log = "any" },
  ["pipeline-result-not-written"] = { "ConfigError 1/1", "- - - CouldntGetPipelineResult", "[x]", "write the result" },
  ["progress-after-failure"] = { "StepFailed 3/3", "a three 7 Error", "Task a failed", "-c step-three" },
  ["resolver-fault"] = { "CloneError 0/1", "- - - CouldntGetTask", "A resolver failed: error getting", "reach its server" },
  ["resolver-off"] = { "CloneError 0/1", "- - - CouldntGetTask", "A resolver failed: resolution took longer", "is enabled" },
  ["restricted"] = { "ConfigError 1/1", "a - - PodAdmissionFailed", "violates PodSecurity", "securityContext" },
  ["secret-in-step-two"] = { "StepFailed 1/1", "a two - CreateContainerConfigError", 'secret "absent" not found', "Create the Secret" },
  ["sidecar"] = { "StepFailed 1/1", "a s 5 Error", "exited with code 5", "-c step-s", log = "step-s" },
  ["sidecar-image"] = { "StepFailed 1/1", "a sidecar-db - TaskRunImagePullFailed", "localhost/absent:1", "pull secrets" },
  ["step-failed"] = { "StepFailed 3/3", "install apply 3 Error", "Task install failed", "-c step-apply" },
  ["step-timeout"] = { "Timeout 1/1", "a s - TimeoutExceeded", "exceeded the specified timeout", "the step's timeout" },
  ["task-timeout"] = { "Timeout 1/1", "a s - TaskRunTimeout", 'within "1m10s"', "the task's timeout", log = "step-s" },
  ["task-timeout-with-finally"] = { "Timeout 2/2", "a s - TaskRunTimeout", 'within "45s"', "the task's timeout", log = "step-s" },
  ["taskrun-cancelled"] = { "Cancelled 1/1", "a s - TaskRunCancelled", "was cancelled", "the task's TaskRun" },
  ["tasks-timeout"] = { "Timeout 0/2", "a s - PipelineRunTimeout", 'within "1m10s"', "spec.timeouts.tasks" },
  ["timed-out"] = { "Timeout 0/1", "install wait - PipelineRunTimeout", 'within "20s"', "spec.timeouts.pipeline" },
}
local SUCCESSES = { ["context-names"] = "1/1", ["controller-down"] = "1/1", succeeded = "4/4" }
local WAITS =
  { ["late-binding"] = "task a: its pod waits for the claim pvc-5a6d25d03b", ["pvc-quota"] = "exceeded quota" }
local IS_RETRIED = tables.set("CloneError StepFailed Timeout")

needs.describe("shared", "what a real Tekton wrote", function()
  local function readiness(replay)
    return helpers.condition(replay:status(), "Ready").reason
  end

  local function step_is_running(version)
    return version.kind == "TaskRun" and tables.dig(version, "status", "conditions", 1, "reason") == "Running"
  end

  local function has_ended(kind)
    return function(version)
      return version.kind == kind and tables.dig(version, "status", "conditions", 1, "status") == "False"
    end
  end

  it("has a case for every recording", function()
    local recorded = {}
    for name in shell.run({ "ls", Replay.FOLDER }):gmatch("([^\n]+)%.jsonl") do
      table.insert(recorded, name)
    end
    table.sort(recorded)
    assert.same(recorded, tables.sorted_keys(tables.merge(FAILURES, SUCCESSES, WAITS)))
  end)

  for name, expected in pairs(FAILURES) do
    it(("in %s ends as %s"):format(name, expected[1]), function()
      local status = Replay.start(name):play():status()
      local found = status.diagnostics[1]
      assert.equal(expected[1], ("%s %s"):format(status.failureCategory, status.progress))
      local cause = { found.taskName or "-", found.stepName or "-", found.exitCode or "-", found.reason }
      assert.same({ expected[2], 1 }, { table.concat(cause, " "), #status.diagnostics })
      assert.matches(expected[3], status.message, 1, true)
      assert.matches(expected[4], found.remediationHint, 1, true)
      if expected.log ~= "any" then
        assert.equal(expected.log and ("the log of %s\n"):format(expected.log), found.logTail)
      end
    end)

    it(("in %s is retried only if that can help"):format(name), function()
      local status = Replay.start(name, { retries = 1 }):play():status()
      assert.equal(IS_RETRIED[expected[1]:match("%a+")] and 2 or 1, status.attempt)
    end)
  end

  for name, progress in pairs(SUCCESSES) do
    it(("in %s succeeds, and is never called stuck"):format(name), function()
      local replay = Replay.start(name):play()
      assert.same({ "Succeeded", progress }, { replay:status().phase, replay:status().progress })
      assert.is_nil(
        tables.index_of(helpers.reasons(replay.world, replay.deployment), name ~= "controller-down" and "Stuck")
      )
    end)
  end

  for name, words in pairs(WAITS) do
    it(("in %s says what it waits for"):format(name), function()
      local replay = Replay.start(name):play()
      replay.world:advance(25)
      assert.same({ "Running", "Stuck" }, { replay:status().phase, readiness(replay) })
      assert.matches(words, replay:status().message, 1, true)
    end)
  end

  it("in late-binding quotes the claim's latest Event", function()
    local replay = Replay.start("late-binding"):play()
    for second, message in ipairs({ "waiting for first consumer", "Waiting for the provisioner 'example.test/none'" }) do
      replay.world:apply({
        apiVersion = "v1",
        kind = "Event",
        metadata = { name = "claim." .. 9 - second },
        involvedObject = { kind = "PersistentVolumeClaim", name = "pvc-5a6d25d03b" },
        lastTimestamp = "2026-12-30T04:30:3" .. second .. "Z",
        message = message,
      })
    end
    replay.world:advance(25)
    assert.matches("pvc-5a6d25d03b: Waiting for the provisioner", replay:status().message, 1, true)
  end)

  it("in controller-down says so, until the controller is back", function()
    local replay = Replay.start("controller-down"):play(function(version)
      return not version.spec.status
    end)
    replay.world:advance(30)
    assert.matches("Is Tekton's controller running?", replay:status().message, 1, true)
    replay:play(step_is_running).world:advance(5)
    assert.equal("Started", readiness(replay))
  end)

  it("says that a pod has ended unnoticed", function()
    local replay = Replay.start("finally-timeout"):play(step_is_running)
    local ended = { terminated = { exitCode = 0, finishedAt = replay.world.rt.time.format(replay.world.now) } }
    local status = { phase = "Succeeded", containerStatuses = { { name = "step-s", state = ended } } }
    replay.world:patch(replay.world:list("Pod")[1], { status = status })
    replay.world:advance(25)
    assert.matches("task a: its pod has ended, and Tekton has not noticed", replay:status().message)
  end)

  it("in custom-task-fails says what the custom task waits for, and why it failed", function()
    local replay = Replay.start("custom-task-fails"):play(function(version)
      return tables.dig(version, "status", "childReferences")
    end)
    local function report(condition)
      replay.world:apply({
        apiVersion = "tekton.dev/v1beta1",
        kind = "CustomRun",
        metadata = { name = "d-464ec863-1-approve" },
        spec = { customRef = { apiVersion = "example.test/v1", kind = "Approval" } },
        status = condition and { conditions = { condition } },
      })
      replay.world:advance(60)
      return replay:status().message
    end
    assert.matches("Is the controller of Approval installed?", report(), 1, true)
    local waiting = { type = "Succeeded", status = "Unknown", message = "1 of 2 approvals" }
    assert.matches("is running: approve (a custom task: 1 of 2 approvals)", report(waiting), 1, true)
    report({ type = "Succeeded", status = "False", reason = "Rejected", message = "the change board said no" })
    assert.equal("Task approve failed: the change board said no", replay:play():status().message)
  end)

  it("in progress-after-failure names the failed task while the run goes on", function()
    local replay = Replay.start("progress-after-failure"):play(has_ended("TaskRun")):play(step_is_running)
    replay.world:advance(3)
    assert.matches("is running: report. Failed so far: a.", replay:status().message, 1, true)
  end)

  for name, spec in pairs({ overlap = {}, ["overlap-retry"] = { timeout = "1h", retries = 1 } }) do
    it(("in %s starts the next attempt only when the old steps have stopped"):format(name), function()
      local replay = Replay.start(name, spec):play(step_is_running)
      if spec.retries then
        replay.world:advance(3600)
      else
        helpers.annotate(replay.world, replay.deployment, "cancel", "now")
        helpers.annotate(replay.world, replay.deployment, "rerun", "now")
      end
      replay:play(has_ended("PipelineRun")).world:advance(20)
      assert.same({ 2, "StillStopping" }, { replay:status().attempt, readiness(replay) })
      replay:play().world:advance(2)
      assert.equal(2, #replay.world:list("PipelineRun"))
    end)
  end

  for _, name in ipairs({ "sidecar", "secret-in-step-two" }) do
    it(("in %s holds no rerun for the pod that is left"):format(name), function()
      local replay = Replay.start(name):play()
      assert.equal("Running", helpers.annotate(replay.world, replay.deployment, "rerun", "now").status.phase)
    end)
  end

  it("shows no kubelet's error as a log, where a restart has lost the one that was read ahead", function()
    local replay = Replay.start("task-timeout-with-finally"):play(has_ended("TaskRun"))
    replay.world:restart()
    local found = replay:play():status().diagnostics[1]
    assert.same({ "TaskRunTimeout" }, { found.reason, found.logTail })
  end)
end)
