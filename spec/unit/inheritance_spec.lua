local helpers = require("spec.support.world")
local mock = require("deployer.mock")
local tables = require("scripts.lib.tables")

local HOST = "postgres.shop.svc"

describe("a child", function()
  local world

  local function deploy(spec, child)
    return world:deploy(tables.merge({
      valuesFrom = { { name = "user", secretKeyRef = { name = "db", key = "user" } } },
      postDeployment = tables.merge({ repoName = "app", release = "v1" }, child),
    }, spec))
  end

  local function succeed(deployment, values)
    local listed = {}
    for name, value in pairs(values) do
      table.insert(listed, { name = name, value = value })
    end
    world:patch(world:run_of(deployment), { status = { results = listed } })
    return world:finish(deployment).status
  end

  local function child()
    return world:get("Deployment", "app-post-deploy")
  end

  local function assert_not_created(words)
    local condition = helpers.condition(helpers.status(world), "PostDeployment")
    assert.same({ "False", "NotCreated" }, { condition.status, condition.reason, child() })
    assert.matches(words, condition.message)
  end

  before_each(function()
    world = mock.new()
    world:allow("default", "pipeline")
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "db" }, stringData = { user = "postgres" } })
  end)

  it("keeps its own valuesFrom entry in place of a secret result", function()
    local own = { { name = "host", secretKeyRef = { name = "db", key = "user" } } }
    succeed(deploy(nil, { valuesFrom = own }), { host = HOST })
    assert.same(own, child().spec.valuesFrom)
  end)

  it("gets a number and a boolean as such, and not as text", function()
    succeed(deploy(), { wipe = false, nodes = 3, sizes = { 1, 2.5 } })
    assert.same({ wipe = false, nodes = 3, sizes = { 1, 2.5 } }, child().spec.values)
  end)

  it("gets a result that holds a secret exactly, through a Secret, and that of each attempt", function()
    local function inherited()
      local source = child().spec.valuesFrom[1].secretKeyRef
      return world.rt.secret.reveal(world.rt.hash.unbase64(world:get("Secret", source.name).data[source.key]))
    end
    local deployment = deploy()
    assert.equal("<redacted>.shop.svc", succeed(deployment, { host = HOST, port = "5432" }).results.host)
    assert.same({ HOST, { port = "5432" } }, { inherited(), child().spec.values })
    assert.is_nil(world.rt.json.encode({ child(), world:run_of(child()) }):find("postgres"))

    helpers.annotate(world, deployment, "rerun", "1")
    succeed(deployment, { host = "postgres.other.svc" })
    assert.equal("postgres.other.svc", inherited())
  end)

  it("waits for the Secret to be stored", function()
    local deployment = deploy()
    world:fail({ verb = "create", kind = "Secret", times = 1 })
    succeed(deployment, { host = HOST })
    world:advance(5)
    assert.equal("host", child().spec.valuesFrom[1].name)
  end)

  it("is not created if the run's account may not create the Secret", function()
    local deployment = deploy()
    world:fail({ verb = "create", kind = "Secret", failure = { kind = "Forbidden", message = "no" } })
    assert.equal("Succeeded", succeed(deployment, { host = HOST }).phase)
    assert_not_created("The result host holds a secret.*allowed to create Secrets")
  end)

  it("is created once its account may read the Secret", function()
    succeed(deploy({}, { serviceAccountName = "late" }), { host = HOST })
    assert_not_created("the child's account must read Secret app%-results%-")
    world:allow("default", "late")
    world:advance(600)
    assert.is_table(child())
  end)

  it("is not created for a list with a secret in it, unless it has its own", function()
    succeed(deploy(), { hosts = { HOST } })
    assert_not_created("The result hosts holds a secret")
    world:delete(world:get("Deployment", "app"))
    succeed(deploy({}, { values = { hosts = { "mine" } } }), { hosts = { HOST } })
    assert.same({ hosts = { "mine" } }, child().spec.values)
  end)

  it("is not created without a result that was too large", function()
    assert.same({ port = "5432" }, succeed(deploy(), { port = "5432", dump = ("x"):rep(20000) }).results)
    assert_not_created("would lack results.*left out: dump")
  end)

  it("is not created from a backup that has only what status showed", function()
    local deployment = deploy({ suspend = false })
    world:patch(deployment, { spec = { suspend = true } })
    succeed(deployment, { host = HOST })
    local saved = world:get("Deployment", "app")
    world:delete(saved)
    local metadata = { name = "app", annotations = saved.metadata.annotations, finalizers = saved.metadata.finalizers }
    local spec = tables.merge(saved.spec, { suspend = false })
    world:apply({ apiVersion = saved.apiVersion, kind = saved.kind, metadata = metadata, spec = spec })
    world:settle()
    assert_not_created("The result host holds a secret")
  end)

  it("is not created if the playbook's pod went before its results were read", function()
    local deployment = deploy({ ansible = helpers.PLAYBOOK })
    world:patch(world:run_of(deployment), { status = { succeeded = 1 } })
    world:finish(deployment)
    assert_not_created("The pod was deleted before its results")
  end)
end)
