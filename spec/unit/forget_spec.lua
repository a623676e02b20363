local files = require("spec.support.files")
local shell = require("spec.support.shell")

local HOLDS = [[
local held = {}
debug.getregistry().watched = setmetatable({ held }, { __mode = "v" })
describe("a block", function()
  before_each(function() held.is_used = true end)
  it("uses it", function() assert.is_true(held.is_used) end)
end)
]]
local LOOKS = [[
it("is gone", function()
  collectgarbage()
  assert.same({}, debug.getregistry().watched)
end)
]]

it("what one spec file holds takes no memory from the next", function()
  local dir = files.temp_dir({ ["a_spec.lua"] = HOLDS, ["b_spec.lua"] = LOOKS })
  local result = shell.try({ "tools/test", "unit", dir .. "/a_spec.lua", dir .. "/b_spec.lua" })
  assert.matches("2 successes / 0 failures / 0 errors", result.stdout)
end)
