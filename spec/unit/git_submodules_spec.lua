local helpers = require("spec.support.world")
local manifests = require("spec.support.manifests")
local tables = require("scripts.lib.tables")

local HOST, OTHER = "https://git.example.test", "https://other.example.test"
local SITE_TOKEN, OWN_TOKEN = "site-t0ken", "tenant-t0ken"
local LIBRARY = { ["db.yaml"] = manifests.document("ConfigMap", "db"), ["site.yml"] = "# play", values = "a: b" }

local world, sent

local function store_token(namespace, name, token)
  local metadata = { namespace = namespace, name = name }
  world:apply({ apiVersion = "v1", kind = "Secret", metadata = metadata, stringData = { token = token } })
end

---`sent` has, for each URL that Git was asked for, the password or false.
local function start(settings)
  settings = tables.merge({ gitBaseURL = HOST .. "/org", gitSecret = "git-token" }, settings)
  world, sent = manifests.world({}, { settings = settings }), {}
  store_token(world.namespace, "git-token", SITE_TOKEN)
  for verb, call in pairs(tables.merge(world.rt.git)) do
    world.rt.git[verb] = function(remote, ...)
      sent[remote.url] = remote.password and world.rt.secret.reveal(remote.password) or sent[remote.url] or false
      return call(remote, ...)
    end
  end
end

---Returns what stands for the new repository in a parent.
local function publish(url, files, token)
  return { commit = world:repository(url, { v1 = files }, token)["refs/tags/v1"] }
end

local function declare(path, url, more)
  return ('[submodule "%s"]\n\tpath = %s\n\turl = %s\n%s'):format(path, path, url, more or "")
end

---The repository `app` has the library at k8s/lib, under the URL as it is written.
local function with_library(written, url, token)
  local library = publish(url or written, LIBRARY, token)
  publish("org/app", { [".gitmodules"] = declare("k8s/lib", written), ["k8s/lib"] = library })
end

local function deploy(spec, namespace)
  namespace = namespace or "default"
  world:allow(namespace, "pipeline")
  return manifests.deploy(world, spec, { namespace = namespace }).status
end

