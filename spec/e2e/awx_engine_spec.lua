-- Each Deployment has a template of its own name, so that the cases of a test go side by side.
local Awx = require("spec.support.standins.awx")
local Site = require("spec.support.site")
local api = require("spec.support.api")
local awx_survey = require("spec.support.awx_survey")
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local json = require("spec.support.json")
local kubectl = require("spec.support.kubectl")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local PASSWORD = "db-password-41c7"
local SOURCE = { name = "db", key = "password" }
local FROM_SECRET = { { name = "password", secretKeyRef = SOURCE, plainText = true } }
local WAIT = 15

needs.describe("cluster", "the AWX engine", function()
  local site, awx, project, inventory

  local function add_secret(name, server)
    local data = { host = server.url, token = Awx.TOKEN, ["ca.crt"] = files.read(server.ca_file) }
    api.create("Secret", name, { stringData = data }, site.namespace)
  end

  lazy_setup(function()
    awx = Awx.start({ settings = { gateway = true } })
    site = Site.start({ shipped_rights = true, crds = {}, settings = { awxHosts = awx.url:match("//(.*):") } })
    site:allow_reading("pipeline")
    add_secret("awx", awx)
    api.create("Secret", "db", { stringData = { password = PASSWORD } }, site.namespace)
    local organization = awx:create("organizations", { name = "Ops" }).id
    project = awx:create("projects", { name = "app", organization = organization }).id
    inventory = awx:create("inventories", { name = "lab", organization = organization }).id
  end)
  lazy_teardown(function()
    awx:clear_faults()
    site:stop()
    awx:stop()
    assert.is_nil(site:log():find(Awx.TOKEN, 1, true) or site:log():find(PASSWORD, 1, true))
  end)

  local function template(name, fields)
    fields = fields or { ask_variables_on_launch = true }
    fields.name, fields.project, fields.playbook = name, fields.project or project, "site.yml"
    fields.inventory = not fields.ask_inventory_on_launch and inventory or nil
    return awx:create("job_templates", fields).id
  end

  local function deploy(name, spec)
    spec = spec or {}
    spec.repoName, spec.release, spec.awx = false, false, spec.awx or { jobTemplate = name }
    spec.awx.secret = spec.awx.secret or "awx"
    site:deploy(name, spec)
  end

  local function job_of(name)
    return site:wait_until(name, "its job", function(status)
      return status.run and status.run.id
    end, WAIT).run.id
  end

  local function launched(id)
    return awx:call("GET", ("unified_jobs/?launch_type=manual&unified_job_template=%d"):format(id)).results
  end

  it("runs the example as it is", function()
    local organization = awx:call("GET", "organizations/?name=Default").results[1].id
    local home = awx:create("projects", { name = "example", organization = organization }).id
    local fields = { project = home, ask_variables_on_launch = true, ask_limit_on_launch = true }
    awx_survey.ask_for_password(awx, template("Install the database", fields), "admin_password")
    api.create("Secret", "database", { stringData = { password = PASSWORD } }, site.namespace)
    kubectl.apply(files.read("examples/deployments/awx.yaml"), site.namespace)
    assert.not_matches(PASSWORD, json.encode(awx:call("GET", ("jobs/%d/"):format(job_of("database")))), 1, true)
    awx:set_job(job_of("database"), { status = "successful" })
    site:wait("database", "Succeeded", nil, WAIT)
    local job = awx:find("jobs", "Install the database")
    assert.same({ "db-*", 3, PASSWORD }, { job.limit, job.variables.replicas, job.variables.admin_password })
  end)

  it("runs jobs, slices and workflows to each of their ends", function()
    template("good", { ask_variables_on_launch = true, ask_limit_on_launch = true, ask_inventory_on_launch = true })
    template("sliced", { job_slice_count = 2 })
    local bad, deaf = template("bad"), template("deaf", {})
    template("cancelled")
    template("deleted")
    template("huge")
    local flow = awx:create("workflow_job_templates", { name = "flow" }).id
    local node = { identifier = "only", workflow_job_template = flow, unified_job_template = bad }
    awx:create("workflow_job_template_nodes", node)

    local target = { jobTemplate = "good", organization = "Ops", inventory = "lab", limit = "web" }
    deploy("good", { awx = target, values = { size = 3, text = "{{ 1 }}" }, valuesFrom = FROM_SECRET })
    deploy("bad", { valuesFrom = FROM_SECRET })
    deploy("exposed", { awx = { jobTemplate = "bad" }, valuesFrom = { { name = "password", secretKeyRef = SOURCE } } })
    deploy("deaf", { values = { size = 3 } })
    deploy("stranger", { awx = { jobTemplate = "deaf" }, serviceAccountName = "default" })
    deploy("flow", { awx = { workflowTemplate = "flow" } })
    for _, name in ipairs({ "sliced", "cancelled", "deleted", "huge" }) do
      deploy(name)
    end

    awx:set_job(job_of("good"), { status = "successful", artifacts = { url = "db://" .. PASSWORD } })
    local output = (("."):rep(99) .. "\n"):rep(11000) .. "TASK [Log in] ***\nfatal: [web]: " .. PASSWORD .. "\n"
    awx:set_job(job_of("bad"), { status = "failed", stdout = output })
    awx:set_node(job_of("flow"), "only", { status = "failed", stdout = "fatal: in a node" })
    awx:set_job(job_of("flow"), { status = "failed" })
    awx:set_node(job_of("sliced"), "2", { artifacts = { slice = 2 } })
    awx:set_job(job_of("sliced"), { status = "successful" })
    awx:set_job(job_of("huge"), { status = "successful", artifacts = { all = ("x"):rep(9 * 1024 * 1024) } })
    job_of("cancelled")
    site:ask("cancelled", "cancel", "1")
    job_of("deleted")
    site:delete("deleted")

    assert.is_nil(site:wait("huge", "Succeeded", nil, WAIT).results)
    awx:set_job(job_of("huge"), { artifacts = {} }) -- or every dump would carry them
    assert.same({ url = "db://<redacted>" }, site:wait("good", "Succeeded", nil, WAIT).results)
    local good = awx:find("jobs", "good")
    good.variables.itz_deployer_launch = nil
    assert.same({ size = 3, text = "{{ 1 }}", password = PASSWORD }, good.variables)
    assert.same({ "web", inventory }, { good.limit, good.inventory })
    local failed = site:wait("bad", "Failed", 'The task "Log in" failed', WAIT)
    assert.matches("fatal: %[web%]: <redacted>\n$", failed.diagnostics[1].logTail)
    assert.matches(awx.url, failed.diagnostics[1].remediationHint, 1, true)
    assert.is_nil(json.encode(failed):find(PASSWORD, 1, true))
    assert.equal("fatal: in a node", site:wait("flow", "Failed", 'at "only"', WAIT).diagnostics[1].logTail)
    assert.same({ slice = 2 }, site:wait("sliced", "Succeeded", nil, WAIT).results)
    site:wait("cancelled", "Failed", "Cancelled", WAIT)
    assert.same(
      { "canceled", "canceled" },
      { awx:find("jobs", "cancelled").status, awx:find("jobs", "deleted").status }
    )
    site:wait("deaf", "Failed", "would ignore the variables size", WAIT)
    site:wait("stranger", "Failed", "spec.awx.secret", WAIT)
    site:wait("exposed", "Failed", "or set plainText: true", WAIT)
    assert.same({ {}, 1 }, { launched(deaf), #launched(bad) })
  end)

  it("cancels a job only for a deletion that was meant to, though the operator was down for it", function()
    local cascades = { background = "canceled", foreground = "canceled", orphan = "pending" }
    local function anchors(name)
      return api.list("ConfigMap", site.namespace, "labelSelector=techzone.ibm.com/deployment=" .. name)
    end
    local function delete(name, cascade)
      local arguments = { "delete", "deployments.techzone.techzone.ibm.com", name, "--cascade=" .. cascade }
      kubectl.run(shell.words(arguments, { "--namespace", site.namespace, "--wait=false" }))
      eventually("garbage collection to be done with " .. name, function()
        return #site:get(name).metadata.finalizers == 1
      end, 60)
    end
    for _, name in ipairs({ "background", "foreground", "orphan", "unproven" }) do
      template(name)
      deploy(name)
      job_of(name)
    end
    site.operator:stop()
    for cascade in pairs(cascades) do
      delete(cascade, cascade)
    end
    for _, anchor in ipairs(anchors("unproven")) do
      api.delete("ConfigMap", anchor.metadata.name, site.namespace)
    end
    delete("unproven", "orphan")
    site:start_operator()

    cascades.unproven = "pending"
    for name, status in pairs(cascades) do
      eventually(name .. " to go", function()
        return not site:get(name)
      end, WAIT)
      assert.same({ name, status, {} }, { name, awx:find("jobs", name).status, anchors(name) })
    end
  end)

  it("launches once through lost replies and kill -9", function()
    local cases = {
      cut = { fault = { cut = "reply" } },
      halved = { fault = { cut = "body" } },
      killed = { fault = { stall = "reply" } },
      slices = { fault = { stall = "reply" }, fields = { ask_variables_on_launch = true, job_slice_count = 2 } },
      tagged = { fault = { stall = "reply" }, fields = { ask_skip_tags_on_launch = true } },
      unmarked = { fault = { stall = "reply" }, fields = {} },
      unheard = { fault = { stall = "request" } },
    }
    for name, case in pairs(cases) do
      case.id = template(name, case.fields)
      case.fault.path, case.fault.times = ("/%d/launch/"):format(case.id), 1
      awx:fault(case.fault)
    end
    awx:create(("job_templates/%d/launch"):format(cases.unmarked.id), {}) -- an earlier job is no suspect
    awx:clear_requests()
    for _, name in ipairs({ "cut", "halved" }) do -- one by one: a broken connection holds back all requests a moment
      deploy(name)
      job_of(name)
    end
    for count, name in ipairs({ "killed", "slices", "tagged", "unmarked", "unheard" }) do
      deploy(name, { retries = 1 })
      eventually(name .. " to be launching", function()
        return #awx:stalls() == count
      end, WAIT)
    end
    site.operator:kill()
    local strangers = awx:create(("job_templates/%d/launch"):format(cases.unheard.id), {})
    site:start_operator()

    for _, name in ipairs({ "cut", "halved", "killed", "slices", "tagged" }) do
      local id, jobs = job_of(name), launched(cases[name].id)
      assert.same({ 1, id }, { #jobs, jobs[1].id })
    end
    local unsure = site:wait("unmarked", "Failed", "It may be job " .. launched(cases.unmarked.id)[2].id, WAIT)
    assert.same({ "RunLost", 1 }, { unsure.failureCategory, unsure.attempt })
    assert.is_nil(site:wait("unheard", "Running", "no job for it yet", WAIT).run.id)
    assert.equal(7, #awx:writes())

    -- The request arrives after all.
    local late = awx:requests(function(request)
      return request.path:find(cases.unheard.fault.path, 1, true)
    end)[1]
    local job = awx:create(("job_templates/%d/launch"):format(cases.unheard.id), json.decode(late.body))
    assert.same({ job.id, true }, { job_of("unheard"), job.id ~= strangers.id })
  end)

  it("sends a launch that was put off before a reload", function()
    local id = template("reloaded", {}) -- no search could find its job
    local function loads()
      return select(2, site:log():gsub("policy loaded", ""))
    end
    awx:clear_faults()
    awx:fault({ path = ("/%d/launch/"):format(id), status = 429 })
    deploy("reloaded")
    site:wait("reloaded", "Running", "429", WAIT)
    local before = loads()
    api.create("ConfigMap", "itz-deployer-policies", { data = { ["site.lua"] = "return {}" } }, site.operator_namespace)
    eventually("the reload", function()
      return loads() > before
    end, WAIT)
    awx:clear_faults()
    local job = job_of("reloaded")
    assert.same({ 1, job }, { #launched(id), launched(id)[1].id })
  end)

  it("launches once while two operators both take themselves for the leader", function()
    local first, id = site.operator, template("contested")
    local second = site:start_operator()
    second:wait_for_log("msg=ready")
    finally(function()
      first:stop()
    end)
    for index = 1, 6 do
      deploy("contested-" .. index, { awx = { jobTemplate = "contested" }, values = { index = index } })
    end
    for index = 1, 6 do
      local job = awx:call("GET", ("jobs/%d/"):format(job_of("contested-" .. index)))
      assert.equal(index, json.decode(job.extra_vars).index)
    end
    assert.equal(6, #launched(id))
  end)

  it("serves others while an AWX is stalled, and fails none of its jobs", function()
    local other = Awx.start({ settings = { job_seconds = 0 } })
    finally(function()
      other:stop()
    end)
    add_secret("other", other)
    other:create("workflow_job_templates", { name = "quick" })
    template("patient")
    deploy("patient")
    local id = job_of("patient")

    awx:fault({ stall = "request" })
    for index = 1, 12 do
      deploy("crowd-" .. index, { awx = { jobTemplate = "patient" } })
    end
    awx:wait_for_stall()
    deploy("quick", { awx = { secret = "other", workflowTemplate = "quick" } })
    site:wait("quick", "Succeeded", nil, WAIT)
    assert.is_table(awx:stalled())

    awx:set_job(id, { status = "successful" })
    awx:clear_faults()
    site:wait("patient", "Succeeded", nil, WAIT)
  end)
end)
