local Git = require("spec.support.standins.git")
local files = require("spec.support.files")
local host = require("host")
local noise = require("spec.support.noise")
local shell = require("spec.support.shell")
local support = require("spec.runtime.support")

local ok, fails, fails_for_now = support.ok, support.fails, support.fails_for_now
local git = support.waiting(support.rt.git)
local TOKEN = "git-t0ken"

describe("rt.git", function()
  local server, cache, restore_proxies, restore_tmpdir, repository, remote, first
  local made = 0

  local function remote_with(fields)
    return setmetatable(fields, { __index = remote })
  end
  local function resolve(revision, options)
    return ok(git.resolve(remote, revision, options)).commit
  end
  local function operations(operation)
    return support.metric(('itz_deployer_git_operations_total{operation="%s",result="Success"}'):format(operation))
  end
  local function cached_packs()
    local packs = {}
    for path in shell.run({ "find", cache, "-name", "*.pack" }):gmatch("[^\n]+") do
      table.insert(packs, path)
    end
    return packs
  end

  lazy_setup(function()
    server, cache = Git.start({ token = TOKEN }), files.temp_dir()
    restore_proxies, restore_tmpdir = support.without_proxies(), support.set_environment({ TMPDIR = cache })
  end)
  lazy_teardown(function()
    host.reset()
    restore_tmpdir()
    restore_proxies()
    server:stop()
  end)
  before_each(function()
    host.reset()
    made = made + 1
    repository = server:repository("org/app" .. made)
    first = repository:commit({ ["a.txt"] = "one\0", ["dir/b.txt"] = "two" })
    remote = { url = repository.url, username = "x-oauth-basic", ca = files.read(server.ca_file) }
    remote.password = support.rt.secret.wrap(TOKEN)
  end)

  it("resolves tags before branches, annotated tags, full refs and commit ids", function()
    local tip = repository:branch("same", { ["a.txt"] = "branch" })
    repository:tag("same")
    repository:annotated_tag("inner", tip)
    repository:annotated_tag("outer", "inner")
    assert.same({ commit = first, ref = "refs/tags/same" }, git.resolve(remote, "same"))
    assert.same({ commit = tip, ref = "refs/heads/same" }, git.resolve(remote, "refs/heads/same"))
    assert.same({ tip, first, first }, { resolve("outer"), resolve("main"), resolve("HEAD") })
    assert.same({ commit = tip }, git.resolve(remote, tip:upper()))
    assert.equal("branch", git.read(remote, tip, "a.txt"))
  end)

  it("lists tags, peeled, and branches from one shared listing, and fetches nothing", function()
    local tip = repository:branch("fix/a", { ["a.txt"] = "branch" })
    repository:tag("v1")
    repository:annotated_tag("inner", tip)
    repository:annotated_tag("app/outer", "inner")
    local listings, fetches = operations("list"), operations("fetch")
    assert.same({ v1 = first, inner = tip, ["app/outer"] = tip }, git.tags(remote))
    repository:tag("v2")
    assert.same({ main = first, ["fix/a"] = tip }, git.branches(remote))
    assert.is_nil(git.tags(remote).v2)
    assert.same({ listings + 1, fetches }, { operations("list"), operations("fetch") })

    fails("Unauthorized", git.tags(remote_with({ password = "wrong" })))
    assert.equal(first, git.tags(remote, { fresh = true }).v2)
    repository:tag("v3")
    host.skip(61)
    assert.equal(first, git.tags(remote).v3)
  end)

  it("finds a commit that is no ref's tip, by its whole or short id", function()
    repository:commit({ ["a.txt"] = "later" })
    for _, allowed in ipairs({ "false", "true" }) do
      repository:git("config", "uploadpack.allowReachableSHA1InWant", allowed)
      host.reset()
      assert.equal("one\0", git.read(remote, first, "a.txt"))
      fails("NoSuchRef", git.resolve(remote, ("1"):rep(40)))
    end
    host.reset()
    assert.equal(first, resolve(first:sub(1, 7)))
  end)

  it("says when a revision is no commit", function()
    repository:tag("blob", repository:git("rev-parse", "HEAD:a.txt"))
    for _, revision in ipairs({ "v9", "", "*", "main~1", first:sub(1, 6), "1234567", "blob" }) do
      fails("NoSuchRef", git.resolve(remote, revision))
    end
    fails("NoSuchRef", git.resolve(remote_with({ url = server:repository("org/empty").url }), "main"))
  end)

  it("follows paths and links, but never out of the repository", function()
    repository:git("update-index", "--add", "--cacheinfo", "160000," .. first .. ",module")
    shell.run({ "mkdir", repository.dir .. "/module" })
    local commit = repository:commit({
      ["dir/up"] = { symlink = "../a.txt" },
      ["dir/inside"] = { symlink = "../module/a" },
      folder = { symlink = "dir" },
      loop = { symlink = "loop" },
      out = { symlink = "../a.txt" },
      absolute = { symlink = "/a.txt" },
    })
    for _, path in ipairs({ "./a.txt", "/a.txt", "dir//../a.txt", "dir/up", "folder/up" }) do
      assert.equal("one\0", ok(git.read(remote, commit, path)))
    end
    for _, path in ipairs({ "../a.txt", "out", "absolute", "loop", ("a/"):rep(3000) }) do
      fails("BadPath", git.read(remote, commit, path))
    end
    for _, path in ipairs({ "none", "a.txt/b" }) do
      fails("NoSuchFile", git.read(remote, commit, path))
    end
    local inside = fails("InSubmodule", git.read(remote, commit, "dir/inside/b/c")).submodule
    assert.same({ path = "module", commit = first, rest = "a/b/c" }, inside)
    fails("NotAFile", git.read(remote, commit, "dir"))
    fails("NotAFolder", git.list(remote, commit, "a.txt"))
    assert.same({ ["b.txt"] = "file", inside = "link", up = "link" }, git.list(remote, commit, "folder"))
    local root = git.list(remote, commit, "")
    assert.same({ "folder", "submodule" }, { root.dir, root.module })
  end)

  it("limits the size of a file", function()
    fails("TooLarge", git.read(remote, repository:commit({ big = ("x"):rep(16 * 1024 * 1024 + 1) }), "big"))
  end)

  it("trusts a listing for 60 s for a tag, unless asked for a fresh one", function()
    repository:tag("v1")
    resolve("v1")
    local second = repository:commit({})
    repository:tag("v1")
    assert.equal(first, resolve("v1"))
    host.skip(61)
    assert.equal(second, resolve("v1"))
    repository:tag("v1", first)
    assert.equal(first, resolve("v1", { fresh = true }))
  end)

  it("lists again for a branch and for a miss, but not to read at a commit", function()
    resolve("main")
    local second = repository:commit({})
    assert.equal(second, resolve("main"))
    repository:tag("new")
    assert.equal(second, resolve("new"))
    host.skip(1000)
    server:clear_requests()
    assert.equal("two", git.read(remote, second, "dir/b.txt"))
    assert.same({}, server:requests())
  end)

  it("gets over a tag that moved after it was listed", function()
    repository:tag("v1")
    repository:tag("v2", repository:branch("gone", { c = "c" }))
    resolve("v1")
    repository:git("branch", "-D", "gone")
    repository:tag("v2", first)
    fails_for_now("Unavailable", git.resolve(remote, "v2"))
    assert.equal(first, resolve("v2"))
  end)

  it("reads a commit whose listed branch is gone, if another ref reaches it", function()
    local tip = repository:branch("old", { c = "c" })
    resolve("main")
    repository:git("branch", "--move", "old", "new")
    assert.equal("c", ok(git.read(remote, tip, "c")))
  end)

  it("fetches only what is new", function()
    local big = noise(2000000)
    assert.is_true(big == git.read(remote, repository:commit({ big = big }), "big"))
    repository:commit({ small = "s" })
    assert.equal("s", git.read(remote, resolve("main"), "small"))
    local packs = cached_packs()
    assert.equal(2, #packs)
    assert.is_true(#files.read(packs[1]) + #files.read(packs[2]) < #big * 1.1)
  end)

  it("tells other credentials nothing from the cache", function()
    repository:tag("v1")
    resolve("v1")
    local stranger = remote_with({ password = "wrong-t0ken" })
    fails("Unauthorized", git.resolve(stranger, "v1"))
    fails("Unauthorized", git.read(stranger, first, "a.txt"))
  end)

  it("wants a trusted certificate, an HTTP URL and a repository", function()
    fails("Certificate", git.resolve({ url = remote.url }, "main"))
    fails("Invalid", git.resolve({ url = "file://" .. repository.dir }, "main"))
    fails("NotFound", git.resolve(remote_with({ url = server.url .. "/org/none.git" }), "main"))
    assert.equal(first, ok(git.resolve(remote_with({ url = remote.url .. "/" }), "main")).commit)
  end)

  it("fails at once, by name, for a SHA-256 repository and for a shallow one", function()
    repository:commit({})
    repository:git("clone", "--bare", "--depth=1", "file://" .. repository.dir, server.root .. "/shallow")
    repository:git("init", "--object-format=sha256", "--initial-branch=main", server.root .. "/sha256")
    repository:git("-C", server.root .. "/sha256", "commit", "--allow-empty", "--message=First")
    for _, name in ipairs({ "shallow", "sha256" }) do
      local failure = fails("Unsupported", git.resolve(remote_with({ url = server.url .. "/" .. name }), "main"))
      assert.matches("SHA-256 or is a shallow clone", failure.message, 1, true)
    end
  end)

  it("fetches again when its copy is damaged or gone", function()
    resolve("main")
    local pack = cached_packs()[1]
    os.remove(pack)
    files.write(pack, "damage")
    assert.equal("two", ok(git.read(remote, first, "dir/b.txt")))
    host.reset()
    resolve("main")
    shell.run({ "rm", "-r", cached_packs()[1]:match("^(.*/itz%-deployer%-git%-%w+)") })
    assert.equal("two", ok(git.read(remote, first, "dir/b.txt")))
  end)

  it("fetches again when a pack is cut short between two reads", function()
    assert.equal("two", ok(git.read(remote, "main", "dir/b.txt")))
    local pack = cached_packs()[1]
    shell.run({ "chmod", "u+w", pack })
    shell.run({ "truncate", "--size=0", pack })
    assert.equal("two", ok(git.read(remote, "main", "dir/b.txt")))
  end)

  it("loads each tree about once, in a walk over many folders", function()
    local contents, count = {}, 300
    for index = 1, count do
      contents[("wide/%d/file"):format(index)] = tostring(index)
    end
    local wide = remote_with({ url = server:repository("org/wide", contents).url })
    local commit, before = ok(git.resolve(wide, "main")).commit, host.git_loads()
    for index = 1, count do
      assert.same({ file = "file" }, ok(git.list(wide, commit, "wide/" .. index)))
      assert.equal(tostring(index), ok(git.read(wide, commit, ("wide/%d/file"):format(index))))
    end
    assert.is_true(host.git_loads() - before < 1.5 * count)
  end)

  it("removes its cache, and one that a killed process left", function()
    local abandoned = files.write(cache .. "/itz-deployer-git-abc123/1/file", "")
    resolve("main")
    assert.is_nil(files.read(abandoned))
    host.reset()
    assert.same({}, cached_packs())
  end)

  describe("under faults", function()
    after_each(function()
      server:clear_faults()
    end)

    it("follows a redirect, with the token only to the same origin", function()
      server:fault({ path = "^/old", redirect = remote.url .. "/info/refs?service=git-upload-pack" })
      assert.equal("two", ok(git.read(remote_with({ url = server.url .. "/old" }), "main", "dir/b.txt")))

      local other = Git.start()
      finally(function()
        other:stop()
      end)
      local moved = other:repository("org/moved", { a = "moved" })
      server:fault({ redirect = moved.url .. "/info/refs?service=git-upload-pack" })
      assert.equal("moved", ok(git.read(remote, "main", "a")))
      local requests = other:requests()
      assert.equal("POST", requests[#requests].method)
      for _, request in ipairs(requests) do
        assert.is_nil(request.credentials)
      end
    end)

    it("refuses a redirect to plain HTTP", function()
      server:fault({ redirect = remote.url:gsub("^https", "http") })
      fails("Invalid", git.resolve(remote, "main"))
    end)

    for _, method in ipairs({ "GET", "POST" }) do
      it("classifies the faults of a " .. method .. ", and recovers", function()
        local function under(fault)
          fault.method, fault.times = method, 1
          server:fault(fault)
          return git.resolve(remote, "main")
        end
        fails("Forbidden", under({ status = 403 }))
        assert.equal(7, fails_for_now("TooManyRequests", under({ status = 429, retry_after = 7 })).after)
        assert.equal(7, fails_for_now("Forbidden", under({ status = 403, retry_after = 7 })).after)
        fails_for_now("Unavailable", under({ status = 502 }))
        fails_for_now("BadReply", under({ html = true }))
        fails_for_now("Unavailable", under({ cut = "body" }))
        assert.equal(first, resolve("main"))
      end)

      it("times out when a " .. method .. " stalls", function()
        for _, stage in ipairs({ "reply", "body" }) do
          server:fault({ method = method, stall = stage })
          fails_for_now("Timeout", git.resolve(remote_with({ timeout = 0.4 }), "main"))
          server:clear_faults()
        end
      end)
    end

    it("keeps what it has when the network fails a fetch", function()
      resolve("main")
      repository:commit({ c = "c" })
      server:fault({ method = "POST", cut = "body" })
      fails_for_now("Unavailable", git.resolve(remote, "main"))
      local fetches = operations("fetch")
      assert.equal("two", ok(git.read(remote, first, "dir/b.txt")))
      assert.equal(fetches, operations("fetch"))
    end)

    it("does not answer a 429 for one commit by asking for everything", function()
      repository:git("config", "uploadpack.allowReachableSHA1InWant", "true")
      repository:commit({})
      server:fault({ method = "POST", status = 429, times = 1 })
      fails_for_now("TooManyRequests", git.resolve(remote, first))
    end)
  end)
end)
