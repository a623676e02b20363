local Git = require("spec.support.standins.git")
local files = require("spec.support.files")
local host = require("host")
local support = require("spec.runtime.support")
local tables = require("scripts.lib.tables")

local ok, fails = support.ok, support.fails
local git = support.waiting(support.rt.git)

describe("rt.git, with two credentials on one URL,", function()
  local server, restore_proxies, restore_tmpdir, repository, first, ours, theirs
  local made = 0

  lazy_setup(function()
    server = Git.start()
    restore_proxies, restore_tmpdir = support.without_proxies(), support.set_environment({ TMPDIR = files.temp_dir() })
  end)
  lazy_teardown(function()
    restore_tmpdir()
    restore_proxies()
    server:stop()
  end)
  before_each(function()
    made = made + 1
    repository = server:repository("org/app" .. made)
    first = repository:commit({ a = "open" })
    repository:tag("v1")
    ours = { url = repository.url, username = "x-oauth-basic", password = "our-t0ken", ca = files.read(server.ca_file) }
    theirs = tables.merge(ours, { password = "their-t0ken" })
    server:set({ token = false })
  end)
  after_each(function()
    server:clear_faults()
    host.reset()
  end)

  it("gives one no commit or file that the server showed only to the other", function()
    local hidden = repository:branch("private", { a = "hidden" })
    assert.equal("hidden", ok(git.read(ours, hidden, "a")))
    repository:git("config", "uploadpack.hideRefs", "refs/heads/private")

    assert.equal(first, ok(git.resolve(theirs, "v1")).commit)
    for _, revision in ipairs({ "private", hidden, hidden:sub(1, 7) }) do
      fails("NoSuchRef", git.resolve(theirs, revision))
    end
    fails("NoSuchRef", git.read(theirs, hidden, "a"))
    fails("NoSuchRef", git.list(theirs, hidden, ""))
  end)

  it("gives no file to one that may list the refs and may not fetch", function()
    ok(git.resolve(ours, "v1"))
    server:fault({ method = "POST", status = 403 })
    fails("Forbidden", git.read(theirs, "v1", "a"))
  end)

  it("keeps the listing and the copy of each while they take turns", function()
    local function take_turns()
      for _, remote in ipairs({ ours, theirs }) do
        assert.equal("open", ok(git.read(remote, ok(git.resolve(remote, "v1")).commit, "a")))
      end
    end
    take_turns()
    server:clear_requests()
    take_turns()
    assert.same({}, server:requests())
  end)

  it("answers one while the server stalls the other", function()
    local their_answer
    server:fault({ times = 1, stall = "reply" })
    host.start(function(rt)
      their_answer = table.pack(rt.git.resolve(theirs, "v1"))
    end)
    support.await("their request to stall", function()
      return server:stalled()
    end)
    assert.equal(first, ok(git.resolve(ours, "v1")).commit)
    assert.is_nil(their_answer)
    server:clear_faults()
    support.await("their answer", function()
      return their_answer
    end)
  end)

  it("tells one that does not trust the server nothing that a trusting one has read", function()
    ok(git.read(ours, "v1", "a"))
    local wary = tables.merge(ours)
    wary.ca = nil
    fails("Certificate", git.resolve(wary, "v1"))
    fails("Certificate", git.read(wary, first, "a"))
  end)

  it("tells apart credentials that differ only in where the user name ends", function()
    server:set({ token = "one:two" })
    ok(git.resolve(tables.merge(ours, { password = "one:two" }), "v1"))
    server:set({ token = "another" })
    fails("Unauthorized", git.resolve(tables.merge(ours, { username = "x-oauth-basic:one", password = "two" }), "v1"))
  end)

  it("scrubs a password from other messages only if it is a secret", function()
    ok(git.resolve(tables.merge(ours, { password = "plain-word" }), "v1"))
    ok(git.resolve(tables.merge(ours, { password = support.rt.secret.wrap("") .. "secret-word" }), "v1"))
    assert.equal("plain-word <redacted>", support.rt.secret.scrub("plain-word secret-word"))
  end)
end)
