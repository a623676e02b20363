-- The examples of docs/guides/policy.md, as they are printed.
local files = require("spec.support.files")
local mock = require("deployer.mock")
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

local EXAMPLES = {}
for name, source in files.read("docs/guides/policy.md"):gmatch("```lua\n%-%- policy/(%S+)\n(.-)```") do
  table.insert(EXAMPLES, { [name] = source })
end
local HOOK, ENGINE, CONTROLLER, WRAPPER, SPEC = table.unpack(EXAMPLES)

describe("the policy guide's", function()
  it("spec passes on its hook and its wrapper", function()
    local result = shell.try({ "build/itz-deployer-test", files.temp_dir(tables.merge(HOOK, WRAPPER, SPEC)) })
    assert.matches("1 success / 0 failures / 0 errors", result.stdout, 1, true)
  end)

  it("engine runs a Job with a checkout", function()
    local world = mock.new({ policy = ENGINE })
    local deployment = world:deploy({ engine = "hello" })
    assert.equal("git-cloner", world:run_of(deployment).spec.template.spec.initContainers[1].name)
    assert.equal("Succeeded", world:finish(deployment).status.phase)
  end)

  it("controller logs a repository's tags", function()
    local world = mock.new({ policy = CONTROLLER })
    local metadata = { namespace = world.namespace, name = "app", labels = { ["example.com/repo"] = "" } }
    world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = metadata, data = { repoName = "app" } })
    world:settle()
    assert.equal(world:repository("app", {})["refs/tags/v1"], tables.find(world.logs, "message", "tags").fields.v1)
  end)
end)
