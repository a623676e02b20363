-- Runs with real pods: why they are stuck, what they hand back, and how they stop. All start together.
local Operator = require("spec.support.operator")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local LATE_NODE = "spec.example.test/opened"
local ABSENT_IMAGE = "localhost/absent:1"
local TERMINATED = 128 + 15 -- and not killed at the end of its grace period

local function playbook(tasks)
  return "- hosts: localhost\n  gather_facts: false\n  tasks:\n" .. tasks
end

local PLAYBOOKS = {
  ["endless.yml"] = playbook("    - {name: wait for ever, raw: sleep 3600}\n"),
  ["results.yml"] = playbook([[
    - set_stats:
        data: {url: "https://{{ key }}@app", nodes: 3, zones: [a, b]}
]]),
}

needs.describe({ "cluster", "node" }, "a run with real pods", function()
  local site, limited

  local function deploy(name, file, spec, at)
    spec.repoName, spec.ansible = spec.repoName or "plays", spec.ansible or {}
    spec.ansible.ansiblePlaybook = file
    at = at or site
    at:deploy(name, spec)
  end

  lazy_setup(function()
    site = Site.start({ shipped_rights = true })
    site:release("plays", PLAYBOOKS)
    site:release("stalling", PLAYBOOKS)
    site:release("open", PLAYBOOKS) -- for the namespace that gets no token
    site.git:set({ public = { "open" } })
    limited = site:within(site:add_namespace("limited"))
    api.create("ServiceAccount", "pipeline", {}, limited.namespace)
    api.create("ResourceQuota", "none", { spec = { hard = { pods = "0" } } }, limited.namespace)
    api.patch_status("ResourceQuota", "none", { hard = { pods = "0" }, used = { pods = "0" } }, limited.namespace)
    api.create("Secret", "keys", { stringData = { key = "entitled-to-all" } }, site.namespace)
    site:allow_reading("pipeline")

    deploy("refused", "endless.yml", { repoName = "open" }, limited)
    deploy("no-account", "endless.yml", { serviceAccountName = "absent" })
    local late = { nodeSelector = { [LATE_NODE] = "yes" } }
    deploy("no-node", "endless.yml", { repoName = "stalling", podTemplate = late })
    deploy("no-image", "endless.yml", { ansible = { image = ABSENT_IMAGE } })
    deploy("no-secret", "endless.yml", { ansible = { envFrom = { { secretRef = { name = "absent" } } } } })
    deploy("cancelled", "endless.yml", { retries = 1 })
    deploy("deleted", "endless.yml", {})
    deploy("results", "results.yml", {
      valuesFrom = { { name = "key", secretKeyRef = { name = "keys", key = "key" } } },
      postDeployment = { repoName = "app", release = "v1", values = { url = "its own" } },
    })
  end)
  lazy_teardown(function()
    kubectl.run({ "label", "nodes", "--all", LATE_NODE .. "-" })
    site:stop()
  end)

  local function wait_for_log(pod, container, words)
    eventually(("%s to print %s"):format(pod, words), function()
      return kubectl.run({ "logs", "--namespace", site.namespace, pod, "--container", container }):find(words, 1, true)
    end, 120)
  end

  local function pod_of(name)
    local job = site:run(name)
    return eventually("the pod of " .. name, function()
      return Site.pods(job)[1]
    end).metadata.name
  end

  ---The exit code with which `action` ends a container. A finalizer keeps the pod until that has been read.
  local function exit_code_after(pod, statuses, action)
    local function set_finalizers(operation)
      local patch = json.encode({ metadata = { [operation] = { "example.test/keep" } } })
      kubectl.run({ "patch", "pod", pod, "--namespace", site.namespace, "--patch", patch })
    end
    set_finalizers("finalizers")
    action()
    local code = eventually(pod .. " to stop", function()
      return api.get("Pod", pod, site.namespace).status[statuses][1].state.terminated.exitCode
    end, 90)
    set_finalizers("$deleteFromPrimitiveList/finalizers")
    return code
  end

  local function assert_stuck(at, name, words)
    at:wait(name, "Running", words, 120)
    assert.equal("Warning", at:event(name, "Stuck").type)
  end

  it("says that its account is missing", function()
    site:wait("no-account", "Pending", "there is no service account absent")
    assert.equal("Warning", site:event("no-account", "Retrying").type)
  end)

  it("says that a quota refuses its pod", function()
    assert_stuck(limited, "refused", "exceeded quota: none")
  end)

  it("says that no node fits", function()
    assert_stuck(site, "no-node", "its pod cannot be scheduled: 0/1 nodes")
  end)

  it("says that its image cannot be pulled", function()
    assert_stuck(site, "no-image", ("the image %s cannot be pulled"):format(ABSENT_IMAGE))
  end)

  it("says that a Secret in its environment is missing, and still does when it has been cancelled", function()
    assert_stuck(site, "no-secret", 'secret "absent" not found')
    site:ask("no-secret", "cancel", "1")
    assert.matches('secret "absent" not found', site:wait("no-secret", "Failed").message)
  end)

  it("goes on once a node fits, and can be cancelled while it clones", function()
    site.git:fault({ path = "stalling", stall = "request" })
    kubectl.run({ "label", "nodes", "--all", LATE_NODE .. "=yes" })
    assert.equal("0/2", site:wait("no-node", "Running", "is running: git-cloner.", 120).progress)
    site.git:wait_for_stall()
    local code = exit_code_after(pod_of("no-node"), "initContainerStatuses", function()
      site:ask("no-node", "cancel", "1")
    end)
    assert.equal(TERMINATED, code)
  end)

  it("hands a playbook's results, without secrets, to its child", function()
    local status = site:wait("results", "Succeeded", nil, 180)
    assert.same({ url = "https://<redacted>@app", nodes = 3, zones = { "a", "b" } }, status.results)
    assert.equal("1 task", status.progress)
    assert.same({
      { name = "nodes", value = "3" },
      { name = "url", value = "its own" },
      { name = "zones", value = { "a", "b" } },
    }, site:run("results-post-deploy").spec.params)
  end)

  it("stops when it is cancelled, is not retried, and `follow` prints the log that was kept", function()
    local pod = pod_of("cancelled")
    wait_for_log(pod, "ansible-runner", "TASK [wait for ever]")
    assert.equal("1 task", site:wait("cancelled", "Running", 'task "wait for ever"').progress)
    local code = exit_code_after(pod, "containerStatuses", function()
      site:ask("cancelled", "cancel", "1")
    end)
    assert.equal(TERMINATED, code)
    local status = site:wait("cancelled", "Failed")
    assert.same({ "Cancelled", 1 }, { status.failureCategory, status.attempt })
    site:event("cancelled", "Stopping")

    local argv = { Operator.binary(), "follow", "cancelled", "-n", site.namespace }
    local result = shell.try(argv, { env = { KUBECONFIG = cluster.admin_kubeconfig() } })
    assert.equal(1, result.status)
    assert.matches("step ansible%-runner.*| TASK %[wait for ever%].*Hint: ", result.stdout)
  end)

  it("stops when its Deployment is deleted", function()
    local pod = pod_of("deleted")
    wait_for_log(pod, "ansible-runner", "TASK [wait for ever]")
    local code = exit_code_after(pod, "containerStatuses", function()
      site:delete("deleted")
    end)
    assert.equal(TERMINATED, code)
  end)

  -- The deadline is moved to the past once the pod has printed, since no spec.timeout suits every machine.
  local function time_out(name)
    api.patch_status("Deployment", name, { deadline = site:get(name).status.startedAt }, site.namespace)
  end

  it("stops at its timeout, with its log kept", function()
    deploy("brief", "endless.yml", { timeout = "2s" })
    deploy("slow", "endless.yml", { timeout = "1h" })
    assert.equal("Timeout", site:wait("brief", "Failed", "Timed out after 2 s.").failureCategory)
    local pod = pod_of("slow")
    wait_for_log(pod, "ansible-runner", "TASK [wait for ever]")
    local code = exit_code_after(pod, "containerStatuses", function()
      time_out("slow")
    end)
    assert.equal(TERMINATED, code)
    local status = site:wait("slow", "Failed")
    assert.equal("Timeout", status.failureCategory)
    assert.matches("TASK %[wait for ever%]", status.diagnostics[1].logTail)
    local job = api.get("Job", "brief-ansible-runner", site.namespace)
    eventually("the pod of brief to go", function()
      return #Site.pods(job) == 0
    end, 60)
  end)

  ---Does what Tekton does to start a task with one step.
  local function start_task(name, image)
    local run = site:run(name)
    local inherited = { labels = run.metadata.labels, annotations = run.metadata.annotations }
    local step = { name = "step-wait", image = image, command = { "sh", "-c", "echo half way; sleep 3600" } }
    step.securityContext = {
      runAsNonRoot = true,
      allowPrivilegeEscalation = false,
      capabilities = { drop = { "ALL" } },
      seccompProfile = { type = "RuntimeDefault" },
    }
    local pod = { serviceAccountName = "pipeline", terminationGracePeriodSeconds = 0, containers = { step } }
    api.create("Pod", name, { metadata = inherited, spec = pod }, site.namespace)
    finally(function()
      api.delete("Pod", name, site.namespace)
    end)
    local at_work = { { type = "Succeeded", status = "Unknown", reason = "Running" } }
    local steps = { { name = "wait", container = step.name, running = json.object() } }
    api.create("TaskRun", name, { metadata = inherited, spec = { taskRef = { name = "a" } } }, site.namespace)
    api.patch_status("TaskRun", name, { podName = name, conditions = at_work, steps = steps }, site.namespace)
    local children = { { kind = "TaskRun", name = name, pipelineTaskName = "install" } }
    api.patch_status(
      "PipelineRun",
      run.metadata.name,
      { conditions = at_work, childReferences = children },
      site.namespace
    )
    return run.metadata.name
  end

  it("of Tekton names the task whose image cannot be pulled", function()
    site:deploy("no-step-image")
    start_task("no-step-image", ABSENT_IMAGE)
    assert_stuck(site, "no-step-image", ("task install: the image %s cannot be pulled"):format(ABSENT_IMAGE))
  end)

  it("of Tekton has its log in status by the time that Tekton is told to stop it", function()
    site:deploy("piped")
    local run = start_task("piped", cluster.RUNNER_IMAGE)
    wait_for_log("piped", "step-wait", "half way")
    site:ask("piped", "cancel", "1")
    eventually("the PipelineRun to be cancelled", function()
      return api.get("PipelineRun", run, site.namespace).spec.status == "Cancelled"
    end)
    assert.equal("half way\n", site:get("piped").status.diagnostics[1].logTail)
    api.delete("Pod", "piped", site.namespace)
    local cause = site:wait("piped", "Failed").diagnostics[1]
    assert.same({ "install", "wait", "half way\n" }, { cause.taskName, cause.stepName, cause.logTail })
  end)
end)
