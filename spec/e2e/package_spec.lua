local Site = require("spec.support.site")
local files = require("spec.support.files")
local make = require("spec.support.make")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local NO_CHECKOUT = { LUA_PATH = false, LUA_CPATH = false }

local function assert_runs_a_playbook(prefix)
  local site = Site.start({ operator = { binary = prefix .. "/bin/itz-deployer", cwd = "/", env = NO_CHECKOUT } })
  finally(function()
    site:stop()
  end)
  site:deploy("installed", { ansible = { ansiblePlaybook = "playbook.yml" } })
  assert.equal(site.app:head(), site:wait("installed", "Succeeded").commit)
end

describe("the Debian package", function()
  local package, root
  lazy_setup(function()
    root = files.temp_dir()
    package = make({ "deb", "DIST=" .. files.temp_dir() })
    shell.run({ "dpkg-deb", "--extract", package, root })
  end)

  it("names its libraries, and links to nothing outside itself", function()
    local depends = shell.run({ "dpkg-deb", "--field", package, "Depends" })
    for _, name in ipairs({ "libgit2", "libcurl4", "liblua5.4", "lua-cjson", "ca-certificates" }) do
      assert.matches(name, depends, 1, true)
    end
    local targets = shell.run({ "find", root, "-type", "l", "-exec", "realpath", "-e", "{}", "+" })
    local inside = {}
    for target in targets:gmatch("[^\n]+") do
      inside[target] = true
    end
    assert.same(
      { [root .. "/usr/share/itz-deployer/scripts"] = true, [root .. "/usr/bin/itz-deployer"] = true },
      inside
    )
  end)

  it("has manifests that build, and a kit that runs a site's specs", function()
    local manifests = shell.run({ "kubectl", "kustomize", root .. "/usr/share/itz-deployer/deploy/base" })
    assert.matches("kind: CustomResourceDefinition", manifests)
    local specs = files.temp_dir({
      ["site_spec.lua"] = [[it("runs", function()
        local world = require("deployer.mock").new()
        assert.equal("Succeeded", world:finish(world:deploy()).status.phase)
      end)]],
    })
    local output = shell.run({ root .. "/usr/bin/itz-deployer-test" }, { cwd = specs, env = NO_CHECKOUT })
    assert.matches("1 success / 0 failures / 0 errors", (output:gsub("\27%[[%d;]*m", "")))
  end)

  needs.it("node", "runs a playbook", function()
    assert_runs_a_playbook(root .. "/usr")
  end)
end)

needs.describe("node", "a build from a Git URL", function()
  it("runs a playbook once its source is gone", function()
    local origin, clone, prefix = files.temp_dir(), files.temp_dir(), files.temp_dir()
    -- The files as they are now, and not the last commit.
    local git =
      { "git", "--git-dir", origin, "--work-tree", ".", "-c", "user.name=spec", "-c", "user.email=spec@example.test" }
    shell.run({ "git", "init", "--quiet", "--bare", origin })
    shell.run(shell.words(git, { "add", "--all" }))
    shell.run(shell.words(git, { "commit", "--quiet", "--no-gpg-sign", "--message=Release" }))
    shell.run({ "git", "clone", "--quiet", "file://" .. origin, clone })
    make({ "-C", clone, "-j" .. shell.run({ "nproc" }), "install-bin", "PREFIX=" .. prefix, "CFLAGS=-O0" })
    shell.run({ "rm", "-rf", clone })
    assert_runs_a_playbook(prefix)
  end)
end)

describe("the image targets", function()
  local function calls_of(tool, arguments)
    local folder = files.temp_dir({ [tool] = '#!/bin/sh\necho "$*" >>"$0.log"\n' })
    shell.run({ "chmod", "+x", folder .. "/" .. tool })
    make(shell.words(arguments, { "IMG=example.test/a:1", "CONTAINER_TOOL=" .. folder .. "/" .. tool }))
    return files.read(("%s/%s.log"):format(folder, tool))
  end

  it("build and push IMG, on the base that is asked for", function()
    assert.equal(
      "build --tag example.test/a:1 --build-arg BASE_IMAGE=b --file deploy/Containerfile .\npush example.test/a:1\n",
      calls_of("podman", { "docker-build", "docker-push", "BASE_IMAGE=b" })
    )
  end)

  it("save it for `dist` in each tool's way", function()
    local dist = { "dist", "--assume-old=deb", "DIST=" .. files.temp_dir() }
    assert.matches("\nsave %-%-output %S+_image.tar example.test/a:1\n", calls_of("docker", dist))
    assert.matches(
      "\npush example.test/a:1 docker%-archive:%S+_image.tar:example.test/a:1\n",
      calls_of("buildah", dist)
    )
  end)
end)

describe("make install", function()
  it("uses the kubectl that `make deps` fetched", function()
    local cache = files.temp_dir({ ["bin/kubectl"] = '#!/bin/sh\necho "fetched $1"\n' })
    shell.run({ "chmod", "+x", cache .. "/bin/kubectl" })
    local env = { DEPLOYER_CACHE = cache, KUBEBUILDER_ASSETS = false, KUBECONFIG = "/dev/null" }
    assert.equal("fetched apply\nfetched wait", make({ "install" }, env))
  end)
end)
