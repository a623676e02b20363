local AwxWorld = require("spec.support.awx_world")
local helpers = require("spec.support.world")

local FROM_SECRET = { { name = "password", secretKeyRef = { name = "db", key = "password" }, plainText = true } }
local WORKFLOW = { workflowTemplate = "install" }
local TOO_LARGE = ("x"):rep(9 * 1024 * 1024)
local FAILED_PLAY = [[
TASK [Copy the files] ****
fatal: [web]: FAILED! => {"msg": "no hunter-two here"}
TASK [Try something] ****
fatal: [db]: FAILED! => {}
...ignoring
PLAY RECAP ****
]]

describe("a job in AWX", function()
  local awx, world, db
  before_each(function()
    awx = AwxWorld.new()
    world, db = awx.world, awx:secret("db", { password = "hunter-two" })
  end)

  describe("that succeeds", function()
    it("gives its artifacts as results, free of secrets, once its events are stored", function()
      awx:deploy({ valuesFrom = FROM_SECRET })
      assert.equal("Running", awx:finish({ status = "successful", event_processing_finished = false }).phase)
      local artifacts = { url = "https://u:hunter-two@db", port = 5432, hosts = { "a" }, token = "token-of-awx" }
      local status = awx:finish({ event_processing_finished = true, artifacts = artifacts })
      assert.equal("Succeeded", status.phase)
      assert.same(
        { url = "https://u:<redacted>@db", port = 5432, hosts = { "a" }, token = "<redacted>" },
        status.results
      )
    end)

    it("does not wait for its events for ever", function()
      awx:deploy()
      awx:finish({ status = "successful", event_processing_finished = false, artifacts = "$hidden due to no_log$" })
      assert.same({ "Succeeded" }, { awx:after(60).phase, awx:after(0).results })
    end)

    it("leaves out what status has no room for, with one Event", function()
      local artifacts = { a_huge = ("x"):rep(500000), b_small = "kept" }
      for index = 1, 20000 do
        artifacts["many" .. index] = index
      end
      awx:deploy()
      local status = awx:finish({ status = "successful", artifacts = artifacts })
      assert.same({ "kept" }, { status.results.b_small, status.results.a_huge })
      assert.is_true(#world.rt.json.encode(status.results) < 24000)
      assert.matches("left out: a_huge, many", awx:event("ResultsTooLarge").message)
      assert.is_true(#world:events(awx.deployment) < 10)
    end)

    it("ends even if its artifacts are too large to fetch, and its template still launches", function()
      awx:deploy()
      assert.equal("Succeeded", awx:finish({ status = "successful", artifacts = { a = TOO_LARGE } }).phase)
      assert.is_table(awx:event("ResultsIncomplete"))
      assert.equal(2, helpers.annotate(world, awx.deployment, "rerun", "1").status.run.id)
    end)

    it("ends even if its artifacts are too many to decode", function()
      awx:deploy()
      awx.pages["GET jobs/1/"] = { body = "[" .. ("{},"):rep(150000) .. "{}]" }
      assert.equal("Running", awx:after(15).phase)
      assert.equal("Succeeded", awx:finish({ status = "successful" }).phase)
    end)

    it("gives no results when a Secret's values are no longer known", function()
      awx:deploy({ valuesFrom = FROM_SECRET })
      world:delete(db)
      for _, snapshot in ipairs(world:list("Secret", world.namespace)) do
        world:delete(snapshot)
      end
      local status = awx:finish({ status = "successful", artifacts = { a = "b" } })
      assert.same({ "Succeeded" }, { status.phase, status.results })
      assert.is_table(awx:event("ResultsWithheld"))
    end)
  end)

  describe("that fails", function()
    before_each(function()
      awx:deploy({ valuesFrom = FROM_SECRET })
    end)

    it("shows the task and the end of its output, free of secrets", function()
      local status = awx:finish({ status = "failed", stdout = ("noise\n"):rep(9000) .. FAILED_PLAY })
      assert.equal("JobFailed", status.failureCategory)
      assert.equal('AWX job 1: failed. The task "Copy the files" failed.', status.message)
      assert.matches("no <redacted> here.*PLAY RECAP", status.diagnostics[1].logTail)
      assert.equal("See job 1 at " .. AwxWorld.HOST .. ".", status.diagnostics[1].remediationHint)
    end)

    it("shows no value that its Secret had at the launch", function()
      awx:secret("db", { password = "rotated-since" })
      awx:after(3600)
      local status = awx:finish({ status = "failed", stdout = FAILED_PLAY })
      assert.matches("no <redacted> here", status.diagnostics[1].logTail)
    end)

    for size, expected in pairs({ [2] = "Copy the files", [17] = "larger than 16 MiB" }) do
      it(("copes with %d MiB of output"):format(size), function()
        local whole = (("x"):rep(1023) .. "\n"):rep(size * 1024) .. FAILED_PLAY
        awx.pages["GET jobs/1/stdout/"] = function(request)
          local body = request.url:find("txt_download") and whole or "Standard Output too large to display"
          return { body = body, headers = { ["Content-Type"] = "text/plain" } }
        end
        assert.matches(expected, awx:finish({ status = "failed" }).message)
      end)
    end

    it("waits a while for its output, and never takes a sign-in page for it", function()
      awx.pages["GET jobs/1/stdout/"] = { body = "Sign in", headers = { ["Content-Type"] = "text/html" } }
      assert.equal("Running", awx:finish({ status = "failed" }).phase)
      local status = awx:after(200)
      assert.matches("Its output cannot be read", status.message)
      assert.is_nil(status.diagnostics[1].logTail)
    end)

    it("shows its output even if its artifacts are too large to fetch", function()
      local status = awx:finish({ status = "failed", stdout = FAILED_PLAY, artifacts = { a = TOO_LARGE } })
      assert.matches("Copy the files", status.message)
    end)

    it("gives AWX's explanation of an error", function()
      local status = awx:finish({ status = "error", job_explanation = "No capacity for hunter-two" })
      assert.equal("AWX job 1: error. No capacity for <redacted>", status.message)
    end)

    it("shows the sync that failed before it", function()
      awx:add_job({ type = "project_update", status = "failed", stdout = "fatal: no such branch" })
      local said = 'Previous Task Failed: {"job_type": "project_update", "job_name": "app", "job_id": "2"}'
      local status = awx:finish({ status = "failed", job_explanation = said })
      assert.matches("project update 2", status.message)
      assert.equal("fatal: no such branch", status.diagnostics[1].logTail)
    end)
  end)

  for status, attempts in pairs({ failed = 2, error = 2, canceled = 1 }) do
    it(("that ends as %s has %d attempts under retries"):format(status, attempts), function()
      awx:deploy({ retries = 1 })
      awx:finish({ status = status })
      assert.same({ attempts, attempts }, { awx:after(30).attempt, #awx.launches })
    end)
  end

  it("that was deleted there is lost, but a proxy's 404 does not mean that", function()
    awx:deploy({ retries = 1 })
    awx.pages["GET jobs/1/"] = { status = 404, body = "default backend" }
    assert.equal("Running", awx:after(60).phase)
    awx.pages, awx.jobs = {}, {}
    assert.equal("RunLost", awx:after(60).failureCategory)
  end)

  it("outlasts an outage, a refused token and a missing Secret", function()
    awx:deploy()
    for _, outage in ipairs({ { status = 503 }, { status = 401 }, { body = "<html>private</html>" } }) do
      awx.outage = outage
      local status = awx:after(900)
      assert.equal("Running", status.phase)
      assert.matches("^Will retry", status.message)
      assert.not_matches("private", status.message)
    end
    awx.outage, awx.jobs[1].status = nil, "successful"
    world:delete(world:get("Secret", "awx"))
    assert.matches("Secret awx", awx:after(60).message)
    awx:secret("awx", { host = AwxWorld.HOST, token = "a-new-token" })
    assert.equal("Succeeded", awx:after(300).phase)
  end)

  it("is not mistaken for the one with its id in another AWX", function()
    awx:deploy()
    world:route("https://other.example.test", { json = { current_version = "/api/v2/" } })
    awx:secret("awx", { host = "other.example.test", token = "token-of-awx" })
    assert.matches("no longer names " .. AwxWorld.HOST, awx:after(15).message, 1, true)
  end)

  it("is not mistaken for the one that gets its id after AWX is restored, nor is that one cancelled", function()
    awx:deploy()
    awx.jobs[1] = nil
    local strangers = awx:add_job()
    helpers.annotate(world, awx.deployment, "cancel", "1")
    assert.same({ "RunLost", "running" }, { awx:after(15).failureCategory, strangers.status })
  end)

  it("is followed as it was launched after an edit, with few requests and no writes", function()
    awx:deploy()
    world:patch(awx.deployment, { spec = { serviceAccountName = "other", awx = { secret = "other" } } })
    awx:after(300)
    local requests, writes = #world.requests, #world.writes
    assert.equal("AWX job 1 is running.", awx:after(150).message)
    assert.is_true(#world.requests - requests <= 11)
    assert.equal(writes, #world.writes)
  end)

  describe("of a workflow", function()
    local function part(node, fields)
      fields.node, fields.name = node, node
      return awx:add_job(fields)
    end

    it("shows its progress, and gathers the artifacts of all its jobs", function()
      awx:deploy({ awx = WORKFLOW })
      local first = part("build", { status = "successful", artifacts = { image = "a", stage = "build" } })
      local gate = part("go", { type = "workflow_approval", status = "pending" })
      local status = awx:finish({ nodes = { gate, first, {}, { skipped = true } } })
      assert.same({ "1/3", "AWX workflow job 1 is running: go (needs approval)." }, { status.progress, status.message })

      local last = part("ship", { status = "successful", artifacts = { stage = "ship" } })
      local inner = part("inner", { type = "workflow_job", status = "successful", nodes = { last } })
      status =
        awx:finish({ status = "successful", nodes = { inner, first, { id = 99, type = "job", status = "failed" } } })
      assert.same({ image = "a", stage = "ship" }, status.results)
      assert.is_table(awx:event("ResultsIncomplete"))
    end)

    it("waits for the artifacts of a job that cannot be read, but not for ever", function()
      awx:deploy({ awx = WORKFLOW })
      local broken = part("broken", { status = "successful" })
      local good = part("good", { status = "successful", artifacts = { image = "a" } })
      awx.pages["GET jobs/2/"] = { status = 500 }
      awx:finish({ status = "successful", nodes = { broken, good } })
      assert.matches("^Will retry.*500", awx:after(200).message)
      assert.same({ "Succeeded", { image = "a" } }, { awx:after(200).phase, awx:after(0).results })
      assert.is_table(awx:event("ResultsIncomplete"))
    end)

    it("is diagnosed by its nodes, the last to fail first", function()
      awx:deploy({ awx = WORKFLOW })
      local good, gate =
        part("good", { status = "successful" }), part("go", { type = "workflow_approval", status = "failed" })
      local bad = part("bad", { status = "failed", stdout = FAILED_PLAY })
      local inner = part("inner", { type = "workflow_job", status = "failed", nodes = { bad } })
      local status = awx:finish({ status = "failed", nodes = { good, gate, inner } })
      assert.matches('^AWX workflow job 1 failed at "bad". .*Copy the files', status.message)
      assert.same({ 2, "The approval was denied." }, { #status.diagnostics, status.diagnostics[2].message })
    end)

    it("is explained by AWX when no node is to blame", function()
      awx:deploy({ awx = WORKFLOW })
      assert.matches(
        "missing its template",
        awx:finish({ status = "failed", job_explanation = "missing its template" }).message
      )
    end)

    it("is what a sliced template starts", function()
      awx.template.job_slice_count = 5
      assert.equal("workflow_job/1", awx:deploy().pipelineRunName)
      local slices = {}
      for index = 1, 5 do
        slices[index] = part(tostring(index), { status = "failed" })
      end
      assert.equal(3, #awx:finish({ status = "failed", nodes = slices }).diagnostics)
    end)
  end)

  describe("is cancelled", function()
    it("on request, with its output so far, and the next attempt waits for its end", function()
      awx:deploy()
      awx:finish({ stdout = "TASK [Wait]", is_stubborn = true })
      local status = helpers.annotate(world, awx.deployment, "cancel", "1").status
      assert.same(
        { "Cancelled", "TASK [Wait]", 1 },
        { status.failureCategory, status.diagnostics[1].logTail, awx.jobs[1].cancels }
      )
      helpers.annotate(world, awx.deployment, "rerun", "1")
      assert.matches("attempt 1 to stop", awx:after(30).message)
      assert.equal(2, awx:finish({ status = "canceled" }).run.id)
    end)

    it("at its time-out, once AWX is back", function()
      awx:deploy({ timeout = "1m" })
      awx.outage = { status = 502 }
      assert.matches("Cannot stop the run yet", awx:after(600).message)
      awx.outage = nil
      assert.same({ "Timeout", "canceled" }, { awx:after(400).failureCategory, awx.jobs[1].status })
    end)

    it("too late, and so succeeds", function()
      awx:deploy()
      awx.pages["POST jobs/1/cancel/"] = function()
        awx.jobs[1].status = "successful"
        return { status = 405, json = { detail = "Not allowed." } }
      end
      assert.equal("Succeeded", helpers.annotate(world, awx.deployment, "cancel", "1").status.phase)
    end)

    it("when its Deployment is deleted", function()
      awx:deploy()
      world:delete(awx.deployment)
      assert.same({ "canceled" }, { awx.jobs[1].status, awx:after(0) })
    end)

    it("when its Deployment is deleted, even if it was launched with no anchor", function()
      awx:deploy()
      world:delete(world:list("ConfigMap", "default")[1])
      awx:after(15)
      world:delete(awx.deployment)
      assert.same({ "canceled", {} }, { awx.jobs[1].status, world:list("ConfigMap", "default") })
    end)

    it("or left, with a warning, when nothing shows that the deletion was meant to stop it", function()
      awx:deploy()
      world:delete(world:list("ConfigMap", "default")[1])
      world:delete(awx.deployment)
      assert.same({ "running" }, { awx.jobs[1].status, awx:after(0) })
      assert.matches("may still be running.*cascade=orphan", awx:event("NotCancelled").message)
    end)

    it("or left, with a warning, when AWX stays away from a deletion", function()
      awx:deploy()
      awx.outage = { status = 503 }
      world:delete(awx.deployment)
      assert.is_table(awx:after(200))
      assert.is_nil(awx:after(500))
      assert.matches("may still be running", awx:event("NotCancelled").message)
    end)

    it("or left, with a warning, when a deletion cannot tell it from somebody else's", function()
      awx.template.ask_variables_on_launch = false
      awx.pages["POST job_templates/7/launch/"] = function(request)
        awx:start(request)
        return { status = 504 }
      end
      awx:deploy()
      world:delete(awx.deployment)
      assert.is_nil(awx:after(200))
      assert.matches("may still be running.*It may be job 1", awx:event("NotCancelled").message)
    end)

    it("or left at once when the Secret went first", function()
      awx:deploy()
      world:delete(world:get("Secret", "awx"))
      world:delete(awx.deployment)
      assert.is_nil(awx:after(0))
      assert.is_table(awx:event("NotCancelled"))
    end)
  end)
end)
