local mock = require("deployer.mock")

local RUN = "apiVersion: tekton.dev/v1\nkind: PipelineRun\nmetadata: {name: fixed, namespace: other}\n"
local PIPELINE = [[
apiVersion: tekton.dev/v1beta1
kind: Task
metadata: {name: greet}
spec: {steps: [{name: say, resources: {}}]}
---
apiVersion: tekton.dev/v1beta1
kind: Pipeline
metadata:
  name: install
  annotations:
spec:
  tasks:
    - {name: own, TaskRef: {name: greet}}
    - {name: shared, taskRef: {name: ibm-pak}}
]]

describe("the Tekton engine", function()
  local world
  before_each(function()
    world = mock.new()
  end)

  local function deploy(files, spec, name)
    files["pipeline.yaml"] = files["pipeline.yaml"] or PIPELINE
    files["pipelinerun.yaml"] = files["pipelinerun.yaml"] or RUN .. "spec: {pipelineRef: {name: install}}"
    world:repository("app", { v1 = files })
    return world:deploy(spec, { name = name })
  end

  it("gives each Deployment its own Pipeline and Tasks, and leaves shared Tasks' names", function()
    local first, second = world:run_of(deploy({}, {}, "first")), world:run_of(deploy({}, {}, "second"))
    assert.are_not.equal(first.spec.pipelineRef.name, second.spec.pipelineRef.name)
    local tasks = world:get("Pipeline", first.spec.pipelineRef.name).spec.tasks
    local task = world:get("Task", tasks[1].taskRef.name)
    assert.equal("first", task.metadata.ownerReferences[1].name)
    assert.equal('[{"computeResources":{},"name":"say"}]', world.rt.json.encode(task.spec.steps))
    assert.equal("ibm-pak", tasks[2].taskRef.name)
  end)

  it("warns of a key in the wrong case", function()
    local event = world:events(deploy({}))[1]
    assert.same({ "Warning", "KeyCase" }, { event.type, event.reason })
    assert.matches("TaskRef as taskRef", event.message)
  end)

  it("converts a v1beta1 run", function()
    local run = RUN:gsub("/v1", "/v1beta1")
      .. [[
spec:
  pipelineRef: {name: install}
  serviceAccountName: builder
  timeout: 6h0m0s
  podTemplate: {securityContext: {fsGroup: 65532}}
  taskRunSpecs: [{pipelineTaskName: own, taskServiceAccountName: other, stepOverrides: [{name: say, resources: {limits: {cpu: 1}}}]}]
]]
    local spec = world:run_of(deploy({ ["pipelinerun.yaml"] = run })).spec
    spec.pipelineRef = nil
    assert.same({
      timeouts = { pipeline = "6h0m0s" },
      taskRunTemplate = { serviceAccountName = "builder", podTemplate = { securityContext = { fsGroup = 65532 } } },
      taskRunSpecs = {
        {
          pipelineTaskName = "own",
          serviceAccountName = "other",
          stepSpecs = { { name = "say", computeResources = { limits = { cpu = 1 } } } },
        },
      },
    }, spec)
  end)

  it("takes what Tekton's own conversion takes, and says what that drops", function()
    local deployment = deploy({
      ["pipeline.yaml"] = [[
{apiVersion: tekton.dev/v1alpha1, kind: StepAction, metadata: {name: say}, spec: {image: a}}
---
apiVersion: tekton.dev/v1beta1
kind: Pipeline
metadata: {name: install}
spec:
  tasks:
    - name: a
      taskSpec:
        stepTemplate: {name: "", stdin: true, workingDir: /w}
        steps: [{name: s, image: a, tty: true, ports: [{containerPort: 80}]}]
        sidecars: [{name: db, image: a, ports: [{containerPort: 5432}]}]
]],
    })
    assert.same({
      stepTemplate = { workingDir = "/w" },
      steps = { { name = "s", image = "a" } },
      sidecars = { { name = "db", image = "a", ports = { { containerPort = 5432 } } } },
    }, world:get("Pipeline", world:run_of(deployment).spec.pipelineRef.name).spec.tasks[1].taskSpec)
    assert.matches("^say%-", world:list("StepAction")[1].metadata.name)
    assert.matches("ignores a step's name, ports, stdin, tty", deployment.status.warnings[1].message)
  end)

  for limits, expected in pairs({
    [""] = "900s",
    ["taskRunSpecs: [{pipelineTaskName: own, timeout: 30m}]"] = "1800s",
    ["timeouts: {finally: 50s}"] = "950s",
    ["timeouts: {tasks: 40m, finally: 10m}"] = "3000s",
    ["timeouts: {tasks: '0'}"] = "0s",
    ["timeouts: {pipeline: 5m}"] = "5m",
  }) do
    it(("gives a run of 10m with {%s} the limit %s, which Tekton accepts"):format(limits, expected), function()
      local run = RUN .. "spec:\n  pipelineRef: {name: install}\n  " .. limits
      assert.equal(
        expected,
        world:run_of(deploy({ ["pipelinerun.yaml"] = run }, { timeout = "10m" })).spec.timeouts.pipeline
      )
    end)
  end

  it("shows the author's names in Tekton's context, and not its own", function()
    local run = world:run_of(deploy({
      ["pipeline.yaml"] = [[
apiVersion: tekton.dev/v1
kind: Task
metadata: {name: greet}
spec: {steps: [{name: say, script: "echo $(context.task.name) $(context.taskRun.name)"}]}
---
apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: install}
spec:
  tasks:
    - {name: own, taskRef: {name: greet}, params: [{name: p, value: "$(context.pipeline.name)/$(context.task.name)"}]}
    - {name: shared, taskRef: {name: ibm-pak}, params: [{name: p, value: "$(context.task.name)"}]}
]],
    }, { values = { folder = "out/$(context.pipeline.name)" } }))
    local tasks = world:get("Pipeline", run.spec.pipelineRef.name).spec.tasks
    assert.same({ "install/greet", "$(context.task.name)" }, { tasks[1].params[1].value, tasks[2].params[1].value })
    assert.equal("echo greet $(context.taskRun.name)", world:get("Task", tasks[1].taskRef.name).spec.steps[1].script)
    assert.equal("out/install", run.spec.params[1].value)
  end)

  it("leads the cluster resolver's references to its own definitions, and leaves the others", function()
    local function ref(kind, name, namespace)
      local params = "[{name: kind, value: %s}, {name: name, value: %s}, {name: namespace, value: '%s'}]"
      return ("{resolver: cluster, params: %s}"):format(params:format(kind, name, namespace))
    end
    local run = world:run_of(deploy({
      ["pipelinerun.yaml"] = RUN .. ("spec: {pipelineRef: %s}"):format(ref("pipeline", "install", "default")),
      ["pipeline.yaml"] = PIPELINE .. ("    - {name: here, taskRef: %s}\n"):format(
        ref("task", "greet", "$(context.pipelineRun.namespace)")
      ) .. ("    - {name: there, taskRef: %s}\n"):format(ref("task", "greet", "openshift-pipelines")),
    }))
    local tasks = world:get("Pipeline", run.spec.pipelineRef.name).spec.tasks
    assert.same({ name = world:list("Task")[1].metadata.name }, tasks[3].taskRef)
    assert.same({ "cluster", "greet" }, { tasks[4].taskRef.resolver, tasks[4].taskRef.params[2].value })
  end)

  it("merges params in a stable order, as they were typed", function()
    world:allow("default", "pipeline")
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "keys" }, stringData = { key = "hunter2" } })
    local deployment = deploy({
      ["pipelinerun.yaml"] = RUN
        .. "spec: {pipelineRef: {name: install}, params: [{name: z, value: 1.10}, {name: b, value: run}]}",
      ["p.yaml"] = "b: file\nn: True\nlist: [4.10, n]\nc: file\nd: file\n",
    }, {
      parameters = "p.yaml",
      values = { c = 3, d = "values" },
      valuesFrom = { { name = "d", secretKeyRef = { name = "keys", key = "key" }, plainText = true } },
    })
    assert.same({
      { name = "z", value = "1.10" },
      { name = "b", value = "file" },
      { name = "c", value = "3" },
      { name = "d", value = "hunter2" },
      { name = "list", value = { "4.10", "n" } },
      { name = "n", value = "True" },
    }, world:run_of(deployment).spec.params)
  end)

  it("waits for an object of valuesFrom that comes after the Deployment", function()
    world:allow("default", "pipeline")
    local deployment = deploy({}, { valuesFrom = { { name = "d", configMapKeyRef = { name = "late", key = "k" } } } })
    assert.equal("Pending", deployment.status.phase)
    world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "late" }, data = { k = "v" } })
    world:advance(30)
    assert.equal("Running", world:get("Deployment", deployment.metadata.name).status.phase)
  end)

  it("reads valuesFrom only with the account's rights", function()
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "keys" }, stringData = { key = "hunter2" } })
    local status = deploy({}, { valuesFrom = { { name = "d", secretKeyRef = { name = "keys", key = "key" } } } }).status
    assert.equal("ConfigError", status.failureCategory)
    assert.matches("valuesFrom%[0%].*default:pipeline", status.message)
  end)

  for message, files in pairs({
    ["pipeline.yaml: line 2"] = { ["pipeline.yaml"] = "a: 1\n b: 2\n" },
    ["only Pipeline, PipelineRun, Task"] = { ["pipeline.yaml"] = "{apiVersion: v1, kind: Secret, metadata: {name: s}}" },
    ["more than one PipelineRun"] = { ["pipelinerun.yaml"] = (RUN .. "spec: {}\n---\n"):rep(2) },
    ["more than 200 objects"] = { ["pipeline.yaml"] = ("---\nkind: Task\n"):rep(9000) },
    ["is larger than"] = { ["pipeline.yaml"] = ("#"):rep(1100000) },
    ["spec.params has more than 1000 items"] = {
      ["pipelinerun.yaml"] = RUN .. "spec:\n  params:\n" .. ("  - name: a\n"):rep(1001),
    },
    ["spec.params must be a list"] = { ["pipelinerun.yaml"] = RUN .. "spec: {params: {a: b}}" },
    ["neither in the release nor in namespace default"] = { ["pipeline.yaml"] = "" },
  }) do
    it("fails with " .. message, function()
      local status = deploy(files).status
      assert.equal("ConfigError", status.failureCategory)
      assert.matches(message, status.message, 1, true)
      assert.same({ world:get("Pipeline", "itz-deployer-smoke-test") }, world:list("Pipeline"))
    end)
  end

  it("tells a resolver's outage from a name that does not exist", function()
    for answer, category in pairs({
      ["dial tcp 10.0.0.1:443: connect: no route to host"] = "CloneError",
      ["lookup git.example.test on 10.96.0.10:53: server misbehaving"] = "CloneError",
      ['Get "https://registry.example.test/v2/": EOF'] = "CloneError",
      ['tasks.tekton.dev "wait-for-timeout" not found'] = "ConfigError",
    }) do
      local cause =
        world.require("engines.tekton.causes").of("CouldntGetTask", "error requesting remote resource: " .. answer)
      assert.equal(category, cause.category)
    end
  end)

  it("names the task that failed first, and retries nothing while another would fail again", function()
    local deployment, children = deploy({}, { retries = 1 }), {}
    for second, reason in ipairs({ "Failed", "TaskRunValidationFailed" }) do
      local name, at = "task-" .. 9 - second, "2026-01-05T12:00:0" .. second .. "Z"
      local condition = { type = "Succeeded", status = "False", reason = reason, lastTransitionTime = at }
      local status = { conditions = { condition } }
      world:apply({ apiVersion = "tekton.dev/v1", kind = "TaskRun", metadata = { name = name }, status = status })
      table.insert(children, 1, { kind = "TaskRun", name = name, pipelineTaskName = name })
    end
    world:patch(world:run_of(deployment), { status = { childReferences = children } })
    local status = world:finish(deployment, "Failed").status
    assert.same(
      { "Failed", "ConfigError", "task-8" },
      { status.phase, status.failureCategory, status.diagnostics[1].taskName }
    )
  end)

  it("blames the step that failed, not those that were let off or skipped", function()
    local deployment = deploy({})
    local function step(name, code, reason)
      return {
        name = name,
        container = "step-" .. name,
        terminationReason = reason,
        terminated = { exitCode = code, reason = "Error" },
      }
    end
    local failed = { { type = "Succeeded", status = "False", reason = "Failed", message = "it exited" } }
    local steps = { step("optional", 7, "Continued"), step("apply", 3, "Error"), step("verify", 1, "Skipped") }
    world:apply({
      apiVersion = "tekton.dev/v1",
      kind = "TaskRun",
      metadata = { name = "t" },
      status = { conditions = failed, podName = "p", steps = steps },
    })
    world:pod_log(
      world:apply({ apiVersion = "v1", kind = "Pod", metadata = { name = "p" } }),
      "step-apply",
      ("noise\n"):rep(99) .. "\27[31mno\27[0m\n"
    )
    world:patch(world:run_of(deployment), {
      status = {
        conditions = failed,
        childReferences = { { kind = "TaskRun", name = "t", pipelineTaskName = "own" } },
      },
    })
    local diagnostic = world:get("Deployment", "app").status.diagnostics[1]
    assert.same(
      { "own", "apply", 3, ("noise\n"):rep(49) .. "no\n" },
      { diagnostic.taskName, diagnostic.stepName, diagnostic.exitCode, diagnostic.logTail }
    )
  end)
end)
