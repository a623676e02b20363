local manifests = require("spec.support.manifests")

local doc, find = manifests.document, manifests.find

local function refused(files, words, spec)
  local world = manifests.world({ v1 = files })
  local changes = manifests.changes(world)
  local status = manifests.deploy(world, spec).status
  assert.same({ "Failed", "ConfigError" }, { status.phase, status.failureCategory }, status.message)
  assert.matches(words, status.message, 1, true)
  assert.same({}, changes)
end

describe("the files of a manifests release", function()
  local CLEAN = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  k: |\n    line\n"

  for name, text in pairs({
    CRLF = CLEAN:gsub("\n", "\r\n"),
    ["a byte order mark"] = "\239\187\191" .. CLEAN,
    ["UTF-16"] = "\255\254" .. CLEAN:gsub(".", "%0\0"),
    ["empty documents"] = "---\n# nothing\n---\n" .. CLEAN .. "---\n",
    ["a List"] = '{"kind":"List","items":[{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"k":"line\\n"}}]}',
    ["a typed list"] = 'apiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: a}, data: {k: "line\\n"}}]',
    ["what kubectl get adds"] = CLEAN:gsub(
      "  name: a\n",
      '%0  uid: x\n  resourceVersion: "7"\n  creationTimestamp: null\n  labels:\n'
    ),
  }) do
    it("may have " .. name, function()
      local world = manifests.world({ v1 = text })
      assert.equal("Rolled out 1 object.", manifests.deploy(world).status.message)
      assert.same({ k = "line\n" }, find(world, "ConfigMap", "a").data)
    end)
  end

  it("are those in subfolders too, without hidden, empty and other files, or the parameters", function()
    local world = manifests.world({
      v1 = {
        ["a.yaml"] = doc("ConfigMap", "a"),
        ["deep/er/b.YML"] = doc("ConfigMap", "b"),
        ["empty.yaml"] = "",
        ["README.md"] = "words",
        [".github/ci.yaml"] = "on: push",
        ["params.yaml"] = "size: 1",
      },
    })
    local status = manifests.deploy(world, { manifests = { path = "." }, parameters = "./params.yaml" }).status
    assert.equal("Rolled out 2 objects.", status.message)
  end)

  it("may be one file", function()
    local world = manifests.world({ v1 = { ["k8s/a.yaml"] = doc("ConfigMap", "a"), ["k8s/b.yaml"] = "broken: [" } })
    assert.equal("Succeeded", manifests.deploy(world, { manifests = { path = "k8s/a.yaml" } }).status.phase)
  end)

  -- stylua: ignore
  for name, case in pairs({
    ["a missing folder"] = { { ["other/a.yaml"] = CLEAN }, "k8s" },
    ["no objects"] = { "# nothing\n", "k8s has no objects" },
    ["broken YAML"] = { CLEAN .. "x: [\n", "k8s/all.yaml: " },
    ["a document with no kind"] = { CLEAN .. "---\nsize: 3\n", "k8s/all.yaml: document 2" },
    ["no apiVersion"] = { "kind: ConfigMap\nmetadata: {name: a}", "ConfigMap a: it needs an apiVersion" },
    ["only a generateName"] = { "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: a-}}", "needs a metadata.name" },
    ["a kind that Kubernetes lacks"] = { CLEAN:gsub("ConfigMap", "Configmap"), "k8s/all.yaml: the cluster does not serve v1 Configmap" },
    ["an object twice"] = { { ["k8s/a.yaml"] = CLEAN, ["k8s/b.yaml"] = doc("ConfigMap", "a", "namespace: default") }, "twice, in k8s/a.yaml and k8s/b.yaml" },
    ["a chart"] = { { ["k8s/Chart.yaml"] = "name: a", ["k8s/a.yaml"] = CLEAN }, "only plain YAML" },
    ["a kustomization further down"] = { { ["k8s/b/Kustomization"] = "", ["k8s/a.yaml"] = CLEAN }, "k8s/b/Kustomization is built only if" },
    ["an unknown phase"] = { doc("ConfigMap", "a", "annotations: {techzone.ibm.com/phase: later}"), "from 0 to 999, or one of namespaces" },
    ["a misspelt removal"] = { doc("ConfigMap", "a", "annotations: {techzone.ibm.com/removal: keep}"), "must be Keep or Delete" },
    ["an unquoted number in stringData"] = { doc("Secret", "a", nil, "stringData: {pin: 0123}"), "stringData.pin must be text" },
    ["a map in a Secret's data"] = { doc("Secret", "a", nil, "data: {k: {inner: hunter2}}"), "data.k must be text" },
    ["a list for a Secret's data"] = { doc("Secret", "a", nil, "data: [x], stringData: {k: v}"), "data must be a map" },
    ["a name that no object can have"] = { doc("Widget", "x/y"), "metadata.name cannot" },
    ["a namespace that cannot exist"] = { doc("Widget", "x", "namespace: a/b"), "metadata.namespace must be" },
    ["an object over 3 MiB"] = { doc("ConfigMap", "a", nil, ("data: {k: %s}"):format(("x"):rep(3 * 1024 * 1024))), "larger than 3 MiB" },
    ["21 levels of folders"] = { { ["k8s/" .. ("a/"):rep(21) .. "a.yaml"] = CLEAN }, "more than 20 folders deep" },
    ["5,001 objects"] = { doc("ConfigMap", "a"):rep(5001), "may have 5000 objects" },
  }) do
    it("are refused for " .. name, function()
      refused(case[1], case[2])
    end)
  end

  it("are refused past 20,000 files, even of other kinds", function()
    local files = {}
    for index = 1, 20001 do
      files["k8s/" .. index] = ""
    end
    refused(files, "more than 20000 files")
  end)

  it("are refused when their names take more than 1 MiB", function()
    local documents = {}
    for index = 1, 4000 do
      documents[index] = doc("ConfigMap", ("n"):rep(245) .. index)
    end
    refused(table.concat(documents), "take more than 1 MiB")
  end)

  it("may take 64 MiB, however many reconciles read each, and no more, even of comments", function()
    local files, comments = { ["k8s/a.yaml"] = CLEAN }, (("#"):rep(1024 * 1024 - 5) .. "\n---\n"):rep(9)
    for index = 1, 7 do
      files[("k8s/b%d.yaml"):format(index)] = comments
    end
    assert.equal("Succeeded", manifests.deploy(manifests.world({ v1 = files })).status.phase)
    files["k8s/c.yaml"] = comments
    refused(files, "take more than 64 MiB, counted up to k8s/c.yaml")
  end)

  it("leave no part of a revision behind when they are refused late", function()
    local world = manifests.world({ v1 = manifests.large_release(200) .. doc("ConfigMap", "c1") })
    assert.matches("twice", manifests.deploy(world).status.message)
    assert.same({}, manifests.stored(world, "part"))
  end)

  it("name the line of a fault far down a long file", function()
    local padding = doc("ConfigMap", "a", nil, ("data: {k: %s}"):format(("x"):rep(200000)))
    refused(padding .. "---\na: b\n  c: d\n", "line 5")
  end)
end)

