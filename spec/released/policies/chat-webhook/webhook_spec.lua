local mock = require("deployer.mock")

describe("the chat webhook", function()
  local URL = "https://chat.example.com/hooks/s3cret"
  local world

  before_each(function()
    world = mock.new({ policy_dir = mock.here() })
    local metadata = { namespace = world.namespace, name = "chat-webhook" }
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata, stringData = { url = URL .. "\n" } })
    world:route(URL, { status = 200 })
  end)

  it("hears of a failure once, and of no success", function()
    world:finish(world:deploy({}, { name = "good" }))
    local failed = world:finish(world:deploy({}, { name = "bad" }), "Failed")
    world:advance(600)
    assert.equal(1, #world.requests)
    assert.equal(URL, world.requests[1].url)
    assert.same({ text = "default/bad failed: " .. failed.status.message }, world.requests[1].json)
  end)

  it("leaves an Event if the chat service is down", function()
    world:route(URL, { status = 503 })
    local events = world:events(world:finish(world:deploy(), "Failed"))
    assert.equal("NotifyFailed", events[#events].reason)
    assert.matches("503", events[#events].message)
  end)
end)
