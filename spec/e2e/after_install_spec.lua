-- Rollback, drift and updates, under the shipped rights. The operator is killed in the middle of each.
local Operator = require("spec.support.operator")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local rights = require("spec.support.rights")
local shell = require("spec.support.shell")

local doc = require("spec.support.manifests").document

-- No node fits these pods. The API server normalises some of their fields, and drops others.
local POD = [[nodeSelector: {spec.example.test/node: none},
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: c, image: localhost/none, resources: {requests: {cpu: 0.5, memory: 1024Mi}},
    env: [{name: A, value: "1"}, {name: B, value: ""}], ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}],
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}] ]]
local JOB = ("spec: {template: {spec: {restartPolicy: Never, %s}}}"):format(POD)
local UNJUDGED = "annotations: {techzone.ibm.com/wait-for: None}"

needs.describe("cluster", "after the install", function()
  local site, namespace

  lazy_setup(function()
    site = Site.start({ relay = true, operator = false, crds = {}, settings = { driftInterval = "1s" } })
    namespace = site.namespace
    site.operator_options.kubeconfig = site.relay:kubeconfig({ token = rights.token(site.operator_namespace) })
    site:start_operator()
    api.create("RoleBinding", "installer", {
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = namespace } },
    }, namespace)
  end)
  after_each(function()
    site:clean()
  end)
  lazy_teardown(function()
    site:stop()
    kubectl.delete("clusterrole", "shop-installer")
    kubectl.delete("clusterrolebinding", "shop-installer")
    kubectl.delete("crd", "products.shop.example.com")
  end)

  local function run(...)
    return kubectl.run({ "--namespace", namespace, ... })
  end

  local function deploy(name, repository, spec)
    spec.repoName, spec.upgradePolicy, spec.manifests = repository, "Any", { path = "k8s" }
    site:deploy(name, spec)
    return site:wait(name, "Succeeded")
  end

  ---Kills the operator once the API server has taken a write to that path, and before the reply arrives.
  local function kill_at(path, cause, meanwhile)
    site.relay:fault({ method = "PATCH", path = path .. "\\?(?!.*dryRun)", times = 1, stall = "reply" })
    cause()
    site.relay:wait_for_stall()
    site.operator:kill()
    site.relay:clear_faults()
    if meanwhile then
      meanwhile()
    end
    site:start_operator()
  end

  local function await_drift(name, words)
    local status = site:wait_until(name, "drift with " .. words, function(status)
      return (Site.condition(status, "Drifted") or { message = "" }).message:find(words, 1, true)
    end)
    return Site.condition(status, "Drifted").message
  end

  ---Who has written to paths with that text. Events are left out, since they are sent in the background.
  local function writes_to(text)
    local users = {}
    for _, request in ipairs(site.relay:writes()) do
      if request.path:find(text, 1, true) and not request.path:find("/events") then
        table.insert(users, request.headers["impersonate-user"] or "the operator")
      end
    end
    return users
  end

  ---Waits until a check has begun and ended, as its reads of an object show.
  local function await_check(path)
    site.relay:clear_requests()
    eventually("two more reads of " .. path, function()
      return #site.relay:requests(function(request)
        return request.method == "GET" and request.path:sub(-#path) == path
      end) > 2
    end)
  end

  it("a failed upgrade is rolled back with the Git host down, and so is a good one by command", function()
    local settings = doc("ConfigMap", "settings", nil, "data: {size: '${size}'}")
    local repository = site:release("back", { ["k8s/all.yaml"] = settings .. doc("ConfigMap", "old") })
    for tag, more in pairs({ v2 = doc("Job", "migrate", nil, JOB), v3 = "" }) do
      repository:commit({ ["k8s/all.yaml"] = settings .. doc("ConfigMap", "new") .. more })
      repository:tag(tag)
    end
    local installed = deploy("back", "back", { rollbackOnFailure = true, values = { size = "small" } })
    local function assert_returned(attempt)
      local status = site:wait_for_attempt("back", attempt, "Succeeded")
      assert.same({ "v1", installed.commit }, { status.release, status.commit })
      assert.equal("RolledBack", Site.condition(status, "Ready").reason)
      assert.equal("small", api.get("ConfigMap", "settings", namespace).data.size)
      assert.truthy(api.get("ConfigMap", "old", namespace))
      assert.same({}, { api.get("ConfigMap", "new", namespace), api.get("Job", "migrate", namespace) })
    end

    kill_at("/configmaps/old", function() -- only v1 has it
      site:edit("back", { release = "v2", values = { size = "large" } })
      eventually("the Job", function()
        return api.get("Job", "migrate", namespace)
      end)
      site.git:fault({ status = 503 })
      api.patch("Job", "migrate", { spec = { activeDeadlineSeconds = 1 } }, namespace)
    end)
    assert_returned(3)
    assert.equal(0, site.git:hits())

    site.git:clear_faults()
    site:edit("back", { release = "v3" })
    site:wait_for_attempt("back", 4, "Succeeded")
    assert.is_nil(api.get("ConfigMap", "old", namespace))
    local path = Operator.binary():match("^(.*)/") .. ":" .. os.getenv("PATH")
    local options = { env = { PATH = path, KUBECONFIG = cluster.kubeconfig({ namespace = namespace }) } }
    shell.run({ "kubectl", "deployer", "rollback", "back" }, options)
    assert_returned(5)
  end)

  it("an edit by hand is drift, and what the API server, admission and an autoscaler change is not", function()
    local workload = "spec: {replicas: 1, selector: {matchLabels: {app: web}},"
      .. ("template: {metadata: {labels: {app: web}, creationTimestamp: null}, spec: {hostNetwork: false, %s}}}"):format(
        POD
      )
    site:release("edited", {
      ["k8s/all.yaml"] = doc("Deployment", "web", UNJUDGED, workload)
        .. doc("Pod", "bare", UNJUDGED, ("spec: {tolerations: [{key: a, operator: Exists}], %s}"):format(POD))
        .. doc("Secret", "login", nil, "stringData: {password: first-password}"),
    })
    deploy("edited", "edited", {})
    local function web()
      return kubectl.get("deployment.apps", "web", namespace).spec
    end

    run("scale", "deployment.apps/web", "--replicas=2")
    assert.equal(("Deployment %s/web has changed (spec.replicas)."):format(namespace), await_drift("edited", "web"))
    run("autoscale", "deployment.apps/web", "--min=3", "--max=3")
    run("set", "env", "deployment.apps/web", "ADDED=1")
    run("rollout", "restart", "deployment.apps/web")
    site:wait_until("edited", "the autoscaler to take the replicas", function(status)
      return not Site.condition(status, "Drifted")
    end)
    await_check("/deployments/web")
    assert.same({}, writes_to("/namespaces/" .. namespace))

    run("set", "image", "deployment.apps/web", "c=localhost/other")
    run("set", "env", "deployment.apps/web", "A-")
    run("patch", "secret", "login", "--patch", '{"stringData": {"password": "second-password"}}')
    await_drift("edited", "login has changed (data.password)")
    await_drift("edited", "(spec.template.spec.containers[0].env[0], spec.template.spec.containers[0].image)")

    site:edit("edited", { manifests = { drift = "Correct" } })
    site:wait_until("edited", "the drift to go", function(status)
      return not Site.condition(status, "Drifted")
    end)
    local container = web().template.spec.containers[1]
    assert.same({ 3, "localhost/none", 3 }, { web().replicas, container.image, #container.env })
    assert.equal("Zmlyc3QtcGFzc3dvcmQ=", api.get("Secret", "login", namespace).data.password)
  end)

  needs.it("node", "a deleted workload is reported, and comes back under Correct", function()
    local contents = {}
    for _, path in ipairs({ "parameters.yaml", "manifests/web.yaml", "manifests/products.yaml", "manifests/rbac.yaml" }) do
      contents[path] = files.read("examples/content/shop/" .. path)
    end
    site.git:repository("shop", contents):tag("v1.0.0")
    kubectl.apply((files.read("examples/shop-installer.yaml"):gsub("namespace: default", "namespace: " .. namespace)))
    local example = files.read("examples/deployments/drift.yaml")
    example = example:gsub("  values:\n", ("%%0    image: %s\n"):format(cluster.RUNNER_IMAGE))
    kubectl.apply((example:gsub("drift: Correct", "drift: Report")), namespace)
    site:wait("shop", "Succeeded")

    site.relay:clear_requests()
    run("delete", "configmap/shop", "deployment.apps/shop", "crd/products.shop.example.com")
    await_drift("shop", ("Deployment %s/shop is missing."):format(namespace))
    kill_at("/configmaps/shop", function()
      kubectl.apply(example, namespace)
    end, function()
      assert.is_nil(kubectl.get("deployment.apps", "shop", namespace))
    end)
    local status = site:wait_until("shop", "the drift to go", function(status)
      return not Site.condition(status, "Drifted")
    end)
    assert.equal(1, status.attempt)
    assert.truthy(kubectl.get("products.shop.example.com", "teapot", namespace))
    run("rollout", "status", "deployment.apps/shop", "--timeout=60s")
    site:event("shop", "DriftCorrected")
    assert.same(
      { ("system:serviceaccount:%s:shop-installer"):format(namespace) },
      writes_to(("/apis/apps/v1/namespaces/%s/deployments/shop"):format(namespace))
    )
  end)

  it("a new tag is picked up, and Deployments of one repository share each listing", function()
    local names, release =
      { "one", "two", "three", "four" }, doc("ConfigMap", "'${name}'", nil, "data: {version: '%s'}")
    local repository = site.git:repository("tagged", { ["k8s/all.yaml"] = release:format("1.0") })
    repository:tag("v1.0.0")
    for _, name in ipairs(names) do
      local updates = { semver = "1.x", interval = "5s" }
      deploy(name, "tagged", { release = "v1.0.0", updates = updates, values = { name = name } })
    end

    local function listings()
      return #site.git:requests(function(request)
        return request.path:find("tagged.git/info/refs", 1, true) and request.headers.authorization
      end)
    end
    site.git:clear_requests()
    local began_at = os.time()
    eventually("three polls", function()
      return listings() >= 3
    end)
    local count, rounds = listings(), math.floor((os.time() - began_at + 1) / 5) + 1
    assert(count <= rounds, ("%d listings in at most %d intervals"):format(count, rounds))

    kill_at("/configmaps/two", function()
      repository:commit({ ["k8s/all.yaml"] = release:format("1.1") })
      repository:tag("v1.1.0")
    end)
    for _, name in ipairs(names) do
      local status = site:wait_for_attempt(name, 2, "Succeeded")
      assert.same({ "Update", "v1.1.0" }, { status.trigger, status.release })
      assert.equal("1.1", api.get("ConfigMap", name, namespace).data.version)
    end
  end)

  it("the examples are valid", function()
    run(
      "create",
      "--dry-run=server",
      "-f",
      "examples/deployments/rollback.yaml",
      "-f",
      "examples/deployments/updates.yaml"
    )
  end)
end)
