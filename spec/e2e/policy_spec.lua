local Http = require("spec.support.standins.http")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local needs = require("spec.support.needs")
local process = require("spec.support.process")
local reloads = require("spec.support.reloads")
local shell = require("spec.support.shell")

local POLICIES = "itz-deployer-policies"
local BROKEN = "return {\n  admit = function(,\n}"

-- Its run ends when the Deployment is labelled.
local MANUAL_ENGINE = [[return { advance = function(_, attempt)
  local done = attempt.run and (attempt.deployment.metadata.labels or {}).done
  return { phase = done and "Succeeded" or "Running", run = { name = "by-hand" }, message = "Waiting for a label." }
end }]]

local function admitting(body)
  return { ["site.lua"] = "local kept = {}\nreturn { admit = function(rt, deployment)\n" .. body .. "\nend }" }
end

local function denying(words)
  return admitting(("return { deny = %q }"):format(words))
end

local function count(text, words)
  return select(2, text:gsub(words:gsub("%p", "%%%0"), ""))
end

needs.describe("cluster", "site policy", function()
  local site, metrics_address

  local function start(options)
    options, metrics_address = options or {}, process.free_address()
    options.flags =
      shell.words({ "--metrics-bind-address=" .. metrics_address, "--metrics-secure=false" }, options.flags or {})
    site:start_operator(options):wait_for_log("ready")
  end

  local function metric(series)
    local text =
      shell.run({ "curl", "--disable", "-fsS", "--noproxy", "*", "http://" .. metrics_address .. "/metrics" })
    return tonumber(text:match("\n" .. series:gsub("%p", "%%%0") .. " (%S+)"))
  end

  local function write(policy)
    local data = json.object()
    for key in pairs(api.get("ConfigMap", POLICIES, site.operator_namespace).data or {}) do
      data[key] = json.null
    end
    for key, text in pairs(policy) do
      data[key] = text
    end
    api.patch("ConfigMap", POLICIES, { data = data }, site.operator_namespace)
  end

  ---Makes a change, and waits for one more log line with these words.
  local function awaiting(words, change, ...)
    local before = count(site.operator:log(), words)
    change(...)
    eventually(words, function()
      return count(site.operator:log(), words) > before, site.operator:log():sub(-2000)
    end)
  end

  local function load(policy)
    awaiting("policy loaded", write, policy)
  end

  local function rejection(words)
    return eventually("a PolicyRejected Event with " .. words, function()
      for _, event in ipairs(api.list("Event", site.operator_namespace, "fieldSelector=reason=PolicyRejected")) do
        if event.message:find(words, 1, true) then
          return event
        end
      end
    end)
  end

  local function denial_of(name)
    site:deploy(name)
    local status = site:wait(name, "Failed")
    assert.equal("PolicyDenied", status.failureCategory)
    assert.same({}, site:owned(name, "PipelineRun"))
    return status.message:match("^Denied by policy: (.*)")
  end

  local function succeeds(name)
    site:deploy(name)
    site:finish(name)
    site:wait(name, "Succeeded")
  end

  lazy_setup(function()
    site = Site.start({ operator = false, relay = true })
    api.create("ConfigMap", POLICIES, {}, site.operator_namespace)
  end)
  lazy_teardown(function()
    site:stop()
  end)
  after_each(function()
    site:clean()
    site.operator:stop()
    write({})
  end)

  it("follows each edit of the ConfigMap with no restart and no run lost", function()
    start()
    local runs = {}
    for _, name in ipairs({ "deny", "syntax", "loop", "hoard", "engine", "all" }) do
      site:deploy("through-" .. name)
      runs[name] = site:run("through-" .. name).metadata.uid
    end
    local function end_run(name)
      assert.equal(runs[name], site:finish("through-" .. name).metadata.uid)
      assert.equal(1, site:wait("through-" .. name, "Succeeded").attempt)
      assert.equal(1, #site:owned("through-" .. name, "PipelineRun"))
    end

    load(denying("frozen"))
    assert.equal("frozen", denial_of("denied"))
    assert.equal(0, metric("itz_deployer_policy_broken"))
    end_run("deny")

    write({ ["site.lua"] = BROKEN })
    site.operator:wait_for_log("the last good one stays[^\n]*site%.lua:2:")
    local event = rejection("site.lua:2:")
    assert.same(
      { "Warning", "ConfigMap", POLICIES },
      { event.type, event.involvedObject.kind, event.involvedObject.name }
    )
    assert.equal(1, metric("itz_deployer_policy_broken"))
    assert.equal(1, metric('itz_deployer_policy_loads_total{result="rejected"}'))
    assert.equal("frozen", denial_of("still-denied"))
    end_run("syntax")

    load(admitting('while deployment.metadata.name == "looping" do pcall(function() while true do end end) end'))
    assert.equal(0, metric("itz_deployer_policy_broken"))
    site:deploy("looping")
    site:wait("looping", "Pending", "site.lua:3: used more than 1 s of processor time")
    succeeds("beside-loop")
    end_run("loop")

    load(admitting('while deployment.metadata.name == "hoarding" do kept[#kept + 1] = ("x"):rep(1 << 20) end'))
    site:run("looping")
    site:deploy("hoarding")
    site:wait("hoarding", "Pending", "not enough memory")
    site.operator:wait_for_log("keeps too much memory")
    succeeds("beside-hoard")
    end_run("hoard")

    load({ ["engines.manual.lua"] = MANUAL_ENGINE })
    site:run("hoarding")
    site:deploy("manual", { engine = "manual" })
    assert.equal("manual", site:wait("manual", "Running", "Waiting for a label.").engine)

    load({})
    api.patch("Deployment", "manual", { metadata = { labels = { done = "yes" } } }, site.namespace)
    site:wait("manual", "Running", "no longer has the engine manual")
    end_run("engine")

    load({ ["engines.manual.lua"] = MANUAL_ENGINE })
    site:wait("manual", "Succeeded")
    end_run("all")
    assert.is_true(site.operator:is_running())
  end)

  it("opens and closes watches as controllers come and go, and keeps the others", function()
    local function watches(path)
      return #site.relay:watches(path)
    end
    local function deployment_watches()
      return site.relay:requests(function(request)
        return request.path:find("/deployments$") and request.method == "GET"
      end)
    end
    start()
    eventually("the watch of Deployments", function()
      return watches("/deployments") == 1
    end)
    api.create("Role", "early", {}, site.namespace)
    assert.equal(0, watches("/namespaces/" .. site.namespace .. "/roles"))
    site.relay:clear_requests()

    load({
      ["site.lua"] = ([[return { controllers = { {
        name = "roles",
        watch = { apiVersion = "rbac.authorization.k8s.io/v1", kind = "Role", namespace = %q },
        reconcile = function(rt, role) rt.log.info("saw " .. role.metadata.name) end,
      } } }]]):format(site.namespace),
    })
    site.operator:wait_for_log("saw early")
    api.create("Role", "late", {}, site.namespace)
    site.operator:wait_for_log("saw late")
    assert.equal(1, watches("/namespaces/" .. site.namespace .. "/roles"))

    load({})
    eventually("the watch of Roles to close", function()
      -- The relay finds a connection closed when it has something to pass on.
      api.patch("Role", "late", { metadata = { labels = { n = tostring(math.random(1e9)) } } }, site.namespace)
      return watches("/namespaces/" .. site.namespace .. "/roles") == 0
    end)
    assert.equal(1, count(site.operator:log(), "saw late"))
    assert.same({}, deployment_watches())
  end)

  it("lets a reconcile in flight finish on the old policy", function()
    local slow = Http.start({ tls = false })
    finally(function()
      slow:stop()
    end)
    slow:fault({ stall = "request" })
    write(admitting(('assert(rt.http.request({ url = %q })) return { deny = "old" }'):format(slow.url)))
    start()
    site:deploy("in-flight")
    slow:wait_for_stall()

    load(denying("new"))
    assert.equal("new", denial_of("later"))
    slow:clear_faults()
    assert.equal("Denied by policy: old", site:wait("in-flight", "Failed").message)
  end)

  it("tracks runs but starts none if it is broken, with no good one before it", function()
    start()
    site:deploy("running")
    site:run("running")
    site.operator:stop()
    api.delete("Secret", POLICIES .. "-last-good", site.operator_namespace)
    write({ ["engines.bad.lua"] = "\n\nerror('from the start')" })
    start()
    site.operator:wait_for_log("no run starts[^\n]*engines%.bad%.lua:3:")
    assert.equal("Warning", rejection("engines.bad.lua:3: from the start").type)
    assert.equal(1, metric("itz_deployer_policy_broken"))

    site:deploy("held")
    site:wait("held", "Pending", "policy is not loaded: engines.bad.lua:3:")
    site:finish("running")
    site:wait("running", "Succeeded")
    assert.same({}, site:owned("held", "PipelineRun"))
    load({})
    site:run("held")
  end)

  it("reloads --policy-dir, and then ignores the ConfigMap", function()
    local folder = files.temp_dir(denying("first"))
    write(denying("from the ConfigMap"))
    start({ flags = { "--policy-dir=" .. folder } })
    assert.equal("first", denial_of("first"))

    awaiting("policy rejected", files.write, folder .. "/site.lua", BROKEN)
    assert.equal("first", denial_of("second"))

    awaiting("policy loaded", os.remove, folder .. "/site.lua")
    awaiting("policy loaded", files.write, folder .. "/engines/manual.lua", MANUAL_ENGINE)
    site:deploy("manual", { engine = "manual" })
    site:wait("manual", "Running", "Waiting for a label.")
  end)

  it("reloads a --policy-dir that is swapped as the kubelet swaps a mounted ConfigMap", function()
    local folder = files.temp_dir()
    reloads.mount(folder, denying("first"))
    start({ flags = { "--policy-dir=" .. folder } })
    assert.equal("first", denial_of("first"))

    awaiting("policy loaded", reloads.mount, folder, denying("second"))
    assert.equal("second", denial_of("second"))

    awaiting("policy loaded", reloads.mount, folder, { ["engines.manual.lua"] = MANUAL_ENGINE })
    site:deploy("manual", { engine = "manual" })
    site:wait("manual", "Running", "Waiting for a label.")
  end)

  it("keeps its resident memory flat over 1,000 reloads #slow", function()
    -- ASan holds freed memory back, and the relay would only slow the edits.
    start({ binary = "build/itz-deployer", kubeconfig = cluster.admin_kubeconfig() })
    site:deploy("running")
    site:run("running")
    reloads.repeatedly(site, 50) -- until the heap has its working size
    local before = site.operator:memory_kib("VmRSS")
    reloads.repeatedly(site, 1000)
    assert.is_true(metric('itz_deployer_policy_loads_total{result="loaded"}') > 1050)
    eventually("freed memory to go back, as it does every 20 s", function()
      local grown = site.operator:memory_kib("VmRSS") - before
      return grown < 2048, ("it grew by %d KiB from %d"):format(grown, before)
    end)
    site:finish("running")
    site:wait("running", "Succeeded")
  end)
end)
