-- What a real OLM wrote, from recordings/olm of DEPLOYER_SHARED. Each recording is put into a mock cluster in which
-- OLM stands still, and a Deployment must make the right thing of it. Where a case has a `story`, the stand-in plays
-- that, and must end as the real OLM did.
local Bench = require("spec.support.olm.mock")
local files = require("spec.support.files")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

local STEPS = { "1.0.0", "1.1.0", "1.2.0" }
local FAILED = { phase = "Failed", reason = "InstallCheckFailed" }
local WAKES, APPROVES = { "patch Subscription" }, { "patch InstallPlan" }

local bench, world, olm

local function folder()
  return os.getenv("DEPLOYER_SHARED") .. "/recordings/olm/"
end

local function recorded(name)
  local whole = world.rt.json.decode(files.read(folder() .. name .. ".json"))
  return whole.items or (whole.kind and { whole }) or whole
end

local function offer(name, fields)
  return olm:offer(tables.merge({ name = name, channels = { stable = STEPS } }, fields))
end

local function one(package, fields)
  return { tables.merge({ package = package }, fields) }
end

local function first_of_two_steps(package)
  return function()
    offer(package)
    bench:by_hand(package, package, "1.0.0")
    bench:approve(package)
  end
end

---@class spec.OlmCase
---@field deployment? string its name in the recording; default: that of its first package
---@field operators table[]
---@field ends string the reason of the failure, or Succeeded, after the time-out
---@field words string in the message
---@field hint? string
---@field writes? string[] the kinds of write to OLM's objects; default: none
---@field prepare? fun(objects: table[])
---@field check? function
---@field story? function

