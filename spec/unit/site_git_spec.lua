-- What a site's own controller gets from services.git and services.settings.
local mock = require("deployer.mock")

local TOKEN, ELSEWHERE = "site-t0ken", "https://elsewhere.example.test/app.git"

describe("a site's controller", function()
  local world, commits

  local function store_token(token)
    local metadata = { namespace = world.namespace, name = "git" }
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata, stringData = { token = token } })
  end

  local function ask(name, ...)
    return world:call(world.require("services.git")[name], world.rt, ...)
  end

  local function deployment_in(namespace)
    return { metadata = { namespace = namespace, name = "app" }, spec = { repoName = "private" } }
  end

  before_each(function()
    world = mock.new({ settings = { gitSecret = "git" } })
    store_token(TOKEN)
    world:advance(600)
    commits = world:repository("private", { v1 = { a = "1" }, ["refs/heads/main"] = { a = "2" } }, TOKEN)
  end)

  it("lists tags and branches, and reads files, with the site's token", function()
    assert.same({ v1 = commits["refs/tags/v1"] }, ask("tags", "private"))
    assert.same({ main = commits["refs/heads/main"] }, ask("branches", "private"))
    local release = ask("release", "private", "main")
    assert.equal("2", world:call(release.read, release, "a", "the path"))
    assert.equal("<redacted>", tostring(ask("remote", "private").password))
  end)

  it("fetches a token again that has been rotated", function()
    assert.is_table(ask("tags", "private"))
    world:repository("private", {}, "rotated")
    store_token("rotated")
    world:advance(30)
    assert.is_table(ask("tags", "private"))
  end)

  it("sends the site's token to no other server", function()
    world:repository(ELSEWHERE, { v1 = { a = "1" } }, TOKEN)
    assert.is_nil(ask("remote", ELSEWHERE).password)
    assert.matches("No token was sent", select(2, ask("tags", ELSEWHERE)).hint)
  end)

  it("reads a Deployment's repository only with what that Deployment may use", function()
    assert.same({ v1 = commits["refs/tags/v1"] }, ask("tags", deployment_in("default")))
    assert.equal("CredentialError", select(2, ask("tags", deployment_in("tenant"))).category)
  end)

  for what, watch in pairs({ selector = 'labelSelector = "mine"', ["`keep`"] = "keep = {}" }) do
    it("reads the settings past a watch of its own on ConfigMaps with a " .. what, function()
      local policy = [[return { controllers = { {
        name = "greeter",
        watch = { apiVersion = "v1", kind = "Namespace", name = "default" },
        watches = { { apiVersion = "v1", kind = "ConfigMap", %s } },
        reconcile = function(rt)
          local current = require("services.settings").read(rt)
          rt.log.info("read " .. tostring(current.problem or current.gitSecret))
        end,
      } } }]]
      world:load({ policy = { ["site.lua"] = policy:format(watch) } })
      world:settle()
      assert.is_table((require("scripts.lib.tables").find(world.logs, "message", "read git")))
    end)
  end

  it("is woken by an edit of the settings", function()
    world:load({
      policy = {
        ["site.lua"] = [[
          local settings = require("services.settings")
          return { controllers = { {
            name = "greeter",
            watch = { apiVersion = "v1", kind = "Namespace", name = "default" },
            watches = settings.watches,
            reconcile = function(rt) rt.log.info("greeting " .. (settings.read(rt).raw.greeting or "none")) end,
          } } }]],
      },
    })
    world:settle()
    world:patch(world:get("ConfigMap", "itz-deployer-config", world.namespace), { data = { greeting = "hello" } })
    local greetings = {}
    for _, line in ipairs(world.logs) do
      greetings[#greetings + 1] = line.message:match("^greeting (.*)")
    end
    assert.same({ "none", "hello" }, greetings)
  end)
end)
