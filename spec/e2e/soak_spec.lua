local faults = require("spec.soak.faults")
local needs = require("spec.support.needs")
local soak = require("spec.soak.soak")

needs.describe("cluster", "the soak #slow", function()
  it("loses nothing and does nothing twice, with each fault once", function()
    local report = soak.run({ seconds = 0, seed = 1 })
    assert(#report.violations == 0, report:text())
    for _, fault in ipairs(faults) do
      assert.equal(not fault.obstacle and fault.half ~= 2 and 1 or nil, report.faults[fault.name], fault.name)
    end
    for _, engine in ipairs({ "tekton", "ansible", "manifests", "awx" }) do
      assert.matches(engine .. ": Succeeded", report:text(), 1, true)
    end
    for _, step in ipairs({ "rollback on failure", "rollback by request", "drift corrected", "restore" }) do
      assert.equal(1, report.steps["manifests: " .. step], step)
    end
  end)
end)
