local Site = require("spec.support.site")
local api = require("spec.support.api")
local crds = require("spec.support.crds")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local needs = require("spec.support.needs")

local JOB = { ansible = { ansiblePlaybook = "playbook.yml" }, podTemplate = Site.UNSCHEDULED }
local ENGINES = { PipelineRun = {}, Job = JOB }

local function run_file(spec)
  return "apiVersion: tekton.dev/v1\nkind: PipelineRun\nmetadata: {name: run}\nspec:\n" .. spec
end

local FAULTY = {
  ["syntax.yaml"] = "apiVersion: tekton.dev/v1\nkind: PipelineRun\nspec: a: b\n",
  ["empty.yaml"] = "",
  ["list.yaml"] = "- a\n- b\n",
  ["nested.yaml"] = "deep: {er: [1]}\n",
  ["role.yaml"] = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: role}\n",
  ["versionless.yaml"] = "kind: PipelineRun\nspec: {pipelineRef: {name: install}}\n",
  ["rejected.yaml"] = "apiVersion: tekton.dev/v1\nkind: Pipeline\nmetadata: {name: Not_A_Name}\nspec: {}\n",
  ["shape.yaml"] = run_file("  pipelineRef: install\n"),
  ["list-name.yaml"] = run_file("  pipelineRef: {name: install}\n  params: [{name: [a], value: b}]\n"),
  ["null-name.yaml"] = run_file("  pipelineRef: {name: install}\n  params: [{name: null, value: b}]\n"),
  ["twice.yaml"] = run_file("  pipelineRef: {name: install}\n  params: [{name: a, value: b}, {name: a, value: c}]\n"),
  ["path-ref.yaml"] = run_file("  pipelineRef: {name: ../a}\n"),
  ["empty-ref.yaml"] = run_file("  pipelineRef: {name: ''}\n"),
  ["outside.yaml"] = { symlink = "../../outside.yaml" },
}

local function run_from(path, pipeline)
  return { tekton = { pipelineRun = path, pipeline = pipeline } }
end

local function secret_value(name, account)
  return { serviceAccountName = account, valuesFrom = { { name = "a", secretKeyRef = { name = name, key = "k" } } } }
end

-- What is wrong, the spec, words of the message, and a category other than ConfigError.
local PERMANENT = {
  { "no such tag", { release = "v9" }, '"v9"', "CloneError" },
  { "no such commit", { release = ("a"):rep(40) }, ("a"):rep(40), "CloneError" },
  { "no such repository", { repoName = "absent" }, "absent at v1", "CloneError" },
  { "a repoName outside gitBaseURL", { repoName = "../other" }, "spec.repoName" },
  { "no release", { release = false }, "spec.release" },
  { "an unknown engine", { engine = "make" }, "spec.engine" },
  { "two engines", { ansible = JOB.ansible, tekton = { pipeline = "pipeline.yaml" } }, "ansible, tekton" },
  { "a missing run file", run_from("absent.yaml"), "absent.yaml does not exist" },
  { "a missing pipeline file", run_from(nil, "absent.yaml"), "absent.yaml does not exist" },
  { "bad YAML", run_from("syntax.yaml"), "syntax.yaml: line 3" },
  { "an empty run file", run_from("empty.yaml"), "empty.yaml has no PipelineRun" },
  { "a kind that is not Tekton's", run_from(nil, "role.yaml"), "role.yaml: ClusterRole role" },
  { "no apiVersion", run_from("versionless.yaml"), "no apiVersion" },
  { "an object that the API server rejects", run_from(nil, "rejected.yaml"), "metadata.name" },
  { "a field of the wrong shape", run_from("shape.yaml"), "spec.pipelineRef must be a map" },
  { "a list as a param's name", run_from("list-name.yaml"), "spec.params[0].name must be text" },
  { "null as a param's name", run_from("null-name.yaml"), "spec.params must be a list of maps, each with a name" },
  { "a param set twice", run_from("twice.yaml"), "param a twice" },
  { "a path as pipelineRef", run_from("path-ref.yaml", "empty.yaml"), "../a" },
  { "an empty pipelineRef", run_from("empty-ref.yaml", "empty.yaml"), "neither pipelineRef nor pipelineSpec" },
  { "a path out of the repository", { parameters = "a/../../b.yaml" }, "spec.parameters leads out" },
  { "a link out of the repository", { parameters = "outside.yaml" }, "outside.yaml leads out" },
  { "a list as parameters", { parameters = "list.yaml" }, "list.yaml must be a map" },
  { "nested parameters", { parameters = "nested.yaml" }, "nested.yaml: deep" },
  { "a path as a Secret's name", secret_value("../a"), "spec.valuesFrom[0]" },
  { "an empty Secret name", secret_value(""), "spec.valuesFrom[0]" },
  { "a line break in the account", secret_value("a", "a\nb"), "spec.valuesFrom[0]" },
  { "a missing playbook", { ansible = { ansiblePlaybook = "absent.yml" } }, "absent.yml does not exist" },
  { "no playbook", { engine = "ansible" }, "spec.ansible.ansiblePlaybook" },
  {
    "bad requirements",
    { ansible = { ansiblePlaybook = "playbook.yml", requirements = "syntax.yaml" } },
    "syntax.yaml: line 3",
  },
  {
    "a Job that the API server rejects",
    { ansible = JOB.ansible, podTemplate = { resources = { limits = { cpu = "-1" } } } },
    "resources.limits[cpu]",
  },
}

