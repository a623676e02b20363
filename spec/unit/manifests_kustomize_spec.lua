-- The operator's side of a build. The spec plays the Job controller, and runs the pod's script on this machine.
local files = require("spec.support.files")
local helpers = require("spec.support.world")
local kustomize = require("spec.support.kustomize")
local manifests = require("spec.support.manifests")
local tables = require("scripts.lib.tables")

local doc, status = manifests.document, helpers.status

local function release(name, file)
  return { ["k8s/" .. (file or "kustomization.yaml")] = "resources: [a.yaml]", ["k8s/a.yaml"] = doc("ConfigMap", name) }
end

describe("a folder with a kustomization", function()
  local world

  local function deploy(contents, spec, options)
    world = manifests.world({ v1 = contents }, options)
    return manifests.deploy(world, spec)
  end

  local function the_job()
    local jobs = world:list("Job", "default")
    assert.equal(1, #jobs, status(world).message)
    return jobs[1]
  end

  local function variables(job)
    local values = {}
    for _, variable in ipairs(job.spec.template.spec.containers[1].env) do
      values[variable.name] = variable.value
    end
    return values
  end

  local function add_pod(job, name, pod_status)
    local metadata = {
      name = name,
      labels = { ["batch.kubernetes.io/controller-uid"] = job.metadata.uid },
      ownerReferences = { { apiVersion = "batch/v1", kind = "Job", name = job.metadata.name, uid = job.metadata.uid } },
    }
    return world:apply({
      apiVersion = "v1",
      kind = "Pod",
      metadata = metadata,
      spec = job.spec.template.spec,
      status = pod_status,
    })
  end

  ---Ends the Job with a build of these files, as if it had the variables of `of`.
  local function finish(contents, of)
    local job = the_job()
    assert.is_nil(job.spec.suspend)
    local result = kustomize.run(files.temp_dir(contents), variables(of or job))
    local ended = { exitCode = result.ok and 0 or 1, message = result.report }
    local pod = add_pod(job, "build", {
      phase = result.ok and "Succeeded" or "Failed",
      containerStatuses = { { name = "kustomize", state = { terminated = ended } } },
    })
    world:pod_log(pod, "kustomize", result.log)
    world:patch(job, {
      status = { conditions = { { type = result.ok and "Complete" or "Failed", status = "True", reason = "Ended" } } },
    })
    world:advance(3)
    return status(world)
  end

  local function assert_cleaned_up()
    assert.same({}, world:list("Job", "default"))
    for _, config_map in ipairs(world:list("ConfigMap", "default")) do
      assert.not_matches("kustomize", config_map.metadata.name)
    end
  end

  for _, file in ipairs({ "kustomization.yaml", "kustomization.yml", "Kustomization" }) do
    it("is built and rolled out, if its file is " .. file, function()
      local pending = deploy(release("a", file)).status
      assert.same({ "Pending", "Building" }, { pending.phase, helpers.condition(pending, "Ready").reason })
      assert.is_false(the_job().spec.template.spec.automountServiceAccountToken)
      assert.equal("Succeeded", finish(release("a", file)).phase)
      assert.same({ true }, manifests.exist(world, "a"))
      assert_cleaned_up()
    end)
  end

  it("has its placeholders filled, also in a generated Secret, and passes through `mutate`", function()
    local long = ("x"):rep(100)
    local contents = {
      ["kustomization.yaml"] = ([[
        generatorOptions: {disableNameSuffixHash: true}
        configMapGenerator: [{name: a, literals: ["size=${size}"]}]
        secretGenerator: [{name: b, literals: ["size=is ${size}", long=%s]}]
      ]]):format(long),
    }
    local site = "return { mutate = function(_, _, object) object.metadata.labels.site = 'east' end }"
    deploy(contents, { manifests = { path = "." }, values = { size = "large" } }, { policy = { ["site.lua"] = site } })
    assert.equal("Succeeded", finish(contents).phase)
    local config_map, base64 = manifests.find(world, "ConfigMap", "a"), world.rt.hash.base64
    assert.same({ "large", "east" }, { config_map.data.size, config_map.metadata.labels.site })
    assert.same(
      { size = base64("is large"), long = base64(long) },
      tables.merge(manifests.find(world, "Secret", "b").data)
    )
  end)

  it("fails with Kustomize's words", function()
    local contents = { ["k8s/kustomization.yaml"] = "resources: [missing.yaml]" }
    deploy(contents)
    local failed = finish(contents)
    assert.same({ "Failed", "ConfigError" }, { failed.phase, failed.failureCategory })
    assert.matches("accumulating resources from 'missing.yaml'", failed.message, 1, true)
    assert.same({ "Kustomize", 1 }, { failed.diagnostics[1].component, failed.diagnostics[1].exitCode })
    assert_cleaned_up()
  end)

  it("fails if it builds to nothing, which would prune everything", function()
    local contents = { ["k8s/kustomization.yaml"] = "{namespace: a, resources: []}" }
    deploy(contents)
    assert.matches("k8s has a kustomization that builds no objects", finish(contents).message)
  end)

  it("is built again after a restart, and not after a reload", function()
    deploy(release("a"))
    local first = the_job().metadata.uid
    world:load({})
    world:advance(3)
    assert.equal(first, the_job().metadata.uid)
    world:restart()
    world:advance(3)
    assert.not_equal(first, the_job().metadata.uid)
    assert.equal("Succeeded", finish(release("a")).phase)
    assert_cleaned_up()
  end)

  it("is built again if its Job is deleted", function()
    deploy(release("a"))
    world:delete(the_job())
    world:advance(3)
    assert.equal("Succeeded", finish(release("a")).phase)
  end)

  it("is built for the commit that `admit` saw last, and takes no output of another", function()
    deploy(release("a"))
    local earlier, commit = the_job(), world:repository("app", { v2 = release("b") })["refs/tags/v2"]
    manifests.upgrade(world, "v2")
    assert.equal(commit, variables(the_job()).DEPLOYER_COMMIT)
    assert.matches("sealed for another key", finish(release("a"), earlier).message)
    assert.same({ false }, manifests.exist(world, "a"))
  end)

  it("is not built before `admit` allows it", function()
    deploy(
      release("a"),
      nil,
      { policy = { ["site.lua"] = "return { admit = function() return { wait = 'later' } end }" } }
    )
    assert_cleaned_up()
  end)

  it("takes no output if a second pod passes for the Job's", function()
    deploy(release("a"))
    add_pod(the_job(), "another", { phase = "Succeeded" })
    assert.matches("more than one pod", finish(release("a")).message)
    assert.same({ false }, manifests.exist(world, "a"))
  end)

  for cause, pod_status in pairs({
    ["cannot be scheduled: no room"] = {
      conditions = { { type = "PodScheduled", status = "False", message = "no room" } },
    },
    ["image runner cannot be pulled"] = {
      initContainerStatuses = {
        { name = "git-cloner", image = "runner", state = { waiting = { reason = "ErrImagePull" } } },
      },
    },
  }) do
    it("says until its timeout that " .. cause, function()
      deploy(release("a"), { timeout = "2m" })
      add_pod(the_job(), "build", pod_status)
      world:patch(the_job(), { status = { active = 1 } })
      world:advance(110)
      assert.equal("Stuck", helpers.condition(status(world), "Ready").reason)
      assert.matches(cause, status(world).message)
      world:advance(10)
      assert.equal("Timeout", status(world).failureCategory)
      assert.matches(cause, status(world).message)
      assert_cleaned_up()
    end)
  end

  it("stops building at a cancel", function()
    local deployment = deploy(release("a"))
    helpers.annotate(world, deployment, "cancel", "1")
    world:advance(3)
    assert.equal("Cancelled", status(world).failureCategory)
    assert_cleaned_up()
  end)

  it("is not built for a sibling that wants to know its objects", function()
    deploy(doc("ConfigMap", "a"))
    world:repository("app", { v2 = release("b") })
    manifests.deploy(world, { release = "v2", suspend = true }, { name = "sibling" })
    manifests.delete(world)
    assert.same({ false }, manifests.exist(world, "a"))
    for _, write in ipairs(world.writes) do
      assert.not_equal("Job", write.kind)
    end
  end)
end)
