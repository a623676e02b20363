local mock = require("deployer.mock")

local function site(hooks, more)
  local policy = more or {}
  policy["site.lua"] = "return {\n" .. hooks .. "\n}"
  return { policy = policy }
end

local function status_of(world, name)
  return world:get("Deployment", name or "app").status
end

describe("admit", function()
  local function admitting(body)
    return mock.new(site("admit = function(rt, deployment) " .. body .. " end"))
  end

  it("denies", function()
    local world = admitting('return { deny = "not here" }')
    local status = world:deploy().status
    assert.same(
      { "Failed", "PolicyDenied", "Denied by policy: not here" },
      { status.phase, status.failureCategory, status.message }
    )
    assert.same({}, world:list("PipelineRun"))
  end)

  it("is asked about a run that a crash left held", function()
    local world = mock.new()
    local recover = world:fail({ verb = "status" })
    world:deploy()
    assert.equal(1, #world:list("PipelineRun"))
    recover()
    world:load(site('admit = function() return { deny = "not now" } end'))
    world:advance(60)
    assert.same({ "PolicyDenied", {} }, { status_of(world).failureCategory, world:list("PipelineRun") })
  end)

  it("warns and goes on", function()
    local world = admitting('return { warn = "old release" }')
    local deployment = world:deploy()
    assert.equal("Running", deployment.status.phase)
    assert.same({ type = "Warning", reason = "PolicyWarning", message = "old release" }, world:events(deployment)[1])
  end)

  it("waits with no deadline, and is asked again after an edit", function()
    local world = admitting('return not deployment.metadata.labels and { wait = "approval", after = 600 } or nil')
    local deployment = world:deploy()
    world:advance(3600)
    assert.same({ "Pending", "Held by policy: approval" }, { status_of(world).phase, status_of(world).message })
    assert.equal("Running", world:patch(deployment, { metadata = { labels = { approved = "yes" } } }).status.phase)
  end)

  it("is asked of children, and cannot change the Deployment", function()
    local world =
      admitting('deployment.spec.release = "v9" return deployment.metadata.ownerReferences and { deny = "no" }')
    world:finish(world:deploy({ postDeployment = { repoName = "app", release = "v1" } }))
    assert.equal("Succeeded", status_of(world).phase)
    assert.equal("PolicyDenied", status_of(world, "app-post-deploy").failureCategory)
  end)

  for body, message in pairs({
    ['error("oops")'] = "site.lua:2: oops",
    ["error({})"] = "not text",
    ["return deployment.spec.missing.field"] = "site.lua:2: attempt to index",
    ["return false"] = "admit must return",
    ['return "deny"'] = "admit must return",
    ['return { denied = "typo" }'] = "admit must return",
    ["return { deny = true }"] = "admit must return",
    ["return { after = 5 }"] = "admit must return",
    ['return rt.kube.get({ apiVersion = "v1", kind = "Namespace", name = "none" })'] = 'admit: namespaces "none" not found',
    ['return nil, "plain words"'] = "admit: plain words",
    ["allowed = true"] = "cannot set the global allowed",
  }) do
    it("holds the Deployment, for as long as it takes, after " .. body, function()
      local world = admitting(body)
      world:expect_error(message)
      world:deploy()
      world:advance(1000)
      assert.equal("Pending", status_of(world).phase)
      assert.matches(message, status_of(world).message, 1, true)
      assert.same({}, world:list("PipelineRun"))
      world:load({})
      world:settle()
      assert.equal("Running", status_of(world).phase)
    end)
  end
end)

describe("the cluster's admission policy", function()
  it("shows in status when it refuses to let a run go", function()
    local world = mock.new()
    local refusal = { kind = "Invalid", status = 422, retryable = false, message = "runs are frozen" }
    local lift = world:fail({ verb = "patch", kind = "PipelineRun", failure = refusal })
    assert.matches("cannot resume PipelineRun .*runs are frozen", world:deploy().status.message)
    lift()
    world:advance(60)
    assert.is_nil(world:list("PipelineRun")[1].spec.status)
  end)
end)

describe("route", function()
  it("picks the engine, or leaves the default", function()
    local world = mock.new(site('route = function(_, d) return d.metadata.name == "routed" and "tekton" or nil end'))
    local spec = { ansible = { ansiblePlaybook = "site.yml" } }
    assert.equal("tekton", world:deploy(spec, { name = "routed" }).status.engine)
    assert.equal("ansible", world:deploy(spec).status.engine)
  end)

  it("holds the Deployment if it names no engine", function()
    local world = mock.new(site('route = function() return "absent" end'))
    world:expect_error("route must return")
    local status = world:deploy().status
    assert.equal("Pending", status.phase)
    assert.matches("one of ansible, awx, ", status.message)
  end)
end)

describe("mutate", function()
  local function mutating(body)
    return mock.new(site("mutate = function(rt, deployment, object) " .. body .. " end"))
  end

  it("edits every object, but cannot disown one or let the run go early", function()
    local world =
      mutating('object.metadata.labels = { team = "a" } object.metadata.ownerReferences = nil object.spec.status = nil')
    world:fail({ verb = "status" })
    local deployment = world:deploy()
    for _, object in ipairs({ world:list("Pipeline")[1], world:list("PipelineRun")[1] }) do
      local labels = object.metadata.labels
      assert.same({ "a", "app" }, { labels.team, labels["techzone.ibm.com/deployment"] })
      assert.equal(deployment.metadata.uid, object.metadata.ownerReferences[1].uid)
    end
    assert.equal("PipelineRunPending", world:list("PipelineRun")[1].spec.status)
  end)

  for body, message in pairs({
    ['if object.kind == "PipelineRun" then error("late") end'] = "late",
    ['object.metadata.namespace = "kube-system"'] = "mutate must not change",
    ['object.metadata.name = "other"'] = "mutate must not change",
    ["return { kind = object.kind }"] = "mutate must return nothing",
    ["object.spec.hook = print"] = "cannot encode a function",
    ['object.metadata.labels.team = "not a label"'] = "is not valid",
  }) do
    it("holds the Deployment and creates no run after " .. body, function()
      local world = mutating(body)
      world:expect_error(message)
      world:deploy()
      world:advance(1000)
      assert.equal("PolicyError", status_of(world).conditions[1].reason)
      assert.same({}, world:list("PipelineRun"))
    end)
  end
end)

describe("chain", function()
  it("may not return a list with a gap", function()
    local world = mock.new(site('chain = function(_, d) return { [2] = { name = "b", spec = d.spec } } end'))
    world:expect_error("no gaps")
    assert.matches("no gaps", world.rt.json.encode(world:finish(world:deploy()).status.conditions))
  end)

  it("replaces postDeployment, also with nothing", function()
    local world = mock.new(site([[chain = function(_, d)
      local spec = { repoName = "app", release = "v1" }
      return d.metadata.name == "app" and { { name = "b", spec = spec }, { name = "c", spec = spec } } or {}
    end]]))
    local spec = { postDeployment = { repoName = "app", release = "v1" } }
    assert.same({ "b", "c" }, world:finish(world:deploy(spec)).status.children)
    assert.is_nil(world:finish(world:deploy(spec, { name = "other" })).status.children)
    assert.equal(4, #world:list("Deployment"))
  end)

  it("ends at a depth of 10", function()
    local world =
      mock.new(site('chain = function(_, d) return { { name = d.metadata.name .. "x", spec = d.spec } } end'))
    local last = world:finish(world:deploy())
    while last.status.children do
      last = world:finish(world:get("Deployment", last.status.children[1]))
    end
    assert.equal("app" .. ("x"):rep(10), last.metadata.name)
    local events = world:events(last)
    assert.equal("ChainTooDeep", events[#events].reason)
  end)

  it("leaves the success alone if it raises, and chains once it is fixed", function()
    local world = mock.new(site('chain = function() error("oops") end'))
    world:expect_error("oops")
    local status = world:finish(world:deploy({ postDeployment = { repoName = "app", release = "v1" } })).status
    assert.same({ "Succeeded", "site.lua:2: oops" }, { status.phase, status.conditions[4].message })
    world:load({})
    world:settle()
    assert.same({ "app-post-deploy" }, status_of(world).children)
  end)
end)

describe("notify", function()
  it("hears of each change of phase once", function()
    local world = mock.new(
      site(
        'notify = function(rt, d, from, to) rt.log.info("moved", { move = from .. ">" .. to .. ">" .. d.status.phase }) end'
      )
    )
    world:finish(world:deploy())
    world:advance(100)
    local moves = {}
    for _, line in ipairs(world.logs) do
      moves[#moves + 1] = line.fields.move
    end
    assert.same({ "Pending>Running>Running", "Running>Succeeded>Succeeded" }, moves)
  end)

  it("changes no phase by failing", function()
    local world = mock.new(site('notify = function() error("oops") end'))
    world:expect_error("oops")
    local deployment = world:finish(world:deploy())
    assert.equal("Succeeded", deployment.status.phase)
    assert.same(
      { type = "Warning", reason = "NotifyFailed", message = "site.lua:2: oops" },
      world:events(deployment)[2]
    )
  end)
end)

describe("a site's modules", function()
  local TIMER = [[return { advance = function(rt, attempt)
    if not attempt.run then return { phase = "Running", run = { ends = rt.time.now() + 100 } } end
    return { phase = rt.time.now() >= attempt.run.ends and "Succeeded" or "Running" }
  end }]]

  it("add an engine, whose runs outlast its removal", function()
    local world = mock.new({ policy = { ["engines.timer.lua"] = TIMER } })
    world:deploy({ engine = "timer" })
    world:load({})
    world:advance(200)
    assert.equal("Running", status_of(world).phase)
    assert.matches("no longer has the engine timer", status_of(world).message)
    world:load({ policy = { ["engines/timer.lua"] = TIMER } })
    world:settle()
    assert.equal("Succeeded", status_of(world).phase)
  end)

  for _, result in ipairs({
    "",
    "true",
    '{ phase = "Done" }',
    '{ phase = "Succeeded" }',
    '{ phase = "Running", message = {} }',
  }) do
    it("hold a Deployment whose engine starts by returning " .. result, function()
      local world =
        mock.new({ policy = { ["engines/odd.lua"] = "return { advance = function() return " .. result .. " end }" } })
      world:expect_error("engine odd")
      local status = world:deploy({ engine = "odd" }).status
      assert.equal("Pending", status.phase)
      assert.matches("engine odd", status.message)
    end)
  end

  it("add a fallback engine, and one whose `applies` is not asked about a named engine", function()
    local extras = '{ fallback = true, applies = function(spec) return spec.engine and error("asked") end, advance'
    local world = mock.new({ policy = { ["engines.timer.lua"] = TIMER:gsub("{ advance", extras) } })
    assert.equal("timer", world:deploy().status.engine)
    assert.equal("tekton", world:deploy({ engine = "tekton" }, { name = "named" }).status.engine)
  end)

  it("keep a Deployment until its engine can finalize it", function()
    local world =
      mock.new({ policy = { ["engines.timer.lua"] = TIMER:gsub("{ advance", "{ finalize = error, advance") } })
    world:expect_error("bad argument #2")
    local deployment = world:deploy({ engine = "timer" })
    world:delete(deployment)
    assert.is_table(world:get("Deployment", "app"))
    world:load({})
    world.rt.policy.fault = "site.lua:3: broken"
    world:advance(600)
    assert.is_table(world:get("Deployment", "app"))
    world:load({ policy = { ["engines.timer.lua"] = TIMER } })
    world:settle()
    assert.same({}, world:list("Deployment"))
  end)

  it("add a credential provider", function()
    local provider = "return { fetch = function(_, settings) return { token = settings.raw.siteToken } end }"
    local world = mock.new({
      policy = { ["credentials/mine.lua"] = provider },
      settings = { credentialProvider = "mine", siteToken = "let-me-in" },
    })
    world:repository("app", {}, "let-me-in")
    assert.equal("Running", world:deploy().status.phase)
  end)

  it("replace a bundled module, and wrap the original", function()
    local world = mock.new({
      policy = {
        ["engines/tekton.lua"] = [[
      local original = require("bundled.engines.tekton")
      return require("lib.tables").merge(original, { advance = function(rt, attempt)
        attempt:warn("Wrapped", "it was here")
        return original.advance(rt, attempt)
      end })
    ]],
      },
    })
    local deployment = world:finish(world:deploy())
    assert.same({ "Succeeded", "Wrapped" }, { deployment.status.phase, world:events(deployment)[1].reason })
  end)

  it("add a controller for another kind", function()
    local world = mock.new(
      site(
        [[controllers = { { name = "labeller", watch = { apiVersion = "v1", kind = "Namespace" },
      reconcile = function(rt, namespace) rt.kube.patch(namespace, { metadata = { labels = { seen = "yes" } } }) end } }]]
      )
    )
    world:settle()
    assert.equal("yes", world:get("Namespace", "default").metadata.labels.seen)
  end)
end)

describe("while the site's policy is not loaded", function()
  it("runs are followed, but none starts and nothing is chained", function()
    local world = mock.new()
    local running = world:deploy({ postDeployment = { repoName = "app", release = "v1" } })
    world.rt.policy.fault = "site.lua:3: broken"
    assert.equal("Succeeded", world:finish(running).status.phase)
    assert.matches("not loaded: site.lua:3: broken", world:deploy({}, { name = "new" }).status.message)
    world:advance(1000)
    assert.same(
      { "Pending", 2, 1 },
      { status_of(world, "new").phase, #world:list("Deployment"), #world:list("PipelineRun") }
    )
    world:load({})
    world:settle()
    assert.same({ "Running", 3 }, { status_of(world, "new").phase, #world:list("Deployment") })
  end)
end)
