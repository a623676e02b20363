local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local crds = require("spec.support.crds")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local kubectl = require("spec.support.kubectl")
local make = require("spec.support.make")
local needs = require("spec.support.needs")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

local OVERLAYS = { "deploy/base" }
for folder in shell.run({ "find", "deploy/overlays", "-mindepth", "1", "-maxdepth", "1" }):gmatch("[^\n]+") do
  table.insert(OVERLAYS, folder)
end

local built = {}
local function manifests(overlay, components)
  local key = overlay .. (components or "")
  built[key] = built[key] or make({ "manifests", "OVERLAY=" .. overlay, "COMPONENTS=" .. (components or "") })
  return built[key]
end

local function objects_in(text)
  return assert(rt.yaml.objects(text))
end

local function find(objects, kind, name)
  for _, object in ipairs(objects) do
    if object.kind == kind and object.metadata.name == name then
      return object
    end
  end
end

local function has(list, word)
  return (" %s "):format(table.concat(list or {}, " ")):find(" " .. word .. " ", 1, true) ~= nil
end

describe("the manifests", function()
  for _, overlay in ipairs(OVERLAYS) do
    it(overlay .. " has no wildcard, and reaches Secrets elsewhere only by name", function()
      local objects, rules = objects_in(manifests(overlay, "monitoring")), 0
      local home = find(objects, "Deployment", "itz-deployer").metadata.namespace
      for _, role in ipairs(objects) do
        for _, rule in ipairs(role.kind:find("Role$") and role.rules or {}) do
          rules = rules + 1
          assert.not_matches("*", rt.json.encode(rule), 1, true)
          assert.is_false(has(rule.verbs, "escalate"))
          assert(not has(rule.verbs, "bind") or overlay:find("techzone"), "only TechZone's operator may bind")
          if has(rule.resources, "secrets") and not rule.resourceNames then
            assert.same({ "Role", home }, { role.kind, role.metadata.namespace })
            assert.same({ "get", "list", "watch", "create", "patch", "delete" }, rule.verbs)
          end
        end
      end
      assert.is_true(rules > 20)
    end)

    it(overlay .. " leaves the site's settings alone, and puts the components beside the operator", function()
      local objects = objects_in(manifests(overlay, "monitoring network-policy"))
      local home = find(objects, "Deployment", "itz-deployer").metadata.namespace
      assert.is_nil(find(objects, "ConfigMap", "itz-deployer-config"))
      assert.equal("kube-system", find(objects, "Role", "itz-deployer-api-key").metadata.namespace)
      for _, object in ipairs(objects) do
        if not (object.kind:find("Role") or has({ "Namespace", "CustomResourceDefinition" }, object.kind)) then
          assert.equal(home, object.metadata.namespace, object.kind)
        end
        for _, subject in ipairs(object.subjects or {}) do
          assert.equal(subject.name == "pipeline" and "default" or home, subject.namespace)
        end
      end
    end)
  end

  it("bring TechZone's settings, and do not own OpenShift's namespace", function()
    local objects = objects_in(manifests("deploy/overlays/techzone"))
    local defaults = find(objects, "ConfigMap", "itz-deployer-defaults")
    assert.equal("openshift-operators", defaults.metadata.namespace)
    assert.same({ "cluster-admin", "true" }, { defaults.data.pipelineClusterRole, defaults.data.ansiblePrivileged })
    assert.is_nil(find(objects, "Namespace", "openshift-operators"))
  end)

  it("name the Makefile's version", function()
    assert.equal(manifests("deploy/base"), shell.run({ "kubectl", "kustomize", "deploy/base" }))
  end)

  it("take any form of image reference", function()
    local digest = "@sha256:" .. ("a"):rep(64)
    for given, expected in pairs({ ["host:5000/a"] = "host:5000/a:latest", ["a:1.10"] = false, ["a" .. digest] = false }) do
      local objects = objects_in(make({ "manifests", "IMG=" .. given, "RUNNER_IMG=" .. given }))
      assert.equal(
        expected or given,
        find(objects, "Deployment", "itz-deployer").spec.template.spec.containers[1].image
      )
      assert.equal(expected or given, find(objects, "ConfigMap", "itz-deployer-defaults").data.ansibleRunnerImage)
    end
  end)
end)

