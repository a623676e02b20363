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

  it("by a resource that brings its object while AWX is asked for that", function()
    tower:ensure("Inventory", "i", "{name: i, organization: Ops}")
    local world, is_last_miss = tower.world, false
    world:route(Tower.HOST .. "/api/v2/inventories/", function()
      if is_last_miss then
        table.remove(world.routes, 1)
      end
      return { status = 200, body = '{"count": 0, "results": []}' }
    end)
    tower:apply("Host", "h", "{name: h, inventory: i}")
    assert.matches("^WaitingForReference", tower:state("Host", "h"))
    is_last_miss = true
    world:advance(2) -- to its first retry, and no further
    assert.matches("^InSync", tower:state("Host", "h"))
  end)

  it("by nothing that it names, once it is in sync", function()
    tower:ensure("Inventory", "i", "{name: i, organization: Ops}")
    tower:ensure("Host", "h", "{name: h, inventory: i}")
    tower.world.requests = {}
    tower:apply("Inventory", "i", "{name: i, organization: Ops, description: edited}")
    for _, request in ipairs(tower.world.requests) do
      assert.not_matches("/hosts/", request.url)
    end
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
