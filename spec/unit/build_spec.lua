-- What `make` and `make deps` do on systems other than this one, which pkg-config files and a PATH stand in for.
local files = require("spec.support.files")
local make = require("spec.support.make")
local shell = require("spec.support.shell")

local LIBRARIES = "libcurl libgit2 openssl yaml-0.1 json-c zlib libevent_core libevent_extra libevent_openssl"
  .. " libevent_pthreads"

local function pkg_config(...)
  return shell.run({ "pkg-config", ... })
end

local LUA = shell.try({ "pkg-config", "--exists", "lua5.4" }).ok and "lua5.4" or "lua"
local CJSON = shell.run({ "lua5.4", "-e", 'print((package.searchpath("cjson", package.cpath)))' })

---This machine's libraries as Fedora lays them out: `lua`, and lua-cjson as a module with no pkg-config file.
---`versions` changes some, and false takes one away.
local function fedora(versions)
  local dir = files.temp_dir()
  for name in (LIBRARIES .. " lua"):gmatch("%S+") do
    local real, version = name == "lua" and LUA or name, versions[name]
    if version ~= false then
      local text = "libdir=%s\nName: %s\nDescription:\nVersion: %s\nLibs: %s\n"
      version = version or pkg_config("--modversion", real)
      files.write(("%s/%s.pc"):format(dir, name), text:format(dir, name, version, pkg_config("--libs", real)))
    end
  end
  if versions.cjson ~= false then
    files.write(dir .. "/lua/5.4/cjson.so", files.read(CJSON))
  end
  return { PKG_CONFIG_LIBDIR = dir, PKG_CONFIG_PATH = false }
end

describe("make", function()
  local function complaints(versions)
    local built, problem = pcall(make, { "libraries" }, fedora(versions))
    assert.is_false(built)
    return problem:match(":\n(.*)\nThe release's archive")
  end

  it("links with Lua and lua-cjson under Fedora's names", function()
    local build = files.temp_dir()
    shell.run({ "cp", "-a", "build/objects", build })
    make({ "BUILD=" .. build, "--old-file=Makefile", build .. "/itz-deployer", build .. "/scripts" }, fedora({}))
    local policy = files.temp_dir({ ["site.lua"] = 'assert(require("cjson").decode("[7]")[1] == 7) return {}' })
    shell.run({ build .. "/itz-deployer", "check", "--policy-dir", policy })
  end)

  it("names each library that is too old or missing", function()
    assert.equal(
      "libcurl 7.76.1 is too old: 7.87 or later is needed.\nlibgit2 is missing: run 'make deps'.",
      complaints({ libcurl = "7.76.1", libgit2 = false })
    )
    assert.equal("lua-cjson for Lua 5.4 is missing: run 'make deps'.", complaints({ cjson = false }))
  end)

  it("takes no other Lua than 5.4", function()
    assert.equal("lua 5.3.6 is too old: 5.4 or later is needed.", complaints({ lua = "5.3.6" }))
    assert.equal("Lua 5.4 is needed, and this one is later.", complaints({ lua = "5.5.0" }))
  end)
end)

describe("tools/deps without apt", function()
  ---Runs it with only these programs, and those that every system has.
  local function deps(group, programs, env, system)
    local bin = files.temp_dir({ uname = "#!/bin/sh\necho " .. (system or "Linux") })
    local script = 'chmod +x "$0/uname" && for name; do ln -s "$(command -v "$name")" "$0"; done'
    shell.run(shell.words({ "sh", "-ec", script, bin, "bash", "dirname", "sort", "paste" }, programs))
    env.DEPLOYER_CACHE = files.temp_dir()
    env.PATH = ("%s:%s/bin"):format(bin, env.DEPLOYER_CACHE) -- with the cache on it, env.sh adds nothing
    local result = shell.try({ "tools/deps", group }, { env = env })
    return result.status, result.stderr
  end

  local COMPILER = { "cc", "make", "pkg-config" }

  it("is silent when nothing is missing", function()
    assert.same({ 0, "" }, { deps("build", COMPILER, fedora({})) })
  end)

  it("names just the packages that are missing, as dnf does", function()
    local status, words = deps("build", COMPILER, fedora({ libgit2 = false, cjson = false }))
    assert.equal(1, status)
    assert.matches("\n  sudo dnf install libgit2%-devel lua%-cjson\n$", words)
  end)

  it("names all that a bare system needs", function()
    assert.equal(
      "gcc json-c-devel libcurl-devel libevent-devel libgit2-devel libyaml-devel lua-cjson lua-devel"
        .. " make openssl-devel pkgconf-pkg-config zlib-devel",
      select(2, deps("build", {}, {})):match("dnf install (.*)\n")
    )
    local _, words = deps("test", {}, {})
    assert.matches(" openssh%-clients .*\n  sudo luarocks install busted\n  and put on PATH: umoci mmdebstrap\n", words)
  end)

  it("sends a Mac to the image", function()
    local status, words = deps("build", {}, {}, "Darwin")
    assert.equal(1, status)
    assert.matches("builds only on Linux.*container image", words)
  end)
end)
