local Tower = require("spec.support.tower_world")
local example = require("spec.support.tower_example")

describe("the tower.ansible.com kind", function()
  local tower, world, awx, ops

  lazy_teardown(Tower.stop)
  before_each(function()
    tower, world, awx, ops = Tower.with_ops()
  end)

  describe("Role", function()
    before_each(function()
      for _, name in ipairs({ "ann", "bob", "eve" }) do
        awx:create("users", { username = name, password = "a password" })
      end
    end)

    it("revokes what it no longer says, and nothing that others have granted or still want", function()
      local role = awx:call("GET", ("organizations/%d/"):format(ops)).summary_fields.object_roles.auditor_role.id
      awx:call("POST", ("roles/%d/users/"):format(role), { id = awx:find("users", "eve").id })
      tower:ensure("Role", "r", "{role: auditor, users: [ann, bob], organization: Ops}")
      tower:ensure("Role", "twin", "{role: auditor, user: bob, organization: Ops}")
      tower:ensure("Role", "r", "{role: member, user: ann, organizations: [Ops]}")
      local others = { "user bob: auditor on organization Ops", "user eve: auditor on organization Ops" }
      assert.same({ "user ann: member on organization Ops", table.unpack(others) }, awx:dump().grants)
      tower:delete("Role", "r")
      assert.same(others, awx:dump().grants)
    end)

    it("is woken by the membership that AWX asks for first", function()
      tower:ensure("Credential", "c", "{name: c, organization: Ops, kind: ssh}")
      tower:apply("Role", "use", "{role: use, user: ann, credential: c}")
      assert.matches("^Refused", tower:state("Role", "use"))
      tower:apply("Role", "member", "{role: member, user: ann, organization: Ops}")
      assert.matches("^InSync", tower:state("Role", "use"))
    end)

    it("revokes when it is deleted, though one of its users is gone", function()
      tower:ensure("Role", "r", "{role: member, users: [ann, bob], organization: Ops}")
      awx:call("DELETE", ("users/%d/"):format(awx:find("users", "ann").id))
      tower:delete("Role", "r")
      assert.same({}, awx:dump().grants)
    end)

    it("names what is wrong with it", function()
      for config, said in pairs({
        ["{role: use, user: ann, organization: Ops}"] = 'the organization "Ops" has only the roles admin, approval, ',
        ["{role: member, user: ann}"] = "needs a user or team and a target",
        ["{role: member, user: ann, organisation: Ops}"] = "has no key organisation",
      }) do
        tower:apply("Role", "r", config)
        assert.matches(said, tower:state("Role", "r"), 1, true)
      end
    end)
  end)

  describe("WorkflowJobTemplate", function()
    local function graph()
      local lines = {}
      for _, node in ipairs(awx:dump().objects.workflow_job_template_nodes) do
        local edges = ("%s >%s !%s"):format(
          node.identifier,
          table.concat(node.success_nodes),
          table.concat(node.failure_nodes)
        )
        table.insert(lines, edges)
      end
      table.sort(lines)
      return lines
    end
    local function workflow(nodes, more)
      nodes = nodes:gsub("RUNS", "unified_job_template: {name: p, type: project, organization: {name: Ops}}")
      return ("{name: w, organization: Ops, %s workflow_nodes: [%s]}"):format(more or "", nodes)
    end

    before_each(function()
      awx:create("projects", { name = "p", organization = ops })
    end)

    it("turns an edge round, and removes only its own inline nodes unless it is told to remove all", function()
      local function apply(...)
        tower:ensure("WorkflowJobTemplate", "w", workflow(...))
        return graph()
      end
      apply(
        "{identifier: a, RUNS, related: {success_nodes: [{identifier: b}]}}, {identifier: b, RUNS}, {identifier: c, RUNS}"
      )
      awx:create(
        "workflow_job_template_nodes",
        { identifier = "z", workflow_job_template = tower:get("WorkflowJobTemplate", "w").status.id }
      )
      local turned =
        "{identifier: b, RUNS, related: {failure_nodes: [{identifier: a}]}}, {identifier: a, RUNS, related: {success_nodes: []}}"
      assert.same({ "a > !", "b > !a", "z > !" }, apply(turned))
      assert.same({ "a > !", "b > !a" }, apply(turned, "destroy_current_schema: true,"))
      assert.same({}, tower:writes())
      tower:apply("WorkflowJobTemplate", "w", workflow("{identifier: a, RUNS}, {identifier: a, RUNS}"))
      assert.matches("node 2 has the identifier of an earlier one", tower:state("WorkflowJobTemplate", "w"))
    end)

    it("takes only an inline node's extra_data from a Secret", function()
      local source = "{secretKeyRef: {name: values, key: word}, plainText: true}"
      tower:secret("values", { word = "a-secret-word" })
      awx:create("workflow_job_templates", { name = "inner", organization = ops, ask_variables_on_launch = true })
      local node = "{identifier: a, unified_job_template: {name: inner}, %s}"
      tower:ensure("WorkflowJobTemplate", "w", workflow(node:format("extra_data: {word: " .. source .. "}")))
      assert.equal("a-secret-word", awx:dump().objects.workflow_job_template_nodes[1].extra_data.word)
      tower:apply("WorkflowJobTemplate", "w", workflow(node:format("limit: " .. source)))
      assert.equal(
        "InvalidSpec: workflow_nodes.1.limit cannot come from a Secret",
        tower:state("WorkflowJobTemplate", "w")
      )
    end)

    it("reads tower-cli's tree under its older name", function()
      local config =
        "{name: w, organization: Ops, schema: [{project: p, failure: [{project: p}], success_nodes: [{project: p}]}]}"
      tower:ensure("WorkflowTemplate", "w", config)
      assert.same(
        { "node-1 >node-1-success-1 !node-1-failure-1", "node-1-failure-1 > !", "node-1-success-1 > !" },
        graph()
      )
      assert.same({}, tower:writes())
    end)

    it("changes an approval in place, and reports a cycle", function()
      local node = "{identifier: %s, workflow: w, approval_node: {name: go, timeout: '%d'}, success_nodes: [%s]}"
      tower:ensure("WorkflowJobTemplate", "w", "{name: w, organization: Ops}")
      tower:ensure("WorkflowJobTemplateNode", "a", node:format("a", 10, ""))
      tower:ensure("WorkflowJobTemplateNode", "b", node:format("b", 10, "a"))
      assert.same(
        { 'PATCH workflow_approval_templates/ {"name":"go","timeout":20}' },
        tower:writes(function()
          tower:apply("WorkflowJobTemplateNode", "a", node:format("a", 20, ""))
        end)
      )
      tower:apply("WorkflowJobTemplateNode", "a", node:format("a", 20, "b"))
      assert.matches("^Refused: success_nodes: .*Cycle detected", tower:state("WorkflowJobTemplateNode", "a"))
    end)
  end)

  it("Settings reads strings as the type that AWX has, corrects drift, and has no finalizer", function()
    tower:ensure(
      "Settings",
      "s",
      [[{settings: {MAX_FORKS: "50", GALAXY_IGNORE_CERTS: "yes", AD_HOC_COMMANDS: "[ping]"}}]]
    )
    awx:call("PATCH", "settings/all/", { MAX_FORKS = 1 })
    assert.same({ 'PATCH settings/all/ {"MAX_FORKS":50}' }, tower:writes())
    assert.same({ true, { "ping" } }, { awx:dump().settings.GALAXY_IGNORE_CERTS, awx:dump().settings.AD_HOC_COMMANDS })
    assert.is_nil(tower:get("Settings", "s").metadata.finalizers)
  end)

  it("License replaces a trial and its own, and another only by force", function()
    awx:set_license({ instance_count = 5 })
    tower:ensure("License", "l", "{pool_id: one}")
    assert.matches("another subscription", tower:state("License", "l"))
    assert.same(
      {},
      tower:writes(function()
        tower:delete("License", "l")
      end)
    )
    tower:ensure("License", "l", "{pool_id: one, force: true}")
    assert.same({}, tower:writes())
    tower:ensure("License", "l", "{pool_id: two}")
    assert.equal("two", awx:dump().license.pool_id)
    awx:set_license({ instance_count = 5, trial = true })
    assert.same({ 'POST config/attach/ {"pool_id":"two"}' }, tower:writes())
  end)

  describe("Organization, in strict mode,", function()
    local everything

    local function strict(mode)
      tower:ensure("Organization", "ops", "{name: Ops}", { spec = { strict = mode } })
      return tower:state("Organization", "ops", "Strict")
    end
    local function contents()
      return example.contents(awx:dump())
    end

    before_each(function()
      local inventory = tower:ensure("Inventory", "written", "{name: written, organization: Ops}")
      local imported = tower:ensure("Inventory", "imported", "{name: imported, organization: Ops}")
      tower:ensure("InventorySource", "cloud", "{name: cloud, inventory: imported, source: ec2}")
      tower:ensure("Host", "described", "{name: described, inventory: written}")
      awx:create("hosts", { name = "stray", inventory = inventory })
      awx:create("hosts", { name = "from the cloud", inventory = imported })
      awx:create("teams", { name = "stray", organization = ops })
      awx:create("teams", { name = "elsewhere", organization = awx:create("organizations", { name = "Dev" }).id })
      awx:create(("organizations/%d/users"):format(ops), { username = "ann", password = "a password" })
      everything = contents()
    end)

    it("only reports with Report, and is off by default", function()
      assert.is_nil(strict(nil))
      assert.matches("^Strays: Objects that no resource describes: 2", strict("Report"))
      assert.same(
        {},
        tower:writes(function()
          world:advance(1000)
        end)
      )
      local strays = tower:get("Organization", "ops").status.strays
      assert.same(
        { "teams", "stray", "hosts", "stray" },
        { strays[1].endpoint, strays[1].name, strays[2].endpoint, strays[2].name }
      )
      assert.is_nil(strict("Off"))
      assert.is_nil(tower:get("Organization", "ops").status.strays)
      tower:apply("Organization", "ops", "{name: Ops}", { spec = { strict = "Reprot" } })
      assert.matches("spec.strict must be", tower:state("Organization", "ops"))
    end)

    it("removes a stray after one period, unless a resource of any namespace has claimed it by then", function()
      awx:create("teams", { name = "late", organization = ops })
      strict("Enforce")
      world:advance(290)
      assert.is_table(awx:find("teams", "stray"))
      tower:secret("awx", { host = Tower.HOST, token = awx.TOKEN }, "other")
      tower:apply("Team", "late", "{name: late, organization: Ops}", { metadata = { namespace = "other" } })
      assert.same({ "DELETE teams/", "DELETE hosts/" }, tower:writes())
      assert.is_nil(awx:find("teams", "stray") or awx:find("hosts", "stray"))
      assert.equal(#everything - 1, #contents())
      assert.matches("^NoStrays", tower:state("Organization", "ops", "Strict"))
    end)

    it("spares what holds a described object, and what is described under another name of the host", function()
      local holder = awx:create("inventories", { name = "holder", organization = ops }).id
      awx:create("inventory_sources", { name = "feed", inventory = holder, source = "ec2" })
      awx:create("hosts", { name = "beside", inventory = holder })
      local unused = awx:create("inventories", { name = "unused", organization = ops }).id
      awx:create("hosts", { name = "inside", inventory = unused })
      tower:ensure("Host", "held", "{name: held, inventory: holder}")
      tower:secret("alias", { host = Tower.OTHER_HOST, token = awx.TOKEN })
      tower:ensure("Team", "aliased", "{name: aliased, organization: Ops}", { spec = { secret = "alias" } })
      strict("Enforce")
      awx:create("inventories", { name = "empty", organization = ops })
      world:advance(300)
      assert.is_table(awx:find("hosts", "inside"))
      assert.same({ "DELETE inventories/" }, tower:writes())
      assert.is_table(awx:find("hosts", "held") and awx:find("hosts", "beside") and awx:find("teams", "aliased"))
    end)

    for what, trouble in pairs({
      ["a resource of another namespace has yet to reach its AWX"] = function()
        tower:apply("Team", "stray", "{name: stray, organization: Ops}", { metadata = { namespace = "other" } })
      end,
      ["a resource is in error"] = function()
        tower:apply("Team", "broken", "{name: '{{ stray }}', organization: Ops}")
      end,
      ["a list of AWX's fails"] = function()
        awx:fault({ path = "/schedules/", status = 500 })
      end,
      ["a list of the cluster's fails"] = function()
        world:fail({ verb = "list", kind = "Module" })
      end,
    }) do
      it("removes nothing while " .. what, function()
        strict(true)
        trouble()
        world:advance(700)
        assert.matches("^Held: Removal waits", tower:state("Organization", "ops", "Strict"))
        assert.same(everything, contents())
      end)
    end
  end)
end)
