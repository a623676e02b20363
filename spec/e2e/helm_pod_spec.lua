-- The scripts of the Helm engine's pod, with the real helm and API server. They run here, so they need no node.
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local SCRIPTS = "scripts/engines/helm/files"
local KEEP = { ["techzone.ibm.com/removal"] = "Keep" }

local function config_map(name, more)
  return ("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, %s}}\n"):format(name, more or "")
end

local function hook(name, events, data)
  local text =
    "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, annotations: {helm.sh/hook: %q}}, data: {%s}}\n"
  return text:format(name, events, data or "")
end

needs.describe("cluster", "the pod of the Helm engine", function()
  local namespace, release
  local count = 0

  lazy_setup(function()
    namespace = kubectl.namespace("helm-pod")
  end)
  before_each(function()
    count = count + 1
    release = "app" .. count
  end)
  lazy_teardown(function()
    kubectl.run({ "delete", "crd,pv", "--selector=spec=" .. namespace, "--wait=false" })
    api.delete("Namespace", namespace)
  end)

  ---Runs main.py, with a temporary folder in place of the pod's mounts. Gives its report, or "done".
  local function run(action, chart, plan)
    plan = plan or {}
    plan.action, plan.release, plan.chart = action, { namespace = namespace, name = release }, { path = "." }
    plan.deployment, plan.attempt, plan.timeout = namespace .. "/" .. release, "a-1", 30
    plan.references, plan.secretNames = json.decode("[]"), json.decode("[]")
    plan.keepMarks = { { "annotations", "techzone.ibm.com/removal", { keep = true } } }
    local root = files.temp_dir({
      ["deployer/plan.json"] = json.encode(plan),
      ["deployer/values.json"] = "{}",
      ["deployer/mask.py"] = files.read("scripts/engines/common/files/mask.py"),
      ["var/run/secrets/kubernetes.io/serviceaccount/ca.crt"] = files.read(cluster.ca_file()),
      ["var/run/secrets/kubernetes.io/serviceaccount/token"] = cluster.admin_token(),
      ["workspace/Chart.yaml"] = "{apiVersion: v2, name: app, version: 1.0.0}",
      ["scratch/report"] = "",
    })
    for name in shell.run({ "ls", SCRIPTS }):gmatch("%w+%.py") do
      local source = files.read(SCRIPTS .. "/" .. name):gsub('Path%("/', 'Path("' .. root .. "/")
      files.write(root .. "/deployer/" .. name, source)
    end
    for path, content in pairs(type(chart) == "string" and { ["templates/all.yaml"] = chart } or chart or {}) do
      files.write(root .. "/workspace/" .. path, content)
    end
    local host, port = cluster.server():match("//(.*):(%d+)")
    local env =
      { KUBECONFIG = cluster.admin_kubeconfig(), KUBERNETES_SERVICE_HOST = host, KUBERNETES_SERVICE_PORT = port }
    env.KUBECACHEDIR, env.HELM_CACHE_HOME, env.HELM_CONFIG_HOME = root, root, root
    local result = shell.try({ "python3", root .. "/deployer/main.py" }, { env = env })
    return result.ok and "done" or files.read(root .. "/scratch/report") .. result.stderr
  end

  local function helm(...)
    return shell.run({ "helm", "--kubeconfig", cluster.admin_kubeconfig(), "--namespace", namespace, ... })
  end

  local function annotate(name, annotations)
    api.patch("ConfigMap", name, { metadata = { annotations = annotations } }, namespace)
  end

  ---Those of the ConfigMaps that exist.
  local function left(names)
    local found = {}
    for name in names:gmatch("%S+") do
      found[#found + 1] = api.get("ConfigMap", name, namespace) and name
    end
    return table.concat(found, " ")
  end

  local function volume(annotations)
    return ([[
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: %s-%s, labels: {spec: %s}, annotations: {%s}}
spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /none}}
]]):format(namespace, release, namespace, annotations or "")
  end

  local function live_volume()
    local found = kubectl.get("PersistentVolume", namespace .. "-" .. release)
    return found and not found.metadata.deletionTimestamp and found or nil
  end

  it("neither prunes nor overwrites what has become somebody else's", function()
    assert.equal("done", run("deploy", config_map("moved") .. config_map("remade") .. config_map("old")))
    annotate("moved", { ["meta.helm.sh/release-name"] = "other" })
    api.delete("ConfigMap", "remade", namespace)
    api.create("ConfigMap", "remade", {}, namespace)
    assert.matches(
      "^foreign .*moved exists, and belongs to the Helm release %S+/other",
      run("deploy", config_map("moved"))
    )
    local manifest = helm("get", "manifest", release)
    assert.equal("done", run("deploy", config_map("new")))
    assert.equal("moved remade new", left("moved remade old new"))
    assert.equal(manifest, helm("get", "manifest", release, "--revision=1"))
    assert.matches("^foreign ", run("rollback", nil, { revision = 1 }))
  end)

  it("prunes what a failed install has made, once an install succeeds", function()
    local broken = hook("invalid", "post-install", "'bad key': x")
    assert.matches("bad key", run("deploy", config_map("stays") .. config_map("dropped") .. broken))
    assert.equal("stays dropped", left("stays dropped"))
    assert.equal("done", run("deploy", config_map("stays")))
    assert.equal("stays", left("stays dropped"))
  end)

  it("leaves no mark on a volume that has left and come back", function()
    assert.equal("done", run("deploy", volume()))
    assert.equal("done", run("deploy", config_map("second")))
    local uid = live_volume().metadata.uid
    assert.equal("done", run("rollback", nil, { revision = 1 }))
    assert.equal(uid, live_volume().metadata.uid)
    assert.is_nil(live_volume().metadata.annotations["helm.sh/resource-policy"])
    kubectl.run({ "annotate", "pv", live_volume().metadata.name, "techzone.ibm.com/removal=Delete" })
    assert.equal("done", run("uninstall"))
    assert.is_nil(live_volume())
  end)

  it("reads anchors, merges, nulls and lists as Helm does", function()
    local chart = config_map("anchors", "labels: &l {a: b}, annotations: &l {c: d}")
      .. config_map("nowhere", "namespace: null")
      .. "---\n{apiVersion: v1, kind: ConfigMap, metadata: {<<: {name: merged}}}\n"
      .. "---\napiVersion: v1\nkind: List\nitems:\n"
      .. (config_map("item1") .. config_map("item2")):gsub("%-%-%-\n", "- ")
    assert.equal("done", run("deploy", chart))
    for _, name in ipairs({ "nowhere", "merged", "item1" }) do
      annotate(name, KEEP)
    end
    assert.equal("done", run("deploy", config_map("last", "namespace: null")))
    assert.equal("done", run("uninstall"))
    assert.equal("nowhere merged item1", left("anchors nowhere merged item1 item2 last"))
  end)

  it("keeps what is to stay from the command that it advises when a delete hook fails", function()
    local chart = volume() .. hook("broken", "pre-delete", "'no key': x")
    assert.equal("done", run("deploy", chart .. config_map("going")))
    assert.matches("bad key", run("deploy", chart .. hook("bad", "pre-upgrade", "'bad key': x")))
    for _ = 1, 2 do
      assert.matches(("`helm uninstall --no-hooks -n %s %s`"):format(namespace, release), run("uninstall"), 1, true)
    end
    helm("uninstall", "--no-hooks", release)
    assert.equal("", left("going"))
    assert.truthy(live_volume())
  end)

  it("lets a hook replace only what a hook of the release has left, and no volume", function()
    local uid = api.create("ConfigMap", "theirs", {}, namespace).metadata.uid
    assert.matches("^foreign .* would replace ConfigMap %S+/theirs", run("deploy", hook("theirs", "pre-install")))
    assert.equal(uid, api.get("ConfigMap", "theirs", namespace).metadata.uid)

    local chart = hook("setup", "pre-install,pre-upgrade")
    assert.equal("done", run("deploy", chart))
    assert.equal("done", run("uninstall"))
    assert.equal("done", run("deploy", chart .. volume("helm.sh/hook: 'pre-install,pre-upgrade'")))
    assert.matches("would delete PersistentVolume", run("deploy", volume("helm.sh/hook: pre-upgrade")))
    assert.truthy(live_volume())
    release = "another"
    assert.matches("would replace ConfigMap %S+/setup", run("deploy", chart))
  end)

  it("installs and upgrades the CRDs of crds/, but not somebody else's or a disabled dependency's", function()
    local group = namespace .. ".example.test"
    local function crd(kind, fields)
      return ([[
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %ss.%s, labels: {spec: %s}}
spec:
  group: %s
  scope: Namespaced
  names: {kind: %s, plural: %ss}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {%s}}}}]
]]):format(kind:lower(), group, namespace, group, kind, kind:lower(), fields)
    end
    local function properties()
      return kubectl.get("crd", "widgets." .. group).spec.versions[1].schema.openAPIV3Schema.properties
    end
    local a, b = "a: {type: string}", "a: {type: string}, b: {type: string}"
    local chart = {
      ["Chart.yaml"] = "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: part, version: 1.0.0, condition: part.enabled}]}",
      ["values.yaml"] = "part: {enabled: false}",
      ["charts/part/Chart.yaml"] = "{apiVersion: v2, name: part, version: 1.0.0}",
      ["charts/part/crds/part.yaml"] = crd("Part", a),
      ["crds/widget.yaml"] = crd("Widget", a),
      ["templates/all.yaml"] = ("{apiVersion: %s/v1, kind: Widget, metadata: {name: first}}"):format(group),
    }
    assert.equal("done", run("deploy", chart))
    chart["crds/widget.yaml"], chart["crds/gadget.yaml"] = crd("Widget", b), crd("Gadget", a)
    assert.equal("done", run("deploy", chart))
    assert.truthy(properties().b and kubectl.get("crd", "gadgets." .. group))
    assert.is_nil(kubectl.get("crd", "parts." .. group))

    release = "older"
    assert.equal("done", run("deploy", { ["crds/widget.yaml"] = crd("Widget", a) }))
    local newer = { ["crds/widget.yaml"] = crd("Widget", "c: {type: string}") }
    assert.matches("^foreign .* lacks the chart's v1.c", run("deploy", newer))
    kubectl.run({ "annotate", "--overwrite", "crd", "widgets." .. group, "techzone.ibm.com/helm-release=none" })
    assert.equal("done", run("deploy", newer))
    assert.same({ a = { type = "string" }, b = { type = "string" } }, properties())
  end)
end)
