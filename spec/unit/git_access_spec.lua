local helpers = require("spec.support.world")
local mock = require("deployer.mock")
local names = require("scripts.lib.names")
local tables = require("scripts.lib.tables")

local HOST, BOM = "https://git.example.test", "\239\187\191"
local SITE_TOKEN, OWN_TOKEN = "site-t0ken", "tenant-t0ken"
local FILES = { v1 = { ["site.yml"] = "", ["p.yaml"] = "size: small" } }

local world, sent

local function store(namespace, name, values, metadata)
  metadata = tables.merge(metadata, { namespace = namespace, name = name })
  local type = values.password and "kubernetes.io/basic-auth" or nil
  return world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata, type = type, stringData = values })
end

local function stored(namespace)
  local secret = world:get("Secret", "github-ibm-pat", namespace)
  return secret and world.rt.hash.unbase64(secret.data.password)
end

local function configure(data)
  world:patch(world:get("ConfigMap", "itz-deployer-config", world.namespace), { data = data })
end

---A site whose token reads `org/private`. `sent` has each call of Git, with its password in the clear.
local function start(settings, policy)
  local defaults = { gitBaseURL = HOST .. "/org", gitSecret = "git-token" }
  world, sent = mock.new({ settings = tables.merge(defaults, settings), policy = policy }), {}
  store(world.namespace, "git-token", { token = SITE_TOKEN })
  world:repository("org/private", FILES, SITE_TOKEN)
  world:repository("org/public", FILES)
  world:repository("team/app", FILES, OWN_TOKEN)
  for verb, call in pairs(tables.merge(world.rt.git)) do
    world.rt.git[verb] = function(remote, ...)
      local password = remote.password and world.rt.secret.reveal(remote.password)
      table.insert(sent, tables.merge(remote, { verb = verb, password = password }))
      return call(remote, ...)
    end
  end
end

local function deploy(namespace, spec, name)
  world:apply({ apiVersion = "v1", kind = "ServiceAccount", metadata = { namespace = namespace, name = "pipeline" } })
  world:allow(namespace, "pipeline")
  spec = tables.merge({ ansible = helpers.PLAYBOOK }, spec)
  return world:deploy(spec, { namespace = namespace, name = name }).status
end

local function deploy_own(values, metadata)
  store("team", "git", values, metadata)
  return deploy("team", { repoURL = HOST .. "/team/app.git", gitSecret = "git" })
end

local function was_sent(token)
  return tables.find(sent, "password", token) ~= nil
end

local function hint(status)
  return status.diagnostics[1].remediationHint
end

local function job_text(namespace)
  return world.rt.json.encode(assert(world:list("Job", namespace)[1]))
end

