-- Sites written from the manual of the previous release. spec/released/policies has its examples, unchanged.
local files = require("spec.support.files")
local manifests = require("spec.support.manifests")
local mock = require("deployer.mock")
local shell = require("spec.support.shell")

local SITE = {
  ["site.lua"] = [[
    local rules = require("lib.rules")
    return { admit = function(_, deployment) return rules.verdict(deployment) end, controllers = { require("reconcile.audit") } }]],
  ["lib/rules.lua"] = [[
    local denied = require("yaml").decode(asset("lib/denied.yaml"))[1]
    return { verdict = function(deployment)
      return deployment.spec.release == denied.release and { deny = require("words") } or nil
    end }]],
  ["lib/denied.yaml"] = "release: main",
  ["words.lua"] = 'return "deploy a tag, not a branch"',
  ["reconcile.audit.lua"] = [[return {
    name = "audit",
    watch = { apiVersion = "v1", kind = "Namespace", name = "default" },
    reconcile = function(rt) rt.log.info("audited") end,
  }]],
  ["engines/hello.lua"] = [[
    return require("engines.common.job").engine({
      suffix = "-hello",
      component = "Hello",
      objects = function(rt, attempt)
        local container = { name = "hello", image = "busybox", command = { "echo", attempt.name, asset("engines/hello/run.sh") } }
        return { { spec = { template = { spec = { containers = { container } } } } } }
      end,
    })]],
  ["engines/hello/run.sh"] = "true",
  ["engines/tekton.lua"] = [[
    local original = require("bundled.engines.tekton")
    return require("lib.tables").merge(original, {
      advance = function(rt, attempt)
        rt.log.info("advancing", { attempt = attempt.number })
        return original.advance(rt, attempt)
      end,
    })]],
  ["health/example.test/Widget.lua"] = 'return { status = "Progressing", message = "not in stock yet" }',
  ["quota.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shipped, namespace: default}}",
  ["manifests.smoke-test.yaml"] = "",
}

describe("a site of the previous release", function()
  it("passes the specs of the eight examples", function()
    local result =
      shell.try({ "env", "-u", "LUA_PATH", "-u", "LUA_CPATH", "build/itz-deployer-test", "spec/released/policies" })
    assert.matches("21 successes / 0 failures / 0 errors", result.stdout, 1, true)
  end)

  it("keeps its helpers, assets, engine, wrapper, controller, health script and objects", function()
    local world = manifests.world({ widget = manifests.document("Widget", "w") }, { policy = SITE })
    assert.matches("deploy a tag", world:deploy({ release = "main" }, { name = "branch" }).status.message)
    assert.equal("Succeeded", world:finish(world:deploy({}, { name = "tekton" })).status.phase)
    local hello = world:deploy({ engine = "hello" }, { name = "hello" })
    assert.same({ "echo", "hello", "true" }, world:run_of(hello).spec.template.spec.containers[1].command)
    assert.equal("Succeeded", world:finish(hello).status.phase)
    assert.matches("not in stock yet", manifests.deploy(world, { release = "widget" }).status.message)
    assert.is_table(world:get("ConfigMap", "shipped"))
    for _, message in ipairs({ "advancing", "audited" }) do
      assert.is_table((require("scripts.lib.tables").find(world.logs, "message", message)), message)
    end
  end)

  it("finds each function and field that its reference had, and each method of an engine", function()
    local surface, world, missing = shell.run({ "lua5.4", "tools/reference.lua", "--surface" }), mock.new(), {}
    for name in files.read("spec/released/names.txt"):gmatch("[^\n]+") do
      local module, member = name:match("^(%S+) (%S+)$")
      local is_there = module and world.require(module)[member] ~= nil
        or surface:find("\n" .. name:gsub("%p", "%%%0") .. "[(?:]")
      missing[#missing + 1] = not is_there and name or nil
    end
    assert.same({}, missing)
  end)
end)
