local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")

local doc, exist, find = manifests.document, manifests.exist, manifests.find

local RELEASES = { v1 = doc("ConfigMap", "both") .. doc("ConfigMap", "old"), v2 = doc("ConfigMap", "both") }
local REVISION = "techzone.ibm.com/revision"

---Calls `act` just before the operator's next request of that verb and kind reaches the cluster.
local function before(world, verb, kind, act)
  local cluster, fault_for = world.cluster, world.cluster.fault_for
  function cluster.fault_for(_, asked_verb, asked_kind)
    if asked_verb == verb and asked_kind == kind then
      cluster.fault_for = nil
      act()
    end
    return fault_for(cluster, asked_verb, asked_kind)
  end
end

local function annotate(world, name, key, value)
  local live = world.rt.json.decode(world.rt.json.encode(find(world, "ConfigMap", name)))
  live.metadata.annotations[key] = value
  world.cluster:put(live)
end

describe("a prune spares an object", function()
  local world

  before_each(function()
    world = manifests.world(RELEASES)
    manifests.deploy(world)
  end)

  it("that is marked to be kept between its read and its deletion", function()
    before(world, "delete", "ConfigMap", function()
      annotate(world, "old", "techzone.ibm.com/removal", "Keep")
    end)
    assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
    assert.same({ true }, exist(world, "old"))
  end)

  it("that a later attempt has applied", function()
    annotate(world, "old", REVISION, world:get("Deployment", "app").metadata.uid .. "/3")
    assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
    assert.same({ true }, exist(world, "old"))
  end)
end)

describe("an anchor is not made again for a Deployment that is deleted", function()
  local world, anchor, created

  local function delete_deployment()
    world.cluster:delete(world:get("Deployment", "app"))
  end

  local function assert_refused()
    local failure = world:call(world.require("lib.step").failure_of, anchor.ensure, anchor)
    assert.equal("Conflict", failure.kind)
    assert.same({ {} }, { world:list("ControllerRevision", "default"), manifests.anchor(world) })
  end

  before_each(function()
    world, created = manifests.world(RELEASES), 0
    local deployment, rt = manifests.deploy(world), world.rt
    local settings = assert(world.require("services.settings").read(rt))
    local attempt = world.require("services.attempt").new(rt, deployment, settings)
    anchor = world.require("services.anchor").of(rt, attempt, "manifests")
    world:call(anchor.remove, anchor)
    local tell = world.cluster.on_change
    world.cluster.on_change = function(old, new)
      created = created + (old and 0 or 1)
      tell(old, new)
    end
  end)

  it("beforehand", function()
    delete_deployment()
    assert_refused()
    assert.equal(0, created)
  end)

  it("while it is being made", function()
    before(world, "create", "ControllerRevision", delete_deployment)
    assert_refused()
    assert.equal(2, created)
  end)
end)

describe("a hook's delete policy", function()
  it("leaves the Job that a failed attempt did not get to", function()
    local hook = "annotations: {argocd.argoproj.io/hook: PostSync%s}"
    local world = manifests.world({
      v1 = doc("Job", "smoke", hook:format("")),
      v2 = doc("Job", "migrate")
        .. doc("Job", "smoke", hook:format(", argocd.argoproj.io/hook-delete-policy: HookSucceeded")),
    })
    local function finish(job, outcome)
      return manifests.report(world, "Job", job, { conditions = { { type = outcome, status = "True" } } }).phase
    end
    manifests.deploy(world)
    assert.equal("Succeeded", finish("smoke", "Complete"))
    manifests.upgrade(world, "v2")
    assert.equal("Failed", finish("migrate", "Failed"))
    assert.is_true(helpers.status(world).run.cleanup)
    assert.is_table(find(world, "Job", "smoke"))
  end)
end)
