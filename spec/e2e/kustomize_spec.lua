-- Kustomizations, built by kubectl in pods on the real node.
local Git = require("spec.support.standins.git")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")

local doc = require("spec.support.manifests").document

local PASSWORD = "correct-horse-battery"
local WEB = ([[
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: web
          image: %s
          command: [sleep, infinity]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: login}}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
]]):format(cluster.RUNNER_IMAGE)
local OVERLAY = [[
resources: [../../base, "%s"]
components: [../../components/login]
configMapGenerator: [{name: settings, literals: [greeting=%s]}]
]]

needs.describe("node", "a kustomization", function()
  local site, other_host, library

  local function deploy(name, contents)
    local repository = site:release(name, contents)
    site:deploy(name, { repoName = name, upgradePolicy = "Any", manifests = { path = "overlays/prod" } })
    return repository
  end

  local function generated(kind, prefix)
    local found = {}
    for _, object in ipairs(api.list(kind, site.namespace)) do
      found[#found + 1] = object.metadata.name:find(prefix, 1, true) == 1 and object or nil
    end
    return found
  end

  lazy_setup(function()
    site, other_host = Site.start({ shipped_rights = true, crds = {} }), Git.start()
    api.create("RoleBinding", "deploys", {
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = site.namespace } },
    }, site.namespace)
    library = site:release(
      "library",
      { ["kustomization.yml"] = "resources: [a.yaml]", ["a.yaml"] = doc("ConfigMap", "shared") }
    )
  end)
  lazy_teardown(function()
    other_host:stop()
    site:stop()
  end)

  it("installs, upgrades and prunes an overlay with generators, though the operator is killed in mid-build", function()
    local base = library.url .. "?ref=v1" -- it is private
    local repository = deploy("shop", {
      ["base/Kustomization"] = "resources: [web.yaml]",
      ["base/web.yaml"] = WEB,
      ["components/login/kustomization.yaml"] = ("{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, %s}"):format(
        ("secretGenerator: [{name: login, literals: [password=%s]}]"):format(PASSWORD)
      ),
      ["overlays/prod/kustomization.yaml"] = OVERLAY:format(base, "hello"),
    })
    site:wait("shop", "Succeeded", nil, 120)
    assert.truthy(api.get("ConfigMap", "shared", site.namespace))
    local first = generated("ConfigMap", "settings-")
    assert.same({ 1, "hello" }, { #first, first[1].data.greeting })

    -- The new pod cannot start until the ConfigMap `late` exists.
    local late = WEB:gsub("envFrom: %[", "%0{configMapRef: {name: late}}, ")
    repository:commit({
      ["overlays/prod/kustomization.yaml"] = OVERLAY:format(base, "welcome"),
      ["base/web.yaml"] = late,
    })
    repository:tag("v2")
    site.git:fault({ path = "library", stall = "request" })
    site:edit("shop", { release = "v2" })
    site.git:wait_for_stall(60)
    site.operator:kill()
    site.git:clear_faults()
    local pod = eventually("the build to end", function()
      local found = generated("Pod", "shop-kustomize-2-")[1]
      return found.status.phase == "Succeeded" and found
    end, 60)
    local log = kubectl.run({ "logs", pod.metadata.name, "--namespace", site.namespace, "--container=kustomize" })
    assert.matches("^DEPLOYER_SEALED [%w+/=]+$", log)
    assert.not_matches("serviceAccountToken", json.encode(pod.spec.volumes))

    site:start_operator()
    site:wait("shop", "Running", "waiting for Deployment", 120)
    assert.equal(2, #generated("ConfigMap", "settings-"))
    api.create("ConfigMap", "late", {}, site.namespace)
    assert.equal(repository:head(), site:wait("shop", "Succeeded").commit)
    local second = generated("ConfigMap", "settings-")
    assert.same({ 1, "welcome" }, { #second, second[1].data.greeting })
    eventually("the builds to be cleaned up", function()
      local prefix = "shop-kustomize"
      return not (generated("Job", prefix)[1] or generated("Pod", prefix)[1] or generated("ConfigMap", prefix)[1])
    end)
  end)

  it("gets a remote file from gitHosts, and follows no redirect to another host", function()
    site.git:fault({ path = "near.yaml", body = doc("ConfigMap", "near") })
    site.git:fault({ path = "moved.yaml", redirect = other_host.url .. "/far.yaml" })
    for _, name in ipairs({ "near", "moved" }) do
      deploy(name, { ["overlays/prod/kustomization.yaml"] = ("resources: ['%s/%s.yaml']"):format(site.git.url, name) })
    end
    site:wait("near", "Succeeded")
    assert.truthy(api.get("ConfigMap", "near", site.namespace))
    local status = site:wait("moved", "Failed", other_host.port .. " is not among the hosts in the setting gitHosts")
    assert.same({ "ConfigError", "Kustomize" }, { status.failureCategory, status.diagnostics[1].component })
    assert.same({}, other_host:requests())
  end)
end)
