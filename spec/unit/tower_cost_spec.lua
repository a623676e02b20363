local Tower = require("spec.support.tower_world")

describe("the cost of tower.ansible.com resources", function()
  lazy_teardown(Tower.stop)

  ---Adopts, resyncs and deletes `count` teams, each with a twin and a Role, and counts the resources that are listed.
  local function listed_for(count)
    local tower, world, awx, ops = Tower.with_ops()
    local list, listed = world.cluster.list, 0
    function world.cluster.list(cluster, query)
      local found, failure = list(cluster, query)
      listed = listed + (world.in_policy and query.apiVersion == Tower.API_VERSION and #(found or {}) or 0)
      return found, failure
    end
    for index = 1, count do
      local name = "t" .. index
      awx:create("teams", { name = name, organization = ops })
      for _, resource in ipairs({ name, "twin-" .. name }) do
        local annotations = { ["tower.ansible.com/delete-adopted"] = "true" }
        tower:ensure(
          "Team",
          resource,
          { name = name, organization = "Ops" },
          { metadata = { annotations = annotations } }
        )
      end
      tower:ensure("Role", name, { team = name, organization = "Ops", role = "read" })
    end
    assert.same({}, tower:writes())
    for index = 1, count do
      tower:delete("Role", "t" .. index)
      tower:delete("Team", "t" .. index)
      tower:delete("Team", "twin-t" .. index)
    end
    assert.is_nil(awx:find("teams", "t" .. count))
    return listed
  end

  it("grows no faster than their number", function()
    local few, many = listed_for(3), listed_for(12)
    assert.is_true(few > 0 and many <= 4 * few, ("%d, and then %d"):format(few, many))
  end)

  it("hides no twin that is applied as the other is deleted", function()
    local tower, world = Tower.with_ops()
    tower:ensure("Team", "old", "{name: t, organization: Ops}")
    local old = tower:get("Team", "old")
    tower:ensure("Team", "other", "{name: other, organization: Ops}")
    tower:delete("Team", "other") -- which lists them, while there is no twin yet
    local writes = tower:writes(function()
      world.cluster:delete(old)
      world:apply({ apiVersion = old.apiVersion, kind = "Team", metadata = { name = "new" }, spec = old.spec })
      world:advance(60)
    end)
    assert.same({}, writes)
    assert.is_nil(tower:get("Team", "old"))
  end)

  it("hides no twin that was stored before a restart", function()
    local tower, world = Tower.with_ops()
    tower:ensure("Team", "a", "{name: t, organization: Ops}")
    tower:ensure("Module", "b", "{name: t, organization: Ops}", { spec = { name = "tower_team" } })
    world.cluster:delete(tower:get("Team", "a"))
    assert.same(
      {},
      tower:writes(function()
        world:load({})
        world:restart()
        world:advance(60)
      end)
    )
    assert.is_nil(tower:get("Team", "a"))
  end)
end)
