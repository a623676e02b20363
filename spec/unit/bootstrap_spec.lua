local mock = require("deployer.mock")

local URL = "https://git.example.test/tasks.git"
local MAIN = "refs/heads/main"
local BINDING, GITOPS = "pipeline-clusteradmin-crb", "openshift-gitops"
local FORBIDDEN = { kind = "Forbidden", status = 403, retryable = false, message = "it is forbidden" }

local world

local function task(name, image)
  return ("{apiVersion: tekton.dev/v1, kind: Task, metadata: {name: %s}, spec: {steps: [{name: a, image: %s}]}}"):format(
    name,
    image or "one"
  )
end
local function config()
  return world:get("ConfigMap", "itz-deployer-config", world.namespace)
end
local function configure(data)
  world:patch(config(), { data = data })
end
local function namespace(name)
  world:apply({ apiVersion = "v1", kind = "Namespace", metadata = { name = name } })
  world:settle()
end
local function set_token(token)
  local metadata = { namespace = world.namespace, name = "git" }
  world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata, stringData = { token = token } })
end
local function ready(part)
  return world.metrics[('itz_deployer_bootstrap_ready{part="%s"}'):format(part)]
end
local function told(reason, subject)
  local messages = {}
  for _, event in ipairs(world:events(subject or world:get("Namespace", "default"))) do
    messages[#messages + 1] = event.reason == reason and event.message or nil
  end
  return table.concat(messages, "\n"), #messages
end
local function names(kind, within)
  local found = {}
  for index, object in ipairs(world:list(kind, within or "default")) do
    found[index] = object.metadata.name
  end
  return found
end
local function assert_at_rest(options)
  world:settle()
  world.writes = {}
  world:load(options or {})
  world:advance(700)
  assert.same({}, world.writes)
end
local function install_argo()
  world:install({ apiVersion = "argoproj.io/v1beta1", kind = "ArgoCD" })
  world:install({ apiVersion = "argoproj.io/v1alpha1", kind = "Application" })
  namespace(GITOPS)
end
local function instance()
  return world:get("ArgoCD", GITOPS, GITOPS)
end
local function application()
  return world:get("Application", "deployer-tekton-tasks", GITOPS)
end
local function make_available()
  world:patch(instance(), { status = { phase = "Available" } })
end

describe("an install that uses no optional part", function()
  it("is ready and quiet without the rights for them", function()
    world = mock.new()
    world:fail({ kind = "ClusterRoleBinding", failure = FORBIDDEN })
    world:fail({ kind = "Git" })
    assert_at_rest()
    for _, part in ipairs({ "run-access", "role-binding", "argocd", "tasks", "manifests" }) do
      assert.equal(1, ready(part), part)
    end
    for _, line in ipairs(world.logs) do
      assert.equal("debug", line.level, line.message)
    end
  end)
end)

describe("the account and the token", function()
  it("report a fault once, and its end", function()
    world = mock.new({ settings = { gitSecret = "git" } })
    world:advance(100)
    local message, count = told("BootstrapFailed")
    assert.same({ 0, 1 }, { ready("run-access"), count })
    assert.matches("run-access: cannot get the Git token", message, 1, true)
    set_token("a-token")
    world:advance(300)
    assert.same({ 1, "run-access: all is in place" }, { ready("run-access"), (told("BootstrapReady")) })
  end)

  it("are not ready while any namespace fails, until that one goes", function()
    world = mock.new({ settings = { pipelineNamespaces = "default team" } })
    world:settle()
    world:fail({ verb = "create", kind = "ServiceAccount", failure = FORBIDDEN })
    namespace("team")
    namespace("other")
    assert.equal(0, ready("run-access"))
    world:delete(world:get("Namespace", "team"))
    assert.equal(1, ready("run-access"))
  end)
end)

describe("the settings", function()
  it("may be absent beside the installation's defaults, and nothing is deleted", function()
    world = mock.new({ settings = { credentialProvider = "secret", gitSecret = "git" } })
    set_token("one")
    world:apply({
      apiVersion = "v1",
      kind = "ConfigMap",
      metadata = { namespace = world.namespace, name = "itz-deployer-defaults" },
    })
    world:settle()
    world:delete(config())
    world:advance(100)
    assert.same({ "github-ibm-pat" }, names("Secret"))
  end)

  it("may have a typo about shared Tasks, which stops no run that needs none", function()
    for key, value in pairs({ taskSync = "Direct", taskWait = "15", argoCDRepoURL = "git@example.test:tasks" }) do
      world = mock.new({ settings = { [key] = value } })
      assert.equal("Running", world:deploy({ ansible = { ansiblePlaybook = "site.yml" } }).status.phase)
    end
  end)
end)

describe("a Secret github-ibm-pat that is there already", function()
  before_each(function()
    world = mock.new({ settings = { credentialProvider = "secret", gitSecret = "git" } })
    set_token("one")
    world:settle()
  end)

  it("is claimed even if it has the right token, so that it can be revoked", function()
    world:patch(world:get("Secret", "github-ibm-pat"), { metadata = { labels = world.rt.json.null } })
    configure({ pipelineNamespaces = "other" })
    assert.same({}, names("Secret"))
  end)

  it("is reported if it has another type", function()
    world:apply({ apiVersion = "v1", kind = "Secret", metadata = { name = "github-ibm-pat" }, type = "Opaque" })
    world:settle()
    assert.matches("is of type Opaque", (told("BootstrapFailed")))
  end)
end)

describe("the role binding", function()
  local function binding()
    return world:get("ClusterRoleBinding", BINDING)
  end
  local function inherit()
    return world:apply({
      apiVersion = "rbac.authorization.k8s.io/v1",
      kind = "ClusterRoleBinding",
      metadata = { name = BINDING },
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = "default" } },
    })
  end
  before_each(function()
    world = mock.new({ settings = { pipelineNamespaces = "one, team-*, t?o, one" } })
    namespace("team-a")
  end)

  it("names only the namespaces that are named outright, and heals", function()
    configure({ pipelineClusterRole = "edit" })
    local subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = "one" } }
    assert.same(subjects, binding().subjects)
    world:patch(binding(), { subjects = { subjects[1], { kind = "User", name = "guest" } } })
    assert.same(subjects, binding().subjects)
    world:delete(binding())
    assert.equal("edit", binding().roleRef.name)
    assert_at_rest()
  end)

  it("goes, and says why, when only globs are left", function()
    configure({ pipelineClusterRole = "edit" })
    configure({ pipelineNamespaces = "*" })
    assert.is_nil(binding())
    assert.matches("names no namespace outright", (told("BootstrapFailed", config())))
  end)

  it("is replaced for another role, unless that may not be bound", function()
    configure({ pipelineClusterRole = "edit" })
    local old = binding()
    local clear = world:fail({ verb = "apply", kind = "ClusterRoleBinding", failure = FORBIDDEN })
    configure({ pipelineClusterRole = "admin" })
    assert.same({ old, 0 }, { binding(), ready("role-binding") })
    clear()
    world:advance(60)
    assert.same({ "admin", 1 }, { binding().roleRef.name, ready("role-binding") })
    assert.not_equal(old.metadata.uid, binding().metadata.uid)
  end)

  it("of the Go operator is left alone, then adopted, and only then removed", function()
    local old = inherit()
    world:settle()
    assert.same(old, binding())
    configure({ pipelineClusterRole = "cluster-admin" })
    assert.same({ old.metadata.uid, "one" }, { binding().metadata.uid, binding().subjects[1].namespace })
    configure({ pipelineClusterRole = "" })
    assert.is_nil(binding())
  end)
