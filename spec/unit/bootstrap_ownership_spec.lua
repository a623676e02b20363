-- What the bootstrap must leave alone. spec/e2e/bootstrap_spec.lua has the cases that depend on the API server or on Git.
local mock = require("deployer.mock")

local URL, MAIN = "https://git.example.test/tasks.git", "refs/heads/main"
local RBAC, BINDING = "rbac.authorization.k8s.io", "pipeline-clusteradmin-crb"
local GITOPS, APPLICATION, REPOSITORY = "openshift-gitops", "deployer-tekton-tasks", "ibm-connection-auth"
local SMOKE, TOKEN = "itz-deployer-smoke-test", "github-ibm-pat"
local KEEP_MARKS = {
  { annotations = { ["helm.sh/resource-policy"] = "keep" } },
  { annotations = { ["argocd.argoproj.io/sync-options"] = "Prune=false" } },
  { labels = { ["kustomize.toolkit.fluxcd.io/prune"] = "disabled" } },
}

local world

local function start(settings, policy)
  world = mock.new({ settings = settings, policy = policy })
  local metadata = { namespace = world.namespace, name = "git" }
  world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata, stringData = { token = "site-token" } })
  for _, name in ipairs({ "team", "other", GITOPS }) do
    world:apply({ apiVersion = "v1", kind = "Namespace", metadata = { name = name } })
  end
  world:settle()
end
local function configure(data)
  world:patch(world:get("ConfigMap", "itz-deployer-config", world.namespace), { data = data })
