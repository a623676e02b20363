local Git = require("spec.support.standins.git")
local Gitea = require("spec.support.gitea")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")
local tables = require("scripts.lib.tables")

local PLAYBOOK = { ansiblePlaybook = "playbook.yml" }
local LATE_NODE = "spec.example.test/tenants"

needs.describe({ "cluster", "node", "gitea" }, "tenants, with a real Gitea and the shipped rights,", function()
  local site, gitea, tokens, alice, bea, private

  local function host_of(server)
    return server.url:match("//(.*)")
  end

  ---A namespace outside pipelineNamespaces, whose account `deployer` may read its Secrets.
  local function tenant(prefix)
    local within = site:within(site:add_namespace(prefix))
    api.create("ServiceAccount", "deployer", {}, within.namespace)
    within:allow_reading("deployer")
    return within
  end

  local function store(within, name, values)
    api.create("Secret", name, { stringData = values }, within.namespace)
  end

  local function deploy(within, name, spec)
    local defaults = { release = "v1.0.0", serviceAccountName = "deployer", repoName = false }
    return within:deploy(name, tables.merge(defaults, spec))
  end

  local function assert_refused(within, name, words, hint)
    local status = within:wait(name, "Failed", words)
    assert.is_nil(status.commit)
    assert.matches(hint, status.diagnostics[1].remediationHint, 1, true)
    return status
  end

  lazy_setup(function()
    gitea, tokens = Gitea.start(), {}
    for _, user in ipairs({ "platform", "alice", "bea" }) do
      tokens[user] = gitea:add_user(user)
    end
    gitea:repository("platform/app", Site.FILES)
    private = gitea:repository(
      "alice/app",
      tables.merge(Site.FILES, {
        ["manifests/map.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: rolled-out}}",
      })
    )
    site = Site.start({ shipped_rights = true, operator = false })
    store(site:within(site.operator_namespace), "git-token", { token = tokens.platform })
    alice, bea = tenant("alice"), tenant("bea")
    store(alice, "git", { token = tokens.alice })
    store(bea, "git", { token = tokens.bea })
    site:configure({
      gitBaseURL = gitea.url .. "/platform",
      credentialProvider = "secret",
      gitSecret = "git-token",
      credentialNamespaces = false,
      caBundle = files.read(gitea.ca_file),
    })
    site:start_operator()
  end)
  lazy_teardown(function()
    kubectl.run({ "label", "nodes", "--all", LATE_NODE .. "-" })
    site:stop()
    gitea:stop()
    for user, token in pairs(tokens) do
      assert.is_nil(site:log():find(token, 1, true), user)
    end
  end)

  it("keep the site's token to the namespaces that the settings name", function()
    site:deploy("ours", { release = "v1.0.0", ansible = PLAYBOOK })
    site:wait("ours", "Succeeded", nil, 240)
    deploy(bea, "by-name", { repoName = "app" })
    deploy(bea, "by-url", { repoURL = gitea.url .. "/platform/app.git" })
    for _, name in ipairs({ "by-name", "by-url" }) do
      assert_refused(bea, name, "Git refused access", "is not in the setting credentialNamespaces")
    end
    assert.is_nil(api.get("Secret", "github-ibm-pat", bea.namespace))
  end)

  it("cannot tell a repository that another has just read from one that does not exist", function()
    deploy(alice, "own", { repoURL = private.url, gitSecret = "git" })
    assert.equal(private:head(), alice:wait("own", "Running").commit)

    local function message(name, url, release)
      deploy(bea, name, { repoURL = url, release = release, gitSecret = "git" })
      local status = assert_refused(bea, name, "HTTP 404", "Secret git has a valid token")
      return status.message:match(": [^:]*$")
    end
    local absent = message("absent", gitea.url .. "/alice/none.git")
    assert.equal(absent, message("by-tag", private.url))
    assert.equal(absent, message("by-commit", private.url, private:head()))
    assert.equal(absent, message("no-such-tag", private.url, "v9"))
  end)

  it("use no Secret that their account may not read, and no host outside gitHosts", function()
    api.create("ServiceAccount", "nobody", {}, alice.namespace)
    deploy(alice, "no-right", { repoURL = private.url, gitSecret = "git", serviceAccountName = "nobody" })
    assert_refused(alice, "no-right", "forbidden", "service account nobody needs the right")

    deploy(alice, "elsewhere", { repoURL = site.app.url, gitSecret = "git" })
    assert_refused(alice, "elsewhere", "gitHosts", host_of(site.git))
    assert.same({}, site.git:requests())
  end)

  it("roll out manifests, and then a child that has a repoURL of its own", function()
    local rules = { { apiGroups = { "" }, resources = { "configmaps" }, verbs = { "*" } } }
    api.create("Role", "maps", { rules = rules }, alice.namespace)
    local account = "--serviceaccount=" .. alice.namespace .. ":deployer"
    kubectl.run({ "create", "rolebinding", "maps", "--role=maps", account, "--namespace", alice.namespace })
    local source = { repoURL = private.url, release = "v1.0.0", gitSecret = "git", serviceAccountName = "deployer" }
    deploy(alice, "rollout", tables.merge(source, { manifests = { path = "manifests" }, postDeployment = source }))
    alice:wait("rollout", "Succeeded")
    assert.truthy(api.get("ConfigMap", "rolled-out", alice.namespace))
    assert.equal(private:head(), alice:wait("rollout-post-deploy", "Running").commit)
  end)

  it("clone in a pod that has a PipelineRun's pod template, as a step's has", function()
    store(alice, "with-roots", { username = "alice", password = tokens.alice, ["ca.crt"] = files.read(gitea.ca_file) })
    deploy(alice, "steps", { repoURL = private.url, gitSecret = "with-roots" })
    local run_template = alice:run("steps").spec.taskRunTemplate
    local step = {
      name = "step",
      image = cluster.RUNNER_IMAGE,
      command = { "git", "clone", private.url, "/tmp/source" },
      env = run_template.podTemplate.env,
      securityContext = { allowPrivilegeEscalation = false, capabilities = { drop = { "ALL" } } },
      terminationMessagePolicy = "FallbackToLogsOnError",
    }
    local spec = {
      containers = { step },
      volumes = run_template.podTemplate.volumes,
      serviceAccountName = run_template.serviceAccountName,
      securityContext = { runAsNonRoot = true, runAsUser = 1001, seccompProfile = { type = "RuntimeDefault" } },
      restartPolicy = "Never",
    }
    api.create("Pod", "step", { spec = spec }, alice.namespace)
    local ended = eventually("the step to end", function()
      return api.get("Pod", "step", alice.namespace).status.containerStatuses[1].state.terminated
    end, 120)
    assert.equal(0, ended.exitCode, ended.message)
  end)

  it("get from an empty namespace to Succeeded with the commands of docs/guides/tenants.md", function()
    local contents = {}
    for _, name in ipairs({ "install.yml", "parameters.yaml" }) do
      contents[name] = files.read("examples/content/hello/" .. name)
    end
    gitea:repository("bea/hello", contents)
    kubectl.apply(files.read("deploy/operator/user-roles.yaml"))
    eventually("`admin` to include Deployments", function()
      return json.encode(api.get("ClusterRole", "admin").rules):find("techzone")
    end)
    local certificate, key = cluster.client_certificate("bea")
    local kubeconfigs = {
      ["The administrator"] = cluster.admin_kubeconfig(),
      ["The tenant"] = cluster.kubeconfig({ user = { ["client-certificate"] = certificate, ["client-key"] = key } }),
    }
    local folder, output = files.temp_dir({ token = tokens.bea .. "\n" }), nil
    site:within("team-b")
    for heading, section in files.read("docs/guides/tenants.md"):gmatch("### ([^\n]+)(.-)\n%f[#]") do
      for block in section:gmatch("```sh\n(.-)```") do
        local script = block:gsub("git%.example%.com", host_of(gitea))
        script = script:gsub("%-n itz%-deployer", "-n " .. site.operator_namespace)
        local options = { cwd = folder, env = { KUBECONFIG = kubeconfigs[heading] }, timeout = 300 }
        local result = shell.try({ "sh", "-ec", script }, options)
        assert(result.ok, result.stderr .. json.encode(api.list("Deployment", "team-b")))
        output = result.stdout
      end
    end
    assert.matches("Hello, world!$", output)
    assert.equal("Succeeded", api.get("Deployment", "hello", "team-b").status.phase)
    assert.is_nil(api.get("Secret", "github-ibm-pat", "team-b"))
  end)

  describe("on a host with a certificate authority of its own,", function()
    local TOKEN = "partner-t0ken-5e1f"
    local partner, other, repository, reader

    lazy_setup(function()
      local ca_dir = files.temp_dir()
      partner = Git.start({ token = TOKEN, ca_dir = ca_dir })
      other = Git.start({ token = TOKEN, ca_dir = ca_dir })
      repository, reader = partner:repository("org/app", Site.FILES), tenant("reader")
      repository:tag("v1.0.0")
      site.operator:stop() -- so that the edit is seen before the Deployments
      site:configure({
        gitHosts = host_of(partner) .. " " .. host_of(gitea),
        credentialNamespaces = site.namespace .. " " .. reader.namespace,
      })
      site:start_operator()
      store(alice, "partner", {
        username = "x-oauth-basic\r\n",
        token = "\239\187\191" .. TOKEN .. "\r\n",
        ["ca.crt"] = files.read(partner.ca_file):gsub("\n", "\r\n"),
      })
    end)
    lazy_teardown(function()
      partner:stop()
      other:stop()
    end)

    it("clone in a pod with a Secret as Windows saves it, whose roots serve nobody else", function()
      deploy(alice, "windows", { repoURL = repository.url, gitSecret = "partner", ansible = PLAYBOOK })
      alice:wait("windows", "Succeeded", nil, 240)
      store(bea, "no-roots", { token = TOKEN })
      deploy(bea, "no-roots", { repoURL = repository.url, gitSecret = "no-roots" })
      assert_refused(bea, "no-roots", "no trusted connection", "ca.crt")
    end)

    it("let a pod take the token to no server that it is redirected to", function()
      local spec = { repoURL = repository.url, gitSecret = "partner", ansible = PLAYBOOK }
      deploy(alice, "moved", tables.merge(spec, { podTemplate = { nodeSelector = { [LATE_NODE] = "yes" } } }))
      alice:run("moved")
      partner:fault({ redirect = other:repository("org/app", Site.FILES).url .. "/info/refs?service=git-upload-pack" })
      kubectl.run({ "label", "nodes", "--all", LATE_NODE .. "=yes" })
      assert.equal("CredentialError", alice:wait("moved", "Failed", nil, 240).failureCategory)
      assert.is_true(#other:requests() > 0)
      for _, request in ipairs(other:requests()) do
        assert.is_nil(request.credentials)
      end
    end)

    it("start no pod that could not clone what the operator read with the site's token", function()
      deploy(reader, "private", { repoName = "app", ansible = PLAYBOOK })
      assert.equal("CredentialError", reader:wait("private", "Failed", "pod cannot clone").failureCategory)
      assert.same({}, api.list("Job", reader.namespace))

      gitea:repository("platform/open", Site.FILES, { public = true })
      deploy(reader, "public", { repoName = "open", ansible = PLAYBOOK, podTemplate = Site.UNSCHEDULED })
      assert.is_nil(json.encode(reader:run("public")):find("github-ibm-pat", 1, true))
    end)
  end)
end)
