local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")
local tables = require("scripts.lib.tables")

local doc, find = manifests.document, manifests.find

local function many(count, kind, rest)
  local documents = {}
  for index = 1, count do
    documents[index] = doc(kind or "ConfigMap", "c" .. index, nil, rest)
  end
  return table.concat(documents)
end

---Counts the requests by verb and kind, such as "get ConfigMap".
local function count_requests(world)
  local counts, fault_for = {}, world.cluster.fault_for
  world.cluster.fault_for = function(cluster, verb, kind)
    local key = ("%s %s"):format(verb, kind)
    counts[key] = (counts[key] or 0) + 1
    return fault_for(cluster, verb, kind)
  end
  return counts
end

---Lets each 16 calls of `rt.parallel` end in reverse, as replies may. Gives the number of calls that it has made.
local function reverse_replies(world)
  local seen = { calls = 0 }
  world.rt.parallel = function(list, call)
    for first = 1, #list, 16 do
      local goes_on = true
      for index = math.min(first + 15, #list), first, -1 do
        seen.calls = seen.calls + 1
        goes_on = call(list[index], index) ~= false and goes_on
      end
      if not goes_on then
        return
      end
    end
  end
  return seen
end

---Has the API server refuse some writes.
local function refuse_writes(world, refusal_of)
  local store = world.cluster.store
  world.cluster.store = function(cluster, new, dry_run)
    local refusal = refusal_of(new, dry_run)
    if refusal then
      return nil, refusal
    end
    return store(cluster, new, dry_run)
  end
end

describe("the cost of a rollout", function()
  it("is a dry run and a write for each new object, nearly all side by side", function()
    local world = manifests.world({ v1 = many(200) })
    local counts, seen = count_requests(world), reverse_replies(world)
    assert.equal("Rolled out 200 objects.", manifests.deploy(world).status.message)
    assert.equal(400, counts["apply ConfigMap"])
    assert.is_true(counts["get ConfigMap"] < 40)
    assert.is_true(seen.calls >= 2 * 199)
  end)

  it("has no list, from the install to the deletion", function()
    local world = manifests.world({ v1 = many(2), v2 = many(1) })
    world:allow("other", "pipeline")
    manifests.deploy(world, nil, { namespace = "other" }) -- a process lists once, for what has no catalog
    local counts, secrets = count_requests(world), world:list("Secret", world.namespace)
    manifests.deploy(world)
    for attempt = 2, 7 do
      assert.equal("Succeeded", manifests.upgrade(world, attempt % 2 == 0 and "v2" or "v1").phase)
    end
    helpers.annotate(world, world:get("Deployment", "app"), "rollback", "1")
    world:restart()
    world:advance(600)
    manifests.delete(world)
    assert.same({ secrets, {} }, { world:list("Secret", world.namespace), world:list("ConfigMap", "default") })
    counts["page Node"], counts["page Pod"], counts["list Git"] = nil, nil, nil -- of capacity, and of a folder
    for request in pairs(counts) do
      assert.is_nil(request:find("^list") or request:find("^page"), request)
    end
  end)

  it("has each inventory decoded once, however many reconciles apply, prune and remove it", function()
    local world, decoded = manifests.world({ v1 = many(600), v2 = many(1) }), 0
    local decode = world.rt.json.decode
    world.rt.json = tables.merge(world.rt.json, {
      decode = function(text)
        decoded = decoded + (text:find('"c600"', 1, true) and text:find('"columns"', 1, true) and 1 or 0)
        return decode(text)
      end,
    })
    manifests.deploy(world)
    assert.equal("Succeeded", manifests.upgrade(world, "v2").phase)
    assert.same({ true, false }, manifests.exist(world, "c1", "c600"))
    assert.equal(1, decoded)
  end)
end)

describe("objects that go side by side", function()
  local DENIED = { kind = "BadRequest", message = "admission webhook denied it" }

  it("fail for the first in order, and nothing of a later phase is applied", function()
    local world = manifests.world({ v1 = many(60) .. doc("Service", "later") })
    reverse_replies(world)
    refuse_writes(world, function(new)
      return (new.metadata.name == "c20" or new.metadata.name == "c25") and DENIED
    end)
    local status = manifests.deploy(world).status
    assert.matches("ConfigMap default/c20: admission webhook denied it", status.message)
    assert.equal(20, status.run.at)
    assert.same({ true, false }, manifests.exist(world, "c19", "c60"))
    assert.is_nil(find(world, "Service", "later"))
  end)

  it("are each written once, though one needs the one before it", function()
    local world = manifests.world({ v1 = many(40) })
    reverse_replies(world)
    refuse_writes(world, function(new, dry_run)
      return new.metadata.name == "c12" and not (dry_run or find(world, "ConfigMap", "c11")) and DENIED
    end)
    local changes = manifests.changes(world)
    assert.equal("Succeeded", manifests.deploy(world).status.phase)
    assert.equal(40, #changes)
  end)

  it("resume at the one that had to wait, and name only what is sure to be held back", function()
    local world, is_down = manifests.world({ v1 = many(40) .. doc("Service", "later") }), true
    reverse_replies(world)
    refuse_writes(world, function(new, dry_run)
      return is_down
        and new.metadata.name == "c5"
        and not dry_run
        and { kind = "Busy", retryable = true, message = "busy" }
    end)
    local changes = manifests.changes(world)
    assert.matches(
      "ConfigMap default/c5: busy. This holds back Service default/later.$",
      manifests.deploy(world).status.message
    )
    is_down = false
    world:restart()
    world:advance(11)
    assert.same({ "Succeeded", 41 }, { helpers.status(world).phase, #changes })
  end)

  it("are not Jobs, Services or claims, which keep the order of the file", function()
    for kind, rest in pairs({ Job = "spec: {suspend: true}", Service = "", PersistentVolumeClaim = "" }) do
      local world = manifests.world({ v1 = many(3, kind, rest) })
      reverse_replies(world)
      local changes = manifests.changes(world)
      manifests.deploy(world)
      assert.same(
        { ("create %s c1"):format(kind), ("create %s c2"):format(kind), ("create %s c3"):format(kind) },
        changes
      )
    end
  end)

  it("are not deleted for a replacement while one before them may fail", function()
    local world = manifests.world({ v1 = many(3), v2 = many(3, nil, "data: {k: new}") })
    manifests.deploy(world)
    reverse_replies(world)
    local immutable = { kind = "Invalid", message = "data: Forbidden: field is immutable when `immutable` is set" }
    refuse_writes(world, function(new, dry_run)
      return not dry_run and ({ c2 = DENIED, c3 = immutable })[new.metadata.name]
    end)
    assert.matches("ConfigMap default/c2", manifests.upgrade(world, "v2").message)
    assert.same({ true }, manifests.exist(world, "c3"))
  end)
end)

describe("an object that is created with no read before", function()
  it("is still a collision if it exists, before any change", function()
    local world = manifests.world({ v1 = many(40) })
    world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "c30" }, data = { k = "theirs" } })
    assert.matches("Nothing was changed: ConfigMap default/c30: it exists", manifests.deploy(world).status.message)
    assert.same({ false }, manifests.exist(world, "c1"))
  end)

  it("is not taken from somebody who has made it since the check", function()
    local world = manifests.world({ v1 = many(40) })
    refuse_writes(world, function(new, dry_run)
      if new.metadata.name == "c1" and not dry_run then
        world.cluster:store({
          apiVersion = "v1",
          kind = "ConfigMap",
          metadata = { name = "c30", namespace = "default" },
        })
      end
    end)
    assert.matches("ConfigMap default/c30: it exists", manifests.deploy(world).status.message)
    assert.is_nil(find(world, "ConfigMap", "c30").metadata.annotations)
  end)

  it("is read all the same if the account may get only some names", function()
    local world = manifests.world({ v1 = many(40) })
    local get = world.cluster.get
    world.cluster.get = function(cluster, ref)
      local is_listed = ref.kind ~= "ConfigMap" or not ref.slot or (ref.name:find("^c%d+$") and ref.name ~= "c30")
      if not is_listed then
        return nil, { kind = "Forbidden", status = 403, message = 'User "pipeline" cannot get resource "configmaps"' }
      end
      return get(cluster, ref)
    end
    assert.matches("Nothing was changed: ConfigMap default/c30", manifests.deploy(world).status.message)
  end)
end)
