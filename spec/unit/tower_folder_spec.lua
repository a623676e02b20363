local Dice = require("spec.support.dice")
local Tower = require("spec.support.tower_world")
local example = require("spec.support.tower_example")
local files = require("spec.support.files")
local mock = require("deployer.mock")
local shell = require("spec.support.shell")

describe("the folder examples/tower", function()
  local tower

  local function apply(seed, settings)
    tower = Tower.start(settings)
    tower:secret("passwords", example.PASSWORDS)
    tower:secret("subscription", { ["manifest.zip"] = example.MANIFEST })
    local resources = example.resources(seed)
    for _, resource in ipairs(resources) do
      tower.world:apply(resource)
      tower.world:settle()
    end
    tower.world:advance(1) -- for the project's sync; all else is woken
    for _, resource in ipairs(resources) do
      assert.matches("^InSync: [^.]*$", tower:state(resource.kind, resource.metadata.name))
    end
    return resources
  end
  local function left(resources)
    local names = {}
    for _, resource in ipairs(resources) do
      names[#names + 1] = tower:get(resource.kind, resource.metadata.name) and resource.kind or nil
    end
    table.sort(names)
    return names
  end

  lazy_teardown(Tower.stop)

  for seed, settings in ipairs({ {}, { gateway = true }, { max_page_size = 1 } }) do
    it(("converges in order %d, then rests, and leaves nothing when deleted in another"):format(seed), function()
      local resources = apply(seed, settings)
      local dump, writes = tower.awx:dump(), #tower.world.writes
      assert.same({
        "team Shop operations: execute on job_template Shop install",
        "team Shop operations: execute on workflow_job_template Shop release",
        "user shop-deployer: member on organization Shop",
        "user shop-deployer: member on team Shop operations",
      }, dump.grants)
      assert.same({ "install" }, tower.awx:find("workflow_job_template_nodes", "approve").success_nodes)
      assert.same({ "install" }, tower.awx:find("workflow_job_template_nodes", "sync").success_nodes)
      assert.same({ "Shop Galaxy" }, tower.awx:find("organizations", "Shop").galaxy_credentials)
      assert.equal("{{ token }}", tower.awx:find("credential_types", "Shop registry").injectors.env.REGISTRY_TOKEN)
      assert.equal(example.PASSWORDS.machine, tower.awx:find("credentials", "Shop machine").inputs.password)
      assert.equal(tower.world.rt.hash.base64(example.MANIFEST), dump.license.manifest)
      assert.is_false(tower.awx:find("hosts", "web-2.example.com").enabled)

      tower.world:restart()
      assert.same({}, tower:writes())
      assert.matches("^NoStrays", tower:state("Organization", "shop", "Strict"))
      assert.is_true(#tower.world.writes <= writes + 1) -- that condition

      for _, resource in ipairs(example.resources(seed + 100)) do
        local current = tower:get(resource.kind, resource.metadata.name)
        if current then
          tower.world:delete(current)
        end
      end
      tower.world:advance(20)
      assert.same({}, left(resources))
      dump = tower.awx:dump()
      assert.same({ {}, {}, {} }, { example.contents(dump), dump.grants, dump.license })
    end)
  end

  it("loses what belongs to the Organization with it, and the Organization goes last", function()
    local resources = apply(4)
    local writes = tower:writes(function()
      tower:delete("Organization", "shop")
      tower.world:advance(5)
    end)
    assert.equal("DELETE organizations/", writes[#writes])
    assert.same({ "CredentialType", "License", "Settings" }, left(resources))
    assert.same({ "credential_types Shop registry" }, example.contents(tower.awx:dump()))
  end)

  it("is left alone with state: exists, and taken out of AWX with state: absent", function()
    local resources = apply(7)
    local function restate(state, but)
      for _, resource in ipairs(resources) do
        (resource.spec.config or resource.spec.parameters).state = not but:find(resource.kind) and state or nil
        tower.world:apply(resource)
      end
      tower.world:advance(120)
      for _, resource in ipairs(resources) do
        assert.matches("^InSync", tower:state(resource.kind, resource.metadata.name))
      end
    end
    restate("exists", "Settings Role License")
    tower.awx:call("PATCH", ("hosts/%d/"):format(tower:get("Host", "web-1").status.id), { variables = "port: 1" })
    assert.same({}, tower:writes())
    restate("absent", "Settings")
    local dump = tower.awx:dump()
    assert.same({ {}, {}, {} }, { example.contents(dump), dump.grants, dump.license })
  end)

  it("meets no Lua error, whatever a field holds", function()
    local resources, dice = apply(6), Dice.new(1, "junk")
    local junk = tower.world.rt.yaml.decode(
      [=[ [null, "", 0, 1.5, false, "a,b", "a++b", "{", [], {}, [null], [[1]], [{}], {name: x},
      {name: x, type: [], organization: 1}, {secretKeyRef: 1}, {a: {secretKeyRef: {name: passwords, key: chat}}},
      {secretKeyRef: {name: passwords, key: chat}}, [{identifier: 1, related: 2}], [{project: [], success: [1]}] ] ]=]
    )[1]
    local kinds, tables = tower.world.require("reconcile.tower.kinds"), tower.world.require("lib.tables")
    for _ = 1, 80 do
      local resource = tables.copy(tower.world.rt, dice:pick(resources))
      local config = resource.spec.config or resource.spec.parameters
      local fields = tables.concat(tables.sorted_keys(kinds.by_name[resource.kind].fields), { "other" })
      config[dice:pick(fields)] = dice:pick(junk)
      local generation = tower.world:apply(resource).metadata.generation
      tower.world:settle()
      assert.equal(generation, tower:get(resource.kind, resource.metadata.name).status.observedGeneration)
    end
  end)

  it("is rebuilt in an AWX that has lost everything", function()
    apply(5)
    local before = tower.awx:dump()
    for _, endpoint in ipairs({
      "workflow_job_templates",
      "job_templates",
      "inventories",
      "projects",
      "users",
      "organizations",
    }) do
      for _, object in ipairs(before.objects[endpoint]) do
        tower.awx:call("DELETE", ("%s/%d/"):format(endpoint, object.id))
      end
    end
    tower.world:advance(700)
    assert.same(example.contents(before), example.contents(tower.awx:dump()))
    assert.same(before.grants, tower.awx:dump().grants)
    assert.equal(example.PASSWORDS.deployer, tower.awx:find("users", "shop-deployer").password)
  end)
end)

describe("the tower.ansible.com CRDs", function()
  it("are what the table of kinds gives, each with its example and its places in the roles", function()
    local result = shell.try({ "tools/tower-crds.lua", "--check" })
    assert.is_true(result.ok, result.stderr)
    local world, shown, plurals = mock.new(), {}, {}
    for _, resource in ipairs(example.resources(1)) do
      shown[resource.kind] = true
    end
    for index, entry in ipairs(world.require("reconcile.tower.kinds").all) do
      assert.is_true(shown[entry.kind], entry.kind)
      plurals[index] = entry.plural
    end
    table.sort(plurals)
    assert.equal(21, #plurals)
    local roles = world.rt.yaml.objects(files.read("deploy/crds/tower/rbac.yaml"))
    assert.same(plurals, roles[3].rules[1].resources)
    for index, plural in ipairs(plurals) do
      assert.equal(plural .. ".tower.ansible.com", roles[1].rules[3].resourceNames[index])
    end
  end)
end)
