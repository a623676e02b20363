local mock = require("deployer.mock")

describe("the script engine", function()
  local URL = "https://git.example.test/team/shop.git"

  local function deploy(settings, release)
    local world = mock.new({ policy_dir = mock.here(), settings = settings })
    world:repository(URL, { v1 = { ["deploy.sh"] = "echo hello" }, v0 = { README = "" } }, "token")
    local data = { password = world.rt.hash.base64("token") }
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "git" }, data = data })
    world:allow("default", "pipeline")
    local spec = { engine = "script", repoURL = URL, release = release, gitSecret = "git", values = { replicas = 2 } }
    return world:deploy(spec), world
  end

  it("runs the script with its values in a Job, and gives the token to the checkout alone", function()
    local deployment, world = deploy({ scriptImage = "tools" }, "v1")
    local pod = world:run_of(deployment).spec.template.spec
    local cloner, script = pod.initContainers[1], pod.containers[1]
    assert.same({ "tools", { "sh", "deploy.sh" } }, { script.image, script.command })
    assert.same({ name = "workspace", mountPath = "/workspace" }, script.volumeMounts[1])
    assert.equal('{"replicas":2}', world:get("ConfigMap", pod.volumes[1].configMap.name).data.values)
    assert.matches('"secretKeyRef":{"key":"password","name":"git"', world.rt.json.encode(cloner.env), 1, true)
    assert.same({ { name = "GIT_CONFIG_PARAMETERS", value = "'safe.directory=/workspace'" } }, script.env)
    assert.equal("Succeeded", world:finish(deployment).status.phase)
  end)

  it("reports a Job that fails", function()
    local deployment, world = deploy({ scriptImage = "tools" }, "v1")
    local status = world:finish(deployment, "Failed").status
    assert.same({ "JobFailed", "Script" }, { status.failureCategory, status.diagnostics[1].component })
  end)

  it("fails on a release with no script, but waits for a missing setting", function()
    assert.equal("ConfigError", deploy({ scriptImage = "tools" }, "v0").status.failureCategory)
    assert.matches("^Will retry: .*scriptImage", deploy({}, "v1").status.message)
  end)
end)
