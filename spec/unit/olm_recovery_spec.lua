-- OLM v0 gets stuck in many ways. Each must be named, and its hint must get the operator installed.
local Bench = require("spec.support.olm.mock")

local db, expect, expect_failure = Bench.db, Bench.expect, Bench.expect_failure
local FAILED = { phase = "Failed", reason = "InstallCheckFailed", message = "install timeout" }

local bench, world, olm, package
before_each(function()
  bench = Bench.new({ "v0" })
  world, olm = bench.world, bench.olm
  package = olm:offer({ name = "db" })
  olm:offer({ name = "queue" })
end)

---The status once OLM and the Deployment have had some minutes.
local function after(minutes)
  bench:pass(minutes * 60)
  return bench:status("app")
end

it("a Subscription is withdrawn if another to its package appears while it is created", function()
  local on_change, has_rival = world.cluster.on_change, false
  world.cluster.on_change = function(old, new)
    if not has_rival and new and new.kind == "Subscription" then
      has_rival = true
      bench:by_hand("db", "operators", "2.0.0")
    end
    on_change(old, new)
  end
  bench:install("app", db())
  expect(after(1), "Succeeded", "db.v2.0.0")
  local subscriptions = world:list("Subscription")
  assert.same({ 1, "operators" }, { #subscriptions, subscriptions[1].metadata.namespace })
end)

describe("a plan that fails", function()
  for name, prepare in pairs({
    ["at the first install"] = function() end,
    ["at an upgrade"] = function()
      bench:install("app", db({ version = "1.0.0" }))
    end,
    ["though its CSV starts"] = function()
      olm.stuck["db.v1.1.0"] = { phase = "Succeeded" }
    end,
  }) do
    it(("is told of %s, and the hint clears what it left"):format(name), function()
      prepare()
      olm.failing_plans["db.v1.1.0"] = "ServiceMonitor not found"
      local wanted = db({ version = "1.1.0" })
      local status = world:get("Deployment", "app") and bench:change("app", wanted) or bench:install("app", wanted)
      expect_failure(status, "InstallPlanFailed", "ServiceMonitor not found")
      olm.failing_plans = {}
      expect_failure(bench:change("app", wanted), "InstallPlanFailed")
      bench:follow_hint(status)
      expect(bench:change("app", wanted), "Succeeded", "db.v1.1.0")
    end)
  end

  it("in a dependency is made again after the hint", function()
    package.needs, olm.failing_plans["queue.v2.0.0"] = "queue", "the CRD is not valid"
    local status = expect_failure(bench:install("app", db()), "InstallPlanFailed", "the CRD is not valid")
    olm.failing_plans = {}
    bench:follow_hint(status)
    expect(bench:change("app", db()), "Succeeded")
  end)

  it("is seen by an account that may not list plans", function()
    world:fail({ verb = "list", kind = "InstallPlan", failure = { kind = "Forbidden", message = "no" } })
    olm.failing_plans["db.v2.0.0"] = "the CRD is not valid"
    expect_failure(bench:install("app", db()), "InstallPlanFailed", "the CRD is not valid")
  end)

  it("is only a warning about an administrator's operator that works", function()
    olm.failing_plans["db.v2.0.0"], olm.stuck["db.v2.0.0"] = "ServiceMonitor not found", { phase = "Succeeded" }
    bench:by_hand("db", "operators", "2.0.0")
    assert.matches("ServiceMonitor not found", expect(bench:install("app", db()), "Succeeded").operators[1].warnings[1])
  end)

  it("leaves a CSV that is named once the Subscription has gone", function()
    olm.failing_plans["db.v2.0.0"] = "ServiceMonitor not found"
    bench:install("app", db())
    olm.failing_plans = {}
    world:delete(world:get("Subscription", "db", "db"))
    bench:change("app", db())
    bench:follow_hint(expect_failure(after(2), "CSVAbandoned", "ServiceAccount db: Service account does not exist"))
    expect(bench:change("app", db()), "Succeeded")
  end)
end)

describe("an upgrade", function()
  it("from a CSV that has failed says that OLM does not replace it", function()
    olm.stuck["db.v1.0.0"] = FAILED
    expect_failure(bench:install("app", db({ version = "1.0.0", timeout = "20s" })), "CSVFailed")
    bench:change("app", db({ version = "1.2.0" }))
    bench:follow_hint(expect_failure(after(2), "UpgradeBlocked", "CSV db/db.v1.0.0 is Failed: InstallCheckFailed"))
    expect(bench:change("app", db({ version = "1.2.0" })), "Succeeded", "db.v1.2.0")
  end)

  it("names the step that has failed, and not the resolution that fails with it", function()
    bench:install("app", db({ version = "1.0.0" }))
    olm.stuck["db.v1.1.0"] = FAILED
    bench:change("app", db({ version = "1.2.0" }))
    bench:follow_hint(expect_failure(after(10), "UpgradeBlocked", "CSV db/db.v1.1.0 is Failed: InstallCheckFailed"))
    expect(bench:change("app", db({ version = "1.2.0" })), "Succeeded", "db.v1.2.0")
  end)

  it("says that the channel has no step from the installed version", function()
    package.channels.fast = { "1.5.0" }
    bench:install("app", db({ version = "1.0.0" }))
    bench:change("app", db({ version = "1.5.0", channel = "fast" }))
    expect_failure(after(2), "NoUpgradePath", "no step from db.v1.0.0 towards db.v1.5.0 in channel fast")
  end)

  it("of an administrator's Automatic Subscription does not wait for OLM's resync between steps", function()
    olm:subscribe("db", "operators", { startingCSV = "db.v1.0.0" })
    bench:pass(1)
    expect(bench:install("app", db({ version = "1.2.0" })), "Succeeded", "db.v1.2.0")
  end)

  it("of a neighbour holds an install up for as long as it takes", function()
    olm.stuck["queue.v1.1.0"] = { phase = "Installing" }
    olm:subscribe("queue", "db", { startingCSV = "queue.v1.0.0" })
    bench:pass(1)
    bench:deploy("app", db())
    expect(after(5), "Pending", "OLM plans nothing until queue.v1.1.0 has replaced queue.v1.0.0")
    olm.stuck = {}
    expect(bench:await("app"), "Succeeded")
  end)
end)

describe("an install", function()
  it("tells of a bundle that cannot be pulled", function()
    olm.unpullable["db.v2.0.0"] = true
    bench:deploy("app", db())
    expect_failure(after(11), "BundleNotPulled", "Bundle image pull failed")
    olm.unpullable = {}
    expect(bench:change("app", db()), "Succeeded")
  end)

  it("tells of a plan that retries", function()
    olm.forbidden_plans["db.v2.0.0"] = "clusterserviceversions is forbidden"
    bench:deploy("app", db())
    expect_failure(after(11), "InstallPlanRetrying", "clusterserviceversions is forbidden")
    olm.forbidden_plans = {}
    expect(bench:change("app", db()), "Succeeded")
  end)

  it("leaves the first plan of an administrator's Manual Subscription to them, unless forced", function()
    olm:subscribe("db", "operators", { installPlanApproval = "Manual" })
    expect(bench:install("app", db({ timeout = "30s" })), "Failed", "waits for its owner's approval")
    assert.same({}, bench:take_writes())
    expect(bench:change("app", db({ force = true })), "Succeeded")
  end)
end)

describe("a condition that OLM has left behind", function()
  it("does not stop an upgrade once the bad neighbour has gone", function()
    bench:install("app", db({ version = "1.0.0" }))
    local broken = olm:subscribe("missing", "db", {})
    olm:step()
    world:delete(broken)
    expect(bench:change("app", db({ version = "1.1.0" })), "Succeeded", "db.v1.1.0")
  end)

  it("does not fail an operator that restarts after its plan was collected", function()
    bench:install("app", db())
    world:delete(world:list("InstallPlan")[1])
    olm.stuck["db.v2.0.0"] = { phase = "Installing" }
    olm:step()
    bench:change("app", db())
    expect(after(5), "Pending", "CSV db/db.v2.0.0 is Installing")
    olm.stuck = {}
    expect(bench:await("app"), "Succeeded")
  end)
end)
