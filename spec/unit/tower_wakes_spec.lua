local Tower = require("spec.support.tower_world")

-- The clock stands still after the change, so no retry timer can stand in for the watch.
describe("a tower.ansible.com resource is woken", function()
  local tower

  lazy_teardown(Tower.stop)
  before_each(function()
    tower = Tower.with_ops()
  end)

  it("by the resource that provides what it names", function()
    tower:apply("Host", "h", "{name: h, inventory: i}")
    assert.matches("^WaitingForReference", tower:state("Host", "h"))
    tower:apply("Inventory", "i", "{name: i, organization: Ops}")
    assert.matches("^InSync", tower:state("Host", "h"))
  end)

  it("by a resource that changes while AWX is asked for its object", function()
    tower:ensure("Inventory", "i", "{name: i, organization: Ops}")
    local world, inventory = tower.world, tower:get("Inventory", "i")
    local arrives = false
    world:route(Tower.HOST .. "/api/v2/inventories/", function()
      if arrives then
        table.remove(world.routes, 1)
        inventory.metadata.labels = { arrived = "now" }
        world:apply(inventory)
      end
      return { status = 200, body = '{"count": 0, "results": []}' }
    end)
    tower:apply("Host", "h", "{name: h, inventory: i}")
    arrives = true
    world:advance(2) -- to its first retry
    assert.equal("now", tower:get("Inventory", "i").metadata.labels.arrived)
    assert.matches("^InSync", tower:state("Host", "h"))
  end)

  it("by the older resource that it disagrees with", function()
    tower:ensure("Team", "a", "{name: t, organization: Ops, description: one}")
    tower:apply("Team", "b", "{name: t, organization: Ops, description: two}")
    assert.matches("^Conflict", tower:state("Team", "b"))
    tower:apply("Team", "a", "{name: t, organization: Ops, description: two}")
    assert.matches("^InSync", tower:state("Team", "b"))
  end)

  it("by the resource whose object holds up its deletion", function()
    tower:ensure("Inventory", "i", "{name: i, organization: Ops}")
    tower:ensure("Host", "h", "{name: h, inventory: i}")
    tower:delete("Inventory", "i")
    assert.matches("^Held", tower:state("Inventory", "i"))
    tower:delete("Host", "h")
    assert.is_nil(tower.awx:find("inventories", "i"))
  end)
end)
