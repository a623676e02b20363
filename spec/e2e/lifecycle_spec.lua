-- What follows the first run, and the commands. No pod runs here: live_runs_spec.lua has those that need one.
local Operator = require("spec.support.operator")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local cluster = require("spec.support.cluster")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local process = require("spec.support.process")
local shell = require("spec.support.shell")

local CHILD = { repoName = "app", release = "v1" }

local function column(list, field)
  local values = {}
  for index, item in ipairs(list) do
    values[index] = item[field] or false
  end
  return values
end

local function assert_holds(text, words)
  assert.matches(words, text, 1, true)
end

needs.describe("cluster", "a Deployment's life:", function()
  local site
  local commits = {}
  lazy_setup(function()
    site = Site.start({ shipped_rights = true })
    for _, release in ipairs({ "v1.0.0", "v1.1.0", "v1.2.0", "v2.0.0" }) do
      commits[release] = site.app:commit({ version = release })
      site.app:tag(release)
    end
  end)
  lazy_teardown(function()
    site:stop()
  end)

  local function finish(name, attempt, outcome)
    site:wait_for_attempt(name, attempt, "Running")
    site:finish(name, outcome)
    return site:wait_for_attempt(name, attempt, outcome or "Succeeded")
  end

  local function set_run_status(run, status)
    api.patch_status("PipelineRun", run.metadata.name, status, site.namespace)
  end

  ---Returns once the operator has acted on all that was done to the Deployment so far. `suspend` would hide a request,
  ---so the edit that it must observe is to another field that asks for nothing.
  local function settled(name)
    local policy = site:get(name).spec.upgradePolicy == "Never" and json.null or "Never"
    local generation = site:edit(name, { upgradePolicy = policy }).metadata.generation
    return site:wait_until(name, "the edit to be observed", function(status)
      return status.observedGeneration == generation
    end)
  end

  local function restart()
    site.operator:kill()
    site:start_operator():wait_for_log("msg=ready")
  end

  local function banner_of(name)
    return api.get("ConsoleNotification", ("%s.%s.status-banner"):format(site.namespace, name))
  end

  describe("progress", function()
    needs.it("shared", "follows Tekton's recording into kubectl and the banner, and results reach the child", function()
      site:deploy("replayed", { postDeployment = CHILD })
      local run, created = site:run("replayed"), {}
      local inherited = { labels = run.metadata.labels, annotations = run.metadata.annotations }
      for line in io.lines(os.getenv("DEPLOYER_SHARED") .. "/recordings/tekton/succeeded.jsonl") do
        local version = json.decode(line)
        local name = version.kind == "TaskRun" and version.metadata.name or run.metadata.name
        if version.kind == "TaskRun" and not created[name] then
          created[name] = api.create("TaskRun", name, { metadata = inherited, spec = version.spec }, site.namespace)
        end
        if version.status then
          api.patch_status(version.kind, name, version.status, site.namespace)
        end
        if name == "succeeded-install" and version.status and version.status.conditions[1].reason == "Running" then
          assert.equal("1/4", site:wait("replayed", "Running", "is running: install.").progress)
          assert.matches("replayed +Running +1/4 ", kubectl.run({ "get", "deployer", "--namespace", site.namespace }))
          eventually("the count in the banner", function()
            return banner_of("replayed").spec.text:find("(1/4)", 1, true)
          end)
        end
      end
      local status = site:wait("replayed", "Succeeded")
      assert.same({ "4/4", { url = "https://app.example.test" } }, { status.progress, status.results })
      assert.same({ { name = "url", value = status.results.url } }, site:run("replayed-post-deploy").spec.params)
    end)

    it("is written at a limited rate, and ends up current", function()
      site:deploy("busy")
      local run, began, versions, count = site:run("busy"), os.time(), {}, 0
      for done = 1, 20 do
        local message = ("Tasks Completed: %d (Failed: 0, Cancelled 0), Incomplete: %d, Skipped: 0"):format(
          done,
          30 - done
        )
        set_run_status(run, { conditions = { { type = "Succeeded", status = "Unknown", message = message } } })
        local shown = site:get("busy").status.progress or ""
        count, versions[shown] = count + (versions[shown] and 0 or 1), true
      end
      assert.is_true(count <= 3 + (os.time() - began) / 2, count .. " versions") -- a slow machine is allowed more
      site:wait_until("busy", "the last count", function(status)
        return status.progress == "20/30"
      end)
    end)
  end)

  describe("attempts", function()
    it("are started by a new value of the rerun annotation only, and `kubectl describe` tells of each", function()
      site:deploy("again", nil, { annotations = { ["techzone.ibm.com/rerun"] = "in-git" } })
      local first = finish("again", 1, "Failed")
      assert.equal(1, settled("again").attempt)
      site:ask("again", "rerun", "by-hand")
      local second = finish("again", 2)
      assert.same({ "Failed", "Succeeded" }, column(second.history, "outcome"))
      assert.same({}, { second.failureCategory, second.diagnostics, Site.condition(second, "Stalled") })
      for _, field in ipairs({ "release", "commit", "run", "startedAt", "completedAt" }) do
        assert.same({ assert(first[field]), second[field] }, column(second.history, field))
      end
      for _, value in ipairs({ json.null, "in-git", "by-hand" }) do
        site:ask("again", "rerun", value)
        assert.equal(2, settled("again").attempt)
      end
      assert.equal(2, #site:owned("again", "PipelineRun"))
      site:event("again", "Succeeded")
      local story = kubectl.run({ "describe", "deployer", "again", "--namespace", site.namespace }):match("Events:.*")
      for _, reason in ipairs({ "Normal +Started", "Warning +StepFailed", "Normal +Rerun", "Normal +Succeeded" }) do
        assert.matches(reason, story)
      end
    end)

    it("are remembered up to ten, and older runs are deleted with their Pipelines", function()
      site:deploy("often")
      for attempt = 1, 11 do
        finish("often", attempt)
        site:ask("often", "rerun", tostring(attempt))
      end
      local history = finish("often", 12, "Failed").history
      assert.same({ 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 }, column(history, "attempt"))
      assert.same({ 10, 10 }, { #site:owned("often", "PipelineRun"), #site:owned("often", "Pipeline") })
      assert.is_table(api.get("PipelineRun", history[1].run.name, site.namespace))
    end)

    it("are retried after a pause if the run failed, and not after bad configuration or a cancellation", function()
      for _, name in ipairs({ "flaky", "misconfigured", "unwanted" }) do
        site:deploy(name, { retries = 1 })
      end
      site:finish("flaky", "Failed")
      local condition = { type = "Succeeded", status = "False", reason = "ParameterMissing" }
      set_run_status(site:run("misconfigured"), { conditions = { condition } })
      local unwanted = site:run("unwanted")
      site:ask("unwanted", "cancel", "1")

      local status = finish("flaky", 2, "Failed")
      assert.same({ false, "Retry" }, column(status.history, "trigger"))
      local function seconds(time)
        return tonumber(shell.run({ "date", "--date", time, "+%s" }))
      end
      assert.is_true(seconds(status.startedAt) - seconds(status.history[1].completedAt) >= 5)
      site:event("flaky", "Retry")
      assert.equal("ConfigError", site:wait_for_attempt("misconfigured", 1, "Failed").failureCategory)
      assert.equal("Cancelled", site:wait_for_attempt("unwanted", 1, "Failed").failureCategory)
      assert.equal("Cancelled", api.get("PipelineRun", unwanted.metadata.name, site.namespace).spec.status)
    end)

    it("do not start while suspended, and neither does a child", function()
      site:deploy("paused", { suspend = true, postDeployment = CHILD })
      site:event("paused", "Suspended")
      assert.same({}, site:owned("paused", "PipelineRun"))
      site:edit("paused", { suspend = false })
      site:run("paused")
      site:edit("paused", { suspend = true })
      finish("paused", 1)
      site:ask("paused", "rerun", "1")
      assert.equal(1, settled("paused").attempt)
      assert.is_nil(site:get("paused-post-deploy"))
      site:edit("paused", { suspend = false })
      finish("paused", 2)
      site:run("paused-post-deploy")
    end)
  end)

  describe("dependsOn", function()
    it("names what is missing or has failed, holds across a restart, and is released by a rerun", function()
      site:deploy("web", { dependsOn = { { name = "db" } } })
      site:wait("web", "Pending", "db, which does not exist")
      site:deploy("db")
      site:wait("web", "Pending", "db, which has yet to succeed")
      restart()
      finish("db", 1, "Failed")
      site:wait("web", "Pending", "db, which has failed", 20) -- sooner than the resync
      assert.equal("Warning", site:event("web", "DependencyFailed").type)
      assert.same({}, site:owned("web", "PipelineRun"))
      site:ask("db", "rerun", "1")
      finish("db", 2)
      site:wait("web", "Running", nil, 20)
    end)

    it("names a cycle until it is broken", function()
      site:deploy("hen", { dependsOn = { { name = "egg" } } })
      site:deploy("egg", { dependsOn = { { name = "hen" } } })
      site:wait("hen", "Pending", "cycle: hen -> egg -> hen")
      site:event("egg", "DependencyCycle")
      site:edit("egg", { dependsOn = json.null })
      finish("egg", 1)
      site:run("hen")
    end)
  end)

  describe("a change", function()
    it("of release needs an upgradePolicy and a valid ref", function()
      site:deploy("fixed", { suspend = true })
      local function refusal(spec)
        return select(2, pcall(site.edit, site, "fixed", spec))
      end
      assert_holds(refusal({ release = "v2" }), "immutable unless upgradePolicy")
      assert_holds(refusal({ release = "v2", upgradePolicy = "Never" }), "immutable unless upgradePolicy")
      assert.matches("422.*spec.release", refusal({ release = "a..b", upgradePolicy = "Any" }))
      assert.matches("422.*spec.release", refusal({ release = json.null, upgradePolicy = "Any" }))
      assert.matches("422.*spec.repoName", refusal({ repoName = "other", upgradePolicy = "Any" }))
      assert.equal("v2", site:edit("fixed", { release = "v2", upgradePolicy = "Any" }).spec.release)
    end)

    it("of release waits for the run, takes only safe steps, and others under Any", function()
      site:deploy("stepped", { release = "v1.0.0", upgradePolicy = "Semver" })
      site:run("stepped")
      site:edit("stepped", { release = "v1.1.0" })
      local waiting = site:wait_until("stepped", "the edit to be observed", function(status)
        return status.observedGeneration == 2
      end)
      assert.same({ 1, "Running", "v1.0.0" }, { waiting.attempt, waiting.phase, waiting.release })
      site:finish("stepped")
      assert.equal(commits["v1.1.0"], finish("stepped", 2).commit)
      site:event("stepped", "Upgrade")
      for _, step in ipairs({ { "v1.0.0", "Downgrade" }, { "v2.0.0", "BreakingVersion" } }) do
        site:edit("stepped", { release = step[1] })
        local status = site:wait_for_reason("stepped", "UpgradeRefused", step[2])
        assert.same({ 2, "Succeeded", "v1.1.0" }, { status.attempt, status.phase, status.release })
      end
      assert.equal("Warning", site:event("stepped", "UpgradeRefused").type)
      site:edit("stepped", { upgradePolicy = "Any" })
      local status = finish("stepped", 3)
      assert.same({ "v1.0.0", "v1.1.0", "v2.0.0" }, column(status.history, "release"))
      assert.is_nil(Site.condition(status, "UpgradeRefused"))
    end)

    it("of anything else sets SpecChanged, or starts an attempt under rerunOnChange", function()
      site:deploy("edited")
      finish("edited", 1)
      site:edit("edited", { values = { size = "large" } })
      assert.equal(1, site:wait_for_reason("edited", "SpecChanged", "SpecChanged").attempt)
      site:event("edited", "SpecChanged")
      site:edit("edited", { rerunOnChange = true })
      site:wait_for_attempt("edited", 2, "Running")
      assert.same({ { name = "size", value = "large" } }, site:run("edited").spec.params)
      assert.is_nil(Site.condition(finish("edited", 2), "SpecChanged"))
      assert.equal(2, settled("edited").attempt)
    end)

    it("reaches the same child, which runs again once", function()
      local post = { repoName = "app", release = "v1.0.0" }
      site:deploy("parent", { release = "v1.0.0", upgradePolicy = "Semver", postDeployment = post })
      finish("parent", 1)
      local _, child = finish("parent-post-deploy", 1)
      site:edit("parent", { release = "v1.1.0", postDeployment = { release = "v1.2.0" } })
      finish("parent", 2)
      local status, updated = finish("parent-post-deploy", 2)
      assert.same(
        { child.metadata.uid, "Semver", commits["v1.2.0"] },
        { updated.metadata.uid, updated.spec.upgradePolicy, status.commit }
      )
      restart()
      site:ask("parent", "rerun", "1")
      finish("parent", 3)
      finish("parent-post-deploy", 3)
      assert.equal(3, site:wait_for_reason("parent", "PostDeployment", "Succeeded").chainedAttempt)
      assert.equal(3, settled("parent-post-deploy").attempt)
    end)
  end)

  describe("the commands", function()
    local function environment(more)
      local env = more or {}
      env.KUBECONFIG, env.TERM = env.KUBECONFIG or cluster.kubeconfig({ namespace = site.namespace }), "xterm"
      env.PATH = Operator.binary():match("^(.*)/") .. ":" .. os.getenv("PATH")
      return { env = env }
    end

    local function command(...)
      return shell.try({ ... }, environment())
    end

    it("follow in plain lines, into the child", function()
      site:deploy("followed", { postDeployment = CHILD })
      local follower = process.start({ Operator.binary(), "follow", "followed" }, environment())
      follower:wait_for_log("%d:%d%d  followed  Running")
      set_run_status(site:run("followed"), { results = { { name = "url", value = "https://app.example.test" } } })
      finish("followed", 1)
      follower:wait_for_log("followed%-post%-deploy  Running")
      finish("followed-post-deploy", 1)
      assert.equal(0, follower:wait())
      assert.matches("followed  Succeeded.*url = https://app.example.test.*post%-deploy  Succeeded", follower:log())
      assert.is_nil(follower:log():find("[\27\r]"))
    end)

    it("follow on a terminal with a live line, in colour unless NO_COLOR is set", function()
      site:deploy("drawn")
      local function on_terminal(no_color)
        local line = shell.quote(Operator.binary()) .. " follow drawn"
        local argv = { "script", "--quiet", "--return", "--flush", "--command", line, "/dev/null" }
        return process.start(argv, environment({ NO_COLOR = no_color }))
      end
      local coloured, plain = on_terminal(false), on_terminal("1")
      local message = "Tasks Completed: 1 (Failed: 0, Cancelled 0), Incomplete: 1, Skipped: 0"
      set_run_status(
        site:run("drawn"),
        { conditions = { { type = "Succeeded", status = "Unknown", message = message } } }
      )
      for _, follower in ipairs({ coloured, plain }) do
        follower:wait_for_log("\r\27%[K[^\n]*██████░░░░░░ 1/2")
      end
      finish("drawn", 1, "Failed")
      assert.same({ 1, 1 }, { coloured:wait(), plain:wait() })
      assert_holds(coloured:log(), "\27[31mFailed\27[0m")
      assert.matches("drawn  Failed.*StepFailed.*Hint: ", plain:log())
      assert.is_nil(plain:log():find("\27%[%d+m"))
    end)

    it("name a Deployment that is missing", function()
      for _, verb in ipairs({ "follow", "rerun", "cancel" }) do
        local result = command(Operator.binary(), verb, "absent")
        assert.same({ 1, "" }, { result.status, result.stdout })
        assert.matches('"absent" not found', result.stderr)
      end
    end)

    it("take the namespace from -n or from --context", function()
      site:deploy("placed")
      finish("placed", 1)
      local config = json.decode(files.read(cluster.kubeconfig()))
      config.contexts[2] = { name = "team", context = { cluster = "spec", user = "spec", namespace = site.namespace } }
      local options = environment({ KUBECONFIG = files.temp_file(json.encode(config), "kubeconfig") })
      local function follow(...)
        return shell.try({ "kubectl", "deployer", "follow", "placed", ... }, options)
      end
      assert.same(
        { 1, 0, 0 },
        { follow().status, follow("-n", site.namespace).status, follow("--context=team").status }
      )
      assert_holds(follow("--context", "nowhere").stderr, "nowhere")
    end)

    it("cancel, rerun and follow as a plugin of kubectl", function()
      site:deploy("plugged")
      local run = site:run("plugged")
      assert_holds(command("kubectl", "deployer", "cancel", "plugged").stdout, "plugged: it is being cancelled")
      local cancelled = command("kubectl", "deployer", "follow", "plugged")
      assert.equal(1, cancelled.status)
      assert.matches("plugged  Failed  Cancelled: ", cancelled.stdout)
      set_run_status(run, { conditions = { { type = "Succeeded", status = "False", reason = "Cancelled" } } })

      site.operator:stop() -- the old outcome must not be taken for the answer
      assert_holds(command("kubectl", "deployer", "rerun", "plugged").stdout, "plugged: it runs again")
      local follower = process.start({ "kubectl", "deployer", "follow", "plugged" }, environment())
      follower:wait_for_log("Waiting for the operator")
      site:start_operator()
      finish("plugged", 2)
      assert.equal(0, follower:wait())
    end)
  end)

  describe("at scale", function()
    before_each(function()
      site:clean()
    end)

    ---Applies settings by a restart, so that nothing is created before they hold.
    local function configure(changes)
      site:configure(changes)
      restart()
    end

    it("the limits hold in a burst and across a kill, and a crowd starves nobody", function()
      finally(function()
        site:configure({ maxRunning = false, maxRunningPerNamespace = false })
      end)
      configure({ maxRunning = "3", maxRunningPerNamespace = "2" })
      local crowds = { site:within(site:add_namespace("crowd")), site:within(site:add_namespace("crowd")) }
      local burst = {}
      for index = 1, 30 do
        local metadata = { name = ("app-%02d"):format(index), namespace = crowds[index % 2 + 1].namespace }
        burst[index] =
          { apiVersion = "techzone.techzone.ibm.com/v1alpha1", kind = "Deployment", metadata = metadata, spec = CHILD }
      end
      local list = json.encode({ apiVersion = "v1", kind = "List", items = burst })
      local creation = process.start({ "kubectl", "create", "--filename", files.temp_file(list, "burst.json") })
      site.operator:wait_for_log("reason=Admitted")
      restart()
      assert.equal(0, creation:wait())

      -- Runs stay, so one too many at any moment would show in their number.
      local function at_rest(queued, runs)
        local by_reason = eventually(queued .. " to be queued", function()
          local found = { Started = {}, Queued = {}, Succeeded = {} }
          for _, deployment in ipairs(api.list("Deployment")) do
            table.insert(found[Site.condition(deployment.status, "Ready").reason], deployment.metadata)
          end
          return #found.Queued == queued and #found.Started == 3 and found, #found.Started .. " run"
        end, 60)
        local first, second =
          #api.list("PipelineRun", crowds[1].namespace), #api.list("PipelineRun", crowds[2].namespace)
        assert.equal(runs, first + second)
        return by_reason.Started, math.max(first, second)
      end
      local running, most = at_rest(27, 3)
      assert.equal(2, most)

      site:deploy("single")
      site:event("single", "Queued")
      restart()
      at_rest(28, 3)
      site:within(running[2].namespace):finish(running[2].name) -- the middle one's namespace has two places
      site:run("single")
      site:event("single", "Admitted")
      at_rest(27, 3)
    end)

    it("one banner counts them all, and green ones go after bannerTTL", function()
      finally(function()
        site:configure({ banners = false, bannerTTL = false })
      end)
      local function wait_for_banners(expected)
        eventually("the banners " .. expected, function()
          local texts = {}
          for _, banner in ipairs(api.list("ConsoleNotification")) do
            local name = banner.metadata.name
            local is_ours = name == "itz-deployer-summary" or name:find(site.namespace, 1, true)
            texts[#texts + 1] = is_ours and banner.spec.text or nil
          end
          return table.concat(texts, "; ") == expected, table.concat(texts, "; ")
        end)
      end
      site:configure({ banners = "summary" })
      for _, name in ipairs({ "good", "bad" }) do
        site:deploy(name)
      end
      wait_for_banners("Deployments: 2 running")
      finish("good", 1)
      finish("bad", 1, "Failed")
      wait_for_banners("Deployments: 1 failed, 1 succeeded")
      site:configure({ bannerTTL = "2s" })
      wait_for_banners("Deployments: 1 failed")

      site:configure({ banners = "each" })
      site:deploy("brief")
      local failed = ("CR '%s/bad' failed: StepFailed"):format(site.namespace)
      wait_for_banners(("%s; CR '%s/brief' is running..."):format(failed, site.namespace))
      finish("brief", 1)
      wait_for_banners(failed)
    end)
  end)
end)