---@type table<string, spec.OlmCase>
local CASES = {
  fresh = { operators = one("fresh"), ends = "Succeeded", words = "fresh.v1.2.0" },
  needy = { operators = one("needy"), ends = "Succeeded", words = "needy.v1.2.0" },
  ["bad-config"] = {
    operators = one("tuned", { config = { env = { { name = "MODE", value = "broken" } } } }),
    ends = "CSVFailed",
    words = "exceeded its progress deadline",
  },
  ["bad-neighbour-has-gone"] = {
    operators = one("mended", { version = "1.1.0" }),
    ends = "Timeout",
    words = "InstallPlan install-dwrvk installs mended.v1.1.0",
    writes = APPROVES,
    story = function()
      offer("mended")
      bench:by_hand("mended", "mended", "1.0.0")
      local broken = olm:subscribe("absent", "mended", {})
      olm:step()
      world:delete(broken)
    end,
  },
  ["bundle-cannot-be-pulled"] = {
    operators = one("unmirrored"),
    ends = "BundleNotPulled",
    words = "Bundle image pull failed",
    writes = WAKES,
    story = function()
      offer("unmirrored")
      olm.unpullable["unmirrored.v1.2.0"] = true
      olm:subscribe("unmirrored", "unmirrored", {})
    end,
  },
  ["copied-csv"] = {
    operators = one("base2", { mode = "self", namespace = "app2" }),
    prepare = function()
      bench.is_confined = true
    end,
    ends = "Succeeded",
    words = "base2.v1.2.0",
  },
  ["dependency-listed-too"] = {
    operators = { { package = "app2" }, { package = "base2" } },
    prepare = function(objects)
      table.insert(objects, recorded("copied-csv")[1])
    end,
    ends = "Succeeded",
    words = "app2.v1.2.0, base2.v1.2.0",
  },
  ["dependency-pinned-elsewhere"] = {
    operators = one("app"),
    ends = "InterOperatorGroupOwnerConflict",
    words = "app.v1.2.0 needs base.v1.2.0. CSV app/base.v1.2.0 is Failed",
    story = function()
      offer("base", { has_crd = true })
      offer("app", { needs = "base" })
      bench:by_hand("base", "base", "1.0.0")
      bench:by_hand("app", "app", "1.2.0")
    end,
  },
  ["dependency-unhealthy"] = {
    operators = one("app3"),
    ends = "Timeout",
    words = "app3.v1.2.0 needs base3.v1.2.0. CSV app3/base3.v1.2.0 is Installing",
    hint = "kubectl describe csv base3.v1.2.0 -n app3",
  },
  ["failed-plan"] = {
    operators = one("monitored"),
    ends = "InstallPlanFailed",
    words = "Kind=ServiceMonitor not found",
    hint = "subscriptions.operators.coreos.com/monitored csv/monitored.v1.2.0 installplan/install-ngd28",
    story = function()
      offer("monitored")
      olm.failing_plans["monitored.v1.2.0"] = "not found"
      bench:by_hand("monitored", "monitored", "1.2.0")
    end,
  },
  ["failed-plan-after-hint"] = {
    operators = one("monitored"),
    ends = "CSVAbandoned",
    words = "Service account does not exist",
    hint = "kubectl delete csv monitored.v1.2.0 -n monitored",
  },
  ["later-subscription"] = {
    operators = one("early", { mode = "self", namespace = "suite" }),
    ends = "Succeeded",
    words = "early.v1.2.0",
    writes = APPROVES,
    story = function()
      offer("early")
      offer("late")
      bench:by_hand("early", "suite", "1.2.0", { "suite" })
      olm:subscribe("late", "suite", {})
    end,
  },
  ["no-edge"] = {
    operators = one("island", { version = "1.2.0", channel = "new" }),
    prepare = function()
      offer("island", { catalog = "faults", channels = { stable = { "1.0.0" }, new = { "1.2.0" } } })
    end,
    ends = "NoUpgradePath",
    words = "no step from island.v1.0.0 towards island.v1.2.0 in channel new",
  },
  ["old-plan-was-collected"] = {
    operators = one("slow", { config = { env = { { name = "MODE", value = "broken for a while" } } } }),
    ends = "Timeout",
    words = "CSV slow/slow.v1.2.0 is Installing",
    story = function()
      offer("slow")
      bench:by_hand("slow", "slow", "1.2.0")
      world:delete(world:list("InstallPlan")[1])
      olm.stuck["slow.v1.2.0"] = { phase = "Installing", reason = "InstallWaiting" }
    end,
  },
  ["one-of-two-upgrades"] = {
    deployment = "duo",
    operators = {
      { package = "steady", namespace = "duo" },
      { package = "mover", namespace = "duo", version = "1.2.0" },
    },
    ends = "Succeeded",
    words = "steady.v1.2.0, mover.v1.2.0",
  },
  ["packagemanifests-two-catalogs"] = {
    operators = one("twice"),
    prepare = function(objects)
      local statuses = { table.remove(objects, 1).status, table.remove(objects, 1).status }
      olm.manifests = function()
        return statuses
      end
    end,
    ends = "AmbiguousCatalog",
    words = "basics (in olm), second (in olm)",
    check = function()
      bench:change("twice", one("twice", { catalog = "second" }))
      assert.equal("twice.v3.0.0", world:get("Subscription", "twice", "twice").spec.startingCSV)
    end,
  },
  ["pinned-dependency-listed-too"] = {
    operators = { { package = "app4" }, { package = "lib4", version = "1.0.0" } },
    ends = "InterOperatorGroupOwnerConflict",
    words = "CSV app4/lib4.v1.2.0 is Failed",
  },
  ["scoped-group"] = {
    operators = one("scoped", { mode = "self", namespace = "scoped" }),
    ends = "InstallPlanRetrying",
    words = 'User "system:serviceaccount:scoped:pipeline" cannot create resource "clusterserviceversions"',
    hint = "serviceAccountName",
    story = function()
      offer("scoped")
      olm.forbidden_plans["scoped.v1.2.0"] = "forbidden"
      bench:by_hand("scoped", "scoped", "1.2.0")
    end,
  },
  ["two-upgrade-together"] = {
    deployment = "pair",
    operators = {
      { package = "left", namespace = "pair", version = "1.2.0" },
      { package = "right", namespace = "pair", version = "1.2.0" },
    },
    ends = "Succeeded",
    words = "left.v1.2.0, right.v1.2.0",
  },
  ["upgrade-as-cure"] = {
    operators = one("sick", { version = "1.1.0" }),
    ends = "UpgradeBlocked",
    words = "CSV sick/sick.v1.0.0 is Failed",
    hint = "kubectl delete csv sick.v1.0.0 -n sick",
    story = function()
      olm.stuck["sick.v1.0.0"] = FAILED
      first_of_two_steps("sick")()
    end,
  },
  ["upgrade-past-a-bad-step"] = {
    operators = one("stumble", { version = "1.2.0" }),
    ends = "UpgradeBlocked",
    words = "CSV stumble/stumble.v1.1.0 is Failed",
    hint = "kubectl patch operatorgroup stumble -n stumble",
    story = function()
      olm.stuck["stumble.v1.1.0"] = FAILED
      first_of_two_steps("stumble")()
    end,
  },
}

for _, package in ipairs({ "plain", "walker" }) do
  CASES["two-steps-" .. package] = {
    operators = one(package, { version = "1.2.0" }),
    ends = "Timeout",
    words = ("Having OLM resolve again, to plan %s.v1.2.0"):format(package),
    writes = WAKES,
    story = first_of_two_steps(package),
  }
end

for package, case in pairs({
  ["v1-hops"] = { { version = "1.2.0" }, ">=1.0.0 <=1.2.0" },
  ["v1-range"] = { { version = "^1.2" }, ">=1.0.0 <2.0.0" },
  ["v1-respun"] = { { desiredCSV = "v1-respun.v3.14.0-0.1712345678.p" }, "3.14.0" },
}) do
  CASES[package] = {
    operators = one(package, tables.merge(case[1], { olm = "v1" })),
    ends = "Timeout",
    words = "Waiting for OLM to take up ClusterExtension",
    writes = { "patch ClusterExtension" },
    check = function()
      assert.equal(case[2], world:get("ClusterExtension", package).spec.source.catalog.version)
    end,
  }
