local mock = require("deployer.mock")

describe("the ibm provider", function()
  local world, token, logins

  local function count(prefix)
    local total = 0
    for _, request in ipairs(world.requests) do
      total = total + (request.url:find(prefix, 1, true) and 1 or 0)
    end
    return total
  end

  local function stored_token()
    return world.rt.hash.unbase64(world:get("Secret", "github-ibm-pat").data.password)
  end

  before_each(function()
    world =
      mock.new({ settings = { secretsManagerURL = "https://sm.example.test/api", secretsManagerSecretID = "id-1" } })
    token, logins = "first-token", 0
    world:repository("app", {}, token)
    world:apply({
      apiVersion = "v1",
      kind = "Secret",
      metadata = { namespace = "kube-system", name = "ibm-secret" },
      stringData = { apiKey = "a key&more\n" },
    })
    world:route("https://iam.example.test/identity/token", function()
      logins = logins + 1
      return { json = { access_token = "login-" .. logins, expires_in = 3600 } }
    end)
    world:route("https://sm.example.test/api/v2/secrets/id-1", function(request)
      local is_current = request.headers.authorization == "Bearer login-" .. logins
      return is_current and { json = { secret_type = "arbitrary", state = 1, payload = token .. "\n" } }
        or { status = 401 }
    end)
  end)

  it("logs in once for everyone, with the key encoded", function()
    for index = 1, 5 do
      assert.equal("Running", world:deploy({}, { name = "app-" .. index }).status.phase)
    end
    assert.same({ 1, 1 }, { count("iam."), count("sm.") })
    assert.matches("apikey=a%20key%26more&", world.requests[1].body, 1, true)
    assert.equal("first-token", stored_token())
    assert.same({ { name = "github-ibm-pat" } }, world:get("ServiceAccount", "pipeline").secrets)
  end)

  it("reads the token again every five minutes, and logs in again at 80% of the lifetime", function()
    world:settle()
    token = "second-token"
    world:advance(301)
    assert.same({ "second-token", 1 }, { stored_token(), logins })
    world:advance(2500)
    assert.equal(1, logins)
    world:advance(300)
    assert.equal(2, logins)
  end)

  it("fetches a rotated token at once when Git refuses the old one, with a new login if that was revoked", function()
    world:settle()
    token, logins = "second-token", logins + 1
    world:repository("app", {}, token)
    assert.equal("Running", world:deploy().status.phase)
    assert.equal("second-token", stored_token())
  end)

  it("fetches a token again that was revoked on its way to Git", function()
    world:settle()
    world:route("https://sm.example.test/api/v2/secrets/id-1", function()
      local payload = token
      token = "second-token"
      world:repository("app", {}, token)
      return { json = { secret_type = "arbitrary", state = 1, payload = payload } }
    end)
    world.memory = {} -- so the Deployment is the first to need the token
    assert.equal("Running", world:deploy().status.phase)
    assert.equal("second-token", stored_token())
  end)

  it("fetches a token again that is revoked between finding a release and reading it", function()
    world:settle()
    local resolve = world.rt.git.resolve
    function world.rt.git.resolve(...)
      local found, failure = resolve(...)
      token = "second-token"
      world:repository("app", {}, token)
      return found, failure
    end
    assert.equal("Running", world:deploy().status.phase)
    assert.equal("second-token", stored_token())
  end)

  it("goes on rotating the token while another setting is wrong", function()
    world:patch(world:get("ConfigMap", "itz-deployer-config", world.namespace), { data = { banners = "some" } })
    token = "second-token"
    world:advance(301)
    assert.equal("second-token", stored_token())
  end)

  it("backs off while IAM is down, however many ask", function()
    world:route("https://iam.example.test", { status = 503 })
    for index = 1, 20 do
      world:deploy({}, { name = "app-" .. index })
    end
    world:advance(60)
    assert.matches("IAM.*503", world:get("Deployment", "app-1").status.message)
    assert.is_true(count("iam.") <= 12, count("iam."))
    world:advance(301)
    assert.equal("CredentialError", world:get("Deployment", "app-20").status.failureCategory)
  end)

  for name, case in pairs({
    ["a refused key"] = {
      "https://iam.",
      { status = 400, json = { errorMessage = "no key a key&more" } },
      "no key <redacted>",
    },
    ["a destroyed secret"] = {
      "https://sm.",
      { json = { secret_type = "arbitrary", state = 5, state_description = "destroyed" } },
      "is destroyed",
    },
    ["another type of secret"] = { "https://sm.", { json = { secret_type = "kv" } }, "type kv" },
    ["a token that Git refuses"] = {
      "https://sm.",
      { json = { secret_type = "arbitrary", payload = "wrong" } },
      "Git refused",
    },
  }) do
    it("fails a Deployment at once for " .. name, function()
      world:route(case[1], case[2])
      local status = world:deploy().status
      assert.equal("CredentialError", status.failureCategory)
      assert.matches(case[3], status.message, 1, true)
    end)
  end

  it("follows a run while every service is down", function()
    local deployment = world:deploy()
    world:route("https://", { status = 503 })
    world:fail({ kind = "Git" })
    world:restart()
    assert.equal("Succeeded", world:finish(deployment).status.phase)
  end)
end)
