local files = require("spec.support.files")
local needs = require("spec.support.needs")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

-- The binary of the same build as the interpreter, so that it runs under the sanitizers too.
local BINARY = arg[-1]:gsub("spec%-host$", "itz-deployer")

local function run(arguments, stdin)
  return shell.try(shell.words({ BINARY }, arguments), { env = { KUBECONFIG = "/nonexistent" }, stdin = stdin })
end

describe("itz-deployer check", function()
  local function check(policy)
    return run({ "check", "--policy-dir", files.temp_dir(policy) })
  end

  it("says what a sound policy holds, and leaves its specs alone", function()
    local result = check({
      ["site.lua"] = "return { admit = function() end }",
      ["engines/bash.lua"] = "return { advance = function() end }",
      ["site_spec.lua"] = "describe()",
    })
    assert.equal(0, result.status, result.stderr)
    assert.matches("site.lua: +admit", result.stdout)
    assert.matches("ansible, awx, bash, helm, ", result.stdout)
  end)

  it("gives a bundled file to `script` as text", function()
    local result = check({
      ["site.lua"] = [[
        local text, chunk_name = script("bundled.lib.text.lua")
        assert(text == asset("lib/text.lua") and chunk_name == "@lib/text.lua")
        return {}
      ]],
    })
    assert.equal(0, result.status, result.stderr)
  end)

  local CONTROLLER = "return { controllers = {\n{ %s, reconcile = function() end } } }"
  for place, policy in pairs({
    ["site.lua:2: unexpected symbol"] = { ["site.lua"] = "return {\n= }" },
    ["site.lua:1: cannot set the global"] = { ["site.lua"] = "function admit() end" },
    ["site.lua:1: it must return a table"] = { ["site.lua"] = "" },
    ["site.lua:1: admitt is none of"] = { ["site.lua"] = "return { admitt = print }" },
    ["site.lua:1: admit must be a function"] = { ["site.lua"] = "return { admit = true }" },
    ["site.lua:1: there is no module helpers"] = { ["site.lua"] = 'local _ = require("helpers")' },
    ["site.lua:1: used more than"] = { ["site.lua"] = "while true do end" },
    ["site.lua:1: not enough memory"] = { ["site.lua"] = 'local _ = ("x"):rep(1e9)' },
    ["site.lua:2: controller c: kind is missing"] = {
      ["site.lua"] = CONTROLLER:format('name = "c", watch = { apiVersion = "v1" }'),
    },
    ["site.lua:2: there are two controllers named deployment"] = {
      ["site.lua"] = CONTROLLER:format('name = "deployment"'),
    },
    ["controller c: a watch has no key labelselector"] = {
      ["site.lua"] = CONTROLLER:format('name = "c", watch = { apiVersion = "v1", kind = "Pod", labelselector = "a" }'),
    },
    ["Site.lua:1: hooks are read only from site.lua"] = { ["Site.lua"] = "return {}" },
    ["policy.site.lua:1: hooks are read only"] = { ["policy/site.lua"] = "return {}" },
    ["hooks.lua:1: hooks are read only"] = { ["hooks.lua"] = "return { admit = print }" },
    ["engines/a.lua:1: finalise is none of"] = { ["engines/a.lua"] = "return { advance = print, finalise = print }" },
    ["engines/a.lua:1: applies must be"] = { ["engines/a.lua"] = "return { advance = print, applies = true }" },
    ["job.engine needs"] = { ["engines/a.lua"] = 'return require("engines.common.job").engine({})' },
    ["lazy/helper.lua:3:"] = {
      ["site.lua"] = "return { admit = function() return require('lazy.helper') end }",
      ["lazy/helper.lua"] = "\n\nreturn )",
    },
    ["engines/bash.lua:1: an engine must"] = { ["engines/bash.lua"] = "return {}" },
    ['the original is "bundled.lib.text"'] = { ["lib/text.lua"] = 'local text = require("lib.text") return text' },
    ["is more than 7 folders deep"] = { [("a/"):rep(8) .. "b.lua"] = "" },
    ["has the same name"] = { ["a/b.lua"] = "", ["a.b.lua"] = "" },
  }) do
    it("exits 1 with " .. place, function()
      local result = check(policy)
      assert.equal(1, result.status)
      assert.matches(place, result.stderr, 1, true)
    end)
  end

  it("compiles a health script, and does not run it as a module", function()
    local result = check({ ["health/example.test/Widget/health.lua"] = "hs = {}\nreturn obj.status" })
    assert.matches("health: +example.test.Widget", result.stdout)
  end)

  it("names a folder that is missing", function()
    local result = run({ "check", "--policy-dir", "/nonexistent" })
    assert.same({ 1, "cannot open /nonexistent: No such file or directory\n" }, { result.status, result.stderr })
  end)

  it("exits 1 for a module that is a dangling link", function()
    local folder = files.temp_dir({})
    assert.equal(0, shell.try({ "ln", "-s", "gone", folder .. "/site.lua" }).status)
    local result = run({ "check", "--policy-dir", folder })
    assert.equal(1, result.status)
    assert.matches("site.lua: No such file", result.stderr)
  end)
end)