end

---Puts the objects into the cluster, and their packages into the catalogs that their Subscriptions name.
local function restore(objects)
  for _, object in ipairs(objects) do
    local spec = object.spec
    if object.kind == "Subscription" and not tables.find(olm.packages, "name", spec.name) then
      offer(spec.name, { catalog = spec.source })
    end
    object.metadata.resourceVersion, object.metadata.ownerReferences = nil, nil
    for _, condition in ipairs(object.kind == "ClusterExtension" and object.status.conditions or {}) do
      condition.observedGeneration = 1 -- the mock counts from there
    end
    world:apply(object)
  end
end

---What our code decides by: the CSVs' phases, the plans that are not done, and the Subscriptions' states and faults.
local function outline(objects)
  local lines = {}
  for _, object in ipairs(objects) do
    local status, words = object.status or {}, nil
    if object.kind == "ClusterServiceVersion" then
      words = { object.metadata.name, status.phase, status.reason }
    elseif object.kind == "InstallPlan" and status.phase ~= "Complete" then
      words = { table.concat(object.spec.clusterServiceVersionNames, ","), status.phase, status.message and "in words" }
    elseif object.kind == "Subscription" then
      words = { object.spec.name, status.state or "-", status.installedCSV or "-", status.currentCSV or "-" }
      for _, name in ipairs({ "ResolutionFailed", "InstallPlanFailed", "InstallPlanMissing", "BundleUnpacking" }) do
        local condition = tables.find(status.conditions, "type", name)
        words[#words + 1] = condition and (name ~= "BundleUnpacking" or condition.message) and name or nil
      end
    end
    lines[#lines + 1] = words
      and ("%s in %s: %s"):format(object.kind, object.metadata.namespace, table.concat(words, " "))
  end
  table.sort(lines)
  return lines
end

local function kinds_of_write()
  local seen = {}
  for _, write in ipairs(bench:take_writes()) do
    seen[write] = true
  end
  return tables.sorted_keys(seen)
end

needs.describe("shared", "the recordings of a real OLM", function()
  before_each(function()
    bench = Bench.new({ "v0", "v1" })
    world, olm = bench.world, bench.olm
  end)

  it("each have a case", function()
    local names = {}
    for file in shell.run({ "ls", folder() }):gmatch("[^\n]+") do
      names[file:gsub("%.json$", "")] = true
    end
    assert.same(tables.sorted_keys(names), tables.sorted_keys(CASES))
  end)

  for _, name in ipairs(tables.sorted_keys(CASES)) do
    local case = CASES[name]
    it(("%s ends in %s"):format(name, case.ends), function()
      local objects, deployment = recorded(name), case.deployment or case.operators[1].package
      local _ = case.prepare and case.prepare(objects)
      restore(objects)
      bench:deploy(deployment, case.operators, { timeout = "3m" })
      world:advance(200)
      local status = bench:status(deployment)
      if case.ends == "Succeeded" then
        Bench.expect(status, "Succeeded", case.words)
      else
        local hint = Bench.expect_failure(status, case.ends, case.words).diagnostics[1].remediationHint
        assert.matches(case.hint or "", hint, 1, true)
      end
      assert.same(case.writes or {}, kinds_of_write())
      local _ = case.check and case.check()
    end)

    if case.story then
      it(name .. " is where the stand-in ends too", function()
        case.story()
        bench:pass(1)
        local played =
          tables.concat(world:list("Subscription"), world:list("InstallPlan"), world:list("ClusterServiceVersion"))
        assert.same(outline(recorded(name)), outline(played))
      end)
    end
  end

  for name, package in pairs({ ["dependency-pinned-elsewhere"] = "app", ["pinned-dependency-listed-too"] = "app4" }) do
    it(name .. " does not come about, as its plan is not approved", function()
      local before = {}
      for _, object in ipairs(recorded(name)) do
        local is_ours, status = object.metadata.namespace == package, object.status
        if is_ours and object.kind == "InstallPlan" then
          object.spec.approved, status.phase = false, "RequiresApproval"
        elseif is_ours and object.kind == "Subscription" then
          status.installedCSV, status.state = nil, "UpgradePending"
        end
        local is_made_by_plan = object.kind == "ClusterServiceVersion"
          or tables.dig(object, "metadata", "annotations", "olm.generated-by")
        before[#before + 1] = not (is_ours and is_made_by_plan) and object or nil
      end
      restore(before)
      Bench.expect_failure(bench:deploy(package, one(package)), "DependencyConflict", "That would replace its CRDs")
      assert.same({}, bench:take_writes())
    end)
  end
end)
