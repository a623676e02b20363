-- How a site's files fit among the bundled ones. `check` and the mock load a policy as the operator does.
local files = require("spec.support.files")
local mock = require("deployer.mock")
local shell = require("spec.support.shell")

local BINARY = arg[-1]:gsub("spec%-host$", "itz-deployer")
local DENY = "return { admit = function() return { deny = 'no' } end }"
local ENGINE = "return { advance = function() end }"

local function check(policy)
  return shell.try(shell.words({ BINARY, "check", "--policy-dir", files.temp_dir(policy) }))
end

local function wrapper(module, fields)
  return ('return require("bundled.lib.tables").merge(require("bundled.%s"), { %s })'):format(module, fields or "")
end

describe("a site's file", function()
  for fault, policy in pairs({
    ["reconcile/deployment/old_gates.lua:1: it replaces no bundled file"] = {
      ["reconcile/deployment/old_gates.lua"] = "return { check = function() end }",
    },
    ["services.gone.lua:1: it replaces no bundled file"] = { ["services.gone.lua"] = wrapper("services.gone") },
    ["engines/ansible/files/gone.sh:1: it replaces no"] = { ["engines/ansible/files/gone.sh"] = "exit 1" },
    ["engines/tekton/gone.lua:1: it replaces no"] = {
      ["engines/tekton.lua"] = wrapper("engines.tekton"),
      ["engines/tekton/gone.lua"] = "return {}",
    },
    ["lib/gone.lua:1: it replaces no"] = {
      ["lib/gone.lua"] = "return {}",
      ["main.lua"] = "return require('bundled.main')",
    },
    ["to replace the bundled file, name it lib/text.lua"] = { ["scripts/lib/text.lua"] = wrapper("lib.text") },
    ["lib/text.lua:1: it replaces the bundled lib/text.lua, but lacks"] = {
      ["lib/text.lua"] = "return { shout = string.upper }",
    },
    ["lib/tables.lua:1: it replaces the bundled lib/tables.lua, but lacks concat, "] = {
      ["engines.lua"] = wrapper("engines"),
      ["lib/tables.lua"] = "return {}",
    },
    ["credentials.lua:1: it replaces the bundled credentials/init.lua, so it must return a table"] = {
      ["credentials.lua"] = "return 'mine'",
    },
    ["which has no old_name, so no bundled module would call that"] = {
      ["lib/text.lua"] = wrapper("lib.text", "old_name = print"),
    },
    ["engines/a/init.lua:1: engines/a.lua is the same module"] = {
      ["engines/a.lua"] = ENGINE,
      ["engines/a/init.lua"] = ENGINE,
    },
    ["site.hooks.lua:1: hooks are read only from site.lua"] = { ["site/hooks.lua"] = "return { admit = print }" },
  }) do
    it("is refused with " .. fault, function()
      local result = check(policy)
      assert.equal(1, result.status)
      assert.matches(fault, result.stderr, 1, true)
      assert.equal(result.stderr, select(2, pcall(mock.new, { policy = policy })) .. "\n")
    end)
  end

  for _, file in ipairs({
    "engine/tekton.lua",
    "Engines/tekton.lua",
    "engines_tekton.lua",
    "tekton.lua",
    "engines/tekton.LUA",
    "engines/tekton",
    "engines/Tekton.lua",
    "engines/mine/unused.lua",
    "reconciler/deployment/gates.lua",
    "credential/vault.lua",
    "healths/example.test/Widget.lua",
    "health/widget.lua",
    "site.lau",
    "site/hooks.lua",
    "hooks.lua",
    "hooks.txt",
  }) do
    it("is refused if it is Lua and nothing reads it, though comments and strings name it: " .. file, function()
      local module = file:gsub("%.lua$", ""):gsub("/", ".")
      local mentions = ([=[
        -- require("M") asset("F")
        --[==[ ]]
        require("M") ]==]
        local _ = "M", "F", 'require("M")', "\" require('M')", [[ asset("F") ]]
        return {}]=]):gsub("%u", { M = module, F = file })
      local policy = { ["site.lua"] = mentions, ["engines/mine.lua"] = ENGINE, [file] = "\u{FEFF}" .. DENY .. "\r\n" }
      local result = check(policy)
      assert.equal(1, result.status)
      assert.matches(file .. ":1: it ", result.stderr, 1, true)
    end)
  end

  it("is refused if only files that have no effect read it", function()
    local result = check({
      ["reconcile/launch.lua"] = "return function() return require('reconcile.track') end",
      ["reconcile/track.lua"] = "return require('reconcile.launch')",
    })
    assert.matches("reconcile/launch.lua:1: it replaces no bundled file", result.stderr, 1, true)
  end)

  it("loads if a module reads it, at once or later, or if it is no code", function()
    local result = check({
      ["site.lua"] = [[
        local _ = require("lib.mine"), asset("services/my-limits.yaml")
        for _, name in ipairs(modules("rules")) do require(("rules.%s"):format(name)) end
        local function _(team) return "--", '\'', require("site.teams." .. team), pcall(require, "site.text") end
        return { admit = function() return require 'reconcile.later' end }]],
      ["site.lua~"] = DENY,
      ["rules/freeze.lua"] = DENY,
      ["site/teams/blue.lua"] = "return function() return require('helpers') end",
      ["helpers.lua"] = "return {}",
      ["NOTES.txt"] = "We return to this.",
      ["lib/mine.lua"] = "return {}",
      ["lib/README.md"] = "Ours.",
      ["reconcile/later/init.lua"] = "return {}",
      ["services/my-limits.yaml"] = "most: 3",
      ["site/text.lua"] = "return { shout = string.upper }",
      ["engines/mine/init.lua"] = ENGINE,
      ["engines/mine/files/run.sh"] = "true",
      ["credentials.mine.lua"] = "return { fetch = require('credentials.mine.login') }",
      ["credentials.mine.login.lua"] = "return print",
      ["health/example.test/Widget.lua"] = "return obj.status",
      ["types/mine.lua"] = "---@meta",
    })
    assert.equal(0, result.status, result.stderr)
    assert.not_matches("replaces", result.stdout)
  end)

  it("is listed by `check` if it replaces one, as public or internal", function()
    local result = check({
      ["site.lua"] = "return {}",
      ["engines.tekton.lua"] = ENGINE,
      ["lib/tables.lua"] = wrapper("lib.tables", "mine = print"),
      ["lib/text.lua"] = 'return setmetatable({}, { __index = require("bundled.lib.text") })',
    })
    assert.equal(0, result.status, result.stderr)
    local listed = {}
    for file, kind in result.stdout:gmatch("replaces: +(%S+) %((%a+)") do
      table.insert(listed, file .. " " .. kind)
    end
    assert.same({ "engines.tekton.lua public", "lib/tables.lua public", "lib/text.lua internal" }, listed)
  end)

  it("is listed by `check` if the operator applies it, which it does not with a kustomization", function()
    local result = check({
      ["kustomization.yaml"] = "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}",
      ["try.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: stray, namespace: team}}",
    })
    assert.equal(0, result.status, result.stderr)
    assert.equal("ConfigMap team/stray\n", result.stdout:match("applies: +(.*)"))
  end)

  it("never has a bundled namesake in site/, or at the top besides site.lua and main.lua", function()
    local load_module =
      require("deployer.native").sandbox("scripts", nil, { ["all.lua"] = "return policy_files('bundled')" })
    for _, path in pairs(load_module("all")) do
      assert.is_true(path == "site.lua" or path == "main.lua" or (path:find("/") and not path:find("^site/")), path)
    end
  end)

  for fault, source in pairs({
    ["site.lua:1: a is none of"] = "return { d = 1, c = 1, b = 1, a = 1, e = 1, admit = 1, route = 1 }",
    ["a watch has no key a\n"] = [[return { controllers = { { name = "c", reconcile = print,
      watch = { apiVersion = "v1", kind = "Pod", d = 1, c = 1, b = 1, a = 1, e = 1, f = 1, g = 1 } } } }]],
  }) do
    it("with several faults gives the same one in every run: " .. fault, function()
      for _ = 1, 5 do
        assert.matches(fault, check({ ["site.lua"] = source }).stderr, 1, true)
      end
    end)
  end
end)
