local AwxWorld = require("spec.support.awx_world")
local helpers = require("spec.support.world")

local LAUNCH = "POST job_templates/7/launch/"
local LOST = { failure = { kind = "Timeout", retryable = true, message = "no answer in time" } }
local FROM_SECRET = { { name = "password", secretKeyRef = { name = "db", key = "password" } } }
local IN_PLAIN_TEXT = { { name = "password", secretKeyRef = FROM_SECRET[1].secretKeyRef, plainText = true } }

describe("the AWX engine's launch", function()
  local awx, world
  before_each(function()
    awx = AwxWorld.new()
    world = awx.world
  end)

  local function refused(status, category, words)
    assert.same({ "Failed", category }, { status.phase, status.failureCategory })
    assert.matches(words, status.message, 1, true)
    assert.same({}, awx.launches)
  end
  local function sent_variables()
    awx.launches[1].extra_vars.itz_deployer_launch = nil
    return awx.launches[1].extra_vars
  end
  local function survey(questions)
    awx.template.ask_variables_on_launch, awx.template.survey_enabled = false, true
    awx.pages["GET job_templates/7/survey_spec/"] = { json = { spec = questions } }
  end
  local function lose_reply(reply)
    awx.pages[LAUNCH] = function(request)
      awx:start(request)
      return reply or LOST
    end
  end

  describe("of a Secret's value", function()
    before_each(function()
      awx:secret("db", { password = "hunter-two" })
    end)

    for name, arrange in pairs({
      ["only prompts for variables"] = function() end,
      ["asks for it as text"] = function()
        survey({ { variable = "password", type = "text" } })
      end,
      ["has its password question in a survey that is off"] = function()
        survey({ { variable = "password", type = "password" } })
        awx.template.ask_variables_on_launch, awx.template.survey_enabled = true, false
      end,
    }) do
      it("is refused, with both ways out, if the template " .. name, function()
        arrange()
        local status = awx:deploy({ valuesFrom = FROM_SECRET })
        refused(status, "ConfigError", "would show the secret value of password")
        assert.matches("question of the type password, or set plainText: true", status.message)
      end)
    end

    it("is refused for a workflow too, and by the entry that wins", function()
      local status =
        awx:deploy({ awx = { workflowTemplate = "install" }, valuesFrom = { IN_PLAIN_TEXT[1], FROM_SECRET[1] } })
      refused(status, "ConfigError", "would show the secret value of password")
    end)

    it("is not held up where a ConfigMap's value takes its place", function()
      world:apply({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "db" }, data = { password = "none" } })
      awx:deploy({
        valuesFrom = { FROM_SECRET[1], { name = "password", configMapKeyRef = FROM_SECRET[1].secretKeyRef } },
      })
      assert.same({ password = "none" }, sent_variables())
    end)
  end)

  describe("sends", function()
    it("the parameters of a private repository at repoURL, read with gitSecret", function()
      world:repository("private", { v1 = { ["p.yaml"] = "size: 3" } }, "their-token")
      awx:secret("git", { token = "their-token" })
      awx:deploy({
        repoURL = "https://git.example.test/private.git",
        gitSecret = "git",
        release = "v1",
        parameters = "p.yaml",
      })
      assert.same({ size = 3 }, sent_variables())
    end)

    it("parameters with their types, then values, then valuesFrom", function()
      local file =
        "\239\187\191size: 3\r\nfast: yes\r\nn: 4\r\nanswer: y\r\nzone: a\r\nv: '4.10'\r\nlist: [1, {on: ~}]\r\n"
      world:repository("app", { v2 = { ["p.yaml"] = file } })
      awx:secret("db", { password = "hunter-two" })
      local values = { zone = "b", password = "overridden" }
      local status = awx:deploy({
        repoName = "app",
        release = "v2",
        parameters = "p.yaml",
        values = values,
        valuesFrom = IN_PLAIN_TEXT,
      })
      local list = { 1, { on = world.rt.json.null } }
      assert.same(
        { size = 3, fast = true, n = 4, answer = "y", zone = "b", v = "4.10", list = list, password = "hunter-two" },
        sent_variables()
      )
      assert.same({ "Running", "awx", "job/1" }, { status.phase, status.engine, status.pipelineRunName })
      assert.is_string(status.commit)
      assert.not_matches("hunter", world.rt.json.encode(status))
    end)

    it("as numbers only what Ansible reads as numbers, and loses no digit", function()
      local texts = "a: 1234e56\nb: 089\nc: 0o14\nd: 1.5e3\ne: 12345678901234567890123\n"
      local numbers = "f: 1.5\ng: 0644\nh: -1_000\ni: 0x1E\nj: 1.5e+3\nk: &k [0, .5]\nl: *k\n"
      world:repository("app", { v2 = { ["p.yaml"] = texts .. numbers } })
      awx:deploy({ repoName = "app", release = "v2", parameters = "p.yaml" })
      assert.equal(
        '{"a":"1234e56","b":"089","c":"0o14","d":"1.5e3","e":"12345678901234567890123",'
          .. '"f":1.5,"g":420,"h":-1000,"i":30,"j":1500,"k":[0,0.5],"l":[0,0.5]}',
        world.rt.json.encode(sent_variables())
      )
    end)

    for file, keys in pairs({
      ["y: 1\non: 2\n"] = "on and y",
      ["list: [{n: a, 'false': b}]\n"] = "false and n",
      ["ports: {0x50: a, 80: b}\n"] = "0x50 and 80",
    }) do
      it(("nothing if the keys %s would share a value"):format(keys), function()
        world:repository("app", { v2 = { ["p.yaml"] = file } })
        local status = awx:deploy({ repoName = "app", release = "v2", parameters = "p.yaml" })
        refused(status, "ConfigError", ("p.yaml: YAML reads the keys %s as one; quote them"):format(keys))
      end)
    end

    it("each such key with its own value once it is quoted, or in a map of its own", function()
      world:repository("app", { v2 = { ["p.yaml"] = "'y': 1\n'yes': 2\non: {y: 3}\n" } })
      awx:deploy({ repoName = "app", release = "v2", parameters = "p.yaml" })
      assert.same({ y = 1, yes = 2, on = { y = 3 } }, sent_variables())
    end)

    it("nothing from an empty parameters file", function()
      world:repository("app", { v2 = { ["p.yaml"] = "# none\n" } })
      awx:deploy({ repoName = "app", release = "v2", parameters = "p.yaml" })
      assert.same({}, sent_variables())
    end)

    it("what a survey asks for, and no more", function()
      survey({ { variable = "password", type = "password" } })
      awx:secret("db", { password = "hunter-two" })
      awx:deploy({ valuesFrom = FROM_SECRET })
      assert.same({ { extra_vars = { password = "hunter-two" } } }, awx.launches)
    end)

    it("a limit and an inventory, within the organization", function()
      awx.template.ask_limit_on_launch, awx.template.ask_inventory_on_launch = true, true
      awx.pages["GET inventories/"] = function(request)
        return awx:page({ request.url:find("name=lab&organization__name=A%%26B") and { id = 4 } or nil })
      end
      awx:deploy({ awx = { limit = "web", inventory = "lab", organization = "A&B" } })
      assert.same({ "web", 4 }, { awx.launches[1].limit, awx.launches[1].inventory })
    end)

    it("no limit that the template has anyway", function()
      awx.template.limit = "web"
      awx:deploy({ awx = { limit = "web" } })
      assert.is_nil(awx.launches[1].limit)
    end)

    it("braces once AWX has said that they stay text", function()
      awx.pages["GET settings/all/"] = { json = { ALLOW_JINJA_IN_EXTRA_VARS = "template" } }
      awx:deploy({ values = { greeting = "{{ 1 + 1 }}" } })
      assert.same({ greeting = "{{ 1 + 1 }}" }, sent_variables())
    end)
  end)

  describe("is refused", function()
    it("when variables would be ignored", function()
      survey({ { variable = "size", type = "integer" } })
      refused(
        awx:deploy({ values = { size = 1, zone = "a", age = 2 } }),
        "ConfigError",
        "ignore the variables age, zone"
      )
    end)

    for field, value in pairs({ limit = "web", inventory = "lab" }) do
      it(("when the %s would be ignored"):format(field), function()
        awx.pages["GET inventories/"] = awx:page({ { id = 4 } })
        refused(awx:deploy({ awx = { [field] = value } }), "ConfigError", "would ignore spec.awx." .. field)
      end)
    end

    for name, value in pairs({ a = "{{ x }}", b = { { "{% x %}" } }, c = { ["{# x"] = 1 }, d = "#jinja2:x" }) do
      it("when AWX would evaluate Jinja, form " .. name, function()
        awx.pages["GET settings/all/"] = { json = { ALLOW_JINJA_IN_EXTRA_VARS = "always" } }
        refused(awx:deploy({ values = { [name] = value, json = '{"a": 1}' } }), "ConfigError", "in " .. name .. ", and")
      end)
    end

    it("when a Secret holds Jinja and AWX's settings are hidden", function()
      awx.pages["GET settings/all/"] = { status = 403, json = { detail = "No." } }
      awx:secret("db", { password = "{{ lookup('env', 'HOME') }}" })
      refused(awx:deploy({ valuesFrom = IN_PLAIN_TEXT }), "ConfigError", "cannot see whether")
    end)

    for words, spec in pairs({
      ["spec.awx.secret: Secret absent"] = { awx = { secret = "absent" } },
      ["spec.awx.secret: Secret awx"] = { serviceAccountName = "without-rights" },
      ["needs spec.repoName"] = { parameters = "p.yaml" },
      ["the operator's own"] = { values = { itz_deployer_launch = "mine" } },
      ["no Jinja syntax"] = { awx = { limit = "{{ x }}" } },
    }) do
      it("with " .. words, function()
        refused(awx:deploy(spec), "ConfigError", words)
      end)
    end

    it("for a Secret that is not text, a host that is not allowed, and a bad token", function()
      awx:secret("db", { password = "placeholder" })
      world:patch(world:get("Secret", "db"), { data = { password = "//79/A==" } })
      refused(awx:deploy({ valuesFrom = FROM_SECRET }), "ConfigError", "password is not UTF-8")
      awx = AwxWorld.new({ settings = { awxHosts = "other.example.test" } })
      refused(awx:deploy(), "ConfigError", "awxHosts")
      awx = AwxWorld.new({ settings = { awxHosts = "" } })
      refused(awx:deploy(), "ConfigError", "setting awxHosts does not allow awx.example.test:443")
      awx = AwxWorld.new()
      awx.pages["GET job_templates/"] = { status = 401 }
      refused(awx:deploy(), "CredentialError", "does not accept the credentials")
    end)

    it("by AWX, whose words are shown without the secret", function()
      local password = 'hunter\\hunter"hunter\thunter-é-' .. ("hunter"):rep(200)
      awx:secret("db", { password = password })
      awx.pages[LAUNCH] = { status = 400, json = { variables_needed_to_start = { password .. " is too long" } } }
      refused(awx:deploy({ valuesFrom = IN_PLAIN_TEXT, retries = 2 }), "ConfigError", "<redacted> is too long")
      assert.not_matches("hunter", world.rt.json.encode({ helpers.status(world), world.logs }))
    end)
  end)

  it("is taken back when the template changed under it and AWX ignored a value", function()
    awx.ignored_fields = { extra_vars = { zone = "private" } }
    local status = awx:deploy({ values = { zone = "private" } })
    assert.same({ "ConfigError", "canceled" }, { status.failureCategory, awx.jobs[1].status })
    assert.matches("started without zone,", status.message)
  end)

  it("waits in Pending while there is no room to keep its request", function()
    local keep = world.rt.secret.keep
    world.rt.secret.keep = function()
      return nil, { kind = "TooLarge", retryable = true, message = "no room" }
    end
    assert.same({ "Pending", 0 }, { awx:deploy().phase, #awx.launches })
    world.rt.secret.keep = keep
    assert.equal(1, awx:after(30).run.id)
  end)

  it("waits in Pending for an AWX that is down", function()
    awx.outage = { status = 503 }
    assert.equal("Pending", awx:deploy().phase)
    awx.outage = nil
    assert.equal(1, awx:after(30).run.id)
  end)

  it("does not blame the template's name for an AWX that stays down", function()
    awx.pages["GET job_templates/"] = LOST
    awx:deploy()
    assert.not_matches("Check the name", awx:after(600).diagnostics[1].remediationHint)
  end)

  it("waits for a template and an inventory that are still being made", function()
    awx.template.ask_inventory_on_launch = true
    awx.pages["GET job_templates/"], awx.pages["GET inventories/"] = awx:page({}), awx:page({})
    assert.matches('^Will retry.*no job templates named "install"', awx:deploy({ awx = { inventory = "lab" } }).message)
    awx.pages["GET job_templates/"] = nil
    assert.matches('^Will retry.*no inventories named "lab"', awx:after(30).message)
    awx.pages["GET inventories/"] = awx:page({ { id = 4 } })
    assert.equal(1, awx:after(90).run.id)
  end)

  it("gives up on a template that never comes", function()
    awx:deploy({ awx = { jobTemplate = "absent" } })
    local status = awx:after(600)
    refused(status, "ConfigError", 'no job templates named "absent"')
    assert.matches("Check the name", status.diagnostics[1].remediationHint)
  end)

  describe("happens at most once", function()
    it("and only after status has its ticket", function()
      awx.pages[LAUNCH] = function(request)
        assert.equal(request.json.extra_vars.itz_deployer_launch, helpers.status(world).run.ticket)
        return awx:start(request)
      end
      local recover = world:fail({ verb = "status" })
      awx:deploy()
      assert.same({}, awx.launches)
      recover()
      assert.same({ 1, 1 }, { awx:after(30).run.id, #awx.launches })
    end)

    for _, lost in ipairs({ false, true }) do
      for write = 1, 4 do
        it(("when status write %d %s"):format(write, lost and "loses its reply" or "fails"), function()
          awx.template.ask_variables_on_launch = false -- so a search could not help
          world:fail({ verb = "status", skip = write - 1, times = 1, lost = lost })
          awx:deploy()
          assert.same({ "Succeeded", 1 }, { awx:finish({ status = "successful" }).phase, #awx.launches })
        end)
      end
    end

    it("when a stale cache shows each earlier version again", function()
      local versions = {}
      awx.pages["GET job_templates/"] = function()
        versions[1] = versions[1] or world:get("Deployment", "app")
        return awx:page({ awx.template })
      end
      awx.pages[LAUNCH] = function(request)
        versions[2] = world:get("Deployment", "app")
        return awx:start(request)
      end
      awx:deploy()
      for _, version in ipairs(versions) do
        local _, failure = world:call(world.require("reconcile.deployment").reconcile, world.rt, version)
        assert.equal("Conflict", failure.kind)
      end
      assert.same({ 2, 1 }, { #versions, #awx.launches })
    end)

    for name, reply in pairs({
      ["no answer"] = LOST,
      ["a gateway's time-out"] = { status = 504 },
      ["a server error"] = { status = 500 },
      ["a proxy's 408"] = { status = 408 },
      ["a page that is not AWX's"] = { body = "<html>" },
      ["JSON that is no job"] = { json = { id = "1" } },
    }) do
      it("and finds its job among others after " .. name, function()
        awx:add_job()
        awx.pages[LAUNCH] = function(request)
          awx:add_job({ extra_vars = '{"itz_deployer_launch": "another"}' })
          awx:start(request)
          awx:add_job()
          return reply
        end
        awx:deploy()
        assert.same({ 3, 1 }, { awx:after(20).run.id, #awx.launches })
      end)
    end

    it("and finds its job after a restart between the answer and its record", function()
      local recover = world:fail({ verb = "status", skip = 1 })
      assert.is_nil(awx:deploy().run.id)
      world:restart()
      recover()
      assert.same({ 1, 1 }, { awx:after(1).run.id, #awx.launches })
    end)

    it("and keeps its job's id over a reload between the answer and its record", function()
      awx.template.ask_variables_on_launch = false -- so a search could not help
      local recover = world:fail({ verb = "status", skip = 1 })
      assert.is_nil(awx:deploy().run.id)
      world:load({})
      recover()
      assert.same({ 1, 1 }, { awx:after(1).run.id, #awx.launches })
    end)

    it("when a reload follows a request that got no answer", function()
      awx.pages[LAUNCH] = LOST
      awx:deploy()
      awx.pages[LAUNCH] = nil
      world:load({})
      refused(awx:after(150), "RunLost", "(no answer in time)")
    end)

    it("when the reconcile that sends it is cut short", function()
      world.tolerate_errors = true
      awx.pages[LAUNCH] = function(request)
        awx:start(request)
        error("cut short")
      end
      awx:deploy()
      assert.same({ 1, 1 }, { awx:after(60).run.id, #awx.launches })
    end)

    it("and marks a job by a tag to skip, if that is all that its template takes", function()
      awx.template = { id = 7, ask_skip_tags_on_launch = true, skip_tags = "slow" }
      lose_reply()
      awx:deploy()
      assert.equal(1, awx:after(20).run.id)
      assert.matches("^slow,itz_deployer_launch_%x+$", awx.launches[1].skip_tags)
    end)

    it("and puts no marker into a question that would hide or refuse it", function()
      survey({ { variable = "itz_deployer_launch", type = "password" } })
      assert.is_false(awx:deploy().run.marked)
      assert.same({ { extra_vars = {} } }, awx.launches)
    end)

    it("and neither adopts nor retries a job that it could not mark", function()
      awx.template.ask_variables_on_launch = false
      awx:add_job()
      lose_reply()
      awx:deploy({ retries = 3 })
      local status = awx:after(600)
      assert.same({ "RunLost", 1, 1 }, { status.failureCategory, status.attempt, #awx.launches })
      assert.matches("It may be job 2.", status.message, 1, true)
    end)

    it("and waits for a request that is still on its way", function()
      local held
      awx.pages[LAUNCH] = function(request)
        held = request
        return LOST
      end
      awx:deploy()
      assert.matches("no job for it yet", awx:after(60).message)
      awx:start(held)
      assert.equal(1, awx:after(15).run.id)
    end)

    for _, timeout in ipairs({ "1h", "10s" }) do
      it("and fails for good when no job shows, with a time-out of " .. timeout, function()
        local count = 0
        awx.pages[LAUNCH] = function()
          count = count + 1
          return LOST
        end
        awx:deploy({ retries = 3, timeout = timeout })
        local status = awx:after(600)
        assert.same({ "RunLost", 1, 1 }, { status.failureCategory, status.attempt, count })
        assert.matches("(no answer in time)", status.message, 1, true)
      end)
    end

    it("and gives no verdict while AWX cannot be asked", function()
      awx.pages[LAUNCH] = function(request)
        awx:start(request)
        awx.outage = LOST
        return LOST
      end
      awx:deploy()
      assert.equal("Running", awx:after(1000).phase)
      awx.outage = nil
      assert.equal(1, awx:after(90).run.id)
    end)

    it("and cancels a job whose launch was never answered", function()
      lose_reply()
      awx.pages["GET unified_jobs/"] = awx:page({})
      awx:deploy()
      helpers.annotate(world, awx.deployment, "cancel", "1")
      assert.equal("Running", awx:after(5).phase)
      awx.pages["GET unified_jobs/"] = nil
      assert.same({ "Cancelled", "canceled" }, { awx:after(30).failureCategory, awx.jobs[1].status })
    end)
  end)

  describe("that AWX puts off with 429", function()
    before_each(function()
      awx.pages[LAUNCH] = { status = 429, headers = { ["Retry-After"] = "5" } }
      awx:deploy({ values = { zone = "a" } })
    end)

    it("is sent again as it was prepared", function()
      world:patch(awx.deployment, { spec = { values = { zone = "b" } } })
      awx.pages[LAUNCH] = nil
      assert.equal(1, awx:after(10).run.id)
      assert.same({ zone = "a" }, sent_variables())
    end)

    it("is given up before another leader would stop looking", function()
      refused(awx:after(90), "Unknown", "No job was launched")
    end)

    it("is not sent after a cancellation", function()
      helpers.annotate(world, awx.deployment, "cancel", "1")
      awx.pages[LAUNCH] = nil
      refused(awx:after(30), "Cancelled", "as asked")
    end)

    it("is sent once, as it was prepared, after a reload", function()
      world:patch(awx.deployment, { spec = { values = { zone = "b" } } })
      world:load({})
      awx.pages[LAUNCH] = nil
      assert.equal(1, awx:after(10).run.id)
      world:load({})
      assert.same({ "Succeeded", 1 }, { awx:finish({ status = "successful" }).phase, #awx.launches })
      assert.same({ zone = "a" }, sent_variables())
    end)

    it("is not sent to another host that the Secret names by then", function()
      awx.pages[LAUNCH] = nil
      awx:secret("awx", { host = "https://other.example.test", token = "token-of-awx" })
      world:route("https://other.example.test", { json = { current_version = "/api/v2/" } })
      refused(awx:after(90), "Unknown", "No job was launched: Secret awx no longer names")
    end)

    it("is not sent by another process", function()
      awx.pages[LAUNCH] = nil
      world:restart()
      refused(awx:after(150), "RunLost", "not sent twice")
    end)
  end)
end)
