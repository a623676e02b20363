-- The ways out, on two installs with the shipped manifests. Each operator is a process with its install's account.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local crds = require("spec.support.crds")
local eventually = require("spec.support.eventually")
local kubectl = require("spec.support.kubectl")
local make = require("spec.support.make")
local merge = require("scripts.lib.tables").merge
local needs = require("spec.support.needs")
local rt = require("deployer.native").rt

local CRD, TOKEN, BINDING = "deployments.techzone.techzone.ibm.com", "github-ibm-pat", "pipeline-clusteradmin-crb"
local RBAC, INSTALL = "rbac.authorization.k8s.io", "techzone.ibm.com/install"
local FIRST = { overlay = "deploy/overlays/techzone", home = "openshift-operators" }
local SECOND = { overlay = "examples/second-install", home = "itz-deployer-east" }
local OURS = { ["app.kubernetes.io/managed-by"] = "itz-deployer" }

local function run_make(target, install)
  return make({ target, install and "OVERLAY=" .. install.overlay })
end

local function await(kind, name, namespace)
  return eventually(kind .. " " .. name, function()
    return api.get(kind, name, namespace)
  end)
end

local function ensure_namespace(name)
  kubectl.apply({ apiVersion = "v1", kind = "Namespace", metadata = { name = name } })
end

describe("two installs with monitoring", function()
  it("have nothing in common but the CRD", function()
    local seen = {}
    for _, overlay in ipairs({ "deploy/base", SECOND.overlay }) do
      for _, object in ipairs(rt.yaml.objects(make({ "manifests", "OVERLAY=" .. overlay, "COMPONENTS=monitoring" }))) do
        local key = ("%s %s/%s"):format(object.kind, object.metadata.namespace, object.metadata.name)
        assert(not seen[key] or object.metadata.name == CRD, key)
        seen[key] = true
      end
    end
  end)
end)

