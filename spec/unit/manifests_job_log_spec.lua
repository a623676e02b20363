local manifests = require("spec.support.manifests")

local doc = manifests.document

describe("the diagnostic of a hook's Job that has failed", function()
  local HOOK = "annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed}"
  local POD_SPEC = {
    containers = { { name = "migrate", envFrom = { { secretRef = { name = "db" } } } } },
    volumes = { { name = "tls", secret = { secretName = "tls" } } },
  }
  local world

  local function store_secret(namespace, name, value)
    local metadata = { namespace = namespace, name = name }
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata, data = { k = world.rt.hash.base64(value) } })
  end

  ---Deploys the Job, and gives it one failed pod for each log, oldest first.
  local function run_job(namespace, ...)
    world =
      manifests.world({ v1 = doc("ConfigMap", "app") .. doc("Job", "migrate", HOOK .. ", namespace: " .. namespace) })
    store_secret(namespace, "db", "correct-horse")
    store_secret(namespace, "tls", "battery-staple")
    manifests.deploy(world)
    local job = manifests.find(world, "Job", "migrate", namespace)
    for index, log in ipairs({ ... }) do
      local labels = { ["batch.kubernetes.io/controller-uid"] = job.metadata.uid }
      local pod = world:apply({
        apiVersion = "v1",
        kind = "Pod",
        metadata = { namespace = namespace, name = "migrate-" .. index, labels = labels },
        spec = POD_SPEC,
        status = { containerStatuses = { { name = "migrate", state = { terminated = { exitCode = index } } } } },
      })
      world:pod_log(pod, "migrate", log)
      world:advance(2)
    end
    return job
  end

  local function diagnostic_after_failure(job)
    world:patch(job, { status = { conditions = { { type = "Failed", status = "True" } } } })
    world:advance(11)
    local status = world:get("Deployment", "app").status
    assert.same({ "Failed", "RolloutFailed" }, { status.phase, status.failureCategory })
    return status.diagnostics[1]
  end

  it("has the log of its last pod, without the values of the pod's Secrets", function()
    local diagnostic =
      diagnostic_after_failure(run_job("default", "first try", "no login: correct-horse battery-staple"))
    assert.same({ 2, "no login: <redacted> <redacted>" }, { diagnostic.exitCode, diagnostic.logTail })
    assert.is_nil(manifests.find(world, "Job", "migrate"))
  end)

  it("withholds the log if one of those Secrets cannot be read", function()
    local job = run_job("default", "no login: correct-horse")
    world:delete(world:get("Secret", "db"))
    assert.matches("^%(withheld: .* cannot read Secret db", diagnostic_after_failure(job).logTail)
  end)

  it("has no log from another namespace", function()
    assert.is_nil(diagnostic_after_failure(run_job("other", "private")).logTail)
  end)

  it("does without a log that cannot be fetched", function()
    local job = run_job("default", "no login")
    world:fail({ verb = "page", kind = "Pod" })
    assert.is_nil(diagnostic_after_failure(job).logTail)
  end)
end)
