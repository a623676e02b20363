std = "lua54"
max_line_length = false -- stylua wraps what can be wrapped

-- What runtime/lua/sandbox.c gives to policy.
local lua54 = require("luacheck.builtin_standards").lua54.read_globals
local sandbox = { asset = {}, assets = {}, defined_at = {}, modules = {}, policy_files = {}, script = {} }
local kept = [[
  _VERSION assert error getmetatable ipairs load math next pairs pcall print rawequal rawget rawlen require select
  setmetatable string table tonumber tostring type utf8 xpcall
]]
for name in kept:gmatch("%S+") do
  sandbox[name] = lua54[name]
end
stds.sandbox = { read_globals = sandbox }

files["scripts"] = { std = "sandbox" }
files["examples/policies"] = { std = "sandbox" }
files["spec"] = { std = "lua54+busted" }
files["**/*_spec.lua"] = { std = "lua54+busted" }
files["examples/policies/**/*_spec.lua"] = { std = "lua54+busted" } -- the longer pattern wins

-- Definitions name arguments that they never use, and declare the sandbox's own globals.
files["scripts/types"] = { unused = false, globals = { "asset", "assets", "defined_at", "modules", "policy_files", "script" } }

files["deploy/components/argocd-health"] = { std = "lua51", read_globals = { "obj" } }
