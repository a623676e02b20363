-- The Job as an object. No pod runs here.
local Proxy = require("spec.support.standins.proxy")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local OPENSHIFT = [[
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: securitycontextconstraints.security.openshift.io}
spec:
  group: security.openshift.io
  scope: Cluster
  names: {kind: SecurityContextConstraints, plural: securitycontextconstraints}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
]]

needs.describe("cluster", "the Ansible Job", function()
  local site
  lazy_setup(function()
    site = Site.start()
  end)
  lazy_teardown(function()
    site:stop()
  end)

  local function launch(name, spec)
    spec = spec or {}
    spec.ansible, spec.podTemplate = spec.ansible or {}, spec.podTemplate or Site.UNSCHEDULED
    spec.ansible.ansiblePlaybook = "playbook.yml"
    site:deploy(name, spec)
    local job = site:run(name)
    return job.spec.template.spec, job
  end

  local function restart(settings, env)
    site.operator:stop()
    site:configure(settings)
    site:start_operator({ env = env })
  end

  it("has the Go operator's names, and one try", function()
    local pod, job = launch("named")
    assert.equal("named-ansible-runner", job.metadata.name)
    assert.same({ "ansible-runner", "named" }, { job.metadata.labels.app, job.metadata.labels.deployment })
    assert.same({ "git-cloner", "ansible-runner" }, { pod.initContainers[1].name, pod.containers[1].name })
    assert.same({ cluster.RUNNER_IMAGE, "/workspace" }, { pod.containers[1].image, pod.containers[1].workingDir })
    assert.same({ 0, "Never", "pipeline" }, { job.spec.backoffLimit, pod.restartPolicy, pod.serviceAccountName })
  end)

  it("takes podTemplate and ansible.image", function()
    local term = { matchExpressions = { { key = "zone", operator = "Exists" } } }
    local wanted = {
      nodeSelector = Site.UNSCHEDULED.nodeSelector,
      tolerations = { { key = "infra", operator = "Exists" } },
      affinity = {
        nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution = { nodeSelectorTerms = { term } } },
      },
      resources = { limits = { memory = "1Gi" } },
    }
    local pod = launch("placed", { podTemplate = wanted, ansible = { image = "localhost/own" } })
    for _, container in ipairs({ pod.initContainers[1], pod.containers[1] }) do
      assert.equal("localhost/own", container.image)
      assert.same(wanted, {
        nodeSelector = pod.nodeSelector,
        tolerations = pod.tolerations,
        affinity = pod.affinity,
        resources = container.resources,
      })
    end
  end)

  it("leaves a parameters file that only Ansible can read to Ansible", function()
    local vault = "$ANSIBLE_VAULT;1.1;AES256\n3030\n"
    local contents = {
      encrypted = vault,
      tagged = "password: !vault |\n  " .. vault:gsub("\n3", "\n  3"),
      repeated = "a: 1\na: 2\n",
      keys = "1: a\nnull: b\n",
    }
    contents["playbook.yml"] = Site.FILES["playbook.yml"]
    site:release("vault", contents)
    for _, name in ipairs({ "encrypted", "tagged", "repeated", "keys" }) do
      local paths = {}
      for _, variable in ipairs(launch(name, { repoName = "vault", parameters = name }).containers[1].env) do
        paths[variable.name] = variable.value
      end
      assert.equal("/workspace/" .. name, paths.DEPLOYER_PARAMETERS)
    end
  end)

  it("fails with Timeout at its deadline", function()
    local _, job = launch("late")
    api.patch("Job", job.metadata.name, { spec = { activeDeadlineSeconds = 1 } }, site.namespace)
    local status = site:wait("late", "Failed")
    assert.same({ "Timeout", "DeadlineExceeded" }, { status.failureCategory, status.diagnostics[1].reason })
  end)

  it("clones in gitImage, and is privileged only when the settings ask", function()
    assert.is_nil(launch("modest").containers[1].securityContext.privileged)
    restart({ gitImage = "localhost/git", ansiblePrivileged = "true" })
    finally(function()
      restart({ gitImage = false, ansiblePrivileged = false })
    end)
    local pod = launch("privileged")
    assert.equal("localhost/git", pod.initContainers[1].image)
    assert.same({ privileged = true, runAsUser = 0, runAsNonRoot = false }, pod.containers[1].securityContext)
  end)

  it("gets galaxyServer and the operator's proxy, whose password stays in a Secret", function()
    local proxy = Proxy.start({ credentials = "user:proxy-password" })
    finally(function()
      restart({ galaxyServer = false })
      proxy:stop()
    end)
    local url = proxy.url:gsub("//", "//user:proxy-password@")
    restart({ galaxyServer = site.git.url }, { https_proxy = url })
    local pod = launch("proxied")
    local env = {}
    for _, variable in ipairs(pod.containers[1].env) do
      env[variable.name] = variable.value or variable.valueFrom.secretKeyRef
    end
    assert.equal(site.git.url, env.ANSIBLE_GALAXY_SERVER)
    local stored = api.get("Secret", env.HTTPS_PROXY.name, site.namespace).data[env.HTTPS_PROXY.key]
    assert.equal(url, shell.run({ "base64", "--decode" }, { stdin = stored }))
    assert.is_nil((json.encode(pod) .. site.operator:log()):find("proxy-password", 1, true))
  end)

  it("names a user only off OpenShift, and passes `restricted` either way", function()
    assert.is_number(launch("plain").securityContext.runAsUser)
    kubectl.apply(OPENSHIFT)
    finally(function()
      kubectl.run({ "delete", "--filename=-" }, { stdin = OPENSHIFT })
    end)
    eventually("OpenShift's kind to be served", function()
      return kubectl.run({ "get", "--raw", "/apis/security.openshift.io/v1" })
    end)
    restart({})
    local pod = launch("openshift")
    assert.same({ runAsNonRoot = true, seccompProfile = { type = "RuntimeDefault" } }, pod.securityContext)
    for _, name in ipairs({ "plain", "openshift" }) do
      site:finish(name)
      site:wait(name, "Succeeded")
    end
  end)
end)
