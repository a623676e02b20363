local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local LEASE, PEAK = "20eb548c.techzone.ibm.com", "itz-cluster-capacity-peak"
local PLAIN = { "--metrics-bind-address=127.0.0.1:0", "--metrics-secure=false" }

local NAMES = [[
  controller_runtime_reconcile_total controller_runtime_reconcile_errors_total
  controller_runtime_terminal_reconcile_errors_total controller_runtime_reconcile_panics_total
  controller_runtime_reconcile_time_seconds controller_runtime_max_concurrent_reconciles
  controller_runtime_active_workers workqueue_depth workqueue_adds_total workqueue_retries_total
  workqueue_queue_duration_seconds workqueue_work_duration_seconds workqueue_unfinished_work_seconds
  workqueue_longest_running_processor_seconds rest_client_requests_total leader_election_master_status
  itz_deployer_deployment_duration_seconds itz_deployer_phase_transitions_total itz_deployer_git_operations_total
  itz_deployer_credential_fetches_total itz_deployer_credential_broken itz_deployer_policy_loads_total
  itz_deployer_policy_broken itz_deployer_build_info process_cpu_seconds_total process_resident_memory_bytes
  process_start_time_seconds
]]

-- A controller that never stops writing.
local BUSY = [[
return { controllers = { {
  name = "busy",
  watch = { apiVersion = "v1", kind = "ConfigMap", name = "busy", own_namespace = true },
  reconcile = function(rt, object)
    rt.kube.patch(object, { data = { same = "as ever" } })
    return { after = 0.2 }
  end,
} } }
]]

---Returns the status, which is 0 with no reply, and the body.
local function get(url, ...)
  local curl = { "curl", "--disable", "--silent", "--noproxy", "*", "--max-time", "20", "--write-out", "%{http_code}" }
  local reply = shell.try(shell.words(curl, { ... }, { url })).stdout
  return tonumber(reply:sub(-3)), reply:sub(1, -4)
end

local function address(operator, server)
  return "127.0.0.1:" .. operator:wait_for_log("serving " .. server .. '" port=(%d+)')
end

local function scrape(operator)
  local status, text = get("http://" .. address(operator, "metrics") .. "/metrics")
  assert.equal(200, status)
  return text
end

local function sample(operator, series)
  return tonumber(scrape(operator):match("\n" .. series:gsub("%p", "%%%0") .. " (%S+)"))
end

local function is_lease(request)
  return request.path:find("/leases", 1, true) ~= nil
end