describe("a long document", function()
  local COUNT = 12
  local TEXT = ('}]" ,{[\\'):rep(5000)
  local QUOTED = '"' .. TEXT:gsub('["\\]', "\\%0") .. '"'
  local JSON = '{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"cN"},"data":{"k":' .. QUOTED .. "}}"
  local BLOCK = "- apiVersion: v1\n  kind: ConfigMap\n  metadata: {name: cN}\n  data:\n    k: " .. QUOTED .. "\n"

  local function joined(item, separator)
    local items = {}
    for index = 1, COUNT do
      items[index] = item:gsub("cN", "c" .. index)
    end
    return table.concat(items, separator)
  end

  ---Gives the size of the longest text that was parsed.
  local function roll_out(text)
    local world, longest = manifests.world({ v1 = text }), 0
    local yaml = world.rt.yaml
    world.rt.yaml = setmetatable({
      objects = function(piece)
        longest = math.max(longest, #piece)
        return yaml.objects(piece)
      end,
      decode = yaml.decode,
    }, { __index = yaml })
    assert.equal(("Rolled out %d objects."):format(COUNT), manifests.deploy(world).status.message)
    for index = 1, COUNT do
      assert.is_true(TEXT == find(world, "ConfigMap", "c" .. index).data.k)
    end
    return longest
  end

  for name, text in pairs({
    ["a JSON List"] = '{"apiVersion": "v1", "items": [\n' .. joined(JSON, " ,\n") .. '\n], "kind": "List"}\n',
    ["a typed JSON list"] = '{"metadata":{"items":[]},"kind":"ConfigMapList","apiVersion":"v1","items":['
      .. joined(JSON:gsub('^.-"metadata"', '{"metadata"'), ",")
      .. "]}",
    ["a JSON stream"] = joined(JSON, "\n") .. "\n",
    ["a List as kubectl prints it"] = "apiVersion: v1\nitems:\n" .. joined(BLOCK) .. "kind: List\nmetadata: {}\n",
    ["an indented List between others"] = "# one\n---\nkind: List\nitems:"
      .. ("\n" .. joined(BLOCK)):gsub("\n", "\r\n  ")
      .. "\n---\n# two\n",
  }) do
    it("that is " .. name .. " is parsed in pieces", function()
      local longest = roll_out(text)
      assert.is_true(longest > 0 and longest < #text / 3)
    end)
  end

  for name, text in pairs({
    ["an alias for an anchor far above"] = "kind: List\nitems:\n"
      .. joined(BLOCK):gsub("kind: ConfigMap", "kind: &k ConfigMap", 1):gsub("ConfigMap(\n[^\n]*c9)", "*k%1"),
    ["another list after its items"] = "kind: List\nitems:\n" .. joined(BLOCK) .. "spare:\n" .. joined(
      BLOCK:gsub("cN", "cN-spare"),
      ""
    ),
    ["YAML's quotes in flow style"] = '{"kind": "List", "items": ['
      .. joined(JSON:gsub(',"data"', ',"data": {a: \'"}}\', "k"', 1):gsub(':{"k":', ":", 1), ",")
      .. "]}",
  }) do
    it("may have " .. name, function()
      roll_out(text)
    end)
  end

  it("names a typo, though it has too many values to be parsed whole", function()
    local item = '{"apiVersion":"v1","kind":"A","metadata":{"name":"cN"},"x":[' .. ("1,"):rep(25000) .. "1]}"
    local items = joined(item, ",\n"):gsub('"name":"c11"', '"name":"c11" "x"')
    refused('{"kind": "List",\n"items": [\n' .. items .. "]}", ": line 13")
  end)

  it("names the line of a fault in a late item", function()
    refused("kind: List\nitems:\n" .. joined(BLOCK) .. "- a: b\n    c: d\n", "line " .. 2 + COUNT * 5 + 2)
  end)
end)

describe("placeholders", function()
  local function filled(data, spec)
    local world = manifests.world({
      v1 = { ["k8s/a.yaml"] = doc("ConfigMap", "a", nil, data), ["p.yaml"] = "version: 4.10\nsize: small\nflag: no" },
    })
    spec.parameters = "p.yaml"
    assert.equal("Succeeded", manifests.deploy(world, spec).status.phase)
    return find(world, "ConfigMap", "a")
  end

  it("take parameters as they were typed, and values win", function()
    local object = filled('data: {k: "${version} ${size} ${flag} ${n}"}', { values = { size = "large", n = 3 } })
    assert.equal("4.10 large no 3", object.data.k)
  end)

  it("leave names that were not given, escapes and keys alone", function()
    local script = "${HOME} ${size:-x} $size ${} ${a${size}}"
    local object = filled(('data: {k: "%s $${size}"}, other: {"${size}": x}'):format(script), {})
    assert.equal(script:gsub("%${size}", "small") .. " ${size}", object.data.k)
    assert.same({ ["${size}"] = "x" }, object.other)
  end)

  it("add no structure, and are not filled twice", function()
    local text = 'x"}\n---\nkind: Secret\nk2: ${size} %1'
    local object = filled('data: {k: "${text}", list: "${list}"}', { values = { text = text, list = { "a", "b" } } })
    assert.same({ k = text, list = '["a","b"]' }, object.data)
  end)

  it("give a number or a boolean in double braces, and nothing else", function()
    local object = filled('other: ["${{n}}", "${{off}}"]', { values = { n = "3", off = false } })
    assert.same({ 3, false }, object.other)
    refused(doc("ConfigMap", "a", nil, 'other: "${{n}}"'), "takes a number", { values = { n = { a = 1 } } })
  end)

  it("refuse to grow an object without end", function()
    local text = doc("ConfigMap", "a", nil, ('data: {k: "%s"}'):format(("${v}"):rep(5000)))
    refused(text, "add more than 3 MiB", { values = { v = ("x"):rep(100000) } })
  end)

  describe("from a Secret", function()
    local function deploy(text)
      local world = manifests.world({ v1 = text })
      world:apply({
        apiVersion = "v1",
        kind = "Secret",
        metadata = { name = "keys" },
        stringData = { key = "s3cr3t-key" },
      })
      local valuesFrom = { { name = "key", secretKeyRef = { name = "keys", key = "key" } } }
      return world, manifests.deploy(world, { valuesFrom = valuesFrom }).status
    end

    it("fill a Secret", function()
      local world = deploy(doc("Secret", "a", nil, 'stringData: {auth: "cp:${key}"}'))
      assert.same({ auth = world.rt.hash.base64("cp:s3cr3t-key") }, find(world, "Secret", "a").data)
    end)

    it("stand nowhere else", function()
      for _, text in ipairs({ doc("ConfigMap", "a", nil, 'data: {k: "${key}"}'), doc("Secret", '"${key}"') }) do
        local world, status = deploy(text)
        assert.matches("${key} comes from a Secret", status.message, 1, true)
        assert.not_matches("s3cr3t", world.rt.json.encode(status))
      end
    end)
  end)
end)
