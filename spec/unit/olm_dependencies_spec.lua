-- What OLM v0 installs along with an operator, and what that does to the rest of the cluster.
local Bench = require("spec.support.olm.mock")

local expect, expect_failure = Bench.expect, Bench.expect_failure
local APP = { { package = "app" } }
local STARTING = { phase = "Installing", reason = "InstallWaiting" }

local bench, world, olm, app, base
before_each(function()
  bench = Bench.new({ "v0" })
  world, olm = bench.world, bench.olm
  app, base = olm:offer({ name = "app", needs = "base" }), olm:offer({ name = "base", has_crd = true })
end)

local function csvs(namespace)
  return bench:names("ClusterServiceVersion", namespace)
end

describe("an operator's dependency", function()
  for _, kind in ipairs({ "olm.package.required", "olm.gvk.required", "olm.constraint" }) do
    it("is installed and waited for, when required by " .. kind, function()
      app.needs_as, olm.stuck["base.v2.0.0"] = kind, STARTING
      expect(bench:install("app", APP), "Pending", "app.v2.0.0 needs base.v2.0.0. CSV app/base.v2.0.0 is Installing")
      olm.stuck = {}
      assert.is_nil(expect(bench:await("app"), "Succeeded").operators[1].warnings)
    end)
  end

  it("is waited for with its own dependencies, even in a circle", function()
    base.needs, olm.stuck["core.v2.0.0"] = "core", { phase = "Failed", reason = "InstallCheckFailed" }
    olm:offer({ name = "core", needs = "app" })
    expect(bench:install("app", APP), "Pending", "base.v2.0.0 needs core.v2.0.0. CSV app/core.v2.0.0 is Failed")
    olm.stuck = {}
    expect(bench:await("app"), "Succeeded")
  end)

  it("is missed at a rerun once it has been deleted, and comes back by the hint", function()
    bench:install("app", APP)
    world:delete(world:get("ClusterServiceVersion", "base.v2.0.0", "app"))
    expect(bench:change("app", APP), "Pending", "app.v2.0.0 needs the package base, of which namespace app has no CSV")
    world:delete(world:get("Subscription", "base-stable-community-olm", "app"))
    expect(bench:change("app", { APP[1], { package = "base", namespace = "app" } }), "Succeeded")
  end)

  it("stays at its version afterwards, as the operator does", function()
    bench:install("app", APP)
    table.insert(base.channels.stable, "3.0.0")
    bench:pass(300)
    assert.same({ "app.v2.0.0 base.v2.0.0" }, { csvs(), bench:status("app").warnings })
  end)

  it("does not make a neighbour's health the operator's", function()
    olm:offer({ name = "other" })
    olm.stuck["other.v2.0.0"] = STARTING
    olm:subscribe("other", "app", {})
    expect(bench:install("app", APP), "Succeeded")
  end)
end)

describe("a dependency that another namespace has", function()
  for name, case in pairs({
    ["for all namespaces"] = {},
    ["though the entry has force"] = { force = true },
    ["though the plan names no bundle images"] = { is_inline = true },
    ["though the account sees only its copy"] = { is_confined = true },
  }) do
    it("is not replaced, " .. name, function()
      olm.copy_to, olm.has_inline_bundles = { "app" }, case.is_inline
      bench:by_hand("base", "base", "1.0.0")
      bench.is_confined = case.is_confined
      local status = bench:install("app", { { package = "app", force = case.force } })
      expect_failure(status, "DependencyConflict", "base.v2.0.0 a second time: namespace base has base.v1.0.0")
      bench:pass(10)
      assert.same({ "1.0.0", "base.v1.0.0" }, { olm.crds.base, csvs("app") })
    end)
  end

  it("serves once the operator goes into that namespace, as the hint says", function()
    base.channels.stable = { "1.0.0", "1.1.0" }
    bench:install("base", { { package = "base", version = "1.0.0" } })
    local hint = expect_failure(bench:install("app", APP), "DependencyConflict").diagnostics[1].remediationHint
    assert.matches("Set namespace to base, .* OLM plans base.v1.1.0 along with it", hint)
    bench:change("app", { { package = "app", namespace = "base" } })
    expect(bench:change("base", { { package = "base", version = "1.1.0" } }), "Succeeded")
    expect(bench:await("app"), "Succeeded")
    assert.same({ "", "app.v2.0.0 base.v1.1.0" }, { bench:names("Subscription", "app"), csvs("base") })
  end)

  it("is not installed either if the Deployment lists it too, so that the hint keeps its pin", function()
    local pinned = { package = "base", version = "1.0.0" }
    local status = expect_failure(bench:install("app", { pinned, { package = "app" } }), "DependencyConflict")
    assert.same({ "", "Set namespace to base" }, { csvs(), status.diagnostics[1].remediationHint:match("^[^,]*") })
    expect(bench:change("app", { pinned, { package = "app", namespace = "base" } }), "Succeeded")
    assert.same({ "1.0.0", "app.v2.0.0 base.v1.0.0" }, { olm.crds.base, csvs() })
  end)

  it("stands in by its copy if it is the very CSV that OLM plans", function()
    olm.copy_to = { "app" }
    expect(bench:install("app", { { package = "app" }, { package = "base" } }), "Succeeded")
    assert.equal("Copied", world:get("ClusterServiceVersion", "base.v2.0.0", "app").status.reason)
    local status = bench:install("other", { { package = "base", namespace = "app" } })
    assert.equal("base", expect(status, "Succeeded").operators[1].namespace)
  end)

  it("is not installed twice where OLM makes no copies", function()
    bench:by_hand("base", "base", "2.0.0")
    bench:deploy("app", APP)
    bench:pass(160)
    expect_failure(bench:status("app"), "DependencyConflict", "OLM has not copied that here")
    assert.equal("", csvs("app"))
  end)

  it("is installed once for two operators of a Deployment", function()
    olm:offer({ name = "web", needs = "base" })
    olm.copy_to = { "web" }
    expect(bench:install("app", { { package = "app" }, { package = "web" } }), "Succeeded")
    assert.equal("Copied", world:get("ClusterServiceVersion", "base.v2.0.0", "web").status.reason)
  end)
end)

describe("the CRDs of an operator that watches another namespace", function()
  before_each(function()
    bench:by_hand("base", "team", "1.1.0", { "team" })
  end)

  for _, package in ipairs({ "app", "base" }) do
    it(("are replaced by an install of %s only with force"):format(package), function()
      local status = bench:install("app", { { package = package, mode = "self" } })
      expect_failure(status, "SharedCRDs", "replace the CRDs of base.v1.1.0 in namespace team")
      assert.equal("1.1.0", olm.crds.base)
      expect(bench:change("app", { { package = package, mode = "self", force = true } }), "Succeeded")
    end)
  end

  it("are no obstacle to the same version", function()
    expect(bench:install("app", { { package = "base", mode = "self", version = "1.1.0" } }), "Succeeded")
  end)

  it("are upgraded by a Deployment that has both installations", function()
    world:delete(world:get("Namespace", "team"))
    local function both(version)
      return {
        { package = "base", mode = "self", namespace = "a", version = version },
        { package = "base", mode = "self", namespace = "b", version = version },
      }
    end
    bench:install("app", both("1.0.0"))
    expect(bench:change("app", both("1.1.0")), "Succeeded", "base.v1.1.0, base.v1.1.0")
  end)
end)