needs.describe("cluster", "removing the operator", function()
  local site, east

  local function deploy(install, tenant, flags)
    ensure_namespace(install.home)
    local settings = api.get("ConfigMap", Site.SETTINGS, site.operator_namespace).data
    local data = merge(settings, { pipelineNamespaces = tenant.namespace, taskSync = "off" })
    kubectl.apply(
      { apiVersion = "v1", kind = "ConfigMap", metadata = { name = Site.SETTINGS }, data = data },
      install.home
    )
    run_make("deploy", install)
    crds.install("deploy/crds")
    local token = kubectl.run({ "create", "token", "itz-deployer", "-n", install.home })
    install.operator = site:start_operator({
      namespace = install.home,
      kubeconfig = cluster.kubeconfig({ user = { token = token } }),
      flags = { "--watch-namespaces=" .. tenant.namespace, flags },
    })
    await("Secret", TOKEN, tenant.namespace)
  end

  local function deploy_second()
    deploy(SECOND, east, "--controllers=-cluster-wide")
  end

  ---Starts an application, a PipelineRun and a Job. It returns the check that they are untouched and nobody's.
  local function start_work(tenant, name)
    site:release(name, { ["k8s/all.yaml"] = ("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}"):format(name) })
    tenant:deploy(name, { repoName = name, manifests = { path = "k8s" } })
    tenant:deploy(name .. "-tekton")
    tenant:deploy(
      name .. "-ansible",
      { ansible = { ansiblePlaybook = "playbook.yml" }, podTemplate = Site.UNSCHEDULED }
    )
    tenant:wait(name, "Succeeded")
    local work =
      { api.get("ConfigMap", name, tenant.namespace), tenant:run(name .. "-tekton"), tenant:run(name .. "-ansible") }
    await("ConsoleNotification", ("%s.%s-tekton.status-banner"):format(tenant.namespace, name))
    return function()
      assert.is_nil(kubectl.get("crd", CRD))
      for _, was in ipairs(work) do
        local is = assert(api.get(was.kind, was.metadata.name, tenant.namespace), was.kind .. " is gone")
        assert.same({ was.metadata.uid, was.spec }, { is.metadata.uid, is.spec })
        assert.same({}, { is.metadata.deletionTimestamp, is.metadata.ownerReferences })
      end
      for _, banner in ipairs(api.list("ConsoleNotification")) do
        assert.not_matches(tenant.namespace, banner.metadata.name, 1, true)
      end
    end
  end

  local function create_secret(name, namespace, labels)
    return api.create("Secret", name, { metadata = { labels = labels }, stringData = { password = "mine" } }, namespace)
  end

  local function create_binding(name, namespace, metadata)
    local role = { apiGroup = RBAC, kind = "ClusterRole", name = "view" }
    return api.create("RoleBinding", name, { metadata = metadata, roleRef = role }, namespace)
  end

  lazy_setup(function()
    site = Site.start({ operator = false })
    east = site:within(site:add_namespace("east"))
    ensure_namespace("openshift-gitops")
    api.create("RoleBinding", "pipeline", {
      roleRef = { apiGroup = RBAC, kind = "ClusterRole", name = "edit" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = east.namespace } },
    }, east.namespace)
  end)
  lazy_teardown(function()
    run_make("undeploy", FIRST)
    run_make("undeploy", SECOND)
    api.delete("ConfigMap", Site.SETTINGS, FIRST.home)
    api.delete("ConfigMap", "itz-cluster-capacity-peak", FIRST.home)
    api.delete("Secret", nil, FIRST.home)
    api.delete("Namespace", SECOND.home)
    -- Later specs need a garbage collector that has found the kind again.
    crds.install("deploy/crds")
    local probe = site:within(site:add_namespace("probe"))
    probe:deploy("probe", { suspend = true })
    kubectl.run({ "delete", CRD, "probe", "-n", probe.namespace, "--cascade=orphan", "--timeout=90s" })
    site:stop()
  end)

  it("takes one install's rights and credentials with `make undeploy`, and then its CRD", function()
    deploy(FIRST, site)
    deploy_second()
    assert.equal("cluster-admin", await("ClusterRoleBinding", BINDING).roleRef.name)
    local assert_work_stays = start_work(site, "first")

    local elsewhere, part = site:add_namespace("elsewhere"), "techzone.ibm.com/bootstrap"
    local function shipped(created_as)
      local labels = { [part] = "manifests", [INSTALL] = FIRST.home }
      return { labels = labels, annotations = { ["techzone.ibm.com/created-as"] = created_as } }
    end
    local odd_name = 'a"}} --- b'
    local made = {
      api.get("Secret", TOKEN, site.namespace),
      api.get("ClusterRoleBinding", BINDING),
      create_secret("itz-deployer-proxy", elsewhere, merge(OURS, { [INSTALL] = FIRST.home })),
      create_secret("ibm-connection-auth", "openshift-gitops", { [part] = "argocd", [INSTALL] = FIRST.home }),
      create_secret("snapshot", FIRST.home, { ["techzone.ibm.com/snapshot-of"] = "a-uid" }),
      create_binding("shipped", elsewhere, shipped(elsewhere .. "/shipped")),
    }
    create_binding(odd_name, elsewhere, shipped(elsewhere .. "/" .. odd_name))
    local unlabelled = create_secret(TOKEN, site:add_namespace("released"), OURS) -- as version 0.1.0 made it
    local others = {
      api.get("Secret", TOKEN, east.namespace),
      api.get("ClusterRoleBinding", "itz-deployer-east"),
      api.get("ConfigMap", Site.SETTINGS, FIRST.home),
      create_secret(TOKEN, elsewhere),
      create_secret("a-copy", elsewhere, made[1].metadata.labels),
      create_binding("a-copy", elsewhere, shipped(elsewhere .. "/shipped")),
      create_binding("adopted", elsewhere, shipped("(adopted)")),
    }
    local function live(object)
      return api.get(object.kind, object.metadata.name, object.metadata.namespace)
    end

    local rights = api.get("ClusterRoleBinding", "itz-deployer")
    for _, target in ipairs({ "deploy", "undeploy" }) do -- with OVERLAY forgotten
      assert.error_matches(function()
        run_make(target)
      end, "serves the install in openshift%-operators, not itz%-deployer")
    end
    assert.same(rights, live(rights))

    run_make("undeploy", FIRST) -- its process goes on, as on a node that does not answer
    for _, object in ipairs(made) do
      assert.is_nil(live(object))
    end
    for _, object in ipairs(others) do
      assert.same(object, live(object))
    end
    assert.equal(2, #api.list("RoleBinding", elsewhere))
    assert.same(unlabelled, live(unlabelled))
    FIRST.operator:stop()

    SECOND.operator:stop()
    run_make("undeploy", SECOND)
    assert.same({}, { api.get("Secret", TOKEN, east.namespace), live(unlabelled) })
    assert.same({ others[4], others[7] }, { live(others[4]), live(others[7]) })

    run_make("uninstall")
    assert_work_stays()
  end)

  it("leaves the work with `make uninstall`, and then `make undeploy`", function()
    deploy_second()
    local assert_work_stays = start_work(east, "second")
    run_make("uninstall")
    assert_work_stays()
    SECOND.operator:stop()
    run_make("undeploy", SECOND)
    assert.is_nil(api.get("Secret", TOKEN, east.namespace))
    assert_work_stays()
    assert.truthy(api.list("Secret", SECOND.home, "labelSelector=techzone.ibm.com/revision-of")[1])
  end)

  it("finishes what `kubectl delete -k` leaves, but for another's finalizer", function()
    deploy_second()
    local assert_work_stays = start_work(east, "third")
    east:deploy("guarded", { suspend = true }, { finalizers = { "example.test/guard" } })
    SECOND.operator:stop()
    kubectl.run({ "delete", "--kustomize", SECOND.overlay, "--wait=false" })
    run_make("undeploy", SECOND)
    assert.is_nil(api.get("Secret", TOKEN, east.namespace))

    assert.error_matches(function()
      make({ "uninstall" }, { PATIENCE = "0" })
    end, "guarded %[example.test/guard")
    api.patch("Deployment", "guarded", { metadata = { finalizers = {} } }, east.namespace)
    run_make("uninstall")
    assert_work_stays()
  end)
end)