needs.describe("cluster", "operating", function()
  local site

  local function start(...)
    return site:start_operator({ flags = shell.words(...) })
  end

  local function candidate(options)
    options = options or {}
    options.flags = shell.words({ "--leader-elect" }, PLAIN, options.flags or {})
    return site:start_operator(options)
  end

  local function identity(operator)
    return operator:wait_for_log("won the lease[^\n]* identity=(%S+)")
  end

  local function lease()
    return kubectl.get("lease", LEASE, site.operator_namespace).spec
  end

  local function wait_for_lease_requests(count)
    eventually(count .. " requests for the Lease", function()
      return #site.relay:requests(is_lease) >= count
    end)
  end

  local function other_writes()
    local paths = {}
    for _, request in ipairs(site.relay:writes()) do
      paths[#paths + 1] = not is_lease(request) and request.path or nil
    end
    return paths
  end

  lazy_setup(function()
    site = Site.start({ operator = false, relay = true })
  end)
  lazy_teardown(function()
    site:stop()
  end)
  after_each(function()
    site:clean()
    for _, operator in ipairs(site.operators) do
      if not operator.ended then
        operator.process:signal("CONT")
        operator:stop()
      end
    end
    site.relay:clear_requests()
  end)

  describe("leader election", function()
    after_each(function()
      kubectl.delete("lease", LEASE, site.operator_namespace)
    end)

    it("lets one of two work, and a clean stop hands a run over", function()
      local first = candidate({ kubeconfig = cluster.admin_kubeconfig() })
      local first_identity = identity(first)
      local second = candidate({ flags = { "--health-probe-bind-address=127.0.0.1:0" } })
      second:wait_for_log("another process holds the lease")
      second:wait_for_log("msg=ready")
      site:deploy("handed")
      site:run("handed")

      local leading = ('leader_election_master_status{name="%s"}'):format(LEASE)
      assert.same({ 1, 0 }, { sample(first, leading), sample(second, leading) })
      assert.equal(200, (get("http://" .. address(second, "probes") .. "/readyz")))
      assert.same({ first_identity, 15 }, { lease().holderIdentity, lease().leaseDurationSeconds })
      assert.same({}, site.relay:writes())

      second.process:signal("STOP")
      first:stop()
      assert.equal("", lease().holderIdentity)
      second.process:signal("CONT")
      assert.same({ identity(second), 1 }, { lease().holderIdentity, lease().leaseTransitions })
      site:finish("handed")
      site:wait("handed", "Succeeded")
      assert.equal(1, #site:owned("handed", "PipelineRun"))
    end)

    it("respects another holder, whatever its clock says, until the Lease runs out", function()
      local spec = { holderIdentity = "go", leaseDurationSeconds = 3600, renewTime = "2020-01-01T00:00:00.000000Z" }
      local held = { apiVersion = "coordination.k8s.io/v1", kind = "Lease", metadata = { name = LEASE }, spec = spec }
      kubectl.apply(held, site.operator_namespace)
      local operator = candidate()
      operator:wait_for_log("msg=ready")
      wait_for_lease_requests(3)
      assert.same({}, site.relay:writes())
      kubectl.patch("lease", LEASE, { spec = { leaseDurationSeconds = 1 } }, site.operator_namespace)
      assert.equal(identity(operator), lease().holderIdentity)
    end)

    it("renews with one request, keeps an edited Lease, and exits when another has taken it", function()
      local operator = candidate()
      identity(operator)
      site.relay:clear_requests()
      wait_for_lease_requests(1)
      assert.equal("PUT", site.relay:requests(is_lease)[1].method)
      kubectl.patch("lease", LEASE, { metadata = { labels = { edited = "yes" } } }, site.operator_namespace)
      local edited = lease()
      eventually("a renewal", function()
        return lease().renewTime ~= edited.renewTime
      end)
      kubectl.patch("lease", LEASE, { spec = { holderIdentity = "rival" } }, site.operator_namespace)
      operator:wait(1)
      assert.matches("holder=rival", operator:log())
      assert.equal("rival", lease().holderIdentity)
    end)

    it("frees a Lease whose claim it stopped too soon to hear of", function()
      site.relay:hold_write(1, "/leases")
      local operator = candidate()
      site.relay:wait_for_stall()
      operator:stop()
      assert.equal("", lease().holderIdentity)
    end)

    it("stops writing before its Lease runs out when it cannot renew, and exits", function()
      api.create("ConfigMap", "busy", {}, site.operator_namespace)
      local operator = candidate({ flags = { "--policy-dir", files.temp_dir({ ["site.lua"] = BUSY }) } })
      identity(operator)
      site.relay:fault({ path = "/leases", status = 500 })
      operator:wait(1)
      assert.matches("lost the lease", operator:log())
      local renewed_at, wrote_at
      for _, request in ipairs(site.relay:writes()) do
        renewed_at = is_lease(request) and (request.status or 500) < 300 and request.time or renewed_at
        wrote_at = not is_lease(request) and request.time or wrote_at
      end
      assert.is_true(wrote_at > renewed_at and wrote_at < renewed_at + 15)
    end)

    it("writes nothing when it wakes after another has taken over, and exits", function()
      local sleeper = candidate()
      sleeper:wait_for_log("msg=ready")
      identity(sleeper)
      sleeper.process:signal("STOP")
      local successor = candidate({ kubeconfig = cluster.admin_kubeconfig() })
      site:deploy("overslept")
      local successor_identity = identity(successor)
      site.relay:clear_requests()
      sleeper.process:signal("CONT")
      sleeper:wait(1)
      assert.same({}, other_writes())
      assert.equal(successor_identity, lease().holderIdentity)
      site:run("overslept")
      assert.equal(1, #site:owned("overslept", "PipelineRun"))
    end)
  end)

  it("is alive throughout, and ready only while the API server answers", function()
    site.relay:fault({ stall = "request" })
    local url = "http://" .. address(start({ "--health-probe-bind-address=127.0.0.1:0" }), "probes")
    local function wait_for_readiness(status)
      eventually("/readyz to give " .. status, function()
        return get(url .. "/readyz") == status
      end)
      assert.equal(200, (get(url .. "/healthz")))
    end
    assert.equal(503, (get(url .. "/readyz")))
    assert.equal(200, (get(url .. "/healthz")))
    assert.equal(404, (get(url .. "/metrics")))
    site.relay:clear_faults()
    wait_for_readiness(200)
    site.relay:fault({ cut = "request" })
    wait_for_readiness(503)
    site.relay:clear_faults()
    wait_for_readiness(200)
  end)

  describe("metrics", function()
    it("are all there, documented, and accepted by promtool", function()
      local operator = candidate()
      site:deploy("counted")
      site:finish("counted")
      site:wait("counted", "Succeeded")
      eventually("the success to be counted", function()
        return sample(operator, 'itz_deployer_phase_transitions_total{phase="Succeeded",repo_name="app"}') == 1
      end)
      local text, manual = scrape(operator), files.read("docs/reference/metrics.md")
      for name in NAMES:gmatch("%S+") do
        assert.matches("# TYPE " .. name .. " ", text, 1, true)
        assert.is_truthy(manual:find("`" .. name .. "`", 1, true), name .. " is not in docs/reference/metrics.md")
      end
      local bounds = {}
      for bound in text:gmatch('deployment_duration_seconds_bucket{[^}]*release="v1"[^}]*le="(.-)"}') do
        bounds[#bounds + 1] = bound
      end
      assert.equal("60 300 600 900 1800 3600 7200 +Inf", table.concat(bounds, " "))
      local checked = shell.try({ "promtool", "check", "metrics" }, { stdin = text })
      assert.is_true(checked.ok, checked.stdout .. checked.stderr)
    end)

    it("show a reconcile that is stuck, and one that fails for good", function()
      local operator = start(PLAIN)
      local oldest = 'workqueue_longest_running_processor_seconds{controller="deployment",name="deployment"}'
      site.relay:fault({ method = "PATCH", path = "/deployments/stuck", times = 1, stall = "request" })
      site:deploy("stuck")
      site.relay:wait_for_stall()
      assert.is_true(sample(operator, oldest) > 0)
      site.relay:clear_faults()
      site.relay:fault({ method = "PATCH", path = "/deployments/refused", times = 1, status = 403 })
      site:deploy("refused")
      site:run("refused")
      assert.is_true(
        sample(operator, 'controller_runtime_terminal_reconcile_errors_total{controller="deployment"}') > 0
      )
      eventually("the work to end", function()
        return sample(operator, oldest) == 0
      end)
    end)

    it("go over TLS, and only to a token that may get them", function()
      local name, bearers = site.namespace .. "-scraper", {}
      finally(function()
        kubectl.run({ "delete", "--ignore-not-found", "clusterrole,clusterrolebinding", name })
      end)
      for _, account in ipairs({ "scraper", "stranger" }) do
        api.create("ServiceAccount", account, {}, site.namespace)
        bearers[account] = kubectl.run({ "create", "token", account, "--namespace", site.namespace })
      end
      kubectl.run({ "create", "clusterrole", name, "--verb=get", "--non-resource-url=/metrics" })
      local subject = ("--serviceaccount=%s:scraper"):format(site.namespace)
      kubectl.run({ "create", "clusterrolebinding", name, "--clusterrole", name, subject })
      local operator = start({ "--metrics-bind-address=127.0.0.1:0", "--zap-log-level=debug" })
      local url = "https://" .. address(operator, "metrics") .. "/metrics"
      local function as(token)
        return get(url, "--insecure", "--oauth2-bearer", token)
      end

      assert.same({ 401, "unauthorized\n" }, { get(url, "--insecure") })
      assert.same({ 401, "unauthorized\n" }, { as("made-up") })
      assert.same({ 403, "forbidden\n" }, { as(bearers.stranger) })
      site.relay:fault({ path = "tokenreviews", times = 1, status = 500 })
      assert.equal(500, (as(bearers.scraper)))
      site.relay:fault({ path = "tokenreviews", times = 1, stall = "request" })
      assert.equal(0, (get(url, "--insecure", "--oauth2-bearer", "impatient", "--max-time", "0.5")))
      site.relay:clear_faults()
      assert.matches("# TYPE workqueue_depth", select(2, as(bearers.scraper)))
      site.relay:fault({ path = "reviews", status = 500 })
      assert.equal(200, (as(bearers.scraper)), "an answer is remembered")
      assert.equal(0, (get((url:gsub("^https", "http")))))
      assert.is_nil(operator:log():find(bearers.scraper, 1, true))
    end)

    it("use a given certificate, and follow its renewal", function()
      local dir = files.temp_dir()
      local function issue()
        shell.run(
          shell.words(
            { "openssl", "req", "-x509", "-config", "/dev/null", "-subj", "/CN=metrics", "-nodes", "-newkey", "ec" },
            { "-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "subjectAltName=IP:127.0.0.1" },
            { "-out", dir .. "/tls.crt", "-keyout", dir .. "/tls.key" }
          )
        )
        return files.temp_file(files.read(dir .. "/tls.crt"), "ca.crt")
      end
      local old = issue()
      local operator = start({ "--metrics-bind-address=127.0.0.1:0", "--metrics-cert-path", dir })
      local function trusting(root)
        local url = "https://" .. address(operator, "metrics") .. "/metrics"
        return (get(url, "--cacert", root, "--oauth2-bearer", cluster.admin_token()))
      end
      assert.equal(200, trusting(old))
      files.write(dir .. "/tls.key", "half written")
      assert.equal(200, trusting(old))
      local new = issue()
      assert.same({ 0, 200 }, { trusting(old), trusting(new) })
    end)
  end)

  -- The made-up nodes are so large that a real one beside them changes nothing.
  it("reports requests over capacity, and carries the Go operator's peak on", function()
    local namespace, role = site.operator_namespace, "node-role.kubernetes.io/control-plane"
    finally(function()
      api.delete("Pod", nil, namespace)
      kubectl.run({ "delete", "node", "--selector=spec.example.test/made-up" })
    end)
    local function node(name, labels, taints)
      labels["spec.example.test/made-up"] = ""
      local status = { allocatable = { cpu = "500k", memory = "5Pi" } }
      local metadata, spec = { name = name, labels = labels }, json.object({ taints = taints })
      return { apiVersion = "v1", kind = "Node", metadata = metadata, spec = spec, status = status }
    end
    local function container(name, cpu, memory, restart)
      local resources = { requests = { cpu = cpu, memory = memory } }
      return { name = name, image = "localhost/none", resources = resources, restartPolicy = restart }
    end
    local nodes = {
      node("made-up-worker", {}),
      node("made-up-open", { [role] = "" }),
      node("made-up-closed", { [role] = "" }, { { key = role, effect = "NoSchedule" } }),
    }
    kubectl.run(
      { "create", "--filename=-" },
      { stdin = json.encode({ apiVersion = "v1", kind = "List", items = nodes }) }
    )
    for _, name in ipairs({ "running", "pending" }) do
      local spec = { nodeName = "made-up-worker", terminationGracePeriodSeconds = 0 }
      spec.tolerations = { { operator = "Exists" } }
      spec.initContainers = { container("sidecar", "100k", "1Pi", "Always"), container("first", "1", "5Pi") }
      spec.containers = { container("main", "300k", "1Pi") }
      api.create("Pod", name, { spec = spec }, namespace)
    end
    api.patch_status("Pod", "running", { phase = "Running" }, namespace)
    api.delete("ConfigMap", PEAK, namespace)
    api.create("ConfigMap", PEAK, { data = { peak = '{"cpuRatio":0.9,"memoryRatio":"damaged"}' } }, namespace)

    local operator = start(PLAIN)
    local peak = eventually("the peak", function()
      return sample(operator, "itz_cluster_peak_requested_memory_ratio")
    end)
    assert.near(0.4, sample(operator, "itz_cluster_current_requested_cpu_ratio"), 0.001)
    assert.near(0.6, sample(operator, "itz_cluster_current_requested_memory_ratio"), 0.001)
    assert.near(0.6, peak, 0.001)
    assert.equal(0.9, sample(operator, "itz_cluster_peak_requested_cpu_ratio"))
    assert.same({ cpuRatio = 0.9, memoryRatio = peak }, json.decode(api.get("ConfigMap", PEAK, namespace).data.peak))
    assert.same({}, site.relay:watches("/nodes"))
    assert.same(site.relay:watches("/pods.*labelSelector=techzone"), site.relay:watches("/pods")) -- only those of runs
  end)
end)
