local Tower = require("spec.support.tower_world")
local json = require("spec.support.json")

describe("a tower.ansible.com resource", function()
  local FINALIZER, PERIOD = "finalizer.tower.ansible.com", "ansible.sdk.operatorframework.io/reconcile-period"
  local tower, world, awx, ops

  local function annotate(kind, name, annotations)
    world:patch(tower:get(kind, name), { metadata = { annotations = annotations } })
  end
  local function old(more)
    local conditions = { { type = "Running", status = "True", reason = "Successful", ansibleResult = { ok = 3 } } }
    return { metadata = { finalizers = { FINALIZER, more } }, status = { conditions = conditions } }
  end

  lazy_teardown(Tower.stop)
  before_each(function()
    tower, world, awx, ops = Tower.with_ops()
  end)

  describe("in the old operator's forms", function()
    it("adopts its object without a write, and keeps the finalizer, the annotation and the label", function()
      local team = awx:create("teams", { name = "blue", organization = ops, description = "in default" })
      local config = [[{name: "{{ ansible_operator_meta.name }}", organization: Ops, state: present,
        description: "in {{ansible_operator_meta.namespace}}\n", tower_password: "{{ x }}"}]]
      assert.same({}, tower:writes_of("Team", "blue", config, old()))
      local resource = tower:get("Team", "blue")
      assert.same({ team.id, 1 }, { resource.status.id, #resource.status.conditions })
      assert.same({ FINALIZER }, resource.metadata.finalizers)
      assert.same({ ["tower.ansible.com/host"] = Tower.HOST }, resource.metadata.annotations)
      assert.same({ ["tower.ansible.com/organization"] = "Ops" }, resource.metadata.labels)

      awx:create("organizations", { name = "Ops two" })
      tower:ensure("Team", "blue", "{name: blue, organization: Ops two}", { metadata = resource.metadata })
      assert.same({}, tower:get("Team", "blue").metadata.labels or {})
    end)

    it("leaves a namesake if it has no id yet, and loses only our finalizer", function()
      awx:create("teams", { name = "blue", organization = ops })
      local more = old("example.com/other")
      more.apiVersion, more.kind, more.metadata.name = Tower.API_VERSION, "Team", "blue"
      more.spec = { secret = "awx", config = { name = "blue", organization = "Ops" } }
      world:delete(world:apply(more))
      assert.is_table(awx:find("teams", "blue"))
      assert.same({ "example.com/other" }, tower:get("Team", "blue").metadata.finalizers)
    end)

    it("takes aliases, loose types and the older names of a credential's parts", function()
      tower:ensure("User", "ann", "{username: ann, password: 12345678, superuser: 'Yes', auditor: 0}")
      tower:ensure(
        "Credential",
        "ssh",
        "{name: 2024, organization: Ops, kind: ssh, username: root, password: hunter22}"
      )
      tower:ensure("Project", "p", "{name: p, organization: Ops, scm_type: manual, job_timeout: '30'}")
      tower:ensure(
        "JobTemplate",
        "t",
        [[{name: t, project: p, playbook: a.yml, ask_inventory: "on", ask_extra_vars: t,
        credential: 2024, concurrent_jobs_enabled: "True", extra_vars: "a: 1\n", job_tags: [x, "y"], limit: null}]]
      )
      local user, template = awx:find("users", "ann"), awx:find("job_templates", "t")
      assert.same({ "12345678", true, false }, { user.password, user.is_superuser, user.is_system_auditor })
      assert.same({ username = "root", password = "hunter22" }, awx:find("credentials", "2024").inputs)
      assert.equal(30, awx:find("projects", "p").timeout)
      assert.same({ "2024" }, template.credentials)
      assert.equal("x,y", template.job_tags)
      assert.is_true(
        template.ask_inventory_on_launch and template.ask_variables_on_launch and template.allow_simultaneous
      )
      assert.same({}, tower:writes())
    end)

    it("takes an input that is a number, a name with a line break and an empty reference", function()
      local id = awx:create("teams", { name = "blue", organization = ops }).id
      assert.equal(id, tower:ensure("Team", "t", [[{name: "blue\n", organization: Ops}]]))
      tower:ensure("Credential", "c", "{name: c, organization: Ops, kind: ssh, inputs: {password: 12345678}}")
      assert.equal("12345678", awx:find("credentials", "c").inputs.password)
      tower:ensure("Role", "r", "{role: use, team: blue, user: '', credential: c}")
      assert.same({}, tower:writes())
    end)

    it("runs a Module as its kind, and names the modules that there are", function()
      for _, name in ipairs({ "tower_team", "team", "awx.awx.tower_team" }) do
        assert.equal(
          tower:ensure("Module", "m", "{name: t, organization: Ops}", { spec = { name = name } }),
          awx:find("teams", "t").id
        )
      end
      tower:apply("Module", "m", "{name: t}", { spec = { name = "tower_job_launch" } })
      assert.matches(
        '^InvalidSpec: spec.name "tower_job_launch" is none of the modules credential, ',
        tower:state("Module", "m")
      )
      tower:delete("Module", "m")
      assert.is_nil(awx:find("teams", "t"))
    end)

    it("refuses every other template by name, and whatever else it cannot read, before any request", function()
      for config, said in pairs({
        [ [[{name: "{{ lookup('env', 'HOME') }}"}]] ] = "spec.config.name has the template {{ lookup('env', 'HOME') }}",
        [ [[{name: a, messages: {a: ["{% if x %}"]}}]] ] = "spec.config.messages.a.1 has the template {% if x %}",
        [ [[{name: "{# a #}"}]] ] = "the template {# a #}",
        [ [[{name: "{%raw%}{{ a }}"}]] ] = "with no {%endraw%}",
        [ [[{name: a, notification_configuration: {token: "ab{{cdefg}}"}}]] ] = "token has the template {{ ...,",
        ["{name: a, update_secrets: perhaps}"] = "spec.config.update_secrets must be true or false",
        ["{name: {a: b}}"] = "spec.config.name must be text",
        ["{name: {secretKeyRef: {name: awx, key: token}}}"] = "spec.config.name cannot come from a Secret",
        ["{description: a}"] = "spec.config: needs name",
        ["[a]"] = "spec.config must be a map",
      }) do
        tower:apply("Notification", "n", config)
        assert.matches(said, tower:state("Notification", "n"), 1, true)
      end
      tower:apply("Team", "t", "{name: t, organization: Ops}", { spec = { secret = "../other" } })
      assert.matches("spec.secret must be the name", tower:state("Team", "t"))
      assert.same({}, world.requests)
      tower:delete("Notification", "n")
      assert.is_nil(tower:get("Notification", "n"))
    end)

    it("is looked at again as often as its annotation says", function()
      local id = tower:ensure("Team", "t", "{name: t, organization: Ops, description: ours}")
      for period, seconds in pairs({ ["30s"] = 30, soon = 300, ["0"] = false }) do
        annotate("Team", "t", { [PERIOD] = period })
        awx:call("PATCH", ("teams/%d/"):format(id), { description = "theirs" })
        world:advance((seconds or 1000) - 1)
        assert.equal("theirs", awx:find("teams", "t").description)
        world:advance(1)
        assert.equal(seconds and "ours" or "theirs", awx:find("teams", "t").description)
      end
    end)
  end)

  describe("that exists", function()
    it("sends only what differs, leaves other fields alone, and says what it corrected", function()
      local id = tower:ensure("Inventory", "i", "{name: i, organization: Ops, variables: {a: [1], b: x}}")
      local path = ("inventories/%d/"):format(id)
      awx:call("PATCH", path, { variables = "---\nb: x\na:\n- 1\n", description = "theirs" })
      assert.same({}, tower:writes())
      awx:call("PATCH", path, { variables = "a: [", name = "renamed" })
      assert.same({ [[PATCH inventories/ {"name":"i","variables":"{\"a\":[1],\"b\":\"x\"}"}]] }, tower:writes())
      assert.equal("theirs", awx:find("inventories", "i").description)
      assert.same(
        { reason = "Corrected", message = "Set name, variables", type = "Normal" },
        world:events(tower:get("Inventory", "i"))[2]
      )
    end)

    it("renames, by its id or by new_name", function()
      local id = tower:ensure("Team", "t", "{name: one, organization: Ops}")
      assert.same({ 'PATCH teams/ {"name":"two"}' }, tower:writes_of("Team", "t", "{name: two, organization: Ops}"))
      assert.equal(id, awx:find("teams", "two").id)
      id = awx:create("teams", { name = "old", organization = ops }).id
      assert.equal(id, tower:ensure("Team", "u", "{name: old, new_name: new, organization: Ops}"))
      assert.equal(id, awx:find("teams", "new").id)
    end)

    it("does not rename onto another object, and then deletes only its own", function()
      awx:create("teams", { name = "taken", organization = ops })
      tower:ensure("Team", "t", "{name: one, organization: Ops}")
      tower:apply("Team", "t", "{name: taken, organization: Ops}")
      assert.matches("^Refused", tower:state("Team", "t"))
      tower:delete("Team", "t")
      assert.same({ 1, "taken" }, { #awx:dump().objects.teams, awx:dump().objects.teams[1].name })
    end)

    it("leaves an object to its twin when it is given another name or place", function()
      local lab = awx:create("inventories", { name = "lab", organization = ops }).id
      awx:create("inventories", { name = "other", organization = ops })
      awx:create("organizations", { name = "Dev" })
      for _, case in ipairs({
        { "Team", "{name: a, organization: Ops}", "{name: b, organization: Ops}" },
        { "Project", "{name: a, organization: Ops}", "{name: a, organization: Dev}" },
        { "Host", "{name: a, inventory: lab}", "{name: a, inventory: other}" },
      }) do
        local id = tower:ensure(case[1], "original", case[2])
        assert.equal(id, tower:ensure(case[1], "copy", case[2]))
        assert.not_equal(id, tower:ensure(case[1], "copy", case[3]))
      end
      assert.same({}, tower:writes())

      local id = tower:ensure("Host", "copy", "{name: a, inventory: other}")
      tower:ensure("Host", "third", "{name: a, inventory: other}")
      awx:call("PATCH", ("hosts/%d/"):format(id), { name = "drifted" })
      assert.same({ 'PATCH hosts/ {"name":"a"}' }, tower:writes())
      assert.equal(lab, awx:call("GET", ("hosts/%d/"):format(tower:get("Host", "original").status.id)).inventory)
    end)

    it("does not take an organization's credential for that of a user, or of a team elsewhere", function()
      local theirs = tower:ensure("Credential", "theirs", "{name: c, kind: ssh, organization: Ops}")
      awx:create("users", { username = "ann", password = "a password" })
      awx:create("teams", { name = "blue", organization = awx:create("organizations", { name = "Dev" }).id })
      for _, owner in ipairs({ "user: ann", "team: blue" }) do
        local config, name = ("{name: c, kind: ssh, %s}"):format(owner), owner:sub(1, 4)
        local id = tower:ensure("Credential", name, config)
        assert.not_equal(theirs, id)
        assert.equal(id, tower:ensure("Credential", name .. "-again", config))
      end
    end)

    it("leaves alone another object that has its id in an AWX that was built anew", function()
      local other = awx:create("teams", { name = "other", organization = ops })
      local status = { host = Tower.HOST, endpoint = "teams", id = other.id, created = "2020-01-01T00:00:00Z" }
      assert.not_equal(other.id, tower:ensure("Team", "t", "{name: t, organization: Ops}", { status = status }))
      assert.is_table(awx:find("teams", "other"))
    end)

    it("replaces a host that moves to another inventory, and starts from a copy", function()
      tower:ensure("Inventory", "a", "{name: a, organization: Ops, description: first}")
      local b = tower:ensure("Inventory", "b", "{name: b, organization: Ops, copy_from: a}")
      assert.equal("first", awx:find("inventories", "b").description)
      tower:ensure("Host", "h", "{name: h, inventory: a}")
      tower:ensure("Host", "h", "{name: h, inventory: b}")
      assert.same({ 1, b }, { #awx:dump().objects.hosts, awx:find("hosts", "h").inventory })
    end)

    it("sends a field that AWX ignores once, and says so", function()
      tower:ensure("Project", "p", "{name: p, organization: Ops, custom_virtualenv: /venv}")
      assert.matches("AWX ignores custom_virtualenv$", tower:state("Project", "p"))
      assert.same({}, tower:writes())
    end)

    it("makes each list exact, in order where that matters, and leaves one that is not given", function()
      local inventory =
        tower:ensure("Inventory", "i", "{name: i, organization: Ops, instance_groups: 'default, controlplane'}")
      tower:ensure("Inventory", "i", "{name: i, organization: Ops, instance_groups: [controlplane, default]}")
      tower:ensure("Inventory", "i", "{name: i, organization: Ops}")
      assert.same({ "controlplane", "default" }, awx:find("inventories", "i").instance_groups)
      for _, name in ipairs({ "a", "b", "c" }) do
        awx:create("hosts", { name = name, inventory = inventory })
      end
      for _, case in ipairs({
        { "hosts: [a, b, a]", { "a", "b" } },
        { "hosts: []", { "a", "b" } },
        { "hosts: [c], preserve_existing_hosts: true", { "a", "b", "c" } },
        { "hosts: [b]", { "b" } },
      }) do
        tower:ensure("Group", "g", ("{name: g, inventory: i, %s}"):format(case[1]))
        assert.same(case[2], awx:find("groups", "g").hosts)
      end
    end)

    it("looks for the hosts of a large group in one list", function()
      local inventory, names = tower:ensure("Inventory", "i", "{name: i, organization: Ops}"), {}
      for index = 1, 30 do
        names[index] = awx:create("hosts", { name = "h" .. index, inventory = inventory }).name
      end
      awx:clear_requests()
      tower:ensure("Group", "g", { name = "g", inventory = "i", hosts = names })
      assert.equal(30, #awx:find("groups", "g").hosts)
      assert.equal(1, #awx:requests(function(request)
        return request.path:find("/v2/hosts/")
      end))
    end)

    it("takes the namesake in its own organization, and otherwise says that there are several", function()
      local own = awx:create("inventories", { name = "lab", organization = ops }).id
      awx:create("inventories", { name = "lab", organization = awx:create("organizations", { name = "Dev" }).id })
      tower:ensure("WorkflowJobTemplate", "w", "{name: w, organization: Ops, inventory: lab}")
      assert.equal(own, awx:find("workflow_job_templates", "w").inventory)
      tower:ensure("WorkflowJobTemplate", "w", "{name: w, organization: Ops, inventory: ''}")
      assert.is_nil(awx:find("workflow_job_templates", "w").inventory)
      tower:apply("Host", "h", "{name: h, inventory: lab}")
      assert.equal('Ambiguous: AWX has 2 inventories named "lab"', tower:state("Host", "h"))
    end)

    it("does not create twice when its status cannot be written", function()
      world:fail({ verb = "patch", kind = "Team", skip = 1, times = 1 })
      tower:ensure("Team", "t", "{name: t, organization: Ops}")
      assert.equal(1, #awx:dump().objects.teams)
    end)
  end)

  describe("with secret values", function()
    local CREDENTIAL = [[{name: c, organization: Ops, credential_type: Machine, inputs: {username: %s,
      password: {secretKeyRef: {name: values, key: password}}, become_password: %s}}]]

    it("waits for their Secret, and sends each only when its own source changes", function()
      tower:apply("Credential", "c", CREDENTIAL:format("ann", "inline-one"))
      assert.matches("^WaitingForSecret: Secret values, for inputs.password", tower:state("Credential", "c"))
      tower:secret("values", { password = "first-secret\n" })
      world:advance(2)
      assert.equal("first-secret", awx:find("credentials", "c").inputs.password)

      tower:secret("values", { password = "first-secret\n", other = "key" })
      assert.same({}, tower:writes())
      awx:set({ token = "another-token" })
      tower:secret("awx", { host = Tower.HOST, token = "another-token" })
      world:restart()
      assert.same({}, tower:writes())
      assert.matches("^InSync", tower:state("Credential", "c"))

      local function body(become, password, username)
        local inputs = { become_password = become, password = password, username = username }
        return { "PATCH credentials/ " .. world.rt.json.encode({ inputs = inputs }) }
      end
      tower:secret("values", { password = "second-secret" })
      assert.same(body("$encrypted$", "second-secret", "ann"), tower:writes())
      assert.same(
        body("$encrypted$", "$encrypted$", "bob"),
        tower:writes_of("Credential", "c", CREDENTIAL:format("bob", "inline-one"))
      )
      assert.same(
        body("inline-two", "$encrypted$", "bob"),
        tower:writes_of("Credential", "c", CREDENTIAL:format("bob", "inline-two"))
      )
    end)

    it("shows nothing of them, and nothing that two resources with one value would share", function()
      tower:secret("values", { password = "first-secret" })
      tower:ensure("Credential", "c", CREDENTIAL:format("ann", "inline-one"))
      tower:ensure("Credential", "d", (CREDENTIAL:format("ann", "inline-one"):gsub("name: c", "name: d")))
      local marks = tower:get("Credential", "c").status.sent.inputs.secrets
      for path, mark in pairs(tower:get("Credential", "d").status.sent.inputs.secrets) do
        assert.not_equal(marks[path]:sub(-16), mark:sub(-16))
      end
      awx:fault({ method = "PATCH", status = 400, body = '{"inputs": ["inline-two and first-secret will not do"]}' })
      tower:apply("Credential", "c", CREDENTIAL:format("ann", "inline-two"))
      assert.matches("^Refused: .* inputs: <redacted> and <redacted> will not do", tower:state("Credential", "c"))
      local shown = json.encode({ tower:get("Credential", "c").status, world.logs, world.recorded })
      assert.not_matches("first%-secret", shown)
      assert.not_matches("inline%-", shown)
    end)

    it("sets the password of an adopted user once, and with update_secrets off never", function()
      awx:create("users", { username = "ann", password = "theirs" })
      assert.same({}, tower:writes_of("User", "ann", "{username: ann, password: ours, update_secrets: false}"))
      assert.same(
        { 'PATCH users/ {"password":"ours"}' },
        tower:writes_of("User", "ann", "{username: ann, password: ours}")
      )
      assert.same({}, tower:writes())
    end)

    it("does not send them again with another part of a notification or a survey", function()
      local chat = [[{name: chat, organization: Ops, notification_type: slack,
        notification_configuration: {token: inline-one, channels: [%s]}}]]
      local survey = [[{name: w, organization: Ops, survey: {name: s, description: d, spec: [{type: %s,
        question_name: %s, variable: %s, required: false, default: inline-one}]}}]]
      tower:ensure("Notification", "n", chat:format("a"))
      tower:ensure("WorkflowJobTemplate", "w", survey:format("password", "q", "v"))
      local writes = tower:writes(function()
        tower:ensure("Notification", "n", chat:format("b"))
        tower:ensure("WorkflowJobTemplate", "w", survey:format("password", "reworded", "v"))
      end)
      assert.equal(2, #writes)
      assert.not_matches("inline%-one", table.concat(writes))
      assert.equal("inline-one", awx:find("notification_templates", "chat").notification_configuration.token)
      for _, question_type in ipairs({ "password", "text" }) do -- AWX has nothing to keep for these
        tower:ensure("WorkflowJobTemplate", "w", survey:format(question_type, "q", "renamed"))
        assert.equal("inline-one", awx:find("workflow_job_templates", "w").survey_spec.spec[1].default)
      end
      assert.same({}, tower:writes())
    end)

    it("treats a survey's passwords and the settings that AWX hides in the same way", function()
      local template = [[{name: w, organization: Ops, survey: {name: s, description: d, spec: [{type: password,
        question_name: q, variable: v, required: false, default: {secretKeyRef: {name: values, key: password}}}]}}]]
      tower:secret("values", { password = "first-secret" })
      tower:ensure("WorkflowJobTemplate", "w", template)
      tower:ensure("Settings", "s", "{name: REDHAT_PASSWORD, value: {secretKeyRef: {name: values, key: password}}}")
      assert.same({}, tower:writes())
      tower:secret("values", { password = "second-secret" })
      assert.equal(2, #tower:writes())
      assert.equal("second-secret", awx:find("workflow_job_templates", "w").survey_spec.spec[1].default)
      assert.equal("second-secret", awx:dump().settings.REDHAT_PASSWORD)
      assert.same(
        { "DELETE workflow_job_templates/survey_spec/" },
        tower:writes_of("WorkflowJobTemplate", "w", "{name: w, organization: Ops, survey: {}}")
      )
    end)
  end)

  describe("that has to wait", function()
    it("says for what, and is woken when a resource brings it; what is made elsewhere is found later", function()
      tower:apply("Host", "h", "{name: h, inventory: lab}")
      tower:apply("Host", "other", "{name: other, inventory: elsewhere}")
      assert.equal('WaitingForReference: Waiting for the inventory "lab"', tower:state("Host", "h"))
      awx:create("inventories", { name = "elsewhere", organization = ops })
      tower:apply("Inventory", "i", "{name: lab, organization: Ops}")
      assert.matches("^InSync", tower:state("Host", "h"))
      assert.matches("^Waiting", tower:state("Host", "other"))
      world:advance(2)
      assert.matches("^InSync", tower:state("Host", "other"))
    end)

    it("waits for a project's first sync, tries a failed one again, and is not disturbed by later ones", function()
      awx:set({ sync_seconds = false })
      tower:apply("Project", "p", "{name: p, organization: Ops, scm_type: git, scm_url: 'https://git.example.test/p'}")
      tower:apply("JobTemplate", "t", "{name: t, project: p, playbook: a.yml, ask_inventory: true}")
      assert.equal('ProjectSyncing: Waiting for the project "p" to sync', tower:state("JobTemplate", "t"))
      local project = tower:get("Project", "p").status.id
      awx:end_sync(project, "failed")
      assert.same(
        {},
        tower:writes(function()
          world:advance(200)
        end)
      )
      assert.matches("^ProjectSyncFailed", tower:state("Project", "p"))
      assert.matches("its status is failed", tower:state("JobTemplate", "t"))
      assert.same({ "POST projects/update/ {}" }, tower:writes())
      awx:end_sync(project)
      world:advance(15)
      assert.matches("^InSync", tower:state("JobTemplate", "t"))

      awx:call("POST", ("projects/%d/update/"):format(project))
      world:advance(301)
      assert.matches("^InSync", tower:state("Project", "p"))
      assert.matches("^InSync", tower:state("JobTemplate", "t"))
    end)

    it("syncs once for each edit with update_project, and does not wait with wait off", function()
      local project = "{name: p, organization: Ops, scm_type: git, scm_url: 'https://git.example.test/p', %s}"
      tower:ensure("Project", "p", project:format("update_project: true"))
      awx:set({ sync_seconds = false })
      assert.same(
        { "POST projects/update/ {}" },
        tower:writes_of("Project", "p", project:format("update_project: true, wait: false"))
      )
      assert.matches("^InSync", tower:state("Project", "p"))
      assert.same({}, tower:writes())
    end)

    it("reports a fault of AWX's, spares it meanwhile, and recovers", function()
      tower:ensure("Team", "t", "{name: t, organization: Ops}")
      for reason, fault in pairs({
        Unauthorized = { status = 401, path = "/v2/" },
        TooManyRequests = { status = 429, retry_after = 30 },
        Unavailable = { status = 503 },
        BadReply = { html = true },
        Redirected = { redirect = "https://elsewhere.example.test/" },
      }) do
        local before = #world.requests
        awx:fault(fault)
        world:advance(600)
        assert.matches("^" .. reason, tower:state("Team", "t"))
        assert.not_matches("Sign in", tower:state("Team", "t"))
        assert.is_true(#world.requests - before < 40)
        awx:clear_faults()
        world:advance(120)
        assert.matches("^InSync", tower:state("Team", "t"))
      end
      assert.equal(1, #awx:dump().objects.teams)
    end)

    it("follows awxHosts at once, and says which right it lacks for a Secret", function()
      tower:ensure("Team", "t", "{name: t, organization: Ops}")
      local before = #world.requests
      world:patch(
        world:get("ConfigMap", "itz-deployer-config", world.namespace),
        { data = { awxHosts = "other.test" } }
      )
      assert.matches("^HostNotAllowed", tower:state("Team", "t"))
      assert.equal(before, #world.requests)
      world:fail({ verb = "get", kind = "Secret", failure = { kind = "Forbidden", message = "no" } })
      world:advance(60)
      assert.matches("bind the ClusterRole itz%-deployer%-tower%-secrets .* in default", tower:state("Team", "t"))
    end)
  end)

  describe("that is deleted", function()
    it("keeps the object with the annotation, or while another resource describes it", function()
      for _, name in ipairs({ "kept", "first", "second" }) do
        tower:ensure("Team", name, { name = name == "kept" and name or "shared", organization = "Ops" })
      end
      annotate("Team", "kept", { ["tower.ansible.com/keep"] = "true" })
      assert.same(
        {},
        tower:writes(function()
          tower:delete("Team", "kept")
          tower:delete("Team", "first")
        end)
      )
      assert.same({ "second" }, { world:list("Team")[1].metadata.name, world:list("Team")[2] })
      tower:delete("Team", "second")
      assert.is_nil(awx:find("teams", "shared"))
    end)

    it("goes with a warning if its Secret went first, unless that comes back in time", function()
      for _, name in ipairs({ "a", "b" }) do
        tower:ensure("Team", name, { name = name, organization = "Ops" })
      end
      local secret, b = world:get("Secret", "awx"), tower:get("Team", "b")
      world:delete(secret)
      tower:delete("Team", "a")
      secret.metadata = { name = "awx" }
      world:apply(secret)
      world:advance(10)
      world:delete(world:get("Secret", "awx"))
      tower:delete("Team", "b")
      world:advance(10)
      assert.same({}, world:list("Team"))
      assert.same({ "b" }, { awx:dump().objects.teams[1].name, awx:dump().objects.teams[2] })
      assert.matches("stays in AWX: Secret awx", world:events(b)[2].message)
    end)

    it("goes if its parent went first, and deletes what outlived that", function()
      tower:ensure("Team", "t", "{name: t, organization: Ops}")
      tower:ensure("Project", "p", "{name: p, organization: Ops}")
      awx:call("DELETE", ("organizations/%d/"):format(ops))
      tower:apply("Host", "h", "{name: h, inventory: gone}", old())
      for kind, name in pairs({ Team = "t", Project = "p", Host = "h" }) do
        tower:delete(kind, name)
        assert.is_nil(tower:get(kind, name))
      end
      assert.is_nil(awx:find("projects", "p"))
    end)

    it("deletes nothing in an AWX that its Secret has only just come to name", function()
      awx:create("users", { username = "ann", password = "a password" })
      tower:ensure("Team", "t", "{name: t, organization: Ops}")
      tower:ensure("Role", "r", "{role: member, user: ann, organization: Ops}")
      local team = tower:get("Team", "t")
      tower:secret("awx", { host = Tower.OTHER_HOST, token = awx.TOKEN })
      assert.same(
        {},
        tower:writes(function()
          tower:delete("Team", "t")
          tower:delete("Role", "r")
        end)
      )
      assert.same({ {}, {} }, { world:list("Team"), world:list("Role") })
      assert.matches("stays in https://awx.example.test", world:events(team)[2].message, 1, true)
    end)

    it("goes, and deletes nothing, if it never came to have an object", function()
      awx:create("users", { username = "ann", password = "a password" })
      awx:create("inventories", { name = "lab", organization = ops })
      awx:create("inventories", { name = "lab", organization = awx:create("organizations", { name = "Dev" }).id })
      for kind, config in pairs({
        User = "{username: ann, password: {secretKeyRef: {name: absent, key: password}}}",
        Host = "{name: h, inventory: lab}",
        Role = "{role: use, user: ann, inventory: lab}",
      }) do
        tower:apply(kind, "x", config)
        tower:delete(kind, "x")
        assert.is_nil(tower:get(kind, "x"), kind)
      end
      assert.is_table(awx:find("users", "ann"))
    end)

    it("waits for a job that uses the object, and for AWX to finish", function()
      tower:ensure("Inventory", "i", "{name: i, organization: Ops}")
      tower:ensure("Project", "p", "{name: p, organization: Ops}")
      local template = tower:ensure("JobTemplate", "t", "{name: t, project: p, inventory: i, playbook: a.yml}")
      local job = awx:call("POST", ("job_templates/%d/launch/"):format(template)).id
      tower:delete("JobTemplate", "t")
      assert.matches("^Busy: Cannot delete: .*running jobs.*tower.ansible.com/keep", tower:state("JobTemplate", "t"))
      awx:set_job(job, { status = "successful", event_processing_finished = false })
      world:advance(5)
      assert.matches("^Busy: .*still processing events", tower:state("JobTemplate", "t"))
      awx:set_job(job, { event_processing_finished = true })
      world:advance(5)
      assert.is_nil(tower:get("JobTemplate", "t"))

      awx:set({ deletion_seconds = false })
      assert.same(
        { "DELETE inventories/" },
        tower:writes(function()
          tower:delete("Inventory", "i")
          world:advance(5)
        end)
      )
      assert.matches("^Deleting", tower:state("Inventory", "i"))
      awx:set({ deletion_seconds = 0 })
      world:advance(1)
      assert.is_nil(tower:get("Inventory", "i"))
    end)

    it("takes along only the resources of its own namespace, organization and AWX, and none if it is kept", function()
      tower:secret("awx", { host = Tower.HOST, token = awx.TOKEN }, "other")
      awx:call("DELETE", ("organizations/%d/"):format(ops))
      tower:ensure("Organization", "ops", "{name: Ops}")
      tower:ensure("Organization", "dev", "{name: Dev}")
      tower:ensure("Team", "ops", "{name: t, organization: Ops}")
      tower:ensure("Team", "dev", "{name: t, organization: Dev}")
      tower:apply("Project", "far", "{name: far, organization: Ops}", { metadata = { namespace = "other" } })
      tower:apply("Team", "unconnected", "{name: t, organization: Ops}", { spec = { secret = "another" } })
      tower:apply("Project", "waiting", "{name: p, organization: Ops, credential: absent}")
      annotate("Organization", "dev", { ["tower.ansible.com/keep"] = "true" })
      tower:delete("Organization", "dev")
      tower:delete("Organization", "ops")
      local left = {}
      for index, team in ipairs(world:list("Team")) do
        left[index] = team.metadata.name
      end
      assert.same({ "dev", "unconnected" }, left)
      assert.same({ 1, "far" }, { #world:list("Project"), world:list("Project")[1].metadata.name })
      assert.same({}, world:list("Organization"))
    end)
  end)
end)
