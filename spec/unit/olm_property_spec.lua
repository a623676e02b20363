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
