-- What a site may rely on changes only on purpose.
local files = require("spec.support.files")
local mock = require("deployer.mock")
local public = require("scripts.lib.public")
local shell = require("spec.support.shell")

local SNAPSHOT = "spec/unit/public_surface.txt"

local function lines_only_in(text, other)
  local lines = {}
  for line in text:gmatch("[^\n]+") do
    lines[#lines + 1] = not ("\n" .. other):find("\n" .. line .. "\n", 1, true) and line or nil
  end
  return lines
end

describe("the public surface", function()
  local surface = shell.run({ "lua5.4", "tools/reference.lua", "--surface" }) .. "\n"

  it("is as in the snapshot", function()
    local snapshot = files.read(SNAPSHOT)
    assert.same(
      { removed = {}, added = {} },
      { removed = lines_only_in(snapshot, surface), added = lines_only_in(surface, snapshot) },
      "A removal needs an upgrade step in CHANGELOG.md. Then run: tools/reference.lua --surface >" .. SNAPSHOT
    )
  end)

  it("has everything that the public modules export, and nothing that they lack", function()
    local world = mock.new()
    for _, module in ipairs(public.MODULES) do
      local owner, listed, exported = module:match("[^.]+$"), {}, {}
      for name in surface:gsub(", ", "\n"):gmatch("\n" .. owner .. "%.([%w_]+)") do
        listed[name] = true
      end
      for name in pairs(world.require(module)) do
        exported[name] = true
      end
      assert.same(exported, listed, module)
    end
  end)

  it("has the hooks of the type Site", function()
    local typed = {}
    for name in surface:gmatch("\nSite%.([%w_]+)") do
      typed[name] = public.SITE_TYPES[name] or "unknown"
    end
    assert.same(public.SITE_TYPES, typed)
  end)
end)
