local mock = require("deployer.mock")

describe("the allow-list", function()
  local world

  local function allow(repositories)
    world:patch(world:get("Namespace", "default"), {
      metadata = { annotations = { ["example.com/repositories"] = repositories } },
    })
  end

  before_each(function()
    world = mock.new({ policy_dir = mock.here() })
  end)

  it("admits a listed repository, in that namespace only", function()
    allow("storefront, app")
    assert.equal("Running", world:deploy().status.phase)
    assert.equal("PolicyDenied", world:deploy({}, { namespace = "other" }).status.failureCategory)
  end)

  it("denies any other, however like a listed one", function()
    allow("app-two")
    assert.equal("Denied by policy: namespace default may not deploy app", world:deploy().status.message)
  end)

  it("judges a repoURL by the whole URL, whatever repoName says", function()
    local url = "https://git.example.test/other/app.git"
    world:repository(url, { v1 = { ["site.yml"] = "" } })
    local function deploy(name, repoName)
      local spec = { repoName = repoName, repoURL = url, ansible = { ansiblePlaybook = "site.yml" } }
      return world:deploy(spec, { name = name }).status
    end
    allow("app")
    assert.equal("PolicyDenied", deploy("alone").failureCategory)
    assert.equal("Failed", deploy("both", "app").phase)
    allow("app, " .. url)
    assert.equal("Running", deploy("listed").phase)
  end)

  it("neither admits nor denies while it cannot read the namespace", function()
    allow("app")
    local clear = world:fail({ verb = "get", kind = "Namespace" })
    assert.equal("Pending", world:deploy().status.phase)
    clear()
    world:advance(60)
    assert.equal("Running", world:get("Deployment", "app").status.phase)
  end)
end)
