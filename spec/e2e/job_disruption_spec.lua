-- A Job whose pod is taken from it. The pods are bound to a Node with no kubelet, so each ends when a spec says so.
local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")

local NODE = "silent"

needs.describe("cluster", "a disrupted Job", function()
  local site, started

  local function post(pod, subresource, body)
    body.metadata = { name = pod }
    local path = ("/api/v1/namespaces/%s/pods/%s/%s"):format(site.namespace, pod, subresource)
    kubectl.run({ "create", "--raw", path, "--filename=-" }, { stdin = json.encode(body) })
  end

  local function start(name, retries)
    site:deploy(
      name,
      { ansible = { ansiblePlaybook = "playbook.yml" }, podTemplate = Site.UNSCHEDULED, retries = retries }
    )
    local job = site:run(name)
    local pod = eventually("the pod of " .. name, function()
      return Site.pods(job)[1]
    end).metadata.name
    post(pod, "binding", { apiVersion = "v1", kind = "Binding", target = { kind = "Node", name = NODE } })
    api.patch_status("Pod", pod, { phase = "Running" }, site.namespace)
    return pod, job.metadata.name
  end

  local function evict(pod, seconds)
    post(
      pod,
      "eviction",
      { apiVersion = "policy/v1", kind = "Eviction", deleteOptions = { gracePeriodSeconds = seconds } }
    )
  end

  ---What a kubelet does once it has stopped a pod that is being deleted.
  local function confirm_end(pod)
    api.patch_status("Pod", pod, { phase = "Failed" }, site.namespace)
    kubectl.run({ "delete", "pod", pod, "--namespace", site.namespace, "--force", "--ignore-not-found" })
  end

  local function assert_next_attempt_waits_for(name, pod)
    local status = site:wait_for_reason(name, "Ready", "StillStopping")
    assert.same({ 2, "Pending" }, { status.attempt, status.phase })
    confirm_end(pod)
    site:wait_for_attempt(name, 2, "Running")
  end

  lazy_setup(function()
    site = Site.start({ shipped_rights = true })
    kubectl.apply({ apiVersion = "v1", kind = "Node", metadata = { name = NODE }, spec = { unschedulable = true } })
    started = start("stranded", 1) -- its wait passes during the other specs
    evict(started, 1)
  end)
  lazy_teardown(function()
    kubectl.delete("node", NODE)
    site:stop()
  end)

  it("says that its pod was evicted, though the pod went while the operator was down", function()
    local pod = start("evicted")
    evict(pod, 600)
    site:wait("evicted", "Running", "its pod is being evicted")
    site.operator:stop()
    confirm_end(pod)
    site:start_operator()
    local status = site:wait("evicted", "Failed")
    assert.same({ "JobFailed", "Evicted" }, { status.failureCategory, status.diagnostics[1].reason })
    assert.matches("was evicted", status.message)
  end)

  it("says that its pod was deleted", function()
    local pod = start("deleted")
    api.delete("Pod", pod, site.namespace)
    confirm_end(pod)
    assert.equal("PodDeleted", site:wait("deleted", "Failed").diagnostics[1].reason)
  end)

  it("is not rerun beside the pod of a cancelled attempt, whatever the Job's status says", function()
    local pod, job = start("cancelled")
    site:ask("cancelled", "cancel", "1")
    site:wait("cancelled", "Failed")
    eventually("the Job to give up", function()
      local status = assert(api.get("Job", job, site.namespace)).status
      return Site.condition(status, "Failed") or Site.condition(status, "FailureTarget")
    end)
    site:ask("cancelled", "rerun", "1")
    assert_next_attempt_waits_for("cancelled", pod)
  end)

  it("is not rerun beside the pod of a Job that was deleted", function()
    local pod, job = start("lost")
    api.delete("Job", job, site.namespace)
    assert.equal("RunLost", site:wait("lost", "Failed").failureCategory)
    site:ask("lost", "rerun", "1")
    assert_next_attempt_waits_for("lost", pod)
  end)

  it("ends on a node that never answers, and its retry waits for the pod", function()
    local ended = site:wait_for_attempt("stranded", 2, "Pending").history[1]
    assert.matches("Node silent has not confirmed .* may still be at work", ended.message)
    assert_next_attempt_waits_for("stranded", started)
  end)
end)
