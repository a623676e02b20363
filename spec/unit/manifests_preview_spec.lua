local manifests = require("spec.support.manifests")

describe("what render is given of a manifests release", function()
  it("takes the memory of its JSON, since as tables it could take more than policy has", function()
    local files = {}
    for index = 1, 10 do -- 270 KB as JSON, and 7 MB as tables
      local spec = ("spec: [%s]"):format(("{}"):rep(9000, ","))
      files[("k8s/%d.yaml"):format(index)] = manifests.document("Widget", "w" .. index, nil, spec)
    end
    local world = manifests.world({ v1 = files })
    local rt, engine = world.rt, world.require("engines.manifests")
    local deployment = {
      metadata = { namespace = "default", name = "app", uid = "1", generation = 1 },
      spec = { repoName = "app", release = "v1", manifests = { path = "k8s" } },
      status = { phase = "Pending" },
    }
    local settings = assert(world.require("services.settings").read(rt))
    local attempt = world.require("services.attempt").new(rt, deployment, settings)
    collectgarbage()
    local before = collectgarbage("count")
    local objects = assert(world:call(engine.objects, rt, attempt))
    collectgarbage()
    assert.is_true(collectgarbage("count") - before < 2048)
    local last = objects[10]()
    assert.same({ "default", 9000 }, { last.metadata.namespace, #last.spec })
  end)
end)
