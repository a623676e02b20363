local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local rights = require("spec.support.rights")

local doc = require("spec.support.manifests").document

needs.describe("cluster", "the manifests engine", function()
  local site

  local function make_administrator(namespace)
    api.create("ClusterRoleBinding", "rollout-" .. namespace, {
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = namespace } },
    })
  end

  lazy_setup(function()
    site = Site.start({ relay = true, operator = false, crds = {} })
    site.operator_options.kubeconfig = site.relay:kubeconfig({ token = rights.token(site.operator_namespace) })
    site:start_operator()
    make_administrator(site.namespace)
  end)
  lazy_teardown(function()
    site:stop()
    api.delete("ClusterRoleBinding", "rollout-" .. site.namespace)
    for _, kind in ipairs({ "clusterrole", "clusterrolebinding" }) do
      kubectl.delete(kind, "shop-installer")
    end
    kubectl.delete("crd", "products.shop.example.com")
  end)

  local function deploy(name, text, spec, within)
    local repository = site:release(name, { ["k8s/all.yaml"] = text })
    spec = spec or {}
    spec.repoName, spec.upgradePolicy, spec.manifests = name, "Any", spec.manifests or { path = "k8s" }
    Site.deploy(within or site, name, spec)
    return repository
  end

  local function upgrade(name, repository, changes, tag)
    repository:commit(changes)
    repository:tag(tag)
    site:edit(name, { release = tag })
  end

  ---What an account has written or deleted, in order, such as "PATCH services/shop".
  local function writes_as(account)
    local writes = {}
    for _, request in ipairs(site.relay:writes()) do
      local user = request.headers["impersonate-user"] or ""
      if user:sub(-#account) == account and not request.query.dryRun then
        table.insert(writes, request.method .. " " .. request.path:match("[^/]+/[^/]+$"))
      end
    end
    site.relay:clear_requests()
    return writes
  end

  needs.it(
    "node",
    "rolls the example out in order, through a kill, upgrades it with a prune, and removes it",
    function()
      local namespace, contents = site.namespace, {}
      for _, path in ipairs({
        "parameters.yaml",
        "manifests/web.yaml",
        "manifests/products.yaml",
        "manifests/rbac.yaml",
      }) do
        contents[path] = files.read("examples/content/shop/" .. path)
      end
      local repository = site.git:repository("shop", contents)
      repository:tag("v1.0.0")
      kubectl.apply((files.read("examples/shop-installer.yaml"):gsub("namespace: default", "namespace: " .. namespace)))
      site.relay:fault({ method = "PATCH", path = "/roles/shop\\?(?!.*dryRun)", times = 1, stall = "reply" })
      local example = files.read("examples/deployments/manifests.yaml")
      kubectl.apply((example:gsub("  values:\n", ("%%0    image: %s\n"):format(cluster.RUNNER_IMAGE))), namespace)

      site.relay:wait_for_stall()
      site.operator:kill()
      site.relay:clear_faults()
      site:start_operator()
      site:wait("shop", "Running", "(deploy): waiting for Deployment " .. namespace .. "/shop")
      assert.equal("8/8", site:wait("shop", "Succeeded").progress)
      assert.equal(1, kubectl.get("deployment.apps", "shop", namespace).status.availableReplicas)
      assert.matches("Welcome to the shop", api.get("ConfigMap", "shop", namespace).data["index.html"])
      assert.same({
        "PATCH serviceaccounts/shop",
        "PATCH configmaps/shop",
        "PATCH customresourcedefinitions/products.shop.example.com",
        "PATCH roles/shop",
        "PATCH rolebindings/shop",
        "PATCH services/shop",
        "PATCH deployments/shop",
        "PATCH products/teapot",
      }, writes_as("shop-installer"))

      upgrade("shop", repository, {
        ["manifests/products.yaml"] = contents["manifests/products.yaml"]:gsub("name: teapot", "name: kettle"),
        ["manifests/web.yaml"] = contents["manifests/web.yaml"]:gsub("index.html", "home.html"),
      }, "v1.1.0")
      site:wait_for_attempt("shop", 2, "Succeeded")
      assert.same(
        { "PATCH products/kettle", "DELETE products/teapot" },
        { table.unpack(writes_as("shop-installer"), 8) }
      )
      assert.is_nil(api.get("ConfigMap", "shop", namespace).data["index.html"])

      site:delete("shop")
      assert.same({
        "DELETE products/kettle",
        "DELETE deployments/shop",
        "DELETE services/shop",
        "DELETE rolebindings/shop",
        "DELETE roles/shop",
        "PATCH customresourcedefinitions/products.shop.example.com",
        "DELETE configmaps/shop",
        "DELETE serviceaccounts/shop",
      }, writes_as("shop-installer"))
      assert.same({}, api.list("Secret", site.operator_namespace, "labelSelector=techzone.ibm.com/deployment=shop"))
    end
  )

  needs.it(
    "node",
    "gets past a claim that binds on first use, and a StatefulSet, and removes cluster objects",
    function()
      deploy(
        "store",
        ([[
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: "${ns}", annotations: {techzone.ibm.com/removal: Keep}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: "${ns}"}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data, namespace: "${ns}", annotations: {techzone.ibm.com/removal: Delete}}
    spec: {storageClassName: "${ns}", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: "${ns}", annotations: {techzone.ibm.com/phase: identity}}
    spec: {storageClassName: "${ns}", accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, hostPath: {path: "%s"}}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: "${ns}"}
    spec:
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec:
          terminationGracePeriodSeconds: 0
          containers: [{name: db, image: "%s", imagePullPolicy: IfNotPresent, command: [sleep, "600"]}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
]]):format(files.temp_dir({}), cluster.RUNNER_IMAGE),
        { values = { ns = site.namespace .. "-db" } }
      )
      site:wait("store", "Succeeded")
      assert.equal("Bound", kubectl.get("pvc", "data", site.namespace .. "-db").status.phase)
      site:delete("store")
      assert.equal("", kubectl.run({ "get", "storageclass,pv", site.namespace .. "-db", "--ignore-not-found" }))
    end
  )

  it("changes nothing for an account that lacks a right, a collision, or a field that does not exist", function()
    local namespace = site.namespace
    site:allow_reading("reader")
    api.create("ConfigMap", "taken", {}, namespace)
    local first = doc("ServiceAccount", "first")
    deploy("nobody", first, { serviceAccountName = "nobody" })
    deploy("reader", doc("ConfigMap", "first"), { serviceAccountName = "reader" })
    deploy("collides", first .. doc("ConfigMap", "taken"))
    deploy("typo", first .. doc("Service", "typo", nil, "spec: {portz: []}"))
    site:wait(
      "nobody",
      "Failed",
      ("service account %s/nobody may not get serviceaccounts in namespace"):format(namespace)
    )
    site:wait("reader", "Failed", "may not patch configmaps in namespace " .. namespace)
    site:wait("collides", "Failed", "taken: it exists, and this Deployment did not create it")
    assert.equal("RolloutFailed", site:wait("typo", "Failed", "portz").failureCategory)
    assert.same({}, { api.get("ServiceAccount", "first", namespace), api.get("ConfigMap", "first", namespace) })
  end)

  it("does not overwrite an object that appears between its look and its write", function()
    site.relay:fault({ method = "PATCH", path = "/configmaps/raced\\?(?!.*dryRun)", times = 1, stall = "request" })
    deploy("raced", doc("ConfigMap", "raced", nil, "data: {k: ours}"))
    site.relay:wait_for_stall()
    api.create("ConfigMap", "raced", { data = { k = "theirs" } }, site.namespace)
    site.relay:clear_faults()
    site:wait("raced", "Failed", "did not create it")
    assert.equal("theirs", api.get("ConfigMap", "raced", site.namespace).data.k)
  end)

  it("makes a Job anew when an upgrade changes what cannot be edited", function()
    local job = doc(
      "Job",
      "migrate",
      "annotations: {techzone.ibm.com/wait-for: None}",
      "spec: {template: {spec: {restartPolicy: Never, nodeSelector: {a: none}, containers: [{name: a, image: one}]}}}"
    )
    local repository = deploy("migrates", job)
    site:wait("migrates", "Succeeded")
    upgrade("migrates", repository, { ["k8s/all.yaml"] = job:gsub("image: one", "image: two") }, "v2")
    site:wait_for_attempt("migrates", 2, "Succeeded")
    assert.equal("two", api.get("Job", "migrate", site.namespace).spec.template.spec.containers[1].image)
  end)

  it("prunes an object whose version is served no more", function()
    local crd = doc(
      "CustomResourceDefinition",
      "gears.rollout.test",
      "annotations: {techzone.ibm.com/removal: Delete}",
      [[spec: {group: rollout.test, scope: Namespaced, names: {kind: Gear, plural: gears}, versions: [
        {name: v1, served: true, storage: true, schema: &any {openAPIV3Schema: {type: object}}},
        {name: v2, served: true, storage: false, schema: *any}]}]]
    )
    local repository = deploy("gears", crd .. "---\n{apiVersion: rollout.test/v1, kind: Gear, metadata: {name: old}}")
    site:wait("gears", "Succeeded")
    upgrade("gears", repository, { ["k8s/all.yaml"] = crd:gsub("v1, served: true", "v1, served: false") }, "v2")
    site:wait_for_attempt("gears", 2, "Succeeded")
    assert.same({}, kubectl.list("gears.v2.rollout.test", site.namespace))
  end)

  it("removes a child's objects before its parent's", function()
    site:release("kid", { ["a.yaml"] = doc("ConfigMap", "kid") })
    local child = { repoName = "kid", release = "v1", manifests = { path = "." } }
    deploy("parent", doc("ConfigMap", "parent"), { postDeployment = child })
    site:wait_for_reason("parent", "PostDeployment", "Succeeded")
    site.relay:clear_requests()
    site:delete("parent")
    assert.same({ "DELETE configmaps/kid", "DELETE configmaps/parent" }, writes_as("pipeline"))
  end)

  it("leaves the objects after --cascade=orphan, even if the operator learns of it late", function()
    deploy("orphaned", doc("ConfigMap", "orphan"))
    site:wait("orphaned", "Succeeded")
    site.operator:stop()
    kubectl.run({ "delete", "deployer", "orphaned", "--cascade=orphan", "--wait=false", "-n", site.namespace })
    site:wait_until("orphaned", "the garbage collector to be done", function(_, deployment)
      return #deployment.metadata.finalizers == 1
    end)
    site:start_operator()
    site:delete("orphaned")
    assert.truthy(api.get("ConfigMap", "orphan", site.namespace))
  end)

  it("lets a namespace go once the teardown has been forbidden for five minutes", function()
    local doomed = site:within(site:add_namespace("doomed"))
    make_administrator(doomed.namespace)
    deploy("doomed", doc("ClusterRole", doomed.namespace), nil, doomed)
    doomed:wait("doomed", "Succeeded")
    api.delete("ClusterRoleBinding", "rollout-" .. doomed.namespace)
    api.delete("Namespace", doomed.namespace)
    local status = doomed:wait_for_reason("doomed", "Removing", "Forbidden")
    Site.condition(status, "Removing").lastTransitionTime = os.date("!%FT%TZ", os.time() - 300)
    api.patch_status("Deployment", "doomed", { conditions = status.conditions }, doomed.namespace)
    eventually("the Deployment to go", function()
      return not doomed:get("doomed")
    end)
    site.operator:wait_for_log("These may be left: ClusterRole doomed")
    api.delete("ClusterRole", doomed.namespace)
  end)
end)
