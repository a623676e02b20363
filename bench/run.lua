-- One part of the benchmark, inside the cluster that tools/bench has started: run.lua PART SIZE [floor]
local report = require("bench.report")

require("bench.parts." .. arg[1])(math.tointeger(arg[2]), arg[3] == "floor")
os.exit(report.missed == 0, true)
