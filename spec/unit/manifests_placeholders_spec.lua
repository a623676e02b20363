local manifests = require("spec.support.manifests")

local doc, find = manifests.document, manifests.find

local function config(data, metadata)
  return doc("ConfigMap", "a", metadata, ("data: {%s}"):format(data))
end

local function warnings(status)
  local by_reason = {}
  for _, warning in ipairs(status.warnings or {}) do
    by_reason[warning.reason] = warning.message:match(": (.*)%.$")
  end
  return by_reason
end

describe("a placeholder with no value", function()
  local OPTIONAL = { { name = "adminPassword", secretKeyRef = { name = "gone", key = "k", optional = true } } }
  for name, case in pairs({
    misspelt = { "${adminPassword}", { values = { adminPasword = "x" } }, ", though adminPasword is given" },
    missing = { "${adminPassword}", { values = { size = "x" } } },
    ["optional and missing"] = { "${adminPassword}", { valuesFrom = OPTIONAL } },
    ["a number"] = { "${{replicas}}", { values = { size = "x" } } },
  }) do
    it("fails as a whole value that is " .. name, function()
      local secret = doc("Secret", "db", nil, ('stringData: {password: "%s"}'):format(case[1]))
      local world = manifests.world({ v1 = secret })
      local status = manifests.deploy(world, case[2]).status
      assert.same({ "Failed", "ConfigError" }, { status.phase, status.failureCategory, find(world, "Secret", "db") })
      local words = ("k8s/all.yaml: Secret db: %s has no value%s"):format(case[1], case[3] or "")
      assert.matches(words, status.message, 1, true)
    end)
  end

  it("is named in a Warning otherwise, as is a value that nothing uses", function()
    local text = doc("Service", "a", nil, 'spec: {k: "cd ${HOME} ${1} ${used} ${pw:-hunter2} n${{used}}", "${key}": x}')
    local world = manifests.world({ v1 = text })
    local status = manifests.deploy(world, { values = { used = "x", spare = "y" } }).status
    assert.equal("Succeeded", status.phase, status.message)
    local unfilled = ("${HOME} in F, ${key} in F, ${pw...} in F, ${{used}} in F"):gsub("F", "k8s/all.yaml: Service a")
    assert.same({ UnfilledPlaceholders = unfilled, UnusedValues = "spare" }, warnings(status))

    local printed, rt = {}, world.require("lib.tables").merge(world.rt, { namespace = "default" })
    local function print_to_list(line)
      table.insert(printed, line)
    end
    assert.is_true(world.require("commands.follow")(rt, { argument = "app", print = print_to_list, report = error }))
    assert.matches("%${HOME} in k8s/all.yaml.*values: spare", table.concat(printed))
  end)

  it("stays with a Warning where no values are given, and $$ still escapes", function()
    local world = manifests.world({ v1 = config('a: "${HOME}", b: "$${PATH}", c: "$${{n}} $${A:-$${B}}"') })
    assert.same(
      { UnfilledPlaceholders = "${HOME} in k8s/all.yaml: ConfigMap a" },
      warnings(manifests.deploy(world).status)
    )
    assert.same({ a = "${HOME}", b = "${PATH}", c = "${{n}} ${A:-${B}}" }, find(world, "ConfigMap", "a").data)
  end)

  for _, off in ipairs({ '"off"', "off" }) do
    it("is left alone, like all of an object's text, by placeholders: " .. off, function()
      local annotation = ("annotations: {techzone.ibm.com/placeholders: %s}"):format(off)
      local world = manifests.world({ v1 = config('a: "${HOME}", b: "${size} $${PATH}"', annotation) })
      assert.same({ UnusedValues = "size" }, warnings(manifests.deploy(world, { values = { size = "x" } }).status))
      assert.same({ a = "${HOME}", b = "${size} $${PATH}" }, find(world, "ConfigMap", "a").data)
    end)
  end

  it("is not switched by another word", function()
    local world = manifests.world({ v1 = config("a: b", "annotations: {techzone.ibm.com/placeholders: none}") })
    assert.matches('placeholders must be "off"', manifests.deploy(world).status.message)
  end)
end)

for _, is_listed in ipairs({ true, false }) do
  describe("a value that has gone since a revision " .. (is_listed and "that lists it" or "with no list"), function()
    local function forget_the_list(world)
      local rt = world.rt
      local stored = world:get("Secret", world:get("Deployment", "app").status.run.name, world.namespace)
      local inventory = rt.json.decode(rt.hash.unbase64(stored.data["inventory.json"]))
      inventory.filled, inventory.warnings = nil, nil
      world:delete(stored)
      stored.data["inventory.json"] = rt.hash.base64(rt.json.encode(inventory))
      stored.metadata.uid, stored.metadata.resourceVersion = nil, nil
      world:apply(stored)
    end

    local function upgraded(v1, v2)
      local world = manifests.world({ v1 = v1, v2 = v2 or v1 })
      assert.equal("Succeeded", manifests.deploy(world, { values = { host = "db1" } }).status.phase)
      if not is_listed then
        forget_the_list(world)
      end
      world:restart()
      world:patch(world:get("Deployment", "app"), { spec = { release = "v2", values = world.rt.json.null } })
      world:advance(2)
      return world:get("Deployment", "app").status, world
    end

    for name, releases in pairs({
      ["a whole value"] = { config('k: "${host}"') },
      ["a part of one"] = { config('k: "tcp://${host}:5432/${HOME}"') },
      ["a Secret"] = { doc("Secret", "a", nil, 'stringData: {k: "tcp://${host}"}') },
      ["a file whose other lines change"] = { config('k: "a=1\\nh=${host}"'), config('k: "b=2\\nh=${host}\\nc=3"') },
    }) do
      it("fails the upgrade, and a rerun of it, in " .. name, function()
        local status, world = upgraded(table.unpack(releases))
        assert.matches("k8s/all.yaml: %a+ a: %${host} has no value", status.message)
        require("spec.support.world").annotate(world, world:get("Deployment", "app"), "rerun", "1")
        world:advance(2)
        status = world:get("Deployment", "app").status
        assert.same({ 3, "Failed", "ConfigError" }, { status.attempt, status.phase, status.failureCategory })
      end)
    end

    it("is no fault once its placeholder has gone or is escaped, and nor is a script's new variable", function()
      local status = upgraded(
        config('a: "${host}", b: "${host}", run: "echo hi\\ncd ${HOME}"'),
        config('a: db2, b: "$${host}", run: "echo hi\\necho ${USER}\\ncd ${HOME}/bin"')
      )
      assert.same({ 2, "Succeeded" }, { status.attempt, status.phase })
    end)
  end)
end
