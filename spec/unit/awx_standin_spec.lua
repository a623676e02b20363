-- The specs that use the AWX stand-in prove something only while it refuses what AWX refuses.
local Awx = require("spec.support.standins.awx")
local json = require("spec.support.json")
local shell = require("spec.support.shell")

describe("the AWX stand-in", function()
  local awx, organization, project, inventory

  local function fetch(method, path, body, login)
    local output = shell.run(
      shell.words(
        { "curl", "--disable", "--silent", "--globoff", "--noproxy", "*", "--write-out", "%{http_code}" },
        login or { "--header", "Authorization: Bearer " .. Awx.TOKEN },
        body and { "--json", json.encode(body) } or {},
        { "--request", method, awx.url .. (path:find("^/") and path or "/api/v2/" .. path) }
      )
    )
    local text = output:sub(1, -4)
    return tonumber(output:sub(-3)), text:find("^{") and json.decode(text) or text
  end

  local function expect(status, method, path, body, login)
    local actual, reply = fetch(method, path, body, login)
    assert.equal(status, actual, ("%s %s: %s"):format(method, path, json.encode(reply)))
    return reply
  end

  local function create(endpoint, fields)
    return expect(201, "POST", endpoint .. "/", fields)
  end

  local function template(name, fields)
    fields = fields or {}
    fields.name, fields.project, fields.inventory, fields.playbook = name, project.id, inventory.id, "site.yml"
    return create("job_templates", fields)
  end

  lazy_setup(function()
    awx = Awx.start({ tls = false, settings = { sync_seconds = false, deletion_seconds = false } })
    organization = create("organizations", { name = "Ops" })
    project = create("projects", { name = "manual", organization = organization.id })
    inventory = create("inventories", { name = "lab", organization = organization.id })
  end)
  lazy_teardown(function()
    awx:stop()
  end)

  it("asks for credentials, and issues a token for Basic ones", function()
    expect(401, "GET", "me/", nil, {})
    expect(401, "GET", "me/", nil, { "--user", "admin:wrong" })
    local token = expect(201, "POST", "tokens/", { scope = "write" }, { "--user", "admin:" .. Awx.PASSWORD }).token
    assert.equal("admin", expect(200, "GET", "me/", nil, { "--oauth2-bearer", token }).results[1].username)
  end)

  it("moves behind a gateway that keeps users, teams and organizations to itself", function()
    assert.equal("/api/v2/", expect(200, "GET", "/api/").current_version)
    awx:set({ gateway = true, local_resource_management = false })
    finally(function()
      awx:set({ gateway = false, local_resource_management = true })
    end)
    local prefix = expect(200, "GET", expect(200, "GET", "/api/").apis.controller).current_version
    expect(404, "GET", "/api/v2/teams/")
    expect(403, "POST", prefix .. "organizations/", { name = "new" })
    expect(403, "PATCH", prefix .. "organizations/Ops/", { description = "shared" })
    expect(200, "PATCH", prefix .. "organizations/Ops/", { max_hosts = 5 })
  end)

  it("pages and filters", function()
    local first = expect(200, "GET", "credential_types/?page_size=2&kind=cloud")
    assert.equal(2, #first.results)
    assert.is_true(expect(200, "GET", first.next).results[1].id > first.results[2].id)
    assert.equal(2, expect(200, "GET", "credential_types/?or__name=Vault&or__name__iexact=machine").count)
    assert.equal(1, expect(200, "GET", "unified_job_templates/?organization__name=Ops&name=manual").count)
    assert.equal(project.id, expect(200, "GET", "projects/manual++Ops/").id)
    expect(400, "GET", "projects/?colour=red")
  end)

  it("refuses a duplicate and a map for variables, and drops unknown fields", function()
    local host = { name = "a", inventory = inventory.id, colour = "red" }
    assert.is_nil(create("hosts", host).colour)
    assert.is_table(expect(400, "POST", "hosts/", host).__all__)
    assert.is_table(expect(400, "PATCH", "hosts/a++lab++Ops/", { variables = { a = 1 } }).variables)
    expect(400, "POST", "users/", { username = "no-password" })
  end)

  it("hides secrets, and keeps one that is sent back hidden", function()
    local machine = expect(200, "GET", "credential_types/Machine+ssh/")
    local fields = { name = "ssh", credential_type = machine.id, organization = organization.id }
    fields.inputs = { username = "root", password = "hunter2" }
    local credential = create("credentials", fields)
    assert.same({ username = "root", password = "$encrypted$" }, credential.inputs)
    expect(200, "PATCH", credential.url, { inputs = { password = "$encrypted$" } })
    assert.same({ password = "hunter2" }, awx:find("credentials", "ssh").inputs)
    expect(403, "DELETE", machine.url)

    local outsider = create("users", { username = "outsider", password = "x" })
    expect(400, "POST", ("roles/%d/users/"):format(credential.summary_fields.object_roles.use_role.id), outsider)
    expect(204, "POST", organization.related.users, { id = outsider.id })
    assert.same({ "user outsider: member on organization Ops" }, awx:dump().grants)
  end)

  it("knows no playbook until the project has synced, and is busy meanwhile", function()
    local git = create("projects", { name = "git", scm_type = "git", scm_url = "https://git.example/a" })
    local fields = { name = "early", project = git.id, playbook = "site.yml", ask_inventory_on_launch = true }
    assert.same({ playbook = { "Playbook not found for project." } }, expect(400, "POST", "job_templates/", fields))
    assert.equal(git.summary_fields.current_update.id, expect(409, "DELETE", git.url).active_jobs[1].id)
    awx:end_sync(git.id)
    create("job_templates", fields)
  end)

  it("deletes an organization's teams at once, and its inventories later", function()
    local doomed = create("organizations", { name = "Doomed" })
    local team = create("teams", { name = "t", organization = doomed.id })
    local stock = create("inventories", { name = "stock", organization = doomed.id })
    expect(204, "DELETE", doomed.url)
    expect(404, "GET", team.url)
    assert.is_true(expect(200, "GET", stock.url).pending_deletion)
    expect(400, "DELETE", stock.url)
    awx:set({ deletion_seconds = 0 })
    expect(404, "GET", stock.url)
  end)

  it("deletes with a group the hosts and groups that are in no other, and with a project its sources", function()
    local made = {}
    for name, endpoint in pairs({ top = "groups", inner = "groups", other = "groups", lone = "hosts", both = "hosts" }) do
      made[name] = create(endpoint, { name = name, inventory = inventory.id })
    end
    expect(204, "POST", made.top.related.children, { id = made.inner.id })
    for _, pair in ipairs({ { "inner", "lone" }, { "top", "both" }, { "other", "both" } }) do
      expect(204, "POST", made[pair[1]].related.hosts, { id = made[pair[2]].id })
    end
    expect(204, "DELETE", made.top.url)
    for name, status in pairs({ inner = 404, lone = 404, both = 200, other = 200 }) do
      expect(status, "GET", made[name].url)
    end

    local files = create("projects", { name = "files", organization = organization.id })
    local source =
      create("inventory_sources", { name = "s", inventory = inventory.id, source = "scm", source_project = files.id })
    expect(204, "DELETE", files.url)
    expect(404, "GET", source.url)
  end)

  it("checks a schedule's rule and overrides", function()
    local fields = { name = "nightly", unified_job_template = template("scheduled").id }
    for _, rule in ipairs({ "FREQ=DAILY", "FREQ=SECONDLY;INTERVAL=1", "FREQ=DAILY;INTERVAL=1;COUNT=1000" }) do
      fields.rrule = "DTSTART:20300101T000000Z RRULE:" .. rule
      assert.is_table(expect(400, "POST", "schedules/", fields).rrule)
    end
    fields.rrule = "DTSTART:20300101T000000Z RRULE:FREQ=DAILY;INTERVAL=1"
    assert.is_table(expect(400, "PATCH", create("schedules", fields).url, { limit = "web" }).limit)
  end)

  it("guards a workflow's edges and prompts, and copies it whole", function()
    local workflow = create("workflow_job_templates", { name = "flow" })
    local a = create("workflow_job_template_nodes", { identifier = "a", workflow_job_template = workflow.id })
    local b = create("workflow_job_template_nodes", { identifier = "b", workflow_job_template = workflow.id })
    expect(201, "POST", a.related.create_approval_template, { name = "go?" })
    expect(204, "POST", a.related.success_nodes, { id = b.id })
    assert.same({ Error = "Cycle detected." }, expect(400, "POST", b.related.always_nodes, { id = a.id }))
    assert.same({ Error = "Relationship not allowed." }, expect(400, "POST", a.related.always_nodes, { id = b.id }))
    expect(400, "POST", a.related.success_nodes, { id = tostring(b.id) })
    expect(400, "POST", workflow.related.launch, { extra_vars = { size = 1 } })

    local copy = expect(201, "POST", workflow.related.copy, { name = "again" })
    local nodes = expect(200, "GET", copy.related.workflow_nodes).results
    assert.same({ nodes[2].id }, nodes[1].success_nodes)
    expect(204, "POST", a.related.success_nodes, { id = b.id, disassociate = false })
    assert.equal(0, expect(200, "GET", a.related.success_nodes).count)
  end)

  it("starts a job without the values that its template does not ask for", function()
    local asking = template("asking", { survey_enabled = true })
    local question = { question_name = "?", variable = "key", type = "password", required = true }
    expect(200, "POST", asking.related.survey_spec, { name = "", description = "", spec = { question } })
    assert.is_table(expect(400, "POST", asking.related.launch).variables_needed_to_start)
    local job = expect(201, "POST", asking.related.launch, { limit = "web", extra_vars = { key = "k", size = 1 } })
    assert.same({ limit = "web", extra_vars = { size = 1 } }, job.ignored_fields)
    assert.same({ key = "$encrypted$" }, json.decode(job.extra_vars))

    expect(202, "POST", job.related.cancel)
    expect(405, "POST", job.related.cancel)
    awx:set_job(job.id, { stdout = ("line\n"):rep(300000), event_processing_finished = false })
    assert.matches("too large to display", expect(200, "GET", job.related.stdout .. "?format=txt"))
    assert.matches("still processing events", expect(403, "DELETE", asking.url).detail)
    assert.is_number(expect(201, "POST", template("sliced", { job_slice_count = 2 }).related.launch).workflow_job)
  end)
end)
