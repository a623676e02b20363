local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local images = require("spec.support.images")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local make = require("spec.support.make")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local HOME, CRD = "by-helm", "deployments.techzone.techzone.ibm.com"
local POLICY = 'return { admit = function(_, it) return it.metadata.name == "denied" and { deny = "no" } or nil end }'

-- It goes on only when the ConfigMap `go` appears.
local PLAYBOOK = [[
- hosts: localhost
  gather_facts: false
  tasks:
    - command: helm version
    - {command: kubectl get configmap go, register: go, until: go.rc == 0, retries: 200, delay: 1}
]]

local function helm(arguments, values)
  local command = shell.words({ "helm", "--kubeconfig", cluster.admin_kubeconfig(), "--namespace", HOME }, arguments)
  return shell.run(command, { stdin = values and json.encode(values) })
end

---The package of a version whose CRD calls its first column something else.
local function earlier_chart()
  local folder = files.temp_dir()
  make({ "chart", "DIST=" .. folder })
  local edit = "tar -xzf *.tgz && rm *.tgz && sed -i 's/name: Phase,/name: Earlier,/' */files/crds/*.yaml"
  shell.run({ "sh", "-c", edit .. " && tar -czf earlier.tgz itz-deployer" }, { cwd = folder })
  return folder .. "/earlier.tgz"
end

local function first_column()
  return kubectl.get("crd", CRD).spec.versions[1].additionalPrinterColumns[1].name
end

local function leader()
  return kubectl.get("lease", "20eb548c.techzone.ibm.com", HOME).spec.holderIdentity
end

needs.describe("node", "a Helm release", function()
  local site, values

  lazy_setup(function()
    images.load_operator()
    site = Site.start({ operator = false, settings = { ansibleRunnerImage = false } })
    values = {
      images = { operator = images.OPERATOR, runner = cluster.RUNNER_IMAGE },
      settings = api.get("ConfigMap", Site.SETTINGS, site.operator_namespace).data,
      policy = { ["site.lua"] = POLICY },
      replicas = 1,
    }
    -- The site has applied the CRD, as an earlier install with Kustomize would have.
    local adopt = { "--take-ownership", "--force-conflicts" }
    helm(shell.words({ "install", "spec", earlier_chart(), "--create-namespace", "--values=-" }, adopt), values)
  end)
  lazy_teardown(function()
    helm({ "uninstall", "spec", "--ignore-not-found" })
    site:stop()
    kubectl.delete("namespace", HOME)
  end)

  it("applies its policy, and finishes a playbook across an upgrade of the operator and the CRD", function()
    site:release("gated", { ["site.yml"] = PLAYBOOK })
    site:allow_reading("pipeline")
    site:deploy("denied")
    site:deploy("gated", { repoName = "gated", ansible = { ansiblePlaybook = "site.yml" } })
    assert.equal("PolicyDenied", site:wait("denied", "Failed").failureCategory)
    local job, first = site:run("gated"), leader()
    assert.equal("Earlier", first_column())

    values.policy, values.podAnnotations = nil, { upgraded = "yes" }
    helm({ "upgrade", "spec", "deploy/chart", "--values=-" }, values)
    eventually("another leader", function()
      return leader() ~= first and leader() ~= ""
    end, 90)
    assert.same({ "Phase", "Running" }, { first_column(), site:get("gated").status.phase })
    api.create("ConfigMap", "go", {}, site.namespace)
    assert.equal(job.metadata.uid, site:wait("gated", "Succeeded").run.uid)
    assert.equal(1, #Site.pods(job))
    assert.is_nil(api.get("ConfigMap", "itz-deployer-policies", HOME).data) -- emptied, which turns the policy off
  end)

  it("leaves the CRD, the applications and their revisions, so that the next install can remove them", function()
    site:release("web", { ["k8s/web.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}" })
    local account = "--serviceaccount=" .. site.namespace .. ":pipeline"
    kubectl.run({ "create", "rolebinding", "web", "-n", site.namespace, "--clusterrole=edit", account })
    site:deploy("web", { repoName = "web", manifests = { path = "k8s" } })
    site:wait("web", "Succeeded")

    helm({ "uninstall", "spec" })
    eventually("the operator to go", function()
      return not api.list("Pod", HOME)[1]
    end)
    assert.is_nil(kubectl.get("clusterrolebinding", "itz-deployer"))
    assert.is_nil(kubectl.get("crd", CRD).metadata.deletionTimestamp)
    assert.equal("Succeeded", site:get("web").status.phase)
    assert.truthy(api.get("ConfigMap", "web", site.namespace))

    helm({ "install", "spec", "deploy/chart", "--values=-" }, values)
    api.delete("Deployment", nil, site.namespace)
    eventually("the Deployments to go", function()
      return not api.list("Deployment", site.namespace)[1]
    end, 90)
    assert.is_nil(api.get("ConfigMap", "web", site.namespace))
  end)

  it("gives up the copies of the Git token to the chart's undeploy", function()
    assert.truthy(api.get("Secret", "github-ibm-pat", site.namespace))
    local options = { stdin = helm({ "get", "manifest", "spec" }), env = { KUBECONFIG = cluster.admin_kubeconfig() } }
    shell.run({ "bash", "deploy/chart/undeploy" }, options)
    assert.is_nil(api.get("Secret", "github-ibm-pat", site.namespace))
    assert.is_nil(kubectl.get("crd", CRD).metadata.deletionTimestamp)
  end)
end)