describe("itz-deployer render", function()
  local HEAD = "apiVersion: techzone.techzone.ibm.com/v1alpha1\nkind: Deployment\nmetadata: {name: app}\n"
  local REPOSITORY = {
    ["pipeline.yaml"] = [[
apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: install}
spec:
  params: [{name: version}, {name: zone, default: east}]
  tasks: [{name: greet, taskRef: {name: greet}}]
]],
    ["pipelinerun.yaml"] = "apiVersion: tekton.dev/v1beta1\nkind: PipelineRun\nspec: {pipelineRef: {name: install}, timeout: 6h}\n",
    ["params.yaml"] = "version: 4.10\n",
    ["site.yml"] = "- hosts: localhost\n",
  }

  local function render(spec, changes, policy, more)
    local repository = files.temp_dir(REPOSITORY)
    for path, content in pairs(changes or {}) do
      files.write(repository .. "/" .. path, content)
    end
    local arguments = { "render", "-", "--repo", repository }
    if policy then
      arguments = shell.words(arguments, { "--policy-dir", files.temp_dir({ ["site.lua"] = policy }) })
    end
    local result = run(arguments, ("%sspec: {repoName: app, release: v1, %s}\n%s"):format(HEAD, spec, more or ""))
    result.objects = rt.yaml.decode(result.stdout)
    return result
  end

  it("prints the Pipeline, the run and the child", function()
    local result = render("parameters: params.yaml, postDeployment: {repoName: next, release: v2}")
    assert.same({ 0, "" }, { result.status, result.stderr })
    local pipeline, pipeline_run, child = table.unpack(result.objects)
    assert.equal(pipeline.metadata.name, pipeline_run.spec.pipelineRef.name)
    assert.same({ { name = "version", value = "4.10" } }, pipeline_run.spec.params)
    assert.equal("6h", pipeline_run.spec.timeouts.pipeline)
    assert.equal("app-post-deploy", child.metadata.name)
  end)

  it("prints the variables of an AWX launch, with no secret among them", function()
    local secret = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {key: hunter-two}\n"
    local from = "valuesFrom: [{name: password, secretKeyRef: {name: db, key: key}}]"
    local result =
      render("awx: {secret: awx, jobTemplate: install}, parameters: params.yaml, " .. from, nil, nil, secret)
    assert.same({ 0, "install" }, { result.status, result.objects[1].jobTemplate })
    assert.same({ version = 4.1, password = "<redacted>" }, result.objects[1].extra_vars)
    assert.matches("AWX was not asked", result.stderr)
  end)

  it("prints manifests under their phases, with no Secret's value", function()
    local doc = require("spec.support.manifests").document
    local text = doc("Service", "web")
      .. doc("Secret", "key", nil, 'stringData: {k: "${k}"}')
      .. doc("ClusterRole", "a")
    local result = render("manifests: {path: k8s}, values: {k: hunter2}", { ["k8s/a.yaml"] = text })
    assert.same({ 0, "" }, { result.status, result.stderr })
    assert.matches(
      "# Phase 1 of 3 %(configuration%).*kind: Secret.*# Phase 2 of 3 %(roles%).*kind: ClusterRole",
      result.stdout
    )
    local secret, role, service = table.unpack(result.objects)
    assert.same({ "<redacted>", "default" }, { secret.data.k, service.metadata.namespace, role.metadata.namespace })
  end)

  it("prints a release that takes more than one call to read", function()
    local release = require("spec.support.manifests").large_release(300)
    assert.equal(300, #render("manifests: {path: a.yaml}", { ["a.yaml"] = release }).objects)
  end)

  it("prints the Job, by the settings in the file", function()
    local settings =
      "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: itz-deployer-config}\ndata: {ansibleRunnerImage: mine}\n"
    local job = render("ansible: {ansiblePlaybook: site.yml}", nil, nil, settings).objects[2]
    assert.same({ "app-ansible-runner", "mine" }, { job.metadata.name, job.spec.template.spec.containers[1].image })
  end)

  it("warns of a param that is not declared, and of one that is missing", function()
    local result = render("values: {verison: x}")
    assert.equal(0, result.status)
    assert.matches("warning: [^\n]*does not declare[^\n]*verison", result.stderr)
    assert.matches("warning: [^\n]*requires[^\n]*version", result.stderr)
  end)

  it("prints no secret", function()
    local secret = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: keys}\nstringData: {key: hunter2}\n"
    local result =
      render("valuesFrom: [{name: version, secretKeyRef: {name: keys, key: key}, plainText: true}]", nil, nil, secret)
    assert.same({ { name = "version", value = "<redacted>" } }, result.objects[2].spec.params)
  end)

  it("serves the file's objects to hooks as a cluster would", function()
    local secret =
      "---\napiVersion: v1\nkind: Secret\nmetadata: {name: %s, labels: {use: %s}}\nstringData: {key: hunter2}\n"
    local admit = [[return { admit = function(rt)
      local found = rt.kube.list({ apiVersion = "v1", kind = "Secret", labelSelector = "use=chat" })
      return { deny = ("%d %s %s"):format(#found, found[1].metadata.name, found[1].data.key) }
    end }]]
    local result = render("", nil, admit, secret:format("a", "git") .. secret:format("b", "chat"))
    assert.matches("Denied by policy: 1 b <redacted>", result.stderr)
  end)

  it("applies the site's policy", function()
    local mutate = 'return { mutate = function(_, _, object) object.metadata.labels.team = "a" end }'
    assert.equal("a", render("parameters: params.yaml", nil, mutate).objects[1].metadata.labels.team)
    local denied = render("", nil, 'return { admit = function() return { deny = "no" } end }')
    assert.same({ 1, "" }, { denied.status, denied.stdout })
    assert.matches("PolicyDenied: Denied by policy: no", denied.stderr)
  end)

  it("gives the same for files as Windows saves them", function()
    local saved = {}
    for path, content in pairs(REPOSITORY) do
      saved[path] = "\239\187\191" .. content:gsub("\n", "\r\n")
    end
    local clean, windows = render("parameters: params.yaml").objects, render("parameters: params.yaml", saved).objects
    assert.same({ clean[1].spec, clean[2].spec.params }, { windows[1].spec, windows[2].spec.params })
  end)

  for message, case in pairs({
    ["ConfigError: in app at v1: none.yaml does not exist"] = { "parameters: none.yaml" },
    ["params.yaml: line 2"] = { "parameters: params.yaml", { ["params.yaml"] = "a: 1\n\tb: 2\n" } },
    ["indent with spaces, not tabs"] = { "parameters: params.yaml", { ["params.yaml"] = "a:\n\tb: 2\n" } },
    ["replace the no-break space"] = { "parameters: params.yaml", { ["params.yaml"] = "a:\194\1601\nb: 2\n" } },
    ["remove the Markdown code fence"] = { "parameters: params.yaml", { ["params.yaml"] = "```yaml\na: 1\n```\n" } },
    ["JSON has none"] = { "parameters: params.yaml", { ["params.yaml"] = '// mine\n{"a": 1}\n' } },
    ["Task My Task: metadata.name must be lower-case"] = {
      "",
      { ["pipeline.yaml"] = "{apiVersion: tekton.dev/v1, kind: Task, metadata: {name: My Task}, spec: {}}" },
    },
    ["spec.parameters must be a path in the repository"] = { "parameters: ../x" },
    ["pipelinerun.yaml has no PipelineRun"] = { "", { ["pipelinerun.yaml"] = "" } },
    ["spec.paramters is not a field"] = { "paramters: params.yaml" },
    ["spec.release must be of type string; put it in quotes"] = { "release: 1.10" },
  }) do
    it("exits 1 with " .. message, function()
      local result = render(case[1], case[2])
      assert.same({ 1, "" }, { result.status, result.stdout })
      assert.matches(message, result.stderr, 1, true)
    end)
  end

  it("follows no link out of the checkout", function()
    local repository = files.temp_dir(REPOSITORY)
    shell.run({ "ln", "-s", files.temp_file("a: 1\n"), repository .. "/outside.yaml" })
    local result =
      run({ "render", "-", "--repo", repository }, HEAD .. "spec: {repoName: a, release: v1, parameters: outside.yaml}")
    assert.matches("outside.yaml leads out of the repository", result.stderr)
  end)

  it("says what is wrong with its own input", function()
    assert.matches("has no objects", run({ "render", "-" }, "").stderr)
    assert.matches(
      "no Deployment of techzone",
      run({ "render", "-" }, "apiVersion: apps/v1\nkind: Deployment\n").stderr
    )
    assert.matches("%-%-repo", run({ "render", "-" }, HEAD .. "spec: {repoName: a, release: v1}").stderr)
    assert.equal(2, run({ "render" }).status)
  end)

  needs.it("shared", "reads the largest real Pipeline", function()
    local folder = os.getenv("DEPLOYER_SHARED") .. "/content/deployer-cloud-pak-deployer/cp4d/5.1.x"
    local tekton =
      "{pipeline: cp4d-cloud-pak-deployer-pipeline.yaml, pipelineRun: cp4d-cloud-pak-deployer-pipeline-run.yaml}"
    local result =
      run({ "render", "-", "--repo", folder }, HEAD .. "spec: {repoName: a, release: v1, tekton: " .. tekton .. "}")
    assert.equal(146, #assert(rt.yaml.decode(result.stdout))[1].spec.params, result.stderr)
  end)
end)
