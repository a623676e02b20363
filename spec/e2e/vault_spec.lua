local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local needs = require("spec.support.needs")
local process = require("spec.support.process")
local shell = require("spec.support.shell")

local ROOT_TOKEN = "vault-root-7c1e"

needs.describe({ "cluster", "vault" }, "the example provider, with a real Vault", function()
  local site, server, url

  local function vault(path, body)
    shell.run(
      shell.words(
        { "curl", "--disable", "--fail-with-body", "-sS", "--noproxy", "*", "--data-binary", "@-" },
        { "--header", "X-Vault-Token: " .. ROOT_TOKEN, url .. "/v1/" .. path }
      ),
      { stdin = json.encode(body) }
    )
  end

  local function add_role(name, account)
    vault("auth/kubernetes/role/" .. name, {
      bound_service_account_names = account,
      bound_service_account_namespaces = site.operator_namespace,
      audience = "vault",
      token_policies = "git",
    })
  end

  lazy_setup(function()
    local address = process.free_address()
    url = "http://" .. address
    server = process.start({
      "vault",
      "server",
      "-dev",
      "-dev-no-store-token",
      "-dev-root-token-id=" .. ROOT_TOKEN,
      "-dev-listen-address=" .. address,
    }, { env = { HOME = files.temp_dir() } })
    site = Site.start({
      operator = false,
      settings = {
        credentialProvider = "vault",
        vaultURL = url,
        vaultRole = "deployer",
        vaultSecret = "secret/data/git",
      },
    })
    server:wait_for_log("Root Token", 60)
    eventually("Vault's store", function() -- it upgrades itself to version 2 first
      vault("secret/data/git", { data = { token = Site.GIT_TOKEN } })
      return true
    end)
    vault("sys/policies/acl/git", { policy = 'path "secret/data/git" { capabilities = ["read"] }' })
    vault("sys/auth/kubernetes", { type = "kubernetes" })
    vault("auth/kubernetes/config", {
      kubernetes_host = cluster.server(),
      kubernetes_ca_cert = files.read(cluster.ca_file()),
      token_reviewer_jwt = cluster.admin_token(),
      disable_local_ca_jwt = true,
    })
    add_role("deployer", "vault-login")
    add_role("stranger", "someone-else")
    api.create("ServiceAccount", "vault-login", {}, site.operator_namespace)
    site:start_operator({ flags = { "--policy-dir=examples/policies/vault" } })
  end)
  lazy_teardown(function()
    server:stop()
    site:stop()
  end)

  it("logs in with a requested token, and fetches a private repository", function()
    site:deploy("first")
    assert.equal(site.app:head(), site:wait("first", "Running").commit)
    assert.same({}, site.ibm:requests())
  end)

  it("reads the secret again when Git refuses the old token", function()
    site:deploy("before")
    site:wait("before", "Running")
    vault("secret/data/git", { data = { token = "rotated-t0ken" } })
    site.git:set({ token = "rotated-t0ken" })
    local other = site:release("other", Site.FILES)
    site:deploy("after", { repoName = "other" })
    assert.equal(other:head(), site:wait("after", "Running").commit)
    assert.is_nil(site:log():find("rotated-t0ken", 1, true))
  end)

  it("fails with CredentialError under a role that is another account's", function()
    site.operator:stop() -- so that the edit is seen before the Deployment
    site:configure({ vaultRole = "stranger" })
    site:start_operator({ flags = { "--policy-dir=examples/policies/vault" } })
    site:deploy("refused")
    assert.equal("CredentialError", site:wait("refused", "Failed", "403").failureCategory)
  end)
end)
