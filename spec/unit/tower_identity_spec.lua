local Tower = require("spec.support.tower_world")

describe("a tower.ansible.com resource", function()
  local tower, world, awx, ops

  lazy_teardown(Tower.stop)
  before_each(function()
    tower, world, awx, ops = Tower.with_ops()
  end)

  local function machine(fields)
    fields.name, fields.credential_type = "ssh", awx:call("GET", "credential_types/?name=Machine").results[1].id
    return awx:create("credentials", fields).id
  end
  local function user(name, is_superuser)
    return awx:create("users", { username = name, password = "a password", is_superuser = is_superuser }).id
  end
  local function inputs_of(id)
    for _, credential in ipairs(awx:dump().objects.credentials) do
      if credential.id == id then
        return credential.inputs
      end
    end
  end

  describe("is matched by its whole identity:", function()
    local PRIVATE = "{name: ssh, kind: ssh, user: %s, password: ours}"

    it("a user's credential by its owner, also after an edit", function()
      local anns = machine({ user = user("ann"), inputs = { password = "anns-own" } })
      user("bob")
      user("eve")
      local bobs = tower:ensure("Credential", "c", PRIVATE:format("bob"))
      assert.same({ password = "anns-own" }, inputs_of(anns))
      assert.equal(bobs, tower:ensure("Credential", "again", PRIVATE:format("bob")))
      assert.not_equal(bobs, tower:ensure("Credential", "c", PRIVATE:format("eve")))
      assert.equal(3, #awx:dump().objects.credentials)
    end)

    it("a superuser's credential, which has no owner, only by its id", function()
      user("root", true)
      tower:ensure("Credential", "c", PRIVATE:format("root"))
      assert.same({}, tower:writes())
      assert.same({}, tower:writes_of("Credential", "other", PRIVATE:format("admin")))
      assert.matches("^Ambiguous", tower:state("Credential", "other"))
    end)

    it("and never one that leaves out whose object it means", function()
      machine({ user = user("ann") })
      machine({ organization = ops })
      awx:create("teams", { name = "blue", organization = ops })
      local project = awx:create("projects", { name = "x", organization = ops }).id
      awx:create("job_templates", { name = "x", project = project, playbook = "a.yml", ask_inventory_on_launch = true })
      awx:create("workflow_job_templates", { name = "x", organization = ops })
      awx:create("notification_templates", { name = "x", organization = ops, notification_type = "slack" })
      for index, case in ipairs({
        { "Credential", "{name: ssh, kind: ssh, description: ours}" },
        { "Credential", "{name: ssh, kind: ssh, team: blue, description: ours}" },
        { "Project" },
        { "JobTemplate" },
        { "WorkflowJobTemplate" },
        { "Notification" },
      }) do
        assert.same({}, tower:writes_of(case[1], "r" .. index, case[2] or "{name: x, description: ours}"))
        assert.matches("^Ambiguous: .* may be another's", tower:state(case[1], "r" .. index))
      end
      assert.not_equal(project, tower:ensure("Project", "none", "{name: x, organization: ''}"))
      assert.equal(tower:ensure("Project", "free", "{name: free}"), tower:ensure("Project", "again", "{name: free}"))
    end)

    it("an adopted object by its organization, from which an edit does not take it", function()
      local theirs = machine({ organization = ops })
      awx:create("organizations", { name = "Mine" })
      assert.equal(theirs, tower:ensure("Credential", "c", "{name: ssh, kind: ssh, organization: Ops}"))
      local own = tower:ensure("Credential", "c", "{name: ssh, kind: ssh, organization: Mine}")
      assert.equal(ops, awx:call("GET", ("credentials/%d/"):format(theirs)).organization)
      assert.equal(own, tower:ensure("Credential", "c", "{name: ssh, kind: ssh, organization: Default}"))
    end)

    it("a credential type by its kind, and an input source by its organization", function()
      local net = awx:create("credential_types", { name = "t", kind = "net" }).id
      assert.not_equal(net, tower:ensure("CredentialType", "t", "{name: t, kind: cloud}"))
      machine({ organization = ops })
      awx:create("organizations", { name = "Mine" })
      tower:apply(
        "CredentialInputSource",
        "s",
        "{organization: Mine, target_credential: ssh, input_field_name: password}"
      )
      assert.matches('Waiting for the credential "ssh" in "Mine"', tower:state("CredentialInputSource", "s"))
    end)
  end)

  it("is refused for a key that nobody knows, and not for one that only AWX knows", function()
    awx:create("projects", { name = "site", organization = ops })
    for kind, case in pairs({
      Project = { "{name: site, organisation: Mine, description: ours}", "organisation" },
      Settings = { "{settings: {MAX_FROKS: 1, MAX_FORKS: 1}}", "MAX_FROKS" },
      License = { "{pool_id: one, forse: true}", "forse" },
    }) do
      assert.same({}, tower:writes_of(kind, "x", case[1]))
      assert.matches("^InvalidSpec: .* has no key " .. case[2], tower:state(kind, "x"))
    end
    tower:apply("WorkflowTemplate", "w", "{name: w, organization: Ops, workflow_nodes: [{identifier: a, limt: b}]}")
    assert.matches("node 1: .* has no key limt", tower:state("WorkflowTemplate", "w"))
    awx:create("inventories", { name = "lab", organization = ops })
    tower:ensure("Host", "h", "{name: h, inventory: lab, instance_id: i-1}")
    assert.equal("i-1", awx:find("hosts", "h").instance_id)
  end)

  describe("that has a twin", function()
    local TEAM = "{name: t, organization: Ops, description: %s}"
    local CREDENTIAL = "{name: ssh, organization: Ops, kind: ssh, password: %s}"

    local function through(host)
      tower:secret("alias", { host = host, token = awx.TOKEN })
      return { spec = { secret = "alias" } }
    end

    for _, host in ipairs({ Tower.HOST .. ":443", Tower.OTHER_HOST }) do
      it("knows it through " .. host, function()
        tower:ensure("Team", "a", TEAM:format("same"))
        tower:ensure("Team", "b", TEAM:format("same"), through(host))
        assert.same({}, tower:writes_of_deleting("Team", "a"))
        assert.same({ "DELETE teams/" }, tower:writes_of_deleting("Team", "b"))
      end)
    end

    it("keeps its object when the Secret only gains the default port", function()
      tower:ensure("Team", "t", TEAM:format("same"))
      tower:secret("awx", { host = Tower.HOST .. ":443", token = awx.TOKEN })
      assert.same({ "DELETE teams/" }, tower:writes_of_deleting("Team", "t"))
    end)

    it("reports a conflict if it is the younger, and has its way once the older has gone", function()
      for kind, config in pairs({
        Team = TEAM,
        Credential = CREDENTIAL,
        Settings = "{name: CUSTOM_LOGIN_INFO, value: %s}",
        License = "{pool_id: %s, force: true}",
      }) do
        tower:ensure(kind, "z", config:format("first"))
        assert.same({}, tower:writes_of(kind, "a", config:format("second"), through(Tower.OTHER_HOST)))
        assert.matches(("^Conflict: %s default/z is older"):format(kind), tower:state(kind, "a"))
        assert.same({}, tower:writes())
        local writes = tower:writes_of_deleting(kind, "z")
        assert.same({ 1, "second" }, { #writes, writes[1]:match("second") })
        assert.matches("^InSync", tower:state(kind, "a"))
      end
    end)

    it("notices when the older is edited, even in what AWX hides", function()
      local id = tower:ensure("Credential", "a", CREDENTIAL:format("first"))
      tower:ensure("Credential", "b", CREDENTIAL:format("first"))
      tower:ensure("Credential", "a", CREDENTIAL:format("second"))
      world:advance(700)
      assert.matches("^Conflict: .* another value for inputs", tower:state("Credential", "b"))
      tower:delete("Credential", "a")
      assert.equal("first", inputs_of(id).password)
    end)

    it("gives the older its password back, if the younger had overwritten that", function()
      local id = tower:ensure("Credential", "a", CREDENTIAL:format("first"))
      tower:annotate("Credential", "a", "instance", "apart")
      tower:ensure("Credential", "b", CREDENTIAL:format("second"))
      assert.equal("second", inputs_of(id).password)
      tower:annotate("Credential", "a", "instance", "")
      world:advance(700)
      assert.equal("first", inputs_of(id).password)
    end)

    it("has no conflict over other keys, or other spellings of the same values", function()
      local lab = tower:ensure("Inventory", "lab", "{name: lab, organization: Ops}")
      local workflow = "{name: w, organization: Ops, %s}"
      tower:ensure("WorkflowTemplate", "a", workflow:format("inventory: lab, extra_vars: 'a: 1', limit: x"))
      local other = ("inventory: %d, extra_vars: {a: 1}, description: d"):format(lab)
      tower:ensure("WorkflowJobTemplate", "b", workflow:format(other))
      assert.same({}, tower:writes())
    end)

    it("tells another namespace nothing about a password", function()
      tower:secret("awx", { host = Tower.HOST, token = awx.TOKEN }, "other")
      tower:ensure("Credential", "c", CREDENTIAL:format("right"))
      local guess = tower:apply("Credential", "c", CREDENTIAL:format("right"), { metadata = { namespace = "other" } })
      assert.equal("Conflict", guess.status.conditions[1].reason)
    end)

    it("gains no right to delete from one that has keep", function()
      tower:ensure("Team", "a", TEAM:format("first"))
      tower:annotate("Team", "a", "keep")
      tower:apply("Team", "b", TEAM:format("second"))
      tower:delete("Team", "a")
      assert.same({}, tower:writes_of_deleting("Team", "b"))
    end)

    it("hands its inline nodes on with the workflow", function()
      for _, name in ipairs({ "a", "b" }) do
        tower:ensure("WorkflowJobTemplate", name, "{name: w, organization: Ops, workflow_nodes: [{identifier: a}]}")
      end
      assert.same({}, tower:writes_of_deleting("WorkflowJobTemplate", "a"))
      assert.same({ "DELETE workflow_job_templates/" }, tower:writes_of_deleting("WorkflowJobTemplate", "b"))
    end)

    it("does not fight a workflow over a node", function()
      local workflow = "{name: w, organization: Ops, workflow_nodes: [{identifier: a}], destroy_current_nodes: %s}"
      tower:ensure("WorkflowJobTemplate", "w", workflow:format(false))
      tower:ensure("WorkflowJobTemplateNode", "b", "{identifier: b, workflow: w}")
      assert.same({}, tower:writes_of("WorkflowJobTemplateNode", "a", "{identifier: a, workflow: w, limit: x}"))
      assert.matches("^Conflict: .* workflow_nodes", tower:state("WorkflowJobTemplateNode", "a"))
      assert.same({}, tower:writes_of("WorkflowJobTemplate", "w", workflow:format(true)))
      assert.matches("^Conflict: WorkflowJobTemplateNode default/b", tower:state("WorkflowJobTemplate", "w"))
    end)
  end)

  describe("honours state:", function()
    it("absent creates nothing, and deletes what it made but not what it would adopt", function()
      local config = "{username: %s, password: {secretKeyRef: {name: awx, key: token}}, state: %s}"
      assert.same({}, tower:writes_of("User", "u", config:format("ann", "absent")))
      assert.equal("InSync: AWX is as described", tower:state("User", "u"))
      tower:ensure("User", "u", config:format("ann", "present"))
      assert.same({ "DELETE users/" }, tower:writes_of("User", "u", config:format("ann", "absent")))
      user("ann")
      assert.same({}, tower:writes())
      assert.matches('^NotDeleted: The user "ann" stays, .*delete%-adopted', tower:state("User", "u"))
      tower:annotate("User", "u", "delete-adopted")
      assert.is_nil(awx:find("users", "ann"))
      tower:ensure("Host", "h", "{name: h, inventory: gone, state: absent}")
    end)

    it("absent yields to a resource that describes the object", function()
      tower:ensure("Team", "a", "{name: t, organization: Ops}")
      local more = { metadata = { annotations = { ["tower.ansible.com/delete-adopted"] = "true" } } }
      assert.same({}, tower:writes_of("Team", "b", "{name: t, organization: Ops, state: absent}", more))
      assert.matches("^Conflict: Team default/a describes", tower:state("Team", "b"))
    end)

    it("exists changes nothing that is there, and completes what it creates", function()
      local lab = awx:create("inventories", { name = "lab", organization = ops }).id
      assert.same(
        {},
        tower:writes_of("Inventory", "i", "{name: lab, organization: Ops, description: d, state: exists}")
      )
      tower:apply("Group", "g", "{name: g, inventory: lab, hosts: [h], description: d, state: exists}")
      awx:create("hosts", { name = "h", inventory = lab })
      world:advance(5)
      assert.same({ "h" }, awx:find("groups", "g").hosts)
      awx:call("PATCH", ("groups/%d/"):format(awx:find("groups", "g").id), { description = "by hand" })
      assert.same({}, tower:writes())
    end)

    it("absent on a License, and no other word", function()
      tower:ensure("License", "l", "{pool_id: one}")
      assert.same({ "DELETE config/" }, tower:writes_of("License", "l", "{state: absent}"))
      awx:set_license({ instance_count = 5 })
      assert.same({}, tower:writes())
      for kind, config in pairs({
        Team = "{name: t, organization: Ops, state: abesnt}",
        Settings = "{name: MAX_FORKS, value: 1, state: absent}",
      }) do
        assert.same({}, tower:writes_of(kind, "x", config))
        assert.matches("state must be present", tower:state(kind, "x"))
      end
    end)
  end)

  describe("with secret values", function()
    local SOURCE = "{secretKeyRef: {name: values, key: word}%s}"

    before_each(function()
      tower:secret("values", { word = "a-secret-word" })
    end)

    it("leaves the inputs that it does not give, and removes one that is null", function()
      local id =
        machine({ organization = ops, inputs = { username = "old", password = "only-copy", become_method = "su" } })
      tower:ensure("Credential", "c", "{name: ssh, organization: Ops, kind: ssh, username: root}")
      assert.same({ username = "root", password = "only-copy", become_method = "su" }, inputs_of(id))
      tower:ensure("Credential", "c", "{name: ssh, organization: Ops, kind: ssh, inputs: {become_method: null}}")
      assert.same({ username = "root", password = "only-copy" }, inputs_of(id))
      assert.same({}, tower:writes())
    end)

    it("leaves a notification's token too", function()
      local fields = { name = "chat", organization = ops, notification_type = "slack" }
      fields.notification_configuration = { token = "only-copy" }
      awx:create("notification_templates", fields)
      tower:ensure("Notification", "n", "{name: chat, organization: Ops, notification_configuration: {channels: [a]}}")
      assert.same(
        { token = "only-copy", channels = { "a" } },
        awx:find("notification_templates", "chat").notification_configuration
      )
    end)

    it("sends none that AWX would show, unless it is plainText", function()
      awx:create("workflow_job_templates", { name = "open", organization = ops, ask_variables_on_launch = true })
      awx:create("projects", { name = "files", organization = ops })
      for kind, config in pairs({
        Schedule = [[{name: x, unified_job_template: open, extra_data: {pw: %s},
          rrule: 'DTSTART:20300101T000000Z RRULE:FREQ=DAILY;INTERVAL=1'}]],
        Credential = "{name: x, organization: Ops, kind: ssh, inputs: {username: %s}}",
        Notification = "{name: x, organization: Ops, notification_type: webhook, notification_configuration: {url: %s}}",
        JobTemplate = "{name: j, project: files, playbook: a.yml, ask_inventory: true, host_config_key: %s}",
        WorkflowTemplate = [[{name: x, organization: Ops, survey: {name: s, description: d,
          spec: [{type: text, question_name: q, variable: v, required: false, default: %s}]}}]],
      }) do
        assert.same({}, tower:writes_of(kind, "x", config:format(SOURCE:format(""))))
        assert.matches("^SecretWouldShow: .*, or write plainText: true", tower:state(kind, "x"))
        local writes = tower:writes_of(kind, "x", config:format(SOURCE:format(", plainText: true")))
        assert.matches("a-secret-word", table.concat(writes), 1, true)
      end
    end)

    it("sends a notification only the secrets that its type has", function()
      local fields = { name = "chat", organization = ops, notification_type = "slack" }
      awx:create("notification_templates", fields)
      local config = "{name: chat, organization: Ops, notification_configuration: {%s: %s}}"
      assert.same({}, tower:writes_of("Notification", "n", config:format("password", SOURCE:format(""))))
      assert.matches("^SecretWouldShow", tower:state("Notification", "n"))
      tower:ensure("Notification", "n", config:format("token", SOURCE:format("")))
      assert.same(
        { token = "$encrypted$" },
        awx:call("GET", "notification_templates/").results[1].notification_configuration
      )
    end)

    it("sends extra_data once an enabled survey hides it", function()
      local workflow = [[{name: w, organization: Ops, ask_extra_vars: true, survey_enabled: %s, survey: {name: s,
        description: d, spec: [{type: password, question_name: q, variable: pw, required: false}]}}]]
      tower:ensure("WorkflowTemplate", "w", workflow:format(false))
      local node = "{identifier: a, workflow: w, unified_job_template: w, extra_data: {pw: %s}}"
      assert.same({}, tower:writes_of("WorkflowJobTemplateNode", "a", node:format(SOURCE:format(""))))
      tower:ensure("WorkflowTemplate", "w", workflow:format(true))
      assert.equal("$encrypted$", awx:call("GET", "workflow_job_template_nodes/").results[1].extra_data.pw)
    end)

    it("does not send a secretKeyRef as a variable's value, unless it is part of a manifest", function()
      local inventory = "{name: i, organization: Ops, variables: {%s: %s}}"
      assert.same({}, tower:writes_of("Inventory", "i", inventory:format("password", SOURCE:format(""))))
      assert.equal("InvalidSpec: variables.password cannot come from a Secret", tower:state("Inventory", "i"))
      tower:ensure("Inventory", "i", inventory:format("valueFrom", SOURCE:format("")))
    end)
  end)

  it("keeps a constructed inventory's inputs in order", function()
    for _, name in ipairs({ "a", "b" }) do
      awx:create("inventories", { name = name, organization = ops })
    end
    for _, order in ipairs({ { "a", "b" }, { "b", "a" } }) do
      tower:ensure(
        "Inventory",
        "c",
        { name = "c", organization = "Ops", kind = "constructed", input_inventories = order }
      )
      assert.same(order, awx:find("inventories", "c").input_inventories)
    end
  end)

  it("starts no sync when it is restored with its status", function()
    local project =
      "{name: p, organization: Ops, scm_type: git, scm_url: 'https://git.example.test/p', update_project: %s}"
    tower:ensure("Project", "p", project:format(false))
    tower:ensure("Project", "p", project:format(true))
    local saved = tower:get("Project", "p").status
    tower:annotate("Project", "p", "keep")
    tower:delete("Project", "p")
    assert.same({}, tower:writes_of("Project", "p", project:format(true), { status = saved }))
  end)
end)