needs.describe("cluster", "the API server", function()
  local created = {}
  local function ensure_namespace(name)
    if kubectl.try({ "create", "namespace", name }).ok then
      table.insert(created, name)
    end
  end

  local function assert_accepts(text, namespace)
    local arguments = { "apply", "--server-side", "--force-conflicts", "--dry-run=server", "--filename=-" }
    local result = kubectl.try(shell.words(arguments, { namespace and "--namespace=" .. namespace }), { stdin = text })
    assert.same({ true, "" }, { result.ok, result.stderr }) -- Pod Security only warns of a workload
  end

  local function with_shared_crds(path, action)
    local source = os.getenv("DEPLOYER_SHARED") .. "/crds/" .. path
    crds.install(source)
    local passed, problem = pcall(action)
    crds.remove(source)
    assert(passed, problem)
  end

  lazy_setup(function()
    for _, name in ipairs({ "itz-deployer", "openshift-operators", "openshift-gitops" }) do
      ensure_namespace(name)
    end
    kubectl.run({ "label", "--overwrite", "namespace", "itz-deployer", "pod-security.kubernetes.io/warn=restricted" })
  end)
  lazy_teardown(function()
    kubectl.run(shell.words({ "delete", "namespace" }, created))
  end)

  for _, overlay in ipairs(OVERLAYS) do
    it("accepts " .. overlay .. " with its NetworkPolicy", function()
      assert_accepts(manifests(overlay, "network-policy"))
    end)
  end

  it("accepts the health check in Argo CD's ConfigMap", function()
    local argocd = files.temp_dir({
      ["kustomization.yaml"] = "resources: [cm.yaml]",
      ["cm.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: kept}}",
    })
    local text = manifests(argocd, "argocd-health")
    local script = files.read("deploy/components/argocd-health/health.lua")
    assert.same(
      { url = "kept", ["resource.customizations.health.techzone.techzone.ibm.com_Deployment"] = script },
      find(objects_in(text), "ConfigMap", "argocd-cm").data
    )
    assert_accepts(text, "default")
  end)

  it("gets only the Deployment's CRD from `make install`", function()
    local output = make({ "install" })
    assert.matches("deployments.techzone.techzone.ibm.com condition met", output, 1, true)
    assert.not_matches("tower", output)
  end)

  needs.it("shared", "accepts the monitoring component", function()
    with_shared_crds("prometheus-operator", function()
      assert_accepts(manifests("deploy/base", "monitoring"))
    end)
  end)

  needs.it("shared", "lets the operator do TechZone's bootstrap under that overlay's rights", function()
    local HOME, ARGO = "openshift-operators", "openshift-gitops"
    local rights, site = {}, Site.start({ operator = false })
    for _, object in ipairs(objects_in(manifests("deploy/overlays/techzone"))) do
      rights[#rights + 1] = (object.kind:find("Role") or has({ "ServiceAccount", "ConfigMap" }, object.kind)) and object
        or nil
    end
    local settings = api.get("ConfigMap", Site.SETTINGS, site.operator_namespace)
    settings.metadata, settings.data.argoCDRepoURL = { name = Site.SETTINGS, namespace = HOME }, site.app.url
    local list = rt.json.encode({ apiVersion = "v1", kind = "List", items = rights })
    local argo =
      { os.getenv("DEPLOYER_SHARED") .. "/crds/argo-cd", os.getenv("DEPLOYER_SHARED") .. "/crds/argocd-operator" }
    finally(function()
      site:stop()
      kubectl.run({ "delete", "--filename=-" }, { stdin = list })
      kubectl.run({
        "delete",
        "configmap",
        "-n",
        HOME,
        "--ignore-not-found",
        Site.SETTINGS,
        "itz-cluster-capacity-peak",
      })
      kubectl.delete("clusterrolebinding", "pipeline-clusteradmin-crb")
      kubectl.delete("secret", "ibm-connection-auth", ARGO)
      crds.remove(table.unpack(argo))
    end)
    crds.install(table.unpack(argo))
    kubectl.apply(list)
    kubectl.apply(settings)
    local token = kubectl.run({ "create", "token", "itz-deployer", "-n", HOME })
    site:start_operator({ namespace = HOME, kubeconfig = cluster.kubeconfig({ user = { token = token } }) })

    local function await(kind, name, namespace)
      return eventually(kind, function()
        return kubectl.get(kind, name, namespace), site:log()
      end)
    end
    assert.equal("cluster-admin", await("clusterrolebinding", "pipeline-clusteradmin-crb").roleRef.name)
    await("argocd", ARGO, ARGO)
    kubectl.patch_status("argocd", ARGO, { phase = "Available" }, ARGO)
    await("application", "deployer-tekton-tasks", ARGO)
    await("secret", "ibm-connection-auth", ARGO)
    assert.not_matches("[Ff]orbidden", site:log())
  end)

  describe("and the OLM bundle", function()
    local bundle, objects
    lazy_setup(function()
      bundle = files.temp_dir()
      make({ "bundle", "DIST=" .. bundle, "OVERLAY=deploy/overlays/techzone", "IMG=example.test/operator:1" })
      bundle = bundle .. "/bundle"
      objects = {}
      for file in shell.run({ "find", bundle .. "/manifests", "-type", "f" }):gmatch("[^\n]+") do
        table.insert(objects, objects_in(files.read(file))[1])
      end
    end)

    it("has the workload and every right of the manifests", function()
      local source = objects_in(manifests("deploy/overlays/techzone"))
      local version = find(source, "Deployment", "itz-deployer").spec.template.spec.containers[1].image:match(":(.*)")
      local install = find(objects, "ClusterServiceVersion", "itz-deployer.v" .. version).spec.install.spec
      assert.equal("example.test/operator:1", install.deployments[1].spec.template.spec.containers[1].image)
      assert.same(find(source, "Role", "itz-deployer").rules, find(objects, "Role", "itz-deployer").rules)
      assert.truthy(find(objects, "RoleBinding", "itz-deployer"))
      assert.is_nil(install.permissions) -- OLM would make them cluster-wide
      for _, rule in ipairs(install.clusterPermissions[1].rules) do
        assert.truthy(rule.resources[1] ~= "secrets" or rule.resourceNames)
      end
      local granted = rt.json.encode(install.clusterPermissions[1].rules)
      for name, kind in pairs({
        [""] = "ClusterRole",
        ["-pipeline-binder"] = "ClusterRole",
        ["-api-key"] = "Role",
        ["-argocd"] = "Role",
      }) do
        for _, rule in ipairs(find(source, kind, "itz-deployer" .. name).rules) do
          assert.matches(rt.json.encode(rule), granted, 1, true)
        end
      end
      assert.truthy(find(objects, "ClusterRoleBinding", "itz-deployer-site"))
      assert.truthy(find(objects, "ConfigMap", "itz-deployer-defaults"))
      local crd = { "CustomResourceDefinition", "deployments.techzone.techzone.ibm.com" }
      assert.same(find(source, table.unpack(crd)), find(objects, table.unpack(crd)))
      assert.matches('bundle.package.v1"?: "?itz%-deployer', files.read(bundle .. "/metadata/annotations.yaml"))
    end)

    needs.it("shared", "is valid against OLM's CRD", function()
      with_shared_crds("olm-v0/operators.coreos.com_clusterserviceversions.yaml", function()
        assert_accepts(rt.json.encode({ apiVersion = "v1", kind = "List", items = objects }), "openshift-operators")
      end)
    end)
  end)
end)
