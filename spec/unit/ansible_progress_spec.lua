local helpers = require("spec.support.world")

local CONTAINERS = { "1/2", "Job app-ansible-runner is running: ansible-runner." }

local world
before_each(function()
  world = helpers.new()
end)

local function line(tasks, task, more)
  local report = '{"tasks": %s, "ok": 5, "changed": 2, "failed": 1, "play": "Web", "task": "%s"%s}'
  return "DEPLOYER_PROGRESS " .. report:format(tasks, task or "Install", more or "") .. "\n"
end

---Starts a playbook whose runner has printed `log`.
local function start(log, name, inventory)
  name = name or "app"
  local deployment = world:deploy(
    { ansible = { ansiblePlaybook = "site.yml", inventory = inventory } },
    { name = name }
  )
  local job = world:run_of(deployment)
  local metadata = job.spec.template.metadata
  metadata.name, metadata.labels["batch.kubernetes.io/controller-uid"] = name .. "-pod", job.metadata.uid
  local status = {
    phase = "Running",
    initContainerStatuses = { { name = "git-cloner", state = { terminated = { exitCode = 0 } } } },
    containerStatuses = { { name = "ansible-runner", state = { running = { startedAt = "2026-01-01T00:00:00Z" } } } },
  }
  local pod = world:apply({ apiVersion = "v1", kind = "Pod", metadata = metadata, spec = {}, status = status })
  world:pod_log(pod, "ansible-runner", log)
  world:patch(job, { status = { active = 1 } })
  return deployment, pod
end

local function shown()
  local status = helpers.status(world)
  return { status.progress, status.message }
end

local function pass(seconds)
  for _ = 1, seconds do
    world:advance(1)
  end
end

local function count_reads()
  local fault_for, reads = world.cluster.fault_for, { count = 0 }
  world.cluster.fault_for = function(cluster, verb, kind)
    reads.count = reads.count + (verb == "logs" and 1 or 0)
    return fault_for(cluster, verb, kind)
  end
  return reads
end

describe("a playbook's progress", function()
  it("shows in status and the banner, with no Event, and ends with the final count", function()
    local deployment, pod = start(line(3, "Old") .. line(7) .. "ok: [web]\n")
    local message = 'Job app-ansible-runner is running: play "Web", task "Install" (ok=5 changed=2 failed=1).'
    assert.same({ "7 tasks", message }, shown())
    assert.equal("CR 'app' is running... (7 tasks)", world:list("ConsoleNotification")[1].spec.text)
    world:pod_log(pod, "ansible-runner", line(8))
    pass(4)
    assert.equal("8 tasks", shown()[1])
    world:pod_log(pod, "ansible-runner", line(9))
    assert.equal("9 tasks", world:finish(deployment).status.progress)
    assert.same({ "Started", "Succeeded" }, helpers.reasons(world, deployment))
  end)

  it("stays while a burst of output hides its line", function()
    local _, pod = start(line(7))
    local before = shown()
    world:pod_log(pod, "ansible-runner", "noise\n")
    pass(10)
    assert.same(before, shown())
  end)

  for about, log in pairs({
    ["no line"] = "TASK [Install]\n",
    ["a line that starts otherwise"] = "msg: " .. line(7),
    ["a line that is not JSON"] = line("<redacted>"),
    ["a count that is text"] = line('"7"'),
    ["a count below zero"] = line(-1),
    ["a line of something else"] = "DEPLOYER_PROGRESS null\n",
    ["a huge line"] = line(7, ("x"):rep(5000)),
  }) do
    it("counts containers if the log has " .. about, function()
      start(log)
      assert.same(CONTAINERS, shown())
    end)
  end

  it("counts containers once the log cannot be read, and does not hold up the success", function()
    local deployment = start(line(7))
    world:fail({ verb = "logs" })
    local reads = count_reads()
    pass(20)
    assert.same({ CONTAINERS, 1 }, { shown(), reads.count })
    assert.equal("2/2", world:finish(deployment).status.progress)
  end)

  it("does not end on a count that may be short", function()
    local deployment, pod = start(line(7))
    world:pod_log(pod, "ansible-runner", "")
    assert.equal("2/2", world:finish(deployment).status.progress)
  end)

  it("has names on one short line", function()
    start(line(1, "a\\n\\u001b[2J\\u009b" .. ("b"):rep(200)))
    assert.equal("1 task", shown()[1])
    assert.matches('task "a %[2J ' .. ("b"):rep(71) .. '%.%.%." ', shown()[2])
  end)

  it("is read less and less often during a long task", function()
    start(line(7))
    pass(600)
    local reads = count_reads()
    pass(300)
    assert.near(10, reads.count, 1)
  end)

  it("is read ten times a second at most, for all playbooks together", function()
    local pods = {}
    for index = 1, 60 do
      pods[index] = select(2, start(line(1), "app-" .. index))
    end
    local reads = count_reads()
    for _, pod in ipairs(pods) do
      world:pod_log(pod, "ansible-runner", line(2))
    end
    pass(10)
    assert.near(90, reads.count, 11)
    for _, deployment in ipairs(world:list("Deployment")) do
      assert.equal("2 tasks", deployment.status.progress)
    end
  end)
end)

describe("a playbook that skipped plays", function()
  local function warnings(more, inventory)
    return world:finish((start(line(1, "Install", more), "app", inventory))).status.warnings
  end

  it("succeeds with a warning that names them, and the missing inventory", function()
    local message = 'These plays matched no host, and did not run: "a", "b", "c" and 2 more. '
      .. "spec.ansible.inventory is not set."
    local expected = { { reason = "PlaysSkipped", message = message } }
    assert.same(expected, warnings(', "skipped": 5, "skippedPlays": ["a", "b", "c"]'))
  end)

  it("points to the inventory that it has", function()
    assert.matches('"a"%. Compare `hosts`', warnings(', "skipped": 1, "skippedPlays": ["a"]', "site.yml")[1].message)
  end)

  it("is the only one to get the warning", function()
    assert.is_nil(warnings(', "skipped": 0, "skippedPlays": []'))
  end)
end)

describe("a playbook's parameters file", function()
  local function warnings(content, spec)
    world:repository("app", { v1 = { ["site.yml"] = "", ["p.yml"] = content } })
    spec = spec or {}
    spec.parameters, spec.ansible = "p.yml", { ansiblePlaybook = "site.yml" }
    local status = world:deploy(spec).status
    assert.equal("Running", status.phase)
    return status.warnings
  end

  it("gets a warning that names each blank", function()
    local warning = warnings("\239\187\191adminPassword:\r\ndb:\r\n  users:\r\n  - key: # later\r\nsize: 1\r\n")[1]
    assert.equal("BlankParameters", warning.reason)
    assert.matches("p.yml has no value for adminPassword, db.users[0].key. ", warning.message, 1, true)
  end)

  it("gets none for a value that is meant to be empty, or that the Deployment sets", function()
    world:allow("default", "pipeline")
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "keys" }, stringData = { key = "hush" } })
    assert.is_nil(warnings('a: ""\nb: null\nc: ~\nd: []\ne:\nf:\n', {
      values = { e = false },
      valuesFrom = { { name = "f", secretKeyRef = { name = "keys", key = "key" } } },
    }))
  end)
end)
