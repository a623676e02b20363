-- One Deployment each of repositories that hold 150 MB, in the shapes that cost the most.
local Repository = require("spec.support.standins.repository")
local Site = require("spec.support.site")
local files = require("spec.support.files")
local report = require("bench.report")
local shell = require("spec.support.shell")

local TARGET_MIB = 96
local SHAPES = {
  { files = 150000, bytes = 1000, versions = 1 },
  { files = 750, bytes = 200000, versions = 3 },
  { files = 3, bytes = 50000000, versions = 1 },
  { files = 2, bytes = 75000000, versions = 3 },
  { files = 9, bytes = 16700000, versions = 3 }, -- just small enough to be stored, so their deltas are built
}

-- Noise does not compress. A version follows the one before it in the stream, and so is stored as a delta on it.
local HISTORY = [[
import os, sys
files, size, versions = map(int, sys.argv[1:])
write = sys.stdout.buffer.write
for file in range(files):
    noise = os.urandom(size - 1)
    for version in range(versions):
        write(b"blob\nmark :%d\ndata %d\n%s%d\n" % (1 + file * versions + version, size, noise, version))
for version in range(versions):
    write(b"commit refs/heads/main\ncommitter Bench <bench@example.test> 0 +0000\ndata 0\n")
    write(b"" if version else b"from refs/heads/main^0\n")
    for file in range(files):
        write(b"M 644 :%d data/%d/%d\n" % (1 + file * versions + version, file // 500, file))
]]
-- The host sends the deltas that it has, and spends no time on looking for more.
local IMPORT = [[
git config pack.window 0
git config pack.compression 0
python3 -c "$0" "$@" | git -c fastimport.unpackLimit=0 fast-import --quiet
git tag --force v1
]]

---They take a while to make, so they stay in build/bench.
local function prepare(shape)
  local name = ("large-%d-%d-%d"):format(shape.files, shape.bytes, shape.versions)
  local dir = ("%s/build/bench/%s"):format(shell.run({ "pwd" }), name)
  if not files.read(dir .. "/.git/refs/tags/v1") then
    shell.run({ "rm", "-rf", dir })
    Repository.create(dir, ""):commit(Site.FILES)
    local command = { "sh", "-ec", IMPORT, HISTORY, shape.files, shape.bytes, shape.versions }
    shell.run(command, { cwd = dir, timeout = 600 })
  end
  return name, dir
end

return function()
  report.section("One Deployment of a repository of 150 MB")
  local site = Site.start({ shipped_rights = true, operator = false })
  for _, shape in ipairs(SHAPES) do
    local name, dir = prepare(shape)
    shell.run({ "ln", "-s", dir, site.git.root .. "/" .. name })
    local operator = site:start_operator()
    site:deploy(name, { repoName = name })
    site:wait(name, "Running")
    site:finish(name)
    site:wait(name, "Succeeded")
    local peak = operator:memory_kib("VmHWM") / 1024
    local title = ("%d files, %d of each"):format(shape.files, shape.versions)
    report.row("Peak memory: " .. title, "%.1f MiB", { value = peak, target = TARGET_MIB })
    operator:stop()
  end
end
