local Git = require("spec.support.standins.git")
local Http = require("spec.support.standins.http")
local files = require("spec.support.files")
local host = require("host")
local packs = require("spec.support.packs")
local shell = require("spec.support.shell")
local support = require("spec.runtime.support")

local ok, fails, fails_for_now = support.ok, support.fails, support.fails_for_now
local git = support.waiting(support.rt.git)
local KIB, MIB = 1024, 1024 * 1024

local function noise(size)
  local source = assert(io.open("/dev/urandom", "rb"))
  local bytes = source:read(size)
  source:close()
  return bytes
end

describe("rt.git", function()
  local server, cache, restore_proxies, restore_tmpdir
  local made = 0

  ---A new repository, which also serves as a remote.
  local function repository(contents)
    made = made + 1
    return server:repository("org/app" .. made, contents or { a = "small" })
  end
  local function cached(name)
    local paths = {}
    for path in shell.try({ "find", cache, "-name", name }).stdout:gmatch("[^\n]+") do
      table.insert(paths, path)
    end
    return paths
  end
  ---Whether reading took a fetch.
  local function fetches(remote)
    local series = 'itz_deployer_git_operations_total{operation="fetch",result="Success"}'
    local before = support.metric(series)
    assert.equal("small", ok(git.read(remote, "main", "a")))
    return support.metric(series) > before
  end

  ---Resolves in the background, and returns a function that waits for the results.
  local function start_resolving(remote)
    local results
    host.start(function(rt)
      results = table.pack(rt.git.resolve(remote, "main"))
    end)
    return function(timeout)
      support.await("an answer", function()
        return results
      end, timeout)
      return results[1], results[2]
    end
  end
  local function await_stalls(standin, count)
    support.await(count .. " stalled requests", function()
      return #standin:stalls() == count
    end)
  end

  lazy_setup(function()
    server, cache = Git.start({ tls = false }), files.temp_dir()
    restore_proxies, restore_tmpdir = support.without_proxies(), support.set_environment({ TMPDIR = cache })
  end)
  lazy_teardown(function()
    restore_tmpdir()
    restore_proxies()
    server:stop()
  end)
  after_each(function()
    server:clear_faults()
    host.reset()
    host.git_limits()
  end)

  describe("given a pack", function()
    local remote
    local base = packs.entry("blob", "base")
    local function delta(result, distance)
      return packs.entry("ofs_delta", packs.number(4) .. packs.number(result), { base = string.char(distance) })
    end
    local function resolve_with(pack)
      packs.serve(server, pack)
      return git.resolve(remote, "main")
    end

    lazy_setup(function()
      remote = repository()
    end)

    -- None has the content that it claims, so each is refused on its claim alone.
    for words, pack in pairs({
      ["more than 1000000 objects"] = packs.pack({}, 1000001),
      ["unpacks to more than 8192 MiB"] = packs.pack({ packs.entry("blob", "", { size = 8192 * MIB + 1 }) }),
      ["a tree larger than 16 MiB"] = packs.pack({ packs.entry("tree", "", { size = 16 * MIB + 1 }) }),
      ["a commit larger than 16 MiB"] = packs.pack({ packs.entry("commit", "", { size = 16 * MIB + 1 }) }),
    }) do
      it("refuses it with: " .. words, function()
        assert.matches(words, fails("TooLarge", resolve_with(pack)).message)
        assert.same({}, cached("pack*_*"))
      end)
    end

    it("refuses a few kilobytes of deltas that would unpack to gigabytes", function()
      local entries = {}
      for index = 1, 513 do
        entries[index] = base .. delta(16 * MIB, #base)
      end
      assert.matches("unpacks to more", fails("TooLarge", resolve_with(packs.pack(entries, 2 * #entries))).message)
    end)

    it("never builds a delta's result of a terabyte", function()
      packs.serve(server, packs.pack({ base, delta(MIB * MIB, #base) }))
      assert.equal("small", ok(git.read(remote, "main", "a")))
      assert.equal(1, #cached("omissions"))
    end)

    it("takes a malformed one for a transient fault", function()
      for _, pack in ipairs({
        "KCAP" .. packs.pack({ base }):sub(5),
        packs.pack({ packs.entry("blob", "longer than it says", { size = 1 }) }),
        packs.pack({ packs.entry("blob", "shorter", { size = 100 }) }),
        packs.pack({ base, delta(4, #base - 1) }),
        packs.pack({ delta(4, 100) }),
        packs.pack({ base, packs.entry("ofs_delta", "\200", { base = string.char(#base) }) }),
        packs.pack({ ("\255"):rep(40) }),
        packs.pack({ base }, 2),
        packs.pack({ base }) .. "more",
      }) do
        fails_for_now("BadReply", resolve_with(pack))
      end
      assert.is_true(fetches(remote))
    end)
  end)

  it("stores no file that is too large to read, nor its other versions, and reads all the rest", function()
    local big, text = ("x"):rep(16 * MIB), noise(20 * KIB)
    local remote = repository({ a = "small", big = big .. "12", z = text .. "12" })
    local first = remote:head()
    local second = remote:commit({ big = big .. "1", z = text .. "1" })
    assert.is_true(fetches(remote))
    local third = remote:commit({ big = big .. "123", z = text .. "123" })
    for commit, ending in pairs({ [first] = "12", [second] = "1", [third] = "123" }) do
      assert.is_true(text .. ending == ok(git.read(remote, commit, "z")))
      assert.matches("^big is larger than 16777216 bytes", fails("TooLarge", git.read(remote, commit, "big")).message)
    end
    assert.equal(2, #cached("*.pack"))
    for _, pack in ipairs(cached("*.pack")) do
      assert.is_true(#files.read(pack) < 30 * KIB)
      assert.not_matches("blob +1677", shell.run({ "git", "verify-pack", "--verbose", pack }))
    end
  end)

  describe("from a server without ofs-delta", function()
    ---Real Git, with that capability taken out of its listing. It then names each delta's base by id.
    local function without_ofs_delta(remote)
      local listing = shell.run({ "git", "upload-pack", "--stateless-rpc", "--advertise-refs", remote.dir })
      local offered, count = listing:gsub(" ofs%-delta ", " xxx-xxxxx ")
      assert.equal(1, count)
      server:fault({
        method = "GET",
        body = "001e# service=git-upload-pack\n0000" .. offered,
        content_type = "application/x-git-upload-pack-advertisement",
      })
    end

    it("fetches a file that grew past the limit, and reads another whose versions have the same sizes", function()
      local remote, versions = repository(), {}
      remote:git("config", "core.compression", "0")
      local grown, twin = noise(MIB), noise(MIB)
      -- Each version has most in common with the next, so Git sends it as a delta on that.
      for _, added in ipairs({ 64 * KIB, 64 * KIB, 64 * KIB, 16 * MIB }) do
        grown = grown:sub(32 * KIB) .. noise(added)
        twin = added < MIB and twin:sub(32 * KIB) .. noise(added) or twin
        versions[remote:commit({ grown = grown, twin = twin })] = twin
      end
      without_ofs_delta(remote)
      assert.is_true(fetches(remote))
      for commit, content in pairs(versions) do
        assert.is_true(content == ok(git.read(remote, commit, "twin")))
      end
      fails("TooLarge", git.read(remote, "main", "grown"))
      local loose = shell.run({ "find", cache, "-type", "f", "-path", "*/objects/??/*" })
      assert.not_equal("", loose, "no delta was set aside and built")
    end)
  end)

  it("builds deltas with little of the pack in memory, and asks for no thin pack", function()
    local contents = { a = "small" }
    for index = 1, 16 do
      contents["file" .. index] = noise(MIB)
    end
    local remote = repository({ a = "small" })
    remote:git("config", "core.compression", "0")
    remote:git("config", "pack.window", "2")
    remote:commit(contents)
    for name, content in pairs(contents) do
      contents[name] = name ~= "a" and content .. "more" or nil
    end
    remote:commit(contents)
    local script = files.temp_file([[
      local host, most, done = require("host"), 0, false
      host.start(function(rt) done = rt.git.resolve({ url = arg[1] }, "main") or os.exit(1) end)
      while not done do
        host.turn(0.005)
        local maps = io.open("/proc/self/maps")
        most = math.max(most, select(2, maps:read("a"):gsub("/objects/pack/", "")))
        maps:close()
      end
      print(most)
    ]])
    server:clear_requests()
    local windows = tonumber(shell.run({ arg[-1], script, remote.url }))
    assert.is_true(windows < 13, windows) -- of 1 MiB each
    local request = table.remove(server:requests()).body
    assert.matches("ofs%-delta", request)
    assert.not_matches("thin%-pack", request)
  end)

  it("limits a download and a listing, and asks no second time", function()
    local remote = repository({ a = noise(2 * MIB) })
    local old = remote:head()
    remote:commit({})
    remote:git("config", "uploadpack.allowReachableSHA1InWant", "true")
    host.git_limits({ pack_bytes = MIB })
    server:clear_requests()
    assert.matches("repository is larger than 1 MiB", fails("TooLarge", git.resolve(remote, old)).message)
    assert.equal(1, #server:requests(function(request)
      return request.method == "POST"
    end))
    host.git_limits({ listing_bytes = 100 })
    assert.matches("list of refs", fails("TooLarge", git.resolve(remote, "main")).message)
  end)

  it("follows 8 links and a path of 4 KiB, and no more", function()
    local contents = { link0 = "small" }
    for index = 1, 9 do
      contents["link" .. index] = { symlink = "link" .. index - 1 }
    end
    local remote, longest = repository(contents), ("/"):rep(4 * KIB - #"link8") .. "link8"
    assert.equal("small", ok(git.read(remote, "main", longest)))
    assert.matches("8 symbolic links", fails("BadPath", git.read(remote, "main", "link9")).message)
    fails("BadPath", git.read(remote, "main", "/" .. longest))
  end)

  it("gives up after 30 s of silence", function()
    server:fault({ method = "POST", stall = "reply" })
    local answer = start_resolving(repository())
    await_stalls(server, 1)
    host.skip(31)
    -- Well before the 30 s could pass by themselves.
    assert.matches("within 30 s", fails_for_now("Timeout", answer(15)).message)
  end)

  describe("in a fetch that is slow but never silent for too long", function()
    local gate
    lazy_setup(function()
      gate = Http.start({ tls = false })
    end)
    lazy_teardown(function()
      gate:stop()
    end)
    after_each(function()
      gate:clear_faults()
    end)

    ---Spends that long on the first of the fetch's two requests. The second then stalls at the Git host.
    local function start_after(seconds)
      local redirect = repository().url .. "/info/refs?service=git-upload-pack"
      gate:fault({ redirect = redirect, times = 1 }) -- the listing
      gate:fault({ redirect = redirect, stall = "reply" })
      server:fault({ method = "POST", stall = "reply" })
      local answer = start_resolving({ url = gate.url .. "/app" .. made, timeout = 600 })
      await_stalls(gate, 1)
      host.skip(seconds)
      gate:clear_faults()
      return answer
    end
    local function resolve_in(seconds)
      local answer = start_after(300)
      await_stalls(server, 1)
      host.skip(seconds - 300)
      server:clear_faults()
      return answer()
    end

    it("allows 10 minutes, with the indexing", function()
      ok(resolve_in(570))
      assert.matches("could not be fetched within 600 s", fails_for_now("Timeout", resolve_in(601)).message)
    end)

    it("gives a request only what is left of those", function()
      assert.matches("within 600 s", fails_for_now("Timeout", start_after(599)()).message)
    end)
  end)

  it("puts a 65th repository off until one of 64 listings or fetches has ended", function()
    local remote = repository()
    server:fault({ path = "^/stalled", stall = "request" })
    local function stall(index)
      return start_resolving({ url = server.url .. "/stalled" .. index, timeout = 600 })
    end
    for index = 1, 63 do
      stall(index)
    end
    await_stalls(server, 63)
    ok(git.resolve(remote, "main"))
    local last = stall(64)
    await_stalls(server, 64)
    assert.matches("^64 other", fails_for_now("Busy", git.resolve(remote, "main")).message)
    server:clear_faults()
    fails("NotFound", last())
    ok(git.resolve(remote, "main"))
  end)

  it("puts off a fetch of large deltas while another uses the memory for fetches", function()
    local text, filling = ("x"):rep(2 * MIB), noise(600 * KIB)
    local function with_delta()
      local remote = repository({ a = "small", big = text .. "12", z = filling })
      remote:commit({ big = text .. "1" })
      return remote
    end
    local stalled, large = with_delta(), with_delta()
    host.git_limits({ fetching_memory = 4 * MIB })
    server:fault({ method = "POST", times = 1, stall = "body" })
    local answer = start_resolving(stalled)
    support.await("half of the pack", function()
      return shell.run({ "find", cache, "-size", "+100k" }) ~= ""
    end)
    fails_for_now("Busy", git.resolve(large, "main"))
    server:clear_faults()
    ok(answer())
    assert.is_true(fetches(large))
  end)

  it("puts a long list of refs off while another uses the room for lists, but no short one", function()
    local function with_many_tags()
      local remote, lines = repository(), {}
      local head = remote:head()
      for index = 1, 15000 do
        lines[index] = ("%s refs/tags/v%05d\n"):format(head, index) -- 62 bytes in a listing
      end
      files.write(remote.dir .. "/.git/packed-refs", table.concat(lines))
      return remote
    end
    local stalled, long = with_many_tags(), with_many_tags()
    host.git_limits({ listing_bytes = MIB })
    server:fault({ method = "GET", times = 1, stall = "body" })
    local answer = start_resolving(stalled)
    await_stalls(server, 1)
    support.await("the refusal", function()
      local _, failure = git.tags(long, { fresh = true })
      return failure and failure.kind == "Busy"
    end)
    assert.is_true(fetches(repository()))
    server:clear_faults()
    ok(answer())
    assert.is_true(fetches(long))
  end)

  it("puts a large fetch off while others use the room for fetches, but no small one", function()
    local contents = { a = "small", big = noise(10 * MIB) }
    local stalled, large = repository(contents), repository(contents)
    host.git_limits({ fetching_bytes = 4 * MIB })
    server:fault({ method = "POST", times = 1, stall = "body" })
    host.start(function(rt)
      rt.git.resolve(stalled, "main")
    end)
    support.await("half of the pack", function()
      return shell.run({ "find", cache, "-size", "+4500k" }) ~= ""
    end)
    fails_for_now("Busy", git.resolve(large, "main"))
    assert.is_true(fetches(repository()))
    server:clear_faults()
    ok(git.resolve(stalled, "main"))
    assert.is_true(fetches(large))
  end)

  describe("with a full cache", function()
    local remotes = {}
    lazy_setup(function()
      for index = 1, 3 do
        remotes[index] = repository({ a = "small", filling = noise(100 * KIB) })
      end
    end)

    for name, most in pairs({ cached_repos = 2, cached_bytes = 250 * KIB, cached_refs = 4 }) do
      it("drops the least recently used repository to stay within " .. name, function()
        host.git_limits({ [name] = most })
        local used, unused, new = table.unpack(remotes)
        assert.same({ true, true, false, true }, { fetches(used), fetches(unused), fetches(used), fetches(new) })
        support.await("its folder to go", function()
          return #cached("*.pack") == 2
        end)
        assert.same({ false, false, true }, { fetches(used), fetches(new), fetches(unused) })
      end)
    end

    it("starts a repository afresh that has outgrown it alone", function()
      local remote = repository({ a = "small", filling = noise(100 * KIB) })
      host.git_limits({ cached_bytes = 50 * KIB })
      assert.same({ true, false }, { fetches(remote), fetches(remote) })
      remote:commit({ filling = false })
      assert.is_true(fetches(remote))
      support.await("one pack to be left", function()
        return #cached("*.pack") == 1
      end)
    end)

    local on_small_disk = { "unshare", "--map-root-user", "--mount", "sh", "-ec" }
    local MOUNT = 'mount -t tmpfs -o size=320k cache "$TMPDIR"; exec "$@"'
    local options = { env = { TMPDIR = files.temp_dir() } }
    local if_it_can = shell.try(shell.words(on_small_disk, { MOUNT, "sh", "true" }), options).ok and it or pending

    if_it_can("makes room when the disk is full", function()
      local script = files.temp_file([[
        for round = 1, 2 do
          for _, url in ipairs(arg) do
            for try = 1, 3 do
              local content, failure = require("host").run(function(rt)
                return rt.git.read({ url = url }, "main", "a")
              end)
              print(content or failure.message)
              if content or not failure.retryable then break end
            end
          end
        end
      ]])
      local urls = { remotes[1].url, remotes[2].url, remotes[3].url }
      local output = shell.run(shell.words(on_small_disk, { MOUNT, "sh", arg[-1], script }, urls), options)
      assert.matches("the disk of the Git cache is full", output)
      assert.equal(6, select(2, output:gsub("small", "")), output)
    end)
  end)

  describe("with a corrupted cache", function()
    local remote
    lazy_setup(function()
      remote = repository()
    end)

    for name, damage in pairs({
      ["a pack that is cut short"] = "truncate --size 40 objects/pack/*.pack",
      ["a pack that is overwritten"] = "dd if=/dev/zero bs=1 seek=20 count=100 conv=notrunc of=$(ls objects/pack/*.pack)",
      ["an empty index"] = "truncate --size 0 objects/pack/*.idx",
      ["an index that is overwritten"] = "dd if=/dev/zero bs=1 seek=1032 count=99 conv=notrunc of=$(ls objects/pack/*.idx)",
      ["no folder for packs"] = "rm -r objects/pack",
      ["broken refs"] = "for ref in refs/kept/* HEAD packed-refs; do echo broken >$ref; done",
      ["broken settings"] = "echo '[broken' >config",
      ["a file in place of the folder"] = 'rm -r "$PWD" && touch "$PWD"',
    }) do
      it("heals " .. name .. ", in a read at once and in a fetch by the next try", function()
        local function inflict()
          local folder = support.await("one copy", function()
            return #cached("HEAD") == 1 and cached("HEAD")[1]:match("(.*)/")
          end)
          shell.run({ "sh", "-ec", "chmod -R u+w .; " .. damage }, { cwd = folder })
        end
        fetches(remote)
        inflict()
        fetches(remote)
        host.reset()
        fetches(remote)
        inflict()
        remote:commit({})
        local content, failure = git.read(remote, "main", "a")
        assert.is_true(content ~= nil or failure.retryable)
        fetches(remote)
      end)
    end
  end)
end)
