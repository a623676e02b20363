local files = require("spec.support.files")
local mock = require("deployer.mock")
local real = require("deployer.native").rt
local shell = require("spec.support.shell")

local function names_in(rt)
  local names = {}
  for primitive, members in pairs(rt) do
    for name in pairs(primitive ~= "policy" and type(members) == "table" and members or {}) do
      names[#names + 1] = primitive .. "." .. name
    end
  end
  table.sort(names)
  return names
end

describe("docs/reference.md", function()
  it("is what the definitions give", function()
    local result = shell.try({ "lua5.4", "tools/reference.lua", "--check" })
    assert.is_true(result.ok, result.stderr)
  end)

  it("has every function of the real primitives", function()
    local page = files.read("docs/reference.md")
    for _, name in ipairs(names_in(real)) do
      local primitive, member = name:match("(.*)%.(.*)")
      local class = page:match("\n### `" .. primitive:gsub("^.", string.upper) .. "s?`(.-)\n### ") or ""
      assert.is_truthy(page:find("`rt." .. name .. "(", 1, true) or class:find("| `" .. member .. "`", 1, true), name)
    end
  end)
end)

it("the mock rt has the functions of the real one, and no others", function()
  assert.same(names_in(real), names_in(mock.new().rt))
end)
