local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local needs = require("spec.support.needs")

-- What each recording ends in. `message` and `hint` are patterns.
local RECORDINGS = {
  succeeded = { phase = "Succeeded", message = "succeeded" },
  ["step-failed"] = {
    category = "StepFailed",
    message = "Task install failed.*exited with code 3",
    cause = { taskName = "install", stepName = "apply", exitCode = 3, reason = "Error" },
    hint = "kubectl logs step%-failed%-install%-pod %-c step%-apply",
  },
  ["out-of-memory"] = {
    category = "StepFailed",
    message = "OOMKilled",
    cause = { taskName = "install", stepName = "load", exitCode = 137, reason = "OOMKilled" },
    hint = "memory",
  },
  ["timed-out"] = {
    category = "Timeout",
    message = "failed to finish within",
    cause = { taskName = "install", stepName = "wait", reason = "PipelineRunTimeout" },
    hint = "timeouts",
  },
  cancelled = {
    category = "Cancelled",
    message = "was cancelled",
    cause = { taskName = "install", stepName = "wait", reason = "Cancelled" },
    hint = "cancelled",
  },
  ["missing-task"] = {
    category = "ConfigError",
    message = '"absent"',
    cause = { reason = "CouldntGetTask" },
    hint = "Task",
  },
  ["missing-param"] = {
    category = "ConfigError",
    message = "%[size%]",
    cause = { reason = "ParameterMissing" },
    hint = "param",
  },
}

needs.describe("cluster", "a PipelineRun's outcome", function()
  local site
  lazy_setup(function()
    site = Site.start()
  end)
  lazy_teardown(function()
    site:stop()
  end)

  -- Writes each version in turn, with our run in place of the recorded one.
  local function replay(name, run_name)
    local created, has_ended = {}, false
    for line in io.lines(("%s/recordings/tekton/%s.jsonl"):format(os.getenv("DEPLOYER_SHARED"), name)) do
      local version = json.decode(line)
      local is_run = version.kind == "PipelineRun"
      local target = is_run and run_name or version.metadata.name
      if not is_run and not created[target] then
        created[target] = api.create("TaskRun", target, { spec = version.spec }, site.namespace)
      elseif version.spec.status then
        api.patch(version.kind, target, { spec = { status = version.spec.status } }, site.namespace)
      end
      if version.status then
        if is_run and not has_ended then
          assert.equal("Running", site:get(name).status.phase)
          has_ended = version.status.conditions[1].status ~= "Unknown"
        end
        api.patch_status(version.kind, target, version.status, site.namespace)
      end
    end
  end

  for name, expected in pairs(RECORDINGS) do
    needs.it("shared", "follows from the recording " .. name, function()
      site:deploy(name)
      replay(name, site:run(name).metadata.name)
      local status = site:wait(name, expected.phase or "Failed")
      assert.equal(expected.category, status.failureCategory)
      assert.matches(expected.message, status.message)
      assert.equal(expected.cause and 1 or 0, #(status.diagnostics or {}))
      for _, found in ipairs(status.diagnostics or {}) do
        assert.equal("Tekton", found.component)
        local cause =
          { taskName = found.taskName, stepName = found.stepName, exitCode = found.exitCode, reason = found.reason }
        assert.same(expected.cause, cause)
        assert.matches(expected.hint, found.remediationHint)
      end
    end)
  end

  it("is Failed for a reason that no release of Tekton has yet", function()
    site:deploy("novel")
    local condition = { type = "Succeeded", status = "False", reason = "Novel", message = "something new" }
    api.patch_status("PipelineRun", site:run("novel").metadata.name, { conditions = { condition } }, site.namespace)
    local status = site:wait("novel", "Failed", "something new")
    assert.same({ "Unknown", "Novel" }, { status.failureCategory, status.diagnostics[1].reason })
  end)

  needs.it("node", "has the last 50 lines of the failed step's log, without colours and secrets", function()
    api.create("Secret", "keys", { stringData = { key = "entitled-to-all" } }, site.namespace)
    site:allow_reading("pipeline")
    site:deploy("logged", { valuesFrom = { { name = "key", secretKeyRef = { name = "keys", key = "key" } } } })
    local run = site:run("logged")

    local script = ([[seq 80; printf '\033[31mentitled-to-all\033[0m %s\n'; exit 3]]):format(Site.GIT_TOKEN)
    local container = { name = "step-apply", image = cluster.RUNNER_IMAGE, command = { "sh", "-c", script } }
    container.securityContext = {
      runAsNonRoot = true,
      allowPrivilegeEscalation = false,
      capabilities = { drop = { "ALL" } },
      seccompProfile = { type = "RuntimeDefault" },
    }
    local pod = { restartPolicy = "Never", serviceAccountName = "pipeline", containers = { container } }
    api.create("Pod", "logged-pod", { spec = pod }, site.namespace)
    eventually("the pod to fail", function()
      return api.get("Pod", "logged-pod", site.namespace).status.phase == "Failed"
    end, 90)

    local failed = { { type = "Succeeded", status = "False", reason = "Failed", message = "it failed" } }
    local step = { name = "apply", container = "step-apply", terminated = { exitCode = 3, reason = "Error" } }
    api.create("TaskRun", "logged", { spec = { taskRef = { name = "a" } } }, site.namespace)
    api.patch_status(
      "TaskRun",
      "logged",
      { podName = "logged-pod", conditions = failed, steps = { step } },
      site.namespace
    )
    local children = { { kind = "TaskRun", name = "logged", pipelineTaskName = "install" } }
    api.patch_status(
      "PipelineRun",
      run.metadata.name,
      { conditions = failed, childReferences = children },
      site.namespace
    )

    local lines = {}
    for number = 32, 80 do
      table.insert(lines, number)
    end
    local tail = site:wait("logged", "Failed").diagnostics[1].logTail
    assert.equal(table.concat(lines, "\n") .. "\n<redacted> <redacted>\n", tail)
  end)
end)