end)

describe("taskSync: direct", function()
  local function push(files, token)
    world:repository("tasks", { [MAIN] = files }, token)
    world:advance(61)
  end
  before_each(function()
    world = mock.new({ settings = { argoCDRepoURL = URL, pipelineNamespaces = "default team-*" } })
    push({ ["tasks/a/0.1/a.yaml"] = task("a"), ["tasks/b.yml"] = task("b") })
  end)

  it("takes the Tasks under tasks/ on the branch, as v1, into every namespace on the list", function()
    world:repository("tasks", { main = { ["tasks/tag.yaml"] = task("tag") } })
    push({
      ["tasks/old/old.yaml"] = [[
apiVersion: tekton.dev/v1beta1
kind: Task
metadata: {name: old, namespace: default}
spec: {steps: [{name: a, resources: {limits: {cpu: "1"}}}]}
]],
      ["tasks/old/tests/t.yaml"] = task("test"),
      ["tasks/old/catalog-info.yaml"] = "kind: Component",
      ["tasks/README.md"] = "# a: b: c",
      ["other.yaml"] = task("other"),
    })
    namespace("team-a")
    namespace("outside")
    assert.same({ { "old" }, { "old" }, {} }, { names("Task"), names("Task", "team-a"), names("Task", "outside") })
    assert.same({ limits = { cpu = "1" } }, world:get("Task", "old", "team-a").spec.steps[1].computeResources)
    assert.equal(1, ready("tasks"))
    assert_at_rest()
  end)

  it("follows the branch, and prunes only its own", function()
    world:apply(world.rt.yaml.objects(task("theirs"))[1])
    push({ ["tasks/a.yaml"] = task("a", "two"), ["tasks/c.yaml"] = task("c") })
    assert.same({ "a", "c", "theirs" }, names("Task"))
    assert.equal("two", world:get("Task", "a").spec.steps[1].image)
    assert.equal("tasks: deleted Task b", (told("BootstrapDeleted")))
    configure({ pipelineNamespaces = "team-*" })
    assert.same({ "theirs" }, names("Task"))
  end)

  it("heals a deletion, an added field and a lost label, even while Git is down", function()
    local spec = world:get("Task", "a").spec
    world:fail({ kind = "Git" })
    world:advance(61)
    assert.equal(0, ready("tasks"))
    world:delete(world:get("Task", "b"))
    assert.same(spec, world:patch(world:get("Task", "a"), { spec = { sidecars = { { name = "x" } } } }).spec)
    local healed = world:patch(world:get("Task", "a"), { metadata = { labels = world.rt.json.null } })
    assert.equal("tasks", healed.metadata.labels["techzone.ibm.com/bootstrap"])
    assert.same({ "a", "b" }, names("Task"))
    assert_at_rest()
  end)

  it("reports bad files, deletes nothing, and applies the rest", function()
    push({
      ["tasks/a/0.1/a.yaml"] = "a: 1\n b: 2\n",
      ["tasks/c1.yaml"] = task("c"),
      ["tasks/c2.yaml"] = task("c", "two"),
      ["tasks/map.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: map}}",
      ["tasks/run.yaml"] = "{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: run}, spec: {}}",
    })
    assert.same({ { "a", "b", "c" }, {}, {} }, { names("Task"), names("ConfigMap"), names("PipelineRun") })
    assert.equal("two", world:get("Task", "c").spec.steps[1].image)
    world:advance(300)
    local message, count = told("BootstrapFailed")
    assert.same({ 0, 1 }, { ready("tasks"), count })
    for _, words in ipairs({ "a.yaml: line 2", "c2.yaml: Task c takes the place", "map.yaml", "run.yaml" }) do
      assert.matches(words, message, 1, true)
    end
  end)

  it("goes on past a Task that the server refuses", function()
    push({ ["tasks/c.yaml"] = task("c, labels: {a: not a label}"), ["tasks/d.yaml"] = task("d") })
    assert.same({ "d" }, names("Task"))
    assert.matches("cannot write Task c", (told("BootstrapFailed")))
  end)

  it("prunes nothing when the folder is gone, a setting is unreadable, or it is off", function()
    push({ ["README.md"] = "" })
    assert.same({ { "a", "b" }, 0 }, { names("Task"), ready("tasks") })
    configure({ taskSync = "drect", pipelineNamespaces = "none" })
    configure({ taskSync = "off" })
    assert.same({ { "a", "b" }, 1 }, { names("Task"), ready("tasks") })
  end)

  for words, file in pairs({
    ["more than 16 MiB"] = { count = 17, folder = "tasks/", content = ("#"):rep(1024 * 1024) },
    ["more than 20000 files"] = { count = 20001, folder = "tasks/", content = "" },
    ["more than 20 folders deep"] = { count = 1, folder = "tasks/" .. ("a/"):rep(21), content = task("c") },
  }) do
    it("keeps the last commit in place of one with " .. words, function()
      local files = {}
      for index = 1, file.count do
        files[("%s%d.yaml"):format(file.folder, index)] = file.content
      end
      push(files)
      assert.same({ { "a", "b" }, 0 }, { names("Task"), ready("tasks") })
      assert.matches(words, (told("BootstrapFailed")))
    end)
  end

  it("waits for Tekton", function()
    world:uninstall("Task")
    world:advance(61)
    assert.equal("tasks: waiting for Tekton's kind Task to be installed", (told("BootstrapWaiting")))
    world:install({ apiVersion = "tekton.dev/v1", kind = "Task" })
    world:settle()
    assert.same({ "a", "b" }, names("Task"))
  end)

  for base, is_sent in pairs({
    ["https://GIT.example.test:443/org"] = true,
    [""] = false,
    ["https://git.example.test.other.test"] = false,
    ["https://git.example.test:8443"] = false,
    ["http://git.example.test"] = false,
  }) do
    it(("%s the token when gitBaseURL is %q"):format(is_sent and "sends" or "withholds", base), function()
      set_token("a-token")
      configure({ gitSecret = "git", gitBaseURL = base })
      push({ ["tasks/private.yaml"] = task("private") }, "a-token")
      assert.equal(is_sent, world:get("Task", "private") ~= nil)
    end)
  end
end)

describe("Argo CD", function()
  local function secret()
    return world:get("Secret", "ibm-connection-auth", GITOPS)
  end
  before_each(function()
    world = mock.new({ settings = { argoCDRepoURL = URL, taskSync = "argocd", gitSecret = "git" } })
    world:repository("tasks", { [MAIN] = { ["tasks/a.yaml"] = task("a") } })
    set_token("first-token")
  end)

  it("comes up in order, and is ready when the Application is", function()
    world:settle()
    assert.matches("operator to be installed", (told("BootstrapWaiting", config())))
    install_argo()
    world:advance(15)
    local spec = instance().spec
    assert.same(
      { "", "2Gi", "dex" },
      { spec.rbac.defaultPolicy, spec.controller.resources.limits.memory, spec.sso.provider }
    )
    assert.same({}, { spec.server.insecure, spec.kustomizeBuildOptions, secret(), application() })
    make_available()
    assert.equal(URL, world.rt.hash.unbase64(secret().data.url))
    assert.same({ URL, 0 }, { application().spec.source.repoURL, ready("argocd") })
    world:patch(application(), { status = { sync = { status = "Synced" }, health = { status = "Healthy" } } })
    assert.same({ 1, {} }, { ready("argocd"), names("Task") })
    assert_at_rest()
  end)

  it("takes away what is added to the Application's source and sync policy", function()
    install_argo()
    make_available()
    world:patch(
      application(),
      { spec = { source = { directory = { include = "none" } }, syncPolicy = { automated = { enabled = false } } } }
    )
    assert.same({}, { application().spec.source.directory.include, application().spec.syncPolicy.automated.enabled })
  end)

  it("has no route or OpenShift login on plain Kubernetes", function()
    world:uninstall("Route")
    install_argo()
    assert.same({}, { instance().spec.sso, instance().spec.server.route })
  end)

  it("sets only the resources of someone else's instance, and turns nothing on", function()
    configure({ taskSync = "off" })
    install_argo()
    local metadata, spec = { namespace = GITOPS, name = GITOPS }, { server = { replicas = 3 } }
    world:apply({ apiVersion = "argoproj.io/v1beta1", kind = "ArgoCD", metadata = metadata, spec = spec })
    configure({ taskSync = "argocd" })
    spec = instance().spec
    assert.same({ 3, "125m" }, { spec.server.replicas, spec.server.resources.requests.cpu })
    assert.same({}, { spec.rbac, spec.ha, spec.sso, spec.applicationSet, instance().metadata.labels })
    assert_at_rest()
  end)

  describe("once up", function()
    before_each(function()
      install_argo()
      make_available()
    end)

    it("heals each object", function()
      assert.equal("tasks", world:patch(application(), { spec = { source = { path = "x" } } }).spec.source.path)
      for _, object in ipairs({ secret, application, instance }) do
        world:delete(object())
        assert.is_table(object())
      end
    end)

    it("follows the token, also while the instance is down", function()
      world:patch(instance(), { status = { phase = "Pending" } })
      set_token("second-token")
      world:advance(301)
      assert.equal("second-token", world.rt.hash.unbase64(secret().data.password))
    end)

    it("takes the token away from a repository on another server", function()
      configure({ argoCDRepoURL = "https://other.example.test/tasks.git" })
      assert.is_nil(secret())
      assert.equal("https://other.example.test/tasks.git", application().spec.source.repoURL)
    end)

    it("reports the Application's error, and does not make it again", function()
      local old = world:patch(application(), { status = { conditions = { { type = "SyncError", message = "no" } } } })
      world:advance(700)
      assert.equal("argocd: Application deployer-tekton-tasks: no", (told("BootstrapFailed", config())))
      assert.same(old, application())
    end)

    it("is the default while the Application exists", function()
      configure({ taskSync = "" })
      assert.same({}, names("Task"))
      world:delete(application())
      assert.same({ { "a" } }, { names("Task"), application(), secret() })
    end)

    it("is left alone under off, and makes way under direct", function()
      configure({ taskSync = "off" })
      assert.is_table(application())
      configure({ taskSync = "direct" })
      assert.same({ { "a" } }, { names("Task"), application(), secret() })
      assert.is_table(instance())
    end)

    it("may write Tekton's kinds in its destination, and in an earlier one until it has moved out", function()
      local NAME = "itz-deployer-argocd-tasks"
      local function synced(destination)
        local sync = { status = "Synced", comparedTo = { destination = { namespace = destination } } }
        world:patch(application(), { status = { sync = sync } })
      end
      assert.equal("openshift-gitops-argocd-application-controller", world:get("RoleBinding", NAME).subjects[1].name)
      synced("default")
      namespace("one")
      configure({ pipelineNamespaces = "one" })
      assert.same({ { NAME }, { NAME } }, { names("RoleBinding"), names("RoleBinding", "one") })
      synced("one")
      assert.same({ {}, {}, { NAME } }, { names("RoleBinding"), names("Role"), names("Role", "one") })
      configure({ taskSync = "direct" })
      assert.same({ {}, {} }, { names("RoleBinding", "one"), names("Role", "one") })
    end)

    it("fills the first named namespace if default is not on the list", function()
      configure({ pipelineNamespaces = "team-* one two" })
      assert.equal("one", application().spec.destination.namespace)
    end)
  end)
end)

describe("a Deployment whose Pipeline needs the Task greet", function()
  local function status()
    return world:get("Deployment", "app").status
  end
  local function assert_waits()
    assert.same({ "Pending", "WaitingForTask" }, { status().phase, status().conditions[1].reason })
    assert.matches("Waiting for the shared Task greet", status().message)
    assert.same({}, names("PipelineRun"))
  end
  before_each(function()
    world = mock.new({ settings = { argoCDRepoURL = URL } })
    world:repository("tasks", { [MAIN] = { ["tasks/greet.yaml"] = task("greet") } })
  end)

  it("waits for it, holds up no other, and starts as it comes", function()
    local clear = world:fail({ verb = "create", kind = "Task" })
    world:deploy()
    assert_waits()
    assert.equal("Running", world:deploy({ ansible = { ansiblePlaybook = "site.yml" } }, { name = "job" }).status.phase)
    clear()
    world:advance(1)
    assert.equal("Running", status().phase)
  end)

  it("gets a Task that was pushed a moment ago, at once", function()
    world:repository("tasks", { [MAIN] = { ["tasks/a.yaml"] = task("a") } })
    world:settle()
    world:repository("tasks", { [MAIN] = { ["tasks/greet.yaml"] = task("greet") } })
    assert.same({ "Running", { "greet" } }, { world:deploy().status.phase, names("Task") })
  end)

  it("starts with a warning if the repository has no such Task", function()
    world:repository("tasks", { [MAIN] = { ["tasks/a.yaml"] = task("a") } })
    local deployment = world:deploy()
    assert.equal("Running", deployment.status.phase)
    assert.matches("Task greet", (told("TaskNotShared", deployment)))
  end)

  it("fails after taskWait if the repository cannot be read", function()
    configure({ argoCDRepoURL = "https://git.example.test/absent.git", taskWait = "10m" })
    world:deploy()
    world:advance(599)
    assert_waits()
    world:advance(2)
    assert.equal("ConfigError", status().failureCategory)
    assert.matches("600 s of waiting for the shared Task greet: .*404", status().message)
  end)

  describe("while the Tasks cannot be read", function()
    before_each(function()
      configure({ argoCDRepoURL = "https://git.example.test/absent.git" })
    end)
    local function run_of(tasks)
      return ("{apiVersion: tekton.dev/v1, kind: PipelineRun, spec: {pipelineSpec: {%s}}}"):format(tasks)
    end

    it("starts with sync off, and outside the list", function()
      assert.equal("Running", world:deploy({}, { namespace = "outside" }).status.phase)
      configure({ taskSync = "off" })
      assert.equal("Running", world:deploy().status.phase)
    end)

    it("starts if the namespace has it", function()
      world:apply(world.rt.yaml.objects(task("greet"))[1])
      assert.equal("Running", world:deploy().status.phase)
    end)

    it("does not wait for the release's own Task, a resolver's or a custom one", function()
      local run = run_of([[tasks: [{name: a, taskRef: {name: own}}, {name: b, taskRef: {resolver: hub, name: x}},
        {name: c, taskRef: {apiVersion: example.test/v1, kind: Wait, name: x}}] ]])
      world:repository("app", { v1 = { ["pipelinerun.yaml"] = run, ["pipeline.yaml"] = task("own") } })
      assert.equal("Running", world:deploy().status.phase)
    end)

    it("waits for a finally Task of a Pipeline in the namespace", function()
      local spec = { finally = { { name = "a", taskRef = { name = "greet" } } } }
      world:apply({ apiVersion = "tekton.dev/v1", kind = "Pipeline", metadata = { name = "resident" }, spec = spec })
      local run = "{apiVersion: tekton.dev/v1, kind: PipelineRun, spec: {pipelineRef: {name: resident}}}"
      world:repository("app", { v1 = { ["pipelinerun.yaml"] = run } })
      world:deploy()
      assert_waits()
    end)
  end)

  describe("under Argo CD", function()
    before_each(function()
      configure({ taskSync = "argocd" })
      install_argo()
      make_available()
      world:deploy()
    end)

    it("waits until the Application has applied it", function()
      world:patch(application(), { status = { resources = { { kind = "Task", name = "greet" } } } })
      assert_waits()
      world:apply(world.rt.yaml.objects(task("greet"))[1])
      world:patch(application(), { status = { sync = { status = "Synced" } } })
      assert.equal("Running", status().phase)
    end)

    it("waits while it is on the branch, and starts once neither that nor the Application has it", function()
      world:patch(application(), { status = { resources = { { kind = "Task", name = "other" } } } })
      assert_waits()
      world:repository("tasks", { [MAIN] = { ["tasks/other.yaml"] = task("other") } })
      world:advance(31)
      assert.equal("Running", status().phase)
    end)
  end)
end)

describe("shipped objects", function()
  local SMOKE = "itz-deployer-smoke-test"
  local function map(metadata, data)
    return ("{apiVersion: v1, kind: ConfigMap, metadata: {%s}, data: {%s}}\n"):format(metadata, data or "a: b")
  end

  it("include a smoke test, which follows the list of namespaces and heals", function()
    world = mock.new({ settings = { pipelineNamespaces = "default team-*" } })
    namespace("team-a")
    local spec = world:get("Pipeline", SMOKE, "team-a").spec
    assert.same(spec, world:patch(world:get("Pipeline", SMOKE), { spec = { description = "edited" } }).spec)
    world:delete(world:get("Pipeline", SMOKE))
    configure({ pipelineNamespaces = "default" })
    assert.same({ { SMOKE }, {} }, { names("Pipeline"), names("Pipeline", "team-a") })
  end)

  it("go to the cluster, to the namespace that they name, or to those on the list", function()
    local policy = {
      ["maps.yaml"] = map("name: each") .. "---\n" .. map("name: one, namespace: later"),
      ["role.yaml"] = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'site:role', namespace: x}}",
      ["engines.helm.values.yaml"] = "replicas: 1",
      ["site.lua"] = 'asset("engines/helm/values.yaml") return {}',
    }
    world = mock.new({ policy = policy })
    namespace("later")
    assert.same({ { "each" }, { "one" } }, { names("ConfigMap"), names("ConfigMap", "later") })
    world:delete(world:get("ClusterRole", "site:role"))
    assert.is_table(world:get("ClusterRole", "site:role"))
    assert_at_rest({ policy = policy })
  end)

  it("wait quietly for their kind", function()
    world = mock.new({ policy = { ["a.yaml"] = "{apiVersion: example.test/v1, kind: Mouse, metadata: {name: a}}" } })
    world:settle()
    assert.equal(1, ready("manifests"))
    world:install({ apiVersion = "example.test/v1", kind = "Mouse" })
    world:settle()
    assert.same({ "a" }, names("Mouse"))
  end)

  it("lose a field that the file loses, and stay when the file goes", function()
    world = mock.new({ policy = { ["a.yaml"] = map("name: a", "a: b, c: d") } })
    world:settle()
    for _, policy in ipairs({ { ["a.yaml"] = map("name: a") }, {} }) do
      world:load({ policy = policy })
      world:settle()
      assert.same({ a = "b" }, world:get("ConfigMap", "a").data)
    end
  end)

  it("of the site win over the bundled ones, also while its policy is broken", function()
    local own = ("{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {name: %s}, spec: {description: x}}"):format(
      SMOKE
    )
    world = mock.new({ policy = { ["a.yaml"] = own } })
    world:settle()
    world:load({})
    world.rt.policy.fault = "broken"
    world:settle()
    assert.same({ description = "x" }, world:get("Pipeline", SMOKE).spec)
  end)

  it("are turned off by an empty file of the same name", function()
    world = mock.new({ policy = { ["manifests.smoke-test.yaml"] = "" } })
    world:settle()
    assert.same({}, names("Pipeline"))
  end)

  it("go on past one that is refused", function()
    world = mock.new({ policy = { ["a.yaml"] = map("name: a") } })
    world:fail({ verb = "apply", kind = "ConfigMap", failure = FORBIDDEN })
    world:settle()
    assert.same({ { SMOKE }, 0 }, { names("Pipeline"), ready("manifests") })
    assert.matches("cannot write ConfigMap a", (told("BootstrapFailed")))
  end)

  for message, content in pairs({
    ["bad.yaml:2: "] = "a: 1\n b: 2\n",
    ["bad.yaml:3: the ConfigMap has no metadata.name"] = map("name: a") .. "---\n" .. map(""),
    ["bad.yaml:1: the ConfigMap must have text"] = map("name: a, labels: {a: 1}"),
    ["bad.yaml:1: the Secret cannot be shipped"] = "{apiVersion: v1, kind: Secret, metadata: {name: a}}",
    ["bad.yaml:1: document 1 is not a Kubernetes object"] = "a: b\n---\n" .. map("name: a"),
    ["bad.yaml:1: the ConfigMap has no apiVersion"] = "{kind: ConfigMap, metadata: {name: a}}",
  }) do
    it("reject the policy with " .. message, function()
      local loaded, problem = pcall(mock.new, { policy = { ["bad.yaml"] = content } })
      assert.is_false(loaded)
      assert.equal(message, problem:sub(1, #message))
    end)
  end

  it("are not the fixtures beside a health script", function()
    local fixture = "{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: a}}"
    local own = mock.new({ policy = { ["health/argoproj.io/Rollout/testdata/a.yaml"] = fixture } })
    assert.same({}, own.require("reconcile.bootstrap.shipped").site)
  end)

  it("leave plain data beside site.lua to the site, and refuse it in manifests/", function()
    local site = 'assert(asset("defaults.yaml") == "kind: small") return {}'
    mock.new({ policy = { ["site.lua"] = site, ["defaults.yaml"] = "kind: small" } })
    local _, problem = pcall(mock.new, { policy = { ["manifests.defaults.yaml"] = "a: b" } })
    assert.matches("document 1 is not a Kubernetes object", problem)
  end)
end)
