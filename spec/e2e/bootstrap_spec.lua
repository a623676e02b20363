-- The operator runs as an account that gets only the rights that each component needs.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local crds = require("spec.support.crds")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local SHARED = os.getenv("DEPLOYER_SHARED") or ""
local RBAC = "rbac.authorization.k8s.io"
local ROLE, BINDING, SMOKE = "bootstrap-spec", "pipeline-clusteradmin-crb", "itz-deployer-smoke-test"
local GITOPS, APPLICATION, REPOSITORY = "openshift-gitops", "deployer-tekton-tasks", "ibm-connection-auth"
local KEEP = "get list watch create patch delete"

local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    list[#list + 1] = word
  end
  return list
end

local function rule(group, resources, verbs, names)
  return {
    apiGroups = { group },
    resources = words(resources),
    verbs = words(verbs),
    resourceNames = names and words(names),
  }
end

local BASE_RULES = {
  rule("", "namespaces configmaps nodes pods", "get list watch"),
  rule("", "configmaps events serviceaccounts", "create patch update"),
  rule("", "serviceaccounts", "get list watch", "pipeline"),
  rule("", "secrets", KEEP, "github-ibm-pat itz-deployer-proxy ibm-secret"),
  rule("apiextensions.k8s.io", "customresourcedefinitions", "get", "deployments.techzone.techzone.ibm.com"),
  rule("tekton.dev", "tasks pipelines stepactions pipelineruns", KEEP .. " update"),
  rule("batch", "jobs", KEEP),
  rule("techzone.techzone.ibm.com", "*", "*"),
  rule("console.openshift.io", "*", "*"),
  rule("route.openshift.io", "routes", "get list watch"),
}
local BINDING_RULES =
  { rule(RBAC, "clusterrolebindings", KEEP, BINDING), rule(RBAC, "clusterroles", "bind", "view edit") }
local ARGO_RULES = {
  rule("argoproj.io", "argocds", "get list watch patch", GITOPS),
  rule("argoproj.io", "argocds", "create"),
  rule("argoproj.io", "applications", KEEP, APPLICATION),
  rule("", "secrets", KEEP, REPOSITORY),
}

local function task(name, image)
  local spec = { steps = { { name = "a", image = image or "one" } } }
  return json.encode({ apiVersion = "tekton.dev/v1", kind = "Task", metadata = { name = name }, spec = spec })
end

local function apply_as(manager, manifest, namespace)
  local arguments = { "apply", "--server-side", "--field-manager", manager, "--namespace", namespace, "--filename=-" }
  kubectl.run(arguments, { stdin = manifest })
end

needs.describe("cluster", "the bootstrap", function()
  local site

  local function grant(suffix, rules, namespace)
    local kind, name = namespace and "Role" or "ClusterRole", ROLE .. suffix
    api.create(kind, name, { rules = rules }, namespace)
    api.create(kind .. "Binding", name, {
      roleRef = { apiGroup = RBAC, kind = kind, name = name },
      subjects = { { kind = "ServiceAccount", name = "operator", namespace = site.operator_namespace } },
    }, namespace)
  end
  local function restart()
    site.operator:stop()
    site.relay:clear_requests()
    site:start_operator():wait_for_log("msg=ready")
  end
  local function await(kind, name, namespace, check)
    return eventually(("%s %s"):format(kind, name), function()
      local object = api.get(kind, name, namespace)
      return object and (not check or check(object)) and object, site.operator:log():sub(-2000)
    end, 20)
  end
  local function await_gone(kind, name, namespace)
    eventually(("%s %s to go"):format(kind, name), function()
      return not api.get(kind, name, namespace), site.operator:log():sub(-2000)
    end, 20)
  end
  local function await_event(reason, text)
    eventually(("an Event %s with %q"):format(reason, text), function()
      for _, event in ipairs(api.list("Event", nil, "fieldSelector=reason=" .. reason)) do
        local about = event.involvedObject
        if
          (about.name == site.namespace or about.namespace == site.operator_namespace)
          and event.message:find(text, 1, true)
        then
          return true
        end
      end
      return nil, site.operator:log():sub(-2000)
    end, 20)
  end
  local function assert_comes_back(kind, name, namespace)
    local old = await(kind, name, namespace)
    api.delete(kind, name, namespace)
    assert.not_equal(old.metadata.uid, await(kind, name, namespace).metadata.uid)
  end
  ---A restart looks at everything, and a namespace that is added afterwards is served last.
  local function assert_restart_writes_nothing(path)
    restart()
    local marker = site:add_namespace("marker")
    site:configure({ pipelineNamespaces = ("%s marker-*"):format(site.namespace) })
    await("Pipeline", SMOKE, marker)
    for _, write in ipairs(site.relay:writes()) do
      assert.is_nil(write.path:find(path, 1, true), write.path)
    end
  end

  lazy_setup(function()
    site = Site.start({ operator = false, relay = true })
    api.create("ServiceAccount", "operator", {}, site.operator_namespace)
    grant("", BASE_RULES)
    grant("", { rule("", "secrets", KEEP .. " update") }, site.operator_namespace)
    local token = kubectl.run({ "create", "token", "operator", "--namespace", site.operator_namespace })
    site.operator_options = { kubeconfig = site.relay:kubeconfig({ token = token }) }
    site:start_operator()
  end)
  lazy_teardown(function()
    local stopped, problem = pcall(site.stop, site)
    for _, name in ipairs({ ROLE, ROLE .. "-binding", ROLE .. "-argo-rights", BINDING }) do
      api.delete("ClusterRoleBinding", name)
      api.delete("ClusterRole", name)
    end
    kubectl.run({
      "delete",
      "tasks.tekton.dev",
      "--all-namespaces",
      "--selector=techzone.ibm.com/bootstrap",
      "--wait=false",
    })
    assert(stopped, problem)
  end)

  it("ships the smoke test, and heals it", function()
    assert_comes_back("Pipeline", SMOKE, site.namespace)
    api.patch("Pipeline", SMOKE, { spec = { tasks = { { name = "other" } } } }, site.namespace)
    await("Pipeline", SMOKE, site.namespace, function(pipeline)
      return pipeline.spec.tasks[1].name == "check"
    end)
    assert_restart_writes_nothing(site.namespace)
  end)

  it("does not warn that it lacks the rights for a part that is off", function()
    eventually("the watch to be refused again", function()
      return #site.relay:requests(function(request)
        return request.query.limit and request.path:find("clusterrolebindings")
      end) >= 2
    end)
    local log = site.operator:log()
    assert.is_nil(log:match("level=warn[^\n]*kind=ClusterRoleBinding[^\n]*"))
    assert.is_nil(log:match("level=error[^\n]*"))
    assert.is_nil(log:match("level=warn[^\n]*controller=[^\n]*"))
  end)

  it("adopts, heals, replaces and removes the role binding", function()
    local function await_role(role)
      return await("ClusterRoleBinding", BINDING, nil, function(binding)
        local subjects = binding.subjects
        return binding.roleRef.name == role and #subjects == 1 and subjects[1].namespace == site.namespace
      end)
    end
    local inherited = api.create("ClusterRoleBinding", BINDING, {
      roleRef = { apiGroup = RBAC, kind = "ClusterRole", name = "view" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = "default" } },
    })
    grant("-binding", BINDING_RULES)
    site:configure({ pipelineClusterRole = "view" })
    restart()
    assert.equal(inherited.metadata.uid, await_role("view").metadata.uid)
    assert_comes_back("ClusterRoleBinding", BINDING)

    site:configure({ pipelineClusterRole = "edit" })
    local bound = await_role("edit")
    site:configure({ pipelineClusterRole = "cluster-admin" })
    await_event("BootstrapFailed", "cannot replace ClusterRoleBinding")
    assert.equal(bound.metadata.uid, api.get("ClusterRoleBinding", BINDING).metadata.uid)
    site:configure({ pipelineClusterRole = false })
    await_gone("ClusterRoleBinding", BINDING)
  end)

  it("holds a Deployment until its Task has come from the branch, and then follows the branch", function()
    local tasks =
      site.git:repository("tasks", { ["tasks/old.yaml"] = task("old"), ["tasks/bad.yaml"] = "a: 1\n b: 2\n" })
    site:configure({ argoCDRepoURL = tasks.url })
    await("Task", "old", site.namespace)
    await_event("BootstrapFailed", "tasks/bad.yaml: line 2")

    tasks:commit({
      ["tasks/old.yaml"] = false,
      ["tasks/bad.yaml"] = false,
      ["tasks/greet/0.1/greet.yaml"] = task("greet"),
    })
    local run = { pipelineSpec = { tasks = { { name = "a", taskRef = { name = "greet" } } } } }
    site:release(
      "needy",
      { ["pipelinerun.yaml"] = json.encode({ apiVersion = "tekton.dev/v1", kind = "PipelineRun", spec = run }) }
    )
    site:deploy("needy", { repoName = "needy" })
    site:wait("needy", "Running", nil, 15)
    assert.matches("shared Task greet", site:event("needy", "WaitingForTask").message)
    await_gone("Task", "old", site.namespace)

    api.patch("Task", "greet", { spec = { sidecars = { { name = "added", image = "x" } } } }, site.namespace)
    await("Task", "greet", site.namespace, function(healed)
      return healed.spec.sidecars == nil
    end)
    assert_comes_back("Task", "greet", site.namespace)
  end)

  it("prunes no Task that has moved behind a link or into a submodule, and none that is marked", function()
    local tasks = site.git:repository("moving", {
      ["tasks/linked/a.yaml"] = task("linked"),
      ["tasks/vendor/a.yaml"] = task("vendored"),
      ["tasks/marked.yaml"] = task("marked"),
    })
    local function commit(task_wait)
      tasks:git("commit", "--message", "Move")
      site:configure({ taskWait = task_wait }) -- an edit of the settings brings the next poll forward
    end
    site:configure({ argoCDRepoURL = tasks.url })
    local linked, vendored = await("Task", "linked", site.namespace), await("Task", "vendored", site.namespace)
    await("Task", "marked", site.namespace)
    api.patch(
      "Task",
      "marked",
      { metadata = { annotations = { ["helm.sh/resource-policy"] = "keep" } } },
      site.namespace
    )

    tasks:git("mv", "tasks/linked", "elsewhere")
    tasks:commit({ ["tasks/linked"] = { symlink = "../elsewhere" }, ["tasks/marked.yaml"] = false })
    tasks:git("rm", "-r", "tasks/vendor")
    tasks:git("update-index", "--add", "--cacheinfo", "160000," .. tasks:head() .. ",tasks/third-party")
    commit("11m")
    await_event("BootstrapFailed", "not deleted until tasks/third-party is read: Task vendored")
    assert.equal(vendored.metadata.uid, api.get("Task", "vendored", site.namespace).metadata.uid)

    tasks:git("rm", "--cached", "tasks/third-party")
    commit("12m")
    await_gone("Task", "vendored", site.namespace)
    assert.equal(linked.metadata.uid, api.get("Task", "linked", site.namespace).metadata.uid)
    assert.is_table(api.get("Task", "marked", site.namespace))
    api.delete("Task", "marked", site.namespace)
  end)

  it("takes over the Go operator's Task, and leaves a tenant's", function()
    apply_as("itz-deployer-operator", task("inherited", "stale"), site.namespace)
    local theirs = api.create("Task", "theirs", json.decode(task("theirs", "their-own")), site.namespace)
    local tasks = { ["tasks/a.yaml"] = task("inherited"), ["tasks/b.yaml"] = task("theirs") }
    site:configure({ argoCDRepoURL = site.git:repository("namesakes", tasks).url })
    await_event("BootstrapFailed", "Task theirs is left as it is")
    assert.equal("one", api.get("Task", "inherited", site.namespace).spec.steps[1].image)
    assert.same(theirs, api.get("Task", "theirs", site.namespace))
    api.delete("Task", "theirs", site.namespace)
  end)

  it("takes the token from a namespace that leaves credentialNamespaces", function()
    await("Secret", "github-ibm-pat", site.namespace)
    site:configure({ credentialNamespaces = "nobody" })
    await_gone("Secret", "github-ibm-pat", site.namespace)
    site:configure({ credentialNamespaces = "*" })
    await("Secret", "github-ibm-pat", site.namespace)
  end)

  needs.it("shared", "applies the real Tasks repository", function()
    local root, contents = SHARED .. "/content/deployer-tekton-tasks/", {}
    for path in shell.run({ "find", "tasks", "-type", "f" }, { cwd = root }):gmatch("[^\n]+") do
      contents[path] = files.read(root .. path)
    end
    site:configure({ argoCDRepoURL = site.git:repository("real-tasks", contents).url })
    local expected = words([[ibm-lakehouse-manage ibm-pak-0.2 ibm-pak-0.3 ibm-tls-certs ibmcloud-secrets-manager-get
      mas-cli openshift-client python-3.11]])
    eventually("the real Tasks, and no others", function()
      local names = {}
      for index, found in ipairs(api.list("Task", site.namespace)) do
        names[index] = found.metadata.name
      end
      return table.concat(names, " ") == table.concat(expected, " "), table.concat(names, " ")
    end)
    await_event("BootstrapReady", "tasks: ")
    assert.equal(1, #api.list("Pipeline", site.namespace))
    assert_restart_writes_nothing(site.namespace .. "/tasks")
  end)

  needs.describe("shared", "with Argo CD's CRDs", function()
    local ARGO_CRDS = { SHARED .. "/crds/argo-cd", SHARED .. "/crds/argocd-operator" }
    lazy_setup(function()
      crds.install(table.unpack(ARGO_CRDS))
      if not api.get("Namespace", GITOPS) then
        api.create("Namespace", GITOPS, {})
      end
      grant("", ARGO_RULES, GITOPS)
      site:configure({ taskSync = "argocd", argoCDRepoURL = site.git.url .. "/tasks.git", credentialRefresh = "1s" })
      restart()
    end)
    lazy_teardown(function()
      site:configure({ taskSync = "off" })
      kubectl.run({ "delete", "crd", "applications.argoproj.io", "argocds.argoproj.io", "--wait=false" })
      api.delete("RoleBinding", ROLE, GITOPS)
      api.delete("Role", ROLE, GITOPS)
      api.delete("Secret", REPOSITORY, GITOPS)
    end)

    it("brings up the instance, the Secret and the Application in order, and heals them", function()
      assert.equal("", await("ArgoCD", GITOPS, GITOPS).spec.rbac.defaultPolicy)
      await_event("BootstrapWaiting", "to be Available")
      assert.is_nil(api.get("Application", APPLICATION, GITOPS))
      api.patch_status("ArgoCD", GITOPS, { phase = "Available" }, GITOPS)
      assert_comes_back("Application", APPLICATION, GITOPS)
      assert_comes_back("Secret", REPOSITORY, GITOPS)
      local password = api.get("Secret", REPOSITORY, GITOPS).data.password
      assert.equal(Site.GIT_TOKEN, shell.run({ "base64", "--decode" }, { stdin = password }))

      local status = { sync = { status = "Synced" }, health = { status = "Healthy" } }
      api.patch("Application", APPLICATION, { spec = { source = { path = "other" } }, status = status }, GITOPS)
      await("Application", APPLICATION, GITOPS, function(application)
        return application.spec.source.path == "tasks"
      end)
      await_event("BootstrapReady", "argocd: ")
      assert_restart_writes_nothing(GITOPS)
    end)

    it("lets Argo CD's controller write Tekton's kinds in the destination, and nothing else", function()
      local function may(verb, resource, namespace)
        local controller = "--as=system:serviceaccount:openshift-gitops:openshift-gitops-argocd-application-controller"
        return kubectl.try({ "auth", "can-i", verb, resource, controller, "--namespace", namespace }).ok
      end
      assert.is_false(may("create", "tasks.tekton.dev", site.namespace))
      grant("-argo-rights", { rule(RBAC, "roles rolebindings", KEEP, "itz-deployer-argocd-tasks") })
      await("ArgoCD", GITOPS, GITOPS)
      api.patch_status("ArgoCD", GITOPS, { phase = "Available" }, GITOPS)
      site:configure({ pipelineNamespaces = site.namespace })
      restart()
      eventually("the right to create Tasks", function()
        return may("create", "tasks.tekton.dev", site.namespace), site.operator:log():sub(-2000)
      end, 20)
      assert.is_true(may("delete", "pipelines.tekton.dev", site.namespace))
      assert.is_false(
        may("create", "pipelineruns.tekton.dev", site.namespace) or may("create", "tasks.tekton.dev", "default")
      )
      site:configure({ taskSync = "direct" })
      await_gone("RoleBinding", "itz-deployer-argocd-tasks", site.namespace)
      await_gone("Role", "itz-deployer-argocd-tasks", site.namespace)
      site:configure({ taskSync = "argocd" })
    end)

    for whose, labels in pairs({ ["its own"] = { ["techzone.ibm.com/bootstrap"] = "argocd" }, ["another's"] = {} }) do
      it(("fills only what %s instance leaves unset, and takes away nothing that was applied"):format(whose), function()
        local function sized(requests, limits)
          return { resources = { requests = requests, limits = limits } }
        end
        site.operator:stop()
        api.delete("ArgoCD", GITOPS, GITOPS)
        local applied = {
          controller = sized({ cpu = "250m", memory = "1Gi" }, { cpu = "2", memory = "2Gi" }),
          rbac = { defaultPolicy = "", scopes = "[groups]" },
        }
        local metadata = { name = GITOPS, labels = json.object(labels) }
        local instance = { apiVersion = "argoproj.io/v1beta1", kind = "ArgoCD", metadata = metadata, spec = applied }
        apply_as("itz-deployer", json.encode(instance), GITOPS)
        local tuned = {
          controller = sized(nil, { memory = "16Gi" }),
          repo = sized({ memory = "4Gi" }),
          server = sized(nil, { cpu = "100m" }),
        }
        api.patch("ArgoCD", GITOPS, { spec = tuned }, GITOPS)
        site:start_operator()

        local spec = await("ArgoCD", GITOPS, GITOPS, function(filled)
          return filled.spec.redis
        end).spec
        assert.same(sized({ cpu = "250m", memory = "1Gi" }, { cpu = "2", memory = "16Gi" }), spec.controller)
        assert.same(sized({ cpu = "250m", memory = "4Gi" }, { cpu = "1" }), spec.repo)
        assert.same(sized({ memory = "128Mi" }, { cpu = "100m", memory = "256Mi" }).resources, spec.server.resources)
        assert.same({ applied.rbac }, { spec.rbac, spec.applicationSet, spec.ha })
        assert_restart_writes_nothing("/argocds")
      end)
    end
  end)
end)
