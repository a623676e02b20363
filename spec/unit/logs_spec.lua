local helpers = require("spec.support.world")

describe("logs", function()
  local GONE = "unable to retrieve container logs for containerd://4f2a"

  ---What it prints for a failed attempt whose pod answers with that text.
  local function printed(log, diagnostics)
    local world, lines = helpers.new(), {}
    local deployment = world:finish(world:deploy({ ansible = helpers.PLAYBOOK }), "Failed")
    local labels = { [world.require("lib.names").DEPLOYMENT_LABEL] = "app", run = deployment.status.run.name }
    local pod = world:apply({
      apiVersion = "v1",
      kind = "Pod",
      metadata = { name = "pod", labels = labels },
      spec = { containers = { { name = "main" } } },
      status = { containerStatuses = { { name = "main", state = { terminated = { exitCode = 1 } } } } },
    })
    world:pod_log(pod, "main", log)
    deployment.status.diagnostics = diagnostics
    assert(world.rt.kube.status(deployment, deployment.status))
    local console = { argument = "app", options = {}, report = function() end }
    function console.print(text)
      table.insert(lines, text)
    end
    local rt = world.require("lib.tables").merge(world.rt, { namespace = "default" })
    assert.is_true(world.require("commands.logs")(rt, console))
    return table.concat(lines)
  end

  it("prints what status keeps, and not the kubelet's error, once the container is gone", function()
    local kept = { { component = "Ansible", logTail = "the end\n" } }
    assert.equal("a\n\nb\n", printed("2026-01-01T00:00:01Z a\n2026-01-01T00:00:02Z \n2026-01-01T00:00:03Z b", kept))
    assert.equal("the end\n", printed(GONE, kept))
  end)
end)
