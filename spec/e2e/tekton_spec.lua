local Site = require("spec.support.site")
local api = require("spec.support.api")
local json = require("spec.support.json")
local needs = require("spec.support.needs")

local function object(kind, name, spec, version)
  return ("apiVersion: tekton.dev/%s\nkind: %s\nmetadata: {name: %s}\nspec:\n%s"):format(
    version or "v1",
    kind,
    name,
    spec
  )
end

local function task(name, script)
  return object("Task", name, ("  steps: [{name: say, image: localhost/none, script: %s}]\n"):format(script))
end

local INLINE = "  pipelineSpec:\n    tasks: [{name: say, taskRef: {name: shared}}]\n"
local USES_SAY =
  object("Pipeline", "install", "  tasks: [{name: a, taskRef: {name: say}}, {name: b, taskRef: {name: shared}}]\n")

needs.describe("cluster", "the Tekton engine", function()
  local site
  lazy_setup(function()
    site = Site.start()
  end)
  lazy_teardown(function()
    site:stop()
  end)

  local function deploy(name, contents, spec)
    spec = spec or {}
    spec.repoName = name
    site:release(name, contents)
    site:deploy(name, spec)
  end

  local function launch(name, contents, spec)
    deploy(name, contents, spec)
    return site:run(name)
  end

  local function pipeline_of(run)
    return api.get("Pipeline", run.spec.pipelineRef.name, site.namespace)
  end

  it("creates a Pipeline and a PipelineRun that the Deployment owns, run as `pipeline`", function()
    local uid = site:deploy("plain").metadata.uid
    local run = site:run("plain")
    assert.equal("pipeline", run.spec.taskRunTemplate.serviceAccountName)
    assert.equal(uid, run.metadata.ownerReferences[1].uid)
    assert.equal(uid, pipeline_of(run).metadata.ownerReferences[1].uid)
    local status = site:get("plain").status
    assert.same(
      { "tekton", run.metadata.name, site.app:head() },
      { status.engine, status.pipelineRunName, status.commit }
    )
  end)

  it("converts v1beta1 with no field lost", function()
    local run = launch("beta", {
      ["pipeline.yaml"] = object(
        "Pipeline",
        "install",
        [[
  tasks:
    - name: say
      taskSpec:
        stepTemplate: {resources: {}}
        steps: [{name: say, image: localhost/none, resources: {limits: {memory: 1Gi}}}]
        sidecars: [{name: side, image: localhost/none, resources: {limits: {memory: 2Gi}}}]
    - {name: packed, taskRef: {name: tool, bundle: localhost/bundle}}
]],
        "v1beta1"
      ),
      ["pipelinerun.yaml"] = object(
        "PipelineRun",
        "run",
        [[
  pipelineRef: {name: install}
  serviceAccountName: builder
  timeout: 6h
  podTemplate: {nodeSelector: {disk: fast}}
  taskRunSpecs:
    - pipelineTaskName: say
      taskServiceAccountName: speaker
      taskPodTemplate: {schedulerName: other}
      stepOverrides: [{name: say, resources: {limits: {memory: 3Gi}}}]
]],
        "v1beta1"
      ),
    })
    assert.same(
      { serviceAccountName = "builder", podTemplate = { nodeSelector = { disk = "fast" } } },
      run.spec.taskRunTemplate
    )
    assert.same({ pipeline = "6h" }, run.spec.timeouts)
    assert.same({
      pipelineTaskName = "say",
      serviceAccountName = "speaker",
      podTemplate = { schedulerName = "other" },
      stepSpecs = { { name = "say", computeResources = { limits = { memory = "3Gi" } } } },
    }, run.spec.taskRunSpecs[1])
    local tasks = pipeline_of(run).spec.tasks
    assert.equal("1Gi", tasks[1].taskSpec.steps[1].computeResources.limits.memory)
    assert.equal("2Gi", tasks[1].taskSpec.sidecars[1].computeResources.limits.memory)
    assert.equal("bundles", tasks[2].taskRef.resolver)
    assert.same({ name = "bundle", value = "localhost/bundle" }, tasks[2].taskRef.params[1])
  end)

  it("keeps all three time-outs", function()
    local timeouts = "  timeouts: {pipeline: 6h, tasks: 5h, finally: 30m}\n"
    local run = launch("timeouts", { ["pipelinerun.yaml"] = object("PipelineRun", "run", INLINE .. timeouts) })
    assert.same({ pipeline = "6h", tasks = "5h", finally = "30m" }, run.spec.timeouts)
  end)

  it("leaves the spec of a custom task as it is", function()
    local run = launch("custom", {
      ["pipelinerun.yaml"] = object(
        "PipelineRun",
        "run",
        [[
  pipelineSpec:
    tasks:
      - name: wait
        taskSpec: {apiVersion: example.test/v1, kind: Wait, spec: {Name: a, steps: 3, timeout: 10}}
]]
      ),
    })
    assert.same({ Name = "a", steps = 3, timeout = 10 }, run.spec.pipelineSpec.tasks[1].taskSpec.spec)
  end)

  it("reads a number as text where only text fits", function()
    local run = launch("numbers", {
      ["pipelinerun.yaml"] = object(
        "PipelineRun",
        "run",
        [[
  taskRunTemplate: {serviceAccountName: 1001}
  timeouts: {pipeline: 0}
  pipelineSpec:
    tasks:
      - {name: 1, displayName: 4.10, taskRef: {name: shared}}
      - {name: 2, runAfter: [1], when: [{input: yes, operator: in, values: [True]}], taskRef: {name: shared}}
]]
      ),
    })
    local tasks = run.spec.pipelineSpec.tasks
    assert.equal("1001", run.spec.taskRunTemplate.serviceAccountName)
    assert.same({ pipeline = "0" }, run.spec.timeouts)
    assert.same({ "1", "4.10", { "1" } }, { tasks[1].name, tasks[1].displayName, tasks[2].runAfter })
    assert.same({ input = "yes", operator = "in", values = { "True" } }, tasks[2].when[1])
  end)

  it("finds the run and its Pipeline in one file, among empty documents", function()
    local content = "---\n"
      .. Site.FILES["pipelinerun.yaml"]
      .. "---\n# nothing\n---\n"
      .. Site.FILES["pipeline.yaml"]
      .. "---"
    local run = launch("one-file", { ["ci/all.yaml"] = content }, { tekton = { pipelineRun = "ci/all.yaml" } })
    assert.equal("say", pipeline_of(run).spec.tasks[1].name)
  end)

  it("overrides fixed names and namespaces, and copes with null metadata", function()
    local metadata = "metadata:\n  name: install\n  namespace: default\n  annotations:\n  creationTimestamp: null\n"
    local contents = {}
    for _, path in ipairs({ "pipeline.yaml", "pipelinerun.yaml" }) do
      contents[path] = Site.FILES[path]:gsub("metadata: .-\n", metadata)
    end
    local first = launch("fixed", contents)
    site:deploy("fixed-again", { repoName = "fixed" })
    assert.is_not_equal(first.metadata.name, site:run("fixed-again").metadata.name)
    assert.equal(site.namespace, pipeline_of(first).metadata.namespace)
  end)

  it("uses a Pipeline that is in the cluster, and does not own it", function()
    api.create("Pipeline", "resident", { spec = { description = "theirs" } }, site.namespace)
    local run =
      launch("resident", { ["pipelinerun.yaml"] = object("PipelineRun", "run", "  pipelineRef: {name: resident}\n") })
    assert.equal("resident", run.spec.pipelineRef.name)
    assert.is_nil(pipeline_of(run).metadata.ownerReferences)
  end)

  it("accepts a key in the wrong case, with a Warning", function()
    local run = launch("case", {
      ["pipeline.yaml"] = object("Pipeline", "install", "  tasks: [{name: a, TaskRef: {name: shared}}]\n"),
      ["pipelinerun.yaml"] = Site.FILES["pipelinerun.yaml"],
    })
    assert.same({ name = "shared" }, pipeline_of(run).spec.tasks[1].taskRef)
    local event = site:event("case", "KeyCase")
    assert.equal("Warning", event.type)
    assert.matches("pipeline.yaml.*TaskRef", event.message)
  end)

  it("lets no two Deployments share or overwrite a Pipeline or Task", function()
    api.create("Task", "say", { spec = { description = "theirs" } }, site.namespace)
    local scripts = { left = "left", right = "right", twin = "left" }
    for _, name in ipairs({ "left", "right" }) do
      local definitions = task("say", name) .. "---\n" .. USES_SAY
      deploy(name, { ["pipeline.yaml"] = definitions, ["pipelinerun.yaml"] = Site.FILES["pipelinerun.yaml"] })
    end
    site:deploy("twin", { repoName = "left" })
    for name, script in pairs(scripts) do
      local pipeline = pipeline_of(site:run(name))
      local own = api.get("Task", pipeline.spec.tasks[1].taskRef.name, site.namespace)
      assert.same({ name, name }, { pipeline.metadata.ownerReferences[1].name, own.metadata.ownerReferences[1].name })
      assert.equal(script, own.spec.steps[1].script)
      assert.equal("shared", pipeline.spec.tasks[2].taskRef.name)
    end
    assert.same({ description = "theirs" }, api.get("Task", "say", site.namespace).spec)
  end)

  describe("params", function()
    lazy_setup(function()
      api.create("Secret", "keys", { stringData = { key = "entitled" } }, site.namespace)
      api.create("ConfigMap", "facts", { data = { region = "eu" } }, site.namespace)
      site:allow_reading("reader")
    end)

    it("keep the file's order, add the rest by name, and take the last source's value", function()
      local given =
        "  params: [{name: z, value: run}, {name: m, value: run}, {name: b, value: run}, {name: k, value: run}]\n"
      local run = launch("order", {
        ["pipelinerun.yaml"] = object("PipelineRun", "run", INLINE .. given),
        ["p.yaml"] = "x: file\nm: file\nb: file\nk: file\nc: file\n",
      }, {
        parameters = "p.yaml",
        serviceAccountName = "reader",
        values = { b = "values", k = "values", a = 3, d = false, e = { 1, "two" } },
        valuesFrom = {
          { name = "k", secretKeyRef = { name = "keys", key = "key" }, plainText = true },
          { name = "f", configMapKeyRef = { name = "facts", key = "region" } },
          { name = "x", secretKeyRef = { name = "absent", key = "key", optional = true } },
        },
      })
      local listed = {}
      for index, param in ipairs(run.spec.params) do
        listed[index] = param.name .. "=" .. json.encode(param.value)
      end
      local expected = 'z="run" m="file" b="values" k="entitled" a="3" c="file" d="false" e=["1","two"] f="eu" x="file"'
      assert.equal(expected, table.concat(listed, " "))
    end)

    it("get scalars as they were typed, and lists and maps whole", function()
      local run = launch("typed", {
        ["pipelinerun.yaml"] = object("PipelineRun", "run", INLINE .. "  params: [{name: own, value: 1.20}]\n"),
        ["p.yaml"] = "a: 4.10\nb: True\nc: n\nd: 0755\ne:\nf: [1.0, no]\ng: {on: 1e3}\nh: []\ni: '{{ $(x) }}'\n",
      }, { parameters = "p.yaml" })
      local values = {}
      for index, param in ipairs(run.spec.params) do
        values[index] = json.encode(param.value)
      end
      assert.equal(
        '"1.20" "4.10" "True" "n" "0755" "" ["1.0","no"] {"on":"1e3"} [] "{{ $(x) }}"',
        table.concat(values, " ")
      )
    end)

    it("come from a Secret or ConfigMap only if the account may read it", function()
      local sources =
        { secretKeyRef = { name = "keys", key = "key" }, configMapKeyRef = { name = "facts", key = "region" } }
      for field, source in pairs(sources) do
        site:deploy(field:lower(), { valuesFrom = { { name = "a", [field] = source } } })
        local status = site:wait(field:lower(), "Failed", "system:serviceaccount:" .. site.namespace .. ":pipeline")
        assert.equal("ConfigError", status.failureCategory)
        assert.same({}, site:owned(field:lower(), "PipelineRun"))
      end
    end)

    it("that the Pipeline does not declare bring a Warning", function()
      site:deploy("undeclared", { values = { typo = "1" } })
      assert.matches("typo", site:event("undeclared", "UndeclaredParams").message)
    end)
  end)

  it("adds podTemplate to what the file has", function()
    local own = "  taskRunTemplate: {podTemplate: {nodeSelector: {disk: fast}, tolerations: [{key: own}]}}\n"
    local term = { matchExpressions = { { key = "zone", operator = "Exists" } } }
    local affinity =
      { nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution = { nodeSelectorTerms = { term } } } }
    local resources = { limits = { memory = "1Gi" } }
    local run = launch("placed", { ["pipelinerun.yaml"] = object("PipelineRun", "run", INLINE .. own) }, {
      podTemplate = {
        nodeSelector = { pool = "infra" },
        tolerations = { { key = "infra" } },
        affinity = affinity,
        resources = resources,
      },
    })
    assert.same({
      nodeSelector = { disk = "fast", pool = "infra" },
      tolerations = { { key = "own" }, { key = "infra" } },
      affinity = affinity,
    }, run.spec.taskRunTemplate.podTemplate)
    assert.same({ { pipelineTaskName = "say", computeResources = resources } }, run.spec.taskRunSpecs)
  end)
end)
