local Tower = require("spec.support.tower_world")

describe("a tower.ansible.com resource that comes to mean another object", function()
  local tower, awx, ops, ann

  lazy_teardown(Tower.stop)
  before_each(function()
    local _
    tower, _, awx, ops = Tower.with_ops()
    ann = awx:create("users", { username = "ann", password = "a password" }).id
    awx:create("users", { username = "bob", password = "a password" })
    awx:create("teams", { name = "blue", organization = ops })
  end)

  local function credential(owner)
    local machine = awx:call("GET", "credential_types/?name=Machine").results[1].id
    owner.name, owner.credential_type, owner.inputs = "ssh", machine, { password = "only-copy" }
    return awx:create("credentials", owner)
  end
  local function stored(endpoint, id)
    return require("scripts.lib.tables").find(awx:dump().objects[endpoint], "id", id)
  end
  local function assert_left(endpoint, id, action)
    local before = stored(endpoint, id)
    local own = action()
    assert.same(before, stored(endpoint, id))
    assert.not_equal(id, own)
    assert.same({}, tower:writes())
  end

  for _, case in ipairs({
    { "organization: Ops, kind: ssh", "user: bob, kind: ssh" },
    { "user: ann, kind: ssh", "organization: Ops, kind: ssh" },
    { "user: ann, kind: ssh", "team: blue, kind: ssh" },
    { "organization: Ops, kind: ssh", "organization: Ops, kind: scm" },
  }) do
    it(("leaves the credential that it adopted with %s, for %s"):format(case[1], case[2]), function()
      local theirs = credential(case[1]:find("ann") and { user = ann } or { organization = ops }).id
      assert.equal(theirs, tower:ensure("Credential", "c", ("{name: ssh, %s}"):format(case[1])))
      assert_left("credentials", theirs, function()
        return tower:ensure("Credential", "c", ("{name: ssh, %s, password: ours}"):format(case[2]))
      end)
    end)
  end

  it("leaves an organization's credential, which version 0.1.0 took for a user's", function()
    local theirs = credential({ organization = ops })
    local status =
      { host = Tower.HOST, endpoint = "credentials", id = theirs.id, created = theirs.created, name = "ssh" }
    assert_left("credentials", theirs.id, function()
      return tower:ensure("Credential", "c", "{name: ssh, kind: ssh, user: bob, password: ours}", { status = status })
    end)
  end)

  it("leaves an adopted team in its organization when the lookup of the new one fails once", function()
    awx:create("organizations", { name = "Mine" })
    local theirs = tower:ensure("Team", "t", "{name: blue, organization: Ops}")
    assert_left("teams", theirs, function()
      awx:fault({ method = "GET", path = "/organizations/", times = 1, status = 500 })
      tower:apply("Team", "t", "{name: blue, organization: Mine}")
      tower.world:advance(60)
      return tower:ensure("Team", "t", "{name: blue, organization: Mine}")
    end)
  end)

  it("leaves an adopted template in its organization, for a project of another", function()
    local mine = awx:create("organizations", { name = "Mine" }).id
    local project = awx:create("projects", { name = "theirs", organization = ops }).id
    awx:create("projects", { name = "ours", organization = mine })
    local fields = { name = "t", project = project, playbook = "a.yml", ask_inventory_on_launch = true }
    local theirs, config =
      awx:create("job_templates", fields).id, "{name: t, project: %s, playbook: a.yml, ask_inventory: true}"
    assert.equal(theirs, tower:ensure("JobTemplate", "t", config:format("theirs")))
    assert_left("job_templates", theirs, function()
      return tower:ensure("JobTemplate", "t", config:format("ours"))
    end)
  end)
end)