describe("the site's Git token", function()
  it("is by default for pipelineNamespaces alone", function()
    start()
    local status = deploy("team", { repoName = "private" })
    assert.equal("CredentialError", status.failureCategory)
    assert.matches("namespace team is not in the setting credentialNamespaces", hint(status))
    assert.equal("Running", deploy("team", { repoName = "public" }, "public").phase)
    assert.is_false(was_sent(SITE_TOKEN))
    assert.equal("Running", deploy("default", { repoName = "private" }).phase)
  end)

  it("reads for credentialNamespaces, and is copied only where both settings agree", function()
    start({ pipelineNamespaces = "default, both", credentialNamespaces = "both, read-*" })
    assert.equal("Running", deploy("both", { repoName = "private" }).phase)
    assert.equal("CredentialError", deploy("default", { repoName = "private" }).failureCategory)
    assert.matches("pod cannot clone", deploy("read-only", { repoName = "private" }).message)
    assert.equal("Running", deploy("read-only", { repoName = "public" }, "public").phase)
    assert.same({ SITE_TOKEN }, { stored("both"), stored("default"), (stored("read-only")) })
    configure({ credentialNamespaces = "[]" })
    assert.is_nil(stored("both"))
  end)

  it("is sent for nobody while credentialNamespaces cannot be read", function()
    start({ credentialNamespaces = "team-.*" })
    assert.matches("credentialNamespaces must be", deploy("default", { repoName = "private" }).message)
    assert.same({}, sent)
  end)

  for _, url in ipairs({
    "https://other.example.test/org/app.git",
    "https://git.example.test:8443/org/app.git",
    "http://git.example.test/org/app.git",
    "http://git.example.test:443/org/app.git",
    "https://git.example.test.other.test/org/app.git",
  }) do
    it("does not go to " .. url .. ", from the operator or a pod", function()
      start({ gitHosts = "*" })
      world:repository(url, FILES)
      assert.equal("Running", deploy("default", { repoURL = url }).phase)
      assert.is_false(was_sent(SITE_TOKEN))
      assert.is_nil(job_text("default"):find("github-ibm-pat", 1, true))
    end)
  end

  it("goes to its server however that is spelt", function()
    start()
    world:repository("https://GIT.example.test:443/org/private/", FILES, SITE_TOKEN)
    assert.equal("Running", deploy("default", { repoURL = "https://GIT.example.test:443/org/private/" }).phase)
  end)

  it("reads nothing outside gitBaseURL for a namespace that has no copy", function()
    start({ credentialNamespaces = "*" })
    for index, path in ipairs({ "org-secret/app", "other/app" }) do
      world:repository(path, FILES, SITE_TOKEN)
      local status = deploy("team", { repoURL = ("%s/%s.git"):format(HOST, path) }, "app-" .. index)
      assert.matches("not under gitBaseURL", hint(status))
    end
    assert.equal("ConfigError", deploy("team", { repoURL = HOST .. "/org/%2e%2e/other/app.git" }).failureCategory)
    assert.is_false(was_sent(SITE_TOKEN))
  end)

  it("does not go to another server when its copy is named as a gitSecret", function()
    start({ gitHosts = "*" })
    world:settle()
    local status = deploy("default", { repoURL = "https://other.example.test/app", gitSecret = "github-ibm-pat" })
    assert.matches("name other servers than https://other.example.test", status.message, 1, true)
    assert.same({}, sent)
    assert.equal("Running", deploy("default", { repoName = "private", gitSecret = "github-ibm-pat" }, "home").phase)
  end)

  it("has the label of its install, also in a copy that was made without one", function()
    start()
    local metadata = { labels = { [names.MANAGED_BY] = names.OPERATOR } }
    store("default", "github-ibm-pat", { username = "x-oauth-basic", password = SITE_TOKEN }, metadata)
    world:settle()
    assert.equal(world.namespace, world:get("Secret", "github-ibm-pat").metadata.labels[names.INSTALL])
  end)

  it("leaves the namespaces when gitBaseURL is cleared", function()
    start()
    world:settle()
    configure({ gitBaseURL = "" })
    assert.is_nil(stored("default"))
  end)

  it("does not overwrite somebody's own github-ibm-pat, which pods go on using", function()
    start({ pipelineNamespaces = "team" })
    store("team", "github-ibm-pat", { username = "x-oauth-basic", password = OWN_TOKEN })
    assert.equal("Running", deploy("team", { repoName = "private" }).phase)
    assert.matches("github-ibm-pat", job_text("team"), 1, true)
    configure({ pipelineNamespaces = "default" })
    assert.equal(OWN_TOKEN, stored("team"))
  end)
end)

describe("the proxy's password", function()
  it("leaves the namespaces once the proxy has none", function()
    start()
    world.proxies = { https_proxy = world.rt.secret.wrap("http://user:pr0xy-word@proxy.example.test") }
    world:settle()
    assert.truthy(world:get("Secret", "itz-deployer-proxy"))
    world.proxies = {}
    world:restart()
    world:settle()
    assert.is_nil(world:get("Secret", "itz-deployer-proxy"))
  end)
end)

