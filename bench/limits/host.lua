-- Runs in build/spec-host, inside the cgroup: host.lua FUNCTION ARGUMENTS. See Trial:call.
local host = require("host")
local json = require("spec.support.json")

local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

package.path = "scripts/?.lua;scripts/?/init.lua;" .. package.path
local work = assert(load(read(arg[1])))
local done, failure = work(host, table.unpack(json.decode(arg[2])))
local peak_kib = tonumber(read("/proc/self/status"):match("VmHWM:%s*(%d+)"))
local message = type(failure) == "table" and failure.message or failure
print(json.encode({ done = done and true or false, message = message, peak_kib = peak_kib }))
