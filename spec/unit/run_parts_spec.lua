local mock = require("deployer.mock")

describe("the parts of a run that could not be created at first", function()
  local function site(team, comment)
    local source = "-- %s\nreturn { mutate = function(_, _, object) object.metadata.labels.team = %q end }"
    return { policy = { ["site.lua"] = source:format(comment or "", team) } }
  end

  ---Creates the parts under one policy and the run under another. Returns the world and the run.
  local function start(kind, spec, first, second)
    local world = mock.new(first)
    world:repository("app", { v2 = { ["site.yml"] = "[]" } })
    local clear = world:fail({ verb = "create", kind = kind })
    world:deploy(spec)
    assert.same({}, world:list(kind))
    world:load(second)
    clear()
    world:advance(60)
    return world, world:list(kind)[1]
  end

  it("keep their names when the policy changes and gives the same objects", function()
    local world, run = start("PipelineRun", nil, site("a"), site("a", "a comment"))
    local owned = {}
    for _, pipeline in ipairs(world:list("Pipeline")) do
      owned[#owned + 1] = pipeline.metadata.ownerReferences and pipeline.metadata.name
    end
    assert.same({ run.spec.pipelineRef.name }, owned)
  end)

  it("are made again when mutate edits a Pipeline differently", function()
    local world, run = start("PipelineRun", nil, site("a"), site("b"))
    assert.equal("b", world:get("Pipeline", run.spec.pipelineRef.name).metadata.labels.team)
  end)

  it("are made again when mutate edits a Job's ConfigMap differently", function()
    local spec = { repoName = "app", release = "v2", ansible = { ansiblePlaybook = "site.yml", image = "runner" } }
    local world, run = start("Job", spec, site("a"), site("b"))
    local name = run.spec.template.spec.volumes[3].projected.sources[1].configMap.name
    assert.equal("b", world:get("ConfigMap", name).metadata.labels.team)
    assert.matches(name, run.metadata.annotations["techzone.ibm.com/parts"], 1, true)
  end)
end)
