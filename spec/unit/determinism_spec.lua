-- The policy is a function of what it reads: neither Lua's order of keys, nor chance, nor its own memory has a say.
local scenarios = require("spec.support.scenarios")
local shell = require("spec.support.shell")
local sorted_keys = require("scripts.lib.tables").sorted_keys

local function transcript(name, manner)
  local call = ("require('spec.support.transcript').print(%q, %q)"):format(name, manner)
  local lines = {}
  for line in shell.run({ "lua5.4", "-e", call }):gmatch("[^\n]+") do
    lines[#lines + 1] = line:gsub("[%d-]+T[%d:]+%.%d+Z", "TIME") -- the AWX stand-in stamps by the real clock
  end
  return lines
end

---A memo may pace the work, or keep a line from being logged twice, so the steps on the way may differ.
local function outcome(lines)
  local kept = {}
  for _, line in ipairs(lines) do
    kept[#kept + 1] = line:find("^outcome") and line or nil
  end
  assert.is_true(#kept > 0)
  return kept
end

local function assert_same_lines(expected, found)
  for number = 1, math.max(#expected, #found) do
    assert.equal(expected[number], found[number], "line " .. number)
  end
end

for _, name in ipairs(sorted_keys(scenarios)) do
  describe("the scenario " .. name, function()
    local usual

    lazy_setup(function()
      usual = transcript(name, "rising")
    end)

    it("writes and says the same in another Lua state, where `pairs` goes the other way", function()
      assert_same_lines(usual, transcript(name, "falling"))
    end)

    it("has the same outcome with no memo and no module's state left from one reconcile to the next", function()
      assert_same_lines(outcome(usual), outcome(transcript(name, "forgetful")))
    end)
  end)
end

it("no bundled module calls math.random", function()
  assert.equal("", shell.try({ "grep", "-rn", "math[.]random", "scripts" }).stdout)
end)
