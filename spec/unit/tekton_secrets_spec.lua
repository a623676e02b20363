local mock = require("deployer.mock")
local tables = require("scripts.lib.tables")

local VALUE = "hunter2-of-the-tenant"
local RUN = "apiVersion: tekton.dev/v1\nkind: PipelineRun\nmetadata: {name: run}\nspec: "
local PIPELINE = "apiVersion: tekton.dev/v1\nkind: Pipeline\nmetadata: {name: install}\nspec: "
local BY_NAME, BY_RESOLVER = "{pipelineRef: {name: install}}", "{pipelineRef: {resolver: hub}}"
local CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"

describe("a Tekton run", function()
  local world

  local function secret(name, data)
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = name }, stringData = data })
  end

  local function entry(name, fields)
    return tables.merge({ name = name, secretKeyRef = { name = "keys", key = "key" } }, fields)
  end

  local function deploy(spec, run, pipeline)
    local files = { ["pipelinerun.yaml"] = RUN .. (run or BY_NAME), ["pipeline.yaml"] = PIPELINE .. (pipeline or "{}") }
    world:repository("app", { v1 = files })
    local deployment = world:deploy(spec)
    return world:run_of(deployment), deployment.status, deployment
  end

  local function assert_both_ways_out(words)
    assert.matches("password is from a Secret, and the Pipeline takes it as a param", words, 1, true)
    assert.matches("read the variable %$password.*plainText: true", words)
  end

  before_each(function()
    world = mock.new()
    world:allow("default", "pipeline")
    secret("keys", { key = VALUE, other = "another-value" })
  end)

  describe("with a Secret in valuesFrom", function()
    local REFERENCE = { secretKeyRef = { name = "keys", key = "key" } }

    it("has a variable that refers to it, and neither its value nor one that it wins over", function()
      local run = deploy(
        { values = { password = "of the values" }, valuesFrom = { entry("password") } },
        [[{pipelineRef: {name: install}, params: [{name: password, value: of the file}],
           taskRunTemplate: {podTemplate: {env: [{name: password, value: of the file}, {name: KEPT, value: it}]}},
           taskRunSpecs: [{pipelineTaskName: one, podTemplate: {env: [{name: password, value: of the task}]}}]}]]
      )
      assert.same(
        { { name = "KEPT", value = "it" }, { name = "password", valueFrom = REFERENCE } },
        run.spec.taskRunTemplate.podTemplate.env
      )
      assert.is_nil(run.spec.params)
      assert.is_nil(world.rt.json.encode(run):find("of.the"))
    end)

    it("succeeds with 300 results and a bundle of 220 KB, which is prepared for the search once", function()
      local lines, results = {}, {}
      for index = 1, 3400 do
        lines[index] = world.rt.hash.sha256(tostring(index))
      end
      for index = 1, 300 do
        results[index] = { name = "result-" .. index, value = index == 7 and lines[2000] or "value " .. index }
      end
      secret("keys", { key = table.concat(lines, "\n") })
      local run, _, deployment = deploy({ valuesFrom = { entry("bundle", { plainText = true }) } })
      local prepared = 0
      for verb, position in pairs({ scrub = 2, scrubber = 1 }) do
        local call = world.rt.secret[verb]
        world.rt.secret[verb] = function(...)
          prepared = prepared + (tables.dig(select(position, ...) or nil, 1) and 1 or 0)
          return call(...)
        end
      end
      world:patch(run, { status = { results = results } })
      local status = world:finish(deployment).status
      assert.same({ "Succeeded", 1 }, { status.phase, prepared })
      assert.same({ "<redacted>", "value 300" }, { status.results["result-7"], status.results["result-300"] })
    end)

    it("has a second name that a shell can read, unless another entry has it", function()
      local other = { secretKeyRef = { name = "keys", key = "other" } }
      local run = deploy({ valuesFrom = { entry("db-password"), entry("a.b"), entry("a_b", other) } })
      assert.same({
        { name = "a.b", valueFrom = REFERENCE },
        { name = "a_b", valueFrom = other },
        { name = "db-password", valueFrom = REFERENCE },
        { name = "db_password", valueFrom = REFERENCE },
      }, run.spec.taskRunTemplate.podTemplate.env)
    end)

    local function inline(task)
      return ("{pipelineSpec: {tasks: [%s]}}"):format(task)
    end
    for how, files in pairs({
      ["declares it"] = { BY_NAME, "{params: [{name: password, default: changeme}]}" },
      ["is inline and passes it to a task"] = { inline("{name: a, params: [{name: p, value: $(params.password)}]}") },
      ["is inline and uses it in a step"] = {
        inline([[{name: a, taskSpec: {steps: [{script: '$(params["password"])'}]}}]]),
      },
    }) do
      it("fails with both ways out if the Pipeline " .. how, function()
        local run, status = deploy({ valuesFrom = { entry("password") } }, files[1], files[2])
        assert.same({ "Failed", "ConfigError" }, { status.phase, status.failureCategory, run })
        assert_both_ways_out(status.message)
      end)
    end

    it("runs if only a Task has a param of that name, with a value of its own", function()
      local task = "{name: a, params: [{name: password, value: x}], taskSpec: {steps: [{script: $(params.password)}]}}"
      assert.is_nil(deploy({ valuesFrom = { entry("password") } }, inline(task)).spec.params)
    end)

    it("has the param with plainText", function()
      local run =
        deploy({ valuesFrom = { entry("password", { plainText = true }) } }, nil, "{params: [{name: password}]}")
      assert.same({ { name = "password", value = VALUE } }, run.spec.params)
    end)

    it("cannot fall back on the default in a resolver's Pipeline, and says why Tekton refused it", function()
      local run, _, deployment = deploy({ valuesFrom = { entry("password") } }, BY_RESOLVER)
      assert.same({ "password", "table" }, { run.spec.params[1].name, type(run.spec.params[1].value) })
      assert.is_nil(world.rt.json.encode(run):find(VALUE, 1, true))
      local message = "PipelineRun default/run parameters have mismatching types with Pipeline default/install's "
        .. "parameters: parameters have inconsistent types : [size password]"
      local refused = { type = "Succeeded", status = "False", reason = "ParameterTypeMismatch", message = message }
      world:patch(run, { status = { conditions = { refused } } })
      assert_both_ways_out(world:get("Deployment", deployment.metadata.name).status.diagnostics[1].remediationHint)
    end)

    for what, case in pairs({
      ["a name with a space"] = { "my key", VALUE },
      ["a name that begins with a digit"] = { "2fa", VALUE },
      ["a value with a NUL"] = { "key", VALUE .. "\0" },
      ["a value that is too long"] = { "key", VALUE:rep(7000) },
    }) do
      it("fails for " .. what, function()
        secret("keys", { key = case[2] })
        local run, status = deploy({ valuesFrom = { entry(case[1]) } })
        assert.same({ "ConfigError" }, { status.failureCategory, run })
        assert.matches("an environment variable", status.message)
      end)
    end
  end)

  describe("whose files name Secrets", function()
    local function results_of(account)
      secret("bound", { file = "of-a-workspace" })
      local step = "{env: [{name: KEY, valueFrom: {secretKeyRef: {name: keys, key: key}}}]}"
      local run, _, deployment = deploy(
        { serviceAccountName = account },
        "{pipelineRef: {name: install}, workspaces: [{name: w, secret: {secretName: bound}}]}",
        ("{tasks: [{name: a, taskSpec: {steps: [%s]}}]}"):format(step)
      )
      local results =
        { { name = "said", value = VALUE .. " of-a-workspace" }, { name = "plain", value = "another-value" } }
      world:patch(run, { status = { results = results } })
      return world:finish(deployment).status.results
    end

    it("has their values removed from its results", function()
      assert.same({ said = "<redacted> <redacted>", plain = "another-value" }, results_of("pipeline"))
    end)

    it("keeps its results if its account cannot read them", function()
      assert.equal("another-value", results_of("blind").plain)
    end)
  end)

  describe("with spec.gitSecret", function()
    before_each(function()
      secret("mine", { token = "the-tenants-token", ["ca.crt"] = CERTIFICATE })
    end)

    it("keeps the file's own volume for the account, and its own settings of Git", function()
      local template = deploy(
        { gitSecret = "mine" },
        [[{pipelineRef: {name: install}, taskRunTemplate: {podTemplate: {
           env: [{name: GIT_CONFIG_PARAMETERS, value: "'a.b=c'"}],
           volumes: [{name: kube-api-access-own, projected: {sources: [{serviceAccountToken: {path: token}}]}}]}}}]]
      ).spec.taskRunTemplate.podTemplate
      assert.same({ 1, 1 }, { #template.env, #template.volumes })
      assert.matches("^'a.b=c' 'include.path=", template.env[1].value)
      assert.equal("mine", template.volumes[1].projected.sources[3].secret.name)
    end)

    it("says so if its pods can get no files", function()
      local account = { apiVersion = "v1", kind = "ServiceAccount", metadata = { name = "pipeline" } }
      world:apply(tables.merge(account, { automountServiceAccountToken = false }))
      assert.equal("GitSecretUnused", world:events(select(3, deploy({ gitSecret = "mine" })))[1].reason)
    end)
  end)
end)
