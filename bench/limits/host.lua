-- Runs in build/spec-host, inside the cgroup: host.lua FUNCTION ARGUMENTS. See Trial:call.
local host = require("host")
local json = require("spec.support.json")
local read = require("spec.support.files").read

-- The sandbox notices an overrun only at an instruction of Lua, and a tail call to a primitive would leave none.
local run = host.run
function host.run(call)
  return run(function(rt)
    local results = table.pack(call(rt))
    return table.unpack(results, 1, results.n)
  end)
end

package.path = "scripts/?.lua;scripts/?/init.lua;" .. package.path
local work = assert(load(read(arg[1])))
local done, failure = work(host, table.unpack(json.decode(arg[2])))
local peak_kib = tonumber(read("/proc/self/status"):match("VmHWM:%s*(%d+)"))
local message = type(failure) == "table" and failure.message or failure
print(json.encode({ done = done and true or false, message = message, peak_kib = peak_kib, cpu = os.clock() }))
