-- What a module keeps between reconciles is lost at a reload, and unseen by a spec. It belongs in rt.memo.
local mock = require("deployer.mock")
local module_state = require("spec.support.module_state")
local scenarios = require("spec.support.scenarios")
local sorted_keys = require("scripts.lib.tables").sorted_keys

local function changes_in(scenario)
  local found = {}
  scenario(function(world)
    local changes, run_until = module_state.watch(world), world.runner.run_until
    function world.runner.run_until(...)
      run_until(...)
      for _, place in ipairs(changes()) do
        found[place] = true
      end
    end
  end)
  return sorted_keys(found)
end

describe("a bundled module", function()
  for _, name in ipairs(sorted_keys(scenarios)) do
    it("keeps no state in the scenario " .. name, function()
      assert.same({}, changes_in(scenarios[name]))
    end)
  end

  it("would be found out if it counted in an upvalue, or cached in a table", function()
    local site = "local count, seen = 0, {}\nreturn { admit = function() count = count + 1 seen.app = true end }"
    local found = changes_in(function(observe)
      local world = mock.new({ policy = { ["site.lua"] = site } })
      observe(world)
      world:deploy()
    end)
    assert.same({ "site.lua:2 count", "site.lua:2 seen app" }, found)
  end)
end)
