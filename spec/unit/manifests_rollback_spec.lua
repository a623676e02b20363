local helpers = require("spec.support.world")
local lives = require("spec.released.lives")
local manifests = require("spec.support.manifests")

local doc = manifests.document
local JOB = "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}"
local SETTINGS = doc("ConfigMap", "settings", nil, "data: {size: '${size}'}")
local RELEASES = {
  v1 = SETTINGS .. doc("ConfigMap", "old"),
  v2 = SETTINGS .. doc("ConfigMap", "new") .. doc("Job", "migrate", nil, JOB),
}

describe("a rollback of manifests", function()
  local world

  local function now()
    local status = helpers.status(world)
    return ("%d %s %s %s"):format(status.attempt, status.trigger, status.release, status.phase)
  end

  local function end_job(name, outcome)
    return manifests.report(world, "Job", name, { conditions = { { type = outcome, status = "True" } } })
  end

  local function roll_back(value)
    helpers.annotate(world, world:get("Deployment", "app"), "rollback", value or "1")
    world:advance(2)
    return helpers.status(world)
  end

  local function size()
    return manifests.find(world, "ConfigMap", "settings").data.size
  end

  local function upgrade(spec)
    world = manifests.world(RELEASES)
    spec.values = { size = "small" }
    local installed = manifests.deploy(world, spec)
    world:patch(installed, { spec = { release = "v2", values = { size = "large" } } })
    world:advance(2)
    assert.equal("large", size())
    return installed.status
  end

  it("brings back the objects and their values with no Git, and prunes what the failed release added", function()
    local installed = upgrade({ rollbackOnFailure = true, rerunOnChange = true })
    world.repositories = {}
    world:restart()
    local status = end_job("migrate", "Failed")
    assert.same({ "3 Rollback v1 Succeeded", "small" }, { now(), size() })
    assert.same({ installed.commit, installed.specDigest }, { status.commit, status.specDigest })
    assert.same({ true, false }, manifests.exist(world, "old", "new"))
    assert.is_nil(manifests.find(world, "Job", "migrate"))
    world:advance(3600)
    assert.same({ "3 Rollback v1 Succeeded", "RolledBack" }, { now(), helpers.condition(status, "Ready").reason })
  end)

  it("makes again what the newer release had pruned, and can itself be undone", function()
    upgrade({})
    end_job("migrate", "Complete")
    roll_back()
    assert.same({ "small", { true, false } }, { size(), manifests.exist(world, "old", "new") })
    roll_back("2")
    local status = end_job("migrate", "Complete")
    assert.same({ "large", { false, true } }, { size(), manifests.exist(world, "old", "new") })
    assert.equal("True", helpers.condition(status, "Ready").status)
  end)

  it("keeps the revision that it needs, however many attempts fail", function()
    upgrade({ rollbackOnFailure = true, retries = 11 })
    for _ = 1, 12 do
      end_job("migrate", "Failed")
      world:advance(300)
    end
    assert.same({ "14 Rollback v1 Succeeded", "small" }, { now(), size() })
    assert.same({ 1, 10, 11, 12, 13, 14 }, manifests.stored(world, "part"))
  end)

  for _, role in ipairs({ "inventory", "part" }) do
    it("fails by name, and changes nothing, if the revision has lost its " .. role, function()
      local name = upgrade({}).run.name
      end_job("migrate", "Complete")
      for _, secret in ipairs(world:list("Secret", world.namespace)) do
        local labels = secret.metadata.labels
        if labels["techzone.ibm.com/attempt"] == "1" and labels["techzone.ibm.com/revision-role"] == role then
          world:delete(secret)
        end
      end
      local changes = manifests.changes(world)
      assert.matches("its revision " .. name .. " is gone", roll_back().message, 1, true)
      assert.same({ "3 Rollback v1 Failed", {} }, { now(), changes })
    end)
  end

  it("copies a large revision over many reconciles, and through a restart", function()
    world = manifests.world({ v1 = manifests.large_release(300), v2 = doc("ConfigMap", "new") })
    manifests.deploy(world)
    manifests.upgrade(world, "v2")
    local clear = world:fail({ verb = "create", kind = "Secret", skip = 1 })
    roll_back()
    assert.equal("3 Rollback v1 Pending", now())
    clear()
    world:restart()
    world:advance(10)
    assert.same({ "300/300", { true, true } }, { helpers.status(world).progress, manifests.exist(world, "c1", "c300") })
  end)

  it("returns to manifests from a spec that has none", function()
    world = manifests.world({ v1 = doc("ConfigMap", "old"), v2 = { ["site.yml"] = "" } })
    local spec = { release = "v2", manifests = world.rt.json.null, ansible = helpers.PLAYBOOK }
    world:finish(world:patch(manifests.deploy(world, { rollbackOnFailure = true }), { spec = spec }), "Failed")
    world:advance(700)
    assert.equal("3 Rollback v1 Succeeded", now())
  end)

  it("is not held up by a mistake in the spec that it leaves", function()
    upgrade({})
    end_job("migrate", "Complete")
    world:patch(world:get("Deployment", "app"), { spec = { updates = { semver = "newest" } } })
    roll_back()
    assert.equal("3 Rollback v1 Succeeded", now())
  end)

  it("runs Helm's rollback hooks and Argo CD's sync hooks, and none for an install or an upgrade", function()
    local hooks = ""
    for _, name in ipairs({ "pre-install", "pre-upgrade", "post-rollback", "pre-rollback" }) do
      hooks = hooks .. doc("ConfigMap", name, ("annotations: {helm.sh/hook: %s}"):format(name))
    end
    hooks = hooks .. doc("ConfigMap", "sync", "annotations: {argocd.argoproj.io/hook: PreSync}")
    world = manifests.world({ v1 = doc("ConfigMap", "old") .. hooks, v2 = doc("ConfigMap", "new") })
    manifests.deploy(world)
    manifests.upgrade(world, "v2")
    local changes = manifests.changes(world)
    roll_back()
    assert.same({
      "create ConfigMap pre-rollback",
      "create ConfigMap sync",
      "create ConfigMap old",
      "create ConfigMap post-rollback",
      "delete ConfigMap new",
    }, changes)
  end)

  it("returns to a revision that the previous release stored", function()
    world = lives.ended("manifests upgraded")
    assert.equal("Running", roll_back().phase)
    end_job("migrate-one", "Complete")
    assert.same({ "3 Rollback v1 Succeeded", { true, false } }, { now(), manifests.exist(world, "one", "two") })
  end)
end)
