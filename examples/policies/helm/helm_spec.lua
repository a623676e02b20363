local mock = require("deployer.mock")

describe("the Helm engine", function()
  local SETTINGS = { helmRegistry = "oci://registry.example.com/charts", helmImage = "registry.example.com/helm" }

  local function deploy(settings, chart)
    local world = mock.new({ policy_dir = mock.here(), settings = settings })
    return world:deploy({ engine = "helm", repoName = chart, release = "1.2.0", values = { replicas = 2 } }), world
  end

  it("installs the chart with its values in a Job, and ends as that does", function()
    local deployment, world = deploy(SETTINGS, "shop")
    local pod = world:run_of(deployment).spec.template.spec
    assert.same({ "--version=1.2.0", "app", "oci://registry.example.com/charts/shop" }, pod.containers[1].args)
    assert.equal('{"replicas":2}', world:get("ConfigMap", pod.volumes[1].configMap.name).data.values)
    assert.equal("Succeeded", world:finish(deployment).status.phase)
  end)

  it("checks out a chart that is in Git, and gives the token to the checkout alone", function()
    local world = mock.new({ policy_dir = mock.here(), settings = { helmImage = "helm", gitImage = "git" } })
    world:repository(
      "https://git.example.test/team/shop.git",
      { v1 = { ["chart/Chart.yaml"] = "name: shop" } },
      "token"
    )
    local data = { password = world.rt.hash.base64("token") }
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { namespace = "default", name = "git" }, data = data })
    world:allow("default", "pipeline")
    local deployment = world:deploy({
      engine = "helm",
      repoURL = "https://git.example.test/team/shop.git",
      release = "v1",
      gitSecret = "git",
    })
    assert.equal("Running", deployment.status.phase, deployment.status.message)
    local pod = world:run_of(deployment).spec.template.spec
    local cloner, helm = pod.initContainers[1], pod.containers[1]
    assert.same({ "git", { "app", "/workspace/chart" } }, { cloner.image, helm.args })
    assert.same({ name = "workspace", mountPath = "/workspace" }, helm.volumeMounts[1])
    assert.matches('"secretKeyRef":{"key":"password","name":"git"', world.rt.json.encode(cloner.env), 1, true)
    assert.same({ { name = "HOME", value = "/tmp" } }, helm.env)
    assert.equal("Succeeded", world:finish(deployment).status.phase)
  end)

  it("reports a Job that fails", function()
    local deployment, world = deploy(SETTINGS, "shop")
    local status = world:finish(deployment, "Failed").status
    assert.same({ "JobFailed", "Helm" }, { status.failureCategory, status.diagnostics[1].component })
  end)

  it("fails on a bad chart name, but waits for missing settings", function()
    assert.equal("ConfigError", deploy(SETTINGS, "../other").status.failureCategory)
    assert.matches("^Will retry: .*helmRegistry", deploy({}, "shop").status.message)
  end)
end)
