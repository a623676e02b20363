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
