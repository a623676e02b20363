local Http = require("spec.support.standins.http")
local cluster = require("spec.support.cluster")
local host = require("host")
local kubernetes = require("spec.runtime.kubernetes")
local needs = require("spec.support.needs")
local support = require("spec.runtime.support")

local rt, ok, await = support.rt, support.ok, support.await

needs.describe("cluster", "controllers that stay out of the way", function()
  local space

  before_each(function()
    space = kubernetes.space()
    ok(host.connect(cluster.admin_kubeconfig()))
  end)
  after_each(function()
    space:remove()
  end)

  describe("beside a namespace whose requests stall", function()
    local gate, neighbour, finished

    local function stall(count, patience)
      local function reconcile(_, object)
        if object.metadata.namespace == space.name then
          ok(rt.http.request({ url = gate.url, patience = patience, timeout = 600 }))
        end
        finished[object.metadata.name] = true
      end
      local watch = { apiVersion = "v1", kind = "ConfigMap", labelSelector = "role=" .. space.name }
      for index = 1, count do
        space:add("slow-" .. index, nil, space.name)
      end
      ok(host.control({ { name = space.name, watch = watch, reconcile = reconcile } }, 2))
    end
    local function serves_the_neighbour_beside(stalled)
      await("the stalls", function()
        return #gate:stalls() == stalled
      end)
      neighbour:add("quick", nil, space.name)
      await("the neighbour", function()
        return finished.quick
      end)
      assert.same({ quick = true }, finished)
    end

    before_each(function()
      gate, neighbour, finished = Http.start({ tls = false }), kubernetes.space(), {}
      gate:fault({ stall = "reply" })
    end)
    after_each(function()
      neighbour:remove()
      gate:stop()
    end)

    it("take one of its slots at once", function()
      stall(4, math.huge)
      serves_the_neighbour_beside(2)
    end)

    it("leave room for the next, however many it has", function()
      stall(110, 0)
      serves_the_neighbour_beside(102)
      assert.equal(102, #gate:stalls())
    end)
  end)

  it("gives away the slot of a reconcile that waits for long, and then lets it finish", function()
    local gate, finished, active, most_active = Http.start({ tls = false }), {}, 0, 0
    finally(function()
      gate:stop()
    end)
    local function reconcile(_, object)
      local name = object.metadata.name
      active = active + 1
      most_active = math.max(most_active, active)
      ok(name:find("^slow") and rt.http.request({ url = gate.url }) or rt.kube.get(object))
      finished[name], active = true, active - 1
    end
    gate:fault({ stall = "reply" })
    space:add("slow-1")
    space:add("slow-2")
    ok(host.control({ { name = space.name, watch = space:watch(), reconcile = reconcile } }, 1))
    space:add("quick")
    await("the reconcile behind the stalled ones", function()
      return finished.quick and #gate:stalls() == 2
    end)
    assert.same({ quick = true }, finished)
    gate:clear_faults()
    await("the stalled ones", function()
      return finished["slow-1"] and finished["slow-2"]
    end)

    finished, most_active = {}, 0
    for _, name in ipairs({ "a", "b", "c" }) do
      space:add(name)
    end
    await("the next ones", function()
      return finished.a and finished.b and finished.c
    end)
    assert.equal(1, most_active)
  end)

  it("starts no new work on top of reconciles that have come back from a long wait", function()
    local first, second, started = Http.start({ tls = false }), Http.start({ tls = false }), {}
    finally(function()
      first:stop()
      second:stop()
    end)
    local function reconcile(_, object)
      started[object.metadata.name] = true
      ok(rt.http.request({ url = first.url, patience = 0 }))
      ok(rt.http.request({ url = second.url, patience = math.huge }))
    end
    first:fault({ stall = "reply" })
    second:fault({ stall = "reply" })
    space:add("a")
    space:add("b")
    ok(host.control({ { name = space.name, watch = space:watch(), reconcile = reconcile } }, 1))
    await("both to stall", function()
      return #first:stalls() == 2
    end)
    first:clear_faults()
    await("both to go on", function()
      return #second:stalls() == 2
    end)
    space:add("c")
    await("the new one to be queued", function()
      return support.metric(('workqueue_depth{controller="%s",name="%s",priority=""}'):format(space.name, space.name))
        == 1
    end)
    host.turn(0)
    assert.is_nil(started.c)
    second:clear_faults()
    await("the new one", function()
      return started.c
    end)
  end)

  it("runs a group's members only while its watch finds something", function()
    local seen, by_member, calls = {}, {}, 0
    local function noting(name, names)
      local function reconcile(_, object)
        names[object.metadata.name] = true
      end
      return { name = space.name .. name, watch = space:watch(), reconcile = reconcile }
    end
    local group = { name = space.name .. "-group", watch = space:watch({ name = "switch" }) }

    function group.members()
      calls = calls + 1
      return { noting("-member", by_member) }
    end
    local function add(name)
      space:add(name)
      await(name, function()
        return seen[name]
      end)
    end
    ok(host.control({ noting("", seen), group }))
    add("before")
    assert.equal(0, calls)

    add("switch")
    await("the member", function()
      return by_member.before
    end)
    space:delete("switch")
    local count = 0
    await("the member to end", function()
      count = count + 1
      add("after-" .. count)
      return not by_member["after-" .. count]
    end)
    assert.equal(1, calls)
  end)
end)
