local files = require("spec.support.files")
local json = require("spec.support.json")
local make = require("spec.support.make")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

local VERSION = files.read("Makefile"):match("VERSION := (%S+)")

---By "Kind namespace/name".
local function index(text)
  local objects = {}
  for _, object in ipairs(assert(rt.yaml.objects(text))) do
    local key = ("%s %s/%s"):format(object.kind, object.metadata.namespace or "", object.metadata.name)
    assert.is_nil(objects[key], key)
    objects[key] = object
  end
  return objects
end

local function template(values, namespace, chart)
  local command =
    { "helm", "template", "spec", chart or "deploy/chart", "--namespace", namespace or "ops", "--values=-" }
  return shell.try(command, { stdin = json.encode(json.object(values)), env = { KUBECONFIG = "/dev/null" } })
end

local function render(...)
  local result = template(...)
  assert(result.ok, result.stderr)
  return index(result.stdout)
end

---Helm must keep the CRDs and the namespace at uninstall. Nothing else may differ.
local function assert_same_as_kustomize(text, objects)
  local expected = index(text)
  for _, object in pairs(expected) do
    if object.kind == "CustomResourceDefinition" or object.kind == "Namespace" then
      object.metadata.annotations = object.metadata.annotations or {}
      object.metadata.annotations["helm.sh/resource-policy"] = "keep"
    end
  end
  for key, object in pairs(objects) do
    assert.same(expected[key], object, key)
    expected[key] = nil
  end
  assert.is_nil((next(expected)))
end

local ON = { enabled = true }

