-- The steps of docs/guides/several-installs.md. The mock runs one operator, so the first stops where it would be narrowed.
local manifests = require("spec.support.manifests")

local doc, find = manifests.document, manifests.find

local SECOND = "itz-deployer-east"
local COMPLETE = { status = { conditions = { { type = "Complete", status = "True" } } } }

describe("a manifests Deployment whose namespace moves to another install", function()
  local world, first

  local function copy(object)
    local old = object.metadata
    object.metadata = { namespace = SECOND, name = old.name, labels = old.labels, annotations = old.annotations }
    world:apply(object)
  end
  local function revisions()
    local found = {}
    for _, secret in ipairs(world:list("Secret", first)) do
      local is_revision = secret.metadata.labels["techzone.ibm.com/revision-of"]
      found[#found + 1] = is_revision
          and secret.metadata.annotations["techzone.ibm.com/owner"]:find("^east%-")
          and secret
        or nil
    end
    return found
  end
  local function start_second()
    local settings = world:get("ConfigMap", "itz-deployer-config", first)
    settings.data.pipelineNamespaces = "east-*"
    copy(settings)
    world.namespace, world.rt.namespace = SECOND, SECOND
    world:load({})
    world:restart()
    world:advance(2)
  end
  local function move()
    for _, secret in ipairs(revisions()) do
      copy(secret)
    end
    start_second()
    for _, secret in ipairs(revisions()) do
      world:delete(secret)
    end
  end
  local function deployment()
    return world:get("Deployment", "app", "east-1")
  end
  local function change(object, patch)
    world:patch(object, patch)
    world:advance(11)
    return deployment().status
  end
  local function exists(name)
    return find(world, "ConfigMap", name, "east-1") ~= nil
  end

  before_each(function()
    local last_phase = 'annotations: {techzone.ibm.com/phase: "999"}'
    world = manifests.world({
      v1 = doc("ConfigMap", "one"),
      v2 = doc("Job", "migrate") .. doc("ConfigMap", "two", last_phase),
      v3 = doc("ConfigMap", "three"),
    })
    first = world.namespace
    world:allow("east-1", "pipeline")
    assert.equal("Succeeded", manifests.deploy(world, nil, { namespace = "east-1" }).status.phase)
  end)

  it("ends the rollout that was under way, and prunes what the first install applied", function()
    assert.equal("Running", change(deployment(), { spec = { release = "v2" } }).phase)
    move()
    assert.same({ true, false }, { exists("one"), exists("two") })
    local status = change(find(world, "Job", "migrate", "east-1"), COMPLETE)
    assert.same({ "Succeeded", 2, false, true }, { status.phase, status.attempt, exists("one"), exists("two") })
  end)

  it("prunes on a later upgrade", function()
    move()
    assert.equal("Succeeded", change(deployment(), { spec = { release = "v3" } }).phase)
    assert.same({ false, true }, { exists("one"), exists("three") })
  end)

  it("leaves no object and no revision when it is deleted", function()
    move()
    world:delete(deployment())
    world:advance(2)
    assert.same({ false }, { exists("one"), deployment() })
    assert.same({ {}, {} }, { world:list("Secret", first), world:list("Secret", SECOND) })
  end)

  it("loses its rollout and leaves its objects if the revisions are not copied", function()
    change(deployment(), { spec = { release = "v2" } })
    start_second()
    assert.equal("RunLost", deployment().status.failureCategory)
    world:delete(deployment())
    world:advance(2)
    assert.same({ true }, { exists("one"), deployment() })
  end)
end)