local PASSING = {
  { "a 503", { status = 503 }, "503" },
  { "a 429", { status = 429, retry_after = 1 }, "429" },
  { "a cut connection", { cut = "request" }, "cannot reach" },
  { "a sign-in page", { html = true }, "web page" },
}

needs.describe("cluster", "gating", function()
  local site
  lazy_setup(function()
    site = Site.start()
  end)
  lazy_teardown(function()
    site:stop()
  end)

  local function deploy_with_fault(name, fault)
    site:release(name, Site.FILES)
    fault.path = "^/" .. name .. "\\.git"
    site.git:fault(fault)
    site:deploy(name, { repoName = name })
  end

  -- A status for the new generation shows that the operator has looked at the Deployment again.
  local function edit(name)
    local patch = { spec = { values = { edit = tostring(math.random(1e9)) } } }
    local generation = api.patch("Deployment", name, patch, site.namespace).metadata.generation
    return site:wait_until(name, "the edit to be seen", function(status)
      return status.observedGeneration == generation
    end)
  end

  describe("a permanent fault", function()
    lazy_setup(function()
      site.app:commit(FAULTY)
      site.app:tag("v1")
      crds.unchecked(function() -- what the CRD refuses may have been stored before it did
        for index, case in ipairs(PERMANENT) do
          site:deploy("permanent-" .. index, case[2])
        end
      end)
    end)
    lazy_teardown(function()
      site:clean()
    end)

    for index, case in ipairs(PERMANENT) do
      it("fails it at once: " .. case[1], function()
        local status = site:wait("permanent-" .. index, "Failed", case[3], 20)
        assert.equal(case[4] or "ConfigError", status.failureCategory)
        assert.is_nil(status.run)
        assert.equal("Operator", status.diagnostics[1].component)
        assert.is_string(status.diagnostics[1].remediationHint)
      end)
    end
  end)

  describe("a transient fault", function()
    after_each(function()
      site:clean()
      site:configure({ retryPeriod = false, gitBaseURL = site.git.url })
    end)

    it("keeps it Pending with the reason, until the fault has passed", function()
      for index, case in ipairs(PASSING) do
        deploy_with_fault("passing-" .. index, case[2])
      end
      for index, case in ipairs(PASSING) do
        assert.is_string(site:wait("passing-" .. index, "Pending", case[3]).retryingSince, case[1])
        assert.equal("Warning", site:event("passing-" .. index, "Retrying").type)
      end
      site.git:clear_faults()
      for index in ipairs(PASSING) do
        assert.is_nil(site:wait("passing-" .. index, "Running").retryingSince)
      end
    end)

    it("includes a typo in the settings", function()
      site.operator:stop()
      site:configure({ gitBaseURL = "git.example.test" })
      site:start_operator()
      site:deploy("unset")
      site:wait("unset", "Pending", "gitBaseURL must be")
      site:configure({ gitBaseURL = site.git.url })
      site:wait("unset", "Running")
    end)

    it("includes a Job's account that does not exist yet", function()
      site:deploy("early", { ansible = JOB.ansible, podTemplate = JOB.podTemplate, serviceAccountName = "late" })
      site:wait("early", "Pending", "service account late", 15)
      api.create("ServiceAccount", "late", {}, site.namespace)
      assert.equal("late", site:run("early").spec.template.spec.serviceAccountName)
    end)

    it("fails it after retryPeriod", function()
      site:configure({ retryPeriod = "2s" })
      deploy_with_fault("hopeless", { status = 503 })
      local status = site:wait("hopeless", "Failed", "Gave up after 2 s")
      assert.equal("CloneError", status.failureCategory)
      assert.matches("503", status.message)
    end)

    it("gets 360 s by default, counted across a restart", function()
      local ages = { young = 200, old = 361 }
      for name in pairs(ages) do
        deploy_with_fault(name, { status = 503 })
        site:wait(name, "Pending", "503")
      end
      site.operator:kill()
      for name, age in pairs(ages) do
        local since = os.date("!%Y-%m-%dT%H:%M:%SZ", os.time() - age)
        api.patch_status("Deployment", name, { retryingSince = since, message = "stale" }, site.namespace)
      end
      site:start_operator()
      site:wait("old", "Failed", "Gave up after 360 s")
      site:wait("young", "Pending", "503")
    end)

    it("delays no other Deployment when Git stalls, and does not hold up SIGTERM", function()
      for index = 1, 7 do -- more than there are reconciles at once
        deploy_with_fault("stalled-" .. index, { stall = "request" })
      end
      for index = 1, 7 do
        site:wait("stalled-" .. index, "Pending", "Fetching")
      end
      site:release("healthy", Site.FILES)
      site:deploy("healthy", { repoName = "healthy" })
      site:wait("healthy", "Running")
      assert.truthy(site.git:stalled())

      site.operator:stop()
      site.git:clear_faults()
      site:start_operator()
      for index = 1, 7 do
        site:wait("stalled-" .. index, "Running")
      end
    end)
  end)

  for kind, spec in pairs(ENGINES) do
    describe("with a " .. kind, function()
      local prefix = kind:lower() .. "-"

      it("never runs a finished Deployment again", function()
        local runs = {}
        for _, outcome in ipairs({ "Succeeded", "Failed" }) do
          site:deploy(prefix .. outcome:lower(), spec)
          runs[outcome] = site:finish(prefix .. outcome:lower(), outcome)
        end
        for outcome, run in pairs(runs) do
          site:wait(prefix .. outcome:lower(), outcome)
          api.delete(kind, run.metadata.name, site.namespace)
        end
        site.operator:stop()
        site:start_operator()
        for outcome, run in pairs(runs) do
          local status = edit(prefix .. outcome:lower())
          assert.same({ outcome, run.metadata.uid }, { status.phase, status.run.uid })
          assert.same({}, site:owned(prefix .. outcome:lower(), kind))
        end
      end)

      it("leaves the run alone after an edit, and fails with RunLost when it is deleted", function()
        local name = prefix .. "lost"
        site:deploy(name, spec)
        local run = site:run(name)
        assert.equal("Running", edit(name).phase)
        assert.same(run.spec, site:run(name).spec)
        api.delete(kind, run.metadata.name, site.namespace)
        assert.equal("RunLost", site:wait(name, "Failed", run.metadata.name).failureCategory)
        assert.same({}, site:owned(name, kind))
      end)

      it("tracks the run without Git or IBM Cloud", function()
        local name = prefix .. "offline"
        site:deploy(name, spec)
        site:run(name)
        site.operator:stop()
        site.git:fault({ status = 503 })
        site.ibm:fault({ status = 503 })
        finally(function()
          site:clean()
          site.operator:stop()
          site:start_operator()
        end)
        site:start_operator()
        site:finish(name, "Failed")
        assert.is_not_equal("Operator", site:wait(name, "Failed").diagnostics[1].component)
      end)

      it("does not take the run of a deleted namesake for its own", function()
        local name = prefix .. "namesake"
        site:deploy(name, spec)
        local old = site:finish(name)
        site:wait(name, "Succeeded")
        api.patch(kind, old.metadata.name, { metadata = { finalizers = { "example.test/linger" } } }, site.namespace)
        site:delete(name)
        local uid = site:deploy(name, spec).metadata.uid
        if kind == "Job" then -- its name is fixed
          site:wait(name, "Pending", "Waiting for the old Job")
        else
          site:run(name)
        end
        api.delete(kind, old.metadata.name, site.namespace)
        api.patch(kind, old.metadata.name, { metadata = { finalizers = json.null } }, site.namespace)
        local new = site:run(name)
        assert.equal(uid, new.metadata.ownerReferences[1].uid)
        assert.is_not_equal(old.metadata.uid, new.metadata.uid)
      end)
    end)
  end

  it("does not take over a Job that belongs to something else", function()
    local pod = { restartPolicy = "Never", containers = { { name = "a", image = "localhost/none" } } }
    api.create("Job", "taken-ansible-runner", { spec = { suspend = true, template = { spec = pod } } }, site.namespace)
    site:deploy("taken", JOB)
    assert.equal("ConfigError", site:wait("taken", "Failed", "belongs to something else").failureCategory)
    assert.is_true(api.get("Job", "taken-ansible-runner", site.namespace).spec.suspend)
  end)

  it("runs a Deployment with the longest name, and cleans up after it", function()
    local name = ("a"):rep(60) .. "." .. ("b"):rep(192)
    site:deploy(
      name,
      { postDeployment = { repoName = "app", release = "v1", ansible = JOB.ansible, podTemplate = JOB.podTemplate } }
    )
    site:finish(name)
    local child = eventually("the child", function()
      return site:owned(name, "Deployment")[1]
    end)
    site:finish(child.metadata.name)
    site:wait(child.metadata.name, "Succeeded")
    site:event(name, "Succeeded")
    site:delete(name)
  end)
end)
