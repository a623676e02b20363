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
local process = require("spec.support.process")
local shell = require("spec.support.shell")

local IMAGE, HOME = images.OPERATOR, "itz-deployer"

-- It uses all that the runner image promises, and goes on only when the ConfigMap `go` appears.
local PLAYBOOK = [[
- hosts: localhost
  gather_facts: false
  tasks:
    - command: oc create configmap started --from-literal key={{ key | length }}
    - command: python3 -c "import jmespath"
    - ansible.posix.mount: {fstab: /tmp/fstab, path: /tmp/a, src: none, fstype: tmpfs, state: present}
    - kubernetes.core.k8s_info:
        {kind: ConfigMap, name: go, namespace: "{{ ansible_operator_meta.namespace }}", wait: true, wait_sleep: 1}
]]

-- The cluster has no DNS, so a host alias is what shows that the image can resolve a name.
local BY_NAME = [[
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: itz-deployer, namespace: itz-deployer}
      spec:
        template:
          spec:
            hostAliases: [{ip: %s, hostnames: [kubernetes.default.svc]}]
            containers: [{name: operator, env: [{name: KUBERNETES_SERVICE_HOST, value: kubernetes.default.svc}]}]
]]

local function operator_pods()
  return api.list("Pod", HOME, "labelSelector=app.kubernetes.io/name=itz-deployer")
end

local function leader()
  return kubectl.get("lease", "20eb548c.techzone.ibm.com", HOME).spec.holderIdentity:match("^[^_]+")
end

local function may(user, namespace, question)
  local arguments = { "auth", "can-i", "--as", user, "--namespace", namespace }
  return kubectl.try(shell.words(arguments, question)).stdout == "yes\n"
end

