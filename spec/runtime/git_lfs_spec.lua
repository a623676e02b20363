local Gitea = require("spec.support.gitea")
local files = require("spec.support.files")
local host = require("host")
local needs = require("spec.support.needs")
local releases = require("spec.runtime.releases")
local shell = require("spec.support.shell")
local support = require("spec.runtime.support")

local ok, fails = support.ok, support.fails
local BINARY, MIB = arg[-1]:gsub("spec%-host$", "itz-deployer"), 1024 * 1024

needs.describe("gitea", "files that git-lfs has pushed to Gitea", function()
  local gitea, restore_proxies, restore_tmpdir, reader, app
  local LARGEST, BINARY_FILE = ("0123456789abcdef"):rep(MIB), "\0\1\255\r\n"

  ---A private repository in which every *.bin is in LFS.
  local function push(name, contents, prepare)
    local repository = gitea:repository(name, { [".gitattributes"] = "*.bin filter=lfs -text\n" })
    repository:git("lfs", "install", "--local")
    if prepare then
      prepare(repository)
    end
    repository:commit(contents)
    repository:git("config", "lfs.allowIncompletePush", "true")
    gitea:push(repository)
    return repository
  end
  local function read(path)
    return releases.ask(reader, "read", path)
  end

  lazy_setup(function()
    restore_proxies, restore_tmpdir = support.without_proxies(), support.set_environment({ TMPDIR = files.temp_dir() })
    gitea = Gitea.start()
    reader = { token = gitea:add_user("bea"), ca_file = gitea.ca_file }
    local lib = push("bea/lib", { ["inner.bin"] = "the submodule's" })
    app = push("bea/app", {
      ["small.bin"] = BINARY_FILE,
      ["empty.bin"] = "",
      ["largest.bin"] = LARGEST,
      ["larger.bin"] = LARGEST .. "!",
      ["lost.yaml"] = ("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 9\n"):format(("a"):rep(64)),
      link = { symlink = "small.bin" },
      [".gitmodules"] = '[submodule "lib"]\npath = lib\nurl = ../lib\n',
    }, function(repository)
      shell.run({ "mkdir", repository.dir .. "/lib" })
      repository:git("update-index", "--add", "--cacheinfo", ("160000,%s,lib"):format(lib:head()))
    end)
    reader.url = app.url
  end)
  lazy_teardown(function()
    restore_tmpdir()
    restore_proxies()
    gitea:stop()
  end)
  after_each(host.reset)

  it("are read as they were written, also through a link and in a submodule", function()
    assert.matches("^version https://git%-lfs", app:git("show", "HEAD:small.bin"))
    assert.same({ BINARY_FILE, BINARY_FILE, "" }, { ok(read("small.bin")), ok(read("link")), ok(read("empty.bin")) })
    assert.equal("the submodule's", ok(read("lib/inner.bin")))
  end)

  it("may have 16 MiB and no more", function()
    assert.is_true(LARGEST == ok(read("largest.bin")))
    assert.matches("^larger.bin, in the Git LFS of .* larger than", fails("TooLarge", read("larger.bin")).message)
  end)

  it("fail by name if they were never uploaded", function()
    local failure = fails("NotServed", read("lost.yaml"))
    assert.matches("lost.yaml, in the Git LFS of .* answered 404", failure.message)
    assert.matches("git lfs push", failure.hint)
  end)
end)

describe("itz-deployer render", function()
  it("takes no LFS pointer for the parameters", function()
    local folder = files.temp_dir()
    files.write(folder .. "/k8s/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
    files.write(folder .. "/p.yaml", shell.run({ "git", "lfs", "pointer", "--file=README.md" }))
    local result = shell.try({ BINARY, "render", "-", "--repo", folder }, {
      env = { KUBECONFIG = "/nonexistent" },
      stdin = "{apiVersion: techzone.techzone.ibm.com/v1alpha1, kind: Deployment, metadata: {name: app},"
        .. " spec: {repoName: app, release: v1, parameters: p.yaml, manifests: {path: k8s}}}",
    })
    assert.equal(1, result.status)
    assert.matches("p.yaml is a pointer into Git LFS.*git lfs pull", result.stderr)
  end)
end)
