local Site = require("spec.support.site")
local api = require("spec.support.api")
local files = require("spec.support.files")
local images = require("spec.support.images")
local kubectl = require("spec.support.kubectl")
local make = require("spec.support.make")
local needs = require("spec.support.needs")
local shell = require("spec.support.shell")

local VERSION = files.read("Makefile"):match("VERSION := (%S+)")
local NO_CHECKOUT = { LUA_PATH = false, LUA_CPATH = false }
local REMOTE_OVERLAY = [[
resources: ["file://%s//deploy/base"]
images: [{name: itz-deployer, newName: localhost/itz-deployer, newTag: test}]
]]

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

needs.describe("node", "a Git URL", function()
  local origin
  lazy_setup(function()
    origin = files.temp_dir() .. "/itz-deployer.git"
    -- The files as they are now, and not the last commit.
    local git =
      { "git", "--git-dir", origin, "--work-tree", ".", "-c", "user.name=spec", "-c", "user.email=spec@example.test" }
    shell.run({ "git", "init", "--quiet", "--bare", origin })
    shell.run(shell.words(git, { "add", "--all" }))
    shell.run(shell.words(git, { "commit", "--quiet", "--no-gpg-sign", "--message=Release" }))
  end)

  it("installs with `kubectl apply -k`, and runs a playbook", function()
    images.load_operator()
    local overlay = files.temp_dir({ ["kustomization.yaml"] = REMOTE_OVERLAY:format(origin) })
    local site = Site.start({ operator = false })
    finally(function()
      make({ "undeploy" })
      kubectl.run({ "delete", "namespace", "itz-deployer" })
      site:stop()
    end)
    kubectl.run({ "apply", "--server-side", "--force-conflicts", "-k", overlay }, { cwd = "/" })
    local settings = api.get("ConfigMap", Site.SETTINGS, site.operator_namespace).data
    api.create("ConfigMap", Site.SETTINGS, { data = settings }, "itz-deployer")
    site:deploy("remote", { ansible = { ansiblePlaybook = "playbook.yml" } })
    assert.equal(site.app:head(), site:wait("remote", "Succeeded", nil, 120).commit)
  end)

  it("builds, and runs a playbook once the clone is gone", function()
    local clone, prefix = files.temp_dir(), files.temp_dir()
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

  it("build the tools, and the runner for another platform without this machine's clients", function()
    assert.equal(
      "build --tag t:1 --platform linux/arm64 --file deploy/Containerfile --target tools .\n"
        .. "build --tag r:1 --platform linux/arm64 --file deploy/runner/Containerfile build/runner\n",
      calls_of("podman", { "tools-build", "runner-build", "TOOLS_IMG=t:1", "RUNNER_IMG=r:1", "PLATFORM=linux/arm64" })
    )
    assert.equal("fetch-clients", shell.run({ "ls", "build/runner" }))
  end)

  it("save it for `dist` in each tool's way", function()
    local folder = files.temp_dir({ [("itz-deployer_%s_linux_amd64.tar.gz"):format(VERSION)] = "" })
    local dist = { "dist", "--assume-old=deb", "--assume-old=archive", "--assume-old=chart", "DIST=" .. folder }
    assert.matches("\nsave %-%-output %S+_image.tar example.test/a:1\n", calls_of("docker", dist))
    assert.matches(
      "\npush example.test/a:1 docker%-archive:%S+_image.tar:example.test/a:1\n",
      calls_of("buildah", dist)
    )
  end)
end)

describe("the runner's clients", function()
  local mirror, env
  before_each(function()
    local KUBECTL = "v1.34.3/bin/linux/arm64/kubectl"
    mirror =
      files.temp_dir({ [KUBECTL] = "#!/bin/sh\necho kubectl\n", ["linux-arm64/helm"] = "#!/bin/sh\necho helm\n" })
    local publish = [[chmod +x linux-arm64/helm && tar -czf "$1" linux-arm64 &&
      sha256sum "$1" >"$1.sha256sum" && sha256sum "$0" | head -c 64 >"$0.sha256"]]
    shell.run({ "sh", "-c", publish, KUBECTL, "helm-v4.2.0-linux-arm64.tar.gz" }, { cwd = mirror })
    env = { KUBERNETES_RELEASES = "file://" .. mirror, HELM_RELEASES = "file://" .. mirror }
  end)

  it("are downloaded for the image's architecture", function()
    local folder = files.temp_dir()
    assert.equal("kubectl\nhelm", shell.run({ "deploy/runner/fetch-clients", folder, "arm64" }, { env = env }))
    assert.equal("kubectl", shell.run({ folder .. "/oc" }))
  end)

  it("are refused if they do not match their checksums", function()
    files.write(mirror .. "/v1.34.3/bin/linux/arm64/kubectl", "cut short")
    local folder = files.temp_dir()
    local result = shell.try({ "deploy/runner/fetch-clients", folder, "arm64" }, { env = env })
    assert.matches("kubectl does not match its checksum", result.stderr)
    assert.same({ false, "" }, { result.ok, shell.run({ "ls", folder }) })
  end)
end)

describe("make manifests", function()
  it("needs no more than the POSIX tools that macOS has too", function()
    local bin = files.temp_dir()
    local link = [[for name in bash kubectl make timeout; do ln -s "$(command -v $name)" .; done
      for name in awk cat dirname env mktemp rm sed; do ln -s "$(command -v busybox)" $name; done]]
    shell.run({ "sh", "-c", link }, { cwd = bin })
    local arguments = { "manifests", "COMPONENTS=monitoring" }
    assert.equal(make(arguments), make(arguments, { PATH = bin }))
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
