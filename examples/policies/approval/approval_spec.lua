local mock = require("deployer.mock")

describe("the approval of a commit", function()
  local world

  local function push(text)
    world:repository("app", { ["refs/heads/main"] = { ["site.yml"] = text } })
  end

  local function awaited()
    return world:get("Deployment", "app").status.message:match("commit (%x+) has yet to be approved")
  end

  local function approve(commit)
    local metadata = { namespace = world.namespace, name = "approved-commits" }
    world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = metadata, data = { [commit] = "reviewed" } })
    world:advance(60)
    return world:get("Deployment", "app").status
  end

  before_each(function()
    world = mock.new({ policy_dir = mock.here() })
    push("# first")
    world:deploy({ release = "main", ansible = { ansiblePlaybook = "site.yml" } })
  end)

  it("runs that commit", function()
    local commit = awaited()
    local status = approve(commit)
    assert.same({ "Running", commit }, { status.phase, status.commit })
  end)

  it("does not cover a later one", function()
    local commit = awaited()
    push("# second")
    assert.equal("Pending", approve(commit).phase)
    assert.are_not.equal(commit, awaited())
  end)
end)