describe("the chart", function()
  it("equals deploy/base, at the Makefile's version", function()
    assert_same_as_kustomize(make({ "manifests" }), render({ namespace = { name = "itz-deployer", create = true } }))
    local chart = rt.yaml.decode(files.read("deploy/chart/Chart.yaml"))[1]
    assert.same({ VERSION, VERSION }, { chart.version, chart.appVersion })
  end)

  it("equals the TechZone overlay with the components and the Tower kinds", function()
    local overlay = make({ "manifests", "OVERLAY=deploy/overlays/techzone", "COMPONENTS=monitoring network-policy" })
    assert_same_as_kustomize(
      overlay .. "\n---\n" .. shell.run({ "kubectl", "kustomize", "deploy/crds/tower" }),
      render({ techzone = ON, tower = ON, monitoring = ON, networkPolicy = ON }, "openshift-operators")
    )
  end)

  it("is packaged whole, with the images that were asked for", function()
    local dist, images = files.temp_dir(), { operator = "host:5000/a:1", runner = "b@sha256:" .. ("b"):rep(64) }
    make({ "chart", "DIST=" .. dist, "IMG=" .. images.operator, "RUNNER_IMG=" .. images.runner })
    local package = ("%s/itz-deployer-%s.tgz"):format(dist, VERSION)
    local values = { techzone = ON, tower = ON, monitoring = ON, networkPolicy = ON }
    local packaged = render(values, "ops", package)
    values.images = images
    assert.same(render(values), packaged)
    assert.matches("itz%-deployer/undeploy", shell.run({ "tar", "--list", "--file", package }))
    shell.run({ "helm", "lint", "--strict", package })
  end)

  it("gives settings as text, over TechZone's, and never in the site's own ConfigMap", function()
    local settings = { maxRunning = 1000000, ansiblePrivileged = false, taskSync = "", caBundle = "a\n---\n{{ b }}\n" }
    local objects = render({ techzone = ON, settings = settings, images = { runner = "mine:1" } })
    assert.same({
      ansiblePrivileged = "false",
      ansibleRunnerImage = "mine:1",
      caBundle = settings.caBundle,
      credentialNamespaces = "*",
      maxRunning = "1000000",
      pipelineClusterRole = "cluster-admin",
      taskSync = "",
    }, objects["ConfigMap ops/itz-deployer-defaults"].data)
    assert.is_nil(objects["ConfigMap ops/itz-deployer-config"])
  end)

  it("takes every setting, a site's own, and a list", function()
    local settings = { ["site.team"] = "a" }
    for key in files.read("scripts/services/settings.lua"):gmatch('\n  { "(%w+)", ') do
      settings[key] = "a"
    end
    assert.equal("a", settings.maxRunning)
    settings.gitHosts = { "a", "b" }
    assert.equal('["a","b"]', render({ settings = settings })["ConfigMap ops/itz-deployer-defaults"].data.gitHosts)
  end)

  it("takes a policy from its folder and from values, without the specs", function()
    local chart = files.temp_dir({
      ["policy/site.lua"] = "return 1",
      ["policy/engines/mine.lua"] = "---@type Engine\r\nreturn {{}}\r\n",
      ["policy/site_spec.lua"] = "",
      ["policy/spec/helper.lua"] = "",
      ["policy/.DS_Store"] = "",
      ["policy/site.lua~"] = "",
    })
    shell.run({ "cp", "-RL", "deploy/chart/.", chart })
    assert.same(
      { ["site.lua"] = "return 2", ["engines.mine.lua"] = "---@type Engine\r\nreturn {{}}\r\n" },
      render({ policy = { ["site.lua"] = "return 2" } }, "ops", chart)["ConfigMap ops/itz-deployer-policies"].data
    )
  end)

  it("shapes the pod, the NetworkPolicy and the monitors", function()
    local proxy, rule = { name = "HTTPS_PROXY", value = "http://proxy.test:3128" }, { ports = { { port = 3128 } } }
    local objects = render({
      replicas = 0,
      images = { pullSecrets = { "a", "b" }, pullPolicy = "Always" },
      extraArgs = { "--watch-namespaces=a-*" },
      env = { proxy },
      resources = { limits = { memory = "1Gi" } },
      podLabels = { team = "a", ["app.kubernetes.io/name"] = "other" },
      nodeSelector = { pool = "infra" },
      crds = { enabled = false },
      networkPolicy = { enabled = true, extraEgress = { rule } },
      monitoring = { enabled = true, labels = { release = "prometheus" } },
    })
    local spec = objects["Deployment ops/itz-deployer"].spec
    local pod, container = spec.template.spec, spec.template.spec.containers[1]
    assert.equal(0, spec.replicas)
    assert.same({ team = "a", ["app.kubernetes.io/name"] = "itz-deployer" }, spec.template.metadata.labels)
    assert.same({ { { name = "a" }, { name = "b" } }, { pool = "infra" } }, { pod.imagePullSecrets, pod.nodeSelector })
    assert.same({ "--leader-elect", "--watch-namespaces=a-*" }, { container.args[1], container.args[#container.args] })
    assert.same({ { proxy }, "Always" }, { container.env, container.imagePullPolicy })
    assert.same({ cpu = "1", memory = "1Gi" }, container.resources.limits)
    assert.same(rule, objects["NetworkPolicy ops/itz-deployer"].spec.egress[3])
    assert.same({ release = "prometheus" }, objects["ServiceMonitor ops/itz-deployer"].metadata.labels)
    assert.is_nil(objects["CustomResourceDefinition /deployments.techzone.techzone.ibm.com"])
  end)

  it("refuses values that it would misread or ignore", function()
    for words, values in pairs({
      monitorng = { monitorng = ON },
      ["techzone.enabled"] = { techzone = { enabled = "false" } },
      ["settings.gitImage"] = { settings = { gitImage = { "a" } } },
      gitBaseUrl = { settings = { gitBaseUrl = "https://git.example.test" } },
      ["images.operator"] = { images = { operator = "" } },
      ["create%-namespace"] = { namespace = { create = true } },
    }) do
      local result = template(values)
      assert.is_false(result.ok, words)
      assert.matches(words, result.stderr)
    end
  end)
end)
