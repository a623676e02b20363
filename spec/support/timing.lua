---Prints how long each spec file took, and how much of that was CPU time of busted and the commands it waited for.
local busted = require("busted")
local files = require("spec.support.files")
local system = require("system")

local TICKS_PER_SECOND = 100

local function cpu_seconds()
  local user, kernel = files.read("/proc/self/stat"):match("%)" .. (" %S+"):rep(13) .. " (%d+) (%d+)")
  return os.clock() + (user + kernel) / TICKS_PER_SECOND
end

local started, cpu_before

busted.subscribe({ "file", "start" }, function()
  started, cpu_before = system.monotime(), cpu_seconds()
  return nil, true
end)

busted.subscribe({ "file", "end" }, function(file)
  print((" %s took %.1f s (CPU %.1f s)"):format(file.name, system.monotime() - started, cpu_seconds() - cpu_before))
  return nil, true
end)
