-- An Automatic Subscription that comes later into the namespace of a Deployment's Manual one.
local Bench = require("spec.support.olm.mock")

local db, expect = Bench.db, Bench.expect

local bench, world, olm
before_each(function()
  bench = Bench.new({ "v0" })
  world, olm = bench.world, bench.olm
  olm:offer({ name = "db" })
  olm:offer({ name = "late" })
end)

---Subscribes, and gives the CSVs of the namespace and the Deployment's warnings some minutes later.
local function join()
  olm:subscribe("late", "db", {})
  bench:pass(300)
  local messages = {}
  for index, warning in ipairs(bench:status("app").warnings or {}) do
    messages[index] = warning.reason .. ": " .. warning.message
  end
  return bench:names("ClusterServiceVersion", "db"), table.concat(messages, "\n")
end

describe("a later Subscription", function()
  for phase, spec in pairs({ Succeeded = {}, Running = { repoName = "app", release = "v1" } }) do
    it("gets its plan approved by a Deployment that is " .. phase .. ", over a restart too", function()
      expect(bench:install("app", db(), spec), phase)
      world:restart()
      assert.same({ "db.v2.0.0 late.v2.0.0", "" }, { join() })
    end)
  end

  it("is told of, once, if its plan would move the pinned operator", function()
    bench:install("app", db({ version = "1.0.0" }))
    local csvs, warnings = join()
    assert.equal("db.v1.0.0", csvs)
    assert.matches(
      "^SubscriptionHeld: Subscription db/by%-hand%-late waits for approval[^\n]*db.v1.1.0[^\n]*$",
      warnings
    )
    expect(bench:status("app"), "Succeeded")
  end)

  it("is left to an administrator who has a Manual Subscription there too", function()
    olm:offer({ name = "gate" })
    bench:by_hand("gate", "db", "2.0.0")
    bench:install("app", db())
    local csvs, warnings = join()
    assert.equal("db.v2.0.0 gate.v2.0.0", csvs)
    assert.matches("that no Deployment created is Manual too", warnings)
  end)

  it("is told of if the account may not approve", function()
    bench:install("app", db())
    local message = 'cannot patch resource "installplans" in API group "operators.coreos.com" in the namespace "db"'
    world:fail({ verb = "patch", kind = "InstallPlan", failure = { kind = "Forbidden", message = message } })
    assert.matches("may not patch installplans", (select(2, join())))
  end)

  it("waits while the Deployment is suspended", function()
    bench:install("app", db())
    world:patch(world:get("Deployment", "app"), { spec = { suspend = true } })
    assert.equal("db.v2.0.0", (join()))
  end)

  it("is not polled for by a Deployment that holds nothing", function()
    olm:subscribe("db", "db", {})
    bench:install("app", db())
    bench:pass(300)
    bench.lists = {}
    bench:pass(300)
    for _, query in ipairs(bench.lists) do
      assert.are_not.equal("Subscription", query.kind)
    end
  end)
end)