end
local function complaints(subject)
  local messages = {}
  for _, event in ipairs(world:events(subject or world:get("ConfigMap", "itz-deployer-config", world.namespace))) do
    messages[#messages + 1] = event.reason == "BootstrapFailed" and event.message or nil
  end
  return table.concat(messages, "\n")
end
local function complaints_of(namespace)
  return complaints(world:get("Namespace", namespace))
end
local function assert_untouched(object)
  world:advance(130)
  assert.same(object, world:get(object.kind, object.metadata.name, object.metadata.namespace))
end
---As `kubectl get -o yaml`, an edit and `kubectl create` make one.
local function copy(object, namespace, name)
  local metadata = object.metadata
  object.metadata = { namespace = namespace, name = name, labels = metadata.labels, annotations = metadata.annotations }
  return world:apply(object)
end

describe("the shared Tasks", function()
  local function task(name, image, metadata)
    metadata = metadata or {}
    metadata.name = name
    local spec = { steps = { { name = "a", image = image or "one" } } }
    return { apiVersion = "tekton.dev/v1", kind = "Task", metadata = metadata, spec = spec }
  end
  local function push(files)
    local contents = { ["tasks/README.md"] = "" }
    for name, content in pairs(files) do
      contents[("tasks/%s.yaml"):format(name)] = type(content) == "table" and world.rt.json.encode(content) or content
    end
    world:repository("tasks", { [MAIN] = contents })
    world:advance(61)
  end
  local function image_of(name)
    return world:get("Task", name).spec.steps[1].image
  end
  before_each(function()
    start({ argoCDRepoURL = URL })
    push({ a = task("a") })
  end)

  it("give way to a tenant's Task of the same name, until that is deleted", function()
    local theirs = world:apply(task("b", "theirs"))
    push({ b = task("b"), c = task("c") })
    assert_untouched(theirs)
    assert.matches("Task b is left as it is", complaints_of("default"))
    world:delete(theirs)
    world:advance(61)
    assert.same({ "one", "one" }, { image_of("b"), image_of("c") })
  end)

  it("neither claim nor prune a tenant's Task that equals the branch's", function()
    local theirs = world:apply(task("b"))
    push({ b = task("b") })
    push({})
    assert_untouched(theirs)
    assert.not_matches("Task b", complaints_of("default"))
  end)

  it("spare a copy that a tenant has made, labels and all", function()
    assert_untouched(copy(world:get("Task", "a"), "default", "my-a"))
    assert_untouched(copy(world:get("Task", "a"), "other", "a"))
  end)

  it("take over the Go operator's, also where Tekton's webhook answers the dry run", function()
    for _, name in ipairs({ "b", "c" }) do
      assert(world.rt.kube.apply(task(name, "stale", { namespace = "default" }), { manager = "itz-deployer-operator" }))
    end
    push({ b = task("b") })
    local message = 'admission webhook "validation.webhook.pipeline.tekton.dev" denied the request: missing field(s)'
    world:fail({ verb = "apply", kind = "Task", failure = { kind = "BadRequest", status = 400, message = message } })
    push({ b = task("b"), c = task("c") })
    assert.same({ "one", "one" }, { image_of("b"), image_of("c") })
  end)

  it("take nothing over while the API server cannot say whose it is", function()
    local theirs = world:apply(task("b", "theirs"))
    world:fail({ verb = "apply", kind = "Task" })
    push({ b = task("b") })
    assert_untouched(theirs)
  end)

  it("take over from Argo CD only once its Application has gone", function()
    configure({ taskSync = "direct" })
    world:install({ apiVersion = "argoproj.io/v1alpha1", kind = "Application" })
    local metadata = { namespace = GITOPS, name = APPLICATION }
    local application = world:apply({ apiVersion = "argoproj.io/v1alpha1", kind = "Application", metadata = metadata })
    local tracking = { ["argocd.argoproj.io/tracking-id"] = APPLICATION .. ":tekton.dev/Task:default/b" }
    world:apply(task("b", "stale", { annotations = tracking }))
    world:apply(task("c", "stale", { labels = { ["app.kubernetes.io/instance"] = APPLICATION } }))
    push({ b = task("b"), c = task("c") })
    assert.same({ "stale", "stale" }, { image_of("b"), image_of("c") })
    world:delete(application)
    assert.same({ "one", "one" }, { image_of("b"), image_of("c") })
  end)

  it("keep current, and prune, what has only the label", function()
    local labels = { ["techzone.ibm.com/bootstrap"] = "tasks" }
    configure({ taskSync = "off" })
    world:apply(task("b", "stale", { labels = labels }))
    world:apply(task("gone", "stale", { labels = labels }))
    push({ b = task("b") })
    configure({ taskSync = "direct" })
    assert.same({ "one" }, { image_of("b"), world:get("Task", "gone") })
  end)

  it("keep a Task that has moved into a file that cannot be read, until that is fixed", function()
    push({ moved = "a: 1\n b: 2\n" })
    assert.is_table(world:get("Task", "a"))
    assert.matches("not deleted until tasks/moved.yaml is read: Task a", complaints_of("default"), 1, true)
    push({ moved = task("b") })
    assert.is_nil(world:get("Task", "a"))
  end)

  for _, mark in ipairs(KEEP_MARKS) do
    it("honour " .. next(mark.annotations or mark.labels) .. ", from the file or from the cluster", function()
      world:patch(world:get("Task", "a"), { metadata = mark })
      push({ a = task("a", "two"), b = task("b", "two", { labels = mark.labels, annotations = mark.annotations }) })
      push({})
      configure({ pipelineNamespaces = "other" })
      assert.same({ "two", "two" }, { image_of("a"), image_of("b") })
    end)
  end

  it("lose a label that the file loses, and keep one that somebody added", function()
    push({ a = task("a", "one", { labels = { ours = "1" } }) })
    world:patch(world:get("Task", "a"), { metadata = { labels = { theirs = "1" } } })
    push({ a = task("a") })
    local labels = world:get("Task", "a").metadata.labels
    assert.same({ "1" }, { labels.theirs, labels.ours })
  end)
end)

describe("shipped objects", function()
  local function map(name, namespace, data)
    return { apiVersion = "v1", kind = "ConfigMap", metadata = { name = name, namespace = namespace }, data = data }
  end
  local function ship(metadata)
    local content = ("{apiVersion: v1, kind: ConfigMap, metadata: {%s}, data: {a: site}}"):format(metadata)
    world:load({ policy = { ["a.yaml"] = content } })
    world:settle()
  end
  before_each(function()
    start({ pipelineNamespaces = "default team" })
  end)

  it("give way to a tenant's object of the same name, and never delete it", function()
    local theirs = world:apply(map("each", "team", { a = "tenant" }))
    ship("name: each")
    assert.matches("ConfigMap each is left as it is", complaints_of("team"))
    configure({ pipelineNamespaces = "default" })
    assert_untouched(theirs)
  end)

  it("write nothing over an object that cannot be read", function()
    local theirs = world:apply(map("each", "team", { a = "tenant" }))
    world:fail({ verb = "get", kind = "ConfigMap" })
    ship("name: each")
    assert_untouched(theirs)
  end)

  it("set their fields on an object that the file names outright, which stays its owner's", function()
    world:apply(map("one", "other", { b = "theirs" }))
    ship("name: one, namespace: other")
    world:patch(world:get("ConfigMap", "one", "other"), { data = { a = "edited" } })
    ship("name: one")
    local adopted = world:get("ConfigMap", "one", "other")
    assert.same({ { a = "site", b = "theirs" } }, { adopted.data, adopted.metadata.labels["techzone.ibm.com/install"] })
    assert.equal(world.namespace, world:get("ConfigMap", "one", "team").metadata.labels["techzone.ibm.com/install"])
  end)

  it("count such an object as adopted if it has only the label", function()
    local stored = map("one", "other", { a = "old" })
    stored.metadata.labels = { ["techzone.ibm.com/bootstrap"] = "manifests" }
    world:apply(stored)
    ship("name: one, namespace: other")
    ship("name: one")
    assert.same({ a = "site" }, world:get("ConfigMap", "one", "other").data)
  end)

  it("spare a copy in another namespace", function()
    assert_untouched(copy(world:get("Pipeline", SMOKE), "other", SMOKE))
  end)

  it("stay in a namespace that leaves the list if they are marked", function()
    local marked = world:patch(world:get("Pipeline", SMOKE, "team"), { metadata = KEEP_MARKS[1] })
    configure({ pipelineNamespaces = "other" })
    assert_untouched(marked)
    assert.is_nil(world:get("Pipeline", SMOKE))
  end)
end)

describe("a typo in pipelineNamespaces", function()
  before_each(function()
    start({ pipelineNamespaces = "team", pipelineClusterRole = "admin", gitSecret = "git" })
    configure({ pipelineNamespaces = "team; other" })
  end)

  it("gives the role to nobody else, and does not keep it from being taken back", function()
    assert.equal("team", world:get("ClusterRoleBinding", BINDING).subjects[1].namespace)
    assert.matches("role%-binding: .*pipelineNamespaces must be", complaints())
    configure({ pipelineClusterRole = "" })
    assert.is_nil(world:get("ClusterRoleBinding", BINDING))
  end)

  it("moves no shipped object and no token", function()
    assert.is_table(world:get("Pipeline", SMOKE, "team") and world:get("Secret", TOKEN, "team"))
    assert.is_nil(world:get("Pipeline", SMOKE) or world:get("Secret", TOKEN))
  end)
end)

describe("the site's token", function()
  local function holders()
    local namespaces = {}
    for _, namespace in ipairs({ "default", "other", "team" }) do
      namespaces[#namespaces + 1] = world:get("Secret", TOKEN, namespace) and namespace
    end
    return table.concat(namespaces, " ")
  end
  before_each(function()
    start({ gitSecret = "git", pipelineNamespaces = "default team other", credentialNamespaces = "team other" })
  end)

  it("is copied only to credentialNamespaces, and taken from one that leaves, which keeps its account", function()
    assert.equal("other team", holders())
    configure({ credentialNamespaces = "team" })
    assert.equal("team", holders())
    assert.is_table(world:get("ServiceAccount", "pipeline") and world:get("ServiceAccount", "pipeline", "other"))
  end)

  it("is taken back though another setting has a typo", function()
    configure({
      iamURL = "iam.example.test",
      credentialNamespaces = "team default",
      pipelineNamespaces = "default other",
    })
    assert.equal("", holders())
  end)

  it("is neither copied nor taken back while credentialNamespaces has a typo", function()
    configure({ credentialNamespaces = "team; default" })
    assert.equal("other team", holders())
    assert.matches("credentialNamespaces must be", complaints_of("team"))
  end)

  it("is not sent for the shared Tasks without gitBaseURL, and the failure says so", function()
    world:repository("tasks", { [MAIN] = { ["tasks/a.yaml"] = "" } }, "site-token")
    configure({ argoCDRepoURL = URL, gitBaseURL = "" })
    assert.matches("no token was sent, since argoCDRepoURL is not on the server of gitBaseURL", complaints_of("team"))
  end)
end)

describe("the role binding", function()
  it("of another install is not deleted by one that wants none", function()
    start({})
    local labels = { ["techzone.ibm.com/bootstrap"] = "role-binding", ["techzone.ibm.com/install"] = "first" }
    local metadata = { name = BINDING, labels = labels }
    local binding = { apiVersion = RBAC .. "/v1", kind = "ClusterRoleBinding", metadata = metadata }
    world:apply(binding)
    world:advance(130)
    assert.is_table(world:get("ClusterRoleBinding", BINDING))
  end)

  it("stays while its setting is misspelt", function()
    start({ pipelineClusterRole = "admin" })
    local binding = world:get("ClusterRoleBinding", BINDING)
    configure({ pipelineClusterRole = world.rt.json.null, pipelineClustreRole = "admin" })
    assert_untouched(binding)
  end)

  it("of somebody else keeps its subjects and its role, and is never deleted", function()
    start({})
    local theirs = world:apply({
      apiVersion = RBAC .. "/v1",
      kind = "ClusterRoleBinding",
      metadata = { name = BINDING },
      roleRef = { apiGroup = RBAC, kind = "ClusterRole", name = "admin" },
      subjects = {
        { kind = "ServiceAccount", name = "pipeline", namespace = "default" },
        { kind = "User", name = "ann" },
      },
    })
    for _, role in ipairs({ "admin", "view", "" }) do
      configure({ pipelineClusterRole = role })
      assert_untouched(theirs)
    end
    assert.matches(BINDING .. " is left as it is", complaints(), 1, true)
  end)
end)

describe("Argo CD", function()
  local function create(kind, name, fields)
    fields.apiVersion = ({ ArgoCD = "argoproj.io/v1beta1", Application = "argoproj.io/v1alpha1", Secret = "v1" })[kind]
    fields.kind, fields.metadata = kind, { namespace = GITOPS, name = name }
    return world:apply(fields)
  end
  local function instance()
    return world:get("ArgoCD", GITOPS, GITOPS)
  end
  local function application()
    return world:get("Application", APPLICATION, GITOPS)
  end
  local function turn_on()
    configure({ taskSync = "argocd" })
    world:patch(instance(), { status = { phase = "Available" } })
  end
  local function as_go_made_it(revision)
    local directory = { recurse = true, exclude = "{**/*/catalog-info.yaml,**/*/tests/**}" }
    return {
      project = "default",
      destination = { server = "https://kubernetes.default.svc", namespace = "default" },
      source = { repoURL = URL, targetRevision = revision or "main", path = "tasks", directory = directory },
      syncPolicy = { automated = { prune = true, selfHeal = true }, syncOptions = { "CreateNamespace=true" } },
    }
  end
  local function repository_secret(username)
    local data = { url = URL, username = username, password = "another-token" }
    return create("Secret", REPOSITORY, { type = "kubernetes.io/basic-auth", stringData = data })
  end
  before_each(function()
    start({ argoCDRepoURL = URL, taskSync = "off", gitSecret = "git" })
    world:repository("tasks", { [MAIN] = { ["tasks/README.md"] = "" } })
    world:install({ apiVersion = "argoproj.io/v1beta1", kind = "ArgoCD" })
    world:install({ apiVersion = "argoproj.io/v1alpha1", kind = "Application" })
  end)

  for name, case in pairs({
    ["a limit"] = {
      { limits = { memory = "16Gi" } },
      { requests = { cpu = "250m" }, limits = { cpu = "2", memory = "16Gi" } },
    },
    ["a request above our limit"] = {
      { requests = { memory = "16Gi" } },
      { requests = { cpu = "250m", memory = "16Gi" }, limits = { cpu = "2" } },
    },
    ["a limit below our request"] = {
      { limits = { cpu = "100m" } },
      { requests = { memory = "1Gi" }, limits = { cpu = "100m", memory = "2Gi" } },
    },
  }) do
    it("keeps " .. name .. ", and gets only the other resource", function()
      create("ArgoCD", GITOPS, { spec = { controller = { resources = case[1] } } })
      turn_on()
      assert.same(case[2], instance().spec.controller.resources)
    end)
  end

  it("keeps every edit of an instance that the operator made", function()
    turn_on()
    local edits = {
      controller = { resources = { limits = { memory = "16Gi" } } },
      rbac = { policy = "g, team, role:admin" },
      sso = world.rt.json.null,
      applicationSet = world.rt.json.null,
    }
    local spec = world:patch(instance(), { spec = edits }).spec
    assert.same(
      { "16Gi", "g, team, role:admin" },
      { spec.controller.resources.limits.memory, spec.rbac.policy, spec.sso, spec.applicationSet }
    )
  end)

  it("leaves an administrator's Application and credentials as they are, under argocd and under direct", function()
    local theirs = { create("Application", APPLICATION, { spec = as_go_made_it("v1") }), repository_secret("robot") }
    turn_on()
    assert.equal("", complaints())
    configure({ argoCDRepoURL = "https://git.example.test/other.git" })
    assert.matches(APPLICATION .. " is left as it is", complaints(), 1, true)
    configure({ taskSync = "direct" })
    assert_untouched(theirs[1])
    assert_untouched(theirs[2])
  end)

  it("does not turn on the automatic sync that an administrator has turned off", function()
    local spec = as_go_made_it()
    spec.syncPolicy.automated = nil
    local theirs = create("Application", APPLICATION, { spec = spec })
    turn_on()
    assert_untouched(theirs)
  end)

  it("takes over the Go operator's Application and Secret", function()
    local old = create("Application", APPLICATION, { spec = as_go_made_it() })
    repository_secret("x-oauth-basic")
    turn_on()
    assert.same({ old.metadata.uid, 10 }, { application().metadata.uid, application().spec.syncPolicy.retry.limit })
    assert.equal("site-token", world.rt.hash.unbase64(world:get("Secret", REPOSITORY, GITOPS).data.password))
  end)

  it("is not asked to delete an Application whose finalizer would take the Tasks, and loses the token", function()
    turn_on()
    local held =
      world:patch(application(), { metadata = { finalizers = { "resources-finalizer.argocd.argoproj.io" } } })
    configure({ taskSync = "direct" })
    assert_untouched(held)
    assert.matches("would take all that it has applied", complaints())
    assert.is_nil(world:get("Secret", REPOSITORY, GITOPS))
  end)
end)