describe("a submodule", function()
  it("gives the manifests engine its files, at the commit that is pinned", function()
    start()
    with_library("../lib.git", "org/lib", SITE_TOKEN)
    world:repository("org/lib", { v1 = { ["db.yaml"] = manifests.document("ConfigMap", "later") } })
    assert.equal("Succeeded", deploy().phase)
    assert.same({ true, false }, manifests.exist(world, "db", "later"))
  end)

  it("may hold the playbook and the parameters", function()
    start()
    with_library("../lib.git", "org/lib")
    local spec = { ansible = { ansiblePlaybook = "k8s/lib/site.yml" }, parameters = "k8s/lib/values" }
    assert.equal("Running", world:deploy(spec).status.phase)
    spec.ansible.ansiblePlaybook = "k8s/lib/none.yml"
    local message = world:deploy(spec, { name = "wrong" }).status.message
    assert.matches("In submodule k8s/lib of app at v1 .*: none.yml does not exist", message)
  end)

  it("may hold the Tekton files", function()
    start()
    local run = "{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: r}, spec: {pipelineSpec: {tasks: %s}}}"
    local library =
      publish("org/lib", { ["run.yaml"] = run:format("[{name: inner, taskSpec: {steps: [{name: s, image: i}]}}]") })
    publish("org/app", { [".gitmodules"] = declare("ci", "../lib.git"), ci = library })
    local deployment = world:deploy({ tekton = { pipelineRun = "ci/run.yaml" } })
    assert.equal("inner", world:run_of(deployment).spec.pipelineSpec.tasks[1].name)
  end)

  it("may hold shared Tasks, which come as soon as its host is allowed", function()
    local task = "{apiVersion: tekton.dev/v1, kind: Task, metadata: {name: %s}, spec: {steps: [{name: s, image: i}]}}"
    start()
    local files =
      { [".gitmodules"] = declare("tasks/more", OTHER .. "/more.git"), ["tasks/a.yaml"] = task:format("own") }
    files["tasks/more"] = publish(OTHER .. "/more.git", { ["b.yaml"] = task:format("vendored") })
    world:repository("org/tasks", { ["refs/heads/main"] = files })
    local settings = world:get("ConfigMap", "itz-deployer-config", world.namespace)
    world:patch(settings, { data = { argoCDRepoURL = HOST .. "/org/tasks.git" } })
    assert.is_table(world:get("Task", "own", "default"))
    assert.is_nil(world:get("Task", "vendored", "default"))
    assert.matches(
      "submodule tasks/more of .* not among the hosts",
      world.rt.json.encode(world:events(world:get("Namespace", "default")))
    )

    world:patch(settings, { data = { gitHosts = "other.example.test" } })
    assert.is_table(world:get("Task", "vendored", "default"))
    assert.is_false(sent[OTHER .. "/more.git"])
  end)

  it("is not fetched if nothing reads it", function()
    start()
    local docs = publish("org/docs", LIBRARY)
    publish("org/app", { [".gitmodules"] = "[broken", docs = docs, ["k8s/db.yaml"] = LIBRARY["db.yaml"] })
    assert.equal("Succeeded", deploy().phase)
    assert.same({ HOST .. "/org/app.git" }, tables.sorted_keys(sent))
  end)

  for words, gitmodules in pairs({
    [".gitmodules has no URL for it"] = declare("elsewhere", "../lib.git"),
    ["`update = none`"] = declare("k8s/lib", "../lib.git", "update = none"),
    ["line 3 of .gitmodules"] = declare("k8s/lib", '"https://bea:hunter2@git.example.test/org/lib.git'),
    ["must be a relative, HTTP(S) or SSH one"] = declare("k8s/lib", "git://bea:hunter2@git.example.test/org/lib.git"),
    [OTHER .. " is not among the hosts in the setting gitHosts"] = declare("k8s/lib", "git@other.example.test:lib.git"),
    ["HTTP 404"] = declare("k8s/lib", "../gone.git"),
    ["there is no tag, branch or commit"] = declare("k8s/lib", "./"),
  }) do
    it("fails by name, and nothing is pruned, with: " .. words, function()
      start()
      local web, library = manifests.document("ConfigMap", "web"), publish("org/lib", LIBRARY)
      publish("org/app", { ["k8s/web.yaml"] = web, ["k8s/lib/db.yaml"] = LIBRARY["db.yaml"] })
      local moved = { ["k8s/web.yaml"] = web, ["k8s/lib"] = library, [".gitmodules"] = gitmodules }
      world:repository("org/app", { v2 = moved })
      assert.equal("Succeeded", deploy().phase)
      local status = manifests.upgrade(world, "v2")
      assert.equal("Failed", status.phase)
      assert.matches("submodule k8s/lib of app at v2", status.message:lower(), 1, true)
      assert.matches(words, status.message, 1, true)
      assert.not_matches("hunter2", world.rt.json.encode(status))
      assert.same({ true }, manifests.exist(world, "db"))
      assert.is_nil(sent[OTHER .. "/lib.git"])
    end)
  end

  it("that is hidden and cannot be read holds up a prune, since the object may be in it", function()
    start()
    local web = manifests.document("ConfigMap", "web")
    publish("org/app", { ["k8s/web.yaml"] = web, ["k8s/db.yaml"] = LIBRARY["db.yaml"] })
    local moved = { ["k8s/web.yaml"] = web, [".gitmodules"] = declare("k8s/.lib", OTHER .. "/lib.git") }
    moved["k8s/.lib"] = publish(OTHER .. "/lib.git", LIBRARY)
    world:repository("org/app", { v2 = moved })
    deploy()
    assert.matches("k8s/.lib of app at v2", manifests.upgrade(world, "v2").message, 1, true)
    assert.same({ true }, manifests.exist(world, "db"))
  end)

  it("is read 8 deep and no deeper", function()
    for depth, outcome in pairs({ [8] = "Rolled out 1 object", [9] = "nested more than 8 deep" }) do
      start()
      local files = LIBRARY
      for level = depth, 1, -1 do
        files = { [".gitmodules"] = declare("k8s", ("../%d.git"):format(level)), k8s = publish("org/" .. level, files) }
      end
      publish("org/app", files)
      assert.matches(outcome, deploy({ parameters = ("k8s/"):rep(depth) .. "values" }).message)
    end
  end)

  it("is one of at most 64 that are read", function()
    for count, outcome in pairs({ [64] = "Rolled out 1 object", [65] = "more than 64 submodules" }) do
      start()
      local files, empty = { [".gitmodules"] = "", ["k8s/db.yaml"] = LIBRARY["db.yaml"] }, publish("org/lib", {})
      for index = 1, count do
        files["k8s/" .. index] = empty
        files[".gitmodules"] = files[".gitmodules"] .. declare("k8s/" .. index, "../lib.git")
      end
      publish("org/app", files)
      assert.matches(outcome, deploy().message)
    end
  end)
end)

