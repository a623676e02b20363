local Tower = require("spec.support.tower_world")

describe("a Role", function()
  local ADMIN = "{role: admin, organization: Ops, users: [%s]}"
  local ANN, BOB = "user ann: admin on organization Ops", "user bob: admin on organization Ops"
  local tower, world, awx, ops

  lazy_teardown(Tower.stop)
  before_each(function()
    tower, world, awx, ops = Tower.with_ops()
  end)

  before_each(function()
    for _, name in ipairs({ "ann", "bob" }) do
      awx:create("users", { username = name, password = "a password" })
    end
  end)

  local function grant_by_hand(name)
    awx:call("POST", ("organizations/%d/admins/"):format(ops), { id = awx:find("users", name).id })
  end

  it("with state: absent revokes, whoever granted, and grants nothing when it goes", function()
    grant_by_hand("ann")
    tower:ensure("Role", "r", "{role: admin, organization: Ops, users: [ann, bob, nobody], state: absent}")
    assert.same({}, awx:dump().grants)
    assert.matches('AWX lacks the user "nobody"', tower:state("Role", "r"))
    grant_by_hand("bob")
    world:advance(301)
    assert.same({}, tower:writes_of_deleting("Role", "r"))
    assert.same({}, awx:dump().grants)
  end)

  it("with state: absent wins over one that grants, until it goes", function()
    tower:ensure("Role", "grant", ADMIN:format("ann, bob"))
    tower:ensure("Role", "deny", "{role: admin, organization: Ops, user: ann, state: absent}")
    assert.same({}, tower:writes())
    assert.same({ BOB }, awx:dump().grants)
    assert.matches("^Conflict: Role default/deny has state: absent", tower:state("Role", "grant"))
    tower:delete("Role", "deny")
    assert.same({ ANN, BOB }, awx:dump().grants)
  end)

  it("revokes what another namespace's Role only lists, which makes it again if its token may", function()
    tower:ensure("Role", "ours", ADMIN:format("ann, bob"))
    local secret = world:list("Secret", "default")[1]
    world:apply({
      apiVersion = "v1",
      kind = "Secret",
      metadata = { namespace = "other", name = secret.metadata.name },
      data = secret.data,
    })
    tower:apply("Role", "theirs", ADMIN:format("ann"), { metadata = { namespace = "other" } })
    awx:fault({ method = "POST", skip = 1, status = 403 })
    tower:ensure("Role", "ours", ADMIN:format("bob"))
    assert.same({ BOB }, awx:dump().grants)
    awx:clear_faults()
    world:advance(301)
    assert.same({ ANN, BOB }, awx:dump().grants)
  end)

  for what, case in pairs({
    ["another user is unknown"] = { ADMIN:format("bob, nobody"), { BOB } },
    ["another target is unknown"] = { "{role: admin, organization: Ops, project: none, user: bob}", { BOB } },
    ["nobody is left"] = { ADMIN:format(""), {} },
    ["the new role does not exist"] = { "{role: raed, organization: Ops, users: [ann, bob]}", {} },
  }) do
    it("revokes what an edit has dropped, though " .. what, function()
      tower:ensure("Role", "r", ADMIN:format("ann, bob"))
      tower:apply("Role", "r", case[1])
      assert.same(case[2], awx:dump().grants)
      assert.not_matches("^InSync", tower:state("Role", "r"))
    end)
  end

  it("revokes the rest when one revocation fails, and tries that again", function()
    tower:ensure("Role", "r", ADMIN:format("ann, bob"))
    awx:fault({ method = "POST", times = 1, status = 403 })
    awx:fault({ method = "POST", skip = 1, status = 403 })
    tower:apply("Role", "r", ADMIN:format("nobody"))
    assert.same({ ANN }, awx:dump().grants)
    awx:clear_faults()
    world:advance(60)
    assert.same({}, awx:dump().grants)
  end)

  it("revokes nothing because a name has changed or become ambiguous in AWX", function()
    local lab = awx:create("inventories", { name = "lab", organization = ops }).id
    tower:ensure("Role", "r", "{role: use, inventory: lab, users: [ann, bob]}")
    awx:call("PATCH", ("inventories/%d/"):format(lab), { name = "renamed" })
    assert.same({}, tower:writes())
    awx:call("PATCH", ("inventories/%d/"):format(lab), { name = "lab" })
    awx:create("inventories", { name = "lab", organization = awx:create("organizations", { name = "Dev" }).id })
    tower:apply("Role", "r", "{role: use, inventory: lab, users: [bob]}")
    assert.same({ "user bob: use on inventory lab" }, awx:dump().grants)
  end)

  it("revokes only its own grants when it is deleted, unless it has delete-adopted", function()
    grant_by_hand("ann")
    tower:ensure("Role", "r", ADMIN:format("ann, bob"))
    local role = tower:get("Role", "r")
    tower:delete("Role", "r")
    assert.same({ ANN }, awx:dump().grants)
    assert.equal("LeftInAWX", world:events(role)[2].reason)
    tower:ensure("Role", "r", ADMIN:format("ann"))
    tower:annotate("Role", "r", "delete-adopted")
    tower:delete("Role", "r")
    assert.same({}, awx:dump().grants)
  end)

  it("still revokes a grant after a crash, or that it has taken over through another address", function()
    world:fail({ verb = "patch", kind = "Role", skip = 2, times = 1 })
    tower:ensure("Role", "a", ADMIN:format("ann"))
    tower:secret("alias", { host = Tower.OTHER_HOST, token = awx.TOKEN })
    tower:ensure("Role", "b", ADMIN:format("ann"), { spec = { secret = "alias" } })
    assert.same({}, tower:writes_of_deleting("Role", "a"))
    tower:delete("Role", "b")
    assert.same({}, awx:dump().grants)
  end)

  it("revokes for an edit what the first release listed in status", function()
    grant_by_hand("ann")
    local ann = awx:find("users", "ann")
    local role = awx:call("GET", ("organizations/%d/"):format(ops)).summary_fields.object_roles.admin_role.id
    local grants = { { role = role, to = "users", id = ann.id, created = ann.created } }
    local status = { host = Tower.HOST, endpoint = "roles", name = "admin", grants = grants }
    tower:apply("Role", "r", ADMIN:format("nobody"), { status = status })
    assert.same({}, awx:dump().grants)
  end)
end)