describe("a Git host", function()
  it("that is Azure Repos is asked for a repoName with no .git", function()
    start({ gitBaseURL = HOST .. "/org/project/_git" })
    world:repository(HOST .. "/org/project/_git/app", FILES, SITE_TOKEN)
    assert.equal("Running", deploy("default", { repoName = "app" }).phase)
  end)

  it("that limits the rate with a 403 is asked again later, and not at once with a new token", function()
    start()
    local failure = { kind = "Forbidden", status = 403, retryable = true, after = 30, message = "HTTP 403" }
    world:fail({ kind = "Git", times = 1, failure = failure })
    assert.equal("Pending", deploy("default", { repoName = "private" }).phase)
    world:advance(60)
    assert.equal("Running", helpers.status(world).phase)
  end)
end)

describe("gitHosts", function()
  local function is_allowed(url)
    local status = deploy("default", { repoURL = url }, "app-" .. #world:list("Deployment"))
    return not status.message:find("is not among the hosts in the setting gitHosts")
  end

  it("is by default the host and port of gitBaseURL", function()
    start()
    assert.is_false(is_allowed("https://other.example.test/app"))
    assert.is_false(is_allowed(HOST .. ":8443/app"))
    assert.is_false(is_allowed("http://git.example.test/app"))
    assert.same({}, sent)
    assert.is_true(is_allowed(HOST .. "/team/app.git"))
  end)

  it("takes globs and ports, and does not concern repoName", function()
    start({ gitHosts = "*.partner.test, lab.test:3000" })
    assert.same({ true, true, false, false, false }, {
      is_allowed("https://Git.Partner.test:8443/app"),
      is_allowed("http://lab.test:3000/app"),
      is_allowed("http://lab.test/app"),
      is_allowed("https://other.test/a.partner.test"),
      is_allowed(HOST .. "/org/public.git"),
    })
    assert.equal("Running", deploy("default", { repoName = "private" }).phase)
  end)

  it("allows none as an empty list", function()
    start({ gitHosts = "[]" })
    assert.is_false(is_allowed(HOST .. "/org/public.git"))
  end)
end)

describe("a gitSecret", function()
  before_each(function()
    start()
  end)

  it("serves the operator and the pod, while the site has no gitBaseURL and its provider is down", function()
    start({ gitBaseURL = "", gitHosts = "git.example.test", gitSecret = "absent", pipelineNamespaces = "team" })
    assert.equal("Running", deploy_own({ username = "bea", password = OWN_TOKEN }).phase)
    assert.same({ "bea", OWN_TOKEN }, { sent[1].username, sent[1].password })
    assert.matches('"name":"git"', job_text("team"))
    assert.is_nil(job_text("team"):find(OWN_TOKEN, 1, true))
  end)

  it("is not backed by the site's token when Git refuses it", function()
    store("default", "git", { token = OWN_TOKEN })
    local status = deploy("default", { repoName = "private", gitSecret = "git" })
    assert.matches("Secret git has a valid token", hint(status))
    assert.is_false(was_sent(SITE_TOKEN))
  end)

  it("is reported when it is absent or has no token, and is read again for a rerun", function()
    assert.matches("it has no key token or password", deploy_own({ Token = OWN_TOKEN }).message)
    assert.matches("spec.gitSecret none", deploy("team", { repoName = "public", gitSecret = "none" }, "none").message)
    store("team", "git", { token = OWN_TOKEN })
    local deployment = helpers.annotate(world, world:get("Deployment", "app", "team"), "rerun", "1")
    assert.equal("Running", deployment.status.phase)
  end)

  it("gives a run the certificates in its ca.crt, and not a key beside them", function()
    local certificate = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n"
    local bundle = BOM .. certificate:gsub("\n", "\r\n") .. "-----BEGIN PRIVATE KEY-----\nS0VZ\n"
    assert.equal("Running", deploy_own({ token = OWN_TOKEN, ["ca.crt"] = bundle }).phase)
    assert.matches(certificate, sent[1].ca, 1, true)
    assert.is_nil(world.rt.json.encode(world:list("ConfigMap", "team")):find("S0VZ"))
  end)

  it("is refused with a ca.crt that is not PEM", function()
    assert.matches("no certificate in PEM form", deploy_own({ token = OWN_TOKEN, ["ca.crt"] = "QUJD" }).message)
  end)

  it("is used for the servers that its annotations name", function()
    local annotations = { ["tekton.dev/git-0"] = "https://other.test", ["tekton.dev/git-1"] = HOST .. ":443/" }
    assert.equal("Running", deploy_own({ token = OWN_TOKEN }, { annotations = annotations }).phase)
  end)

  it("is scrubbed from its own Deployment's messages, and from no other tenant's", function()
    world:repository("team/app", FILES, "everyday-word")
    assert.equal("Running", deploy_own({ token = "everyday-word" }).phase)
    assert.equal("an everyday-word", world.rt.secret.scrub("an everyday-word"))

    function world.rt.git.resolve()
      return nil, { kind = "Invalid", retryable = false, message = "remote: everyday-word has expired" }
    end
    local status = deploy("team", { repoName = "public", gitSecret = "git" }, "echo")
    assert.matches("remote: <redacted> has expired", status.message)
  end)

  it("is given no file that another credential has read", function()
    local spec = { repoName = "public", parameters = "p.yaml" }
    assert.equal("Running", deploy("default", spec).phase)
    store("team", "git", { token = OWN_TOKEN })
    world:fail({ verb = "read", kind = "Git" })
    assert.equal("Pending", deploy("team", tables.merge(spec, { gitSecret = "git" })).phase)
  end)
end)

describe("a token", function()
  local SOURCES = {
    ["a gitSecret"] = function(credential)
      start()
      world:repository("team/app", FILES, SITE_TOKEN)
      return deploy_own(credential)
    end,
    ["the secret provider"] = function(credential)
      start()
      store(world.namespace, "git-token", credential)
      return deploy("default", { repoName = "private" })
    end,
    ["a site's provider"] = function(credential)
      local provider = "return { fetch = function() return { token = %q, username = %q } end }"
      local policy = { ["credentials/own.lua"] = provider:format(credential.token, credential.username or "") }
      start({ credentialProvider = "own" }, policy)
      return deploy("default", { repoName = "private" })
    end,
    ["IBM Secrets Manager"] = function(credential)
      start({ secretsManagerURL = "https://sm.example.test", secretsManagerSecretID = "id" })
      store("kube-system", "ibm-secret", { apiKey = "api-key" })
      world:route("https://iam.", { json = { access_token = "login-t0ken", expires_in = 3600 } })
      local secret = { secret_type = "username_password", username = credential.username, password = credential.token }
      world:route("https://sm.", { json = secret })
      return deploy("default", { repoName = "private" })
    end,
  }

  local function assert_refused(what, status)
    assert.equal("CredentialError", status.failureCategory)
    assert.matches(what .. " has a line break or another control character", status.message)
    assert.same({}, sent)
    assert.is_nil((stored("default") or ""):find("half"))
    assert.is_nil(world.rt.json.encode({ world.logs, world:list("Deployment"), world.recorded }):find("half"))
  end

  for name, deploy_with in pairs(SOURCES) do
    it("from " .. name .. " is refused with a control character, and no part of it is shown", function()
      for _, character in ipairs({ "\n", "\r", "\0", "\t", "\27", "\127", "\u{85}" }) do
        assert_refused("token", deploy_with({ token = "first-half" .. character .. "second-half" }))
      end
      assert_refused("user name", deploy_with({ token = SITE_TOKEN, username = "first-half\nsecond-half" }))
    end)

    it("from " .. name .. " may have a line end and a byte order mark", function()
      for _, form in ipairs({ "%s\n", "%s\r\n", BOM .. "%s\r\n", " %s \n\n" }) do
        local status = deploy_with({ token = form:format(SITE_TOKEN), username = form:format("bea") })
        assert.equal("Running", status.phase)
        assert.same({ "bea", SITE_TOKEN }, { sent[1].username, sent[1].password })
      end
    end)
  end
end)
