-- One take-over, in the order of docs/guides/takeover.md. Each example looks at what the ones before it have left.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local crds = require("spec.support.crds")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")

local GROUP, FINALIZER = "techzone.techzone.ibm.com", "techzone.ibm.com/console-notification-cleanup"
local HOME, LEASE, CHAINED = "openshift-operators", "20eb548c.techzone.ibm.com", "Post-deployment CRD created."
local WEBHOOK = "itz-deployer-operator-validating-webhook-configuration"

local function shared(path)
  return os.getenv("DEPLOYER_SHARED") .. "/" .. path
end

---Creates the object as it was stored, with what the API server assigns left out.
local function restore(object, uids)
  local old, status = object.metadata, object.status
  for _, owner in ipairs(old.ownerReferences or {}) do
    owner.uid = assert(uids[owner.uid])
  end
  object.metadata = { labels = old.labels, finalizers = old.finalizers, ownerReferences = old.ownerReferences }
  object.metadata, object.status = json.object(object.metadata), nil
  if object.kind == "Job" then
    object.spec.selector, object.spec.template.metadata, status = nil, nil, nil
    object.spec.template.spec.nodeSelector = Site.UNSCHEDULED.nodeSelector
  end
  local created = api.create(object.kind, old.name, object, old.namespace)
  if status then
    api.patch_status(object.kind, old.name, status, old.namespace)
  end
  uids[old.uid] = created.metadata.uid
end

local function load_recording()
  local path, uids = shared("recordings/go-operator-objects.yaml"), {}
  local as_json =
    { "patch", "--local", "--type=merge", "--patch={}", "--output=jsonpath={@}{'\\n'}", "--filename", path }
  for line in kubectl.run(as_json):gmatch("[^\n]+") do
    restore(json.decode(line), uids)
  end
end

---A Deployment as the Go operator stores one.
local function inherit(namespace, name, spec, status)
  spec.repoName, spec.release = spec.repoName or "app", spec.release or "v1.0.0"
  spec.ansible = spec.ansible or json.object()
  spec.postDeployment = spec.postDeployment or { repoName = "", release = "", ansible = json.object() }
  local created = api.create("Deployment", name, { metadata = { finalizers = { FINALIZER } }, spec = spec }, namespace)
  return status and api.patch_status("Deployment", name, status, namespace) or created
end

local function add_run(owner, name)
  local reference = { apiVersion = owner.apiVersion, kind = owner.kind, controller = true }
  reference.name, reference.uid = owner.metadata.name, owner.metadata.uid
  local fields = { metadata = { ownerReferences = { reference } }, spec = { pipelineRef = { name = "install" } } }
  api.create("PipelineRun", name, fields, owner.metadata.namespace)
end

local function add_banner(namespace, name)
  local link = { href = ("https://console.example.test/k8s/ns/%s/core~v1~Pod"):format(namespace), text = "Pods" }
  api.create("ConsoleNotification", name .. "-status-banner", { spec = { text = "CR is running...", link = link } })
end

local function add_unrecorded(team)
  local function next_step()
    return { repoName = "app", release = "v1.0.0", parameters = "/x.yaml", ansible = json.object() }
  end
  add_run(inherit(team, "unnamed", {}), "install-run-unnamed")
  add_banner(team, "unnamed")
  inherit(team, "bereft", { postDeployment = next_step() }, { phase = "Succeeded", message = CHAINED })
  inherit(team, "unchained", { postDeployment = next_step() }, { phase = "Succeeded", message = "Done." })
  inherit(team, "slash", { parameters = "/x.yaml" })
  inherit(team, "lost", {}, { phase = "Running", pipelineRunName = "install-run-pruned" })
  local odd = { repoName = "../an app", release = "v1//" .. ("x"):rep(300) .. ".", parameters = "../x.yaml" }
  odd.ansible = { requirements = "../../r.yml" }
  odd.postDeployment = { repoName = " ", release = " ", parameters = "a/../../b", ansible = json.object() }
  add_run(inherit(team, "odd", odd, { phase = "Running", pipelineRunName = "install-run-odd" }), "install-run-odd")
  inherit(team, "leaving", {}, { phase = "Failed" })
  add_banner(team, "leaving")
  api.delete("Deployment", "leaving", team)
