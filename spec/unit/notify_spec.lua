local helpers = require("spec.support.world")
local mock = require("deployer.mock")

local URL = "https://chat.example.com/"
local SITE = ([[return { notify = function(rt, deployment, from, to)
  return rt.http.request({ url = "%s" .. to, json = { text = from .. ">" .. to .. ": " .. deployment.status.message } })
end }]]):format(URL)

describe("a notification that fails", function()
  local world, heard

  local function listen(prefix)
    world:route(prefix or URL, function(request)
      table.insert(heard, request.json.text)
      return { status = 200 }
    end)
  end

  before_each(function()
    world, heard = mock.new({ policy = { ["site.lua"] = SITE } }), {}
  end)

  it("is sent after a restart, once, in order, and with the message that it had then", function()
    world:route(URL, { status = 503 })
    local deployment = world:deploy()
    local running, failed = deployment.status.message, world:finish(deployment, "Failed").status.message
    helpers.annotate(world, deployment, "rerun", "1")
    world:advance(600)
    world:restart()
    listen()
    world:advance(600)
    assert.same({ "Pending>Running: " .. running, "Running>Failed: " .. failed }, { heard[1], heard[2] })
    assert.same({ 4 }, { #heard, helpers.status(world).notifications })
  end)

  it("is given up after an hour, with an Event", function()
    world:route(URL, { status = 503 })
    local deployment = world:deploy({ suspend = true })
    helpers.annotate(world, deployment, "cancel", "1")
    world:advance(3500)
    assert.equal(1, #helpers.status(world).notifications)
    world:advance(200)
    assert.is_nil(helpers.status(world).notifications)
    assert.matches("^Gave up on Pending to Failed after an hour", table.remove(world:events(deployment)).message)
  end)

  it("makes room for later ones with an Event", function()
    world:route(URL, { status = 503 })
    local deployment = world:deploy()
    for rerun = 1, 4 do
      helpers.annotate(world, world:finish(deployment), "rerun", tostring(rerun))
      deployment = world:get("Deployment", "app")
    end
    assert.equal(10, #helpers.status(world).notifications)
    assert.matches("^Gave up on .*since 10 later", table.remove(world:events(deployment)).message)
  end)

  it("for good holds back no later one", function()
    world:route(URL, { status = 400 })
    listen(URL .. "Failed")
    world:finish(world:deploy(), "Failed")
    assert.matches("^Running>Failed", heard[1])
  end)

  it("is kept though the Deployment is edited while the hook runs", function()
    world:route(URL, function()
      local deployment = world:get("Deployment", "app")
      deployment.metadata.labels = { edited = "yes" }
      world:apply(deployment)
      return { status = 503 }
    end)
    world:deploy()
    listen()
    world:advance(60)
    assert.equal(1, #heard)
  end)
end)
