local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")
local tables = require("scripts.lib.tables")

local doc, exist = manifests.document, manifests.exist

local ROLE = "techzone.ibm.com/revision-role"
local BOTH = doc("ConfigMap", "both")
local RELEASES = {
  v1 = BOTH .. doc("ConfigMap", "one"),
  v2 = BOTH .. doc("ConfigMap", "two"),
  v3 = doc("ConfigMap", "three"),
  stuck = doc("Job", "migrate") .. doc("ConfigMap", "one", 'annotations: {techzone.ibm.com/phase: "999"}'),
}

describe("a manifests Deployment", function()
  local world

  local function back_up()
    local deployment = world:get("Deployment", "app")
    local old = deployment.metadata
    deployment.metadata = { name = old.name, annotations = old.annotations, finalizers = old.finalizers }
    return tables.merge(deployment, { status = false }), deployment.status
  end
  local function lose()
    world.cluster:remove(world:get("Deployment", "app"))
    world:settle()
  end
  local function restore(backup, status)
    lose()
    backup.status = status
    world:apply(backup)
    world:advance(2)
  end
  local function assert_removes_all()
    manifests.delete(world)
    assert.same({ {}, {}, {} }, {
      world:list("ConfigMap", "default"),
      world:list("ControllerRevision", "default"),
      world:list("Secret", world.namespace),
    })
  end
  ---Rewrites the revisions as the first release stored them: no catalog, and nine columns.
  local function age_revisions()
    for _, secret in ipairs(world:list("Secret", world.namespace)) do
      local rt, encoded = world.rt, secret.data["inventory.json"]
      local inventory = encoded and rt.json.decode(rt.hash.unbase64(encoded))
      for _, row in ipairs(inventory and tables.concat({ inventory.columns }, inventory.entries) or {}) do
        while #row > 9 do
          table.remove(row)
        end
      end
      if inventory then
        inventory.unread, inventory.filled, inventory.warnings = nil, nil, nil
        secret.data["inventory.json"] = rt.hash.base64(rt.json.encode(inventory))
      end
      world:delete(secret)
      if secret.metadata.labels[ROLE] ~= "catalog" then
        secret.metadata.labels["techzone.ibm.com/catalogued"] = nil
        world:apply(secret)
      end
    end
  end

  before_each(function()
    world = manifests.world(RELEASES)
    manifests.deploy(world)
  end)

  for manner, bring_back in pairs({
    ["from a backup"] = function()
      restore((back_up()))
    end,
    ["twice"] = function()
      restore((back_up()))
      restore((back_up()))
    end,
    ["ahead of its revisions"] = function()
      local revisions = world:list("Secret", world.namespace)
      for _, secret in ipairs(revisions) do
        world:delete(secret)
      end
      restore((back_up()))
      for _, secret in ipairs(revisions) do
        secret.metadata.resourceVersion = nil
        world:apply(secret)
      end
    end,
    ["between its revisions, by a tool that skips what exists"] = function()
      local revisions = world:list("Secret", world.namespace)
      for _, secret in ipairs(revisions) do
        if secret.metadata.labels[ROLE] ~= "inventory" then
          world:delete(secret)
        end
      end
      restore((back_up()))
      for _, secret in ipairs(revisions) do
        if not world:get("Secret", secret.metadata.name, world.namespace) then
          world:apply(secret)
        end
      end
    end,
    ["with its status"] = function()
      restore(back_up())
    end,
    ["from a backup of the first release, which has no record"] = function()
      age_revisions()
      restore(tables.merge((back_up()), { metadata = { name = "app", finalizers = back_up().metadata.finalizers } }))
    end,
  }) do
    describe("that is restored " .. manner, function()
      it("changes nothing, and its upgrade prunes", function()
        local changes = manifests.changes(world)
        bring_back()
        assert.same({}, changes)
        assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
        assert.same({ true, false, true }, exist(world, "both", "one", "two"))
        assert.same({ 2 }, manifests.stored(world, "inventory"))
        assert_removes_all()
      end)

      it("removes its objects when it is deleted", function()
        bring_back()
        assert_removes_all()
      end)
    end)
  end

  it("that is deleted and restored loses nothing to a cache that still shows the deletion", function()
    local backup, stale = back_up(), world:get("Deployment", "app")
    local saved = tables.concat({ world:get("ConfigMap", "one", "default") }, world:list("Secret", world.namespace))
    manifests.delete(world)
    for _, object in ipairs(tables.concat(saved, { backup })) do
      object.metadata.resourceVersion, object.status = nil, nil
      world:apply(object)
    end
    stale.metadata.deletionTimestamp = world.rt.time.format(world.rt.time.now())
    table.insert(stale.status.conditions, { type = "Removing", status = "True" })
    world:call(world.require("reconcile.deployment").reconcile, world.rt, stale)
    assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
    assert.same({ true, false, true }, exist(world, "both", "one", "two"))
    assert_removes_all()
  end)

  it("that is restored from an old backup prunes what later attempts applied", function()
    local backup = back_up()
    manifests.upgrade(world, "v2")
    helpers.annotate(world, world:get("Deployment", "app"), "rerun", "1")
    world:advance(2)
    restore(backup)
    manifests.upgrade(world, "v3")
    assert.same({ false, false, true }, exist(world, "both", "two", "three"))
  end)

  it("that was saved in mid-run removes what both attempts applied", function()
    manifests.upgrade(world, "stuck")
    restore((back_up()))
    assert_removes_all()
    assert.same({}, world:list("Job"))
  end)

  it("that only reuses the name removes nothing that it did not apply, even after a restore of its own", function()
    for _, is_restored in ipairs({ false, true }) do
      world = manifests.world(RELEASES)
      manifests.deploy(world)
      lose()
      assert.equal("Running", manifests.deploy(world, { release = "stuck" }).status.phase)
      if is_restored then
        restore((back_up()))
      end
      manifests.delete(world)
      assert.same({ true, true }, exist(world, "both", "one"))
      assert.same({ {}, {} }, { world:list("Job"), world:list("Secret", world.namespace) })
    end
  end)

  it("inherits nothing from its namesake in another namespace, whatever its status names", function()
    local backup, status = back_up()
    world:allow("other", "pipeline")
    backup.metadata.namespace = "other"
    backup.status =
      tables.merge(status, { phase = "Running", run = { name = status.run.name, step = "apply", at = 1 } })
    world:apply(backup)
    world:advance(2)
    assert.equal("RunLost", helpers.status(world, "app", "other").failureCategory)
    world:delete(world:get("Deployment", "app", "other"))
    world:advance(2)
    assert.same({ true, true }, exist(world, "both", "one"))
    assert.same({ 1 }, manifests.stored(world, "inventory"))
  end)

  for state, spoil in pairs({
    ["is gone"] = function(catalog)
      world:delete(catalog)
    end,
    ["is an old copy"] = function(catalog)
      catalog.metadata.resourceVersion = nil
      world.rt.kube.update(catalog)
    end,
    ["is damaged"] = function(catalog)
      world:patch(catalog, { data = { junk = world.rt.hash.base64("junk") } })
    end,
  }) do
    it("whose catalog " .. state .. " still finds all its revisions", function()
      local secrets = world:list("Secret", world.namespace)
      manifests.upgrade(world, "stuck")
      for _, secret in ipairs(secrets) do
        if secret.metadata.labels[ROLE] == "catalog" then
          spoil(secret)
        end
      end
      assert_removes_all()
      assert.same({}, world:list("Job"))
    end)
  end

  it("finds Secrets that come back after its catalog was rebuilt, and then stops listing", function()
    local secrets = world:list("Secret", world.namespace)
    for _, secret in ipairs(secrets) do
      world:delete(secret)
    end
    manifests.upgrade(world, "v3")
    for _, secret in ipairs(secrets) do
      if not world:get("Secret", secret.metadata.name, world.namespace) then
        world:apply(secret)
      end
    end
    world:advance(4000)
    manifests.upgrade(world, "v2")
    world:fail({ verb = "list", kind = "Secret" })
    manifests.delete(world)
    assert.same({}, world:list("Secret", world.namespace))
  end)

  it("that reuses a name of the first release deletes its revisions, and never inherits its objects", function()
    age_revisions()
    lose()
    world:restart()
    manifests.deploy(world, { release = "v3" })
    assert.same({ 1 }, manifests.stored(world, "inventory"))
    restore((back_up()))
    manifests.delete(world)
    assert.same({ true, true, false }, exist(world, "both", "one", "three"))
    assert.same({}, world:list("Secret", world.namespace))
  end)

  it("does not wait for a revision that somebody has deleted", function()
    local run = helpers.status(world).run
    world:delete(world:get("Secret", run.name, world.namespace))
    manifests.upgrade(world, "v2")
    world:advance(2)
    assert.equal("Succeeded", helpers.status(world).phase)
  end)

  describe("whose anchor is gone", function()
    before_each(function()
      world:delete(manifests.anchor(world))
    end)

    it("leaves its objects, and says so", function()
      local deployment = world:get("Deployment", "app")
      manifests.delete(world)
      assert.same({ true, true }, exist(world, "both", "one"))
      assert.matches("These stay: ConfigMap default/", manifests.said(world, deployment, "RemovalWithheld"))
    end)

    it("makes it again at its next reconcile", function()
      world:restart()
      world:advance(2)
      assert_removes_all()
    end)
  end)

  it("with an anchor of the first release removes its objects, before and after that is replaced", function()
    for _, restarts in ipairs({ false, true }) do
      world = manifests.world(RELEASES)
      manifests.deploy(world)
      age_revisions()
      local anchor = manifests.anchor(world)
      world:patch(anchor, { metadata = { ownerReferences = { anchor.metadata.ownerReferences[1] } } })
      world:delete(world:list("ControllerRevision")[1])
      if restarts then
        world:restart()
        world:advance(2)
        assert.equal(2, #manifests.anchor(world).metadata.ownerReferences)
      end
      assert_removes_all()
    end
  end)
end)