end

local function add_webhook()
  local rule = { apiGroups = { GROUP }, apiVersions = { "v1alpha1" }, resources = { "deployments" } }
  rule.operations = { "CREATE", "UPDATE" }
  local webhook = { name = "vdeployment.kb.io", failurePolicy = "Fail", sideEffects = "None", rules = { rule } }
  webhook.admissionReviewVersions = { "v1" }
  webhook.clientConfig = { service = { namespace = HOME, name = "itz-deployer-operator-webhook-service" } }
  kubectl.apply({
    apiVersion = "admissionregistration.k8s.io/v1",
    kind = "ValidatingWebhookConfiguration",
    metadata = { name = WEBHOOK },
    webhooks = { webhook },
  })
end

local function names(objects)
  local found = {}
  for index, object in ipairs(objects) do
    found[index] = object.metadata.name
  end
  table.sort(found)
  return found
end

needs.describe({ "cluster", "shared" }, "taking over from the Go operator", function()
  local site, default, settings, recorded_runs

  -- The API server goes on with the old schema for a moment.
  local function serve(folder, knows_values)
    crds.install(folder)
    local probe = { apiVersion = GROUP .. "/v1alpha1", kind = "Deployment", metadata = { name = "probe" } }
    probe.spec = { repoName = "app", release = "v1", values = { a = "b" } }
    eventually("the schema in " .. folder, function()
      local arguments = { "create", "--dry-run=server", "--validate=false", "--output=json", "--filename=-" }
      return (json.decode(kubectl.run(arguments, { stdin = json.encode(probe) })).spec.values ~= nil) == knows_values
    end)
  end

  local function runs_in_default()
    return { names(api.list("PipelineRun", "default")), names(api.list("Job", "default")) }
  end

  local function banners(pattern)
    local found = {}
    for _, name in ipairs(names(api.list("ConsoleNotification"))) do
      found[#found + 1] = name:find(pattern) and name or nil
    end
    return found
  end

  lazy_setup(function()
    site = Site.start({ operator = false, relay = true })
    default = site:within("default")
    site.app:commit({ ["x.yaml"] = "size: large\n" })
    site.app:tag("v1.0.0")
    serve(shared("crds/techzone"), false)
    kubectl.apply({ apiVersion = "v1", kind = "Namespace", metadata = { name = HOME } })
    local data = api.get("ConfigMap", Site.SETTINGS, site.operator_namespace).data
    data.pipelineNamespaces = "default," .. site.namespace
    settings = api.create("ConfigMap", Site.SETTINGS, { data = data }, HOME)
    local lease = { apiVersion = "coordination.k8s.io/v1", kind = "Lease", metadata = { name = LEASE } }
    lease.spec = { holderIdentity = "itz-deployer-operator-controller-manager_1", leaseDurationSeconds = 3600 }
    kubectl.apply(lease, HOME)
    local token = { type = "kubernetes.io/basic-auth", stringData = { username = "x-oauth-basic", password = "old" } }
    api.delete("Secret", "github-ibm-pat", "default")
    api.create("Secret", "github-ibm-pat", token, "default")
    load_recording()
    add_unrecorded(site.namespace)
    recorded_runs = runs_in_default()
    serve("deploy/crds", true)
    add_webhook()
    eventually("the webhook to take effect", function()
      local touch = { "annotate", "deployer", "failed", "a=b", "--namespace=default", "--dry-run=server" }
      return kubectl.try(touch).stderr:find("failed calling webhook")
    end)
  end)

  lazy_teardown(function()
    kubectl.delete("validatingwebhookconfiguration", WEBHOOK)
    kubectl.delete("lease", LEASE, HOME)
    crds.install("deploy/crds")
    local stopped, problem = pcall(site.stop, site)
    kubectl.delete("lease", LEASE, HOME)
    api.delete("ConfigMap", Site.SETTINGS, HOME)
    api.delete("ServiceAccount", "pipeline", "default")
    api.delete("Pipeline", "itz-deployer-smoke-test", "default")
    assert(stopped, problem)
  end)

  it("waits for the Go operator's Lease", function()
    local operator = site:start_operator({ namespace = HOME, flags = { "--leader-elect" } })
    operator:wait_for_log("another process holds the lease")
    operator:wait_for_log("msg=ready")
    assert.same({}, site.relay:writes())
    kubectl.patch("lease", LEASE, { spec = { leaseDurationSeconds = 1 } }, HOME)
    operator:wait_for_log("won the lease")
  end)

  it("cannot finish a deletion until the webhook configuration is gone", function()
    site.operator:wait_for_log("failed calling webhook")
    assert.is_table(site:get("leaving"))
    kubectl.delete("validatingwebhookconfiguration", WEBHOOK)
    site:delete("leaving")
    assert.same({}, banners("leaving"))
  end)

  it("adopts the running PipelineRun, and the runs of Deployments with no phase", function()
    local runs = { running = "install-run-hss6g", playbook = "playbook-ansible-runner" }
    runs["chained-post-deploy"] = "install-run-b584z"
    for name, run in pairs(runs) do
      local status = default:wait(name, "Running", run)
      assert.equal(api.get(status.run.kind, run, "default").metadata.uid, status.run.uid)
    end
  end)

  it("finds a run by its owner when status names none", function()
    assert.equal("install-run-unnamed", site:wait("unnamed", "Running").run.name)
    assert.equal(1, #site:owned("unnamed", "PipelineRun"))
  end)

  it("leaves what has finished, and repeats no run that is gone", function()
    local failed = default:wait_until("failed", "Stalled", function(status)
      return Site.condition(status, "Stalled")
    end)
    assert.same({ "Failed", "CloneError" }, { failed.phase, failed.failureCategory })
    assert.matches("v9", failed.diagnostics[1].remediationHint)
    assert.equal("RunLost", site:wait("lost", "Failed").failureCategory)
    assert.same({}, site:owned("lost", "PipelineRun"))
  end)

  it("takes the Go operator's message to mean chained, even when the child is gone", function()
    site:wait_until("bereft", "its child to count as deleted", function(status)
      return Site.condition(status, "PostDeployment").reason == "Deleted"
    end)
    assert.is_nil(site:get("bereft-post-deploy"))
  end)

  it("runs and chains a path with a leading slash", function()
    for _, name in ipairs({ "slash", "unchained-post-deploy" }) do
      assert.same({ { name = "size", value = "large" } }, site:run(name).spec.params)
    end
  end)

  it("writes the status of a Deployment whose values only the Go operator accepts", function()
    site:wait("odd", "Running", "install-run-odd")
    site:finish("odd")
    site:wait("odd", "Succeeded")
  end)

  it("follows the adopted runs to their end, with no second run or child", function()
    for _, name in ipairs({ "running", "chained-post-deploy", "playbook" }) do
      default:finish(name)
      default:wait(name, "Succeeded")
    end
    default:wait_until("chained", "its child's success", function(status)
      return Site.condition(status, "PostDeployment").status == "True"
    end)
    assert.same(recorded_runs, runs_in_default())
    assert.same({ "chained-post-deploy" }, names(default:owned("chained", "Deployment")))
  end)

  it("has one banner for each, under a new name outside default", function()
    eventually("the banners", function()
      assert.equal("CR 'playbook' is finished!", api.get("ConsoleNotification", "playbook-status-banner").spec.text)
      assert.same({ site.namespace .. ".unnamed.status-banner" }, banners("unnamed"))
      return assert.equal(#api.list("Deployment"), #banners("status%-banner$"))
    end)
  end)

  it("renews the Go operator's token Secret, and leaves its settings alone", function()
    eventually("the new token", function()
      local template = "--output=go-template={{.data.password | base64decode}}"
      return kubectl.run({ "get", "secret", "github-ibm-pat", "--namespace=default", template }) == Site.GIT_TOKEN
    end)
    assert.same(settings, api.get("ConfigMap", Site.SETTINGS, HOME))
  end)

  it("can delete them all", function()
    site:clean()
    eventually("what they owned to go", function()
      assert.same({ {}, {} }, runs_in_default())
      assert.same({}, api.list("PipelineRun", site.namespace))
      return assert.same({}, banners("status%-banner$"))
    end, 60)
  end)
end)