needs.describe("node", "deploy/base", function()
  local site, archive, variables, settings
  local logs = {}

  local function follow_logs()
    kubectl.run({ "rollout", "status", "--namespace", HOME, "deployment/itz-deployer", "--timeout=90s" })
    for _, pod in ipairs(operator_pods()) do
      local name = pod.metadata.name
      local command = { "kubectl", "--kubeconfig", cluster.admin_kubeconfig(), "logs", "--follow", "-n", HOME, name }
      logs[name] = logs[name] or process.start(command)
      logs[name]:wait_for_log("policy loaded")
    end
  end

  lazy_setup(function()
    archive = images.load_operator()
    site = Site.start({ operator = false, settings = { ansibleRunnerImage = false } })
    local data = api.get("ConfigMap", Site.SETTINGS, site.operator_namespace).data
    api.create("Namespace", HOME, {})
    settings = api.create("ConfigMap", Site.SETTINGS, { data = data }, HOME)
    local component = files.temp_dir({ ["kustomization.yaml"] = BY_NAME:format(os.getenv("DEPLOYER_HOST")) })
    variables = { "IMG=" .. IMAGE, "RUNNER_IMG=" .. cluster.RUNNER_IMAGE, "COMPONENTS=" .. component }
    make(shell.words({ "deploy" }, variables))
    follow_logs()
  end)
  lazy_teardown(function()
    make(shell.words({ "undeploy" }, variables))
    kubectl.run({ "delete", "namespace", HOME })
    site:stop()
  end)

  it("has an image of at most 40 MB, with one program and the system's roots", function()
    local folder = files.temp_dir()
    shell.run({ "tar", "-x", "-f", archive, "-C", folder })
    local layers = json.decode(files.read(folder .. "/manifest.json"))[1].Layers
    assert.equal(1, #layers)
    local layer = folder .. "/" .. layers[1]
    assert.is_true(#files.read(layer) <= 40e6)
    local names, programs = shell.run({ "tar", "-t", "-f", layer }), {}
    for name in names:gmatch("%S*bin/%S+") do
      table.insert(programs, name)
    end
    assert.same({ "usr/bin/itz-deployer" }, programs)
    assert.matches("etc/ssl/certs/ca%-certificates.crt", names)
    assert.matches("etc/ssl/certs/%x+%.0", names)
  end)

  it("runs under a user id such as OpenShift assigns, and reads UTF-16", function()
    local contents = {
      ["app.yaml"] = "{apiVersion: techzone.techzone.ibm.com/v1alpha1, kind: Deployment, metadata: {name: a},"
        .. " spec: {repoName: a, release: v1, parameters: wide.yaml}}",
      ["wide.yaml"] = "\255\254" .. ("size: enormous\n"):gsub(".", "%0\0"),
      ["pipeline.yaml"] = Site.FILES["pipeline.yaml"],
      ["pipelinerun.yaml"] = Site.FILES["pipelinerun.yaml"],
    }
    kubectl.run({
      "create",
      "configmap",
      "content",
      "-n",
      site.operator_namespace,
      "--from-file",
      files.temp_dir(contents),
    })
    local pod = operator_pods()[1].spec
    local container = {
      name = "render",
      image = IMAGE,
      args = { "render", "/content/app.yaml", "--repo", "/content/..data" },
      securityContext = pod.containers[1].securityContext,
      volumeMounts = { { name = "content", mountPath = "/content" } },
    }
    local spec = {
      restartPolicy = "Never",
      securityContext = { runAsUser = 1000660000, runAsGroup = 0 },
      containers = { container },
      volumes = { { name = "content", configMap = { name = "content" } } },
    }
    api.create("Pod", "render", { spec = spec }, site.operator_namespace)
    eventually("the rendering", function()
      local log = kubectl.run({ "logs", "-n", site.operator_namespace, "render" })
      return log:find("enormous"), log
    end)
    api.delete("Pod", "render", site.operator_namespace)
  end)

  it("finishes a playbook whose leader is deleted in mid-run", function()
    local namespace = site.namespace
    site:release("gated", { ["site.yml"] = PLAYBOOK })
    site:allow_reading("pipeline")
    kubectl.run({ "create", "role", "play", "-n", namespace, "--verb=create,list", "--resource=configmaps" })
    kubectl.run({
      "create",
      "rolebinding",
      "play",
      "-n",
      namespace,
      "--role=play",
      "--serviceaccount",
      namespace .. ":pipeline",
    })
    api.create("Secret", "key", { stringData = { key = "seven77" } }, namespace)
    site:deploy("gated", {
      repoName = "gated",
      ansible = { ansiblePlaybook = "site.yml" },
      valuesFrom = { { name = "key", secretKeyRef = { name = "key", key = "key" } } },
      postDeployment = { repoName = "app", release = "v1" },
    })
    local job = site:run("gated")
    local started = eventually("the playbook to start", function()
      return api.get("ConfigMap", "started", namespace), json.encode(site:get("gated").status)
    end, 90)
    assert.equal("7", started.data.key)

    local first = leader()
    kubectl.run({ "delete", "pod", "-n", HOME, first })
    assert.equal("Running", site:get("gated").status.phase)
    api.create("ConfigMap", "go", {}, namespace)
    assert.equal(job.metadata.uid, site:wait("gated", "Succeeded").run.uid)
    assert.equal(1, #Site.pods(job))
    assert.not_equal(first, leader())
    follow_logs()

    site:finish("gated-post-deploy")
    site:wait("gated-post-deploy", "Succeeded")
    assert.truthy(api.get("ConsoleNotification", namespace .. ".gated.status-banner"))
  end)

  it("may read the log of a playbook that fails", function()
    site:release("broken", { ["site.yml"] = Site.FILES["playbook.yml"] .. "    - fail: {msg: out of cheese}\n" })
    site:deploy("broken", { repoName = "broken", ansible = { ansiblePlaybook = "site.yml" } })
    assert.matches("out of cheese", site:wait("broken", "Failed").diagnostics[1].logTail)
    site:event("broken", "JobFailed")
  end)

  it("serves a reader every metric that the alerts and the dashboard use", function()
    local binding = { "clusterrolebinding", "spec-metrics" }
    kubectl.run(
      shell.words(
        { "create" },
        binding,
        { "--clusterrole=itz-deployer-metrics-reader", "--serviceaccount", HOME .. ":default" }
      )
    )
    finally(function()
      kubectl.run(shell.words({ "delete" }, binding))
    end)
    kubectl.run({ "create", "role", "plain", "-n", site.namespace, "--verb=*", "--resource=configmaps" })
    local account = "--serviceaccount=" .. site.namespace .. ":pipeline"
    kubectl.run({ "create", "rolebinding", "plain", "-n", site.namespace, "--role=plain", account })
    site:release("plain", { ["k8s/a.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}" })
    site:deploy("plain", { repoName = "plain", manifests = { path = "k8s" } }) -- only manifests are checked for drift
    site:wait("plain", "Succeeded")
    site:delete("plain")
    local token = kubectl.run({ "create", "token", "default", "-n", HOME })
    local url = ("https://%s:8443/metrics"):format(api.get("Pod", leader(), HOME).status.podIP)
    local metrics = shell.run({ "curl", "-fsSk", "--header", "Authorization: Bearer " .. token, url })
    for _, file in ipairs({ "rules.yaml", "itz-deployer.json" }) do
      for name in files.read("deploy/components/monitoring/" .. file):gmatch("([%w_]+){job=") do
        assert(metrics:find("\n" .. name .. "[ {]"), name .. " is not served")
      end
    end
  end)

  it("lets the built-in roles at Deployments, and a site give the operator more", function()
    local operator, namespace = "system:serviceaccount:itz-deployer:itz-deployer", site.namespace
    local KIND = "deployments.techzone.techzone.ibm.com"
    for _, role in ipairs({ "view", "edit", "admin" }) do
      kubectl.run({ "create", "rolebinding", role, "-n", namespace, "--clusterrole", role, "--user", role })
      assert.same({ true, role ~= "view", role == "admin" }, {
        may(role, namespace, { "list", KIND }),
        may(role, namespace, { "create", KIND }),
        may(role, namespace, { "patch", KIND, "--subresource=status" }),
      })
    end
    assert.is_false(may(operator, namespace, { "get", "secret/key" }))
    assert.is_false(may(operator, namespace, { "get", "services" }))
    finally(function()
      kubectl.delete("clusterrole", "spec-site")
    end)
    kubectl.run({ "create", "clusterrole", "spec-site", "--verb=get", "--resource=services" })
    kubectl.run({ "label", "clusterrole", "spec-site", "techzone.ibm.com/aggregate-to-itz-deployer=true" })
    eventually("the site's right", function()
      return may(operator, namespace, { "get", "services" })
    end)
  end)

  it("keeps the shared Tasks and the shipped Pipeline in place", function()
    local task =
      "{apiVersion: tekton.dev/v1, kind: Task, metadata: {name: shared}, spec: {steps: [{name: a, image: a}]}}"
    local url = site:release("shared", { ["tasks/shared.yaml"] = task }).url
    settings = api.patch("ConfigMap", Site.SETTINGS, { data = { argoCDRepoURL = url } }, HOME)
    local function await_task()
      eventually("the Task as the branch has it", function()
        return api.get("Task", "shared", site.namespace).spec.steps[1].image == "a"
      end)
    end
    await_task()
    api.patch("Task", "shared", { spec = { steps = { { name = "a", image = "b" } } } }, site.namespace)
    await_task()
    assert.truthy(api.get("Pipeline", "itz-deployer-smoke-test", site.namespace))
  end)

  it("deletes Deployments, and has been forbidden nothing", function()
    api.delete("Deployment", nil, site.namespace)
    eventually("the Deployments to go", function()
      return not api.list("Deployment", site.namespace)[1]
    end)
    assert.same(
      {},
      api.list("ConsoleNotification", nil, "fieldSelector=metadata.name=" .. site.namespace .. ".gated.status-banner")
    )
    for name, follower in pairs(logs) do
      for _, words in ipairs({ "[Ff]orbidden", "may not", "stack traceback", Site.GIT_TOKEN:gsub("%-", "%%-") .. "" }) do
        assert.is_nil(follower:log():match("[^\n]*" .. words .. "[^\n]*"), name)
      end
    end
    for _, pod in ipairs(operator_pods()) do
      local status = pod.status.containerStatuses[1]
      assert.same({ true, 0 }, { status.ready, status.restartCount })
    end
  end)

  it("leaves the site's settings and the CRD in place, from `make deploy` to `make undeploy`", function()
    make(shell.words({ "undeploy" }, variables))
    assert.is_nil(kubectl.get("clusterrolebinding", "itz-deployer"))
    assert.is_nil(kubectl.get("deployment.apps", "itz-deployer", HOME))
    assert.same(settings, api.get("ConfigMap", Site.SETTINGS, HOME))
    assert.is_nil(kubectl.get("crd", "deployments.techzone.techzone.ibm.com").metadata.deletionTimestamp)
  end)
end)
