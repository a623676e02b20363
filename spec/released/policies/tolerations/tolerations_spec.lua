local mock = require("deployer.mock")

describe("the toleration", function()
  local OURS = { key = "example.com/installers", operator = "Exists", effect = "NoSchedule" }

  local function run_of(spec)
    local world = mock.new({ policy_dir = mock.here() })
    return world:run_of(world:deploy(spec))
  end

  it("is on a PipelineRun", function()
    assert.same({ OURS }, run_of({}).spec.taskRunTemplate.podTemplate.tolerations)
  end)

  it("is on a Job, after the Deployment's own", function()
    local theirs = { key = "gpu", operator = "Exists" }
    local job = run_of({ ansible = { ansiblePlaybook = "site.yml" }, podTemplate = { tolerations = { theirs } } })
    assert.same({ theirs, OURS }, job.spec.template.spec.tolerations)
  end)
end)
