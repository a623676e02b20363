local Git = require("spec.support.standins.git")
local files = require("spec.support.files")
local host = require("host")
local releases = require("spec.runtime.releases")
local shell = require("spec.support.shell")
local support = require("spec.runtime.support")

local ok, fails = support.ok, support.fails
local BINARY, TOKEN = arg[-1]:gsub("spec%-host$", "itz-deployer"), "tenant-t0ken"
local DEPLOYMENT = [[
apiVersion: techzone.techzone.ibm.com/v1alpha1
kind: Deployment
metadata: {name: app}
spec: {repoName: app, release: v1, manifests: {path: vendor}}
]]

local function config_map(name)
  return ("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}\n"):format(name)
end

describe("submodules that Git has added", function()
  local server, other, restore_proxies, restore_tmpdir, app, lib, inner, public, pinned, reader

  ---Adds it from its folder, and then writes down the URL that it is served at.
  local function add(parent, child, path, url)
    parent:git("-c", "protocol.file.allow=always", "submodule", "add", child.dir, path)
    parent:git("config", "--file", ".gitmodules", ("submodule.%s.url"):format(path), url)
    return parent:commit({})
  end
  local function read(path)
    return releases.ask(reader, "read", path)
  end
  local function render(folder)
    local options = { env = { KUBECONFIG = "/nonexistent" }, stdin = DEPLOYMENT }
    return shell.try({ BINARY, "render", "-", "--repo", folder }, options)
  end

  lazy_setup(function()
    server, other = Git.start({ token = TOKEN }), Git.start()
    restore_proxies, restore_tmpdir = support.without_proxies(), support.set_environment({ TMPDIR = files.temp_dir() })
    inner = server:repository("team/inner", { ["deep.yaml"] = config_map("deep") })
    public = other:repository("public", { ["open.yaml"] = config_map("open") })
    lib = server:repository("org/lib", { ["dir/a.yaml"] = config_map("pinned"), ["dir/same"] = { symlink = "a.yaml" } })
    lib:commit({ [".up"] = { symlink = "../../top" } })
    pinned = add(lib, inner, "inner", "../../team/inner.git")
    app = server:repository("org/app", {
      top = "the parent's",
      link = { symlink = "vendor/lib/dir" },
      through = { symlink = "vendor/lib/../../top" },
    })
    add(app, lib, "vendor/lib", "git@127.0.0.1:org/lib.git")
    add(app, public, "vendor/public", public.url)
    lib:commit({ ["dir/a.yaml"] = config_map("later") })
    reader = { url = app.url, token = TOKEN, ca_file = server.ca_file }
  end)
  lazy_teardown(function()
    restore_tmpdir()
    restore_proxies()
    server:stop()
    other:stop()
  end)
  after_each(host.reset)

  it("are read at the pinned commit, also nested and through links, and only when a path leads there", function()
    for _, path in ipairs({ "vendor/lib/dir/a.yaml", "link/a.yaml", "link/same" }) do
      assert.equal(config_map("pinned"), ok(read(path)))
    end
    assert.equal(config_map("deep"), ok(read("vendor/lib/inner/deep.yaml")))
    assert.same({ lib = "folder", public = "folder" }, releases.ask(reader, "list", "vendor"))
    assert.same({ ["a.yaml"] = "file", same = "link" }, releases.ask(reader, "list", "link"))
    fails("NotAFile", read("vendor/lib"))
    fails("NoSuchFile", read("vendor/lib/none"))
    assert.same({}, other:requests())
  end)

  it("are not left through a link", function()
    fails("BadPath", read("vendor/lib/.up"))
    fails("BadPath", read("through"))
  end)

  it("get no token on another server", function()
    assert.equal(config_map("open"), ok(read("vendor/public/open.yaml")))
    assert.is_table(other:requests()[1])
    for _, request in ipairs(other:requests()) do
      assert.is_nil(request.headers.authorization)
    end
    assert.is_string(server:requests()[1].headers.authorization)
  end)

  it("are all given to a pod, parents first", function()
    local rows = {}
    for index, checkout in ipairs(ok(releases.ask(reader, "checkouts"))) do
      rows[index] = { checkout.path, checkout.url, checkout.commit }
      assert.equal(checkout.url .. "/info/lfs", checkout.lfs_url)
    end
    assert.same({
      { "", app.url, app:head() },
      { "vendor/lib", lib.url, pinned },
      { "vendor/lib/inner", inner.url, inner:head() },
      { "vendor/public", public.url, public:head() },
    }, rows)
  end)

  it("are rendered from a checkout, which fails by name while one is not checked out", function()
    local result = render(app.dir)
    assert.equal(1, result.status)
    assert.matches("submodule vendor/lib/inner of .*its folder is empty.*git submodule update", result.stderr)

    local settings = { "-c", "protocol.file.allow=always", "-c", "submodule.inner.url=" .. inner.dir }
    app:git(table.unpack(shell.words(settings, { "-C", "vendor/lib", "submodule", "update", "--init" })))
    result = render(app.dir)
    assert.equal(0, result.status, result.stderr)
    for _, name in ipairs({ "pinned", "deep", "open" }) do
      assert.matches("name: " .. name, result.stdout)
    end
  end)
end)
