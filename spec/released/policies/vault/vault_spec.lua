local mock = require("deployer.mock")

describe("the Vault provider", function()
  local VAULT = "https://vault.example.com"
  local LOGIN, SECRET = VAULT .. "/v1/auth/kubernetes/login", VAULT .. "/v1/secret/data/git"
  local world

  before_each(function()
    world = mock.new({
      policy_dir = mock.here(),
      settings = {
        credentialProvider = "vault",
        vaultURL = VAULT,
        vaultRole = "deployer",
        vaultSecret = "secret/data/git",
      },
    })
    local metadata = { namespace = world.namespace, name = "vault-login" }
    world:apply({ apiVersion = "v1", kind = "ServiceAccount", metadata = metadata })
    world:repository("app", {}, "git-t0ken")
    world:route(LOGIN, { json = { auth = { client_token = "vault-s3ssion" } } })
    world:route(SECRET, { json = { data = { data = { token = "git-t0ken" } } } })
  end)

  it("logs in once, and reads the token that Git wants", function()
    assert.equal("Running", world:deploy().status.phase)
    assert.equal(2, #world.requests)
    assert.equal("deployer", world.requests[1].json.role)
    assert.matches("vault%-login", world.requests[1].json.jwt)
    assert.equal("vault-s3ssion", world.requests[2].headers["x-vault-token"])
  end)

  it("waits while Vault is sealed", function()
    world:route(LOGIN, { status = 503 })
    assert.equal("Pending", world:deploy().status.phase)
    world:route(LOGIN, { json = { auth = { client_token = "vault-s3ssion" } } })
    world:advance(60)
    assert.equal("Running", world:get("Deployment", "app").status.phase)
  end)

  it("fails if the secret has no token", function()
    world:route(SECRET, { json = { data = { data = { password = "misplaced" } } } })
    local status = world:deploy().status
    assert.equal("CredentialError", status.failureCategory)
    assert.matches("no data.data.token", status.message)
  end)
end)
