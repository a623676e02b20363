-- itz-deployer new: starts a folder of policy.
local failures = require("lib.failures")
local step = require("lib.step")
local tables = require("lib.tables")
local verb = require("commands.verb")

local SITE = [[
---@type Site
return {
  -- Asked before every attempt. Return nothing to go on, or { warn = "why" }, { wait = "why" } or { deny = "why" }.
  admit = function(_, deployment)
    if deployment.spec.release == "main" then
      return { deny = "deploy a tag, not a branch" }
    end
  end,
}
]]

local SPEC = [[
local mock = require("deployer.mock")

it("denies the branch main", function()
  local world = mock.new({ policy_dir = mock.here() })
  assert.equal("PolicyDenied", world:deploy({ release = "main" }).status.failureCategory)
end)

it("runs a tag", function()
  local world = mock.new({ policy_dir = mock.here() })
  assert.equal("Succeeded", world:finish(world:deploy({ release = "v1" })).status.phase)
end)
]]

local EDITOR_SETTINGS = [=[
{
  "runtime.version": "Lua 5.4",
  "workspace.library": [%s, %s],
  "workspace.ignoreDir": ["*_spec.lua"],
  "runtime.builtin": { "coroutine": "disable", "debug": "disable", "io": "disable", "os": "disable" }
}
]=]

local NEXT_STEPS = [[
Created site.lua, its spec and the editor's settings in DIR. Next:
  itz-deployer-test DIR
  itz-deployer impact --policy-dir DIR
  itz-deployer pack DIR | kubectl replace --force -n itz-deployer -f -
]]

return verb(function(rt, console)
  local folder, kit = assert(console.argument), console.scripts_dir:gsub("scripts$", "lua")
  local files = {
    ["site.lua"] = SITE,
    ["site_spec.lua"] = SPEC,
    [".luarc.json"] = EDITOR_SETTINGS:format(rt.json.encode(console.scripts_dir), rt.json.encode(kit)),
  }
  local existing = console.list(folder) or {}
  for _, name in ipairs(tables.sorted_keys(files)) do
    if existing[name] then
      step.fail(failures.config(("%s has a %s already, so nothing is written"):format(folder, name)))
    end
  end
  for name, content in pairs(files) do
    step.need(console.write(folder .. "/" .. name, content))
  end
  console.print((NEXT_STEPS:gsub("DIR", { DIR = folder })))
  return true
end)
