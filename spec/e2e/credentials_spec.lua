local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local GIT_SECRET = "github-ibm-pat"
local JOB = { ansible = { ansiblePlaybook = "playbook.yml" }, podTemplate = Site.UNSCHEDULED }

local function base64(text)
  return shell.run({ "base64", "--wrap=0" }, { stdin = text })
end

local function count(standin, path)
  return #standin:requests(function(request)
    return request.path:find(path)
  end)
end

local function wait_for_token(namespace, token)
  local encoded = base64(token)
  return eventually("the token in " .. namespace, function()
    local secret = api.get("Secret", GIT_SECRET, namespace)
    return secret.data.password == encoded and secret
  end)
end

local function wait_for_account(namespace)
  return eventually("the account in " .. namespace .. " to list the token", function()
    local account = api.get("ServiceAccount", "pipeline", namespace)
    return json.encode(account.secrets):find(GIT_SECRET, 1, true) and account
  end)
end

needs.describe("cluster", "credentials", function()
  local site
  lazy_setup(function()
    site = Site.start({ operator = false })
  end)
  lazy_teardown(function()
    site:stop()
  end)

  -- Each spec has a new operator, and so empty caches.
  local function start(settings)
    site:configure(settings or {})
    site.git:clear_requests()
    site.ibm:clear_requests()
    site:start_operator()
  end

  local function rotate(token)
    site.git:set({ token = token })
    site.ibm:put_secret(Site.SECRET_ID, token .. "\n")
  end

  after_each(function()
    site:clean()
    site.operator:stop()
    api.delete("Secret", GIT_SECRET, site.namespace)
    api.delete("ServiceAccount", "pipeline", site.namespace)
    rotate(Site.GIT_TOKEN)
    site.ibm:set({ api_key = Site.API_KEY })
    site:configure({
      credentialProvider = false,
      credentialRefresh = false,
      gitSecret = false,
      pipelineNamespaces = site.namespace,
    })
  end)

  describe("from IBM Cloud", function()
    it("cost one login, one secret and one pack for a burst of Deployments", function()
      for index = 1, 12 do
        site:deploy("burst-" .. index)
      end
      start()
      for index = 1, 12 do
        site:wait("burst-" .. index, "Running")
      end
      assert.equal(1, count(site.ibm, "^/identity/token$"))
      assert.equal(1, count(site.ibm, "^/api/v2/secrets/"))
      assert.equal(1, count(site.git, "git%-upload%-pack$"))
      local sent = site.git:requests()
      assert.same({ scheme = "Basic", user = "x-oauth-basic", password = Site.GIT_TOKEN }, sent[#sent].credentials)
    end)

    it("are fetched again as soon as Git refuses the token, with a new login if the old one is revoked", function()
      start()
      wait_for_token(site.namespace, Site.GIT_TOKEN)
      site.ibm:revoke_tokens()
      rotate("rotated-token")
      site:deploy("rotated")
      site:wait("rotated", "Running")
      assert.equal(2, count(site.ibm, "^/identity/token$"))
      assert.equal(base64("rotated-token"), api.get("Secret", GIT_SECRET, site.namespace).data.password)
    end)

    it("fail a Deployment when IAM refuses the key, and serve the next once it is accepted", function()
      site.ibm:set({ api_key = "another-key" })
      start()
      site:deploy("refused")
      local status = site:wait("refused", "Failed", "IBM Cloud IAM")
      assert.equal("CredentialError", status.failureCategory)
      assert.matches("400", status.message)
      assert.equal(0, #site.git:requests())

      site.ibm:set({ api_key = Site.API_KEY })
      site:deploy("accepted")
      site:wait("accepted", "Running")
    end)

    it("fail a Deployment when Git refuses the current token, or the secret has no value", function()
      site.git:set({ token = "another-token" })
      start()
      site:deploy("refused")
      assert.equal("CredentialError", site:wait("refused", "Failed", "Git refused access to app").failureCategory)

      site.ibm:put_secret(Site.SECRET_ID, { state = 5 })
      site:deploy("destroyed")
      assert.equal("CredentialError", site:wait("destroyed", "Failed", Site.SECRET_ID).failureCategory)
    end)

    it("keep a Deployment Pending while IAM or Secrets Manager is down", function()
      site.ibm:fault({ path = "identity/token", status = 503 })
      start()
      site:deploy("patient")
      assert.matches("503", site:wait("patient", "Pending", "IBM Cloud IAM").message)
      site.ibm:clear_faults()
      site.ibm:fault({ path = "secrets", status = 429, retry_after = 1, times = 1 })
      site:wait("patient", "Running")
    end)
  end)

  it("come from a Secret with the secret provider", function()
    api.create("Secret", "mine", { stringData = { token = "my-own-token\n" } }, site.operator_namespace)
    site.git:set({ token = "my-own-token" })
    start({ credentialProvider = "secret", gitSecret = "mine" })
    site:deploy("own")
    site:wait("own", "Running")
    wait_for_token(site.namespace, "my-own-token")
    assert.same({}, site.ibm:requests())
  end)

  it("never overwrite or delete the Secret that they come from", function()
    local source, other = site:add_namespace("source"), site:add_namespace("other")
    local fields = { type = "kubernetes.io/basic-auth", stringData = { password = Site.GIT_TOKEN } }
    fields.stringData.username = "x-oauth-basic"
    api.create("Secret", GIT_SECRET, fields, source)
    start({ credentialProvider = "secret", gitSecret = source .. "/" .. GIT_SECRET, pipelineNamespaces = source })
    wait_for_account(source)
    assert.equal(site.git.url, api.get("Secret", GIT_SECRET, source).metadata.annotations["tekton.dev/git-0"])

    api.patch("Secret", GIT_SECRET, { stringData = { password = "newer-token" } }, source)
    api.delete("ServiceAccount", "pipeline", source)
    wait_for_account(source)
    site:configure({ pipelineNamespaces = other })
    wait_for_token(other, "newer-token")
    assert.equal(base64("newer-token"), api.get("Secret", GIT_SECRET, source).data.password)
  end)

  it("are not sent, and are taken from the namespaces, with the none provider", function()
    start()
    wait_for_token(site.namespace, Site.GIT_TOKEN)
    site.operator:stop()
    site.git:set({ token = false })
    start({ credentialProvider = "none" })
    site:deploy("public")
    site:wait("public", "Running")
    for _, request in ipairs(site.git:requests()) do
      assert.is_nil(request.credentials)
    end
    assert.same({}, site.ibm:requests())
    assert.is_nil(api.get("Secret", GIT_SECRET, site.namespace))
  end)

  it("go to no host whose certificate is unknown, until caBundleConfigMap has its root", function()
    local roots = files.read(site.git.ca_file)
    finally(function()
      site:configure({ caBundle = roots, caBundleConfigMap = false })
    end)
    start({ caBundle = false })
    site:deploy("wary")
    assert.equal("CredentialError", site:wait("wary", "Failed", "no trusted connection").failureCategory)
    assert.same({}, site.ibm:requests())

    api.create("ConfigMap", "roots", { data = { ["ca-bundle.crt"] = roots } }, site.operator_namespace)
    site:configure({ caBundleConfigMap = "roots" })
    eventually("a login", function()
      return count(site.ibm, "^/identity/token$") > 0
    end)
    site:deploy("trusting")
    site:wait("trusting", "Running")
  end)

  describe("in pipelineNamespaces", function()
    it("reach the namespaces that match, early or late, and leave those that stop matching", function()
      local early, outside = site:add_namespace("team"), site:add_namespace("outside")
      api.create("ServiceAccount", "pipeline", { secrets = { { name = "theirs" } } }, early)
      start({ pipelineNamespaces = "team-*" })
      local secret = wait_for_token(early, Site.GIT_TOKEN)
      assert.equal("kubernetes.io/basic-auth", secret.type)
      assert.equal(base64("x-oauth-basic"), secret.data.username)
      assert.equal(site.git.url, secret.metadata.annotations["tekton.dev/git-0"])
      assert.matches("theirs", json.encode(wait_for_account(early).secrets))

      local late = site:add_namespace("team")
      wait_for_token(late, Site.GIT_TOKEN)
      assert.same({ { name = GIT_SECRET } }, wait_for_account(late).secrets)
      site:within(outside):deploy("uninvited")
      site:within(outside):wait("uninvited", "Running")
      assert.is_nil(api.get("Secret", GIT_SECRET, outside))
      assert.is_nil(api.get("ServiceAccount", "pipeline", outside))

      site:configure({ pipelineNamespaces = late })
      eventually("the token to leave", function()
        return not api.get("Secret", GIT_SECRET, early)
      end)
      assert.truthy(api.get("Secret", GIT_SECRET, late))
    end)

    it("come back after a deletion or an edit", function()
      start()
      wait_for_account(site.namespace)
      api.delete("Secret", GIT_SECRET, site.namespace)
      api.delete("ServiceAccount", "pipeline", site.namespace)
      wait_for_token(site.namespace, Site.GIT_TOKEN)
      wait_for_account(site.namespace)
      api.patch("Secret", GIT_SECRET, { stringData = { password = "edited" } }, site.namespace)
      api.patch("ServiceAccount", "pipeline", { secrets = json.null }, site.namespace)
      wait_for_token(site.namespace, Site.GIT_TOKEN)
      wait_for_account(site.namespace)
    end)

    it("follow a rotation with no Deployment to prompt them", function()
      start({ credentialRefresh = "1s" })
      wait_for_token(site.namespace, Site.GIT_TOKEN)
      rotate("rotated-token")
      wait_for_token(site.namespace, "rotated-token")
      assert.equal(1, count(site.ibm, "^/identity/token$"))
    end)
  end)

  it("appear in no log, status, Event, banner or pod, even when a service repeats them", function()
    site.ibm:fault({ path = "identity/token", status = 500, body = json.encode({ message = "bad " .. Site.API_KEY }) })
    site:start_operator({ flags = { "--zap-log-level=debug" } })
    site:deploy("job", JOB)
    site:wait("job", "Pending", "bad <redacted>")
    site.ibm:clear_faults()
    site:finish("job", "Failed")
    site:deploy("run")
    local message = "cannot clone with " .. Site.GIT_TOKEN
    local failed = { type = "Succeeded", status = "False", reason = "CreateRunFailed", message = message }
    api.patch_status("PipelineRun", site:run("run").metadata.name, { conditions = { failed } }, site.namespace)
    site:wait("run", "Failed", "cannot clone with <redacted>")
    site:event("run", "Unknown")
    site:event("job", "JobFailed")

    local bearer = site.ibm:requests(function(request)
      return request.credentials and request.credentials.token
    end)
    local places = { log = site.operator:log(), banners = json.encode(api.list("ConsoleNotification")) }
    for _, kind in ipairs({ "Deployment", "Event", "Job", "Pod", "ConfigMap" }) do
      places[kind] = json.encode(api.list(kind, site.namespace))
    end
    for place, content in pairs(places) do
      assert.matches("job", content, place)
      for _, secret in ipairs({ Site.API_KEY, Site.GIT_TOKEN, bearer[#bearer].credentials.token }) do
        assert.is_nil(content:find(secret, 1, true), place)
        assert.is_nil(content:find(base64(secret), 1, true), place)
      end
    end
  end)
end)
