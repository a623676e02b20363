local Site = require("spec.support.site")
local api = require("spec.support.api")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local process = require("spec.support.process")
local reloads = require("spec.support.reloads")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

local POLICIES = "itz-deployer-policies"
local COPY, FOLDER_COPY = "itz-deployer-policies-last-good", "itz-deployer-policy-dir-last-good"
local BROKEN = { ["site.lua"] = "return {\n  admit = function(,\n}" }

---A policy that holds every Deployment but those named free-*.
local function holding(words)
  local hook = "function(_, it) return not it.metadata.name:find('^free') and { wait = %q } or nil end"
  return { ["site.lua"] = ("return { admit = " .. hook .. " }"):format(words) }
end

needs.describe("cluster", "the last good policy", function()
  local site, home, metrics_address, running

  local function start(flags, options)
    metrics_address, options = process.free_address(), options or {}
    options.flags = shell.words({ "--metrics-bind-address=" .. metrics_address, "--metrics-secure=false" }, flags or {})
    table.insert(running, site:start_operator(options))
    site.operator:wait_for_log("ready")
    return site.operator
  end

  local function restart(flags)
    site.operator:kill()
    return start(flags)
  end

  local function gauges()
    local text = shell.run({ "curl", "--disable", "-fsS", "--noproxy", "*", metrics_address .. "/metrics" })
    return {
      broken = tonumber(text:match("\nitz_deployer_policy_broken (%S+)")),
      fallback = tonumber(text:match("\nitz_deployer_policy_fallback (%S+)")),
    }
  end

  local function config_map(policy)
    local metadata = { namespace = home, name = POLICIES }
    return json.encode({ apiVersion = "v1", kind = "ConfigMap", metadata = metadata, data = json.object(policy) })
  end

  local function replace(policy)
    kubectl.run({ "replace", "--force", "--filename=-" }, { stdin = config_map(policy) })
  end

  local function await_copy(policy, name)
    return eventually("the copy", function()
      local copy, wanted = api.get("Secret", name or COPY, home), policy["site.lua"]
      return copy and (copy.data or {})["site.lua"] == (wanted and rt.hash.base64(wanted)) and copy
    end)
  end

  local function install(policy)
    replace(policy)
    return await_copy(policy)
  end

  local function await_event(reason, pattern)
    eventually(reason, function()
      for _, event in ipairs(api.list("Event", home, "fieldSelector=reason=" .. reason)) do
        if event.message:find(pattern) then
          return true
        end
      end
    end)
  end

  ---A new Deployment shows which policy is in force.
  local function is_held(name, words)
    site:deploy(name)
    site:wait(name, "Pending", words)
    assert.same({}, site:owned(name, "PipelineRun"))
  end

  lazy_setup(function()
    site = Site.start({ operator = false, shipped_rights = true })
    home = site.operator_namespace
  end)
  lazy_teardown(function()
    site:stop()
  end)
  before_each(function()
    running = {}
  end)
  after_each(function()
    for _, operator in ipairs(running) do
      if not operator.ended then
        operator:stop()
      end
    end
    api.delete("ConfigMap", POLICIES, home)
    api.delete("Secret", nil, home)
    site:start_operator() -- with no policy, since one that does not load holds deletions
    site:clean()
    site.operator:stop()
    api.delete("PipelineRun", nil, site.namespace) -- the garbage collector may not know the kind yet
  end)

  it("holds through `kubectl replace --force`, a deletion and a restart, until the ConfigMap is emptied", function()
    replace(holding("frozen"))
    start()
    is_held("held", "frozen")
    replace(holding("still frozen"))
    site:wait("held", "Pending", "still frozen")

    api.delete("ConfigMap", POLICIES, home)
    is_held("while-absent", "still frozen")
    await_event("PolicyAbsent", "^The last good policy, version %x+, stays in force: ConfigMap .* is absent")
    await_copy(holding("still frozen"))
    restart()
    is_held("after-restart", "still frozen")
    assert.same({ broken = 1, fallback = 1 }, gauges())
    eventually("the copy to say why it is in force", function()
      return api.get("Secret", COPY, home).metadata.annotations["techzone.ibm.com/in-force-because"]:find("is absent")
    end)
    assert.same({}, api.list("PipelineRun", site.namespace))

    assert.is_nil(install({}).metadata.annotations["techzone.ibm.com/in-force-because"])
    site:run("held")
    api.delete("ConfigMap", POLICIES, home)
    restart()
    site:deploy("without-policy")
    site:run("without-policy")
    assert.same({ broken = 0, fallback = 0 }, gauges())
    assert.not_matches("[Ff]orbidden", site:log())
  end)

  it("goes on admitting and holding after a bad edit and a restart", function()
    start()
    install(holding("frozen"))
    replace(BROKEN)
    restart()
    is_held("held", "frozen")
    site:deploy("free")
    site:run("free")
    assert.same({ broken = 1, fallback = 1 }, gauges())
    await_event("PolicyRejected", "stays in force: site%.lua:2:")
  end)

  it("is stored again when its copy is deleted or edited", function()
    start()
    install(holding("frozen"))
    api.delete("ConfigMap", POLICIES, home)
    api.delete("Secret", COPY, home)
    await_copy(holding("frozen"))
    api.patch("Secret", COPY, { stringData = { ["site.lua"] = "return {}" } }, home)
    await_copy(holding("frozen"))
    is_held("held", "frozen")
  end)

  for name, case in pairs({
    ["passes to the next leader, even one that never saw it"] = { size = 0, copy = holding("newer"), words = "newer" },
    ["is not replaced by the next leader's older one"] = { size = 1024 * 1024, copy = {}, words = "too large" },
  }) do
    it(name, function()
      local mine, theirs = files.temp_dir(holding("older")), files.temp_dir(holding("older"))
      local leader = start({ "--leader-elect", "--policy-dir=" .. mine })
      await_copy(holding("older"), FOLDER_COPY)
      local follower = start({ "--leader-elect", "--policy-dir=" .. theirs })
      files.write(mine .. "/data.bin", ("x"):rep(case.size))
      files.write(mine .. "/site.lua", holding("newer")["site.lua"])
      await_copy(case.copy, FOLDER_COPY)
      files.write(theirs .. "/site.lua", BROKEN["site.lua"])
      follower:wait_for_log("policy rejected")
      leader:stop()
      is_held("held", case.words)
    end)
  end

  it("starts nothing, and is left as it is, where this version cannot load it", function()
    -- As if an older operator had had the module that it requires.
    local source = "require('lib.gone') return {}"
    local digest = rt.hash.sha256(rt.hash.sha256(source) .. " site.lua\n")
    local stored = api.create("Secret", COPY, {
      metadata = { annotations = { ["techzone.ibm.com/policy-digest"] = digest } },
      type = "techzone.ibm.com/policy",
      stringData = { ["site.lua"] = source },
    }, home)
    start()
    is_held("held", "nor does the last good policy load: site.lua:1:")
    assert.same({ broken = 1, fallback = 0 }, gauges())
    assert.same(stored, api.get("Secret", COPY, home))

    site.operator:stop()
    api.patch("Secret", COPY, { stringData = { ["site.lua"] = "return {}" } }, home)
    start()
    site:wait("held", "Pending", "was edited")
    install({})
    site:run("held")
  end)

  it("belongs to one install and one source", function()
    start()
    install(holding("frozen"))
    site.operator:stop()
    api.delete("ConfigMap", POLICIES, home)
    start({ "--policy-dir=" .. files.temp_dir(BROKEN) }):wait_for_log("no run starts")
    site.operator:stop()
    start({}, { namespace = site:add_namespace("other"), kubeconfig = false }):wait_for_log("policy loaded")
    assert.same({ broken = 0, fallback = 0 }, gauges())
    await_copy(holding("frozen"))
  end)

  it("outlasts a volume that the kubelet has emptied, or that a sidecar has yet to fill", function()
    local folder = files.temp_dir()
    reloads.mount(folder, holding("frozen"))
    start({ "--policy-dir=" .. folder })
    reloads.mount(folder, { [".keep"] = "" })
    site.operator:wait_for_log("policy absent")
    is_held("held", "frozen")
    local unfilled = files.temp_dir()
    restart({ "--policy-dir=" .. unfilled })
    is_held("after-restart", "frozen")
    files.write(unfilled .. "/site.lua", "return {}")
    site:run("held")
  end)

  it("keeps a folder whole, or not at all", function()
    local folder = files.temp_dir({
      ["site.lua"] = "return { admit = function() return { wait = require('site.words') } end }",
      ["site/words.lua"] = "return ('%d bytes'):format(#asset('odd name.bin'))",
      ["odd name.bin"] = "\0\255\r\n",
    })
    local flags, good = { "--policy-dir=" .. folder }, files.read(folder .. "/site.lua")
    local version = start(flags):wait_for_log("policy loaded[^\n]*version=(%x+)")
    await_copy({ ["site.lua"] = good }, FOLDER_COPY)
    files.write(folder .. "/site.lua", BROKEN["site.lua"])
    restart(flags):wait_for_log("the last good one stays[^\n]*version=" .. version)
    is_held("held", "4 bytes")

    files.write(folder .. "/large.bin", ("x"):rep(1024 * 1024))
    files.write(folder .. "/site.lua", good)
    await_copy({}, FOLDER_COPY)
    files.write(folder .. "/site.lua", BROKEN["site.lua"])
    restart(flags)
    site:wait("held", "Pending", "too large")
  end)
end)
