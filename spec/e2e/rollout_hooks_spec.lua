local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")

local doc = require("spec.support.manifests").document

local POD = [[restartPolicy: Never, nodeSelector: {spec.example.test/node: none},
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: a, image: %s, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}] ]]
local CRD = [[
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: NAMEs.hooks.example.test}
spec:
  group: hooks.example.test
  scope: Namespaced
  names: {plural: NAMEs, kind: NAME}
  versions: [{name: v1, served: true, storage: true, subresources: {SUB}, schema: {openAPIV3Schema: {type: object}}}]
]]

needs.describe("cluster", "Jobs and hooks of a rollout", function()
  local site

  lazy_setup(function()
    site = Site.start({ crds = {} })
    api.create("ClusterRoleBinding", "hooks-" .. site.namespace, {
      roleRef = { apiGroup = "rbac.authorization.k8s.io", kind = "ClusterRole", name = "cluster-admin" },
      subjects = { { kind = "ServiceAccount", name = "pipeline", namespace = site.namespace } },
    })
  end)
  lazy_teardown(function()
    site:stop()
    api.delete("ClusterRoleBinding", "hooks-" .. site.namespace)
    kubectl.delete("crd", "watcheds.hooks.example.test")
    kubectl.delete("crd", "plains.hooks.example.test")
  end)

  local function job(name, annotations, spec, image)
    local fields = ("spec: {backoffLimit: 0, template: {spec: {%s}}, %s}"):format(POD:format(image or "a"), spec or "")
    return doc("Job", name, annotations and ("annotations: {%s}"):format(annotations), fields)
  end

  local function deploy(name, text)
    local repository = site:release(name, { ["k8s/all.yaml"] = text })
    site:deploy(name, { repoName = name, upgradePolicy = "Any", manifests = { path = "k8s" } })
    return repository
  end

  ---Ends its pod as a node would, and returns once the Job's controller has acted on that.
  local function finish(name, outcome)
    local pod = eventually("the pod of " .. name, function()
      local found = api.get("Job", name, site.namespace)
      return found and Site.pods(found)[1]
    end)
    api.patch_status("Pod", pod.metadata.name, { phase = outcome }, site.namespace)
    eventually("the end of " .. name, function()
      local found = api.get("Job", name, site.namespace)
      return not found or Site.condition(found.status, outcome == "Failed" and "Failed" or "Complete")
    end)
  end

  local function wait_until_gone(name)
    eventually("the removal of " .. name, function()
      return not api.get("Job", name, site.namespace)
    end)
  end

  it("judges Jobs with a TTL of 0 that end while the operator is down, and then lets them go", function()
    for _, name in ipairs({ "good", "bad" }) do
      deploy(name, job(name, nil, "ttlSecondsAfterFinished: 0"))
      site:wait(name, "Running", "it has not completed")
    end
    site.operator:kill()
    finish("good", "Succeeded")
    finish("bad", "Failed")
    site:start_operator()
    site:wait("good", "Succeeded")
    assert.matches("BackoffLimitExceeded", site:wait("bad", "Failed").message)
    wait_until_gone("good")
    wait_until_gone("bad")
  end)

  it("runs each hook in its turn, makes it anew for an upgrade, and deletes it by its policy", function()
    local function release(image)
      local pod = "annotations: {argocd.argoproj.io/hook: Sync, techzone.ibm.com/wait-for: None}"
      return doc("Pod", "probe", pod, ("spec: {%s, hostname: %s}"):format(POD:format(image), image))
        .. job("migrate", "helm.sh/hook: 'pre-install,pre-upgrade'", nil, image)
        .. job("greet", "helm.sh/hook: post-install, helm.sh/hook-delete-policy: hook-succeeded")
        .. job("smoke", "helm.sh/hook: test")
    end
    local repository = deploy("chart", release("a"))
    site:wait("chart", "Running", "(pre-hooks, deploy): waiting for Job")
    assert.is_nil(api.get("Pod", "probe", site.namespace))
    finish("migrate", "Succeeded")
    finish("greet", "Succeeded")
    assert.matches("smoke (test)", site:wait("chart", "Succeeded").warnings[1].message, 1, true)
    wait_until_gone("greet")

    repository:commit({ ["k8s/all.yaml"] = release("b") })
    repository:tag("v2")
    site:edit("chart", { release = "v2" })
    site:wait_for_attempt("chart", 2, "Running")
    site:wait("chart", "Running", "migrate: it has not completed")
    finish("migrate", "Succeeded")
    site:wait_for_attempt("chart", 2, "Succeeded")
    assert.equal("b", api.get("Pod", "probe", site.namespace).spec.hostname)
    assert.same({}, { api.get("Job", "greet", site.namespace), (api.get("Job", "smoke", site.namespace)) })
  end)

  it("names an object that never got a status, unless its kind has none", function()
    local text = ""
    for kind, subresources in pairs({ watched = "status: {}", plain = "" }) do
      kubectl.apply((CRD:gsub("NAME", kind):gsub("SUB", subresources)))
      text = text .. ("---\n{apiVersion: hooks.example.test/v1, kind: %s, metadata: {name: a}}\n"):format(kind)
    end
    deploy("quiet", text)
    local warning = site:wait("quiet", "Succeeded").warnings[1]
    assert.matches(("not understood: watched %s/a. "):format(site.namespace), warning.message, 1, true)
  end)
end)
