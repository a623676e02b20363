-- Git's primitives, against the real `git http-backend`.
local files = require("spec.support.files")
local inputs = require("bench.limits.inputs")
local shell = require("spec.support.shell")

local MIB = inputs.MIB
local MEMORY_PER_OBJECT = 200 -- what runtime/git/pack.c claims

-- Adds files that all differ. Noise does not compress; zeros do, and become deltas on each other.
local IMPORT = [[
git config pack.window 0
git config pack.compression "$([ "$3" = noise ] && echo 0 || echo 1)"
python3 -c '
import os, sys
count, size = map(int, sys.argv[1:3])
fill, write = os.urandom if sys.argv[3] == "noise" else bytes, sys.stdout.buffer.write
write(b"commit refs/heads/main\ncommitter Bench <bench@example.test> 0 +0000\ndata 0\nfrom refs/heads/main^0\n")
for file in range(count):
    write(b"M 644 inline data/%d/%d\ndata %d\n%8d%s\n" % (file // 1000, file, size, file, fill(size - 8)))
' "$@" | git -c fastimport.unpackLimit=0 fast-import --quiet
]]

local function repository(trial, name)
  return trial:git():repository(name or "app", { a = "small" })
end

local function filled(trial, name, count, size, filling)
  local made = repository(trial, name)
  shell.run({ "sh", "-ec", IMPORT, "sh", count, size, filling }, { cwd = made.dir, timeout = 1800 })
  return made
end

local function of_size(trial, name, size)
  return filled(trial, name, math.floor(size / MIB), MIB, "noise")
end

local function of_objects(trial, name, count)
  return filled(trial, name, count - math.floor(count / 1000), 20, "noise")
end

---@return string[] urls that many names for one repository
local function aliases(made, count)
  local urls = {}
  for index = 1, count do
    shell.run({ "ln", "-s", made.dir, made.dir .. index })
    urls[index] = made.url:gsub("%.git$", index .. ".git")
  end
  return urls
end

local function tagged(made, count)
  files.write(made.dir .. "/.git/packed-refs", inputs.numbered(count, made:head() .. " refs/tags/v@\n"))
  return made
end

local function read(trial, made, path, timeout)
  return trial:call(function(host, remote, wanted)
    return host.run(function(rt)
      return rt.git.read(remote, "main", wanted)
    end)
  end, { url = made.url, timeout = timeout }, path or "a")
end

local function delayed(method)
  return function(trial, seconds)
    trial:git():fault({ method = method, times = 1, delay = seconds })
    return read(trial, repository(trial))
  end
end

---Reads each repository, and then tests that the first is still there.
local function stay_cached(trial, urls)
  return trial:call(function(host, all)
    local commit
    local function operations_after(url, revision)
      assert(host.run(function(rt)
        commit = revision or assert(rt.git.resolve({ url = url }, "main")).commit
        return rt.git.read({ url = url }, commit, "a")
      end))
      return host.metrics():match('operation="fetch",result="Success"} (%d+)')
    end
    local first, fetches
    for _, url in ipairs(all) do
      fetches = operations_after(url)
      first = first or commit
    end
    return operations_after(all[1], first) == fetches, "the oldest was fetched again"
  end, urls)
end

---Fetches `last` while copies of `held` stand at half of their packs. Then all must end, if they are tried again.
local function beside(trial, held, copies, last)
  local server = trial:git()
  local packs = shell.run({ "du", "-sbc", "--exclude=*.idx", held.dir .. "/.git/objects/pack" })
  local half = packs:match("%d+") / 2
  server:fault({ method = "POST", times = copies, stall = "body" })
  return trial:call(function(host, urls, bytes, last_url, control)
    local shell_there = require("spec.support.shell")
    local function resolve(rt, url)
      return rt.git.resolve({ url = url, timeout = 600 }, "main")
    end
    local left, deadline = #urls, os.time() + 900
    local function await(is_over)
      repeat
        host.turn(0.5)
        assert(os.time() < deadline, "the fetches did not end")
      until is_over()
    end
    for _, url in ipairs(urls) do
      host.start(function(rt)
        local found, failure
        repeat
          found, failure = resolve(rt, url)
        until found or failure.kind ~= "Busy"
        left = left - (found and 1 or 0)
      end)
    end
    await(function()
      return tonumber(shell_there.try({ "du", "-sb", os.getenv("TMPDIR") }).stdout:match("%d+")) > bytes * 0.99
    end)
    local found, failure = host.run(function(rt)
      return resolve(rt, last_url)
    end)
    if found then
      shell_there.run({ "curl", "--disable", "--silent", "--fail", "--request", "DELETE", control })
      await(function()
        return left == 0
      end)
    end
    return found, failure
  end, aliases(held, copies), half * copies, last.url, server.url .. "/_control/faults")
end

-- stylua: ignore
return {
  { "The list of refs", "32 MiB", refusal = "32 MiB", margin = 0.01, try = function(trial, size)
    local made = tagged(repository(trial), math.floor(size / 63)) -- the bytes of most lines
    return trial:call(function(host, url)
      return host.run(function(rt)
        return rt.git.tags({ url = url })
      end)
    end, made.url)
  end },
  { "The list of refs", "32 MiB", shape = "four side by side", margin = 0.01, try = function(trial, size)
    return trial:call(function(host, urls)
      local problem
      while urls[1] and not problem do
        local left, put_off = #urls, {}
        for _, url in ipairs(urls) do
          host.start(function(rt)
            local _, failure = rt.git.resolve({ url = url }, "v1")
            local is_busy = failure and failure.kind == "Busy"
            left, problem = left - 1, problem or (not is_busy and failure)
            put_off[#put_off + 1] = is_busy and url or nil
          end)
        end
        while left > 0 do
          host.turn(0.05)
        end
        urls, problem = put_off, problem or (#put_off == #urls and "all were put off")
      end
      return not problem, problem
    end, aliases(tagged(repository(trial), math.floor(size / 63)), 4))
  end },
  { "The list of refs", "30 s", slow = true, refusal = "30 s", margin = 0.05, try = delayed("GET") },
  { "A fetch", "1 GiB as sent", slow = true, refusal = "1024 MiB", margin = 0.01, seconds = 300,
    try = function(trial, size)
    return read(trial, of_size(trial, "app", size), "a", 600) -- the stand-in is silent until it has the whole pack
  end },
  { "A fetch", "8 GiB", slow = true, refusal = "8192 MiB", margin = 0.01, seconds = 300, try = function(trial, size)
    return read(trial, filled(trial, "app", math.floor(size / (8 * MIB)), 8 * MIB, "zeros"))
  end },
  { "A fetch", "1,000,000 objects", slow = true, refusal = "1000000 objects", margin = 0.001, seconds = 120,
    try = function(trial, count)
    return read(trial, of_objects(trial, "app", count), "a", 600)
  end },
  { "A fetch", "10 minutes", slow = true, refusal = "600 s", margin = 0.02, try = function(trial, seconds)
    trial:git():fault({ skip = 1, times = 2, delay = seconds / 2 }) -- the fetch's two requests, after the listing
    return read(trial, repository(trial), "a", 600)
  end },
  { "A fetch", "30 s of silence", slow = true, refusal = "30 s", margin = 0.05, try = delayed("POST") },
  { "A file that the operator reads", "16 MiB", refusal = "16777216 bytes", try = function(trial, size)
    return read(trial, filled(trial, "app", 1, size, "noise"), "data/0/0")
  end },
  { "A path", "4 KiB", refusal = "4096 bytes", try = function(trial, size)
    return read(trial, repository(trial), ("/"):rep(size - 1) .. "a")
  end },
  { "A path", "8 symbolic links", refusal = "8 symbolic links", try = function(trial, count)
    local contents = { link0 = "small" }
    for index = 1, count do
      contents["link" .. index] = { symlink = "link" .. index - 1 }
    end
    return read(trial, trial:git():repository("app", contents), "link" .. count)
  end },
  { "All fetches under way", "64", refusal = "64 other repositories", try = function(trial, count)
    return trial:call(function(host, urls)
      local left, refusal = #urls, nil
      for _, url in ipairs(urls) do
        host.start(function(rt)
          local _, failure = rt.git.read({ url = url }, "main", "a")
          left, refusal = left - 1, refusal or failure
        end)
      end
      while left > 0 and not refusal do
        host.turn(0.05)
      end
      return not refusal, refusal
    end, aliases(of_size(trial, "app", MIB), count))
  end },
  { "All fetches under way", "2 GiB of disk", slow = true, refusal = "2048 MiB", margin = 0.02, seconds = 600,
    try = function(trial, size)
    return beside(trial, of_size(trial, "held", 800 * MIB), 3, of_size(trial, "last", size - 1200 * MIB))
  end },
  { "All fetches under way", "about 192 MiB of memory", slow = true, refusal = "192 MiB", margin = 0.15, seconds = 600,
    try = function(trial, size)
    local last = of_objects(trial, "last", math.floor(size / MEMORY_PER_OBJECT) - 400000)
    return beside(trial, of_objects(trial, "held", 400000), 2, last)
  end },
  { "The cache", "256 copies", refusal = "fetched again", seconds = 120, try = function(trial, count)
    return stay_cached(trial, aliases(repository(trial), count))
  end },
  { "The cache", "1 GiB", slow = true, refusal = "fetched again", margin = 0.02, seconds = 300,
    try = function(trial, size)
    return stay_cached(trial, aliases(of_size(trial, "app", math.floor(size / 8)), 8))
  end },
  { "The cache", "250,000 refs", refusal = "fetched again", margin = 0.01, try = function(trial, count)
    return stay_cached(trial, aliases(tagged(repository(trial), math.floor(count / 2)), 2))
  end },
}