describe("a submodule's token", function()
  local OUTSIDE = HOST .. "/finance/books.git"

  for _, written in ipairs({ OUTSIDE, "../../finance/books.git", "git@git.example.test:finance/books.git" }) do
    it("is not the site's for " .. written .. ", which the namespace could not name", function()
      start({ credentialNamespaces = "default, reader" })
      with_library(written, OUTSIDE, SITE_TOKEN)
      local status = deploy(nil, "reader")
      assert.same({ "CredentialError", false }, { status.failureCategory, sent[OUTSIDE] })
      assert.matches("not under gitBaseURL", status.diagnostics[1].remediationHint)
    end)
  end

  it("does not leave what one namespace has read for another to find", function()
    start({ credentialNamespaces = "default, reader" })
    with_library(OUTSIDE, nil, SITE_TOKEN)
    assert.equal("Succeeded", deploy().phase)
    assert.equal("CredentialError", deploy(nil, "reader").failureCategory)
  end)

  it("is not the site's outside credentialNamespaces", function()
    start()
    with_library("../lib.git", "org/lib", SITE_TOKEN)
    assert.same({ "CredentialError", false }, { deploy(nil, "team").failureCategory, sent[HOST .. "/org/lib.git"] })
  end)

  it("is the gitSecret's on the release's server, and never the site's in its place", function()
    start()
    store_token("default", "git", OWN_TOKEN)
    with_library("../lib.git", "org/lib", SITE_TOKEN)
    assert.equal("CredentialError", deploy({ gitSecret = "git" }).failureCategory)
    assert.equal(OWN_TOKEN, sent[HOST .. "/org/lib.git"])
  end)

  for _, url in ipairs({ OTHER .. "/org/lib.git", HOST .. ":8443/org/lib.git", "http://git.example.test/org/lib.git" }) do
    it("is none for " .. url, function()
      for _, spec in ipairs({ {}, { gitSecret = "git" } }) do
        start({ gitHosts = "*.example.test" })
        store_token("default", "git", OWN_TOKEN)
        with_library(url)
        assert.same({ "Succeeded", false }, { deploy(spec).phase, sent[url] })
      end
    end)
  end

  it("is not asked for where gitHosts is empty", function()
    start({ gitHosts = "[]" })
    with_library("../lib.git", "org/lib")
    assert.matches("not among the hosts", deploy().message)
    assert.is_nil(sent[HOST .. "/org/lib.git"])
  end)
end)

describe("a submodule's host that is down", function()
  it("is asked again", function()
    start()
    with_library("../lib.git", "org/lib")
    world:fail({ kind = "Git", verb = "resolve", skip = 1, times = 1 })
    assert.equal("Pending", world:deploy({ manifests = { path = "k8s" } }).status.phase)
    world:advance(60)
    assert.equal("Succeeded", helpers.status(world).phase)
  end)
end)
