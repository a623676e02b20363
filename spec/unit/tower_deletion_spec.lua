local Tower = require("spec.support.tower_world")

describe("in AWX,", function()
  local TEAM = "{name: t, organization: Ops}"
  local RRULE = "DTSTART:20300101T000000Z RRULE:FREQ=DAILY;INTERVAL=1"
  local tower, world, awx, ops

  lazy_teardown(Tower.stop)
  before_each(function()
    tower, world, awx, ops = Tower.with_ops()
  end)

  local function assert_stays(kind, name, said)
    local resource = tower:get(kind, name)
    assert.same({}, tower:writes_of_deleting(kind, name))
    assert.is_nil(tower:get(kind, name))
    if said then
      local events = world:events(resource)
      assert.matches(said, events[#events].message, 1, true)
    end
  end

  it("a resource that goes before it has its finalizer leaves no anchor", function()
    local anchors = #world:list("ControllerRevision")
    world:fail({ verb = "patch", kind = "Team", failure = { kind = "NotFound", message = "it has gone" } })
    tower:apply("Team", "t", TEAM)
    assert.equal(anchors, #world:list("ControllerRevision"))
  end)

  describe("an object outlives a resource", function()
    it("that adopted it, unless that has delete-adopted", function()
      awx:create("teams", { name = "t", organization = ops })
      tower:ensure("Team", "t", TEAM)
      assert.matches("%(adopted%)$", tower:state("Team", "t"))
      assert_stays("Team", "t", "tower.ansible.com/delete-adopted")
      tower:ensure("Team", "t", TEAM)
      tower:annotate("Team", "t", "delete-adopted")
      assert.same({ "DELETE teams/" }, tower:writes_of_deleting("Team", "t"))
    end)

    it("that was never Ready", function()
      awx:create("projects", { name = "site", organization = ops })
      tower:apply("Project", "p", "{name: site, organization: Ops, credential: typo}")
      assert_stays("Project", "p")
    end)

    it("whose status has no mark, as the first release stored it", function()
      local team = awx:create("teams", { name = "t", organization = ops })
      local status = { host = Tower.HOST, endpoint = "teams", id = team.id, created = team.created, name = "t" }
      local more = { status = status, metadata = { finalizers = { "finalizer.tower.ansible.com" } } }
      assert.same({}, tower:writes_of("Team", "t", TEAM, more))
      assert.matches("^InSync", tower:state("Team", "t"))
      assert_stays("Team", "t")
    end)

    it("that could not record having created it", function()
      world:fail({ verb = "patch", kind = "Team", skip = 1, times = 2 })
      tower:ensure("Team", "t", TEAM)
      assert.equal(1, #awx:dump().objects.teams)
      assert_stays("Team", "t")
    end)

    it("if somebody else has deleted it and made it again", function()
      for _, is_noticed in ipairs({ false, true }) do
        local config = { name = tostring(is_noticed), organization = "Ops" }
        awx:call("DELETE", ("teams/%d/"):format(tower:ensure("Team", "t", config)))
        awx:create("teams", { name = config.name, organization = ops })
        world:advance(is_noticed and 301 or 0)
        assert_stays("Team", "t")
      end
    end)

    it("that was restored from a backup, with its status or without", function()
      tower:ensure("Team", "t", TEAM)
      local saved = tower:get("Team", "t").status
      tower:annotate("Team", "t", "keep")
      tower:delete("Team", "t")
      for _, more in ipairs({ { status = saved }, {} }) do
        assert.equal(saved.id, tower:ensure("Team", "t", TEAM, more))
        assert_stays("Team", "t")
      end
    end)

    it("that has a misspelt keep", function()
      tower:ensure("Team", "t", TEAM)
      tower:annotate("Team", "t", "kepp")
      assert.matches("kepp is unknown, and counts as keep", tower:state("Team", "t"))
      assert_stays("Team", "t")
    end)

    it("that moves away from it, having adopted it", function()
      awx:create("hosts", { name = "h", inventory = tower:ensure("Inventory", "a", "{name: a, organization: Ops}") })
      tower:ensure("Inventory", "b", "{name: b, organization: Ops}")
      tower:ensure("Host", "h", "{name: h, inventory: a}")
      tower:ensure("Host", "h", "{name: h, inventory: b}")
      assert.equal(2, #awx:dump().objects.hosts)
    end)

    it("that is an adopted Organization, as do the resources in it", function()
      tower:ensure("Organization", "ops", "{name: Ops}")
      tower:ensure("Team", "t", TEAM)
      assert_stays("Organization", "ops")
      assert.is_table(tower:get("Team", "t"))
    end)

    it("that is deleted as its successor is applied", function()
      local id, old = tower:ensure("Team", "a", TEAM), tower:get("Team", "a")
      world.cluster:delete(old)
      assert.equal(id, tower:ensure("Team", "b", TEAM))
      assert.is_nil(tower:get("Team", "a"))
    end)
  end)

  it("a project goes with the resource that created it, though its sync never succeeded", function()
    awx:set({ sync_status = "failed" })
    tower:apply("Project", "p", "{name: p, organization: Ops, scm_type: git, scm_url: 'https://git.example.test/p'}")
    world:advance(5)
    assert.same({ "DELETE projects/" }, tower:writes_of_deleting("Project", "p"))
  end)

  it("a constructed inventory goes with what AWX has derived, but not with a schedule", function()
    local id = tower:ensure("Inventory", "c", "{name: c, organization: Ops, kind: constructed}")
    awx:create("hosts", { name = "derived", inventory = id })
    local source = awx:create("inventory_sources", { name = "auto", inventory = id, source = "constructed" }).id
    local schedule = awx:create("schedules", { name = "x", unified_job_template = source, rrule = RRULE }).id
    assert.same({}, tower:writes_of_deleting("Inventory", "c"))
    awx:call("DELETE", ("schedules/%d/"):format(schedule))
    assert.same({ "DELETE inventories/" }, tower:writes())
  end)

  describe("a deletion is held while it would take", function()
    local function template()
      awx:create("projects", { name = "files", organization = ops })
      return "{name: it, project: files, playbook: a.yml, ask_inventory: true}"
    end
    local function in_organization(endpoint, fields)
      return function(id)
        fields.name, fields.organization = "x", id
        return awx:create(endpoint, fields)
      end
    end
    local function in_inventory(endpoint)
      return function(id)
        return awx:create(endpoint, { name = "x", inventory = id })
      end
    end
    local function schedule(id)
      return awx:create("schedules", { name = "x", unified_job_template = id, rrule = RRULE })
    end
    local function credential(name, credential_type)
      local type_id = awx:call("GET", "credential_types/?name=" .. credential_type:gsub(" ", "+")).results[1].id
      return awx:create("credentials", { name = name, organization = ops, credential_type = type_id })
    end
    local function input_source(target, source)
      local fields = { input_field_name = "password", target_credential = target, source_credential = source }
      return awx:create("credential_input_sources", fields)
    end
    local function in_group(association, endpoint)
      return function(id)
        local member = awx:create(endpoint, { name = "x", inventory = awx:find("inventories", "lab").id })
        awx:call("POST", ("groups/%d/%s/"):format(id, association), { id = member.id })
        return member
      end
    end
    local VAULT = "HashiCorp Vault Secret Lookup"
    local IN_OPS, IN_LAB = "{name: it, organization: Ops}", "{name: it, inventory: lab}"

    for _, case in ipairs({
      { "Organization", 'inventory "x"', "{name: it}", in_organization("inventories", {}) },
      { "Organization", 'team "x"', "{name: it}", in_organization("teams", {}) },
      { "Organization", 'application "x"', "{name: it}", in_organization("applications", {}) },
      { "Inventory", 'host "x"', IN_OPS, in_inventory("hosts") },
      { "Inventory", 'inventory source "x"', IN_OPS, in_inventory("inventory_sources") },
      { "Group", 'host "x"', IN_LAB, in_group("hosts", "hosts") },
      { "Group", 'group "x"', IN_LAB, in_group("children", "groups") },
      { "JobTemplate", 'schedule "x"', template, schedule },
      { "InventorySource", 'schedule "x"', IN_LAB, schedule },
      {
        "Project",
        'inventory source "x"',
        IN_OPS,
        function(id)
          local lab = awx:find("inventories", "lab").id
          return awx:create("inventory_sources", { name = "x", inventory = lab, source = "scm", source_project = id })
        end,
      },
      {
        "WorkflowJobTemplate",
        'workflow job template node "x"',
        "{name: it, organization: Ops, workflow_nodes: [{identifier: own}]}",
        function(id)
          return awx:create("workflow_job_template_nodes", { identifier = "x", workflow_job_template = id })
        end,
      },
      {
        "Credential",
        'credential input source "password"',
        ("{name: it, organization: Ops, credential_type: %s}"):format(VAULT),
        function(id)
          return input_source(credential("target", "Machine").id, id)
        end,
      },
    }) do
      local kind, title, config, add = table.unpack(case)
      it(("the %s with the %s"):format(title, kind), function()
        awx:create("inventories", { name = "lab", organization = ops })
        local id = tower:ensure(kind, "it", type(config) == "function" and config() or config)
        local endpoint, child = tower:get(kind, "it").status.endpoint, add(id)
        assert.same({}, tower:writes_of_deleting(kind, "it"))
        local said = ("would also delete the %s. "):format(title)
        assert.matches("^Held: Cannot delete: .*tower.ansible.com/keep", tower:state(kind, "it"))
        assert.matches(said, tower:state(kind, "it"), 1, true)
        awx:call("DELETE", child.url:match("/v2/(.*)"))
        assert.same({ ("DELETE %s/"):format(endpoint) }, tower:writes())
        assert.is_nil(tower:get(kind, "it"))
      end)
    end

    it("more than can be named, or what a list that fails may hide", function()
      local id = tower:ensure("Inventory", "it", IN_OPS)
      for index = 1, 8 do
        awx:create("hosts", { name = "h" .. index, inventory = id })
      end
      awx:fault({ path = "/hosts/", status = 500 })
      assert.same({}, tower:writes_of_deleting("Inventory", "it"))
      awx:clear_faults()
      assert.same({}, tower:writes())
      assert.matches('the host "h5" and 3 more', tower:state("Inventory", "it"))
    end)

    it("a kept Inventory with an Organization, whose other resources then stay too", function()
      tower:ensure("Organization", "it", "{name: it}")
      tower:ensure("Inventory", "prod", "{name: prod, organization: it}")
      tower:ensure("Team", "t", "{name: t, organization: it}")
      tower:annotate("Inventory", "prod", "keep")
      assert.same({}, tower:writes_of_deleting("Organization", "it"))
      assert.matches('would also delete the inventory "prod". ', tower:state("Organization", "it"), 1, true)
      assert.is_table(tower:get("Team", "t"))
      tower:annotate("Organization", "it", "keep")
      assert.is_nil(tower:get("Organization", "it"))
    end)

    it("something with state: absent or a move, but not for members that another group has", function()
      tower:ensure("Inventory", "lab", "{name: lab, organization: Ops}")
      tower:ensure("Inventory", "far", "{name: far, organization: Ops}")
      tower:ensure("Host", "h", "{name: h, inventory: lab}")
      tower:ensure("Group", "inner", "{name: inner, inventory: lab}")
      tower:ensure("Group", "it", "{name: it, inventory: lab, hosts: [h], children: [inner]}")
      for _, config in ipairs({ "{name: it, inventory: far}", "{name: it, inventory: lab, state: absent}" }) do
        assert.same({}, tower:writes_of("Group", "it", config))
        assert.matches('^Held: .* the host "h", the group "inner"', tower:state("Group", "it"))
      end
      tower:ensure("Group", "other", "{name: other, inventory: lab, hosts: [h], children: [inner]}")
      assert.is_nil(awx:find("groups", "it"))
      assert.is_table(awx:find("hosts", "h") and awx:find("groups", "inner"))
    end)
  end)

  describe("an inline node", function()
    local WORKFLOW = "{name: w, organization: Ops, workflow_nodes: [%s]}"

    it("that was adopted is not removed with its entry, or by a tree", function()
      local id = tower:ensure("WorkflowJobTemplate", "w", "{name: w, organization: Ops}")
      awx:create("workflow_job_template_nodes", { identifier = "theirs", workflow_job_template = id })
      tower:ensure("WorkflowJobTemplate", "w", WORKFLOW:format("{identifier: theirs}"))
      for _, nodes in ipairs({ "", "{limit: x}" }) do
        assert.same({}, tower:writes_of("WorkflowJobTemplate", "w", WORKFLOW:format(nodes)))
        assert.matches('^NotDeleted: .* "theirs" stays', tower:state("WorkflowJobTemplate", "w"))
      end
      tower:annotate("WorkflowJobTemplate", "w", "delete-adopted")
      assert.is_nil(awx:find("workflow_job_template_nodes", "theirs"))
    end)
  end)

  describe("strict mode", function()
    local lab

    local function enforce()
      return tower:writes(function()
        tower:ensure("Organization", "ops", "{name: Ops}", { spec = { strict = "Enforce" } })
        world:advance(950)
      end)
    end

    before_each(function()
      lab = tower:ensure("Inventory", "lab", "{name: lab, organization: Ops}")
    end)

    it("holds a stray group that would take a described host, and goes on with the rest", function()
      local host = tower:ensure("Host", "h", "{name: h, inventory: lab}")
      awx:call(
        "POST",
        ("groups/%d/hosts/"):format(awx:create("groups", { name = "g", inventory = lab }).id),
        { id = host }
      )
      awx:create("groups", { name = "empty", inventory = lab })
      assert.same({ "DELETE groups/" }, enforce())
      assert.matches(
        '^Held: .* the group "g" would also delete the host "h"',
        tower:state("Organization", "ops", "Strict")
      )
    end)

    it("holds a stray source, without which the hosts that it imported would be next", function()
      awx:create("inventory_sources", { name = "cloud", inventory = lab, source = "ec2" })
      awx:create("hosts", { name = "imported", inventory = lab })
      assert.same({}, enforce())
      assert.matches('the host "imported" would be removed', tower:state("Organization", "ops", "Strict"))
    end)

    it("spares what a resource refers to", function()
      awx:create("projects", { name = "files", organization = ops })
      awx:create("hosts", { name = "h", inventory = lab })
      tower:ensure("JobTemplate", "t", "{name: t, project: files, playbook: a.yml, inventory: lab}")
      tower:ensure("Group", "g", "{name: g, inventory: lab, hosts: [h]}")
      assert.same({}, enforce())
      assert.matches("^NoStrays", tower:state("Organization", "ops", "Strict"))
    end)

    it("spares what keep has left, until the Organization's annotation goes", function()
      tower:ensure("Team", "t", TEAM)
      enforce()
      tower:annotate("Team", "t", "keep")
      tower:delete("Team", "t")
      world:advance(950)
      assert.is_table(awx:find("teams", "t"))
      tower:annotate("Organization", "ops", "spared", "")
      assert.same({ "DELETE teams/" }, tower:writes())
    end)

    it("removes nothing while a kind is not installed", function()
      awx:create("teams", { name = "t", organization = ops })
      world:fail({ verb = "list", kind = "Team", failure = { kind = "NoSuchKind", message = "no kind Team" } })
      assert.same({}, enforce())
    end)
  end)
end)
