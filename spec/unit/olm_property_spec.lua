-- Deployments that want one operator come in any order, among restarts and failed calls.
local Bench = require("spec.support.olm.mock")
local versions = require("spec.support.olm.versions")

local IMAGE = "registry.example.test/catalog:v1"
local RANGES = { "1.0.0", "1.1.0", "1.2.0", "1.x", ">=1.1.0", "<1.2.0", "2.x", "1.0.0 || 2.x", false }
local KIND_BY_OLM = { v0 = "Subscription", v1 = "ClusterExtension" }

local function any_of(list)
  return list[math.random(#list)] or nil
end

local function installed_version(world, olm)
  if olm == "v0" then
    return (world:list("ClusterServiceVersion")[1] or { spec = {} }).spec.version
  end
  local status = (world:list("ClusterExtension")[1] or {}).status
  return status and status.install and status.install.bundle.version
end

local function start(olm)
  local bench = Bench.new({ olm }, { settings = { banners = "off" } })
  bench.is_experimental = true
  bench.olm:offer({ name = "db" })
  if olm == "v1" then
    bench.olm.images[IMAGE] = true
    local source = { type = "Image", image = { ref = IMAGE } }
    bench.olm.store.create("ClusterCatalog", { metadata = { name = "community" }, spec = { source = source } })
  end
  return bench
end

for olm, kind in pairs(KIND_BY_OLM) do
  describe("Deployments that share an operator under OLM " .. olm, function()
    for seed = 1, 6 do
      it("all end, with one installation that suits each that succeeded: seed " .. seed, function()
        math.randomseed(seed)
        local bench, wanted, last = start(olm), {}, nil
        local world = bench.world
        for round = 1, 40 do
          if #wanted < 4 and math.random(3) == 1 then
            local config = math.random(4) == 1 and { nodeSelector = { pool = any_of({ "a", "b" }) } } or nil
            wanted[#wanted + 1] = {
              package = "db",
              namespace = any_of({ "one", "two" }),
              version = any_of(RANGES),
              config = config,
              timeout = "3m",
            }
            bench:deploy("app-" .. #wanted, { wanted[#wanted] })
          end
          if round < 20 and math.random(4) == 1 then
            world:fail({
              kind = kind,
              verb = any_of({ "create", "patch", "list" }),
              times = 1,
              lost = math.random(2) == 1,
            })
            world:restart()
          end
          if math.random(2) == 1 then
            bench.olm:step()
          end
          world:advance(round < 25 and 1 or 20)
          local now = installed_version(world, olm)
          assert.is_true(#world:list(kind) <= 1)
          assert.is_true(not last or versions.matches("^" .. last, now), ("%s became %s"):format(last, now))
          last = now
        end
        local successes = 0
        for index, operator in ipairs(wanted) do
          local status = bench:status("app-" .. index)
          local reason = status.diagnostics and status.diagnostics[1].reason
          local story = ("%s with %s: %s"):format(operator.version, last, status.message)
          if status.phase == "Succeeded" then
            successes = successes + 1
            assert.is_true(versions.matches(operator.version, last), story)
          else
            assert.is_true(reason == "Conflict" or reason == "UpgradeRefused", story)
          end
        end
        assert.is_true(successes > 0)
      end)
    end
  end)
end

describe("Deployments whose pinned operators share a namespace, and are edited at any time,", function()
  local STEPS = { "1.0.0", "1.1.0", "1.2.0" }
  for seed = 1, 3 do
    it("never get more than they ask for, and all reach the head in the end: seed " .. seed, function()
      math.randomseed(seed)
      local bench, asked, seen = start("v0"), {}, {}
      local world, packages = bench.world, { "db", "queue", "cache" }
      bench.olm.packages[1].channels.stable = STEPS
      bench.olm:offer({ name = "queue", channels = { stable = STEPS } })
      bench.olm:offer({ name = "cache", channels = { stable = STEPS } })
      local function ask(package, version)
        asked[package] = version
        bench:deploy(package, { { package = package, namespace = "ops", version = version } }, { rerunOnChange = true })
      end
      for _ = 1, 30 do
        bench.olm:step() -- what has been approved is installed before the next edit
        for _, csv in ipairs(world:list("ClusterServiceVersion")) do
          local name = csv.metadata.name
          assert.is_true(seen[name] or csv.spec.version <= asked[name:match("^%a+")], name)
          seen[name] = true
        end
        if math.random(2) == 1 then
          local package, version = any_of(packages), any_of(STEPS)
          ask(package, version)
        end
        world:advance(math.random(3))
      end
      for _, package in ipairs(packages) do
        ask(package, "1.2.0")
      end
      bench:pass(100)
      for _, package in ipairs(packages) do
        Bench.expect(bench:status(package), "Succeeded", package .. ".v1.2.0")
      end
    end)
  end
end)
