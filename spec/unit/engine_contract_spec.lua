-- What the controller promises to a site's engine, and how it keeps one engine's faults from the others.
local helpers = require("spec.support.world")
local mock = require("deployer.mock")

local OUTSIDE = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "outside" } }

local function with_engine(members)
  local source = [[
    local OUTSIDE = { apiVersion = "v1", kind = "ConfigMap", namespace = "default", name = "outside" }
    return {
      advance = function(_, attempt)
        return { phase = attempt.run and not attempt.spec.values and "Succeeded" or "Running" }
      end,
      %s
    }]]
  local world = mock.new({ policy = { ["engines/mine.lua"] = source:format(members) } })
  world:apply(OUTSIDE)
  return world
end

describe("a failure that an engine returns", function()
  for form, body in pairs({
    ["after nil"] = "local _, failure = rt.kube.delete(OUTSIDE) return nil, failure",
    ["alone"] = "return select(2, rt.kube.delete(OUTSIDE))",
    ["as a primitive gave it"] = "return rt.kube.delete(OUTSIDE)",
  }) do
    it(form .. " holds a deletion until `finalize` succeeds", function()
      local world = with_engine(("finalize = function(rt) %s end"):format(body))
      local deployment = world:deploy({ engine = "mine" })
      local repair = world:fail({ verb = "delete", kind = "ConfigMap" })
      world:delete(deployment)
      world:advance(60)
      assert.equal("Retrying", helpers.condition(helpers.status(world), "Removing").reason)
      repair()
      world:advance(600)
      assert.same({}, { world:get("Deployment", "app"), (world:get("ConfigMap", "outside")) })
    end)

    it(form .. " holds the next attempt until `tidy` succeeds", function()
      local world = with_engine(("tidy = function(rt) %s end"):format(body))
      local repair = world:fail({ verb = "delete", kind = "ConfigMap" })
      helpers.annotate(world, world:deploy({ engine = "mine" }), "rerun", "1")
      assert.equal(1, helpers.status(world).attempt)
      repair()
      world:advance(600)
      assert.equal(2, helpers.status(world).attempt)
    end)

    it(form .. " keeps a run Running until `cancel` succeeds", function()
      local world = with_engine(("cancel = function(rt) %s end"):format(body))
      local repair = world:fail({ verb = "delete", kind = "ConfigMap" })
      helpers.annotate(world, world:deploy({ engine = "mine", values = { endless = true } }), "cancel", "1")
      assert.matches("^Cannot stop the run yet", helpers.status(world).message)
      repair()
      world:advance(600)
      assert.equal("Cancelled", helpers.status(world).failureCategory)
    end)
  end
end)

describe("a fault in one engine", function()
  for what, member in pairs({
    ["an error in `find`"] = 'find = function() error("broken", 0) end',
    ["a failure of `find`"] = 'find = function() return nil, { kind = "Down", retryable = true, message = "broken" } end',
    ["an error in `validate`"] = 'validate = function() error("broken", 0) end',
  }) do
    it("holds only its own Deployments: " .. what, function()
      local world = with_engine(member)
      world.tolerate_errors = true
      assert.equal("Running", world:deploy({}, { name = "other" }).status.phase)
      local own = world:deploy({ engine = "mine" }).status
      assert.same({ "Pending", "broken" }, { own.phase, own.message:match("broken") })
    end)
  end
end)

describe("a site's engine", function()
  it("that rejects every spec rejects only its own", function()
    local world = with_engine('validate = function() return "values.chart is required" end')
    assert.equal("Running", world:deploy({}, { name = "other" }).status.phase)
    assert.equal("ConfigError", world:deploy({ engine = "mine" }).status.failureCategory)
  end)

  it("outlasts a short refusal in `find`", function()
    local world = with_engine("find = function(rt) return nil, select(2, rt.kube.get(OUTSIDE)) end")
    local refusal = { kind = "Forbidden", message = "not yet", status = 403 }
    local repair = world:fail({ verb = "get", kind = "ConfigMap", failure = refusal })
    world:deploy({ engine = "mine" })
    world:advance(20)
    repair()
    world:advance(60)
    assert.equal("Succeeded", helpers.status(world).phase)
  end)

  for kind, seconds in pairs({ NotFound = 0, Forbidden = 310 }) do
    it(("whose `is_active` fails with %s holds a rerun for %d s"):format(kind, seconds), function()
      local world =
        with_engine(('is_active = function() return false, { kind = "%s", message = "no" } end'):format(kind))
      helpers.annotate(world, world:deploy({ engine = "mine" }), "rerun", "1")
      assert.equal(seconds > 0 and "Pending" or "Succeeded", helpers.status(world).phase)
      world:advance(seconds)
      assert.same({ 2, "Succeeded" }, { helpers.status(world).attempt, helpers.status(world).phase })
    end)
  end

  it("keeps the part of a diagnosis that it could read", function()
    local world = with_engine(
      [[
      cancel = function() end,
      diagnose = function() return { diagnostics = { { logTail = "half" } } }, { kind = "Forbidden", message = "no" } end]]
    )
    helpers.annotate(world, world:deploy({ engine = "mine", values = { endless = true } }), "cancel", "1")
    assert.equal("half", helpers.status(world).diagnostics[1].logTail)
  end)
end)

it("a cancel deletes the held run that a crash left, and does not start it", function()
  local world = mock.new()
  local deployment = world:deploy({ suspend = true })
  local repair = world:fail({ verb = "status" })
  world:patch(deployment, { spec = { suspend = false } })
  assert.equal(1, #world:list("PipelineRun"))
  helpers.annotate(world, deployment, "cancel", "1")
  repair()
  world:advance(60)
  local status = helpers.status(world)
  assert.same({ "Cancelled", {} }, { status.failureCategory, world:list("PipelineRun") })
  assert.is_nil(status.startedAt)
end)
