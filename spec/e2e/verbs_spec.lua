-- list, history, logs and completion, on real pods.
local Operator = require("spec.support.operator")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local process = require("spec.support.process")
local shell = require("spec.support.shell")

-- Two steps. The second prints twice in one second, waits for a file, and ends with the status that the values give.
local ENGINE = [[
return require("engines.common.job").engine({
  suffix = "-steps",
  component = "Steps",
  objects = function(_, attempt)
    local function step(name, script)
      return { name = name, image = attempt.settings.ansibleRunnerImage, command = { "sh", "-c", script }, securityContext = {
        runAsUser = 1000, runAsNonRoot = true, allowPrivilegeEscalation = false, capabilities = { drop = { "ALL" } },
        seccompProfile = { type = "RuntimeDefault" },
      } }
    end
    local work = "echo one; echo DEPLOYER_PROGRESS {}; echo two; until test -e /tmp/go; do sleep 0.1; done; echo two; exit " .. attempt.spec.values.exit
    local pod = { initContainers = { step("prepare", "echo prepared") }, containers = { step("work", work) } }
    return { { spec = { template = { spec = pod } } } }
  end,
})]]

needs.describe("node", "the verbs that look at Deployments", function()
  local site

  local function argv(...)
    return { Operator.binary(), "-n", site.namespace, ... }
  end

  lazy_setup(function()
    site =
      Site.start({ operator = { flags = { "--policy-dir=" .. files.temp_dir({ ["engines/steps.lua"] = ENGINE }) } } })
    site:deploy("broken", { engine = "steps", values = { exit = 3 } })
    site:deploy("held", { suspend = true })
  end)
  lazy_teardown(function()
    site:stop()
  end)

  it("logs follows the current step to its end with no line lost or doubled, and then finds the failed one", function()
    local follower = process.start(argv("logs", "broken", "-f"))
    follower:wait_for_log("two\n", 60)
    assert.equal("one\ntwo", shell.run(argv("logs", "broken")))
    local pod = Site.pods(site:run("broken"))[1].metadata.name
    kubectl.run({ "exec", "-n", site.namespace, pod, "-c", "work", "--", "touch", "/tmp/go" })
    assert.equal(0, follower:wait(60))
    assert.equal("one\ntwo\ntwo\n", follower:log():match("/work <==\n(.*)"))
    assert.equal("one\ntwo\ntwo", shell.run(argv("logs", "broken")))

    kubectl.run({ "delete", "pod", "-n", site.namespace, pod })
    assert.equal("one\ntwo\ntwo", shell.run(argv("logs", "broken")))
    assert.matches("held has no log to show. It is Pending: Suspended", shell.try(argv("logs", "held")).stderr)
  end)

  it("list and history show what happened, and the server selects by phase", function()
    site:wait("broken", "Failed")
    assert.matches(
      "^NAME +PHASE +INSTALLED.*\nbroken +Failed +%- .*JobFailed\nheld +Pending .*Suspended$",
      shell.run(argv("list"))
    )
    local failed = json.decode(
      shell.run(
        argv("list", "-A", "-ojson", "--field-selector", "status.phase=Failed,metadata.namespace=" .. site.namespace)
      )
    )
    assert.same({ 1, "broken" }, { #failed.items, failed.items[1].metadata.name })
    assert.matches("\n1 +%- +v1 +%- +Failed: JobFailed +%d+s ago", shell.run(argv("history", "broken")))
    assert.equal("Pending", json.decode(shell.run(argv("history", "held", "-o", "json")))[1].outcome)
  end)

  it("logs -f waits for the attempt that a rerun has asked for", function()
    site.operator:stop()
    site:ask("broken", "rerun", "again")
    local follower = process.start(argv("logs", "broken", "-f"))
    assert.equal("one\ntwo\ntwo", shell.run(argv("logs", "broken")))
    site:start_operator()
    follower:wait_for_log("/work <==\none\ntwo\n", 60)
    assert.not_matches("as status keeps it", follower:log())
    follower:stop()
  end)

  it("kubectl completes a Deployment's name through the plugin", function()
    local env = { PATH = shell.run({ "realpath", "build" }) .. ":" .. os.getenv("PATH") }
    assert.equal(
      "held\n:4",
      shell.run({ "kubectl", "__complete", "deployer", "logs", "-n", site.namespace, "h" }, { env = env })
    )
  end)

  it("follow shows a Warning Event that status does not have", function()
    local held = site:get("held")
    local about = {
      apiVersion = held.apiVersion,
      kind = held.kind,
      namespace = site.namespace,
      name = "held",
      uid = held.metadata.uid,
    }
    local follower = process.start(argv("follow", "held"))
    api.create(
      "Event",
      "odd",
      { involvedObject = about, type = "Warning", reason = "Odd", message = "Something is odd." },
      site.namespace
    )
    follower:wait_for_log("Warning: Something is odd.")
    follower:stop()
  end)
end)
